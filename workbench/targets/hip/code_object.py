"""What compiling for an AMD GPU gives: assembly, and an object file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from workbench import codegen
from workbench.files import write_file
from workbench.signature import Signature


class CodeObject:
    def __init__(self, llvm: str, machine: codegen.TargetMachine, signature: Signature) -> None:
        self._llvm, self._machine, self._signature = llvm, machine, signature
        self.asm = codegen.assembly(llvm, machine)

    @cached_property
    def object_code(self) -> bytes:
        """A relocatable ELF file. `ld.lld -shared` makes of it what HIP loads."""
        return codegen.object_code(self._llvm, self._machine)

    def launch(self, grid: Any, arguments: Sequence[Any], **options: Any) -> Any:
        raise self._signature.error(
            f"a kernel for hip:{self._machine.cpu} is compiled but cannot be run from here. "
            'Run the same module with wb.compile(module, "cpu"), or write its object file with kernel.save'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        write_file(path, self.object_code)
