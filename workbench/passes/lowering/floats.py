"""Float types and the conversions between them."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.ir.types import F32, F64, Type
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering


def working_type(element: Type) -> Type:
    """The type in which arithmetic on this one is done."""
    return F64 if element is F64 else F32


def convert(
    cx: Lowering, values: Sequence[Reg], source: Type, destination: Type, rounding: str = "rtne"
) -> list[Reg]:
    if source is destination:
        return list(values)
    cast = "fpext" if WIDTHS[source.text] < WIDTHS[destination.text] else "fptrunc"
    return [cx.b.cast(cast, value, destination.text) for value in values]
