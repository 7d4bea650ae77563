"""The front end's scripts and styles, joined so that a widget or a page needs to fetch nothing."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

FRONT = Path(__file__).resolve().with_name("front")
STEPPER_STYLES = ("layout", "listing", "stepper", "panels", "histogram", "schedule")
HEAT_STYLES = ("layout", "listing", "heat")
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "(.+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function\*?|class|const) (\w+))", re.MULTILINE)


@cache
def script(entry: str) -> str:
    """One ES module: the entry, after each module that it imports, in a scope of its own."""
    names: dict[Path, str] = {}
    scopes: list[str] = []

    def linked(path: Path) -> str:
        def bind(found: re.Match[str]) -> str:
            return f"const {found[1]} = {included((path.parent / found[2]).resolve())};"

        return _IMPORT.sub(bind, path.read_text("utf-8"))

    def included(path: Path) -> str:
        if path not in names:
            names[path] = "$" + "_".join(path.relative_to(FRONT).with_suffix("").parts)
            text = linked(path)
            exports = ", ".join(name for _, name in _EXPORT.findall(text))
            body = _EXPORT.sub(r"\1", text)
            scopes.append(f"const {names[path]} = (() => {{\n{body}return {{ {exports} }};\n}})();\n")
        return names[path]

    main = linked(FRONT / entry)
    return "\n".join([*scopes, main])


@cache
def styles(*names: str) -> str:
    return "\n".join(
        (FRONT / "styles" / f"{name}.css").read_text("utf-8") for name in ("theme", "controls", *names)
    )


@cache
def palette() -> list[str]:
    """The categorical colours of the theme."""
    return re.findall(r"--c\d: (#\w+);", styles())


@cache
def shades() -> list[str]:
    """Those colours in each of the shades that the scripts give them, for more categories."""
    (listed,) = re.findall(r"WHITENESS = \[(.*)\]", (FRONT / "colours.js").read_text("utf-8"))

    def mixed(colour: str, whiteness: float) -> str:
        channels = bytes.fromhex(colour[1:])
        return "#" + bytes(round(c + whiteness * (255 - c if whiteness > 0 else c)) for c in channels).hex()

    return [mixed(colour, float(whiteness)) for whiteness in listed.split(",") for colour in palette()]
