"""Seeded random loops around dots, as TTIR with NumPy's answer. All numbers are small and whole, so exact."""

import random
import re
from dataclasses import dataclass

import numpy as np

SIDE, TILES = 64, 8
HALVES, SUMS, INTEGERS, MASK, POINTERS, OUTPUTS = (
    f"tensor<64x64x{element}>" for element in ("f16", "f32", "i32", "i1", "!tt.ptr<f16>", "!tt.ptr<f32>")
)
DESCRIPTOR = f"!tt.tensordesc<{HALVES}>"
#: How an operand finds the tile of an iteration.
ROUTES = ("counted", "pointers", "carried", "table", "branch", "invariant")
ALIGNED = "{tt.divisibility = 16 : i32}"


@dataclass(frozen=True)
class Operand:
    route: str = "counted"
    transposed: bool = False
    #: What the last rows are masked to.
    other: int | None = None
    by_descriptor: bool = False

    @classmethod
    def random(cls, rng, by_descriptor):
        route, transposed = rng.choice(ROUTES), rng.random() < 0.3
        if by_descriptor:
            return cls(route.replace("pointers", "counted"), transposed, by_descriptor=True)
        return cls(route, transposed, rng.choice([None, None, 0, 1]))

    def fetch(self, x):
        """Lines that define %x, for the operand whose array is %xs."""
        yield from {
            "carried": [f"%{x}_n = arith.remsi %turn, %c8 : i32"],
            "table": [
                f"%{x}_t = tt.addptr %table, %i : !tt.ptr<i32>, i32",
                f"%{x}_n = tt.load %{x}_t : !tt.ptr<i32>",
            ],
            "branch": [
                f"%{x}_n = scf.if %odd -> i32 {{ scf.yield %i : i32 }} else {{",
                f"%{x}_q = arith.divsi %c7, %left : i32",  # It would divide by 0 just past the loop's end.
                f"scf.yield %{x}_q : i32 }}",
            ],
            "invariant": [f"%{x}_n = arith.constant 3 : i32"],
        }.get(self.route, [f"%{x}_n = arith.addi %i, %c0 : i32"])
        raw = f"%{x}_raw" if self.transposed else f"%{x}"
        if self.by_descriptor:
            yield f"%{x}_d = arith.muli %{x}_n, %c64 : i32"
            yield f"{raw} = tt.descriptor_load %{x}_map[%{x}_d, %c0] : {DESCRIPTOR} -> {HALVES}"
        else:
            yield from _tile(f"%{x}_p", f"%{x}_first", f"%{x}_n", POINTERS)
            pointers = f"%{x}_moving" if self.route == "pointers" else f"%{x}_p"
            masking = "" if self.other is None else f", %upper_rows, %all_{self.other}"
            yield f"{raw} = tt.load {pointers}{masking} : {POINTERS}"
        if self.transposed:
            yield f"%{x} = tt.trans {raw} {{order = array<i32: 1, 0>}} : {HALVES} -> {HALVES}"

    def value(self, tiles, table, i, trip, upper):
        number = {
            "pointers": trip,
            "carried": 3 ** (trip + 1) % 11 % 8,
            "table": table[i],
            "branch": i if i % 2 else 7 // (upper - i),
            "invariant": 3,
        }.get(self.route, i)
        tile = tiles[number].astype(np.float32)
        if self.other is not None:
            tile[48:] = self.other
        return tile.T if self.transposed else tile


@dataclass(frozen=True)
class Loop:
    a: Operand = Operand()
    b: Operand = Operand()
    #: The right operand of a second dot, whose left one is the first's product.
    chained: Operand | None = None
    rescaled: bool = False
    in_branch: bool = False
    second_user: bool = False
    nested: bool = False
    #: Each iteration stores its sums, or overwrites the tile of `a` that follows its own.
    stores: str = ""
    #: The loop's own tt.num_stages.
    stages: int = 0
    specialised: bool = False
    #: With 128, each of 8 warps holds whole rows, so a chained dot takes its left operand from registers.
    side: int = SIDE

    @classmethod
    def random(cls, seed):
        rng = random.Random(seed)
        specialised = rng.random() < 0.25
        a, b, c = (Operand.random(rng, specialised or rng.random() < 0.15) for _ in range(3))
        chained, *flags = (rng.random() < chance for chance in (0.4, 0.3, 0.15, 0.3, 0.3))
        stores = rng.choice(["", "", "", "", "sums", "operand"])
        if stores == "operand":
            a = Operand(transposed=a.transposed)
        return cls(a, b, c if chained else None, *flags, stores, rng.choice([0, 0, 2, 3, 4]), specialised)

    @property
    def operands(self):
        return {x: each for x, each in zip("abc", (self.a, self.b, self.chained), strict=True) if each}

    @property
    def text(self):
        arrays = [f"%{x}s: !tt.ptr<f16> {ALIGNED}" for x in "abc"]
        outputs = [f"%{name}: !tt.ptr<f32> {ALIGNED}" for name in ("outs", "logs")]
        arguments = ", ".join(
            [*arrays, *outputs, "%table: !tt.ptr<i32>, %lower: i32, %upper: i32, %step: i32"]
        )
        text = "\n".join(
            [f"tt.func public @loop({arguments}) {{", *self._set_up(), *self._nest(), "tt.return }"]
        )
        sizes = {SIDE: self.side, SIDE * TILES: self.side * TILES, SIDE**2: self.side**2}
        return re.sub(r"(?<![i\d])(64|512|4096)(?!\d)", lambda size: str(sizes[int(size[0])]), text)

    def _set_up(self):
        yield from (f"%c{n} = arith.constant {n} : i32" for n in (0, 1, 2, 3, 7, 8, 11, 64, 512, 4096))
        yield from (f"%long{n} = arith.constant {n} : i64" for n in (1, 64))
        yield from (f"%all_{n} = arith.constant dense<{n}.0> : {HALVES}" for n in (0, 1))
        yield from (
            f"%{name} = arith.constant dense<{n}.0> : {SUMS}" for name, n in (("zero", 0), ("minus", -1))
        )
        yield from (f"%each{n} = arith.constant dense<{n}> : {INTEGERS}" for n in (48, 64, 4096))
        yield "%range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>"
        for name, axis, shape in (("row", 1, "64x1"), ("column", 0, "1x64")):
            types = f"tensor<64xi32> -> tensor<{shape}xi32>"
            yield f"%{name}1 = tt.expand_dims %range {{axis = {axis} : i32}} : {types}"
            yield f"%{name} = tt.broadcast %{name}1 : tensor<{shape}xi32> -> {INTEGERS}"
        yield f"%upper_rows = arith.cmpi slt, %row, %each48 : {INTEGERS}"
        yield f"%down = arith.muli %row, %each64 : {INTEGERS}"
        yield f"%places = arith.addi %down, %column : {INTEGERS}"
        for x, pointers in (*((x, POINTERS) for x in "abc"), ("out", OUTPUTS), ("log", OUTPUTS)):
            yield f"%{x}_base = tt.splat %{x}s : {pointers[13:-1]} -> {pointers}"
            yield f"%{x}_first = tt.addptr %{x}_base, %places : {pointers}, {INTEGERS}"
        for x, operand in self.operands.items():
            if operand.by_descriptor:
                geometry = "[%c512, %c64], [%long64, %long1]"
                yield f"%{x}_map = tt.make_tensor_descriptor %{x}s, {geometry} : <f16>, <{HALVES}>"

    def _nest(self):
        if self.nested:
            yield f"%all = scf.for %r = %c0 to %c2 step %c1 iter_args(%start = %zero) -> ({SUMS}) : i32 {{"
        moving = ", ".join(f"%{x}_moving = %{x}_first" for x in "abc")
        carried = f"%acc = {'%start' if self.nested else '%zero'}, %seen = %zero, %turn = %c3, {moving}"
        types = ", ".join([SUMS, SUMS, "i32", *[POINTERS] * 3])
        yield f"%ends:6 = scf.for %i = %lower to %upper step %step iter_args({carried}) -> ({types}) : i32 {{"
        yield from self._body()
        yield f"scf.yield %next, %next_seen, %next_turn, %a_next, %b_next, %c_next : {types} }}"
        marks = [f"tt.num_stages = {self.stages} : i32"] * bool(self.stages) + [
            "tt.warp_specialize"
        ] * self.specialised
        yield f"{{{', '.join(marks)}}}"
        yield f"%total = arith.addf %ends#0, %ends#1 : {SUMS}"
        yield f"scf.yield %total : {SUMS} }}" if self.nested else ""
        yield f"tt.store %out_first, {'%all' if self.nested else '%total'} : {OUTPUTS}"

    def _body(self):
        yield "%odd = arith.trunci %i : i32 to i1"
        yield "%left = arith.subi %upper, %i : i32"
        for x, operand in self.operands.items():
            yield from operand.fetch(x)
        dot, factors, addend = f"{HALVES} * {HALVES} -> {SUMS}", "%a, %b", "%acc"
        if self.chained:
            yield f"%scores = tt.dot %a, %b, %zero : {dot}"
            yield f"%shares = arith.truncf %scores : {SUMS} to {HALVES}"
            factors = "%shares, %c"
        if self.rescaled:
            yield f"{(addend := '%negated')} = arith.mulf %acc, %minus : {SUMS}"
        if self.in_branch:
            yield f"%next = scf.if %odd -> {SUMS} {{ %taken = tt.dot {factors}, {addend} : {dot}"
            yield f"scf.yield %taken : {SUMS} }} else {{ scf.yield {addend} : {SUMS} }}"
        else:
            yield f"%next = tt.dot {factors}, {addend} : {dot}"
        yield f"%wide = arith.extf {'%b' if self.second_user else '%all_0'} : {HALVES} to {SUMS}"
        yield f"%next_seen = arith.addf %seen, %wide : {SUMS}"
        if self.stores == "sums":
            yield from _tile("%log_p", "%log_first", "%i", OUTPUTS)
            yield f"tt.store %log_p, %next : {OUTPUTS}"
        elif self.stores == "operand":
            yield "%following = arith.addi %i, %c1 : i32"
            yield from _tile("%back", "%a_first", "%following", POINTERS)
            yield f"tt.store %back, %all_1 : {POINTERS}"
        yield "%thrice = arith.muli %turn, %c3 : i32"
        yield "%next_turn = arith.remsi %thrice, %c11 : i32"
        yield from (f"%{x}_next = tt.addptr %{x}_moving, %each4096 : {POINTERS}, {INTEGERS}" for x in "abc")

    def check(self, launch, lower, upper, step):
        """Launch it, and compare every array with NumPy's."""
        rng = np.random.default_rng(upper)
        tile = self.side, self.side
        tiles = rng.integers(-1, 2, (3, TILES, *tile)).astype(np.float16)
        out, log = np.full(tile, np.nan, np.float32), np.zeros((TILES, *tile), np.float32)
        table = rng.permutation(TILES).astype(np.int32)[: max(1, upper)].copy()
        arrays, expected = ([*tiles.copy(), out.copy(), log.copy()] for _ in range(2))
        launch(*arrays, table, lower, upper, step)
        self._run(expected, table, range(lower, upper, step))
        for actual, right in zip(arrays, expected, strict=True):
            np.testing.assert_array_equal(actual, right)

    def _run(self, arrays, table, indices):
        *tiles, out, log = arrays
        out[:] = 0
        for _ in range(1 + self.nested):
            seen = 0
            for trip, i in enumerate(indices):
                sources = zip(self.operands.values(), tiles, strict=False)
                a, b, *c = (each.value(own, table, i, trip, indices.stop) for each, own in sources)
                out *= -1 if self.rescaled else 1
                if i % 2 or not self.in_branch:
                    out += a @ b @ c[0] if c else a @ b
                seen = seen + b * self.second_user
                if self.stores == "sums":
                    log[i] = out
                elif self.stores == "operand":
                    tiles[0][i + 1] = 1
            out += seen


def _tile(name, first, number, pointers):
    yield f"{name}_o = arith.muli {number}, %c4096 : i32"
    yield f"{name}_s = tt.splat {name}_o : i32 -> {INTEGERS}"
    yield f"{name} = tt.addptr {first}, {name}_s : {pointers}, {INTEGERS}"
