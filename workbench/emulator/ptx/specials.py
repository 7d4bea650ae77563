"""The special registers. Each CTA of a cluster is a program, and the GPU has one multiprocessor."""

from __future__ import annotations

import math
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


def _in_clusters(array: str, axis: int, b: Coroutine) -> Reg:
    size = b.plan.cluster[axis]
    return b.binary("udiv", _of_grid(array, axis, b), b.i32(size)) if size > 1 else _of_grid(array, axis, b)


def _within_cluster(axis: int, b: Coroutine) -> Reg:
    size = b.plan.cluster[axis]
    return b.binary("urem", _of_grid("program_ids", axis, b), b.i32(size)) if size > 1 else b.i32(0)


def _rank(b: Coroutine) -> Reg:
    x, y, z = (_within_cluster(axis, b) for axis in range(3))
    return b.add(x, b.mul(b.add(y, b.mul(z, b.plan.cluster[1])), b.plan.cluster[0]))


def cluster_number(b: Coroutine) -> Reg:
    number = b.const(0, "i64")
    for axis in 2, 1, 0:
        count, position = (b.resize(_in_clusters(array, axis, b), "i64") for array in ("grid", "program_ids"))
        number = b.add(b.mul(number, count), position)
    return number


def _lanes_below(b: Coroutine, extra: int) -> Reg:
    return b.sub(b.shl(b.i32(1 + extra), b.lane), 1)


def _time(b: Coroutine) -> Reg:
    with b.aside():
        return b.call("llvm.readcyclecounter", (), "i64")


_ZEROS, _ONES = "tid.y tid.z smid gridid", "ntid.y ntid.z nsmid"
_BY_AXIS: dict[str, Callable[[int, Coroutine], Reg]] = {
    "ctaid": partial(_of_grid, "program_ids"),
    "nctaid": partial(_of_grid, "grid"),
    "clusterid": partial(_in_clusters, "program_ids"),
    "nclusterid": partial(_in_clusters, "grid"),
    "cluster_ctaid": _within_cluster,
    "cluster_nctaid": lambda axis, b: b.i32(b.plan.cluster[axis]),
}
SPECIALS: dict[str, Callable[[Coroutine], Reg]] = {
    "WARP_SZ": partial(_constant, 32),
    "%tid.x": lambda b: b.number,
    "%ntid.x": lambda b: b.i32(b.signature.threads),
    "%cluster_ctarank": _rank,
    "%cluster_nctarank": lambda b: b.i32(math.prod(b.plan.cluster)),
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
        f"%{name}.{letter}": partial(read, axis)
        for name, read in _BY_AXIS.items()
        for axis, letter in enumerate("xyz")
    },
}
