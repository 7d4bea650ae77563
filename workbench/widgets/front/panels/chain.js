// The def-chain of the selection, grown outwards from it.

import { choice, h, hint, replace } from "../dom.js";
import { boxesRound, edgesInto, edgesOutOf, neighboursOf, nodeOf, reach } from "../graph/values.js";
import { GraphView } from "../graph/view.js";
import { StoryView } from "./story.js";

/** The depth, and the most nodes each way. Only a kernel that is too large for Graphviz has a limit on all. */
const REACH = { near: [2, 8], far: [5, 22], all: [Infinity, 90] };
const GROWN_AT_ONCE = 12;

export class ChainPanel {
  static title = "Def-chain";
  #direction = "both";
  #reach = "near";
  #grown = new Set();
  #centre = null;
  #placement = null;

  constructor(session) {
    this.session = session;
    this.graph = new GraphView({
      name: "def-chain",
      onSelect: (node) => session.select(node.id),
      onGrow: (node) => this.#grow(node.id),
    });
    this.story = new StoryView(session);
    const set = (assign) => (chosen) => {
      assign(chosen);
      session.choosePanel(session.panel);
    };
    const directions = [
      ["definitions", "Definitions"],
      ["both", "Both"],
      ["uses", "Uses"],
    ];
    const bar = h(
      ".bar",
      null,
      choice(
        "Direction",
        directions,
        this.#direction,
        set((chosen) => (this.#direction = chosen)),
      ),
      choice(
        "Reach",
        [
          ["near", "Near"],
          ["far", "Far"],
          ["all", "All"],
        ],
        this.#reach,
        set((chosen) => (this.#reach = chosen)),
      ),
    );
    this.note = bar.appendChild(h("span.hint"));
    this.empty = hint("Select a value to see where it comes from and where it goes, or choose All.");
    this.chain = h(".fill", null, bar, this.empty, this.graph.element);
    this.element = h(".fill");
  }

  async update(isStale) {
    const { focus, snapshot } = this.session;
    let story = snapshot.listing.stories[focus?.op.op];
    if (!story && snapshot.listing.explained.includes(focus?.op.name) && snapshot.step === null) {
      story = (await this.session.askAboutPass("stories").catch(() => ({})))[focus.op.op];
    }
    const placement = this.#reach === "all" ? await this.session.placement("def-use") : null;
    if (isStale()) return;
    const shown = story && !placement ? this.story.element : this.chain;
    if (this.element.firstChild !== shown) replace(this.element, shown);
    if (shown !== this.chain) return this.story.show(story, focus.op.op);
    const centre = focus?.value?.id ?? focus?.op.op ?? null;
    if (centre !== this.#centre) this.#grown.clear();
    const steady = Boolean(placement) && placement === this.#placement;
    [this.#centre, this.#placement] = [centre, placement];
    this.note.textContent = this.#reach === "all" && !placement ? "Too large to show whole." : "";
    this.empty.hidden = Boolean(focus || placement);
    this.graph.element.hidden = !this.empty.hidden;
    if (this.empty.hidden) this.#draw(centre, steady);
  }

  #neighbours(id) {
    return neighboursOf(this.session.snapshot, id).filter((other) => !this.shown.has(other));
  }

  #grow(id) {
    for (const other of this.#neighbours(id).slice(0, GROWN_AT_ONCE)) this.#grown.add(other);
    this.#draw(id);
  }

  /** The ids of the selection's definitions, its uses, or both. */
  #chain() {
    const { snapshot } = this.session;
    const [depth, limit] = REACH[this.#reach];
    const along = (edges, end) => {
      const neighbours = (id) =>
        edges(snapshot, id)
          .filter((edge) => edge.kind !== "faint")
          .map((edge) => edge[end]);
      return reach(this.#centre, neighbours, depth, this.#placement ? Infinity : limit);
    };
    return [
      ...(this.#direction === "uses" ? [] : along(edgesInto, "from")),
      ...(this.#direction === "definitions" ? [] : along(edgesOutOf, "to")),
    ];
  }

  #draw(focus, steady = false) {
    const { snapshot } = this.session;
    const [centre, placement] = [this.#centre, this.#placement];
    const chain = centre === null ? null : new Set(this.#chain());
    const ids = placement ? Object.keys(placement.nodes).map(Number) : [...chain, ...this.#grown];
    this.shown = new Set(ids.filter((id) => snapshot.resolve(id)));
    const isDim = (id) => placement && chain && !chain.has(id);
    const nodes = [...this.shown].map((id) => ({
      ...nodeOf(snapshot, id),
      more: placement ? 0 : this.#neighbours(id).length,
      kind: id === centre ? "selected" : isDim(id) ? "dim" : "",
    }));
    const edges = nodes
      .flatMap(({ id }) => edgesInto(snapshot, id))
      .filter((edge) => this.shown.has(edge.from));
    for (const edge of edges) {
      edge.kind ??= edge.from === centre || edge.to === centre ? "strong" : undefined;
      if (isDim(edge.from) || isDim(edge.to)) edge.kind = `${edge.kind ?? ""} dim`;
    }
    this.graph.show({ nodes, edges, boxes: boxesRound(snapshot, nodes), placement }, focus, steady);
  }
}
