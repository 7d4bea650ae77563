"""Reads a PTX module, or the statements of some inline assembly."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from workbench.emulator.ptx.operands import NAME, read_operands
from workbench.emulator.ptx.syntax import (
    FloatBits,
    Function,
    Instruction,
    Label,
    Not,
    Scope,
    Variable,
    Vector,
)
from workbench.errors import Error, Place, excerpt

DEEPEST_SCOPE, MOST_VARIABLE_BYTES = 100, 16 << 20
_NUMBER = r"\d{1,9}"
#: The comment of a `.loc` and those round inline assembly say something, and so are kept.
_COMMENT = re.compile(
    r'(?P<kept>"[^"\n]*+"|\.loc\s[^\n]*|// (?:begin|end) inline asm)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL
)
_ITEM = re.compile(
    rf"""\s*+(?:
      (?P<label>{NAME})\s*+:(?!:)
    | (?P<instruction>(?:@(?P<not>!?)\s*+(?P<guard>{NAME})\s*+)?
        (?P<opcode>[a-z][\w.:]*+)(?P<operands>[^;/]*+)(?:;|\Z))
    | //\ (?P<marker>begin|end)\ inline\ asm
    | \.loc\s(?P<location>[^\n]*+)
    | (?P<brace>[{{}}])
    | (?P<passed>\.(?:version|target|file)\s[^\n]*+|\.address_size\s+64\b|\.pragma\s[^;]*+;|;
        |\.section\s[^{{}}]*+\{{[^{{}}]*+\}})
    | (?P<function>(?:\.(?:visible|extern|weak)\s+)?\.(?:entry|func)\b[^{{;]*+[{{;])
    | \.branchtargets\s(?P<targets>[^;]*+);
    | (?P<declaration>\.[^;]*+);
    | (?P<end>\Z)
    | (?P<other>[^\n]*+))""",
    re.VERBOSE | re.ASCII,
)
_FILE = re.compile(rf'\.file\s+({_NUMBER})\s+"([^"\n]*)"')
_POSITION = rf"({_NUMBER})\s+({_NUMBER})\s+({_NUMBER})"
_LOCATION = re.compile(rf"\s*{_POSITION}(?:[^/]*?inlined_at\s+{_POSITION})?")
_CALLER = re.compile(rf"@\[ ([^\[\]]*?):({_NUMBER})(?::({_NUMBER}))? \]")
_HEADER = re.compile(
    rf"[^(]*?\.(entry|func)\s*+(?:\(([^()]*+)\))?\s*+({NAME})\s*+(?:\(([^()]*+)\))?([^()]*)[{{;]"
)
_DECLARATION = re.compile(r"\s*+((?:\.align\s+\d{1,5}\s*+|\.\w++\s*+)++)([^=]*+)(?:=(.*))?", re.DOTALL)
_DECLARED = re.compile(rf"\s*({NAME})\s*(?:<\s*({_NUMBER})\s*>|(\[)\s*({_NUMBER})?\s*\])?\s*")
_SPACES = ("reg", "param", "shared", "local", "global", "const")
_TYPE = re.compile(r"pred|(?:[bsuf]|bf)(8|16|32|64|128)(x2)?")


def read_module(text: str, file: str, sources: Mapping[int, Place] | None = None) -> dict[str, Function]:
    """The functions that have a body. `sources` gives, by line, what a module with no `.loc` lacks."""
    reader = _Reader(text, file, sources or {})
    reader.read()
    if reader.function:
        raise Error(f"the text ends inside {reader.function.name}", reader.place)
    return reader.functions


def read_inline(text: str, operands: Sequence[Variable]) -> Function:
    reader = _Reader(text, "", {})
    reader.scope.names.update({variable.name: variable for variable in operands})
    function = reader.function = Function("the assembly", None, reader.scope, parameters=list(operands))
    reader.read()
    if reader.depth:
        raise Error("a '{' is never closed")
    return function


class _Reader:
    def __init__(self, text: str, file: str, sources: Mapping[int, Place]) -> None:
        text = re.sub(r"\r\n?", "\n", text)
        self.text = _COMMENT.sub(lambda match: match["kept"] or " " + "\n" * match[0].count("\n"), text)
        self.file, self.sources, self.line = file, sources, 1
        self.files = {int(number): name for number, name in _FILE.findall(self.text)}
        self.functions: dict[str, Function] = {}
        self.function: Function | None = None
        self.scope, self.depth = Scope(), 0
        self.source: Place | None = None
        self._callers: dict[tuple[str, ...], Place | None] = {}
        self._assembly_starts = 0

    @property
    def place(self) -> Place | None:
        return Place(self.file, self.line) if self.file else None

    def read(self) -> None:
        counted = 0
        for item in _ITEM.finditer(self.text):
            kind = str(item.lastgroup)
            self.line += self.text.count("\n", counted, item.start(kind))
            counted = item.start(kind)
            try:
                if kind not in ("passed", "end"):
                    getattr(self, f"_{kind}")(item)
            except Error as error:
                raise Error(error.cause, self.place) from None

    def _other(self, item: re.Match[str]) -> None:
        raise Error(f"expected an instruction or a directive that ends in ';', not {excerpt(item['other'])}")

    def _body(self, what: str) -> list[Instruction | Label]:
        if not self.function:
            raise Error(f"{excerpt(what)} is outside any function: this is not PTX")
        return self.function.body

    def _instruction(self, item: re.Match[str]) -> None:
        body, guard = self._body(item["instruction"]), Not(item["guard"]) if item["not"] else item["guard"]
        operands, source = read_operands(item["operands"]), self.source or self.sources.get(self.line)
        body.append(Instruction(item["opcode"], operands, guard, self.scope, self.place, source))

    def _label(self, item: re.Match[str]) -> None:
        self._body(item["label"]).append(label := Label())
        self._define(item["label"], label)

    def _targets(self, item: re.Match[str]) -> None:
        label = next(reversed(self._body(".branchtargets")), None)
        if not isinstance(label, Label):
            raise Error(".branchtargets needs a label before it")
        label.targets = tuple(name.strip() for name in item["targets"].split(","))

    def _define(self, name: str, meaning: Variable | Label) -> None:
        if self.scope.names.setdefault(name, meaning) is not meaning:
            raise Error(f"{name} is defined twice")

    def _brace(self, item: re.Match[str]) -> None:
        self._body(item["brace"])
        if item["brace"] == "{":
            self._enter()
        elif not self.scope.outer:
            raise Error("this '}' closes nothing")
        else:
            self.scope, self.depth = self.scope.outer, self.depth - 1
            if not self.depth and self.file:
                self.function = None

    def _enter(self) -> None:
        self.scope, self.depth = Scope(self.scope), self.depth + 1
        if self.depth > DEEPEST_SCOPE:
            raise Error(f"braces are nested over {DEEPEST_SCOPE} deep, the limit")

    def _marker(self, item: re.Match[str]) -> None:
        self._assembly_starts = self.line if item["marker"] == "begin" else 0

    def _location(self, item: re.Match[str]) -> None:
        """Like an op's source, it is the line of the outermost call."""
        match = _LOCATION.match(item["location"])
        if not match:
            raise Error(".loc needs the numbers of a file, a line and a column")
        # LLVM numbers the later lines of inline assembly as if they were lines of the Python.
        if 0 < self._assembly_starts < self.line - 1:
            return
        own, caller = match.groups()[:3], match.groups()[3:]
        file, line, column = map(int, caller if caller[0] else own)
        source = Place(self.files[file], line, column) if line and file in self.files else None
        if named := _CALLER.findall(item["location"]):
            name, line_, column_ = named[-1]
            whole = next((path for path in self.files.values() if path.endswith(f"/{name}")), name)
            source = Place(whole, int(line_), int(column_ or 0))
        self.source = self._callers[own] = self._callers.get(caller) or source or self.source

    def _function(self, item: re.Match[str]) -> None:
        header = _HEADER.fullmatch(item["function"])
        if not header or self.function:
            raise Error(f"cannot read the start of a function: {excerpt(item['function'])}")
        if item["function"].endswith(";"):
            return
        kind, results, name, parameters, directives = header.groups("")
        self._enter()
        function = self.function = self.functions[name] = Function(
            name, self.place, self.scope, kind == "entry"
        )
        function.results, function.parameters = (
            [variable for each in group.split(",") if each.strip() for variable in self._declare(each)]
            for group in (results, parameters)
        )
        for directive, numbers in re.findall(r"\.(\w+)([^.]*)", directives):
            function.directives[directive] = [int(number) for number in re.findall(_NUMBER, numbers)]
        self.source = None

    def _declaration(self, item: re.Match[str]) -> None:
        self._declare(item["declaration"])

    def _declare(self, text: str) -> list[Variable]:
        parts = _DECLARATION.fullmatch(text)
        words = re.findall(r"\w+", parts[1]) if parts else []
        space = next((word for word in words if word in _SPACES), None)
        type_ = next(filter(None, map(_TYPE.fullmatch, words)), None)
        names = [_DECLARED.fullmatch(each) for each in parts[2].split(",")] if parts else []
        if not (parts and space and type_ and all(names)) or {"v2", "v4"} & set(words):
            raise Error(f"cannot read the directive {excerpt(text)}")
        width, declared = int(type_[1] or 1) * (2 if type_[2] else 1), []
        alignment = max(1, width // 8, *(int(word) for word in words if word.isdigit()))
        for name, family, is_array, count in (match.groups() for match in names if match):
            variable = Variable(name, space, width, int(family or count or not is_array), alignment)
            if parts[3]:
                _initialise(variable, parts[3])
            if width > 128 or (variable.size > MOST_VARIABLE_BYTES and not family):
                raise Error(f"{name} is too large: a variable has at most {MOST_VARIABLE_BYTES:,} bytes")
            if family:
                self.scope.families[name] = variable
            else:
                self._define(name, variable)
                declared.append(variable)
        return declared


def _initialise(variable: Variable, text: str) -> None:
    given, size = read_operands(text), variable.width // 8
    members = given[0].members if given and isinstance(given[0], Vector) else given
    numbers = [each.bits if isinstance(each, FloatBits) else each for each in members]
    variable.count = variable.count or len(numbers)
    if len(numbers) > variable.count or not all(isinstance(number, int) for number in numbers):
        raise Error(f"{variable.name} can only start as {variable.count} integer(s) or hexadecimal float(s)")
    variable.initial = b"".join((number % 256**size).to_bytes(size, "little") for number in numbers)
