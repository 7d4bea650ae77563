// One access to shared memory, phase by phase: which lanes meet in which bank.

import { category } from "../colours.js";
import { count, h, numberField, range, replace } from "../dom.js";
import { Grid } from "./grid.js";
import { legendOf, showElement, sliceFields, whereIs } from "./parts.js";
import { Plane } from "./plane.js";
import { byBank } from "./schemes.js";

/** A taller stack of words is folded into columns, so that its lanes stay readable. */
const TALLEST = 8;
/** Further banks go below these in a narrow pane. */
const BANKS_IN_A_ROW = 32;

export class BanksView {
  #slice = [];

  constructor() {
    this.grid = new Grid({ name: "banks", onPoint: (cell) => this.#point(cell) });
    this.tools = h(".bar");
    this.readout = h(".readout", { "aria-live": "polite" });
    this.chart = h(".bank-chart");
    this.encodings = h(".swizzles");
    this.element = h(".banks", null, this.tools, this.encodings, this.grid.element, this.readout, this.chart);
  }

  /** Each phase lists its requests as {lane, elements, words}, where a word is [bank, address]. */
  show(access) {
    Object.assign(this, { access, phase: access.worst });
    this.#slice = [];
    const phase = numberField("lane group", this.phase, access.phases.length, (index) => {
      this.phase = index ?? 0;
      this.#draw();
    });
    const verdict = access.ways === 1 ? "✓ free of conflicts" : `✕ ${access.ways}-way conflict`;
    replace(
      this.tools,
      h(`span.chip.${access.ways === 1 ? "good" : "bad"}`, null, verdict),
      h("span.muted", null, h("b", null, `${access.access}: `), access.summary),
      h(".spacer"),
      sliceFields(access.shared.shape, this.#slice, () => this.#draw()),
      phase,
    );
    this.offer(access, access.better);
    this.#draw();
  }

  /** Name the buffer's encoding, and a `better` one for this access if there is one. */
  offer(access, better) {
    if (access !== this.access) return;
    const cure = better && (better.ways === 1 ? "Free of conflicts with " : `${better.ways}-way with `);
    replace(
      this.encodings,
      h("code.whole", null, access.shared.text),
      better && h(".better", null, h("b", null, cure), h("code.whole", null, better.text)),
    );
  }

  #draw() {
    const plane = (this.plane = new Plane(this.access.shared, this.#slice));
    const requests = this.access.phases[this.phase];
    const banks = range(plane.layout.memory.banks).map(() => new Map());
    for (const { lane, words } of requests) {
      for (const [bank, address] of words)
        banks[bank].set(address, [...(banks[bank].get(address) ?? []), lane]);
    }
    const marks = requests.flatMap(({ lane, elements, words }) => {
      const alarm = words.some(([bank]) => banks[bank].size > 1);
      return elements.map((element) => ({ cell: plane.cellOf(element), label: String(lane), alarm }));
    });
    this.grid.show({
      plane,
      scheme: byBank(plane),
      marks: marks.filter((mark) => mark.cell),
      corner: this.#touched(),
    });
    replace(
      this.chart,
      h("h4", null, "Lanes in each bank: the fullest bank sets the cost"),
      bankStacks(banks.map((words) => [...words])),
    );
    this.#point(null);
  }

  /** The corner of the buffer that holds all that the instruction touches, with a little to spare. */
  #touched() {
    const { plane } = this;
    const elements = this.access.phases.flat().flatMap((request) => request.elements);
    const cells = elements.map((element) => plane.cellOf(element)).filter(Boolean);
    const extent = (axis, least, most) =>
      Math.min(most, Math.max(least, ...cells.map((cell) => cell[axis] + 1)));
    return { rows: extent(0, 12, plane.rows), columns: extent(1, 32, plane.columns) };
  }

  #point(cell) {
    const { plane } = this;
    if (!cell) replace(this.readout, legendOf(plane, "bank"));
    else
      replace(
        this.readout,
        h("span", null, h("b.mono", null, showElement(plane.elementAt(...cell))), " ", whereIs(plane, cell)),
      );
  }
}

/** For each bank, the words that it serves in turn, each as [address, lanes]. */
export function bankStacks(banks) {
  const stacks = banks.map(stack);
  const row = (at) => h(".stacks", null, stacks.slice(at * BANKS_IN_A_ROW, (at + 1) * BANKS_IN_A_ROW));
  return h(".bank-rows", null, range(Math.ceil(banks.length / BANKS_IN_A_ROW)).map(row));
}

function stack(words, bank) {
  const word = ([address, lanes]) => {
    const title = `${count(lanes.length, "lane")} (${lanes.join(", ")}) at byte ${address}`;
    return h(
      ".word",
      { title, style: `background: ${category(bank >> 2)}` },
      `${lanes[0]}${lanes.length > 1 ? "+" : ""}`,
    );
  };
  return h(
    words.length > 1 ? ".stack.collides" : ".stack",
    { "data-bank": bank, style: `--columns: ${Math.ceil(words.length / TALLEST)}` },
    h(".bank", null, String(bank)),
    h(".words-held", null, words.map(word)),
  );
}
