// The ballot histogram as one table with a column for each lane. It only shows numbers: Python ran the code.

import { choice, field, h, numberField, problem, range, replace } from "./dom.js";

const TYPING_PAUSE_MS = 250;

export class HistogramView {
  #place = { warp: 0, round: 0, bin: 3 };
  #asked = 0;

  constructor(source, form) {
    Object.assign(this, { source, form: { ...form } });
    let timer = null;
    const oninput = ({ target }) => {
      this.form.typed = target.value;
      clearTimeout(timer);
      timer = setTimeout(() => this.run(), TYPING_PAUSE_MS);
    };
    const picker = (name) => {
      const options = form.choices[name].map((number) =>
        h("option", { selected: number === form[name] }, String(number)),
      );
      const onchange = ({ target }) => {
        this.form[name] = Number(target.value);
        this.run();
      };
      return field(name, h("select", { onchange }, options));
    };
    const values = field(
      "values",
      h("input.mono.values", { value: form.typed, spellcheck: "false", oninput }),
    );
    this.failure = h("div");
    this.tools = h(".bar");
    this.table = h(".lanes");
    const bar = h(
      ".bar",
      null,
      values,
      ["bins", "lanes", "warps"].map(picker),
      form.note && h("span.hint", null, form.note),
    );
    this.element = h(".fill.histogram", null, bar, this.failure, this.tools, this.table);
  }

  async run() {
    const turn = ++this.#asked;
    const { typed, bins, lanes, warps } = this.form;
    const answer = await this.source.call("histogram", typed, bins, lanes, warps).catch((error) => error);
    if (turn !== this.#asked) return;
    replace(this.failure, answer instanceof Error && problem(answer.message));
    if (!(answer instanceof Error)) this.show(answer);
  }

  show(run) {
    this.result = run;
    const sizes = { warp: run.warpCounts.length, round: run.ballots.length, bin: run.counts.length };
    for (const name in sizes) this.#place[name] = Math.min(this.#place[name], sizes[name] - 1);
    const set = (name) => (index) => {
      this.#place[name] = index ?? 0;
      this.#draw();
    };
    const warps = range(sizes.warp).map((warp) => [warp, `warp ${warp}`]);
    replace(
      this.tools,
      choice("Warp", warps, this.#place.warp, set("warp")),
      sizes.round > 1 && numberField("round", this.#place.round, sizes.round, set("round")),
      numberField("bin", this.#place.bin, sizes.bin, set("bin")),
      h("span.hint", null, "Click a value or a bin to follow it."),
    );
    this.#draw();
  }

  #draw() {
    const { values, ballots, masks, popcounts, warpCounts, counts, lanes } = this.result;
    const { warp, round, bin } = this.#place;
    const [owner, own] = [bin % lanes, Math.floor(bin / lanes)];
    const votes = ballots[round][warp];
    const mask = masks[round][warp][owner][own];
    const bitOf = (word, lane) => Number((BigInt(`0x${word}`) >> BigInt(lane)) & 1n);
    const valueOf = (lane) => values[(round * warpCounts.length + warp) * lanes + lane];
    const binOf = (lane) => (own * lanes + lane < counts.length ? own * lanes + lane : undefined);

    const row = (name, label, cell, note) =>
      h("tr", { "data-row": name }, h("th", null, label), range(lanes).map(cell), h("td.note", null, note));
    const section = (text) => h("tr.section", null, h("th", { colspan: lanes + 2 }, text));
    const word = (name, label, bits, wanted, note) =>
      row(
        name,
        label,
        (lane) => {
          const bit = bitOf(bits, lane);
          return h(
            `td.${bit === wanted ? (name === "mask" ? "chosen" : "agrees") : "off"}`,
            null,
            String(bit),
          );
        },
        `0x${bits}${note}`,
      );
    const button = (number, chosen) =>
      h(
        chosen ? "td.chosen" : "td",
        null,
        number !== undefined && h("button", { onclick: () => this.#follow(number) }, String(number)),
      );
    const perBin = (name, label, numberAt, note) =>
      row(
        name,
        label,
        (lane) => {
          const number = binOf(lane) === undefined ? "" : numberAt(lane);
          return h(`td.${lane === owner ? "agrees" : number ? "" : "off"}`, null, String(number));
        },
        note,
      );

    replace(
      this.table,
      h(
        "table",
        null,
        row("lane", "lane", (lane) => h("td.off", null, String(lane))),
        row("value", "value", (lane) => button(valueOf(lane), valueOf(lane) === bin)),
        section("1. Ballots. The warp votes on each bit of the values, and every lane gets the whole word."),
        votes.slice(0, -1).map((bits, bit) => {
          const wanted = (bin >> bit) & 1;
          return word(`bit ${bit}`, `bit ${bit}`, bits, wanted, wanted ? " as it is" : " inverted");
        }),
        word("counted", "counted", votes.at(-1), 1, " given, in range"),
        section(
          `2. Mask. Lane ${owner} owns bin ${bin} (binary ${bin.toString(2).padStart(votes.length - 1, "0")}). It inverts the ballots where that has a 0, and ANDs them all.`,
        ),
        word("mask", `bin ${bin}`, mask, 1, ` popcount ${popcounts[round][warp][owner][own]}`),
        section("3. Popcounts. Every lane does the same at once, for its own bin."),
        row("bin", "owns bin", (lane) => button(binOf(lane), lane === owner)),
        perBin("popcount", "popcount", (lane) => popcounts[round][warp][lane][own]),
        section("4. Merge. Each warp adds its counts, over all rounds, to the bins in shared memory."),
        warpCounts.map((ofWarp, at) => perBin(`warp ${at}`, `warp ${at}`, (lane) => ofWarp[lane][own])),
        perBin("total", "total", (lane) => counts[binOf(lane)]),
      ),
    );
  }

  #follow(bin) {
    if (bin < 0 || bin >= this.result.counts.length) return;
    this.#place.bin = bin;
    this.show(this.result);
  }
}
