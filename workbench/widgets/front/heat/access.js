// One warp's request: its lanes' addresses over the sectors of global memory, or the banks of shared memory.

import { choice, count, h, replace } from "../dom.js";
import { bankStacks } from "../layout/banks.js";

/** With more lines of memory than this, several share a row. */
const LINES_IN_A_COLUMN = 8;

export function drawAccess(access) {
  const { unit, cost, ideal, total, idealTotal, size, lanes, who, note } = access;
  const amount = (number) => count(number, unit.slice(0, -1));
  const request = total > idealTotal ? "The worst request" : "One request";
  return [
    h(
      `p.verdict.${cost > ideal ? "bad" : "good"}`,
      null,
      cost > ideal ? `✕ ${amount(cost)}, where ${ideal} would do` : `✓ ${amount(cost)}, which is ideal`,
    ),
    h(
      "p.whose",
      null,
      `${request}: ${who}, ${count(lanes, "lane")} of ${count(size, "byte")}. `,
      `All of them: ${amount(total)}, ideal ${idealTotal.toLocaleString("en")}. `,
      note,
    ),
    access.lines ? drawSectors(access.lines) : drawBanks(access.phases),
  ];
}

function drawSectors(lines) {
  const piece = ({ left, width, title }) =>
    h("i.needed", { title, style: `left: ${100 * left}%; width: ${100 * width}%` });
  const sector = (own) =>
    own
      ? h(
          ".sector.touched",
          null,
          h(".bytes", null, own.pieces.map(piece)),
          h("span", { title: own.lanes }, own.lanes),
        )
      : h(".sector", null, h(".bytes"));
  const line = ({ label, sectors }) =>
    h(".cache-line", null, h("span.label", { title: label }, label), sectors.map(sector));
  const columns = Math.min(4, Math.ceil(lines.length / LINES_IN_A_COLUMN));
  return [
    h(
      "p.legend",
      null,
      h("span", null, "Lines of 128 bytes, in sectors of 32, with their lanes"),
      h("span.key", null, h("i.needed"), "used"),
      h("span.key", null, h("i.wasted"), "moved but not used"),
    ),
    h(`.sectors.mono.${columns > 1 ? "packed" : ""}`, { style: `--columns: ${columns}` }, lines.map(line)),
  ];
}

function drawBanks(phases) {
  const chart = h(".bank-chart");
  const draw = (at) => replace(chart, bankStacks(phases[at].banks));
  const worst = phases.findIndex(({ ways }) => phases.every((other) => other.ways <= ways));
  const options = phases.map(({ lanes, ways }, at) => [at, `lanes ${lanes}: ${ways}`]);
  draw(worst);
  return [
    h(
      "p.legend",
      null,
      "Lanes in each bank. Each group of lanes takes as many wavefronts as its fullest bank has words.",
    ),
    choice("Lanes that are served together", options, worst, draw),
    chart,
  ];
}
