// The exported page: the same stepper, answered from what the page holds.

import { Shell } from "./shell.js";
import { pageData, storedSource } from "./source.js";
import { mountStepper } from "./stepper/app.js";

const { overview, answers } = await pageData();
const shell = new Shell();
shell.setTitle(overview.title, overview.facts);
document.body.append(shell.element);
const session = mountStepper(shell, shell.body, storedSource(answers), overview);
const { select, panel } = overview.opening;
if (panel) session.choosePanel(panel);
await session.go(...overview.start);
if (select) session.select(select);
shell.element.focus();
