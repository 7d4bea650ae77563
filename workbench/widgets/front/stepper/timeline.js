// The passes in order, with runs of those that changed nothing folded away.
// In a bisection, each that was tried has its outcome, and the suspects are marked.

import { count, h, replace } from "../dom.js";
import { isLoud } from "./session.js";

export class Timeline {
  #opened = new Set();
  #drawn = null;

  constructor(session) {
    this.session = session;
    this.element = h("nav.timeline", { "aria-label": "Passes" });
  }

  update() {
    if (this.#drawn !== this.session.pass) this.#draw();
  }

  #draw() {
    const { passes, pass: current, overview } = this.session;
    const items = [];
    passes.forEach((pass, at) => {
      if (at === 0 || at === current || isLoud(pass) || pass.outcome || this.#opened.has(at)) items.push(at);
      else if (Array.isArray(items.at(-1))) items.at(-1).push(at);
      else items.push([at]);
    });
    const quiet = ([first]) =>
      overview.sides && !passes.slice(0, first).some(isLoud) ? "alike" : "unchanged";
    replace(
      this.element,
      items.map((item) => (Array.isArray(item) ? this.#folded(item, quiet(item)) : this.#stop(item))),
    );
    if (this.#drawn !== current) requestAnimationFrame(() => this.#centre());
    this.#drawn = current;
  }

  #centre() {
    const { offsetLeft, offsetWidth } = this.element.querySelector("[aria-current=true]");
    const { scrollLeft, clientWidth } = this.element;
    if (offsetLeft >= scrollLeft && offsetLeft + offsetWidth + 60 <= scrollLeft + clientWidth) return;
    this.element.scrollLeft = offsetLeft + (offsetWidth - clientWidth) / 2;
  }

  #stop(at) {
    const pass = this.session.passes[at];
    return h(
      `button.stop.${pass.error || pass.suspect ? "failed" : at && !pass.changed ? "quiet" : ""}`,
      {
        "aria-current": at === this.session.pass,
        title: pass.title ?? pass.name,
        onclick: () => this.session.go(at),
      },
      (pass.error || pass.suspect) && "✕ ",
      pass.name,
      pass.outcome && h("span.outcome", { style: `background: ${pass.outcome.colour}` }, pass.outcome.kind),
      pass.steps > 0 && h("span.steps", { title: count(pass.steps, "step") }, String(pass.steps)),
    );
  }

  #folded(run, quiet) {
    const open = () => {
      for (const at of run) this.#opened.add(at);
      this.#draw();
    };
    const title = run.map((at) => this.session.passes[at].name).join("\n");
    return h("button.stop.folded", { title, onclick: open }, `${run.length} ${quiet}`);
  }
}
