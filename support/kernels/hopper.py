"""Kernels beside the set that are tuned for Hopper: TMA, warp specialisation, and a grouped GEMM."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from support.kernels import launches
from support.kernels.case import Case, Launch
from support.kernels.table import CASES, LARGE

HOPPER: dict[str, Case] = {}
#: Gluon's interface keeps changing, so its kernels are written for these.
GLUON_RELEASES = ("3.8", "3.9")
MULTIPROCESSORS = 132


def _persistent(case: Case, rng: Generator, side: int) -> Launch:
    """With few tiles, each program still takes several."""
    run = launches.matmul(case, rng, side)
    return replace(run, grid=(min(launches.cdiv(run.grid[0] * run.grid[1], 2), MULTIPROCESSORS),))


def _attention(case: Case, rng: Generator, length: int) -> Launch:
    """A descriptor sees the heads as one matrix."""
    case = case.variant("", CAUSAL=case.constants.get("CAUSAL", False))
    run, width = launches.attention(case, rng, length), case.constants["WIDTH"]
    flat = {
        name: each.reshape(-1, width) for name, each in run.arguments.items() if isinstance(each, np.ndarray)
    }
    return replace(
        run,
        arguments=run.arguments | flat,
        reference=lambda: {"out": run.reference()["out"].reshape(-1, width)},
    )


def _persistent_attention(case: Case, rng: Generator, length: int) -> Launch:
    run = _attention(case, rng, length)
    return replace(run, grid=(min(launches.cdiv(run.grid[0] * run.grid[1], 2), MULTIPROCESSORS),))


def _grouped(case: Case, rng: Generator, side: int) -> Launch:
    sizes = [(side, 2 * side, side), (2 * side, side, side // 2), (side, side, 2 * side)]
    factors = [
        [launches.normal(rng, *shape, dtype=np.float16) for shape in ((m, k), (k, n))] for m, n, k in sizes
    ]
    ends = np.cumsum([(0, 0, 0), *((m * k, k * n, m * n) for m, n, k in sizes)], 0)
    a, b = (np.concatenate([pair[at].ravel() for pair in factors]) for at in (0, 1))
    problems = np.hstack([sizes, ends[:-1]]).astype(np.int32)
    return Launch(
        (min(3 * (side // 128) ** 2, MULTIPROCESSORS),),
        {"a": a, "b": b, "c": np.zeros(ends[-1, 2], np.float16), "problems": problems, "count": len(sizes)},
        lambda: {
            "c": np.concatenate([(x.astype(np.float32) @ y.astype(np.float32)).ravel() for x, y in factors])
        },
        (2 * side) ** 0.5 * 3e-3,
    )


def _tiles(*shape: int, gluon: bool = False) -> str:
    """The type of a descriptor that the host makes. In Gluon it names its layout."""
    layout = ",NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2)" * gluon
    return f"tensordesc<fp16{list(shape)}{layout}>"


def _add(
    name: str, source: str, types: dict[str, str], maker: Any, constants: dict[str, Any], **settings: Any
) -> None:
    signature = {argument: kind for arguments, kind in types.items() for argument in arguments.split()}
    size = 272 if maker in (launches.matmul, _persistent) else 384
    HOPPER[name] = Case(name, source, signature, maker, size, constants, **{"targets": ("sm90",)} | settings)


def _factors(gluon: bool = False) -> dict[str, str]:
    shapes = {"a": (128, 64), "b": (64, 256), "c": (128, 256)}
    return {name: _tiles(*shape, gluon=gluon) for name, shape in shapes.items()} | {"m n k": "i32:16"}


_POINTERS = {"a b c": "*fp16:16", "m n k": "i32:16"}
_WIDE, _WHOLE, _SPLIT = LARGE | {"BN": 256}, {"SPECIALIZE": False}, {"SPECIALIZE": True}
_HEADS, _SCALARS = {"BM": 128, "BN": 128, "WIDTH": 128}, {"length": "i32:16", "scale": "fp32"}

HOPPER["tma_matmul_host"] = CASES["matmul_host_descriptor"].variant("tma_matmul_host")
HOPPER["tma_matmul_device"] = CASES["matmul_descriptor"].variant("tma_matmul_device")
_add(
    "tma_persistent_host",
    "hopper.matmul_persistent_host",
    _factors(),
    _persistent,
    _WIDE | _WHOLE,
    num_warps=8,
)
_add(
    "tma_persistent_device",
    "hopper.matmul_persistent_device",
    _POINTERS,
    _persistent,
    _WIDE | _WHOLE,
    num_warps=8,
)
_add(
    "tma_attention_host",
    "hopper.attention_host",
    {"q k v out": _tiles(128, 128)} | _SCALARS,
    _attention,
    _HEADS | _WHOLE,
    num_warps=8,
)
_add(
    "tma_attention_device",
    "hopper.attention_device",
    {"q k v out": "*fp16:16"} | _SCALARS,
    _attention,
    _HEADS | _WHOLE | {"BN": 64, "WIDTH": 64},
)
# On Hopper, Triton makes partitions only of four warps, and only where the kernel makes its descriptors.
_add("specialised_matmul", "dots.matmul_descriptor", _POINTERS, launches.matmul, _WIDE | _SPLIT)
_add("specialised_persistent", "hopper.matmul_persistent_device", _POINTERS, _persistent, _WIDE | _SPLIT)
_add(
    "specialised_attention",
    "hopper.attention_device",
    {"q k v out": "*fp16:16"} | _SCALARS,
    _attention,
    _HEADS | _SPLIT,
    num_stages=2,
)
_add(
    "tma_persistent_grouped",
    "hopper.matmul_persistent_grouped",
    _factors(),
    _persistent,
    _WIDE | {"GROUP": 16},
    num_warps=8,
)
_add(
    "tma_attention_persistent",
    "hopper.attention_persistent",
    {"q k v out": _tiles(128, 128)} | _SCALARS,
    _persistent_attention,
    _HEADS | {"CAUSAL": True},
    num_warps=8,
    num_stages=2,
)
_add(
    "gluon_matmul",
    "partitions.matmul_in_partitions",
    _factors(gluon=True),
    _persistent,
    {"BM": 128, "BN": 256, "SLOTS": 3},
    num_warps=8,
)
_add(
    "gluon_attention",
    "partitions.attention_in_partitions",
    {
        "q": _tiles(64, 128, gluon=True),
        "k v": _tiles(128, 128, gluon=True),
        "out": _tiles(64, 128, gluon=True),
    }
    | _SCALARS,
    _attention,
    {"BM": 128, "WIDTH": 128, "SLOTS": 2},
)
_add(
    "grouped_gemm",
    "hopper.grouped_gemm",
    {"a b c": "*fp16:16", "problems": "*i32:16", "count": "i32"},
    _grouped,
    LARGE | {"BK": 32},
    targets=("sm80", "sm90"),
)
