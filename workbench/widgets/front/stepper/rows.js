// Drawing one row of IR.

import { category } from "../colours.js";
import { h, shorten } from "../dom.js";
import { coloured } from "./scroller.js";
import { foldType, tokenize } from "./tokens.js";

const LONGEST_ROW = 4000;
const AFTER_CHANGE = 8;

/** A type as a small chip, in the colour of its encoding. */
export function typeChip(printed, type) {
  const [body, encoding] = foldType(printed);
  const tint = type?.encoding ? `--tint: ${category(type.encoding.hue)}` : null;
  return h(
    "span.t-type.folded",
    { title: type?.text ?? printed },
    body,
    encoding && h("i", { style: tint }, encoding),
  );
}

/** `line` is {row, sign, other}, where `other` is the row that it replaces or is replaced by. */
export function drawRow({ row, sign, other }, { snapshot, fold, query, focus, subjects, faults, columns }) {
  const identity = (inRow, { kind, text }) => {
    if (kind === "type") return snapshot.typeIn(inRow, text)?.text ?? text;
    return snapshot.listing.renumbered && (kind === "value" || kind === "alias") ? kind : text;
  };
  const tokens = tokenize(shorten(row.text, LONGEST_ROW));
  const others = other && tokenize(shorten(other.text, LONGEST_ROW)).map((token) => identity(other, token));
  const shared = others && new Set(others);
  const parts = tokens.map((token) => {
    if (!token.kind) return token.text;
    const element = drawToken(token, row, { snapshot, fold });
    if (shared && !shared.has(identity(row, token))) element.classList.add("changed");
    if (query && token.text.toLowerCase().includes(query)) element.classList.add("found");
    return element;
  });
  if (others) {
    const name = tokens.findIndex((token) => token.kind === "op" || token.kind === "alias");
    const change = tokens.findIndex((token, at) => at > name && identity(row, token) !== others[at]);
    // The same tokens may stand in another order, as in [4, 1] and [1, 4].
    const marked = parts.some((part) => part.classList?.contains("changed"));
    if (!marked && tokens.length === others.length) parts[change]?.classList?.add("changed");
    if (fold && !query) elide(parts, name + 1, change, columns);
  }
  const classes = [
    { "+": "added", "-": "removed" }[sign],
    row.code && "code",
    subjects.has(row.op) && "subject",
    faults.has(row.op) && "faulty",
    query && row.text.toLowerCase().includes(query) && "match",
  ];
  const gutter = h(
    "span.gutter",
    null,
    h("span.number", null, row.line || ""),
    h("span.sign", null, sign.replace("-", "−")),
  );
  const element = h(
    `.row.${classes.filter(Boolean).join(".")}`,
    { "data-op": row.op },
    gutter,
    h("span.text", null, parts),
  );
  markSelection(element, row, focus);
  return element;
}

/** Mark the selected op and value, and the ops from the same line of source. Much quicker than drawing. */
export function markSelection(element, row, focus) {
  element.classList.toggle("selected", row.op === focus?.op.op && !row.code);
  element.classList.toggle("kin", Boolean(row.source) && row.source === focus?.op.source);
  for (const name of element.querySelectorAll("[data-value]")) {
    name.classList.toggle("selected", Number(name.dataset.value) === focus?.value?.id);
  }
}

/** Drop parts from `start` on, until the part at `change` comes into sight. */
function elide(parts, start, change, columns) {
  const text = (some) => some.map((part) => part.textContent ?? part).join("");
  let excess = text(parts.slice(0, change + 1)).length + AFTER_CHANGE - columns;
  let end = start;
  while (excess > 0 && end < change - 1) excess -= text([parts[end++]]).length;
  while (end > start && end < change - 1 && !/\s$/.test(text([parts[end - 1]]))) end++;
  const hidden = text(parts.slice(start, end));
  if (hidden.length > 8) parts.splice(start, end - start, h("span.t-comment", { title: hidden }, " … "));
}

function drawToken(token, row, { snapshot, fold }) {
  const { kind, text } = token;
  if (kind === "type" && fold && text.includes("<")) return typeChip(text, snapshot.typeIn(row, text));
  if (kind === "word") return h("span", null, text);
  const [element] = coloured([token]);
  const stale = snapshot.listing.renumbered && row.died === 1;
  const value = kind === "value" && !stale && snapshot.named(row, text);
  if (value) element.dataset.value = value.id;
  return element;
}
