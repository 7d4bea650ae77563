"""Converts a tensor whose layout no `tcgen05.ld` or `tcgen05.st` serves, after its load or before its store.

It mirrors Triton's RelayoutTritonGPU, after which it finds nothing to do.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from workbench.errors import Error
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.types import TensorType
from workbench.layouts import Encoding
from workbench.passes.plans.registers import thread_layout_of
from workbench.passes.plans.tensor_memory import cells_of, fitting_layout, plan_access
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step


@compiler_pass
def fit_tensor_memory(graph: Graph) -> Iterator[Step]:
    """Run it before `allocate-shared-memory`, since a conversion may need scratch."""
    for op, tensor, layout in misfits(graph):
        own = tensor.type
        assert isinstance(own, TensorType)
        if op.name == "ttng.tmem_load":
            tensor.set_type(own.with_encoding(layout))
            conversion = graph.create("ttg.convert_layout", [tensor], [own], after=op)
            tensor.replace_all_uses_with(conversion.result, except_in=conversion)
        else:
            conversion = graph.create("ttg.convert_layout", [tensor], [own.with_encoding(layout)], before=op)
            op.set_operands([conversion.result if value is tensor else value for value in op.operands])
        why = (
            "A warp reaches only its own 32 lanes of tensor memory, in a few shapes, and this layout is none."
        )
        yield Step("convert", why, [op, conversion], [conversion.result], "converted")


def misfits(graph: Graph) -> list[tuple[Op, Value, Encoding]]:
    """Each access that a conversion would mend, with its tensor and the layout to give that."""
    found: list[tuple[Op, Value, Encoding]] = []
    for op in graph.ops("ttng.tmem_alloc", "ttng.tmem_load", "ttng.tmem_store"):
        if not op.operands or "redOp" in op.attrs:
            continue
        view, tensor = ends_of(op)
        with suppress(Error):  # Lowering names the op and the cause.
            cells, own = cells_of(view), thread_layout_of(tensor.type)
            if plan_access(cells, own) is None and isinstance(tensor.type, TensorType):
                layout = fitting_layout(cells, 1 << len(own.warp))
                if plan_access(cells, thread_layout_of(tensor.type.with_encoding(layout))):
                    found.append((op, tensor, layout))
    return found


def ends_of(op: Op) -> tuple[Value, Value]:
    """The view and the tensor."""
    if op.name == "ttng.tmem_load":
        return op.operand("src"), op.result
    return op.result if op.name == "ttng.tmem_alloc" else op.operand("dst"), op.operand("src")
