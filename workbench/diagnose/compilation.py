"""What Triton made of one kernel with one set of argument types, and the same on the CPU."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from workbench.diagnose.checks import for_the_emulator
from workbench.diagnose.emulation import Emulation, emulate
from workbench.diagnose.progress import Progress
from workbench.dumps.capture import history_of
from workbench.dumps.history import History
from workbench.dumps.jobs import Outcome
from workbench.dumps.loading import STAGES, stages_as_passes
from workbench.dumps.metadata import Metadata
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Place

_MAKES_POINTERS = re.compile(r"tt\.int_to_ptr|!tt\.ptr<!tt\.ptr")


class Compilation:
    """`stages` are texts, by the ends of their files' names, which start with `stem`.

    `make_log` gives the dump of Triton's passes, or nothing where there cannot be one.
    """

    def __init__(
        self, stem: str, stages: Mapping[str, str], metadata: Metadata, make_log: Callable[[], str]
    ) -> None:
        self.name: str = metadata["name"]
        self.stages = {stage: stages[stage] for stage in STAGES if stage in stages}
        self.metadata, self._stem, self._make_log = metadata, stem, make_log
        #: Whether it can reach arrays that are not its arguments.
        self.follows_pointers = bool(_MAKES_POINTERS.search(stages["ttgir"]))

    @cached_property
    def kernel(self) -> Emulation:
        return emulate(self.without_passes())

    def run(
        self, grid: Sequence[int], arguments: Sequence[Any], reachable: Sequence[Any], skip: Sequence[str]
    ) -> None:
        """After a fault the arrays are as they were before."""
        executable, progress = self.kernel.executable, Progress(self.name)
        try:
            skipped = skip and for_the_emulator(skip)
            executable.launch(
                grid, arguments, reachable=reachable, skip=skipped, keep=False, undo=True, progress=progress
            )
        finally:
            progress.end()

    @cached_property
    def log(self) -> str:
        return self._make_log()

    @cached_property
    def history(self) -> History:
        if not self.log:
            return self.without_passes()
        return history_of(Outcome(self.metadata, self.stages, self.log, None), self.name, Place(self._stem))

    def without_passes(self) -> History:
        stages = {
            stage: Snapshot(text, f"{self._stem}.{stage}", language=STAGES[stage], metadata=self.metadata)
            for stage, text in self.stages.items()
        }
        return History(stages_as_passes(stages, self.name), stages)
