// Drawing one row of IR.

import { category } from "../colours.js";
import { h, shorten } from "../dom.js";
import { coloured } from "./scroller.js";
import { foldType, tokenize } from "./tokens.js";

const LONGEST_ROW = 2000;

/** A type as a small chip, in the colour of its encoding. */
export function typeChip(printed, type) {
  const [body, encoding] = foldType(printed);
  const tint = type?.encoding ? `--tint: ${category(type.encoding.hue)}` : null;
  return h("span.t-type.folded", { title: type?.text ?? printed }, body, encoding && h("i", { style: tint }, encoding));
}

/** `line` is {row, sign, other}, where `other` is the row that it replaces or is replaced by. */
export function drawRow({ row, sign, other }, { snapshot, fold, query, focus, subjects, faults }) {
  const identity = (inRow, { kind, text }) => {
    if (kind === "type") return snapshot.typeIn(inRow, text)?.text ?? text;
    return snapshot.listing.renumbered && (kind === "value" || kind === "alias") ? kind : text;
  };
  const shared = other && new Set(tokenize(other.text).map((token) => identity(other, token)));
  const parts = tokenize(shorten(row.text, LONGEST_ROW)).map((token) => {
    if (!token.kind) return token.text;
    const element = drawToken(token, row, { snapshot, fold, focus });
    if (shared && !shared.has(identity(row, token))) element.classList.add("changed");
    if (query && token.text.toLowerCase().includes(query)) element.classList.add("found");
    return element;
  });
  const classes = [
    { "+": "added", "-": "removed" }[sign],
    row.code && "code",
    row.op === focus?.op.op && !row.code && "selected",
    row.source && row.source === focus?.op.source && "kin",
    subjects.has(row.op) && "subject",
    faults.has(row.op) && "faulty",
    query && row.text.toLowerCase().includes(query) && "match",
  ];
  const gutter = h("span.gutter", null, h("span.number", null, row.line || ""), h("span.sign", null, sign.replace("-", "−")));
  return h(`.row.${classes.filter(Boolean).join(".")}`, { "data-op": row.op }, gutter, h("span.text", null, parts));
}

function drawToken(token, row, { snapshot, fold, focus }) {
  const { kind, text } = token;
  if (kind === "type" && fold && text.includes("<")) return typeChip(text, snapshot.typeIn(row, text));
  if (kind === "word") return h("span", null, text);
  const [element] = coloured([token]);
  const stale = snapshot.listing.renumbered && row.died === 1;
  const value = kind === "value" && !stale && snapshot.named(row, text);
  if (value) {
    element.dataset.value = value.id;
    element.classList.toggle("selected", value.id === focus?.value?.id);
  }
  return element;
}
