"""The history of a live kernel: Triton compiles it for any target, with no GPU, while we take its dump."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.dumps.crediting import complaints, end_in_failure
from workbench.dumps.history import History
from workbench.dumps.jobs import Job, Outcome, run_live
from workbench.dumps.loading import STAGES, read_log
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Error, Note, Place
from workbench.layouts.spelling import RELEASES

Signature = Mapping[str, Any] | Sequence[Any] | str


def capture(
    kernel: Any,
    signature: Signature,
    constants: Mapping[str, Any] | None = None,
    target: str = "cuda:90",
    *,
    until: str = "llir",
    **options: Any,
) -> History:
    """Compile a `@triton.jit` or `@gluon.jit` function, and give the history of its passes.

    `signature` gives the type of each argument that is not in `constants`, by name or in order; `"*fp32:16"`
    adds that it is a multiple of 16. `until` is the last stage: "ttir", "ttgir" or "llir". `options` are
    Triton's, such as `num_warps`. If a pass fails, the history ends there and its `error` says why.
    """
    kernel = _jit_function(kernel)
    place = Place(kernel.fn.__code__.co_filename, kernel.fn.__code__.co_firstlineno)
    if not re.fullmatch(r"cuda:\d+|hip:gfx\w+", str(target)):
        raise Error(f"Triton has no target {target!r}: give one such as 'cuda:90' or 'hip:gfx942'")
    if until not in ("ttir", "ttgir", "llir"):
        raise Error(f"until must be 'ttir', 'ttgir' or 'llir', not {until!r}")
    types, values = _arguments(kernel, signature, constants or {}, place)
    environment = {"MLIR_ENABLE_DUMP": "1", "MLIR_DUMP_PATH": ""}
    job = Job(place.file, kernel.__name__, types, values, target, options, environment, until)
    return _history(run_live(job, kernel), kernel.__name__, place)


def _jit_function(kernel: Any) -> Any:
    """The function under any `autotune` and `heuristics`."""
    triton = sys.modules.get("triton")
    if triton is None:
        raise Error("capture needs a kernel made with Triton: `pip install triton`, then use @triton.jit")
    inner = kernel
    while not isinstance(inner, triton.JITFunction):
        if type(inner).__name__ == "InterpretedFunction":
            raise Error(
                "this kernel was made for Triton's interpreter: define it without TRITON_INTERPRET set"
            )
        if not isinstance(inner, triton.KernelInterface):
            raise Error(f"expected a @triton.jit or @gluon.jit function, not {kernel!r}")
        inner = inner.fn
    return inner


def _arguments(
    kernel: Any, signature: Signature, constants: Mapping[str, Any], place: Place
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A type or a value for every argument. Defaults count as constants, as they do at a launch."""
    parameters = inspect.signature(kernel.fn).parameters
    fixed = {parameter.name for parameter in kernel.params if parameter.is_constexpr}
    if isinstance(signature, str):
        signature = [kind.strip() for kind in re.split(r",(?![^<]*>)", signature) if kind.strip()]
    if not isinstance(signature, Mapping):
        varying = [name for name in parameters if name not in constants and name not in fixed]
        names = list(parameters) if len(signature) == len(parameters) else varying
        if len(signature) != len(names):
            raise Error(f"{len(signature)} types were given for the arguments {', '.join(varying)}", place)
        signature = dict(zip(names, signature, strict=True))
    if unknown := [str(name) for name in (*signature, *constants) if name not in parameters]:
        raise Error(
            f"{kernel.__name__} has no argument {', '.join(unknown)}; it has {', '.join(parameters)}", place
        )

    types = {
        name: kind
        for name, kind in signature.items()
        if kind != "constexpr" and name not in {*constants, *fixed}
    }
    values = {name: constants.get(name, parameters[name].default) for name in parameters if name not in types}
    if missing := [name for name, value in values.items() if value is inspect.Parameter.empty]:
        needs = ", ".join(f"{'a constant' if name in fixed else 'a type'} for {name}" for name in missing)
        raise Error(f"{kernel.__name__} needs {needs}", place)
    return types, values


def _history(outcome: Outcome, name: str, place: Place) -> History:
    said = [Note(line) for line in complaints(outcome.log)]
    error = (
        Error(f"Triton could not compile {name}: {outcome.error.strip()}", place, said)
        if outcome.error
        else None
    )
    if "IR Dump" not in outcome.log:
        raise error or Error(f"Triton ran no pass on {name}", place)
    file = f"<dump of {name}>"
    version = ".".join(outcome.version.split(".")[:2])
    release = version if version in RELEASES else None
    history = read_log(outcome.log.encode(), file, release)
    for stage in (stage for stage in STAGES if stage in outcome.stages):
        history.stages[stage] = Snapshot(outcome.stages[stage], f"{name}.{stage}", 1, release, STAGES[stage])

    if error:
        end_in_failure(history.passes, error, outcome.log)
        error.trace = history
    elif (result := list(history.stages.values())[-1]).language == "MLIR":
        # A log never shows the result of its last pass, but the stage does.
        history.passes[-1].after, history.passes[-1].known = result, True
    return history
