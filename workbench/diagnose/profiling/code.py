"""What is known of the code that a profile is about, besides what it does when it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.dumps.history import History
from workbench.dumps.metadata import Metadata
from workbench.hardware import Gpu
from workbench.ir.module import Module

if TYPE_CHECKING:
    from workbench.dumps.snapshot import Snapshot


class Code(NamedTuple):
    #: Such as "Triton's PTX".
    description: str
    gpu: Gpu
    #: The IR that it was lowered from. A saved kernel has none.
    module: Module | None
    #: Gives its PTX, or its AMDGCN.
    assembly: Callable[[], str] = str
    #: All that Triton made, if the assembly is Triton's.
    tritons: History | None = None
    #: Gives Triton's passes, where those are not among what it made.
    passes: Callable[[], History] | None = None
    #: Of the arguments, where the IR's may not be those in the source.
    names: Sequence[str] = ()
    #: Whether `wb.compile` chose its layouts.
    has_our_layouts: bool = False

    @property
    def metadata(self) -> Metadata:
        syntax = self.module.graph.syntax if self.module else None
        return syntax.options if syntax else {}

    @property
    def ttir(self) -> Snapshot | None:
        """A Gluon kernel has none."""
        return self.tritons.stages.get("ttir") if self.tritons else None
