"""Turn TTGIR back into TTIR, so that `assign-layouts` can lay it out for warps of another width."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Graph, Op
from workbench.ir.ops import function_type, row_of
from workbench.ir.types import TensorType
from workbench.passes.layout.links import set_encoding, tensors
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

_PORTABLE_DIALECTS = ("tt", "arith", "math", "scf", "cf", "ub")
_PORTABLE_OPS = ("ttg.convert_layout", "llvm.intr.assume")


def _is_portable(op: Op) -> bool:
    """Whether what it computes does not depend on which thread holds what."""
    if op.name == "tt.func":
        return not any(isinstance(type_, TensorType) for types in function_type(op) for type_ in types)
    return op.name.partition(".")[0] in _PORTABLE_DIALECTS or op.name in _PORTABLE_OPS or row_of(op).barrier


@compiler_pass
def drop_layouts(graph: Graph) -> Iterator[Step]:
    ops = graph.ops()
    for op in ops:
        if not _is_portable(op):
            raise op.error(
                f"is tied to layouts for warps of {graph.warp_size} lanes: "
                "for a GPU with other warps, compile the kernel's TTIR"
            )
    for value in tensors(value for op in ops for value in op.defined_values):
        set_encoding(value, None)
    for op in graph.ops("ttg.convert_layout"):
        op.replace_with(op.operands[0])
    why = f"The layouts are for warps of {graph.warp_size} lanes, and nothing in the kernel depends on them."
    graph.root.set_attr("ttg.threads-per-warp", None)
    graph.root.set_attr("ttg.target", None)
    yield Step("drop-layouts", why, [graph.root], decision="no encodings")
