// The IR with its diff: searching, folding, and selecting by pointer or keyboard.

import { count, h, iconButton, replace, toggle } from "../dom.js";
import { drawRow, markSelection } from "./rows.js";
import { Scroller } from "./scroller.js";

const CONTEXT = 2;
const RULER_MARKS = 160;

export class Listing {
  #fold = true;
  #changesOnly = false;
  #query = "";
  #clicking = false;
  #place = -1;
  #lines = [];

  constructor(session) {
    this.session = session;
    this.scroller = new Scroller("IR", (line) => this.#drawLine(line));
    this.scroller.element.addEventListener("click", (event) => this.#click(event));
    this.search = h("input.search", {
      type: "search",
      placeholder: "Search  /",
      "aria-label": "Search the IR",
      oninput: () => this.#find(this.search.value.toLowerCase()),
      onkeydown: (event) => event.key === "Enter" && this.#jump(this.#matches, event.shiftKey ? -1 : 1),
    });
    this.found = h("span.muted.found-count");
    this.tally = h("span.tally");
    this.ruler = h(".ruler", { "aria-hidden": true });
    const redraw = (set) => (on) => {
      set(on);
      this.update("move");
    };
    const diffTools = (session.passes.length > 1 || session.overview.sides) && [
      this.tally,
      iconButton("forward", "Next change (c)", () => this.nextChange(1)),
      toggle(
        "Changes only",
        false,
        redraw((on) => (this.#changesOnly = on)),
      ),
    ];
    const fold = toggle(
      "Fold",
      true,
      redraw((on) => (this.#fold = on)),
      "Shorten types, and long lines before their change",
    );
    this.bar = h(".bar", null, this.search, this.found, h(".spacer"), diffTools, fold);
    this.element = h(
      "section.listing",
      null,
      this.bar,
      h(".scrolled", null, this.scroller.element, this.ruler),
    );
    // Long lines are folded to the width, so that their changes are in sight.
    this.scroller.onWidth = () => this.context && this.update("move");
  }

  update(change) {
    const { snapshot, selected } = this.session;
    if (change === "move") this.#lines = this.#arrange(snapshot);
    const subjects = (snapshot.step ? [...snapshot.step.ops, ...snapshot.step.values] : []).map(
      (id) => snapshot.definitions.get(id)?.[0].row.op ?? id,
    );
    const faults = new Set(this.#faults().map(([op]) => op));
    const focus = snapshot.resolve(selected);
    this.context = {
      snapshot,
      fold: this.#fold,
      query: this.#query,
      focus,
      subjects: new Set(subjects),
      faults,
    };
    this.context.columns = this.scroller.columns / (this.session.overview.sides ? 2.2 : 1);
    const rowOf = (op) => this.#lines.findIndex((line) => line.row?.op === op);
    const firstChange = () => {
      const inOps = this.#lines.findIndex((line) => isChange(line) && !/^[#!]/.test(line.row.text));
      return inOps >= 0 ? inOps : this.#lines.findIndex(isChange);
    };
    const wanted = change === "select" ? [focus?.op.op] : [...faults, ...subjects, focus?.op.op];
    this.#place =
      wanted
        .filter(Boolean)
        .map(rowOf)
        .find((at) => at >= 0) ?? (change === "move" ? firstChange() : -1);
    if (change === "move" || this.session.overview.sides) this.scroller.show(this.#lines, this.#place);
    else {
      this.scroller.forEachDrawn((element, { row }) => row && markSelection(element, row, focus));
      // A use is clicked where the reader is looking, so the listing then stays still.
      if (!this.#clicking) this.scroller.reveal(this.#place);
    }
    this.#drawMarks();
  }

  nextChange(direction) {
    this.#jump((line, at) => isChange(line) && !isChange(this.#lines[at - 1] ?? {}), direction);
  }

  /** Select the op above (-1) or below (1) the selected one. */
  moveSelection(direction) {
    const heads = this.#lines
      .filter((line) => line.row?.name && line.sign !== "-")
      .map((line) => line.row.op);
    const at = heads.indexOf(this.session.focus?.op.op);
    const next = heads[at < 0 ? 0 : at + direction];
    if (next) this.session.select(next);
  }

  #faults() {
    return this.session.step === null ? this.session.snapshot.listing.faults : [];
  }

  #arrange(snapshot) {
    let lines = diffLines(snapshot);
    const digits = String(snapshot.rows.findLast((row) => row.line)?.line).length;
    this.element.style.setProperty("--digits", digits);
    const total = (sign) => lines.filter((line) => line.sign === sign).length;
    replace(this.tally, h("b.plus", null, `+${total("+")}`), " ", h("b.minus", null, `−${total("-")}`));
    if (this.session.overview.sides) lines = sideBySide(lines, snapshot.listing);
    if (this.#changesOnly && lines.some(isChange)) lines = nearChanges(lines);
    for (const [op, text] of this.#faults().toReversed()) {
      const at = lines.findIndex((line) => line.row?.op === op && line.sign !== "-");
      const wrapped = `▲ ${snapshot.abbreviate(text)}`.match(
        new RegExp(`\\S.{0,${this.scroller.columns}}(?=\\s|$)|\\S+`, "g"),
      );
      if (at >= 0) lines.splice(at + 1, 0, ...wrapped.map((fault) => ({ fault })));
    }
    return lines;
  }

  #drawLine(line) {
    if (line.fault) return h(".row.fault", null, h("span.gutter"), h("span.text", null, line.fault));
    if (line.hidden)
      return h(
        ".row.gap",
        null,
        h("span.gutter"),
        h("span.text", null, `⋯ ${count(line.hidden, "unchanged line")}`),
      );
    if (!line.sides) return drawRow(line, this.context);
    return h(
      ".split",
      null,
      line.sides.map((side) => (side ? drawRow(side, this.context) : h(".row.absent"))),
    );
  }

  #click({ target }) {
    if (!getSelection().isCollapsed) return;
    const id = Number(
      target.closest("[data-value]")?.dataset.value ?? target.closest("[data-op]")?.dataset.op,
    );
    this.#clicking = true;
    if (this.session.snapshot.resolve(id)) this.session.select(id);
    this.#clicking = false;
  }

  #matches = (line) =>
    this.#query && (line.sides ?? [line]).some((side) => side?.row?.text.toLowerCase().includes(this.#query));

  #find(query) {
    this.context.query = this.#query = query;
    this.#place = -1;
    this.#jump(this.#matches, 1);
  }

  #jump(wanted, direction) {
    const places = this.#lines.flatMap((line, at) => (wanted(line, at) ? [at] : []));
    const ahead = places.filter((at) => (at - this.#place) * direction > 0);
    this.#place = (ahead.length ? ahead : places).at(direction > 0 ? 0 : -1) ?? -1;
    this.scroller.reveal(this.#place, true);
    this.#drawMarks();
  }

  #drawMarks() {
    const marks = new Map();
    const matches = [];
    const selected = this.context.focus?.op.op;
    this.#lines.forEach((line, at) => {
      const slot = Math.floor((at * RULER_MARKS) / this.#lines.length);
      if (this.#matches(line)) matches.push(at);
      if (matches.at(-1) === at) marks.set(slot, "match");
      else if (selected && line.row?.op === selected) marks.set(slot, "selected");
      else if (isChange(line) && !marks.has(slot)) marks.set(slot, line.sign === "+" ? "added" : "removed");
    });
    replace(
      this.ruler,
      [...marks].map(([slot, kind]) => h(`i.${kind}`, { style: `top: ${(100 * slot) / RULER_MARKS}%` })),
    );
    const position = matches.includes(this.#place) ? `${matches.indexOf(this.#place) + 1} of ` : "";
    this.found.textContent = this.#query ? `${position}${count(matches.length, "line")}` : "";
  }
}

function isChange(line) {
  return line.sign === "+" || line.sign === "-";
}

/** The rows of the diff, with each rewritten row paired to its new form. */
function diffLines(snapshot) {
  const lines = [];
  const removed = new Map();
  for (const row of snapshot.rows) {
    const sign = snapshot.signOf(row);
    if (sign === null) continue;
    const line = { row, sign };
    const above = lines.at(-1);
    const replaced = above?.sign === "-" && !above.other && row.line && above.row.line === row.line && above;
    const before = sign === "+" && !row.code && (removed.get(row.op)?.shift() ?? replaced);
    if (before && before === above && before.row.text === row.text && !snapshot.listing.renumbered) {
      // Only something that is not printed has changed.
      lines[lines.length - 1] = { row, sign: " " };
      continue;
    }
    if (before) [line.other, before.other] = [before.row, row];
    if (sign === "-" && row.op) removed.set(row.op, [...(removed.get(row.op) ?? []), line]);
    lines.push(line);
  }
  return lines;
}

/** Two columns, with removed rows facing the rows that were added in their place. */
function sideBySide(lines, { respelt, linesBefore }) {
  const pairs = [];
  let open = 0;
  for (const line of lines) {
    if (line.sign === "+" && open > 0) {
      const { sides } = pairs.at(-open--);
      sides[1] = { ...line, other: sides[0].row };
      sides[0].other = line.row;
    } else {
      open = line.sign === "-" ? open + 1 : 0;
      const { order, text } = line.row;
      const left = {
        ...line,
        row: { ...line.row, text: respelt[order] ?? text, line: linesBefore[order], died: 1 },
      };
      pairs.push({ ...line, sides: [line.sign !== "+" && left, line.sign !== "-" && line] });
    }
  }
  return pairs;
}

function nearChanges(lines) {
  const kept = [];
  lines.forEach((line, at) => {
    if (lines.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1).some(isChange)) kept.push(line);
    else if (kept.at(-1)?.hidden) kept.at(-1).hidden++;
    else kept.push({ hidden: 1 });
  });
  return kept;
}
