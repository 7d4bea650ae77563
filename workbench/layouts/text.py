"""Layouts as plain text: a summary with the bases, and a grid with each element's owners."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from workbench.layouts.encodings import PaddedShared
from workbench.layouts.gf2 import all_sums, log2
from workbench.layouts.meaning import shape_text

if TYPE_CHECKING:
    from workbench.layouts.layout import Layout

_MOST_CELLS = 1 << 16
_LONGEST_ROW = 256
_LEGENDS = {"register": "T<thread>:<register>", "offset": "<offset>", "row": "<row>:<column>"}


def describe(layout: Layout) -> str:
    held = "once" if layout.copies == 1 else f"{layout.copies:,} times"
    lines = [str(layout.encoding), f"shape {shape_text(layout.shape)}; each element is held {held}"]
    for name, bases in layout.bases.items():
        lines.append(f"{name:>8} x{layout.sizes[name]:<5} {bases}")
    return "\n".join(lines)


def draw(layout: Layout) -> str:
    """A row of text for each row of the tensor, with the first owner of each element."""
    linear = layout.linear
    steps = [list(each) for each in linear.pseudo_invert().masks.values()] or [[]]
    too_large = linear.output_bits > log2(_MOST_CELLS)
    columns = steps[-1][: log2(_LONGEST_ROW) if too_large else None]
    rows = [step for each in reversed(steps[:-1]) for step in each][: log2(_MOST_CELLS) - len(columns)]
    across = all_sums(columns)
    grid = [_labels(layout, [row ^ column for column in across]) for row in all_sums(rows)]

    width = max(max(map(len, row)) for row in grid)
    legend = ("B<block>:" if linear.masks["block"] else "") + _LEGENDS[next(iter(linear.masks))]
    lines = [f"{legend} of each element" + (" (the first of its owners)" if layout.copies > 1 else "")]
    height = layout.shape[-2] if len(layout.shape) > 2 else len(grid)
    for number, row in enumerate(grid):
        if number and number % height == 0:
            lines.append("")
        lines.append(" ".join([cell.rjust(width) for cell in row]))
    if too_large:
        lines.append(f"Only the first {len(grid):,} rows and {len(across):,} columns are drawn.")
    return "\n".join(lines)


def _labels(layout: Layout, owners: list[int]) -> list[str]:
    sizes = layout.linear.inputs
    first = next(iter(sizes.values()))
    per_block = math.prod(sizes.values()) // sizes["block"]
    local = owners if sizes["block"] == 1 else [owner % per_block for owner in owners]
    if "register" in sizes:
        labels = [f"T{index // first}:{index % first}" for index in local]
    elif "row" in sizes:
        labels = [f"{index % first}:{index // first}" for index in local]
    else:
        padded = layout.encoding.padded if isinstance(layout.encoding, PaddedShared) else int
        labels = [str(padded(index)) for index in local]
    if sizes["block"] == 1:
        return labels
    return [f"B{owner // per_block}:{label}" for owner, label in zip(owners, labels, strict=True)]
