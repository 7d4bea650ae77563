"""The installed Triton's own passes, as `module.run("triton:tritongpu-coalesce")` runs them."""

from __future__ import annotations

import importlib.util
import marshal
import re
from collections.abc import Generator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from workbench import children
from workbench.dumps.crediting import complaints
from workbench.dumps.metadata import release_in
from workbench.dumps.reproducers import is_specific
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Error, Note, Place
from workbench.hardware import gpu_for, known_gpu
from workbench.ir.graph import Graph
from workbench.ir.module import Module
from workbench.ir.syntax import Syntax, print_graph
from workbench.passes.registry import TRITON, Pass
from workbench.passes.step import Step

_CHILD = Path(__file__).with_name("pass_child.py")
_MOST_SECONDS = 300
#: Enough for every instruction that the GPU has.
_PTX_VERSION = 87


class Wheel(NamedTuple):
    folder: Path
    version: str

    @property
    def release(self) -> str | None:
        return release_in({"triton_version": self.version})


class PassFailure(Error):
    """Triton read the module, and its pass then failed or crashed. `pipeline` has its options too."""

    pipeline = ""


def installed() -> Wheel:
    """Found without importing it."""
    spec = importlib.util.find_spec("triton")
    if spec is None or spec.origin is None:
        raise Error("Triton's passes need Triton: `pip install triton`")
    return _wheel_at(Path(spec.origin))


@cache
def _wheel_at(file: Path) -> Wheel:
    version = re.search(r"""__version__ = ['"]([^'"]+)""", file.read_text("utf-8"))
    return Wheel(file.parents[1], version[1] if version else "of an unknown version")


def triton_pass(name: str, options: Mapping[str, str]) -> Pass:
    """Its one step has the fact `pipeline`: the pass with every option, as `triton-opt` would take it."""

    def run_in_triton(graph: Graph, timeout: int = _MOST_SECONDS) -> Generator[Step, None, Module | None]:
        module, pipeline = _apply(graph, name, options, timeout)
        why = f"Triton {installed().version} ran `{pipeline}`, and tells no steps."
        yield Step("triton", why, pipeline=pipeline)
        return module

    return Pass(TRITON + name, run_in_triton)


def _apply(graph: Graph, name: str, options: Mapping[str, str], timeout: int) -> tuple[Module | None, str]:
    """There is no module if the pass changed nothing."""
    wheel, place = installed(), Place(graph.file)
    job = {
        "text": text_for(graph, wheel),
        "name": name,
        "options": dict(options),
        "defaults": _usual_options(graph),
        "timeout": timeout,
    }
    output, failure = children.ask(_CHILD, (str(wheel.folder),), (job,))
    if failure:
        raise Error(f"Triton {wheel.version} did not start:\n{failure}")
    files = marshal.loads(output)
    if "pipeline" not in files:
        raise Error(f"Triton {wheel.version} {files['error']}")
    pipeline = files["pipeline"].removeprefix("any(").removesuffix(")")
    said = [Note(line) for line in complaints(files["log"]) if is_specific(line)]
    if "parsed" not in files:
        fits = (graph.syntax or Syntax()).candidates
        if wheel.release not in fits:
            said.append(Note(f"it is written for Triton {' or '.join(fits)}"))
        raise Error(f"Triton {wheel.version} cannot read this module", place, said)
    if "result" not in files:
        how = "" if "PassManager::run" in files["error"] else f": {files['error'].strip()}"
        error = PassFailure(f"'{name}' of Triton {wheel.version} failed{how}", place, said)
        error.pipeline = pipeline
        raise error
    changed = files["result"] != files["parsed"]
    return _read_back(files["result"], graph, name, wheel) if changed else None, pipeline


def text_for(graph: Graph, wheel: Wheel, locations: bool = True) -> str:
    """The module as that release writes it, if its text fits that release."""
    syntax = graph.syntax or Syntax()
    if wheel.release != syntax.release and wheel.release in syntax.candidates:
        graph = graph.copy()
        graph.syntax = replace(syntax, release=wheel.release)
    return print_graph(graph, locations=locations)


def _read_back(text: str, before: Graph, name: str, wheel: Wheel) -> Module:
    """IR that we cannot read, such as some in the LLVM dialect, is still there as text."""
    syntax = before.syntax or Syntax()
    snapshot = Snapshot(text, f"<result of {name}>", release=wheel.release, metadata=syntax.options)
    snapshot.passes_run = None if syntax.passes_run is None else syntax.passes_run | {name}
    return Module(snapshot.graph) if snapshot.op_counts["tt.func"] and not snapshot.refusal else snapshot


def _usual_options(graph: Graph) -> dict[str, str]:
    """What Triton's own pipeline would set for this module."""
    recorded = graph.syntax.options if graph.syntax else {}
    target = recorded.get("target")
    named = f"{target.get('backend')}:{target.get('arch')}" if isinstance(target, Mapping) else None
    gpu = known_gpu(graph.target or named) or gpu_for(None, graph.warp_size)
    arch = gpu.name.partition(":")[2]
    capability = 0 if gpu.is_amd else int(arch)
    has_layouts = "ttg.num-warps" in graph.root.attrs
    stages = recorded.get("num_stages", 2 if gpu.is_amd else 3)
    options = {
        "target": gpu.name,
        "num-warps": graph.num_warps if has_layouts else recorded.get("num_warps", graph.num_warps),
        "num-ctas": graph.num_ctas if has_layouts else recorded.get("num_ctas", 1),
        "threads-per-warp": gpu.warp_size,
        "num-stages": stages,
        "compute-capability": capability,
        "ptx-version": _PTX_VERSION,
        "emu-tf32": capability >= 80,
        "hoist-layout-conversion": gpu.is_amd or capability >= 80,
        "matrix-instruction-size": recorded.get("matrix_instr_nonkdim", 0),
        "kPack": recorded.get("kpack", 1),
        **dict.fromkeys(("arch", "arch-generation-name", "gfx-arch", "target-arch"), arch),
        "num_stages": stages,
        "ftz": True,
        "allow-buffer-atomics": True,
    }
    return {key: str(value) for key, value in options.items()}
