// The layout of the selected value; for an op that moves data, also the conversion or the banks.

import { choice, h, hint, replace } from "../dom.js";
import { BanksView } from "../layout/banks.js";
import { ConversionView } from "../layout/conversion.js";
import { LayoutView } from "../layout/view.js";

const TITLES = { layout: "Layout", conversion: "Conversion", banks: "Banks" };

export class LayoutPanel {
  static title = "Layout";
  #plain = false;
  #shown = [];

  constructor(session) {
    this.session = session;
    this.views = { layout: new LayoutView(session.source), conversion: new ConversionView(), banks: new BanksView() };
    this.bar = h(".bar.above");
    this.body = h(".fill");
    this.element = h(".fill", null, this.bar, this.body);
  }

  async update(isStale = () => false) {
    const { focus, snapshot, source, overview } = this.session;
    const operands = focus && !focus.value ? focus.op.operands.map((id) => snapshot.value(id)) : [];
    const value = [focus?.value, ...operands].find((candidate) => candidate?.type.encoding);
    const movement = focus && snapshot.listing.movements[focus.op.op];
    const pick = (topic) => ((this.#plain = topic === "layout"), this.update());
    const topics = movement && [movement[0], "layout"].map((topic) => [topic, TITLES[topic]]);
    const question = movement && !this.#plain ? movement : ["layout", value?.type.text];
    replace(this.bar, topics && choice("Picture", topics, question[0], pick));
    if (!value) {
      const words = focus?.value ? `${focus.value.name} has no layout: it is ${focus.value.type.printed}.` : "Select a tensor to see who holds each element.";
      return replace(this.body, hint(words));
    }
    const watched = overview.contents && question[0] === "layout" && source.call("contents", value.id, value.type.text);
    const [picture, contents] = await Promise.all([source.ask(...question), watched || null]);
    if (isStale()) return;
    if (contents) this.bar.append(h("span.muted", null, contents.note));
    const view = this.views[question[0]];
    if (this.body.firstChild !== view.element) replace(this.body, view.element);
    if (picture !== this.#shown[0] || contents !== this.#shown[1]) view.show(picture, contents?.numbers);
    this.#shown = [picture, contents];
  }
}
