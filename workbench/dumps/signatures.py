"""A kernel's arguments, in any way that Triton's launcher, `ASTSource` and its AOT tool state them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

from workbench.arguments import expect
from workbench.brackets import split_outside_brackets
from workbench.errors import Error

Signature = Mapping[Any, Any] | Sequence[Any] | str
Constants = Mapping[Any, Any] | Sequence[Any]
Named = dict[str, Any]

#: Triton's options that a `triton.Config` lists among a kernel's constants.
_LAUNCH_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "waves_per_eu")
#: Signatures have their own names for types. These turn those of IR, NumPy and `triton.language` into them.
_RESPELLINGS = (
    (r"^(?:pointer|!tt\.ptr)<(\w+)>", r"*\1"),
    (r"\bf(?:loat)?(16|32|64)\b", r"fp\1"),
    (r"\bbfloat16\b", "bf16"),
    (r"\b(?:(i)nt|(u)int)(\d+)\b", r"\1\2\3"),
)
_TYPE = re.compile(
    r"(?:\*k?)?(?:[iu](?:1|8|16|32|64)|bf16|fp(?:16|32|64|8e\w+))(?::\d+)?|constexpr|\w+<.*>|nvTmaDesc"
)


def bind(
    kernel: Any, signature: Signature, constants: Constants | None, keywords: Named
) -> tuple[Named, Named, Named]:
    """A type or a value for every argument, and Triton's options. Defaults are constants, as at a launch."""
    expect(signature, Mapping | Sequence, "a signature such as {'x': '*fp32', 'n': 'i32'}")
    parameters = inspect.signature(kernel.fn).parameters
    names = list(parameters)
    fixed = [parameter.name for parameter in kernel.params if parameter.is_constexpr]

    given, options = constants_and_options(kernel, constants, keywords)

    if isinstance(signature, str):
        signature = [kind.strip() for kind in split_outside_brackets(signature, ",") if kind.strip()]
    varying = [name for name in names if name not in given and name not in fixed]
    stated = _by_name(signature, names, varying, "types")
    if unknown := [name for name in (*stated, *given) if name not in names]:
        raise Error(f"{kernel.__name__} has no argument {', '.join(unknown)}; it has {', '.join(names)}")
    given = {name: _number(kind) for name, kind in stated.items() if _number(kind) is not None} | given

    types = {
        name: _type(kind, name)
        for name, kind in stated.items()
        if kind != "constexpr" and name not in {*given, *fixed}
    }
    values = {name: given.get(name, parameters[name].default) for name in names if name not in types}
    if missing := [name for name, value in values.items() if value is inspect.Parameter.empty]:
        needs = ", ".join(f"{'a constant' if name in fixed else 'a type'} for {name}" for name in missing)
        raise Error(f"{kernel.__name__} needs {needs}")
    return types, {name: plain(value) for name, value in values.items()}, options


def constants_and_options(kernel: Any, constants: Constants | None, keywords: Named) -> tuple[Named, Named]:
    """Either may stand among the other, as at a launch or in a `triton.Config`."""
    expect(constants, Mapping | list | tuple | None, "constants such as {'BLOCK': 128}")
    names = kernel.arg_names
    fixed = [parameter.name for parameter in kernel.params if parameter.is_constexpr]
    options = dict(keywords)
    expect(options.get("options", {}), Mapping, "options such as {'num_warps': 8}")
    options |= options.pop("options", {})
    given = _by_name(constants or {}, names, fixed, "constants")
    given |= {name: options.pop(name) for name in names if name in options}
    options |= {name: given.pop(name) for name in _LAUNCH_OPTIONS if name in given and name not in names}

    return given, options


def _by_name(given: Constants, names: list[str], expected: list[str], what: str) -> Named:
    """From a mapping by name, position or `(position,)`; or from a list for all `names` or the `expected`."""
    if isinstance(given, Mapping):
        spellings = {key: name for index, name in enumerate(names) for key in (index, (index,))}
        return {spellings.get(key, str(key)): value for key, value in given.items()}
    chosen = names if len(given) == len(names) else expected
    if len(given) != len(chosen):
        raise Error(f"{len(given)} {what} were given for the arguments {', '.join(expected)}")
    return dict(zip(chosen, given, strict=True))


def _number(kind: object) -> object:
    """A number that stands in place of a type makes the argument a constant."""
    if isinstance(kind, str) and re.fullmatch(r"-?\d+(\.\d*)?", kind):
        return float(kind) if "." in kind else int(kind)
    return kind if isinstance(kind, Number) else None


def _type(kind: object, name: str) -> object:
    if isinstance(kind, tuple):
        return kind
    text = str(kind).strip()
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    if not _TYPE.fullmatch(text):
        raise Error(f"{kind!r:.60} is not a type for {name}: give one such as 'i32', '*fp16' or '*fp32:16'")
    return text


def plain(value: Any) -> Any:
    """Triton does not take NumPy's numbers for Python's."""
    return value.item() if isinstance(value, Number) and hasattr(value, "item") else value
