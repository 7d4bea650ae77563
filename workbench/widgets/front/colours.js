// The categorical colours. They are defined once, in theme.css.

export const HUES = 8;

/** How much white each round of the hues has in it; less than none is black. */
const WHITENESS = [0, -0.24, 0.45, 0.7];

/** The CSS colour of category `index`. Past the 32nd, a number or a name must tell them apart. */
export function category(index) {
  const whiteness = WHITENESS[Math.floor(index / HUES) % WHITENESS.length];
  const other = `${whiteness > 0 ? "#fff" : "#000"} ${100 * Math.abs(whiteness)}%`;
  return whiteness ? `color-mix(in srgb, var(--c${index % HUES}), ${other})` : `var(--c${index % HUES})`;
}

/** [red, green, blue] for 32 categories: the eight hues, each in four shades. */
export function shades(element) {
  const style = getComputedStyle(element);
  const found = [];
  for (const whiteness of WHITENESS) {
    for (let hue = 0; hue < HUES; hue++) {
      const hex = parseInt(style.getPropertyValue(`--c${hue}`).trim().slice(1), 16);
      const channels = [hex >> 16, (hex >> 8) & 255, hex & 255];
      found.push(channels.map((c) => Math.round(c + whiteness * (whiteness > 0 ? 255 - c : c))));
    }
  }
  return found;
}
