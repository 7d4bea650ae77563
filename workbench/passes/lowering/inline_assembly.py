"""`tt.elementwise_inline_asm`, for the targets that can pass it on."""

from __future__ import annotations

import re

from workbench.ir.graph import Op
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.spread import register_type

_CONSTRAINTS = re.compile(r"((?:=&?[a-z],)*)((?:(?:[a-z]|\d+),)*)(?:~\{\w+\},)*")


def _word(type_: str, pack: int) -> str:
    """Narrow elements share a register of up to 32 bits."""
    return type_ if pack == 1 or not 8 <= WIDTHS[type_] < 32 else f"i{min(32, WIDTHS[type_] * pack)}"


def _checked_constraints(op: Op, outputs: int, inputs: int) -> str:
    """LLVM aborts on constraints that do not match the operands."""
    constraints = op.attr("constraints").replace(" ", "")
    match = _CONSTRAINTS.fullmatch(f"{constraints},")
    if not match or (match[1].count(","), match[2].count(",")) != (outputs, inputs):
        raise op.error(
            f"needs constraints for {outputs} outputs and then {inputs} inputs, not '{constraints}'"
        )
    tied = [int(number) for number in re.findall(r"\d+", match[2])]
    if len(set(tied)) < len(tied) or any(number >= outputs for number in tied):
        raise op.error(f"has constraints '{constraints}' that tie an input to no output of its own")
    return constraints


@lowers("tt.elementwise_inline_asm")
def inline_assembly(cx: Lowering, op: Op) -> None:
    """The text is passed on as it is, once for each group of `packed_element` registers."""
    if not cx.target.takes_inline_assembly:
        raise op.error(f"holds a GPU's assembly, which cannot be compiled for {cx.target.name}")
    b, pack, count = cx.b, op.attr("packed_element"), cx.spread(op.results[0]).count
    if not 0 < pack <= 64 or pack.bit_count() != 1:
        raise op.error(f"has packed_element = {pack}, which is not a power of two up to 64")
    if any(len(cx[value]) != count for value in op.operands):
        raise op.error("has operands and results of different shapes")
    types = [register_type(result.type) for result in op.results]
    words = [[_word(each, pack)] * (pack * WIDTHS[each] // WIDTHS[_word(each, pack)]) for each in types]
    outputs = [word for own in words for word in own]
    results: list[list[Reg]] = [[] for _ in types]
    for start in range(0, count, pack):
        args = []
        for value in op.operands:
            group = (cx[value][start : start + pack] * pack)[:pack]
            args += b.words(group, _word(group[0].type, pack))
        constraints = _checked_constraints(op, len(outputs), len(args))
        given = iter(b.asm(op.attr("asm_string"), constraints, args, outputs, pure=op.attr("pure")))
        for registers, type_, own in zip(results, types, words, strict=True):
            registers += b.words([next(given) for _ in own], type_)
    cx.bind(op.results, [registers[:count] for registers in results])
