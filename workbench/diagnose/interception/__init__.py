"""`wb.intercept`: a program's launches compile with Triton as they would for a GPU, and run on the CPU.

Triton is given a driver of ours. What a driver has no say in is replaced meanwhile, and put back: where
Triton compiles, how it picks a config, which arrays it takes, and, where there is no GPU, what torch means
by "cuda".
"""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from workbench.arguments import expect
from workbench.diagnose.interception.session import Session, checked_skips
from workbench.diagnose.launch import Launches
from workbench.dumps.capture import target_name
from workbench.errors import Error
from workbench.hardware import GPUS
from workbench.layouts.spelling import RELEASES

MOST_KEPT_BYTES = 4 << 30


@contextmanager
def intercept(
    target: Any = "cuda:90",
    *,
    configs: str = "first",
    skip: Mapping[str, str | Iterable[str]] | None = None,
    keep: int = MOST_KEPT_BYTES,
) -> Iterator[Launches]:
    """Run each launch of a Triton kernel on the CPU, compiled for `target`, with all checks.

    With `configs="all"`, `autotune` checks every config against the first. `skip` switches off kinds of check
    by kernel, as in `{"scatter": "global-races"}`. `keep` is the most bytes of arguments to hold copies of.
    """
    name = target_name(target)
    if name not in GPUS or not GPUS[name].multiprocessors:
        known = ", ".join(name for name, gpu in GPUS.items() if gpu.multiprocessors)
        raise Error(f"cannot stand in for {name}: the targets are {known}")
    if configs not in ("first", "all"):
        raise Error(f"configs must be 'first' or 'all', not {configs!r}")
    expect(keep, int, "a number of bytes to keep")
    session = Session(GPUS[name], configs == "all", checked_skips(skip), keep)
    _check_triton()
    from workbench.diagnose.interception import compiling, driver, numpy_arrays, tuning

    with ExitStack() as undo:
        if importlib.util.find_spec("torch"):
            from workbench.diagnose.interception import inductor, torch_cuda

            undo.enter_context(torch_cuda.pretending(session.gpu))
            undo.enter_context(inductor.through_tritons_driver())
        active = undo.enter_context(driver.active(session))
        undo.enter_context(compiling.in_children(active.get_current_device()))
        undo.enter_context(tuning.without_timing(session))
        undo.enter_context(numpy_arrays.accepted())
        yield session.launches


def _check_triton() -> None:
    try:
        import triton
    except ImportError as error:
        raise Error(
            f"intercept needs Triton, which cannot be imported ({error}): pip install triton"
        ) from None
    if ".".join(triton.__version__.split(".")[:2]) not in RELEASES:
        raise Error(f"intercept needs Triton {min(RELEASES)} to {max(RELEASES)}, not {triton.__version__}")
    if triton.knobs.runtime.interpret:
        raise Error("TRITON_INTERPRET is set, so no kernel would be compiled or checked: unset it")
