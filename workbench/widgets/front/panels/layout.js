// The layout of the selected value; for an op that moves data, also the conversion or the banks.

import { choice, h, hint, numberField, replace } from "../dom.js";
import { BanksView } from "../layout/banks.js";
import { ConversionView } from "../layout/conversion.js";
import { LayoutView } from "../layout/view.js";

const TITLES = { layout: "Layout", conversion: "Conversion", banks: "Banks" };

export class LayoutPanel {
  static title = "Layout";
  #plain = false;
  #shown = null;
  #value = null;
  #watched = { program: 0, visit: 0 };
  #turn = 0;

  constructor(session) {
    this.session = session;
    this.views = {
      layout: new LayoutView(session.source),
      conversion: new ConversionView(),
      banks: new BanksView(),
    };
    this.topics = h("span");
    this.note = h("span.hint");
    const runField = (name) =>
      numberField(name, 0, 2 ** 31, (index) => {
        this.#watched[name] = index ?? 0;
        this.#refresh();
      });
    this.bar = h(
      ".bar.above",
      null,
      this.topics,
      session.overview.contents && [runField("program"), runField("visit"), this.note],
    );
    this.body = h(".fill");
    this.element = h(".fill", null, this.bar, this.body);
  }

  async update() {
    const turn = ++this.#turn;
    const { focus, snapshot, source, overview } = this.session;
    const operands = focus && !focus.value ? focus.op.operands.map((id) => snapshot.value(id)) : [];
    const value = [focus?.value, ...operands].find((candidate) => candidate?.type.encoding) ?? focus?.value;
    const movement = focus && movementOf(focus.op, snapshot);
    const question = movement && !this.#plain ? movement : ["layout", value?.type.text];
    const pick = (topic) => {
      this.#plain = topic === "layout";
      this.#refresh();
    };
    replace(
      this.topics,
      movement &&
        choice(
          "Picture",
          [movement[0], "layout"].map((topic) => [topic, TITLES[topic]]),
          question[0],
          pick,
        ),
    );
    this.bar.hidden = !movement && !overview.contents;
    if (!value) return replace(this.body, hint("Select a tensor to see who holds each element."));

    const picture = value.type.encoding && (await source.ask(...question));
    if (turn !== this.#turn) return;
    const view = this.views[question[0]];
    const shown = JSON.stringify([question, overview.contents && [value.id, this.session.launches]]);
    const stale = shown !== this.#shown || (view.edited && value.id !== this.#value);
    if (!picture) replace(this.body, hint(`${value.name} has no layout: it is ${value.type.printed}.`));
    else if (this.body.firstChild !== view.element) replace(this.body, view.element);
    if (picture && stale) view.show(picture);
    if (stale && picture?.ways > 1) {
      source.ask("better_swizzle", ...question.slice(1)).then(
        (better) => view.offer(picture, better),
        () => {},
      );
    }
    [this.#shown, this.#value] = [shown, value.id];
    const stepped = snapshot !== this.snapshot && shown === this.contentsOf;
    this.snapshot = snapshot;
    if (stepped && picture) return;
    this.contentsOf = null;
    replace(this.note);
    if (!overview.contents || question[0] !== "layout") return;

    // The kernel runs again to record the value, so the layout does not wait for it.
    const { program, visit } = this.#watched;
    const { note, numbers } = await source.call("contents", value.id, value.type.text, program, visit);
    if (turn !== this.#turn) return;
    this.contentsOf = shown;
    replace(this.note, note);
    if (picture) view.show(picture, numbers);
    else if (numbers)
      replace(this.body, hint(`${value.name} = ${[...new Set(numbers)].slice(0, 8).join(", ")}`));
  }

  #refresh() {
    this.update().catch((error) => replace(this.body, hint(error.message)));
  }
}

/** The question that shows what an op moves, unless its types are not yet those that the pass leaves. */
function movementOf(op, snapshot) {
  const question = snapshot.listing.movements[op.op];
  const types = [...op.operands.map((id) => snapshot.value(id)), ...op.results].map(
    (value) => value?.type.text,
  );
  return question?.slice(1, 3).every((type) => types.includes(type)) && question;
}
