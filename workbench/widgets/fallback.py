"""Still pictures, for a notebook that is read with no kernel. Each is an SVG image, which survives even
where Jupyter strips styles and scripts from a notebook that is not trusted."""

from __future__ import annotations

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from textwrap import wrap
from typing import TYPE_CHECKING, NamedTuple

from workbench.widgets.assets import palette, shades
from workbench.widgets.colouring import CELLS_ACROSS, Cell, coloured, layouts_in

if TYPE_CHECKING:
    from workbench.widgets.questions import Json

WIDTH, LINE, COLUMNS = 920, 17, 122
ROWS_SHOWN, MOST_KEYS = 22, 64
MAP_HEIGHT = 200
WASHES = {"+": "#e2f6ef", "-": "#fdeee6", ">": "#e6edff"}
_DEAD_WIDGET = ".jp-OutputArea-child:has(+ .jp-OutputArea-child .wb-picture):not(:has(.wb))"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class Picture(NamedTuple):
    title: str
    lines: Sequence[str]
    shapes: Sequence[str]
    height: int

    def svg(self) -> str:
        height = self.height + 40
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            'font-family="ui-monospace, Menlo, Consolas, monospace" font-size="12" fill="#1b2029">'
            f'<rect width="{WIDTH}" height="{height}" rx="8" fill="#fff" stroke="#ddd"/>'
            "<style>text { white-space: pre; }</style>"
            f'<g font-weight="bold">{_text(12, 20, self.title)}</g>'
            f'<g transform="translate(0 32)">{"".join(self.shapes)}</g></svg>'
        )

    def over(self, other: Picture | None) -> Picture:
        """With another's shapes below its own. The text stays this one's."""
        if other is None:
            return self
        top = self.height + 10
        moved = f'<g transform="translate(0 {top})">{"".join(other.shapes)}</g>'
        return self._replace(shapes=[*self.shapes, moved], height=top + other.height)

    def bundle(self, picture_id: str) -> dict[str, str]:
        image = base64.b64encode(self.svg().encode()).decode()
        html = (
            f'<div class="wb-picture wb-picture-{picture_id}">'
            f"<style>{_DEAD_WIDGET} {{ display: none; }}</style>"
            f'<img alt="{escape(self.title)}" src="data:image/svg+xml;base64,{image}">'
            "<br><small>A still picture: run the cell to explore it.</small></div>"
        )
        return {"text/html": html, "text/plain": "\n".join([self.title, *self.lines])}


def of_text(title: str, words: str, rows: Sequence[tuple[str, str]] = ()) -> Picture:
    """A sentence, then rows of code, each with its sign in the diff, or `>` if it is selected."""
    said = [("", line) for part in words.splitlines() for line in wrap(part, COLUMNS)][:ROWS_SHOWN]
    shown = [*said, *([("", "")] if said and rows else []), *rows]
    lines = [f"{sign} {text}"[:COLUMNS] if sign else text for sign, text in shown]
    shapes = []
    for at, ((sign, _), line) in enumerate(zip(shown, lines, strict=True)):
        if sign in WASHES:
            shapes.append(_box(1, at * LINE, WIDTH - 2, LINE, WASHES[sign]))
        shapes.append(_text(12, at * LINE + 13, line))
    return Picture(title, lines, shapes, len(lines) * LINE)


def of_graph(svg: str) -> Picture:
    """Graphviz's drawing, shrunk if it is too wide."""
    opening, _, body = svg.partition(">")
    box = re.findall(r'viewBox="([^"]*)"', opening)[0]
    *_, width, height = map(float, box.split())
    scale = min(1, (WIDTH - 24) / width)
    size = f'width="{width * scale:.0f}" height="{height * scale:.0f}"'
    return Picture("", [], [f'<svg x="12" {size} viewBox="{box}">{body}'], round(height * scale))


def of_memory(function: Json, step: int | None) -> Picture:
    """One function's buffers, by time and offset. With a `step`, only those placed by then."""
    heading = of_text("", f"{function['summary']}. Time runs across, and offsets upwards.")
    limit = 0 if function["fits"] else function["limit"]
    across, up = (WIDTH - 24) / function["length"], MAP_HEIGHT / max(1, function["total"])
    floor = heading.height + 6 + MAP_HEIGHT
    shapes = [*heading.shapes, _box(12, floor - MAP_HEIGHT, WIDTH - 24, MAP_HEIGHT, "#f5f6f8")]
    for at, buffer in enumerate(function["buffers"]):
        if step is None or buffer["step"] <= step:
            x, y = (
                12 + round(buffer["start"] * across),
                floor - round((buffer["offset"] + buffer["bytes"]) * up),
            )
            width, height = round((buffer["end"] - buffer["start"]) * across), round(buffer["bytes"] * up)
            shapes.append(_box(x, y, max(3, width), max(2, height), palette()[at % len(palette())]))
            label = f"{buffer['name']}: {buffer['bytes']:,}"
            shapes += [_text(min(x + 4, WIDTH - 16 - 8 * len(label)), y + 13, label)] if height > LINE else []
    if limit:
        y = floor - round(limit * up)
        shapes += [_box(12, y, WIDTH - 24, 2, "#b23c0b"), _text(16, y - 4, f"limit: {limit:,}")]
    return Picture("", [], shapes, floor)


def of_histogram(run: Json) -> Picture:
    """The first warp's ballots, and every warp's counts."""

    def row(label: str, cells: Iterable[object]) -> tuple[str, str]:
        return " ", f"{label:<14}" + "".join(f"{cell:>3}" for cell in cells)

    lanes, bins = range(run["lanes"]), range(min(run["lanes"], len(run["counts"])))
    *bits, counted = (int(word, 16) for word in run["ballots"][0][0])
    rows = [row("lane", lanes), row("value", run["values"][: len(lanes)])]
    rows += [row(f"ballot, bit {bit}", (word >> lane & 1 for lane in lanes)) for bit, word in enumerate(bits)]
    rows += [row("counted", (counted >> lane & 1 for lane in lanes)), row("", ()), row("bin", bins)]
    rows += [
        row(f"warp {warp}", (own[bin_][0] for bin_ in bins)) for warp, own in enumerate(run["warpCounts"])
    ]
    return of_text("Histogram by ballots", "", [*rows, row("total", run["counts"][: len(bins)])])


def of_schedule(loop: Json) -> Picture:
    """One loop's stages against its trips, shrunk if they are too wide."""
    refusals = [f"{each['name']}: {each['why']}" for each in loop["refusals"]]
    heading = of_text(
        "", "\n".join([f"{loop['title']}. Time runs down each column, then across.", *refusals])
    )
    left, across, y = 310, 66, LINE + 4
    width = left + across * len(loop["columns"])
    shapes = [
        _text(left + at * across + 4, 12, each["part"] if each["trip"] is None else f"trip {each['trip']}")
        for at, each in enumerate(loop["columns"])
    ]
    for stage in loop["stages"]:
        shapes += [_box(0, y - 2, width, 1, "#ccc"), _text(0, y + 14, stage["name"])]
        for row in stage["rows"]:
            shapes.append(_text(130, y + 14, row["label"][:24]))
            cells = {left + at * across: cell for at, cell in enumerate(row["cells"]) if cell}
            height = 6 + 14 * max((len(cell["texts"]) for cell in cells.values()), default=1)
            for x, cell in cells.items():
                works = row["kind"] != "wait" and cell["iteration"] is not None
                fill = palette()[cell["iteration"] % len(palette())] if works else "#f5f6f8"
                shapes.append(_box(x, y, across - 4, height, fill))
                shapes += [_text(x + 4, y + 14 * at, text) for at, text in enumerate(cell["texts"], 1)]
            y += height + 4
    return heading.over(of_graph(f'<svg viewBox="0 0 {width} {y}">{"".join(shapes)}</svg>'))


def of_heat(scene: Json, measure: str | None, opened: int | None, access: int) -> Picture:
    """The lines round the open one, each with its count, and under them the open access."""
    lines, first = scene["lines"], max(0, (opened or 0) - ROWS_SHOWN // 2)
    shown = lines[first : first + ROWS_SHOWN]
    counts = [line["counts"].get(measure, (0, 0)) for line in shown]
    rows = [
        (
            ">" if at == opened else " ",
            f"{f'{total:,}' if total else '':>13} {line['number'] or '':>4} {line['text']}",
        )
        for at, (line, (total, _)) in enumerate(zip(shown, counts, strict=True), first)
    ]
    words = f"Counts are {measure}, and red is what exceeds the ideal." if measure else "Nothing was counted."
    picture = of_text(scene["title"], words, rows)
    most = max([1, *(line["counts"].get(measure, (0, 0))[0] for line in lines)])
    bars = []
    for y, (total, ideal) in zip(
        range(picture.height - len(rows) * LINE, picture.height, LINE), counts, strict=True
    ):
        bars += [
            _box(26, y + 1, 96 * total // most, LINE - 2, "#ffb59a"),
            _box(26, y + 1, 96 * min(total, ideal) // most, LINE - 2, "#bcd4ee"),
        ]
    washes, texts = ([each for each in picture.shapes if each.startswith(tag)] for tag in ("<rect", "<text"))
    accesses = [] if opened is None else lines[opened]["accesses"]
    return picture._replace(shapes=[*washes, *bars, *texts]).over(
        _of_access(accesses[access]) if accesses else None
    )


def _of_access(access: Json) -> Picture:
    words = f"{access['kind']} by {access['who']}: {access['cost']} {access['unit']}, ideal {access['ideal']}"
    shapes, bottom = [], 0
    for at, line in enumerate(access.get("lines", ())):
        x, y = 12 + at % 4 * 226, at // 4 * 38
        shapes.append(_text(x, y + 12, line["label"][-28:]))
        for left, sector in zip(range(x, x + 208, 52), line["sectors"], strict=True):
            shapes.append(_box(left, y + 16, 48, 16, "#ffb59a" if sector else "#f5f6f8"))
            for piece in sector["pieces"] if sector else ():
                shapes.append(
                    _box(
                        left + round(48 * piece["left"]), y + 16, round(48 * piece["width"]), 16, palette()[0]
                    )
                )
        bottom = y + 38
    if "phases" in access:
        phase = max(access["phases"], key=lambda each: each["ways"])
        words += f". Lanes {phase['lanes']}, by bank:"
        across, bottom = (WIDTH - 24) // len(phase["banks"]), 14 * (phase["ways"] + 1)
        for bank, held in enumerate(phase["banks"]):
            x = 12 + bank * across
            shapes += [_text(x, 11, str(bank))] if across > 20 or bank % 4 == 0 else []
            for y, (_, lanes) in zip(range(14, bottom, 14), held, strict=False):
                shapes += [_box(x, y, across - 1, 13, _shade(bank // 4)), _text(x, y + 11, str(lanes[0]))]
    return of_text("", words).over(Picture("", [], shapes, bottom))


def of_timeline(scene: Json) -> Picture:
    """The warps' columns, shrunk if they are too wide."""
    washes = {"access": WASHES["-"], "waiting": "#ffe58a", "idle": "#fff", "gap": "#fff"}
    shapes = []
    for column in scene["columns"]:
        shapes += [_text(column["x"], -6, column["name"]), _box(column["x"], 0, 1, scene["height"], "#ccc")]
    for link in scene["links"]:
        stroke = '"#b23c0b" stroke-dasharray="5 3"' if link["kind"] == "race" else '"#2456d6"'
        shapes.append(f'<path d="{link["path"]}" fill="none" stroke={stroke}/>')
    for box in scene["boxes"]:
        shapes.append(
            _box(box["x"], box["y"], box["width"], box["height"], washes.get(box["kind"], WASHES[">"]))
        )
        middle, top = box["x"] + box["width"] // 2, box["y"] + 28 - 7 * len(box["texts"])
        shapes += [_text(middle, top + 14 * at, text) for at, text in enumerate(box["texts"])]
    size = f'viewBox="0 -20 {scene["width"]} {scene["height"] + 20}"'
    return of_graph(f'<svg {size}><g text-anchor="middle">{"".join(shapes)}</g></svg>')


def of_layouts(title: str, words: str, shown: Json, colour: str | None = None) -> Picture:
    """A layout, the buffer of an access to banks, or the two sides of a conversion."""
    colour, grids = coloured(shown, colour)
    shape = layouts_in(shown)[0]["shape"]
    corner = max(shape, default=1) > CELLS_ACROSS and len(shape) > 1
    heading = of_text(title, f"{words}\nColoured by {colour}.{' This is the top left corner.' * corner}")
    room = (WIDTH - 12) // len(grids)
    shapes, height = list(heading.shapes), 0
    for at, grid in enumerate(grids):
        size = max(4, min(24, (room - 12) // len(grid[0]), 384 // len(grid)))
        shapes += [
            f'<g transform="translate({12 + at * room} {heading.height + 8})">',
            *_cells(grid, size),
            "</g>",
        ]
        height = max(height, size * len(grid))
    keys = sorted({(cell.category, cell.key) for grid in grids for row in grid for cell in row})
    across = 30 + 8 * max(len(key) for _, key in keys)
    bottom = y = heading.height + height + 16
    for at, (category, key) in enumerate(keys if len(keys) <= MOST_KEYS else ()):
        row, column = divmod(at, (WIDTH - 12) // across)
        x, y = 12 + column * across, bottom + row * LINE
        shapes += [_box(x, y, 11, 11, _shade(category)), _text(x + 16, y + 10, key)]
    return heading._replace(shapes=shapes, height=y + LINE)


def _shade(category: int) -> str:
    return shades()[category % len(shades())]


def _cells(grid: list[list[Cell]], size: int) -> Iterator[str]:
    """A box for each block of equal cells, labelled where there is room."""
    down = next((row for row in range(len(grid)) if grid[row] != grid[0]), len(grid))
    across = next((column for column, cell in enumerate(grid[0]) if cell != grid[0][0]), len(grid[0]))
    down, across = down & -down, across & -across
    width, height = across * size, down * size
    boxes: dict[str, str] = defaultdict(str)
    labels = []
    for row in range(0, len(grid), down):
        for column in range(0, len(grid[0]), across):
            (category, _, label), x, y = grid[row][column], column * size, row * size
            boxes[_shade(category)] += f"M{x} {y}h{width}v{height}h-{width}z"
            if height >= 12 and width >= 7 * len(label) + 2:
                labels.append(_text(x + width // 2, y + height // 2 + 4, label))
    for fill, outline in boxes.items():
        yield f'<path d="{outline}" fill="{fill}" stroke="#fff" stroke-width=".5"/>'
    yield f'<g text-anchor="middle" font-size="11">{"".join(labels)}</g>'


def _box(x: int, y: int, width: int, height: int, fill: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>'


def _text(x: int, y: int, text: str) -> str:
    return f'<text x="{x}" y="{y}">{escape(_NOT_IN_XML.sub("?", text))}</text>'
