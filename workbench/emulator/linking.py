"""Generates code for this computer, and links it into the process."""

from __future__ import annotations

import hashlib
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from workbench import codegen, disk_cache
from workbench.emulator.translate import symbol, translate
from workbench.errors import Error

_serial = itertools.count()


@cache
def host(optimised: bool) -> codegen.TargetMachine:
    features = llvm.get_host_cpu_features().flatten()
    return codegen.TargetMachine(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), features, 2 * optimised, optimised
    )


def for_machine() -> codegen.TargetMachine:
    return host(optimised=True)


def for_kernels() -> codegen.TargetMachine:
    """A kernel is long straight code, on which LLVM's optimiser would spend seconds."""
    return host(optimised=False)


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
    return link(_machine_code(module, functions), map(symbol, functions), {})


def _machine_code(module: str, functions: Sequence[Callable[..., Any]]) -> bytes:
    """It takes LLVM a second or two, so it is kept on disk."""
    file = disk_cache.file_for("machine", module, for_machine(), llvm.llvm_version_info, code=_sources())
    if not (code := disk_cache.read(file)):
        code = codegen.object_code(translate(functions), for_machine())
        disk_cache.write(file, code)
    return code


@cache
def _sources() -> str:
    here = Path(__file__).parent
    files = [here / "native.py", here / "translate.py", *sorted(here.glob("machine/*.py"))]
    files += sorted(here.parent.glob("hardware/tensor_*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def address_of(function: Callable[..., Any]) -> int:
    """Of a function of `machine`, whose module is compiled when it is first needed."""
    return _library(function.__module__)[symbol(function)]
