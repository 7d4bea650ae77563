"""Upstream MLIR, which is imported only when it is first needed."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

#: The dialects of MLIR that can turn up in Triton's IR or in our lowering of it.
DIALECTS = frozenset(
    {"affine", "arith", "builtin", "cf", "complex", "func", "gpu", "index", "llvm", "math", "memref"}
    | {"nvvm", "rocdl", "scf", "tensor", "ub", "vector"}
)
_LINE_AND_COLUMN = re.compile(r'"-":(\d+):(\d+)')


class Refusal(Exception):
    """MLIR did not accept a text."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message)
        self.message, self.line, self.column = message, line, column


def is_upstream(op_name: str) -> bool:
    return op_name.partition(".")[0] in DIALECTS and "." in op_name


@cache
def context() -> Any:
    from mlir import ir

    shared = ir.Context()
    shared.allow_unregistered_dialects = True
    shared.enable_multithreading(False)
    return shared


def parse_module(text: str) -> Any:
    """A verified `mlir.ir.Module`."""
    from mlir import ir

    try:
        return ir.Module.parse(text.encode(errors="replace").replace(b"\0", b" "), context())
    except ir.MLIRError as error:
        first = next(iter(error.error_diagnostics), None)
        place = first and _LINE_AND_COLUMN.search(str(first.location))
        line, column = map(int, place.groups()) if place else (0, 0)
        raise Refusal(first.message if first else str(error), line, column) from None


def to_llvm_ir(module: Any) -> str:
    """Of a module, or its operation, in the LLVM dialect."""
    from mlir.dialects.llvm import translate_module_to_llvmir

    return translate_module_to_llvmir(module.operation)
