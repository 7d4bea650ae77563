"""Gives dots the matrix instructions that read shared memory themselves, and puts their operands there.

It is the first part of `assign-layouts=async-mma=true`, while tensors have no encodings yet.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.hardware import wgmma
from workbench.hardware.mma import FP8
from workbench.hardware.tensor_memory import COLUMNS
from workbench.ir.attributes import Attribute
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import enum_name, row_of
from workbench.ir.types import I32, MemDescType, bit_width, memdesc
from workbench.passes.axis_info import AxisInfos
from workbench.passes.control_flow import first_user
from workbench.passes.inserting import Site
from workbench.passes.layout.accumulators import accumulator_type, use_tensor_memory
from workbench.passes.layout.anchors import Program, warp_group_grid
from workbench.passes.layout.groups import fed_by_dots
from workbench.passes.layout.links import tensor_of, tensors
from workbench.passes.memory.allocation.sizes import is_shared
from workbench.passes.memory.insert_proxy_fences import FENCE
from workbench.passes.memory.staging import bytes_in, tile_encoding
from workbench.passes.plans.tensor_memory import columns_of
from workbench.passes.step import Step
from workbench.walks import reachable

_WITHOUT_TCGEN05_INTEGERS = ("3.6", "3.7")


def choose_mmas(graph: Graph, infos: AxisInfos, program: Program) -> Iterator[Step]:
    if program.gpu.has_wgmma:
        yield from _for_hopper(graph, infos, program)
    elif program.gpu.has_tensor_memory:
        yield from _for_blackwell(graph, infos, program)


def _for_hopper(graph: Graph, infos: AxisInfos, program: Program) -> Iterator[Step]:
    fed = fed_by_dots(graph.ops())
    for dot in graph.ops("tt.dot"):
        if obstacle := _obstacle(dot, program) or _against_wgmma(dot):
            yield Step("instruction", f"It cannot be a wgmma: {obstacle}.", [dot], dot.results, "tt.dot")
            continue
        dot.rename("ttng.warp_group_dot")
        dot.set_attr("isAsync", False)
        why = "Four warps multiply together, and the tensor cores fetch from shared memory themselves."
        yield Step("instruction", why, [dot], dot.results, "wgmma")
        if dot in fed and warp_group_grid(tensor_of(dot.result), program)[1] == 1:
            why = "Operand A comes from another dot, whose result each warp already holds in whole rows."
            yield Step("operand", why, [dot, fed[dot]], [dot.operands[0]], "stays in registers")
        else:
            yield _share(dot, 0, infos, program)
        yield _share(dot, 1, infos, program)


def _for_blackwell(graph: Graph, infos: AxisInfos, program: Program) -> Iterator[Step]:
    free = COLUMNS
    for dot in graph.ops("tt.dot"):
        if obstacle := _obstacle(dot, program) or _against_tcgen05(dot, program, free):
            yield Step("instruction", f"It cannot use tcgen05: {obstacle}.", [dot], dot.results, "tt.dot")
            continue
        free -= columns_of(accumulator_type(dot))
        why = "One thread starts the whole product, and the tensor core sums it in tensor memory."
        yield Step("instruction", why, [dot], dot.results, "tcgen05")
        yield _share(dot, 0, infos, program)
        yield _share(dot, 1, infos, program)
        yield from use_tensor_memory(dot)


def _obstacle(dot: Op, program: Program) -> str:
    """What rules out both kinds. They have the types of `mma.sync`, but for f64, and one least shape."""
    a, b, c = map(tensor_of, dot.operands)
    types, bits = tuple(str(each.element) for each in (a, b, c)), bit_width(a)
    if bits == 64 or all(each.types != types for each in program.gpu.matrix_instructions):
        return f"there is none for {a.element} by {b.element} into {c.element}"
    if bits == 32 and enum_name(dot, "inputPrecision") != "tf32":
        return "that would cut its factors to tf32"
    if c.rank != 2:
        return "it is a batch of products"
    if program.num_warps < wgmma.WARP_GROUP:
        return f"that takes {wgmma.WARP_GROUP} warps, and the program has {program.num_warps}"
    depth = 8 * wgmma.DEPTH_BYTES // bits
    if c.shape[0] < wgmma.ROWS or a.shape[1] < depth:
        return f"that takes at least {wgmma.ROWS} rows, and {depth} values along k"
    if c.shape[1] < 2 * wgmma.FEWEST_COLUMNS * warp_group_grid(c, program)[1]:
        return "it has too few columns for each group of warps to fill a swizzled row"
    if bytes_in(a) + bytes_in(b) + _bytes_held_around(dot) > (program.gpu.shared_bytes or 0):
        return "its operands do not fit in shared memory together"
    return ""


def _bytes_held_around(dot: Op) -> int:
    """Those of other dots' operands that were stored before a loop that holds this dot too."""
    held = set()
    for loop in filter(lambda op: row_of(op).loop, dot.ancestors()):
        used = (value for op in loop.walk() for value in op.operands if isinstance(value.type, MemDescType))
        held |= {value for value in used if is_shared(value.type) and not loop.contains(value)}
    return sum(bytes_in(buffer.type) for buffer in held - {_stored(operand) for operand in dot.operands[:2]})


def _stored(tensor: Value) -> Value | None:
    """The latest buffer that holds it for another dot."""
    return next((op.result for op in reversed(tensor.users) if op.name == "ttg.local_alloc"), None)


def _can_keep(buffer: Value, dot: Op, program: Program) -> bool:
    """Whether it fits beside all that is stored from there to this dot."""
    buffers = [op.result for op in dot.graph.ops("ttg.local_alloc")]
    meanwhile = [*buffers[buffers.index(buffer) :], *tensors(dot.operands[:2])]
    return sum(bytes_in(each.type) for each in meanwhile) <= (program.gpu.shared_bytes or 0)


def _against_wgmma(dot: Op) -> str:
    is_short = str(tensor_of(dot.operands[0]).element) in FP8 and bit_width(dot.result.type) == 32
    if is_short and dot.attr("maxNumImpreciseAcc", 0) < wgmma.DEPTH_BYTES:
        return "that sums fp8 with fewer bits than its maxNumImpreciseAcc allows"
    return ""


def _against_tcgen05(dot: Op, program: Program, free: int) -> str:
    total = tensor_of(dot.result)
    if bit_width(total) != 32 or (total.element is I32 and not program.gpu.has_tcgen05_integers):
        return f"it sums in {total.element}"
    if total.element is I32 and (release := dot.graph.syntax.release) in _WITHOUT_TCGEN05_INTEGERS:
        return f"Triton {release} refuses sums in i32"
    if program.num_warps > 2 * wgmma.WARP_GROUP:
        return "more than 8 warps would share its sums"
    if (columns := columns_of(accumulator_type(dot))) > free:
        return f"its sums take {columns} columns of tensor memory, and {free} are left"
    return ""


def _share(dot: Op, position: int, infos: AxisInfos, program: Program) -> Step:
    """A transposition costs nothing, as it only changes how the buffer is read."""
    operand = dot.operands[position]
    turn = operand.defining_op
    turn = turn if turn and turn.name == "tt.trans" and turn.attr("order") == (1, 0) else None
    source = turn.operands[0] if turn else operand
    tile = tensor_of(source)
    if bit_width(tile) == 16:
        transposed, why = _runs_down_columns(source, infos), "as in global memory, so that copies are wide"
    else:
        transposed, why = (
            bool(position) != bool(turn),
            "along k, as only 16-bit operands can be read otherwise",
        )
    encoding = tile_encoding(tile, transposed)
    stored, site = memdesc(tile.shape, tile.element, encoding), Site(first_user(source, [dot]))
    if (earlier := _stored(source)) and earlier.type is stored and _can_keep(earlier, dot, program):
        buffer = view = earlier  # Otherwise registers would hold the tensor from one dot to the other.
    else:
        buffer = view = site.value(source.name, "ttg.local_alloc", [source], stored)
        site.create(FENCE, bCluster=False)
    if turn:
        turned = memdesc(tile.shape[::-1], tile.element, replace(encoding, transposed=not transposed))
        view = Site(dot).value(
            operand.name, "ttg.memdesc_trans", [buffer], turned, order=Attribute(turn.attrs["order"])
        )
    dot.set_operand(position, view)
    if turn and not operand.is_used:
        turn.erase()
    why = f"Operand {'AB'[position]} goes to shared memory. Its elements lie {why}."
    return Step("operand", why, [dot], [buffer], f"{encoding.swizzling_byte_width}-byte swizzle")


def _runs_down_columns(value: Value, infos: AxisInfos) -> bool:
    """Whether it is made from a load whose neighbours in memory are those along dimension 0."""

    def sources(each: Value) -> list[Value]:
        op = each.defining_op
        return tensors(op.operands) if op and row_of(op).elementwise else []

    for each in reachable([value], sources):
        if each.defining_op and each.defining_op.name == "tt.load":
            down, along = infos[each.defining_op.operands[0]].contiguity
            return down > along
    return False
