"""What each op does to contiguity, divisibility and constancy. `axis_info` applies these to a fixed point.

Every figure is a power of two, so the greatest common divisor of several is their minimum.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from workbench.ir.graph import Op
from workbench.ir.types import PointerType, TensorType, Type, bit_width, element_of
from workbench.passes.control_flow import constant_of, wrap

#: The divisibility of zero.
MAX_DIVISOR = 1 << 62
_SPLAT = re.compile(r'dense<[^\["]')


class AxisInfo(NamedTuple):
    """What is known of a value along each dimension; a scalar has one dimension.

    Cut a dimension into runs that start at multiples of their length. In runs of `contiguity` elements each
    is one more than the last (for pointers, one element further). `divisibility` divides the first of each
    such run (for pointers, in bytes). In runs of `constancy` elements all are equal. `constant` is the
    integer that every element holds, and if there is a `maximum`, every element lies between 0 and it.
    So 8, 9, 10, 11, 4, 5, 6, 7 has contiguity 4 and divisibility 4. "One more" wraps round, as integers do.
    """

    contiguity: tuple[int, ...]
    divisibility: tuple[int, ...]
    constancy: tuple[int, ...]
    constant: int | None = None
    maximum: int | None = None

    @property
    def non_negative(self) -> bool:
        return self.maximum is not None

    def divisor(self, dim: int, run: int = 1, step: int = 1) -> int:
        """What divides the first of each `run` elements, where contiguous ones are `step` apart."""
        known = self.divisibility[dim]
        return known if run >= self.contiguity[dim] else min(known, run * step)

    def divisors(self, runs: Sequence[int] | None = None, step: int = 1) -> tuple[int, ...]:
        """`divisor` for each dimension; with no runs, what divides every element."""
        if runs == self.contiguity or max(self.contiguity) == 1:
            return self.divisibility
        return tuple(
            [self.divisor(dim, runs[dim] if runs else 1, step) for dim in range(len(self.constancy))]
        )


Rule = Callable[..., AxisInfo]
#: By op name: a function of the op and its operands' information that gives its results'.
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def power_of_two_in(number: int) -> int:
    return min(number & -number, MAX_DIVISOR) or MAX_DIVISOR


def step_of(type_: Type) -> int:
    """How far apart contiguous values are: 1 for integers, the size of what they point at for pointers."""
    element = element_of(type_)
    return max(1, bit_width(element.pointee) // 8) if isinstance(element, PointerType) else 1


@lru_cache(maxsize=1024)
def uniform(
    type_: Type, divisor: int = 1, constant: int | None = None, maximum: int | None = None
) -> AxisInfo:
    """A value whose elements are all the same."""
    sizes = tuple(map(power_of_two_in, type_.shape)) if isinstance(type_, TensorType) else ()
    rank = len(sizes) or 1
    return AxisInfo((1,) * rank, (divisor,) * rank, sizes or (1,), constant, maximum)


@lru_cache(maxsize=1024)
def unknown(type_: Type) -> AxisInfo:
    ones = uniform(type_).contiguity
    return AxisInfo(ones, ones, ones)


def exactly(type_: Type, number: int) -> AxisInfo:
    number = wrap(number, bit_width(type_))
    return uniform(type_, power_of_two_in(number), number, _fitting(type_, number))


def largest_of(type_: Type) -> int:
    return (1 << bit_width(type_) - 1) - 1


def _fitting(type_: Type, maximum: int | None) -> int | None:
    """A result that may be too large for its type may wrap round, and so be negative."""
    return maximum if maximum is not None and 0 <= maximum <= largest_of(type_) else None


def _of_both(combine: Callable[[int, int], int], a: AxisInfo, b: AxisInfo) -> int | None:
    return None if a.maximum is None or b.maximum is None else combine(a.maximum, b.maximum)


def _lower_maximum(a: AxisInfo, b: AxisInfo) -> int | None:
    return min((info.maximum for info in (a, b) if info.maximum is not None), default=None)


def _least(*figures: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(min, *figures))


def _most(*figures: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(max, *figures))


def _times(left: Sequence[int], right: Sequence[int]) -> tuple[int, ...]:
    return tuple([min(a * b, MAX_DIVISOR) for a, b in zip(left, right, strict=True)])


def _ones(info: AxisInfo) -> tuple[int, ...]:
    return (1,) * len(info.contiguity)


def either(a: AxisInfo, b: AxisInfo, step: int = 1, within: Sequence[int] | None = None) -> AxisInfo:
    """What holds of a value that is `a` or `b`, the choice being the same `within` runs of that length."""
    contiguity, constancy = _least(a.contiguity, b.contiguity), _least(a.constancy, b.constancy)
    constant = a.constant if a.constant == b.constant else None
    if within is not None and constant is None:
        contiguity, constancy = _least(contiguity, within), _least(constancy, within)
    divisibility = _least(a.divisors(contiguity, step), b.divisors(contiguity, step))
    return AxisInfo(contiguity, divisibility, constancy, constant, _of_both(max, a, b))


def _between_multiples(counter: AxisInfo, bound: AxisInfo) -> tuple[int, ...]:
    """The runs in which `counter` counts up, `bound` stays the same, and no multiple of it is stepped on."""
    return _least(counter.contiguity, counter.divisibility, bound.constancy, bound.divisors())


def unwrapped(info: AxisInfo, type_: Type) -> AxisInfo:
    """Only the runs that cannot wrap round in this type, be it signed or not: all, or the aligned ones."""
    if max(info.contiguity) == 1 or _fitting(type_, info.maximum) is not None:
        return info
    contiguity = tuple(
        [min(run, largest_of(type_) + 1) for run in _least(info.contiguity, info.divisibility)]
    )
    return info._replace(contiguity=contiguity, divisibility=info.divisors(contiguity))


@rule("arith.constant")
def _constant(op: Op) -> AxisInfo:
    type_, number = op.result.type, constant_of(op.result)
    if number is not None:
        return exactly(type_, number)
    return uniform(type_) if _SPLAT.match(op.attrs.get("value", "")) else unknown(type_)


@rule("ub.poison")
def _poison(op: Op) -> AxisInfo:
    """It is never read, so it takes nothing from the value with which a loop or a branch merges it."""
    sizes = uniform(op.result.type).constancy
    return AxisInfo(sizes, (MAX_DIVISOR,) * len(sizes), sizes, None, 0)


@rule("tt.get_program_id", "tt.get_num_programs")
def _program(op: Op) -> AxisInfo:
    return uniform(op.result.type, maximum=largest_of(op.result.type))


@rule("tt.make_range")
def _range(op: Op) -> AxisInfo:
    start, end = op.attr("start"), op.attr("end")
    maximum = end - 1 if start >= 0 else None
    return AxisInfo((power_of_two_in(end - start),), (power_of_two_in(start),), (1,), None, maximum)


def offset_by(base: AxisInfo, offset: AxisInfo, step: int = 1) -> AxisInfo:
    """`base + offset * step`, for integers and for pointers."""
    contiguity = _most(_least(base.contiguity, offset.constancy), _least(base.constancy, offset.contiguity))
    moved = [divisor * step for divisor in offset.divisors(contiguity)]
    divisibility = _least(base.divisors(contiguity, step), moved)
    return AxisInfo(contiguity, divisibility, _least(base.constancy, offset.constancy))


@rule("tt.addptr")
def _add_pointer(op: Op, base: AxisInfo, offset: AxisInfo) -> AxisInfo:
    """An offset is extended to the 64 bits of an address, which breaks a run that wraps round."""
    type_ = op.operands[1].type
    return offset_by(
        base, unwrapped(offset, type_) if bit_width(type_) < 64 else offset, step_of(op.result.type)
    )


@rule("arith.addi")
def _add(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if a.constant is not None and b.constant is not None:
        return exactly(op.result.type, a.constant + b.constant)
    return AxisInfo(*offset_by(a, b)[:3], None, _fitting(op.result.type, _of_both(operator.add, a, b)))


@rule("arith.subi")
def _subtract(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if a.constant is not None and b.constant is not None:
        return exactly(op.result.type, a.constant - b.constant)
    contiguity = _least(a.contiguity, b.constancy)
    return AxisInfo(
        contiguity, _least(a.divisors(contiguity), b.divisors()), _least(a.constancy, b.constancy)
    )


@rule("arith.muli")
def _multiply(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if a.constant is not None and b.constant is not None:
        return exactly(op.result.type, a.constant * b.constant)
    if a.constant == 1 or b.constant == 0:
        return b
    if b.constant == 1 or a.constant == 0:
        return a
    divisibility, constancy = _times(a.divisors(), b.divisors()), _least(a.constancy, b.constancy)
    maximum = _fitting(op.result.type, _of_both(operator.mul, a, b))
    return AxisInfo(_ones(a), divisibility, constancy, None, maximum)


@rule("arith.shli")
def _shift_left(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if b.constant is not None and 0 <= b.constant < bit_width(op.result.type):
        return _multiply(op, a, exactly(op.result.type, 1 << b.constant))
    return AxisInfo(_ones(a), a.divisors(), _least(a.constancy, b.constancy))


def _quotient(a: AxisInfo, b: AxisInfo, rounds_down: bool) -> AxisInfo:
    """Rounding towards zero breaks the runs of a negative number: -4, -3, -2, -1 over 4 is -1, 0, 0, 0."""
    if b.constant == 1:
        return a
    constancy = _least(a.constancy, b.constancy)
    if rounds_down:
        constancy = _most(constancy, _between_multiples(a, b))
    divisibility = _ones(a)
    if b.constant is not None and b.constant == power_of_two_in(b.constant):
        divisibility = tuple([max(1, divisor // b.constant) for divisor in a.divisors()])
    maximum = a.maximum // (b.constant or 1) if a.maximum is not None and b.non_negative else None
    return AxisInfo(_ones(a), divisibility, constancy, None, maximum)


@rule("arith.divsi", "arith.divui")
def _divide(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if a.constant is not None and b.constant is not None and a.constant >= 0 and b.constant > 0:
        return exactly(op.result.type, a.constant // b.constant)
    return _quotient(a, b, a.non_negative or op.name == "arith.divui")


@rule("arith.shrsi", "arith.shrui")
def _shift_right(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if b.constant is None or not 0 <= b.constant < bit_width(op.result.type) - 1:
        return elementwise(op, a, b)._replace(maximum=a.maximum)
    if a.constant is not None and a.constant >= 0:
        return exactly(op.result.type, a.constant >> b.constant)
    return _quotient(a, exactly(op.result.type, 1 << b.constant), rounds_down=True)


@rule("arith.remsi", "arith.remui")
def _remainder(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if b.constant == 1:
        return exactly(op.result.type, 0)
    if a.constant is not None and b.constant is not None and a.constant >= 0 and b.constant > 0:
        return exactly(op.result.type, a.constant % b.constant)
    unsigned = op.name == "arith.remui"
    contiguity = _between_multiples(a, b) if a.non_negative or unsigned else _ones(a)
    divisibility, constancy = _least(a.divisors(contiguity), b.divisors()), _least(a.constancy, b.constancy)
    maximum = _lower_maximum(a, b) if a.non_negative or unsigned else None
    return AxisInfo(contiguity, divisibility, constancy, None, maximum)


@rule("arith.andi")
def _and(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if a.constant is not None and b.constant is not None:
        return exactly(op.result.type, a.constant & b.constant)
    if a.constant is not None:
        a, b = b, a
    contiguity = _ones(a)
    if b.constant is not None:
        low_ones = power_of_two_in(b.constant + 1)
        contiguity = tuple([min(run, low_ones) for run in _least(a.contiguity, a.divisibility)])
    divisibility = _most(a.divisors(contiguity), b.divisors())
    constancy = _most(_least(a.constancy, b.constancy), _between_multiples(a, b))
    return AxisInfo(contiguity, divisibility, constancy, None, _lower_maximum(a, b))


@rule("arith.ori", "arith.xori")
def _or(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if a.constant is not None and b.constant is not None:
        combine = operator.or_ if op.name == "arith.ori" else operator.xor
        return exactly(op.result.type, combine(a.constant, b.constant))
    contiguity = _most(_between_multiples(a, b), _between_multiples(b, a))
    divisibility = _least(a.divisors(contiguity), b.divisors(contiguity))
    constancy = _least(a.constancy, b.constancy)
    maximum = _of_both(lambda x, y: (1 << (x | y).bit_length()) - 1, a, b)
    return AxisInfo(contiguity, divisibility, constancy, None, maximum)


#: `arith.cmpi`'s predicates by number: eq, ne, then lt, le, gt, ge signed, then the same unsigned.
_COMPARISONS = (operator.eq, operator.ne, *(operator.lt, operator.le, operator.gt, operator.ge) * 2)


@rule("arith.cmpi")
def _compare(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    compare = _COMPARISONS[op.attr("predicate")]
    if a.constant is not None and b.constant is not None and _stays_ordered(op, a.constant, b.constant):
        return exactly(op.result.type, compare(a.constant, b.constant))
    constancy = _least(a.constancy, b.constancy)
    if compare in (operator.lt, operator.ge):
        constancy = _most(constancy, _between_multiples(unwrapped(a, op.operands[0].type), b))
    elif compare in (operator.gt, operator.le):
        constancy = _most(constancy, _between_multiples(unwrapped(b, op.operands[0].type), a))
    return AxisInfo(_ones(a), _ones(a), constancy)


def _stays_ordered(op: Op, a: int, b: int) -> bool:
    """Whether Python orders two constants as the op does, be it signed or not."""
    return min(a, b) >= 0 and bit_width(op.operands[0].type) > 1


@rule("arith.select")
def _select(op: Op, condition: AxisInfo, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if condition.constant is not None:
        return a if condition.constant else b
    within = condition.constancy if isinstance(op.operands[0].type, TensorType) else None
    return either(a, b, step_of(op.result.type), within)


@rule("arith.minsi", "arith.minui", "arith.maxsi", "arith.maxui")
def _extreme(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if a.constant is not None and b.constant is not None and _stays_ordered(op, a.constant, b.constant):
        return exactly(op.result.type, (min if "min" in op.name else max)(a.constant, b.constant))
    type_ = op.result.type
    merged = either(unwrapped(a, type_), unwrapped(b, type_))
    if op.name == "arith.minui" or (op.name == "arith.minsi" and merged.non_negative):
        return merged._replace(maximum=_lower_maximum(a, b))
    if op.name == "arith.maxsi" and a.non_negative != b.non_negative:
        return merged._replace(maximum=largest_of(type_))
    return merged


@rule("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.index_castui")
def _resize(op: Op, a: AxisInfo) -> AxisInfo:
    old, new = bit_width(op.operands[0].type), bit_width(op.result.type)
    unsigned = op.name.endswith("ui")
    if a.constant is not None:
        signed = -a.constant if old == 1 else a.constant
        return exactly(op.result.type, a.constant % (1 << old) if unsigned else signed)
    maximum = (1 << old) - 1 if unsigned and not a.non_negative else a.maximum
    runs = a if old >= new > 1 else unwrapped(a, op.operands[0].type if old < new else op.result.type)
    return runs._replace(maximum=_fitting(op.result.type, maximum))


@rule("tt.bitcast", "tt.int_to_ptr", "tt.ptr_to_int")
def _reinterpret(op: Op, a: AxisInfo) -> AxisInfo:
    old, new = op.operands[0].type, op.result.type
    if not any(isinstance(element_of(type_), PointerType) for type_ in (old, new)):
        return a if old is new else elementwise(op, a)
    if step_of(old) == step_of(new):
        return AxisInfo(*a[:3])
    return AxisInfo(_ones(a), a.divisors(step=step_of(old)), a.constancy)


@rule("ttg.convert_layout", "gluon.set_auto_layout", "amdg.in_thread_transpose")
def _same(op: Op, a: AxisInfo) -> AxisInfo:
    return a


@rule("tt.splat")
def _splat(op: Op, a: AxisInfo) -> AxisInfo:
    return uniform(op.result.type, a.divisibility[0], a.constant, a.maximum)


def _rearranged(op: Op, a: AxisInfo, sources: Sequence[int | None]) -> AxisInfo:
    """Each dimension of the result takes its runs from the dimension in `sources`, or with None has none."""
    type_ = op.results[0].type
    step, sizes = step_of(type_), uniform(type_).constancy
    everywhere = min(a.divisors(step=step))
    if a.constancy == uniform(op.operands[0].type).constancy and len(op.operands) == 1:
        return uniform(type_, everywhere, a.constant, a.maximum)
    figures = []
    for dim, size in zip(sources, sizes, strict=True):
        if dim is None:
            figures.append((1, everywhere, 1))
        else:
            run = min(a.contiguity[dim], size)
            figures.append((run, a.divisor(dim, run, step), min(a.constancy[dim], size)))
    contiguity, divisibility, constancy = zip(*figures, strict=True)
    return AxisInfo(contiguity, divisibility, constancy, a.constant, a.maximum)


def _shape(type_: Type) -> tuple[int, ...]:
    return type_.shape if isinstance(type_, TensorType) else ()


@rule("tt.expand_dims")
def _expand(op: Op, a: AxisInfo) -> AxisInfo:
    sources: list[int | None] = list(range(len(a.contiguity)))
    sources.insert(op.attr("axis"), None)
    return _rearranged(op, a, sources)


@rule("tt.broadcast")
def _broadcast(op: Op, a: AxisInfo) -> AxisInfo:
    sizes = zip(_shape(op.operands[0].type), uniform(op.result.type).constancy, a.constancy, strict=True)
    return a._replace(constancy=tuple([new if old == 1 else run for old, new, run in sizes]))


@rule("tt.trans")
def _transpose(op: Op, a: AxisInfo) -> AxisInfo:
    return _rearranged(op, a, op.attr("order"))


@rule("tt.reshape")
def _reshape(op: Op, a: AxisInfo) -> AxisInfo:
    """A dimension carries on from the one of the source that has the same row-major stride."""
    old, new = _shape(op.operands[0].type), _shape(op.result.type)
    by_stride = {math.prod(old[dim + 1 :]): dim for dim, size in enumerate(old) if size > 1}
    if "allow_reorder" in op.attrs:
        by_stride = {}
    return _rearranged(op, a, [by_stride.get(math.prod(new[dim + 1 :])) for dim in range(len(new))] or [None])


@rule("tt.join")
def _join(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    kept = range(len(_shape(op.operands[0].type)))
    return _rearranged(op, either(a, b, step_of(op.result.type)), [*kept, None])


@rule("tt.split")
def _split(op: Op, a: AxisInfo) -> AxisInfo:
    return _rearranged(op, a, range(len(a.contiguity) - 1) or [None])


@rule("tt.load", "amdg.buffer_load")
def _load(op: Op, *operands: AxisInfo) -> AxisInfo:
    return unknown(op.result.type) if op.attr("isVolatile") else elementwise(op, *operands)


@rule("tt.extern_elementwise")
def _external(op: Op, *operands: AxisInfo) -> AxisInfo:
    return elementwise(op, *operands) if op.attr("pure") else unknown(op.result.type)


@rule("tt.fp_to_fp", "tt.clampf", "tt.mulhiui", "tt.precise_divf", "tt.precise_sqrt")
def elementwise(op: Op, *operands: AxisInfo) -> AxisInfo:
    """Equal operands give equal results."""
    nothing = unknown(op.results[0].type)
    runs = [
        info.constancy
        for info, value in zip(operands, op.operands, strict=True)
        if isinstance(value.type, TensorType)
    ]
    if not runs or nothing.constancy in runs:
        return nothing
    return AxisInfo(nothing.contiguity, nothing.divisibility, _least(runs[0], *runs))
