"""Removes layout conversions that need not move any data."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Graph
from workbench.passes.layout.links import rematerialize, takes_any_layout
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step


@compiler_pass
def fold_convert_layout(graph: Graph) -> Iterator[Step]:
    """Fold conversions into what they convert. Ops that this leaves unused are for `dce` to erase."""
    for convert in graph.ops("ttg.convert_layout"):
        wanted = convert.result.type
        source = convert.operands[0]
        origin = source.defining_op
        if origin and origin.name == "ttg.convert_layout" and source.type is not wanted:
            source = origin.operands[0]
            if source.type is wanted:
                why = f"It only undoes the conversion before it: {source} already has this layout."
                step = Step("round-trip", why, [convert, origin], [convert.result], f"replaced by {source}")
                convert.replace_with(source)
                yield step
                continue
            convert.set_operand(0, source)
            why = "Two conversions in a row do the work of one."
            yield Step("chain", why, [convert, origin], [convert.result], f"converts {source} directly")
            origin = source.defining_op

        if source.type is wanted:
            why = f"{source} already has this layout."
            step = Step("identity", why, [convert], [convert.result], f"replaced by {source}")
            convert.replace_with(source)
            yield step
        elif origin and takes_any_layout(origin):
            copy = rematerialize(origin, wanted, before=convert)
            why = f"Each thread can compute its own part of a {origin.name}, in any layout."
            step = Step(
                "recompute", why, [convert, origin, copy], [copy.result], "computed in the new layout"
            )
            convert.replace_with(copy.result)
            yield step
