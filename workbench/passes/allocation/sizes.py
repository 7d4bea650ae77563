"""How many bytes of shared memory an op needs, and why."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, cast

from workbench import layouts
from workbench.ir.graph import Op, Value
from workbench.ir.types import SHARED_MEMORY, MemDescType, TensorType, Type, bit_width
from workbench.layouts.conversion import Conversion, conversion
from workbench.layouts.meaning import shape_text

SCRATCH_ALIGNMENT = 128
RESERVED = "workbench.scratch_bytes"
_PADDED_SCRATCH = ("amdgpu.use_padded_scratch_shmem", "amdg.use_padded_scratch_shmem")


class Size(NamedTuple):
    bytes: int
    why: str
    alignment: int = SCRATCH_ALIGNMENT


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def element_bytes(type_: Type) -> int:
    """Even an `i1` takes a whole byte."""
    return -(-bit_width(type_) // 8)


def is_shared(type_: Type) -> bool:
    return isinstance(type_, MemDescType) and type_.space == SHARED_MEMORY


def allocation_size(op: Op) -> Size:
    """The size of a `ttg.local_alloc` in shared memory."""
    buffer = cast(MemDescType, op.result.type)
    encoding, each = buffer.encoding, element_bytes(buffer)
    shape = layouts.shape_per_cta(encoding, buffer.shape)
    elements = math.prod(shape)
    why = f"{shape_text(shape)} elements"
    if shape != buffer.shape:
        why += f" (one CTA's part of {shape_text(buffer.shape)})"
    alignment = 16
    if isinstance(encoding, layouts.PaddedShared):
        padding = encoding.padded(elements - 1) + 1 - elements
        elements += padding
        why += f" and {padding:,} of padding"
    elif isinstance(encoding, layouts.NvmmaShared):
        alignment = 8 * max(16, encoding.swizzling_byte_width)
        if encoding.fp4_padded:
            elements *= 2
            why += ", doubled by fp4Padded,"
    elif isinstance(encoding, layouts.SharedLinear):
        alignment = encoding.alignment
    alignment = op.attr("alignment", alignment)
    if not isinstance(alignment, int) or alignment < 1:
        raise op.error(f"has the alignment {alignment}, which is not a positive number")
    return Size(elements * each, f"{why} x {each} bytes of {buffer.element}.", alignment)


def conversion_of(op: Op) -> Conversion:
    """What a `ttg.convert_layout` has to do."""
    source, result = _tensor(op.operands[0]), _tensor(op.result)
    return conversion(_encoding(source), _encoding(result), source.shape, bit_width(source))


def uses_padding(op: Op) -> bool:
    return any(name in op.attrs for name in _PADDED_SCRATCH)


def _convert_layout(op: Op) -> Size:
    cost, padded = conversion_of(op), uses_padding(op)
    if not cost.needs_shared_memory:
        return Size(0, cost.why)
    if padded:
        return Size(cost.padded.bytes, "The op asks for the padded scheme.")
    return Size(cost.swizzled.bytes, "The op does not ask for padding, so the swizzled scheme applies.")


def _reduce(op: Op) -> Size:
    layout, axis = _layout(op.operands[0]), op.attr("axis")
    warps = layout.count_along("warp", axis)
    if warps == 1:
        return Size(0, f"One warp spans axis {axis}, so shuffles do the work.")
    shape = (*layout.shape[:axis], warps, *layout.shape[axis + 1 :])
    each = _operand_bytes(op)
    why = f"Each of the {warps} warps along axis {axis} leaves its part: {shape_text(shape)} x {each} bytes."
    return Size(math.prod(shape) * each, why)


def _scan(op: Op) -> Size:
    layout, axis = _layout(op.operands[0]), op.attr("axis")
    if not isinstance(_tensor(op.operands[0]).encoding, layouts.Blocked):
        return Size(0, "Only a scan in a blocked layout gets scratch.")
    if layout.count_along("warp", axis) == 1:
        return Size(0, f"One warp spans axis {axis}, so shuffles do the work.")
    warps = rows = tiles = 1
    for dim, contiguous in enumerate(layout.leading_tile):
        lanes_here, warps_here = layout.count_along("lane", dim), layout.count_along("warp", dim)
        warps *= warps_here
        rows *= 1 if dim == axis else lanes_here * contiguous
        tiles *= -(-layout.shape[dim] // (contiguous * lanes_here * warps_here))
    each = _operand_bytes(op)
    why = f"A running total for {warps} warps x {rows} rows in a warp x {tiles} tiles, of {each} bytes each."
    return Size(warps * rows * tiles * each, why)


def is_warp_local_gather(op: Op) -> bool:
    """Whether each warp holds whole lines of the source along the axis, and the indices into those lines."""
    source, indices, axis = _layout(op.operands[0]), _layout(op.operands[1]), op.attr("axis")
    if any(
        layout.count_along(level, axis) > 1 for layout in (source, indices) for level in ("warp", "block")
    ):
        return False
    threads, off_axis = ("lane", "warp", "block"), source.outputs.keys() - {f"dim{axis}"}
    return source.sublayout(threads, off_axis) == indices.sublayout(threads, off_axis)


def _gather(op: Op) -> Size:
    if is_warp_local_gather(op):
        return Size(0, "Each warp holds all the elements that its indices can name, so shuffles do the work.")
    source = _tensor(op.operands[0])
    each = element_bytes(source)
    why = (
        "An index can name another warp's element, "
        f"so all {shape_text(source.shape)} x {each} bytes are stored."
    )
    return Size(source.size * each, why)


def _histogram(op: Op) -> Size:
    bins, lanes = _tensor(op.result).size, op.graph.warp_size
    return Size(
        max(bins, lanes) * 4, f"A 4-byte counter for each of {bins} bins, and at least {lanes}: one a lane."
    )


def _atomic(op: Op) -> Size:
    if not op.result.users:
        return Size(0, "Its result is not used.")
    result, each = op.result.type, element_bytes(op.result.type)
    if not isinstance(result, TensorType):
        return Size(each, "One thread does it, and hands the old value to all the others.")
    layout = _layout(op.result)
    if layout.is_injective:
        return Size(0, "No element has two holders, so nobody needs another thread's result.")
    shape = layout.shape_per_block
    why = (
        f"One holder of each element does it, and hands the old value on: {shape_text(shape)} x {each} bytes."
    )
    return Size(math.prod(shape) * each, why)


def _warp_specialize(op: Op) -> Size:
    captures = op.operands or op.regions[1][0].terminator.operands
    sizes = [_capture_bytes(value.type) for value in captures]
    why = f"Its captures reach the partitions through memory: {' + '.join(map(str, sizes))} bytes."
    return Size(sum(sizes), why if sizes else "It captures nothing.", alignment=8)


def _capture_bytes(type_: Type) -> int:
    """A descriptor is a pointer; in shared memory it also has a 4-byte offset for each dimension."""
    if isinstance(type_, MemDescType):
        return 8 + (4 * type_.rank if is_shared(type_) else 0)
    return element_bytes(type_)


#: The scratch that an op needs while it runs, by the op's name. Any other op needs none.
SCRATCH: dict[str, Callable[[Op], Size]] = {
    "ttg.convert_layout": _convert_layout,
    "tt.reduce": _reduce,
    "tt.scan": _scan,
    "tt.gather": _gather,
    "tt.histogram": _histogram,
    "tt.atomic_rmw": _atomic,
    "tt.atomic_cas": _atomic,
    "tt.atomic_load": _atomic,
    "ttg.warp_specialize": _warp_specialize,
    "ttng.tensormap_create": lambda op: Size(128, "A tensor map is put together in shared memory."),
}


def scratch_of(op: Op) -> Size:
    """What the table says, unless `choose-lowerings` has reserved more."""
    usual = SCRATCH[op.name](op) if op.name in SCRATCH else Size(0, "It works in registers.")
    reserved = op.attr(RESERVED, 0)
    return (
        Size(reserved, "The lowering chosen for it reserved this much.") if reserved > usual.bytes else usual
    )


def _operand_bytes(op: Op) -> int:
    return sum(element_bytes(operand.type) for operand in op.operands)


def _tensor(value: Value) -> TensorType:
    return cast(TensorType, value.type)


def _encoding(tensor: TensorType) -> layouts.Encoding:
    return cast(layouts.Encoding, tensor.encoding)  # `linear_layout` names a missing one


def _layout(value: Value) -> layouts.LinearLayout:
    tensor = _tensor(value)
    return layouts.linear_layout(_encoding(tensor), tensor.shape)
