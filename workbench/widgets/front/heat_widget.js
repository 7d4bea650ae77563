// The widget for a profile.

import { mountHeat } from "./heat/app.js";
import { keepPicture, widget } from "./notebook.js";

export default widget((shell, source, model) =>
  mountHeat(shell, JSON.parse(model.get("scene")), model.get("opened"), (opened) => {
    model.set("opened", opened);
    keepPicture(model);
  }),
);
