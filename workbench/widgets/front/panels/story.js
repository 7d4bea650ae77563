// What an analysis found about one op: an async wait's paths, or an MMA's chains and what blocks them.

import { category } from "../colours.js";
import { h, replace } from "../dom.js";
import { boxesRound, nodeOf } from "../graph/values.js";
import { GraphView } from "../graph/view.js";
import { withCode } from "../stepper/reason.js";

export class StoryView {
  constructor(session) {
    this.session = session;
    this.graph = new GraphView({ name: "paths", onSelect: (node) => session.select(node.id) });
    this.summary = h(".story");
    this.element = h(".fill", null, this.summary, this.graph.element);
  }

  /** See stories.py for what a story holds. */
  show(story, subject, chosen = story.chains.findIndex((chain) => chain.decides)) {
    const chain = ({ title, outcome, decides }, at) =>
      h(
        "button.chain",
        { "aria-pressed": at === chosen, onclick: () => this.show(story, subject, at === chosen ? -1 : at) },
        h("i", { style: `background: ${category(at)}` }),
        title,
        outcome && h("b", null, outcome),
        decides && h("span.chip.strong", null, story.decider),
      );
    const verdict = ([text, tone]) => h(`span.chip.${tone}`, null, text);
    replace(
      this.summary,
      h(".verdicts", null, h("b", null, story.title), story.verdicts.map(verdict)),
      story.advice && h("p", null, withCode(story.advice)),
      h(".chains", null, story.chains.map(chain)),
    );
    this.#draw(story, subject, chosen);
  }

  #draw(story, subject, chosen) {
    const { snapshot } = this.session;
    const ids = new Set([subject, ...story.blockers, ...story.chains.flatMap((chain) => chain.ops)]);
    const lit = story.chains[chosen];
    const nodes = [...ids]
      .filter((id) => snapshot.op(id))
      .map((id) => {
        const { line, name } = snapshot.op(id);
        const node = nodeOf(snapshot, id);
        const chain = lit?.ops.includes(id) ? chosen : story.chains.findIndex(({ ops }) => ops.includes(id));
        const blocks = story.blockers.includes(id);
        node.lines = [
          name.replace(/^\w+\./, ""),
          [line && `line ${line}`, story.notes[id]].filter(Boolean).join(" · "),
        ];
        node.colour = id === subject || chain < 0 ? undefined : chain;
        node.kind = blocks ? "alarm" : id === subject ? "selected" : lit && chain !== chosen ? "dim" : "";
        node.badge = blocks ? "✕ blocks" : lit?.badges[id];
        return node;
      });
    const drawn = new Set(nodes.map((node) => node.id));
    const edges = story.edges
      .filter(([from, to]) => drawn.has(from) && drawn.has(to))
      .map(([from, to, carried, chains]) => {
        const kind = [carried && "carried", lit && (chains.includes(chosen) ? "strong" : "dim")]
          .filter(Boolean)
          .join(" ");
        return { from, to, kind, label: carried && "next iteration" };
      });
    this.graph.show({ nodes, edges, boxes: boxesRound(snapshot, nodes) }, story.blockers[0] ?? subject);
  }
}
