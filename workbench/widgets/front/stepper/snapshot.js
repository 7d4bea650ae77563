// The IR at one step of a pass.
//
// Python sends a pass once, as every row that its listing ever has, each with the steps at which it is born
// and dies (see listing.py). The IR at a step, or the diff between two, is then a filter over those rows.

import { addTo } from "../dom.js";

const indexes = new WeakMap();

function unpack(listing) {
  const index = {
    ops: new Map(),
    definitions: new Map(),
    uses: new Map(),
    into: new Map(),
    outOf: new Map(),
  };
  index.encodings = listing.encodings.map(([name, text, hue]) => ({ name, text, hue }));
  index.types = listing.types.map(([printed, text, encoding]) => ({
    printed,
    text,
    encoding: index.encodings[encoding],
  }));
  index.printed = [new Map(), new Map()];
  listing.types.forEach(([, , , stale], at) =>
    index.printed[Number(stale)].set(index.types[at].printed, index.types[at]),
  );
  index.rows = listing.rows.map(([text, op, born, died, ...head], order) => {
    const row = { text, op, born, died: died || Infinity, order, code: head[0] === "code" };
    addTo(index.ops, op, row);
    if (head.length < 2) return row;
    const [name, parent, line, source, operands, results, parameters = [], flows = []] = head;
    const define =
      (isResult) =>
      ([id, valueName, type]) => ({ id, name: valueName, type: index.types[type], isResult, row });
    Object.assign(row, { name: listing.names[name], parent, line, source: listing.places[source], operands });
    Object.assign(row, { results: results.map(define(true)), parameters: parameters.map(define(false)) });
    for (const value of [...row.results, ...row.parameters]) addTo(index.definitions, value.id, value);
    for (const id of new Set(operands)) addTo(index.uses, id, row);
    row.flows = flows.map(([position, to, way]) => ({ position, from: operands[position], to, way, row }));
    for (const flow of row.flows) {
      addTo(index.into, flow.to, flow);
      addTo(index.outOf, flow.from, flow);
    }
    return row;
  });
  index.steps = listing.steps.map(([rule, why, decision, ops, values, line, facts]) => {
    const { phrases, excerpts } = listing;
    return {
      rule: phrases[rule],
      why,
      decision: phrases[decision],
      ops,
      values,
      line: excerpts[line],
      facts,
    };
  });
  return index;
}

export class Snapshot {
  /** `step` counts from 1; null stands for the whole pass. */
  constructor(listing, step) {
    if (!indexes.has(listing)) indexes.set(listing, unpack(listing));
    Object.assign(this, indexes.get(listing), { listing });
    this.now = step ?? Math.max(1, listing.steps.length);
    // A failure is easier to read on the IR as it then stood, with no diff.
    this.then = step !== null ? step - 1 : listing.faults.length ? this.now : 0;
    this.step = step === null ? null : this.steps[step - 1];
  }

  isAlive = (row) => row.born <= this.now && this.now < row.died;

  /** "+", "-" or " " for a row of the diff, and null for a row that is no part of it. */
  signOf(row) {
    const was = row.born <= this.then && this.then < row.died;
    return this.isAlive(row) ? (was ? " " : "+") : was ? "-" : null;
  }

  /** The op's first row, which holds all that is known of it. */
  op(id) {
    return this.ops.get(id)?.find((row) => row.name && this.isAlive(row));
  }

  lastRowOf(id) {
    return this.ops.get(id).findLast(this.isAlive);
  }

  value(id) {
    return this.definitions.get(id)?.find((value) => this.isAlive(value.row));
  }

  users(id) {
    return (this.uses.get(id) ?? []).filter(this.isAlive);
  }

  flowsInto(id) {
    return (this.into.get(id) ?? []).filter((flow) => this.isAlive(flow.row));
  }

  flowsOutOf(id) {
    return (this.outOf.get(id) ?? []).filter((flow) => this.isAlive(flow.row));
  }

  /** {op, value} for the id of either; an op brings its first result. Null if there is none at this step. */
  resolve(id) {
    const value = this.value(id);
    const op = value?.row ?? this.op(id);
    return op ? { op, value: value ?? op.results[0] ?? null } : null;
  }

  /** The value that a name stands for in one of an op's rows. */
  named(row, name) {
    if (row.code) return null;
    const versions = (this.ops.get(row.op) ?? []).filter((other) => other.name);
    const head = versions.find((other) => other.born <= row.born && row.born < other.died) ?? versions[0];
    if (!head) return null;
    const operands = head.operands.map((id) => this.definitions.get(id)?.[0]);
    const values = [...head.results, ...head.parameters, ...operands];
    return (
      values.find((value) => value?.name === name) ?? values.find((value) => value?.name === `${name}#0`)
    );
  }

  /** A type as a row spells it. The removed rows of a dump keep the aliases of the snapshot before. */
  typeIn(row, printed) {
    return this.printed[Number(this.listing.renumbered && row.died === 1)].get(printed);
  }

  /** A sentence with the encodings in it written as the listing writes them. */
  abbreviate(sentence) {
    const longestFirst = this.encodings.toSorted((a, b) => b.text.length - a.text.length);
    return longestFirst.reduce((said, { text, name }) => said.replaceAll(text, () => name), sentence);
  }

  /** The steps that name this op or value, or change its rows. */
  stepsTouching(id) {
    const op = this.definitions.get(id)?.[0].row.op ?? id;
    const rows = this.ops.get(op) ?? [];
    const ids = new Set([
      id,
      op,
      ...(id === op ? rows.flatMap((row) => row.results ?? []).map((value) => value.id) : []),
    ]);
    const found = new Set(
      rows.flatMap((row) => [row.born, row.died]).filter((step) => step > 0 && step < Infinity),
    );
    this.steps.forEach(
      (step, at) => [...step.ops, ...step.values].some((other) => ids.has(other)) && found.add(at + 1),
    );
    return [...found].sort((a, b) => a - b);
  }
}
