// The controls that move through a trace.

import { count, h, iconButton } from "../dom.js";

const PLAY_INTERVAL_MS = 900;

export class Transport {
  #timer = null;

  constructor(session) {
    this.session = session;
    const button = (icon, label, action, text) =>
      iconButton(
        icon,
        label,
        () => {
          this.pause();
          action();
        },
        text,
      );
    this.buttons = {
      passBack: button("passBack", "Previous pass (Shift ←)", () => this.overPass(-1)),
      back: button("back", "Step back (←)", () => this.step(-1)),
      forward: button("forward", "Step (→)", () => this.step(1), "Step"),
      passForward: button("passForward", "Step over the pass (Shift →)", () => this.overPass(1)),
      play: iconButton("play", "Play (space)", () => this.playOrPause()),
      pause: iconButton("pause", "Pause (space)", () => this.pause()),
      seek: button("target", "Next step that touches the selection (n)", () => this.seek(1)),
    };
    this.buttons.forward.classList.add("primary");
    this.buttons.pause.hidden = true;
    this.slider = h("input.slider", {
      type: "range",
      min: 1,
      "aria-label": "Step",
      oninput: () => this.#slide(),
    });
    this.position = h("span.position", { "aria-live": "polite" });
    this.element = h(".transport", null, Object.values(this.buttons), this.slider, this.position);
  }

  step(direction) {
    return this.session.move(this.session.neighbour(direction));
  }

  overPass(direction) {
    return this.session.move(this.session.neighbourPass(direction));
  }

  async seek(direction) {
    const found = await this.session.seekSelection(direction);
    if (!found)
      this.position.textContent = `No ${direction > 0 ? "later" : "earlier"} step touches the selection`;
  }

  playOrPause() {
    if (this.#timer) return this.pause();
    const tick = async () => (this.element.isConnected && (await this.step(1))) || this.pause();
    this.#setTimer(setInterval(tick, PLAY_INTERVAL_MS));
    tick();
  }

  pause() {
    clearInterval(this.#timer);
    this.#setTimer(null);
  }

  update() {
    const { session, buttons } = this;
    const { steps } = session.passes[session.pass];
    // A button that is disabled outright would drop the keyboard's focus.
    const enable = (button, on) => button.setAttribute("aria-disabled", !on);
    enable(buttons.back, session.neighbour(-1));
    enable(buttons.forward, session.neighbour(1));
    enable(buttons.passBack, session.neighbourPass(-1));
    enable(buttons.passForward, session.neighbourPass(1));
    enable(buttons.seek, session.hasSelection);
    Object.assign(this.slider, { max: steps + 1, value: session.step ?? steps + 1, disabled: steps === 0 });
    const ofPasses = `Pass ${session.pass} of ${session.passes.length - 1}`;
    const whole = session.pass === 0 ? "Input" : steps ? `All ${count(steps, "step")}` : ofPasses;
    this.position.textContent = session.step === null ? whole : `Step ${session.step} of ${steps}`;
  }

  #setTimer(timer) {
    const { play, pause } = this.buttons;
    const focused = [play, pause].includes(document.activeElement);
    this.#timer = timer;
    [play.hidden, pause.hidden] = [Boolean(timer), !timer];
    if (focused) (timer ? pause : play).focus();
  }

  #slide() {
    const { pass, passes } = this.session;
    const step = Number(this.slider.value);
    this.pause();
    this.session.go(pass, step > passes[pass].steps ? null : step);
  }
}
