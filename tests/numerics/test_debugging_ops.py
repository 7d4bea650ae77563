"""Print, assert and inline assembly."""

import numpy as np
import pytest

import workbench as wb
from tests.machines import BOTH, Cpu
from tests.numerics.elementwise import apply, assert_same, kernel_text, of

RANGE = "%x = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>"


def kernel(*lines):
    return "\n".join(["tt.func public @debug(%n: i32) {", *lines, "tt.return", "}"])


def printed(capfd, *lines):
    Cpu().run(kernel(*lines), (1,), -3)
    return sorted(capfd.readouterr().out.splitlines())


def test_each_element_is_printed_once_with_its_index(capfd):
    lines = printed(
        capfd,
        RANGE,
        "%y = tt.reshape %x : tensor<16xi32> -> tensor<1x16xi32>",
        "%z = arith.sitofp %y : tensor<1x16xi32> to tensor<1x16xbf16>",
        'tt.print " z: " {hex = false, isSigned = array<i32: 0>} : %z : tensor<1x16xbf16>',
    )
    assert lines == [f"pid (0, 0, 0) idx (0, {at:2}) z: {at:f}" for at in range(16)]


def test_scalars_hex_and_text_with_percent_signs(capfd):
    lines = printed(
        capfd,
        "%byte = arith.trunci %n : i32 to i8",
        "%long = arith.extsi %n : i32 to i64",
        'tt.print " 100%s %n" {hex = false, isSigned = array<i32>}',
        'tt.print " a: " {hex = false, isSigned = array<i32: 1, 0, 1>} : %byte, %byte, %long : i8, i8, i64',
        'tt.print " b: " {hex = true, isSigned = array<i32: 1>} : %byte : i8',
    )
    assert [line.removeprefix("pid (0, 0, 0) ") for line in lines] == [
        "100%s %n",
        "idx () a: (operand 0) -3",
        "idx () a: (operand 1) 253",
        "idx () a: (operand 2) -3",
        "idx () b: 0xfd",
    ]


def test_one_false_element_fails_an_assertion():
    text = kernel(
        RANGE,
        "%limit = tt.splat %n : i32 -> tensor<16xi32>",
        "%fits = arith.cmpi slt, %x, %limit : tensor<16xi32>",
        'tt.assert %fits, "index out of range" : tensor<16xi1>',
    )
    Cpu().run(text, (1,), 16)
    with pytest.raises(wb.Error, match="index out of range"):
        Cpu().run(text, (1,), 15)


@pytest.mark.parametrize(("target", "word"), [("cuda:80", "vprintf"), ("hip:gfx942", "s_trap")])
def test_messages_compile_for_gpus(target, word):
    text = kernel(
        RANGE,
        'tt.print " x: " {hex = false, isSigned = array<i32: 1>} : %x : tensor<16xi32>',
        "%set = arith.trunci %n : i32 to i1",
        'tt.assert %set, "n is even" : i1',
    )
    assert word in wb.compile(wb.parse(text), target).asm


def assembly(text, constraints, operands, result, pack=1):
    names = ", ".join(f"%x{at}" for at in range(len(operands)))
    attributes = f'{{constraints = "{constraints}", packed_element = {pack} : i32, pure = true}}'
    types = ", ".join(map(of, operands))
    return f'tt.elementwise_inline_asm "{text}" {attributes} {names} : {types} -> {of(result)}', result


@BOTH
def test_inline_assembly_takes_packed_elements(machine, rng):
    x, y = rng.integers(-128, 128, (2, 1024), dtype=np.int8)
    widen = "".join(f"bfe.s32 ${at}, $4, {8 * at}, 8; " for at in range(4))
    ops = [
        assembly("xor.b32 $0, $1, $2;", "=r,r,r", ["i8", "i8"], "i8", 4),
        assembly(widen, "=&r,=&r,=&r,=&r,r", ["i8"], "i32", 4),
        assembly("not.b32 $0, $2; not.b32 $1, $3;", "=r,=r,r,r", ["i8"], "i8", 8),
    ]
    for result, expected in zip(apply(machine, ops, x, y), (x ^ y, x, ~x), strict=True):
        assert_same(result, expected, x, y)


@pytest.mark.parametrize(
    ("target", "constraints", "message"),
    [
        ("hip:gfx942", "=r,r", "tt.elementwise_inline_asm.*cannot be compiled for hip:gfx942"),
        ("cuda:80", "=r,r,r", "needs constraints for 1 outputs and then 1 inputs"),
        ("cuda:80", "r,=r", "needs constraints"),
        ("cuda:80", "=r,3", "tie an input"),
    ],
)
def test_inline_assembly_that_cannot_be_passed_on(target, constraints, message):
    module = wb.parse(kernel_text(["i32"], [assembly("mov.b32 $0, %smid;", constraints, ["i32"], "i32")]))
    with pytest.raises(wb.Error, match=message):
        wb.compile(module, target)
