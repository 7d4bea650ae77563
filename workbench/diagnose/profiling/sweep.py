"""What each config of a kernel would take and waste. The launch is made again for each, in a forked child."""

from __future__ import annotations

import io
import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from workbench.diagnose.memory import Memory
from workbench.diagnose.profiling import assembler
from workbench.diagnose.profiling.request import Request
from workbench.diagnose.progress import Progress
from workbench.emulator.run import usable_cores
from workbench.errors import Error, Place

if TYPE_CHECKING:
    import pandas

#: A sweep compares configs, for which a few programs of each are enough.
_SAMPLE = 4
_WHOLE = ("shared bytes", "registers", "spills", "programs per multiprocessor")
_WASTE = {
    "sector waste": ("global_load_sectors", "global_store_sectors"),
    "wavefront waste": ("shared_wavefronts",),
}
_COLUMNS = ("config", "fits", *_WHOLE, "occupancy", *_WASTE, "message")


def sweep(
    request: Request, memory: Memory, configs: Any, target: str, name: str, place: Place | None
) -> pandas.DataFrame:
    import pandas

    chosen, progress = _configs(request, configs, name, place), Progress(name, "config")
    context, workers = multiprocessing.get_context("fork"), min(len(chosen), usable_cores())
    pool = ProcessPoolExecutor(workers, context, _work.extend, ([request, memory, chosen, target],))
    try:
        futures = [pool.submit(_row, number) for number in range(len(chosen))]
        for done, _ in enumerate(as_completed(futures), 1):
            progress(done, len(chosen))
        rows = [future.result() for future in futures]
    except BrokenProcessPool:
        raise Error(f"a process that tried a config of {name} was killed: is memory short?", place) from None
    finally:
        progress.end()
        pool.shutdown(wait=False, cancel_futures=True)
    return pandas.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_WHOLE, "Int64"))


def _configs(request: Request, configs: Any, name: str, place: Place | None) -> list[Any]:
    if configs is None and not request.tuner:
        raise Error(f"{name} has no autotuner: give its configs, as triton.Config or as dicts", place)
    chosen = request.tuner.configs if configs is None else configs
    is_listed = isinstance(chosen, Sequence) and len(chosen) > 0
    if not is_listed or not all(isinstance(each, Mapping) or hasattr(each, "all_kwargs") for each in chosen):
        raise Error(f"configs must be a list of triton.Config or of dicts, and not empty: {configs!r}", place)
    return list(chosen)


#: In a child: what `sweep` was given, which cannot be pickled.
_work: list[Any] = []


@contextmanager
def _session(target: str) -> Iterator[Any]:
    import triton

    from workbench.diagnose.interception import intercept

    # Triton prints all of the PTX that ptxas refuses.
    with redirect_stdout(io.StringIO()), intercept(target):
        yield triton.runtime.driver.active.session


def _options_for(request: Request, config: Any) -> dict[str, Any]:
    """A dict changes only what it names, of the launch or of the tuner's first config."""
    import triton

    if not (tuner := request.tuner):
        return dict(config if isinstance(config, Mapping) else config.all_kwargs())
    first = vars(tuner).setdefault("first_config", tuner.configs[0])
    if isinstance(config, Mapping):
        settings, config = first.all_kwargs() | dict(config), triton.Config({}, pre_hook=first.pre_hook)
        config.all_kwargs = settings.copy
    tuner.configs = [config]
    return {}


def _row(number: int) -> dict[str, Any]:
    request, memory, configs, target = _work
    config = configs[number]
    settings = config if isinstance(config, Mapping) else config.all_kwargs()
    row = {"config": ", ".join(f"{name}={value}" for name, value in settings.items()), "fits": False}
    try:
        with _session(target) as session, session.deferring() as launches:
            options = request.restored(memory.arguments()) | _options_for(request, config)
            compiled = request.kernel.run(grid=request.grid, warmup=True, **options)
            row["shared bytes"] = compiled.metadata.shared
            if cubin := compiled.asm.get("cubin"):
                row["registers"] = assembler.needs_in(cubin, None).registers
            request.kernel[request.grid](**options)
            row["fits"], profile = True, launches[-1].profile(_SAMPLE)
            resources = profile.resources
    except Exception as error:  # Triton and the user's hooks may raise anything.
        return row | {"message": " ".join(str(error).split()) or type(error).__name__}
    for column, names in _WASTE.items():
        own, ideal = (sum(profile.totals[prefix + name] for name in names) for prefix in ("", "ideal_"))
        row[column] = 1 - ideal / own if own else 0.0
    taken = (
        resources.shared_bytes,
        resources.registers,
        resources.spills,
        resources.programs_per_multiprocessor,
    )
    return dict(zip(_WHOLE, taken, strict=True)) | row | {"occupancy": resources.occupancy, "message": ""}
