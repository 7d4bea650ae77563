// A profile: heat on the Python source, beside the accesses of the line that is open.

import { choice, count, h, hint, replace, reveal } from "../dom.js";
import { tokenize } from "../stepper/tokens.js";
import { drawAccess } from "./access.js";

const KEYS = [
  ["↓  ↑", "open the next, last line that costs something"],
  ["→  ←", "show its next, last access"],
];

/** `onOpen` is told [measure, line, access] whenever the reader changes one of them. */
export function mountHeat(shell, scene, [measure, opened, access], onOpen) {
  const { lines } = scene;
  const source = h(".heated.mono");
  const side = h(".opened", { "aria-live": "polite" });
  const costly = lines.flatMap((line, at) => (Object.keys(line.counts).length ? [at] : []));
  let rows = [];

  function drawSource() {
    const most = Math.max(1, ...lines.map((line) => line.counts[measure]?.[0] ?? 0));
    rows = lines.map((line, at) => drawLine(line, line.counts[measure], most, () => open(at, 0)));
    const heading = ({ file, isPython }, at) =>
      file !== lines[at - 1]?.file &&
      h("h4", null, file ? `${file}${isPython ? "" : ": its Python is not at hand"}` : "With no line");
    replace(
      source,
      lines.map((line, at) => [heading(line, at), rows[at]]),
    );
  }

  function drawSide() {
    rows.forEach((row, at) => row.setAttribute("aria-current", at === opened));
    const line = lines[opened];
    if (!line) return replace(side, hint("Nothing was counted."));
    const tab = ({ op, kind, total, idealTotal }, at) =>
      h(
        `button.access.${total > idealTotal ? "wasteful" : ""}`,
        { "aria-pressed": at === access, onclick: () => open(opened, at) },
        h("b", null, kind),
        h("small.mono", null, op),
      );
    replace(
      side,
      line.accesses.length > 0 && h(".accesses", null, line.accesses.map(tab)),
      line.accesses.length ? drawAccess(line.accesses[access]) : withoutAccess(line),
      line.findings.map(drawFinding),
      sumUp(line),
    );
  }

  function open(line, at) {
    [opened, access] = [line, at];
    drawSide();
    if (rows[opened]) reveal(source, rows[opened]);
    onOpen?.([measure, opened, access]);
  }

  function chooseMeasure(name) {
    measure = name;
    drawSource();
    open(opened, access);
  }

  const turn = (by) => {
    const { length } = lines[opened]?.accesses ?? [];
    if (length) open(opened, (access + by + length) % length);
  };
  const actions = {
    ArrowDown: () => open(costly.find((at) => at > opened) ?? opened, 0),
    ArrowUp: () => open(costly.findLast((at) => at < opened) ?? opened, 0),
    ArrowRight: () => turn(1),
    ArrowLeft: () => turn(-1),
  };
  shell.setTitle(scene.title, [scene.scope]);
  shell.keys = KEYS;
  shell.onKey = ({ key }) => key in actions && (actions[key](), true);
  const measures = scene.measures.map((name) => [name, name]);
  const tools = h(
    ".bar",
    null,
    choice("Heat", measures, measure, chooseMeasure),
    h("span.key", null, h("i.needed"), "ideal"),
    h("span.key", null, h("i.wasted"), "above it"),
  );
  shell.body.append(h(".heat", null, h(".fill", null, tools, source), side));
  drawSource();
  drawSide();
  // Nothing can be scrolled into sight until the view has a size.
  const sized = new ResizeObserver(() => rows[opened] && reveal(source, rows[opened]));
  sized.observe(source);
  return () => sized.disconnect();
}

function drawLine({ number, text, isPython }, [total, ideal] = [0, 0], most, onclick) {
  const token = ({ kind, text }) => (kind ? h(`span.t-${kind}`, null, text) : text);
  const bar = (kind, amount) => h(`i.${kind}`, { style: `width: ${(100 * amount) / most}%` });
  const title = total ? `${total.toLocaleString("en")}; the ideal is ${ideal.toLocaleString("en")}` : null;
  return h(
    `.line.${total > ideal ? "wasteful" : ""}`,
    { onclick, style: `--heat: ${total / most}`, "data-line": number },
    h(
      ".amount",
      { title },
      total > 0 && [
        h(".gauge", null, bar("needed", Math.min(total, ideal)), bar("wasted", Math.max(0, total - ideal))),
        h("span", null, total.toLocaleString("en")),
      ],
    ),
    h("span.number", null, number),
    h(
      isPython ? "span.code" : "span.code.muted",
      null,
      isPython ? tokenize(text, "python").map(token) : text,
    ),
  );
}

function withoutAccess({ ops, counts }) {
  if (ops.length === 0) return h("p.muted", null, "Nothing was counted at this line.");
  const byEngine = "TMA bytes" in counts || "wavefronts" in counts;
  const why = byEngine
    ? "TMA and tensor cores take no address from each lane"
    : "No lane accesses memory here";
  return h("p", null, `${why}: `, h("code", null, ops.join(", ")));
}

function sumUp({ counts }) {
  const cost = ([name, [total, ideal]]) =>
    count(total, name.slice(0, -1)) + (total > ideal ? ` (ideal ${ideal.toLocaleString("en")})` : "");
  const costs = Object.entries(counts).map(cost);
  return costs.length > 0 && h("p.whose.muted", null, `The whole line: ${costs.join(", ")}.`);
}

function drawFinding(text) {
  const parts = text.split("`").map((part, at) => (at % 2 ? h("code", null, part) : part));
  return h("p.finding", null, parts);
}
