// The widget for the ballot histogram.

import { HistogramView } from "./histogram.js";
import { widget } from "./notebook.js";

export default widget((shell, source, model) => {
  const { form, run } = JSON.parse(model.get("scene"));
  const view = new HistogramView(source, form);
  shell.setTitle("Histogram by ballots", ["the lowered code, run on the CPU"]);
  shell.body.append(view.element);
  view.show(run);
});
