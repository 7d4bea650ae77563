// The frame round every view: its title, theme, presentation mode, and list of keys.

import { h, iconButton, replace } from "./dom.js";

const ZOOM_KEYS = ["+", "=", "-", "0"];

export class Shell {
  /** [keys, what they do] for the help sheet. */
  keys = [];
  onKey = () => false;

  constructor() {
    this.heading = h(".titles");
    this.body = h(".body");
    this.activity = h("span.activity", { role: "status" });
    this.help = h(".help", { hidden: true, onclick: () => this.#toggleHelp() });
    const header = h(
      "header",
      null,
      this.heading,
      this.activity,
      iconButton("keys", "Keys (?)", () => this.#toggleHelp()),
      iconButton("theme", "Light or dark", () => this.#toggleTheme()),
      iconButton("present", "Present (f)", () => this.#togglePresenting()),
    );
    this.element = h(
      ".wb",
      { tabindex: 0, onkeydown: (event) => this.#key(event) },
      header,
      this.body,
      this.help,
    );
  }

  setTitle(title, facts = []) {
    replace(
      this.heading,
      h("b.title", null, title),
      facts.map((fact) => h("span.chip", null, fact)),
    );
  }

  showWaiting(waiting, overdue) {
    this.element.classList.toggle("waiting", waiting);
    this.activity.textContent = overdue ? "Waiting for the notebook's kernel…" : "";
  }

  #toggleTheme() {
    const dark = getComputedStyle(this.element).getPropertyValue("--dark") === "1";
    // In an exported page, all the frames are parts of one document.
    const isPage = this.element.parentElement === document.body;
    for (const frame of isPage ? document.querySelectorAll("body > .wb") : [this.element]) {
      frame.dataset.theme = dark ? "light" : "dark";
    }
  }

  #togglePresenting() {
    if (document.fullscreenElement) document.exitFullscreen();
    else this.element.requestFullscreen();
  }

  #toggleHelp() {
    const keys = [
      ...this.keys,
      ["+  −  0", "zoom a picture in, out, or to fit"],
      ["f", "present: full screen, larger"],
      ...(this.#cell() ? [["Esc", "return to the notebook"]] : []),
    ];
    replace(
      this.help,
      h(
        "dl",
        null,
        keys.map(([key, action]) => [h("dt", null, key), h("dd", null, action)]),
      ),
    );
    this.help.hidden = !this.help.hidden;
  }

  /** What takes the notebook's keys. An exported page has nothing of the kind. */
  #cell() {
    const { parentElement } = this.element;
    return parentElement.closest(".jp-Cell") ?? parentElement.closest("[tabindex]");
  }

  /** The picture that has the focus, or else all that are shown. */
  #zoom(key, target) {
    const focused = target.closest(".viewport");
    for (const picture of focused ? [focused] : this.element.querySelectorAll(".viewport")) {
      picture.dispatchEvent(new CustomEvent("zoomkey", { detail: key }));
    }
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { key, target } = event;
    const typing = target.matches("input:not([type=range]), textarea, select");
    if (key === "Enter" && event.shiftKey && !typing) return this.#cell()?.focus({ preventScroll: true });
    // Left alone, a plain key would also be a notebook command: `b` adds a cell.
    event.stopPropagation();
    if (typing || (target.matches("input") && /^Arrow/.test(key))) {
      if (key === "Escape") this.element.focus();
      return;
    }
    if (key === "f") this.#togglePresenting();
    else if (key === "?" || (key === "Escape" && !this.help.hidden)) this.#toggleHelp();
    else if (key === "Escape" && this.#cell()) this.#cell().focus({ preventScroll: true });
    else if (ZOOM_KEYS.includes(key)) this.#zoom(key, target);
    else if ((key === " " && target.matches("button")) || !this.onKey(event)) return;
    event.preventDefault();
  }
}
