"""The choices for an operand on its way to shared memory: its load's layout, and its buffer's swizzle."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

from workbench.hardware.gpus import SECTOR_BYTES
from workbench.hardware.tensor_maps import SWIZZLES
from workbench.ir.graph import Op
from workbench.ir.types import MemDescType, TensorType, bit_width, memdesc
from workbench.layouts import Blocked, NvmmaShared
from workbench.layouts.meaning import shape_text
from workbench.passes.layout.anchors import Program
from workbench.passes.layout.costs import Addresses, access_cost, storing_cost, total
from workbench.passes.layout.links import tensor_of
from workbench.passes.layout.pricing import Prices
from workbench.passes.layout.weighing import Choice, Option
from workbench.passes.plans.async_copies import ASYNC_COPY_BITS
from workbench.passes.step import Step

_SIZES = (1, 2, 4, 8, 16, 32)
#: The steps show this many of the layouts that were tried, and the coalesced one.
_SHOWN = 5


def weigh_turning(load: Op, prices: Prices) -> Iterator[Step]:
    """Tensor cores read operands of 8 and 32 bits only along k, and global memory may have them across.

    Then a thread that holds one row stores element by element, and into few banks. One that holds several can
    store vectors, but its loads are narrower or scattered.
    """
    if load.name != "tt.load" or [user.name for user in load.result.users] != ["ttg.local_alloc"]:
        return
    own, buffer = prices.coalesced[load], _buffer(load.result.users[0]).encoding
    if not isinstance(buffer, NvmmaShared) or buffer.transposed != bool(own.encoding.order[0]):
        return
    is_copied = load in prices.copied and bit_width(load.result.type) >= ASYNC_COPY_BITS
    options = _turnings(own.addresses, own.encoding, buffer, prices.program, is_copied)
    if len(options) > 1:
        runs = prices.runs[load.block]
        choice = Choice(
            "turning", [load], load.results, [each._replace(cost=each.cost.times(runs)) for each in options]
        )
        yield from choice.steps()
        best = options[choice.winner].encoding
        assert isinstance(best, Blocked)
        why = "It takes the fewest cycles from global to shared memory, where its elements lie the other way."
        prices.coalesced[load] = own._replace(encoding=best, why=why)


@lru_cache(maxsize=256)
def _turnings(
    addresses: Addresses, usual: Blocked, buffer: NvmmaShared, program: Program, is_copied: bool
) -> list[Option]:
    """If it `is_copied`, each element has an async copy of its own, and only the lanes' shape matters."""
    tensor, (along, across), found = addresses.tensor, usual.order, [usual]
    if is_copied:
        addresses = addresses._replace(width=1)
    for width, rows, lanes in product(*[_SIZES[:1] if is_copied else _SIZES] * 2, _SIZES):
        row_warps = min(program.num_warps, tensor.shape[along] // (width * lanes))
        fills_sectors = width * lanes * bit_width(tensor) >= 8 * SECTOR_BYTES
        if width > usual.size_per_thread[along] or not fills_sectors or not row_warps:
            continue
        counts = (
            (width, rows),
            (lanes, program.warp_size // lanes),
            (row_warps, program.num_warps // row_warps),
        )
        if rows * counts[1][1] * counts[2][1] <= tensor.shape[across]:  # Otherwise threads would hold copies.
            per_thread, per_warp, warps = (each[::-1] if along else each for each in counts)
            found.append(Blocked(per_thread, per_warp, warps, usual.order))

    def option(encoding: Blocked) -> Option:
        cost = total([access_cost(addresses, encoding), storing_cost(tensor, encoding, buffer, program.gpu)])
        tile, lanes = map(shape_text, (encoding.size_per_thread, encoding.threads_per_warp))
        return Option(f"Giving {tile} elements to each of {lanes} lanes", encoding, cost)

    first, *others = map(option, dict.fromkeys(found))
    return [first, *sorted(others, key=lambda each: each.cost.cycles)[:_SHOWN]]


def weigh_swizzle(alloc: Op, prices: Prices) -> Iterator[Step]:
    """Tensor cores read every swizzle alike, so the threads' stores decide. TMA keeps the widest."""
    source, widest = alloc.operands[0], _buffer(alloc).encoding
    if not isinstance(widest, NvmmaShared) or len(source.users) > 1:
        return
    if source.defining_op and source.defining_op.name == "tt.descriptor_load":
        return
    options = _swizzles(tensor_of(source), widest, prices.program, prices.runs[alloc.block])
    if len(options) > 1:
        choice = Choice("swizzle", [alloc], alloc.results, options)
        best = options[choice.winner].encoding
        assert isinstance(best, NvmmaShared)
        views = [user for user in alloc.result.users if user.name == "ttg.memdesc_trans"]
        for op in (alloc, *views) if best != widest else ():
            old = _buffer(op)
            encoding = replace(best, transposed=best.transposed != (op is not alloc))
            op.result.set_type(memdesc(old.shape, old.element, encoding))
        yield from choice.steps()


@lru_cache(maxsize=256)
def _swizzles(tensor: TensorType, widest: NvmmaShared, program: Program, runs: int) -> list[Option]:
    assert tensor.encoding
    options = []
    for width in sorted(SWIZZLES, reverse=True):
        if 0 < width <= widest.swizzling_byte_width:
            buffer = replace(widest, swizzling_byte_width=width)
            cost = storing_cost(tensor, tensor.encoding, buffer, program.gpu).times(runs)
            options.append(Option(f"Storing it with a swizzle of {width} bytes", buffer, cost))
    return options


def _buffer(op: Op) -> MemDescType:
    assert isinstance(op.result.type, MemDescType)
    return op.result.type
