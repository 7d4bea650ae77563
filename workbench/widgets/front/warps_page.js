// The exported page of a race or a deadlock.

import { Shell } from "./shell.js";
import { pageData } from "./source.js";
import { mountWarps } from "./warps.js";

const shell = new Shell();
document.body.append(shell.element);
mountWarps(shell, await pageData());
shell.element.focus();
