"""What the CPU adds to global accesses, because its pointers have tags and its lanes take turns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.emulator.coroutine import coroutine
from workbench.emulator.machine.state import UNTAGGED
from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import PointerType, TensorType, element_of
from workbench.passes.lowering.context import Lowering, Rule, lowers

RULES: dict[str, Rule] = {}


@lowers("tt.ptr_to_int", table=RULES)
def pointer_to_integer(cx: Lowering, op: Op) -> None:
    """The address, without the tag that says which array it came from."""
    cx[op.result] = [cx.b.and_(address, UNTAGGED) for address in cx[op.operands[0]]]


@contextmanager
def writing_together(cx: Lowering, op: Op) -> Iterator[None]:
    """A warp's lanes finish their earlier accesses before any writes, and all write before any goes on."""
    b, row = coroutine(cx.b), row_of(op)
    stored = op.operands[1:2] if row.through_pointers and row.dialect == "tt" else ()
    tagged = {value: cx[value] for value in stored if _holds_pointers(value)}
    for value, addresses in tagged.items():
        cx[value] = [b.and_(address, UNTAGGED) for address in addresses]
    b.gather_lanes()
    yield
    if not (op.next and op.next.name == "tt.return" and not cx.calls):
        b.gather_lanes()
    cx.bind(list(tagged), list(tagged.values()))


def makes_pointers(op: Op) -> bool:
    """Whether it gives a pointer that is computed from no other, and so may lead into any array."""
    if op.name == "tt.func":
        given = op.body.arguments if op.regions[0] else ()
        return any(isinstance(value.type, TensorType) and _holds_pointers(value) for value in given)
    is_fresh = op.name == "tt.load" or not (op.regions or any(map(_holds_pointers, op.operands)))
    return is_fresh and op.name != "ttg.global_scratch_alloc" and any(map(_holds_pointers, op.results))


def _holds_pointers(value: Value) -> bool:
    return isinstance(element_of(value.type), PointerType)
