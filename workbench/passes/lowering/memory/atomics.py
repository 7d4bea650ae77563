"""Atomic operations on memory. Each element is acted on once, however many threads hold it."""

from __future__ import annotations

import math
from collections.abc import Callable

from workbench.ir.graph import Op, Value
from workbench.ir.ops import enum_name
from workbench.ir.types import ScalarType, Type, element_of
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.lowering.memory.global_memory import accesses
from workbench.passes.lowering.memory.shared import element_addresses
from workbench.passes.lowering.target import Ordering
from workbench.passes.memory.allocation import OFFSET
from workbench.passes.plans.registers import bytes_of, register_type

_KINDS = {"and": "_and", "or": "_or", "xor": "_xor", "exch": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap"}


def _each_element(
    cx: Lowering, op: Op, offsets: Value | None, mask: Value | None, act: Callable[[int, Reg, Ordering], Reg]
) -> None:
    """`act(register, address, ordering)` gives the old value."""
    data = op.result if op.results else op.operand("value")
    b, layout, type_ = cx.b, cx.layout(data), register_type(data.type)
    ordering = Ordering(str(enum_name(op, "sem")), str(enum_name(op, "scope")))
    if ordering.releases:
        cx.explain("release", "It releases for the whole program, so the threads first wait for each other.")
        cx.target.barrier(b)
    old: dict[int, Reg] = {}
    for (register,), address, enabled in accesses(cx, op.operand("ptr"), mask, offsets, steps=()):

        def perform(register: int = register, address: Reg = address) -> list[Reg]:
            return [b.bitcast(act(register, address, ordering), type_)]

        enabled = b.all_of(enabled, cx.owns(layout))
        (old[register],) = b.choose(enabled, perform, lambda: [b.const(0, type_)]) if enabled else perform()
    values = layout.with_copies(old)
    cx.explain("atomic", f"Each element's first owner makes one {ordering.semantics} atomic access.")
    is_shared = OFFSET in op.attrs or (layout.copy_bits >= cx.warp_size and op.results and op.result.users)
    if ordering.acquires and not is_shared:
        cx.explain("acquire", "It acquires for the whole program, so the threads then wait for each other.")
        cx.target.barrier(b)
    if not op.results:
        return
    if is_shared:
        cx.explain(
            "share-result", "The other owners need the old value too, and get it through shared memory."
        )
        buffer = Buffer.row_major(cx, cx.allocation(op), bytes_of(op.result.type), math.prod(layout.shape))
        buffer.store(layout, values)
        cx.target.barrier(b)
        values = buffer.load(layout, type_)
    elif op.result.users and (copies := layout.copy_bits & cx.warp_size - 1):
        cx.explain("shuffle-result", "The other owners in the warp fetch the old value by a shuffle.")
        values = cx.shuffle(values, b.and_(cx.lane, cx.warp_size - 1 & ~copies))
    cx[op.result] = values


def operation_on(op: Op, name: str, element: Type) -> tuple[str, str]:
    """The operation of `llvm.atomicrmw` for one of Triton's, and the LLVM type in which it is done."""
    is_float = isinstance(element, ScalarType) and element.is_float
    bits = WIDTHS[register_type(element)]
    if is_float and name in ("fadd", "max", "min"):
        if bits >= 16:
            return f"f{name.removeprefix('f')}", element.text
    elif bits > 1 and name != "fadd":
        return _KINDS.get(name, name), f"i{bits}"
    raise op.error(f"cannot be done on {element}")


def read_modify_write(cx: Lowering, op: Op, value: Value, offsets: Value | None = None) -> None:
    kind, type_ = operation_on(op, str(enum_name(op, "atomic_rmw_op")), element_of(value.type))

    def act(register: int, address: Reg, ordering: Ordering) -> Reg:
        return cx.target.atomic(cx.b, kind, address, cx.b.bitcast(cx[value][register], type_), ordering)

    _each_element(cx, op, offsets, op.optional_operand("mask"), act)


def compare_and_swap(
    cx: Lowering, op: Op, expected: Value, value: Value, offsets: Value | None = None
) -> None:
    type_ = f"i{WIDTHS[register_type(value.type)]}"

    def act(register: int, address: Reg, ordering: Ordering) -> Reg:
        old, new = (cx.b.bitcast(cx[each][register], type_) for each in (expected, value))
        return cx.target.compare_and_swap(cx.b, address, old, new, ordering)

    _each_element(cx, op, offsets, None, act)


@lowers("tt.atomic_rmw")
def atomic_rmw(cx: Lowering, op: Op) -> None:
    read_modify_write(cx, op, op.operand("val"))


@lowers("tt.atomic_cas")
def atomic_cas(cx: Lowering, op: Op) -> None:
    compare_and_swap(cx, op, op.operand("cmp"), op.operand("val"))


@lowers("tt.atomic_load")
def atomic_load(cx: Lowering, op: Op) -> None:
    type_ = f"i{8 * bytes_of(op.result.type)}"

    def act(register: int, address: Reg, ordering: Ordering) -> Reg:
        loaded = cx.target.atomic_load(cx.b, address, type_, ordering)
        return cx.from_memory([loaded], register_type(op.result.type))[0]

    _each_element(cx, op, None, op.optional_operand("mask"), act)


@lowers("tt.atomic_store")
def atomic_store(cx: Lowering, op: Op) -> None:
    values = cx[op.operand("value")]

    def act(register: int, address: Reg, ordering: Ordering) -> Reg:
        (stored,) = cx.to_memory([values[register]])
        cx.target.atomic_store(cx.b, address, cx.b.bitcast(stored, f"i{WIDTHS[stored.type]}"), ordering)
        return values[register]

    _each_element(cx, op, None, op.optional_operand("mask"), act)


@lowers("tt.atomic_poll")
def atomic_poll(cx: Lowering, op: Op) -> None:
    """Each element's first owner loads it until it is as expected, and the program waits for them all."""
    if op.optional_operand("timeout"):
        raise op.error("has a timeout, which cannot be lowered: no target has a clock")
    b, layout, expected = cx.b, cx.layout(op.result), cx[op.operand("expected")]
    ordering = Ordering(str(enum_name(op, "sem")), str(enum_name(op, "scope")))
    for (register,), address, _ in accesses(cx, op.operand("ptr"), None, steps=()):

        def attempt(
            waiting: list[Reg], wanted: Reg = expected[register], at: Reg = address
        ) -> tuple[Reg, list[Reg]]:
            def load() -> list[Reg]:
                return [b.compare("ne", cx.target.atomic_load(b, at, wanted.type, ordering), wanted)]

            (differs,) = b.choose(waiting[0], load, lambda: waiting)
            again = b.compare("ne", cx.target.ballot(b, differs), 0)
            cx.target.before_repeating(b)
            return again, [differs]

        b.repeat([cx.owns(layout) or b.const(1, "i1")], attempt)
    cx.target.barrier(b)
    cx[op.result] = [b.const(1, "i1")] * layout.count


@lowers("ttg.local_atomic_scatter_rmw")
def scatter_atomically(cx: Lowering, op: Op) -> None:
    """Each register's index gives an address in shared memory, on which its first owner makes one atomic."""
    b, values, mask = cx.b, op.operand("values"), op.optional_operand("mask")
    name, layout, type_ = str(enum_name(op, "atomic_rmw_op")), cx.layout(values), register_type(values.type)
    if WIDTHS[type_] < 32:
        raise op.error(f"cannot be done on {element_of(values.type)}: it takes 32 or 64 bits")
    if layout.copy_bits and op.result.is_used:
        raise op.error("gives old values in a layout where threads share elements: use one without copies")
    kind, computed_in = operation_on(op, name, element_of(values.type))
    addresses = element_addresses(cx, op.operand("dst"), op.operand("indices"), op.attr("axis"))
    old: dict[int, Reg] = {}
    for register in layout.distinct:

        def perform(at: int = register) -> list[Reg]:
            value = b.bitcast(cx[values][at], computed_in)
            return [b.bitcast(cx.target.atomic_shared(b, kind, addresses[at], value), type_)]

        enabled = b.all_of(cx[mask][register] if mask else None, cx.owns(layout))
        (old[register],) = b.choose(enabled, perform, lambda: [b.const(0, type_)]) if enabled else perform()
    cx[op.result] = layout.with_copies(old)
