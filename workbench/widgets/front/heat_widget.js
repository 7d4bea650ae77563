// The widget for a profile.

import { mountHeat } from "./heat/app.js";
import { widget } from "./notebook.js";

export default widget((shell, source, model) =>
  mountHeat(shell, JSON.parse(model.get("scene")), model.get("opened"), (opened) => {
    model.set("opened", opened);
    model.save_changes();
    source.tell("keep_picture");
  }),
);
