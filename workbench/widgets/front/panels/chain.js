// The def-chain of the selection, grown outwards from it.

import { choice, h, hint, replace } from "../dom.js";
import { boxesRound, edgesInto, edgesOutOf, neighboursOf, nodeOf, reach } from "../graph/values.js";
import { GraphView } from "../graph/view.js";
import { StoryView } from "./story.js";

const REACH = { near: [2, 8], far: [5, 22], all: [Infinity, 90] };
const GROWN_AT_ONCE = 12;

export class ChainPanel {
  static title = "Def-chain";
  #direction = "both";
  #reach = "near";
  #grown = new Set();
  #centre = null;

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
      this.#draw();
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
    this.chain = h(".fill", null, bar, this.graph.element);
    this.element = h(".fill");
  }

  async update(isStale) {
    const { focus, snapshot } = this.session;
    if (!focus)
      return replace(this.element, hint("Select a value to see where it comes from and where it goes."));
    let story = snapshot.listing.stories[focus.op.op];
    if (!story && snapshot.listing.explained.includes(focus.op.name) && snapshot.step === null) {
      story = (await this.session.askAboutPass("stories").catch(() => ({})))[focus.op.op];
      if (isStale()) return;
    }
    const shown = story ? this.story.element : this.chain;
    if (this.element.firstChild !== shown) replace(this.element, shown);
    if (story) return this.story.show(story, focus.op.op);
    const centre = focus.value?.id ?? focus.op.op;
    if (centre !== this.#centre) this.#grown.clear();
    this.#centre = centre;
    this.#draw();
  }

  #neighbours(id) {
    return neighboursOf(this.session.snapshot, id).filter((other) => !this.shown.has(other));
  }

  #grow(id) {
    for (const other of this.#neighbours(id).slice(0, GROWN_AT_ONCE)) this.#grown.add(other);
    this.#draw(id);
  }

  #draw(focus = this.#centre) {
    const { snapshot } = this.session;
    const [depth, limit] = REACH[this.#reach];
    const along = (edges, end) => {
      const neighbours = (id) =>
        edges(snapshot, id)
          .filter((edge) => edge.kind !== "faint")
          .map((edge) => edge[end]);
      return reach(this.#centre, neighbours, depth, limit);
    };
    this.shown = new Set([
      ...(this.#direction === "uses" ? [] : along(edgesInto, "from")),
      ...(this.#direction === "definitions" ? [] : along(edgesOutOf, "to")),
      ...[...this.#grown].filter((id) => snapshot.resolve(id)),
    ]);
    const nodes = [...this.shown].map((id) => {
      return {
        ...nodeOf(snapshot, id),
        more: this.#neighbours(id).length,
        kind: id === this.#centre ? "selected" : "",
      };
    });
    const edges = nodes
      .flatMap(({ id }) => edgesInto(snapshot, id))
      .filter((edge) => this.shown.has(edge.from));
    for (const edge of edges)
      edge.kind ??= edge.from === this.#centre || edge.to === this.#centre ? "strong" : undefined;
    this.graph.show({ nodes, edges, boxes: boxesRound(snapshot, nodes) }, focus);
  }
}
