// The widget for a layout, a conversion, or a bank-conflict result.

import { BanksView } from "./layout/banks.js";
import { ConversionView } from "./layout/conversion.js";
import { LayoutView } from "./layout/view.js";
import { keepPicture, widget } from "./notebook.js";

const VIEWS = { layout: LayoutView, conversion: ConversionView, banks: BanksView };

export default widget((shell, source, model) => {
  const { topic, title, facts, picture } = JSON.parse(model.get("scene"));
  const view = new VIEWS[topic](source, model.get("colour"));
  view.onColour = (colour) => {
    model.set("colour", colour);
    keepPicture(model);
  };
  shell.setTitle(title, facts);
  shell.keys = [
    ["arrows", "move over the cells"],
    ["Enter", "pick the cell's thread"],
  ];
  shell.body.append(view.element);
  view.show(picture);
});
