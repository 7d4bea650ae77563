"""Inline assembly: that of `tt.elementwise_inline_asm`, and what NVIDIA's lowering rules emit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from workbench.emulator.coroutine import Coroutine
from workbench.emulator.ptx.code import Register
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.flow import Emission, Flow
from workbench.emulator.ptx.forms import WRITES, Effect
from workbench.emulator.ptx.inlining import Inliner
from workbench.emulator.ptx.reader import read_inline
from workbench.emulator.ptx.syntax import Variable
from workbench.errors import Error
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Context

_REGISTER_WIDTHS = {"b": 1, "c": 16, "h": 16, "r": 32, "f": 32, "l": 64, "d": 64, "q": 128}


@lru_cache(maxsize=1024)
def _prepared(text: str, widths: tuple[int, ...], results: int) -> tuple[Flow, list[Register]]:
    registers = [Register(width) for width in widths]
    names = [Variable(f"${at}", "reg", width) for at, width in enumerate(widths)]
    inliner = Inliner({}, read_inline(re.sub(r"\$\{(\d+)\}", r"$\1", text), names), registers)
    if any(inliner.sizes.values()):
        raise Error("it declares a variable in memory")
    return Flow(inliner.blocks, registers[:results]), registers


def run_inline(
    cx: Context, text: str, constraints: str, args: Sequence[Reg], results: Sequence[str]
) -> list[Reg]:
    """What `Builder.asm` would give, for a machine that has no assembler for PTX."""
    b, x = cx.b, Execution(cx.b, cx.target)
    letters = [each.lstrip("=&") for each in constraints.split(",") if each and each[0] != "~"]
    types = [*results, *(arg.type for arg in args)]
    widths = (
        _REGISTER_WIDTHS.get(letter, WIDTHS[type_]) for letter, type_ in zip(letters, types, strict=True)
    )
    try:
        flow, registers = _prepared(text, tuple(widths), len(results))
        for at, arg in enumerate(args, len(results)):
            x.write(registers[at], arg)
            if letters[at].isdigit():
                x.write(registers[int(letters[at])], arg)
        x.unfinished, x.has_windows = ~Effect.NONE, "cvta.shared" in text
        Emission(flow, x, isinstance(b, Coroutine) and b.plan.is_careful).emit()
    except Error as error:
        raise Error(f"in its assembly, {error.cause}") from None
    if x.accesses:
        x.thread.plan.makes_pointers |= any(effect in WRITES for *_, effect in x.accesses)
        x.thread.plan.has_atomics |= any(effect & Effect.ATOMIC for *_, effect in x.accesses)
        x.thread.gather_lanes()
    return [
        b.bitcast(x.read(each, WIDTHS[type_]), type_) for each, type_ in zip(registers, results, strict=False)
    ]
