// The exported page: the same stepper, answered from what the page holds.

import { Shell } from "./shell.js";
import { pageData, storedSource } from "./source.js";
import { mountStepper } from "./stepper/app.js";

const { overview, answers } = await pageData();
const shell = new Shell();
shell.setTitle(overview.title, overview.facts);
document.body.append(shell.element);
await mountStepper(shell, shell.body, storedSource(answers), overview).go(...overview.start);
shell.element.focus();
