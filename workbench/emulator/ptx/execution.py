"""One thread's registers, while code is emitted for its instructions.

Lanes take turns, so each exchange between them costs a wait. Such work is put off until a result is needed,
and then all that has gathered shares one wait: 64 `mma` instructions become one product of matrices.
"""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar

from workbench.emulator.core import VARIABLES_TAG
from workbench.emulator.coroutine import Coroutine
from workbench.emulator.ptx.code import Register, Special, Step, Symbol, instruction_error
from workbench.emulator.ptx.forms import Effect, Opcode
from workbench.emulator.ptx.specials import SPECIALS
from workbench.emulator.ptx.syntax import Address, FloatBits, Instruction, Not, Operand, Sum, Vector
from workbench.errors import Error, Place
from workbench.number_types import float_bits
from workbench.passes.lowering.arithmetic.number import Number
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Context
from workbench.passes.lowering.target import Target

_CHANGES = Effect.STORE | Effect.ATOMIC | Effect.SIGNAL
#: A GPU's lanes make each access together. So before one of these, they finish those that it must follow.
_FOLLOWS = {
    Effect.LOAD: _CHANGES,
    Effect.STORE: _CHANGES | Effect.LOAD,
    Effect.ATOMIC: _CHANGES | Effect.LOAD | Effect.SHARED,
    Effect.SIGNAL: Effect.STORE | Effect.ATOMIC | Effect.LOAD | Effect.SHARED,
}


class Batch(ABC):
    """Instructions of one kind that have been put off."""

    #: Whether they must be done before the thread next waits or signals.
    is_urgent = True

    def __init__(self, x: Execution) -> None:
        self.x = x

    @abstractmethod
    def finish(self, wanted: Pending | None = None) -> None:
        """Give their results values."""


class Pending:
    """The result of such an instruction, which is `owner`."""

    __slots__ = ("batch", "owner", "reg")

    def __init__(self, batch: Batch, owner: Any = None) -> None:
        self.batch, self.owner = batch, owner
        self.reg: Reg | None = None


Value = Reg | Pending
Kind = TypeVar("Kind", bound=Batch)


class Execution(Context):
    """`op` is the opcode in hand, and `mask` its guard. A register holds an integer of its width."""

    op: Opcode
    step: Step
    instruction: Instruction

    def __init__(self, b: Builder, target: Target) -> None:
        super().__init__(b, target)
        self.values: dict[Register, Value] = {}
        self.mask: Reg | None = None
        #: What the lanes have done since they last waited for each other.
        self.unfinished = Effect.NONE
        #: For the bits of a float, the same with whatever NaN the CPU gave, which takes less code.
        self.as_computed: dict[Reg, Reg] = {}
        self.quotients: set[Reg] = set()
        #: The site, the address and the effect of each access to global memory.
        self.accesses: list[tuple[int, Reg, Effect]] = []
        #: Whether a generic address may lie in shared or local memory.
        self.has_windows = False
        self._batches: dict[type[Batch], Any] = {}
        self._last_source: Place | None = None

    @property
    def thread(self) -> Coroutine:
        if not isinstance(self.b, Coroutine):
            raise Error(f"cannot be compiled for {self.target.name}")
        return self.b

    def run(self, step: Step) -> None:
        self.step, self.op, self.instruction, form = step, step.opcode, step.instruction, step.opcode.form
        try:
            self.mask = self.b.all_of(self.read(step.guard, 1)) if step.guard else None
            if form.effect:
                self._prepare(form.effect)
            if self.mask is None or form.takes_mask:
                form.meaning(self, *step.operands)
            else:
                self._run_guarded(self.mask)
            if form.effect & Effect.WAIT and not step.guard:
                self.unfinished = Effect.NONE
        except Error as error:
            raise instruction_error(step.instruction, error.cause) from None

    def _prepare(self, effect: Effect) -> None:
        """The stores of one op need no order among themselves."""
        b, source = self.thread, self.instruction.source
        if effect & (Effect.WAIT | Effect.SIGNAL):
            self.settle()
        earlier = self.unfinished & ~effect if source and source == self._last_source else self.unfinished
        if earlier & _FOLLOWS.get(effect, 0):
            b.gather_lanes()
            self.unfinished = Effect.NONE
        self.unfinished |= effect
        if effect & _CHANGES:
            self._last_source = source

    def _run_guarded(self, guard: Reg) -> None:
        step, self.mask = self.step, None
        for register in step.reads:
            self.force(self.held(register))
        self.settle(wholly=step.opcode.name == "mma")
        before = [self.force(self.held(register)) for register in step.writes]

        def then() -> list[Reg]:
            step.opcode.form.meaning(self, *step.operands)
            return [self.force(self.held(register)) for register in step.writes]

        if step.opcode.form.effect != Effect.PRIVATE:
            self.thread.check_branch(guard)
        self.values.update(zip(step.writes, self.b.choose(guard, then, lambda: before), strict=True))

    # Work that is put off

    def batch(self, kind: type[Kind]) -> Kind:
        if kind not in self._batches:
            self._batches[kind] = kind(self)
        return self._batches[kind]

    def settle(self, *, wholly: bool = False) -> None:
        for batch in list(self._batches.values()):
            if batch.is_urgent or wholly:
                batch.finish()

    def force(self, value: Value) -> Reg:
        if isinstance(value, Reg):
            return value
        if value.reg is None:
            value.batch.finish(value)
        assert value.reg
        return value.reg

    # Operands

    def held(self, register: Register) -> Value:
        """A register that nothing has written holds 0."""
        return self.values.get(register) or self.b.const(0, f"i{register.width}")

    def lazily(self, operand: Operand, width: int) -> Value:
        is_plain = isinstance(operand, Register) and operand.width == width
        value = self.held(operand) if is_plain else self.read(operand, width)
        return value.reg or value if isinstance(value, Pending) else value

    def read(self, operand: Operand, width: int) -> Reg:
        b, type_ = self.b, f"i{width}"
        if isinstance(operand, Register):
            return b.resize(self.force(self.held(operand)), type_)
        match operand:
            case int():
                return b.const(operand != 0 if width == 1 else operand, type_)
            case FloatBits(bits, own) if own == width:
                return b.const(bits, type_)
            case FloatBits() | float() if width in (32, 64):
                number = operand if isinstance(operand, float) else _number(operand)
                return b.const(float_bits(number, f"f{width}"), type_)
            case Not(predicate):
                return b.resize(b.not_(self.read(predicate, 1)), type_)
            case Sum(base, offset):
                return b.add(self.read(base, width), offset)
            case Vector(members):
                parts = [self.read(each, _share(width, len(members))) for each in members]
                return b.words(parts, type_)[0] if parts else self.read(None, width)
            case Symbol(space="global"):
                return b.resize(b.add(self.thread.start_of(VARIABLES_TAG), operand.address), type_)
            case Symbol():
                return b.const(operand.address, type_)
            case Special(name):
                return b.resize(SPECIALS[name](self.thread), type_)
        raise Error("has an operand that is neither a register nor a number, where it needs one")

    def integer(self, operand: Operand, width: int = 0) -> Number:
        return Number(self.b, self.read(operand, width or self.op.width))

    def constant(self, operand: Operand, allowed: Sequence[int] = range(2**32)) -> int:
        number = self.read(operand, 32).const
        if number is None or number not in allowed:
            raise Error("has an operand that must be a constant, and one of those that PTX allows there")
        return number

    def address(self, operand: Operand, width: int = 64) -> Reg:
        """An address in shared memory takes 32 bits, which are also the low bits of its generic address."""
        if not isinstance(operand, Address):
            raise Error("needs an address in brackets")
        return self.read(operand.at, width)

    def members(self, operand: Operand, count: int) -> Sequence[Operand]:
        members = operand.members if isinstance(operand, Vector) else [operand]
        if len(members) != count:
            raise Error(f"needs {count} register(s) where it has {len(members)}")
        return members

    def write(
        self, operand: Operand, value: Value | Number, is_signed: bool = False, masked: int = -1
    ) -> None:
        """A wider register gets zeros or the sign. `masked` is 0 if the value is, under a false guard."""
        b, value = self.b, value.reg if isinstance(value, Number) else value
        if isinstance(operand, Register):
            if isinstance(value, Pending) and operand.width == 32 and not self.mask:
                self.values[operand] = value
                return
            new = b.resize(self._bits(value), f"i{operand.width}", is_signed=is_signed)
            if self.mask and (old := self.force(self.held(operand))).const != masked:
                new = b.select(self.mask, new, old)
            self.values[operand] = new
        elif isinstance(operand, Vector):
            bits = self._bits(value)
            parts = b.words([bits], f"i{_share(WIDTHS[bits.type], len(operand.members))}")
            for member, part in zip(operand.members, parts, strict=True):
                self.write(member, part, is_signed, masked)
        elif operand is not None:
            raise Error("needs a register for its result")

    def _bits(self, value: Value) -> Reg:
        reg = self.force(value)
        return reg if reg.type[0] == "i" else self.b.bitcast(reg, f"i{WIDTHS[reg.type]}")


def _number(literal: FloatBits) -> float:
    return struct.unpack(
        "f" if literal.width == 32 else "d", literal.bits.to_bytes(literal.width // 8, "little")
    )[0]


def _share(width: int, count: int) -> int:
    """The bits of each register in a list such as `{a, b}`."""
    if count != 1 and (not count or width % (8 * count)):
        raise Error(f"cannot share {width} bits among {count} registers")
    return width // count
