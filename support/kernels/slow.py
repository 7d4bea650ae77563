"""Twenty kernels that are slow on purpose, each beside itself after the edit that its first finding gives."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from support.kernels.case import Case, Launch
from support.kernels.launches import element_type
from support.kernels.table import types_of

STEPS = 24
#: Elements, or a matrix's side: for counting on the CPU, and for timing on a GPU.
_ELEMENTS, _SIDES = (1 << 15, 1 << 25), (512, 4096)


class Slow(NamedTuple):
    case: Case
    mended: Case
    #: The kind of its first finding, and some words of that finding's edit.
    kind: str
    edit: str
    timed_size: int


def _numbers(case: Case, rng: Generator, count: int, name: str = "x") -> np.ndarray:
    """Small integers, whose sums are exact."""
    return rng.integers(-2, 3, count, np.int8).astype(element_type(case, name))


def _odd(case: Case, name: str, number: int) -> int:
    """Triton sees whether an argument is a multiple of 16."""
    return number if case.signature.get(name, "").endswith(":16") else number + 3


def _launch(grid: int, x: np.ndarray, expected: Any, size: int, *rest: tuple[str, Any]) -> Launch:
    arguments = {"x": x, "out": np.zeros(size, x.dtype), **dict(rest)}
    return Launch((grid,), arguments, lambda: {"out": expected().reshape(-1)}, 1e-5)


def _stream(case: Case, rng: Generator, size: int) -> Launch:
    block, name = case.constants["BLOCK"], case.function
    grid, x = size // block, _numbers(case, rng, size)
    if name == "copy":
        n = _odd(case, "n", size - 16)
        return _launch(grid, x, lambda: x[:n], n, ("n", n))
    if name == "copy_rows":
        stride = _odd(case, "stride", block + 16)
        rows = _numbers(case, rng, grid * stride)
        return _launch(grid, rows, lambda: rows.reshape(grid, -1)[:, :block], size, ("stride", stride))
    if name == "copy_ring":
        n = _odd(case, "n", size - 64)
        return _launch(grid, x, lambda: np.resize(x[:n], size), size, ("n", n))
    if name == "copy_pages":
        return _launch(grid, x, lambda: x, size, ("starts", rng.permutation(grid).astype(np.int32) * block))
    if name == "first_field":
        records = _numbers(case, rng, size * case.constants["FIELDS"])
        return _launch(grid, records, lambda: records[:: case.constants["FIELDS"]], size)
    if name == "repeat_four_times":
        return _launch(grid, x, lambda: np.repeat(x, 4), 4 * size)
    if name == "centre_rows":
        return _launch(grid, x, lambda: x.reshape(grid, -1) - x.reshape(grid, -1).max(1)[:, None], size)
    if name.startswith("iterate"):
        return _launch(grid, x, lambda: np.sqrt(2 + (x * x - 2) / 2**STEPS), size, ("steps", STEPS))
    return _launch(grid, x, lambda: x, size)


def _tiles(case: Case, rng: Generator, size: int) -> Launch:
    x, known = _numbers(case, rng, size), case.constants
    if side := known.get("SIDE"):
        return _launch(size // side**2, x, lambda: x.reshape(-1, side, side).swapaxes(1, 2), size)
    if rows := known.get("ROWS"):
        across = size // rows
        sums = x.reshape(rows, -1).sum
        return _launch(across // known["ACROSS"], x, lambda: sums(0), across, ("columns", across))
    rows = size // known["COLUMNS"]
    return _launch(rows // known["DOWN"], x, lambda: x.reshape(rows, -1).T, size, ("rows", rows))


def _product(case: Case, rng: Generator, n: int) -> Launch:
    k = _odd(case, "k", n)
    a, b = _numbers(case, rng, n * k, "a").reshape(n, k), _numbers(case, rng, n * n, "b").reshape(n, n)
    return Launch(
        (n // case.constants["BM"], n // case.constants["BN"]),
        {"a": a, "b": b, "c": np.zeros_like(b), "n": n, "k": k},
        lambda: {"c": a[:, :n].astype(np.float32) @ b.astype(np.float32)},
    )


SLOW: dict[str, Slow] = {}


def _slow(name: str, function: str, types: str, known: dict[str, Any], finding: str, **edits: Any) -> None:
    """Each edit is a pair of values for a constant or an option, or else an argument's new type."""
    maker = _product if function == "product" else _stream if "BLOCK" in known | edits else _tiles
    small, large = _SIDES if function == "product" else _ELEMENTS
    plain = Case(name, f"slow.{function}", types_of(types), maker, small, known)

    def version(side: int) -> Case:
        chosen = {key: edit[side] for key, edit in edits.items() if isinstance(edit, tuple)}
        options = {key: chosen.pop(key) for key in ("num_warps", "num_stages") if key in chosen}
        retyped = {key: edit for key, edit in edits.items() if side and isinstance(edit, str)}
        own = f"slow_{name}{'_mended' * side}"
        return replace(
            plain, name=own, signature=plain.signature | retyped, constants=known | chosen, **options
        )

    kind, _, edit = finding.partition(": ")
    SLOW[name] = Slow(version(0), version(1), kind, edit, large)


_BYTES, _HALVES, _FLOATS = (f"x,out=*{element}:16" for element in ("i8", "fp16", "fp32"))
_MATRICES, _BLOCK, _MENDED = "a,b,c=*fp16:16 n,k=i32:16", {"BLOCK": 2048}, (False, True)
_TILE = {"BM": 128, "BN": 128, "BK": 64, "LOOP": "for"}

_slow("odd_length", "copy", f"{_BYTES} n=i32", _BLOCK, "narrow: `n`", n="i32:16")
_slow("odd_pointer", "copy", "x=*i8 out=*i8:16 n=i32:16", _BLOCK, "narrow: `x`", x="*i8:16")
_slow("odd_stride", "copy_rows", f"{_HALVES} stride=i32", _BLOCK, "narrow: `stride`", stride="i32:16")
_slow("odd_ring", "copy_ring", f"{_HALVES} n=i32", _BLOCK, "narrow: `n`", n="i32:16")
_slow("masked_index", "copy_masked_index", _BYTES, _BLOCK, "narrow: tl.max_contiguous", MENDED=_MENDED)
_slow("pages", "copy_pages", f"{_BYTES} starts=*i32:16", _BLOCK, "narrow: tl.multiple_of", MENDED=_MENDED)
_slow(
    "column", "column_sums", f"{_FLOATS} columns=i32:16", {"ROWS": 256}, "uncoalesced: tile", ACROSS=(1, 32)
)
_slow(
    "turned", "rows_to_columns", f"{_FLOATS} rows=i32:16", {"COLUMNS": 256}, "uncoalesced: tile", DOWN=(1, 32)
)
_slow("field", "first_field", _FLOATS, {"BLOCK": 1024}, "uncoalesced: own array", FIELDS=(8, 1))
_slow("fields", "repeat_four_times", _FLOATS, {"BLOCK": 512}, "uncoalesced: tile", MENDED=_MENDED)
_slow("while", "product", _MATRICES, _TILE, "unpipelined: range", LOOP=("while", "for"))
_slow("branch", "product", _MATRICES, _TILE, "unpipelined: out of the `if`", LOOP=("if", "for"))
_slow("one_stage", "product", _MATRICES, _TILE, "unpipelined: num_stages=3", num_stages=(1, 3))
_slow("odd_depth", "product", f"{_MATRICES} k=i32", _TILE, "narrow: `k`", k="i32:16")
_slow("large_tile", "product", _MATRICES, _TILE | {"BM": 256}, "spills: num_warps=8", num_warps=(4, 8))
_slow("long_row", "centre_rows", _FLOATS, {"BLOCK": 16384}, "spills: num_warps=4", num_warps=(1, 4))
_slow(
    "many_stages",
    "product",
    _MATRICES,
    _TILE | {"BM": 64, "BN": 64, "BK": 32},
    "occupancy: num_stages=3",
    num_stages=(16, 3),
)
_slow(
    "small_block",
    "iterate",
    f"{_FLOATS} steps=i32",
    {"BLOCK": 64},
    "replicated: num_warps=2",
    num_warps=(8, 2),
)
_slow(
    "unswizzled",
    "turn_tiles",
    _FLOATS,
    {"SIDE": 32, "VEC": 1, "PER_PHASE": 1},
    "bank conflicts: vec = 1, perPhase = 1, maxPhase = 32",
    PHASES=(1, 32),
)
_slow(
    "two_layouts",
    "iterate_in_two_layouts",
    f"{_FLOATS} steps=i32",
    {"BLOCK": 1024},
    "conversion: one layout",
    MENDED=_MENDED,
)
