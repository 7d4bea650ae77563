"""Wrong IR gets a line, a column and a cause."""

import pytest

import workbench as wb
from tests.syntax.corpus import in_function
from workbench.ir.checks import check_runnable

BLOCKED = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [8], order = [0]}>"
LOOP = "scf.for %i = %a to %a step %a iter_args(%x = %a) -> (i32) : i32"

# The body of a function, which starts on line 2; where the error is; and part of its cause.
WRONG = [
    ("%0 = arith.addi %a %a : i32", (2, 20), "expected ',', found '%a'"),
    ("%0 = arith.addi %a, %a : i3x", (2, 26), "expected a type"),
    ("%0 = arith.addi %a, %c : i32", (2, 21), "%c has type i1, but i32 is expected"),
    ("%0 = arith.addi %a, %nope : i32", (2, 21), "%nope is not defined"),
    ("%0 = arith.addi %a, %a : i32\n%0 = arith.addi %a, %a : i32", (3, 1), "%0 is defined twice"),
    ("%0 = arith.addi %a, %1 : i32\n%1 = arith.addi %a, %a : i32", (2, 1), "not defined yet"),
    ("%0 = arith.addi %0, %a : i32", (2, 1), "not defined yet"),
    (
        "scf.if %c {\n%0 = arith.addi %a, %a : i32\n}\ngpu.barrier\n%1 = arith.addi %0, %a : i32",
        (6, 17),
        "%0 is not",
    ),
    ("%0, %1 = arith.addi %a, %a : i32", (2, 1), "has 1 results here, but 2 are named"),
    ("%0 = arith.addf %a, %a : i32", (2, 1), "needs a float"),
    ("%0 = arith.extsi %a : i32 to i16", (2, 1), "needs a wider type"),
    ("%0 = arith.cmpi less, %a, %a : i32", (2, 17), "expected one of eq, ne, slt"),
    ("%0 = arith.constant 300 : i8", (2, 21), "300 does not fit in type i8"),
    ("%0 = arith.constant 1 : f32", (2, 21), "needs a decimal point"),
    ("%0 = arith.constant dense<[1, 2, 3]> : tensor<2xi32>", (2, 21), "do not have the shape"),
    ("%0 = tt.splatt %a : i32 -> tensor<4xi32>", (2, 6), "did you mean 'tt.splat'"),
    ("%0 = tt.splat %a : i32 -> tensor<3xi32>", (2, 1), "power of two"),
    ("%0 = tt.splat %a : i32 -> tensor<4xi32, #ttg.blocked<{order = [0]}>>", (2, 41), "sizePerThread"),
    ("%0 = tt.make_range {start = 0 : i32} : tensor<4xi32>", (2, 1), "needs the attribute 'end'"),
    ('%0 = "tt.splat"(%a, %a) : (i32, i32) -> tensor<4xi32>', (2, 1), "has 2 operands, but takes src"),
    ('%0 = "tt.get_program_id"() {axis = 7 : i32} : () -> i32', (2, 1), "one of x, y, z"),
    ('%0 = "arith.mului_extended"(%a) : (i32) -> i32', (2, 1), "refused by MLIR"),
    ("%0 = index.add %a, %a", (2, 6), "type"),
    ("%0 = llvm.add %a, %c : i32", (2, 6), "%c has type i1, but i32 is expected here"),
    ("%0 = llvm.add %a, ", (2, 6), "expected"),
    ("tt.return", (2, 1), "other ops follow it"),
    ("tt.call @g() : () -> ()", (2, 1), "@g, which is not a function"),
    ("tt.call @f(%a) : (i32) -> ()", (2, 1), "has 1 operands, but there are 2"),
    (f"%0 = {LOOP} {{\nscf.yield %c : i1\n}}", (3, 1), "results of the loop have i32"),
    (f"%0 = {LOOP} {{\n}}", (3, 1), "has 0 operands"),
    ("%0 = scf.if %c -> i32 {\nscf.yield %a : i32\n}", (2, 1), "needs an else"),
    ("cf.br ^gone\n^next:", (2, 7), "no block ^gone"),
    ("cf.br ^next(%c : i1)\n^next(%x: i32):", (2, 1), "block's arguments have i32"),
    (
        "cf.cond_br %c, ^a, ^b\n^a:\n%0 = arith.addi %a, %a : i32\ncf.br ^b\n^b:\n"
        "%1 = arith.addi %0, %0 : i32",
        (7, 1),
        "not defined yet",
    ),
    (
        "ttg.warp_specialize() default { ttg.warp_yield } partition0() num_warps(1) {\n"
        "%0 = arith.addi %a, %a : i32\nttg.warp_return } : () -> ()",
        (3, 1),
        "not defined inside",
    ),
]


@pytest.mark.parametrize(("body", "place", "cause"), WRONG, ids=[cause for _, _, cause in WRONG])
def test_the_place_and_the_cause(body, place, cause):
    for _ in range(2):  # The second time, its lines have been seen before.
        with pytest.raises(wb.Error) as raised:
            wb.parse(in_function(body), file="k.mlir")
        assert cause in raised.value.cause
        assert raised.value.place == ("k.mlir", *place)


def test_a_function_needs_a_terminator():
    with pytest.raises(wb.Error, match=r"must end in tt\.return"):
        wb.parse("tt.func @f() { gpu.barrier }")


@pytest.mark.parametrize("add", ["arith.addi", "llvm.add"])
def test_a_value_may_be_used_above_the_block_that_defines_it(add):
    body = "cf.br ^b\n^a:\n%1 = arith.addi %0, %0 : i32\ntt.return\n"
    body += "^b:\n%0 = arith.addi %a, %a : i32\ncf.br ^a\n^c:"
    use, definition = wb.parse(in_function(body.replace("arith.addi", add))).graph.ops(add)
    assert use.operands == (definition.result, definition.result)


def test_the_same_line_is_judged_by_its_own_aliases_and_module():
    def module(warps, encoding):
        function = in_function("%0 = tt.splat %a : i32 -> tensor<256xi32, #e>")
        return f'#e = {encoding}\nmodule attributes {{"ttg.num-warps" = {warps} : i32}} {{\n{function}}}'

    four = BLOCKED.replace("[8]", "[4]")
    for warps, encoding in ((8, BLOCKED), (4, four)):
        [splat] = wb.parse(module(warps, encoding)).graph.ops("tt.splat")
        assert str(splat.result.type.encoding) == encoding
    with pytest.raises(wb.Error, match="is for 8 warps, but there are 4"):
        wb.parse(module(4, BLOCKED))


def test_a_tensor_needs_an_encoding_to_run():
    with pytest.raises(wb.Error, match="%0 has no encoding"):
        check_runnable(wb.parse(in_function("%0 = tt.splat %a : i32 -> tensor<256xi32>")).graph)


def test_a_subslice_starts_at_a_multiple_of_its_size_but_may_take_any_stages():
    def sliced(whole, part, offsets):
        shared = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
        rest = f"xf32, {shared}, #ttg.shared_memory"
        source, result = f"!ttg.memdesc<{whole}{rest}>", f"!ttg.memdesc<{part}{rest}, {whole}>"
        body = f"%b = ttg.memdesc_subslice %a[{offsets}] : {source} -> {result}"
        return wb.parse(f"tt.func @f(%a: {source}) {{ {body} tt.return }}")

    assert sliced("4x8x16", "2x8x16", "1, 0, 0").graph.ops("ttg.memdesc_subslice")
    with pytest.raises(wb.Error, match="starts at 2, which is not a multiple of its size 4"):
        sliced("8x16", "4x16", "2, 0")
