"""Writes a promise into a kernel's TTIR, and reads from Triton's PTX whether an access has become wider."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from workbench.diagnose.profiling.findings.causes import MULTIPLE
from workbench.diagnose.profiling.findings.evidence import Trial
from workbench.diagnose.profiling.recompiling import Variant
from workbench.dumps.jobs import Outcome
from workbench.emulator.ptx.forms import opcode_of
from workbench.emulator.ptx.reader import read_module
from workbench.emulator.ptx.syntax import Instruction
from workbench.ir.attributes import Attribute
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import argument_attrs
from workbench.ir.types import TensorType
from workbench.passes.lowering.entry import entry_point

_INSTRUCTIONS = {"load": ("ld.global", "cp.async.ca", "cp.async.cg"), "store": ("st.global",)}


def _twins(op: Op, ttir: Graph) -> list[Op]:
    return [each for each in ttir.ops(op.name) if each.location == op.location]


def _hint(op: Op, name: str) -> None:
    type_ = op.results[0].type
    rank = type_.rank if isinstance(type_, TensorType) else 1
    op.set_attr(name, Attribute(f"dense<{MULTIPLE}> : tensor<{rank}xi32>"))


def promise_multiples(values: Sequence[Value], ttir: Graph) -> None:
    function = entry_point(ttir)
    attrs = [dict(argument_attrs(function, each.index)) for each in function.body.arguments]
    for value in values:
        for twin in _twins(value.defining_op, ttir) if value.defining_op else ():
            _hint(twin, "tt.divisibility")
        if not value.defining_op:
            attrs[value.index]["tt.divisibility"] = f"{MULTIPLE} : i32"
    each_own = (", ".join(f"{name} = {text}" for name, text in own.items()) for own in attrs)
    function.set_attr("arg_attrs", Attribute(f"[{', '.join(f'{{{own}}}' for own in each_own)}]"))


def promise_runs(op: Op, ttir: Graph) -> None:
    for twin in _twins(op, ttir):
        _hint(twin, "tt.divisibility")
        _hint(twin, "tt.contiguity")


def instructions_for(op: Op, ptx: str, opcodes: tuple[str, ...]) -> list[Instruction]:
    """Those at the op's position in the source."""
    body = (each for function in read_module(ptx, "<PTX>").values() for each in function.body)
    own = (each for each in body if isinstance(each, Instruction) and each.source == op.source)
    return [each for each in own if each.opcode.startswith(opcodes)]


def _bytes_of(instruction: Instruction) -> int:
    opcode = opcode_of(instruction.opcode)
    return int(instruction.operands[2]) if opcode.name == "cp.async" else opcode.access_bytes


def trial(edit: Callable[[Graph], None], op: Op, verb: str, width: int, size: int) -> Trial:
    def judge(outcome: Outcome) -> tuple[bool, str]:
        found = instructions_for(op, outcome.stages["ptx"], _INSTRUCTIONS[verb])
        if not found:
            return False, f"Triton's PTX has no such {verb} at that line"
        elements = min(map(_bytes_of, found)) // size
        return elements > width, f"each {verb} in Triton's PTX takes {elements} element{'s' * (elements > 1)}"

    return Trial(Variant(edit=edit), judge)
