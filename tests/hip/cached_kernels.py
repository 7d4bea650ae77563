"""One access of each kind with a cache modifier, for Triton to compile."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.cdna4 import async_copy
from triton.experimental.gluon.language.nvidia.ampere import async_copy as ampere


@triton.jit
def copy(x, y, n, LOAD: tl.constexpr, STORE: tl.constexpr, VOLATILE: tl.constexpr, MASKED: tl.constexpr):
    i = tl.arange(0, 256)
    mask = i < n if MASKED else None
    tl.store(y + i, tl.load(x + i, mask, cache_modifier=LOAD, volatile=VOLATILE), mask, cache_modifier=STORE)


@gluon.jit
def direct(x, y, n, LOAD: gl.constexpr, BUFFER: gl.constexpr, VOLATILE: gl.constexpr, MASKED: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [64], [4], [0])
    i = gl.arange(0, 256, layout)
    mask = i < n if MASKED else None
    shared = gl.allocate_shared_memory(gl.float32, [256], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    if BUFFER:
        async_copy.buffer_load_to_shared(shared, x, i, mask, cache_modifier=LOAD)
    elif VOLATILE:
        ampere.async_load(shared, x + i, mask, cache_modifier=LOAD, volatile=True)
    else:
        async_copy.global_load_to_shared(shared, x + i, mask, cache_modifier=LOAD)
    async_copy.commit_group()
    async_copy.wait_group(0)
    gl.store(y + i, shared.load(layout))
