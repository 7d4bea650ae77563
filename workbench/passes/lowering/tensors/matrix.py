"""`tt.dot`: tiled with any matrix instruction whose register maps fit the layouts, or else by FMAs.

The three tensors are numbered in one space, with fields for the batch, m, n and k. A product does not care
how rows, columns or the summed dimension are numbered, if the operands agree. So an instruction fits if
each of its bits of m, n and k can be given a bit of that space such that every lane holds what it expects.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, cast

from workbench.hardware.matrices import Fragment, MatrixInstruction, widened
from workbench.ir.graph import Op, Value
from workbench.ir.ops import enum_name
from workbench.ir.types import ScalarType, TensorType, element_of, named
from workbench.layouts.gf2 import Span, all_sums, log2
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering.arithmetic import floats
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.plans.registers import register_type


class Operand(NamedTuple):
    layout: ThreadLayout
    values: list[Reg]
    element: str
    #: The bits of the common space along which it varies.
    bits: int

    def at(self, point: int) -> Reg:
        return self.values[self.layout.register_of[point & self.bits]]


def operands_of(
    cx: Lowering, left: Value, right: Value, total: Value
) -> tuple[list[Operand], dict[str, int]]:
    """The three tensors in the common space, and that space's bits for m, n and k."""
    *_, rows, depth = cx.layout(left).shape
    columns = cx.layout(right).shape[-1]
    shifts = {"k": 0, "n": log2(depth), "m": log2(depth * columns)}
    fields = {"k": depth - 1, "n": columns - 1 << shifts["n"], "m": rows - 1 << shifts["m"]}
    batch = log2(depth * columns * rows)

    def operand(value: Value, row: str, column: str) -> Operand:
        layout = cx.layout(value)
        height, width = layout.shape[-2:]

        def renumber(element: int) -> int:
            rest, x = divmod(element, width)
            return rest // height << batch | rest % height << shifts[row] | x << shifts[column]

        bits = fields[row] | fields[column] | -1 << batch
        return Operand(layout.mapped(renumber), cx[value], str(element_of(value.type)), bits)

    return [operand(left, "m", "k"), operand(right, "k", "n"), operand(total, "m", "n")], fields


@lowers("tt.dot")
def dot(cx: Lowering, op: Op) -> None:
    (left, right, total), fields = operands_of(cx, *op.operands[:3])
    if any(
        tuple(basis & each.bits for basis in total.layout.warp) != each.layout.warp for each in (left, right)
    ):
        raise op.error("has operands whose warps do not hold the rows and columns of their results")
    if results := _by_instructions(cx, op, [left, right, total], fields):
        cx[op.result] = results
        return
    if any(
        tuple(basis & each.bits for basis in total.layout.lane) != each.layout.lane for each in (left, right)
    ):
        raise op.error(
            f"fits no matrix instruction of {cx.target.name} with its layouts and its types "
            f"({left.element} x {right.element} -> {total.element})"
        )
    cx[op.result] = _by_fmas(cx, op, left, right, total, fields["k"])


def _by_instructions(cx: Lowering, op: Op, given: list[Operand], fields: dict[str, int]) -> list[Reg] | None:
    """With the operands' own types, or else with wider ones."""
    # The transpose of a product is the product of the transposes, the other way round.
    transposed = fields | {"m": fields["n"], "n": fields["m"]}
    own = [each.element for each in given]
    wide = widened(own)
    for types, instruction in product((own, wide), best_first(op, cx.target.matrix_instructions(op))):
        for order, dims in (((0, 1, 2), fields), ((1, 0, 2), transposed)):
            operands = [given[at]._replace(element=types[at]) for at in order]
            if (meaning := fit(instruction, operands, dims)) is None:
                continue
            if types is wide:
                cx.explain("widen", f"No instruction takes {', '.join(own)}.", f"use {', '.join(wide)}")
                operands = [
                    each._replace(values=floats.convert(cx, each.values, named(own[at]), named(wide[at])))
                    for each, at in zip(operands, order, strict=True)
                ]
            results = _tile(cx, instruction, operands, meaning, fields["k"])
            return floats.convert(cx, results, named(types[2]), named(own[2]))
    return None


def best_first(op: Op, instructions: Sequence[MatrixInstruction]) -> list[MatrixInstruction]:
    """Those that a dot's precision allows. One that is deeper than the operands would multiply zeros."""
    depth, cuts = cast(TensorType, op.operands[0].type).shape[-1], enum_name(op, "inputPrecision") == "tf32"
    allowed = (each for each in instructions if cuts or not each.is_tf32)
    return sorted(allowed, key=lambda each: max(each.size("k"), depth))


def fit(
    instruction: MatrixInstruction, operands: Sequence[Operand], dims: dict[str, int]
) -> dict[str, int] | None:
    """What each of the instruction's bases stands for, or None if it does not fit. 0 stands for a copy."""
    if instruction.types != tuple(operand.element for operand in operands):
        return None
    pairs = list(zip((instruction.left, instruction.right, instruction.total), operands, strict=True))
    meaning = {"0": 0}
    for fragment, operand in pairs:
        if len(fragment.lane) != len(operand.layout.lane):
            return None
        for name, basis in zip(fragment.lane, operand.layout.lane, strict=True):
            if meaning.setdefault(name, basis) != basis or basis & ~dims.get(name[0], 0):
                return None
    for fragment, operand in pairs:
        for name in fragment.register:
            sharing = [other.layout.register for its, other in pairs if name in its.register]
            free = (basis for basis in sharing[0] if basis & dims.get(name[0], 0) and basis in sharing[-1])
            if name not in meaning:
                meaning[name] = next((basis for basis in free if basis not in meaning.values()), 0)
            if meaning[name] not in operand.layout.register_of:
                return None
    left, right, total = operands
    outside = [
        basis for basis in total.layout.register + left.layout.register if basis not in meaning.values()
    ]
    held = all(basis & each.bits in each.layout.register_of for basis in outside for each in (left, right))
    return meaning if held else None


def _beyond(layout: ThreadLayout, meaning: dict[str, int], bits: int) -> list[int]:
    """The corners of the instruction-sized tiles along some bits."""
    covered = Span(meaning.values())
    return all_sums([basis for basis in layout.register if basis & bits and covered.add(basis)])


def _tile(
    cx: Lowering, instruction: MatrixInstruction, operands: Sequence[Operand], meaning: dict[str, int], k: int
) -> list[Reg]:
    left, right, total = operands
    corners, depths = _beyond(total.layout, meaning, total.bits), _beyond(left.layout, meaning, k)
    cx.explain(
        "matrix-instruction",
        f"The layouts put elements in the lanes where {instruction.name} expects them. "
        f"A warp has {len(corners)} tiles of the result, and each takes {len(depths)} steps along k.",
        f"{len(corners) * len(depths)} x {instruction.name}",
    )
    within = all_sums([meaning[name] for name in instruction.total.register])
    lefts, rights = (
        {
            at: [list(_fragment(cx, operand, fragment, meaning, at ^ depth)) for depth in depths]
            for at in dict.fromkeys(corner & operand.bits for corner in corners)
        }
        for operand, fragment in ((left, instruction.left), (right, instruction.right))
    )
    totals = {
        (corner & left.bits, corner & right.bits): [total.at(corner ^ step) for step in within]
        for corner in corners
    }
    sums = cx.target.multiply_tiles(cx.b, instruction, lefts, rights, totals)
    results = {
        (row | column) ^ step: value
        for (row, column), values in sums.items()
        for step, value in zip(within, values, strict=True)
    }
    return [results[element] for element in total.layout.elements]


def _fragment(
    cx: Lowering, operand: Operand, fragment: Fragment, meaning: dict[str, int], corner: int
) -> Iterator[Reg]:
    """An operand's registers for one instruction. Where k is too short for it, the rest is zero."""

    def surplus(names: Sequence[str]) -> int:
        return sum(1 << bit for bit, name in enumerate(names) if name[0] == "k" and not meaning[name])

    zero, real_lanes = cx.b.const(0, operand.values[0].type), cx.none_of(surplus(fragment.lane))
    surplus_registers = surplus(fragment.register)
    for register, step in enumerate(all_sums([meaning[name] for name in fragment.register])):
        value = zero if register & surplus_registers else operand.at(corner ^ step)
        yield cx.b.select(real_lanes, value, zero) if real_lanes else value


def _by_fmas(cx: Lowering, op: Op, left: Operand, right: Operand, total: Operand, k: int) -> list[Reg]:
    b, element, type_ = cx.b, element_of(op.result.type), register_type(op.result.type)
    cx.explain(
        "multiply-add",
        "Each thread holds the whole rows and columns of its results, and multiplies them itself.",
        f"{len(total.layout.distinct) * (k + 1):,} multiply-adds",
    )
    assert isinstance(element, ScalarType)
    if element.is_float:
        wide = floats.working_type(element)
        left, right, total = (
            each._replace(values=floats.convert(cx, each.values, element_of(value.type), wide))
            for each, value in zip((left, right, total), op.operands, strict=False)
        )
    else:
        left, right = (
            each._replace(values=[b.resize(x, type_, is_signed=True) for x in each.values])
            for each in (left, right)
        )
    sums = {point: total.at(point) for point in total.layout.register_of}
    for depth in range(k + 1):
        for point, partial in sums.items():
            x, y = left.at(point | depth), right.at(point | depth)
            if element.is_float:
                sums[point] = b.call(f"llvm.fma.{x.type}", [x, y, partial], x.type, pure=True)
            else:
                sums[point] = b.add(partial, b.mul(x, y))
    results = [sums[point] for point in total.layout.elements]
    return floats.convert(cx, results, wide, element) if element.is_float else results
