"""Emulates AMD's own ops, so that any target runs IR that was made for an AMD GPU."""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.ir.types import I8, TensorType, element_of
from workbench.layouts import DotOperand
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.async_copies import copy_tensor
from workbench.passes.lowering.memory.atomics import compare_and_swap, read_modify_write
from workbench.passes.lowering.memory.global_memory import accesses, hints_of, load_tensor, store_tensor
from workbench.passes.lowering.memory.shared import buffer_of
from workbench.passes.lowering.tensors.shapes import renamed
from workbench.passes.plans.registers import register_type
from workbench.passes.plans.views import geometry_of

#: The counter of loads in flight has six bits, so to wait for this many is not to wait.
MOST_LOADS = 63

# Buffer ops address memory by one pointer and a tensor of offsets.


@lowers("amdg.buffer_load")
def buffer_load(cx: Lowering, op: Op) -> None:
    load_tensor(cx, op, op.operand("ptr"), op.operand("offsets"))


@lowers("amdg.buffer_store")
def buffer_store(cx: Lowering, op: Op) -> None:
    store_tensor(cx, op, op.operand("ptr"), op.operand("offsets"))


@lowers("amdg.buffer_atomic_rmw")
def buffer_atomic_rmw(cx: Lowering, op: Op) -> None:
    read_modify_write(cx, op, op.operand("value"), op.operand("offsets"))


@lowers("amdg.buffer_atomic_cas")
def buffer_atomic_cas(cx: Lowering, op: Op) -> None:
    compare_and_swap(cx, op, op.operand("cmp"), op.operand("val"), op.operand("offsets"))


@lowers("amdg.buffer_load_to_local")
def buffer_load_to_local(cx: Lowering, op: Op) -> None:
    copy_tensor(cx, op, op.operand("ptr"), op.operand("dest"), op.operand("offsets"))


@lowers("amdg.async_copy_local_to_global")
def copy_to_global(cx: Lowering, op: Op) -> None:
    """The tile goes through registers at once, so it has arrived before any wait."""
    view, pointers = op.operands[:2]
    layout = cx.layout(pointers)
    values = cx.to_memory(buffer_of(cx, view).load(layout, register_type(view.type)))
    for registers, address, mask in accesses(cx, pointers, op.optional_operand("mask")):
        enabled = cx.b.all_of(mask, cx.owns(layout))
        cx.target.store_global(cx.b, address, [values[at] for at in registers], enabled, hints_of(op))
    cx[op.result] = []


# Waits, barriers and hints


@lowers("amdg.async_wait")
def wait_for_loads(cx: Lowering, op: Op) -> None:
    count = op.attr("num_inst")
    pending = min(count, MOST_LOADS)
    capped = f" The counter stops at {MOST_LOADS}, short of the op's {count}." if pending < count else ""
    why = f"All but the newest {pending} load instructions must have landed.{capped}"
    cx.explain("wait", why, f"vmcnt({pending})", count=pending)
    cx.target.wait_for_loads(cx.b, pending)
    cx[op.result] = []


@lowers("amdg.memory_counter_wait", "rocdl.s.waitcnt")
def counter_wait(cx: Lowering, op: Op) -> None:
    """Only async copies need a wait. The count assumes Triton's instructions, so it waits for them all."""
    if op.name == "rocdl.s.waitcnt":
        bits = op.attr("bitfield")
        loads = bits & 15 | (bits >> 14 & 3) << 4
    else:
        loads = op.attr("load", MOST_LOADS)
    if loads < MOST_LOADS:
        cx.target.commit_copies(cx.b)
        cx.target.wait_for_groups(cx.b, 0)


@lowers("rocdl.barrier", "rocdl.s.barrier")
def barrier(cx: Lowering, op: Op) -> None:
    """All threads of the program wait for each other."""
    cx.target.barrier(cx.b)


@lowers("llvm.fence")
def fence(cx: Lowering, op: Op) -> None:
    """Triton puts it beside a bare `s.barrier`, and our barrier already orders the program's accesses."""
    if op.attr("syncscope") not in ("workgroup", "wavefront"):
        raise op.error("can only be lowered with the scope of a workgroup or a wavefront")


@lowers("rocdl.workitem.id.x", "gpu.thread_id")
def thread_id(cx: Lowering, op: Op) -> None:
    """A program's threads are numbered along x alone."""
    along_x = op.name != "gpu.thread_id" or "x" in op.attrs["dimension"].rpartition("dim")[2]
    cx[op.result] = [cx.b.resize(cx.thread if along_x else cx.b.i32(0), register_type(op.result.type))]


@lowers("amdg.cond_barrier")
def stagger(cx: Lowering, op: Op) -> None:
    """It would hold some waves one barrier behind. They stay in step, as `insert-barriers` assumes."""


@lowers(
    *("amdg.instruction_sched_hint", "rocdl.s.setprio", "rocdl.iglp.opt"),
    *("rocdl.sched.barrier", "rocdl.sched.group.barrier"),
)
def scheduling_hint(cx: Lowering, op: Op) -> None:
    """It guides the order in which instructions are issued, and changes no result."""


# Registers


@lowers("amdg.in_thread_transpose")
def in_thread_transpose(cx: Lowering, op: Op) -> None:
    """Each thread keeps its elements, in another order."""
    cx[op.result] = renamed(cx, op, op.operands[0], op.result, int)


def _placed(part: ThreadLayout, whole: ThreadLayout, element: int) -> int:
    """The number in a whole tensor of the element with the same coordinates in a part of it."""
    dims = range(len(part.shape))
    return sum((element & part.bits(dim)) >> part.shift(dim) << whole.shift(dim) for dim in dims)


@lowers("amdg.extract_slice")
def extract_slice(cx: Lowering, op: Op) -> None:
    """The slice is some of each thread's registers."""
    whole, part, starts = cx.layout(op.operands[0]), cx.layout(op.result), op.attr("static_offsets")
    if len(starts) != len(part.shape) or any(
        start % size or not 0 <= start < limit
        for start, size, limit in zip(starts, part.shape, whole.shape, strict=True)
    ):
        raise op.error("must start inside its source, at a multiple of its own size")
    corner = sum(start << whole.shift(dim) for dim, start in enumerate(starts))
    cx[op.result] = renamed(cx, op, op.operands[0], op.result, lambda e: _placed(part, whole, e), corner)


@lowers("amdg.concat")
def concat(cx: Lowering, op: Op) -> None:
    """The parts tile the result in row-major order, and each thread keeps what it holds of them."""
    part, whole = cx.layout(op.operands[0]), cx.layout(op.result)
    values: dict[int, Reg] = {}
    for position, source in enumerate(op.operands):
        corner, rest, layout = 0, position, cx.layout(source)
        for dim in reversed(range(len(whole.shape))):
            rest, tile = divmod(rest, max(1, whole.shape[dim] // part.shape[dim]))
            corner |= tile * part.shape[dim] << whole.shift(dim)
        if rest or tuple(_placed(part, whole, basis) for basis in layout.thread) != whole.thread:
            raise op.error("has parts that do not tile its result within each thread")
        values |= zip((corner ^ _placed(part, whole, e) for e in layout.elements), cx[source], strict=True)
    if not values.keys() >= set(whole.elements):
        raise op.error("has too few parts to fill its result")
    cx[op.result] = [values[element] for element in whole.elements]


@lowers("amdg.local_load_packed_transposed")
def load_packed_transposed(cx: Lowering, op: Op) -> None:
    """Shared memory pairs 4-bit values across k, and the result along k: a byte takes half of each of two."""
    b, view, type_, layout = cx.b, op.operands[0], op.result.type, cx.layout(op.result)
    assert isinstance(type_, TensorType) and isinstance(type_.encoding, DotOperand)
    rank, stored = type_.rank, ThreadLayout(geometry_of(view.type).shape, (), (), ())
    across, along = (rank - 2, rank - 1) if type_.encoding.op_idx == 0 else (rank - 1, rank - 2)
    if element_of(type_) is not I8:
        raise op.error("must give bytes, each a pair of 4-bit values")

    def low_half(element: int) -> int:
        at = [(element & layout.bits(dim)) >> layout.shift(dim) for dim in range(rank)]
        at[across], at[along] = at[across] // 2, at[along] * 2
        return sum(coordinate << stored.shift(dim) for dim, coordinate in enumerate(at))

    buffer, next_k = buffer_of(cx, view), 1 << stored.shift(along)
    starts = cx.indices(layout, lambda element: buffer.offset(low_half(element)))
    shifts = cx.indices(layout, lambda element: (element >> layout.shift(across) & 1) * 4)
    results = []
    for start, shift in zip(starts, shifts, strict=True):
        pair = [cx.load_shared(buffer.address(b.xor(start, buffer.offset(k))), "i8")[0] for k in (0, next_k)]
        low, high = (b.and_(b.lshr(byte, b.resize(shift, "i8")), 15) for byte in pair)
        results.append(b.or_(low, b.shl(high, 4)))
    cx[op.result] = results
