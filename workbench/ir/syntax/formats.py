"""The printed form of an op, as a row writes it. Each directive reads what it prints.

A form is the text itself, with these in the place of what varies:

    $name                   the operands or the attribute of that name
    type(name)  bare(name)  their types; `bare` leaves out the name of the type, as in `<f32>`
    attrs                   the attributes not shown elsewhere, in braces
    signature               `(operand types) -> result types`
    operand_types           the types of all operands
    {...}                   left out when its first operand or attribute is absent or has its default
    {...|...}               several such parts, which may be written in any order

A few ops have a directive of their own: see `_DIRECTIVES`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from workbench.ir import types
from workbench.ir.ops.row import RESULT_SEGMENTS, SEGMENTS, OpRow, Slot
from workbench.ir.releases import span
from workbench.ir.syntax.statement import Printing, Statement, Unfit
from workbench.ir.text.scanner import token
from workbench.ir.text.terms import parse_type

if TYPE_CHECKING:
    from workbench.ir.syntax.reader import Reader

_PIECE = re.compile(
    r"\$(?P<variable>\w+)|(?P<call>type|bare|successor| dependency)\((?P<slot>\w+)\)"
    r"|(?P<word> ?\battrs\b| barriers\b|\b(?:signature|operand_types|constant|selected)\b)|\{(?P<group>.*?)\}"
)
_STARTS_TYPE = r"(?=[!<(]|(?:tensor|vector|index|[su]?i\d|b?f\d))"
_TYPED_CONSTANT = re.compile(r"(?:dense<.*?>|[-\w.+]+) : (.*)")


class Directive:
    #: A pattern for the start of its text, by which an optional part is recognised.
    start = ""

    def read(self, reader: Reader, statement: Statement) -> None:
        raise NotImplementedError

    def write(self, op: Printing) -> str:
        raise NotImplementedError

    def present(self, op: Printing) -> bool:
        return True


class Literal(Directive):
    def __init__(self, text: str) -> None:
        self.text = text
        words = re.findall(r"\w+|->|\S", text)
        self.start = "".join(re.escape(word) + r"\b" * word[0].isalpha() + r"\s*" for word in words)
        self.words = words
        self.pattern = token(self.start)

    def read(self, reader: Reader, statement: Statement) -> None:
        if not reader.take(self.pattern):
            for word in self.words:
                reader.expect(word)

    def write(self, op: Printing) -> str:
        return self.text


class Operands(Directive):
    start = r"(?=[%:{])"  # MLIR lets a comma stand before an optional operand that is left out.

    def __init__(self, slot: Slot) -> None:
        self.slot = slot

    def read(self, reader: Reader, statement: Statement) -> None:
        if self.slot.arity == "*":
            statement.groups[self.slot.name] = reader.operands(statement)
        elif not self.slot.arity or reader.at("%"):
            statement.groups[self.slot.name] = [reader.operand(statement)]

    def write(self, op: Printing) -> str:
        if self.slot.arity == "?" and not self.present(op):
            raise Unfit
        return op.names(op.groups[self.slot.name])

    def present(self, op: Printing) -> bool:
        return bool(op.groups[self.slot.name])


class Attribute(Directive):
    def __init__(self, name: str, row: OpRow) -> None:
        self.name = name
        self.slot = row.attributes[name]
        self.start = self.slot.kind.start

    def read(self, reader: Reader, statement: Statement) -> None:
        statement.attrs[self.name] = self.slot.kind.read(reader)

    def write(self, op: Printing) -> str:
        return op.printer.attribute(self.slot.kind.write(op.attribute(self.name)))

    def present(self, op: Printing) -> bool:
        return op.attrs.get(self.name, self.slot.default) != self.slot.default


class Types(Directive):
    start = _STARTS_TYPE

    def __init__(self, slot: Slot, is_operand: bool, bare: bool) -> None:
        self.slot = slot
        self.is_operand = is_operand
        self.implied = slot.kind.implied_name if bare else ""

    def read(self, reader: Reader, statement: Statement) -> None:
        name = self.slot.name
        if self.is_operand and not statement.groups.get(name):
            return
        if self.implied and reader.at("<"):
            statement.types[name] = [reader.type(self.implied)]
        else:
            statement.loose |= bool(self.implied)
            statement.types[name] = reader.type_list() if self.slot.arity == "*" else [reader.type()]

    def write(self, op: Printing) -> str:
        text = op.types(op.groups[self.slot.name])
        return text[len(self.implied) :] if text.startswith(f"{self.implied}<") else text

    def present(self, op: Printing) -> bool:
        return bool(op.groups[self.slot.name])


class Dictionary(Directive):
    def __init__(self, shown: Sequence[str]) -> None:
        self.shown = (*shown, SEGMENTS, RESULT_SEGMENTS)

    def read(self, reader: Reader, statement: Statement) -> None:
        if reader.at("{"):
            statement.attrs |= reader.dictionary()

    def write(self, op: Printing) -> str:
        return op.dictionary(self.shown)


class Signature(Directive):
    def read(self, reader: Reader, statement: Statement) -> None:
        statement.operand_types, statement.result_types = reader.function_type()

    def write(self, op: Printing) -> str:
        return op.printer.signature(op.operands, op.op.results)


class OperandTypes(Directive):
    def read(self, reader: Reader, statement: Statement) -> None:
        statement.loose |= reader.at("(")
        statement.operand_types = reader.type_list()

    def write(self, op: Printing) -> str:
        return op.types(op.operands)


class Optional(Directive):
    def __init__(self, alternatives: Sequence[Sequence[Directive]]) -> None:
        self.parts = []
        for directives in alternatives:
            at = next(at for at, directive in enumerate(directives) if not isinstance(directive, Literal))
            lead = "".join(directive.start for directive in directives[:at])
            # After a keyword the part has begun, and what follows is read with a message of its own.
            named = any(isinstance(each, Literal) and re.search(r"\w", each.text) for each in directives[:at])
            guard = re.compile(lead if named else lead + directives[at].start)
            self.parts.append((guard, directives[at], directives))

    def read(self, reader: Reader, statement: Statement) -> None:
        unread = list(self.parts)
        for _ in self.parts:
            for part in unread:
                if self._starts(part[0], part[1], reader, statement):
                    unread.remove(part)
                    for directive in part[2]:
                        directive.read(reader, statement)
                    break
            else:
                return

    @staticmethod
    def _starts(guard: re.Pattern[str], anchor: Directive, reader: Reader, statement: Statement) -> bool:
        if isinstance(anchor, Types) and anchor.is_operand:
            return bool(statement.groups.get(anchor.slot.name))
        return bool(guard.match(reader.text, reader.pos)) and not reader.at_next_op()

    def write(self, op: Printing) -> str:
        shown = (directives for _, anchor, directives in self.parts if anchor.present(op))
        return "".join([directive.write(op) for directives in shown for directive in directives])


class Dependency(Directive):
    """`[%token]` or `[]` after a buffer in tensor memory: the op then returns a token."""

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, reader: Reader, statement: Statement) -> None:
        if reader.accept("["):
            statement.types["token"] = [types.TOKEN]
            statement.groups[self.name] = [reader.operand(statement)] if reader.at("%") else []
            reader.expect("]")

    def write(self, op: Printing) -> str:
        if op.groups[self.name] and not op.groups["token"]:
            raise Unfit
        return f"[{op.names(op.groups[self.name])}]" if op.groups["token"] else ""


class Barriers(Directive):
    """`, %barrier[%predicate]`, any number of times."""

    def read(self, reader: Reader, statement: Statement) -> None:
        barriers, predicates = statement.groups["barriers"], statement.groups["barrier_preds"] = [], []
        while reader.accept(","):
            barriers.append(reader.operand(statement))
            reader.expect("[")
            predicates.append(reader.operand(statement))
            reader.expect("]")

    def write(self, op: Printing) -> str:
        barriers, predicates = op.groups["barriers"], op.groups["barrier_preds"]
        if len(barriers) != len(predicates):
            raise Unfit
        name = op.printer.reference
        return "".join(
            f", {name(barrier)}[{name(on)}]" for barrier, on in zip(barriers, predicates, strict=True)
        )


class Successor(Directive):
    """`^block`, or `^block(%a, %b : i32, f32)`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, reader: Reader, statement: Statement) -> None:
        statement.successors.append(reader.successor())
        if reader.accept("("):
            statement.groups.setdefault(self.name, []).extend(reader.operands(statement))
            reader.expect(":")
            statement.types[self.name] = [*statement.types.get(self.name, ()), *reader.type_list()]
            reader.expect(")")

    def write(self, op: Printing) -> str:
        return op.successor(op.groups[self.name])


class Constant(Directive):
    """An attribute whose type is that of the result."""

    def read(self, reader: Reader, statement: Statement) -> None:
        start = reader.pos
        statement.attrs["value"] = reader.attribute()
        type_ = constant_type(statement.attrs["value"])
        if type_ is None:
            reader.pos = start
            reader.fail("a number, true, false or dense<...>")
        statement.result_types = [type_]

    def write(self, op: Printing) -> str:
        text = op.attribute("value")
        # Half way through a pass the result may be retyped and the value not yet; show the result's type.
        if text in ("true", "false"):
            return text
        if not (typed := _TYPED_CONSTANT.fullmatch(text)):
            raise Unfit
        return text[: typed.start(1)] + op.types(op.op.results)


class Selected(Directive):
    """The type of a select's result, after that of its condition unless that is `i1`."""

    def read(self, reader: Reader, statement: Statement) -> None:
        first = reader.type()
        condition, result = (first, reader.type()) if reader.accept(",") else (types.I1, first)
        statement.types |= {"condition": [condition], "result": [result]}

    def write(self, op: Printing) -> str:
        condition = op.groups["condition"]
        return op.types([*condition, *op.op.results] if condition[0].type is not types.I1 else op.op.results)


_DIRECTIVES: dict[str, Callable[..., Directive]] = {
    "signature": Signature,
    "operand_types": OperandTypes,
    "dependency": Dependency,
    "barriers": Barriers,
    "successor": Successor,
    "constant": Constant,
    "selected": Selected,
}


class Form:
    def __init__(self, text: str, row: OpRow, releases: frozenset[str]) -> None:
        self.releases = releases
        self.starts_with_operands = text.lstrip("{").startswith("$")
        self._row = row
        self._slots = {slot.name: slot for slot in (*row.results, *row.operands)}
        self._shown = re.findall(r"\$(\w+)", text) + ["value"] * text.endswith("constant")
        spaced = "{ " + text[1:] if text.startswith("{") and not text.startswith("{ ") else text
        self.directives = list(self._compile(spaced if text.startswith(("{", "attrs", "(")) else f" {text}"))

    def _compile(self, text: str) -> Iterator[Directive]:
        start = 0
        for piece in _PIECE.finditer(text):
            if piece.start() > start:
                yield Literal(text[start : piece.start()])
            yield self._directive(piece)
            start = piece.end()
        if start < len(text):
            yield Literal(text[start:])

    def _directive(self, piece: re.Match[str]) -> Directive:
        if name := piece["variable"]:
            return Attribute(name, self._row) if name in self._row.attributes else Operands(self._slots[name])
        if piece["group"]:
            return Optional([list(self._compile(part)) for part in piece["group"].split("|")])
        if piece["call"] in ("type", "bare"):
            slot = self._slots[piece["slot"]]
            return Types(slot, slot in self._row.operands, piece["call"] == "bare")
        if piece["call"]:
            return _DIRECTIVES[piece["call"].strip()](piece["slot"])
        word = piece["word"].strip()
        return Dictionary(self._shown) if word == "attrs" else _DIRECTIVES[word]()

    def read(self, reader: Reader, statement: Statement) -> None:
        for directive in self.directives:
            directive.read(reader, statement)

    def write(self, op: Printing) -> str:
        return "".join([directive.write(op) for directive in self.directives])


@cache
def forms_of(row: OpRow) -> list[Form]:
    written = row.form if isinstance(row.form, dict) else {"": row.form}
    return [Form(str(text), row, span(releases)) for releases, text in written.items()]


def constant_type(value: str) -> types.Type | None:
    if value in ("true", "false"):
        return types.I1
    typed = _TYPED_CONSTANT.fullmatch(value)
    return parse_type(typed[1]) if typed else None
