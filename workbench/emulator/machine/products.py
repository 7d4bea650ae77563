"""The tensor cores' arithmetic, on dense row-major matrices."""

from __future__ import annotations

from enum import IntEnum

from workbench.emulator.machine.state import Thread
from workbench.emulator.native import Bytes, Ints, Numbers

#: A product has a multiple of this many rows, and of this many columns.
ROWS, COLUMNS = 4, 16
#: The tensor cores ignore the last 13 bits of an f32.
_TF32_BITS = -1 << 13
_SIGN, _LARGEST_PRODUCT = 1 << 31, 255 * 255


class Format(IntEnum):
    """Of a factor. Those from `S8` on take a byte, or its low bits."""

    AS_TOTAL = 0
    F16 = 1
    BF16 = 2
    TF32 = 3
    S8 = 4
    U8 = 5
    E4M3 = 6
    E5M2 = 7
    E4M3FNUZ = 8
    E5M2FNUZ = 9
    E2M3 = 10
    E3M2 = 11
    E2M1 = 12
    UE8M0 = 13


class Floats(Numbers):
    element = "f32"


class Doubles(Numbers):
    element = "f64"


class Halves(Numbers):
    element = "f16"


class FloatRuns(Floats):
    lanes = COLUMNS


class DoubleRuns(Doubles):
    lanes = COLUMNS


class IntRuns(Ints):
    lanes = COLUMNS


class HalfRuns(FloatRuns):
    element = "f16"


class BrainRuns(FloatRuns):
    element = "bf16"


def convert(source: Numbers, into: Numbers, count: int) -> None:
    for at in range((count + COLUMNS - 1) // COLUMNS):
        into[at] = source[at]


def values_of(thread: Thread, format_: int) -> Ints:
    return Ints(thread.machine.byte_formats.address + 4 * 256 * (format_ - Format.S8))


def widen(thread: Thread, source: int, into: int, count: int, format_: int) -> int:
    """Gives the address of the elements as 32-bit numbers."""
    if format_ == Format.AS_TOTAL:
        return source
    if format_ == Format.F16:
        convert(HalfRuns(source), FloatRuns(into), count)
    elif format_ == Format.BF16:
        convert(BrainRuns(source), FloatRuns(into), count)
    elif format_ == Format.TF32:
        for at in range(count):
            Ints(into)[at] = Ints(source)[at] & _TF32_BITS
    else:
        values = values_of(thread, format_)
        for at in range(count):
            Ints(into)[at] = values[Bytes(source)[at]]
    return into


def accumulate(left: Numbers, right: Numbers, total: Numbers, rows: int, columns: int, depth: int) -> None:
    """total += left x right. Four rows of a run of columns stay in the CPU's registers while k goes by."""
    runs = columns // COLUMNS
    for run in range(runs):
        for row in range(0, rows, ROWS):
            at, start = row * runs + run, row * depth
            first, second = total[at], total[at + runs]
            third, fourth = total[at + 2 * runs], total[at + 3 * runs]
            for k in range(depth):
                factors = right[k * runs + run]
                first += left[start + k] * factors
                second += left[start + depth + k] * factors
                third += left[start + 2 * depth + k] * factors
                fourth += left[start + 3 * depth + k] * factors
            total[at], total[at + runs] = first, second
            total[at + 2 * runs], total[at + 3 * runs] = third, fourth


def multiply_f32(left: int, right: int, total: int, rows: int, columns: int, depth: int) -> None:
    accumulate(Floats(left), FloatRuns(right), FloatRuns(total), rows, columns, depth)


def multiply_f64(left: int, right: int, total: int, rows: int, columns: int, depth: int) -> None:
    accumulate(Doubles(left), DoubleRuns(right), DoubleRuns(total), rows, columns, depth)


def multiply_i32(left: int, right: int, total: int, rows: int, columns: int, depth: int) -> None:
    accumulate(Ints(left), IntRuns(right), IntRuns(total), rows, columns, depth)


def signed(bits: int) -> int:
    return (bits ^ _SIGN) - _SIGN


def multiply_saturating(
    left: int, right: int, total: int, rows: int, columns: int, depth: int, step: int
) -> None:
    """The total of each instruction, which takes `step` of the depth, is held to the range of an i32."""
    largest, totals = 0, Ints(total)
    for at in range(rows * columns):
        largest = max(largest, max(signed(totals[at]), -signed(totals[at])))
    if largest + depth * _LARGEST_PRODUCT < _SIGN:
        multiply_i32(left, right, total, rows, columns, depth)
        return
    for at in range(rows * columns):
        exact = signed(totals[at])
        for k in range(depth):
            exact += signed(Ints(left)[at // columns * depth + k]) * signed(
                Ints(right)[k * columns + at % columns]
            )
            if (k + 1) % step == 0:
                exact = max(-_SIGN, min(exact, _SIGN - 1))
        totals[at] = exact


def multiply(
    left: int, right: int, total: int, rows: int, columns: int, depth: int, format_: int, saturates: int
) -> None:
    """One instruction's product of widened factors that had this format."""
    if format_ != Format.S8 and format_ != Format.U8:
        multiply_f32(left, right, total, rows, columns, depth)
    elif saturates:
        multiply_saturating(left, right, total, rows, columns, depth, depth)
    else:
        multiply_i32(left, right, total, rows, columns, depth)


EXPORTED = (widen, multiply_f32, multiply_f64, multiply_i32, multiply_saturating)
