// A plane drawn as a grid. Only the cells in sight are drawn, and never more than one for each pixel.

import { Camera } from "../camera.js";
import { shades } from "../colours.js";
import { clamp, h } from "../dom.js";
import { framed, saveButton } from "../save.js";
import { canvasPainter, svgPainter } from "./painters.js";

const AXIS = { left: 38, top: 18 };
const INK = "#14181f";
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

export class Grid {
  #frame = 0;
  #aspect = 1;
  #cursor = null;

  /** `onPoint` and `onPick` are given [row, column]; `onPoint` gets null when the pointer leaves. */
  constructor({ name, onPoint, onPick }) {
    this.canvas = h("canvas", { ontransitionend: () => this.#redraw() });
    this.cursor = h(".cursor", { hidden: true });
    const viewport = h(
      ".viewport.grid",
      { tabindex: 0, role: "img", "aria-label": name },
      this.canvas,
      this.cursor,
    );
    this.camera = new Camera(viewport, { onMove: () => this.#redraw(), onFit: () => this.#fit(this.plane) });
    this.tools = [this.camera.buttons(), saveButton(name, () => this.#asSvg())];
    this.element = h(".picture", null, viewport, h(".corner", null, this.tools));
    const point = (cell) => {
      this.point(cell);
      onPoint(cell);
    };
    viewport.addEventListener("pointermove", (event) => point(this.#cellAt(event)));
    viewport.addEventListener("pointerleave", () => point(null));
    viewport.addEventListener("click", (event) => onPick?.(this.#cellAt(event)));
    viewport.addEventListener("keydown", (event) => {
      if (event.key === "Enter") onPick?.(this.#cursor);
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      event.stopPropagation();
      point(this.#neighbour(ARROWS[event.key]));
    });
    new ResizeObserver(() => (this.camera.moved ? this.#redraw() : this.#fit())).observe(viewport);
  }

  /**
   * `marks` are cells to pick out, as {cell, label, alarm}. `details` are labels, as {tile, room, lines}, of
   * which the first that has room is drawn in place of the scheme's own. The picture opens on `corner`, which
   * is {rows, columns}.
   */
  show({ plane, scheme, marks = null, details = [], corner = plane }) {
    const reshaped = [plane, corner].some((size, at) => {
      const before = [this.plane, this.corner][at];
      return size.rows !== before?.rows || size.columns !== before?.columns;
    });
    Object.assign(this, { plane, scheme, marks, details, corner });
    if (reshaped) this.#fit();
    else this.#redraw();
  }

  point(cell) {
    this.#cursor = cell;
    this.cursor.hidden = !cell;
    if (!cell) return;
    const [left, top, width, height] = this.#boxOf(...cell);
    this.cursor.style.cssText = `left: ${left}px; top: ${top}px; width: ${width}px; height: ${height}px`;
  }

  #boxOf(row, column) {
    const { x, y, scale } = this.camera;
    return [x + column * scale * this.#aspect, y + row * scale, scale * this.#aspect, scale];
  }

  #cellAt(event) {
    if (!this.plane) return null;
    const [x, y] = this.camera.locate(event);
    const [left, top, width, height] = this.#boxOf(0, 0);
    const [row, column] = [Math.floor((y - top) / height), Math.floor((x - left) / width)];
    return row >= 0 && column >= 0 && row < this.plane.rows && column < this.plane.columns
      ? [row, column]
      : null;
  }

  #neighbour([down, right]) {
    const [row, column] = this.#cursor ?? [-down, -right];
    const cell = [
      clamp(row + down, 0, this.plane.rows - 1),
      clamp(column + right, 0, this.plane.columns - 1),
    ];
    const [left, top, width, height] = this.#boxOf(...cell);
    const { clientWidth, clientHeight } = this.camera.element;
    const dx = clamp(left, AXIS.left, clientWidth - width) - left;
    const dy = clamp(top, AXIS.top, clientHeight - height) - top;
    if (dx || dy) this.camera.pan(dx, dy);
    return cell;
  }

  #fit(size = this.corner) {
    const { clientWidth, clientHeight } = this.camera.element;
    if (!this.plane || !clientWidth) return;
    const { rows, columns } = size;
    const across = (clientWidth - AXIS.left - 8) / columns;
    const down = (clientHeight - AXIS.top - 8) / rows;
    // Cells are square unless that would leave a long, thin tensor too narrow to see.
    const width = Math.min(across, 56, Math.max(2.5 * down, 96 / columns));
    const height = Math.min(down, 44, Math.max(width, 64 / rows));
    this.#aspect = width / height;
    this.camera.limits = [Math.min(height, 64 / this.plane.rows) / 2, 96 / Math.min(1, this.#aspect)];
    this.camera.place(AXIS.left + (across - width) * columns * 0.5, AXIS.top, height);
  }

  #redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      const { clientWidth, clientHeight } = this.camera.element;
      if (!this.plane || !clientWidth) return;
      this.#draw(canvasPainter(this.canvas, clientWidth, clientHeight), clientWidth, clientHeight);
      this.point(this.#cursor);
      this.canvas.dataset.cell = this.#boxOf(0, 0).join(" ");
    });
  }

  #asSvg() {
    const { clientWidth, clientHeight } = this.camera.element;
    const shapes = [];
    const background = getComputedStyle(this.canvas.closest(".wb")).backgroundColor;
    this.#draw(svgPainter(shapes, background), clientWidth, clientHeight);
    return framed(this.canvas, clientWidth, clientHeight, shapes);
  }

  #draw(painter, width, height) {
    const [left, top, cellWidth, cellHeight] = this.#boxOf(0, 0);
    const inSight = (start, size, room, total) => [
      clamp(Math.floor(-start / size), 0, total),
      clamp(Math.ceil((room - start) / size), 0, total),
    ];
    const rows = inSight(top, cellHeight, height, this.plane.rows);
    const columns = inSight(left, cellWidth, width, this.plane.columns);
    if (rows[0] === rows[1] || columns[0] === columns[1]) return;
    const sight = { rows, columns, cellWidth, cellHeight };
    sight.x = (column) => left + column * cellWidth;
    sight.y = (row) => top + row * cellHeight;
    this.#drawCells(painter, sight);
    drawLines(painter, sight, [1, 1], 7, "#14181f1c");
    drawLines(painter, sight, this.plane.firstOwners.tile(this.plane.mask("lane", "warp")), 4, "#14181f38");
    drawLines(
      painter,
      sight,
      this.scheme.tile,
      7,
      this.scheme.tile.some((n) => n > 1) ? "#14181fa0" : "#14181f20",
    );
    if (this.marks) this.#drawMarks(painter, sight);
    else this.#drawLabels(painter, sight);
    this.#drawAxes(painter, sight, width, height);
  }

  #drawCells(painter, { rows, columns, cellWidth, cellHeight, x, y }) {
    const [rowStride, columnStride] = [Math.ceil(1 / cellHeight), Math.ceil(1 / cellWidth)];
    const size = ([from, to], stride) => Math.ceil((to - from) / stride);
    const image = new ImageData(size(columns, columnStride), size(rows, rowStride));
    const rgb = this.#colouring();
    let at = 0;
    for (let row = rows[0]; row < rows[1]; row += rowStride) {
      for (let column = columns[0]; column < columns[1]; column += columnStride) {
        const colour = rgb(this.scheme.at(row, column));
        image.data[at++] = colour[0];
        image.data[at++] = colour[1];
        image.data[at++] = colour[2];
        image.data[at++] = this.marks ? 70 : 255;
      }
    }
    painter.cells(image, x(columns[0]), y(rows[0]), x(columns[1]) - x(columns[0]), y(rows[1]) - y(rows[0]));
  }

  #colouring() {
    const palette = shades(this.canvas);
    const { rgb, colour = (index) => index } = this.scheme;
    return (index) => rgb?.(index) || palette[colour(index) % palette.length];
  }

  #drawLabels(painter, sight) {
    const { cellWidth, cellHeight, x, y } = sight;
    const { tile, label, at } = this.scheme;
    const plain = { tile, room: [13, 9], lines: (row, column) => [label(at(row, column))] };
    const fits = ({ tile, room }) => tile[1] * cellWidth >= room[0] && tile[0] * cellHeight >= room[1];
    const labels = [...this.details, plain].find(fits);
    if (!labels) return;
    const [down, across] = labels.tile;
    const [width, height] = [across * cellWidth, down * cellHeight];
    let corners = "";
    for (const row of multiples(sight.rows, down)) {
      for (const column of multiples(sight.columns, across)) {
        write(painter, labels.lines(row, column), x(column), y(row), width, height);
        if (this.plane.layout.copies.length) corners += `M${x(column + across)} ${y(row)}h-6l6 6z`;
      }
    }
    painter.path(corners, { fill: INK });
  }

  #drawMarks(painter, { cellWidth, cellHeight, x, y, rows, columns }) {
    const rgb = this.#colouring();
    const [width, height] = [Math.max(cellWidth, 2), Math.max(cellHeight, 2)];
    const outline = getComputedStyle(this.canvas).color;
    for (const { cell, label, alarm } of this.marks) {
      const [row, column] = cell;
      if (row < rows[0] || row >= rows[1] || column < columns[0] || column >= columns[1]) continue;
      const box = `M${x(column)} ${y(row)}h${width}v${height}h${-width}z`;
      const fill = `rgb(${rgb(this.scheme.at(row, column))})`;
      painter.path(box, {
        fill,
        stroke: alarm ? "#d1242f" : outline,
        width: alarm ? 2 : Math.min(1, height / 4),
      });
      write(painter, [label], x(column), y(row), width, height);
    }
  }

  #drawAxes(painter, { rows, columns, cellWidth, cellHeight, x, y }, width, height) {
    const colour = getComputedStyle(this.canvas).color;
    const [left, top] = [Math.max(x(0), AXIS.left), Math.max(y(0), AXIS.top)];
    painter.clear(0, 0, AXIS.left, height);
    painter.clear(0, 0, width, AXIS.top);
    const every = (size, room) => 2 ** Math.max(0, Math.ceil(Math.log2(room / size)));
    for (const column of multiples(columns, every(cellWidth, this.plane.columns > 100 ? 34 : 17))) {
      const at = x(column + 0.5);
      if (at >= left) painter.text(String(column), at, top - 8, 10, colour);
    }
    for (const row of multiples(rows, every(cellHeight, 14))) {
      const index = this.plane.wrapped ? row * this.plane.columns : row;
      if (y(row + 0.5) >= top) painter.text(String(index), left - 5, y(row + 0.5), 10, colour, "end");
    }
  }
}

function* multiples([from, to], step) {
  for (let index = from - (from % step); index < to; index += step) yield index;
}

function drawLines(painter, { rows, columns, cellWidth, cellHeight, x, y }, [down, across], closest, stroke) {
  let d = "";
  if (down * cellHeight >= closest) {
    for (const row of multiples([rows[0], rows[1] + 1], down))
      d += `M${x(columns[0])} ${y(row)}H${x(columns[1])}`;
  }
  if (across * cellWidth >= closest) {
    for (const column of multiples([columns[0], columns[1] + 1], across))
      d += `M${x(column)} ${y(rows[0])}V${y(rows[1])}`;
  }
  painter.path(d, { stroke });
}

/** Write lines in the middle of a box, as large as fits, or not at all if that would be too small to read. */
function write(painter, lines, left, top, width, height) {
  const longest = Math.max(2, ...lines.map((line) => line.length));
  const size = Math.floor(Math.min(13, (height - 1) / lines.length / 1.1, (width - 2) / longest / 0.61));
  if (size < 8) return;
  lines.forEach((line, at) => {
    const y = top + height / 2 + (at - (lines.length - 1) / 2) * size * 1.1;
    painter.text(line, left + width / 2, y + 0.5, size, INK);
  });
}
