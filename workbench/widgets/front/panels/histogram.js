// The ballot histogram, for IR that has a histogram in it.

import { HistogramView } from "../histogram.js";

export class HistogramPanel {
  static title = "Histogram";
  static suits = (overview, source) => source.live && Boolean(overview.histogram);

  constructor({ source, overview }) {
    const view = new HistogramView(source, overview.histogram);
    this.element = view.element;
    view.run();
  }

  update() {}
}
