// The shared memory that a conversion needs under each scheme, as bars side by side.

import { count, h } from "../dom.js";

/** Each scheme is {name, bytes, note}. */
export function schemeCosts(schemes) {
  const most = Math.max(1, ...schemes.map((scheme) => scheme.bytes));
  const row = ({ name, bytes, note }) => [
    h("span", null, name),
    h(".meter", null, h("i", { style: `width: ${(100 * bytes) / most}%` })),
    h("span", null, h("b", null, count(bytes, "byte")), note && h("span.muted", null, ` ${note}`)),
  ];
  return schemes.length > 0 && h(".schemes", null, schemes.map(row));
}
