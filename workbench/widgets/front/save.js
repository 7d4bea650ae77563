// Saving a picture as an SVG file that stands on its own.

import { h, iconButton, svg } from "./dom.js";

const PAINT = [
  "fill",
  "fill-opacity",
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "opacity",
  "paint-order",
];
const TYPE = ["font-family", "font-size", "font-weight", "text-anchor", "dominant-baseline"];

/** The browser spells a mixed colour in a way that drawing programs do not read. */
function portable(value) {
  const mixed = /^color\(srgb (\S+) (\S+) (\S+)\)$/.exec(value);
  return mixed ? `rgb(${mixed.slice(1).map((share) => Math.round(255 * share))})` : value;
}

/** A copy of a drawing on the page, with the styles that the page gave it written in. */
export function standalone(drawing, width, height) {
  const copy = drawing.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  drawing.querySelectorAll("*").forEach((original, at) => {
    const style = getComputedStyle(original);
    copies[at].removeAttribute("style");
    for (const name of original.tagName === "text" ? [...PAINT, ...TYPE] : PAINT) {
      copies[at].setAttribute(name, portable(style.getPropertyValue(name)));
    }
  });
  return framed(drawing, width, height, [...copy.children]);
}

/** An SVG document of these shapes, on the background of the view that holds `element`. */
export function framed(element, width, height, shapes) {
  const fill = getComputedStyle(element.closest(".wb")).backgroundColor;
  const background = svg("rect", { width, height, fill });
  return svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` }, background, shapes);
}

export function saveButton(name, makePicture) {
  return iconButton("save", "Save as SVG", () => {
    const text = new XMLSerializer().serializeToString(makePicture());
    const href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
    h("a", { href, download: `${name}.svg` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  });
}
