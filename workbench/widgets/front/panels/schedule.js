// The pipeliner's schedule: a row for each load, copy, MMA and wait, and a column for each trip of the loop.

import { category, HUES } from "../colours.js";
import { count, h, hint, replace } from "../dom.js";

const GREY = "color-mix(in srgb, var(--muted) 60%, white)";
const PARTS = { prologue: "Prologue", loop: "Steady state", after: "After" };
const KEY =
  "Time runs down each column, then across. A box's number and colour give the iteration whose data it " +
  "works on; a dashed box waits for that iteration. Nothing is fetched for an iteration that does not exist.";

export class SchedulePanel {
  static title = "Schedule";
  static suits = (overview) => overview.passes.some((pass) => pass.pipelines);

  constructor(session) {
    this.session = session;
    this.element = h(".schedule.scrolls");
  }

  async update(isStale) {
    const { session } = this;
    const pass = session.passes.findLastIndex((each, at) => each.pipelines && at <= session.pass);
    if (pass < 0) {
      const onclick = () => session.go(session.passes.findIndex((each) => each.pipelines));
      const link = h("button.link", { onclick }, "Go to pipeline");
      return replace(this.element, hint("No loop is pipelined yet. ", link));
    }
    const step = pass === session.pass ? session.step : null;
    const { loops, why } = await session.source.ask("schedule", pass, step ?? session.passes[pass].steps);
    if (isStale()) return;
    const scrolled = [...this.element.querySelectorAll(".across")].map((each) => each.scrollLeft);
    replace(
      this.element,
      loops.map((loop) => this.#loop(loop, pass < session.pass)),
      loops.length ? h("p.caption", null, KEY) : hint(why),
    );
    this.element.querySelectorAll(".across").forEach((each, at) => (each.scrollLeft = scrolled[at] ?? 0));
    if (step !== null && step !== this.step && loops.length > 1) {
      this.element.scrollTop = this.element.children[loops.findIndex((loop) => loop.current)]?.offsetTop;
    }
    this.step = step;
  }

  /** A button that selects an op, if this pass still has it. */
  #button(selector, op, attributes, ...children) {
    const { session } = this;
    const { snapshot, selected } = session;
    const pressed = selected !== null && snapshot.resolve(selected)?.op.op === op;
    const state = { "aria-pressed": pressed, "aria-disabled": !snapshot.op(op), "data-op": op };
    const onclick = () => snapshot.op(op) && session.select(op);
    const isSubject = snapshot.step?.ops.includes(op);
    return h(
      `button.${selector}.${isSubject ? "of-step" : ""}`,
      { ...state, ...attributes, onclick },
      children,
    );
  }

  #loop({ op, title, slots, goesOn, columns, stages, refusals }, isPast) {
    const refusal = ({ op, name, decision, why }) =>
      h(
        "li",
        null,
        this.#button("link.mono", op, null, name),
        " ",
        h("span.chip.warn", null, decision),
        " ",
        why,
      );
    return h(
      "section",
      null,
      h(
        ".bar",
        null,
        this.#button("link", op, null, title),
        slots > 0 && h("span.chip", null, count(slots, "slot")),
        isPast && h("span.muted", null, "as pipeline left it"),
      ),
      h("ul.refusals", null, refusals.map(refusal)),
      h(
        ".across",
        null,
        h(
          "table",
          null,
          heading(columns, goesOn),
          stages.map((stage) => this.#stage(stage, columns)),
        ),
      ),
    );
  }

  #stage({ name, lead, rows }, columns) {
    const box = ({ op, iteration, texts: [first, ...others] }, row) =>
      this.#button(
        `work.${row.kind}`,
        op,
        {
          title: row.name,
          style: `--tint: ${iteration === null ? GREY : category(iteration % HUES)}`,
        },
        h("b", null, first),
        others.map((text) => h("small", null, text)),
      );
    const line = (row, at) =>
      h(
        "tr",
        { "data-kind": row.kind },
        at === 0 && h("th.stage", { rowspan: rows.length }, name, h("small", null, lead)),
        h("th.what", null, this.#button("op", row.op, { title: row.name }, row.label)),
        row.cells.map((cell, column) => h(`td.${columns[column].part}`, null, cell && box(cell, row))),
      );
    return h("tbody", null, rows.map(line));
  }
}

function heading(columns, goesOn) {
  const span = (part) => columns.filter((column) => column.part === part).length;
  const name = (trip) => `trip ${trip}${goesOn && trip === span("loop") - 1 ? " …" : ""}`;
  const parts = Object.entries(PARTS).filter(([part]) => span(part));
  const corner = () => h("td", { colspan: 2 });
  return h(
    "thead",
    null,
    h(
      "tr",
      null,
      corner(),
      parts.map(([part, title]) => h(`th.${part}`, { colspan: span(part) }, title)),
    ),
    h(
      "tr",
      null,
      corner(),
      columns.map(({ part, trip }) => h(`th.trip.${part}`, null, trip !== null && name(trip))),
    ),
  );
}
