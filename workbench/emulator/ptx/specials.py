"""The special registers. A cluster is one CTA, and the GPU has one multiprocessor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from workbench.emulator.coroutine import Coroutine
from workbench.passes.lowering.code import Reg


def _constant(number: int, b: Coroutine) -> Reg:
    return b.i32(number)


def _of_grid(array: str, axis: int, b: Coroutine) -> Reg:
    value = b.get_item(array, axis, "i32")
    value.may >>= 1
    return value


def _lanes_below(b: Coroutine, extra: int) -> Reg:
    return b.sub(b.shl(b.i32(1 + extra), b.lane), 1)


def _time(b: Coroutine) -> Reg:
    with b.aside():
        return b.call("llvm.readcyclecounter", (), "i64")


_ZEROS = "tid.y tid.z smid gridid cluster_ctarank cluster_ctaid.x cluster_ctaid.y cluster_ctaid.z"
_ONES = "ntid.y ntid.z nsmid cluster_nctarank cluster_nctaid.x cluster_nctaid.y cluster_nctaid.z"
_GRID = {"ctaid": "program_ids", "clusterid": "program_ids", "nctaid": "grid", "nclusterid": "grid"}
SPECIALS: dict[str, Callable[[Coroutine], Reg]] = {
    "WARP_SZ": partial(_constant, 32),
    "%tid.x": lambda b: b.number,
    "%ntid.x": lambda b: b.i32(b.signature.threads),
    "%laneid": lambda b: b.lane,
    "%warpid": lambda b: b.lshr(b.number, 5),
    "%lanemask_eq": lambda b: b.shl(b.i32(1), b.lane),
    "%lanemask_lt": lambda b: _lanes_below(b, 0),
    "%lanemask_le": lambda b: _lanes_below(b, 1),
    "%lanemask_ge": lambda b: b.not_(_lanes_below(b, 0)),
    "%lanemask_gt": lambda b: b.not_(_lanes_below(b, 1)),
    "%dynamic_smem_size": lambda b: b.i32(b.signature.shared_bytes),
    "%globaltimer_hi": lambda b: b.lshr(_time(b), 32),
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), _time),
    **{f"%{name}": partial(_constant, 0) for name in _ZEROS.split()},
    **{f"%{name}": partial(_constant, 1) for name in _ONES.split()},
    **{
        f"%{name}.{letter}": partial(_of_grid, array, axis)
        for name, array in _GRID.items()
        for axis, letter in enumerate("xyz")
    },
}
