"""Every fact that the axis analysis claims is true of brute-force values, with hints and wrap-around."""

import random

import numpy as np
import pytest

import workbench as wb
from workbench.passes.axis_info import analyse
from workbench.passes.plans.widths import axes_of

SIDE = 16
TYPES = {"i8": np.int8, "i32": np.int32, "i64": np.int64}


def unsigned(x):
    return x.view(f"u{x.itemsize}")


ARITHMETIC = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": lambda x, y: np.minimum(unsigned(x), unsigned(y)),
    "maxui": lambda x, y: np.maximum(unsigned(x), unsigned(y)),
    "divsi": lambda x, y: (x - np.fmod(x, y)) // y,
    "remsi": np.fmod,
    "divui": lambda x, y: unsigned(x) // unsigned(y),
    "remui": lambda x, y: unsigned(x) % unsigned(y),
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": lambda x, y: unsigned(x) >> unsigned(y),
}
COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}


def tile(element):
    return f"tensor<{SIDE}x{SIDE}x{element}>"


class Program:
    """Random ops on tiles, and every value that each name takes when they run."""

    def __init__(self, rng):
        self.rng, self.values = rng, {}
        self.lines = [f"%c{number} = arith.constant {number} : i32" for number in (0, 1, 3)]
        self.lines += [
            f"%r = tt.make_range {{start = 0 : i32, end = {SIDE} : i32}} : tensor<{SIDE}xi32>",
            f"%long = tt.make_range {{start = 0 : i32, end = {SIDE**2} : i32}} : tensor<{SIDE**2}xi32>",
            "%pid = tt.get_program_id x : i32",
            "%promise = arith.cmpi sge, %m, %c0 : i32",
            "llvm.intr.assume %promise : i1",
        ]
        for axis, shape in enumerate((f"1x{SIDE}", f"{SIDE}x1")):
            types = f"tensor<{SIDE}xi32> -> tensor<{shape}xi32>"
            self.lines.append(f"%e{axis} = tt.expand_dims %r {{axis = {axis} : i32}} : {types}")
            self.add(
                f"tt.broadcast %e{axis} : tensor<{shape}xi32> -> {tile('i32')}",
                np.expand_dims(np.arange(SIDE), axis),
            )
        self.add(
            f"tt.reshape %long : tensor<{SIDE**2}xi32> -> {tile('i32')}", np.arange(SIDE**2).reshape(SIDE, -1)
        )
        large = [0, 3, 2**21 + 1, 2**27, 2**31 - 5, 2**31 - 1]
        for name, choices in ("n", [-36, -4, 0, 32, 2**31 - 4, 2**31 - 16]), ("m", large), ("pid", large):
            self.add(f"tt.splat %{name} : i32 -> {tile('i32')}", rng.choice(choices))
        for _ in range(30):
            rng.choice(
                [self.arithmetic] * 6 + [self.select, self.resize, self.resize, self.transpose, self.loop]
            )()

    def add(self, text, value, element="i32"):
        name = f"%v{len(self.lines)}"
        self.values[name] = np.broadcast_to(value, (SIDE, SIDE)).astype(TYPES[element], order="C"), element
        self.lines.append(f"{name} = {text}")
        return name

    def pick(self, element=None):
        names = [name for name, (_, its) in self.values.items() if element in (None, its)]
        name = self.rng.choice(names[-3:] if self.rng.random() < 0.4 else names)
        return name, *self.values[name]

    def partner(self, element, numbers=None):
        if numbers is None and self.rng.random() < 0.6:
            return self.pick(element)[:2]
        numbers = numbers or [-16, -8, -1, 1, 2, 3, 4, 7, 8, 12, 16, 120, 1024, 1664525 << 4, 2**30]
        number = np.array(self.rng.choice(numbers)).astype(TYPES[element])
        name = self.add(f"arith.constant dense<{number}> : {tile(element)}", number, element)
        return name, self.values[name][0]

    def arithmetic(self):
        kind = self.rng.choice(
            [*ARITHMETIC, "addi", "addi", "addi", "addi", "muli", "divsi", "remsi", "remsi"]
        )
        a, x, element = self.pick()
        b, y = self.partner(element, range(8) if kind.startswith("sh") else None)
        if kind[:3] not in ("div", "rem") or y.all():
            self.add(f"arith.{kind} {a}, {b} : {tile(element)}", ARITHMETIC[kind](x, y), element)

    def select(self):
        (a, x, element), order, sign = self.pick(), self.rng.choice(list(COMPARISONS)), self.rng.choice("su")
        (b, y), (c, z, _), test = self.partner(element), self.pick(element), f"%m{len(self.lines)}"
        holds = COMPARISONS[order](*(map(unsigned, (x, y)) if sign == "u" else (x, y)))
        self.lines.append(f"{test} = arith.cmpi {sign}{order}, {a}, {b} : {tile(element)}")
        self.add(f"arith.extui {test} : {tile('i1')} to {tile(element)}", holds, element)
        self.add(
            f"arith.select {test}, {c}, {b} : {tile('i1')}, {tile(element)}", np.where(holds, z, y), element
        )

    def resize(self):
        a, x, element = self.pick()
        new = self.rng.choice([each for each in TYPES if each != element])
        cast = "trunci" if int(new[1:]) < int(element[1:]) else self.rng.choice(["extsi", "extui"])
        self.add(
            f"arith.{cast} {a} : {tile(element)} to {tile(new)}", unsigned(x) if cast == "extui" else x, new
        )

    def transpose(self):
        a, x, element = self.pick()
        self.add(
            f"tt.trans {a} {{order = array<i32: 1, 0>}} : {tile(element)} -> {tile(element)}", x.T, element
        )

    def loop(self):
        (a, x, element), at = self.pick(), len(self.lines)
        b, y = self.partner(element)
        body = f"%s{at} = arith.addi %x{at}, {b} : {tile(element)}\nscf.yield %s{at} : {tile(element)}"
        head = f"scf.for %i{at} = %c0 to %c3 step %c1 iter_args(%x{at} = {a}) -> ({tile(element)}) : i32"
        self.add(f"{head} {{\n{body}\n}}", x + y + y + y, element)

    def graph(self):
        arguments = "%n: i32 {tt.divisibility = 4 : i32}, %m: i32"
        return wb.parse(
            f"tt.func public @f({arguments}) {{\n" + "\n".join(self.lines) + "\ntt.return\n}"
        ).graph

    def results(self, graph):
        return [
            (op, self.values[f"%{op.result.name}"][0])
            for op in graph.ops()
            if op.results and f"%{op.result.name}" in self.values
        ]

    def add_a_true_hint(self):
        """A multiple, of the first element of each run that Triton sees, on one op."""
        graph = self.graph()
        seen = analyse(graph, assume_non_negative=True)
        candidates = [each for each in self.results(graph) if each[0].name[6:] in ARITHMETIC]
        op, actual = self.rng.choice(
            [each for each in candidates if max(seen[each[0].result].contiguity) > 1] or candidates
        )
        rows, columns = seen[op.result].contiguity
        firsts = (
            (actual[::rows], actual[:, ::columns])
            if min(rows, columns) > 1
            else [actual[::rows, ::columns]] * 2
        )
        bits = [int(np.bitwise_or.reduce(each, axis=None)) | 64 for each in firsts]
        hint = f"{{tt.divisibility = dense<{[each & -each for each in bits]}> : tensor<2xi32>}}"
        at = next(at for at, line in enumerate(self.lines) if line.startswith(f"%{op.result.name} ="))
        self.lines[at] = self.lines[at].replace(" : ", f" {hint} : ")


def assert_true(info, actual, op):
    assert info.constant is None or (actual == info.constant).all(), op
    assert info.maximum is None or 0 <= actual.min() <= actual.max() <= info.maximum, op
    for dim, along in enumerate((actual.T, actual)):
        runs, same = along.reshape(-1, info.contiguity[dim]), along.reshape(-1, info.constancy[dim])
        assert (np.diff(runs) == 1).all(), op
        assert not (runs[:, 0].astype(np.int64) % info.divisibility[dim]).any(), op
        assert not np.diff(same).any(), op


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("batch", range(10))
def test_what_is_proven_is_true_of_the_values(batch):
    for seed in range(60 * batch, 60 * batch + 60):
        program = Program(random.Random(seed))
        program.add_a_true_hint()
        graph = program.graph()
        infos, for_lowering = analyse(graph), axes_of(graph).proven
        for op, actual in program.results(graph):
            assert_true(infos[op.result], actual, (seed, op))
            assert infos[op.result] == for_lowering[op.result]
