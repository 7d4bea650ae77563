// Draws a graph as SVG, with pan, zoom and saving.

import { Camera } from "../camera.js";
import { category } from "../colours.js";
import { clamp, h, replace, shorten, svg } from "../dom.js";
import { saveButton, standalone } from "../save.js";
import { arrange } from "./arrange.js";

const CHARACTER = 6.65;
const LINE = 14;
const LONGEST_LINE = 34;
const SMALLEST_READABLE = 0.72;

/**
 * A node is {id, box, order, lines, colour, badge, more, kind, tip}, a box {id, box, label} and an edge
 * {from, to, label, kind, flipped}. `kind` is a list of CSS classes, and `more` the number of neighbours that
 * are not shown. A flipped edge has its arrow at the other end.
 */
export class GraphView {
  #size = { width: 0, height: 0 };
  #focus = null;

  constructor({ name, onSelect, onGrow }) {
    Object.assign(this, { onSelect, onGrow });
    this.drawing = svg("g");
    const viewport = h(
      ".viewport.graph",
      { tabindex: 0, "aria-label": name },
      svg("svg", null, this.drawing),
    );
    this.camera = new Camera(viewport, { onMove: () => this.#move(), onFit: () => this.#fit(0) });
    const save = saveButton(name, () => standalone(this.drawing, this.#size.width, this.#size.height));
    this.element = h(".picture", null, viewport, h(".corner", null, this.camera.buttons(), save));
    new ResizeObserver(() => this.camera.moved || this.#fit(SMALLEST_READABLE)).observe(viewport);
  }

  /** With `steady`, the camera stays where it is as long as the node `focus` is in sight. */
  show(graph, focus, steady = false) {
    for (const node of graph.nodes) {
      node.lines = node.lines.map((line) => shorten(line, LONGEST_LINE));
      node.width = Math.max(node.room ?? 0, ...node.lines.map((line) => line.length)) * CHARACTER + 24;
      node.height = node.lines.length * LINE + 10;
    }
    for (const box of graph.boxes) box.width = box.label.length * CHARACTER + 24;
    this.#size = arrange(graph);
    this.#focus = graph.nodes.find((node) => node.id === focus);
    const edges = graph.edges.toSorted((a, b) => Boolean(a.kind) - Boolean(b.kind));
    const boxes = graph.boxes.toSorted((a, b) => b.height - a.height);
    replace(
      this.drawing,
      boxes.map(drawBox),
      edges.map(drawEdge),
      graph.nodes.map((node) => this.#drawNode(node)),
    );
    if (!steady || !this.#inSight()) this.#fit(SMALLEST_READABLE);
  }

  #inSight() {
    if (!this.#focus) return true;
    const { x, y, scale, element } = this.camera;
    const [left, top] = [x + this.#focus.x * scale, y + this.#focus.y * scale];
    const [right, bottom] = [left + this.#focus.width * scale, top + this.#focus.height * scale];
    return left >= 0 && top >= 0 && right <= element.clientWidth && bottom <= element.clientHeight;
  }

  #fit(smallest) {
    const { clientWidth, clientHeight } = this.camera.element;
    const { width, height } = this.#size;
    if (!clientWidth || !width) return;
    const scale = clamp(Math.min(clientWidth / width, clientHeight / height), smallest, 1.15);
    const offset = (room, length, centre) =>
      length * scale <= room
        ? (room - length * scale) / 2
        : clamp(room / 2 - centre * scale, room - length * scale, 0);
    const focus = this.#focus ?? { x: width / 2, y: 0, width: 0, height: 0 };
    this.camera.place(
      offset(clientWidth, width, focus.x + focus.width / 2),
      offset(clientHeight, height, focus.y + focus.height / 2),
      scale,
    );
  }

  #move() {
    const { x, y, scale } = this.camera;
    this.drawing.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  #drawNode(node) {
    const { width, height } = node;
    const coloured = node.colour !== undefined;
    const tint = coloured ? `--tint: ${category(node.colour)}` : "";
    return svg(
      "g",
      { transform: `translate(${node.x} ${node.y})` },
      svg(
        "g",
        {
          class: `node ${node.kind ?? ""}`,
          style: tint,
          "data-id": node.id,
          ...pressable(() => this.onSelect(node)),
        },
        svg("title", null, node.tip ?? node.lines.join("\n")),
        svg("rect", { class: "card", width, height, rx: 6 }),
        coloured && svg("rect", { class: "stripe", x: 4, y: 5, width: 4, height: height - 10, rx: 2 }),
        node.lines.map((line, at) =>
          svg("text", { x: 13, y: 16 + at * LINE, class: at ? "detail" : "name" }, line),
        ),
      ),
      node.badge && pill(node.badge, width + 8, -3, { class: `badge ${node.kind ?? ""}` }),
      node.more > 0 &&
        pill(`+${node.more}`, width + 4, height, {
          class: "more",
          "aria-label": `Show ${node.more} more next to ${node.lines[0]}`,
          ...pressable(() => this.onGrow(node)),
        }),
    );
  }
}

function pressable(press) {
  return {
    role: "button",
    tabindex: 0,
    onclick: press,
    onkeydown: (event) => event.key === "Enter" && press(),
  };
}

function pill(text, right, y, attributes) {
  const width = text.length * 6 + 10;
  return svg(
    "g",
    { transform: `translate(${right - width} ${y - 7})`, ...attributes },
    svg("rect", { width, height: 14, rx: 7 }),
    svg("text", { x: width / 2, y: 10.5 }, text),
  );
}

function drawBox({ x, y, width, height, label }) {
  const frame = svg("rect", { x, y, width, height, rx: 9 });
  return svg("g", { class: "box" }, frame, svg("text", { x: x + 10, y: y + 16 }, label));
}

function drawEdge({ points, upwards: against, flipped = false, kind, label }) {
  const upwards = against !== flipped;
  let [x, y] = points[0];
  let line = `M${x} ${y}`;
  let head;
  if (points.length === 1) {
    line = `M${x} ${y + 7}c22 8 22 -22 5 -14`;
    head = `M${x} ${y - 6}l6 -5l1 7z`;
  } else {
    for (const [nextX, nextY] of points.slice(1)) {
      const middle = (y + nextY) / 2;
      line += `C${x} ${middle} ${nextX} ${middle} ${nextX} ${nextY}`;
      [x, y] = [nextX, nextY];
    }
    head = upwards ? `M${points[0].join(" ")}l-3.5 7h7z` : `M${x} ${y}l-3.5 -7h7z`;
  }
  const [labelX, labelY] = upwards ? [points[0][0], points[0][1] + 17] : [x, y - 9];
  return svg(
    "g",
    { class: `edge ${kind ?? ""}` },
    svg("path", { class: "line", d: line }),
    svg("path", { class: "head", d: head }),
    label && svg("text", { x: labelX + 7, y: labelY }, label),
  );
}
