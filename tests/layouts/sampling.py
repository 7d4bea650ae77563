"""Seeded random encodings and shapes."""

import random

from workbench import layouts as L
from workbench.layouts.encodings import steps_along


class Sampler(random.Random):
    """Draws encodings for one machine: `lanes`, `warps` and `ctas` stay the same until `new_machine`."""

    def __init__(self, seed, clusters=True):
        super().__init__(seed)
        self.clusters = clusters
        self.new_machine()

    def new_machine(self, lanes=None):
        self.lanes = lanes or self.choice([32, 64])
        self.warps = self.power(0, 3)
        self.ctas = self.choice([1, 1, 2, 4]) if self.clusters else 1

    def power(self, low, high):
        return 1 << self.randint(low, high)

    def flip(self):
        return self.random() < 0.5

    def order(self, rank):
        return tuple(self.sample(range(rank), rank))

    def shape(self, rank, low=0):
        return tuple(self.power(low, {1: 11, 2: 8}.get(rank, 6)) for _ in range(rank))

    def factors(self, total, rank):
        factors = [1] * rank
        for _ in range(total.bit_length() - 1):
            factors[self.randrange(rank)] *= 2
        return tuple(factors)

    def cga(self, rank):
        ctas = self.factors(self.ctas, rank)
        splits = [self.choice([count, count, max(1, count // 2)]) for count in ctas]
        return L.Cga.from_lists(ctas, splits, self.order(rank))

    def blocked(self, rank):
        sizes = tuple(self.power(0, 3) for _ in range(rank))
        lanes, warps = self.factors(self.lanes, rank), self.factors(self.warps, rank)
        return L.Blocked(sizes, lanes, warps, self.order(rank), self.cga(rank))

    def linear(self, shape):
        bases = [step for dim, size in enumerate(shape) for step in steps_along(dim, len(shape), size)]
        lanes, warps, ctas = (count.bit_length() - 1 for count in (self.lanes, self.warps, self.ctas))
        threads = lanes + warps + ctas
        bases += [(0,) * len(shape)] * max(self.choice([0, 0, 1, 2]), threads - len(bases))
        self.shuffle(bases)
        parts = bases[threads:], bases[:lanes], bases[lanes : lanes + warps], bases[lanes + warps : threads]
        return L.Linear(*map(tuple, parts))

    def mma(self, rank, version=None):
        version = version or self.choice([2, 3] if rank == 2 else [2])
        shape = (1, 16, 8)[-rank:] if version == 2 else (16, self.power(3, 8), 16)
        return L.NvidiaMma(version, self.factors(self.warps, rank), shape, cga=self.cga(rank))

    def mfma(self, rank, plain=False):
        shape = self.choice([(32, 32, 8), (16, 16, 16), *([] if plain else [(64, 4, 64), (4, 64, 64)])])
        tiles = () if plain else (1, self.power(0, 1), self.power(0, 1))[-rank:]
        element = self.choice(["f32", "f64"]) if shape[0] == 16 and not plain else "f32"
        warps = self.factors(self.warps, rank)
        transposed = shape[0] == 64 or self.flip()
        return L.AmdMfma(self.randint(2, 4), warps, shape, transposed, tiles, element, cga=self.cga(rank))

    def wmma(self, rank, plain=False):
        version = self.randint(1, 2 if plain else 3)
        tiles = (1, self.power(0, 1), self.power(0, 1))[-rank:] if version == 3 else (1,) * rank
        warps, registers = L.AmdWmma.grid(self.factors(self.warps, rank), tiles)
        shapes = [(16, 16, 4), (16, 16, 32), (16, 16, 64), (16, 16, 128), (32, 16, 128)]
        shape = self.choice(shapes) if version == 3 else (16, 16, 16)
        transposed = self.flip() and not (plain and version == 1)
        return L.AmdWmma(version, transposed, warps, registers, shape, rank, self.cga(rank))

    def matrix(self, rank, plain=False):
        if self.lanes == 64:
            return self.mfma(rank, plain)
        return self.mma(rank) if self.flip() else self.wmma(rank, plain)

    def operand(self, parent):
        if isinstance(parent, L.Blocked):
            return L.DotOperand(self.randrange(2), parent)
        if isinstance(parent, L.AmdWmma):
            widths = {1: [8, 16], 2: [4, 8, 16], 3: [2, 8, 16]}[parent.version]
            return L.DotOperand(self.randrange(2), parent, self.choice(widths))
        is_wgmma = isinstance(parent, L.NvidiaMma) and parent.version_major == 3
        return L.DotOperand(0 if is_wgmma else self.randrange(2), parent, self.power(0, 4))

    def registers(self, shape, plain=False):
        """Any register layout for this shape. A `plain` one can be spelt in every release."""
        rank = len(shape)
        kinds = ["blocked", "linear", *["slice"] * (rank < 3), *["matrix", "operand"] * (rank in (2, 3))]
        match self.choice(kinds):
            case "blocked":
                return self.blocked(rank)
            case "linear":
                return self.linear(shape)
            case "slice":
                dim = self.randint(0, rank)
                return L.Slice(dim, self.registers((*shape[:dim], self.power(0, 2), *shape[dim:]), plain))
            case "matrix":
                return self.matrix(rank, plain)
        return self.operand(self.blocked(rank) if self.random() < 0.2 else self.matrix(rank, plain))

    def swizzled(self, rank, kind=L.SwizzledShared):
        return kind(self.power(0, 4), self.power(0, 3), self.power(0, 4), self.order(rank), self.cga(rank))

    def nvmma(self, rank, bits=None):
        swizzle, bits = self.choice([0, 32, 64, 128]), bits or self.choice([8, 16, 32])
        padded = swizzle == 128 and bits == 8 and self.flip()
        return L.NvmmaShared(swizzle, self.flip(), bits, padded, rank, self.cga(rank))

    def shared_linear(self, shape):
        plain = L.linear_layout(L.SwizzledShared(1, 1, 1, self.order(len(shape))), shape)
        masks = self.sample(plain.masks["offset"], len(plain.masks["offset"]))
        masks = [mask ^ self.choice([0, 0, *masks[:at]]) for at, mask in enumerate(masks)]
        return L.SharedLinear(tuple(map(plain.unpack, masks)))

    def tensor_memory(self):
        cga = self.cga(2)
        if self.random() < 0.25:
            return L.TensorMemoryScales(cga=cga)
        two_ctas = cga.bases[:1] == ((1, 0),) and self.flip()
        padded = self.random() < 0.1
        return L.TensorMemory(
            self.choice([64, 128]),
            self.power(3, 8),
            1 if padded else self.power(0, 1),
            None,
            two_ctas,
            padded,
            cga,
        )
