"""Emulates the tensor data mover (TDM) of gfx1250: the threads share a tile out, and copy it at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.ir.graph import Op, Value
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.descriptors import Descriptor, shared_out
from workbench.passes.lowering.memory.shared import buffer_of
from workbench.passes.lowering.target import Hints
from workbench.passes.plans.registers import register_type

#: A bit of a descriptor's last register, beside the one for its padding.
_SWITCHED_OFF = 2


@lowers("amdg.update_tensor_descriptor")
def update_descriptor(cx: Lowering, op: Op) -> None:
    """The address moves to the tile. The bounds, which count from there, change only if the op says so."""
    b, source = cx.b, op.operand("desc")
    old = Descriptor.of(source, cx[source])
    address, bounds, flags = old.address, list(old.shape), old.flags
    if offsets := [cx.scalar(value) for value in op.operand_group("add_offsets")]:
        address = old.locate(cx, offsets)[0]
        if "clamp_bounds" in op.attrs:
            bounds = [
                b.select(b.compare("slt", offset, bound), b.sub(bound, offset), b.i32(0))
                for bound, offset in zip(bounds, offsets, strict=True)
            ]
    bounds = [cx.scalar(value) for value in op.operand_group("set_bounds")] or bounds
    if predicate := op.optional_operand("pred"):
        off = b.select(b.compare("eq", cx.scalar(predicate), 0), b.i32(_SWITCHED_OFF), b.i32(0))
        flags = b.or_(b.and_(flags, ~_SWITCHED_OFF), off)
    cx[op.result] = [address, *bounds, *old.strides, flags]


@contextmanager
def _tile(
    cx: Lowering, op: Op, predicate: Value | None
) -> Iterator[tuple[Descriptor, ThreadLayout, list[tuple[Reg, Reg | None]]]]:
    """Under the copy's predicate: each register's address, and whether it is inside the tensor."""
    b, source = cx.b, op.operand("desc")
    if op.optional_operand("barrier"):
        raise op.error("signals an mbarrier, and AMD's mbarriers cannot be lowered")
    descriptor = Descriptor.of(source, cx[source])
    layout = shared_out(cx, descriptor.block.shape)
    starts = [cx.scalar(value) for value in op.operand_group("indices")] or [b.i32(0)] * len(layout.shape)
    along = ([b.add(start, at) for at in cx.coordinates(layout, dim)] for dim, start in enumerate(starts))
    places = [descriptor.locate(cx, coordinates) for coordinates in zip(*along, strict=True)]
    wanted = b.compare("ne", cx.scalar(predicate), 0) if predicate else None
    with b.when(b.all_of(b.not_(b.any_bits(descriptor.flags, _SWITCHED_OFF)), wanted)):
        yield descriptor, layout, places
    cx.bind(op.results, [[] for _ in op.results])


@lowers("amdg.async_tdm_copy_global_to_local")
def load_tile(cx: Lowering, op: Op) -> None:
    """Each element is loaded if it lies inside the descriptor's bounds, and is the padding if not."""
    view = op.operand("result")
    with _tile(cx, op, op.optional_operand("pred")) as (descriptor, layout, places):
        padding = [descriptor.padding(cx)]
        values = [
            cx.target.load_global(cx.b, address, padding, inside, Hints())[0] for address, inside in places
        ]
        buffer_of(cx, view).store(layout, values)


@lowers("amdg.async_tdm_copy_local_to_global")
def store_tile(cx: Lowering, op: Op) -> None:
    """Each element is stored if it lies inside the descriptor's bounds."""
    view = op.operand("src")
    with _tile(cx, op, None) as (_, layout, places):
        values = buffer_of(cx, view).load(layout, register_type(view.type))
        for (address, inside), value in zip(places, values, strict=True):
            cx.target.store_global(cx.b, address, [value], cx.b.all_of(inside, cx.owns(layout)), Hints())


@lowers("amdg.async_tdm_wait", "amdg.async_tdm_intrinsic_wait")
def wait(cx: Lowering, op: Op) -> None:
    """Every tile was copied where its op stood, so none is in flight."""
    cx[op.result] = []
