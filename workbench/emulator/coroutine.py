"""A GPU thread as a coroutine, and how its code reaches the machine that runs it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import reduce
from typing import Any

from workbench.emulator.idle_warps import Uses, idle_warps
from workbench.emulator.machine import chip_memory, operands, taint
from workbench.emulator.machine.state import (
    BARRIER_BITS,
    OPERAND_SHIFT,
    WAIT_BITS,
    Machine,
    Region,
    Taint,
    Thread,
    Wait,
    Warp,
)
from workbench.emulator.native import WORD, Record, fields_of
from workbench.emulator.plan import ENTRY, Plan, Service, append, round_up
from workbench.emulator.suspending import Frame, add_dispatch
from workbench.emulator.thread_values import ThreadValues
from workbench.emulator.translate import symbol
from workbench.emulator.twins import TAINT_OF, Twins
from workbench.errors import Error
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Jump, Program, Reg
from workbench.passes.lowering.context import Context
from workbench.passes.lowering.target import Target
from workbench.signature import Signature

POINTER = "!llvm.ptr"
_MAIL_ALIGNMENT = 64


class Coroutine(Builder, ABC):
    """The function takes its `Thread`, and runs from the thread's `place` to its next wait."""

    def __init__(self, program: Program, plan: Plan, signature: Signature, target: Target) -> None:
        super().__init__(program, ENTRY, [POINTER])
        self.plan, self.signature, self.context = plan, signature, Context(self, target)
        (self.thread,) = self.params
        self.uses = Uses()
        self._twinned: set[Reg] = set()
        self._sources: dict[Reg, Reg] = {}
        # Every call passes through here, so these need no room in the frame.
        self._records: dict[type[Record], Reg] = {Thread: self.thread}
        self._records |= {
            Machine: self.get(Thread, "machine", POINTER),
            Warp: self.get(Thread, "warp", POINTER),
        }
        self._frame, self._place = self.get(Thread, "frame", POINTER), self.get(Thread, "place")
        self._to_twin, self.number = self.get(Machine, "twin"), self.get(Thread, "number", "i32")
        self.number.may = (1 << (signature.threads - 1).bit_length()) - 1
        self.lane = self.and_(self.number, signature.warp_size - 1)
        self.known = ThreadValues(self.number, signature.threads, signature.warp_size)
        self._dispatch, self._leave, self._places = self.new_block(), self.new_block(), [self.new_block()]
        self.jump(self._dispatch)
        self._first_own = len(self.function.blocks)
        self.resume(self._places[0])
        self._effects_at_wait, self._posted = len(self.function.effects), 0

    def close(self) -> None:
        with self.aside():
            self.set(Thread, "request", self.word(Wait.FINISHED))
        self.jump(self._leave)
        with self.inside(self._leave):
            self.return_()
        blocks, warps = self.function.blocks[self._first_own :], self.signature.num_warps
        if self.uses.loads and warps > 1:
            self.plan.idle_warps = idle_warps(blocks, self.function.effects, self.uses, self.known, warps)
        if self.plan.is_careful:
            Twins(self, self._to_twin, self._twinned, self._sources).add_to(blocks)
        frame = Frame(self.function, blocks, self._frame)
        with self.inside(self._dispatch):
            add_dispatch(self, self._place, self._places)
        self.plan.frame_bytes, self.plan.instructions = frame.size, self.program.size

    @abstractmethod
    def locate(self, operand: str) -> int:
        """The site of the code in hand. If that has several buffers, `operand` names one."""

    @property
    def site(self) -> int:
        return self.locate("")

    # Waiting

    def wait(self, what: Wait, operand: Reg | int = 0) -> None:
        """Suspend, until the scheduler has brought this about."""
        request = self.add(self.shl(self.word(operand), OPERAND_SHIFT), self.site << WAIT_BITS | what)
        with self.under(None) if what in (Wait.BARRIER, Wait.ARRIVAL, Wait.MBARRIER) else self.aside():
            self.set(Thread, "request", request)
            self.set(Thread, "place", self.word(len(self._places)))
        self._places.append(self.new_block())
        self.uses.sequels[self.block] = self._places[-1]
        self.jump(self._leave)
        self.resume(self._places[-1])
        self._effects_at_wait = len(self.function.effects)
        self._posted *= what < Wait.WARP
        self.plan.may_spin |= what == Wait.AGAIN

    def meet(self, what: Wait, number: Reg | int, warps: Reg | int) -> None:
        """At one of the machine's barriers."""
        self.wait(what, self.or_(self.shl(self.word(warps), BARRIER_BITS), self.word(number)))

    def gather_lanes(self) -> None:
        """Let the warp's other lanes catch up, unless nothing has happened since they last did."""
        if len(self.function.effects) > self._effects_at_wait:
            self.wait(Wait.LANES)

    def leave_if_halted(self) -> None:
        with self.aside():
            halted = self.load(self._field(Machine, "halted"), "i64", WORD, volatile=True)
        onwards = self.uses.sequels[self.block] = self.new_block()
        Builder.branch(self, self.compare("ne", halted, 0), Jump(self._leave), Jump(onwards))
        self.resume(onwards)

    @contextmanager
    def under(self, mask: Reg | None) -> Iterator[None]:
        """Say that the effects of the `with` are seen only where a mask holds."""
        first = len(self.function.effects)
        yield
        if mask:
            self.uses.masks |= dict.fromkeys(self.function.effects[first:], mask)

    def aside(self) -> AbstractContextManager[None]:
        """Or that they are no part of what the kernel does."""
        return self.under(self.const(0, "i1"))

    # The machine's records

    def _field(self, record: type[Record], name: str) -> Reg:
        field = self.beyond(self._records[record], fields_of(record)[name][0])
        return self.twinned(field) if name in ("votes", "ballot") else field

    def get(self, record: type[Record], name: str, type_: str = "i64") -> Reg:
        """A field of this thread, of its warp, or of its machine."""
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

    def start_of(self, tag: int) -> Reg:
        """The address of one of the launch's arrays."""
        return self.get_item("regions", tag * len(fields_of(Region)))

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
        """Call a function of `machine` for this thread. What it gives is seen as a pointer."""
        return self.ask_plainly(function, self.thread, *arguments, result=result)

    def ask_number(self, function: Callable[..., Any], *arguments: Reg | int | None) -> Reg:
        return self.ask(function, *arguments, result="i64")

    def ask_plainly(
        self, function: Callable[..., Any], *arguments: Reg | int | None, result: str = POINTER
    ) -> Reg:
        """The same for one that does not take the thread."""
        self.plan.imports[symbol(function)] = function
        return self.call(symbol(function), [self.word(argument) for argument in arguments], result)

    def complain(self, message: str) -> None:
        """Fail, with a message that continues a sentence about the op."""
        literal = message.replace("{", "{{").replace("}", "}}")
        self.ask(chip_memory.complain, self.site, append(self.plan.messages, literal), 0, False)

    def check(self, is_wrong: Reg, message: str, number: Reg | int = 0) -> None:
        """The same on a condition, if the launch has checks. `{}` in the message stands for the number."""
        if is_wrong.const != 0:
            with self.when(is_wrong), self.aside():
                self.ask(chip_memory.complain, self.site, append(self.plan.messages, message), number, True)

    def check_descriptors_reach(self) -> None:
        """The CPU has more shared memory than any GPU, but a matrix descriptor has only a GPU's bits."""
        if (size := self.signature.shared_bytes) > operands.REACH:
            raise Error(f"has descriptors, which cannot reach all {size:,} bytes of shared memory")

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
        if all(condition.const == 0 for condition in conditions):
            return list(values)
        applies = reduce(self.or_, dict.fromkeys(conditions))
        with self.aside():
            source = self.ask_number(
                taint.source_of, self.site, kind, append(self.plan.messages, message), applies
            )
        if not self.plan.is_careful:
            return list(values)
        pairs, byte, clean = (
            list(zip(conditions, values, strict=True)),
            self.resize(source, "i8"),
            self.const(0, "i8"),
        )
        made = {
            (condition, value): self.with_taint(value, self.select(condition, byte, clean))
            for condition, value in dict.fromkeys(pairs)
        }
        return [made[pair] for pair in pairs]

    def with_taint(self, value: Reg, added: Reg) -> Reg:
        byte = self.resize(added, "i8")
        copy = self.in_place(f"llvm.freeze %s : {value.type}", value.type, value)
        self._sources[copy] = byte
        return copy

    def check_branch(self, condition: Reg) -> None:
        """What the kernel does depends on it, so it may have no taint."""
        if self.plan.is_careful:
            with self.aside():
                self.ask(taint.check_branch, self.site, self.taint_of(condition))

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

    def in_workspace(self, values: Sequence[Reg], offset: int = 0) -> Reg:
        """A pointer to the values, each in a word of its own."""
        start = self.beyond(self.workspace(offset + WORD * len(values)), offset)
        for at, value in enumerate(values):
            self.store(self.beyond(start, WORD * at), self.as_word(value), WORD)
        return start

    def stage(self, value: Reg) -> None:
        """Leave what a store is to write."""
        self.store(self.twinned(self.get(Machine, "staged", POINTER)), value, 1)

    def reserve_notes(self, size: int) -> int:
        """An offset in the machine's notes, which no other op uses."""
        self.plan.notes += round_up(size, WORD)
        return self.plan.notes - round_up(size, WORD)

    def notes(self, offset: Reg | int) -> Reg:
        return self.advance(self.twinned(self.get(Machine, "notes", POINTER)), offset)

    # Passing values between lanes

    def post(self, size: int) -> int:
        """An offset in the warp's outbox at which so many bytes are free."""
        start, self._posted = self._posted, self._posted + round_up(size, _MAIL_ALIGNMENT)
        self.plan.mailbox = max(self.plan.mailbox, self._posted)
        return start

    def outbox(self) -> Reg:
        return self.twinned(self.get(Warp, "outbox", POINTER))

    def inbox(self) -> Reg:
        """The outbox from before the lanes last waited for each other, until they next do."""
        return self.twinned(self.get(Warp, "inbox", POINTER))

    @contextmanager
    def first_lane(self) -> Iterator[None]:
        """Code for lane 0, which runs before the others go on from a wait."""
        with self.when(self.compare("eq", self.lane, 0)):
            yield


def coroutine(b: Builder) -> Coroutine:
    assert isinstance(b, Coroutine)
    return b
