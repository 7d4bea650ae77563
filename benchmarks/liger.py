"""Liger-Kernel's norms and losses in bf16: our whole compiler beside Triton's, from the same TTIR and warps.

Run it as the topic `gpu` is run: first where MLIR and the wheels are, which compiles both sides and checks
them on the CPU, and then on a Hopper GPU, which needs no Liger.
"""

import importlib.util
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import workbench as wb
from benchmarks.gpu import FOLDER, compile_with_triton, median_seconds, peer_launcher, recorded
from benchmarks.harness import Measurement, geometric_mean
from support.gpu import has_gpu
from support.kernels.hopper import MULTIPROCESSORS
from support.wheels import Unavailable, in_child
from workbench import runtime
from workbench.signature import Signature

RELEASE, ROUNDS = "3.9", 11
EPSILON = 1e-6
#: Of the whole of a result. Rounding to bf16 twice, as Llama's norm does, gives 0.0024.
MOST_ERROR = 5e-3
#: The CPU is given a small multiple of this many rows, which keeps the promises that Triton compiled in.
FEW_ROWS = 16
#: From this many narrow rows on, Liger's RMS norm takes a block of them at a time.
MANY_ROWS, ROWS_OF_A_BLOCK = 2**15, 16


class Trial(NamedTuple):
    op: str
    backward: bool
    rows: int
    columns: int

    @property
    def name(self) -> str:
        return f"liger_{self.op}{'_backward' * self.backward}_{self.columns}"


def trials() -> Iterator[Trial]:
    """The widths of Llama 3 8B and Qwen3 32B, that of a head, and the vocabularies of Llama 3 and 2."""
    for op, rows, columns in (
        ("rms_norm", 16384, 4096),
        ("rms_norm", 8192, 5120),
        ("rms_norm", 2**18, 128),
        ("layer_norm", 16384, 4096),
        ("layer_norm", 8192, 5120),
        ("kl_div", 2048, 128256),
    ):
        yield from (Trial(op, backward, rows, columns) for backward in (False, True))
    # These compute their gradients on the way forwards.
    yield Trial("cross_entropy", False, 2048, 128256)
    yield Trial("cross_entropy", False, 4096, 32000)
    yield Trial("jsd", False, 1024, 128256)


class Problem(NamedTuple):
    """`arguments` have Liger's names. `results` pairs an array with torch's answer for it, or for its sum."""

    programs: int
    arguments: dict[str, Any]
    results: list[tuple[Any, Any]]
    #: What the kernel overwrites, as it is before a launch.
    start: Any = None

    def given(self, signature: Signature) -> list[Any]:
        """The strides that are left out are those of whole rows."""
        found = {name: self.arguments["n_cols"] for name in _names(signature) if "stride" in name}
        return [(found | self.arguments)[name] for name in _names(signature)]

    def check(self, launch: Callable[[], object]) -> None:
        for array, _ in self.results:
            array.fill_(math.nan)
        if self.start is not None:
            self.results[0][0].copy_(self.start)
        launch()
        for position, (array, answer) in enumerate(self.results):
            result = array.sum(0) if array.ndim > answer.ndim else array
            error = float((result - answer).norm() / answer.norm())
            assert error < MOST_ERROR, f"result {position} has the relative error {error}"


def _names(signature: Signature) -> list[str]:
    return [parameter.name for parameter in signature.parameters]


def norm(trial: Trial, rows: int, device: str) -> Problem:
    import torch

    is_rms, columns = trial.op == "rms_norm", trial.columns
    x, dy, out = (torch.randn(3, rows, columns, device=device) + 0.5).bfloat16()
    w, b = torch.randn(2, columns, device=device).bfloat16()
    exact_x, exact_w, exact_b = exact = [each.float().requires_grad_() for each in (x, w, b)]
    mean = exact_x.mean(1, keepdim=True) * (not is_rms)
    rstd = ((exact_x - mean).square().mean(1, keepdim=True) + EPSILON).rsqrt()
    y = (exact_x - mean) * rstd * exact_w + exact_b * (not is_rms)
    mean, rstd = mean.detach().flatten(), rstd.detach().flatten()
    arguments = {"X_ptr": x, "W_ptr": w, "B_ptr": b, "Mean_ptr": mean.clone(), "RSTD_ptr": rstd.clone()}
    arguments |= {"n_rows": rows, "n_cols": columns, "eps": EPSILON, "offset": 0.0}
    if not trial.backward:
        results = [(out, y.detach()), (arguments["RSTD_ptr"], rstd), (arguments["Mean_ptr"], mean)]
        programs = rows // ROWS_OF_A_BLOCK if trial.rows >= MANY_ROWS else rows
        return Problem(programs, arguments | {"Y_ptr": out}, results[: 2 if is_rms else 3])
    dw, db = torch.empty(2, MULTIPROCESSORS, columns, device=device)
    arguments |= {"rows_per_program": math.ceil(trial.rows / MULTIPROCESSORS), "DB_ptr": db}
    for name, array in {"Y": dy, "X": out, "W": dw}.items():
        arguments[f"{'d' if is_rms else 'D'}{name}_ptr"] = array
    results = list(zip((out, dw, db), torch.autograd.grad(y, exact, dy.float()), strict=True))
    return Problem(MULTIPROCESSORS, arguments, results[: 2 if is_rms else 3])


def cross_entropy(trial: Trial, rows: int, device: str) -> Problem:
    import torch

    x = (3 * torch.randn(rows, trial.columns, device=device)).bfloat16()
    classes, loss = torch.randint(trial.columns, (rows,), device=device), torch.empty(rows, device=device)
    exact = x.float().requires_grad_()
    losses = torch.nn.functional.cross_entropy(exact, classes, reduction="none") / rows
    arguments = {"X_ptr": x, "Y_ptr": classes, "loss_ptr": loss, "n_cols": trial.columns}
    arguments |= {
        "n_non_ignore": rows,
        "sum_non_ignore_weight": rows,
        "weight_sum": 0.0,
        "ignore_index": -100,
    }
    arguments |= {"token_accuracy_stride": 0, "predicted_tokens_stride": 0}
    results = [(x, *torch.autograd.grad(losses.sum(), exact)), (loss, losses.detach())]
    return Problem(rows, arguments, results, x.clone())


def kl_div(trial: Trial, rows: int, device: str) -> Problem:
    import torch

    log_q = torch.randn(rows, trial.columns, device=device).log_softmax(1).bfloat16()
    p = torch.randn(rows, trial.columns, device=device).softmax(1).bfloat16()
    if trial.backward:
        dx, upstream = torch.empty_like(p), torch.full((1,), 3.0, device=device)
        arguments = {"target_ptr": p, "grad_output_ptr": upstream, "dx_ptr": dx, "scale": 1 / rows}
        return Problem(rows, arguments | {"n_cols": trial.columns}, [(dx, -3 * p.float() / rows)])
    loss = torch.empty(rows, device=device)
    arguments = {"y_ptr": log_q, "gt_ptr": p, "loss_ptr": loss, "n_cols": trial.columns, "eps": 1e-10}
    answer = torch.nn.functional.kl_div(log_q.float(), p.float(), reduction="none").sum(1)
    return Problem(rows, arguments, [(loss, answer)])


def jsd(trial: Trial, rows: int, device: str) -> Problem:
    import torch

    log_q, log_p = torch.randn(2, rows, trial.columns, device=device).log_softmax(2).bfloat16()
    exact = log_q.float().requires_grad_(), log_p.float()
    log_mean = torch.logaddexp(*exact) - math.log(2)
    losses = sum(each.exp() * (each - log_mean) for each in exact) / 2 / rows
    loss, dx = torch.empty_like(losses), torch.empty_like(log_q)
    arguments = {"X_ptr": log_q, "Y_ptr": log_p, "loss_ptr": loss, "dX_ptr": dx, "n_cols": trial.columns}
    arguments |= {"label_ptr": torch.empty(1, device=device), "n_non_ignore": rows}
    results = [(dx, *torch.autograd.grad(losses.sum(), exact[0])), (loss, losses.detach())]
    return Problem(rows, arguments, results)


PROBLEMS = {
    "rms_norm": norm,
    "layer_norm": norm,
    "cross_entropy": cross_entropy,
    "kl_div": kl_div,
    "jsd": jsd,
}


@cache
def compiled_by_triton(op: str, rows: int, columns: int) -> list[Any]:
    """The kernels of Liger's own function, forwards and backwards."""
    with wb.intercept(keep=0) as launches:
        from support.liger import OPS, inputs_of

        # A norm's rows pick its kernel and its constants.
        inputs = inputs_of(OPS[op], rows if "norm" in op else FEW_ROWS, columns, "cuda")
        result = OPS[op].theirs(*(each.bfloat16() if each.is_floating_point() else each for each in inputs))
        result.backward(result.new_ones(result.shape))
    return [launch.compilation for launch in launches]


def compile_both(trial: Trial) -> None:
    """Save both sides, and check them and their arguments on the CPU."""
    saved = FOLDER / f"{trial.name}.ptx"
    saved.unlink(missing_ok=True)
    theirs = compiled_by_triton(trial.op, trial.rows, trial.columns)[trial.backward]
    compile_with_triton({trial.name: theirs.stages["ttgir"]}, RELEASE)
    options = {name: theirs.metadata[name] for name in ("num_warps", "num_stages", "enable_fp_fusion")}
    ours = wb.compile(wb.parse(theirs.stages["ttir"], release=RELEASE), "cuda:90", **options)
    problem = PROBLEMS[trial.op](trial, FEW_ROWS * (17 if "norm" in trial.op else 1), "cpu")
    for kernel in wb.emulate(ours), theirs.kernel:
        problem.check(partial(kernel[problem.programs], *problem.given(ours.signature)))
    ours.save(saved)


def measure(trial: Trial) -> Measurement:
    ours, problem = runtime.load(FOLDER / f"{trial.name}.ptx"), PROBLEMS[trial.op](trial, trial.rows, "cuda")
    grid, arguments, graphs = (problem.programs,), problem.given(ours.signature), []
    for launcher in ours[grid], partial(peer_launcher(trial, RELEASE, ours.signature), grid):
        problem.check(partial(launcher, *arguments))
        graphs.append(recorded(partial(launcher, *arguments)))
    work, size = trial.op + ", backwards" * trial.backward, f"{trial.rows:,} x {trial.columns:,}"
    return Measurement(work, size, *median_seconds(graphs, ROUNDS), f"Triton {RELEASE}", 0.95)


def for_each_trial(work: Callable[[Trial], Any], failed: list[str]) -> Iterator[Any]:
    """One that fails must not cost the figures of the others."""
    for trial in trials():
        if re.search(os.environ.get("BENCHMARKS_ONLY", ""), trial.name):
            try:
                yield work(trial)
            except Exception as error:
                print(f"{trial.name}: {type(error).__name__}: {error}", file=sys.stderr)
                failed.append(trial.name)


def compile_all() -> list[str]:
    """Runs in a child that has Triton and Liger, and names the trials that failed."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    failed: list[str] = []
    list(for_each_trial(compile_both, failed))
    return failed


def rows() -> Iterator[Measurement]:
    failed, measured = [], []
    if importlib.util.find_spec("mlir"):
        failed = in_child("benchmarks.liger:compile_all", release=RELEASE, torch=True)
    for row in for_each_trial(measure, failed) if has_gpu() else ():
        measured.append(row)
        yield row
    if measured:
        yield geometric_mean("Liger's kernels", measured, None)
    assert not failed, ", ".join(failed)
    if not has_gpu():
        raise Unavailable("there is no GPU with torch here; both sides are compiled in build/gpu")
