"""Emits a graph of blocks. PTX assigns to its registers and LLVM cannot, so they are passed at joins."""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack
from functools import cached_property, reduce
from itertools import accumulate
from operator import or_

from workbench.emulator.coroutine import Coroutine
from workbench.emulator.machine.state import Wait
from workbench.emulator.plan import Care
from workbench.emulator.ptx.code import Block, Register, Step, instruction_error, registers_in
from workbench.emulator.ptx.execution import Execution, Value
from workbench.emulator.ptx.forms import Effect
from workbench.emulator.ptx.metering import run_metered
from workbench.emulator.ptx.shared_loads import needed_registers
from workbench.emulator.ptx.syntax import Not
from workbench.errors import Error
from workbench.passes.dataflow import propagate
from workbench.passes.lowering import code
from workbench.passes.lowering.code import Jump, Reg
from workbench.walks import Dominators, reachable

_TESTS = ("mbarrier.try_wait", "mbarrier.test_wait")
_POLLS = ("volatile", "relaxed", "acquire")


class Flow:
    """What is known of the blocks before any code is emitted. The last block is the exit."""

    def __init__(self, blocks: list[Block], results: list[Register]) -> None:
        self.exit, position = blocks[-1], {block: at for at, block in enumerate(blocks)}
        for block in blocks:
            _sleep_instead_of_testing(block)
        # The walk takes later blocks first, so that its order follows the text.
        self.tree = Dominators(
            blocks[0], lambda block: sorted(block.successors, key=position.__getitem__, reverse=True)
        )
        self.children: dict[Block, list[Block]] = defaultdict(list)
        for block in self.tree.order[1:]:
            self.children[self.tree.parent[block]].append(block)
        self.live: dict[Block, dict[Register, None]] = {block: {} for block in blocks}
        self.passed: dict[Block, list[Register]] = defaultdict(list)
        self._results = results
        self._place_parameters(results)
        self.effects = {block: _effects_of(block) for block in self.tree.order}
        #: What may have been done on some way through the end of each block.
        self.done = dict(self.effects)
        propagate(self.done, {block: block.successors for block in self.tree.order}, or_)
        read = {register for block in self.tree.order for register in _reads_of(block)}
        polls = (any(_polls(step, read) for step in block.steps) for block in self.tree.order)
        self._polls_before = list(accumulate(polls, initial=0))

    def _place_parameters(self, results: list[Register]) -> None:
        """A register is passed to the blocks at which it is live, and at which its assignments meet."""
        writers: dict[Register, set[Block]] = defaultdict(set)
        readers: dict[Register, list[Block]] = defaultdict(list, {each: [self.exit] for each in results})
        for block in self.tree.order:
            for reads, writes in (
                *((s.reads, s.writes) for s in block.steps),
                (registers_in([block.condition]), ()),
            ):
                for register in reads:
                    if block not in writers[register]:
                        readers[register].append(block)
                for register in writes:
                    writers[register].add(block)
        frontiers, before = self.tree.frontiers(), self.tree.predecessors
        for register, blocks in readers.items():
            own = writers[register]
            for block in reachable(blocks, lambda block, own=own: set(before.get(block, ())) - own):  # type: ignore[misc]
                self.live[block][register] = None
            for block in reachable(
                [each for writer in own for each in frontiers[writer]], frontiers.__getitem__
            ):
                if register in self.live[block]:
                    self.passed[block].append(register)

    @cached_property
    def needed(self) -> set[Register]:
        return needed_registers(self.tree.order, self._results)

    def polls_between(self, top: Block, end: Block) -> bool:
        return self._polls_before[self.tree.rank[end] + 1] > self._polls_before[self.tree.rank[top]]

    def harmless_branches(self) -> dict[Block, Block]:
        """Those that only choose what registers hold, each with the block at which its ways meet."""
        if self.exit not in self.tree.rank:
            return {}
        meets, found = Dominators(self.exit, self.tree.predecessors.__getitem__).parent, {}
        for block in (block for block in meets if block.condition):
            between = reachable(block.successors, lambda each: each.successors, {meets[block]})
            if not any(self.effects[each] & ~(Effect.PRIVATE | Effect.LOAD) for each in between):
                found[block] = meets[block]
        return found


def _effects_of(block: Block) -> Effect:
    return reduce(or_, {step.opcode.form.effect for step in block.steps}, Effect.NONE)


def _reads_of(block: Block) -> list[Register]:
    return [register for step in block.steps for register in step.reads] + registers_in([block.condition])


def _polls(step: Step, read: set[Register]) -> bool:
    """Whether it gives a value that another warp may change, for which a loop might be waiting."""
    name = step.opcode.name
    is_poll = name == "atom" or (name == "ld" and step.opcode.has(*_POLLS)) or name in _TESTS
    return is_poll and not step.is_awaited and not read.isdisjoint(step.writes)


def _sleep_instead_of_testing(block: Block) -> None:
    steps = [step for step in block.steps if step.opcode.name != "nanosleep"]
    if len(steps) != 1 or steps[0].opcode.name not in _TESTS or steps[0].guard:
        return
    if block.condition == Not(steps[0].operands[0]) and block.successors[0] is block:
        steps[0].is_awaited, block.condition, block.successors = True, None, block.successors[1:]


class Emission:
    """Goes down the dominator tree, so that what one block computes serves those below it."""

    def __init__(self, flow: Flow, x: Execution, is_careful: bool) -> None:
        self.flow, self.x, self.b, self._is_careful = flow, x, x.b, is_careful
        self._blocks: dict[Block, code.Block] = {}
        self._harmless = flow.harmless_branches() if is_careful else {}
        self._choices: dict[Block, list[Reg]] = defaultdict(list)
        above_exit = reachable([flow.exit], lambda block: [flow.tree.parent.get(block, block)])
        self._above_exit = set(above_exit)

    def emit(self) -> None:
        """It ends in the exit, in the scope in which it began."""
        flow, x, entry = self.flow, self.x, self.flow.tree.order[0]
        pending: list[ExitStack | tuple[Block, dict[Register, Value], Effect]] = [
            (entry, x.values, x.unfinished)
        ]
        start = x.unfinished
        while pending:
            item = pending.pop()
            if isinstance(item, ExitStack):
                item.close()
                continue
            block, values, unfinished = item
            if block is not entry:
                if block in self._above_exit:
                    passed = self.b.resume(self._block(block))
                else:
                    pending.append(scope := ExitStack())
                    passed = scope.enter_context(self.b.inside(self._block(block)))
                x.values = {register: values[register] for register in flow.live[block] if register in values}
                x.values.update(zip(flow.passed[block], self._as_chosen(block, passed), strict=True))
                before = flow.tree.predecessors[block]
                x.unfinished = (
                    reduce(or_, map(flow.done.__getitem__, before), start) if before[1:] else unfinished
                )
            self._fill(block)
            children = sorted(flow.children[block], key=self._above_exit.__contains__)
            pending += [(child, x.values, x.unfinished) for child in reversed(children)]
        if flow.exit not in flow.tree.rank:
            self.b.resume(self.b.new_block())
            x.values = {}

    def _block(self, block: Block) -> code.Block:
        if block not in self._blocks:
            self._blocks[block] = self.b.new_block([f"i{each.width}" for each in self.flow.passed[block]])
        return self._blocks[block]

    def _as_chosen(self, block: Block, passed: list[Reg]) -> list[Reg]:
        """Like a select, a harmless branch gives its condition's taint to what it chooses."""
        for condition in self._choices.pop(block, ()):
            passed = [self.x.thread.with_taint(each, self.x.thread.taint_of(condition)) for each in passed]
        return passed

    def _fill(self, block: Block) -> None:
        x, flow = self.x, self.flow
        if isinstance(self.b, Coroutine) and self.b.plan.care == Care.COUNTING:
            is_last = block is flow.exit or block.successors == [flow.exit]
            run_metered(x, block, block is flow.tree.order[0], is_last, flow.needed)
        else:
            for step in block.steps:
                x.run(step)
        x.settle(wholly=True)
        for following in block.successors:
            for register in flow.live[following]:
                if register in x.values:
                    x.values[register] = x.force(x.values[register])
        if block.branch:
            x.instruction = block.branch
        try:
            self._end(block)
        except Error as error:
            raise instruction_error(x.instruction, error.cause) from None

    def _end(self, block: Block) -> None:
        x, flow, rank = self.x, self.flow, self.flow.tree.rank
        tops = [each for each in block.successors if rank[each] <= rank[block]]
        if tops:
            x.thread.leave_if_halted()
        if any(flow.polls_between(top, block) for top in tops):
            x.thread.wait(Wait.AGAIN)
        jumps = [
            Jump(self._block(each), [x.force(x.held(register)) for register in flow.passed[each]])
            for each in block.successors
        ]
        if not block.condition:
            if jumps:
                self.b.jump(*jumps[0])
            return
        condition = x.read(block.condition, 1)
        if self._is_careful and block not in self._harmless:
            x.thread.check_branch(condition)
        elif self._is_careful and flow.tree.dominates(block, self._harmless[block]):
            self._choices[self._harmless[block]].append(condition)
        self.b.branch(condition, *jumps)
