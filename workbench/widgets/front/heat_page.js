// The exported page of some profiles. Each one's heat goes above its findings.

import { mountHeat } from "./heat/app.js";
import { Shell } from "./shell.js";
import { pageData } from "./source.js";

const sections = document.querySelectorAll(".wb.profile");
(await pageData()).forEach((scene, at) => {
  const shell = new Shell();
  // What follows shows at the edge, so that the reader knows of it.
  shell.element.style.setProperty("--height", "calc(100vh - 44px)");
  sections[at].before(shell.element);
  mountHeat(shell, scene, scene.opened);
  if (at === 0) shell.element.focus();
});
