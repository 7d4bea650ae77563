// The widget for a module, a trace or a kernel; with the controls that load and run them, the workbench.

import { Controls } from "./controls.js";
import { h } from "./dom.js";
import { keepPicture, widget } from "./notebook.js";
import { mountStepper } from "./stepper/app.js";

const REPORT_AFTER_MS = 120;
const PICTURE_AFTER_MS = 700;
/** What Python and the reader share, and how each is read from the session. */
const FOLLOWED = {
  position: ({ pass, step }) => [pass, step],
  selected: ({ selected }) => selected,
  panel: ({ panel }) => panel,
};
const CHANGED_BY = { move: ["position", "selected"], select: ["selected"], panel: ["panel"] };

export default widget((shell, source, model) => {
  const host = h(".fill");
  const controls = model.get("controls") && new Controls(source, model, () => unreported.size && report());
  shell.body.append(...(controls ? [controls.element, host] : [host]));
  const names = Object.keys(FOLLOWED);
  // Each side passes on only what it has changed, since the rest of what it holds may be out of date.
  const unreported = new Set();
  let agreed = {};
  let session = null;
  let scene = null;
  let timer = null;
  let arriving = null;
  let opened = 0;
  const seen = () => JSON.stringify([opened, ...names.map((name) => model.get(name))]);
  let pictured = null;

  function report() {
    clearTimeout(timer);
    for (const name of unreported) {
      const value = FOLLOWED[name](session);
      agreed[name] = JSON.stringify(value);
      model.set(name, value);
    }
    unreported.clear();
    model.save_changes();
    if (seen() === pictured) return;
    timer = setTimeout(() => {
      pictured = seen();
      keepPicture(model);
    }, PICTURE_AFTER_MS);
  }

  async function obey() {
    const [told, selected] = [session, model.get("selected")];
    const changed = names.filter((name) => JSON.stringify(model.get(name)) !== agreed[name]);
    for (const name of changed) {
      agreed[name] = JSON.stringify(model.get(name));
      unreported.delete(name);
    }
    if (changed.includes("panel")) told.choosePanel(model.get("panel"));
    if (changed.includes("position")) arriving = told.go(...model.get("position"));
    if (!changed.includes("selected")) return;
    // An id means something only in its own pass.
    await arriving;
    if (selected !== told.selected) told.select(selected);
  }

  function open() {
    clearTimeout(timer);
    unreported.clear();
    agreed = {};
    scene = model.get("scene");
    opened++;
    pictured ??= seen();
    const { overview, answers } = JSON.parse(scene);
    source.reset(answers);
    shell.setTitle(overview.title, overview.facts);
    session = mountStepper(shell, host, source, overview);
    session.launches = model.get("launches");
    session.subscribe((change) => {
      clearTimeout(timer);
      for (const name of CHANGED_BY[change]) unreported.add(name);
      timer = setTimeout(report, REPORT_AFTER_MS);
    });
    obey();
  }

  const onChange = () => (model.get("scene") === scene ? obey() : open());
  const events = ["scene", ...names].map((name) => `change:${name}`);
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
