"""Loops and branches."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from workbench.ir import attributes, types
from workbench.ir.graph import Value
from workbench.ir.ops.row import SEGMENTS
from workbench.ir.syntax.formats import Successor
from workbench.ir.syntax.statement import Argument, Printing, Statement, Unfit
from workbench.ir.syntax.structured.base import (
    NEW_NAME,
    Outline,
    Reading,
    Region,
    Structure,
    entry_block,
    read_attributes,
)
from workbench.ir.text.scanner import token
from workbench.ir.text.texts import array_text, joined
from workbench.ir.types import Type

if TYPE_CHECKING:
    from workbench.ir.syntax.reader import Reader


def _read_assignments(reader: Reader, statement: Statement, slot: str) -> list[re.Match[str]]:
    """`(%argument = %value, ...)`: gives the names, and notes the values as operands."""
    names = []
    values = statement.groups[slot] = []
    reader.expect("(")
    more = not reader.accept(")")
    while more:
        names.append(reader.need(NEW_NAME, "the name of an argument"))
        reader.expect("=")
        values.append(reader.operand(statement))
        more = reader.more(")")
    return names


def _typed(reader: Reader, names: Sequence[re.Match[str]], found: Sequence[Type]) -> list[Argument]:
    if len(names) != len(found):
        raise reader.error(f"{len(names)} values are carried, but {len(found)} types are given", reader.pos)
    return [Argument(name[1], type_, "", name.start()) for name, type_ in zip(names, found, strict=True)]


def _assignments(op: Printing, arguments: Sequence[Value], values: Sequence[Value]) -> str:
    if len(arguments) != len(values):
        raise Unfit
    name = op.printer.reference
    return joined(
        f"{name(argument)} = {name(value)}" for argument, value in zip(arguments, values, strict=True)
    )


class For(Structure):
    def read(self, reader: Reader, statement: Statement) -> Reading:
        if reader.accept("unsigned"):
            statement.attrs["unsignedCmp"] = attributes.UNIT
        names = [reader.need(NEW_NAME, "the name of the loop's variable")]
        for keyword, slot in (("=", "lowerBound"), ("to", "upperBound"), ("step", "step")):
            reader.expect(keyword)
            statement.groups[slot] = [reader.operand(statement)]
        carried: list[Type] = []
        if reader.accept("iter_args"):
            names += _read_assignments(reader, statement, "initArgs")
            reader.expect("->")
            carried = reader.result_types()
        counter = reader.type() if reader.accept(":") else types.INDEX
        statement.types |= {"lowerBound": [counter], "initArgs": carried}
        arguments = _typed(reader, names[:1], [counter]) + _typed(reader, names[1:], carried)
        statement.regions.append((yield reader.region(arguments, ends_with="scf.yield")))
        read_attributes(reader, statement)

    def write(self, op: Printing) -> Outline:
        arguments, initial = entry_block(op.op.regions[0]).arguments, op.groups["initArgs"]
        lower, upper, step = map(op.printer.reference, op.operands[:3])
        if not arguments or len(initial) != len(op.op.results):
            raise Unfit
        head = " unsigned" * ("unsignedCmp" in op.attrs)
        head += f" {op.names(arguments[:1])} = {lower} to {upper} step {step}"
        assigned = _assignments(op, arguments[1:], initial)
        if assigned:
            head += f" iter_args({assigned}) -> ({op.types(op.op.results)})"
        if arguments[0].type is not types.INDEX:
            head += f" : {op.types(arguments[:1])}"
        body = Region(op.op.regions[0], arguments_shown=True, implicit_end=True)
        return [f"{head} {{", body, "}" + op.dictionary(["unsignedCmp"])]


class If(Structure):
    def read(self, reader: Reader, statement: Statement) -> Reading:
        statement.groups["condition"] = [reader.operand(statement)]
        statement.result_types = reader.result_types() if reader.accept("->") else []
        then = yield reader.region([], ends_with="scf.yield")
        otherwise = (yield reader.region([], ends_with="scf.yield")) if reader.accept("else") else ()
        statement.regions += [then, otherwise]
        read_attributes(reader, statement)

    def write(self, op: Printing) -> Outline:
        then, otherwise = op.op.regions
        results = f" -> ({op.types(op.op.results)})" if op.op.results else ""
        second: Outline = ["} else {", Region(otherwise, implicit_end=True)] if otherwise else []
        head = f" {op.names(op.operands)}{results} {{"
        return [head, Region(then, implicit_end=True), *second, "}" + op.dictionary()]


class While(Structure):
    def read(self, reader: Reader, statement: Statement) -> Reading:
        names = _read_assignments(reader, statement, "inits") if reader.at("(") else []
        reader.expect(":")
        inputs, statement.result_types = reader.function_type()
        statement.operand_types = inputs
        statement.regions.append((yield reader.region(_typed(reader, names, inputs))))
        reader.expect("do")
        statement.regions.append((yield reader.region([])))
        read_attributes(reader, statement, "attributes")

    def write(self, op: Printing) -> Outline:
        before, after = op.op.regions
        assigned = _assignments(op, entry_block(before).arguments, op.operands)
        head = f"{assigned and f' ({assigned})'} : {op.printer.signature(op.operands, op.op.results)} {{"
        tail = "}" + op.dictionary(keyword="attributes ")
        return [head, Region(before, arguments_shown=True), "} do {", Region(after), tail]


class ExecuteRegion(Structure):
    def read(self, reader: Reader, statement: Statement) -> Reading:
        statement.result_types = reader.result_types() if reader.accept("->") else []
        if reader.accept("no_inline"):
            statement.attrs["no_inline"] = attributes.UNIT
        statement.regions.append((yield reader.region([])))
        read_attributes(reader, statement)

    def write(self, op: Printing) -> Outline:
        results = f" -> ({op.types(op.op.results)})" if op.op.results else ""
        head = f"{results}{' no_inline' * ('no_inline' in op.attrs)} {{"
        return [head, Region(op.op.regions[0]), "}" + op.dictionary(["no_inline"])]


class Switch(Structure):
    """`llvm.switch`, which has no region but takes a line for each case."""

    CASE = token(r"(-?[0-9]{1,20})\s*:")

    def read(self, reader: Reader, statement: Statement) -> Reading:
        statement.groups["value"] = [reader.operand(statement)]
        reader.expect(":")
        statement.types["value"] = [type_ := reader.type()]
        reader.expect(",")
        Successor("defaultOperands").read(reader, statement)
        reader.expect("[")
        cases: list[str] = []
        sizes: list[int] = []
        more = not reader.accept("]")
        while more:
            cases.append(reader.need(self.CASE, "the value of a case")[1])
            Successor("caseOperands").read(reader, statement)
            sizes.append(len(statement.groups.get("caseOperands", ())) - sum(sizes))
            more = reader.more("]")
        statement.attrs["case_operand_segments"] = array_text("i32", sizes)
        if cases:
            statement.attrs["case_values"] = f"dense<[{joined(cases)}]> : vector<{len(cases)}x{type_}>"
        read_attributes(reader, statement)
        yield from ()

    def write(self, op: Printing) -> Outline:
        sizes = attributes.decode(op.attribute("case_operand_segments"))
        cases = re.findall(r"-?\d+", op.attrs.get("case_values", "").partition(" : ")[0])
        if not len(cases) == len(sizes) == len(op.op.successors) - 1:
            raise Unfit
        value, carried = op.groups["value"], iter(op.groups["caseOperands"])
        head = f" {op.names(value)} : {op.types(value)}, {op.successor(op.groups['defaultOperands'])} ["
        lines = [
            f"  {case}: {op.successor(list(islice(carried, size)))}{',' * (at < len(cases))}"
            for at, (case, size) in enumerate(zip(cases, sizes, strict=True), 1)
        ]
        return [head, *lines, "]" + op.dictionary(["case_values", "case_operand_segments", SEGMENTS])]
