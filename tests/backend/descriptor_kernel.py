"""A load through a descriptor that the host made, for Triton to compile."""

import triton
import triton.language as tl


@triton.jit
def corner(source, out):
    tl.store(out + tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32)[None, :], source.load([0, 0]))
