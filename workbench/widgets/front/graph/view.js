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
/** A graph that nearly fits at that scale is better seen whole. */
const NEARLY = 0.88;
const LARGEST = 1.15;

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
    new ResizeObserver(() => (this.camera.moved && this.#inSight()) || this.#fit(this.#smallest())).observe(
      viewport,
    );
  }

  /**
   * A whole graph comes with Graphviz's `placement`; the few nodes round a selection are arranged here.
   * With `steady`, the camera stays where it is as long as the node `focus` is in sight.
   */
  show(graph, focus, steady = false) {
    this.#size = graph.placement ? place(graph, graph.placement) : arrange(measured(graph));
    this.#focus = graph.nodes.find((node) => node.id === focus);
    const edges = graph.edges.toSorted((a, b) => Boolean(a.kind) - Boolean(b.kind));
    const boxes = graph.boxes.toSorted((a, b) => b.height - a.height);
    replace(
      this.drawing,
      boxes.map(drawBox),
      edges.map(drawEdge),
      graph.nodes.map((node) => this.#drawNode(node)),
    );
    if (!steady || !this.#inSight()) this.#fit(this.#smallest());
  }

  /** A view that is presented is magnified, so its graph may be smaller. */
  #smallest() {
    return SMALLEST_READABLE / (this.element.currentCSSZoom ?? 1);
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
    const whole = Math.min(clientWidth / width, clientHeight / height, LARGEST);
    const scale = whole > NEARLY * smallest ? whole : smallest;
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

function measured(graph) {
  for (const node of graph.nodes) {
    node.lines = node.lines.map((line) => shorten(line, LONGEST_LINE));
    node.width = Math.max(node.room ?? 0, ...node.lines.map((line) => line.length)) * CHARACTER + 24;
    node.height = node.lines.length * LINE + 10;
  }
  for (const box of graph.boxes) box.width = box.label.length * CHARACTER + 24;
  return graph;
}

function place(graph, { nodes, boxes, edges, ...size }) {
  const at = (shape, [x, y, width, height]) => Object.assign(shape, { x, y, width, height });
  for (const node of graph.nodes) {
    at(node, nodes[node.id]);
    node.lines = node.lines.map((line) => shorten(line, Math.round((node.width - 12) / CHARACTER)));
  }
  graph.boxes = graph.boxes.filter((box) => boxes[box.id]).map((box) => at(box, boxes[box.id]));
  for (const edge of graph.edges) {
    edge.spline = edges[`${edge.from} ${edge.to}`] ?? edges[`${edge.to} ${edge.from}`]?.toReversed();
  }
  graph.edges = graph.edges.filter((edge) => edge.spline);
  return size;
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

/** The Bézier curves through the waypoints of an edge that was arranged here, from its start to its end. */
function splineOf({ points, upwards }) {
  const [[x, y]] = points;
  if (points.length === 1)
    return [
      [x, y + 7],
      [x + 22, y + 15],
      [x + 22, y - 15],
      [x, y - 6],
    ];
  const curves = points.slice(1).flatMap(([nextX, nextY], at) => {
    const middle = (points[at][1] + nextY) / 2;
    return [
      [points[at][0], middle],
      [nextX, middle],
      [nextX, nextY],
    ];
  });
  return upwards ? [points[0], ...curves].reverse() : [points[0], ...curves];
}

function drawEdge(edge) {
  const { flipped, kind, label } = edge;
  const spline = edge.spline ?? splineOf(edge);
  const backwards = flipped ? spline : spline.toReversed();
  const [[x, y]] = backwards;
  const [fromX, fromY] = backwards.find((point) => Math.hypot(point[0] - x, point[1] - y) > 3) ?? [x, y - 1];
  const turn = (Math.atan2(y - fromY, x - fromX) * 180) / Math.PI;
  return svg(
    "g",
    { class: `edge ${kind ?? ""}` },
    svg("path", { class: "line", d: `M${spline[0]}C${spline.slice(1).join(" ")}` }),
    svg("path", { class: "head", d: "M0 0l-7 -3.5v7z", transform: `translate(${x} ${y}) rotate(${turn})` }),
    label && svg("text", { x: x + 7, y: fromY > y ? y + 17 : y - 9 }, label),
  );
}
