"""Passes by name, and their options."""

from __future__ import annotations

import difflib
import importlib
import inspect
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any

from workbench.arguments import expect
from workbench.errors import Error, Note

if TYPE_CHECKING:
    from workbench.ir.graph import Graph
    from workbench.passes.step import Step

#: The module of each pass that we ship, imported when the pass is first named.
BUILT_IN = {
    "assign-layouts": "workbench.passes.layout.assign_layouts",
    "assign-latencies": "workbench.passes.pipelining.assign_latencies",
    "combine-select-and-if": "workbench.passes.cleanup.combine_select_and_if",
    "cse": "workbench.passes.cleanup.cse",
    "drop-layouts": "workbench.passes.layout.drop_layouts",
    "dce": "workbench.passes.cleanup.dce",
    "decompose-scaled": "workbench.passes.decompose.decompose_scaled",
    "fit-tensor-memory": "workbench.passes.layout.fit_tensor_memory",
    "fold-convert-layout": "workbench.passes.cleanup.fold_convert_layout",
    "multibuffer-accumulator": "workbench.passes.pipelining.multibuffer_accumulator",
    "pipeline": "workbench.passes.pipelining.pipeline",
    "lay-out-descriptors": "workbench.passes.layout.lay_out_descriptors",
    "resolve-auto-encodings": "workbench.passes.layout.resolve_auto_encodings",
    "rewrite-block-pointers": "workbench.passes.decompose.rewrite_block_pointers",
    "rewrite-descriptors": "workbench.passes.decompose.rewrite_descriptors",
    "skip-masks": "workbench.passes.cleanup.skip_masks",
    "update-async-wait-count": "workbench.passes.pipelining.update_async_wait_count",
    "allocate-shared-memory": "workbench.passes.memory.allocation.allocate_shared_memory",
    "insert-proxy-fences": "workbench.passes.memory.insert_proxy_fences",
    "insert-barriers": "workbench.passes.memory.insert_barriers",
    "lower-mma": "workbench.passes.decompose.lower_mma",
    "lower-to-llvm": "workbench.passes.lowering.lower_to_llvm",
    "choose-lowerings": "workbench.passes.memory.choose_lowerings",
    "keep-histogram-bins": "workbench.passes.memory.keep_histogram_bins",
}


@dataclass(frozen=True)
class Pass:
    """A generator function of a graph. Its other parameters, with their defaults, are its options."""

    name: str
    function: Callable[..., Iterator[Step]]
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(self, graph: Graph, **options: Any) -> Generator[Step, None, Any]:
        """Its steps, so that one pass can `yield from` another."""
        return self.function(graph, **(self.options | options))  # type: ignore[return-value]

    @property
    def defaults(self) -> dict[str, Any]:
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        return {parameter.name: parameter.default for parameter in parameters}

    @property
    def spelt_options(self) -> str:
        """The options that are set, as MLIR writes them between braces."""
        given = {name: getattr(value, "name", value) for name, value in self.options.items()}
        return " ".join(
            f"{name.replace('_', '-')}={value}"
            for name, value in given.items()
            if isinstance(value, str | int | float) and value != ""
        )

    def with_options(self, **options: Any) -> Pass:
        """The same pass with options set. Text is converted to the type of the option's default."""
        defaults = self.defaults
        chosen = dict(self.options)
        for spelt, value in options.items():
            key = spelt.replace("-", "_")
            if key not in defaults:
                known = ", ".join(name.replace("_", "-") for name in defaults) or "none"
                raise Error(f"pass '{self.name}' has no option '{spelt}' (its options: {known})")
            chosen[key] = self._convert(spelt, value, defaults[key]) if isinstance(value, str) else value
        return replace(self, options=chosen)

    def _convert(self, option: str, text: str, default: object) -> object:
        if isinstance(default, bool):
            if text.lower() not in ("true", "false", "1", "0", ""):
                raise Error(f"option '{option}' of '{self.name}' is true or false, not '{text}'")
            return text.lower() not in ("false", "0")
        if isinstance(default, int | float):
            try:
                return type(default)(text)
            except ValueError:
                raise Error(f"option '{option}' of '{self.name}' is a number, not '{text}'") from None
        return text


PassLike = Pass | str
#: Before the name of a pass of the installed Triton.
TRITON = "triton:"
_OPTION = re.compile(r"""([^\s,="'{}]+)(?:\s*=\s*["']?([^\s,"'{}]*))?""")
_PIECE = re.compile(r"[^\s,{]+(?:\s*\{[^}]*\}?)?")
_registered: dict[str, Pass] = {}


def compiler_pass(function: Callable[..., Iterator[Step]]) -> Pass:
    """Make a generator a pass, named after it with dashes. Defining it again replaces it."""
    expect(function, FunctionType, "a generator function under @wb.compiler_pass, with no arguments to that")
    name = function.__name__.replace("_", "-")
    if not inspect.isgeneratorfunction(function):
        raise Error(f"pass '{name}' must be a generator: yield a Step for each decision")
    if name in BUILT_IN and function.__module__ != BUILT_IN[name]:
        raise Error(f"'{name}' is one of workbench's own passes: give yours another name")
    _registered[name] = Pass(name, function)
    return _registered[name]


def pass_names() -> list[str]:
    return sorted({*BUILT_IN, *_registered})


def find_passes(wanted: PassLike) -> list[Pass]:
    """The passes of a list such as `cse, dce` or `cse name=a=1,b=2 name{a=1 b=2}`."""
    if not isinstance(wanted, str):
        return [find_pass(wanted)]
    pipeline = re.fullmatch(r"\s*builtin\.module\((.*)\)\s*", wanted, re.DOTALL)
    text = re.sub(r"\s*=\s*", "=", pipeline[1] if pipeline else wanted)
    specs: list[str] = []
    for piece in _PIECE.findall(text):
        key = piece.partition("=")[0].strip("\"'").replace("-", "_")
        is_option = key.isidentifier() and key.lstrip("_").replace("_", "-") not in pass_names()
        if specs and is_option and ("=" in piece or key in find_pass(specs[-1]).defaults):
            specs[-1] += f" {piece}"
        else:
            specs.append(piece)
    return list(map(find_pass, specs or [wanted]))


def split_options(wanted: str) -> tuple[str, dict[str, str]]:
    name, *options = re.split(r"[={\s]+", wanted.strip(), maxsplit=1)
    return name, dict(_OPTION.findall("".join(options)))


def find_pass(wanted: PassLike) -> Pass:
    """The pass that `name` or `name=option=value,option=value` asks for; MLIR's `name{...}` does too."""
    if isinstance(wanted, Pass):
        return wanted
    if not isinstance(wanted, str):
        raise Error(f"{wanted!r} is not a pass: give a name, or a generator decorated with @wb.compiler_pass")
    name, chosen = split_options(wanted)
    if name.startswith(TRITON):
        from workbench.dumps.triton_passes import triton_pass

        return triton_pass(name.removeprefix(TRITON), chosen)
    name = name if name in _registered else name.removeprefix("--").replace("_", "-")
    if name in BUILT_IN:
        importlib.import_module(BUILT_IN[name])
    if name not in _registered:
        close = difflib.get_close_matches(name, pass_names(), n=1)
        hint = f"did you mean '{close[0]}'?" if close else f"the passes are {', '.join(pass_names())}"
        notes = [Note(f"for Triton's own pass, write {TRITON}{name}")] if name.startswith("triton") else []
        raise Error(f"unknown pass '{name}': {hint}", None, notes)
    return _registered[name].with_options(**chosen) if chosen else _registered[name]
