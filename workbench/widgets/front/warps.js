// A race or a deadlock: the warps' timelines, beside the Python of the box that is selected.

import { h, replace, reveal, svg } from "./dom.js";

const MOVES = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };

function drawBox(box, select) {
  const { x, y, width, height, kind, texts } = box;
  const top = y + 28 - 7 * texts.length;
  return svg(
    "g",
    { class: `box ${kind}`, role: "button", "aria-label": `${box.who}: ${texts.join(" ")}`, onclick: select },
    svg("rect", { x, y, width, height, rx: 6 }),
    texts.map((text, at) => svg("text", { x: x + width / 2, y: top + 14 * at }, text)),
  );
}

function drawSource({ source: [file, line] }, { sources, boxes }) {
  const found = sources.find(({ title, lines }) => title === file && lines.some(([at]) => at === line));
  if (!found) return h("p.muted", null, `The kernel's source is not at hand: it is in ${file}.`);
  const races = (at) => boxes.some(({ kind, source }) => kind === "access" && `${source}` === `${file},${at}`);
  const row = ([at, text]) =>
    h(`.line.${races(at) ? "races" : ""}`, { "aria-current": at === line }, h("i", null, String(at)), text);
  return h(".python.mono", null, found.lines.map(row));
}

export function mountWarps(shell, scene) {
  const { width, height, columns } = scene;
  const boxes = scene.boxes.map((box, at) => drawBox(box, () => select(at)));
  const links = scene.links.map(({ kind, path }) => svg("path", { class: `link ${kind}`, d: path }));
  // Wide timelines shrink a little before they scroll.
  const style = `max-width: ${width}px; min-width: ${0.7 * width}px`;
  const names = columns.map(({ name, x }) => svg("text", { x, y: 18 }, name));
  const lives = columns.map(({ x }) => svg("path", { class: "life", d: `M${x} 0V${height}` }));
  const chart = h(
    ".chart",
    null,
    svg("svg", { class: "names", viewBox: `0 0 ${width} 28`, style }, names),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, style }, lives, links, boxes),
  );
  const side = h(".side", { "aria-live": "polite" });
  let selected = scene.selected;

  function select(at) {
    selected = Math.min(Math.max(at, 0), boxes.length - 1);
    const box = scene.boxes[selected];
    boxes.forEach((each, other) => each.setAttribute("aria-pressed", other === selected));
    links.forEach((link, other) => link.classList.toggle("own", scene.links[other].ends.includes(selected)));
    replace(
      side,
      h("p", null, h("b.mono", null, box.name), ` in ${box.who}`),
      h("p", null, box.detail),
      h("p.muted", null, box.places.join(" · ")),
      box.source && drawSource(box, scene),
    );
    reveal(chart, boxes[selected]);
    const line = side.querySelector("[aria-current=true]");
    if (line) reveal(line.parentElement, line);
  }

  shell.setTitle(scene.title);
  shell.keys = [["arrows", "select the next or the last box"]];
  shell.onKey = ({ key }) => key in MOVES && (select(selected + MOVES[key]), true);
  const advice = scene.advice.map((text) => h("p.muted", null, text));
  shell.body.append(h(".fault", null, h("p", null, scene.cause), advice), h(".warps", null, chart, side));
  // Nothing can be scrolled into sight until the view has a size.
  const sized = new ResizeObserver(() => select(selected));
  sized.observe(chart);
  return () => sized.disconnect();
}
