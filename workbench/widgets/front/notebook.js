// What every widget does in a notebook: connect to Python, and take the place of its own fallback picture.

import { h } from "./dom.js";
import { Shell } from "./shell.js";
import { liveSource } from "./source.js";

/** An anywidget module whose `mount(shell, source, model)` draws the view, and may return its clean-up. */
export function widget(mount) {
  function render({ model, el }) {
    const shell = new Shell();
    const source = liveSource(model);
    source.onWaiting = (waiting, overdue) => shell.showWaiting(waiting, overdue);
    shell.element.style.setProperty("--height", `${model.get("height")}px`);
    el.append(shell.element, h("style", null, `.wb-picture-${model.get("picture_id")} { display: none; }`));
    const unmount = mount(shell, source, model);
    return () => {
      unmount?.();
      source.close();
    };
  }
  return { render };
}

/** Have the still picture drawn again. This travels with the state, since a message could overtake that. */
export function keepPicture(model) {
  model.set("pictures_asked", model.get("pictures_asked") + 1);
  model.save_changes();
}
