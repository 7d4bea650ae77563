"""Gluon kernels that use the ops which Triton's own front end does not write. Only a child imports this."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

# 3.9 renames these.
copy_in = getattr(async_copy, "async_load", async_copy.async_copy_global_to_shared)
tma_in = getattr(tma, "async_load", tma.async_copy_global_to_shared)
tma_out = getattr(tma, "async_store", tma.async_copy_shared_to_global)


@gluon.jit
def tile(pointer, layout: gl.constexpr):
    rows = gl.arange(0, 128, gl.SliceLayout(1, layout))
    columns = gl.arange(0, 64, gl.SliceLayout(0, layout))
    return pointer + rows[:, None] * 64 + columns[None, :]


@gluon.jit
def views(x):
    layout: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    stages = gl.allocate_shared_memory(gl.float16, [2, 128, 64], gl.SwizzledSharedLayout(8, 1, 8, [1, 0]))
    copy_in(stages.index(1), tile(x, layout))
    async_copy.commit_group()
    async_copy.wait_group(0)
    half = stages.index(1).slice(64, 64).load(layout)
    turned = stages.index(0).permute([1, 0]).load(layout)
    pairs = gl.join(half, half).reshape([64, 128])
    left, right = gl.split(pairs.reshape([64, 64, 2]))
    total = (
        gl.sum(left + right, 1)[:, None]
        + gl.convert_layout(gl.max(turned, 1), gl.sum(left, 1).type.layout)[:, None]
    )
    gl.store(x, gl.sum(gl.sum(total, 1), 0))


@gluon.jit
def warp_group_mma(x):
    shared: gl.constexpr = gl.NVMMASharedLayout(128, 16, 2)
    mma: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    descriptor = tma.make_tensor_descriptor(x, [64, 64], [64, 1], [64, 64], shared)
    buffer = gl.allocate_shared_memory(gl.float16, [64, 64], shared)
    barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(barrier, count=1)
    mbarrier.expect(barrier, 8192)
    tma_in(descriptor, [0, 0], barrier, buffer)
    mbarrier.wait(barrier, 0)
    mbarrier.invalidate(barrier)
    total = hopper.warpgroup_mma(
        buffer, buffer.permute([1, 0]), gl.zeros([64, 64], gl.float32, mma), is_async=True
    )
    buffer.store(hopper.warpgroup_mma_wait(0, deps=[total]).to(gl.float16))
    hopper.fence_async_shared()
    tma_out(descriptor, [0, 0], buffer)
    tma.store_wait(0)


@gluon.jit
def issue(a, b, total, barrier):
    blackwell.tcgen05_mma(a, b, total, use_acc=False, mbarriers=[barrier])
    blackwell.tcgen05_commit(barrier)


@gluon.jit
def collect(x, total, barrier):
    layout: gl.constexpr = gl.BlockedLayout([1, 64], [32, 1], [4, 1], [0, 1])
    mbarrier.wait(barrier, 0)
    gl.store(tile(x, layout), total.slice(64, 64).load(layout).to(gl.float16))


@gluon.jit
def specialised(x):
    shared: gl.constexpr = gl.NVMMASharedLayout(128, 16, 2)
    a = gl.allocate_shared_memory(gl.float16, [128, 64], shared)
    b = gl.allocate_shared_memory(gl.float16, [64, 128], shared)
    total = blackwell.allocate_tensor_memory(
        gl.float32, [128, 128], blackwell.TensorMemoryLayout([128, 128], 1)
    )
    barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(barrier, count=2)
    gl.warp_specialize([(collect, (x, total, barrier)), (issue, (a, b, total, barrier))], [1], [24])


@gluon.jit
def buffers(x):
    layout: gl.constexpr = gl.BlockedLayout([1, 8], [8, 8], [4, 1], [1, 0])
    mfma: gl.constexpr = gl.amd.AMDMFMALayout(4, [32, 32, 16], True, [4, 1])
    offsets = tile(0, layout)
    buffer = gl.allocate_shared_memory(gl.float16, [128, 64], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
    gl.amd.cdna4.async_copy.buffer_load_to_shared(buffer, x, offsets, mask=offsets < 99, other=0.0)
    gl.amd.cdna4.async_copy.commit_group()
    gl.amd.cdna4.async_copy.wait_group(0)
    a = buffer.load(gl.DotOperandLayout(0, mfma, 8))
    b = gl.full([64, 64], 1.0, gl.float16, gl.DotOperandLayout(1, mfma, 8))
    total = gl.convert_layout(gl.amd.cdna4.mfma(a, b, gl.zeros([128, 64], gl.float32, mfma)), layout)
    old = gl.amd.cdna4.buffer_load(x, offsets, mask=offsets < 99, cache=".cg")
    gl.amd.cdna4.buffer_store(total.to(gl.float16) + old, x, offsets, cache=".cs")
