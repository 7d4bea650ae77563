// The workbench's controls: choosing IR, the passes and a target, and running them.

import { field, h, iconButton, problem, replace } from "./dom.js";

// Jupyter's server refuses a message of more than 10 MiB.
const UPLOAD_PART = 4 * 2 ** 20;

export class Controls {
  /** What the reader last asked for while other work was under way. */
  #next = null;

  /** `report` sends where the reader is at once, so that it cannot arrive after other IR is shown. */
  constructor(source, model, report) {
    Object.assign(this, { source, model, report });
    const { examples, passes, targets } = model.get("controls");
    const option = (value, text = value, title = undefined) => h("option", { value, title }, text);
    this.example = h(
      "select",
      { onchange: () => this.example.value && this.#work("open_example", this.example.value) },
      option("", "choose…"),
      examples.map(([name, title]) => option(name, name, title)),
    );
    const file = h("input", {
      type: "file",
      hidden: true,
      onchange: () => {
        this.#upload(file.files[0]);
        file.value = "";
      },
    });
    this.text = h("textarea", {
      "aria-label": "IR or a dump",
      placeholder: "Paste IR or an MLIR_ENABLE_DUMP log",
      spellcheck: "false",
    });
    const load = h(
      "button.tool.primary",
      { onclick: () => this.#upload(new File([this.text.value], "pasted.mlir")) },
      "Load",
    );
    this.paste = h(".paste", { hidden: true }, this.text, load);
    this.passes = h("input.mono.passes", {
      placeholder: "none: type names, or add one",
      spellcheck: "false",
      onkeydown: (event) => event.key === "Enter" && this.#run(),
    });
    const add = h(
      "select.add",
      { "aria-label": "Add a pass" },
      option("", "+ add"),
      passes.map((name) => option(name)),
    );
    add.addEventListener("change", () => {
      this.passes.value = `${this.passes.value} ${add.value}`.trim();
      add.value = "";
    });
    this.target = h(
      "select",
      null,
      option("", "nothing"),
      targets.map((name) => option(name)),
    );
    this.run = h("button.tool.primary", { onclick: () => this.#run() }, "Run");
    this.back = h("button.link", { onclick: () => this.#work("go_back") });
    this.stop = iconButton("pause", "Stop", () => this.#stop(), "Stop");
    this.progress = h("span.muted", { role: "status" });
    this.working = h(".bar.working", { hidden: true }, h("progress"), this.progress, h(".spacer"), this.stop);
    this.failure = h(".failure");
    const bar = h(
      ".bar",
      null,
      field("Example", this.example),
      h("button.tool", { onclick: () => file.click() }, "Upload…"),
      h(
        "button.tool",
        { onclick: () => (this.paste.hidden = !this.paste.hidden) || this.text.focus() },
        "Paste…",
      ),
      file,
      field("Passes", this.passes),
      add,
      field("Compile for", this.target),
      this.run,
      this.back,
    );
    this.element = h("section.controls", null, bar, this.paste, this.working, this.failure);
    model.on("change:choices", () => this.#showChoices());
    this.#showChoices();
  }

  #showChoices() {
    const { example, passes, target, back } = this.model.get("choices");
    [this.example.value, this.passes.value, this.target.value] = [example, passes, target];
    Object.assign(this.back, { hidden: !back, textContent: `← Back to the dump of ${back}` });
  }

  #run() {
    const chosen = [this.passes.value, this.target.value];
    return this.#showProgress((onProgress) =>
      this.source.send(["run", ...chosen, this.model.get("position")], { onProgress }),
    );
  }

  #stop() {
    this.#next = null;
    // If the kernel has gone, the work fails too, and says so.
    this.source.call("stop").catch(() => {});
  }

  async #upload(file) {
    if (!file) return;
    await this.#showProgress(async (onProgress) => {
      for (let start = 0; start === 0 || start < file.size; start += UPLOAD_PART) {
        onProgress(`Sending ${file.name}: ${Math.round((100 * start) / (file.size || 1))}%`);
        const buffers = [await file.slice(start, start + UPLOAD_PART).arrayBuffer()];
        await this.source.send(["receive", start, file.size], { buffers });
      }
      await this.source.send(["open_received", file.name, this.passes.value, this.target.value], {
        onProgress,
      });
      this.paste.hidden = true;
    });
  }

  #work(...question) {
    return this.#showProgress((onProgress) => this.source.send(question, { onProgress }));
  }

  async #showProgress(work) {
    if (!this.working.hidden) return void (this.#next = work);
    this.report();
    replace(this.failure);
    [this.working.hidden, this.progress.textContent] = [false, "Working…"];
    await work((text) => (this.progress.textContent = text)).catch((error) =>
      replace(this.failure, problem(error.message)),
    );
    this.working.hidden = true;
    const next = this.#next;
    this.#next = null;
    if (next) await this.#showProgress(next);
  }
}
