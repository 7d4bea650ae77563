"""What Triton's driver calls to launch a compiled kernel."""

from __future__ import annotations

import copy
import json
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import triton
from triton.runtime import _allocation
from triton.runtime.cache import get_cache_manager

from workbench.diagnose.checks import VIEWS
from workbench.diagnose.compilation import Compilation
from workbench.diagnose.interception.passing import Passing, constants_of
from workbench.diagnose.interception.session import Call, Session
from workbench.diagnose.interception.tensors import HostMemory
from workbench.dumps.jobs import Job, run_live
from workbench.dumps.loading import STAGES
from workbench.dumps.metadata import read_metadata
from workbench.errors import Error, Note, Place
from workbench.hardware import Gpu
from workbench.ir.outline import Outline

#: NVIDIA launches no more programs than this along y or z.
_MOST_ROWS = 65_535


def launcher_for(source: Any, metadata: Any) -> Launcher:
    """It is kept on the source, and so lives as long as Triton keeps the compiled kernel."""
    launchers = vars(source).setdefault("workbench_launchers", {})
    if metadata.hash not in launchers:
        launchers[metadata.hash] = Launcher(source, metadata)
    return launchers[metadata.hash]


def _cached_files(source: Any, key: str) -> dict[str, Path]:
    """The files of a kernel in Triton's cache, by the ends of their names."""
    group = get_cache_manager(key).get_group(f"{source.name[:150]}.json") or {}
    return {Path(file).suffix[1:]: Path(file) for file in group.values()}


def place_of(source: Any) -> Place:
    if not hasattr(source, "fn"):
        return Place(getattr(source, "path", str(source)))
    return Place(source.fn.fn.__code__.co_filename, source.fn.fn.__code__.co_firstlineno)


class Launcher:
    """It asks for the session at each launch, since Inductor keeps a launcher for good."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._source, self._metadata, self._constants = source, metadata, constants_of(source)
        self._session: Session | None = None
        files = _cached_files(source, metadata.hash)
        if not {"json", "ttgir"} <= files.keys():
            advice = "unset TRITON_STORE_BINARY_ONLY, and keep the cache until the first launch"
            raise Error(f"Triton's cache has no IR of {metadata.name}: {advice}", place_of(source))
        stages = {stage: file.read_text("utf-8") for stage, file in files.items() if stage in STAGES}
        recorded = files["json"].read_text("utf-8")
        gpu = self._current_session().gpu
        log = partial(_dump, copy.copy(source), json.loads(recorded), stages["ttgir"], gpu)
        stem = str(files["json"].with_suffix(""))
        self._compilation = Compilation(stem, stages, read_metadata(recorded), log)

    @cached_property
    def _passing(self) -> Passing:
        return Passing(self._source, self._compilation.kernel.signature)

    def __call__(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        _, _, described, on_entry, on_exit, *arguments = rest
        session, compilation, grid = self._current_session(), self._compilation, (x, y, z)
        host = HostMemory(whole=VIEWS in self._skip)
        try:
            if max(y, z) > _MOST_ROWS and not session.gpu.is_amd:
                cause = f"CUDA refuses more than {_MOST_ROWS:,} programs along y or z"
                raise Error(f"cannot launch {compilation.name}: {cause}", place_of(self._source))
            passing = self._passing
            values = passing.values(arguments, host)
        except Error as error:
            raise session.refused(Call(compilation, grid, self._constants, self._skip), error) from None
        self._ask_for_scratch(x * y * z, stream)
        if on_entry:
            on_entry(described)
        reachable = host.reachable_from(values) if compilation.follows_pointers else ()
        try:
            passed = passing.names, values, reachable, host.storages
            session.run(Call(compilation, grid, self._constants, self._skip, *passed))
        except Error as error:
            if "outside the argument" in error.cause and host.has_partial_views():
                advice = f"skip the check '{VIEWS}' for {compilation.name}"
                error.notes.insert(-1, Note(f"if it is meant to reach beyond a view, {advice}"))
            raise
        host.copy_back()
        if on_exit:
            on_exit(described)

    def _current_session(self) -> Session:
        drivers = vars(triton.runtime.driver)
        session: Any = getattr(drivers.get("_active") or drivers.get("active"), "__dict__", {}).get("session")
        if session is None:
            cause = f"{self._metadata.name} was loaded inside wb.intercept, which has ended"
            raise Error(f"{cause}: launch it inside one, or compile it again", place_of(self._source))
        if session is not self._session:
            self._session, self._skip = session, session.skipped_for(self._metadata.name)
        return session

    def _ask_for_scratch(self, programs: int, stream: int) -> None:
        """The CPU has scratch memory of its own, but a program with no allocator would fail on a GPU."""
        if size := getattr(self._metadata, "global_scratch_size", 0):
            allocator = _allocation._allocator
            allocate = allocator if callable(allocator) else allocator.get()
            allocate(programs * self._metadata.num_ctas * size, self._metadata.global_scratch_align, stream)


def _dump(source: Any, metadata: dict[str, Any], ttgir: str, gpu: Gpu) -> str:
    """Compile the kernel again as it was, with a dump before each pass."""
    from workbench.diagnose.interception.driver import active

    if not hasattr(source, "fn"):
        return ""
    place = place_of(source)
    with active(Session(gpu, all_configs=False, skips={}, keep=0)) as driver:
        known = vars(triton.compiler.make_backend(driver.get_current_target()).parse_options({}))
        options = {name: _hashable(metadata[name]) for name in known if name in metadata}
        # Triton records the variables that change its output.
        environment = {name: value for name, value in metadata.items() if name.isupper()}
        environment |= {"MLIR_ENABLE_DUMP": "1", "MLIR_DUMP_PATH": ""}
        job = Job(place.file, source.name, {}, {}, gpu.name, options, environment, "llir")
        outcome = run_live(job, source)
    if outcome.error:
        raise Error(f"Triton could not compile {source.name} again: {outcome.error.strip()}", place)
    if not Outline(ttgir.split("\n")).same_ops(Outline(outcome.stages["ttgir"].split("\n"))):
        cause = "a global that it reads, or a setting of Triton's, has changed since the launch"
        raise Error(f"{source.name} no longer compiles to the code that was launched: {cause}", place)
    return outcome.log


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
