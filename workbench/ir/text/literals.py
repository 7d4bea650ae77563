"""Numbers and constant tensors, checked against their type and given one spelling."""

from __future__ import annotations

import re

from workbench.errors import Error
from workbench.ir.types import ScalarType, TensorType, Type

NUMBER = r"-?(?:0x[0-9A-Fa-f]{1,64}|[0-9]{1,400}(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)(?![0-9])"
_ELEMENT = re.compile(rf"{NUMBER}|true|false")
_HEX_BYTES = re.compile(r'"0x((?:[0-9A-Fa-f]{2})*+)"')


def number(text: str, type_: Type) -> str:
    if not isinstance(type_, ScalarType):
        raise Error(f"{text} is not a value of type {type_}")
    if text in ("true", "false"):
        if type_.bits != 1:
            raise Error(f"{text} is not a value of type {type_}")
        return text
    return _float(text, type_) if type_.is_float else _integer(text, type_)


def dense(body: str, type_: Type) -> str:
    """What stands inside `dense<...>`: one value for all elements, nested lists, or bytes in hexadecimal."""
    if not isinstance(type_, TensorType):
        return body
    body = body.strip()
    if _ELEMENT.fullmatch(body):
        return number(body, type_.element)
    if (raw := _HEX_BYTES.fullmatch(body)) and isinstance(type_.element, ScalarType):
        width = -(-type_.element.bits // 8)
        packed = -(-type_.size // 8) if type_.element.bits == 1 else width
        if len(raw[1]) // 2 not in (width, packed, width * type_.size):
            raise Error(f"{len(raw[1]) // 2} bytes do not fill a tensor of type {type_}")
        return body
    elements = [number(element, type_.element) for element in _ELEMENT.findall(body)]
    outline = "".join(_ELEMENT.sub("0", body).split())
    if len(elements) != type_.size or outline != _nested(["0"] * len(elements), type_.shape, ","):
        raise Error(f"the values in dense<...> do not have the shape of {type_}")
    return elements[0] if len(set(elements)) == 1 else _nested(elements, type_.shape, ", ")


def _nested(items: list[str], shape: tuple[int, ...], separator: str) -> str:
    if not items:
        return ""
    for size in reversed(shape):
        items = [f"[{separator.join(items[at : at + size])}]" for at in range(0, len(items), size)]
    return items[0]


def _integer(text: str, type_: ScalarType) -> str:
    if "." in text:
        raise Error(f"{text} is not an integer, as type {type_} needs")
    value, span = int(text, 16 if "x" in text else 10), 1 << type_.bits
    low = 0 if type_.text.startswith("u") else -span // 2
    high = span // 2 if type_.text.startswith(("s", "index")) else span
    if not low <= value < high:
        raise Error(f"{text} does not fit in type {type_}")
    if type_.text == "i1":
        return "true" if value else "false"
    return str(value - span if low and value >= span // 2 else value)


def _float(text: str, type_: ScalarType) -> str:
    if "x" in text:
        if text.startswith("-") or int(text, 16) >> type_.bits:
            raise Error(f"{text} is not a pattern of the {type_.bits} bits of type {type_}")
        return text
    if "." not in text:
        raise Error(f"a value of type {type_} needs a decimal point: write {text}.0")
    short = f"{float(text):.6e}"
    return short if "." in short and float(short) == float(text) else text
