"""Kernels whose warps and programs meet in global memory. Only Triton imports this."""

import triton
import triton.language as tl


@triton.jit
def read_back(x, out, BARRIER: tl.constexpr):
    i = tl.arange(0, 512)
    tl.store(x + i, tl.load(x + i) * 2)
    if BARRIER:
        tl.debug_barrier()
    tl.store(out + i, tl.load(x + i // 2))


@triton.jit
def shift(x, out):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + i, tl.load(x + i + 128))


@triton.jit
def store_and_load(x, out, step):
    """With a step of 0, every program stores the same value."""
    tl.store(x, 7 + step * tl.program_id(0))
    tl.debug_barrier()
    tl.store(out + tl.program_id(0), tl.load(x))


@triton.jit
def clear_and_count(count):
    if tl.program_id(0) == 0:
        tl.store(count, 0)
    tl.atomic_add(count, 1)


@triton.jit
def count_in_scope(count, SCOPE: tl.constexpr):
    tl.atomic_add(count, 1, scope=SCOPE)


@triton.jit
def hand_on(data, flags, awaited, RELEASE: tl.constexpr, ACQUIRE: tl.constexpr):
    """Program p waits for flag `awaited[p]`, and adds up the rows before its own. It then raises flag p."""
    p, i = tl.program_id(0), tl.arange(0, 128)
    total = tl.full([128], 1, tl.int32)
    if p > 0:
        while tl.atomic_add(flags + tl.load(awaited + p), 0, sem=ACQUIRE) == 0:
            pass
        total += tl.load(data + (p - 1) * 128 + 127 - i) + tl.load(data + i) - 1
    tl.store(data + p * 128 + i, total)
    tl.atomic_xchg(flags + p, 1, sem=RELEASE)


@triton.jit
def last_one_sums(parts, done, out, SEM: tl.constexpr):
    i = tl.arange(0, 128)
    tl.store(parts + tl.program_id(0) * 128 + i, i + tl.program_id(0) + 1)
    if tl.atomic_add(done, 1, sem=SEM) == tl.num_programs(0) - 1:
        total = tl.zeros([128], tl.int32)
        for p in range(tl.num_programs(0)):
            total += tl.load(parts + p * 128 + i)
        tl.store(out + i, total)


@triton.jit
def under_locks(locks, total, n):
    i, lock = tl.arange(0, 128), locks + tl.program_id(0) % n
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + 1)
    tl.atomic_xchg(lock, 0)


@triton.jit
def bytes_of_words(x, apart):
    """Each program stores one byte of every word."""
    tl.store(
        x.to(tl.pointer_type(tl.int8)) + 4 * tl.arange(0, 128) + tl.program_id(0) * apart,
        tl.program_id(0) + 1,
    )


@triton.jit
def through_table(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.int32)), tl.program_id(0) + 1)


@triton.jit
def touch_far_apart(x, stride):
    tl.store(x + tl.arange(0, 128).to(tl.int64) * stride, 1)


@triton.jit
def wait_a_while(flag, tries, out):
    count = 0
    while (tl.load(flag, volatile=True) == 0) & (count < tries):
        count += 1
    tl.store(out + tl.program_id(0), count)


@triton.jit
def tiles_by_descriptor(x, apart):
    tiles = tl.make_tensor_descriptor(x, [64, 32], [32, 1], [16, 32])
    tiles.store([tl.program_id(0) * apart, 0], tl.full([16, 32], 1, tl.int32) + tl.program_id(0))


@triton.jit
def update_small(x, count, out, SPREADS: tl.constexpr):
    """Every warp loads all of `x`, and the count. Only the first stores them."""
    values = tl.load(x + tl.arange(0, 32))
    tl.store(x + tl.arange(0, 32), values + tl.sum(values))
    while tl.load(count) > 0:
        tl.store(count, tl.load(count) - 1)
    if SPREADS:
        tl.store(out + tl.arange(0, 512), tl.max(values))
