// The Python source, the LLVM IR and the assembly, each marked where it stands for the selected op.

import { h, hint, replace, shorten } from "../dom.js";
import { coloured, Scroller } from "../stepper/scroller.js";
import { tokenize } from "../stepper/tokens.js";

export class SourcePanel {
  static title = "Source";
  #panes = new Map();
  #compiled = [];
  /** The op that a click on a line of Python selected. It then stands for all the ops of that line. */
  #forLine = null;

  constructor(session) {
    this.session = session;
    this.missing = h(".missing");
    this.panes = h(".sources");
    this.element = h(".fill", null, this.missing, this.panes);
  }

  async update(isStale) {
    const { session } = this;
    const [sources, compiled] = await Promise.all([
      session.askAboutPass("sources"),
      session.overview.compiled ? session.source.ask("compiled") : [],
    ]);
    if (isStale()) return;
    this.#compiled = compiled;
    this.op = session.focus?.op;
    if (session.selected !== this.#forLine) this.#forLine = null;
    const place = this.op?.source ?? (sources.length ? null : session.snapshot.listing.places[0]);
    const source = sources.find(({ title }) => title === place?.[0]) ?? sources[0];
    replace(this.missing, (place ? source?.title !== place[0] : !source) && hint(whyMissing(place)));
    const texts = [source, ...compiled].filter(Boolean);
    const panes = texts.map((text) => this.#paneFor(text));
    const elements = panes.map((pane) => pane.element);
    const { children } = this.panes;
    if (children.length !== elements.length || elements.some((element, at) => element !== children[at]))
      replace(this.panes, elements);
    panes.forEach((pane, at) => {
      const { lines } = (pane.text = texts[at]);
      const own = lines.findIndex((line) => line[2] && line[2] === this.op?.op);
      const first = own >= 0 ? own : lines.findIndex((line) => this.#isOfLine(pane.text, line));
      pane.scroller.show(lines, pane.clicked ? -1 : first);
      if (pane.clicked) pane.scroller.hold(lines.indexOf(pane.clicked));
      pane.clicked = null;
    });
  }

  #paneFor({ title, language }) {
    if (!this.#panes.has(title)) {
      const pane = {};
      const onclick = () => pane.element.classList.toggle("alone");
      const heading = h("button.file", { title: "Show only this, or all again", onclick }, title);
      pane.scroller = new Scroller(title, (line) => this.#drawLine(pane, line));
      pane.element = h(
        ".fill.source",
        { "data-language": language },
        heading,
        h(".scrolled", null, pane.scroller.element),
      );
      this.#panes.set(title, pane);
    }
    return this.#panes.get(title);
  }

  /** A line is [number, text], and in compiled code also the op that it came from. */
  #isOfLine({ title, places }, [number, , op]) {
    const place = places ? places[op] : [title, number];
    return Boolean(place) && place[0] === this.op?.source?.[0] && place[1] === this.op.source[1];
  }

  #drawLine(pane, line) {
    const [number, text, op] = line;
    const isPython = pane.text.language === "python";
    const onclick = () => {
      const id = isPython ? this.#nextOpAt(pane.text.title, number, text) : op;
      if (!id || !getSelection().isCollapsed) return;
      pane.clicked = line;
      this.#select(id, isPython);
    };
    const ofLine = this.#isOfLine(pane.text, line);
    const selected = (op && op === this.op?.op) || (ofLine && (isPython || this.#forLine !== null));
    const code = h("span.text", null, coloured(tokenize(shorten(text, 400), pane.text.language)));
    return h(
      selected ? ".row.selected" : ofLine ? ".row.kin" : ".row",
      { onclick },
      h("span.gutter", null, h("span.number", null, String(number))),
      code,
    );
  }

  /** The code may be that of an op which a later pass creates, and the view then goes there. */
  async #select(id, forLine) {
    const { session } = this;
    if (!session.snapshot.resolve(id)) await session.go(session.passes.length - 1);
    this.#forLine = forLine ? id : null;
    session.select(id);
  }

  /** The op that a line of Python calls by name, or that has most code. Further clicks go through the rest. */
  #nextOpAt(file, line, text) {
    const { snapshot, selected } = this.session;
    const size = Map.groupBy(this.#compiled.at(-1)?.lines ?? [], ([, , op]) => op);
    const called = (row) => text.includes(`.${row.name.split(/[._]/).at(-1)}(`);
    const ops = snapshot.rows
      .filter((row) => row.source?.[0] === file && row.source[1] === line && snapshot.isAlive(row))
      .reverse()
      .sort((a, b) => called(b) - called(a) || (size.get(b.op)?.length ?? 0) - (size.get(a.op)?.length ?? 0))
      .map((row) => row.op);
    return ops[(ops.indexOf(this.#forLine && selected) + 1) % ops.length];
  }
}

function whyMissing(place) {
  if (!place) return "This IR has no locations, so its source is not known.";
  return `No source: ${place[0]} was not found at its location or beside the IR, or has no @jit function at line ${place[1]}.`;
}
