"""The ballot histogram at work. Every number is recorded from the lowered code, run on the CPU."""

from __future__ import annotations

import random
import re
from functools import lru_cache
from typing import TYPE_CHECKING, cast

import workbench
from workbench.errors import Error
from workbench.ir.graph import Op
from workbench.ir.types import TensorType
from workbench.layouts import Blocked
from workbench.widgets.questions import Json, topic

if TYPE_CHECKING:
    from workbench.targets.kernel import Kernel

BINS = tuple(1 << bits for bits in range(1, 11))
LANES, WARPS = (32, 64), (1, 2, 4, 8, 16)
MOST_VALUES = 4096
_NUMBER = re.compile(r"-?\d{1,10}")

_KERNEL = """
#layout = {layout}
!values = tensor<{size}xi32, #layout>
!pointers = tensor<{size}x!tt.ptr<i32>, #layout>
!counts = tensor<{bins}xi32, #layout>
!places = tensor<{bins}x!tt.ptr<i32>, #layout>
module attributes {{"ttg.num-warps" = {warps} : i32, "ttg.threads-per-warp" = {lanes} : i32}} {{
  tt.func public @count(%x: !tt.ptr<i32>, %out: !tt.ptr<i32>, %n: i32) {{
    %index = tt.make_range {{start = 0 : i32, end = {size} : i32}} : !values
    %end = tt.splat %n : i32 -> !values
    %given = arith.cmpi slt, %index, %end : !values
    %first = tt.splat %x : !tt.ptr<i32> -> !pointers
    %pointers = tt.addptr %first, %index : !pointers, !values
    %values = tt.load %pointers, %given : !pointers
    %counts = tt.histogram %values, %given : !values -> !counts
    %bin = tt.make_range {{start = 0 : i32, end = {bins} : i32}} : !counts
    %start = tt.splat %out : !tt.ptr<i32> -> !places
    %places = tt.addptr %start, %bin : !places, !counts
    tt.store %places, %counts : !places
    tt.return
  }}
}}
"""


class Histograms:
    @topic
    def histogram(self, typed: str, bins: int, lanes: int, warps: int) -> Json:
        """Values go to the lanes of one warp, then of the next; when all are full, a new round begins."""
        import numpy as np

        _check(bins, lanes, warps)
        values = read_values(typed)
        rounds = max(1, -(-len(values) // (lanes * warps)))
        kernel = _kernel(lanes * warps << (rounds - 1).bit_length(), bins, lanes, warps)
        counts = np.zeros(bins, np.int32)
        kernel[1](np.array([*values, 0], np.int32), counts, len(values))
        working = kernel.working()
        # The script's numbers are exact only up to 2^53, so words of 64 bits go as hexadecimal.
        in_hex = np.vectorize(lambda word: f"{word:0{lanes // 4}x}")
        return {
            "values": values,
            "ballots": [in_hex(words[:, 0]).tolist() for words in working["ballots"][:rounds]],
            "masks": [in_hex(words).tolist() for words in working["masks"][:rounds]],
            "popcounts": [numbers.tolist() for numbers in working["popcounts"][:rounds]],
            "warpCounts": working["warp-counts"][0].tolist(),
            "counts": counts.tolist(),
            "lanes": lanes,
        }


def read_values(typed: str) -> list[int]:
    words = re.findall(r"[^\s,;\[\]()]+", typed)
    if len(words) > MOST_VALUES:
        raise Error(f"there are {len(words):,} values, and this view takes at most {MOST_VALUES:,}")
    for number, word in enumerate(words, 1):
        if not _NUMBER.fullmatch(word) or not -(2**31) <= int(word) < 2**31:
            raise Error(f"value {number} is {word[:20]!r}, which is not a 32-bit whole number")
    return list(map(int, words))


@lru_cache(maxsize=8)
def _kernel(size: int, bins: int, lanes: int, warps: int) -> Kernel:
    layout = Blocked((1,), (lanes,), (warps,), (0,))
    text = _KERNEL.format(layout=layout, size=size, bins=bins, lanes=lanes, warps=warps)
    return workbench.compile(workbench.parse(text), "cpu", histogram="ballots")


def form(typed: str | None = None, bins: int = 8, lanes: int = 32, warps: int = 2) -> Json:
    """What the view's fields start with, and what they offer."""
    _check(bins, lanes, warps)
    if typed is None:
        # Six short of full, so that some lanes have nothing to count.
        typed = " ".join(map(str, random.Random(4).choices(range(bins), k=lanes * warps - 6)))
    choices = {"bins": BINS, "lanes": LANES, "warps": WARPS}
    return {"typed": typed, "bins": bins, "lanes": lanes, "warps": warps, "choices": choices}


def form_for(histogram: Op) -> Json:
    """The form with a kernel's own sizes, or with the nearest that the view has and a note that says so."""
    graph = histogram.graph
    own = (cast(TensorType, histogram.result.type).shape[0], graph.warp_size, graph.num_warps)
    nearest = tuple(
        min(allowed, key=lambda each: abs(each - size))
        for size, allowed in zip(own, (BINS, LANES, WARPS), strict=True)
    )
    note = "The kernel has {:,} bins, {} lanes and {} warps. These are the nearest.".format(*own)
    return form(None, *nearest) | {"note": note if nearest != own else ""}


def _check(bins: int, lanes: int, warps: int) -> None:
    for name, number, allowed in (("bins", bins, BINS), ("lanes", lanes, LANES), ("warps", warps, WARPS)):
        if number not in allowed:
            raise Error(f"{name} is one of {', '.join(map(str, allowed))}, not {number!r}")
