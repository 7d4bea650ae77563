// The widget for a race or a deadlock.

import { widget } from "./notebook.js";
import { mountWarps } from "./warps.js";

export default widget((shell, source, model) => mountWarps(shell, JSON.parse(model.get("scene"))));
