"""What the tensor memory accelerator does to each element of a store that combines. Each is an atomic."""

from __future__ import annotations

from enum import IntEnum

from workbench.emulator.machine.bytes import bits_at, copy
from workbench.emulator.machine.global_memory import begin_atomic, end_atomic
from workbench.emulator.machine.global_races import WRITES
from workbench.emulator.machine.products import Doubles, Floats, Halves
from workbench.emulator.machine.state import Misuse, Thread, misuse
from workbench.emulator.machine.tensor_maps import BITS, ELEMENT
from workbench.emulator.native import Ints, Words
from workbench.hardware.tensor_maps import ELEMENT_NUMBERS


class Operation(IntEnum):
    ADD = 0
    MIN = 1
    MAX = 2
    INC = 3
    DEC = 4
    AND = 5
    OR = 6
    XOR = 7


_U32, _S32, _S64, _F16, _F64, _BF16 = (
    ELEMENT_NUMBERS[name] for name in ("u32", "s32", "s64", "f16", "f64", "bf16")
)
_HALVES, _HALF_NAN = 1 << _F16 | 1 << _BF16, 0x7FFF


def is_allowed(operation: int, element: int) -> bool:
    is_integer, is_half = _U32 <= element <= _S64, element <= _BF16 and _HALVES >> element & 1 != 0
    if operation == Operation.ADD:
        return _U32 <= element <= _BF16 and element != _S64
    if operation == Operation.INC or operation == Operation.DEC:
        return element == _U32
    return is_integer or (is_half and operation <= Operation.MAX)


def is_nan(element: int, bits: int) -> bool:
    return bits & _HALF_NAN > (0x7C00 if element == _F16 else 0x7F80)


def rank_of(element: int, bits: int) -> int:
    """A signed number that is ordered as the element's values are."""
    if element > _S64:
        return bits if bits <= _HALF_NAN else -1 - (bits & _HALF_NAN)
    bits <<= 32 if element <= _S32 else 0
    return bits if element == _S32 or element == _S64 else bits ^ 1 << 63  # noqa: SIM109


def add_floats(scratch: int, element: int, old: int, new: int) -> int:
    words, ints = Words(scratch), Ints(scratch)
    words[0], words[1] = old << 16 if element == _BF16 else old, new << 16 if element == _BF16 else new
    if element == _F64:
        Doubles(scratch)[0] += Doubles(scratch)[1]
        return words[0]
    if element == _F16:
        Halves(scratch)[0] += Halves(scratch)[4]
        return _HALF_NAN if is_nan(element, ints[0]) else ints[0]
    Floats(scratch)[0] += Floats(scratch)[2]
    bits = 0x7FFFFFFF if ints[0] & 0x7FFFFFFF > 0x7F800000 else ints[0]
    if element != _BF16:
        return bits
    return _HALF_NAN if bits == 0x7FFFFFFF else bits + 0x7FFF + (bits >> 16 & 1) >> 16


def combined(scratch: int, operation: int, element: int, old: int, new: int) -> int:
    if operation == Operation.ADD:
        return add_floats(scratch, element, old, new) if element > _S64 else old + new
    if operation == Operation.INC:
        return 0 if old >= new else old + 1
    if operation == Operation.DEC:
        return new if not old or old > new else old - 1
    if operation >= Operation.AND:
        return (
            old & new if operation == Operation.AND else old | new if operation == Operation.OR else old ^ new
        )
    if element > _S64 and (is_nan(element, old) or is_nan(element, new)):
        return old if not is_nan(element, old) else _HALF_NAN if is_nan(element, new) else new
    return old if (rank_of(element, old) < rank_of(element, new)) == (operation == Operation.MIN) else new


def reduce_row(
    thread: Thread, site: int, operation: int, fields: Ints, source: int, address: int, length: int
) -> None:
    element, size, scratch = fields[ELEMENT], fields[BITS] // 8, thread.machine.sink + 64
    if not is_allowed(operation, element) or not size:
        misuse(thread, site, Misuse.NO_SUCH_REDUCTION, element, 0)
        return
    for at in range(0, length, size):
        pointer = begin_atomic(thread, address + at, size, site, WRITES)
        Words(scratch)[0] = combined(
            scratch, operation, element, bits_at(pointer, size), bits_at(source + at, size)
        )
        copy(pointer, scratch, size)
        end_atomic(thread, pointer, size, site, WRITES, True)
