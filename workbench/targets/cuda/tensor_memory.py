"""Blackwell's tensor memory: its allocation, views of it, and loads and stores.

The kernel asks for its columns once, as it starts. A view is an address counted from the first of them, so
most views are constants. As in shared memory it has a second register, which is always 0.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from workbench.hardware.tensor_memory import CELL_BYTES, LANE
from workbench.ir.graph import Op, Value
from workbench.ir.types import TOKEN, MemDescType
from workbench.layouts.gf2 import combine, log2
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.passes.lowering.memory import shared
from workbench.passes.memory.allocation.tensor_columns import ALLOCATION, tensor_columns_of
from workbench.passes.memory.quiet_stretches import stretch_end, stretch_start
from workbench.passes.plans.partitions import registers_at
from workbench.passes.plans.registers import register_type
from workbench.passes.plans.tensor_memory import Access, cells_of, in_tensor_memory, plan_access
from workbench.targets.cuda.ptx import Statement
from workbench.targets.cuda.threads import predicate, uniform, warp_number

RULES: dict[str, Rule] = {}
#: `tcgen05` instructions are ordered by a barrier or an mbarrier only with these on its two sides.
_BEFORE_SYNC, AFTER_SYNC = (f"tcgen05.fence::{side}_thread_sync;" for side in ("before", "after"))
_WAITS = {"load": "tcgen05.wait::ld.sync.aligned;", "store": "tcgen05.wait::st.sync.aligned;"}
_LOAD = "ttng.tmem_load"
_NEXT = "\n\t"


def reserve(cx: Lowering, body: Callable[[], object]) -> Callable[[], object]:
    """All warps call it as the kernel starts. It gives `body`, made to give the columns back at its end."""
    if ALLOCATION not in cx.target.rules or not (plan := tensor_columns_of(cx.kernel)).columns:
        return body
    b, ptx = cx.b, Statement(cx.b)
    # No buffer of shared memory is live yet, so its first word can take the address.
    guard, word = ptx.guard(_is_first_warp(cx)), ptx.shared_address(b.i32(0))
    lines = [
        f"{guard}tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 {word}, {plan.columns};",
        f"{guard}tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;",
    ]
    ptx.emit(_NEXT.join(lines))
    _synchronise(cx)
    base = uniform(b, cx.load_shared(b.i32(0), "i32")[0])
    cx.target.barrier(b)
    cx.tensor_base, cx.tensor_addresses = base, plan.addresses
    _bracket_accesses(cx)

    def body_and_release() -> None:
        body()
        _synchronise(cx)
        ptx = Statement(b)
        guard, first = ptx.guard(_is_first_warp(cx)), ptx.input(base)
        ptx.emit(f"{guard}tcgen05.dealloc.cta_group::1.sync.aligned.b32 {first}, {plan.columns};")

    return body_and_release


def _bracket_accesses(cx: Lowering) -> None:
    """A fence goes before each load and store, and a wait and a fence after it, as far off as they may."""
    lines: dict[Op, set[str]] = defaultdict(set)
    for op in cx.graph.ops(ALLOCATION, "ttng.tmem_store", _LOAD):
        if op.operands:
            lines[stretch_start(op)].add(AFTER_SYNC)
            lines[stretch_end(op)] |= {_WAITS["load" if op.name == _LOAD else "store"], _BEFORE_SYNC}
    for op, wanted in lines.items():
        text = _NEXT.join(line for line in (*_WAITS.values(), _BEFORE_SYNC, AFTER_SYNC) if line in wanted)
        cx.preludes.setdefault(op, []).append(partial(cx.b.asm, text, ""))


def _is_first_warp(cx: Lowering) -> Reg:
    return cx.b.compare("eq", warp_number(cx), 0)


def _synchronise(cx: Lowering) -> None:
    cx.b.asm(_BEFORE_SYNC, "")
    cx.target.barrier(cx.b)
    cx.b.asm(AFTER_SYNC, "")


def address_of(cx: Lowering, view: Value) -> Reg:
    """As the hardware counts it."""
    if cx.tensor_base is None:
        raise cx.op.error(f"uses {view!r}, but the kernel allocates no tensor memory")
    return cx.b.add(cx.tensor_base, cx.scalar(view))


def bind_tokens(cx: Lowering, op: Op) -> None:
    for result in op.results:
        if result.type is TOKEN:
            cx[result] = []


@lowers(ALLOCATION, table=RULES)
def allocate(cx: Lowering, op: Op) -> None:
    address = sum(cx.tensor_addresses[each] for each in (*cx.calls, op))
    cx.explain(
        "tensor-columns",
        "These are the first columns that no other buffer needs while this one is live.",
        f"column {address % LANE}, lane {address // LANE}",
    )
    cx[op.result] = [cx.b.i32(address), cx.b.i32(0)]
    bind_tokens(cx, op)
    for source in op.operands:
        _store(cx, op.result, source, None)


@lowers("ttg.memdesc_index", table=RULES)
def index(cx: Lowering, op: Op) -> None:
    """The address moves on by whole buffers."""
    if in_tensor_memory(op.result.type):
        assert isinstance(op.result.type, MemDescType)
        step = math.prod(op.result.type.shape[:-2]) * cells_of(op.result).extent
        _move(cx, op, cx.b.mul(cx.scalar(op.operands[1]), step))
    else:
        shared.index(cx, op)


@lowers("ttng.tmem_subslice", table=RULES)
def subslice(cx: Lowering, op: Op) -> None:
    """The address moves on to the slice's first buffer, row or column."""
    source, part, cells, start = op.operands[0].type, op.result.type, cells_of(op.operands[0]), op.attr("N")
    assert isinstance(source, MemDescType) and isinstance(part, MemDescType)
    cut = [
        dim for dim, sides in enumerate(zip(source.shape, part.shape, strict=False)) if len(set(sides)) > 1
    ]
    dim = cut[0] if cut else source.rank - 1
    if len(cut) > 1 or part.rank != source.rank or not 0 <= start <= source.shape[dim] - part.shape[dim]:
        raise op.error("must take a slice along one dimension, inside its source")
    if dim < source.rank - 2:
        _move(cx, op, start * math.prod(source.shape[dim + 1 : -2]) * cells.extent)
        return
    steps = cells.rows if dim == source.rank - 2 else cells.columns
    first = combine(steps, start)
    is_moved_whole = all(
        combine(steps, start + at) == first + combine(steps, at) for at in range(part.shape[dim])
    )
    if first % CELL_BYTES or not is_moved_whole:
        raise op.error(f"starts at {start}, where its elements do not lie in their cells as those at 0 do")
    _move(cx, op, first // CELL_BYTES)


def _move(cx: Lowering, op: Op, by: Reg | int) -> None:
    cx[op.result] = [cx.b.add(cx.scalar(op.operands[0]), by), cx.b.i32(0)]


def _plan(cx: Lowering, view: Value, tensor: Value, verb: str) -> tuple[Access, Reg]:
    """The instructions, and this warp's address. One takes at most half of a thread's registers."""
    most = registers_at([*cx.calls, cx.op], cx.kernel, cx.target.gpu) // 2
    access = plan_access(cells_of(view), cx.layout(tensor), most)
    if access is None:
        needs = "four warps" if cx.num_warps < 4 else "a layout in which each warp holds its own 32 lanes"
        raise cx.op.error(f"fits no shape of tcgen05.{verb}, which needs {needs}")
    cx.explain(
        f"tcgen05-{verb}",
        f"A warp's threads hold the cells of tensor memory as the shape {access.shape.name} does.",
        f"{len(access.parts)} x {access.shape.name}.x{access.repeats}",
    )
    return access, cx.b.add(address_of(cx, view), cx.b.linear(access.warps, warp_number(cx)))


def _instruction(ptx: Statement, verb: str, access: Access, address: Reg, registers: str) -> str:
    packing = f".{'un' * (verb == 'st')}pack::16b" * access.packs
    place = ptx.address(address) + ("" if access.split is None else f", {access.split}")
    operands = f"{registers}, {place}" if verb == "ld" else f"{place}, {registers}"
    return f"tcgen05.{verb}.sync.aligned.{access.shape.name}.x{access.repeats}{packing}.b32 {operands};"


def _store(cx: Lowering, view: Value, source: Value, condition: Reg | None) -> None:
    """Of the warp groups that hold an element, the first stores it."""
    b, ptx, values = cx.b, Statement(cx.b), cx.to_memory(cx[source])
    access, start = _plan(cx, view, source, "st")
    is_owner = b.compare("eq", b.and_(warp_number(cx), access.copies), 0)
    guard, padding, lines = ptx.guard(b.all_of(condition, is_owner)), b.const(0, values[0].type), []
    for offset, registers in access.parts.items():
        words = b.words([padding if register is None else values[register] for register in registers])
        lines.append(guard + _instruction(ptx, "st", access, b.add(start, offset), ptx.inputs(words)))
    ptx.emit(_NEXT.join(lines))


@lowers("ttng.tmem_store", table=RULES)
def store(cx: Lowering, op: Op) -> None:
    _store(cx, op.operand("dst"), op.operand("src"), predicate(cx, op))
    bind_tokens(cx, op)


@lowers(_LOAD, table=RULES)
def load(cx: Lowering, op: Op) -> None:
    """The registers can be used before the wait: the hardware tracks those itself."""
    b, ptx, layout, type_ = cx.b, Statement(cx.b), cx.layout(op.result), register_type(op.result.type)
    access, start = _plan(cx, op.operand("src"), op.result, "ld")
    words = access.repeats << len(access.shape.registers)
    results = {offset: ptx.results(["i32"] * words) for offset in access.parts}
    lines = [_instruction(ptx, "ld", access, b.add(start, offset), each) for offset, each in results.items()]
    values = cx.from_memory(b.words(ptx.emit(_NEXT.join(lines)), "i8" if type_ == "i1" else type_), type_)
    registers = [register for each in access.parts.values() for register in each]
    pairs = zip(registers, values, strict=True)
    cx[op.result] = layout.with_copies({register: value for register, value in pairs if register is not None})
    bind_tokens(cx, op)
    if "redOp" in op.attrs:
        cx[op.results[-1]] = _extremes_of_rows(cx, op, layout)


def _extremes_of_rows(cx: Lowering, op: Op, layout: ThreadLayout) -> list[Reg]:
    """In registers, since a B200 has no `tcgen05.ld.red`."""
    b, width, values = cx.b, layout.shape[-1], cx[op.result]
    if values[0].type != "f32" or any(basis % width for basis in layout.warp):
        raise op.error("can reduce only rows of f32 that lie within one warp")
    extreme = ("maximum" if "max" in op.attrs["redOp"] else "minimum") + ("" if op.attr("NaN") else "num")
    rows: dict[int, Reg] = {}
    for element, value in zip(layout.elements, values, strict=True):
        value, row = _intrinsic(b, "fabs", value) if op.attr("abs") else value, element // width
        rows[row] = _intrinsic(b, extreme, rows[row], value) if row in rows else value
    for bit, basis in enumerate(layout.lane):
        if basis % width:
            rows = {
                row: _intrinsic(b, extreme, own, *cx.shuffle([own], 1 << bit)) for row, own in rows.items()
            }
    reduced = cx.layout(op.results[-1])
    if reduced.thread != tuple(basis >> log2(width) for basis in layout.thread):
        raise op.error("must leave each row's extreme with the threads that hold the row")
    return [rows[row] for row in reduced.elements]


def _intrinsic(b: Builder, name: str, *args: Reg) -> Reg:
    return b.call(f"llvm.{name}.f32", args, "f32", pure=True)


@lowers("ttng.tmem_wait", table=RULES)
def wait(cx: Lowering, op: Op) -> None:
    """Each load and store has been waited for before an op such as this, so it needs no code."""
