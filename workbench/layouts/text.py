"""Layouts as plain text: a summary with the bases, and a grid with each element's holders."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from workbench.layouts.encodings import PaddedShared
from workbench.layouts.gf2 import all_sums, log2
from workbench.layouts.meaning import shape_text

if TYPE_CHECKING:
    from workbench.layouts.layout import Layout

_MOST_CELLS = 1 << 16
_LONGEST_ROW = 256


def describe(layout: Layout) -> str:
    held = "once" if layout.copies == 1 else f"{layout.copies:,} times"
    lines = [str(layout.encoding), f"shape {shape_text(layout.shape)}; each element is held {held}"]
    for name, bases in layout.bases.items():
        lines.append(f"{name:>8} x{layout.sizes[name]:<5} {bases}")
    return "\n".join(lines)


def draw(layout: Layout) -> str:
    """A row of text for each row of the tensor, with the first holder of each element."""
    linear = layout.linear
    legend, label = _labels(layout)
    steps = [list(each) for each in linear.pseudo_invert().masks.values()] or [[]]
    columns = steps[-1][: log2(_LONGEST_ROW)]
    rows = [step for each in reversed(steps[:-1]) for step in each][: log2(_MOST_CELLS) - len(columns)]
    across = all_sums(columns)
    grid = [[label(row ^ column) for column in across] for row in all_sums(rows)]

    width = max(max(map(len, row)) for row in grid)
    lines = [legend + (" (the first of its holders)" if layout.copies > 1 else "")]
    height = layout.shape[-2] if len(layout.shape) > 2 else len(grid)
    for number, row in enumerate(grid):
        if number and number % height == 0:
            lines.append("")
        lines.append(" ".join([cell.rjust(width) for cell in row]))
    if len(rows) + len(columns) < linear.output_bits:
        lines.append(f"Only the first {len(grid):,} rows and {len(across):,} columns are drawn.")
    return "\n".join(lines)


def _labels(layout: Layout) -> tuple[str, Callable[[int], str]]:
    """A legend, and the text for a holder's number."""
    sizes = layout.sizes
    first = next(iter(sizes.values()))
    per_block = 1 << sum(map(log2, sizes.values())) - log2(sizes["block"])
    padded = layout.encoding.padded if isinstance(layout.encoding, PaddedShared) else int
    legend, within = {
        "register": ("T<thread>:<register>", lambda index: f"T{index // first}:{index % first}"),
        "offset": ("<offset>", lambda index: str(padded(index))),
        "row": ("<row>:<column>", lambda index: f"{index % first}:{index // first}"),
    }[next(iter(sizes))]
    if sizes["block"] == 1:
        return f"{legend} of each element", within
    return (
        f"B<block>:{legend} of each element",
        lambda index: f"B{index // per_block}:{within(index % per_block)}",
    )
