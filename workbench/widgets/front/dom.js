// Building elements. Children are always added as text or nodes, never as markup.

const ICONS = {
  back: "M10 3.5 5.5 8l4.5 4.5",
  forward: "M6 3.5 10.5 8 6 12.5",
  passBack: "M11.5 3.5 7 8l4.5 4.5M4 3.5v9",
  passForward: "M4.5 3.5 9 8l-4.5 4.5M12 3.5v9",
  play: "M5 3.2v9.6L12.5 8z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  target: "M8 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8M8 1.5v4M8 10.5v4M1.5 8h4M10.5 8h4",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  fill: "M9.5 2.5h4v4M13.5 2.5 9 7M6.5 13.5h-4v-4M2.5 13.5 7 9",
  save: "M8 2.5v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  theme: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11v11M10.5 3.5v9",
  present: "M2 3h12v8H2zM5.5 14 8 11l2.5 3",
  keys: "M1.5 4h13v8h-13zM4 6.7h.1M6.7 6.7h.1M9.3 6.7h.1M12 6.7h.1M5 9.5h6",
};

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") element.style.cssText = value ?? "";
    else if (name.startsWith("aria-") && value !== undefined) element.setAttribute(name, value);
    else if (value !== undefined && value !== null && value !== false) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(3).filter((child) => child !== null && child !== undefined && child !== false);
}

/** An HTML element from "tag.class.class", its attributes and listeners, and its children. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.filter(Boolean).join(" ");
  return fill(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function replace(element, ...children) {
  const hadFocus = element.contains(document.activeElement);
  element.replaceChildren(...present(children));
  // Focus on a removed child would fall to the notebook, whose shortcuts would then take our keys.
  if (hadFocus && !element.contains(document.activeElement)) {
    element.closest(".wb")?.focus({ preventScroll: true });
  }
}

/** Scrolls one pane, where `scrollIntoView` would move the notebook too. */
export function reveal(pane, element) {
  const [outer, inner] = [pane, element].map((each) => each.getBoundingClientRect());
  const zoom = outer.height / pane.offsetHeight || 1;
  if (inner.top < outer.top + 30 || inner.bottom > outer.bottom) {
    pane.scrollTop += (inner.bottom - outer.top - 0.75 * outer.height) / zoom;
  }
  if (inner.left < outer.left || inner.left + 100 > outer.right) {
    pane.scrollLeft += (inner.left - outer.left) / zoom - 20;
  }
}

export function iconButton(icon, label, onclick, text) {
  const picture = svg("svg", { viewBox: "0 0 16 16", class: "icon" }, svg("path", { d: ICONS[icon] }));
  return h("button.tool", { title: label, "aria-label": label, onclick }, picture, text);
}

/** A row of buttons of which one is pressed. Each option is [value, text]. */
export function choice(label, options, chosen, onChoose) {
  const buttons = options.map(([value, text]) =>
    h("button", { "aria-pressed": value === chosen, onclick: () => choose(value) }, text),
  );
  function choose(value) {
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", options[at][0] === value));
    onChoose(value);
  }
  return h(".choice", { role: "group", "aria-label": label }, buttons);
}

export function toggle(text, pressed, onToggle, title) {
  const button = h("button.toggle", { "aria-pressed": pressed, title }, text);
  button.addEventListener("click", () => {
    const next = button.getAttribute("aria-pressed") !== "true";
    button.setAttribute("aria-pressed", next);
    onToggle(next);
  });
  return button;
}

export function field(label, control) {
  control.setAttribute("aria-label", label);
  return h("label.field", null, h("span", null, label), control);
}

/** A field for a number below `size`, which always shows the number that it reports. */
export function numberField(label, value, size, onChange) {
  const input = h("input.number", { type: "number", min: 0, max: size - 1, value, placeholder: "0" });
  const fit = () => input.style.setProperty("--digits", input.value.length);
  input.addEventListener("input", () => {
    const number = input.value === "" ? null : clamp(Math.floor(input.value), 0, size - 1);
    if (number !== null && number !== Number(input.value)) input.value = number;
    fit();
    onChange(number);
  });
  fit();
  return field(label, input);
}

export function table(headings, rows) {
  const head = h(
    "tr",
    null,
    headings.map((text) => h("th", null, text)),
  );
  return h("table.data", null, h("thead", null, head), h("tbody", null, rows));
}

export function cells(...contents) {
  return contents.map((content) => h("td", null, content));
}

export function hint(...text) {
  return h("p.hint", null, text);
}

export function problem(text) {
  return h("pre.problem", { role: "alert" }, text);
}

export function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

export function clamp(number, low, high) {
  return Math.max(low, Math.min(high, number));
}

export function shorten(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

export function range(length) {
  return Array.from({ length }, (_, index) => index);
}

/** Append to the list that a map holds under a key. */
export function addTo(map, key, item) {
  const list = map.get(key);
  if (list) list.push(item);
  else map.set(key, [item]);
}
