"""Whether an MMAv5 op can overlap with the next iteration of its loop, and the ops that decide it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.ir.ops import View, row_of
from workbench.ir.types import TOKEN, MemDescType
from workbench.layouts import Shared
from workbench.passes.control_flow import constant_of, flows_of
from workbench.passes.pipelining.load_latencies import LOADS, MMAS, LoadVerdict
from workbench.walks import Search

_OPERANDS = {"operand A": "a", "operand B": "b", "scale A": "a_scale", "scale B": "b_scale"}


class Finding(NamedTuple):
    """One verdict, the reason for it, and the chain of ops that decided it."""

    holds: bool
    why: str
    chain: tuple[Op, ...] = ()

    def __bool__(self) -> bool:
        return self.holds


class OperandFinding(NamedTuple):
    """Whether an operand can be ready an iteration ahead. If not, `blocker` defines it, if known."""

    pipelineable: bool
    why: str
    chain: tuple[Op, ...]
    blocker: Op | None = None
    advice: str = ""


@dataclass
class MmaVerdict:
    operands: dict[str, OperandFinding]
    #: The accumulator is allocated before the loop.
    hoisted: Finding
    loads_after: Finding
    needs_multibuffer: Finding
    can_multibuffer: Finding
    read_modify_write: Finding
    #: The accumulator's contents go through other accumulators and come back.
    cycle: Finding
    #: The accumulator is read, modified and written, and what is read also goes to another MMA.
    feeds_other_mma: Finding

    @property
    def determined(self) -> bool:
        """Whether the definition is known of each operand that blocks pipelining."""
        return not self.hoisted or all(each.pipelineable or each.blocker for each in self.operands.values())

    @property
    def pipelineable(self) -> bool:
        return bool(self.hoisted) and all(each.pipelineable for each in self.operands.values())


class LoopAnalysis:
    """The MMAs of one `scf.for`, given the verdicts on its loads."""

    def __init__(self, loop: Op, loads: Mapping[Op, LoadVerdict]) -> None:
        self.loop = loop
        self.loads = loads
        #: For each op inside the loop, the op of the body that is or holds it.
        self.top = {inner: op for op in loop.body.ops for inner in (op.walk() if op.regions else (op,))}
        #: The loads and the stores in the loop, by the tensor memory that they touch.
        self.reads: dict[Value, list[Op]] = defaultdict(list)
        self.writes: dict[Value, list[Op]] = defaultdict(list)
        self.mmas: dict[Value, list[Op]] = defaultdict(list)
        for op in self.top:
            if op.name == "ttng.tmem_load":
                self.reads[op.operands[0]].append(op)
            elif op.name == "ttng.tmem_store":
                self.writes[op.operands[0]].append(op)
            elif op.name in MMAS:
                self.mmas[accumulator_of(op)].append(op)
        self._modified: dict[Value, Finding] = {}

    def is_outside(self, value: Value) -> bool:
        parent = value.block.parent
        return parent is not self.loop and parent not in self.top

    def judge(self, mma: Op) -> MmaVerdict:
        accumulator = accumulator_of(mma)
        operands = {
            title: self._operand(mma.operand(name), is_scale=name.endswith("scale"))
            for title, name in list(_OPERANDS.items())[: 4 if mma.name.endswith("scaled") else 2]
        }
        hoisted, no = self._hoisted(accumulator), Finding(False, "")
        if not hoisted:
            assumed = Finding(True, f"it is assumed, as {hoisted.why}", hoisted.chain)
            return MmaVerdict(operands, hoisted, no, assumed, self.flag_resets(mma), assumed, no, no)
        reads, writes = self.reads[accumulator], self.writes[accumulator]
        later = [read for read in reads[-1:] if self.top[mma].is_before(self.top[read])]
        if accumulator not in self._modified:
            self._modified[accumulator] = self._read_modify_write(accumulator)
        modified = self._modified[accumulator]
        stored = writes and Finding(True, "a store overwrites the accumulator in the loop", (writes[0],))
        return MmaVerdict(
            operands,
            hoisted,
            Finding(True, "the accumulator is read after the MMA", (mma, *later)) if later else no,
            Finding(True, "the accumulator is read in the loop", (reads[0],)) if reads else no,
            stored or self.flag_resets(mma),
            modified,
            self._cycle(accumulator),
            self._feeds_other_mma(accumulator) if modified else no,
        )

    def _hoisted(self, accumulator: Value) -> Finding:
        origin = accumulator.defining_op
        chain = (origin,) if origin else ()
        if origin is None or origin.name != "ttng.tmem_alloc":
            return Finding(False, "the accumulator does not come straight from a ttng.tmem_alloc", chain)
        outside = self.is_outside(accumulator)
        return Finding(
            outside, f"the accumulator is allocated {'before' if outside else 'in'} the loop", chain
        )

    def _operand(self, value: Value, is_scale: bool) -> OperandFinding:
        chain: tuple[Op, ...] = ()
        in_shared = isinstance(value.type, MemDescType) and isinstance(value.type.encoding, Shared)
        while (
            not self.is_outside(value)
            and (view := value.defining_op)
            and row_of(view).view is View.SAME_ELEMENTS
        ):
            chain, value = (view, *chain), view.operands[0]
        if self.is_outside(value):
            return OperandFinding(True, "is the same in every iteration", chain)
        origin = value.defining_op
        advice = "load it from global memory straight into a ttg.local_alloc"
        if origin is None:
            return OperandFinding(False, "is carried from the previous iteration", chain, None, advice)
        chain = (origin, *chain)
        if is_scale and not in_shared:
            return OperandFinding(False, "is put in tensor memory in the loop", chain, None, advice)
        if not row_of(origin).allocates:
            return OperandFinding(
                False, f"comes from {origin.name}, which is not traced", chain, None, advice
            )
        if origin.name == "ttng.tmem_alloc" or not origin.operands:
            return OperandFinding(False, "is written to memory in the loop", chain, origin, advice)
        if self.is_outside(origin.operands[0]):
            return OperandFinding(True, "holds the same values in every iteration", chain)
        load = origin.operands[0].defining_op
        if load is None:
            return OperandFinding(
                False, "is copied from a value that the loop carries", chain, origin, advice
            )
        chain = (load, *chain)
        if load.name not in LOADS:
            return OperandFinding(False, f"is computed in registers, by {load.name}", chain, origin, advice)
        verdict = self.loads.get(load, LoadVerdict(0, None, "the loop is not pipelined"))
        if verdict.latency:
            return OperandFinding(True, "comes from a pipelined load", chain)
        why = f"comes from a load that is not pipelined: {verdict.why}"
        return OperandFinding(False, why, chain, load, "remove what keeps its load from being pipelined")

    def flag_resets(self, mma: Op) -> Finding:
        """Whether the loop can turn the flag off that makes the MMA add to its accumulator."""
        flag, body = mma.operand("useD"), self.loop.body
        if constant_of(flag) == 0:
            return Finding(True, "the MMA overwrites the accumulator every time", (mma,))
        followed: set[Value] = set()
        while flag.owner is body and flag.index > 0 and flag not in followed:
            followed.add(flag)
            flag = body.terminator.operands[flag.index - 1]
        chain = (body.terminator, mma) if followed else (mma,)
        if (origin := flag.defining_op) in self.top:
            assert origin is not None
            return Finding(True, "the loop computes whether the MMA overwrites it", (origin, *chain))
        return Finding(False, "nothing in the loop overwrites the accumulator", chain)

    def _read_modify_write(self, accumulator: Value) -> Finding:
        writes = set(self.writes[accumulator])
        if writes and (chain := self._first(accumulator, lambda op, changed: changed and op in writes, True)):
            return Finding(True, "the accumulator is read, modified and stored back", chain)
        return Finding(False, "")

    def _feeds_other_mma(self, accumulator: Value) -> Finding:
        def is_other_mma(op: Op, _changed: bool) -> bool:
            if op.name == "ttng.tmem_store":
                return op.operands[0] is not accumulator and op.operands[0] in self._mma_memory
            if op.name == "ttg.local_store":
                return op.operands[1] in self._mma_memory
            return op.name in MMAS and accumulator_of(op) is not accumulator

        chain = self._first(accumulator, is_other_mma) if len(self.mmas) > 1 else ()
        why = "what is read from the accumulator is modified and stored back, and also feeds another MMA"
        return Finding(True, why, chain) if chain else Finding(False, "")

    @cached_property
    def _mma_memory(self) -> set[Value]:
        return {value for mmas in self.mmas.values() for mma in mmas for value in mma.operands}

    @cached_property
    def _copies(self) -> dict[Value, dict[Value, tuple[Op, ...]]]:
        """For each accumulator, the others that it is stored into, and by which ops. Empty if no cycle."""
        copies: dict[Value, dict[Value, tuple[Op, ...]]] = defaultdict(dict)
        if len(self.mmas) > 1:
            for accumulator in self.mmas:
                for op, _, chain in self._spread(accumulator, through_tokens=False):
                    target = op.result if op.name == "ttng.tmem_alloc" else op.operands[0]
                    if op.name in ("ttng.tmem_store", "ttng.tmem_alloc") and target is not accumulator:
                        copies[accumulator].setdefault(target, chain())
        try:
            TopologicalSorter(copies).prepare()
        except CycleError:
            return copies
        return {}

    def _cycle(self, accumulator: Value) -> Finding:
        def copies_of(source: Value) -> Iterator[tuple[tuple[Op, ...], Value]]:
            for target, ops in self._copies.get(source, {}).items():
                yield (*ops, *self.mmas.get(target, ())[:1]), target

        search = Search(copies_of(accumulator), copies_of)
        if accumulator not in iter(search):
            return Finding(False, "")
        why = "its accumulator is copied into another MMA's, and that back into it: they form a cycle"
        return Finding(True, why, tuple(op for ops in search.way_to(accumulator) for op in ops))

    def _first(
        self, accumulator: Value, is_goal: Callable[[Op, bool], bool], through_tokens: bool = False
    ) -> tuple[Op, ...]:
        reached = self._spread(accumulator, through_tokens)
        return next((chain() for op, changed, chain in reached if is_goal(op, changed)), ())

    def _spread(
        self, accumulator: Value, through_tokens: bool
    ) -> Iterator[tuple[Op, bool, Callable[[], tuple[Op, ...]]]]:
        """Each op that what the loop reads from the accumulator reaches, whether it was modified on the way,
        and a function that gives the way. A value is visited once as read and once as modified."""

        def edges(state: tuple[Value, bool]) -> Iterator[tuple[Op, tuple[Value, bool]]]:
            for user in filter(self.top.__contains__, state[0].users):
                for following in self._onward(user, *state, accumulator):
                    if through_tokens or following[0].type is not TOKEN:
                        yield user, following

        def chain() -> tuple[Op, ...]:
            return (*search.way_to((value, changed)), user)

        search = Search([(read, (read.result, False)) for read in self.reads[accumulator]], edges)
        for value, changed in search:
            for user in filter(self.top.__contains__, value.users):
                yield user, changed, chain

    def _onward(
        self, user: Op, value: Value, changed: bool, accumulator: Value
    ) -> Iterable[tuple[Value, bool]]:
        if handed_on := [(flow.target, changed) for flow in flows_of(user) if flow.source is value]:
            return handed_on
        if user.name == "ttng.tmem_store" and user.operands[0] is accumulator:
            return ()
        return [(result, True) for result in user.results]


def accumulator_of(mma: Op) -> Value:
    return mma.operands[2]
