"""The vocabulary of the op table: kinds of types, rules that derive one type from another, and attributes."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from workbench.ir import attributes, types
from workbench.ir.text.scanner import token
from workbench.ir.text.terms import TermReader
from workbench.ir.text.texts import array_text, joined, symbol_text
from workbench.ir.types import MemDescType, PointerType, ScalarType, TensorDescType, TensorType, Type


class TypeKind(NamedTuple):
    description: str
    admits: Callable[[Type], bool]
    #: Where the kind has one type name, Triton may leave it out: `<f32>` for `!tt.ptr<f32>`.
    implied_name: str = ""


def _element(type_: Type) -> Type:
    if type_.text.startswith("vector<"):
        return types.named(type_.text[:-1].rpartition("x")[2])
    return type_.element if isinstance(type_, TensorType) else type_


def _is_int(type_: Type) -> bool:
    return isinstance(type_, ScalarType) and type_.text.startswith("i")


def _is_float(type_: Type) -> bool:
    return isinstance(type_, ScalarType) and type_.is_float


def _is_value(type_: Type) -> bool:
    return isinstance(_element(type_), ScalarType | PointerType)


def _tensor_of(admits: Callable[[Type], bool]) -> Callable[[Type], bool]:
    return lambda type_: isinstance(type_, TensorType) and admits(type_.element)


TYPE_KINDS = {
    "any": TypeKind("any type", lambda _: True),
    "int": TypeKind("an integer", _is_int),
    "ints": TypeKind("an integer or a tensor of integers", lambda t: _is_int(_element(t))),
    "floats": TypeKind("a float or a tensor of floats", lambda t: _is_float(_element(t))),
    "numbers": TypeKind("a number or a tensor of numbers", lambda t: isinstance(_element(t), ScalarType)),
    "bools": TypeKind("i1 or a tensor of i1", lambda t: _element(t) is types.I1),
    "i64s": TypeKind("i64 or a tensor of i64", lambda t: _element(t) is types.I64),
    "pointers": TypeKind("a pointer or a tensor of pointers", lambda t: isinstance(_element(t), PointerType)),
    "values": TypeKind("a number, a pointer or a tensor of them", _is_value),
    "scalar": TypeKind("a number or a pointer", lambda t: isinstance(t, ScalarType | PointerType)),
    "tensor": TypeKind("a tensor of numbers or pointers", _tensor_of(_is_value)),
    "int_tensor": TypeKind("a tensor of integers", _tensor_of(_is_int)),
    "float_tensor": TypeKind("a tensor of floats", _tensor_of(_is_float)),
    "number_tensor": TypeKind("a tensor of numbers", _tensor_of(lambda t: isinstance(t, ScalarType))),
    "pointer_tensor": TypeKind("a tensor of pointers", _tensor_of(lambda t: isinstance(t, PointerType))),
    "shaped": TypeKind("a tensor or a memory descriptor", lambda t: isinstance(t, TensorType | MemDescType)),
    "pointer": TypeKind("a pointer", lambda t: isinstance(t, PointerType), "!tt.ptr"),
    "block_pointer": TypeKind(
        "a pointer to a tensor",
        lambda t: isinstance(t, PointerType) and isinstance(t.pointee, TensorType),
        "!tt.ptr",
    ),
    "memdesc": TypeKind("a memory descriptor", lambda t: isinstance(t, MemDescType), "!ttg.memdesc"),
    "desc": TypeKind(
        "a tensor descriptor",
        lambda t: isinstance(t, TensorDescType) or t.text.startswith("!ttng.tensordesc"),
        "!tt.tensordesc",
    ),
    "aref": TypeKind("an asynchronous reference", lambda t: t.text.startswith("!nvws.aref"), "!nvws.aref"),
}

FIXED_TYPES = {
    **{name: types.named(name) for name in ("i1", "i16", "i32", "i64", "i128")},
    "token": types.TOKEN,
    "tmem_pointer": types.named("!llvm.ptr<6>"),
}


def _each(type_: Type, element: Type) -> Type:
    if type_.text.startswith("vector<"):
        return types.named(f"{type_.text.rpartition('x')[0]}x{element}>")
    return type_.with_element(element) if isinstance(type_, TensorType) else element


def _loaded(type_: Type) -> Type:
    element = _element(type_)
    return _each(type_, element.pointee) if isinstance(element, PointerType) else type_


TYPE_RULES: dict[str, Callable[[Type], Type]] = {
    "same": lambda type_: type_,
    "element": _element,
    "loaded": _loaded,
    "bools": lambda type_: _each(type_, types.I1),
    "i32s": lambda type_: _each(type_, types.I32),
    "mask_for": lambda type_: _each(_loaded(type_), types.I1),
}


class AttributeKind:
    """Any attribute. A subclass narrows it, and says how it looks outside a dictionary."""

    #: A pattern for how it starts there, if that is needed to tell whether it was written.
    start = ""

    def __init__(self, description: str = "an attribute", pattern: str = ".*") -> None:
        self.description = description
        self.pattern = pattern

    def admits(self, text: str) -> bool:
        return re.fullmatch(self.pattern, text) is not None

    def read(self, reader: TermReader) -> str:
        return reader.attribute()

    def write(self, text: str) -> str:
        return text

    def default(self, written: str) -> str:
        return self.read(TermReader(written))


class _Unit(AttributeKind):
    def read(self, reader: TermReader) -> str:
        return attributes.UNIT

    def write(self, text: str) -> str:
        return ""


class _String(AttributeKind):
    def read(self, reader: TermReader) -> str:
        return reader.string()


class _Symbol(AttributeKind):
    def read(self, reader: TermReader) -> str:
        return symbol_text(reader.symbol())


class _Integer(AttributeKind):
    DIGITS = token(r"(-?[0-9]{1,18})\b")

    def __init__(self, type_: str) -> None:
        super().__init__(f"an integer of type {type_}", rf"-?\d+ : {type_}")
        self.type = type_

    def read(self, reader: TermReader) -> str:
        return f"{int(reader.need(self.DIGITS, 'an integer')[1])} : {self.type}"

    def write(self, text: str) -> str:
        return text.partition(" ")[0]

    def admits(self, text: str) -> bool:
        half = 1 << int(self.type[1:]) - 1
        return super().admits(text) and -half <= attributes.decode(text) < half


class _Integers(AttributeKind):
    def __init__(self, type_: str) -> None:
        super().__init__(f"an array of {type_}", rf"array<{type_}(: .*)?>")
        self.item = _Integer(type_)

    def read(self, reader: TermReader) -> str:
        reader.expect("[")
        items = []
        more = not reader.accept("]")
        while more:
            items.append(self.item.write(self.item.read(reader)))
            more = reader.more("]")
        return array_text(self.item.type, items)

    def write(self, text: str) -> str:
        return f"[{joined(attributes.decode(text))}]"


class _Flags(AttributeKind):
    """`<nsw, nuw>` after a keyword stands for `#arith.overflow<nsw, nuw>`."""

    def __init__(self, name: str, flags: str) -> None:
        flag = f"(?:{flags.replace(' ', '|')})"
        self.listed = rf"<\s*{flag}(?:\s*,\s*{flag})*\s*>"
        super().__init__(f"flags among {flags.replace(' ', ', ')}", re.escape(name) + self.listed)
        self.name = name

    def read(self, reader: TermReader) -> str:
        return self.name + reader.need(token(self.listed), self.description)[0].rstrip()

    def write(self, text: str) -> str:
        return text.removeprefix(self.name)


class Enum(AttributeKind):
    """Keywords that stand for integers, counted from `first` unless one says `=number`."""

    WORD = token(r'"?(\w+)"?')

    def __init__(self, words: str, first: int = 0, type_: str = "i32") -> None:
        cases = (word.partition("=") for word in words.split())
        self.texts = {word: f"{value or at} : {type_}" for at, (word, _, value) in enumerate(cases, first)}
        self.words = {text: word for word, text in self.texts.items()}
        self.start = rf'(?="?(?:{"|".join(self.texts)})\b)'
        super().__init__(f"one of {joined(self.texts)}")

    def admits(self, text: str) -> bool:
        return text in self.words

    def read(self, reader: TermReader) -> str:
        word = self.WORD.match(reader.text, reader.pos)
        if not word or word[1] not in self.texts:
            reader.fail(self.description)
        reader.pos = word.end()
        return self.texts[word[1]]

    def write(self, text: str) -> str:
        return self.words[text]


class _Bits(Enum):
    """Keywords joined by `|`, each of which stands for some bits."""

    def admits(self, text: str) -> bool:
        return ATTRIBUTE_KINDS["i32"].admits(text) and 0 <= attributes.decode(text) <= self.all_bits

    @property
    def all_bits(self) -> int:
        return max(map(attributes.decode, self.words))

    def read(self, reader: TermReader) -> str:
        bits = attributes.decode(super().read(reader))
        while reader.accept("|"):
            bits |= attributes.decode(super().read(reader))
        return attributes.encode(bits)

    def write(self, text: str) -> str:
        bits = attributes.decode(text)
        single = (attributes.encode(1 << bit) for bit in range(bits.bit_length()) if bits >> bit & 1)
        return self.words.get(text) or "|".join(self.words[each] for each in single)


ATTRIBUTE_KINDS: dict[str, AttributeKind] = {
    "any": AttributeKind(),
    "bool": AttributeKind("true or false", "true|false"),
    "array": AttributeKind("an array", r"\[.*\]"),
    "dictionaries": AttributeKind("an array of dictionaries", r"\[(\{.*\})?\]"),
    "function_type": AttributeKind("a function type", r"\(.*"),
    "unit": _Unit("a name with no value", attributes.UNIT),
    "string": _String("a string", '".*"'),
    "symbol": _Symbol("a name that starts with '@'", "@.*"),
    "i32": _Integer("i32"),
    "i32s": _Integers("i32"),
    "i64s": _Integers("i64"),
    "overflow": _Flags("#arith.overflow", "none nsw nuw"),
    "fastmath": _Flags("#arith.fastmath", "none reassoc nnan ninf nsz arcp contract afn fast"),
    "cmpi": Enum("eq ne slt sle sgt sge ult ule ugt uge", type_="i64"),
    "cmpf": Enum("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true", type_="i64"),
    "arith_rounding": Enum("to_nearest_even downward upward toward_zero to_nearest_away"),
    "axis": Enum("x y z"),
    "cache": Enum("none ca cg wb cs wt cv", 1),
    "evict": Enum("evict_normal evict_first evict_last", 1),
    "padding": Enum("zero nan", 1),
    "semantic": Enum("relaxed acquire release acq_rel", 1),
    "scope": Enum("gpu cta sys", 1),
    "rmw": Enum("and or xor add fadd max min umax umin exch", 1),
    "descriptor_reduce": Enum("add min max inc dec and or xor", 1),
    "rounding": Enum("rtz rtne"),
    "propagate_nan": Enum("none all=65535"),
    "precision": Enum("tf32 tf32x3 ieee bf16x3 bf16x6"),
    "scaled_element": Enum("e4m3 e5m2 e2m3 e3m2 e2m1 bf16 fp16"),
    "tmem_wait": Enum("load store"),
    "packed_arith": Enum("add sub mul fma min max"),
    "matrix_shape": Enum("m8n8 m16n16"),
    "fenced": _Bits("none local global_read global_write=4 tensor_read=8 tensor_write=16 all=31"),
}
