// The stepper: a listing and its linked views, under the controls that move through a trace.

import { clamp, h, replace } from "../dom.js";
import { PANELS } from "../panels/all.js";
import { Listing } from "./listing.js";
import { Reason } from "./reason.js";
import { Session } from "./session.js";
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
  ["Esc", "clear the selection"],
  ["/", "search"],
  ["1 … 8", "choose a view"],
];

/** Fill `host` with the views of a module or a trace, and return their session. */
export function mountStepper(shell, host, source, overview) {
  const session = new Session(source, overview);
  const listing = new Listing(session);
  const tabs = new Tabs(
    session,
    PANELS.filter((panel) => panel.suits?.(overview, source) ?? true),
    overview.panel,
  );
  const [status, transport] = [new Status(session), new Transport(session)];
  const steering = overview.passes.length > 1 ? [new Timeline(session), transport, new Reason(session)] : [];
  const panes = h(".panes", null, listing.element, !overview.plain && [divider(), tabs.element]);
  const sides =
    overview.sides &&
    h(
      ".sides",
      null,
      overview.sides.map((name) => h("b", null, name)),
    );
  replace(
    host,
    steering.map((view) => view.element),
    sides,
    panes,
    !overview.plain && status.element,
  );

  session.subscribe((change) => {
    for (const view of change === "move" ? steering : [transport]) view.update();
    panes.classList.toggle("stale", Boolean(session.error));
    if (session.error) return;
    listing.update(change);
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
    Escape: () => session.select(null),
    "/": () => listing.search.select(),
  };
  shell.element.onfullscreenchange = () => requestAnimationFrame(() => listing.update("move"));
  shell.keys = KEYS;
  shell.onKey = (event) => {
    const action = /^[1-9]$/.test(event.key) ? () => tabs.choose(event.key - 1) : actions[event.key];
    if (session.snapshot) action?.(event);
    return Boolean(action);
  };
  return session;
}

function divider() {
  const element = h(".divider", { role: "separator", tabindex: 0, "aria-label": "Width of the listing" });
  const moveTo = (x) => {
    const { left, width } = element.parentElement.getBoundingClientRect();
    element.parentElement.style.setProperty("--listing", `${clamp((100 * (x - left)) / width, 15, 85)}%`);
  };
  element.addEventListener("pointerdown", (event) => element.setPointerCapture(event.pointerId));
  element.addEventListener(
    "pointermove",
    (event) => element.hasPointerCapture(event.pointerId) && moveTo(event.clientX),
  );
  element.addEventListener("keydown", (event) => {
    const shift = { ArrowLeft: -40, ArrowRight: 40 }[event.key];
    if (!shift) return;
    event.stopPropagation();
    moveTo(element.getBoundingClientRect().left + shift);
  });
  return element;
}
