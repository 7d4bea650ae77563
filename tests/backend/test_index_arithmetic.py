"""Random integer expressions, which the builder folds and the axis analysis shares, against NumPy."""

import os
import random

import numpy as np
import pytest

from tests.backend.random_ir import DTYPES, Kernel, random_encoding, tensor
from tests.machines import BOTH

SIZE = 512


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def truncated(x, y):
    return (x - np.fmod(x, y)) // y


BINARY = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "maxsi": np.maximum,
    "minui": lambda x, y: np.minimum(unsigned(x), unsigned(y)),
}
SHIFTS = {"shli": np.left_shift, "shrsi": np.right_shift, "shrui": lambda x, y: unsigned(x) >> unsigned(y)}
DIVISIONS = {
    "divsi": truncated,
    "remsi": np.fmod,
    "floordivsi": np.floor_divide,
    "ceildivsi": lambda x, y: x // y + (x % y != 0),
    "divui": lambda x, y: unsigned(x) // unsigned(y),
    "remui": lambda x, y: unsigned(x) % unsigned(y),
}
COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}


class Expressions:
    """Grows a pool of (name, element type, NumPy's value)."""

    def __init__(self, rng):
        self.rng, self.kernel = rng, Kernel(rng.choice([1, 4]))
        self.encoding = random_encoding(rng, [SIZE], self.kernel.warps)
        start = rng.choice([0, 0, 16, 1000])
        made = self.kernel.op(
            f"tt.make_range {{start = {start} : i32, end = {start + SIZE} : i32}} : {self.type('i32')}"
        )
        self.pool = [(made, "i32", np.arange(start, start + SIZE, dtype=np.int32))]

    def type(self, element):
        return tensor([SIZE], element, self.encoding)

    def constant(self, number, element):
        value = np.full(SIZE, number, np.int64).astype(DTYPES[element])
        return self.kernel.op(f"arith.constant dense<{value[0]}> : {self.type(element)}"), element, value

    def partner(self, element):
        rng, bits = self.rng, int(element[1:])
        same = [each for each in self.pool if each[1] == element]
        near = rng.choice([1, -1]) * 2 ** rng.choice([0, 1, 2, 4, 6, 9, bits - 2, min(bits - 1, 62)])
        return (
            rng.choice(same)
            if rng.random() < 0.3
            else self.constant(near - rng.choice([0, 0, 1, 16]), element)
        )

    def grow(self):
        rng, op = self.rng, self.kernel.op
        name, element, x = rng.choice(self.pool[-4:] + self.pool[:1])
        kind = rng.choice([BINARY, BINARY, BINARY, SHIFTS, DIVISIONS, COMPARISONS, None])
        if kind is None:
            new = rng.choice([each for each in ("i8", "i16", "i32", "i64") if each != element])
            cast = "trunci" if int(new[1:]) < int(element[1:]) else rng.choice(["extsi", "extui"])
            made = op(f"arith.{cast} {name} : {self.type(element)} to {self.type(new)}")
            return made, new, (unsigned(x) if cast == "extui" else x).astype(DTYPES[new])
        chosen = rng.choice(list(kind))
        if kind is COMPARISONS:
            (other, _, y), sign = self.partner(element), rng.choice("su")
            test = op(f"arith.cmpi {sign}{chosen}, {name}, {other} : {self.type(element)}")
            holds = kind[chosen](*(map(unsigned, (x, y)) if sign == "u" else (x, y)))
            made = op(f"arith.select {test}, {name}, {other} : {self.type('i1')}, {self.type(element)}")
            return made, element, np.where(holds, x, y)
        numbers = range(8) if kind is SHIFTS else [1, 2, 3, 4, 16, 24, -4, -7]
        other, _, y = self.partner(element) if kind is BINARY else self.constant(rng.choice(numbers), element)
        return (
            op(f"arith.{chosen} {name}, {other} : {self.type(element)}"),
            element,
            kind[chosen](x, y).astype(x.dtype),
        )


@BOTH
@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_LAYOUTS", 40))))
def test_folding_keeps_values(machine, seed):
    expressions = Expressions(random.Random(seed))
    for _ in range(30):
        expressions.pool.append(expressions.grow())
    for name, element, _ in expressions.pool:
        expressions.kernel.store(name, [SIZE], element, expressions.encoding)
    outputs = [np.zeros_like(value) for _, _, value in expressions.pool]
    machine.run(str(expressions.kernel), 1, *outputs)
    for (name, _, expected), output in zip(expressions.pool, outputs, strict=True):
        np.testing.assert_array_equal(output, expected, err_msg=name)
