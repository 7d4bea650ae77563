// Why a step was taken, beside the lines of the pass that took it.

import { count, h, problem, replace } from "../dom.js";
import { coloured } from "./scroller.js";
import { tokenize } from "./tokens.js";

const RULES_LISTED = 24;

export class Reason {
  #excerpt = null;

  constructor(session) {
    this.session = session;
    this.words = h(".words", { "aria-live": "polite" });
    this.code = h(".pass-code");
    this.element = h("section.reason", null, this.words, this.code);
    new ResizeObserver(() => this.#showLine()).observe(this.code);
    this.element.classList.toggle("brief", !session.passes.some((pass) => pass.steps || pass.error));
  }

  update() {
    const { snapshot, error, passes, pass } = this.session;
    const step = error ? null : snapshot.step;
    const failure = error?.message ?? (step ? null : passes[pass].error);
    replace(
      this.words,
      failure
        ? problem(snapshot?.abbreviate(failure) ?? failure)
        : step
          ? this.#step(step)
          : this.#wholePass(),
    );
    this.element.classList.toggle("of-step", Boolean(step));
    this.#drawCode(step?.line);
  }

  #step(step) {
    const { rule } = step;
    const [decision, why] = [step.decision, step.why].map((text) => this.session.snapshot.abbreviate(text));
    const heading = h(
      ".heading",
      null,
      h("span.chip.rule", null, rule),
      decision && h("span.decision", { title: step.decision }, decision),
    );
    return [heading, h("p.why", null, withCode(why))];
  }

  #wholePass() {
    const { session } = this;
    const { name, summary, steps } = session.passes[session.pass];
    const byRule = Map.groupBy(session.snapshot.steps.keys(), (at) => session.snapshot.steps[at].rule);
    const into = (step) => () => session.go(session.pass, step);
    const rule = ([text, [first, ...others]]) =>
      h("button.chip.rule", { onclick: into(first + 1) }, `${text} × ${others.length + 1}`);
    const stepInto =
      steps > 0 && h("button.link", { onclick: into(1) }, `Step into its ${count(steps, "step")}`);
    return [
      h(".heading", null, h("b", null, name), stepInto),
      h("p.why", null, withCode(summary)),
      h(".rules", null, [...byRule].slice(0, RULES_LISTED).map(rule)),
    ];
  }

  #drawCode(excerpt) {
    this.code.hidden = !excerpt;
    if (!excerpt || excerpt === this.#excerpt) return;
    this.#excerpt = excerpt;
    const { file, line, first, lines } = excerpt;
    const row = (text, at) =>
      h(
        first + at === line ? ".row.selected" : ".row",
        null,
        h("span.gutter", null, String(first + at)),
        h("span.text", null, coloured(tokenize(text, "python"))),
      );
    const rows = h(".excerpt", { tabindex: 0 }, lines.map(row));
    replace(this.code, h(".file", null, `${file}:${line}`), rows);
    requestAnimationFrame(() => this.#showLine());
  }

  #showLine() {
    const row = this.code.querySelector(".selected");
    if (row) row.parentElement.scrollTop = row.offsetTop - 3 * row.offsetHeight;
  }
}

/** A sentence in which values, ops and anything between backticks are set as code. */
export function withCode(sentence) {
  const parts = sentence.split(
    /(`[^`]+`|%[\w#]+(?:\.\w+)*|\b(?:tt|ttg|ttng|scf|arith|gluon|amdg|amdgpu)\.\w+)/,
  );
  return parts.map((part, at) => (at % 2 ? h("code", null, part.replaceAll("`", "")) : part));
}
