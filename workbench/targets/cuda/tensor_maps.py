"""Tensor maps that a kernel makes for itself. A descriptor is one register: its map's generic address."""

from __future__ import annotations

from workbench.hardware.tensor_maps import ELEMENTS, SWIZZLES
from workbench.ir.graph import Op
from workbench.ir.types import PointerType
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.passes.plans.global_scratch import global_scratch_of
from workbench.signature import TENSOR_MAP_BYTES
from workbench.targets.cuda.ptx import Statement
from workbench.targets.cuda.threads import sync_warp, warp_number

RULES: dict[str, Rule] = {}
_BY_DIMENSION = ("box_dim", "global_dim", "global_stride", "element_stride")
#: Each attribute's field, and how many values it has.
_SETTINGS = {
    "elem_type": ("elemtype", len(ELEMENTS)),
    "interleave_layout": ("interleave_layout", 3),
    "swizzle_mode": ("swizzle_mode", len(SWIZZLES)),
    "fill_mode": ("fill_mode", 2),
}


@lowers("ttg.global_scratch_alloc", table=RULES)
def global_scratch(cx: Lowering, op: Op) -> None:
    """The launch provides some global memory for each program, through the kernel's last argument."""
    b, target, scratch = cx.b, cx.target, global_scratch_of(cx.kernel)
    program = b.const(0, "i64")
    for axis in (2, 1, 0):
        count, position = (b.resize(ask(b, axis), "i64") for ask in (target.num_programs, target.program_id))
        program = b.add(b.mul(program, count), position)
    offset = sum(scratch.offsets[each] for each in (*cx.calls, op))
    cx[op.result] = [b.add(b.add(cx.arguments[-1], b.mul(program, scratch.bytes)), offset)]


def _in_first_warp(cx: Lowering) -> Reg:
    return cx.b.compare("eq", warp_number(cx), 0)


@lowers("ttng.tensormap_create", table=RULES)
def create_map(cx: Lowering, op: Op) -> None:
    """A warp clears a map in shared memory, one thread sets its fields, and the warp copies it out."""
    b, draft, fields = cx.b, cx.allocation(op), _fields(cx, op)
    with b.when(_in_first_warp(cx)):
        cx.store_shared(b.add(draft, b.mul(cx.lane, TENSOR_MAP_BYTES // cx.warp_size)), [b.i32(0)])
        sync_warp(b)
        with b.when(b.compare("eq", cx.lane, 0)):
            for field, values in fields:
                ptx = Statement(b)
                given = [ptx.input(each) if isinstance(each, Reg) else str(each) for each in values]
                bits = 64 if field in ("global_address", "global_stride") else 32
                ptx.emit(
                    f"tensormap.replace.tile.{field}.shared::cta.b1024.b{bits} "
                    f"{ptx.shared_address(draft)}, {', '.join(given)};"
                )
        sync_warp(b)
        ptx = Statement(b)
        operands = ptx.address(cx.scalar(op.operand("desc_ptr"))), ptx.shared_address(draft)
        ptx.emit(
            "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
            f"{', '.join(operands)}, {TENSOR_MAP_BYTES};"
        )


def _fields(cx: Lowering, op: Op) -> list[tuple[str, list[Reg | int]]]:
    """Each with the operands of its `tensormap.replace`. The first dimension is the innermost."""
    groups = {name: op.operand_group(name) for name in _BY_DIMENSION}
    rank = len(groups["box_dim"])
    if not 1 <= rank <= 5 or [len(group) for group in groups.values()] != [rank, rank, rank - 1, rank]:
        raise op.error("needs the sizes of 1 to 5 dimensions, and a global stride for all but the first")
    fields: list[tuple[str, list[Reg | int]]] = [
        ("global_address", [cx.scalar(op.operand("global_address"))]),
        ("rank", [rank - 1]),
    ]
    for name, group in groups.items():
        fields += [(name, [dim, cx.scalar(value)]) for dim, value in enumerate(group)]
    for attribute, (field, count) in _SETTINGS.items():
        if not 0 <= op.attr(attribute) < count:
            raise op.error(f"needs 0 to {count - 1} for its {attribute}")
        fields.append((field, [op.attr(attribute)]))
    check_element(cx, op, op.attr("elem_type"))
    return fields


def check_element(cx: Lowering, op: Op, number: int) -> None:
    if ELEMENTS[number].bits < 8 and not cx.target.gpu.has_packed_tensor_maps:
        raise op.error(f"has a tensor map of {ELEMENTS[number].name}, which {cx.target.gpu} does not have")


@lowers("ttng.tensormap_fenceproxy_acquire", table=RULES)
def acquire_map(cx: Lowering, op: Op) -> None:
    """One warp has TMA forget what it knew of this map, and the others wait for that."""
    b, ptx = cx.b, Statement(cx.b)
    with b.when(_in_first_warp(cx)):
        address = ptx.address(_generic(cx, op))
        ptx.emit(f"fence.proxy.tensormap::generic.acquire.gpu {address}, {TENSOR_MAP_BYTES};")
        # ptxas does not wait for that fence by itself. Triton makes it do so in the same way.
        b.asm("cp.async.bulk.commit_group;", "")
        b.asm("cp.async.bulk.wait_group.read 0;", "")
    cx.target.barrier(b)


@lowers("ttng.reinterpret_tensor_descriptor", table=RULES)
def point_at_map(cx: Lowering, op: Op) -> None:
    """The descriptor only points at the map, which TMA reads each time that it is used."""
    cx[op.result] = [_generic(cx, op)]


def _generic(cx: Lowering, op: Op) -> Reg:
    pointer, ptx = op.operands[0], Statement(cx.b)
    if isinstance(pointer.type, PointerType) and pointer.type.address_space == 0:
        return cx.scalar(pointer)
    ptx.results(["i64"])
    return ptx.emit(f"cvta.global.u64 $0, {ptx.input(cx.scalar(pointer))};", pure=True)[0]
