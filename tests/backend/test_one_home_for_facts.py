"""Those who ask about an op, a GPU or an access get the answer that lowering acts on."""

import re

import numpy as np
import pytest

import workbench as wb
from support.kernels import ir_texts
from tests import needs
from tests.machines import BOTH
from workbench.hardware import GPUS
from workbench.ir.ops import ROWS
from workbench.widgets.layout_data import Layouts

REVERSE = """
tt.func public @reverse(%x: !tt.ptr<i32>) {
  %at = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %last = arith.constant dense<31> : tensor<32xi32>
  %other = arith.subi %last, %at : tensor<32xi32>
  %base = tt.splat %x : !tt.ptr<i32> -> tensor<32x!tt.ptr<i32>>
  %from = tt.addptr %base, %at : tensor<32x!tt.ptr<i32>>, tensor<32xi32>
  %to = tt.addptr %base, %other : tensor<32x!tt.ptr<i32>>, tensor<32xi32>
  %v = tt.load %from : tensor<32x!tt.ptr<i32>>
  STORE %to, %v : tensor<32x!tt.ptr<i32>>
  tt.return
}"""


def dot_text(element, total, rows=32, depth=32):
    def pointers(name, height, width, type_):
        size, flat = height * width, f"tensor<{height * width}x!tt.ptr<{type_}>>"
        return f"""
  %{name}i = tt.make_range {{start = 0 : i32, end = {size} : i32}} : tensor<{size}xi32>
  %{name}s = tt.splat %{name} : !tt.ptr<{type_}> -> {flat}
  %{name}f = tt.addptr %{name}s, %{name}i : {flat}, tensor<{size}xi32>
  %{name}p = tt.reshape %{name}f : {flat} -> tensor<{height}x{width}x!tt.ptr<{type_}>>"""

    return f"""
tt.func public @f(%a: !tt.ptr<{element}>, %b: !tt.ptr<{element}>, %c: !tt.ptr<{total}>) {{
  {pointers("a", rows, depth, element)}{pointers("b", depth, rows, element)}{pointers("c", rows, rows, total)}
  %x = tt.load %ap : tensor<{rows}x{depth}x!tt.ptr<{element}>>
  %y = tt.load %bp : tensor<{depth}x{rows}x!tt.ptr<{element}>>
  %z = tt.load %cp : tensor<{rows}x{rows}x!tt.ptr<{total}>>
  %d = tt.dot %x, %y, %z, inputPrecision = tf32
    : tensor<{rows}x{depth}x{element}> * tensor<{depth}x{rows}x{element}> -> tensor<{rows}x{rows}x{total}>
  tt.store %cp, %d : tensor<{rows}x{rows}x!tt.ptr<{total}>>
  tt.return
}}"""


@pytest.mark.parametrize("store", ["tt.store", "tt.atomic_store relaxed, gpu,"])
def test_one_warp_reverses_an_array_in_place(store):
    x = np.arange(32, dtype=np.int32)
    module = wb.parse(REVERSE.replace("STORE", store)).run("assign-layouts=num-warps=1").module
    wb.compile(module, "cpu")[1](x)
    assert (x == np.arange(32)[::-1]).all()


def test_traits_name_operands_that_the_op_has():
    for row in ROWS.values():
        operands = {slot.name for slot in row.operands}
        assert set(f"{row.reads} {row.writes}".split()) <= operands, row.name
        assert set(f"{row.signals} {row.awaits}".split()) <= set(row.writes.split()), row.name
        assert not row.waits or row.waits.count_attribute in row.attributes, row.name
        assert not (row.pure and (row.reads or row.writes or row.barrier or row.is_async)), row.name


def plain_instructions():
    """Each GPU with each pair of types that it multiplies. The layouts of 16-bit sums are only NVIDIA's."""
    for gpu in map(GPUS.get, ("cuda:80", "cuda:90", "hip:gfx90a", "hip:gfx942", "hip:gfx950", "hip:gfx1100")):
        kinds = {each.types for each in gpu.matrix_instructions if each.types[0] == each.types[1]}
        yield from ((gpu.name, element, total) for element, _, total in sorted(kinds))


@pytest.mark.parametrize(("target", "element", "total"), list(plain_instructions()))
def test_assign_layouts_uses_every_type_that_the_gpu_multiplies(target, element, total):
    kernel = wb.compile(wb.parse(dot_text(element, total)), target)
    (step,) = (step for step in kernel.trace.steps if step.rule == "matrix")
    assert f"multiplies {element} with" in step.why
    assert re.search(r"\bmma\.sync|v_mfma|v_wmma", kernel.asm)


@BOTH
@pytest.mark.parametrize(("rows", "depth"), [(16, 4), (32, 32), (64, 16)])
def test_a_dot_of_doubles_on_tensor_cores(machine, rows, depth):
    rng = np.random.default_rng(rows)
    a, b, c = (rng.standard_normal(shape) for shape in ((rows, depth), (depth, rows), (rows, rows)))
    expected = a @ b + c
    machine.run(dot_text("f64", "f64", rows, depth), 1, a, b, c)
    np.testing.assert_allclose(c, expected, rtol=1e-12, atol=1e-12)


def test_a_dot_of_doubles_in_amds_layout():
    a, b, c = np.random.default_rng(0).standard_normal((3, 32, 32))
    module, expected = (
        wb.parse(dot_text("f64", "f64")).run("assign-layouts=target=hip:gfx942").module,
        a @ b + c,
    )
    assert "amd_mfma" in str(module)
    wb.compile(module, "cpu")[1](a, b, c)
    np.testing.assert_allclose(c, expected, rtol=1e-12, atol=1e-12)


def test_the_cpu_stands_in_for_one_gpu():
    module = wb.example("matmul_ttir")
    alone = module.run("assign-layouts=target=cpu").module
    assert alone.graph.target == wb.compile(module, "cpu").module.graph.target == "cuda:90"


@pytest.mark.parametrize(("form", "target"), [("sm80", "cuda:80"), ("sm90", "cuda:90")])
def test_the_bank_view_shows_the_instructions_that_are_emitted(form, target):
    needs.triton_wheel("3.9")
    compared = set()
    names = ["matmul", "matmul_tf32", "matmul_int8", "attention", "matmul_f32"]
    for text in ir_texts("3.9", form, kernels=names).values():
        kernel = wb.compile(wb.parse(text), target)
        views, lines = Layouts(target), kernel.lines("asm")
        for op, (topic, *question) in views.movements(kernel.module.graph).items():
            if topic != "banks":
                continue
            shown = views.banks(*question)["summary"]
            count, name = re.match(r"(\d+) x ([^,]+),", shown).groups()
            (step,) = (s for s in kernel.trace.steps if s.rule.startswith("shared-") and s.ops[0].id == op)
            assert step.facts["accesses"] == int(count), shown
            if "matrix" in name:
                verb, _, modifiers = name.partition(".")
                emitted = [line.text for line in lines if line.op == op and verb in line.text]
                assert len(emitted) == int(count) and all(f".{modifiers}.shared" in line for line in emitted)
            else:
                assert f"{8 * int(step.decision.split()[2])} bits" in name
            compared.add(name)
    assert len(compared) > 2 and ("ldmatrix.x4.trans" in compared or form == "sm90")


def test_ldmatrix_is_served_a_tile_at_a_time():
    """Rows of 128 bytes put the 8 rows of a tile in the same four banks, unless they are swizzled."""
    module = wb.example("matmul_sm80")
    load = module.graph.ops("ttg.local_load")[1]
    operand, buffer = module.layout(load.result), module.layout(load.operands[0])
    conflicts = wb.bank_conflicts(operand, buffer)
    assert (conflicts.name, conflicts.ways) == ("ldmatrix.x4.trans", 1)
    assert [len(phase.accesses) for phase in conflicts.phases] == [8] * 4
    first = conflicts.phases[0].accesses
    assert [access.element for access in first] == [(row, 0) for row in range(8)]
    assert sorted(bank for access in first for bank in access.banks) == list(range(32))
    plain = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
    assert wb.bank_conflicts(operand, plain).ways == 8
