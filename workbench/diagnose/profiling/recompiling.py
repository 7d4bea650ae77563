"""Has Triton compile a kernel's TTIR again, with an edit or with other options."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from workbench.diagnose.profiling.code import Code
from workbench.dumps.jobs import Job, Outcome, run_jobs
from workbench.dumps.triton_passes import installed
from workbench.errors import Error
from workbench.ir.graph import Graph
from workbench.ir.syntax import print_graph

_KEPT_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz")


class Variant(NamedTuple):
    options: Mapping[str, Any] = {}
    #: It changes a copy of the TTIR.
    edit: Callable[[Graph], None] | None = None
    environment: Mapping[str, str] = {}
    last_stage: str = "ptx"


def obstacle(code: Code) -> str:
    """Why it cannot be compiled again, if that is so."""
    if not code.tritons:
        return "this code is workbench's, and the edit is for Triton"
    if not code.ttir:
        return "the kernel has no TTIR"
    version = code.metadata.get("triton_version")
    try:
        found = installed().version
    except Error:
        return "Triton is not installed"
    return "" if found == version else f"Triton {version} compiled it, and {found} is installed"


def recompiled(code: Code, variants: Sequence[Variant]) -> list[Outcome]:
    """All in one child."""
    assert code.ttir
    usual, jobs = {name: code.metadata[name] for name in _KEPT_OPTIONS if name in code.metadata}, []
    # Triton records the variables that change its output.
    settings = {name: str(value) for name, value in code.metadata.items() if name.isupper()}
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        for number, (options, edit, environment, last_stage) in enumerate(variants):
            graph, file = code.ttir.graph.copy(), Path(folder, f"{number}.ttir")
            if edit:
                edit(graph)
            file.write_text(print_graph(graph, locations=True), "utf-8")
            given = usual | dict(options), settings | dict(environment)
            jobs.append(Job(str(file), "", {}, {}, code.gpu.name, *given, last_stage))
        return run_jobs(jobs, installed().folder)
