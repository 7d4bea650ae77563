// Shared memory: a box for each buffer, as high as its bytes and as wide as its life.

import { category } from "../colours.js";
import { cells, count, h, hint, range, replace, svg, table } from "../dom.js";
import { schemeCosts } from "../layout/costs.js";
import { saveButton, standalone } from "../save.js";

const MARGIN = { left: 54, right: 12, top: 16, bottom: 30 };
const LEAST_HEIGHT = 180;
/** The room that the chart leaves for its heading, its caption and the first buffers. */
const SPARED = 170;
const BUFFERS_LISTED = 200;

export class MemoryPanel {
  static title = "Memory";

  constructor(session) {
    this.session = session;
    this.element = h(".memory.scrolls");
    new ResizeObserver(() => this.memory && this.element.clientWidth && this.#draw()).observe(this.element);
  }

  async update(isStale) {
    const memory = this.session.snapshot.listing.memory ?? (await this.session.askAboutPass("memory"));
    if (isStale()) return;
    const holdsFocus = ({ buffers }) => buffers.some((buffer) => buffer.op === this.session.focus?.op.op);
    const shownBefore = ({ name }) => name === this.map?.name;
    this.memory = memory;
    this.map = memory.functions.find(holdsFocus) ?? memory.functions.find(shownBefore) ?? memory.functions[0];
    this.#draw();
  }

  #picker() {
    const { functions } = this.memory;
    const onchange = (event) => {
      this.map = functions[event.target.selectedIndex];
      this.#draw();
      this.element.querySelector("select").focus();
    };
    const option = (map) => h("option", { selected: map === this.map }, `@${map.name}`);
    return functions.length > 1 && h("select", { "aria-label": "Function", onchange }, functions.map(option));
  }

  #draw() {
    const { session, memory, map } = this;
    const recorded = Number.isInteger(memory.recorded) && count(memory.recorded, "byte");
    if (!map) {
      const none = recorded ? `Triton gives this kernel ${recorded}; no buffer shows at this pass.` : null;
      return replace(this.element, hint(none ?? "Nothing here uses shared memory."));
    }
    const stepping = session.snapshot.listing.memory && session.step !== null;
    const buffers = map.buffers.map((buffer, at) => ({
      ...buffer,
      colour: category(at),
      placed: !stepping || buffer.step <= session.step,
      atPeak: !map.fits && map.peak.ops.includes(buffer.op),
      selected: buffer.op === session.focus?.op.op,
    }));
    const width = Math.max(300, this.element.clientWidth - 20);
    const height = Math.max(LEAST_HEIGHT, this.element.clientHeight - SPARED);
    const chart = this.#chart(buffers, width, height);
    const midway = !stepping && session.snapshot.listing.states.at(-1) > session.snapshot.now;
    const row = (buffer) =>
      h(
        "tr",
        {
          "aria-selected": buffer.selected,
          tabindex: 0,
          onclick: () => session.select(buffer.op),
          onkeydown: (event) => event.key === "Enter" && session.select(buffer.op),
        },
        cells(
          [
            h("i.swatch", { style: `background: ${buffer.colour}` }),
            buffer.name,
            buffer.atPeak && h("b.minus", null, " at the peak"),
          ],
          buffer.kind,
          buffer.bytes.toLocaleString("en"),
          buffer.placed ? buffer.offset.toLocaleString("en") : "–",
          buffer.source,
        ),
      );
    replace(
      this.element,
      h(
        ".bar",
        null,
        this.#picker(),
        h(`span.chip.${map.fits ? "good" : "bad"}`, null, map.summary),
        recorded && h("span.chip", null, `Triton's final total: ${recorded}`),
        h(".spacer"),
        saveButton("shared-memory", () => standalone(chart, width, height)),
      ),
      chart,
      h(
        "p.caption",
        null,
        midway && "At the end of this pass. ",
        memory.supposed && "As allocate-shared-memory would place it. ",
        map.note,
      ),
      schemeCosts(buffers.find((buffer) => buffer.selected)?.schemes ?? []),
      table(["Buffer", "Op", "Bytes", "Offset", "Source"], buffers.slice(0, BUFFERS_LISTED).map(row)),
    );
  }

  #chart(buffers, width, height) {
    const { limit, total, length, lines, peak, fits } = this.map;
    // A limit far above the buffers would squash them, so it is then drawn at the top, past a break.
    const broken = limit > 4 * total;
    const top = 1.06 * (broken ? 1.12 * total : Math.max(total, limit ?? 0));
    const x = (time) => MARGIN.left + (time / length) * (width - MARGIN.left - MARGIN.right);
    const y = (bytes) => MARGIN.top + (1 - bytes / top) * (height - MARGIN.top - MARGIN.bottom);
    const unit = 2 ** Math.max(0, Math.ceil(Math.log2(top / 6)));
    const tick = (bytes) => [
      svg("path", { class: "gridline", d: `M${x(0)} ${y(bytes)}H${x(length)}` }),
      svg(
        "text",
        { class: "tick", x: x(0) - 6, y: y(bytes) + 3, "text-anchor": "end" },
        bytes >= 1024 ? `${bytes / 1024} KiB` : String(bytes),
      ),
    ];
    const box = ({ op, name, bytes, offset, start, end, colour, selected, atPeak }) => {
      const [wide, high] = [Math.max(3, x(end) - x(start)), Math.max(3, y(offset) - y(offset + bytes))];
      return svg(
        "g",
        {
          class: `buffer ${selected ? "selected" : ""} ${atPeak ? "at-peak" : ""}`,
          "data-op": op,
          onclick: () => this.session.select(op),
        },
        svg("title", null, `${name}: ${count(bytes, "byte")} at ${offset}`),
        svg("rect", {
          x: x(start),
          y: y(offset) - high,
          width: wide,
          height: high,
          rx: 2,
          style: `fill: ${colour}`,
        }),
        high > 13 &&
          wide > 7 * name.length &&
          svg("text", { x: x(start) + wide / 2, y: y(offset) - high / 2 + 4 }, name),
      );
    };
    const placed = buffers.filter((buffer) => buffer.placed);
    const peakX = x(peak.time + 0.5);
    const limitY = broken ? MARGIN.top : y(limit);
    return svg(
      "svg",
      { class: "chart", width, height, role: "img", "aria-label": "Shared memory against time" },
      range(Math.floor((broken ? total : top) / unit) + 1).map((at) => tick(at * unit)),
      lines.map(([time, line]) =>
        svg("text", { class: "tick", x: x(time + 0.5), y: y(0) + 13, "text-anchor": "middle" }, String(line)),
      ),
      svg(
        "text",
        { class: "tick", x: x(length), y: height - 3, "text-anchor": "end" },
        "time, as the line of the IR →",
      ),
      placed.map(box),
      placed.length === 0 &&
        svg(
          "text",
          { class: "tick", x: x(length / 2), y: height / 2, "text-anchor": "middle" },
          "No buffer is placed yet",
        ),
      !fits &&
        placed.length === buffers.length && [
          svg("path", { class: "peak", d: `M${peakX} ${y(0)}V${MARGIN.top - 2}` }),
          svg(
            "text",
            {
              class: "peak-label",
              x: peakX,
              y: MARGIN.top - 5,
              "text-anchor": peak.time > length / 2 ? "end" : "start",
            },
            `peak: ${count(peak.bytes, "byte")} in ${count(peak.ops.length, "buffer")}`,
          ),
        ],
      limit !== null && [
        svg("path", { class: "limit", d: `M${x(0)} ${limitY}H${x(length)}` }),
        svg(
          "text",
          { class: "limit-label", x: x(0) + 4, y: limitY - 5 },
          `limit: ${count(limit, "byte")}${broken ? " (not to scale)" : ""}`,
        ),
      ],
    );
  }
}
