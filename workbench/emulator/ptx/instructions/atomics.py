"""Atomics, and the loads and stores that are ordered like them. A vector's elements each count as one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce

from workbench.emulator.primitives import emulated
from workbench.emulator.ptx.code import Register
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import Effect, means
from workbench.emulator.ptx.instructions import floats, integers
from workbench.emulator.ptx.instructions.memory import CACHING, SCOPES, SHARED, elements, ordering_of, places
from workbench.emulator.ptx.numbers import last_nan, read_floats, write_floats
from workbench.emulator.ptx.syntax import Operand
from workbench.passes.lowering.arithmetic.number import Number, where
from workbench.passes.lowering.code import Reg

_TYPES = "[bsu](16|32|64)|f32|f64|b?f16(x2)?"
_OPERATIONS = "add|min|max|and|or|xor|inc|dec|exch|cas"
_MODIFIERS = f"{_OPERATIONS} relaxed acquire release acq_rel noftz v[248] {SCOPES} {CACHING}"
_OF_INTEGERS: dict[str, Callable[[Number, Number], Number]] = {
    "exch": lambda old, new: new,
    "inc": lambda old, new: where(old.compare("uge", new), 0, old + 1),
    "dec": lambda old, new: where(old.equals(0) | old.compare("ugt", new), new, old - 1),
}


def _changed(x: Execution, space: str, value: Reg, swapped: Operand, old: Reg) -> Reg:
    """In global memory, a sum of f32 flushes subnormals."""
    b, op, name = x.b, x.op, x.op.which(_OPERATIONS)
    if name == "cas":
        return b.select(b.compare("eq", old, value), x.read(swapped, op.width), old)
    if "f" not in op.type or name not in ("add", "min", "max"):
        combine = _OF_INTEGERS.get(name) or partial(integers.combined, name, op.is_signed)
        return combine(Number(b, old), Number(b, value)).reg
    first, second, flushes = Register(op.width), Register(op.width), op.type == "f32" and space == "global"
    x.values |= {first: old, second: value}
    combine = operator.add if name == "add" else partial(floats.extreme, name, False)
    rows = list(zip(*(read_floats(x, each, op.type, flushes) for each in (first, second)), strict=True))
    numbers = [combine(*row) for row in rows]
    if op.type == "f64" and space == "global":
        numbers = [last_nan(numbers[0], rows[0])]
    write_floats(x, first, numbers, op.type, flushes=flushes)
    return x.read(first, op.width)


def _update(x: Execution, space: str, address: Reg, value: Reg, swapped: Operand) -> Reg:
    b, target, change = x.b, emulated(x.target), partial(_changed, x, space, value, swapped)
    if space != "global":
        return target.update_shared(b, address, value.type, None, change)
    if x.op.has("cas"):
        return target.compare_and_swap(b, address, value, x.read(swapped, x.op.width), ordering_of(x))
    return target.update(b, address, value, ordering_of(x), change)


def _for_each_element(
    x: Execution, address: Operand, effect: Effect, count: int, act: Callable[[str, Reg, int], Reg]
) -> list[Reg]:
    """`act` takes the space, the element's address and its number."""
    b, size, found = x.b, x.op.width // 8, []
    for space, start, mask in (each for each in places(x, address, effect) if each[0] != "local"):

        def act_on_all(space: str = space, start: Reg = start) -> list[Reg]:
            return [act(space, b.add(start, at * size), at) for at in range(count)]

        zeros = [b.const(0, f"i{x.op.width}")] * count
        found.append(b.choose(mask, act_on_all, zeros.copy) if mask else act_on_all())
    return [reduce(b.or_, values) for values in zip(*found, strict=True)]


@means("atom", _TYPES, f"global {_MODIFIERS}", Effect.ATOMIC)
@means("atom", _TYPES, f"{SHARED} {_MODIFIERS}", Effect.SHARED)
def atomic(
    x: Execution, d: Operand, a: Operand, b: Operand, c: Operand = None, policy: Operand = None
) -> None:
    values = [x.read(each, x.op.width) for each in elements(x, b)]
    olds = _for_each_element(
        x, a, Effect.ATOMIC, len(values), lambda space, address, at: _update(x, space, address, values[at], c)
    )
    for register, old in zip(elements(x, d) if d else (), olds, strict=False):
        x.write(register, old)


@means("red", _TYPES, f"global {_MODIFIERS}", Effect.ATOMIC, results=0)
@means("red", _TYPES, f"{SHARED} {_MODIFIERS}", Effect.SHARED, results=0)
def reduction(x: Execution, a: Operand, b: Operand, policy: Operand = None) -> None:
    atomic(x, None, a, b)


_ORDERED = "[bsu](8|16|32|64)|f32|f64", f"global relaxed v[248] {SCOPES} {CACHING}"


@means("ld", _ORDERED[0], f"{_ORDERED[1]} acquire", Effect.ATOMIC)
def load_in_order(x: Execution, d: Operand, a: Operand, policy: Operand = None) -> None:
    def act(space: str, address: Reg, at: int) -> Reg:
        if space == "shared":
            return x.target.load_shared(x.b, address, f"i{x.op.width}", 1)[0]
        return x.target.atomic_load(x.b, address, f"i{x.op.width}", ordering_of(x))

    registers = elements(x, d)
    for register, value in zip(
        registers, _for_each_element(x, a, Effect.ATOMIC | Effect.LOAD, len(registers), act), strict=True
    ):
        x.write(register, value, x.op.is_signed)


@means("st", _ORDERED[0], f"{_ORDERED[1]} release volatile", Effect.ATOMIC, results=0)
def store_in_order(x: Execution, d: Operand, a: Operand, policy: Operand = None) -> None:
    values = [x.read(each, x.op.width) for each in elements(x, a)]

    def act(space: str, address: Reg, at: int) -> Reg:
        if space == "shared":
            x.target.store_shared(x.b, address, [values[at]])
        else:
            x.target.atomic_store(x.b, address, values[at], ordering_of(x))
        return values[at]

    _for_each_element(x, d, Effect.ATOMIC, len(values), act)
