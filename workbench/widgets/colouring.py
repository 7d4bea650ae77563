"""The colour and label of each cell in a layout's still picture. They are those of the live view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.layouts.gf2 import all_sums, log2

if TYPE_CHECKING:
    from workbench.widgets.questions import Json

CELLS_ACROSS = 64
INPUTS = ("warp", "lane", "register", "block", "offset", "row", "col")
#: Sixteen bytes move together and take one colour.
_BANKS_A_COLOUR = 4
_MOVES = ((3, "stays in its thread"), (2, "moves within a warp"), (1, "crosses warps"))


class Cell(NamedTuple):
    category: int
    #: What the legend calls the category.
    key: str
    label: str


def layouts_in(shown: Json) -> list[Json]:
    return shown.get("layouts") or [shown.get("shared", shown)]


def coloured(shown: Json, wanted: str | None) -> tuple[str, list[list[list[Cell]]]]:
    """What the colours stand for, which is `wanted` if that applies, and the rows of each layout."""
    layouts = layouts_in(shown)
    bits = _bits_of(layouts[0])
    choices = ["bank"] * bool(layouts[0]["memory"]) + [name for name in INPUTS if bits.get(name)]
    if "leaves" in shown:
        choices = ["movement", *INPUTS[:3]]
    elif "shared" in shown:
        choices = ["bank"]
    colour = wanted if wanted in choices else next(iter(choices), "warp")
    assert colour
    return colour, [_rows(layout, colour, shown.get("leaves", ())) for layout in layouts]


def _bits_of(layout: Json) -> dict[str, int]:
    return {entry["name"]: len(entry["bases"]) for entry in layout["inputs"]}


def _corner(function: Sequence[Sequence[int]]) -> list[list[int]]:
    """A linear function of the element, in the top left corner of the first slice."""
    *outer, inner = function or [[]]
    across = log2(CELLS_ACROSS)
    rows, columns = all_sums((outer[-1] if outer else inner[across:])[:across]), all_sums(inner[:across])
    return [[row ^ column for column in columns] for row in rows]


def _rows(layout: Json, colour: str, leaves: Sequence[Json]) -> list[list[Cell]]:
    bits, memory = _bits_of(layout), layout["memory"]
    tests = [None if function is None else _corner(function) for function in leaves]

    def cell(owner: int, row: int, column: int) -> Cell:
        parts = dict.fromkeys(INPUTS, 0)
        for name, count in bits.items():
            owner, parts[name] = divmod(owner, 1 << count)
        parts["offset"] += sum(parts["offset"] // interval * pad for interval, pad in layout["padding"])
        thread = f"w{parts['warp']} t{parts['lane']}"
        if colour == "movement":
            return Cell(*_MOVES[sum(test is None or test[row][column] != 0 for test in tests)], thread)
        if colour == "bank":
            bank = parts["offset"] * memory["elementBytes"] // memory["bankBytes"] % memory["banks"]
            first = bank - bank % _BANKS_A_COLOUR
            return Cell(bank // _BANKS_A_COLOUR, f"banks {first}-{first + _BANKS_A_COLOUR - 1}", str(bank))
        index = parts[colour]
        return Cell(index, f"{colour} {index}", thread if colour in ("warp", "lane") else str(index))

    return [
        [cell(owner, row, column) for column, owner in enumerate(owners)]
        for row, owners in enumerate(_corner(layout["owners"]))
    ]
