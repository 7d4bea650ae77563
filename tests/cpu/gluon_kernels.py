"""Gluon kernels, for Triton 3.9, that use tensor memory and partitions by hand. Only Triton imports this."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell as bw
from triton.experimental.gluon.language.nvidia.blackwell import clc
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier


@gluon.jit
def cells(layout: gl.constexpr, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))[:, None]
    return rows * COLUMNS + gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def new_mbarrier():
    made = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(made, count=1)
    return made


@gluon.jit
def square_twice(x, out, peaks):
    """x @ x @ x. The first product, as f16, borrows the columns in which it was summed."""
    plain: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    swizzled: gl.constexpr = gl.NVMMASharedLayout(128, 16, rank=2)
    columns: gl.constexpr = bw.TensorMemoryLayout([128, 128], col_stride=1)
    factor = gl.allocate_shared_memory(gl.float16, [128, 128], swizzled, gl.load(x + cells(plain, 128, 128)))
    first = bw.allocate_tensor_memory(gl.float32, [128, 128], columns)
    second = bw.allocate_tensor_memory(gl.float32, [128, 128], columns)
    done = new_mbarrier()
    fence_async_shared()
    bw.tcgen05_mma(factor, factor, first, use_acc=False, mbarriers=[done])
    mbarrier.wait(done, 0)
    squared = first.load().to(gl.float16)
    borrowed = first.slice(64, 64).reinterpret(gl.float16, [128, 128], columns)
    borrowed.store(gl.convert_layout(squared, borrowed.get_reg_layout()))
    bw.tcgen05_mma(borrowed, factor, second, use_acc=False)
    bw.tcgen05_commit(done)
    mbarrier.wait(done, 1)
    cubed, highest = second.load_max(abs=True)
    gl.store(out + cells(cubed.type.layout, 128, 128), cubed)
    gl.store(peaks + gl.arange(0, 128, highest.type.layout), highest)


@gluon.jit
def through_tensor_memory(x, out):
    plain: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    swizzled: gl.constexpr = gl.NVMMASharedLayout(128, 32, rank=2)
    source = gl.allocate_shared_memory(gl.float32, [256, 64], swizzled, gl.load(x + cells(plain, 256, 64)))
    copied = bw.allocate_tensor_memory(gl.float32, [256, 64], bw.TensorMemoryLayout([128, 64], col_stride=1))
    done = new_mbarrier()
    fence_async_shared()
    bw.tcgen05_copy(source, copied)
    bw.tcgen05_commit(done)
    mbarrier.wait(done, 0)
    right = copied.slice(32, 32).load()
    gl.store(out + cells(right.type.layout, 256, 32), bw.add2(right, right))


@gluon.jit
def _produce(x, slot, full, empty, count):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [2], [0])
    for step in range(count):
        mbarrier.wait(empty, (step & 1) ^ 1)
        slot.store(gl.load(x + step * 128 + gl.arange(0, 128, layout)))
        mbarrier.arrive(full, count=1)


@gluon.jit
def _consume(slot, full, empty, count):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    total = gl.zeros([128], gl.int32, layout)
    for step in range(count):
        mbarrier.wait(full, step & 1)
        total += slot.load(layout)
        mbarrier.arrive(empty, count=1)
    return (total,)


@gluon.jit
def hand_over(x, out, count):
    """Twice over, a partition passes rows through one slot to the default warps, which sum them."""
    slot = gl.allocate_shared_memory(gl.int32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    for part in range(2):
        full, empty = new_mbarrier(), new_mbarrier()
        source = x + part * count * 128
        (total,) = gl.warp_specialize(
            [(_consume, (slot, full, empty, count)), (_produce, (source, slot, full, empty, count))],
            [2],
            [24],
        )
        gl.store(out + part * 128 + gl.arange(0, 128, total.type.layout), total)
        mbarrier.invalidate(full)
        mbarrier.invalidate(empty)


@gluon.jit
def steal_work(visits):
    answer = gl.allocate_shared_memory(gl.int64, [2], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    answered = new_mbarrier()
    tile, phase, has_work = gl.program_id(0), 0, gl.to_tensor(True)
    while has_work:
        gl.atomic_add(visits + tile, 1)
        clc.try_cancel(answer, answered)
        mbarrier.expect(answered, 16)
        mbarrier.wait(answered, phase)
        result = clc.load_result(answer)
        tile, phase, has_work = result.program_id(0), phase ^ 1, result.is_canceled()
