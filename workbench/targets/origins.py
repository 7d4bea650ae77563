"""Links each line of LLVM IR and of assembly to the op that it was emitted for.

The lowered text is compiled again with line tables, in which a line number is a line of that text.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from workbench.ir.module import Module
from workbench.ir.syntax.upstream import to_llvm_ir
from workbench.passes.lowering.code import Line

_LOCATION = re.compile(r"^!(\d+) = !DILocation\(line: (\d+)", re.MULTILINE)
_ATTACHED = re.compile(r",? !dbg !(\d+)")
_DIRECTIVE = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_DEBUG_ONLY = re.compile(r"\s*\.(file|cfi_\w+)\b|\S*(tmp|func_begin|func_end)\d+:")
_DEBUG_SECTIONS = re.compile(r"^\s*\.section\s+\"?(\.|__DWARF,__)debug_", re.MULTILINE)


def with_line_tables(lowered: Module) -> str:
    from mlir.passmanager import PassManager

    copy = lowered.mlir.operation.clone(ip=False)
    pipeline = "builtin.module(ensure-debug-info-scope-on-llvm-func{emission-kind=LineTablesOnly})"
    PassManager.parse(pipeline, copy.context).run(copy.operation)
    return to_llvm_ir(copy)


def _op_at(lines: Sequence[Line], number: int) -> int:
    return lines[number - 1].op if 0 < number <= len(lines) else 0


def llvm_lines(llvm: str, lowered: Sequence[Line]) -> list[Line]:
    numbers = {name: int(number) for name, number in _LOCATION.findall(llvm)}
    found = []
    for text in llvm.splitlines():
        attached = _ATTACHED.search(text)
        if not text.startswith("!"):
            found.append(
                Line(_ATTACHED.sub("", text), _op_at(lowered, numbers.get(attached[1], 0)) if attached else 0)
            )
    return found


def assembly_lines(assembly: str, lowered: Sequence[Line]) -> list[Line]:
    found, op = [], 0
    for text in _DEBUG_SECTIONS.split(assembly, maxsplit=1)[0].splitlines():
        if directive := _DIRECTIVE.match(text):
            op = _op_at(lowered, int(directive[1]))
        elif not _DEBUG_ONLY.match(text):
            op = 0 if "End function" in text else op
            found.append(Line(text, op))
    return found
