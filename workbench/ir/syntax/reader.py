"""Reads the ops of one section of text into a graph."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from typing import Any

from workbench.errors import Error, Place
from workbench.ir import attributes
from workbench.ir.graph import Block, Graph, Op, Value, own
from workbench.ir.ops import ROWS, UNKNOWN
from workbench.ir.ops.row import RESULT_SEGMENTS, STRUCTURED
from workbench.ir.syntax import foreign, translation
from workbench.ir.syntax.formats import forms_of
from workbench.ir.syntax.locations import FLAT, read_location
from workbench.ir.syntax.scopes import Labels, Values
from workbench.ir.syntax.source import Section
from workbench.ir.syntax.statement import Argument, Statement
from workbench.ir.syntax.structured import STRUCTURES, Reading
from workbench.ir.syntax.templates import Template, template_of
from workbench.ir.text import literals
from workbench.ir.text.memo import Memo
from workbench.ir.text.scanner import MAX_NESTING, Mismatch, token
from workbench.ir.text.terms import TermReader
from workbench.ir.types import I1, TensorType, element_of
from workbench.tokens import BARE_ID, STRING, SUFFIX_ID

VALUE = re.compile(rf"%({SUFFIX_ID}(?:#[0-9]+)?)")

_USE = token(VALUE.pattern)
_RESULT = token(rf"%({SUFFIX_ID})\s*(?::\s*([0-9]{{1,9}})\s*)?([,=])?")
_RESULTS = re.compile(rf"(?:%{SUFFIX_ID}\s*+(?::\s*[0-9]+\s*+)?(?:,\s*+|(?==)))++=")
_OP_NAME = token(rf"({BARE_ID})|({STRING})")
_LABEL = token(rf"\^({SUFFIX_ID})")
_PROPERTIES = token(r"<\s*(?=\{)")
#: After an op's own text: its location, the end of the line, and something that cannot continue the op.
_END_OF_LINE = re.compile(rf'(?: loc\(({FLAT})\))?[^\S\n]*+\n\s*+(?=[%}}^"a-km-z]|l(?!oc\b))')
_PLAIN_CONSTANT = re.compile(
    rf"\n = arith\.constant (?P<dense>dense<)?(?P<number>{literals.NUMBER})(?(dense)>) : (?P<type>.*)"
)
_LOOP_HEAD = re.compile(rf'(?:%{SUFFIX_ID}(?::\d+)? = )?scf\.for %[^\n{{}}"]*+\{{(?=\n)')
_LONGEST_LINE = 4000

_known_lines: Memo[Template] = Memo()


class Reader(TermReader):
    """Reads ops. Lines that differ only in the names of their values are parsed once: see `_repeat_lines`."""

    def __init__(self, section: Section, graph: Graph) -> None:
        super().__init__(section.text, graph.file, section.line)
        self.graph = graph
        self.hints: list[frozenset[str]] = []
        self.op_names: set[str] = set()
        self.values = Values(graph, self)
        self.labels = Labels(graph, self)
        #: The ops and arguments whose location is still as written.
        self.located: list[Op | Value] = []
        self._templates: dict[str, Template] = {}
        self._loops: dict[str, Template] = {}
        self._nesting, self._max_nesting = 0, MAX_NESTING
        self._line, self._line_start, self._counted = section.line, -1, 0

    def place(self, pos: int) -> Place:
        """Counts lines from the last place asked for, so that a pass over the text stays linear."""
        if pos < self._counted:
            return super().place(pos)
        if newlines := self.text.count("\n", self._counted, pos):
            self._line += newlines
            self._line_start = self.text.rfind("\n", self._counted, pos)
        self._counted = pos
        return Place(self.file, self._line, pos - self._line_start)

    def read_op(self) -> Op:
        """Read one op with all that is inside it."""
        return self.finish(self._op())

    def finish(self, reading: Reading) -> Any:
        """Run a reading to its end. Each region in it is a generator on a stack of our own."""
        stack = [reading]
        sent: Any = None
        while stack:
            try:
                stack.append(stack[-1].send(sent))
                sent = None
            except StopIteration as finished:
                stack.pop()
                sent = finished.value
        return sent

    def region(
        self, arguments: Sequence[Argument] | None, isolated: bool = False, ends_with: str = ""
    ) -> Reading:
        """The blocks between braces. In generic form there are no `arguments`, and there may be no block."""
        start = self.pos
        self.expect("{")
        self._nesting += 1
        if self._nesting > self._max_nesting:
            raise self.too_deep(start)
        outer = self.values, self.labels
        self.values = Values(self.graph, self) if isolated else self.values
        self.labels = Labels(self.graph, self)
        defined_outside = len(self.values.visible)

        blocks = []
        if arguments or not (self.at("^") or (arguments is None and self.at("}"))):
            blocks.append(Block(self.graph, self.graph.new_id(), self._define(arguments or ())))
        while (ahead := self.text[self.pos : self.pos + 1]) != "}":
            if ahead == "^":
                blocks.append(self._labelled_block())
            else:
                self._repeat_lines(blocks[-1])
                if not self.at(("}", "^")):
                    blocks[-1].append((yield from self._repeat_loop() or self._op()))
        last = blocks[-1]._last if ends_with else None
        if ends_with and not (last and ROWS.get(last._name, UNKNOWN).terminator):
            blocks[-1].append(Op(self.graph, self.graph.new_id(), ends_with, place=self.place(self.pos)))
        self.expect("}")

        self.labels.close()
        self.values.forget_after(defined_outside)
        if isolated:
            self.values.close()
        self.values, self.labels = outer
        self._nesting -= 1
        return tuple(blocks)

    def operand(self, statement: Statement) -> int:
        statement.uses.append(self.need(_USE, "a value such as %0")[1])
        return len(statement.uses) - 1

    def operands(self, statement: Statement) -> list[int]:
        if not self.at("%") or self.at_next_op():
            return []
        found = [self.operand(statement)]
        while self.accept(","):
            found.append(self.operand(statement))
        return found

    def at_next_op(self) -> bool:
        """Whether the names under the cursor are the results of the next op, and not operands of this one."""
        return _RESULTS.match(self.text, self.pos) is not None

    def arguments(self) -> list[Argument]:
        """`(%a: i32, %b: f32)`"""
        found = []
        self.expect("(")
        more = not self.accept(")")
        while more:
            name = self.need(_USE, "the name of an argument")
            self.expect(":")
            found.append(Argument(name[1], self.type(), self.location(), name.start()))
            more = self.more(")")
        return found

    def successor(self) -> Block:
        label = self.need(_LABEL, "a block such as ^bb1")
        return self.labels.use(label[1], label.start())

    def location(self) -> str:
        return read_location(self) if self.at("loc") else ""

    def block_of(self, name: str, regions: tuple[tuple[Block, ...], ...], place: Place) -> Block:
        """A block with one op that the custom form does not show."""
        block = Block(self.graph, self.graph.new_id(), ())
        block.append(Op(self.graph, self.graph.new_id(), name, regions=regions, place=place))
        return block

    def _define(self, arguments: Sequence[Argument]) -> list[Value]:
        values = [self.values.define(each.name, each.type, each.offset, each.location) for each in arguments]
        self.located += values
        return values

    def _labelled_block(self) -> Block:
        label = self.need(_LABEL, "the name of a block")
        block = self.labels.define(label[1], label.start())
        block._arguments = own(block, self._define(self.arguments() if self.at("(") else ()))
        self.expect(":")
        return block

    def _repeat_lines(self, block: Block) -> None:
        """Read ops for as long as each is a line like one read before. Anything unusual is left to `_op`."""
        text, graph, templates, visible = self.text, self.graph, self._templates, self.values.visible
        while not self.values.awaited:
            pos = self.pos
            line = text[pos : max(pos, text.find("\n", pos, pos + _LONGEST_LINE))].partition(" loc(")[0]
            if line[-1:] == "{" or line[:1] == "}":
                return
            pieces = VALUE.split(line)
            shape = "\n".join(pieces[::2])
            template = templates.get(shape) or self._recall(shape)
            if template is None or not (ending := _END_OF_LINE.match(text, pos + len(line))):
                return
            name, attrs, uses, result_types, _ = template
            first_use = 3 if result_types else 1
            operands = []
            for at, expected in uses:
                value = visible.get(pieces[first_use + 2 * at])
                if value is None or (expected and value._type is not expected):
                    return
                operands.append(value)
            results = []
            if result_types:
                defined = pieces[1]
                if defined in visible or "#" in defined or defined + "#0" in visible:
                    return
                results.append(Value(graph.new_id(), defined, result_types[0]))
                visible[defined] = results[0]
            op = Op(
                graph, graph.new_id(), name, operands, results, attrs, (), self.place(pos), ending[1] or ""
            )
            self.located.append(op)
            block.append(op)
            self.pos = ending.end()

    def _repeat_loop(self) -> Reading | None:
        """The reading of an `scf.for` whose first line is like one read before, but for its names."""
        head = self._loops and _LOOP_HEAD.match(self.text, self.pos)
        pieces = VALUE.split(head[0]) if head else []
        template = self._loops.get("\n".join(pieces[::2]))
        if not head or template is None:
            return None
        names = pieces[1::2]
        result = names.pop(0) if template.result_types else ""
        arguments, uses = [names[0], *names[4::2]], [*names[1:4], *names[5::2]]
        if "#" in result + "".join(arguments):
            return None
        return self._loop(template, result, arguments, uses, head)

    def _loop(
        self, template: Template, result: str, names: list[str], uses: list[str], head: re.Match[str]
    ) -> Reading:
        start, statement = head.start(), Statement(template.name, ROWS[template.name])
        place, types = self.place(start), [template.operands[0][1], *template.result_types]
        self.pos, statement.uses = head.end() - 1, uses
        arguments = [
            Argument(name, type_, "", start) for name, type_ in zip(names, types, strict=True) if type_
        ]
        statement.regions.append((yield self.region(arguments, ends_with="scf.yield")))
        attrs = attributes.table(self.dictionary() if self.at("{") else {})
        results = _result_names(result, len(template.result_types))
        op = self._build(template, statement, results, place, start)
        op._attrs, op._location = attrs, self.location()
        self.located.append(op)
        return op

    def _recall(self, shape: str) -> Template | None:
        """A line that was read in another file, or in another snapshot of this one."""
        template = self._constant(shape) or _known_lines.get(self.meaning(shape))
        if template:
            self._templates[shape] = template
            self.hints += template.hints
            self.op_names.add(template.name)
        return template

    def _constant(self, shape: str) -> Template | None:
        """Constants are the commonest lines that do not repeat, so a plain one skips the full reading."""
        plain = _PLAIN_CONSTANT.fullmatch(shape)
        type_ = plain and self.types_read.get(plain["type"])
        if not plain or not type_ or isinstance(type_, TensorType) != bool(plain["dense"]) or type_ is I1:
            return None
        try:
            number = literals.number(plain["number"], element_of(type_))
        except Error:
            return None
        value = f"dense<{number}> : {type_.text}" if plain["dense"] else f"{number} : {type_.text}"
        return Template("arith.constant", attributes.table({"value": value}), (), (type_,), ())

    def _remember(self, template: Template, line: str, results: list[str], uses: list[str]) -> None:
        pieces = VALUE.split(line)
        if (
            "\n" not in line
            and pieces[1::2] == results + uses
            and len(results) == len(template.result_types) < 2
        ):
            shape = "\n".join(pieces[::2])
            self._templates[shape] = template
            if template.name in ROWS and not self.unchecked:
                _known_lines[self.meaning(shape)] = template

    def _op(self) -> Reading:
        start = self.pos
        place = self.place(start)
        results = self._results() if self.at("%") else []
        written = self.need(_OP_NAME, "an op" if results or not self._nesting else "an op or '}'")
        name, hints = translation.name_in(written[1] or written[2][1:-1])
        if not self._nesting:  # The module and the function do not count as levels.
            self._max_nesting = MAX_NESTING + 1 + (name == "builtin.module")
        row = ROWS.get(name, UNKNOWN)
        statement = Statement(name, row)
        if written[2]:
            yield from self.generic(statement, written.start())
        elif row.form is STRUCTURED:
            yield from STRUCTURES[row.name].read(self, statement)
        elif row.form is not None:
            statement = self._custom(statement)
        else:
            statement = self._without_form(statement, written)
        statement.hints += hints
        end = self.pos
        location = self.location()

        template = template_of(statement, self, start, len(results))
        op = self._build(template, statement, results, place, start)
        op._location = location
        self.located.append(op)
        if not statement.regions and not statement.successors:
            self._remember(template, self.text[start:end].rstrip(), results, statement.uses)
        elif len(results) == len(template.result_types) and (head := _LOOP_HEAD.match(self.text, start)):
            self._loops["\n".join(VALUE.split(head[0])[::2])] = template
        return op

    def _results(self) -> list[str]:
        names: list[str] = []
        while True:
            result = self.need(_RESULT, "the name of a result")
            count = int(result[2] or 1)
            if not 0 < count <= len(self.text):
                raise self.error(f"an op cannot have {count} results", result.start(2))
            names += _result_names(result[1], count)
            if result[3] == "=":
                return names
            if not result[3]:
                self.fail("'='")

    def _custom(self, statement: Statement) -> Statement:
        """Try the op's form in each release. Those that read the most of the text are a hint."""
        row, start = statement.row, self.pos
        forms = forms_of(row)
        if len(forms) == 1:
            forms[0].read(self, statement)
            return statement
        readings, failures = [], []
        for form in forms:
            self.pos, statement = start, Statement(row.name, row)
            try:
                form.read(self, statement)
                readings.append(((self.pos, not statement.loose), form.releases, statement))
            except Mismatch as failure:
                failures.append(failure)
        best = max(readings, key=lambda reading: reading[0], default=None)
        if best is None or any(failure.offset > best[0][0] for failure in failures):
            raise max(failures, key=lambda failure: failure.offset)
        best[2].hints.append(
            frozenset().union(*(releases for fit, releases, _ in readings if fit == best[0]))
        )
        self.pos = best[0][0]
        return best[2]

    def _without_form(self, statement: Statement, written: re.Match[str]) -> Statement:
        if foreign.is_upstream(statement.name):
            return foreign.read_custom(self, statement.name, written.start())
        if statement.row.known:
            cause = f"'{written[1]}' is written only in generic form, with its name in quotes"
        elif "." not in written[1]:
            self.pos = written.start()
            self.fail("an op")
        else:
            close = difflib.get_close_matches(statement.name, ROWS, n=1, cutoff=0.85)
            advice = f"did you mean '{close[0]}'?" if close else "such an op can be read only in generic form"
            cause = f"unknown op '{written[1]}': {advice}"
        raise self.error(cause, written.start())

    def generic(self, statement: Statement, start: int) -> Reading:
        if not re.fullmatch(r"[ !#-\[\]-~]+", statement.name):
            raise self.error("the name of an op is made of printable characters", start)
        self.expect("(")
        statement.order = self.operands(statement)
        self.expect(")")
        if self.accept("["):
            statement.successors.append(self.successor())
            while self.more("]"):
                statement.successors.append(self.successor())
        if self.take(_PROPERTIES):
            statement.attrs = self.dictionary()
            self.expect(">")
        if not statement.row.known:
            self.graph.syntax.properties.setdefault(statement.name, set()).update(statement.attrs)
        more = self.accept("(")
        while more:
            statement.regions.append((yield self.region(None, isolated=statement.name.endswith(".func"))))
            more = self.more(")")
        if self.at("{"):
            statement.attrs |= self.dictionary()
        statement.attrs.pop(RESULT_SEGMENTS, None)
        self.expect(":")
        statement.operand_types, statement.result_types = self.function_type()
        if statement.name in ("tt.func", "builtin.module"):
            self.graph.syntax.generic = True

    def _build(
        self, template: Template, statement: Statement, names: list[str], place: Place, start: int
    ) -> Op:
        graph, found = self.graph, template.result_types
        if names and len(names) != len(found):
            cause = f"'{template.name}' has {len(found)} results here, but {len(names)} are named"
            raise self.error(cause, start)
        operands = [self.values.use(statement.uses[at], type_, start) for at, type_ in template.operands]
        if names:
            results = [
                self.values.define(name, type_, start) for name, type_ in zip(names, found, strict=True)
            ]
        else:
            results = [Value(id_ := graph.new_id(), f"v{id_}", type_) for type_ in found]
        regions = tuple(statement.regions)
        op = Op(graph, graph.new_id(), template.name, operands, results, template.attrs, regions, place)
        op._successors = tuple(statement.successors)
        self.hints += template.hints
        self.op_names.add(template.name)
        return op


def _result_names(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}#{index}" for index in range(count)]
