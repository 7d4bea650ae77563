// The Python source, the LLVM IR and the assembly, each marked where it stands for the selected op.

import { h, hint, replace, shorten } from "../dom.js";
import { coloured, Scroller } from "../stepper/scroller.js";
import { tokenize } from "../stepper/tokens.js";

export class SourcePanel {
  static title = "Source";
  static explains = ({ overview, pass, passes }) => overview.compiled && pass === passes.length - 1;
  #panes = new Map();

  constructor(session) {
    this.session = session;
    this.element = h(".fill.sources");
  }

  async update(isStale) {
    const { session } = this;
    const [sources, compiled] = await Promise.all([
      session.askAboutPass("sources"),
      session.overview.compiled ? session.source.ask("compiled") : [],
    ]);
    if (isStale()) return;
    const place = session.focus?.op.source;
    const source = sources.find(({ title }) => title === place?.[0]) ?? sources[0];
    const texts = [source, ...compiled].filter(Boolean);
    if (!texts.length) {
      const missing = place
        ? `This op comes from ${place.join(":")}, which is not here.`
        : "The source of this IR is not here.";
      return replace(this.element, hint(missing));
    }
    const panes = texts.map((text) => this.#paneFor(text));
    if (panes.some((pane, at) => pane.element !== this.element.children[at]))
      replace(
        this.element,
        panes.map((pane) => pane.element),
      );
    panes.forEach((pane, at) => {
      pane.text = texts[at];
      const first = pane.text.lines.findIndex((line) => this.#isSelected(pane.text, line));
      pane.scroller.show(pane.text.lines, pane.clicked ? -1 : first);
      pane.clicked = false;
    });
  }

  #paneFor({ title }) {
    if (!this.#panes.has(title)) {
      const pane = {};
      pane.scroller = new Scroller(title, (line) => this.#drawLine(pane, line));
      pane.element = h(
        ".fill.source",
        null,
        h(".file", null, title),
        h(".scrolled", null, pane.scroller.element),
      );
      this.#panes.set(title, pane);
    }
    return this.#panes.get(title);
  }

  /** A line is [number, text], and in compiled code also the op that it came from. */
  #isSelected({ title, language }, [number, , op]) {
    const selected = this.session.focus?.op;
    return language === "python"
      ? selected?.source?.[0] === title && selected.source[1] === number
      : op && op === selected?.op;
  }

  #drawLine(pane, line) {
    const [number, text, op] = line;
    const onclick = () => {
      const id = op ?? this.#nextOpAt(pane.text.title, number);
      if (!id || !getSelection().isCollapsed) return;
      pane.clicked = true;
      this.session.select(id);
    };
    const code = h("span.text", null, coloured(tokenize(shorten(text, 400), pane.text.language)));
    return h(
      this.#isSelected(pane.text, line) ? ".row.selected" : ".row",
      { onclick },
      h("span.gutter", null, String(number)),
      code,
    );
  }

  /** Clicking a line of Python again and again goes through the ops that it became. */
  #nextOpAt(file, line) {
    const { snapshot, focus } = this.session;
    const ops = snapshot.rows.filter(
      (row) => row.source?.[0] === file && row.source[1] === line && snapshot.isAlive(row),
    );
    return ops[(ops.indexOf(focus?.op) + 1) % ops.length]?.op;
  }
}
