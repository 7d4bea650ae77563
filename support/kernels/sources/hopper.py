"""Kernels that Triton compiles to TMA copies and, where they ask for it, to partitions of warps."""

import triton
import triton.language as tl


@triton.jit
def matmul_persistent_host(
    a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPECIALIZE: tl.constexpr
):
    across = tl.cdiv(n, BN)
    count = tl.cdiv(m, BM) * across
    for tile in tl.range(
        tl.program_id(0), count, tl.num_programs(0), flatten=not SPECIALIZE, warp_specialize=SPECIALIZE
    ):
        top, left = tile // across * BM, tile % across * BN
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(k, BK)):
            total = tl.dot(a.load([top, step * BK]), b.load([step * BK, left]), total)
        c.store([top, left], total.to(tl.float16))


@triton.jit
def matmul_persistent_device(
    a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPECIALIZE: tl.constexpr
):
    a_tiles = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    b_tiles = tl.make_tensor_descriptor(b, [k, n], [n, 1], [BK, BN])
    c_tiles = tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN])
    matmul_persistent_host(a_tiles, b_tiles, c_tiles, m, n, k, BM, BN, BK, SPECIALIZE)


@triton.jit
def attention_host(
    q,
    k,
    v,
    out,
    length,
    scale,
    BM: tl.constexpr,
    BN: tl.constexpr,
    WIDTH: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):
    """The heads lie one below the other, and each is whole blocks long."""
    head = tl.program_id(1) * length
    top = head + tl.program_id(0) * BM
    queries = q.load([top, 0])
    peak = tl.full((BM,), float("-inf"), tl.float32)
    weight = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, WIDTH), tl.float32)
    binary_scale = scale * 1.44269504
    for start in tl.range(0, length, BN, warp_specialize=SPECIALIZE):
        scores = tl.dot(queries, k.load([head + start, 0]).T)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * binary_scale)
        shares = tl.exp2(scores * binary_scale - new_peak[:, None])
        shrink = tl.exp2(peak - new_peak)
        weight = weight * shrink + tl.sum(shares, 1)
        total = tl.dot(shares.to(tl.float16), v.load([head + start, 0]), total * shrink[:, None])
        peak = new_peak
    out.store([top, 0], (total / weight[:, None]).to(tl.float16))


@triton.jit
def attention_device(
    q,
    k,
    v,
    out,
    length,
    scale,
    BM: tl.constexpr,
    BN: tl.constexpr,
    WIDTH: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):
    rows = tl.num_programs(1) * length
    queries = tl.make_tensor_descriptor(q, [rows, WIDTH], [WIDTH, 1], [BM, WIDTH])
    keys = tl.make_tensor_descriptor(k, [rows, WIDTH], [WIDTH, 1], [BN, WIDTH])
    values = tl.make_tensor_descriptor(v, [rows, WIDTH], [WIDTH, 1], [BN, WIDTH])
    results = tl.make_tensor_descriptor(out, [rows, WIDTH], [WIDTH, 1], [BM, WIDTH])
    attention_host(queries, keys, values, results, length, scale, BM, BN, WIDTH, SPECIALIZE)


@triton.jit
def grouped_gemm(a, b, c, problems, count, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Products of several sizes, all whole tiles, which the programs take in turn.

    A row of `problems` is m, n and k, and then where its three matrices start in `a`, `b` and `c`.
    """
    tile, first = tl.program_id(0), 0
    for problem in range(count):
        row = problems + 6 * problem
        m, n, k = tl.load(row), tl.load(row + 1), tl.load(row + 2)
        across = n // BN
        end = first + m // BM * across
        while tile < end:
            rows = (tile - first) // across * BM + tl.arange(0, BM)[:, None]
            columns = (tile - first) % across * BN + tl.arange(0, BN)[None, :]
            a_tile = a + tl.load(row + 3) + rows * k + tl.arange(0, BK)[None, :]
            b_tile = b + tl.load(row + 4) + tl.arange(0, BK)[:, None] * n + columns
            total = tl.zeros((BM, BN), tl.float32)
            for _ in range(k // BK):
                x, y = tl.load(tl.multiple_of(a_tile, [16, 16])), tl.load(tl.multiple_of(b_tile, [16, 16]))
                total = tl.dot(x, y, total)
                a_tile += BK
                b_tile += BK * n
            tl.store(c + tl.load(row + 5) + rows * n + columns, total.to(tl.float16))
            tile += tl.num_programs(0)
        first = end


@triton.jit
def matmul_persistent_grouped(
    a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr
):
    """The tiles go down GROUP rows before they go across, so that those in flight share their operands."""
    down, across = tl.cdiv(m, BM), tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), down * across, tl.num_programs(0), flatten=True):
        first = tile // (GROUP * across) * GROUP
        rows, within = min(down - first, GROUP), tile % (GROUP * across)
        top, left = (first + within % rows) * BM, within // rows * BN
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(k, BK)):
            total = tl.dot(a.load([top, step * BK]), b.load([step * BK, left]), total)
        c.store([top, left], total.to(tl.float16))


@triton.jit
def attention_persistent(
    q,
    k,
    v,
    out,
    length,
    scale,
    BM: tl.constexpr,
    BN: tl.constexpr,
    WIDTH: tl.constexpr,
    CAUSAL: tl.constexpr,
):
    """The programs take the blocks of queries in turn, and in each head the last and longest first."""
    blocks, binary_scale = length // BM, scale * 1.44269504
    for tile in tl.range(tl.program_id(0), q.shape[0] // BM, tl.num_programs(0), flatten=True):
        head, first = tile // blocks * length, (blocks - 1 - tile % blocks) * BM
        queries = q.load([head + first, 0])
        peak = tl.full((BM,), float("-inf"), tl.float32)
        weight = tl.zeros((BM,), tl.float32)
        total = tl.zeros((BM, WIDTH), tl.float32)
        for start in range(0, first + BM if CAUSAL else length, BN):
            scores = tl.dot(queries, k.load([head + start, 0]).T)
            if CAUSAL and start + BN > first:
                seen = start + tl.arange(0, BN)[None, :] <= first + tl.arange(0, BM)[:, None]
                scores = tl.where(seen, scores, float("-inf"))
            new_peak = tl.maximum(peak, tl.max(scores, 1) * binary_scale)
            shares = tl.exp2(scores * binary_scale - new_peak[:, None])
            shrink = tl.exp2(peak - new_peak)
            weight = weight * shrink + tl.sum(shares, 1)
            total = tl.dot(shares.to(tl.float16), v.load([head + start, 0]), total * shrink[:, None])
            peak = new_peak
        out.store([head + first, 0], (total * (1 / weight)[:, None]).to(tl.float16))
