// Ways to colour a plane. A scheme has `at(row, column)`, the category of a cell, which is drawn as a colour
// and as `label(category)`; and `tile`, the size of the blocks of cells that share one.

const NOT_FINITE = { nan: 1, inf: 2, "-inf": 6 };

export function byInput(plane, name) {
  const prefix = { warp: "w", register: "r", block: "b" }[name] ?? "";
  return {
    at: (row, column) => plane.part(plane.firstOwners.at(row, column), name),
    label: (index) => `${prefix}${name === "offset" ? padded(plane.layout, index) : index}`,
    tile: plane.firstOwners.tile(plane.mask(name)),
  };
}

/** An offset with the padding before it, as `Layout.owners` gives it. */
export function padded(layout, offset) {
  const padding = layout.padding.reduce(
    (sum, [interval, pad]) => sum + Math.floor(offset / interval) * pad,
    0,
  );
  return offset + padding;
}

export function addressOf(layout, offset) {
  return padded(layout, offset) * layout.memory.elementBytes;
}

export function bankOf(layout, offset) {
  return Math.floor(addressOf(layout, offset) / layout.memory.bankBytes) % layout.memory.banks;
}

export function byBank(plane) {
  const at = (row, column) => bankOf(plane.layout, plane.part(plane.firstOwners.at(row, column), "offset"));
  // Sixteen bytes move together and take one colour, which is what makes a swizzle visible.
  return { at, colour: (bank) => bank >> 2, label: String, tile: [1, 1] };
}

/** Colours numbers from the lowest (pale) to the highest (deep). NaN and the infinities stand out. */
export function byContents(plane, contents) {
  const numbers = contents.map(Number);
  const finite = numbers.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), Infinity);
  const high = finite.reduce((a, b) => Math.max(a, b), -Infinity);
  const blend = (share) =>
    [244, 247, 251].map((pale, at) => Math.round(pale + share * ([86, 148, 214][at] - pale)));
  return {
    at: plane.firstOwners.at,
    colour: (owner) => NOT_FINITE[contents[owner]],
    rgb: (owner) => Number.isFinite(numbers[owner]) && blend((numbers[owner] - low) / (high - low || 1)),
    label: (owner) => brief(contents[owner]),
    keys: Object.entries(NOT_FINITE).flatMap(([text, colour]) =>
      contents.includes(text) ? [[colour, text]] : [],
    ),
    tile: [1, 1],
  };
}

/** A number as its cell has room for it. Hovering gives every digit. */
export function brief(text) {
  if (text.length <= 7 || text.startsWith("0x")) return text;
  const rounded = Number(Number(text).toPrecision(4));
  return Math.abs(rounded) < 1e4 && Math.abs(rounded) >= 1e-3 ? String(rounded) : rounded.toExponential(2);
}

/** Labels that name the thread: with a second line for each cell, or once for each block of its cells. */
export function threadLabels(plane, secondLine, sharedBy = [plane.rows, plane.columns]) {
  const thread = (row, column) => {
    const owner = plane.firstOwners.at(row, column);
    return `w${plane.part(owner, "warp")} t${plane.part(owner, "lane")}`;
  };
  const tile = plane.firstOwners
    .tile(plane.mask("lane", "warp"))
    .map((size, axis) => Math.min(size, sharedBy[axis]));
  return [
    { tile: [1, 1], room: [36, 22], lines: (row, column) => [thread(row, column), secondLine(row, column)] },
    { tile, room: [36, 11], lines: (row, column) => [thread(row, column)] },
  ];
}
