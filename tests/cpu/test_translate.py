"""The translator, judged by Python: each function runs as native code, and then as it is written."""

import ast
import ctypes
import itertools
import operator
import random
from enum import IntEnum

import ml_dtypes
import numpy as np
import pytest

from workbench import codegen
from workbench.emulator import linking, native
from workbench.emulator.native import Array, Bytes, Ints, Record, Shorts, Words, out_of_line
from workbench.emulator.translate import symbol, translate

LOWEST, HIGHEST = -(2**63), 2**63 - 1
EDGES = [0, 1, -1, 2, -2, 3, -3, 7, -8, 63, 64, 65, 2**32, -(2**32) - 5, LOWEST, HIGHEST]
SMALL = [-5, -1, 0, 1, 2, 6]
PRELUDE = """\
from workbench.emulator.native import *
class Pair(Record):
    left: int
class Floats(Numbers):
    element = "f32"
class Runs(Ints):
    lanes = 4
shadowed = 1
"""


def wrap(number):
    return (number - LOWEST) % 2**64 + LOWEST


def compiled(*functions):
    """Each function as native code, which takes ints, records and NumPy's arrays."""
    code = codegen.object_code(translate(functions), linking.for_machine())
    library = linking.link(code, map(symbol, functions), {})

    def entry(function):
        def run(*arguments):
            words = [each.ctypes.data if isinstance(each, np.ndarray) else int(each) for each in arguments]
            signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(words))
            return signature(library[symbol(function)])(*words)

        return run

    return [entry(function) for function in functions]


def module_of(source, folder):
    path = folder / "source.py"
    path.write_text(source)
    names = {"__name__": __name__}
    exec(compile(source, path, "exec"), names)
    return names


# Operators


BINARY = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda number, count: number << min(count, 100),  # Python would run out of memory
    ">>": operator.rshift,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "and": lambda first, second: first and second,
    "or": lambda first, second: first or second,
}


@pytest.mark.parametrize("sign", BINARY)
def test_an_operator_gives_pythons_result_wrapped(sign, tmp_path):
    """The right operand comes as an argument and as a literal, for which the translator has short cuts."""
    rights = [
        b for b in EDGES if not (sign in ("//", "%") and b == 0) and not (sign in ("<<", ">>") and b < 0)
    ]
    source = f"def variable(a: int, b: int):\n return a {sign} b\ndef literal(a: int, b: int):\n"
    source += "".join(f" if b == {b}: return a {sign} {b}\n" for b in rights)
    functions = module_of(source, tmp_path)
    for run in compiled(functions["variable"], functions["literal"]):
        for a, b in itertools.product(EDGES, rights):
            assert run(a, b) == wrap(BINARY[sign](a, b)), f"{a} {sign} {b}"


def rounding(a: int, b: int, results: Words):
    results[0], results[1], results[2] = a // b, a % b, a >> 1


def test_division_and_shifts_round_down():
    [run], results = compiled(rounding), np.zeros(3, np.int64)
    for a, b, expected in [(-7, 2, [-4, 1, -4]), (7, -2, [-4, -1, 3]), (-7, -2, [3, -1, -4])]:
        run(a, b, results)
        assert results.tolist() == expected


# Functions of two numbers


class Colour(IntEnum):
    RED = 3


LIMIT, ALL_ONES = 4, 2**64 - 1


def unary(a: int, b: int) -> int:
    """A docstring is passed over."""
    return -a * 100 + ~b * 10 + (not a)


def constants(a: int, b: int) -> int:
    return (a & ALL_ONES) + LIMIT * Colour.RED + native.WORD * b + True + (1 << 70)


def extremes(a: int, b: int) -> int:
    return 100 * min(a, b) + max(a, b)


def chained(a: int, b: int) -> int:
    return (-1 <= a < b != 6) + 2 * (a and b and 7) + 20 * (a or b or 9)


def guarded(a: int, b: int) -> int:
    return (b and a // b) + (not b or a % b) + (a // b if b else 50)


def swap(a: int, b: int) -> int:
    a, b = b, a + b
    a -= 3
    return a * 100 + b


def branches(a: int, b: int) -> int:
    if a < 0:
        if b:
            return 1
        a = 10
    elif a == b:
        return 2
    else:
        a += b
    return a


def every_arm_returns(a: int, b: int) -> int:
    if a < b:
        return a
    else:
        return b + 1


def no_result(a: int, b: int) -> None:
    if a < b:
        return


def euclid(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return a


def leaves_a_loop(a: int, b: int) -> int:
    while a < 9:
        for step in range(a):
            if step * a > b + 3:
                return step
        a += 1
    for first in range(b):
        return first + 50
    return -1


def ranges(a: int, b: int) -> int:
    digits = 0
    for at in range(a, b):
        digits = digits * 3 + at
    for at in range(a, b, 2):
        digits = digits * 3 + at
    for at in range(a, b, -2):
        digits = digits * 3 + at
    for at in range(0, 3 * a, b or 1):
        digits = digits * 3 + at
    return digits


def variable_after_its_loop(a: int, b: int) -> int:
    at = 40
    for at in range(a, b):
        a += at
    return at


def body_changes_the_range(a: int, b: int) -> int:
    total, step = 0, 1
    for at in range(a, b, step):
        total += at
        at, b, step = at + 2, b - 1, step + 1
    return total


def loops_share_a_variable(a: int, b: int) -> int:
    total = 0
    for _ in range(a):
        for _ in range(b):
            total += 1
    return total


def recursive(a: int, b: int) -> int:
    return b if a <= 0 else a * recursive(a - 1, b) + rare(a, b)


@out_of_line
def rare(a: int, b: int) -> int:
    return a - b


OF_TWO_NUMBERS = [
    *(unary, constants, extremes, chained, guarded, swap, branches, every_arm_returns, no_result, euclid),
    *(leaves_a_loop, ranges, variable_after_its_loop, body_changes_the_range, loops_share_a_variable),
    *(recursive, rare),
]


@pytest.mark.parametrize("function", OF_TWO_NUMBERS, ids=lambda function: function.__name__)
def test_a_function_of_two_numbers(function):
    [run] = compiled(function)
    for a, b in itertools.product(SMALL, SMALL):
        assert run(a, b) == wrap(function(a, b) or 0), (a, b)


def test_only_what_is_marked_stays_out_of_line():
    marked = [line for line in translate([recursive]).split("\n") if "noinline" in line]
    assert len(marked) == 1 and "rare" in marked[0]


# Records and arrays


class Leaf(Record):
    weight: int
    calls: int


class Tree(Record):
    calls: int
    weight: int
    first: Leaf
    leaves: Array[Leaf]


def tick(tree: Tree) -> int:
    tree.calls += 1
    return tree.calls


def weigh(anything: Record) -> int:
    return anything.weight


def leaves_of(tree: Tree) -> Array[Leaf]:
    return tree.leaves


def last_leaf(tree: Tree) -> Leaf:
    return tree.leaves[3]


def fields_and_items(tree: Tree) -> int:
    for at in range(4):
        tree.leaves[at].calls, tree.weight = tree.weight, -at
    tree.first = tree.leaves[2]
    tree.first.weight *= 3
    return Leaf(tree.first.address + native.WORD).weight + last_leaf(tree).weight + leaves_of(tree)[1].weight


def one_function_for_two_types(tree: Tree) -> int:
    return 1000 * weigh(tree) + weigh(tree.leaves[1])


def null_is_false(tree: Tree) -> int:
    leaf = tree.first or tree.leaves[1]
    return leaf.weight + (100 if tree.first else 200) + 1000 * (not leaf)


def each_operand_runs_once(tree: Tree) -> int:
    tree.leaves[tick(tree)].weight += 10 * tick(tree)
    found = 0 < tick(tree) < 4
    for _ in range(tick(tree), 3 * tick(tree), tick(tree)):
        found += 2
    return found + 100 * (tick(tree) or tick(tree)) + (tick(tree) < 0 < tick(tree))


@pytest.mark.parametrize(
    "function",
    [fields_and_items, one_function_for_two_types, null_is_false, each_operand_runs_once],
    ids=lambda function: function.__name__,
)
def test_a_function_of_records(function):
    def outcome(run):
        memory[:] = [0, 5, 0, memory[4:].ctypes.data, *range(11, 19)]
        return run(Tree(memory.ctypes.data)), memory.tolist()

    memory = np.zeros(12, np.int64)
    assert outcome(*compiled(function)) == outcome(function)


def narrow(octets: Bytes, shorts: Shorts, ints: Ints, words: Words, value: int):
    words[0], words[1], words[2] = octets[1], shorts[1], ints[1]
    octets[2], shorts[2], ints[2], words[3] = value, value, value, value
    octets[1] += 2


def test_narrow_integers_are_read_unsigned_and_cut_when_stored():
    arrays = [np.full(4, -1, dtype) for dtype in (np.int8, np.int16, np.int32, np.int64)]
    [run], value = compiled(narrow), 0x1122334455667708
    run(*arrays, value)
    assert [each.tolist() for each in arrays] == [
        [-1, 1, 0x08, -1],
        [-1, -1, 0x7708, -1],
        [-1, -1, 0x55667708, -1],
        [2**8 - 1, 2**16 - 1, 2**32 - 1, value],
    ]


DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "i32": np.int32,
}
MULTIPLY_ADD = """
class Scalars(Numbers):
    element = "{narrow}"
class Factors(Scalars):
    lanes = {lanes}
class Totals(Factors):
    element = "{wide}"
def multiply_add(scalars: Scalars, factors: Factors, totals: Totals):
    for at in range(2):
        totals[at] += scalars[at] * factors[at + 1]
"""


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("element", DTYPES)
def test_floats_and_vectors(element, lanes, tmp_path):
    wide = "f32" if "16" in element else element
    source = PRELUDE + MULTIPLY_ADD.format(narrow=element, wide=wide, lanes=lanes)
    function = module_of(source, tmp_path)["multiply_add"]
    factors = np.arange(-5, 3 * lanes - 5).reshape(3, lanes).astype(DTYPES[element])
    scalars, totals = np.array([3, -2], DTYPES[element]), np.ones((3, lanes), DTYPES[wide])
    expected = totals.copy()
    function(scalars, factors, expected)
    compiled(function)[0](scalars, factors, totals)
    assert totals.tolist() == expected.tolist()


def primitives(words: Words, results: Words, callback: int):
    results[0], results[1] = native.take_next(words), native.take_next(words)
    results[2], results[3] = native.set_if_zero(words, 9), native.set_if_zero(words.address + 8, 9)
    native.set_last(words.address + 16, -4)
    results[4], results[5] = native.lowest_bit(words[2] << 40), native.call(callback, 7, 2)
    fresh = Words(native.calloc(2, native.WORD))
    native.memcpy(fresh, words, native.WORD)
    results[6], results[7] = fresh[0], fresh[1]
    native.free(fresh)


def test_primitives_and_the_c_library():
    subtract = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(operator.sub)
    words, results = np.array([5, 0, 0], np.int64), np.full(8, -1, np.int64)
    compiled(primitives)[0](words, results, ctypes.cast(subtract, ctypes.c_void_p).value)
    assert (words.tolist(), results.tolist()) == ([7, 9, -4], [5, 6, 7, 0, 42, 5, 7, 0])


# Random programs


def expression(rng, depth=3):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice("abcd") if rng.random() < 0.7 else f"({rng.choice(EDGES)})"
    x, y, z = (expression(rng, depth - 1) for _ in range(3))
    less, greater = rng.choice(["<", "<=", "!="]), rng.choice([">", ">=", "=="])
    return rng.choice(
        [
            *(f"({x} {sign} {y})" for sign in ("+", "-", "*", "&", "|", "^", "and", "or")),
            *(f"({x} {sign} ({y} or 3))" for sign in ("//", "%")),
            *(f"({x} {sign} ({y} & 127))" for sign in ("<<", ">>")),
            f"({rng.choice(['-', '~', 'not '])}{x})",
            f"({x} {less} {y} {greater} {z})",
            f"({x} if {y} else {z})",
            f"{rng.choice(['min', 'max'])}({x}, {y})",
        ]
    )


def statements(rng, depth):
    def block():
        return [f"    {line}" for line in statements(rng, depth - 1)]

    for _ in range(rng.randint(1, 3)):
        (one, other), x, y = rng.sample("abcd", 2), expression(rng), expression(rng, 1)
        match rng.randrange(7 if depth else 4):
            case 0:
                yield f"{one} = {x}"
            case 1:
                yield f"{one} {rng.choice('+-*^')}= {x}"
            case 2:
                yield f"{one}, {other} = {x}, {one}"
            case 3:
                yield f"if {y} % 5 == 1: return {x}"
            case 4:
                yield from [f"if {x}:", *block(), "else:", *block()]
            case 5:
                yield from [f"for {one} in range({y} % 4, {x} % 7 - 2, {other} % 5 - 2 or 1):", *block()]
            case 6:
                yield from [f"while fuel > 0 and {x}:", "    fuel -= 1", *block()]


class Wrapping(ast.NodeTransformer):
    """Makes Python wrap the result of each operator."""

    def visit_BinOp(self, node):
        return ast.Call(ast.Name("wrap"), [self.generic_visit(node)], [])

    visit_UnaryOp = visit_BinOp

    def visit_AugAssign(self, node):
        return ast.Assign([node.target], self.visit(ast.BinOp(node.target, node.op, node.value)), lineno=0)


@pytest.mark.parametrize("seed", range(3))
def test_random_programs(seed, tmp_path):
    rng, sources = random.Random(seed), {}
    for name in map("f{}".format, range(15)):
        body = ["fuel = 5", *statements(rng, 2), "return a + 3 * b + 5 * c + 7 * d"]
        sources[name] = "\n    ".join([f"def {name}(a: int, b: int, c: int, d: int):", *body])
    source, in_python = "\n".join(sources.values()), {"wrap": wrap}
    exec(ast.unparse(Wrapping().visit(ast.parse(source))), in_python)
    functions = module_of(source, tmp_path)
    for name, run in zip(sources, compiled(*map(functions.get, sources)), strict=True):
        for _ in range(60):
            arguments = [rng.choice([*EDGES, *SMALL, wrap(rng.getrandbits(64))]) for _ in range(4)]
            assert run(*arguments) == in_python[name](*arguments), f"{arguments}\n{sources[name]}"


# What it refuses

OUTSIDE = "outside the native part of Python"
UNKNOWN_STATEMENTS = [
    *(
        "pass",
        "assert n",
        "del n",
        "raise ValueError",
        "import os",
        "global shadowed",
        "m: int = 0",
        "m = k = n",
    ),
    *("while n: break", "while n: continue", "with n: return", "def inner(): return", "class Inner: ..."),
    *(
        "try: return\n finally: return",
        "match n:\n  case 1: return",
        "m, k = n",
        "m, k = n, n, n",
        "*m, k = n, n",
    ),
    *("for m in words: return", "for m in reversed(range(n)): return", "for m in range(): return"),
]
UNKNOWN_EXPRESSIONS = [
    *("1.5", "'text'", "None", "[n]", "(n, n)", "{n: n}", "[m for m in words]", "lambda: n", "f'{n}'"),
    *(
        "(m := n)",
        "(yield n)",
        "+n",
        "n is n",
        "n in words",
        "words[1:2]",
        "min(*words)",
        "min(n, n, key=abs)",
    ),
    "Pair",
]
REFUSED = {
    **dict.fromkeys(UNKNOWN_STATEMENTS, OUTSIDE),
    **{f"return {each}": OUTSIDE for each in UNKNOWN_EXPRESSIONS},
    **{f"return n {sign} n": "i64 has no such operator" for sign in ("/", "**", "@")},
    "floats[0] -= floats[1]": "float has no such operator",
    "runs[0] >>= runs[1]": "has no such operator",
    "while n: return\n else: return": "a loop cannot have an `else`",
    "for m in range(n): return\n else: return": "a loop cannot have an `else`",
    "return missing": "nothing above gives it a value",
    "shadowed += 1": "nothing above gives it a value",
    "pair = words": "a variable keeps the type",
    "n = floats[0]": "a variable keeps the type",
    "return pair.right": "Pair has no such field",
    "return n.left": "int has no such field",
    "return (pair if n else words).left": "int has no such field",
    "return pair[0]": "Pair has no items",
    "pairs[0] = pair": "one field at a time",
    "return pair + 8": "take its `address`",
    "return pair == pair": "take its `address`",
    "floats[0] = n": "i64 is not converted to float",
    "words[0] = floats[0]": "float is not converted to i64",
    "runs[0] = runs[1] * n": "is not converted to i64",
    "return floats[0]": "a float or a vector can only be",
    "return floats[0] < floats[1]": "a float or a vector can only be",
    "return abs(n)": "can be called",
    "return int(n)": "can be called",
    "return n(n)": "can be called",
    "return min(n, n, n)": "the number of arguments must be 2",
    "return Pair()": "the number of arguments must be 1",
}


@pytest.mark.parametrize("statement", REFUSED)
def test_what_it_does_not_know_is_refused_with_its_line(statement, tmp_path):
    head = (
        "def f(n: int, words: Words, pair: Pair, pairs: Array[Pair], floats: Floats, runs: Runs):\n n += 1\n"
    )
    function = module_of(f"{PRELUDE}{head} {statement}\n", tmp_path)["f"]
    with pytest.raises(NotImplementedError) as caught:
        translate([function])
    line = (PRELUDE + head).count("\n") + 1
    assert str(caught.value).startswith(f"{tmp_path / 'source.py'}:{line}: cannot translate `")
    assert REFUSED[statement] in str(caught.value)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def f(n: int = 1): return n", "a plain name, with no default"),
        ("def f(*n: int): return 0", "a plain name, with no default"),
        ("def f(*, n: int): return 0", "a plain name, with no default"),
        ("def f(n): return n", "it has 1 parameters, but 0 are"),
        ("def g(n): return n\ndef f(n: int): return g(n, n)", "it has 1 parameters, but 2 are"),
        ("f = lambda: 0", "at the top of its module"),
        ("def g(): return 1\nclass C:\n def g(): return 2\nf = C.g", "at the top of its module"),
    ],
)
def test_a_function_of_another_form_is_refused(source, reason, tmp_path):
    with pytest.raises(NotImplementedError, match=reason):
        translate([module_of(source, tmp_path)["f"]])
