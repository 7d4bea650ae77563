"""Gives each value in a careful build a twin, whose bytes say where the value's bytes were tainted.

Moving a value moves its twin, byte for byte. Computing with it gives the gravest taint of the operands,
unless the result does not depend on the tainted one: that is how a mask takes a taint away.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from workbench.passes.lowering.builder import Builder, vector_of
from workbench.passes.lowering.code import WIDTHS, Block, Jump, Reg

#: The template of a stand-in for its operand's taint, as an i64.
TAINT_OF = "taint of %s"
_VECTOR = re.compile(r"vector<(\d+)x(\w+)>")
_ABSORBING = {"llvm.and": 0, "llvm.or": -1}
_WIDE_INTEGERS = ("i8", "i16", "i32", "i64")


class Twin(NamedTuple):
    """`taint` is the gravest of its `bytes`. Only a number or a vector has those."""

    taint: Reg
    bytes: Reg | None = None


def _twin_type(type_: str) -> str | None:
    if vector := _VECTOR.fullmatch(type_):
        return vector_of(int(vector[1]), f"i{WIDTHS[vector[2]]}")
    return f"i{max(8, WIDTHS[type_])}" if type_ in WIDTHS else None


def _whole_bytes(bits: int) -> int:
    return sum(255 << shift for shift in range(0, bits.bit_length(), 8) if bits >> shift & 255)


def _size(twin_type: str) -> int:
    vector = _VECTOR.fullmatch(twin_type)
    return (int(vector[1]) * WIDTHS[vector[2]] if vector else WIDTHS[twin_type]) // 8


class Twins(Builder):
    """Adds the twins' code to a finished function. What nothing needs is dropped when that is printed.

    The memory behind `twinned` pointers has its twin `distance` bytes on. `sources` add a taint to a value.
    """

    def __init__(
        self, b: Builder, distance: Reg, twinned: Collection[Reg], sources: Mapping[Reg, Reg]
    ) -> None:
        self._outer, self.program, self.function, self.constants = b, b.program, b.function, b.constants
        self._distance, self._twinned, self._sources = distance, twinned, sources
        self._twins: dict[Reg, Twin] = {}
        self._code: list[Reg] = []
        self._clean = b.const(0, "i8")
        self.op = 0

    def pure(self, template: str, type_: str, *args: Reg) -> Reg:
        return self.in_place(template, type_, *args) if args else self._outer.pure(template, type_)

    def in_place(self, template: str, type_: str, *args: Reg) -> Reg:
        self.program.size += 1
        self._code.append(Reg(template, type_, args, 1, self.op))
        return self._code[-1]

    def add_to(self, blocks: Sequence[Block]) -> None:
        carried = {block: [param for param in block.params if _twin_type(param.type)] for block in blocks}
        positions = {
            block: [block.params.index(param) for param in params] for block, params in carried.items()
        }
        for block, params in carried.items():
            block.params += [Reg("", _twin_type(param.type) or "", [], 1, 0) for param in params]
        for block in blocks:
            self._code = []
            own = block.params[len(block.params) - len(carried[block]) :]
            self._twins |= {
                param: self._of_bytes(twin) for param, twin in zip(carried[block], own, strict=True)
            }
            for reg in block.code:
                self._follow(reg)
            block.jumps = [self._with_twins(jump, positions[jump.block]) for jump in block.jumps]
            block.code = self._code

    def _with_twins(self, jump: Jump, positions: Sequence[int]) -> Jump:
        twins = [self._bytes(jump.values[at]) for at in positions]
        for param, twin in zip(jump.block.params[len(jump.values) :], twins, strict=True):
            assert isinstance(param.args, list)
            param.args.append(twin)
        return Jump(jump.block, [*jump.values, *twins])

    def _follow(self, reg: Reg) -> None:
        self.op = reg.op
        if reg.template == TAINT_OF:
            reg.template, reg.args = "llvm.zext %s : i8 to i64", (self._taint(reg.args[0]),)
            self._code.append(reg)
            return
        self._code.append(reg)
        kind = reg.template.partition(" ")[0]
        if kind == "llvm.store" and self._has_twin(reg.args[1]):
            self.store(
                self._twin_pointer(reg.args[1]), self._overridden(self._bytes(reg.args[0]), reg.args[1]), 1
            )
        elif kind == "llvm.load" and self._has_twin(reg.args[0]):
            loaded = self.load(self._twin_pointer(reg.args[0]), _twin_type(reg.type) or "", 1)
            self._twins[reg] = self._of_bytes(self._overridden(loaded, reg.args[0]))
        elif reg in self._sources:
            self._twins[reg] = self._of_taint(
                self._gravest(self._taint(reg.args[0]), self._sources[reg]), reg
            )
        elif reg.type and any(arg in self._twins for arg in reg.args):
            self._twins[reg] = self._moved(kind, reg) or self._of_taint(self._computed(kind, reg), reg)

    def _moved(self, kind: str, reg: Reg) -> Twin | None:
        type_, args = _twin_type(reg.type), reg.args
        if type_ and kind == "llvm.bitcast":
            return Twin(self._taint(args[0]), self.bitcast(self._bytes(args[0]), type_))
        if type_ and kind == "llvm.select":
            chosen = self.select(args[0], self._bytes(args[1]), self._bytes(args[2]))
            taint = self.select(args[0], self._taint(args[1]), self._taint(args[2]))
            return Twin(self._gravest(taint, self._taint(args[0])), self._overridden(chosen, args[0]))
        if type_ and kind in ("llvm.insertelement", "llvm.extractelement"):
            vector = _twin_type(args[-2].type)
            template = f"{reg.template.rpartition(' : ')[0]} : {vector}"
            return self._of_bytes(self.pure(template, type_, *map(self._bytes, args[:-1]), args[-1]))
        return (
            self._by_bytes(kind, reg)
            if reg.type in _WIDE_INTEGERS and args[0].type in _WIDE_INTEGERS
            else None
        )

    def _by_bytes(self, kind: str, reg: Reg) -> Twin | None:
        """PTX packs narrow values into words by shifts and masks, and each keeps its own taint."""
        first, last = reg.args[0], reg.args[-1]
        if kind in ("llvm.trunc", "llvm.zext"):
            return self._of_bytes(self.resize(self._bytes(first), reg.type))
        if kind in ("llvm.shl", "llvm.lshr") and last.const is not None and last.const % 8 == 0:
            return self._of_bytes(self.binary(kind.removeprefix("llvm."), self._bytes(first), last))
        if kind == "llvm.and" and last.const is not None:
            return self._of_bytes(self.and_(self._bytes(first), _whole_bytes(last.const)))
        if kind == "llvm.or" and not _whole_bytes(first.may) & _whole_bytes(last.may):
            parts = (self.and_(self._bytes(arg), _whole_bytes(arg.may)) for arg in reg.args)
            return self._of_bytes(self.or_(*parts))
        return None

    def _computed(self, kind: str, reg: Reg) -> Reg:
        taints = [self._taint(arg) for arg in reg.args]
        is_product = kind in ("llvm.mul", "llvm.fmul") or '@"llvm.fma.' in reg.template
        if reg.type in WIDTHS and (is_product or kind in _ABSORBING):
            x, y = reg.args[:2]
            absorbed = self.or_(*(self._absorbs(*pair, _ABSORBING.get(kind, 0)) for pair in ((x, y), (y, x))))
            taints[:2] = [self.select(absorbed, self._clean, self._gravest(*taints[:2]))]
        return reduce(self._gravest, taints)

    def _absorbs(self, one: Reg, other: Reg, value: int) -> Reg:
        """Whether `one` is clean and settles the result alone. Zero times NaN is not zero."""
        is_clean = self.compare("eq", self._taint(one), 0)
        if one.type[0] == "i":
            return self.and_(is_clean, self.compare("eq", one, value))
        return self.and_(is_clean, self.and_(self.compare("oeq", one, 0), self.compare("ord", other, other)))

    def _taint(self, reg: Reg) -> Reg:
        return self._twins[reg].taint if reg in self._twins else self._clean

    def _bytes(self, reg: Reg) -> Reg:
        own = self._twins[reg].bytes if reg in self._twins else None
        return own or self._repeated(self._clean, _twin_type(reg.type) or "")

    def _gravest(self, one: Reg, other: Reg) -> Reg:
        if one is other or self._clean in (one, other):
            return other if one is self._clean else one
        return self.select(self.compare("ugt", one, other), one, other)

    def _repeated(self, taint: Reg, type_: str) -> Reg:
        if taint is self._clean:
            return self.const(0, type_) if type_ in WIDTHS else self.pure(f"llvm.mlir.zero : {type_}", type_)
        whole = f"i{8 * _size(type_)}"
        return self.bitcast(self.mul(self.resize(taint, whole), (1 << WIDTHS[whole]) // 255), type_)

    def _overridden(self, twin: Reg, by: Reg) -> Reg:
        """A tainted address or condition taints all that it chooses."""
        if (taint := self._taint(by)) is self._clean:
            return twin
        return self.select(self.compare("ne", taint, 0), self._repeated(taint, twin.type), twin)

    def _of_taint(self, taint: Reg, reg: Reg) -> Twin:
        type_ = _twin_type(reg.type)
        return Twin(taint, self._repeated(taint, type_) if type_ else None)

    def _of_bytes(self, twin: Reg) -> Twin:
        if (size := _size(twin.type)) == 1:
            return Twin(twin, twin)
        each = self.cast("bitcast", twin, vector_of(size, "i8"))
        return Twin(self.call(f"llvm.vector.reduce.umax.v{size}i8", [each], "i8", pure=True), twin)

    def _has_twin(self, pointer: Reg) -> bool:
        while pointer not in self._twinned and pointer.template.startswith("llvm.getelementptr"):
            pointer = pointer.args[0]
        return pointer in self._twinned

    def _twin_pointer(self, pointer: Reg) -> Reg:
        return self.advance(pointer, self._distance)
