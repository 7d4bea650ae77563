"""A compiled kernel: its trace, its LLVM IR and assembly, and what its values held when it last ran."""

from __future__ import annotations

from typing import TYPE_CHECKING

from workbench.widgets.subject import Subject

if TYPE_CHECKING:
    from workbench.targets.kernel import Kernel


class KernelSubject(Subject):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.trace)
        self._kernel = kernel
