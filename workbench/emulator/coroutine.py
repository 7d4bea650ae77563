"""A GPU thread as a coroutine, and how its code reaches the machine that runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from workbench.emulator.machine import chip_memory, taint
from workbench.emulator.machine.state import WAIT_BITS, Machine, Taint, Thread, Wait
from workbench.emulator.native import WORD, Record, fields_of
from workbench.emulator.plan import Plan, Service, append, round_up
from workbench.emulator.suspending import Frame, add_dispatch
from workbench.emulator.translate import symbol
from workbench.emulator.twins import TAINT_OF, Twins
from workbench.ir.ops import row_of
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Jump, Program, Reg
from workbench.passes.lowering.context import Lowering

POINTER = "!llvm.ptr"


class Coroutine(Builder):
    """The function takes its `Thread`, and runs from the thread's `place` to its next wait."""

    #: The lowering that fills it, which knows the op in hand.
    cx: Lowering

    def __init__(self, program: Program, plan: Plan, name: str) -> None:
        super().__init__(program, name, [POINTER])
        self.plan, (self.thread,) = plan, self.params
        plan.coroutines.append(name)
        self._twinned: set[Reg] = set()
        self._sources: dict[Reg, Reg] = {}
        # Every call passes through here, so these need no room in the frame.
        self.machine, self._frame = self.get(Thread, "machine", POINTER), self.get(Thread, "frame", POINTER)
        self._to_twin, self._place = self.get(Machine, "twin"), self.get(Thread, "place")
        self._dispatch, self._leave, self._places = self.new_block(), self.new_block(), [self.new_block()]
        self.jump(self._dispatch)
        self._first_own = len(self.function.blocks)
        self.resume(self._places[0])
        self._effects_at_wait = len(self.function.effects)

    def close(self) -> None:
        self.set(Thread, "request", self.word(Wait.FINISHED))
        self.jump(self._leave)
        with self.inside(self._leave):
            self.return_()
        if self.plan.is_careful:
            Twins(self, self._to_twin, self._twinned, self._sources).add_to(
                self.function.blocks[self._first_own :]
            )
        frame = Frame(self.function, self.function.blocks[self._first_own :], self._frame)
        with self.inside(self._dispatch):
            add_dispatch(self, self._place, self._places)
        self.plan.frame_bytes = max(self.plan.frame_bytes, frame.size)
        self.plan.instructions = self.program.size

    @property
    def site(self) -> int:
        return self.plan.site(self.cx.op)

    @property
    def is_uniform(self) -> bool:
        """Whether all threads take the same way through the op in hand."""
        ops = (each for op in (self.cx.op, *self.cx.calls) for each in (op, *op.ancestors()))
        return not any(row_of(op).combiner for op in ops)

    def wait(self, what: Wait) -> None:
        """Suspend, until the scheduler has brought this about."""
        self.set(Thread, "request", self.word(self.site << WAIT_BITS | what))
        self.set(Thread, "place", self.word(len(self._places)))
        self.jump(self._leave)
        self._places.append(self.new_block())
        self.resume(self._places[-1])
        self._effects_at_wait = len(self.function.effects)

    def gather_lanes(self) -> None:
        """Let the warp's other lanes catch up, unless nothing has happened since they last did."""
        if len(self.function.effects) > self._effects_at_wait:
            self.wait(Wait.WARP)

    def leave_if_halted(self) -> None:
        halted = self.load(self._field(Machine, "halted"), "i64", WORD, volatile=True)
        onwards = self.new_block()
        super().branch(self.compare("ne", halted, 0), Jump(self._leave), Jump(onwards))
        self.resume(onwards)

    # The machine's records

    def _field(self, record: type[Record], name: str) -> Reg:
        field = self.beyond(self.thread if record is Thread else self.machine, fields_of(record)[name][0])
        return self.twinned(field) if name in ("votes", "ballot") else field

    def get(self, record: type[Record], name: str, type_: str = "i64") -> Reg:
        """A field of this thread, or of its machine."""
        return self.load(self._field(record, name), type_, WORD)

    def set(self, record: type[Record], name: str, value: Reg) -> None:
        self.store(self._field(record, name), value, WORD)

    def beyond(self, pointer: Reg, offset: int) -> Reg:
        """A pointer moved by a constant. It is made where it is used, so it needs no room in the frame."""
        template = f"llvm.getelementptr %s[{offset}] : ({POINTER}) -> {POINTER}, i8"
        return self.in_place(template, POINTER, pointer) if offset else pointer

    def get_item(self, array: str, index: int, type_: str = "i64") -> Reg:
        """A word of one of the machine's arrays, or the low part of it."""
        return self.load(self.beyond(self.get(Machine, array, POINTER), WORD * index), type_, WORD)

    def as_word(self, value: Reg) -> Reg:
        """Any number's bits, as an i64."""
        return self.resize(self.bitcast(value, f"i{WIDTHS[value.type]}"), "i64")

    def word(self, value: Reg | int | None) -> Reg:
        """An argument for the machine: an integer with its sign, a mask as 0 or 1, or a pointer."""
        if not isinstance(value, Reg):
            return self.const(1 if value is None else value, "i64")
        if value.type in (POINTER, "i64"):
            return value
        if value.const is not None:
            return self.resize(value, "i64", is_signed=value.type != "i1")
        cast = "zext" if value.type == "i1" else "sext"
        return self.in_place(f"llvm.{cast} %s : {value.type} to i64", "i64", value)

    def ask(self, function: Callable[..., Any], *arguments: Reg | int | None, result: str = POINTER) -> Reg:
        """Call a function of `machine`. What it gives is seen as a pointer."""
        self.plan.imports[symbol(function)] = function
        return self.call(symbol(function), [self.word(argument) for argument in arguments], result)

    def ask_number(self, function: Callable[..., Any], *arguments: Reg | int | None) -> Reg:
        return self.ask(function, *arguments, result="i64")

    def complain(self, message: str) -> None:
        """Fail, with a message that continues a sentence about the op."""
        literal = message.replace("{", "{{").replace("}", "}}")
        self.ask(chip_memory.complain, self.thread, self.site, append(self.plan.messages, literal), 0, False)

    def check(self, is_wrong: Reg, message: str, number: Reg | int = 0) -> None:
        """The same on a condition, if the launch has checks. `{}` in the message stands for the number."""
        if is_wrong.const != 0:
            with self.when(is_wrong):
                self.ask(
                    chip_memory.complain,
                    self.thread,
                    self.site,
                    append(self.plan.messages, message),
                    number,
                    True,
                )

    # Taints

    def twinned(self, pointer: Reg) -> Reg:
        """Say that a pointer leads into the core's own memory, where values keep their taints."""
        self._twinned.add(pointer)
        return pointer

    def taint_of(self, value: Reg | None) -> Reg:
        return self.in_place(TAINT_OF, "i64", value) if value else self.word(0)

    def tainted_where(
        self, conditions: Sequence[Reg], values: Sequence[Reg], kind: Taint, message: str
    ) -> list[Reg]:
        """The values, each tainted if its condition holds. The usual build only tells the machine of that."""
        applies = reduce(self.or_, dict.fromkeys(conditions))
        number = append(self.plan.messages, message)
        source = self.ask_number(taint.source_of, self.thread, self.site, kind, number, applies)
        if not self.plan.is_careful:
            return list(values)
        pairs, byte = list(zip(conditions, values, strict=True)), self.resize(source, "i8")
        made = {}
        for condition, value in dict.fromkeys(pairs):
            own = self.select(condition, byte, self.const(0, "i8"))
            made[condition, value] = self.in_place(f"llvm.freeze %s : {value.type}", value.type, value)
            self._sources[made[condition, value]] = own
        return [made[pair] for pair in pairs]

    def branch(self, condition: Reg, if_true: Jump, if_false: Jump) -> None:
        if self.plan.is_careful and not row_of(self.cx.op).pure and self.is_uniform:
            self.ask(taint.check_branch, self.thread, self.site, self.taint_of(condition))
        super().branch(condition, if_true, if_false)

    # Python, and memory for the code's own use

    def serve(self, service: Service, data: Reg) -> None:
        """Call Python."""
        template = f"llvm.call %s(%s, %s, %s) : {POINTER}, ({POINTER}, i64, {POINTER}) -> ()"
        number = self.word(append(self.plan.services, service))
        self.effect(template, "", self.get(Machine, "host", POINTER), self.thread, number, data)

    def workspace(self, size: int) -> Reg:
        """Memory that is this thread's until it next waits."""
        self.plan.workspace = max(self.plan.workspace, size)
        return self.twinned(self.get(Machine, "workspace", POINTER))

    def in_workspace(self, values: list[Reg]) -> Reg:
        """A pointer to the values, each in a word of its own."""
        start = self.workspace(WORD * len(values))
        for at, value in enumerate(values):
            self.store(self.beyond(start, WORD * at), self.as_word(value), WORD)
        return start

    def reserve_notes(self, size: int) -> int:
        """An offset in the machine's notes, which no other op uses."""
        self.plan.notes += round_up(size, WORD)
        return self.plan.notes - round_up(size, WORD)

    def notes(self, offset: Reg | int) -> Reg:
        return self.advance(self.twinned(self.get(Machine, "notes", POINTER)), offset)

    # Passing values between lanes

    def outbox(self, size: int) -> Reg:
        self.plan.mailbox = max(self.plan.mailbox, size)
        return self.twinned(self.get(Machine, "outbox", POINTER))

    def inbox(self) -> Reg:
        """Wait for the other lanes. Gives what was the outbox, which may be read until the next wait."""
        self.wait(Wait.WARP)
        return self.twinned(self.get(Machine, "inbox", POINTER))

    @contextmanager
    def first_lane(self) -> Iterator[None]:
        """Code for lane 0, which runs before the others go on from a wait."""
        with self.when(self.compare("eq", self.cx.lane, 0)):
            yield

    @contextmanager
    def first_thread(self, condition: Reg | None = None) -> Iterator[None]:
        """Code that one thread runs for its whole partition."""
        with self.when(self.all_of(self.compare("eq", self.cx.thread, 0), condition)):
            yield


def coroutine(b: Builder) -> Coroutine:
    assert isinstance(b, Coroutine)
    return b
