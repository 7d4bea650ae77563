// The selection in a line: what it is, where it came from, and which passes made it.

import { h, replace } from "../dom.js";
import { typeChip } from "./rows.js";

export class Status {
  constructor(session) {
    this.session = session;
    this.element = h("footer.status");
  }

  update() {
    const { snapshot, selected, hasSelection, overview } = this.session;
    const found = snapshot.resolve(selected);
    const clear = h("button.link", { onclick: () => this.session.select(null) }, "Clear");
    if (!found) {
      const words = hasSelection
        ? "The selection does not exist at this step."
        : "Click a value or an op, and every view follows it.";
      replace(this.element, h("span.muted", null, words), h(".spacer"), hasSelection && clear);
      return;
    }
    const { op, value } = found;
    const origins = h("span.origins");
    replace(
      this.element,
      value && [h("b.mono", null, value.name), typeChip(value.type.printed, value.type)],
      h("span.mono", null, value && !value.isResult ? `argument of ${op.name}` : op.name),
      op.source && h("span.muted", null, op.source.join(":")),
      origins,
      h(".spacer"),
      clear,
    );
    if (overview.origins) this.#showOrigins(origins, op.op);
  }

  async #showOrigins(element, op) {
    const { session } = this;
    element.append(h("span.muted", null, "tracing its history…"));
    const runs = await session.askAboutPass("origins").catch(() => []);
    const run = runs.findLast(([first]) => first <= op);
    if (!run) return replace(element);
    const [, created, rewritten, certain] = run;
    const link = (pass) => h("button.link", { onclick: () => session.go(pass) }, session.passes[pass].name);
    replace(
      element,
      h("span", null, created ? ["created by ", link(created)] : "in the input"),
      rewritten > 0 && h("span", null, "last rewritten by ", link(rewritten)),
      !certain &&
        h(
          "span.chip.warn",
          { title: "Several ops of an earlier snapshot could be this one." },
          "uncertain match",
        ),
    );
  }
}
