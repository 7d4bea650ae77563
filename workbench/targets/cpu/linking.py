"""Generates code for this computer, and links it into the process."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from workbench.errors import Error
from workbench.targets import codegen
from workbench.targets.cpu.translate import symbol, translate

_serial = itertools.count()


@cache
def host(level: int, passes: tuple[str, ...]) -> codegen.Machine:
    features = llvm.get_host_cpu_features().flatten()
    return codegen.Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features, level, passes)


def for_machine() -> codegen.Machine:
    return host(2, ("default",))


def for_kernels() -> codegen.Machine:
    """A kernel is long straight code, on which LLVM's optimiser would spend seconds."""
    return host(0, ())


def has_halves() -> bool:
    return bool(llvm.get_host_cpu_features().get("f16c", True))


@cache
def _linker() -> llvm.LLJIT:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True)


def link(code: bytes, exported: Iterable[str], imported: Mapping[str, int]) -> llvm.ResourceTracker:
    """Gives the addresses by name. The code is unloaded when that is dropped."""
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imported.items():
        library.import_symbol(name, address)
    for name in exported:
        library.export_symbol(name)
    try:
        return library.link(_linker(), f"library{next(_serial)}")
    except RuntimeError as error:
        raise Error(f"LLVM could not load the code: {error}") from None


@cache
def _library(module: str) -> llvm.ResourceTracker:
    functions = sys.modules[module].EXPORTED
    return link(codegen.object_code(translate(functions), for_machine()), map(symbol, functions), {})


def address_of(function: Callable[..., Any]) -> int:
    """Of a function of `machine`, whose module is compiled when it is first needed."""
    return _library(function.__module__)[symbol(function)]
