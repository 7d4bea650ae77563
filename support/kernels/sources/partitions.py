"""Gluon kernels, for Triton 3.8 and later, in which one warp feeds two groups that multiply.

The buffers form a ring. Each slot has an mbarrier that says it is full, and one that says it is empty again.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@gluon.jit
def _slots(tiles, SLOTS: gl.constexpr):
    return gl.allocate_shared_memory(
        tiles.dtype, [SLOTS, tiles.block_shape[0], tiles.block_shape[1]], tiles.layout
    )


@gluon.jit
def _mbarriers(SLOTS: gl.constexpr, ARRIVALS: gl.constexpr):
    made = gl.allocate_shared_memory(gl.int64, [SLOTS, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(SLOTS):
        mbarrier.init(made.index(slot), count=ARRIVALS)
    return made


@gluon.jit
def _load_factors(a, b, ring, m, n, k):
    lefts, rights, full, empty = ring
    BM: gl.constexpr = a.block_shape[0]
    BK: gl.constexpr = a.block_shape[1]
    BN: gl.constexpr = b.block_shape[1]
    SLOTS: gl.constexpr = lefts.shape[0]
    across, turn = gl.cdiv(n, BN), 0
    for tile in range(gl.program_id(0), gl.cdiv(m, BM) * across, gl.num_programs(0)):
        for start in range(0, k, BK):
            slot = turn % SLOTS
            mbarrier.wait(empty.index(slot), turn // SLOTS & 1 ^ 1)
            mbarrier.expect(full.index(slot), a.block_type.nbytes + b.block_type.nbytes)
            tma.async_load(a, [tile // across * BM, start], full.index(slot), lefts.index(slot))
            tma.async_load(b, [start, tile % across * BN], full.index(slot), rights.index(slot))
            turn += 1


@gluon.jit
def _multiply(c, ring, m, n, k):
    lefts, rights, full, empty = ring
    BM: gl.constexpr = c.block_shape[0]
    BN: gl.constexpr = c.block_shape[1]
    SLOTS: gl.constexpr = lefts.shape[0]
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [gl.num_warps(), 1], [16, BN, 16])
    result = gl.allocate_shared_memory(c.dtype, [BM, BN], c.layout)
    across, turn = gl.cdiv(n, BN), 0
    for tile in range(gl.program_id(0), gl.cdiv(m, BM) * across, gl.num_programs(0)):
        total = hopper.warpgroup_mma_init(gl.zeros([BM, BN], gl.float32, layout))
        for start in range(0, k, lefts.shape[2]):
            slot = turn % SLOTS
            mbarrier.wait(full.index(slot), turn // SLOTS & 1)
            total = hopper.warpgroup_mma(lefts.index(slot), rights.index(slot), total, is_async=True)
            hopper.warpgroup_mma_wait(1, (total,))
            mbarrier.arrive(empty.index((turn + SLOTS - 1) % SLOTS), pred=start > 0)
            turn += 1
        done = hopper.warpgroup_mma_wait(0, (total,))
        mbarrier.arrive(empty.index((turn + SLOTS - 1) % SLOTS), pred=k > 0)
        tma.store_wait(0)
        result.store(done.to(c.dtype))
        hopper.fence_async_shared()
        tma.async_store(c, [tile // across * BM, tile % across * BN], result)
    tma.store_wait(0)


@gluon.jit
def matmul_in_partitions(a, b, c, m, n, k, BM: gl.constexpr, BN: gl.constexpr, SLOTS: gl.constexpr):
    """A persistent product. The default warps multiply."""
    ring = _slots(a, SLOTS), _slots(b, SLOTS), _mbarriers(SLOTS, 1), _mbarriers(SLOTS, 1)
    gl.warp_specialize([(_multiply, (c, ring, m, n, k)), (_load_factors, (a, b, ring, m, n, k))], [1], [24])


@gluon.jit
def _load_keys_and_values(k, v, ring, head, length):
    keys, values, full, empty = ring
    BN: gl.constexpr = k.block_shape[0]
    SLOTS: gl.constexpr = keys.shape[0]
    for turn in range(length // BN):
        slot = turn % SLOTS
        mbarrier.wait(empty.index(slot), turn // SLOTS & 1 ^ 1)
        mbarrier.expect(full.index(slot), 2 * k.block_type.nbytes)
        tma.async_load(k, [head + turn * BN, 0], full.index(slot), keys.index(slot))
        tma.async_load(v, [head + turn * BN, 0], full.index(slot), values.index(slot))


@gluon.jit
def _attend(q, out, top, own, arrived, ring, length, scale):
    """For the queries from `top` on. Their buffer, `own`, later holds the result."""
    keys, values, full, empty = ring
    ROWS: gl.constexpr = q.block_shape[0]
    WIDTH: gl.constexpr = q.block_shape[1]
    SLOTS: gl.constexpr = keys.shape[0]
    BN: gl.constexpr = keys.shape[1]
    by_key: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, BN, 16])
    by_feature: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, WIDTH, 16])
    mbarrier.expect(arrived, q.block_type.nbytes)
    tma.async_load(q, [top, 0], arrived, own)
    peak = gl.full([ROWS], float("-inf"), gl.float32, gl.SliceLayout(1, by_key))
    weight = gl.zeros([ROWS], gl.float32, gl.SliceLayout(1, by_key))
    total = gl.zeros([ROWS, WIDTH], gl.float32, by_feature)
    binary_scale = scale * 1.44269504
    mbarrier.wait(arrived, 0)
    for turn in range(length // BN):
        slot = turn % SLOTS
        mbarrier.wait(full.index(slot), turn // SLOTS & 1)
        nothing = gl.zeros([ROWS, BN], gl.float32, by_key)
        scores = hopper.warpgroup_mma(own, keys.index(slot).permute((1, 0)), nothing, use_acc=False)
        new_peak = gl.maximum(peak, gl.max(scores, 1) * binary_scale)
        shares = gl.exp2(scores * binary_scale - new_peak[:, None])
        shrink = gl.exp2(peak - new_peak)
        weight, peak = weight * shrink + gl.sum(shares, 1), new_peak
        total *= gl.convert_layout(shrink, gl.SliceLayout(1, by_feature))[:, None]
        factor = gl.convert_layout(shares.to(gl.float16), gl.DotOperandLayout(0, by_feature, 2))
        total = hopper.warpgroup_mma(factor, values.index(slot), total)
        mbarrier.arrive(empty.index(slot))
    own.store((total / gl.convert_layout(weight, gl.SliceLayout(1, by_feature))[:, None]).to(gl.float16))
    hopper.fence_async_shared()
    tma.async_store(out, [top, 0], own)
    tma.store_wait(0)


@gluon.jit
def attention_in_partitions(
    q, k, v, out, length, scale, BM: gl.constexpr, WIDTH: gl.constexpr, SLOTS: gl.constexpr
):
    """The heads lie one below the other. The default warps and another group each take half of BM queries."""
    head = gl.program_id(1) * length
    top, halves, arrived = head + gl.program_id(0) * BM, _slots(q, 2), _mbarriers(2, 1)
    ring = _slots(k, SLOTS), _slots(v, SLOTS), _mbarriers(SLOTS, 1), _mbarriers(SLOTS, 2)
    gl.warp_specialize(
        [
            (_attend, (q, out, top, halves.index(0), arrived.index(0), ring, length, scale)),
            (_load_keys_and_values, (k, v, ring, head, length)),
            (_attend, (q, out, top + BM // 2, halves.index(1), arrived.index(1), ring, length, scale)),
        ],
        [1, 4],
        [24, 240],
    )
