"""What keeps an access to global memory from being wide.

It asks the axis analysis what it would find if some values were known to be multiples of 16. If that does not
help, it looks for the op at which consecutive numbers stop being so.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from workbench.diagnose.profiling.findings.evidence import Evidence
from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import PointerType, ScalarType, element_of
from workbench.passes.axis.assumptions import AS_TRITON
from workbench.passes.axis.hints import Hint, hints_in
from workbench.passes.axis_info import AxisInfos, solve
from workbench.walks import reachable

#: Triton's launcher promises this of each integer and each pointer of which it is true.
MULTIPLE = 16


class Access(NamedTuple):
    op: Op
    pointer: Value
    mask: Value | None
    offsets: Value | None

    @property
    def addresses(self) -> Value:
        return self.offsets or self.pointer

    def width(self, infos: AxisInfos, masked: bool = True) -> int:
        """The elements that addresses and mask allow, along the best dimension."""
        dims = range(len(infos[self.addresses].contiguity))
        mask = self.mask if masked else None
        return max(infos.vector_width(self.pointer, dim, mask, self.offsets).elements for dim in dims)


class Causes:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._hints = evidence, hints_in(evidence.graph)
        self._solved: dict[frozenset[Value], AxisInfos] = {}

    def infos(self, multiples: Iterable[Value] = ()) -> AxisInfos:
        """Triton's view, if these were multiples of 16."""
        if (key := frozenset(multiples)) not in self._solved:
            promised = dict.fromkeys(key, Hint((), (MULTIPLE,), ()))
            self._solved[key] = solve(self._evidence.graph, AS_TRITON, self._hints | promised)
        return self._solved[key]

    def behind(self, *values: Value | None) -> list[Value]:
        """All that they are computed from, nearest first. What is loaded is a fresh start."""

        def inputs(value: Value) -> Sequence[Value]:
            return () if _is_loaded(value) else self._evidence.inputs(value)

        return [*reachable(filter(None, values), inputs)]

    def unpromised(self, access: Access, wanted: int) -> tuple[list[Value], int]:
        """The fewest arguments or loaded numbers whose being multiples widens it most, and that width."""
        infos, behind = self.infos(), self.behind(*access[1:])
        unknown = [each for each in behind if _is_whole(each) and max(infos[each].divisibility) < MULTIPLE]
        # Loaded numbers come first, so that they are the first to be done without.
        needed = [*filter(_is_loaded, unknown), *filter(is_argument, unknown)]
        best = min(wanted, access.width(self.infos(needed)))
        for value in [*needed]:
            others = [each for each in needed if each is not value]
            if access.width(self.infos(others)) >= best:
                needed = others
        return needed, best

    def breakers(self, access: Access) -> list[Op]:
        """The ops that give shorter runs than they are given."""
        infos = self.infos()

        def run(value: Value) -> int:
            return max(infos[value].contiguity)

        ops = (value.defining_op for value in self.behind(access.addresses))
        return [
            op
            for op in ops
            if op and not op.regions and op.operands and run(op.results[0]) < max(map(run, op.operands))
            if not (op.name in ("arith.addi", "tt.addptr") and len(op.results[0].type.shape) > 1)  # type: ignore[attr-defined]
        ]


def is_argument(value: Value) -> bool:
    parent = None if value.defining_op else value.block.parent
    return bool(parent and parent.name == "tt.func" and parent.attr("sym_visibility", "public") == "public")


def _is_loaded(value: Value) -> bool:
    op = value.defining_op
    return bool(op and (row_of(op).load or row_of(op).atomic))


def _is_whole(value: Value) -> bool:
    element = element_of(value.type)
    is_integer = isinstance(element, ScalarType) and not element.is_float and element.bits > 1
    return is_integer or isinstance(element, PointerType)
