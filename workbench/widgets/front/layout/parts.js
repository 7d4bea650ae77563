// Pieces that the views of one layout, of a conversion and of bank conflicts share.

import { category, HUES } from "../colours.js";
import { count, h, numberField, range } from "../dom.js";
import { addressOf, bankOf } from "./schemes.js";

const OWNERS_LISTED = 8;

/** A field for each dimension but the last two. Each changes `slice` in place. */
export function sliceFields(shape, slice, onChange) {
  return shape.slice(0, -2).map((size, dim) =>
    numberField(`dim ${dim}`, slice[dim] ?? 0, size, (index) => {
      slice[dim] = index ?? 0;
      onChange();
    }),
  );
}

export function legend(entries) {
  const key = ([colour, text]) =>
    h("span.key", null, h("i", { style: `background: ${category(colour)}` }), text);
  return h(".legend", null, entries.map(key));
}

export function legendOf(plane, input) {
  if (input === "bank") {
    const key = (at) => h("span.key", { style: `background: ${category(at)}` }, `${4 * at}–${4 * at + 3}`);
    return h(".legend.of-banks", null, "banks", range(plane.layout.memory.banks / 4).map(key));
  }
  const size = plane.size(input);
  return plane.inputs.has(input) && size <= HUES
    ? legend(range(size).map((index) => [index, `${input} ${index}`]))
    : null;
}

export function showElement(element) {
  return `[${element.join(", ")}]`;
}

/** Who holds a cell, or where it lies in memory, in words. */
export function whereIs(plane, cell) {
  const { layout } = plane;
  const owners = plane.owners(...cell, OWNERS_LISTED);
  const places = owners.map((owner) => plane.describe(owner)).join(" · ");
  if (layout.memory) {
    const offset = plane.part(owners[0], "offset");
    return `${places}, byte ${addressOf(layout, offset)}, bank ${bankOf(layout, offset)}`;
  }
  const total = 2 ** layout.copies.length;
  return total === 1 ? places : `${count(total, "owner")}: ${places}${total > owners.length ? " …" : ""}`;
}

/** The layout as a matrix over GF(2): a column for each bit of the hardware, a row for each bit of an index. */
export function basesMatrix({ inputs, shape }) {
  const used = inputs.filter((input) => input.bases.length);
  const columns = used.flatMap((input) => input.bases.map((basis, bit) => ({ basis, bit })));
  const entry = (tag, { basis, bit }, text, set) =>
    h(
      tag,
      { class: [bit || "first", set && "set", basis.some(Boolean) || "zero"].filter(isWord).join(" ") },
      text,
    );
  const rows = shape.flatMap((size, dim) =>
    range(Math.log2(size)).map((bit) =>
      h(
        "tr",
        { class: bit === 0 && "first" },
        bit === 0 && h("th", { rowspan: Math.log2(size) }, `dim ${dim}`),
        h("th", null, String(2 ** bit)),
        columns.map((column) => {
          const set = (column.basis[dim] >> bit) & 1;
          return entry("td", column, set ? "1" : "·", set);
        }),
      ),
    ),
  );
  const corner = h("th", { colspan: 2, rowspan: 2 });
  const names = used.map((input) => h("th.first", { colspan: input.bases.length }, input.name));
  const bits = columns.map((column) => entry("th", column, String(2 ** column.bit)));
  return h(
    "table.matrix",
    { "aria-label": "Bases" },
    h("tr", null, corner, names),
    h("tr", null, bits),
    rows,
  );
}

function isWord(item) {
  return typeof item === "string";
}
