// The widget for a module, a trace or a kernel; with the controls that load and run them, the workbench.

import { Controls } from "./controls.js";
import { h } from "./dom.js";
import { widget } from "./notebook.js";
import { mountStepper } from "./stepper/app.js";

const REPORT_AFTER_MS = 120;
const PICTURE_AFTER_MS = 700;
const FOLLOWED = ["position", "selected", "panel"];

export default widget((shell, source, model) => {
  const host = h(".fill");
  const controls = model.get("controls") && new Controls(source, model, () => unreported && report());
  shell.body.append(...(controls ? [controls.element, host] : [host]));
  let session = null;
  let scene = null;
  let timer = null;
  let reporting = false;
  let unreported = false;
  let opened = 0;
  const seen = () => JSON.stringify([opened, ...FOLLOWED.map((name) => model.get(name))]);
  let pictured = null;

  function report() {
    clearTimeout(timer);
    [reporting, unreported] = [true, false];
    model.set("position", [session.pass, session.step]);
    model.set("selected", session.selected);
    model.set("panel", session.panel);
    reporting = false;
    model.save_changes();
    if (seen() === pictured) return;
    timer = setTimeout(() => {
      pictured = seen();
      source.tell("keep_picture");
    }, PICTURE_AFTER_MS);
  }

  async function obey() {
    const [[pass, step], selected, panel] = FOLLOWED.map((name) => model.get(name));
    if (panel !== session.panel) session.choosePanel(panel);
    if (!session.snapshot || pass !== session.pass || step !== session.step) await session.go(pass, step);
    else if (selected !== session.selected) return session.select(selected);
    if (selected !== null && !session.hasSelection) session.select(selected);
  }

  function open() {
    clearTimeout(timer);
    unreported = false;
    scene = model.get("scene");
    opened++;
    pictured ??= seen();
    const { overview, answers } = JSON.parse(scene);
    source.reset(answers);
    shell.setTitle(overview.title, overview.facts);
    session = mountStepper(shell, host, source, overview);
    session.launches = model.get("launches");
    session.subscribe(() => {
      clearTimeout(timer);
      unreported = true;
      timer = setTimeout(report, REPORT_AFTER_MS);
    });
    obey();
  }

  const onChange = () => reporting || (model.get("scene") === scene ? obey() : open());
  const events = ["scene", ...FOLLOWED].map((name) => `change:${name}`);
  const onLaunch = () => {
    session.launches = model.get("launches");
    session.choosePanel(session.panel);
  };
  model.on("change:launches", onLaunch);
  for (const event of events) model.on(event, onChange);
  open();
  return () => {
    clearTimeout(timer);
    model.off("change:launches", onLaunch);
    for (const event of events) model.off(event, onChange);
  };
});
