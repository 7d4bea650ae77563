"""The one spelling of lists, arrays, dictionaries, symbols and names."""

from __future__ import annotations

import re
from collections.abc import Iterable

from workbench.ir import attributes
from workbench.tokens import BARE_ID

#: Triton renamed two dialects that clashed with MLIR's; inside they always have the new name.
_NEW_DIALECTS = {"amdgpu": "amdg", "nvgpu": "nvg"}
_OLD_DIALECTS = {new: old for old, new in _NEW_DIALECTS.items()}
_BARE_ID = re.compile(BARE_ID)


def renamed(name: str) -> str:
    dialect, dot, rest = name.partition(".")
    return _NEW_DIALECTS.get(dialect, dialect) + dot + rest


def old_name(name: str) -> str:
    dialect, dot, rest = name.partition(".")
    return _OLD_DIALECTS.get(dialect, dialect) + dot + rest


def joined(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def array_text(element: str, items: Iterable[object]) -> str:
    listed = joined(items)
    return f"array<{element}: {listed}>" if listed else f"array<{element}>"


def symbol_text(string: str) -> str:
    return f"@{string[1:-1]}" if _BARE_ID.fullmatch(string[1:-1]) else f"@{string}"


def dictionary_text(entries: Iterable[tuple[str, str]]) -> str:
    def entry(name: str, value: str) -> str:
        key = name if _BARE_ID.fullmatch(name) else attributes.quote(name)
        return key if value == attributes.UNIT else f"{key} = {value}"

    return f"{{{', '.join(entry(*pair) for pair in sorted(entries))}}}"


def results_text(results: Iterable[object]) -> str:
    spelt = list(map(str, results))
    return spelt[0] if len(spelt) == 1 and not spelt[0].startswith("(") else f"({joined(spelt)})"


def function_type_text(inputs: Iterable[object], results: Iterable[object]) -> str:
    return f"({joined(inputs)}) -> {results_text(results)}"
