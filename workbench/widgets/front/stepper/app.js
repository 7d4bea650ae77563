// The stepper: a listing and its linked views, under the controls that move through a trace.

import { h, replace } from "../dom.js";
import { PANELS } from "../panels/all.js";
import { Listing } from "./listing.js";
import { Reason } from "./reason.js";
import { Session } from "./session.js";
import { Stage } from "./stage.js";
import { Status } from "./status.js";
import { Tabs } from "./tabs.js";
import { Timeline } from "./timeline.js";
import { Transport } from "./transport.js";

const KEYS = [
  ["→  ←", "step forwards, back"],
  ["Shift →  ←", "step over a pass, back"],
  ["space", "play or pause"],
  ["n  N", "next, last step that touches the selection"],
  ["c  C", "next, last change"],
  ["↓  ↑", "select the next, last op"],
  ["x", "clear the selection"],
  ["/", "search"],
  ["1 … 9", "choose a tab"],
  ["v  l", "fill the view with the tab, the listing"],
];

/** Fill `host` with the views of a module or a trace, and return their session. */
export function mountStepper(shell, host, source, overview) {
  const session = new Session(source, overview);
  const listing = new Listing(session);
  const tabs = new Tabs(
    session,
    PANELS.filter((panel) => panel.suits?.(overview, source) ?? true),
  );
  const [status, transport] = [new Status(session), new Transport(session)];
  const steering = overview.passes.length > 1 ? [new Timeline(session), transport, new Reason(session)] : [];
  const stage = new Stage(host, listing, overview.plain ? null : tabs, overview.fill);
  const sides = overview.sides && h(".sides");
  replace(
    host,
    steering.map((view) => view.element),
    sides,
    stage.element,
    !overview.plain && status.element,
  );

  session.subscribe((change) => {
    if (!session.snapshot && !session.error) return;
    for (const view of change === "move" ? steering : [transport]) view.update();
    stage.element.classList.toggle("stale", Boolean(session.error));
    if (sides) {
      const ran = session.passes[session.pass].sides;
      const side = (name, at) => h("div", null, h("b", null, name), h("code", null, ran[at]));
      replace(sides, overview.sides.map(side));
    }
    if (session.error) return;
    if (change !== "panel") listing.update(change);
    if (overview.plain) return;
    status.update();
    tabs.update();
  });

  const move = (direction) => (event) => {
    transport.pause();
    return event.shiftKey ? transport.overPass(direction) : transport.step(direction);
  };
  const actions = {
    ArrowRight: move(1),
    ArrowLeft: move(-1),
    ArrowDown: () => listing.moveSelection(1),
    ArrowUp: () => listing.moveSelection(-1),
    " ": () => transport.playOrPause(),
    n: () => transport.seek(1),
    N: () => transport.seek(-1),
    c: () => listing.nextChange(1),
    C: () => listing.nextChange(-1),
    x: () => session.select(null),
    Escape: () => session.select(null),
    v: () => stage.toggle("panel"),
    l: () => stage.toggle("listing"),
    "/": () => listing.search.select(),
  };
  shell.keys = KEYS;
  shell.onKey = (event) => {
    const action = /^[1-9]$/.test(event.key) ? () => tabs.choose(event.key - 1) : actions[event.key];
    if (session.snapshot) action?.(event);
    return Boolean(action);
  };
  return session;
}
