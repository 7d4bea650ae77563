"""Gives each tensor descriptor the layout in which TMA is to put its blocks into shared memory.

It does the work of Triton's OptimizeDescriptorEncoding. A descriptor with a layout is a tensor map from then
on: `pipeline` and `rewrite-descriptors` turn its accesses into TMA copies. One without stays a masked access.
"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.errors import Error
from workbench.hardware import gpu_for
from workbench.ir.attributes import Attribute
from workbench.ir.graph import Graph, Op
from workbench.ir.ops import function_type, row_of
from workbench.ir.types import TensorDescType, Type, memdesc, tensordesc
from workbench.passes.memory.staging import bytes_in, tile_encoding
from workbench.passes.plans.tensor_maps import boxes, tensor_map_shape
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step


@compiler_pass
def lay_out_descriptors(graph: Graph) -> Iterator[Step]:
    """All get one or none does, since a launch passes all descriptors in the same way."""
    ops = graph.ops()
    values = [value for op in ops for value in op.defined_values if _laid_out(value.type) is not value.type]
    if not values:
        yield Step("no-descriptor", "No descriptor lacks a layout.", decision="nothing to do")
        return
    accesses = [op for op in ops if row_of(op).takes_descriptor]
    if not any(op.results and row_of(outer).loop for op in accesses for outer in op.ancestors()):
        why = "No loop loads by a descriptor, so no work could overlap with a TMA copy."
        yield Step("no-tma", why, accesses, decision="masked accesses")
        return
    for op in (*accesses, *graph.ops("tt.make_tensor_descriptor")):
        if obstacle := _obstacle(op):
            yield Step("no-tma", f"TMA cannot serve it: {obstacle}.", [op], decision="masked accesses")
            return
    for function in graph.functions:
        takes, gives = (
            ", ".join(str(_laid_out(each)) for each in types) for types in function_type(function)
        )
        function.set_attr("function_type", Attribute(f"({takes}) -> ({gives})"))
    for value in values:
        value.set_type(_laid_out(value.type))
        shape = tensor_map_shape(value.type)
        why = "TMA swizzles a block as it copies, so that tensor cores can read it where it lands."
        yield Step("tma", why, (), [value], f"{shape.swizzle}-byte swizzle")


def _laid_out(type_: Type) -> Type:
    if not isinstance(type_, TensorDescType) or type_.block.encoding:
        return type_
    return tensordesc(type_.block.with_encoding(tile_encoding(type_.block)))


def _obstacle(op: Op) -> str:
    if op.name in ("tt.descriptor_gather", "tt.descriptor_scatter", "tt.descriptor_reduce"):
        return "only plain loads and stores are rewritten from TTIR"
    type_ = _laid_out(op.operand("desc").type if row_of(op).takes_descriptor else op.result.type)
    assert isinstance(type_, TensorDescType)
    block = type_.block
    if bytes_in(block) > (gpu_for(op.graph.target).shared_bytes or 0):
        return "its block does not fit in shared memory"
    try:
        boxes(tensor_map_shape(type_), block.shape, memdesc(block.shape, block.element, block.encoding))
    except Error as error:
        return error.cause
    return ""
