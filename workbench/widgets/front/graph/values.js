// The IR as a graph: a node for each value, and for each op that has no result.

import { foldType } from "../stepper/tokens.js";

// By a flow's `way` (see tables.py).
const FLOW_STYLES = [{}, { kind: "carried", label: "next iteration" }, { kind: "faint" }];

/** The operands that an op computes with, as opposed to those that it only hands on. */
function consumed(row) {
  return row.operands.filter((_, position) => !row.flows.some((flow) => flow.position === position));
}

/** The nodes that those operands feed. */
function fed(row) {
  return row.results.length ? row.results.map((value) => value.id) : [row.op];
}

function flowEdge({ from, to, way }) {
  return { from, to, ...FLOW_STYLES[way] };
}

export function edgesInto(snapshot, id) {
  const row = snapshot.resolve(id).op;
  const operands = fed(row).includes(id) ? [...new Set(consumed(row))] : [];
  const edges = [...operands.map((from) => ({ from, to: id })), ...snapshot.flowsInto(id).map(flowEdge)];
  return edges.filter((edge) => snapshot.value(edge.from));
}

export function edgesOutOf(snapshot, id) {
  const users = snapshot.users(id).filter((row) => consumed(row).includes(id));
  const edges = [
    ...users.flatMap(fed).map((to) => ({ from: id, to })),
    ...snapshot.flowsOutOf(id).map(flowEdge),
  ];
  return edges.filter((edge) => snapshot.resolve(edge.to));
}

export function neighboursOf(snapshot, id) {
  const before = edgesInto(snapshot, id).map((edge) => edge.from);
  return [...new Set([...before, ...edgesOutOf(snapshot, id).map((edge) => edge.to)])];
}

export function nodeOf(snapshot, id) {
  const { op, value } = snapshot.resolve(id);
  const node = { id, box: op.parent, order: op.order, lines: [op.name], tip: op.text.trim().slice(0, 400) };
  if (!value) return node;
  const [body] = foldType(value.type.printed);
  node.lines = [`${value.name}  ${value.isResult ? op.name.replace(/^\w+\./, "") : "argument"}`, body].filter(
    Boolean,
  );
  node.colour = value.type.encoding?.hue;
  if (!value.isResult) node.box = op.op;
  else if (value.id === id) node.order = snapshot.lastRowOf(op.op).order;
  return node;
}

/** Words about an op, with its line if it has one. */
export function atLine(words, row) {
  return row?.line ? `${words}, line ${row.line}` : words;
}

/** A box for each loop or branch that holds one of the nodes. */
export function boxesRound(snapshot, nodes) {
  const boxes = new Map();
  for (const node of nodes) {
    for (let row = snapshot.op(node.box); row && !boxes.has(row.op); row = snapshot.op(row.parent)) {
      if (/(\.func|\.module)$/.test(row.name)) break;
      boxes.set(row.op, {
        id: row.op,
        box: row.parent,
        label: atLine(row.name, row),
      });
    }
  }
  return [...boxes.values()];
}

/** The nodes reached from `start` in at most `depth` moves, nearest first, and at most `limit` of them. */
export function reach(start, neighbours, depth, limit) {
  const distance = new Map([[start, 0]]);
  for (const [id, moves] of distance) {
    for (const next of moves < depth ? neighbours(id) : []) {
      if (distance.size >= limit) return [...distance.keys()];
      if (!distance.has(next)) distance.set(next, moves + 1);
    }
  }
  return [...distance.keys()];
}
