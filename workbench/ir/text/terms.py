"""Reads types and attributes. Each comes out in one spelling, with its aliases expanded."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import TypeVar

from workbench import aliases
from workbench.errors import Error
from workbench.ir import attributes, types
from workbench.ir.text import literals
from workbench.ir.text.memo import Memo
from workbench.ir.text.scanner import MAX_NESTING, Scanner, token
from workbench.ir.text.texts import (
    array_text,
    dictionary_text,
    function_type_text,
    joined,
    renamed,
    symbol_text,
)
from workbench.ir.types import Type
from workbench.layouts import Encoding, parse_encoding
from workbench.tokens import BARE_ID, STRING, SUFFIX_ID

Result = TypeVar("Result")

#: Aliases that name each other can stand for more text than fits in memory.
MAX_GROWTH = 256
#: Types and attributes are read by recursion, unlike regions, arrays and locations.
MAX_TERM_NESTING = 100
ADDRESS_SPACES = {"descriptor": 0, "global": 1, "constant": 4}
TRITON_DIALECTS = frozenset({"tt", "ttg", "ttng", "tti", "amdg", "nvg", "nvws", "gluon", "proton"})
LAYOUT = r"#(?:ttg\.(?!shared_memory\b)\w+|ttng\.tensor_memory_\w+|gluon\.\w+)"

#: A quick guess at where a type ends, to look it up. It is remembered only if reading it ends there too.
_ANGLES = r"<(?:[^<>]++|<(?:[^<>]++|<(?:[^<>]++|<[^<>]*+>)*+>)*+>)*+>"
_WHOLE_TYPE = token(rf"(!?[\w.$-]*+(?:{_ANGLES}|(?!\s*<)))")
_WHOLE_DICTIONARY = token(r"(\{[^{}]*+\})")
_NAME = token(rf"(!{SUFFIX_ID}|{BARE_ID})")
_HASH_NAME = token(rf"(#{SUFFIX_ID})")
_SCALAR = re.compile(
    r"[su]?i[1-9][0-9]{0,3}|index|b?f16|t?f32|f64|f80|f128|f8E5M2(?:FNUZ)?|f8E4M3(?:FN|FNUZ|B11FNUZ)?"
    r"|f8E3M4|f8E8M0FNU|f6E2M3FN|f6E3M2FN|f4E2M1FN"
)
_OTHER_BUILTIN_TYPES = ("vector", "memref", "tuple", "complex")
_OTHER_BUILTIN_ATTRIBUTE = token(r"(affine_map|affine_set|strided|distinct\[\d+\]|loc)(?=[<(])")
_DIMENSIONS = token(r"(?:[0-9]{1,18}\s*x\s*)*+")
_ALLOC_SHAPE = token(r"[0-9]{1,18}(?:\s*x\s*[0-9]{1,18})*+")
_ADDRESS_SPACE = token(rf'([0-9]{{1,8}})|"?({"|".join(ADDRESS_SPACES)})"?')
_NUMBER = token(f"({literals.NUMBER})")
_ARRAY_ITEM = token(f"({literals.NUMBER}|true|false)")
_KEYWORD_VALUE = token(r"(true|false|unit)\b")
_DENSE = token(r"dense(?=\s*<)")
_ARRAY = token(r"array\s*<")
_STRING = token(f"({STRING})")
_PLAIN_STRING = re.compile(r'"[ !#-\[\]-~]*"')
_ESCAPED_STRING = re.compile(r'"(?:[^\\]|\\[0-9A-Fa-f]{2}|\\[\\"nt])*+')
_SYMBOL = token(rf"@(?:({BARE_ID})|({STRING}))")
_KEY = token(rf"({BARE_ID})|({STRING})")
_LAYOUT = re.compile(LAYOUT)
_WMMA_OF_ONE_WARP = re.compile(r"#ttg\.amd_wmma<\{(?![^>]*(?:rank|CGALayout))[^{}]*ctaLayout = \{\}")

_known_types: Memo[Type] = Memo()


class TermReader(Scanner):
    def __init__(self, text: str, file: str = "<string>", first_line: int = 1) -> None:
        super().__init__(text, file, first_line)
        self.attribute_aliases: dict[str, str] = {}
        self.type_aliases: dict[str, Type] = {}
        #: Whether it met a type or an attribute that only MLIR can check.
        self.unchecked = False
        self.types_read: dict[str, Type] = {}
        self._dictionaries: dict[str, dict[str, str]] = {}
        self._depth = 0
        #: Of the type whose encoding is being read.
        self._rank = 2
        self._allowance = MAX_GROWTH * len(text)

    def type(self, implied_name: str = "") -> Type:
        """With an `implied_name`, the type is written without it, as in `<f32>`."""
        whole = _WHOLE_TYPE.match(self.text, self.pos)
        if whole is None:
            return self._nested(lambda: self._type(implied_name))
        written = implied_name + whole[1]
        found = self.types_read.get(written) or _known_types.get(meaning := self.meaning(written))
        if found is None:
            found = self._nested(lambda: self._type(implied_name))
            if whole.end() != self.pos:
                return found
            if not self.unchecked:
                _known_types[meaning] = found
        self.pos = whole.end()
        self.types_read[written] = found
        return found

    def meaning(self, written: str) -> Hashable:
        """Equal for two pieces of text, in any files, if they are the same and so are their aliases."""
        if "#" not in written and "!" not in written:
            return written
        names = aliases.used_in(written)
        return written, *map(self.attribute_aliases.get, names), *map(self.type_aliases.get, names)

    def type_list(self) -> list[Type]:
        found = [self.type()]
        while self.accept(","):
            found.append(self.type())
        return found

    def parenthesised_types(self) -> list[Type]:
        self.expect("(")
        if self.accept(")"):
            return []
        found = [self.type()]
        while self.more(")"):
            found.append(self.type())
        return found

    def result_types(self) -> list[Type]:
        return self.parenthesised_types() if self.at("(") else [self.type()]

    def function_type(self) -> tuple[list[Type], list[Type]]:
        inputs = self.parenthesised_types()
        self.expect("->")
        return inputs, self.result_types()

    def dialect_type(self, name: str) -> Type:
        """The `<...>` of a type whose name has been read, or is implied."""
        if name not in _TRITON_TYPES:
            self.unchecked |= name[1:].partition(".")[0] not in TRITON_DIALECTS
            return types.named(name + self._opaque_body())
        self.expect("<")
        found = _TRITON_TYPES[name](self)
        self.expect(">")
        return found

    def attribute(self) -> str:
        return self._nested(self._attribute)

    def dictionary(self) -> dict[str, str]:
        whole = _WHOLE_DICTIONARY.match(self.text, self.pos)
        if whole and whole[1] in self._dictionaries:
            self.pos = whole.end()
            return dict(self._dictionaries[whole[1]])
        entries: dict[str, str] = {}
        self.expect("{")
        more = not self.accept("}")
        while more:
            key = self.need(_KEY, "the name of an attribute")
            name = key[1] or attributes.decode(self._string(key[2], key.start()))
            if name in entries or not name:
                raise self.error(f"the attribute '{name}' is given twice, or has no name", key.start())
            if name.startswith("amdgpu.use_"):
                name = renamed(name)
            entries[name] = self.attribute() if self.accept("=") else attributes.UNIT
            more = self.more("}")
        if whole and whole.end() == self.pos:
            self._dictionaries[whole[1]] = dict(entries)
        return entries

    def string(self) -> str:
        match = self.need(_STRING, "a string in quotes")
        return self._string(match[1], match.start())

    def symbol(self) -> str:
        """A name after `@`, as a string attribute."""
        match = self.need(_SYMBOL, "a name that starts with '@'")
        return f'"{match[1]}"' if match[1] else self._string(match[2], match.start())

    def expand(self, text: str, start: int) -> str:
        """Text whose structure we do not know, with the aliases in it expanded."""
        return aliases.replace_uses(text, lambda use: self._alias(use[0], start + use.start()))

    def check_depth(self, depth: int, start: int) -> None:
        if depth > MAX_TERM_NESTING:
            cause = f"the nesting of a type or an attribute is over the limit of {MAX_TERM_NESTING} levels"
            raise Error(cause, self.place(start))

    def _nested(self, read: Callable[[], Result]) -> Result:
        """Read one level further in. A cause found without a place gets that of the term."""
        start = self.pos
        self._depth += 1
        try:
            self.check_depth(self._depth, start)
            return read()
        except Error as error:
            if error.place and error.place.file == self.file:
                raise
            raise self.error(error.cause, start) from None
        finally:
            self._depth -= 1

    def _type(self, implied_name: str) -> Type:
        start = self.pos
        if implied_name:
            return self.dialect_type(implied_name)
        if self.at("("):
            return types.named(function_type_text(*self.function_type()))
        name = self.need(_NAME, "a type")[1]
        if name == "tensor":
            self.expect("<")
            found = self._tensor()
            self.expect(">")
            return found
        if name.startswith("!"):
            if "." in name or self.at("<"):
                return self.dialect_type("!" + renamed(name[1:]))
            self._alias(name, start)
            return self.type_aliases[name]
        if _SCALAR.fullmatch(name) or name == "none":
            return types.named(name)
        if name in _OTHER_BUILTIN_TYPES and self.at("<"):
            self.unchecked = True
            return types.named(name + self._opaque_body())
        self.pos = start
        self.fail("a type")

    def _shape(self) -> tuple[list[int], Type]:
        sizes = self.need(_DIMENSIONS, "a shape")[0].split("x")[:-1]
        start = self.pos
        if self.at(("?", "*")):
            raise self.error("a tensor of Triton's has a fixed shape", start)
        element = self.type()
        if isinstance(element, types.TensorType) or element.text.startswith(("(", "none")):
            raise self.error(f"{element} cannot be the element of a tensor", start)
        return [int(size) for size in sizes], element

    def _encoding(self, rank: int) -> Encoding:
        self._rank = rank
        return self._nested(lambda: parse_encoding(self._attribute()))

    def aliased_attribute(self, alias: str) -> str:
        """What an alias stands for. A WMMA may need the rank of the first tensor that has it."""
        if _WMMA_OF_ONE_WARP.match(self.text, self.pos):
            tensor_type = rf"tensor<((?:\d+x)+)[^,\n]*, (?:#ttg\.dot_op<[^#\n]*)?{re.escape(alias)}[>,}}]"
            found = re.compile(tensor_type).search(self.text, self.pos)
            self._rank = found[1].count("x") if found else 2
        return self.attribute()

    def _with_rank(self, encoding: str) -> str:
        """Triton prints nothing from which to tell the rank of a WMMA of one warp."""
        rank = max(2, self._rank + encoding.count("#ttg.slice"))
        return _WMMA_OF_ONE_WARP.sub(rf"\g<0>, rank = {rank}", encoding)

    def _tensor(self) -> types.TensorType:
        shape, element = self._shape()
        return types.tensor(shape, element, self._encoding(len(shape)) if self.accept(",") else None)

    def _pointer(self) -> Type:
        pointee = self.type()
        if not self.accept(","):
            return types.pointer(pointee)
        space = self.need(_ADDRESS_SPACE, "an address space")
        return types.pointer(pointee, int(space[1]) if space[1] else ADDRESS_SPACES[space[2]])

    def _memdesc(self) -> Type:
        shape, element = self._shape()
        if not shape:
            raise Error("a memory descriptor has at least one dimension")
        self.expect(",")
        encoding = self._encoding(len(shape))
        self.expect(",")
        space = self.attribute()
        more = self.accept(",")
        mutable = more and self.accept("mutable")
        whole = None
        if more and (not mutable or self.accept(",")):
            whole = [int(size) for size in self.need(_ALLOC_SHAPE, "'mutable' or a shape")[0].split("x")]
        return types.memdesc(shape, element, encoding, space, mutable, whole)

    def _tensordesc(self) -> Type:
        start = self.pos
        block = self._tensor() if self.text[start : start + 1].isdigit() else self.type()
        if not isinstance(block, types.TensorType):
            raise self.error(f"a descriptor describes a tensor, not {block}", start)
        return types.tensordesc(block)

    def _aref(self) -> Type:
        self.expect("[")
        buffers = self.type_list()
        self.expect("]")
        return types.named(f"!nvws.aref<[{joined(buffers)}]>")

    def _opaque_body(self) -> str:
        start = self.pos
        return self.expand(self.bracketed(), start) if self.at("<") else ""

    def _attribute(self) -> str:
        start = self.pos
        if number := self.take(_NUMBER):
            type_ = self.type() if self.accept(":") else types.F64 if "." in number[1] else types.I64
            value = literals.number(number[1], type_)
            return value if type_ is types.I1 else f"{value} : {type_}"
        if name := self.take(_HASH_NAME):
            return self._dialect_attribute(name[1], start)
        if keyword := self.take(_KEYWORD_VALUE):
            return keyword[1]
        if self.at('"'):
            return self.string()
        if self.take(_DENSE):
            body = self.bracketed()[1:-1]
            self.expect(":")
            type_ = self.type()
            self.unchecked |= not isinstance(type_, types.TensorType)
            return f"dense<{literals.dense(body, type_)}> : {type_}"
        if self.take(_ARRAY):
            return self._dense_array()
        return self._rare_attribute()

    def _rare_attribute(self) -> str:
        if self.at("["):
            return self._array()
        if self.at("{"):
            return dictionary_text(self.dictionary().items())
        if self.at("@"):
            path = [symbol_text(self.symbol())]
            while self.accept("::"):
                path.append(symbol_text(self.symbol()))
            return "::".join(path)
        if builtin := self.take(_OTHER_BUILTIN_ATTRIBUTE):
            self.unchecked = True
            return builtin[1] + self.expand(self.bracketed(), builtin.end())
        if not self.at("(") and not _NAME.match(self.text, self.pos):
            self.fail("the value of an attribute")
        return self.type().text

    def _array(self) -> str:
        pieces, depth = [], 0
        while True:
            while self.at("["):
                if depth == MAX_NESTING:
                    raise self.too_deep(self.pos)
                self.expect("[")
                pieces.append("[")
                depth += 1
            if pieces[-1] != "[" or not self.at("]"):
                item = self.attribute()
                pieces.append(item.removesuffix(" : i64") if item[0] in "-0123456789" else item)
            while not self.more("]"):
                pieces.append("]")
                depth -= 1
                if not depth:
                    return "".join(pieces)
            pieces.append(", ")

    def _dialect_attribute(self, name: str, start: int) -> str:
        if "." not in name and not self.at("<"):
            return self._alias(name, start)
        text = f"#{renamed(name[1:])}{self._opaque_body()}"
        if _LAYOUT.match(text):
            return str(parse_encoding(self._with_rank(text)))
        self.unchecked |= text[1:].partition(".")[0] not in TRITON_DIALECTS
        return text

    def _dense_array(self) -> str:
        element = self.type()
        if element.text not in ("i1", "i8", "i16", "i32", "i64", "f32", "f64"):
            raise Error(f"an array cannot hold {element}")
        items = []
        more = self.accept(":")
        if not more:
            self.expect(">")
        while more:
            items.append(literals.number(self.need(_ARRAY_ITEM, "a number")[1], element))
            more = self.more(">")
        return array_text(element.text, items)

    def _string(self, literal: str, start: int) -> str:
        if _PLAIN_STRING.fullmatch(literal):
            return literal
        valid = _ESCAPED_STRING.match(literal).end()  # type: ignore[union-attr]
        if valid < len(literal):
            raise self.error("a string has an unknown escape", start + valid)
        return attributes.quote(attributes.unquote(literal))

    def alias_text(self, name: str) -> str | None:
        type_ = self.type_aliases.get(name)
        return self.attribute_aliases.get(name) if type_ is None else type_.text

    def _alias(self, name: str, start: int) -> str:
        meaning = self.alias_text(name)
        if meaning is None:
            raise self.error(f"the alias {name} is not defined: copy the line '{name} = ...' too", start)
        return self.spend(meaning, start)

    def spend(self, meaning: str, start: int) -> str:
        """Count the text that an alias stands for against the limit."""
        self._allowance -= len(meaning)
        if self._allowance < 0:
            cause = f"the aliases expand to over the limit of {MAX_GROWTH} times the size of the text"
            raise Error(cause, self.place(start))
        return meaning


_TRITON_TYPES: dict[str, Callable[[TermReader], Type]] = {
    "!tt.ptr": TermReader._pointer,
    "!tt.tensordesc": TermReader._tensordesc,
    "!ttg.memdesc": TermReader._memdesc,
    "!nvws.aref": TermReader._aref,
}


@lru_cache(maxsize=4096)
def parse_type(text: str) -> Type:
    """The type that this text spells. It cannot use aliases."""
    reader = TermReader(text, "<type>")
    found = reader.type()
    if reader.pos < len(text):
        reader.fail("the end of the type")
    return found


@lru_cache(maxsize=4096)
def parse_attribute(text: str) -> str:
    """The one spelling of an attribute. It cannot use aliases."""
    reader = TermReader(text, "<attribute>")
    found = reader.attribute()
    if reader.pos < len(text):
        reader.fail("the end of the attribute")
    return found


@lru_cache(maxsize=256)
def parse_function_type(text: str) -> tuple[tuple[Type, ...], tuple[Type, ...]]:
    inputs, results = TermReader(text, "<type>").function_type()
    return tuple(inputs), tuple(results)


@lru_cache(maxsize=256)
def parse_dictionaries(text: str) -> tuple[Mapping[str, str], ...]:
    """An array of dictionaries, such as a function's `arg_attrs`."""
    reader = TermReader(text, "<attribute>")
    found = []
    reader.expect("[")
    more = not reader.accept("]")
    while more:
        found.append(MappingProxyType(reader.dictionary()))
        more = reader.more("]")
    return tuple(found)
