// The two surfaces on which a grid is drawn: a canvas for the screen, SVG shapes for a file.

import { h, svg } from "../dom.js";

const FONT = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";

function toCanvas(image) {
  const canvas = h("canvas", { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export function canvasPainter(canvas, width, height) {
  const density = Math.max(1, (canvas.getBoundingClientRect().width / width) * devicePixelRatio);
  Object.assign(canvas, { width: Math.round(width * density), height: Math.round(height * density) });
  const context = canvas.getContext("2d");
  context.scale(density, density);
  Object.assign(context, { imageSmoothingEnabled: false, textBaseline: "middle" });
  let fontSize = 0;
  return {
    cells: (image, ...box) => context.drawImage(toCanvas(image), ...box),
    path(d, { fill, stroke, width: lineWidth = 1 }) {
      const path = new Path2D(d);
      Object.assign(context, { fillStyle: fill, strokeStyle: stroke, lineWidth });
      if (fill) context.fill(path);
      if (stroke) context.stroke(path);
    },
    text(text, x, y, size, fill, anchor = "middle") {
      if (size !== fontSize) context.font = `${(fontSize = size)}px ${FONT}`;
      Object.assign(context, { fillStyle: fill, textAlign: anchor === "middle" ? "center" : anchor });
      context.fillText(text, x, y);
    },
    clear: (...box) => context.clearRect(...box),
  };
}

export function svgPainter(shapes, background) {
  return {
    cells(image, x, y, width, height) {
      const href = toCanvas(image).toDataURL();
      const style = "image-rendering: pixelated";
      shapes.push(svg("image", { href, x, y, width, height, style, preserveAspectRatio: "none" }));
    },
    path(d, { fill = "none", stroke, width = 1 }) {
      shapes.push(svg("path", { d, fill, stroke, "stroke-width": width }));
    },
    text(text, x, y, size, fill, anchor = "middle") {
      const font = { "font-size": size, "font-family": FONT, "dominant-baseline": "central" };
      shapes.push(svg("text", { x, y, fill, "text-anchor": anchor, ...font }, text));
    },
    clear: (x, y, width, height) => shapes.push(svg("rect", { x, y, width, height, fill: background })),
  };
}
