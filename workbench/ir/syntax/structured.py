"""The custom forms of ops with regions. Each class reads what it prints.

`read` is a generator: it yields `reader.region(...)` and is sent the blocks, so that deep nesting does not
recurse. `write` gives the op's own lines, with a `Region` wherever the ops inside go.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.ir import attributes, types
from workbench.ir.graph import Block, Value
from workbench.ir.syntax.formats import Successor
from workbench.ir.syntax.kinds import ATTRIBUTE_KINDS
from workbench.ir.syntax.releases import span
from workbench.ir.syntax.rows import SEGMENTS
from workbench.ir.syntax.scanner import SUFFIX_ID, token
from workbench.ir.syntax.statement import Argument, Printing, Statement, Unfit
from workbench.ir.syntax.terms import (
    TermReader,
    array_text,
    dictionary_text,
    function_type_text,
    joined,
    parse_dictionaries,
    parse_function_type,
    results_text,
    symbol_text,
)
from workbench.ir.types import Type

if TYPE_CHECKING:
    from workbench.ir.syntax.reader import Reader

Reading = Generator[Any, Any, Any]

_NEW_NAME = token(rf"%({SUFFIX_ID})")
_PARTITION = token(r"partition[0-9]+\b")
_VISIBILITY = token(r"(public|private|nested)\b")
_WORD = token(r"[a-z_][a-z_0-9]*")


class Region(NamedTuple):
    blocks: Sequence[Block]
    #: The op's own text names the arguments of the first block, which then needs no label.
    arguments_shown: bool = False
    #: Its terminator is left out when it carries nothing.
    implicit_end: bool = False


Outline = list[str | Region]


class Structure:
    def read(self, reader: Reader, statement: Statement) -> Reading:
        raise NotImplementedError

    def write(self, op: Printing) -> Outline:
        raise NotImplementedError


def _read_attributes(reader: Reader, statement: Statement, keyword: str = "") -> None:
    if reader.accept(keyword) if keyword else reader.at("{"):
        statement.attrs |= reader.dictionary()


def _read_assignments(reader: Reader, statement: Statement, slot: str) -> list[re.Match[str]]:
    """`(%argument = %value, ...)`: gives the names, and notes the values as operands."""
    names = []
    values = statement.groups[slot] = []
    reader.expect("(")
    more = not reader.accept(")")
    while more:
        names.append(reader.need(_NEW_NAME, "the name of an argument"))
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


def _entry(blocks: Sequence[Block]) -> Block:
    if not blocks:
        raise Unfit
    return blocks[0]


class ModuleBody(Structure):
    def read(self, reader: Reader, statement: Statement) -> Reading:
        if reader.at("@"):
            statement.attrs["sym_name"] = reader.symbol()
        _read_attributes(reader, statement, "attributes")
        statement.regions.append((yield reader.region([], isolated=True)))

    def write(self, op: Printing) -> Outline:
        name = f" {symbol_text(op.attribute('sym_name'))}" if "sym_name" in op.attrs else ""
        return [f"{name}{op.dictionary(['sym_name'], 'attributes ')} {{", Region(op.op.regions[0]), "}"]


class Function(Structure):
    SHOWN: tuple[str, ...] = ("sym_name", "function_type", "sym_visibility", "arg_attrs", "res_attrs")

    def read(self, reader: Reader, statement: Statement) -> Reading:
        attrs = statement.attrs
        self.read_keywords(reader, attrs)
        attrs["sym_name"] = reader.symbol()
        arguments, argument_attrs, variadic = self._read_arguments(reader)
        results, result_attrs = self._read_results(reader) if reader.accept("->") else ([], [])
        attrs["function_type"] = self.type_text([each.type for each in arguments], results, variadic)
        for name, dictionaries in (("arg_attrs", argument_attrs), ("res_attrs", result_attrs)):
            if any(dictionaries):
                attrs[name] = f"[{joined(dictionary_text(each.items()) for each in dictionaries)}]"
        _read_attributes(reader, statement, "attributes")
        if not reader.at("{") or reader.at("{-#"):
            statement.regions.append(())
            return
        for argument in arguments:
            if not argument.name:
                raise reader.error("expected a name for the argument, since a body follows", argument.offset)
        statement.regions.append((yield reader.region(arguments, isolated=True)))

    def read_keywords(self, reader: Reader, attrs: dict[str, str]) -> None:
        if visibility := reader.take(_VISIBILITY):
            attrs["sym_visibility"] = f'"{visibility[1]}"'

    def keywords(self, op: Printing) -> str:
        return f" {attributes.decode(op.attribute('sym_visibility'))}" if "sym_visibility" in op.attrs else ""

    def type_text(self, inputs: Sequence[Type], results: Sequence[Type], variadic: bool) -> str:
        return function_type_text(inputs, results)

    def type_parts(self, text: str) -> tuple[Sequence[Type], Sequence[Type], bool]:
        return *parse_function_type(text), False

    def _read_arguments(self, reader: Reader) -> tuple[list[Argument], list[dict[str, str]], bool]:
        arguments, dictionaries = [], []
        reader.expect("(")
        more = not reader.accept(")")
        while more and not (isinstance(self, LLVMFunction) and reader.accept("...")):
            start = reader.pos
            if name := reader.take(_NEW_NAME):
                reader.expect(":")
            type_ = reader.type()
            dictionaries.append(reader.dictionary() if reader.at("{") else {})
            arguments.append(Argument(name[1] if name else "", type_, reader.location(), start))
            more = reader.more(")")
        if more:
            reader.expect(")")
        return arguments, dictionaries, more

    def _read_results(self, reader: Reader) -> tuple[list[Type], list[dict[str, str]]]:
        if not reader.accept("("):
            return [reader.type()], []
        results, dictionaries = [], []
        more = not reader.accept(")")
        while more:
            results.append(reader.type())
            dictionaries.append(reader.dictionary() if reader.at("{") else {})
            more = reader.more(")")
        return results, dictionaries

    def write(self, op: Printing) -> Outline:
        printer, body = op.printer, op.op.regions[0]
        inputs, results, variadic = self.type_parts(op.attribute("function_type"))
        declared = body[0].arguments if body else inputs
        arguments = [
            printer.argument(each, suffix) if isinstance(each, Value) else printer.type(each) + suffix
            for each, suffix in zip(declared, self._suffixes(op, "arg_attrs", len(declared)), strict=True)
        ]
        suffixes = self._suffixes(op, "res_attrs", len(results))
        returned = joined(printer.type(each) + suffix for each, suffix in zip(results, suffixes, strict=True))
        if len(results) > 1 or any(suffixes) or returned.startswith("("):
            returned = f"({returned})"
        head = (
            f"{self.keywords(op)} {symbol_text(op.attribute('sym_name'))}"
            f"({joined(arguments + ['...'] * variadic)}){returned and ' -> ' + returned}"
            f"{op.dictionary(self.SHOWN, 'attributes ')}"
        )
        return [f"{head} {{", Region(body, arguments_shown=True), "}"] if body else [head]

    @staticmethod
    def _suffixes(op: Printing, name: str, count: int) -> list[str]:
        found: Sequence[Mapping[str, str]] = (
            parse_dictionaries(op.attribute(name)) if name in op.attrs else ()
        )
        if len(found) > count:
            raise Unfit
        return [f" {op.printer.dictionary(each)}" if each else "" for each in found] + [""] * (
            count - len(found)
        )


class LLVMFunction(Function):
    SHOWN = (
        "sym_name",
        "function_type",
        "arg_attrs",
        "res_attrs",
        "linkage",
        "CConv",
        "visibility_",
        "unnamed_addr",
    )
    LINKAGE = re.compile(
        r"private|(in|ex)ternal|available_externally|(linkonce|weak)(_odr)?|common|appending|extern_weak"
    )
    NUMBERED: Mapping[str, Sequence[str]] = {
        "visibility_": ("", "hidden", "protected"),
        "unnamed_addr": ("", "local_unnamed_addr", "unnamed_addr"),
    }

    def read_keywords(self, reader: Reader, attrs: dict[str, str]) -> None:
        while match := reader.take(_WORD):
            word = match[0].rstrip()
            numbered = [name for name, words in self.NUMBERED.items() if word in words]
            if numbered:
                attrs[numbered[0]] = f"{self.NUMBERED[numbered[0]].index(word)} : i64"
            elif self.LINKAGE.fullmatch(word):
                attrs["linkage"] = f"#llvm.linkage<{word}>"
            else:
                attrs["CConv"] = f"#llvm.cconv<{word}>"

    def keywords(self, op: Printing) -> str:
        linkage, convention = (op.attribute(name).partition("<")[2][:-1] for name in ("linkage", "CConv"))
        numbers = {name: attributes.decode(op.attribute(name)) for name in self.NUMBERED}
        if not all(number in range(3) for number in numbers.values()):
            raise Unfit
        words = [linkage, *(self.NUMBERED[name][number] for name, number in numbers.items()), convention]
        return "".join(f" {word}" for word in words if word not in ("", "external", "ccc"))

    def type_text(self, inputs: Sequence[Type], results: Sequence[Type], variadic: bool) -> str:
        result, *parts = (each.text.removeprefix("!llvm.") for each in (*(results or [_VOID]), *inputs))
        return f"!llvm.func<{result} ({joined(parts + ['...'] * variadic)})>"

    def type_parts(self, text: str) -> tuple[Sequence[Type], Sequence[Type], bool]:
        reader = TermReader(text.removeprefix("!llvm.func<"))

        def part() -> Type:
            start = reader.pos
            name = reader.need(_LLVM_NAME, "a type")[1]
            if name in ("ptr", "struct", "array", "void", "token", "metadata"):
                return reader.dialect_type(f"!llvm.{name}")
            reader.pos = start
            return reader.type()

        result, inputs = part(), []
        reader.expect("(")
        while not reader.at((")", "...")):
            inputs.append(part())
            reader.accept(",")
        return inputs, [] if result is _VOID else [result], reader.at("...")


_VOID = types.named("!llvm.void")
_LLVM_NAME = token(r"!?([\w.]+)")


class For(Structure):
    def read(self, reader: Reader, statement: Statement) -> Reading:
        if reader.accept("unsigned"):
            statement.attrs["unsignedCmp"] = attributes.UNIT
        names = [reader.need(_NEW_NAME, "the name of the loop's variable")]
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
        _read_attributes(reader, statement)

    def write(self, op: Printing) -> Outline:
        arguments, initial = _entry(op.op.regions[0]).arguments, op.groups["initArgs"]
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
        _read_attributes(reader, statement)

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
        statement.operand_types, statement.result_types = reader.function_type()
        statement.regions.append((yield reader.region(_typed(reader, names, statement.operand_types))))
        reader.expect("do")
        statement.regions.append((yield reader.region([])))
        _read_attributes(reader, statement, "attributes")

    def write(self, op: Printing) -> Outline:
        before, after = op.op.regions
        assigned = _assignments(op, _entry(before).arguments, op.operands)
        head = f"{assigned and f' ({assigned})'} : {op.printer.signature(op.operands, op.op.results)} {{"
        tail = "}" + op.dictionary(keyword="attributes ")
        return [head, Region(before, arguments_shown=True), "} do {", Region(after), tail]


class ExecuteRegion(Structure):
    def read(self, reader: Reader, statement: Statement) -> Reading:
        statement.result_types = reader.result_types() if reader.accept("->") else []
        if reader.accept("no_inline"):
            statement.attrs["no_inline"] = attributes.UNIT
        statement.regions.append((yield reader.region([])))
        _read_attributes(reader, statement)

    def write(self, op: Printing) -> Outline:
        results = f" -> ({op.types(op.op.results)})" if op.op.results else ""
        head = f"{results}{' no_inline' * ('no_inline' in op.attrs)} {{"
        return [head, Region(op.op.regions[0]), "}" + op.dictionary(["no_inline"])]


def _read_warps(reader: Reader) -> str:
    reader.expect("num_warps")
    reader.expect("(")
    integer = ATTRIBUTE_KINDS["i32"]
    count = integer.write(integer.read(reader))
    reader.expect(")")
    return count


def _warps(op: Printing, name: str, regions: Sequence[Sequence[Block]]) -> tuple[int, ...]:
    counts = attributes.decode(op.attribute(name))
    if len(counts) != len(regions):
        raise Unfit
    return counts


class WarpSpecialize(Structure):
    """The partitions are the regions of one op inside the second region; the custom form hides that op."""

    PARTITIONS = "ttg.warp_specialize.partitions"

    def read(self, reader: Reader, statement: Statement) -> Reading:
        place = reader.place(reader.pos)
        reader.expect("(")
        statement.groups["explicitCaptures"] = reader.operands(statement)
        reader.expect(")")
        _read_attributes(reader, statement, "attributes")
        reader.expect("default")
        statement.regions.append((yield reader.region([])))
        partitions, warps = [], []
        while reader.take(_PARTITION):
            arguments = reader.arguments()
            warps.append(_read_warps(reader))
            partitions.append((yield reader.region(arguments)))
        statement.attrs["partitionNumWarps"] = array_text("i32", warps)
        statement.regions.append((reader.block_of(self.PARTITIONS, tuple(partitions), place),))
        reader.expect(":")
        statement.operand_types, statement.result_types = reader.function_type()

    def write(self, op: Printing) -> Outline:
        default, holder = op.op.regions
        inner = _entry(holder).ops
        if [each.name for each in inner] != [self.PARTITIONS] or inner[0].attrs:
            raise Unfit
        head = f"({op.names(op.operands)}){op.dictionary(['partitionNumWarps'], 'attributes ')}"
        outline: Outline = [head, "default {", Region(default), "}"]
        for index, warps in enumerate(_warps(op, "partitionNumWarps", inner[0].regions)):
            blocks = inner[0].regions[index]
            arguments = joined(map(op.printer.argument, _entry(blocks).arguments))
            opening = f"partition{index}({arguments}) num_warps({warps}) {{"
            outline += [opening, Region(blocks, arguments_shown=True), "}"]
        return [*outline[:-1], f"}} : {op.printer.signature(op.operands, op.op.results)}"]


class WarpGroup(Structure):
    """Older releases do not write its result types, which are those that its first region yields."""

    TYPED = span("3.6+")

    def read(self, reader: Reader, statement: Statement) -> Reading:
        _read_attributes(reader, statement, "attributes")
        warps = []
        while reader.take(_PARTITION):
            warps.append(_read_warps(reader))
            statement.regions.append((yield reader.region([])))
        statement.attrs["numWarps"] = array_text("i32", warps)
        ops = statement.regions[0][-1].ops if statement.regions else []
        yielded = ops[-1].operands if ops and ops[-1].name == "nvws.warp_group.yield" else ()
        statement.result_types = [value.type for value in yielded]
        if reader.accept("->"):
            statement.result_types = reader.result_types()
            statement.hints.append(self.TYPED)

    def write(self, op: Printing) -> Outline:
        outline: Outline = [op.dictionary(["numWarps"], "attributes ")]
        for index, warps in enumerate(_warps(op, "numWarps", op.op.regions)):
            outline += [f"partition{index} num_warps({warps}) {{", Region(op.op.regions[index]), "}"]
        if op.op.results and op.printer.release in self.TYPED:
            outline[-1] = f"{outline[-1]} -> {results_text(op.printer.type(v.type) for v in op.op.results)}"
        return outline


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
        cases, sizes = [], []
        more = not reader.accept("]")
        while more:
            cases.append(reader.need(self.CASE, "the value of a case")[1])
            Successor("caseOperands").read(reader, statement)
            sizes.append(len(statement.groups.get("caseOperands", ())) - sum(sizes))
            more = reader.more("]")
        statement.attrs["case_operand_segments"] = array_text("i32", sizes)
        if cases:
            statement.attrs["case_values"] = f"dense<[{joined(cases)}]> : vector<{len(cases)}x{type_}>"
        _read_attributes(reader, statement)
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
