"""A compiled kernel: its trace, its LLVM IR and assembly, and what its values held when it last ran."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.widgets.questions import Json, Question, topic
from workbench.widgets.subject import Subject

if TYPE_CHECKING:
    from workbench.targets.kernel import Kernel


class KernelSubject(Subject):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.trace)
        self._kernel = kernel

    def facts(self) -> list[str]:
        return [f"compiled for {self._kernel.target}", *super().facts()[-2:]]

    def overview(self) -> Json:
        return super().overview() | {"compiled": True}

    def questions(self) -> Iterator[Question]:
        yield ["compiled"]
        yield from super().questions()

    @topic
    def compiled(self) -> Json:
        """Each line is [number, text, the op that it came from]."""
        assembly = {"cuda": "PTX", "hip": "AMDGCN"}.get(self._kernel.target.partition(":")[0], "Assembly")
        return [
            {
                "title": title,
                "language": language,
                "lines": [[at, text, op] for at, (text, op) in enumerate(self._kernel.lines(language), 1)],
            }
            for title, language in (("LLVM IR", "llvm"), (assembly, "asm"))
        ]
