"""Three ways to run the axis analysis, which differ in what they take for granted.

`PROVEN` takes nothing, and only it may decide a result. `LIKELY` takes indices to be modest and divisors to
be positive; an access may be as wide as it says where the kernel tests that (`plans.widths`). `AS_TRITON` is
Triton's view, in which hints are written.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from workbench.ir.graph import Op
from workbench.ir.types import bit_width
from workbench.passes.axis.rules import (
    MAX_DIVISOR,
    RULES,
    AxisInfo,
    Rule,
    either,
    largest_of,
    offset_by,
    step_of,
    uniform,
)

SIGNED_DIVISIONS = ("arith.divsi", "arith.remsi")
#: Each extends its last operand by its sign.
SIGN_EXTENSIONS = ("arith.extsi", "arith.index_cast", "tt.addptr")
_BROKEN_BY_WRAPPING = (
    *SIGN_EXTENSIONS,
    *(f"arith.{name}" for name in ("extui", "index_castui", "minsi", "minui", "maxsi", "maxui")),
)
#: The product of two such indices still fits 32 bits, and one times a hash's constant does not.
_MODEST = 1 << 15


class Assumptions(NamedTuple):
    rules: Mapping[str, Rule]
    #: Of a loop's counter, and of anything else that is known only not to be negative.
    largest_index: int = 2 * MAX_DIVISOR


def _modest_program(op: Op) -> AxisInfo:
    return uniform(op.result.type, maximum=_MODEST)


def _positive_divisor(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    return RULES[op.name](op, a, b._replace(maximum=largest_of(op.result.type)) if b.constant is None else b)


def _non_negative_dividend(op: Op, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    return RULES[op.name](op, a._replace(maximum=largest_of(op.result.type)), b)


def _never_wraps(op: Op, *operands: AxisInfo) -> AxisInfo:
    if op.name == "tt.addptr":
        return offset_by(operands[0], operands[1], step_of(op.result.type))
    proven, runs = RULES[op.name](op, *operands), either(operands[0], operands[-1])
    if proven.constant is not None:
        return proven
    return proven._replace(contiguity=runs.contiguity, divisibility=runs.divisibility)


def _wraps_unless_guarded(op: Op, *operands: AxisInfo) -> AxisInfo:
    """Only an op that can be guarded keeps a run on the strength of a maximum that is merely likely."""
    if op.name in SIGN_EXTENSIONS and bit_width(op.operands[-1].type) >= 32:
        return _never_wraps(op, *operands)
    unbounded = (info._replace(maximum=None) for info in operands)
    return RULES[op.name](op, *unbounded)._replace(maximum=RULES[op.name](op, *operands).maximum)


PROVEN = Assumptions(RULES)
LIKELY = Assumptions(
    RULES
    | dict.fromkeys(("tt.get_program_id", "tt.get_num_programs"), _modest_program)
    | dict.fromkeys(_BROKEN_BY_WRAPPING, _wraps_unless_guarded)
    | {"arith.divsi": _positive_divisor},
    _MODEST,
)
AS_TRITON = Assumptions(
    RULES
    | dict.fromkeys(SIGNED_DIVISIONS, _non_negative_dividend)
    | dict.fromkeys((*_BROKEN_BY_WRAPPING, "tt.bitcast"), _never_wraps)
)
