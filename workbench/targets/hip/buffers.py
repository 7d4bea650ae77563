"""Buffer instructions: a scalar descriptor and a 32-bit offset a lane, with no branch for a mask.

The hardware checks each offset against the descriptor's size. Past it a load gives zeros and a store is
dropped, so a masked lane is given an offset that is out of range.
"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Op
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.passes.lowering.memory.global_memory import accesses, hints_of, masked_values
from workbench.passes.lowering.target import bundle, bundle_type, unbundle
from workbench.passes.plans.registers import element_size, register_type
from workbench.targets.hip.intrinsics import overloaded

RULES: dict[str, Rule] = {}

_OUT_OF_RANGE = 1 << 31
_SIZE = _OUT_OF_RANGE - 1
#: The descriptor's last word. Raw accesses ignore the format, but it must not be zero.
_FORMAT = 7 << 12 | 4 << 15
#: RDNA also has a bit that must be set, and a choice of range checks: 3 compares the offset with the size.
_RDNA_FORMAT = _FORMAT | 1 << 24 | 3 << 28


def descriptor(b: Builder, base: Reg, wave_size: int) -> Reg:
    format_ = b.i32(_FORMAT if wave_size == 64 else _RDNA_FORMAT)
    fields = [b.pointer(base, 1), b.const(0, "i16"), b.const(_SIZE, "i64"), format_]
    return b.call("llvm.amdgcn.make.buffer.rsrc.p8.p1", fields, "!llvm.ptr<8>", pure=True)


def checked(b: Builder, offset: Reg, mask: Reg | None) -> Reg:
    return b.select(mask, offset, b.i32(_OUT_OF_RANGE)) if mask else offset


def _accesses(cx: Lowering, op: Op, owner: Reg | None) -> Iterator[tuple[list[int], Reg | None, list[Reg]]]:
    """The registers and the mask of each access, and the operands that say where it goes."""
    b, pointer, offsets = cx.b, op.operand("ptr"), op.operand("offsets")
    resource, size = descriptor(b, cx.scalar(pointer), cx.warp_size), element_size(pointer.type)
    gpu = cx.target.gpu
    cache = b.i32((gpu.load_bits if op.results else gpu.store_bits).get(hints_of(op).cache, 0))
    for registers, _, mask in accesses(cx, pointer, op.optional_operand("mask"), offsets):
        offset = checked(b, b.mul(cx[offsets][registers[0]], size), b.all_of(mask, owner))
        yield registers, mask, [resource, offset, b.i32(0), cache]


@lowers("amdg.buffer_load", table=RULES)
def buffer_load(cx: Lowering, op: Op) -> None:
    b, layout, type_ = cx.b, cx.layout(op.result), register_type(op.result.type)
    other = masked_values(cx, op.optional_operand("other"), layout, type_)
    loaded: dict[int, Reg] = {}
    for registers, mask, where in _accesses(cx, op, None):
        whole, fallback = bundle_type(other[0].type, len(registers)), [other[at] for at in registers]
        words = b.call(overloaded("raw.ptr.buffer.load", whole), where, whole)
        if mask and any(value.const != 0 for value in fallback):
            words = b.select(mask, words, bundle(b, fallback))
        loaded.update(zip(registers, cx.from_memory(unbundle(b, words, other[0].type), type_), strict=True))
    cx[op.result] = layout.with_copies(loaded)


@lowers("amdg.buffer_store", table=RULES)
def buffer_store(cx: Lowering, op: Op) -> None:
    stored = op.operand("value")
    values = cx.to_memory(cx[stored])
    for registers, _, where in _accesses(cx, op, cx.owns(cx.layout(stored))):
        words = bundle(cx.b, [values[at] for at in registers])
        cx.b.call(overloaded("raw.ptr.buffer.store", words.type), [words, *where])
