// Two layouts side by side, and how far a conversion between them moves each element.

import { choice, h, hint, replace } from "../dom.js";
import { Grid } from "./grid.js";
import { legend, legendOf, showElement, sliceFields, whereIs } from "./parts.js";
import { Plane } from "./plane.js";
import { schemeCosts } from "./costs.js";
import { byInput, threadLabels } from "./schemes.js";

const COLOURS = ["movement", "warp", "lane", "register"];
const MOVES = [
  { colour: 3, mark: "=", text: "stays in its thread" },
  { colour: 2, mark: "↔", text: "moves within a warp" },
  { colour: 1, mark: "S", text: "crosses warps, through shared memory" },
];

export class ConversionView {
  #colour = "movement";
  #slice = [];
  /** Told what the reader chooses to colour by. */
  onColour() {}

  constructor(source, colour = null) {
    if (COLOURS.includes(colour)) this.#colour = colour;
    const grid = (name) => new Grid({ name, onPoint: (cell) => this.#point(cell) });
    this.grids = [grid("source layout"), grid("destination layout")];
    this.titles = [h("h4"), h("h4")];
    this.tools = h(".bar");
    this.readout = h(".readout", { "aria-live": "polite" });
    this.costs = h(".costs");
    const sides = this.grids.map(({ element }, side) => h(".side", null, this.titles[side], element));
    this.element = h(".conversion", null, this.tools, h(".pair", null, sides), this.readout, this.costs);
  }

  show(conversion) {
    this.conversion = conversion;
    this.#slice = [];
    conversion.layouts.forEach((layout, side) => {
      replace(this.titles[side], side ? "To " : "From ", h("code", { title: layout.text }, layout.name));
    });
    const colours = COLOURS.map((name) => [name, name]);
    replace(
      this.tools,
      choice("Colour by", colours, this.#colour, (name) => {
        this.#colour = name;
        this.onColour(name);
        this.#draw();
      }),
      sliceFields(conversion.layouts[0].shape, this.#slice, () => this.#draw()),
      h(".spacer"),
      h("span.chip.strong", null, conversion.summary),
    );
    replace(this.costs, hint(conversion.why), schemeCosts(conversion.schemes));
    this.#draw();
  }

  #draw() {
    this.planes = this.conversion.layouts.map((layout) => new Plane(layout, this.#slice));
    // Python sends, for leaving the thread and for leaving the warp, a linear function that is zero for the
    // elements that need not; or null if every element must.
    const tests = this.conversion.leaves.map((bits) => bits && this.planes[0].linear(bits));
    this.moveAt = (row, column) => tests.filter((test) => !test || test.at(row, column)).length;
    const tiles = tests.filter(Boolean).map((test) => test.tile(-1));
    const tile = [this.planes[0].rows, this.planes[0].columns].map((all, axis) =>
      Math.min(all, ...tiles.map((t) => t[axis])),
    );
    const movement = {
      at: this.moveAt,
      colour: (move) => MOVES[move].colour,
      label: (move) => MOVES[move].mark,
      tile,
    };
    this.planes.forEach((plane, side) => {
      const [eachCell, eachThread] = threadLabels(plane, (...cell) => MOVES[this.moveAt(...cell)].mark, tile);
      const marked = {
        ...eachThread,
        room: [48, 11],
        lines: (...cell) => [eachCell.lines(...cell).join(" ")],
      };
      const scheme = this.#colour === "movement" ? movement : byInput(plane, this.#colour);
      this.grids[side].show({
        plane,
        scheme,
        details: scheme === movement ? [eachCell, marked] : [eachCell],
      });
    });
    this.#point(null);
  }

  #point(cell) {
    for (const grid of this.grids) grid.point(cell);
    if (!cell) {
      const moves = legend(MOVES.map(({ colour, mark, text }) => [colour, `${mark} ${text}`]));
      replace(this.readout, this.#colour === "movement" ? moves : legendOf(this.planes[0], this.#colour));
      return;
    }
    const [from, to] = this.planes.map((plane) => whereIs(plane, cell));
    const element = h("b.mono", null, showElement(this.planes[0].elementAt(...cell)));
    replace(this.readout, h("span", null, element, ` ${MOVES[this.moveAt(...cell)].text}: ${from} → ${to}`));
  }
}
