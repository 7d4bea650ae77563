// The views beside the listing, one at a time. Only the one in sight is kept up to date.

import { h, problem, replace } from "../dom.js";

export class Tabs {
  #made = new Map();
  #chosen = null;
  #current = null;
  #turn = 0;

  /** A panel is a class with a static `title`, and `element` and `update(isStale)` on its instances. */
  constructor(session, panels, first) {
    Object.assign(this, { session, panels });
    this.#chosen = panels.find((panel) => panel.title.toLowerCase() === first) ?? null;
    this.buttons = panels.map((panel, at) =>
      h("button", { role: "tab", onclick: () => this.choose(at) }, panel.title),
    );
    this.body = h(".panel", { role: "tabpanel" });
    this.element = h("section.tabs", null, h(".strip", { role: "tablist" }, this.buttons), this.body);
  }

  choose(at) {
    this.#chosen = this.panels[at] ?? this.#chosen;
    this.update();
  }

  async update() {
    // Until the reader picks a view, each pass opens the one that explains it.
    const Panel =
      this.#chosen ?? this.panels.find((panel) => panel.explains?.(this.session)) ?? this.panels[0];
    if (!this.#made.has(Panel)) this.#made.set(Panel, new Panel(this.session));
    const panel = this.#made.get(Panel);
    if (panel !== this.#current) replace(this.body, (this.#current = panel).element);
    this.buttons.forEach((button, at) => button.setAttribute("aria-selected", this.panels[at] === Panel));
    const turn = ++this.#turn;
    try {
      await panel.update(() => turn !== this.#turn);
    } catch (error) {
      if (turn !== this.#turn) return;
      this.#current = null;
      replace(this.body, problem(error.message));
    }
  }
}
