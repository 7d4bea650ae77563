"""Ops on global, shared and tensor memory: what is copied must fit where it goes."""

from __future__ import annotations

from typing import Any

from workbench.ir import types
from workbench.ir.checks.demands import checks, demand, demand_element, demand_shape, ends, type_of
from workbench.ir.graph import Op
from workbench.ir.ops import row_of
from workbench.ir.types import TensorDescType
from workbench.layouts import DotOperand, rank_of


def _demand_same_contents(op: Op, registers: Any, buffer: Any) -> None:
    demand_shape(op, registers, buffer.shape, "the tensor")
    demand_element(op, registers, buffer.element, "the tensor")


@checks("ttg.local_alloc", "ttng.tmem_alloc")
def _alloc(op: Op) -> None:
    buffer: Any = op.result.type
    space = types.TENSOR_MEMORY if op.name == "ttng.tmem_alloc" else types.SHARED_MEMORY
    demand(op, buffer.space == space, f"allocates in {space}, not in {buffer.space}")
    demand(op, op.operands or buffer.mutable, "has no initial value, so its result must be mutable")
    alignment = op.attr("alignment", 1)
    demand(op, isinstance(alignment, int) and alignment > 0, "needs a positive alignment")
    for value in op.operands:
        _demand_same_contents(op, value.type, buffer)


@checks("ttg.local_store", "ttng.tmem_store")
def _store(op: Op) -> None:
    _demand_same_contents(op, type_of(op, "src"), type_of(op, "dst"))


@checks("ttng.tmem_load")
def _tmem_load(op: Op) -> None:
    buffer, registers = ends(op)
    _demand_same_contents(op, registers, buffer)


@checks(
    *("ttg.local_store", "ttg.local_scatter", "ttg.async_copy_global_to_local", "ttng.tmem_store"),
    *("ttng.tmem_copy", "ttng.async_tma_copy_global_to_local", "ttng.async_tma_gather"),
)
def _writes_mutable(op: Op) -> None:
    buffer = type_of(op, "dst" if "dst" in row_of(op).writes else "result")
    demand(op, buffer.mutable, f"writes to {buffer}, which is not mutable")


@checks("ttg.async_copy_global_to_local")
def _async_copy(op: Op) -> None:
    demand_shape(op, type_of(op, "result"), type_of(op, "src").shape, "the buffer")


@checks("amdg.buffer_load_to_local")
def _buffer_load_to_local(op: Op) -> None:
    offsets, buffer = type_of(op, "offsets"), type_of(op, "dest")
    demand_element(op, offsets, types.I32, "the offsets")
    demand_element(op, buffer, type_of(op, "ptr").pointee, "the buffer")
    demand_shape(op, buffer, offsets.shape, "the buffer")
    for other in op.operand_group("other"):
        demand(op, other.type is offsets.with_element(buffer.element), "needs 'other' to be like the offsets")


@checks("amdg.buffer_load", "amdg.buffer_store", "amdg.buffer_atomic_rmw", "amdg.buffer_atomic_cas")
def _buffer_access(op: Op) -> None:
    moved: Any = (op.results or op.operands)[0].type
    demand_element(op, moved, type_of(op, "ptr").pointee, "the values")


@checks("ttg.memdesc_index")
def _index(op: Op) -> None:
    source, result = ends(op)
    demand_shape(op, result, source.shape[1:] or (1,))


@checks("ttg.memdesc_subslice")
def _subslice(op: Op) -> None:
    (source, result), offsets = ends(op), op.attr("offsets")
    demand(op, len(offsets) == source.rank == result.rank, f"needs {source.rank} offsets and dimensions")
    for offset, size, whole in zip(offsets, result.shape, source.shape, strict=True):
        demand(op, 0 <= offset <= whole - size, f"cannot take {size} elements at {offset} out of {whole}")
    # The dimensions that the encoding does not describe count stages, and any run of those will do.
    laid_out = (source.encoding and rank_of(source.encoding)) or 1
    for offset, size in list(zip(offsets, result.shape, strict=True))[-laid_out:]:
        demand(
            op,
            not size or offset % size == 0,
            f"starts at {offset}, which is not a multiple of its size {size}",
        )


@checks("amdg.local_load_packed_transposed")
def _packed_transposed(op: Op) -> None:
    """The buffer pairs 4-bit values across k, and the result along k."""
    buffer, result = ends(op)
    demand(op, isinstance(result.encoding, DotOperand) and result.rank > 1, "must give an operand of a dot")
    along = result.rank - 1 - result.encoding.op_idx
    across = result.rank - 2 + result.encoding.op_idx
    fastest = getattr(buffer.encoding, "order", (across,))[0]
    demand(op, fastest == across, f"needs dimension {across} of the buffer to be the contiguous one")
    shape = list(result.shape)
    shape[along], shape[across] = shape[along] * 2, shape[across] // 2
    demand_shape(op, buffer, shape, "the buffer")


@checks(
    *("ttng.init_barrier", "ttng.inval_barrier", "ttng.wait_barrier", "ttng.arrive_barrier"),
    *("ttng.barrier_expect", "ttng.async_tma_copy_global_to_local", "ttng.async_tma_gather"),
)
def _barrier(op: Op) -> None:
    barrier = type_of(op, "barrier" if "tma" in op.name else "alloc")
    demand(op, barrier.rank == 1 and barrier.element is types.I64, f"needs a barrier of i64, not {barrier}")


@checks("tt.descriptor_load", "tt.descriptor_store", "tt.descriptor_reduce")
def _descriptor_access(op: Op) -> None:
    descriptor = type_of(op, "desc")
    if not isinstance(descriptor, TensorDescType):
        return
    block = descriptor.block
    moved = op.result.type if op.results else type_of(op, "src")
    assert isinstance(moved, types.TensorType)
    demand(op, moved.size == block.size, f"cannot move a block of {block} as {moved}")
    demand_element(op, moved, _signless(block.element), "the tensor")


@checks("tt.descriptor_gather", "tt.descriptor_scatter")
def _descriptor_rows(op: Op) -> None:
    descriptor, rows = type_of(op, "desc"), type_of(op, "x_offsets")
    if not isinstance(descriptor, TensorDescType):
        return
    block = descriptor.block
    moved: Any = op.result.type if op.results else type_of(op, "src")
    demand(op, block.rank == 2 and block.shape[0] == 1, f"needs a block of one row, not {block}")
    demand(op, rows.rank == 1, "needs a list of rows, of rank 1")
    demand_shape(op, moved, (rows.size, block.shape[1]), "the tensor")
    demand_element(op, moved, _signless(block.element), "the tensor")


@checks("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")
def _mma(op: Op) -> None:
    barriers, predicates = op.operand_group("barriers"), op.operand_group("barrier_preds")
    demand(op, len(barriers) == len(predicates), "needs one predicate for each barrier")


def _signless(element: types.Type) -> types.Type:
    return types.named(element.text[1:]) if element.text.startswith(("si", "ui")) else element
