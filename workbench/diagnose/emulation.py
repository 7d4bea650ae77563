"""`wb.emulate`: the code that a GPU would run, launched on the CPU with every check."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from workbench import codegen
from workbench.arguments import as_path
from workbench.diagnose.profiling.code import Code
from workbench.dumps.history import History
from workbench.dumps.loading import load_dump
from workbench.dumps.snapshot import Snapshot
from workbench.emulator.faults import BrokenPromise
from workbench.emulator.kept_builds import kept
from workbench.emulator.launch import Launcher
from workbench.emulator.ptx.kernel import PtxKernel
from workbench.errors import Error, Note, Place
from workbench.hardware import Gpu, find_gpu, known_gpu
from workbench.ir.graph import Graph
from workbench.ir.module import Module
from workbench.ir.types import TensorDescType
from workbench.passes.lowering.entry import entry_point, signature_of
from workbench.passes.lowering.target import Executable
from workbench.passes.plans.tensor_maps import tensor_map_shape
from workbench.runtime import cuda
from workbench.signature import Signature
from workbench.targets.cpu.promises import Promises
from workbench.targets.kernel import Kernel, compile

if TYPE_CHECKING:
    from workbench.diagnose.profiling.profile import Profile

_SOURCES = (
    "a kernel's folder in Triton's cache, a capture, a kernel compiled for cuda, or a file that it saved"
)
_LOWERED = "Triton's TTGIR, as workbench lowers it"


class Emulation:
    """Launch it as `kernel[grid](*arguments)`. `checked` says whose code that runs."""

    def __init__(self, executable: Executable, signature: Signature, code: Code, checked: str = "") -> None:
        self.executable, self.signature, self.code = executable, signature, code
        self.target, self.checked = code.gpu.name, checked or code.description

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *arguments, **options: self.launch(grid, arguments, **options)

    def launch(self, grid: Any, arguments: Sequence[Any], **options: Any) -> Any:
        try:
            if options.pop("profile", False):
                return self.profile(self.code, grid, arguments, **options)
            return self.executable.launch(grid, arguments, **options)
        except Error as error:
            if not error.cause.startswith("cannot launch"):
                checked = _LOWERED if isinstance(error, BrokenPromise) else self.checked
                error.notes.append(Note(f"the code that ran is {checked}"))
            raise

    def profile(self, code: Code, grid: Any, arguments: Sequence[Any], **options: Any) -> Profile:
        from workbench.diagnose.profiling.profile import Profile

        assert isinstance(self.executable, Launcher)
        return Profile(self.executable, code, grid, arguments, **options)

    def __call__(self, *arguments: Any, **options: Any) -> None:
        raise self.signature.error("it needs a grid, as in kernel[4, 2](x, out, n)")

    def __repr__(self) -> str:
        return f"<Kernel {self.signature.name} for {self.target}, on the CPU: {self.checked}>"


def emulate(source: str | os.PathLike[str] | History | Kernel | cuda.CudaKernel) -> Emulation:
    """A kernel that launches on host arrays, with the arguments that the IR has.

    `source` is a kernel's folder in Triton's cache, a capture, a kernel compiled for `cuda:*`, or a file that
    one saved. For NVIDIA its PTX is run. For AMD it is Triton's TTGIR, as workbench lowers that.
    """
    codegen.start()
    if isinstance(source, str | os.PathLike):
        path = as_path(source, _SOURCES)
        return _of_triton(load_dump(path)) if os.path.isdir(path) else _of_ours(_saved(path), path)
    if isinstance(source, History):
        return _of_triton(source)
    if isinstance(source, Kernel) and isinstance(source.executable, cuda.CudaKernel):
        return _of_ours(source.executable, f"<PTX of {source.signature.name}>", source)
    if isinstance(source, cuda.CudaKernel):
        return _of_ours(source, f"<PTX of {source.signature.name}>")
    given = repr(source) if isinstance(source, Kernel) else type(source).__name__
    raise Error(f"wb.emulate takes {_SOURCES}, not {given}; to run IR, use wb.compile(module, 'cpu')")


def _saved(path: str) -> cuda.CudaKernel:
    try:
        return cuda.load(path)
    except Error as error:
        if os.path.exists(f"{os.path.splitext(path)[0]}.ttgir"):
            error.cause += ". For Triton's PTX give its folder, whose other files say how to launch it"
        raise


def _of_ours(kernel: cuda.CudaKernel, file: str, compiled: Kernel | None = None) -> Emulation:
    # A blank line stands for the header, so that lines are counted as in `asm` and in the saved file.
    gpu = find_gpu(kernel.target)
    code = PtxKernel(
        f"\n{kernel.ptx}", file, gpu, kernel.signature, _sources_of(compiled) if compiled else None
    )
    known = Code("workbench's PTX", gpu, None, lambda: kernel.ptx)
    launcher = code.launcher()
    launcher.plan.path = compiled.module.graph.path if compiled else ""
    return Emulation(launcher, code.signature, _with_ir_of(compiled, known) if compiled else known)


def emulation_of(kernel: Kernel) -> Emulation:
    """For a profile of what `wb.compile` gave. The CPU's registers are those of its IR on its GPU."""
    if kernel.target.startswith("cuda"):
        return emulate(kernel)
    if not isinstance(kernel.executable, Launcher):
        raise kernel.signature.error(
            f"code for {kernel.target} cannot be run: profile wb.compile(module, 'cpu')"
        )
    code = _with_ir_of(kernel, _lowered("workbench's lowering", kernel.gpu, kernel.module))
    return Emulation(kernel.executable, kernel.signature, code)


def _with_ir_of(kernel: Kernel, code: Code) -> Code:
    is_laid_out = any(record.name == "assign-layouts" for record in kernel.trace.passes)
    return code._replace(module=kernel.module, has_our_layouts=is_laid_out)


def _lowered(description: str, gpu: Gpu, module: Module) -> Code:
    return Code(description, gpu, module, lambda: compile(module, gpu.name).asm)


def _sources_of(kernel: Kernel) -> dict[int, Place]:
    """Our PTX has no `.loc`. The lines that know their ops are the same instructions, with other comments."""

    def code(text: str) -> str:
        return text.partition("//")[0].strip()

    graph, numbered = kernel.module.graph, enumerate(map(code, kernel.asm.split("\n")), 1)
    own = [(number, text) for number, text in numbered if text.endswith(";")]
    known = [line for line in kernel.lines() if code(line.text).endswith(";")]
    pairs = zip(own, known, strict=False)
    ops = {
        number: graph.find(line.op) for (number, text), line in pairs if line.op and text == code(line.text)
    }
    return {number: source for number, op in ops.items() if (source := getattr(op, "source", None))}


def _of_triton(history: History) -> Emulation:
    place = Place(history.start.path)
    if history.error:
        raise history.error
    if len(history.kernels) > 1:
        raise Error(f"this holds several kernels ({history.name}): give the folder of one", place)
    if "ttgir" not in history.stages:
        raise Error(f"this has no stage 'ttgir': wb.emulate takes {_SOURCES}", place)
    module = history.stages["ttgir"]
    # IR that was written by hand may name no target, but Triton records the one that it compiled for.
    gpu = known_gpu(module.graph.target or module.metadata.get("arch"))
    if gpu and gpu.is_amd:
        facts = (
            module.printed,
            module.file,
            module.metadata,
            module.graph.syntax.candidates,
            module.passes_run,
        )
        launcher = kept(lambda: compile(module, "cpu").executable, *facts)
        return Emulation(launcher, launcher.signature, _lowered(_LOWERED, gpu, module))
    if not gpu or "ptx" not in history.stages:
        raise Error("this has no stage 'ptx': to run its IR, use wb.compile(module, 'cpu')", place)
    ptx = history.stages["ptx"]
    code = PtxKernel(
        ptx.printed, ptx.file, gpu, as_triton_launches(module, module.graph), cluster=_cluster_of(module)
    )
    launcher = kept(code.launcher, ptx.printed, ptx.file, gpu.name, code.signature, code.cluster)
    checked = "Triton's PTX"
    try:
        launcher.before_launch = Promises(module).check
    except Error as error:
        checked += f", but not its IR's hints, assumptions and indices, since {error.cause}"
    return Emulation(
        launcher, code.signature, Code("Triton's PTX", gpu, module, ptx.__str__, history), checked
    )


def _cluster_of(module: Snapshot) -> list[int]:
    """Triton records its shape up to release 3.5. Since then it lies along x."""
    shape, ctas = module.metadata.get("cluster_dims"), module.graph.num_ctas
    is_recorded = (
        isinstance(shape, list) and all(isinstance(side, int) for side in shape) and math.prod(shape) == ctas
    )
    return list(shape or ()) if is_recorded else [ctas]


def as_triton_launches(module: Snapshot, graph: Graph) -> Signature:
    """The arguments are those of the IR. The rest is decided later, and is in what Triton recorded."""
    function = entry_point(graph)
    if graph.num_ctas != 1 and any(
        isinstance(value.type, TensorDescType) for value in function.body.arguments
    ):
        raise function.error(
            f"takes a descriptor for a cluster of {graph.num_ctas} CTAs, which the CPU cannot make"
        )
    recorded = {name: module.metadata.get(name) for name in ("shared", "num_warps", "global_scratch_size")}
    for name, number in recorded.items():
        if not isinstance(number, int) or not (name == "num_warps") <= number < 2**31:
            cause = (
                f"the kernel's .json file must be beside it, with a number for '{name}', as in Triton's cache"
            )
            raise Error(cause, Place(module.file))
    signature = signature_of(graph, function)
    parameters = [
        each._replace(tensor_map=tensor_map_shape(value.type))
        if isinstance(value.type, TensorDescType)
        else each
        for each, value in zip(signature.parameters, function.body.arguments, strict=True)
    ]
    shared, warps, scratch = map(int, recorded.values())  # type: ignore[arg-type]
    return signature._replace(
        parameters=tuple(parameters), shared_bytes=shared, num_warps=warps, scratch_bytes=scratch
    )
