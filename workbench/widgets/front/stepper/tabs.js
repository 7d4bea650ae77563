// The views beside the listing, one at a time. Only the one in sight is kept up to date.

import { h, problem, replace } from "../dom.js";

export class Tabs {
  #made = new Map();
  #current = null;
  #turn = 0;

  /** A panel is a class with a static `title`, and `element` and `update(isStale)` on its instances. */
  constructor(session, panels) {
    Object.assign(this, { session, panels });
    this.buttons = panels.map((panel, at) =>
      h("button", { role: "tab", onclick: () => this.choose(at) }, panel.title),
    );
    this.body = h(".panel", { role: "tabpanel" });
    this.strip = h(".strip", { role: "tablist" }, this.buttons);
    this.bar = h(".tab-bar", null, this.strip);
    this.element = h("section.tabs", null, this.bar, this.body);
  }

  choose(at) {
    if (this.panels[at]) this.session.choosePanel(this.panels[at].title.toLowerCase());
  }

  async update() {
    // Until the reader picks a view, each pass opens the one that explains it.
    const name = this.session.panel ?? this.session.passes[this.session.pass].panel;
    const Panel = this.panels.find((panel) => panel.title.toLowerCase() === name) ?? this.panels[0];
    if (!this.#made.has(Panel)) this.#made.set(Panel, new Panel(this.session));
    const panel = this.#made.get(Panel);
    if (panel !== this.#current) {
      replace(this.body, (this.#current = panel).element);
      const { offsetLeft, offsetWidth } = this.buttons[this.panels.indexOf(Panel)];
      this.strip.scrollLeft = offsetLeft + (offsetWidth - this.strip.clientWidth) / 2;
    }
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
