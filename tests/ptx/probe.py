"""A kernel that runs statements of PTX on edge values and random ones, and stores what each gives."""

import hashlib
import re
from functools import cache

import ml_dtypes
import numpy as np

from tests.ptx.spellings import width_of
from workbench.runtime.cuda import CudaKernel
from workbench.signature import Parameter, Signature

PROGRAMS, THREADS = 16, 128
COUNT = PROGRAMS * THREADS
#: How many registers there are of each kind.
EACH = 8
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def random_bits(seed, bits=64):
    words = np.frombuffer(hashlib.shake_128(str(seed).encode()).digest(8 * COUNT), np.uint64)
    return words >> np.uint64(64 - bits)


def bits_of(numbers, kind):
    with np.errstate(all="ignore"):
        return (
            np.asarray(numbers, np.float64)
            .astype(DTYPES[kind])
            .view(f"u{width_of(kind) // 8}")
            .astype(np.uint64)
        )


def _with_edges(edges, others, at):
    """The first two registers have every pair of edges, and the later ones another order of them."""
    pairs, values = np.arange(len(edges) ** 2), others.copy()
    picks = (
        [pairs % len(edges), pairs // len(edges)][at]
        if at < 2
        else (pairs * (at + 3) + pairs // 7) % len(edges)
    )
    values[: len(pairs)] = np.array(edges, np.uint64)[picks]
    return values


def _integers(bits, at):
    top = 1 << bits - 1
    edges = [0, 1, 2, 3, 127, 128, 255, 256, 32767, top - 1, top, top + 1, top // 256, top // 256 + 1]
    others = random_bits(("integer", bits, at), bits) >> random_bits(("length", at), 6) % np.uint64(bits)
    others[::2] = random_bits(("whole", bits, at), bits)[::2]
    return _with_edges([*edges, *(2 * top - each for each in edges[1:9])], others, at)


def _floats(kind, at):
    bits, info = width_of(kind), ml_dtypes.finfo(DTYPES[kind])
    numbers = [0, 1, 0.5, 1.5, 2.5, 3, 448, 464, 65520, 2.0**31, 2.0**63, info.tiny, info.max, np.inf]
    sizes = [*map(int, bits_of(numbers, kind)), 1, int(bits_of(info.tiny, kind)) - 1]
    edges = [
        *sizes,
        *(size | 1 << bits - 1 for size in sizes),
        sizes[13] + 5,
        int(bits_of(np.inf, kind)) | 3 << bits - 2 | 1 << info.nmant - 1,
    ]
    others = random_bits((kind, at), bits)
    nearby = (random_bits(("near", at), 53) / 2**52 - 1) * 2.0 ** (random_bits(("power", at), 4) - 6.0)
    others[::2] = bits_of(nearby, kind)[::2]
    return _with_edges(edges, others, at)


def _small(kind, at):
    """Whole numbers, whose products add up exactly in any order."""
    if kind == "fp8":
        return random_bits((kind, at), 32) & np.uint64(0x84848484) | np.uint64(0x38383838)
    numbers = random_bits((kind, at), 3) - 4.0
    if kind == "tf32":
        return bits_of(numbers, "f32") | random_bits(("cut", at), 13) * (numbers != 0)
    return bits_of(numbers, kind)


@cache
def values_of(kind, at):
    if kind.endswith("x2"):
        return values_of(kind[:-2], at) | np.roll(values_of(kind[:-2], at ^ 1), 5) << np.uint64(16)
    if kind.startswith("small_"):
        return _small(kind.removeprefix("small_"), at)
    if kind.startswith("divisor"):
        return np.maximum(_integers(width_of(kind), at), 1) & ~np.uint64(2) | np.uint64(4)
    if kind in DTYPES:
        return _floats(kind, at)
    return {
        "count": lambda: random_bits((kind, at), 9) >> random_bits(("few", at), 2),
        "pred": lambda: random_bits((kind, at), 1),
        "rare": lambda: (random_bits((kind, at), 6) == 0) ^ (np.arange(COUNT) // 64 % 2 == 0),
        "angle": lambda: bits_of(random_bits(kind, 20) / 2**20 * 6 - 3, "f32"),
    }.get(kind, lambda: _integers(width_of(kind), at))().astype(np.uint64)


_START = f"""
.version 8.4
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 memory[];
.visible .entry probe(.param .u64 inputs, .param .u64 outputs, .param .u64 spare) .reqntid {THREADS} {{
.reg .b64 %in, %to, %own_global, %offset, %word, %base, %a, %b;
.reg .b32 %thread, %program, %own_shared, %segment;
.reg .pred %out1_<2>; .reg .b16 %out16_<2>; .reg .b32 %out32_<{EACH}>; .reg .b64 %out64_<4>;
ld.param.u64 %in, [inputs]; ld.param.u64 %to, [outputs]; ld.param.u64 %own_global, [spare];
mov.u32 %thread, %tid.x; mov.u32 %program, %ctaid.x; mov.u32 %own_shared, memory;
cvt.u64.u32 %base, %own_shared; shr.u64 %base, %base, 4; and.b64 %base, %base, 0x3fff;
mad.lo.u32 %own_shared, %thread, 16, %own_shared;
and.b32 %segment, %thread, 24; shl.b32 %segment, 255, %segment;
mad.lo.u32 %thread, %program, {THREADS}, %thread; mul.wide.u32 %offset, %thread, 8;
add.u64 %in, %in, %offset; add.u64 %to, %to, %offset; mad.wide.u32 %own_global, %thread, 16, %own_global;
"""


def outputs_of(statement):
    return sorted(set(re.findall(r"%out\d+_\d", statement)))


class Probe:
    def __init__(self, statements):
        self.statements, lines, row = statements, [_START], 0
        names = sorted(set(re.findall(r"%(?!out)(\w+)_(\d)\b", " ".join(statements))))
        self.inputs = np.array([values_of(kind, int(at)) for kind, at in names])
        for number, (kind, at) in enumerate(names):
            name, bits, place = f"%{kind}_{at}", width_of(kind), f"[%in+{8 * COUNT * number}]"
            if bits == 1:
                lines.append(
                    f".reg .pred {name}; ld.global.b64 %word, {place}; setp.ne.b64 {name}, %word, 0;"
                )
            else:
                lines.append(f".reg .b{bits} {name}; ld.global.b{bits} {name}, {place};")
        for statement in statements:
            lines.append(f"{statement};")
            for name in outputs_of(statement):
                bits = int(name[4:-2])
                if bits == 1:
                    lines.append(f"selp.b64 %word, 1, 0, {name};")
                lines.append(
                    f"st.global.b{max(bits, 16)} [%to+{8 * COUNT * row}], {'%word' if bits == 1 else name};"
                )
                row += 1
        self.rows = row
        parameters = tuple(
            Parameter(name, "pointer", "i64", ("i64",), written=name != "in")
            for name in ("in", "out", "spare")
        )
        signature = Signature("probe", parameters, THREADS // 32, 32, 16384)
        self.kernel = CudaKernel("\n".join([*lines, "}"]), signature, "cuda:90", "probe")

    def run(self, launch):
        """For each statement, its results as an array [result, thread]. `launch` takes a grid and arrays."""
        outputs = np.zeros((self.rows, COUNT), np.int64)
        launch(PROGRAMS, self.inputs.view(np.int64), outputs, np.zeros(2 * COUNT, np.int64))
        ends = np.cumsum([len(outputs_of(each)) for each in self.statements])
        return dict(zip(self.statements, np.split(outputs.view(np.uint64), ends[:-1]), strict=True))
