"""The kernels of Triton's tutorials give NumPy's answer, as Triton's PTX and as ours, with no false alarm."""

from dataclasses import replace
from math import ceil, log2

import numpy as np
import pytest

import workbench as wb
from support.kernels.ir import CACHE
from support.kernels.ptx import compiled
from support.kernels.tutorials import TUTORIALS, tutorial_job
from tests import needs


def normal(*shape, dtype=np.float16):
    return np.random.standard_normal(shape).astype(dtype)


def close(actual, expected, tolerance=2e-2):
    np.testing.assert_allclose(actual.astype(np.float64), expected, tolerance, tolerance)


def dropout(launch, constants):
    x, keep, out = (
        normal(2000, dtype=np.float32),
        np.arange(2000, dtype=np.int32) % 3,
        np.zeros(2000, np.float32),
    )
    launch(2, x_ptr=x, x_keep_ptr=keep, output_ptr=out, n_elements=2000, p=0.5)
    close(out, np.where(keep, 2 * x, 0), 1e-6)


def layer_norm(launch, constants):
    x, w, b, y = normal(3, 1008), normal(1008), normal(1008), np.zeros((3, 1008), np.float16)
    mean, rstd = np.zeros((2, 4), np.float32)
    launch(3, X=x, Y=y, W=w, B=b, Mean=mean, Rstd=rstd, stride=1008, N=1008, eps=1e-5)
    x = x.astype(np.float64)
    close(y, (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * w + b)


def layer_norm_dx(launch, constants):
    """Rows 96 apart add to the same partial sums, under a lock."""
    x, dy, w = normal(100, 256), normal(100, 256), normal(256)
    dx, (dw, db) = np.zeros_like(x), np.zeros((2, 96, 256), np.float16)
    mean, rstd = x.mean(1, np.float32), 1 / x.std(1, np.float32)
    launch(
        100,
        DX=dx,
        DY=dy,
        DW=dw,
        DB=db,
        X=x,
        W=w,
        Mean=mean,
        Rstd=rstd,
        Lock=np.zeros(192, np.int32),
        stride=256,
        N=256,
    )
    unit, scaled = (x - mean[:, None]) * rstd[:, None], w * dy.astype(np.float64)
    close(
        dx,
        (scaled - unit * (unit * scaled).mean(1, keepdims=True) - scaled.mean(1, keepdims=True))
        * rstd[:, None],
    )
    close(dw.sum(0, np.float64), (dy * unit).sum(0))


def matmul(launch, constants, m=272, n=288, k=208):
    a, b, c = normal(m, k), normal(k, n), np.zeros((m, n), np.float16)
    given = b if "stride_bn" in constants else b.T.copy()
    arrays = {
        f"{name}_{kind}": array
        for name, array in zip("abc", (a, given, c), strict=True)
        for kind in ("ptr", "desc")
    }
    tiles = ceil(m / constants["BLOCK_SIZE_M"]) * ceil(n / constants["BLOCK_SIZE_N"])
    launch(
        min(tiles, constants.get("NUM_SMS", tiles)),
        **arrays,
        M=m,
        N=n,
        K=k,
        stride_am=k,
        stride_bk=n,
        stride_cm=n,
    )
    close(c, a.astype(np.float64) @ b)


def grouped(launch, constants):
    sizes, is_tma = np.array([[256, 128, 128], [128, 256, 192]], np.int32), "FP8" in constants
    a, b = [normal(m, k) for m, _, k in sizes], [normal(k, n) for _, n, k in sizes]
    groups = (
        a,
        [each.T.copy() for each in b] if is_tma else b,
        [np.zeros((m, n), np.float16) for m, n, _ in sizes],
    )
    tables = {
        f"group_{name}_ptrs": np.array([each.ctypes.data for each in group])
        for name, group in zip("abc", groups, strict=True)
    }
    strides = np.array([[each.shape[1] for each in three] for three in zip(*groups, strict=True)], np.int32)
    launch(
        constants["NUM_SM"],
        [each for group in groups for each in group],
        **tables,
        group_gemm_sizes=sizes,
        g_lds=strides,
        group_size=2,
    )
    for left, right, product in zip(a, b, groups[2], strict=True):
        close(product, left.astype(np.float64) @ right)


def softmax_of(q, k, is_causal):
    """The weights, and the logarithm to base 2 of each row's sum."""
    scores = q.astype(np.float64) @ k.swapaxes(1, 2) * 0.25
    weights = np.exp(np.where(np.tri(scores.shape[-1]) + (not is_causal), scores, -np.inf))
    return weights / weights.sum(2, keepdims=True), np.log2(weights.sum(2))


def attention(launch, constants):
    q, k, v, out = (normal(16, 256, constants["HEAD_DIM"]) for _ in range(4))
    sums = np.zeros((16, 256), np.float32)
    launch((2, 2), sm_scale=0.25, M=sums, Z=1, H=16, desc_q=q, desc_k=k, desc_v=v, desc_o=out, N_CTX=256)
    weights, expected = softmax_of(q[:2], k[:2], constants["STAGE"] == 3)
    close(out[:2], weights @ v[:2])
    close(sums[:2], expected)


def attention_backward(launch, constants):
    width = constants["HEAD_DIM"]
    q, k, v, do, dq, dk, dv = (normal(1, 256, width) for _ in range(7))
    weights, sums = softmax_of(q, k, True)
    delta = (weights @ v * do).sum(2)
    arrays = {"Q": q, "K": k * np.float16(0.25 * log2(np.e)), "V": v, "DO": do, "DQ": dq, "DK": dk, "DV": dv}
    arrays |= {"M": sums.astype(np.float32), "D": delta.astype(np.float32)}
    launch((2, 1, 1), **arrays, sm_scale=0.25, stride_z=0, stride_h=0, stride_tok=width, H=16, N_CTX=256)
    ds = weights * (do.astype(np.float64) @ v.swapaxes(1, 2) - delta[..., None]) * 0.25
    for actual, expected in (dv, weights.swapaxes(1, 2) @ do), (dq, ds @ k), (dk, ds.swapaxes(1, 2) @ q):
        close(actual, expected, 5e-2)


EVERY, WITH_TMA = ("sm80", "sm90", "sm100"), ("sm90", "sm100")
TWO_PROGRAMS = {"NUM_SMS": 2}
RUNS = [
    ("dropout", dropout, EVERY, {}),
    ("layer_norm", layer_norm, EVERY, {}),
    ("layer_norm_dx", layer_norm_dx, EVERY, {"BLOCK_SIZE_N": 256}),
    ("matmul_128x256x64", matmul, EVERY, {}),
    ("persistent_128", matmul, EVERY, TWO_PROGRAMS),
    ("grouped_128x128x32", grouped, EVERY, {"NUM_SM": 3}),
    ("grouped_tma", grouped, WITH_TMA, {"NUM_SM": 3}),
    ("tma", matmul, WITH_TMA, {}),
    ("tma_persistent", matmul, ["sm90"], TWO_PROGRAMS),
    ("tma_persistent", matmul, ["sm100"], TWO_PROGRAMS | {"WARP_SPECIALIZE": True}),
    ("descriptor_persistent", matmul, WITH_TMA, TWO_PROGRAMS),
    ("descriptor_specialised", matmul, WITH_TMA, TWO_PROGRAMS),
    ("attention_64_sm80", attention, ["sm80", "sm100"], {}),
    ("attention_128_causal_sm90", attention, ["sm90"], {}),
    ("attention_specialised", attention, ["sm90"], {}),
    ("attention_specialised", attention, ["sm100"], {"IS_HOPPER": False}),
    ("attention_backward_64", attention_backward, EVERY, {}),
]


@pytest.mark.parametrize(
    ("name", "run", "gpu", "changes"),
    [
        pytest.param(name, run, gpu, changes, id=f"{name}-{gpu}")
        for name, run, gpus, changes in RUNS
        for gpu in gpus
    ],
)
def test_a_tutorials_kernel(name, run, gpu, changes):
    tutorials, sources = needs.triton_python() / "tutorials", CACHE / "tutorials" / f"{name}-{gpu}"
    needs.triton_wheel("3.9")
    sources.mkdir(parents=True, exist_ok=True)
    constants = TUTORIALS[name].constants | changes
    job = replace(tutorial_job(tutorials, name, gpu, sources), constants=constants)
    history = wb.load_dump(compiled("3.9", sources, {"compiled": job})["compiled"])
    np.random.seed(0)
    target, options = f"cuda:{gpu[2:]}", {"num_warps": job.options["num_warps"]}
    ours = wb.compile(history.stages["ttgir"]), wb.compile(history.stages["ttir"], target, **options)
    for kernel in wb.emulate(history), *(wb.emulate(each.executable) for each in ours):

        def launch(grid, reachable=(), kernel=kernel, **named):
            wanted = [each.name for each in kernel.signature.parameters if each.kind != "derived"]
            kernel[grid](*(named[each] for each in wanted), reachable=reachable)

        run(launch, constants)
