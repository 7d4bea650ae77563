"""Matrix instructions. Each lane puts its registers where the instruction's maps say they belong in dense
matrices, one lane multiplies those, and each takes its own results back by the same maps.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from workbench.emulator.coroutine import Coroutine
from workbench.emulator.formats import FORMAT_OF
from workbench.emulator.machine import products, taint
from workbench.emulator.machine.products import Format
from workbench.emulator.machine.state import Wait
from workbench.emulator.plan import append, round_up
from workbench.errors import Error
from workbench.hardware.matrices import Fragment, MatrixInstruction
from workbench.ir.graph import Op
from workbench.ir.types import element_of, named
from workbench.layouts.gf2 import all_sums
from workbench.number_types import FLOATS
from workbench.passes.lowering.arithmetic import floats
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.target import Factors, Totals
from workbench.passes.plans.registers import bytes_of, thread_layout_of

_ROUTINES = {"f32": products.multiply_f32, "f64": products.multiply_f64, "i32": products.multiply_i32}
_FACTORS = {"f32": FLOATS.keys() - {"f64"}, "f64": {"f64"}, "i32": {"i8", "i32"}}
_FEWEST_MULTIPLY_ADDS = 256
_ALIGNMENT = 64


class Dense(NamedTuple):
    """A row-major matrix of an IR type, `start` bytes into a mailbox."""

    element: str
    rows: int
    columns: int
    start: int

    @property
    def size(self) -> int:
        return bytes_of(named(self.element.removeprefix("u")))

    @property
    def end(self) -> int:
        return self.start + round_up(self.rows * self.columns * self.size, _ALIGNMENT)

    def offset(self, row: int, column: int) -> int:
        return (row * self.columns + column) * self.size

    def by_rows(self) -> tuple[int, ...]:
        """The fields of a `taint.Lines`."""
        return self.start, self.rows, self.offset(1, 0), self.columns, self.size, self.size

    def by_columns(self) -> tuple[int, ...]:
        return self.start, self.columns, self.size, self.rows, self.offset(1, 0), self.size


class Product(NamedTuple):
    """total += left x right, padded to the machine's sizes. The total is f32, f64 or i32."""

    left: Dense
    right: Dense
    total: Dense

    @classmethod
    def of(cls, types: Sequence[str], rows: int, columns: int, depth: int) -> Product:
        rows, columns = round_up(rows, products.ROWS), round_up(columns, products.COLUMNS)
        left = Dense(types[0], rows, depth, 0)
        right = Dense(types[1], depth, columns, left.end)
        return cls(left, right, Dense(types[2] if types[2] in _ROUTINES else "f32", rows, columns, right.end))

    def compute(
        self, b: Coroutine, mailbox: Reg, *, is_exact: bool = False, saturates_every: int = 0
    ) -> None:
        """A tensor core takes f32 factors as tf32, and may hold an i32 total to its range every so many k."""
        if b.plan.is_careful:
            taint_total(b, mailbox, *self)
        start, factors = 0, []
        for factor in self.left, self.right:
            count, format_ = factor.rows * factor.columns, _format(factor.element, self.total.element)
            format_ = Format.TF32 if factor.element == "f32" and not is_exact else format_
            end = start + 4 * round_up(count, products.COLUMNS)
            wide = b.beyond(b.workspace(end), start)
            factors.append(b.ask(products.widen, b.beyond(mailbox, factor.start), wide, count, format_))
            start = end
        total = self.total
        sizes = total.rows, total.columns, self.left.columns
        arguments: list[Reg | int] = [*factors, b.beyond(mailbox, total.start), *sizes]
        if saturates_every:
            b.ask_plainly(products.multiply_saturating, *arguments, saturates_every)
        else:
            b.ask_plainly(_ROUTINES[total.element], *arguments)

    def to_total(self, b: Coroutine, values: Sequence[Reg], element: str) -> list[Reg]:
        same = element == self.total.element
        return list(values) if same else floats.convert(b.context, values, named(element), named("f32"))

    def from_total(self, b: Coroutine, values: Sequence[Reg], element: str) -> list[Reg]:
        same = element == self.total.element
        return list(values) if same else floats.convert(b.context, values, named("f32"), named(element))


def taint_total(b: Coroutine, mailbox: Reg, left: Dense, right: Dense, total: Dense) -> None:
    for factor, lines in (left, Dense.by_rows), (right, Dense.by_columns):
        tables = (append(b.plan.constants, np.array(lines(matrix), np.int64)) for matrix in (factor, total))
        b.ask(taint.taint_product, mailbox, *(b.get_item("constants", table) for table in tables))


def _format(element: str, total: str) -> Format:
    if element == total:
        return Format.AS_TOTAL
    if element not in FORMAT_OF or (total == "i32") != element.endswith("i8") or total == "f64":
        raise Error(f"no tensor core adds products of {element} to a total of {total}")
    return FORMAT_OF[element]


def put(b: Coroutine, start: Reg, values: Mapping[int, Reg]) -> None:
    """Store registers at offsets. Those that came out of one word go back as that word."""
    remaining = dict(sorted(values.items(), reverse=True))
    while remaining:
        offset, value = remaining.popitem()
        size = WIDTHS[value.type] // 8
        rest = range(offset + size, offset + 4, size)
        if rest and value.origin and value.origin[1] == 0 and all(at in remaining for at in rest):
            (value,) = b.words([value, *(remaining.pop(at) for at in rest)])
        b.store(b.beyond(start, offset), value, 1)


def _extent(fragment: Fragment, dim: str) -> int:
    return 1 << sum(basis[0] == dim for basis in fragment.register + fragment.lane)


def _places(
    b: Coroutine, mailbox: Reg, matrix: Dense, fragment: Fragment, dims: str
) -> tuple[Reg, list[int]]:
    """A pointer to this lane's first element of an instruction's operand, and the offset of each register."""

    def offset(basis: str) -> int:
        return matrix.offset(*(int(basis[1:]) if basis[0] == dim else 0 for dim in dims))

    lane = b.lane
    steps = [b.mul(b.and_(b.lshr(lane, bit), 1), offset(basis)) for bit, basis in enumerate(fragment.lane)]
    start = b.i32(matrix.start)
    for step in steps:
        start = b.add(start, step)
    return b.advance(mailbox, start), all_sums([offset(basis) for basis in fragment.register])


def multiply_adds(op: Op) -> list[MatrixInstruction]:
    """For a large dot in a blocked layout: one multiply-add in each lane, described as a matrix instruction.

    The machine then does the same multiply-adds, in the same order, but in a loop over vectors.
    """
    left, right, total = (thread_layout_of(value.type) for value in op.operands[:3])
    left_type, right_type, total_type = (str(element_of(value.type)) for value in op.operands[:3])
    is_known = {left_type, right_type} <= _FACTORS.get(total_type, set())
    if not is_known or total.count * left.shape[-1] < _FEWEST_MULTIPLY_ADDS:
        return []
    counts, lane = {"m": 0, "n": 0}, []
    for basis in total.lane:
        dim = "n" if basis < right.shape[-1] else "m"
        lane.append(f"{dim}{1 << counts[dim]}" if basis else "0")
        counts[dim] += bool(basis)
    rows, columns, sums = (
        Fragment((), tuple(name if name[0] in dims else "0" for name in lane)) for dims in ("m", "n", "mn")
    )
    return [MatrixInstruction("multiply-add", (left_type, right_type, total_type), rows, columns, sums)]


def multiply_tiles(
    b: Coroutine, instruction: MatrixInstruction, lefts: Factors, rights: Factors, totals: Totals
) -> Totals:
    """Each matrix of a batch has its own rows and columns of tiles, and is a product of its own."""
    columns_of, rows_of = defaultdict(list), defaultdict(list)
    for row, column in totals:
        columns_of[row].append(column)
    for row, columns in columns_of.items():
        rows_of[tuple(columns)].append(row)
    sums: dict[tuple[int, int], Sequence[Reg]] = {}
    for shared, rows in rows_of.items():
        factors = {row: lefts[row] for row in rows}, {column: rights[column] for column in shared}
        sums |= _multiply(b, instruction, *factors, totals)
    return sums


def _is_exact(instruction: MatrixInstruction) -> bool:
    return not any(name in instruction.name for name in ("tf32", "xf32"))


def _multiply(
    b: Coroutine, instruction: MatrixInstruction, lefts: Factors, rights: Factors, totals: Totals
) -> Totals:
    m, n, k = _extent(instruction.left, "m"), _extent(instruction.right, "n"), _extent(instruction.left, "k")
    depth = k * len(next(iter(lefts.values())))
    product = Product.of(instruction.types, m * len(lefts), n * len(rights), depth)
    left, right, total = product
    corners = {
        (row, column): total.offset(m * i, n * j)
        for i, row in enumerate(lefts)
        for j, column in enumerate(rights)
    }
    of_left = {
        left.offset(m * i, k * step): values
        for i, steps in enumerate(lefts.values())
        for step, values in enumerate(steps)
    }
    of_right = {
        right.offset(k * step, n * j): values
        for j, steps in enumerate(rights.values())
        for step, values in enumerate(steps)
    }
    of_total = {
        corner: product.to_total(b, totals[key], instruction.types[2]) for key, corner in corners.items()
    }

    posted = b.post(total.end)
    outbox = b.beyond(b.outbox(), posted)
    for matrix, fragment, dims, tiles in (
        (left, instruction.left, "mk", of_left),
        (right, instruction.right, "kn", of_right),
        (total, instruction.total, "mn", of_total),
    ):
        start, offsets = _places(b, outbox, matrix, fragment, dims)
        placed = {
            corner + offset: value
            for corner, values in tiles.items()
            for offset, value in zip(offsets, values, strict=True)
        }
        put(b, start, placed)
    b.wait(Wait.WARP)
    inbox = b.beyond(b.inbox(), posted)
    with b.first_lane():
        saturates_every = k if "satfinite" in instruction.name else 0
        product.compute(b, inbox, is_exact=_is_exact(instruction), saturates_every=saturates_every)
    start, offsets = _places(b, inbox, total, instruction.total, "mn")
    return {
        key: product.from_total(
            b,
            [b.load(b.beyond(start, corner + at), total.element, 1) for at in offsets],
            instruction.types[2],
        )
        for key, corner in corners.items()
    }
