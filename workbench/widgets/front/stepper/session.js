// What all the views of a trace share: the position in it, and the one selection.
//
// A position is a pass and a step. Pass 0 is the input. A pass's steps count from 1 and are followed by
// step null, which shows the pass as a whole.

import { Snapshot } from "./snapshot.js";

export class Session {
  pass = 0;
  step = null;
  snapshot = null;
  /** The id of the selected op or value in this pass; null if there is none, or if it has no match here. */
  selected = null;
  /** The tab that the reader chose, if any. */
  panel = null;
  /** How often the kernel has run. */
  launches = 0;
  error = null;
  #anchor = null;
  #wanted = [0, null];
  #listeners = [];

  constructor(source, overview) {
    Object.assign(this, { source, overview, passes: overview.passes });
  }

  /** `listener` is told "move", "select" or "panel". */
  subscribe(listener) {
    this.#listeners.push(listener);
  }

  /** What the views show: the selection, or else what the step is about. */
  get focus() {
    const { snapshot } = this;
    const subjects = snapshot.step ? [...snapshot.step.values, ...snapshot.step.ops] : [];
    for (const id of [this.selected, ...subjects]) {
      const found = snapshot.resolve(id);
      if (found) return found;
    }
    return null;
  }

  get hasSelection() {
    return this.#anchor !== null;
  }

  /** Ask about the IR as this pass leaves it. A pass that changed nothing shares the answer before it. */
  askAboutPass(topic) {
    return this.source.ask(topic, this.passes[this.pass].state);
  }

  /** Ask about the IR as it is at this step. Steps that leave it alone share the answer before them. */
  askAboutStep(topic) {
    const { passes, pass, snapshot } = this;
    const { states } = snapshot.listing;
    const taken = states.findLast((step) => step <= snapshot.now);
    if (taken === states.at(-1) && passes[pass].state === pass) return this.askAboutPass(topic);
    return taken ? this.source.ask(topic, pass, taken) : this.askBeforePass(topic);
  }

  askBeforePass(topic) {
    return this.source.ask(topic, this.passes[Math.max(0, this.pass - 1)].state);
  }

  /** Graphviz's layout of one of the pass's whole graphs, or null. */
  placement(kind) {
    return this.source.ask("placement", this.passes[this.pass].same ?? this.pass, kind);
  }

  choosePanel(name) {
    this.panel = name;
    this.#tell("panel");
  }

  select(id) {
    this.selected = id;
    this.#anchor = id === null ? null : { id, pass: this.pass };
    this.#tell("select");
  }

  async go(pass, step = null) {
    const wanted = (this.#wanted = [pass, step]);
    try {
      const anchor = this.#anchor;
      const [listing, selected] = await Promise.all([this.#listing(pass), this.#follow(pass)]);
      if (wanted !== this.#wanted) return;
      if (anchor !== this.#anchor) return await this.go(pass, step);
      Object.assign(this, { pass, step, selected, error: null, snapshot: new Snapshot(listing, step) });
    } catch (error) {
      if (wanted !== this.#wanted) return;
      Object.assign(this, { pass, step: null, error });
    }
    this.#tell("move");
    const next = this.#nearest(pass, 1, isEventful);
    if (next !== null) setTimeout(() => wanted === this.#wanted && this.#listing(next).catch(() => {}), 150);
  }

  /** The position one step on (1) or back (-1), or null at an end. */
  neighbour(direction) {
    const [pass, step] = this.#wanted;
    const { steps } = this.passes[pass];
    const at = (step ?? steps + 1) + direction;
    if (at >= 1 && at <= steps + 1) return [pass, at > steps ? null : at];
    const other = this.#nearest(pass, direction, isEventful);
    return other === null ? null : [other, direction > 0 && this.passes[other].steps ? 1 : null];
  }

  /** The end of this pass or of the next that changed the IR (1), or the end of the one before (-1). */
  neighbourPass(direction) {
    const [pass, step] = this.#wanted;
    const other = direction > 0 && step !== null ? pass : this.#nearest(pass, direction, isLoud);
    return other === null ? null : [other, null];
  }

  async move(position) {
    if (position) await this.go(...position);
    return position !== null;
  }

  /** Go to the next (1) or last (-1) step that touches the selection. False if there is none. */
  async seekSelection(direction) {
    if (!this.hasSelection) return false;
    const here = this.step ?? (direction > 0 ? Infinity : this.passes[this.pass].steps + 1);
    for (let pass = this.pass; pass !== null; pass = this.#nearest(pass, direction, isEventful)) {
      const [listing, id] = await Promise.all([this.#listing(pass), this.#follow(pass)]);
      const touching = id === null ? [] : new Snapshot(listing, null).stepsTouching(id);
      const ahead = touching.filter((step) => pass !== this.pass || (step - here) * direction > 0);
      const step = ahead.at(direction > 0 ? 0 : -1);
      const erasedHere = id === null && direction > 0 && pass !== this.pass && this.selected !== null;
      if (step || erasedHere) return this.move([pass, step && this.passes[pass].steps ? step : null]);
      if (id === null && pass !== this.pass) break;
    }
    return false;
  }

  #tell(change) {
    for (const listener of this.#listeners) listener(change);
  }

  #listing(pass) {
    const { same } = this.passes[pass];
    return same === undefined
      ? this.source.ask("listing", pass)
      : this.source.ask("listing", same).then(settled);
  }

  #nearest(pass, direction, wanted) {
    for (let at = pass + direction; at >= 0 && at < this.passes.length; at += direction) {
      if (at === 0 || wanted(this.passes[at])) return at;
    }
    return null;
  }

  /** The selection's id in another pass. Our passes keep ids; the snapshots of a dump have to be matched. */
  async #follow(target) {
    if (!this.#anchor) return null;
    let { id, pass } = this.#anchor;
    const forwards = target > pass;
    for (; pass !== target && id !== null; pass += forwards ? 1 : -1) {
      const crossed = forwards ? pass + 1 : pass;
      if (!this.passes[crossed].renumbered) continue;
      const runs = await this.source.ask("matches", crossed).catch(() => []);
      const [from, to] = forwards ? [0, 1] : [1, 0];
      const run = runs.find((found) => found[from] <= id && id < found[from] + found[2]);
      id = run ? run[to] + id - run[from] : null;
    }
    return id;
  }
}

export function isLoud(pass) {
  return pass.changed || Boolean(pass.error);
}

function isEventful(pass) {
  return isLoud(pass) || pass.steps > 0;
}

const settledListings = new WeakMap();

/** A listing as its pass leaves it, for the passes after it that change nothing. */
function settled(listing) {
  if (!settledListings.has(listing)) {
    const rows = listing.rows
      .filter((row) => !row[3])
      .map(([text, op, , , ...head]) => [text, op, 0, 0, ...head]);
    settledListings.set(listing, {
      ...listing,
      rows,
      steps: [],
      states: [],
      faults: [],
      propagation: null,
      memory: null,
      stories: {},
    });
  }
  return settledListings.get(listing);
}
