"""Modules and functions."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from workbench.ir import attributes, types
from workbench.ir.graph import Value
from workbench.ir.syntax.statement import Argument, Printing, Statement, Unfit
from workbench.ir.syntax.structured.base import (
    NEW_NAME,
    Outline,
    Reading,
    Region,
    Structure,
    read_attributes,
)
from workbench.ir.text.scanner import token
from workbench.ir.text.terms import TermReader, parse_dictionaries, parse_function_type
from workbench.ir.text.texts import dictionary_text, function_type_text, joined, symbol_text
from workbench.ir.types import Type

if TYPE_CHECKING:
    from workbench.ir.syntax.reader import Reader

_VISIBILITY = token(r"(public|private|nested)\b")
_WORD = token(r"[a-z_][a-z_0-9]*")
_VOID = types.named("!llvm.void")
_LLVM_NAME = token(r"!?([\w.]+)")


class ModuleBody(Structure):
    def read(self, reader: Reader, statement: Statement) -> Reading:
        if reader.at("@"):
            statement.attrs["sym_name"] = reader.symbol()
        read_attributes(reader, statement, "attributes")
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
        read_attributes(reader, statement, "attributes")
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
            if name := reader.take(NEW_NAME):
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
        declared: Sequence[Value | Type] = body[0].arguments if body else inputs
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
