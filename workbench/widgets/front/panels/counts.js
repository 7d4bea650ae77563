// How many ops there are after each pass: all of them, and those of one name.

import { count, field, h, replace, svg } from "../dom.js";
import { saveButton, standalone } from "../save.js";

const MARGIN = { left: 44, right: 8, top: 10, bottom: 6 };
const HEIGHT = 130;

export class CountsPanel {
  static title = "Op counts";
  static suits = (overview) => overview.passes.length > 1 && !overview.sides;
  #name = "ttg.convert_layout";
  #followed = null;

  constructor(session) {
    this.session = session;
    this.element = h(".scrolls.counts");
  }

  /** The answer has, for each op's name, its count after each pass. */
  async update(isStale) {
    const { session } = this;
    this.counts = await session.source.ask("counts");
    if (isStale()) return;
    if (session.selected !== this.#followed) this.#name = session.focus?.op.name ?? this.#name;
    this.#followed = session.selected;
    this.#draw();
  }

  #draw() {
    const names = Object.keys(this.counts).sort();
    if (!names.includes(this.#name)) this.#name = names[0];
    const totals = this.session.passes.map((_, pass) =>
      names.reduce((sum, name) => sum + this.counts[name][pass], 0),
    );
    const options = names.map((name) => h("option", { selected: name === this.#name }, name));
    const onchange = ({ target }) => {
      this.#name = target.value;
      this.#draw();
    };
    replace(
      this.element,
      this.#chart(field("Count of", h("select", { onchange }, options)), this.counts[this.#name] ?? totals),
      this.#chart(h("b", null, "All ops"), totals),
    );
  }

  #chart(heading, series) {
    const { session } = this;
    const width = Math.max(300, this.element.clientWidth - 20);
    const most = Math.max(1, ...series);
    const pitch = Math.min(48, (width - MARGIN.left - MARGIN.right) / series.length);
    const y = (number) => MARGIN.top + (1 - number / most) * (HEIGHT - MARGIN.top - MARGIN.bottom);
    const change = (pass) => (pass ? series[pass] - series[pass - 1] : 0);
    const words = (pass) =>
      `${session.passes[pass].name}: ${count(series[pass], "op")}${change(pass) ? ` (${change(pass) > 0 ? "+" : "−"}${Math.abs(change(pass))})` : ""}`;
    const bar = (number, pass) =>
      svg(
        "g",
        {
          class: `column ${change(pass) ? "moved" : ""} ${pass === session.pass ? "selected" : ""}`,
          onclick: () => session.go(pass),
        },
        svg("title", null, words(pass)),
        svg("rect", { class: "reach", x: MARGIN.left + pass * pitch, width: pitch, height: HEIGHT }),
        svg("rect", {
          class: "amount",
          x: MARGIN.left + (pass + 0.1) * pitch,
          y: y(number),
          width: 0.8 * pitch,
          height: y(0) - y(number),
        }),
      );
    const tick = (number) => [
      svg("path", { class: "gridline", d: `M${MARGIN.left} ${y(number)}H${width - MARGIN.right}` }),
      svg(
        "text",
        { class: "tick", x: MARGIN.left - 6, y: y(number) + 3, "text-anchor": "end" },
        number.toLocaleString("en"),
      ),
    ];
    const chart = svg(
      "svg",
      { class: "chart", width, height: HEIGHT },
      [0, most >> 1, most].map(tick),
      series.map(bar),
    );
    const save = saveButton("op-counts", () => standalone(chart, width, HEIGHT));
    return [
      h(".bar", null, heading, h(".spacer"), save),
      chart,
      h("p.caption", null, `After ${words(session.pass)}`),
    ];
  }
}
