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
    if (overview.origins) this.#showOrigins(origins, op);
  }

  /** The passes that created and last rewrote an op, as far as they have got, and whether that is certain. */
  async #originOf({ op, results, parameters }) {
    const { session } = this;
    const { pass, snapshot } = session;
    const lookUp = (runs) => runs.findLast(([first]) => first <= op)?.slice(1);
    const midway = snapshot.steps.length > 0 && !snapshot.listing.renumbered;
    if (!midway) return lookUp(await session.askAboutPass("origins"));
    const [runs, edits] = await Promise.all([
      session.askBeforePass("origins"),
      session.source.ask("first_edits", pass),
    ]);
    if (edits[op]?.[1]) return [pass, 0, true];
    const [created, rewritten, certain] = lookUp(runs);
    const ids = [op, ...[...results, ...parameters].map((value) => value.id)];
    return [created, ids.some((id) => edits[id]?.[0] <= snapshot.now) ? pass : rewritten, certain];
  }

  async #showOrigins(element, op) {
    const { session } = this;
    element.append(h("span.muted", null, "tracing its history…"));
    const origin = await this.#originOf(op).catch(() => null);
    if (!origin) return replace(element);
    const [created, rewritten, certain] = origin;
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
