"""Turns the ops on tensor descriptors into tensor maps, and TMA copies through shared memory.

It mirrors Triton's TMALowering. Triton's pipeliner has rewritten only the loads and stores that it could
overlap with other work. Each of the others is waited for where it stands.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import cast

from workbench.errors import Error
from workbench.hardware.tensor_maps import SWIZZLES
from workbench.ir.attributes import Attribute
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import enum_name, row_of
from workbench.ir.ops.row import SEGMENTS
from workbench.ir.types import (
    I1,
    I8,
    MemDescType,
    TensorDescType,
    TensorType,
    Type,
    bit_width,
    memdesc,
    pointer,
)
from workbench.layouts import Blocked, NvmmaShared, Slice
from workbench.passes.inserting import Site
from workbench.passes.memory import mbarriers
from workbench.passes.memory.staging import bytes_in, read_from, unconverted
from workbench.passes.plans.registers import thread_layout_of
from workbench.passes.plans.tensor_maps import (
    PADDED_FP4,
    ROWS_AT_ONCE,
    always_only_reads,
    counts_half_bytes,
    tensor_map_shape,
)
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step
from workbench.signature import TENSOR_MAP_BYTES

_LOADS = {
    "tt.descriptor_load": "ttng.async_tma_copy_global_to_local",
    "tt.descriptor_gather": "ttng.async_tma_gather",
}
_STORES = {
    "tt.descriptor_store": "ttng.async_tma_copy_local_to_global",
    "tt.descriptor_reduce": "ttng.async_tma_reduce",
    "tt.descriptor_scatter": "ttng.async_tma_scatter",
}
DESCRIPTOR_OPS = ("tt.make_tensor_descriptor", *_LOADS, *_STORES)


@compiler_pass
def rewrite_descriptors(graph: Graph) -> Iterator[Step]:
    """Run it once tensors have their layouts, and before `allocate-shared-memory`."""
    ops = graph.ops(*DESCRIPTOR_OPS)
    for op in ops:
        rewrite = _load if op.name in _LOADS else _store if op.name in _STORES else _make
        try:
            step = rewrite(DescriptorSite(op))
        except Error as error:
            raise (error if error.place else op.error(f"cannot use TMA: {error.cause}")) from None
        yield step
    if not ops:
        yield Step("no-descriptor", "No op makes, loads or stores by a descriptor.", decision="no change")


def is_tensor_map(descriptor: Value) -> bool:
    return isinstance(descriptor.type, TensorDescType) and bool(descriptor.type.block.encoding)


class DescriptorSite(Site):
    """An op on a descriptor, before which the ops that replace it are created."""

    def __init__(self, op: Op) -> None:
        super().__init__(op)
        descriptor = op.result if op.name == "tt.make_tensor_descriptor" else op.operand("desc")
        self.map = tensor_map_shape(descriptor.type)
        self.block = cast(TensorDescType, descriptor.type).block
        self.is_fp4 = self.map.element_type == PADDED_FP4

    def times(self, value: Value, factor: int) -> Value:
        if factor == 1:
            return value
        return self.create("arith.muli", [value, self.constant(factor, value.type)], value.type).result

    def buffer_for(self, moved: Type, *, mutable: bool) -> MemDescType:
        """In the descriptor's layout. The tensor may lack the block's dimensions of size 1."""
        assert isinstance(moved, TensorType)
        encoding = self.block.encoding
        if not isinstance(encoding, NvmmaShared) or encoding.rank != moved.rank:
            encoding = NvmmaShared(self.map.swizzle, False, bit_width(moved), self.is_fp4, moved.rank)
        return memdesc(moved.shape, moved.element, encoding, mutable=mutable)

    def source(self) -> Value:
        return unconverted(self.op.operand("src"))

    def erase_store(self) -> None:
        converted = self.op.operand("src").defining_op
        self.op.erase()
        if converted and converted.name == "ttg.convert_layout" and not converted.result.is_used:
            converted.erase()

    @cached_property
    def coordinates(self) -> list[Value]:
        op = self.op
        if row_of(op).exchange:
            *outer, column = self._in_runs(op.operand("x_offsets")), op.operand("y_offset")
        else:
            *outer, column = op.operand_group("indices")
        return [*outer, self.times(column, 2 if self.is_fp4 and counts_half_bytes(op) else 1)]

    def _in_runs(self, rows: Value) -> Value:
        """One thread names four rows to an instruction, and the warps share the instructions out."""
        assert isinstance(rows.type, TensorType)
        layout = thread_layout_of(rows.type)
        if layout.run(0) >= ROWS_AT_ONCE and not any(layout.lane):
            return rows
        parent = Blocked((1, ROWS_AT_ONCE), (1 << len(layout.lane), 1), (1, 1 << len(layout.warp)), (1, 0))
        return self.create("ttg.convert_layout", [rows], rows.type.with_encoding(Slice(0, parent))).result


def _make(site: DescriptorSite) -> Step:
    op, size = site.op, bit_width(site.block) // 8
    *outer, width = op.operand_group("shape")
    # A tensor map lists the innermost dimension first, and counts strides in bytes.
    sizes = [site.times(width, 2 if site.is_fp4 else 1), *reversed(outer)]
    strides = [site.times(stride, size) for stride in reversed(op.operand_group("strides")[:-1])]
    box, ones = [site.constant(side) for side in reversed(site.map.box)], [site.constant(1)] * len(sizes)
    place = site.create(
        "ttg.global_scratch_alloc", [], pointer(I8), nbytes=TENSOR_MAP_BYTES, alignment=TENSOR_MAP_BYTES
    ).result
    groups = [[place], [op.operand("base")], box, sizes, strides, ones]
    made = site.create(
        "ttng.tensormap_create",
        [value for group in groups for value in group],
        elem_type=site.map.element_type,
        interleave_layout=0,
        swizzle_mode=SWIZZLES.index(site.map.swizzle),
        fill_mode=int(enum_name(op, "padding") == "nan"),
        **{SEGMENTS: list(map(len, groups))},
    )
    site.create("ttng.tensormap_fenceproxy_acquire", [place])
    descriptor = site.create("ttng.reinterpret_tensor_descriptor", [place], op.result.type).result
    op.replace_with(descriptor)
    why = "TMA reads a tensor's address, shape and strides from a map, so each program writes one to memory."
    return Step("tensor-map", why, [made], [descriptor], f"boxes of {'x'.join(map(str, site.map.box))}")


def start_load(load: Op, buffer: Value, mbarrier: Value) -> Op:
    """Before a load by a descriptor, start the TMA copy that does its work."""
    site = DescriptorSite(load)
    coordinates, always = site.coordinates, site.constant(1, I1)
    copy = site.create(_LOADS[load.name], [load.operand("desc"), *coordinates, mbarrier, buffer, always])
    if row_of(copy).segmented:
        copy.set_attr(SEGMENTS, [1, len(coordinates), 0, 1, 1, 1])
    return copy


def _load(site: DescriptorSite) -> Step:
    op, size = site.op, bytes_in(site.op.result.type)
    buffer = site.create("ttg.local_alloc", [], site.buffer_for(op.result.type, mutable=True)).result
    mbarrier = mbarriers.allocate(site, "landed")
    site.create("ttng.barrier_expect", [mbarrier, site.constant(1, I1)], size=size)
    copy = start_load(op, buffer, mbarrier)
    mbarriers.wait(site, mbarrier, site.constant(0))
    mbarriers.retire(site, mbarrier)
    read_from(buffer, op)
    why = "TMA writes only shared memory. The threads wait at an mbarrier for its bytes, and then load them."
    return Step("load", why, [copy], [buffer], f"{size:,} bytes through shared memory")


def start_store(site: DescriptorSite, buffer: Value) -> Op:
    """Before a store by a descriptor, start the TMA copy from a buffer that the threads have filled."""
    op = site.op
    site.create("ttng.fence_async_shared", bCluster=False)
    kind = {"kind": op.attrs["kind"]} if op.name == "tt.descriptor_reduce" else {}
    return site.create(_STORES[op.name], [op.operand("desc"), *site.coordinates, buffer], **kind)


def _store(site: DescriptorSite) -> Step:
    # Coordinates may need scratch, which the buffer can have after them.
    _, source = site.coordinates, site.source()
    buffer = site.create("ttg.local_alloc", [source], site.buffer_for(source.type, mutable=False)).result
    copy = start_store(site, buffer)
    wait = site.create("ttng.async_tma_store_wait", pendings=0)
    if _ends_kernel(site.op) and not always_only_reads(wait):
        wait.set_attr("read_only", Attribute("unit"))
    site.erase_store()
    why = "TMA reads only shared memory. The threads store and fence there, and wait before it is used again."
    return Step("store", why, [copy], [buffer], "through shared memory")


def _ends_kernel(op: Op) -> bool:
    """Then no thread can look for the bytes, so it is enough that they have left shared memory."""
    is_last = op.next is not None and op.next.name == "tt.return"
    return is_last and op.block.parent.attr("sym_visibility", "public") == "public"
