// The two panes, and how they share the view: by a divider, or with one of them filling it.

import { clamp, h, iconButton } from "../dom.js";

export class Stage {
  #filled = null;

  /** `panel` is null for a view that has only a listing. `fill` names the pane that fills it at first. */
  constructor(host, listing, panel, fill) {
    this.host = host;
    this.element = h(".panes", null, listing.element, panel && [divider(), panel.element]);
    this.buttons = {
      listing: iconButton("fill", "Fill the view with the listing (l)", () => this.toggle("listing")),
      panel: iconButton("fill", "Fill the view with this tab (v)", () => this.toggle("panel")),
    };
    this.hasPanel = Boolean(panel);
    listing.bar.append(this.buttons.listing);
    panel?.bar.append(this.buttons.panel);
    this.#fill(fill);
  }

  toggle(pane) {
    this.#fill(this.#filled === pane ? null : pane);
  }

  #fill(pane) {
    this.#filled = pane === "panel" && !this.hasPanel ? null : pane;
    // The focus would fall out of a hidden pane to the notebook, which would then take our keys.
    if (this.element.contains(document.activeElement))
      this.host.closest(".wb").focus({ preventScroll: true });
    this.host.dataset.fill = this.#filled ?? "";
    for (const name in this.buttons) this.buttons[name].setAttribute("aria-pressed", name === this.#filled);
  }
}

function divider() {
  const element = h(".divider", { role: "separator", tabindex: 0, "aria-label": "Width of the listing" });
  const moveTo = (x) => {
    const { left, width } = element.parentElement.getBoundingClientRect();
    element.parentElement.style.setProperty("--listing", `${clamp((100 * (x - left)) / width, 15, 85)}%`);
  };
  element.addEventListener("pointerdown", (event) => element.setPointerCapture(event.pointerId));
  element.addEventListener(
    "pointermove",
    (event) => element.hasPointerCapture(event.pointerId) && moveTo(event.clientX),
  );
  element.addEventListener("keydown", (event) => {
    const shift = { ArrowLeft: -40, ArrowRight: 40 }[event.key];
    if (!shift) return;
    event.stopPropagation();
    moveTo(element.getBoundingClientRect().left + shift);
  });
  return element;
}
