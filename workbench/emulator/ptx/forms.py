"""The table of instructions. A form is a name with the types and the modifiers that it takes."""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Callable
from enum import IntFlag
from functools import lru_cache
from typing import NamedTuple

from workbench.errors import Error

Meaning = Callable[..., None]
_TYPE = re.compile(r"pred|(?:[bsuf]|bf|tf)\d+(?:x\d+)?|u?e\dm\d(?:x\d)?")


class Effect(IntFlag):
    """What an instruction does besides writing its registers."""

    NONE = 0
    #: It needs other lanes, or the thread's own memory, but nothing outside can see it.
    PRIVATE = 1
    SHARED = 2
    #: In global memory.
    LOAD = 4
    STORE = 8
    ATOMIC = 16
    #: It tells other warps or an engine something, or learns something from them, for its whole warp.
    SIGNAL = 32
    #: The thread waits.
    WAIT = 64


#: An ordered load is both an atomic and a load.
WRITES = (Effect.STORE, Effect.ATOMIC)


class Form(NamedTuple):
    meaning: Meaning
    #: Patterns, which are compiled only if the name turns up.
    types: str
    modifiers: str
    operands: range
    effect: Effect
    #: How many of its first operands it writes.
    results: int
    #: Whether it reads those too.
    updates: bool
    #: Whether the meaning heeds a guard itself, so that no branch is needed.
    takes_mask: bool


class Opcode(NamedTuple):
    """For `atom.global.add.u32` the name is `atom`, and the modifiers are `global` and `add`."""

    text: str
    name: str
    types: tuple[str, ...]
    modifiers: frozenset[str]
    form: Form

    @property
    def type(self) -> str:
        return self.types[-1]

    @property
    def width(self) -> int:
        return width_of(self.types[-1])

    @property
    def access_bytes(self) -> int:
        """Of a load, a store or an atomic."""
        return self.width // 8 * int(self.which("v[248]", "v1")[1:])

    @property
    def is_signed(self) -> bool:
        return self.types[-1][0] == "s"

    def has(self, *modifiers: str) -> bool:
        return not self.modifiers.isdisjoint(modifiers)

    def which(self, pattern: str, default: str | None = None) -> str:
        """The modifier that matches. Unless there is a default, there must be one."""
        found = _matching(self.modifiers, pattern)
        if len(found) > 1 or (not found and default is None):
            raise Error(f"needs just one modifier of {pattern}")
        return found[0] if found else str(default)


@lru_cache(maxsize=4096)
def _matching(modifiers: frozenset[str], pattern: str) -> list[str]:
    return [each for each in modifiers if re.fullmatch(pattern, each)]


@lru_cache
def width_of(type_: str) -> int:
    """Of a register of this type. A float of six bits takes eight."""
    element, _, count = type_.partition("x")
    named = 1 if element == "pred" else 4 if element == "e2m1" else 8 if "m" in element else 0
    return (named or int(element.lstrip("bsuft"))) * int(count or 1)


_FORMS: dict[str, list[Form]] = defaultdict(list)


def means(
    names: str,
    types: str = "",
    modifiers: str = "",
    effect: Effect = Effect.NONE,
    *,
    results: int = 1,
    updates: bool = False,
    takes_mask: bool = False,
) -> Callable[[Meaning], Meaning]:
    """Make a function the meaning of some instructions. It takes an `Execution`, and then the operands.

    `types` is a pattern for the opcode's types, with spaces between; `modifiers` has one for each word.
    """

    def register(meaning: Meaning) -> Meaning:
        _, *parameters = inspect.signature(meaning).parameters.values()
        is_open = any(each.kind is each.VAR_POSITIONAL for each in parameters)
        fewest = sum(each.default is each.empty for each in parameters) - is_open
        patterns = types, "|".join(modifiers.split())
        counts = range(fewest, 1 + len(parameters) + 8 * is_open)
        for name in names.split():
            _FORMS[name].append(
                Form(meaning, *patterns, counts, effect, results, updates, takes_mask or not effect)
            )
        return meaning

    return register


@lru_cache(maxsize=4096)
def opcode_of(text: str) -> Opcode:
    words = text.split(".")
    cause = "is not a PTX instruction that workbench can run"
    for length in range(min(5, len(words)), 0, -1):
        name, rest = ".".join(words[:length]), words[length:]
        types = tuple(filter(_TYPE.fullmatch, rest))
        modifiers = frozenset(rest).difference(types)
        for form in _FORMS.get(name, ()):
            if re.fullmatch(form.types, " ".join(types)):
                unknown = [
                    each for each in sorted(modifiers) if not each or not re.fullmatch(form.modifiers, each)
                ]
                if not unknown:
                    return Opcode(text, name, types, modifiers, form)
                cause = f"has the modifier .{unknown[0]}, which workbench cannot run"
        if name in _FORMS:
            break
    raise Error(cause)
