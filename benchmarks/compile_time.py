"""`wb.compile` against Triton 3.9's `make_llir` and `make_ptx`; from TTIR, `make_ttgir` too.

Both start from a parsed module in a warm process, and neither uses a cache. Our code generator is a child
that stays running, so only wall-clock time counts all of our work.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import workbench as wb
from benchmarks.harness import Measurement, clock, geometric_mean, seconds
from support.kernels import CASES, ir_texts
from support.kernels.hopper import HOPPER
from support.ptxas import assemble
from support.wheels import in_child, wheel

RELEASE = "3.9"
CAPABILITY = 80
RUNS = 3
DEFAULT_STAGES = 3


def triton_seconds(text: str, num_warps: int, chip: str = "", ttir_stages: int | None = None) -> float:
    """To PTX, or to the assembly of one of AMD's CDNA chips. This runs in a child that can import Triton.

    If `ttir_stages` is given, the text is TTIR, to be compiled for Hopper with that many stages.
    """
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import make_backend

    from_ttir = ttir_stages is not None
    capability = 90 if from_ttir else CAPABILITY
    target = GPUTarget("hip", chip, 64) if chip else GPUTarget("cuda", capability, 32)
    backend = make_backend(target)
    stages = {"num_stages": ttir_stages} if from_ttir else {}
    options = backend.parse_options({"num_warps": num_warps, "enable_fp_fusion": True, **stages})
    times = []
    with tempfile.NamedTemporaryFile("w", suffix=".ttgir") as file:
        print(text, file=file, flush=True)
        for _ in range(1 + RUNS):
            context = ir.context()
            ir.load_dialects(context)
            backend.load_dialects(context)
            module = ir.parse_mlir_module(file.name, context)
            module.context = context
            metadata = {"target": target, **vars(options)}
            start = clock()
            if from_ttir:
                module = backend.make_ttgir(module, metadata, options, capability)
            if chip:
                asm = backend.make_amdgcn(backend.make_llir(module, metadata, options), metadata, options)
            else:
                llvm = backend.make_llir(module, metadata, options, capability)
                asm = backend.make_ptx(llvm, metadata, options, capability)
            times.append(clock() - start)
            assert ("s_endpgm" if chip else ".entry") in asm
    return min(times[1:])


def to_ptx(module: wb.Module) -> str:
    return wb.compile(module, f"cuda:{CAPABILITY}").asm


def whole_compilers() -> Iterator[Measurement]:
    """From TTIR to PTX for Hopper. Gluon's kernels have no TTIR."""
    cases = {name: case for name, case in (CASES | HOPPER).items() if not name.startswith("gluon")}
    for name, text in ir_texts(RELEASE, "sm90", "ttir", cases.values()).items():
        module = wb.parse(text, release=RELEASE, file=name)
        warps, stages = cases[name].num_warps, cases[name].num_stages or DEFAULT_STAGES
        work = partial(wb.compile, module, "cuda:90", num_warps=warps, num_stages=stages)
        ours = seconds(lambda work=work: work().asm, lambda ptx: assemble(ptx).registers > 0, runs=RUNS)
        peer = in_child(f"{__name__}:triton_seconds", text, warps, "", stages, release=RELEASE)
        yield Measurement("TTIR to PTX", name, ours, peer, f"Triton {RELEASE}", target=1)


def assembles(ptx: str) -> bool:
    """Whether NVIDIA's assembler accepts it. The tests check what the same lowering computes."""
    ptxas = wheel(RELEASE) / "triton" / "backends" / "nvidia" / "bin" / "ptxas"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "kernel.ptx").write_text(ptx)
        command = [ptxas, "-O0", f"--gpu-name=sm_{CAPABILITY}", "kernel.ptx"]
        return ".entry" in ptx and subprocess.run(command, cwd=scratch).returncode == 0


def rows() -> Iterator[Measurement]:
    measured, refused = [], []
    for name, text in ir_texts(RELEASE, f"sm{CAPABILITY}").items():
        try:
            module = wb.parse(text, release=RELEASE, file=name)
            ours = seconds(partial(to_ptx, module), assembles, runs=RUNS)
        except wb.Error as error:
            refused.append(str(error).partition("\n")[0])
            continue
        peer = in_child(f"{__name__}:triton_seconds", text, CASES[name].num_warps, release=RELEASE)
        measured.append(Measurement("TTGIR to PTX", name, ours, peer, f"Triton {RELEASE}", target=1))
        yield measured[-1]
    if measured:
        yield geometric_mean("TTGIR to PTX", measured, target=2)
    yield from (whole := list(whole_compilers()))
    matrix = [row for row in whole if re.search("matmul|attention|persistent|gemm|dot", row.size)]
    yield geometric_mean("TTIR to PTX, matrix kernels", matrix, target=None)
    yield geometric_mean("TTIR to PTX", whole, target=3)
    if refused:
        raise AssertionError(f"{len(refused)} kernels did not compile: {'; '.join(refused)}")
