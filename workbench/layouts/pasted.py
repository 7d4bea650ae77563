"""Reads what people paste: an attribute or a whole type, perhaps after the aliases that it uses."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

from workbench.aliases import DEFINITION
from workbench.brackets import closing_bracket
from workbench.errors import Error
from workbench.layouts.encodings import Encoding, Sizes
from workbench.layouts.gf2 import is_power_of_two
from workbench.layouts.parsing import Aliases, parse_encoding
from workbench.tokens import LOOSE_STRING, SUFFIX_ID

_NOT_IR = re.compile(rf"({LOOSE_STRING})|//.*|[\ufeff\u200b]|```\w+(?=\s)|`")
_LOST_HASH = re.compile(r"\A\s*(?=ttn?g\.(?!memdesc)\w+<)")
_BARE = re.compile(r"#\w+\.\w+<[^/\n]*>")
_DEFINITION = re.compile(rf"^[ \t]*(?=#){DEFINITION}\s*(?:(#{SUFFIX_ID})[ \t]*(?=(<)?)|.*)", re.MULTILINE)
_SHAPED = re.compile(r"(?:\btensor|memdesc)\s*(<)\s*((?:\d+\s*x\s*)*)(!tt\.ptr<[^<>]*>|[\w!.]+)\s*,?\s*")
_DYNAMIC = re.compile(r"<[\dx]*\?")
_ENCODING = re.compile(rf"#{SUFFIX_ID}\s*")
_ALLOCATION = re.compile(r",\s*(\d+(?:x\d+)*)\s*>$")
_SHAPE = re.compile(r"[(\[]?\s*\d{1,19}(\s*[x,\u00d7]\s*\d{1,19})*\s*,?\s*[)\]]?", re.IGNORECASE)


class Pasted(NamedTuple):
    """An encoding, with what its type says if it came in one. A view of memory has its allocation's shape."""

    encoding: Encoding
    shape: Sizes | None = None
    element: str | None = None
    is_memory: bool = False


def read_pasted(text: str, aliases: Aliases | None = None) -> Pasted:
    """The type or attribute after the alias definitions in `text`; with none, the last encoding defined."""
    if _BARE.fullmatch(text):
        return Pasted(parse_encoding(text, aliases))
    defined, rest = _definitions(_LOST_HASH.sub("#", _NOT_IR.sub(r"\1", text)))
    known = {**(aliases or {}), **defined}
    if not rest and defined:
        with_bodies = [name for name, definition in defined.items() if "<" in definition]
        rest = (with_bodies or list(defined))[-1]
    shaped = _SHAPED.search(rest)
    if _DYNAMIC.search(rest):
        raise Error("a layout needs every size, but one in this type is not known before it runs ('?')")
    if shaped is None:
        return Pasted(parse_encoding(rest.rstrip(","), known))

    whole = rest[: closing_bracket(rest, shaped.start(1))]
    name = _ENCODING.match(whole, shaped.end())
    if name is None:
        raise Error(f"{whole[shaped.start() :][:80]} has no encoding, so it has no layout yet")
    end = closing_bracket(whole, name.end()) if whole.startswith("<", name.end()) else name.end()
    allocation = _ALLOCATION.search(whole, end)
    shape = read_shape(shaped[2].strip().removesuffix("x")) if shaped[2] else ()
    whole_shape = read_shape(allocation[1])[-len(shape) :] if allocation else shape
    if all(map(is_power_of_two, whole_shape)):  # or else it counts the stages of a pipeline
        shape = whole_shape
    encoding = parse_encoding(whole[name.start() : end], known)
    return Pasted(encoding, shape, shaped[3], shaped[0].startswith("memdesc"))


def read_shape(shape: str | int | Sequence[int], what: str = "shape") -> Sizes:
    """From `(64, 32)`, `"64x32"` or `64`."""
    if isinstance(shape, str):
        if not _SHAPE.fullmatch(shape.strip()):
            raise Error(f"cannot read the {what} {shape!r}: write it like 64x32 or 64,32")
        return tuple(map(int, re.findall(r"\d+", shape)))
    return whole_numbers(shape, f"the {what}")


def whole_numbers(numbers: int | Sequence[int], what: str) -> Sizes:
    try:
        return tuple(map(operator.index, numbers if hasattr(numbers, "__iter__") else [numbers]))
    except TypeError:
        raise Error(f"{what} is made of whole numbers, such as (64, 32), not {numbers!r}") from None


def _definitions(text: str) -> tuple[dict[str, str], str]:
    """The attributes that `#name = ...` lines define, and the text around those lines."""
    defined, rest, at = {}, [], 0
    while line := _DEFINITION.search(text, at):
        rest.append(text[at : line.start()])
        at = closing_bracket(text, line.end()) if line[3] else line.end()
        if line[2]:
            defined[line[1]] = text[line.start(2) : at]
    return defined, "".join([*rest, text[at:]]).strip()
