import random
import re

import numpy as np
import pytest

import workbench as wb
from benchmarks.kernels import ir_texts
from tests import needs
from workbench.passes.axis_info import analyse

_EXPECTED = re.compile(r"// expected-remark @below \{\{(.*)\}\}")


def info_of(lines, arguments="%n: i32", **options):
    graph = wb.parse(f"tt.func public @f({arguments}) {{\n{lines}\ntt.return\n}}").graph
    return analyse(graph, **options)[graph.functions[0].body.ops[-2].result]


def test_it_is_as_sharp_as_tritons_own_test_expects():
    checked, weaker = 0, []
    for part in (needs.triton_tests() / "Analysis/test-alignment.mlir").read_text().split("// -----"):
        graph, lines = wb.parse(part).graph, part.split("\n")
        infos = analyse(graph)
        for op in graph.ops():
            expected = op.results and op.place and _EXPECTED.search(lines[op.place.line - 2])
            if not expected:
                continue
            info, checked = infos[op.result], checked + 1
            said = dict(re.findall(r"(\w+) = \[([\d, ]+)\]", expected[1]))
            theirs = {name: [int(figure) for figure in text.split(",")] for name, text in said.items()}
            ours = info._asdict() | {"divisibility": info.divisors(theirs.get("contiguity", info.contiguity))}
            if any(a < b for name in theirs for a, b in zip(ours[name], theirs[name], strict=True)):
                weaker.append((lines[op.place.line - 1].strip(), info, expected[1]))
    assert checked > 250
    assert weaker == []


REMAINDER = """
%r = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
%c = arith.constant dense<16> : tensor<64xi32>
%s = tt.splat %n : i32 -> tensor<64xi32>
%x = arith.addi %r, %s : tensor<64xi32>
%y = arith.remsi %x, %c : tensor<64xi32>"""
ALIGNED = "%n: i32 {tt.divisibility = 16 : i32}"


def test_a_signed_remainder_keeps_its_runs_only_if_the_dividend_is_not_negative():
    assert info_of(REMAINDER, ALIGNED).contiguity == (1,)
    assert info_of(REMAINDER, ALIGNED, assume_non_negative=True).contiguity == (16,)
    promise = "%z = arith.constant 0 : i32\n%ok = arith.cmpi sge, %n, %z : i32\nllvm.intr.assume %ok : i1"
    assert info_of(promise + REMAINDER, ALIGNED).contiguity == (16,)


def test_a_cast_to_a_narrower_pointee_ends_contiguity():
    lines = """
    %r = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
    %s = tt.splat %p : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
    %a = tt.addptr %s, %r : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
    %b = tt.bitcast %a : tensor<64x!tt.ptr<i32>> -> tensor<64x!tt.ptr<i8>>"""
    assert info_of(lines, "%p: !tt.ptr<i32> {tt.divisibility = 16 : i32}")[:2] == ((1,), (4,))


def test_the_width_of_an_access_and_what_limits_it():
    graph = wb.example("add").graph
    load, infos = graph.ops("tt.load")[0], analyse(graph)
    assert infos.vector_width(load.operands[0], 0, load.operands[1]) == (
        4,
        "the addresses are only known to be aligned to 16 bytes",
    )


def _quotient(a, b):
    return np.sign(a) * np.sign(b) * (abs(a) // abs(b))


_ARITHMETIC = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "divsi": _quotient,
    "remsi": np.fmod,
    "divui": lambda a, b: (a % 2**32) // (b % 2**32),
    "remui": lambda a, b: (a % 2**32) % (b % 2**32),
    "shli": np.left_shift,
    "shrsi": np.right_shift,
}
_COMPARISONS = {
    "slt": np.less,
    "sle": np.less_equal,
    "sgt": np.greater,
    "sge": np.greater_equal,
    "eq": np.equal,
}
_TILE = "tensor<16x16xi32>"


def random_program(rng):
    """The lines of a program on 16x16 tiles, and every value that each name takes when it runs."""
    lines = ["%r = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>"]
    lines += ["%long = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>"]
    lines += ["%c0 = arith.constant 0 : i32", "%c1 = arith.constant 1 : i32", "%c3 = arith.constant 3 : i32"]
    values = {}

    def emit(text, value):
        if abs(value).max() < 2**24:
            values[f"v{len(lines)}"] = np.broadcast_to(value, (16, 16)).astype(np.int64)
            lines.append(f"%v{len(lines)} = {text}")

    def constant(number):
        emit(f"arith.constant dense<{number}> : {_TILE}", np.array(number))
        return next(reversed(values))

    for axis, shape in enumerate(("1x16", "16x1")):
        lines.append(
            f"%e{axis} = tt.expand_dims %r {{axis = {axis} : i32}} : tensor<16xi32> -> tensor<{shape}xi32>"
        )
        emit(f"tt.broadcast %e{axis} : tensor<{shape}xi32> -> {_TILE}", np.expand_dims(np.arange(16), axis))
    emit(f"tt.reshape %long : tensor<256xi32> -> {_TILE}", np.arange(256).reshape(16, 16))
    emit(f"tt.splat %n : i32 -> {_TILE}", np.array(4 * rng.randrange(-9, 9)))
    for _ in range(25):
        a, b, c = (rng.choice(list(values)) for _ in range(3))
        kind = rng.choice([*_ARITHMETIC, "addi", "addi", "select", "trans", "narrow", "loop"])
        if kind.startswith("sh"):
            b = constant(rng.randrange(4))
        elif rng.random() < 0.5:
            b = constant(rng.choice([-16, -8, -1, 1, 2, 3, 4, 7, 8, 12, 16, 120, 128]))
        x, y, at = values[a], values[b], len(lines)
        if kind == "select":
            predicate = rng.choice(list(_COMPARISONS))
            lines.append(f"%m{at} = arith.cmpi {predicate}, %{a}, %{b} : {_TILE}")
            chosen = np.where(_COMPARISONS[predicate](x, y), values[c], y)
            emit(f"arith.select %m{at}, %{c}, %{b} : tensor<16x16xi1>, {_TILE}", chosen)
        elif kind == "trans":
            emit(f"tt.trans %{a} {{order = array<i32: 1, 0>}} : {_TILE} -> {_TILE}", x.T)
        elif kind == "narrow":
            widen, type_ = rng.choice([("extsi", np.int8), ("extui", np.uint8)])
            lines.append(f"%m{at} = arith.trunci %{a} : {_TILE} to tensor<16x16xi8>")
            emit(f"arith.{widen} %m{at} : tensor<16x16xi8> to {_TILE}", x.astype(type_).astype(np.int64))
        elif kind == "loop":
            body = f"%s{at} = arith.addi %x{at}, %{b} : {_TILE}\nscf.yield %s{at} : {_TILE}"
            head = f"scf.for %i{at} = %c0 to %c3 step %c1 iter_args(%x{at} = %{a}) -> ({_TILE}) : i32"
            emit(f"{head} {{\n{body}\n}}", x + 3 * y)
        elif kind[:3] not in ("div", "rem") or y.all():
            emit(f"arith.{kind} %{a}, %{b} : {_TILE}", _ARITHMETIC[kind](x, y))
    return "\n".join(lines), values


@pytest.mark.parametrize("seed", range(200))
def test_what_it_says_is_true_of_the_values(seed):
    lines, values = random_program(random.Random(seed))
    graph = wb.parse(
        f"tt.func public @f(%n: i32 {{tt.divisibility = 4 : i32}}) {{\n{lines}\ntt.return\n}}"
    ).graph
    infos = analyse(graph)
    for op in graph.ops():
        if op.results and op.result.name in values:
            info, actual = infos[op.result], values[op.result.name]
            assert info.constant is None or (actual == info.constant).all(), op.result
            for dim, along in enumerate((actual.T, actual)):
                runs, same = along.reshape(-1, info.contiguity[dim]), along.reshape(-1, info.constancy[dim])
                assert (np.diff(runs) == 1).all(), op.result
                assert not (runs[:, 0] % info.divisibility[dim]).any(), op.result
                assert not np.diff(same).any(), op.result


@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_care_with_signs_costs_real_kernels_no_width(release):
    needs.triton_wheel(release)
    for name, text in ir_texts(release, "sm80", "ttgir").items():
        graph = wb.parse(text).graph
        sound, trusting = analyse(graph), analyse(graph, assume_non_negative=True)
        for op in graph.ops("tt.load", "tt.store", "ttg.async_copy_global_to_local"):
            pointer, mask = op.operands[0], op.optional_operand("mask")
            for dim in range(len(sound[pointer].contiguity)):
                assert sound.vector_width(pointer, dim, mask) == trusting.vector_width(pointer, dim, mask), (
                    name
                )
