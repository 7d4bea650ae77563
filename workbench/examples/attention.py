"""Flash attention. The grid is (blocks of BM queries, heads); arrays are heads x length x WIDTH."""

import triton
import triton.language as tl


@triton.jit
def attention(
    q, k, v, out, length, scale, BM: tl.constexpr, BN: tl.constexpr, WIDTH: tl.constexpr, CAUSAL: tl.constexpr
):
    """Softmax(q k^T) v for one head, a block of keys at a time, rescaling as the running maximum grows."""
    head = tl.program_id(1) * length * WIDTH
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    feature = tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + head + row * WIDTH + feature, mask=row < length, other=0.0)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    weight = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, WIDTH), tl.float32)
    end = tl.minimum(length, (tl.program_id(0) + 1) * BM) if CAUSAL else length
    for start in range(0, end, BN):
        key = start + tl.arange(0, BN)
        place = head + key[:, None] * WIDTH + feature
        keys = tl.load(k + place, mask=key[:, None] < length, other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * (scale * 1.44269504)
        seen = key[None, :] <= row if CAUSAL else key[None, :] < length
        scores = tl.where(seen, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        shares = tl.exp2(scores - new_peak[:, None])
        shrink = tl.exp2(peak - new_peak)
        weight = weight * shrink + tl.sum(shares, axis=1)
        values = tl.load(v + place, mask=key[:, None] < length, other=0.0)
        total = tl.dot(shares.to(tl.float16), values, total * shrink[:, None])
        peak = new_peak
    tl.store(out + head + row * WIDTH + feature, (total / weight[:, None]).to(tl.float16), mask=row < length)
