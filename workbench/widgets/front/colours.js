// The categorical colours. They are defined once, in theme.css.

export const HUES = 8;

/** The CSS colour of category `index`. Past the eighth, a number or a name must tell them apart. */
export function category(index) {
  return `var(--c${index % HUES})`;
}

/** [red, green, blue] for 32 categories: the eight hues, each in four shades. */
export function shades(element) {
  const style = getComputedStyle(element);
  const found = [];
  for (const whiteness of [0, 0.45, -0.16, 0.7]) {
    for (let hue = 0; hue < HUES; hue++) {
      const hex = parseInt(style.getPropertyValue(`--c${hue}`).trim().slice(1), 16);
      const channels = [hex >> 16, (hex >> 8) & 255, hex & 255];
      found.push(channels.map((c) => Math.round(c + whiteness * (whiteness > 0 ? 255 - c : c))));
    }
  }
  return found;
}
