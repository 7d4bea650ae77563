"""The layout of a value in a module, found by the name under which it is printed."""

from __future__ import annotations

from difflib import get_close_matches
from typing import TYPE_CHECKING

from workbench.errors import Error, Note
from workbench.hardware import known_gpu
from workbench.ir.graph import Graph, Value
from workbench.ir.syntax import Printer
from workbench.ir.types import ShapedType, TensorDescType
from workbench.layouts.layout import Layout, layout

if TYPE_CHECKING:
    from workbench.ir.module import Module


def layout_of(module: Module, wanted: str | Value, function: str | None) -> Layout:
    value = wanted if isinstance(wanted, Value) else value_named(module.graph, str(wanted), function)
    type_ = value.type.block if isinstance(value.type, TensorDescType) else value.type
    if not isinstance(type_, ShapedType):
        raise Error(f"{value!r} has the type {type_}; only tensors and buffers have layouts", value.place)
    try:
        found = layout(type_, release=module.release)
    except Error as error:
        raise Error(f"{value!r}: {error.cause}", value.place) from None
    found.gpu = known_gpu(module.graph.target)
    return found


def value_named(graph: Graph, name: str, function: str | None) -> Value:
    scopes = [graph.root]
    if function is not None:
        scopes = [op for op in graph.functions if op.attr("sym_name") == function.removeprefix("@")]
        if not scopes:
            raise Error(f"the module has no function {function}")
    printer, name = Printer(graph), "%" + name.strip().removeprefix("%")
    values = [value for scope in scopes for op in scope.walk() for value in op.defined_values]
    found = [value for value in values if printer.name(value) in (name, f"{name}#0")]
    if not found:
        close = get_close_matches(name, map(printer.name, values), n=1)
        raise Error(f"there is no value {name}" + (f": did you mean {close[0]}?" if close else ""))
    if any(value.type is not found[0].type for value in found):
        notes = [Note(f"this one is {printer.type(value.type)}", value.place) for value in found[:10]]
        raise Error(f"{len(found)} values are called {name}: name the function, or pass a Value", notes=notes)
    return found[0]
