"""Kernels for the checks beside this file, which run in a child that has Triton and torch."""

import inspect

import triton
import triton.language as tl


def line_of(function, text):
    lines, first = inspect.getsourcelines(getattr(function, "fn", function))
    return first + next(number for number, line in enumerate(lines) if text in line)


@triton.jit
def scale(x, out, factor, n, BLOCK: tl.constexpr = 128):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n).to(tl.float32) * factor, i < n)


@triton.jit
def add_up(x, out):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 1024))))


@triton.jit
def all_write_one_place(out):
    tl.store(out, tl.program_id(0))


@triton.jit
def gather_rows(table, out):
    i = tl.arange(0, 32)
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0) * 32 + i, tl.load(row + i))


@triton.jit
def copy_tile(source, out):
    i = tl.arange(0, 16)
    tl.store(out + i[:, None] * 16 + i[None, :], source.load([8, 0]))


@triton.jit
def product(a, b, c, K, BLOCK: tl.constexpr):
    i, k = tl.arange(0, 64), tl.arange(0, BLOCK)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, BLOCK):
        x = tl.load(a + i[:, None] * K + start + k[None, :])
        total = tl.dot(x, tl.load(b + (start + k[:, None]) * 64 + i[None, :]), total)
    tl.store(c + i[:, None] * 64 + i[None, :], total)
