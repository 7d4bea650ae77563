"""LLVM's instructions, with the folding that keeps the code small.

Layouts make every index a function of the thread plus a constant for each register. Sums are therefore kept
as `root + offset`, so that registers share the root and the constants end up in addresses.
"""

from __future__ import annotations

import operator
import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce

from workbench.ir.attributes import quote
from workbench.passes.lowering.code import ONES, WIDTHS, Reg
from workbench.passes.lowering.emitter import Emitter

_FLOAT_FORMATS = {"f16": "<e", "f32": "<f", "f64": "<d"}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def vector_of(count: int, element: str) -> str:
    return f"vector<{count}x{element}>"


def signed(bits: int, type_: str) -> int:
    return bits - ONES[type_] - 1 if bits > ONES[type_] >> 1 else bits


def _bits_of_sum(bound: int, low: int, type_: str) -> int:
    """The bits that a number may have if it is at most `bound`, and a multiple of `low`'s lowest bit."""
    return ((1 << bound.bit_length()) - 1) & -(low & -low) & ONES[type_]


class Builder(Emitter):
    """Types are spelt as in MLIR's LLVM dialect. An operand given as an int takes the other's type."""

    # Constants

    def const(self, bits: int, type_: str) -> Reg:
        """An integer, or a float by its bits."""
        bits &= ONES[type_]
        reg = self.constants.get((bits, type_))
        if reg is None:
            text = signed(bits, type_) if type_[0] == "i" else f"0x{bits:0{WIDTHS[type_] // 4}X}"
            reg = self.constants[bits, type_] = self.pure(
                f"llvm.mlir.constant({text} : {type_}) : {type_}", type_
            )
            reg.const = reg.may = reg.offset = bits
        return reg

    def i32(self, number: int) -> Reg:
        return self.const(number, "i32")

    def real(self, number: float, type_: str) -> Reg:
        return self.const(int.from_bytes(struct.pack(_FLOAT_FORMATS[type_], number), "little"), type_)

    def undefined(self, type_: str) -> Reg:
        return self.pure(f"llvm.mlir.undef : {type_}", type_)

    # Integers

    def binary(self, name: str, a: Reg, b: Reg) -> Reg:
        """Any two-operand instruction that cannot trap, unfolded."""
        return self.pure(f"llvm.{name} %s, %s : {a.type}", a.type, a, b)

    def _known_bits(self, name: str, a: Reg, b: Reg, may: int) -> Reg:
        if not may:
            return self.const(0, a.type)
        reg = self.pure(f"llvm.{name} %s, %s : {a.type}", a.type, a, b)
        reg.may &= may
        return reg

    def _like(self, a: Reg, b: Reg | int) -> Reg:
        return self.const(b, a.type) if isinstance(b, int) else b

    def _ordered(self, a: Reg, b: Reg | int) -> tuple[Reg, Reg]:
        """The operands of a commutative instruction, with any constant second."""
        b = self._like(a, b)
        return (b, a) if a.const is not None else (a, b)

    def _sum(self, a: Reg, b: Reg) -> Reg:
        both = a.may | b.may
        return self._known_bits(
            "add", a, b, _bits_of_sum(a.may + b.may, both, a.type) if a.may & b.may else both
        )

    def add(self, a: Reg, b: Reg | int) -> Reg:
        root = None if a.const is not None else a.root or a
        if isinstance(b, int):
            offset = a.offset + b
        else:
            offset = a.offset + b.offset
            if b.const is None:
                root = self._sum(root, b.root or b) if root else b.root or b
        if root is None:
            return self.const(offset, a.type)
        if not offset & ONES[a.type]:
            return root
        reg = self._sum(root, self.const(offset, a.type))
        reg.root, reg.offset = root, offset & ONES[a.type]
        return reg

    def split(self, value: Reg) -> tuple[Reg, int]:
        """A value as a register plus a constant that fits the 32 signed bits of an address's offset."""
        if value.root and -(2**31) <= (offset := signed(value.offset, value.type)) < 2**31:
            return value.root, offset
        return value, 0

    def sub(self, a: Reg, b: Reg | int) -> Reg:
        b = self._like(a, b)
        return self.binary("sub", a, b) if b.const is None else self.add(a, -b.const)

    def mul(self, a: Reg, b: Reg | int) -> Reg:
        a, b = self._ordered(a, b)
        if b.const is not None:
            if a.const is not None:
                return self.const(a.const * b.const, a.type)
            if b.const == 1:
                return a
            if a.root:
                return self.add(self.mul(a.root, b), a.offset * b.const)
            if b.const.bit_count() == 1:
                return self.shl(a, b.const.bit_length() - 1)
        low = (a.may & -a.may) * (b.may & -b.may)
        return self._known_bits("mul", a, b, _bits_of_sum(a.may * b.may, low, a.type))

    def and_(self, a: Reg, b: Reg | int) -> Reg:
        a, b = self._ordered(a, b)
        if a.const is not None and b.const is not None:
            return self.const(a.const & b.const, a.type)
        if a is b or (b.const is not None and not a.may & ~b.const):
            return a
        if b.const is not None and a.root and not a.root.may & a.offset:
            return self.add(self.and_(a.root, b), a.offset & b.const)
        return self._known_bits("and", a, b, a.may & b.may)

    def or_(self, a: Reg, b: Reg | int) -> Reg:
        a, b = self._ordered(a, b)
        if a is b or (b.const is not None and not a.may & ~b.const):
            return b
        if b.const is not None and not a.may & b.const:
            return self.xor(a, b)
        return self._known_bits("or", a, b, a.may | b.may)

    def xor(self, a: Reg, b: Reg | int) -> Reg:
        a, b = self._ordered(a, b)
        if b.const is None:
            return self._known_bits("xor", a, b, 0 if a is b else a.may | b.may)
        if a.const is not None:
            return self.const(a.const ^ b.const, a.type)
        if a.root and not a.root.may & a.offset:
            return self.xor(a.root, a.offset ^ b.const)
        # Where the other operand has zeros, XOR is addition, which an address does for free.
        if flipped := b.const & a.may:
            a = self._known_bits("xor", a, self.const(flipped, a.type), a.may)
        return self.add(a, b.const ^ flipped)

    def not_(self, a: Reg) -> Reg:
        return self.xor(a, -1)

    def shl(self, a: Reg, by: Reg | int) -> Reg:
        by = self._like(a, by)
        if by.const is None or by.const >= WIDTHS[a.type]:
            return self.binary("shl", a, by)
        if a.const is not None:
            return self.const(a.const << by.const, a.type)
        if a.root:
            return self.add(self.shl(a.root, by), a.offset << by.const)
        return self._known_bits("shl", a, by, a.may << by.const & ONES[a.type]) if by.const else a

    def lshr(self, a: Reg, by: Reg | int) -> Reg:
        by = self._like(a, by)
        if by.const is None or by.const >= WIDTHS[a.type]:
            return self.binary("lshr", a, by)
        if a.const is not None:
            return self.const(a.const >> by.const, a.type)
        if a.root and not a.root.may & a.offset:
            return self.add(self.lshr(a.root, by), a.offset >> by.const)
        return self._known_bits("lshr", a, by, a.may >> by.const) if by.const else a

    def ashr(self, a: Reg, by: Reg | int) -> Reg:
        return self.lshr(a, by) if self.is_non_negative(a) else self.binary("ashr", a, self._like(a, by))

    def is_non_negative(self, a: Reg) -> bool:
        return a.may <= ONES[a.type] >> 1

    def compare(self, predicate: str, a: Reg, b: Reg | int) -> Reg:
        """`predicate` is one of LLVM's: eq, ne, slt, ult and so on, or olt, une and so on for floats."""
        b = self._like(a, b)
        if a.type[0] in "fb":
            return self.pure(f'llvm.fcmp "{predicate}" %s, %s : {a.type}', "i1", a, b)
        if a.const is not None and b.const is not None:
            numbers = [signed(x, a.type) if predicate[0] == "s" else x for x in (a.const, b.const)]
            return self.const(_COMPARISONS[predicate[-2:]](*numbers), "i1")
        below = predicate == "ult" or (predicate == "slt" and self.is_non_negative(b))
        if below and b.const is not None and a.may < b.const:
            return self.const(1, "i1")
        return self.pure(f'llvm.icmp "{predicate}" %s, %s : {a.type}', "i1", a, b)

    def select(self, condition: Reg, a: Reg, b: Reg) -> Reg:
        if condition.const is not None or a is b:
            return a if condition.const else b
        reg = self.pure(f"llvm.select %s, %s, %s : i1, {a.type}", a.type, condition, a, b)
        reg.may = a.may | b.may
        return reg

    def all_of(self, *conditions: Reg | None) -> Reg | None:
        """Masks combined. None stands for true, in the arguments and in the result."""
        given = [condition for condition in conditions if condition is not None and condition.const != 1]
        return reduce(self.and_, given) if given else None

    def any_bits(self, a: Reg, mask: int) -> Reg:
        return self.compare("ne", self.and_(a, mask), 0)

    def linear(self, bases: Sequence[int], index: Reg) -> Reg:
        """The XOR of the bases of the bits that are set in `index`.

        All the bits that move by the same distance are moved by one mask and one shift.
        """
        moving: dict[int, int] = defaultdict(int)
        for source, basis in enumerate(bases):
            for destination in range(basis.bit_length()):
                moving[destination - source] |= (basis >> destination & 1) << source
        total = self.const(0, index.type)
        for distance, mask in moving.items():
            bits = self.and_(index, mask)
            total = self.xor(total, self.shl(bits, distance) if distance > 0 else self.lshr(bits, -distance))
        return total

    # Casts

    def cast(self, name: str, a: Reg, type_: str) -> Reg:
        """Any of LLVM's casts, unfolded."""
        return self.pure(f"llvm.{name} %s : {a.type} to {type_}", type_, a)

    def resize(self, a: Reg, type_: str, *, is_signed: bool = False) -> Reg:
        """An integer truncated or extended."""
        if a.type == type_:
            return a
        if a.const is not None:
            return self.const(signed(a.const, a.type) if is_signed else a.const, type_)
        if WIDTHS[type_] < WIDTHS[a.type]:
            reg = self.cast("trunc", a, type_)
        elif a.root and a.offset <= ONES[a.type] >> 1 and self._cannot_wrap(a.root, a.offset):
            return self.add(self.resize(a.root, type_, is_signed=is_signed), a.offset)
        elif is_signed and not self.is_non_negative(a):
            return self.cast("sext", a, type_)
        else:
            reg = self.cast("zext", a, type_)
        reg.may &= a.may
        return reg

    def _cannot_wrap(self, root: Reg, offset: int) -> bool:
        """Whether adding never carries into the sign bit."""
        rest = ONES[root.type] >> 1
        return (root.may & rest) + offset <= rest

    def bitcast(self, a: Reg, type_: str) -> Reg:
        if a.origin and a.origin[1] is None:
            a = a.origin[0]
        if a.type == type_:
            return a
        if a.const is not None and type_ in WIDTHS:
            return self.const(a.const, type_)
        if type_ in WIDTHS and a.parts and all(part.const is not None for part in a.parts):
            bits = WIDTHS[a.parts[0].type]
            return self.const(sum(part.may << bits * at for at, part in enumerate(a.parts)), type_)
        reg = self.cast("bitcast", a, type_)
        reg.origin = (a, None)
        return reg

    # Vectors

    def pack(self, values: Sequence[Reg]) -> Reg:
        """Several values as one vector; a single value stays as it is."""
        if len(values) == 1:
            return values[0]
        type_ = vector_of(len(values), values[0].type)
        whole = values[0].origin and values[0].origin[0]
        if whole and whole.type == type_ and all(v.origin == (whole, at) for at, v in enumerate(values)):
            return whole
        vector = self.undefined(type_)
        for at, value in enumerate(values):
            vector = self.pure(
                f"llvm.insertelement %s, %s[%s : i32] : {type_}", type_, value, vector, self.i32(at)
            )
        vector.parts = tuple(values)
        return vector

    def unpack(self, vector: Reg) -> list[Reg]:
        """The elements of a vector; any other value gives itself."""
        if vector.parts or not vector.type.startswith("vector"):
            return list(vector.parts or [vector])
        count, element = vector.type[len("vector<") : -1].split("x", 1)
        template = f"llvm.extractelement %s[%s : i32] : {vector.type}"
        values = [self.pure(template, element, vector, self.i32(at)) for at in range(int(count))]
        for at, value in enumerate(values):
            value.origin = (vector, at)
        return values

    def words(self, values: Sequence[Reg], word: str = "i32") -> list[Reg]:
        """The same bits, in order, as values of another width. They must fill whole words."""
        have, want = WIDTHS[values[0].type], WIDTHS[word]
        if have <= want:
            step = want // have
            return [
                self.bitcast(self.pack(values[at : at + step]), word) for at in range(0, len(values), step)
            ]
        parts = []
        for value in values:
            if value.const is None:
                parts += self.unpack(self.bitcast(value, vector_of(have // want, word)))
            else:
                parts += [self.const(value.const >> shift, word) for shift in range(0, have, want)]
        return parts

    # Memory and calls

    def pointer(self, address: Reg, space: int = 0) -> Reg:
        """An integer address as a pointer."""
        return self.cast("inttoptr", address, f"!llvm.ptr<{space}>" if space else "!llvm.ptr")

    def advance(self, pointer: Reg, offset: Reg | int) -> Reg:
        """A pointer moved by some bytes."""
        root, constant = (None, offset) if isinstance(offset, int) else self.split(offset)
        for step in (root, self.i32(constant)):
            if step is not None and step.const != 0:
                types = f"({pointer.type}, {step.type}) -> {pointer.type}, i8"
                pointer = self.pure(f"llvm.getelementptr %s[%s] : {types}", pointer.type, pointer, step)
        return pointer

    def address_of(self, symbol: str, space: int = 0) -> Reg:
        type_ = f"!llvm.ptr<{space}>" if space else "!llvm.ptr"
        return self.pure(f"llvm.mlir.addressof @{symbol} : {type_}", type_)

    def text(self, string: str, space: int = 0) -> Reg:
        """A pointer to a constant string that ends in a zero byte."""
        symbol = f"text{len(self.program.declarations)}"
        literal = quote(string + "\0")
        self.program.declarations[symbol] = (
            f"llvm.mlir.global internal constant @{symbol}({literal}) {{addr_space = {space} : i32}}"
        )
        return self.address_of(symbol, space)

    def load(self, pointer: Reg, type_: str, align: int, *, volatile: bool = False, extra: str = "") -> Reg:
        """`extra` holds further attributes, each after a comma."""
        template = f"%s {{alignment = {align} : i64{extra}}} : {pointer.type} -> {type_}"
        if volatile:
            return self.effect(f"llvm.load volatile {template}", type_, pointer)
        return self.in_place(f"llvm.load {template}", type_, pointer)

    def store(self, pointer: Reg, value: Reg, align: int, *, volatile: bool = False, extra: str = "") -> None:
        template = f"%s, %s {{alignment = {align} : i64{extra}}} : {value.type}, {pointer.type}"
        self.effect(f"llvm.store {'volatile ' if volatile else ''}{template}", "", value, pointer)

    def call(
        self,
        name: str,
        args: Sequence[Reg] = (),
        result: str = "",
        *,
        pure: bool = False,
        attributes: str = "",
    ) -> Reg:
        """Call a function or an intrinsic, declaring it if need be."""
        types = [arg.type for arg in args]
        self.program.declare(name, types, result)
        call = f'llvm.call @"{name}"({", ".join(["%s"] * len(args))})'
        template = f"{call}{attributes and f' {{{attributes}}}'} : ({', '.join(types)}) -> {result or '()'}"
        return (self.pure if pure else self.effect)(template, result, *args)

    def subroutine(self, name: str, args: Sequence[Reg], result: str, body: Callable[..., Reg]) -> Reg:
        """Call a pure function that `body(builder, *params)` defines on first use, to keep the code small."""
        if name not in self.program.functions:
            inner = Builder(self.program, name, [arg.type for arg in args], result, "internal")
            inner.return_(body(inner, *inner.params))
        return self.call(name, args, result, pure=True)

    def asm(
        self,
        text: str,
        constraints: str,
        args: Sequence[Reg] = (),
        results: Sequence[str] = (),
        *,
        pure: bool = False,
    ) -> list[Reg]:
        """Inline assembly, in which `$0` is the first result and the arguments follow the results."""
        result = struct_of(results) if len(results) > 1 else "".join(results)
        code = quote(text).replace("%", "%%")
        template = (
            f'llvm.inline_asm {"" if pure else "has_side_effects "}{code}, "{constraints}" '
            f"{', '.join(['%s'] * len(args))} : ({', '.join([arg.type for arg in args])}) -> {result or '()'}"
        )
        reg = (self.pure if pure else self.effect)(template, result, *args)
        return self.members(reg, results) if len(results) > 1 else [reg] * len(results)

    def members(self, aggregate: Reg, types: Sequence[str]) -> list[Reg]:
        return [
            self.pure(f"llvm.extractvalue %s[{at}] : {aggregate.type}", type_, aggregate)
            for at, type_ in enumerate(types)
        ]


def struct_of(types: Sequence[str]) -> str:
    return f"!llvm.struct<({', '.join(types)})>"
