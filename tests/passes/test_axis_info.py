import re

import pytest

import workbench as wb
from support.kernels import ir_texts
from tests import needs
from workbench.passes.axis_info import analyse
from workbench.passes.plans.widths import axes_of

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
    assert info_of(promise + REMAINDER, ALIGNED).contiguity == (1,)  # the sum may overflow
    mask = "%big = arith.constant 65520 : i32\n%n = arith.andi %any, %big : i32"
    assert info_of(mask + REMAINDER, "%any: i32").contiguity == (16,)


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


@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_care_with_signs_costs_real_kernels_no_width(release):
    needs.triton_wheel(release)
    for name, text in ir_texts(release, "sm80", "ttgir").items():
        graph = wb.parse(text).graph
        sound, trusting = axes_of(graph).likely, analyse(graph, assume_non_negative=True)
        for op in graph.ops("tt.load", "tt.store", "ttg.async_copy_global_to_local"):
            pointer, mask = op.operands[0], op.optional_operand("mask")
            for dim in range(len(sound[pointer].contiguity)):
                assert sound.vector_width(pointer, dim, mask) == trusting.vector_width(pointer, dim, mask), (
                    name
                )
