"""Our whole compiler beside Triton's, from the same TTIR and options, and our best beside NVIDIA's libraries.

Run it as the topic `gpu` is run: first where MLIR and the wheels are, and then on a Hopper GPU.
"""

import importlib.util
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from benchmarks.gpu import FOLDER, Trial, median_seconds, peer_launcher, recorded
from benchmarks.harness import Measurement, geometric_mean
from support.gpu import has_gpu
from support.kernels import CASES, Case, ir_text, ir_texts
from support.kernels.hopper import HOPPER, MULTIPROCESSORS
from support.wheels import Unavailable, in_child
from workbench import runtime

RELEASE = "3.9"
#: The tokens of all heads together.
TOKENS = 2**17
#: The constants that give the block of each descriptor.
_BLOCKS = {"a": "BM BK", "b": "BK BN", "c": "BM BN"} | {"q": "BM WIDTH", "k": "BN WIDTH"}
_BLOCKS |= {"out": _BLOCKS["q"], "v": _BLOCKS["k"]}
_TYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp8e4nv": "float8_e4m3fn"}


def _variant(base: str, name: str, warps: int, stages: int, **constants: Any) -> Case:
    case = (CASES | HOPPER)[base].variant(f"ttir_{name}", warps, **constants)
    blocks = {
        argument: f"tensordesc<fp16{[case.constants[side] for side in _BLOCKS[argument].split()]}>"
        for argument, type_ in case.signature.items()
        if type_.startswith("tensordesc")
    }
    return replace(case, signature=case.signature | blocks, num_stages=stages)


def trials() -> Iterator[Trial]:
    square, wide = {"BM": 128, "BN": 128, "BK": 64}, {"BM": 128, "BN": 256, "BK": 64}
    cases = [
        _variant("matmul", "matmul", 4, 3, **square),
        _variant("matmul_bf16", "matmul_bf16", 8, 4, **square),
        _variant("matmul_fp8e4", "matmul_fp8", 8, 3, BM=128, BN=128, BK=128),
        _variant("matmul_tf32", "matmul_tf32", 8, 3, BM=128, BN=128, BK=32),
        _variant("matmul_grouped", "matmul_grouped", 8, 4, **wide),
        _variant("matmul_persistent", "matmul_persistent", 8, 3, **wide),
        _variant("tma_matmul_host", "matmul_tma", 4, 3),
        _variant("tma_persistent_host", "matmul_tma_persistent", 8, 3),
        _variant("specialised_matmul", "matmul_specialised", 4, 3),
        _variant("attention", "attention_64", 4, 3),
        _variant("attention", "attention_128", 8, 3, WIDTH=128, BN=128),
        _variant("attention", "attention_causal_64", 4, 3, BM=64, CAUSAL=True),
        _variant("attention", "attention_causal_128", 8, 3, WIDTH=128, CAUSAL=True),
        _variant("tma_attention_device", "attention_tma_64", 4, 3),
        _variant("tma_attention_host", "attention_tma_128", 8, 3),
        _variant("specialised_attention", "attention_specialised_128", 4, 2),
        _variant("tma_attention_persistent", "attention_tma_causal_128", 8, 2),
    ]
    for case in cases:
        yield Trial(case, 4096, {RELEASE: 0.95})
    for case in cases:
        if re.search("grouped|persistent|specialised|tma_128", case.name):
            yield Trial(case, 16384 if "attention" in case.name else 8192, {RELEASE: 0.95})


def contests() -> Iterator[tuple[Trial, str]]:
    """Our best configurations, each with the name of the work."""
    matmul = _variant("tma_persistent_grouped", "best_matmul", 8, 3, GROUP=8)
    yield from ((Trial(matmul, side, {}), "matmul") for side in (4096, 8192))
    cases = {
        "width 128": _variant("tma_attention_persistent", "best_attention_128", 8, 2, CAUSAL=False),
        "width 64": _variant("tma_attention_host", "best_attention_64", 4, 2, BM=64, WIDTH=64),
        "causal, width 128": _variant("tma_attention_persistent", "best_attention_causal_128", 8, 2),
        "causal, width 64": _variant(
            "tma_attention_persistent", "best_attention_causal_64", 4, 2, BM=64, WIDTH=64
        ),
    }
    for work, case in cases.items():
        yield from ((Trial(case, tokens, {}), f"attention, {work}") for tokens in (4096, 16384))


def compile_both(chosen: Sequence[Trial]) -> None:
    import workbench as wb

    FOLDER.mkdir(parents=True, exist_ok=True)
    cases = {trial.name: trial.case for trial in chosen}
    theirs = ir_texts(RELEASE, "sm90", kernels=cases.values())
    texts = {trial.name: theirs[trial.case.name] for trial in chosen if trial.peers}
    in_child("benchmarks.gpu:compile_with_triton", texts, RELEASE, release=RELEASE)
    for name, case in cases.items():
        module = wb.parse(ir_text(case, RELEASE, "sm90", "ttir"))
        kernel = wb.compile(module, "cuda:90", num_warps=case.num_warps, num_stages=case.num_stages)
        kernel.save(FOLDER / f"{name}.ptx")


class Problem(NamedTuple):
    """Inputs and answers are made on the GPU, as NumPy would take minutes at these sizes."""

    grid: tuple[int, ...]
    arguments: list[Any]
    output: Any
    answer: Any
    library: Callable[[], object]


def product(case: Case, side: int) -> Problem:
    import torch

    given, wanted = (getattr(torch, _TYPES[re.findall(r"[bf][fp]\w+", case.signature[x])[0]]) for x in "ac")
    a, b = torch.randn(2, side, side, device="cuda").to(given)
    c = torch.empty(side, side, device="cuda", dtype=wanted)
    down, across = side // case.constants["BM"], side // case.constants["BN"]
    programs = MULTIPROCESSORS if "persistent" in case.function else down * across
    grid = (programs,) if re.search("persistent|grouped", case.function) else (down, across)
    arguments = [{"a": a, "b": b, "c": c}.get(name, side) for name in case.signature]
    return Problem(grid, arguments, c, a.float() @ b.float(), lambda: torch.matmul(a, b, out=c))


def attention(case: Case, length: int) -> Problem:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention as attend

    width, causal = case.constants["WIDTH"], case.constants.get("CAUSAL", False)
    q, k, v, out = torch.randn(4, 1, TOKENS // length, length, width, device="cuda").half()

    def library() -> object:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return attend(q, k, v, is_causal=causal)

    arguments = [*(each.view(-1, width) for each in (q, k, v, out)), length, width**-0.5]
    answer = attend(q.float(), k.float(), v.float(), is_causal=causal)
    grid: tuple[int, ...] = (length // case.constants["BM"], TOKENS // length)
    if "persistent" in case.function:
        # Causal blocks differ in length, so they are better dealt out by the GPU, a program for each.
        grid = (grid[0] * grid[1] if causal else MULTIPROCESSORS,)
    return Problem(grid, arguments, out, answer, library)


def checked_graph(launcher: Callable[..., None], problem: Problem) -> Any:
    problem.output.fill_(float("nan"))
    launcher(problem.grid, *problem.arguments)
    error = float((problem.output.float() - problem.answer).norm() / problem.answer.norm())
    assert error < 3e-3, f"the relative error is {error}"
    return recorded(lambda: launcher(problem.grid, *problem.arguments))


def measure(trial: Trial) -> list[float]:
    """The seconds of ours and of Triton, or of NVIDIA's library if the trial names no peer."""
    problem = (attention if "attention" in trial.name else product)(trial.case, trial.size)
    ours = runtime.load(FOLDER / f"{trial.name}.ptx")
    graphs = [checked_graph(lambda grid, *arguments: ours[grid](*arguments), problem)]
    if trial.peers:
        graphs.append(checked_graph(peer_launcher(trial, RELEASE, ours.signature), problem))
    else:
        problem.library()
        graphs.append(recorded(problem.library))
    return median_seconds(graphs, rounds=21 if trial.peers else 41)


def rows() -> Iterator[Measurement]:
    is_wanted = re.compile(os.environ.get("BENCHMARKS_ONLY", "")).search
    chosen = [trial for trial in trials() if is_wanted(trial.name)]
    best = [(trial, work) for trial, work in contests() if is_wanted(trial.name)]
    if importlib.util.find_spec("mlir"):
        compile_both([*chosen, *(trial for trial, _ in best)])
    if not has_gpu():
        raise Unavailable("there is no GPU with torch here; both sides are compiled in build/gpu")
    beside_triton = []
    for trial in chosen:
        ours, triton = measure(trial)
        beside_triton.append(
            Measurement(trial.case.name, f"{trial.size:,}", ours, triton, f"Triton {RELEASE}", 0.95)
        )
        yield beside_triton[-1]
    if beside_triton:
        yield geometric_mean("matrix kernels", beside_triton, 1.05)
    for trial, work in best:
        ours, library = measure(trial)
        yield Measurement(
            f"best {work}", f"{trial.size:,}", ours, library, "cuBLAS" if work == "matmul" else "cuDNN", 1
        )
