"""Inline assembly, passed on to NVIDIA's assembler and emulated elsewhere."""

from __future__ import annotations

import re
from collections.abc import Sequence

from workbench.ir.graph import Op
from workbench.ir.types import MemDescType
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.plans.registers import register_type

_CONSTRAINTS = re.compile(r"((?:=&?[a-z],)*)((?:(?:[a-z]|\d+),)*)(?:~\{\w+\},)*")


def _word(type_: str, pack: int) -> str:
    """Narrow elements share a register of up to 32 bits."""
    return type_ if pack == 1 or not 8 <= WIDTHS[type_] < 32 else f"i{min(32, WIDTHS[type_] * pack)}"


def _checked_constraints(op: Op, outputs: int, inputs: int) -> str:
    """LLVM aborts on constraints that do not match the operands."""
    constraints = op.attr("constraints").replace(" ", "")
    match = _CONSTRAINTS.fullmatch(constraints and f"{constraints},")
    if not match or (match[1].count(","), match[2].count(",")) != (outputs, inputs):
        raise op.error(
            f"needs constraints for {outputs} outputs and then {inputs} inputs, not '{constraints}'"
        )
    tied = [int(number) for number in re.findall(r"\d+", match[2])]
    if len(set(tied)) < len(tied) or any(number >= outputs for number in tied):
        raise op.error(f"has constraints '{constraints}' that tie an input to no output of its own")
    return constraints


def _apply(cx: Lowering, op: Op, args: list[Reg], outputs: list[str]) -> Sequence[Reg]:
    constraints = _checked_constraints(op, len(outputs), len(args))
    return cx.target.inline_assembly(cx, op.attr("asm_string"), constraints, args, outputs, op.attr("pure"))


@lowers("tt.elementwise_inline_asm")
def inline_assembly(cx: Lowering, op: Op) -> None:
    """The text is applied once to each group of `packed_element` registers."""
    b, pack, count = cx.b, op.attr("packed_element"), cx.layout(op.results[0]).count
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
        given = iter(_apply(cx, op, args, outputs))
        for registers, type_, own in zip(results, types, words, strict=True):
            registers += b.words([next(given) for _ in own], type_)
    cx.bind(op.results, [registers[:count] for registers in results])


@lowers("ttg.inline_asm")
def assembly_for_a_thread(cx: Lowering, op: Op) -> None:
    """The text is applied once, to all of a thread's registers."""
    if any(isinstance(value.type, MemDescType) for value in op.operands):
        raise op.error("takes a buffer, which cannot be lowered: what it does there is unknown")
    types = [[register_type(result.type)] * cx.layout(result).count for result in op.results]
    args = [register for value in op.operands for register in cx[value]]
    given = iter(_apply(cx, op, args, [type_ for own in types for type_ in own]))
    cx.bind(op.results, [[next(given) for _ in own] for own in types])
