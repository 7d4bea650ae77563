"""How many bytes of shared memory an op needs, and why."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, cast

from workbench import layouts
from workbench.ir.graph import Op, Value
from workbench.ir.ops import ops_where
from workbench.ir.types import SHARED_MEMORY, MemDescType, TensorType, Type, bit_width
from workbench.layouts.allocator import Allocator
from workbench.layouts.conversion import Conversion, conversion, stored_bits
from workbench.layouts.meaning import shape_text
from workbench.layouts.reduction import reduction_bytes

SCRATCH_ALIGNMENT = 128
#: On an op, the scratch that our lowering takes in place of Triton's.
RESERVED = "workbench.scratch_bytes"
#: Those that give old values.
ATOMICS = ops_where(lambda row: row.atomic and row.reads_global and row.name != "tt.atomic_poll")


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


def conversion_under(op: Op, allocator: Allocator) -> Conversion:
    source, result = _tensor(op.operands[0]), _tensor(op.result)
    forced = "force_warp_shuffle" in op.attrs
    return conversion(
        _encoding(source), _encoding(result), source.shape, bit_width(source), allocator, forced
    )


def uses_padding(op: Op, allocator: Allocator) -> bool:
    return allocator.pads_on_request and "amdg.use_padded_scratch_shmem" in op.attrs


def _convert_layout(op: Op, allocator: Allocator) -> Size:
    cost = conversion_under(op, allocator)
    if not cost.needs_shared_memory:
        return Size(0, cost.why)
    if uses_padding(op, allocator):
        return Size(cost.padded.bytes, "The op asks for the padded scheme.")
    return Size(cost.scratch_bytes(), f"{allocator} uses the {cost.scheme} scheme.")


def _reduce(op: Op, allocator: Allocator) -> Size:
    layout, axis = _layout(op.operands[0]), op.attr("axis")
    warps = layout.count_along("warp", axis)
    if allocator.release >= "3.8":
        widths = tuple(stored_bits(bit_width(operand.type)) for operand in op.operands)
        if size := reduction_bytes(layout, axis, widths, allocator):
            why = f"The parts that the warps along axis {axis} leave are converted into lanes, swizzled."
            return Size(size, why)
    if warps == 1:
        return Size(0, f"One warp spans axis {axis}, so shuffles do the work.")
    shape = (*layout.shape[:axis], warps, *layout.shape[axis + 1 :])
    each = _operand_bytes(op)
    why = f"Each of the {warps} warps along axis {axis} leaves its part: {shape_text(shape)} x {each} bytes."
    return Size(math.prod(shape) * each, why)


def _scan(op: Op, allocator: Allocator) -> Size:
    layout, axis = _layout(op.operands[0]), op.attr("axis")
    if not isinstance(_tensor(op.operands[0]).encoding, layouts.Blocked):
        return Size(0, "Only a scan in a blocked layout gets scratch.")
    if layout.count_along("warp", axis) == 1:
        return Size(0, f"One warp spans axis {axis}, so shuffles do the work.")
    if allocator.release >= "3.9" and layout.count_along("block", axis) > 1:
        return Size(0, "A scan across CTAs gets no scratch.")
    if allocator.release >= "3.7":
        layout = layout.without_copies()
    shape = layout.shape_per_block if allocator.release >= "3.9" else layout.shape
    warps = rows = tiles = 1
    for dim, contiguous in enumerate(layout.leading_tile):
        lanes_here, warps_here = layout.count_along("lane", dim), layout.count_along("warp", dim)
        warps *= warps_here
        rows *= 1 if dim == axis else lanes_here * contiguous
        tiles *= -(-shape[dim] // (contiguous * lanes_here * warps_here))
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


def _gather(op: Op, allocator: Allocator) -> Size:
    if is_warp_local_gather(op):
        return Size(0, "Each warp holds all the elements that its indices can name, so shuffles do the work.")
    source = _tensor(op.operands[0])
    each = element_bytes(source)
    why = (
        "An index can name another warp's element, "
        f"so all {shape_text(source.shape)} x {each} bytes are stored."
    )
    return Size(source.size * each, why)


def _histogram(op: Op, allocator: Allocator) -> Size:
    bins, lanes = _tensor(op.result).size, op.graph.warp_size
    masks = _layout(op.operands[0]).masks
    if allocator.release >= "3.9" and bins <= 2 and not masks["warp"] and not any(masks["block"]):
        return Size(0, f"One warp counts {counted(bins, 'bin')} by ballots alone.")
    each = max(4, element_bytes(op.result.type))
    why = f"A {each}-byte counter for each of {bins} bins, and at least {lanes}: one a lane."
    return Size(max(bins, lanes) * each, why)


def _atomic(op: Op, allocator: Allocator) -> Size:
    result = op.result.type
    if not op.result.users:
        return Size(0, "Its result is not used.")
    if op.name == "tt.atomic_poll" and not op.optional_operand("timeout"):
        return Size(0, "Without a timeout, its result is always true.")
    if op.name.startswith("amdg.") and allocator.release < "3.8":
        return Size(0, f"{allocator} does not hand on the result of a buffer atomic.")
    if not isinstance(result, TensorType):
        is_alone = op.graph.num_warps == op.graph.num_ctas == 1
        if allocator.release >= "3.9" and is_alone and op.name != "tt.atomic_poll":
            return Size(0, "There is one warp, so a shuffle hands the old value on.")
        return Size(element_bytes(result), "One thread does it, and hands the old value to all the others.")
    if allocator.release == "3.4":
        return Size(0, f"{allocator} hands on only a scalar result.")
    layout = _layout(op.result)
    copies = layout.replication
    if not any(copies.values()):
        return Size(0, "No element has two owners, so nobody needs another thread's result.")
    if allocator.release >= "3.9" and not copies["warp"] and not copies["block"]:
        return Size(0, "All owners of an element are in one warp, so a shuffle hands the old value on.")
    shape, each = layout.shape_per_block, element_bytes(result)
    why = (
        f"One owner of each element does it, and hands the old value on: {shape_text(shape)} x {each} bytes."
    )
    return Size(math.prod(shape) * each, why)


def _warp_specialize(op: Op, allocator: Allocator) -> Size:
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
SCRATCH: dict[str, Callable[[Op, Allocator], Size]] = {
    "ttg.convert_layout": _convert_layout,
    "tt.reduce": _reduce,
    "tt.scan": _scan,
    "tt.gather": _gather,
    "tt.histogram": _histogram,
    **dict.fromkeys(ATOMICS, _atomic),
    "tt.atomic_poll": _atomic,
    "ttg.local_atomic_scatter_rmw": _atomic,
    "ttg.warp_specialize": _warp_specialize,
    "ttng.tensormap_create": lambda op, allocator: Size(
        128, "A tensor map is put together in shared memory."
    ),
}


def scratch_under(op: Op, allocator: Allocator) -> Size:
    """What the table says, unless `choose-lowerings` has reserved another amount."""
    if RESERVED in op.attrs:
        return Size(op.attr(RESERVED), "The lowering chosen for it reserved this much.")
    return tritons_scratch(op, allocator)


def tritons_scratch(op: Op, allocator: Allocator) -> Size:
    return SCRATCH[op.name](op, allocator) if op.name in SCRATCH else Size(0, "It works in registers.")


def _operand_bytes(op: Op) -> int:
    return sum(element_bytes(operand.type) for operand in op.operands)


def _tensor(value: Value) -> TensorType:
    return cast(TensorType, value.type)


def _encoding(tensor: TensorType) -> layouts.Encoding:
    return cast(layouts.Encoding, tensor.encoding)  # `linear_layout` names a missing one


def _layout(value: Value) -> layouts.LinearLayout:
    tensor = _tensor(value)
    return layouts.linear_layout(_encoding(tensor), tensor.shape)
