"""Ops of upstream dialects that have no row, such as those of `llvm`, `nvvm` and `rocdl`.

MLIR translates each between its custom and generic forms. It is shown the op alone, with `%arg0`, `%arg1`...
for operands.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING

from workbench.ir import attributes
from workbench.ir.graph import Graph
from workbench.ir.ops import UNKNOWN
from workbench.ir.syntax import upstream
from workbench.ir.syntax.notes import Syntax
from workbench.ir.syntax.source import Section
from workbench.ir.syntax.statement import Statement
from workbench.ir.syntax.upstream import is_upstream as is_upstream
from workbench.ir.text.terms import TermReader
from workbench.ir.types import Type
from workbench.tokens import STRING, SUFFIX_ID

if TYPE_CHECKING:
    from workbench.ir.syntax.reader import Reader

#: The attribute in which an op that MLIR cannot read keeps its text.
VERBATIM = "workbench.verbatim"
PLACEHOLDER = re.compile(rf"{STRING}|%arg(\d+)")

_NAME = re.compile(rf"{STRING}|%({SUFFIX_ID}(?:#[0-9]+)?)")
#: An op's text runs to its location or to the end of a line that the next does not continue.
_RUN = re.compile(rf'(?:[^\n"(<\[{{}}l]++|{STRING}|\Bl|l(?!oc\s*\()|(?<=[,:])\n|\n(?=\s*(?::|->)))*+')
_CHANGING_DIALECTS = ("llvm.", "nvvm.", "rocdl.")
_BEFORE_LAST_TYPE = re.compile(r"^.*(?:->| : )", re.DOTALL)
_WRONG_TYPE = re.compile(r"'%arg(\d+)' expects different type than prior uses: '(.*)' vs '(.*)'")
_RESULTS = re.compile(r"^%\S+(?:, %\S+)* = ")


def read_custom(reader: Reader, name: str, start: int) -> Statement:
    end = start
    while (end := _RUN.match(reader.text, end).end()) < len(reader.text) and reader.text[end] in "(<[{":  # type: ignore[union-attr]
        end = reader.partner(end)
    reader.jump(end)
    uses: list[str] = []
    numbers = count()

    def anonymous(match: re.Match[str]) -> str:
        uses.extend(filter(None, [match[1]]))
        return f"%arg{next(numbers)}" if match[1] else match[0]

    text = _NAME.sub(anonymous, reader.expand(reader.text[start:end].rstrip(), start))
    operand_types = [value.type if (value := reader.values.find(use)) else None for use in uses]
    try:
        generic = _to_generic(text, operand_types)
    except upstream.Refusal as refusal:
        if wrong := _WRONG_TYPE.search(refusal.message):
            cause = f"%{uses[int(wrong[1])]} has type {wrong[3]}, but {wrong[2]} is expected here"
            raise reader.error(cause, start) from None
        is_cut_short = "\n" in text or text.endswith((",", ":", "->", "="))
        if is_cut_short or not name.startswith(_CHANGING_DIALECTS):
            raise reader.error(refusal.message, start) from None
        return _verbatim(reader, name, text, uses, start)
    statement = _read_generic(reader, name, generic, start)
    statement.order = [int(use.removeprefix("arg")) for use in statement.uses]
    statement.uses = uses

    positions = {at: position for position, at in enumerate(statement.order)}
    form = PLACEHOLDER.sub(lambda match: f"%arg{positions[int(match[1])]}" if match[1] else match[0], text)
    key = key_of(name, statement.attrs, statement.operand_types or (), statement.result_types or ())
    reader.graph.syntax.foreign_forms.setdefault(key, form.replace("\n", " "))
    return statement


def _to_generic(text: str, operand_types: Sequence[Type | None]) -> str:
    """An operand defined further down has no type yet. Given a wrong one, MLIR names the right one."""
    declared = [str(type_ or "none") for type_ in operand_types]
    while True:
        try:
            return _translate(text, declared, to_generic=True)
        except upstream.Refusal as refusal:
            wrong = _WRONG_TYPE.search(refusal.message)
            if not wrong or wrong[3] != "none":
                raise
            declared[int(wrong[1])] = wrong[2]


def _verbatim(reader: Reader, name: str, text: str, uses: list[str], start: int) -> Statement:
    """Each release has its own LLVM. An op that our MLIR lacks, or spells otherwise, keeps its text."""
    statement = Statement(name, UNKNOWN)
    statement.uses, statement.order = uses, range(len(uses))
    statement.attrs[VERBATIM] = attributes.quote(text)
    statement.operand_types = [None] * len(uses)
    statement.result_types = []
    if reader.text[max(0, start - 20) : start].rstrip().endswith("="):
        last = TermReader(_BEFORE_LAST_TYPE.sub("", text), reader.file, reader.place(start).line)
        statement.result_types = last.result_types() if "->" in text else last.type_list()[-1:]
    return statement


def key_of(
    name: str, attrs: Mapping[str, str], operands: Iterable[Type | None], results: Iterable[Type]
) -> Hashable:
    return name, frozenset(attrs.items()), tuple(operands), tuple(results)


def custom_form(generic: str, operand_types: Sequence[Type]) -> str | None:
    """The op as MLIR prints it; None if it is not valid, or needs aliases."""
    try:
        text = _translate(generic, operand_types, to_generic=False)
    except upstream.Refusal:
        return None
    return None if "\n" in text else text


def _translate(text: str, operand_types: Sequence[Type | str], to_generic: bool) -> str:
    arguments = ", ".join(f"%arg{at}: {type_}" for at, type_ in enumerate(operand_types))
    # Globals must stand in a module; all else can stand in an op that MLIR knows nothing about.
    module = upstream.parse_module(
        f'"any.op"() ({{^bb0({arguments}):\n{text}\n}}) : () -> ()' if arguments else text
    )
    ops = module.body.operations
    ops = ops[0].regions[0].blocks[0].operations if arguments else ops
    if len(ops) != 1:
        raise upstream.Refusal("expected one op on this line", 0, 0)
    printed = ops[0].get_asm(print_generic_op_form=to_generic, use_local_scope=True)
    return _RESULTS.sub("", printed.strip())


def _read_generic(reader: Reader, name: str, generic: str, start: int) -> Statement:
    scratch = Graph(reader.file)
    scratch.syntax = Syntax(properties=reader.graph.syntax.properties)
    inner = type(reader)(Section(generic.partition(f'"{name}"')[2], reader.place(start).line), scratch)
    statement = Statement(name, UNKNOWN)
    inner.finish(inner.generic(statement, 0))
    if any(statement.regions):
        raise reader.error(f"'{name}' has a region, so it can be read only in generic form", start)
    return statement
