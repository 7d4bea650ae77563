// A list of rows of one height, of which only those in sight exist as elements.

import { clamp, h, range, replace } from "../dom.js";

const ROW = 20;
const GUTTER = 64;
const CHARACTER = 7.25;
const SPARE = 8;

export class Scroller {
  items = [];
  #drawn = [0, 0];
  #wanted = -1;
  #size = [0, 0];
  /** Told when more or fewer characters fit. */
  onWidth = null;

  constructor(label, drawRow) {
    this.drawRow = drawRow;
    this.window = h(".window");
    this.sheet = h(".sheet", null, this.window);
    this.element = h(
      ".scroller",
      { tabindex: 0, "aria-label": label, onscroll: () => this.#draw(false) },
      this.sheet,
    );
    new ResizeObserver(() => this.#resized()).observe(this.element, { box: "border-box" });
  }

  /** What was last brought into sight stays there. */
  #resized() {
    const [width, height] = this.#size;
    const { offsetWidth, offsetHeight } = this.element;
    this.#size = [offsetWidth, offsetHeight];
    if (offsetWidth && offsetWidth !== width) this.onWidth?.();
    this.reveal(offsetHeight === height ? -1 : this.#wanted);
  }

  /** Show these items, scrolling to the one at `index` if it is given. */
  show(items, index = -1) {
    this.items = items;
    this.sheet.style.height = `${items.length * ROW}px`;
    this.reveal(index, true);
  }

  /** Leave the rows where they are, but keep this one in sight if the size changes. */
  hold(index) {
    this.#wanted = index;
  }

  reveal(index, redraw = false) {
    const { clientHeight, scrollTop } = this.element;
    if (index >= 0 || redraw) this.#wanted = index;
    const top = index * ROW;
    if (index >= 0 && (top < scrollTop || top + 3 * ROW > scrollTop + clientHeight)) {
      this.element.scrollTop = top - Math.floor(clientHeight / 3 / ROW) * ROW;
    }
    this.#draw(redraw);
  }

  /** Call `visit(element, item)` for each row that is drawn. */
  forEachDrawn(visit) {
    [...this.window.children].forEach((element, at) => visit(element, this.items[this.#drawn[0] + at]));
  }

  /** About how many characters fit beside the gutter. */
  get columns() {
    return Math.max(30, Math.floor(((this.element.clientWidth || 560) - GUTTER) / CHARACTER));
  }

  #draw(redraw) {
    const { clientHeight, scrollTop } = this.element;
    const inSight = [Math.floor(scrollTop / ROW), Math.ceil((scrollTop + clientHeight) / ROW)];
    const [first, last] = inSight.map((index) => Math.min(index, this.items.length));
    if (!redraw && first >= this.#drawn[0] && last <= this.#drawn[1]) return;
    const [wasFrom, wasTo] = this.#drawn;
    const [from, to] = (this.#drawn = [first - SPARE, last + SPARE].map((index) =>
      clamp(index, 0, this.items.length),
    ));
    const rows = (start, end) =>
      range(Math.max(0, end - start)).map((at) => this.drawRow(this.items[start + at], start + at));
    this.window.style.top = `${from * ROW}px`;
    if (redraw || from >= wasTo || to <= wasFrom) return replace(this.window, rows(from, to));
    // Rows that stay are left alone: a click is lost if its row is replaced while the button is down.
    for (const [at, row] of [...this.window.children].entries()) {
      if (wasFrom + at < from || wasFrom + at >= to) row.remove();
    }
    this.window.prepend(...rows(from, wasFrom));
    this.window.append(...rows(wasTo, to));
  }
}

export function coloured(tokens) {
  return tokens.map(({ kind, text }) => (kind && kind !== "word" ? h(`span.t-${kind}`, null, text) : text));
}
