"""Small kernels over random layouts, as text."""

import itertools
import math

import ml_dtypes
import numpy as np

DTYPES = {
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


def random_shape(rng, most_bits=11, rank=None):
    rank = rank or rng.choice([1, 2, 2, 2, 3])
    return tuple(_split(rng, rng.randint(3, most_bits), rank))


def _split(rng, bits, parts):
    """Powers of two whose product is 2 ** bits."""
    sizes = [1] * parts
    for _ in range(bits):
        sizes[rng.randrange(parts)] *= 2
    return sizes


def random_encoding(rng, shape, warps, lanes=32):
    """Blocked, linear with copies anywhere, or a tensor core's."""
    rank, warp_bits, lane_bits = len(shape), warps.bit_length() - 1, lanes.bit_length() - 1
    kind = rng.choice(["blocked", "blocked", "linear", "linear", "mma"])
    if kind == "mma" and rank == 2 and lanes == 32:
        grid = _split(rng, warp_bits, 2)
        return (
            f"#ttg.nvidia_mma<{{versionMajor = 2, versionMinor = 0, warpsPerCTA = {grid}, "
            f"instrShape = [16, 8]}}>"
        )
    if kind != "linear":
        return (
            f"#ttg.blocked<{{sizePerThread = {_split(rng, rng.randint(0, 3), rank)}, "
            f"threadsPerWarp = {_split(rng, lane_bits, rank)}, warpsPerCTA = {_split(rng, warp_bits, rank)}, "
            f"order = {rng.sample(range(rank), rank)}}}>"
        )
    bases = [
        [1 << bit if at == dim else 0 for at in range(rank)]
        for dim, size in enumerate(shape)
        for bit in range(size.bit_length() - 1)
    ]
    bases += [[0] * rank] * (max(0, lane_bits + warp_bits - len(bases)) + rng.choice([0, 0, 1, 2]))
    rng.shuffle(bases)
    lane, warp, register = bases[:lane_bits], bases[lane_bits:][:warp_bits], bases[lane_bits + warp_bits :]
    return f"#ttg.linear<{{register = {register}, lane = {lane}, warp = {warp}, block = []}}>"


def sliced(encoding, dim):
    return f"#ttg.slice<{{dim = {dim}, parent = {encoding}}}>"


def tensor(shape, element, encoding):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}, {encoding}>"


def random_array(seed, shape, element):
    return np.random.default_rng(seed).integers(-100, 100, shape).astype(DTYPES[element])


class Kernel:
    """Collects the lines of one function, whose arguments are pointers."""

    def __init__(self, warps, lanes=32):
        self.warps, self.lanes = warps, lanes
        self._lines, self._arguments, self._names = [], [], itertools.count()

    def op(self, text, results=1):
        names = [f"%v{next(self._names)}" for _ in range(results)]
        self._lines.append(f"{', '.join(names)} = {text}" if names else text)
        return names[0] if results == 1 else names

    def row_major(self, shape, encoding):
        """Each element's own number."""
        whole = tensor(shape, "i32", encoding)
        total = self.op(f"arith.constant dense<0> : {whole}")
        for dim, size in enumerate(shape):
            others = [other for other in range(len(shape)) if other != dim]
            encodings = list(itertools.accumulate(reversed(others), sliced, initial=encoding))
            sizes = [size]
            type_ = tensor(sizes, "i32", encodings.pop())
            value = self.op(f"tt.make_range {{start = 0 : i32, end = {size} : i32}} : {type_}")
            for other in others:
                sizes.insert(other, 1)
                before, type_ = type_, tensor(sizes, "i32", encodings.pop())
                value = self.op(f"tt.expand_dims {value} {{axis = {other} : i32}} : {before} -> {type_}")
            value = self.op(f"tt.broadcast {value} : {type_} -> {whole}")
            stride = self.op(f"arith.constant dense<{math.prod(shape[dim + 1 :])}> : {whole}")
            total = self.op(
                f"arith.addi {total}, {self.op(f'arith.muli {value}, {stride} : {whole}')} : {whole}"
            )
        return total

    def pointers(self, shape, element, encoding):
        """Pointers to all of a new argument, and their type."""
        argument, pointer = f"%arg{len(self._arguments)}", f"!tt.ptr<{element}>"
        self._arguments.append(f"{argument}: {pointer} {{tt.divisibility = 16 : i32}}")
        if not shape:
            return argument, pointer
        type_ = tensor(shape, pointer, encoding)
        start, offsets = (
            self.op(f"tt.splat {argument} : {pointer} -> {type_}"),
            self.row_major(shape, encoding),
        )
        return self.op(f"tt.addptr {start}, {offsets} : {type_}, {tensor(shape, 'i32', encoding)}"), type_

    def load(self, shape, element, encoding):
        pointers, type_ = self.pointers(shape, element, encoding)
        return self.op(f"tt.load {pointers} : {type_}")

    def store(self, value, shape, element, encoding):
        pointers, type_ = self.pointers(shape, element, encoding)
        self.op(f"tt.store {pointers}, {value} : {type_}", results=0)

    def __str__(self):
        body = "\n    ".join(self._lines)
        return (
            f'module attributes {{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = {self.warps} : i32, '
            f'"ttg.threads-per-warp" = {self.lanes} : i32}} {{\n'
            f"  tt.func public @random({', '.join(self._arguments)}) {{\n    {body}\n    tt.return\n  "
            f"}}\n}}\n"
        )
