// Every step of the pass in a list, and the facts of the current one.

import { h, hint, replace } from "../dom.js";
import { Scroller } from "../stepper/scroller.js";

export class StepsPanel {
  static title = "Steps";
  static suits = (overview) => overview.passes.some((pass) => pass.steps);

  constructor(session) {
    this.session = session;
    this.scroller = new Scroller("Steps", (step, at) => this.#drawStep(step, at + 1));
    this.facts = h("dl.facts");
    this.element = h(".fill.step-list", null, h(".scrolled", null, this.scroller.element), this.facts);
  }

  update() {
    const { snapshot, step, selected } = this.session;
    this.touching = new Set(selected === null ? [] : snapshot.stepsTouching(selected));
    this.scroller.show(snapshot.steps, step === null ? -1 : step - 1);
    const { phrases } = snapshot.listing;
    const facts = (snapshot.step?.facts ?? []).map(([name, text]) => [
      h("dt", null, phrases[name]),
      h("dd", null, phrases[text]),
    ]);
    replace(this.facts, facts, snapshot.steps.length === 0 && hint("No steps were recorded here."));
  }

  #drawStep({ rule, decision, why }, number) {
    const { session } = this;
    return h(
      `.row.${number === session.step ? "selected" : ""}.${this.touching.has(number) ? "subject" : ""}`,
      { title: why, onclick: () => session.go(session.pass, number) },
      h("span.gutter", null, String(number)),
      h(
        "span.text",
        null,
        h("span.t-op", null, rule),
        decision && ` ${session.snapshot.abbreviate(decision)}`,
        h("span.t-comment", null, `  ${why}`),
      ),
    );
  }
}
