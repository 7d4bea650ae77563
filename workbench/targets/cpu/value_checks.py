"""Checks of what an op takes for granted of its values, emitted beside the op's own code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from workbench.emulator.coroutine import coroutine
from workbench.emulator.machine import chip_memory
from workbench.emulator.machine.state import Taint
from workbench.emulator.native import WORD
from workbench.emulator.plan import Care
from workbench.ir.graph import Op, Value
from workbench.ir.ops import mask_of
from workbench.ir.types import ShapedType
from workbench.layouts.gf2 import log2
from workbench.layouts.thread_layout import keep_bits
from workbench.passes.axis.hints import Hint
from workbench.passes.axis.rules import step_of
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.plans.registers import register_type
from workbench.passes.plans.tensor_memory import in_tensor_memory
from workbench.targets.cpu.thread import lowered_thread

Check = Callable[[Lowering, Op], None]
#: By op name: what runs before the op, and after it.
BEFORE: dict[str, Check] = {}
AFTER: dict[str, Check] = {}
_EXACTLY = {"arith.addi": "add", "arith.subi": "sub", "arith.muli": "mul", "arith.shli": "shl"}
MAY_OVERFLOW = (*_EXACTLY, "arith.trunci")
#: Where a stage outside its ring is sent. The near one is past a GPU's memory, yet fits a descriptor.
_STRAY_NEAR, _STRAY_FAR, _STRAY_COLUMN = 0x3A000, 1 << 29, 1 << 15


def checks(table: dict[str, Check], *names: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        table.update(dict.fromkeys(names, check))
        return check

    return register


@checks(BEFORE, "scf.for")
def _step(cx: Lowering, op: Op) -> None:
    b, step = coroutine(cx.b), cx.scalar(op.operands[2])
    b.check(
        b.compare("eq" if op.attr("unsignedCmp") else "sle", step, 0),
        "has the step {}, which is not positive",
        step,
    )


@checks(BEFORE, "llvm.intr.assume")
def _assumption(cx: Lowering, op: Op) -> None:
    coroutine(cx.b).check(cx.b.not_(cx.scalar(op.operands[0])), "is given a false condition (tl.assume)")


@checks(BEFORE, "tt.gather", "ttg.local_gather", "ttg.local_scatter", "ttg.local_atomic_scatter_rmw")
def _indices(cx: Lowering, op: Op) -> None:
    b, axis, type_ = coroutine(cx.b), op.attr("axis"), op.operands[0].type
    assert isinstance(type_, ShapedType)
    indices, size = cx[op.operand("indices")], type_.shape[axis]
    mask = mask_of(op)
    if mask:
        indices = [
            b.select(on, index, b.const(0, index.type)) for on, index in zip(cx[mask], indices, strict=True)
        ]
    # An index of 8 or 16 bits may be unsigned, as lowering takes it to be.
    wide = [b.resize(index, "i64", is_signed=WIDTHS[index.type] >= 32) for index in dict.fromkeys(indices)]
    worst = reduce(lambda one, other: b.select(b.compare("ugt", one, other), one, other), wide)
    b.check(
        b.compare("uge", worst, size),
        f"has the index {{}}, out of range: axis {axis} has {size} elements",
        worst,
    )


@checks(AFTER, "ttg.memdesc_index")
def _stage(cx: Lowering, op: Op) -> None:
    b, ring, stage = coroutine(cx.b), op.operands[0].type, cx.scalar(op.operands[1])
    assert isinstance(ring, ShapedType)
    if b.compare("ult", stage, ring.shape[0]).const != 1:
        base, slice_offset = cx[op.result]
        fits = b.signature.shared_bytes <= _STRAY_NEAR
        stray = _STRAY_COLUMN if in_tensor_memory(ring) else _STRAY_NEAR if fits else _STRAY_FAR
        with b.aside():
            address = b.ask_number(chip_memory.stage_address, base, b.site, stage, ring.shape[0], stray)
        checked = b.resize(address, "i32")
        # Lowering reads the alignment of a view from the bits that its address may have.
        checked.may &= base.may | stray
        cx[op.result] = [checked, slice_offset]


@checks(
    AFTER,
    *(
        f"arith.{name}"
        for name in ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")
    ),
)
def _divisor(cx: Lowering, op: Op) -> None:
    zeros = [cx.b.compare("eq", divisor, 0) for divisor in cx[op.operands[1]]]
    _taint(cx, op.result, zeros, Taint.UNDEFINED, "divides by zero")


@checks(AFTER, *MAY_OVERFLOW)
def _overflow(cx: Lowering, op: Op) -> None:
    b, bits = coroutine(cx.b), WIDTHS[register_type(op.result.type)]
    if b.plan.care != Care.OVERFLOW or not 1 < bits <= 32:
        return

    def wraps_first(result: Reg, *operands: Reg) -> Reg:
        narrow, exact, *rest = (b.resize(each, "i64", is_signed=True) for each in (result, *operands))
        if rest:
            exact = b.binary(
                _EXACTLY[op.name], exact, b.and_(rest[0], 31) if op.name == "arith.shli" else rest[0]
            )
        return b.and_(b.compare("ne", exact, narrow), b.compare("eq", b.taint_of(result), 0))

    rows = list(zip(*(cx[value] for value in (op.result, *op.operands)), strict=True))
    known = {row: wraps_first(*row) for row in dict.fromkeys(rows)}
    _taint(cx, op.result, [known[row] for row in rows], Taint.OVERFLOW, f"overflows {bits} bits")


def check_hint(cx: Lowering, value: Value, hint: Hint) -> None:
    """Kernels often promise too much of the elements that they mask away, so those are only tainted."""
    b, layout, given = cx.b, cx.layout(value), cx[value]
    if given and given[0].type[0] != "i":
        given = [b.bitcast(register, f"i{WIDTHS[register.type]}") for register in given]
    promises = (
        ("max_contiguous", hint.contiguity, step_of(value.type)),
        ("max_constancy", hint.constancy, 0),
    )
    for name, runs, step in promises if given else ():
        for dim, run in ((dim, run) for dim, run in enumerate(runs) if run > 1):
            firsts, places = _firsts_of_runs(cx, value, given, dim, run), cx.coordinates(layout, dim)
            expected = (
                b.add(first, b.mul(b.resize(b.and_(place, run - 1), first.type), step))
                for first, place in zip(firsts, places, strict=True)
            )
            wrong = [b.compare("ne", *pair) for pair in zip(given, expected, strict=True)]
            _taint(cx, value, wrong, Taint.FALSE_RUN, f"breaks its promise of tl.{name}({run})")
    for dim, run, divisor in hint.multiples((1,) * len(hint.divisibility)) if given else ():
        wrong = [b.any_bits(register, divisor - 1) for register in given]
        if run > 1:
            is_first = (b.compare("eq", b.and_(place, run - 1), 0) for place in cx.coordinates(layout, dim))
            wrong = [b.and_(*pair) for pair in zip(wrong, is_first, strict=True)]
        _taint(cx, value, wrong, Taint.FALSE_MULTIPLE, f"breaks its promise of tl.multiple_of({divisor})")


def _firsts_of_runs(cx: Lowering, value: Value, given: Sequence[Reg], dim: int, run: int) -> list[Reg]:
    """For each register, the first element of its run, which any warp may hold."""
    b, layout = lowered_thread(cx.b), cx.layout(value)
    within = run - 1 << layout.shift(dim)
    others = (1 << sum(map(log2, layout.shape))) - 1 & ~within
    notes = b.reserve_notes(WORD * ((1 << others.bit_count()) + 1))
    slots = [
        b.add(b.mul(each, WORD), notes + WORD) for each in cx.indices(layout, lambda e: keep_bits(e, others))
    ]
    b.meet_partition()
    for register, slot, place in zip(given, slots, cx.indices(layout, lambda e: e & within), strict=True):
        b.store(b.notes(b.select(b.compare("eq", place, 0), slot, b.i32(notes))), b.as_word(register), WORD)
    b.meet_partition()
    return [b.resize(b.load(b.notes(slot), "i64", WORD), given[0].type) for slot in slots]


def _taint(cx: Lowering, value: Value, conditions: Sequence[Reg], taint: Taint, message: str) -> None:
    if any(condition.const != 0 for condition in conditions):
        cx[value] = coroutine(cx.b).tainted_where(conditions, cx[value], taint, message)
