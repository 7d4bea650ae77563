"""The history of a live kernel: Triton compiles it for any target, with no GPU, while we take its dump."""

from __future__ import annotations

import sys
from typing import Any

from workbench.dumps.crediting import complaints, end_in_failure
from workbench.dumps.examples import has_examples, specialised
from workbench.dumps.history import History
from workbench.dumps.jobs import Job, Outcome, run_live
from workbench.dumps.loading import STAGES, read_log
from workbench.dumps.signatures import Constants, Named, Signature, bind
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Error, Note, Place
from workbench.hardware import known_gpu

#: The environment of a job whose passes are wanted.
DUMPING = {"MLIR_ENABLE_DUMP": "1", "MLIR_DUMP_PATH": ""}


def capture(
    kernel: Any,
    signature: Signature,
    constants: Constants | None = None,
    target: str = "cuda:90",
    *,
    until: str = "ptx",
    **options: Any,
) -> History:
    """Compile a `@triton.jit` or `@gluon.jit` function, and give the history of its passes.

    `signature` gives the type of each argument that is not in `constants`, by name or in order; `"*fp32:16"`
    adds that it is a multiple of 16. Or it gives example arguments, as for a launch.

    `until` is the last stage: "ttir", "ttgir", "llir" or "ptx", which for
    AMD means "llir". `options` are Triton's, such as `num_warps`. If a pass fails, the history ends there and
    its `error` says why.
    """
    kernel = _jit_function(kernel)
    place = Place(kernel.fn.__code__.co_filename, kernel.fn.__code__.co_firstlineno)
    target = target_name(target)
    if until not in ("ttir", "ttgir", "llir", "ptx"):
        raise Error(f"until must be 'ttir', 'ttgir', 'llir' or 'ptx', not {until!r}")
    if until == "ptx" and not target.startswith("cuda"):
        until = "llir"
    source, types, values = kernel, Named(), Named()
    try:
        if has_examples(signature):
            source, options = specialised(kernel, signature, constants, options, target)
        else:
            types, values, options = bind(kernel, signature, constants, options)
    except Error as error:
        error.place = place
        raise
    job = Job(place.file, kernel.__name__, types, values, target, options, DUMPING, until)
    history = history_of(run_live(job, source), kernel.__name__, place)
    if source is not kernel:
        history.compiled_in = dict(source.constants)
    return history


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


def target_name(target: Any) -> str:
    """`cuda:90` for that, for `sm_90a` and for Triton's own `GPUTarget`."""
    text = f"{target.backend}:{target.arch}" if hasattr(target, "arch") else str(target)
    if any(map(str.isdigit, text)) and (gpu := known_gpu(text)):
        return gpu.name
    raise Error(f"Triton has no target {target!r}: give one such as 'cuda:90' or 'hip:gfx942'")


def history_of(outcome: Outcome, name: str, place: Place) -> History:
    said = [Note(line) for line in complaints(outcome.log)]
    error = (
        Error(f"Triton could not compile {name}: {outcome.error.strip()}", place, said)
        if outcome.error
        else None
    )
    if "IR Dump" not in outcome.log:
        raise error or Error(f"Triton ran no pass on {name}", place)
    file = f"<dump of {name}>"
    history = read_log(outcome.log.encode(), file, metadata=outcome.metadata)
    for stage in (stage for stage in STAGES if stage in outcome.stages):
        history.stages[stage] = Snapshot(
            outcome.stages[stage], f"{name}.{stage}", language=STAGES[stage], metadata=outcome.metadata
        )

    if error:
        end_in_failure(history.passes, error, outcome.log)
        error.trace = history
    elif (result := list(history.stages.values())[-1]).language == "MLIR":
        # A log never shows the result of its last pass, but the stage does.
        history.passes[-1].after, history.passes[-1].known = result, True
    return history
