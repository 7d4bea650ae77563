"""The producer's own copy of a nest of loops, which computes nothing but the addresses of some loads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from workbench.hardware.wgmma import WARP_GROUP
from workbench.ir.graph import Op, Value
from workbench.ir.ops import is_pure, row_of
from workbench.ir.types import TensorType
from workbench.layouts import Blocked, Encoding, Slice
from workbench.passes.inserting import Site
from workbench.passes.layout.links import set_encoding, takes_any_layout, tensors
from workbench.passes.pipelining.lookahead import next_of, used_by
from workbench.passes.plans.partitions import SPECIALIZE
from workbench.passes.rewriting import ValueMap, clone
from workbench.walks import reachable, reverse_post_order

#: Beside elementwise ops, those that stay valid when all their layouts lose the same warps.
_KEEP_LAYOUTS = ("tt.expand_dims", "tt.broadcast", "tt.load", "scf.for", "scf.if")
#: What a thread needs to start TMA copies, and to compute the addresses for its `cp.async`.
_REGISTERS = {1: 40, WARP_GROUP: 72}
#: What each thread of three groups starts with.
_AT_LAUNCH = 168


def consumer_registers(producers: int) -> int:
    """The two groups of consumers share what the producer's gives up."""
    return _AT_LAUNCH + (_AT_LAUNCH - _REGISTERS[producers]) // 2


def nest_of(loop: Op) -> list[Op]:
    """It and the loops directly around it, outermost first."""
    return [*nest_of(loop.parent), loop] if loop.parent and loop.parent.name == "scf.for" else [loop]


class ProducerLoops:
    def __init__(self, loop: Op, loads: Sequence[Op]) -> None:
        self.nest, self.loads = nest_of(loop), loads
        self.outer = self.nest[0]
        #: One thread starts a TMA copy, but a `cp.async` moves only 16 bytes for each.
        self.warps = WARP_GROUP if any(load.name == "tt.load" for load in loads) else 1
        bounds = [value for each in self.nest for value in each.operands[:3]]
        addresses = [value for load in loads for value in load.operands]
        self.needed = set(reachable([*bounds, *addresses], self._sources))
        self.ops = [op for op in self.outer.walk() if op not in self.nest and self._is_needed(op)]

    def _is_needed(self, op: Op) -> bool:
        return not self.needed.isdisjoint(op.results)

    def _sources(self, value: Value) -> list[Value]:
        """A scalar from before the nest can be handed over, but a tensor must be computed again."""
        op, loop = value.defining_op, value.block.parent
        if op in self.nest and op:
            return [op.body.arguments[1 + value.index]]
        if not self.outer.contains(value):
            return list(op.operands) if op and isinstance(value.type, TensorType) else []
        if op:
            return used_by(op)
        return [loop.operands[2 + value.index], next_of(value)] if loop in self.nest and value.index else []

    def obstacle(self) -> str:
        for value in sorted(tensors(self.needed), key=lambda value: value.id):
            op = value.defining_op or value.block.parent
            if self.warps == 1:
                return "the coordinates or the bounds depend on a tensor, which one warp cannot hold"
            is_plain = row_of(op).elementwise or takes_any_layout(op) or op.name in _KEEP_LAYOUTS
            can_repeat = self.outer.contains(value) or (is_pure(op) and not op.regions)
            if not (is_plain and can_repeat and _for_one_group(_encoding(value))):
                return f"an address depends on {value}, which other warps cannot compute again"
        return ""

    def create(self) -> tuple[Op, list[Op]]:
        """Move the nest to a default partition and copy it to another. Gives the op and its loads."""
        graph, outer = self.outer.graph, self.outer
        # After an early return, the nest stands in a later block than some of what it needs.
        blocks = reverse_post_order(outer.block.parent.body, lambda block: block.terminator.successors)
        earlier = [op for block in blocks for op in block.ops if op is not outer and tensors(op.results)]
        attrs = {"partitionNumWarps": [self.warps], "requestedRegisters": [_REGISTERS[self.warps]]}
        types = [result.type for result in outer.results]
        specialised = graph.create(SPECIALIZE, [], types, attrs, before=outer, regions=[(), ()])
        for old, new in zip(outer.results, specialised.results, strict=True):
            old.replace_all_uses_with(new)
        outer.move_to_end(specialised.body)
        graph.create("ttg.warp_yield", outer.results, at_end=specialised.body)
        partitions = graph.create(f"{SPECIALIZE}.partitions", at_end=specialised.regions[1][0], regions=[()])
        end, mapping = graph.create("ttg.warp_return", at_end=partitions.body), ValueMap()
        for op in filter(self._is_needed, earlier):
            clone(op, mapping, before=end)
        copies = self._copy(self.nest, mapping, Site(end))
        for value in tensors(value for op in partitions.walk() for value in op.defined_values):
            set_encoding(value, _for_one_group(_encoding(value)))
        return specialised, copies

    def _copy(self, nest: list[Op], mapping: ValueMap, site: Site) -> list[Op]:
        loop, graph = nest[0], nest[0].graph
        index, *carried = loop.body.arguments
        carried = [value for value in carried if value in self.needed]
        operands = [*loop.operands[:3], *(loop.operands[2 + value.index] for value in carried)]
        types = [value.type for value in carried]
        attrs = {"unsignedCmp": loop.attrs["unsignedCmp"]} if "unsignedCmp" in loop.attrs else {}
        starts = [mapping.get(value, value) for value in operands]
        twin = graph.create(
            "scf.for", starts, types, attrs, before=site.op, regions=[[index.type, *types]], like=loop
        )
        mapping |= zip([index, *carried], twin.body.arguments, strict=True)
        mapping |= zip([loop.results[value.index - 1] for value in carried], twin.results, strict=True)
        end, copies = Site(graph.create("scf.yield", at_end=twin.body)), []
        for op in loop.body.ops:
            if op in nest:
                copies = self._copy(nest[1:], mapping, end)
            elif op in self.loads:
                copies.append(clone(op, mapping, before=end.op))
            elif self._is_needed(op):
                clone(op, mapping, before=end.op)
        end.op.set_operands([mapping.get(next_of(value), next_of(value)) for value in carried])
        return copies


def _encoding(value: Value) -> Encoding | None:
    return cast(TensorType, value.type).encoding


def _for_one_group(encoding: Encoding | None) -> Encoding | None:
    """The layout with only the first four of its warps, if it is blocked."""
    if isinstance(encoding, Slice):
        parent = _for_one_group(encoding.parent)
        return parent and replace(encoding, parent=parent)
    if not isinstance(encoding, Blocked):
        return None
    warps, left = list(encoding.warps_per_cta), WARP_GROUP
    for dimension in encoding.order:
        warps[dimension] = min(warps[dimension], left)
        left //= warps[dimension]
    return replace(encoding, warps_per_cta=tuple(warps))


def capture(specialised: Op) -> None:
    """A partition can use nothing from outside, so it is handed each such value, or has its own constant."""
    block, given = specialised.regions[1][0].terminator.body, ValueMap()
    for op in block.parent.walk()[1:]:
        for value in op.operands:
            if value in given or block.parent.contains(value):
                continue
            if value.defining_op and value.defining_op.name == "arith.constant":
                clone(value.defining_op, given, before=block.ops[0])
            else:
                given[value] = block.add_argument(value.type, value.name)
                specialised.set_operands([*specialised.operands, value])
        op.set_operands([given.get(value, value) for value in op.operands])
