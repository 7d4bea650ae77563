// One layout: the picture, who holds what, the bases, and the fields of its encoding.

import { choice, count, field, h, hint, numberField, problem, replace } from "../dom.js";
import { Grid } from "./grid.js";
import { basesMatrix, legend, legendOf, showElement, sliceFields, whereIs } from "./parts.js";
import { Plane } from "./plane.js";
import { brief, byBank, byContents, byInput, threadLabels } from "./schemes.js";

const REGISTERS_LISTED = 256;

export class LayoutView {
  #colour = null;
  #thread = null;
  #slice = [];
  #legend = null;
  #edits = 0;
  /** Whether the picture is of an encoding that the reader has edited. */
  edited = false;
  /** Told what the reader chooses to colour by. */
  onColour() {}

  constructor(source, colour = null) {
    this.source = source;
    this.#colour = colour;
    this.grid = new Grid({
      name: "layout",
      onPoint: (cell) => this.#point(cell),
      onPick: (cell) => this.#pick(cell),
    });
    this.tools = h(".bar");
    this.readout = h(".readout", { "aria-live": "polite" });
    this.held = h(".held");
    this.fields = h(".fields");
    this.bases = h(".bases");
    // In a narrow pane, the picture's tools and the fields are never in sight together.
    this.marks = { picture: h("span.edited"), fields: h("span.edited") };
    const main = h(".main", null, this.tools, this.grid.element, this.readout);
    this.element = h(".layout", null, main, h(".aside", null, this.held, this.fields, this.bases));
  }

  /** `contents`, if given, is the text of the number that each owner has. */
  show(layout, contents = null) {
    if (contents && !this.contents) this.#colour = "contents";
    this.#edits++;
    [this.edited, this.given] = [false, [layout, contents]];
    this.#adopt(layout, contents);
    this.#drawFields();
  }

  #adopt(layout, contents) {
    if (layout.text !== this.layout?.text || `${layout.shape}` !== `${this.layout.shape}`) {
      [this.#thread, this.#slice] = [null, []];
    }
    Object.assign(this, { layout, contents, plane: new Plane(layout, this.#slice) });
    const inputs = ["warp", "lane", "register", "block", "offset", "row", "col"].filter(
      (name) => this.plane.size(name) > 1,
    );
    this.colours = [contents && "contents", layout.memory && "bank", ...inputs].filter(Boolean);
    if (!this.colours.includes(this.#colour)) this.#colour = this.colours[0] ?? "warp";
    replace(this.bases, h("h4", null, "Bases"), basesMatrix(layout));
    if (layout.copies.length)
      this.bases.append(hint("A column of zeros is a copy: that bit changes nothing."));
    this.#drawTools();
    this.#draw();
  }

  #drawTools() {
    const { plane } = this;
    const names = plane.inputs.has("lane")
      ? [...(plane.size("block") > 1 ? ["block"] : []), "warp", "lane"]
      : [];
    const typed = Object.fromEntries(
      names.map((name) => [name, this.#thread === null ? null : plane.part(this.#thread, name)]),
    );
    const threadField = (name) =>
      numberField(name, typed[name] ?? "", plane.size(name), (index) => {
        typed[name] = index;
        this.#thread = names.some((each) => typed[each] !== null) ? plane.pack(typed) : null;
        this.#draw();
      });
    for (const mark of Object.values(this.marks)) {
      const reset = h("button.link", { onclick: () => this.show(...this.given) }, "Reset");
      replace(mark, this.edited && [h("span.chip.warn", null, "edited"), reset]);
    }
    replace(
      this.tools,
      choice(
        "Colour by",
        this.colours.map((name) => [name, name]),
        this.#colour,
        (name) => {
          this.#colour = name;
          this.onColour(name);
          this.#draw();
        },
      ),
      sliceFields(this.layout.shape, this.#slice, () => this.#draw()),
      h(".spacer"),
      this.marks.picture,
      h(".bar.thread", null, names.map(threadField)),
    );
  }

  #draw() {
    const plane = (this.plane = new Plane(this.layout, this.#slice));
    const held = this.#thread === null ? null : plane.heldBy(this.#thread);
    const marks = held
      ?.map(({ register, owner, element }) => ({
        cell: plane.cellOf(element),
        label: this.contents ? brief(this.contents[owner]) : `r${register}`,
      }))
      .filter((mark) => mark.cell);
    const scheme = this.#scheme();
    this.#legend = scheme.keys ? legend(scheme.keys) : legendOf(plane, this.#colour);
    const labels = plane.inputs.has("lane")
      ? threadLabels(plane, (...cell) => this.#secondLine(plane.firstOwners.at(...cell)))
      : [];
    this.grid.show({
      plane,
      scheme,
      marks,
      details: labels.slice(0, ["warp", "lane"].includes(this.#colour) ? 2 : 1),
    });
    this.#drawHeld(held);
    this.#point(null);
  }

  #scheme() {
    if (this.#colour === "contents") return byContents(this.plane, this.contents);
    return this.#colour === "bank" ? byBank(this.plane) : byInput(this.plane, this.#colour);
  }

  #secondLine(owner) {
    return this.contents ? brief(this.contents[owner]) : `r${this.plane.part(owner, "register")}`;
  }

  #point(cell) {
    const { plane, layout } = this;
    if (!cell) {
      replace(this.readout, h("span", null, layout.summary), this.#legend);
      return;
    }
    const number = this.contents && ` = ${this.contents[plane.firstOwners.at(...cell)]}`;
    replace(
      this.readout,
      h(
        "span",
        null,
        h("b.mono", null, showElement(plane.elementAt(...cell)), number),
        " ",
        whereIs(plane, cell),
      ),
    );
  }

  #pick(cell) {
    if (!this.plane.inputs.has("lane")) return;
    const thread = cell && this.plane.firstOwners.at(...cell) & ~this.plane.mask("register");
    this.#thread = thread === this.#thread ? null : thread;
    this.#drawTools();
    this.#draw();
  }

  #drawHeld(held) {
    if (!held) {
      replace(
        this.held,
        this.plane.inputs.has("lane") && hint("Click a cell to see all that its thread holds."),
      );
      return;
    }
    const [warp, lane] = ["warp", "lane"].map((name) => this.plane.part(this.#thread, name));
    const entry = ({ register, owner, element }) =>
      h(
        "li",
        null,
        h("b", null, `r${register}`),
        " ",
        showElement(element),
        this.contents && ` = ${this.contents[owner]}`,
      );
    replace(
      this.held,
      h("h4", null, `Warp ${warp}, lane ${lane}: ${count(held.length, "register")}`),
      h(
        "ul.registers",
        null,
        held.slice(0, REGISTERS_LISTED).map(entry),
        held.length > REGISTERS_LISTED && h("li", null, "…"),
      ),
    );
  }

  #drawFields() {
    const { layout } = this;
    const input = (value) => h("input.mono", { value, spellcheck: "false", readonly: !this.source.live });
    const shape = input(layout.shape.join("x"));
    const inputs = layout.fields.map(([name, value]) => [name, input(value)]);
    const result = h(".result", null, h("code.whole", null, layout.text));
    const edit = async () => {
      const turn = ++this.#edits;
      const fields = inputs.map(([, { value }]) => value);
      const answer = await this.source
        .call("edit_layout", layout.text, layout.element, shape.value, fields)
        .catch((error) => error);
      if (turn !== this.#edits) return;
      if (answer instanceof Error) return replace(result, problem(answer.message));
      replace(result, h("code.whole", null, answer.text));
      this.edited = answer.text !== layout.text || `${answer.shape}` !== `${layout.shape}`;
      this.#adopt(answer, this.edited ? null : this.given[1]);
    };
    const form = h(
      ".form",
      { oninput: edit },
      field("shape", shape),
      inputs.map(([name, control]) => field(name, control)),
    );
    replace(this.fields, h("h4", null, layout.name, this.marks.fields), form, result);
  }
}
