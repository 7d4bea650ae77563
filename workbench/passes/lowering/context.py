"""The state that lowering rules share, and the table of rules by op name."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from workbench.errors import Error, Place
from workbench.ir.graph import Block, Graph, Op, Value
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.control_flow import functions_by_name
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.guards import guard
from workbench.passes.lowering.target import Target
from workbench.passes.memory.allocation import scratch_of
from workbench.passes.plans.registers import layout_over
from workbench.passes.plans.widths import Axes
from workbench.passes.step import Step

Rule = Callable[["Lowering", Op], None]
RULES: dict[str, Rule] = {}


def lowers(*names: str, table: dict[str, Rule] = RULES) -> Callable[[Rule], Rule]:
    """Make a function the rule for these ops. Unless it calls `explain`, its docstring says why."""

    def register(rule: Rule) -> Rule:
        table.update(dict.fromkeys(names, rule))
        return rule

    return register


class Context:
    """What arithmetic needs, whether it comes from an op or from a PTX instruction."""

    def __init__(self, b: Builder, target: Target) -> None:
        self.b, self.target = b, target


class Lowering(Context):
    """`cx[value]` is the list of one thread's registers for a value.

    A tensor has one for each register of its layout, a scalar has one, a token has none, and a view of
    shared memory has two: see `shared`.
    """

    def __init__(
        self, graph: Graph, target: Target, b: Builder, axes: Axes, steps: list[Step], threads: int
    ) -> None:
        super().__init__(b, target)
        self.graph, self.axes, self.steps = graph, axes, steps
        self.warp_size, self.num_warps = graph.warp_size, graph.num_warps
        self.thread = target.thread_id(b)
        self.thread.may &= (1 << (threads - 1).bit_length()) - 1
        #: The calls being lowered, outermost first. A callee's code is emitted where it is called.
        self.calls: list[Op] = []
        self.op = graph.root
        #: The kernel, and the registers that its launch passes.
        self.kernel, self.arguments = graph.root, list[Reg]()
        #: For each `ttg.warp_specialize` so far, what emits the code of its partitions.
        self.for_workers: list[Callable[[], object]] = []
        #: The address of the kernel's columns of tensor memory, and where its ops' buffers lie in those.
        self.tensor_base: Reg | None = None
        self.tensor_addresses: dict[Op, int] = {}
        #: By op, what to emit just before it for the sake of another op.
        self.preludes: dict[Op, list[Callable[[], object]]] = {}
        self._registers: dict[Value, list[Reg]] = {}
        self._explained: set[Op] = set()
        self._reasons: set[tuple[Op, str]] = set()
        target.enter(self)

    def __getitem__(self, value: Value) -> list[Reg]:
        return self._registers[value]

    def __setitem__(self, value: Value, registers: list[Reg]) -> None:
        self._registers[value] = registers
        if self.target.observing:
            self.target.observe(self, value.id, registers)

    def bind(self, values: Sequence[Value], registers: Sequence[list[Reg]]) -> None:
        for value, own in zip(values, registers, strict=True):
            self[value] = own

    def scalar(self, value: Value) -> Reg:
        return self._registers[value][0]

    @cached_property
    def functions(self) -> dict[str, Op]:
        return functions_by_name(self.graph.root.body.ops)

    def lower_block(self, block: Block) -> Op:
        """Lower all but the terminator, and give that."""
        *ops, terminator = block.ops
        for op in (*ops, terminator):
            for prelude in self.preludes.get(op, ()):
                prelude()
            if op is not terminator:
                self.lower(op)
        return terminator

    def lower(self, op: Op) -> None:
        rule = self.target.rules.get(op.name) or RULES.get(op.name)
        if rule is None:
            raise op.error(f"has no lowering for the target {self.target.name}")
        outer = self.op
        self.op, self.b.op = op, op.id
        position = len(self.steps)
        try:
            if op in self.axes.guarded:
                guard(self, op)
            self.target.apply(self, op, rule)
        except Error as error:
            raise (
                error if error.place else op.error(f"cannot be lowered: {error.cause}", error.notes)
            ) from None
        self.op, self.b.op = outer, outer.id
        if op not in self._explained:
            self._explained.add(op)
            step = Step(rule.__name__.strip("_").replace("_", "-"), _summary(rule), [op], op.results)
            step.pass_line = Place(rule.__code__.co_filename, rule.__code__.co_firstlineno + 1)
            self.steps.insert(position, step)

    def explain(self, rule: str, why: str, decision: str = "", **facts: Any) -> None:
        """Record a decision about the op being lowered, once however often that is lowered."""
        if (self.op, rule) not in self._reasons:
            self._reasons.add((self.op, rule))
            self._explained.add(self.op)
            caller = sys._getframe(1)
            step = Step(rule, why, [self.op], self.op.results, decision, **facts)
            step.pass_line = Place(caller.f_code.co_filename, caller.f_lineno)
            self.steps.append(step)

    def show(self, name: str, values: Sequence[Reg]) -> None:
        """Offer a rule's intermediate values to a run that records them."""
        if self.target.observing:
            self.target.observe(self, name, values)

    # Who holds what

    @cached_property
    def counts_loads(self) -> bool:
        """Whether the module's waits count load instructions, as CDNA does, and not commit groups."""
        return bool(self.graph.ops("amdg.async_wait"))

    @property
    def lane(self) -> Reg:
        return self.b.and_(self.thread, self.warp_size - 1)

    def layout(self, value: Value) -> ThreadLayout:
        return layout_over(value.type, self.warp_size, self.num_warps)

    def indices(self, layout: ThreadLayout, of: Callable[[int], int] = int) -> list[Reg]:
        """For each register, the number of its element, or any linear function `of` that number."""
        start = self.b.linear([of(basis) for basis in layout.thread], self.thread)
        return [self.b.xor(start, of(element)) for element in layout.elements]

    def coordinates(self, layout: ThreadLayout, dim: int) -> list[Reg]:
        """For each register, its element's coordinate along a dimension."""
        bits, shift = layout.bits(dim), layout.shift(dim)
        return self.indices(layout, lambda element: (element & bits) >> shift)

    def indexed_elements(self, indices: Value, shape: Sequence[int], axis: int) -> list[Reg]:
        """For each register, the element of `shape` at its coordinates, but at its value along `axis`."""
        b, layout = self.b, self.layout(indices)
        starts = self.indices(layout, lambda element: layout.in_shape(element, shape, axis))
        stride = math.prod(shape[axis + 1 :])
        within = [b.and_(b.resize(index, "i32"), shape[axis] - 1) for index in self[indices]]
        return [b.add(start, b.mul(index, stride)) for start, index in zip(starts, within, strict=True)]

    def none_of(self, thread_bits: int) -> Reg | None:
        """The mask of the threads whose id has none of these bits."""
        return self.b.compare("eq", self.b.and_(self.thread, thread_bits), 0) if thread_bits else None

    def owns(self, layout: ThreadLayout) -> Reg | None:
        """The mask of the threads that act on a value's elements, so that each is acted on once."""
        return self.none_of(layout.copy_bits)

    # Shared memory and shuffles

    def allocation(self, op: Op) -> Reg:
        """The shared address that `allocate-shared-memory` gave to an op."""
        if "allocation.offset" not in op.attrs:
            raise op.error(
                "needs shared memory but has no allocation.offset: run allocate-shared-memory first"
            )
        return self.b.i32(sum(each.attr("allocation.offset", 0) for each in (*self.calls, op)))

    def require_scratch(self, op: Op, needed: int) -> None:
        given = scratch_of(op).bytes
        if given < needed:
            raise op.error(
                f"needs {needed:,} bytes of scratch but has {given:,}: "
                "run choose-lowerings before allocate-shared-memory"
            )

    def to_memory(self, values: Iterable[Reg]) -> list[Reg]:
        """In memory an i1 takes a byte."""
        return [self.b.resize(value, "i8") if value.type == "i1" else value for value in values]

    def from_memory(self, values: Iterable[Reg], type_: str) -> list[Reg]:
        return [self.b.compare("ne", value, 0) if type_ == "i1" else value for value in values]

    def load_shared(self, address: Reg, type_: str, count: int = 1) -> list[Reg]:
        stored = "i8" if type_ == "i1" else type_
        return self.from_memory(self.target.load_shared(self.b, address, stored, count), type_)

    def store_shared(self, address: Reg, values: Sequence[Reg], mask: Reg | None = None) -> None:
        self.target.store_shared(self.b, address, self.to_memory(values), mask)

    def shuffle(self, values: Sequence[Reg], lane: Reg | int) -> list[Reg]:
        """Values of one type as another lane has them: the lane in a register, or ours XOR an int."""
        b, stored = self.b, self.to_memory(values)
        spare = -len(stored) % max(1, 32 // WIDTHS[stored[0].type])
        words = b.words(stored + [b.const(0, stored[0].type)] * spare)
        if isinstance(lane, int):
            words = self.target.shuffle_xor(b, words, lane)
        else:
            words = self.target.shuffle(b, words, lane)
        return self.from_memory(b.words(words, stored[0].type)[: len(values)], values[0].type)


def _summary(rule: Rule) -> str:
    return " ".join(inspect.cleandoc(rule.__doc__ or "").partition("\n\n")[0].split())
