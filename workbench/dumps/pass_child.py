"""Runs one of Triton's passes for each request, in a fork, because a pass may abort.

The wheel has no `triton-opt` and cannot parse a pipeline. It has a function to add each pass, with nameless
arguments. Calling each with telltale values shows which pass it adds, and which option each argument sets.
The script's argument is the folder that holds Triton.
"""

# ruff: noqa: E402 (the path must be set first)

import marshal
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

sys.path[:0] = [sys.argv[1], str(Path(__file__).parents[2])]

from triton._C import libtriton
from triton._C.libtriton import ir

from workbench.dumps.child import Job, explain, in_fork

_PARAMETER = re.compile(r", \w+: ([^,)]+)")
_PIPELINE = re.compile(r"(?:[\w.]+\()+([\w-]+)(?:\{(.*)\})?\)+")
_KINDS = {"bool": bool, "str": str, "int": int, "typing.SupportsInt": int}


class Adder(NamedTuple):
    """For each argument of `add`, its type and the option that it sets, if any shows."""

    add: Callable[..., None]
    arguments: list[tuple[type, str | None]]


def adding_functions(module: ModuleType, inside: bool = False) -> Iterator[Callable[..., None]]:
    for name, member in vars(module).items():
        if isinstance(member, ModuleType):
            yield from adding_functions(member, inside or name == "passes")
        elif inside and name.startswith("add_"):
            yield member


def added(add: Callable[..., None], values: list[Any], context: Any) -> tuple[Any, str, dict[str, str]]:
    """A pass manager with the pass in it, the pass's name, and its options."""
    manager = ir.pass_manager(context)
    add(manager, *values)
    found = _PIPELINE.fullmatch(manager.get_pipeline_str())
    name, options = found.groups("") if found else ("", "")
    return manager, name, dict(re.findall(r"([\w-]+)=(\S*)", options))


def probe(add: Callable[..., None], context: Any) -> tuple[str, Adder]:
    declared = _PARAMETER.findall((add.__doc__ or "").partition("->")[0])
    # Up to 3.5, one pass takes an object to leave its findings in.
    kinds = [_KINDS.get(text.split()[0]) or libtriton.nvidia.ClusterInfo for text in declared]
    plain = [kind() for kind in kinds]
    _, name, usual = added(add, plain, context)
    arguments = []
    for at, kind in enumerate(kinds):
        telltale = kind(7) if kind in _KINDS.values() else kind()
        options = added(add, [*plain[:at], telltale, *plain[at + 1 :]], context)[2]
        arguments.append((kind, next((key for key in options if options[key] != usual.get(key)), None)))
    return name, Adder(add, arguments)


def find(name: str, context: Any) -> Adder:
    probed = [probe(add, context) for add in adding_functions(libtriton)]
    adders = dict(sorted(probed, key=lambda pair: len(pair[1].arguments)))
    if name not in adders:
        close = get_close_matches(name, adders, n=1)
        hint = f"did you mean '{close[0]}'?" if close else f"it has {', '.join(sorted(filter(None, adders)))}"
        raise LookupError(f"has no pass '{name}': {hint}")
    return adders[name]


def value_of(kind: type, text: str, option: str) -> Any:
    if kind is bool and text.lower() in ("true", "false", "1", "0", ""):
        return text.lower() not in ("false", "0")
    if kind is str or (kind is int and re.fullmatch(r"-?\d{1,9}", text)):
        return kind(text)
    raise LookupError(f"takes {'true or false' if kind is bool else 'a number'} for '{option}', not '{text}'")


def manager_for(job: Job, context: Any) -> Any:
    name, given = job["name"], job["options"]
    adder, settings = find(name, context), job["defaults"] | given
    values = [
        value_of(kind, settings[option], option) if option and option in settings else kind()
        for kind, option in adder.arguments
    ]
    manager, _, options = added(adder.add, values, context)
    for option in given.keys() - {option for _, option in adder.arguments}:
        if option not in options:
            raise LookupError(
                f"has no option '{option}' for '{name}' (its options: {', '.join(options) or 'none'})"
            )
        if given[option] != options[option]:
            raise LookupError(f"can run '{name}' only with {option}={options[option]}")
    return manager


def run_pass(job: Job, folder: Path) -> None:
    """Leaves `pipeline` once the pass is found, `parsed` once the module is read, and then `result`."""
    os.environ.pop("TRITON_REPRODUCER_PATH", None)
    os.chdir(folder)
    context = ir.context()
    for library in (ir, libtriton.nvidia, libtriton.amd):
        library.load_dialects(context)
    try:
        manager = manager_for(job, context)
        Path("pipeline").write_text(manager.get_pipeline_str())
        Path("input.mlir").write_text(job["text"], "utf-8")
        module = ir.parse_mlir_module("input.mlir", context)
        Path("parsed").write_text(str(module), "utf-8")
        manager.run(module, *[job["name"]] * len(_PARAMETER.findall(manager.run.__doc__)[1:]))
        Path("result").write_text(str(module), "utf-8")
    except Exception as error:
        Path("error").write_text(str(error) if type(error) is LookupError else explain(error), "utf-8")


def main() -> None:
    requests, answers = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115 (until the process ends)
    os.dup2(2, 1)  # some passes print
    while requests.peek(1):
        [job] = marshal.load(requests)
        with tempfile.TemporaryDirectory(prefix="workbench-") as scratch:
            in_fork(partial(run_pass, job, Path(scratch)), Path(scratch), job["timeout"])
            files = {path.name: path.read_text("utf-8", "replace") for path in Path(scratch).iterdir()}
        marshal.dump((marshal.dumps(files), ""), answers)
        answers.flush()


if __name__ == "__main__":
    main()
