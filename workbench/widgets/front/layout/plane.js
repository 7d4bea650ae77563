// A layout seen as a grid of cells: its last two dimensions, at one index of the others.
//
// An owner is an index of the hardware (register, lane, warp, block; or an offset) packed into one integer.
// Python sends the owner of each bit of an element's index. Layouts are linear, so the rest is XOR.

import { range } from "../dom.js";
import { padded } from "./schemes.js";

/** The XOR of every subset of `bits`, indexed by subset. */
export function span(bits) {
  const found = new Int32Array(2 ** bits.length);
  bits.forEach((bit, at) => {
    for (let low = 0; low < 1 << at; low++) found[(1 << at) + low] = found[low] ^ bit;
  });
  return found;
}

export class Plane {
  constructor(layout, slice = []) {
    const { shape, inputs } = layout;
    this.layout = layout;
    this.slice = shape.slice(0, -2).map((_, dim) => slice[dim] ?? 0);
    // A vector is wrapped into rows, like text.
    this.wrapped = shape.length < 2;
    const size = shape[0] ?? 1;
    this.columns = this.wrapped
      ? Math.min(size, Math.max(16, 2 ** Math.ceil(Math.log2(size) / 2)))
      : shape.at(-1);
    this.rows = this.wrapped ? size / this.columns : shape.at(-2);
    let shift = 0;
    this.inputs = new Map(
      inputs.map(({ name, bases }) => [
        name,
        { shift: (shift += bases.length) - bases.length, size: 2 ** bases.length },
      ]),
    );
    this.firstOwners = this.linear(layout.owners);
  }

  /** A linear function of the element, given for each bit of each dimension, as a function of the cell. */
  linear(bitsByDimension) {
    const last = bitsByDimension.at(-1) ?? [];
    const split = Math.log2(this.columns);
    const columnBits = last.slice(0, split);
    const rowBits = this.wrapped ? last.slice(split) : bitsByDimension.at(-2);
    const base = this.slice.reduce((sum, index, dim) => sum ^ span(bitsByDimension[dim])[index], 0);
    const [rows, columns] = [span(rowBits), span(columnBits)];
    const run = (bits, mask) => 2 ** [...bits, mask].findIndex((bit) => bit & mask);
    return {
      at: (row, column) => base ^ rows[row] ^ columns[column],
      /** The rows and columns of the blocks in which the bits of `mask` stay the same. */
      tile: (mask) => (mask ? [run(rowBits, mask), run(columnBits, mask)] : [this.rows, this.columns]),
    };
  }

  size(input) {
    return this.inputs.get(input)?.size ?? 1;
  }

  mask(...names) {
    return this.pack(Object.fromEntries(names.map((name) => [name, this.size(name) - 1])));
  }

  part(owner, input) {
    const found = this.inputs.get(input);
    return found ? (owner >>> found.shift) & (found.size - 1) : 0;
  }

  pack(parts) {
    return Object.entries(parts).reduce(
      (sum, [name, index]) => sum | (index << this.inputs.get(name)?.shift),
      0,
    );
  }

  /** The first `limit` owners of a cell. */
  owners(row, column, limit) {
    const first = this.firstOwners.at(row, column);
    const copies = span(this.layout.copies.slice(0, Math.log2(limit)));
    return [...copies].map((copy) => first ^ copy).sort((a, b) => a - b);
  }

  elementAt(row, column) {
    return this.wrapped ? [row * this.columns + column] : [...this.slice, row, column];
  }

  elementOf(owner) {
    const held = this.layout.inputs.flatMap((input) => input.bases).filter((_, bit) => (owner >>> bit) & 1);
    return this.layout.shape.map((_, dim) => held.reduce((sum, basis) => sum ^ basis[dim], 0));
  }

  /** [row, column], or null if the element lies in another slice. */
  cellOf(element) {
    if (this.wrapped) return [Math.floor((element[0] ?? 0) / this.columns), (element[0] ?? 0) % this.columns];
    return this.slice.every((index, dim) => index === element[dim]) ? element.slice(-2) : null;
  }

  /** What the thread of this owner has in each of its registers. */
  heldBy(owner) {
    return range(this.size("register")).map((register) => {
      const own = (owner & ~this.mask("register")) | this.pack({ register });
      return { register, owner: own, element: this.elementOf(own) };
    });
  }

  describe(owner) {
    const names = [...this.inputs.keys()].filter((name) => name !== "block" || this.size(name) > 1);
    const index = (name) =>
      name === "offset" ? padded(this.layout, this.part(owner, name)) : this.part(owner, name);
    return names
      .reverse()
      .map((name) => `${name} ${index(name)}`)
      .join(", ");
  }
}
