"""An op against its row in the table: counts, attributes and types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from workbench.ir.graph import Op
from workbench.ir.ops import OpRow
from workbench.ir.ops.row import Slot
from workbench.ir.types import TensorType, Type

Types = Mapping[str, Sequence[Type]]


def check_outline(op: Op, row: OpRow) -> Types:
    """Check all that does not depend on types, and give the types by slot."""
    operands = row.group_operands([value._type for value in op._operands], op._attrs)
    if operands is None:
        raise op.error(f"has {len(op.operands)} operands, but takes {_listed(row.operands)}")
    results = row.group_results([value._type for value in op._results], op._attrs)
    if results is None:
        raise op.error(f"has {len(op.results)} results, but gives {_listed(row.results)}")
    if row.regions is not None and len(op._regions) != row.regions:
        raise op.error(f"has {len(op.regions)} regions, but takes {row.regions}")
    if row.successors not in (None, len(op._successors)):
        raise op.error(f"branches to {len(op.successors)} blocks, but takes {row.successors}")
    for name, slot in row.attributes.items():
        text = op._attrs.get(name)
        if text is None:
            if slot.required:
                raise op.error(f"needs the attribute '{name}'")
        elif text != slot.default and not slot.kind.admits(text):
            raise op.error(f"needs {slot.kind.description} for its attribute '{name}', not {text}")
    return results | operands


def check_types(op: Op, row: OpRow, types: Types) -> None:
    slots = (*row.operands, *row.results)
    for slot in slots:
        for type_ in types[slot.name]:
            if not slot.kind.admits(type_):
                raise op.error(f"needs {slot.kind.description} for '{slot.name}', not {type_}")
    for slot in slots:
        actual = types[slot.name]
        expected = slot.derive(types) if slot.source else None
        if expected is None or (not actual and (slot.arity == "?" or slot.source not in types)):
            continue
        if slot.source not in types:
            expected = [*expected] * len(actual)
        if len(expected) != len(actual):
            raise op.error(f"has {len(actual)} '{slot.name}' for {len(expected)} '{slot.source}'")
        for wanted, found in zip(expected, actual, strict=True):
            if wanted is not found:
                raise op.error(f"needs '{slot.name}' to have type {wanted}, not {found}")
    if row.elementwise:
        _check_elementwise(op)


def _check_elementwise(op: Op) -> None:
    values = [value._type for value in (*op._operands, *op._results)]
    tensors = [type_ for type_ in values if isinstance(type_, TensorType)]
    if not tensors:
        return
    scalars_allowed = op._name in ("arith.select", "tt.elementwise_inline_asm", "tt.extern_elementwise")
    if len(tensors) < len(values) and not (scalars_allowed and isinstance(values[-1], TensorType)):
        raise op.error("works element by element, so it cannot mix tensors and scalars")
    first = tensors[0]
    for other in tensors[1:]:
        # Triton's own ops, unlike MLIR's, take a missing encoding to match any.
        lenient = op._name.startswith("tt.") and None in (first.encoding, other.encoding)
        if other.shape != first.shape or (other.encoding != first.encoding and not lenient):
            differing = "shape" if other.shape != first.shape else "encoding"
            raise op.error(f"works element by element, but {first} and {other} differ in {differing}")


def _listed(slots: Sequence[Slot]) -> str:
    remarks = {"": "", "?": " (optional)", "*": " (any number)"}
    return ", ".join(slot.name + remarks[slot.arity] for slot in slots) or "none"
