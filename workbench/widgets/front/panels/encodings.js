// Encodings over the def-use graph: their propagation step by step, or the regions that they settle into.

import { category } from "../colours.js";
import { addTo, count, h, hint, replace, shorten } from "../dom.js";
import { atLine, boxesRound, edgesInto, neighboursOf, nodeOf, reach } from "../graph/values.js";
import { GraphView } from "../graph/view.js";
import { foldEncoding } from "../stepper/tokens.js";

/** Of a graph that Graphviz has not placed. */
const NODES_SHOWN = 48;
const WORKLIST_SHOWN = 30;
const CONVERSIONS_LISTED = 8;
const LONGEST_LABEL = 14;

export class EncodingsPanel {
  static title = "Encodings";

  constructor(session) {
    this.session = session;
    this.graph = new GraphView({
      name: "encodings",
      onSelect: (node) => session.select(node.select ?? node.id),
    });
    this.legend = h(".readout");
    this.worklist = h(".worklist");
    this.picture = h(".fill", null, h(".beside", null, this.graph.element, this.worklist), this.legend);
    this.element = h(".fill");
  }

  async update(isStale) {
    const { listing } = this.session.snapshot;
    const found = listing.propagation ? null : await this.session.askAboutStep("regions");
    const placement = listing.propagation && (await this.session.placement("propagation"));
    if (isStale()) return;
    if (found?.regions.length === 0)
      return replace(this.element, hint("No tensor here has an encoding yet."));
    if (this.element.firstChild !== this.picture) replace(this.element, this.picture);
    this.worklist.hidden = !listing.propagation;
    const { focus, total, ...near } = found
      ? this.#regions(found)
      : this.#propagation(listing.propagation, placement);
    near.boxes = boxesRound(this.session.snapshot, near.nodes);
    this.graph.show(near, focus, listing === this.listing && (!found || found === this.found));
    this.found = found;
    this.listing = listing;
    const key = ({ name, text, hue }) =>
      h("span.key", { title: text }, h("i", { style: `background: ${category(hue)}` }), name);
    const used = found ? [] : [...new Set(near.nodes.map((node) => node.encoding))].filter(Boolean);
    const extent = near.nodes.length < total && `The ${near.nodes.length} nearest of ${count(total, "node")}`;
    const keys = h(".legend", null, used.map(key), found && this.#conversionList(found));
    replace(this.legend, keys, extent && h("span", null, extent));
  }

  /** The graph may be larger than its frame, so the conversions can also be reached from here. */
  #conversionList({ conversions }) {
    const { session } = this;
    const link = ({ op }) =>
      h(
        "button.link",
        { onclick: () => session.select(op) },
        atLine(session.snapshot.resolve(op).value.name, session.snapshot.op(op)),
      );
    const dearestFirst = conversions.toSorted((a, b) => b.costly - a.costly);
    const costly = conversions.filter((conversion) => conversion.costly).length;
    return [
      h("span", null, `${count(conversions.length, "conversion")}, ${costly} through shared memory`),
      dearestFirst.slice(0, CONVERSIONS_LISTED).map(link),
    ];
  }

  #propagation({ values, moves, conflict }, placement) {
    const { snapshot, focus, step } = this.session;
    const taken = moves.filter((move) => move.step <= snapshot.now);
    const current = taken.find((move) => move.step === step);
    const paths = conflict && conflict.step <= snapshot.now ? conflict.paths : [];
    const meeting = paths[0]?.at(-1);
    const centre = this.session.selected === null ? (meeting ?? current?.value) : focus?.value?.id;
    if (this.automatic?.values !== values) this.automatic = { values, set: new Set(values) };
    const isMember = (id) => this.automatic.set.has(id) && snapshot.value(id);
    const beside = (id) => neighboursOf(snapshot, id).filter(isMember);
    const start = isMember(centre) ? centre : values.find(isMember);
    const near = !placement && start ? reach(start, beside, Infinity, NODES_SHOWN / 2) : values;
    const members = new Set([...near, ...paths.flatMap((path) => path.slice(-NODES_SHOWN))].filter(isMember));
    const relevant = moves.filter((move) => members.has(move.value));
    const latest = new Map(
      relevant.filter((move) => move.step <= snapshot.now).map((move) => [move.value, move]),
    );
    const rooms = new Map(
      relevant.map((move) => [move.value, snapshot.encodings[move.encoding].name.length]),
    );
    const nodes = [...members].map((id) => {
      const [node, move] = [nodeOf(snapshot, id), latest.get(id)];
      const encoding = snapshot.encodings[move?.encoding];
      node.lines[1] = encoding?.name ?? "auto";
      node.kind = [
        move ? "filled" : "open",
        move?.mayVary && "may-vary",
        id === meeting ? "alarm" : id === centre && "selected",
      ];
      node.badge =
        id === meeting ? "✕ conflict" : move?.mayVary ? "may vary" : move?.from === null && "set here";
      return {
        ...node,
        room: rooms.get(id),
        encoding,
        colour: encoding?.hue,
        kind: node.kind.filter(Boolean).join(" "),
      };
    });

    const edges = new Map();
    const between = (a, b) => `${Math.min(a, b)} ${Math.max(a, b)}`;
    for (const edge of [...members].flatMap((id) => edgesInto(snapshot, id))) {
      if (members.has(edge.from))
        edges.set(between(edge.from, edge.to), { from: edge.from, to: edge.to, kind: "faint" });
    }
    const light = (from, to, look) => {
      if (!members.has(from) || !members.has(to)) return;
      const edge = edges.get(between(from, to)) ?? { from, to, kind: "unused" };
      edges.set(between(from, to), look ? { ...edge, ...look, flipped: edge.from !== from } : edge);
    };
    // Every move of the pass has its edge from the start, so that the picture holds still as it fills in.
    for (const move of relevant) light(move.from, move.value, null);
    for (const move of latest.values())
      light(
        move.from,
        move.value,
        move === current ? { kind: "strong", label: move.direction } : { kind: "taken" },
      );
    for (const path of paths) path.slice(1).forEach((to, at) => light(path[at], to, { kind: "alarm" }));

    this.#drawWorklist(taken, paths, conflict);
    return { nodes, edges: [...edges.values()], placement, focus: centre, total: values.length };
  }

  #drawWorklist(taken, paths, conflict) {
    const { session } = this;
    const entry = (id, encoding = taken.findLast((move) => move.value === id)?.encoding) =>
      h(
        "button.entry",
        {
          style: `--tint: ${category(session.snapshot.encodings[encoding]?.hue)}`,
          onclick: () => session.select(id),
        },
        session.snapshot.value(id)?.name ?? "",
      );
    if (paths.length) {
      const side = (path, at) => [
        h("h4", null, `Path ${at + 1}`),
        path.slice(-WORKLIST_SHOWN).map((id) => entry(id, conflict.encodings[at])),
      ];
      return replace(this.worklist, paths.map(side));
    }
    const waiting = new Set();
    for (const { popped, pushed } of taken) {
      for (const id of popped) waiting.delete(id);
      for (const id of pushed) waiting.add(id);
    }
    const finished = session.step === null || session.step > taken.at(-1)?.step;
    const listed = finished ? [] : [...waiting].slice(0, WORKLIST_SHOWN);
    replace(
      this.worklist,
      h("h4", null, "Worklist"),
      listed.map((id) => entry(id)),
      listed.length === 0 && hint("empty"),
    );
  }

  #regions({ regions, conversions, links }) {
    const { focus, snapshot } = this.session;
    const regionId = (at) => -1 - at;
    const nodes = regions.map(({ encoding, values, anchors, order }, at) => {
      const { name, hue: colour } = snapshot.encodings.find(({ text }) => text === encoding) ?? {
        name: foldEncoding(encoding),
        hue: 7,
      };
      const lines = [name, count(values.length, "value"), ...anchors.map(([, text]) => text)];
      return {
        id: regionId(at),
        select: anchors[0]?.[0] ?? values[0],
        order,
        lines,
        colour,
        kind: "filled",
        tip: encoding,
      };
    });
    for (const { op, order, cost, costly } of conversions) {
      nodes.push({
        id: op,
        order,
        lines: [atLine("convert", snapshot.op(op)), cost],
        kind: costly ? "costly" : "",
      });
    }
    const converted = conversions.some(({ op }) => op === focus?.op.op);
    const centre = converted
      ? focus.op.op
      : regionId(regions.findIndex(({ values }) => values.includes(focus?.value?.id)));
    for (const node of nodes) if (node.id === centre) node.kind += " selected";
    const edges = conversions.flatMap(({ op, from, to }) => [
      { from: regionId(from), to: op },
      { from: op, to: regionId(to) },
    ]);
    const labelled = new Set();
    for (const [from, to, name] of links) {
      // Labels stand at the arrow's head, where there is room for one.
      const label = !labelled.has(to) && shorten(name, LONGEST_LABEL);
      edges.push({ from: regionId(from), to: regionId(to), label });
      labelled.add(to);
    }
    const dearest = conversions.find(({ costly }) => costly) ?? conversions[0];
    const start = nodes.some(({ id }) => id === centre) ? centre : dearest?.op;
    return { ...trim({ nodes, edges }, start), focus: start, total: nodes.length };
  }
}

/** The part of a graph that is nearest to one node, if the whole is too large to read. */
function trim({ nodes, edges }, focus) {
  if (nodes.length <= NODES_SHOWN) return { nodes, edges };
  const neighbours = new Map();
  for (const { from, to } of edges) {
    addTo(neighbours, from, to);
    addTo(neighbours, to, from);
  }
  const start = nodes.some((node) => node.id === focus) ? focus : (edges[0]?.from ?? nodes[0].id);
  const kept = new Set(reach(start, (id) => neighbours.get(id) ?? [], Infinity, NODES_SHOWN));
  return {
    nodes: nodes.filter(({ id }) => kept.has(id)),
    edges: edges.filter(({ from, to }) => kept.has(from) && kept.has(to)),
  };
}
