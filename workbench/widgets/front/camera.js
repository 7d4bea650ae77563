// Pan and zoom by pointer, wheel and keyboard, for graphs and layouts alike.

import { clamp, iconButton } from "./dom.js";

const DRAG_THRESHOLD = 4;
const ZOOM_STEP = 1.4;

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  limits = [0.05, 4];
  /** Whether the reader has moved it since it was last placed. */
  moved = false;

  constructor(element, { onMove, onFit }) {
    Object.assign(this, { element, onMove, onFit });
    element.addEventListener("pointerdown", (event) => this.#drag(event));
    element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    element.addEventListener("zoomkey", (event) => this.#key(event.detail));
  }

  place(x, y, scale) {
    Object.assign(this, { x, y, scale, moved: false });
    this.onMove();
  }

  pan(dx, dy) {
    Object.assign(this, { x: this.x + dx, y: this.y + dy, moved: true });
    this.onMove();
  }

  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const ratio = clamp(this.scale * factor, ...this.limits) / this.scale;
    this.scale *= ratio;
    this.pan((x - this.x) * (1 - ratio), (y - this.y) * (1 - ratio));
  }

  /** Where a pointer event fell, in the element's own pixels. */
  locate(event) {
    const box = this.element.getBoundingClientRect();
    const ratio = this.element.offsetWidth / box.width;
    return [(event.clientX - box.left) * ratio, (event.clientY - box.top) * ratio];
  }

  buttons() {
    return [
      iconButton("minus", "Zoom out", () => this.zoom(1 / ZOOM_STEP)),
      iconButton("plus", "Zoom in", () => this.zoom(ZOOM_STEP)),
      iconButton("fit", "Fit", this.onFit),
    ];
  }

  #drag(start) {
    if (start.button !== 0) return;
    let [x, y] = this.locate(start);
    let dragging = false;
    const listening = new AbortController();
    const move = (event) => {
      const [nextX, nextY] = this.locate(event);
      dragging ||= Math.hypot(nextX - x, nextY - y) > DRAG_THRESHOLD;
      if (!dragging) return;
      this.pan(nextX - x, nextY - y);
      [x, y] = [nextX, nextY];
    };
    // The click that ends a drag must not select what lies under it.
    const swallow = (event) => dragging && event.stopPropagation();
    const { signal } = listening;
    window.addEventListener("pointermove", move, { signal });
    window.addEventListener("click", swallow, { signal, capture: true });
    for (const end of ["pointerup", "pointercancel"]) {
      window.addEventListener(end, () => setTimeout(() => listening.abort()), { signal });
    }
  }

  #wheel(event) {
    // Until the reader clicks in the picture, the wheel goes on scrolling the notebook.
    if (!event.ctrlKey && !event.metaKey && !this.element.contains(document.activeElement)) return;
    event.preventDefault();
    this.zoom(Math.exp(-clamp(event.deltaY, -60, 60) / 200), ...this.locate(event));
  }

  #key(key) {
    if (key === "0") this.onFit();
    else this.zoom(key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP);
  }
}
