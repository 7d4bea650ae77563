"""Seeded arguments and NumPy's answers for the kernels of `sources/`."""

import math

import ml_dtypes
import numpy as np
from numpy.random import Generator

from support.kernels.case import Case, Launch

DTYPES = {
    "fp32": np.float32,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
}


def element_type(case: Case, argument: str) -> type:
    """The NumPy type behind `*fp16:16` or `tensordesc<fp16[128,64]>`."""
    kind = case.signature[argument].removeprefix("*").removeprefix("tensordesc<")
    return DTYPES[kind.partition(":")[0].partition("[")[0]]


def normal(rng: Generator, *shape: int, dtype: type = np.float32) -> np.ndarray:
    return rng.standard_normal(shape, np.float32).astype(dtype, copy=False)


def cdiv(size: int, block: int) -> int:
    return -(-size // block)


def blocks(case: Case, size: int) -> tuple[int]:
    return (cdiv(size, case.constants["BLOCK"]),)


def whole_blocks(case: Case, size: int) -> tuple[int, int]:
    """The shape of about `size` elements for a kernel that has no mask."""
    return *blocks(case, size), case.constants["BLOCK"]


def matrix_shape(case: Case, size: int) -> tuple[int, int]:
    """Rows that fill a block when `size` allows it, and otherwise fall short of one."""
    block = case.constants["BLOCK"]
    columns = block if size % block == 0 else block - 48
    return cdiv(size, columns), columns


def philox_uniform(seed: int, counters: np.ndarray) -> np.ndarray:
    """The first word of Philox 4x32-10 (Salmon et al., 2011), mapped to [0, 1) as `tl.rand` maps it."""
    low = 0xFFFFFFFF
    c0, c1, c2, c3 = counters.astype(np.uint64), *np.zeros((3, len(counters)), np.uint64)
    k0, k1 = seed & low, seed >> 32
    for _ in range(10):
        first, second = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (second >> 32) ^ c1 ^ k0, second & low, (first >> 32) ^ c3 ^ k1, first & low
        k0, k1 = (k0 + 0x9E3779B9) & low, (k1 + 0xBB67AE85) & low
    signed = c0.astype(np.uint32).view(np.int32)
    return np.where(signed < 0, ~signed, signed).astype(np.float32) * np.float32(4.6566127342e-10)


def softmax_rows(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def add(case: Case, rng: Generator, n: int) -> Launch:
    x, y = normal(rng, n), normal(rng, n)
    return Launch(blocks(case, n), {"x": x, "y": y, "out": np.zeros_like(x), "n": n}, lambda: {"out": x + y})


def dropout(case: Case, rng: Generator, n: int) -> Launch:
    x, rate, seed = normal(rng, n), 0.25, int(rng.integers(2, 2**31))
    arguments = {"x": x, "out": np.zeros_like(x), "n": n, "rate": rate, "seed": seed}

    def reference() -> dict[str, np.ndarray]:
        return {"out": np.where(philox_uniform(seed, np.arange(n)) > rate, x / (1 - rate), 0)}

    return Launch(blocks(case, n), arguments, reference, 1e-6)


def library_math(case: Case, rng: Generator, n: int) -> Launch:
    x = normal(rng, n)

    def reference() -> dict[str, np.ndarray]:
        return {"out": np.tanh(x) + np.arctan(x) + np.log1p(abs(x)) + (abs(x) + 1) ** x}

    return Launch(blocks(case, n), {"x": x, "out": np.zeros_like(x), "n": n}, reference, 1e-5)


def builtin_math(case: Case, rng: Generator, n: int) -> Launch:
    x = normal(rng, n)

    def reference() -> dict[str, np.ndarray]:
        positive = abs(x) + 1
        waves = np.sin(x) * np.cos(x) + np.vectorize(math.erf)(x) + 1 / (1 + np.exp(-x))
        growth = np.log(positive) + np.sqrt(positive) + positive**-0.5 + np.exp2(x)
        return {"out": waves + growth + np.floor(x.clip(-1.5, 1.5))}

    return Launch(blocks(case, n), {"x": x, "out": np.zeros_like(x), "n": n}, reference, 1e-5)


def casts(case: Case, rng: Generator, n: int) -> Launch:
    x = normal(rng, n)
    inputs = {"halves": x, "brains": x, "quarters": x, "wholes": x * 10}
    outputs = {name: np.zeros(n, element_type(case, name)) for name in inputs}
    return Launch(
        blocks(case, n),
        {"x": x, **outputs, "n": n},
        lambda: {name: values.astype(outputs[name].dtype) for name, values in inputs.items()},
    )


def transpose(case: Case, rng: Generator, size: int) -> Launch:
    rows = cdiv(math.isqrt(size), 16) * 16
    columns = cdiv(size // rows, 16) * 16
    x = normal(rng, rows, columns)
    arguments = {"x": x, "out": np.zeros((columns, rows), np.float32), "rows": rows, "columns": columns}
    return Launch(blocks(case, rows) + blocks(case, columns), arguments, lambda: {"out": x.T})


def gather(case: Case, rng: Generator, size: int) -> Launch:
    height, columns, count = (case.constants[name] for name in ("ROWS", "COLUMNS", "PICKS"))
    programs = cdiv(size, height * columns)
    x = normal(rng, programs * height, columns)
    picks = rng.integers(columns, size=(len(x), count), dtype=np.int32)
    arguments = {"x": x, "picks": picks, "out": np.zeros(picks.shape, np.float32)}
    return Launch((programs,), arguments, lambda: {"out": np.take_along_axis(x, picks, 1)})


def embedding(case: Case, rng: Generator, size: int) -> Launch:
    width = case.constants["WIDTH"]
    n = cdiv(size, width)
    table, tokens = normal(rng, 100, width, dtype=np.float16), rng.integers(100, size=n)
    arguments = {"table": table, "tokens": tokens, "out": np.zeros((n, width), np.float16), "n": n}
    return Launch(blocks(case, n), arguments, lambda: {"out": table[tokens]})


def complex_square(case: Case, rng: Generator, n: int) -> Launch:
    x = normal(rng, n)
    arguments = {"x": x, "out": np.zeros_like(x), "n": n}
    return Launch(
        blocks(case, n // 2), arguments, lambda: {"out": (x.view(np.complex64) ** 2).view(np.float32)}, 1e-5
    )


def permute(case: Case, rng: Generator, size: int) -> Launch:
    box = [case.constants[name] for name in "ABC"]
    x = normal(rng, cdiv(size, math.prod(box)), *box)
    arguments = {"x": x, "out": np.zeros(x.size, np.float32)}
    return Launch((len(x),), arguments, lambda: {"out": x.transpose(0, 3, 1, 2).ravel()})


def concatenate(case: Case, rng: Generator, size: int) -> Launch:
    x, y = normal(rng, 2, *whole_blocks(case, size))
    both = np.hstack([x, y])
    arguments = {"x": x, "y": y, "out": np.zeros_like(both)}
    return Launch((len(x),), arguments, lambda: {"out": np.sort(both)}, canonical=np.sort)


def atomics(case: Case, rng: Generator, n: int) -> Launch:
    keys, values = rng.integers(37, size=n, dtype=np.int32), normal(rng, n)
    outputs = {
        "sums": np.zeros(37, np.float32),
        "peaks": np.zeros(37, np.int32),
        "count": np.zeros(1, np.int32),
    }

    def reference() -> dict[str, np.ndarray]:
        peaks = np.zeros(37, np.int64)
        np.maximum.at(peaks, keys, np.arange(n))
        return {"sums": np.bincount(keys, values, 37), "peaks": peaks, "count": np.array(blocks(case, n))}

    return Launch(blocks(case, n), {"keys": keys, "values": values, **outputs, "n": n}, reference, 1e-4)


def locked_sum(case: Case, rng: Generator, size: int) -> Launch:
    x = rng.integers(-99, 99, whole_blocks(case, size), np.int32)
    arguments = {"x": x, "lock": np.zeros(1, np.int32), "total": np.zeros_like(x[0])}
    return Launch((len(x),), arguments, lambda: {"total": x.sum(0), "lock": np.zeros(1)})


def collatz(case: Case, rng: Generator, n: int) -> Launch:
    x = rng.integers(1, 200, n, np.int32)

    def reference() -> dict[str, np.ndarray]:
        value, steps = x.copy(), np.zeros_like(x)
        while (running := value > 1).any():
            value[running] = np.where(value % 2, 3 * value + 1, value // 2)[running]
            steps += running
        return {"out": steps}

    return Launch(blocks(case, n), {"x": x, "out": np.zeros_like(x), "n": n}, reference)


def branches(case: Case, rng: Generator, size: int) -> Launch:
    x, skipped = normal(rng, *whole_blocks(case, size)), 2

    def reference() -> dict[str, np.ndarray]:
        block = np.arange(len(x))[:, None]
        result = np.where(block % 2, x * len(x), x - x.min(1, keepdims=True))
        return {"out": np.where(block == skipped, 0, result)}

    return Launch((len(x),), {"x": x, "out": np.zeros_like(x), "skipped": skipped}, reference)


def noinline_call(case: Case, rng: Generator, size: int) -> Launch:
    x = normal(rng, *whole_blocks(case, size))
    arguments = {"x": x, "out": np.zeros_like(x), "means": np.zeros(len(x), np.float32)}
    return Launch(
        (len(x),), arguments, lambda: {"out": x - x.mean(1, keepdims=True), "means": x.mean(1)}, 1e-5
    )


def histogram(case: Case, rng: Generator, n: int) -> Launch:
    bins = case.constants["BINS"]
    x = rng.integers(bins, size=n, dtype=element_type(case, "x"))
    programs = min(cdiv(n, 3 * case.constants["BLOCK"]), 1024)
    arguments = {"x": x, "counts": np.zeros(bins, np.int32), "n": n}
    return Launch((programs,), arguments, lambda: {"counts": np.bincount(x, minlength=bins)})


def row_sum(case: Case, rng: Generator, size: int) -> Launch:
    columns = 2 * matrix_shape(case, size)[1]
    x = normal(rng, cdiv(size, columns), columns)
    arguments = {"x": x, "out": np.zeros(len(x), np.float32), "columns": columns}
    return Launch((len(x),), arguments, lambda: {"out": x.sum(1, np.float64)}, 1e-4)


def column_max(case: Case, rng: Generator, size: int) -> Launch:
    columns = cdiv(math.isqrt(size), 16) * 16
    x = normal(rng, cdiv(size, columns), columns)
    arguments = {"x": x, "out": np.zeros_like(x[0]), "rows": len(x), "columns": columns}
    return Launch((cdiv(columns, case.constants["COLUMNS"]),), arguments, lambda: {"out": x.max(0)})


def softmax(case: Case, rng: Generator, size: int) -> Launch:
    x = normal(rng, *matrix_shape(case, size))
    arguments = {"x": x, "out": np.zeros_like(x), "columns": x.shape[1]}
    return Launch((len(x),), arguments, lambda: {"out": softmax_rows(x)}, 1e-6)


def layer_norm(case: Case, rng: Generator, size: int) -> Launch:
    rows, columns = matrix_shape(case, size)
    x, (gain, bias) = normal(rng, rows, columns, dtype=np.float16), normal(rng, 2, columns, dtype=np.float16)
    arguments = {
        "x": x,
        "gain": gain,
        "bias": bias,
        "out": np.zeros_like(x),
        "columns": columns,
        "epsilon": 1e-5,
    }

    def reference() -> dict[str, np.ndarray]:
        wide = x.astype(np.float32)
        centred = wide - wide.mean(1, keepdims=True)
        return {"out": centred / np.sqrt(wide.var(1, keepdims=True) + 1e-5) * gain + bias}

    return Launch((rows,), arguments, reference, 2e-3)


def argmax(case: Case, rng: Generator, size: int) -> Launch:
    rows, columns = matrix_shape(case, size)
    x = normal(rng, rows, columns).round(1)  # ties go to the first
    arguments = {"x": x, "out": np.zeros(rows, np.int32), "rows": rows, "columns": columns}
    return Launch((cdiv(rows, case.constants["ROWS"]),), arguments, lambda: {"out": x.argmax(1)})


def scan(case: Case, rng: Generator, size: int) -> Launch:
    x = normal(rng, *matrix_shape(case, size))
    arguments = {"x": x, "out": np.zeros_like(x), "columns": x.shape[1]}
    return Launch((len(x),), arguments, lambda: {"out": x.cumsum(1, np.float64)}, 1e-4)


def recurrence(case: Case, rng: Generator, size: int) -> Launch:
    steps, width = case.constants["STEPS"], case.constants["WIDTH"]
    x = normal(rng, cdiv(size, steps * width), steps, width)
    decay = rng.random(x.shape, np.float32)

    def reference() -> dict[str, np.ndarray]:
        state = x.copy()
        for step in reversed(range(steps - 1)):
            state[:, step] += decay[:, step] * state[:, step + 1]
        return {"out": state}

    return Launch((len(x),), {"decay": decay, "x": x, "out": np.zeros_like(x)}, reference, 1e-5)


def sort(case: Case, rng: Generator, size: int) -> Launch:
    x = normal(rng, *whole_blocks(case, size))
    return Launch((len(x),), {"x": x, "out": np.zeros_like(x)}, lambda: {"out": np.sort(x)})


def matmul(case: Case, rng: Generator, side: int) -> Launch:
    """Square when the side is whole tiles; otherwise the three sizes differ, so that a mix-up shows."""
    m, n, k = (side, side, side) if side % 128 == 0 else (side, side + 16, side + 64)
    dtype, result = element_type(case, "a"), element_type(case, "c")
    spread = 20 if dtype is np.int8 else 1
    a, b = (spread * normal(rng, m, k)).astype(dtype), (spread * normal(rng, k, n)).astype(dtype)
    down, across = cdiv(m, case.constants["BM"]), cdiv(n, case.constants["BN"])
    grids = {"matmul_grouped": (down * across,), "matmul_persistent": (min(cdiv(down * across, 2), 132),)}
    values = {"a": a, "b": b, "c": np.zeros((m, n), result), "m": m, "n": n, "k": k}
    # Rounding errors add up like a random walk along k.
    exact = case.constants.get("PRECISION") == "ieee"
    tolerance = 0.0 if dtype is np.int8 else math.sqrt(k) * (2e-6 if exact else 3e-3)
    return Launch(
        grids.get(case.function, (down, across)),
        {name: values[name] for name in case.signature},
        lambda: {"c": a.astype(np.float64) @ b.astype(np.float64)},
        tolerance,
    )


def scaled_dot(case: Case, rng: Generator, side: int) -> Launch:
    m = n = cdiv(side, 128) * 128
    k = m + 128
    a, b = normal(rng, m, k, dtype=ml_dtypes.float8_e5m2), normal(rng, k, n, dtype=ml_dtypes.float8_e5m2)
    a_scales, b_scales = rng.integers(125, 129, (2, m, k // 32), np.uint8)
    c = np.zeros((m, n), np.float32)
    arguments = {"a": a, "a_scales": a_scales, "b": b, "b_scales": b_scales, "c": c, "n": n, "k": k}

    def scaled(values: np.ndarray, exponents: np.ndarray) -> np.ndarray:
        return values.astype(np.float64) * np.exp2(exponents - 127.0).repeat(32, axis=1)

    grid = (m // case.constants["BM"], n // case.constants["BN"])
    return Launch(grid, arguments, lambda: {"c": scaled(a, a_scales) @ scaled(b.T, b_scales).T}, 1e-3)


def attention(case: Case, rng: Generator, length: int) -> Launch:
    heads, width = max(2, length // 128), case.constants["WIDTH"]
    q, k, v = normal(rng, 3, heads, length, width, dtype=np.float16)
    scale = width**-0.5

    def one_head(head: int) -> np.ndarray:
        scores = q[head].astype(np.float32) @ k[head].astype(np.float32).T * scale
        if case.constants["CAUSAL"]:
            scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
        return softmax_rows(scores) @ v[head].astype(np.float32)

    return Launch(
        (cdiv(length, case.constants["BM"]), heads),
        {"q": q, "k": k, "v": v, "out": np.zeros_like(q), "length": length, "scale": scale},
        lambda: {"out": np.stack([one_head(head) for head in range(heads)])},
        3e-3,
    )
