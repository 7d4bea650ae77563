"""Drives Triton's compiler in a forked worker, because Triton aborts the process on some input.

A job's folder gets one file for each stage, `metadata` as Triton's cache would hold it, `log` with all that
Triton printed, and `error` if it failed.
As a script, it reads a list of jobs as JSON. It imports nothing of ours, so it runs beside any wheel.
"""

import faulthandler
import importlib.util
import inspect
import json
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget, Language
from triton.compiler import ASTSource, code_generator, make_backend

Job = dict[str, Any]
STANDARD_ERROR = 2  # in a notebook, `sys.stderr` is another file


class TtirFile:
    """Stands where a kernel's source would."""

    language = Language.TRITON

    def __init__(self, file: str) -> None:
        self.file = file

    def make_ir(self, options: Any, functions: Any, modules: Any, context: Any) -> Any:
        module = ir.parse_mlir_module(self.file, context)
        module.context = context
        return module


def load_kernel(job: Job) -> Any:
    if job["file"].endswith(".ttir"):
        return TtirFile(job["file"])
    spec = importlib.util.spec_from_file_location("workbench_kernel", job["file"])
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, job["function"])


def gpu_target(name: str) -> GPUTarget:
    backend, arch = name.split(":")
    if backend == "cuda":
        return GPUTarget("cuda", int(arch), 32)
    return GPUTarget("hip", arch, 64 if arch.startswith("gfx9") else 32)


def describe(kernel: Any, job: Job) -> ASTSource:
    """The kernel with its argument types, constants and hints, as Triton's launcher would state them."""
    signature, hints = {}, {}
    for index, name in enumerate(kernel.arg_names):
        kind, divisor = job["signature"].get(name, "constexpr"), ""
        if isinstance(kind, str):  # the other kind is a tuple of types
            kind, _, divisor = kind.partition(":")
        signature[name] = kind
        facts = [["tt.divisibility", int(divisor)]] if divisor else []
        if job["small_buffers"] and kind.startswith("*"):
            facts.append(["tt.pointer_range", 32])
        if facts:
            hints[index,] = facts
    return source_class(kernel)(kernel, signature, dict(job["constants"]), hints)


def source_class(kernel: Any) -> Any:
    if type(kernel).__name__ == "GluonJITFunction":
        return importlib.import_module("triton.experimental.gluon._runtime").GluonASTSource
    return ASTSource


def use_bare_file_names() -> None:
    """Make locations name `kernels.py`, not the folder that it happens to lie in."""
    start = code_generator.CodeGenerator.__init__

    def start_bare(*arguments: Any, file_name: str, **options: Any) -> None:
        start(*arguments, file_name=Path(file_name).name, **options)

    code_generator.CodeGenerator.__init__ = start_bare


def stages(kernel: Any, job: Job) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Compile one stage at a time, past Triton's cache, which would skip the passes that we came to see."""
    source = kernel if isinstance(kernel, ASTSource | TtirFile) else describe(kernel, job)
    target = gpu_target(job["target"])
    backend = make_backend(target)
    options = backend.parse_options(job["options"])
    if unknown := job["options"].keys() - vars(options).keys():
        raise ValueError(f"{job['target']} has no option {', '.join(sorted(unknown))}")
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    arguments = [options, backend.get_codegen_implementation(options), backend.get_module_map(), context]
    if "target" in inspect.signature(source.make_ir).parameters:  # from release 3.5
        arguments.insert(0, target)
    module = source.make_ir(*arguments)
    metadata = {"target": vars(target), **vars(options), "triton_version": triton.__version__}
    yield "source", module, metadata

    pipeline: dict[str, Any] = {}
    backend.add_stages(pipeline, options, source.language)
    for name, stage in pipeline.items():
        module = stage(module, metadata)
        yield name, module, metadata


def compile_job(job: Job, folder: Path, kernel: Any) -> None:
    os.environ.update(job["environment"])
    # Release 3.9 says this once in each process, which would be at every capture.
    warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION is unset")
    if job["bare_file_names"]:
        use_bare_file_names()
    try:
        for name, module, metadata in stages(kernel or load_kernel(job), job):
            (folder / name).write_text(str(module), "utf-8")
            (folder / "metadata").write_text(json.dumps(metadata, default=str), "utf-8")
            if name == job["last_stage"]:
                return
    except Exception as error:
        (folder / "error").write_text(explain(error), "utf-8")


def explain(error: BaseException) -> str:
    """The error and its causes: Triton wraps a fault inside a called function once for each call."""
    message = "".join(traceback.format_exception_only(error))
    return message + explain(error.__cause__) if error.__cause__ else message


def run_forked(job: Job, folder: Path, kernel: Any = None) -> None:
    """Compile `kernel`, or else the one that the job names. A fork sees a notebook's functions too."""
    in_fork(lambda: compile_job(job, folder, kernel), folder, job["timeout"])


def in_fork(work: Callable[[], None], folder: Path, timeout: int) -> None:
    """What it prints on standard error goes to `log` in the folder, and a crash is told in `error`."""
    if (worker := os.fork()) == 0:
        status = 1
        try:
            faulthandler.disable()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(timeout)
            os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), STANDARD_ERROR)
            work()
            status = 0
        finally:
            os._exit(status)
    try:
        code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    except KeyboardInterrupt:
        os.kill(worker, signal.SIGKILL)
        os.waitpid(worker, 0)
        raise
    if code == -signal.SIGALRM:
        (folder / "error").write_text(f"Triton did not finish in {timeout} s")
    elif code:
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        (folder / "error").write_text(f"Triton crashed ({cause})")


if __name__ == "__main__":
    for request in json.load(sys.stdin):
        run_forked(request, Path(request["folder"]))
