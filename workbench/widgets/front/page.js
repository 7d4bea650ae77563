// The exported page: the same stepper, answered from what the page holds.

import { Shell } from "./shell.js";
import { storedSource } from "./source.js";
import { mountStepper } from "./stepper/app.js";

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const { overview, answers } = await unpack(document.getElementById("trace").textContent);
const shell = new Shell();
shell.setTitle(overview.title, overview.facts);
document.body.append(shell.element);
await mountStepper(shell, shell.body, storedSource(answers), overview).go(...overview.start);
shell.element.focus();
