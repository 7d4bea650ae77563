"""Lets a loop compute the addresses of its loads some iterations early.

The ops that lead to the loads are copied, with their own copy of each carried value that they need. The
prologue runs that copy for the first iterations, and the body then keeps it the same distance ahead. It runs
under a branch on whether its iteration exists, so it never does what the original loop would not have done.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.ir.ops import is_pure, row_of
from workbench.ir.ops.row import SEGMENTS
from workbench.ir.types import I1, TensorType
from workbench.passes.cleanup.dce import is_dead, is_unobserved
from workbench.passes.control_flow import constant_of
from workbench.passes.inserting import Site
from workbench.passes.rewriting import Carried, ValueMap, add_carried, clone, remove_carried
from workbench.walks import reachable

#: The name of each condition on whether an iteration exists. The Schedule tab finds them by it.
EXISTS = "exists"
#: These give some number whatever their operands, so they need no branch around them.
_HARMLESS = ("tt.addptr", "tt.splat", "arith.constant", "arith.addi", "arith.subi", "arith.muli")
_DIVISIONS = tuple(f"arith.{name}{sign}i" for name in ("div", "rem", "ceildiv", "floordiv") for sign in "su")


class Slice(NamedTuple):
    """The ops of a loop's body, in order, and its carried values, from which some values are computed."""

    ops: list[Op]
    carried: list[Value]

    @classmethod
    def behind(cls, loop: Op, values: Iterable[Value]) -> Slice:
        body = loop.body

        def sources(value: Value) -> list[Value]:
            if value.defining_op:
                return [each for each in used_by(value.defining_op) if each.block is body]
            return [next_of(value)] if value.index and next_of(value).block is body else []

        found = set(reachable([value for value in values if value.block is body], sources))
        ops = [op for op in body.ops if not found.isdisjoint(op.results)]
        return cls(ops, [value for value in body.arguments[1:] if value in found])

    def copy(self, mapping: ValueMap, site: Site) -> None:
        for op in self.ops:
            clone(op, mapping, before=site.op)


def used_by(op: Op) -> list[Value]:
    return [value for inner in op.walk() for value in inner.operands]


def next_of(carried: Value) -> Value:
    return carried.block.terminator.operands[carried.index - 1]


def first_exists(loop: Op) -> Value:
    return Site(loop).compare(EXISTS, "ult" if loop.attr("unsignedCmp") else "slt", *loop.operands[:2])


def has_next(site: Site, loop: Op, index: Value) -> Value:
    """Of an iteration that exists. The room left cannot overflow, as the index plus the step could."""
    room = site.arith("room", "subi", loop.operands[1], index)
    return site.compare("more", "ugt", room, loop.operands[2])


def can_run_early(op: Op) -> bool:
    """Whether a second copy of it is harmless and cheap: arithmetic, and loads from global memory.

    An op that makes a descriptor has one place for its tensor map, which copies in flight may still need.
    """
    rows = [(inner, row_of(inner)) for inner in op.walk()]
    return all(
        not row.dot
        and inner.name != "tt.make_tensor_descriptor"
        and (row.recursive or is_pure(inner) or inner.name == "tt.load")
        for inner, row in rows
    )


#: Given the place in the branch, and copies of the loads there, it gives what the branch is to yield.
Issue = Callable[[Site, list[Op]], Sequence[Value]]


class Lookahead:
    """Call `before_loop` once for each iteration of the distance, and then `in_loop`.

    With `by_masks`, loads whose addresses are safe to compute are issued on every path, under a mask.
    """

    def __init__(self, loop: Op, loads: Sequence[Op], *, by_masks: bool = False) -> None:
        self.loop, self.loads, self.distance = loop, loads, 0
        self.addresses = Slice.behind(loop, [value for load in loads for value in load.operands])
        # Pointers that advance outside the branch keep the form in which lowering carries them cheaply.
        steady = [value for value in self.addresses.carried if self._is_harmless(value)]
        self.steady = Slice.behind(loop, steady)
        self.guarded = [value for value in self.addresses.carried if value not in self.steady.carried]
        self.state = {value: loop.operands[2 + value.index] for value in self.addresses.carried}
        self.by_masks = by_masks and all(map(_is_safe, self.addresses.ops))
        if self.by_masks:
            self.steady = Slice.behind(loop, self.addresses.carried)
        self.index, self.exists = loop.operands[0], first_exists(loop)

    def _is_harmless(self, carried: Value) -> bool:
        return all(op.name in _HARMLESS for op in Slice.behind(self.loop, [carried]).ops)

    def before_loop(self, issue: Issue, otherwise: Sequence[Value] = ()) -> Sequence[Value]:
        site = Site(self.loop)
        results = self._fetch(site, issue, otherwise)
        self.index = site.arith("ahead", "addi", self.index, self.loop.operands[2])
        self.distance += 1
        return results

    def in_loop(self, site: Site, issue: Issue, otherwise: Sequence[Value] = ()) -> Sequence[Value]:
        loop = self.loop
        carried: dict[Value, Carried] = {
            value: add_carried(loop, start, value.name) for value, start in self.state.items()
        }
        exists = add_carried(loop, self.exists, EXISTS)
        self.state, self.exists = {value: each.argument for value, each in carried.items()}, exists.argument
        lead = Site(loop).arith("lead", "muli", loop.operands[2], self.distance)
        self.index = site.arith("ahead", "addi", loop.body.arguments[0], lead)
        results = self._fetch(site, issue, otherwise)
        exists.set_next(self.exists)
        for value, each in carried.items():
            each.set_next(self.state[value])
        return results

    def _fetch(self, site: Site, issue: Issue, otherwise: Sequence[Value]) -> Sequence[Value]:
        """One iteration's loads, and the step to the next."""
        start = self.state | {self.loop.body.arguments[0]: self.index}
        if self.by_masks:
            results = issue(site, [_masked(load, self.exists) for load in self._copies(dict(start), site)])
        else:
            results = self._under_branch(site, issue, dict(start), otherwise)
        self.steady.copy(start, site)
        self.state |= {value: _mapped(next_of(value), start) for value in self.steady.carried}
        self.exists = site.arith(EXISTS, "andi", self.exists, has_next(site, self.loop, self.index))
        return results

    def _under_branch(
        self, site: Site, issue: Issue, mapping: ValueMap, otherwise: Sequence[Value]
    ) -> Sequence[Value]:
        branch, inside = site.branch(
            self.exists, [*otherwise, *(self.state[value] for value in self.guarded)]
        )
        given = issue(inside, self._copies(mapping, inside))
        inside.op.set_operands([*given, *(_mapped(next_of(value), mapping) for value in self.guarded)])
        erase_dead(branch.body.ops)
        self.state |= zip(self.guarded, branch.results[len(otherwise) :], strict=True)
        return branch.results[: len(otherwise)]

    def _copies(self, mapping: ValueMap, site: Site) -> list[Op]:
        self.addresses.copy(mapping, site)
        return [clone(load, dict(mapping), before=site.op) for load in self.loads]


def _is_safe(op: Op) -> bool:
    """Whether it can run for an iteration that does not exist."""
    may_divide_by_zero = op.name in _DIVISIONS and (constant_of(op.operands[1]) or 0) <= 0
    return is_pure(op) and not op.regions and not may_divide_by_zero


def _masked(load: Op, exists: Value) -> Op:
    site, (pointer, *rest) = Site(load), load.operands
    assert isinstance(pointer.type, TensorType)
    mask = site.value(EXISTS, "tt.splat", [exists], pointer.type.with_element(I1))
    load.set_operands([pointer, site.arith(EXISTS, "andi", mask, rest[0]) if rest else mask, *rest[1:]])
    load.set_attr(SEGMENTS, [1, 1, len(rest[1:])])
    return load


def _mapped(value: Value, mapping: ValueMap) -> Value:
    return mapping.get(value, value)


def erase_dead(ops: Sequence[Op]) -> None:
    for op in reversed(ops):
        if is_dead(op):
            op.erase()


def drop_leftovers(loop: Op) -> None:
    """Erase the ops and carried values that only the original loads needed, though they use each other."""
    *ops, back_edge = loop.body.ops
    kept = [op for op in ops if not is_unobserved(op)]
    wanted = [
        carried
        for carried, result in zip(loop.body.arguments[1:], loop.results, strict=True)
        if result.is_used
    ]
    live = Slice.behind(loop, [*wanted, *(value for op in kept for value in used_by(op))])
    unused = [value for value in loop.body.arguments[1:] if value not in live.carried]
    for value in unused:
        back_edge.set_operand(value.index - 1, loop.operands[2 + value.index])
    erase_dead(ops)
    if unused:
        remove_carried(loop, *unused)
