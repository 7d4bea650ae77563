"""What `assign-layouts` chooses by cost, judged by the counts of a run, by Triton's code and by ptxas."""

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES, ir_text
from support.kernels.ptx import cache_folders, compiled
from support.kernels.tutorials import tutorial_job
from support.ptxas import assemble
from tests import needs
from tests.passes.random_loops import ALIGNED, Loop, Operand
from workbench.passes.layout import costs, staged
from workbench.passes.memory.allocation import allocator_of


def weighed(trace, kind):
    return [step for step in trace.steps if step.rule == "weigh" and step.facts["choice"] == kind]


def converted(kernel):
    """The element type of each conversion, and whether it is in a loop."""
    conversions = kernel.module.graph.ops("ttg.convert_layout")
    return [(str(op.result.type.element), op.block.parent.name == "scf.for") for op in conversions]


def grid(name, element, rows, columns, *, by_columns=False):
    """Lines that define `%name_p`: pointers to the argument of that name, as a matrix."""
    numbers, pointers = (f"tensor<{rows}x{columns}x{each}>" for each in ("i32", f"!tt.ptr<{element}>"))
    lines = []
    for axis, size, step in (1, rows, 1 if by_columns else columns), (0, columns, rows if by_columns else 1):
        at, line = f"%{name}{axis}", f"tensor<{size}xi32>"
        thin = f"tensor<{size}x1xi32>" if axis else f"tensor<1x{size}xi32>"
        lines += [
            f"{at}_r = tt.make_range {{start = 0 : i32, end = {size} : i32}} : {line}",
            f"{at}_s = arith.constant dense<{step}> : {line}",
            f"{at}_m = arith.muli {at}_r, {at}_s : {line}",
            f"{at}_e = tt.expand_dims {at}_m {{axis = {axis} : i32}} : {line} -> {thin}",
            f"{at} = tt.broadcast {at}_e : {thin} -> {numbers}",
        ]
    lines += [
        f"%{name}_o = arith.addi %{name}0, %{name}1 : {numbers}",
        f"%{name}_b = tt.splat %{name} : !tt.ptr<{element}> -> {pointers}",
        f"%{name}_p = tt.addptr %{name}_b, %{name}_o : {pointers}, {numbers}",
    ]
    return "\n".join(lines)


def kernel_of(body, target="cpu", **arrays):
    arguments = ", ".join(f"%{name}: !tt.ptr<{element}> {ALIGNED}" for name, element in arrays.items())
    return wb.compile(wb.parse(f"tt.func public @f({arguments}) {{\n{body}\ntt.return\n}}"), target)


def turning(given, middle, stored):
    """It loads rows, changes their type twice, and stores columns."""

    def cast(result, source, old, new):
        name = "extsi" if int(new[1:]) > int(old[1:]) else "trunci"
        return f"{result} = arith.{name} {source} : tensor<64x64x{old}> to tensor<64x64x{new}>"

    body = f"""{grid("x", given, 64, 64)}
      {grid("out", stored, 64, 64, by_columns=True)}
      %loaded = tt.load %x_p : tensor<64x64x!tt.ptr<{given}>>
      {cast("%middle", "%loaded", given, middle)}
      {cast("%stored", "%middle", middle, stored)}
      tt.store %out_p, %stored : tensor<64x64x!tt.ptr<{stored}>>"""
    return kernel_of(body, x=given, out=stored)


@pytest.mark.parametrize("types", [("i16", "i64", "i32"), ("i64", "i16", "i32"), ("i32", "i64", "i16")])
def test_a_conversion_goes_where_elements_are_narrowest_and_takes_the_wavefronts_that_were_weighed(types):
    kernel = turning(*types)
    assert converted(kernel) == [("i16", False)]
    x, out = (
        np.arange(4096, dtype=f"int{types[0][1:]}").reshape(64, 64),
        np.zeros((64, 64), f"int{types[2][1:]}"),
    )
    counted = kernel[1](x, out, profile=True).totals
    np.testing.assert_array_equal(out, x.T)
    (op,) = kernel.module.graph.ops("ttg.convert_layout")
    old, new = op.operands[0].type, op.result.type
    assert (
        4 * costs.conversion_cost(old, old.encoding, new.encoding, allocator_of(op)).banks
        == counted.shared_wavefronts
    )


def test_each_alternative_has_a_row_that_gives_its_cost_and_the_winners():
    table = turning("i64", "i16", "i32").trace.table("weigh")
    chosen, *lost = table[table.choice == "conversion"].itertuples()
    assert chosen.decision == "chosen" and chosen.why.startswith("Converting %middle, of i16,")
    assert [each.decision for each in lost] == ["lost", "lost"]
    for each in lost:
        assert each.cycles > chosen.cycles
        assert f"takes {each.cycles:,} cycles" in each.why and f"against {chosen.cycles:,} for" in each.why


def test_the_layout_of_a_load_in_a_loop_leads_though_others_come_first():
    sums, pointers = "tensor<64x64xi32>", "tensor<64x64x!tt.ptr<i32>>"
    body = f"""{grid("first", "i32", 64, 64, by_columns=True)}
      {grid("x", "i32", 64, 64)}
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c9 = arith.constant 9 : i32
      %start = tt.load %first_p : {pointers}
      %sum = scf.for %i = %c0 to %c9 step %c1 iter_args(%before = %start) -> ({sums}) : i32 {{
        %row = tt.load %x_p : {pointers}
        %after = arith.addi %before, %row : {sums}
        scf.yield %after : {sums}
      }}
      tt.store %first_p, %sum : {pointers}"""
    kernel = kernel_of(body, first="i32", x="i32")
    assert converted(kernel) == [("i32", False)] * 2
    first, x = np.arange(2 * 4096, dtype=np.int32).reshape(2, 64, 64)
    expected = first + 9 * x.T
    kernel[1](first, x)
    np.testing.assert_array_equal(first, expected)


@pytest.mark.parametrize(("function", "conversions"), [("math.absf", 0), ("math.sin", 1)])
def test_a_function_of_indices_is_converted_where_a_replicated_layout_would_repeat_it(function, conversions):
    column, tile = "tensor<128xf32>", "tensor<128x128xf32>"
    body = f"""{grid("out", "f32", 128, 128)}
      %numbers = arith.sitofp %out1_r : tensor<128xi32> to {column}
      %values = {function} %numbers : {column}
      %thin = tt.expand_dims %values {{axis = 1 : i32}} : {column} -> tensor<128x1xf32>
      %wide = tt.broadcast %thin : tensor<128x1xf32> -> {tile}
      tt.store %out_p, %wide : tensor<128x128x!tt.ptr<f32>>"""
    kernel, out = kernel_of(body, out="f32"), np.zeros((128, 128), np.float32)
    assert len(converted(kernel)) == conversions
    kernel[1](out)
    expected = (np.sin if conversions else np.abs)(np.arange(128.0))
    np.testing.assert_allclose(out, np.broadcast_to(expected[:, None], out.shape), atol=1e-6)


def test_partial_sums_pass_between_warps_without_bank_conflicts():
    body = f"""{grid("x", "i32", 16, 128)}
      %loaded = tt.load %x_p : tensor<16x128x!tt.ptr<i32>>
      %sums = "tt.reduce"(%loaded) <{{axis = 0 : i32}}> ({{
      ^bb0(%left: i32, %right: i32):
        %sum = arith.addi %left, %right : i32
        tt.reduce.return %sum : i32
      }}) : (tensor<16x128xi32>) -> tensor<128xi32>
      %outs = tt.splat %out : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
      %to = tt.addptr %outs, %x0_r : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
      tt.store %to, %sums : tensor<128x!tt.ptr<i32>>"""
    laid_out = str(kernel_of(body, x="i32", out="i32").trace.passes[0].after)
    in_a_warp, by_rows = "[4, 8], warpsPerCTA = [1, 4]", "[1, 32], warpsPerCTA = [4, 1]"
    x, out = np.arange(2048, dtype=np.int32).reshape(16, 128), np.zeros(128, np.int32)
    counted = wb.compile(wb.parse(laid_out.replace(in_a_warp, by_rows)), "cpu")[1](
        x, out, profile=True
    ).totals
    np.testing.assert_array_equal(out, x.sum(0))
    assert in_a_warp in laid_out and 0 < counted.shared_wavefronts == counted.ideal_shared_wavefronts


@pytest.mark.parametrize(
    ("loop", "warps"),
    [
        (Loop(), (2, 2)),
        (Loop(Operand("invariant"), Operand(transposed=True), Operand(), rescaled=True), (4, 1)),
    ],
    ids=["one dot", "a dot that feeds a dot"],
)
def test_warps_tile_a_dot_so_that_it_moves_least(loop, warps):
    trace = wb.parse(loop.text).run("assign-layouts=target=cuda:80")
    assert {op.result.type.encoding.warps_per_cta for op in trace.module.graph.ops("tt.dot")} == {warps}
    assert [step.decision for step in weighed(trace, "warps")] == ["chosen", "lost", "lost"]


def test_a_narrower_swizzle_loses_by_its_bank_conflicts():
    trace = wb.parse(Loop().text).run("assign-layouts=target=cuda:90,async-mma=true")
    widest, *narrower = weighed(trace, "swizzle")[:3]
    assert "swizzlingByteWidth = 128" in widest.facts["encoding"]
    assert [step.facts["cycles"] // widest.facts["cycles"] for step in narrower] == [2, 4]


@pytest.mark.parametrize(
    ("name", "count", "share"),
    [
        ("matmul_tf32", "shared_wavefronts", 0.5),
        ("matmul_fp8", "shared_wavefronts", 0.5),
        ("argmax", "barriers", 0),
        ("column_max", "barriers", 0.5),
        ("transpose", "global_store_sectors", 1),
        ("casts", "global_load_sectors", 1),
    ],
)
def test_our_code_takes_at_most_this_share_of_what_tritons_does(name, count, share):
    needs.triton_wheel("3.9")
    ours = wb.compile(wb.parse(ir_text(name, "3.9", "sm90", "ttir")), "cuda:90")
    counts = []
    for kernel in ours, wb.emulate(cache_folders("3.9", "sm90", [name])[name]):
        run = CASES[name].launch()
        counts.append(getattr(kernel[run.grid](*run.args, profile=True, sample=False).totals, count))
        run.check()
    assert counts[0] <= share * counts[1] and counts[1]


@pytest.mark.parametrize("name", ["attention_backward_64", "grouped_128x128x32"])
def test_a_tutorial_spills_no_more_than_with_triton_and_converts_its_sums_in_vectors(name, tmp_path):
    needs.triton_wheel("3.9")
    job = tutorial_job(needs.triton_python() / "tutorials", name, "sm90", tmp_path)
    folder = compiled("3.9", tmp_path, {name: job})[name]
    ttir, tritons = (folder / f"{job.function}.{stage}" for stage in ("ttir", "ptx"))
    ptx = wb.compile(wb.load(ttir), "cuda:90", **job.options).asm
    assert assemble(ptx).spilled <= assemble(tritons.read_text()).spilled
    assert "matrix.sync" in ptx and "st.shared.b16" not in ptx


@pytest.mark.parametrize("target", ["cuda:90", "cuda:100"])
def test_a_product_is_right_with_whichever_swizzle_wins(target, monkeypatch):
    def only_the_narrowest(*arguments):
        return swizzles(*arguments)[-1:] * 2

    swizzles, loop = staged._swizzles, Loop(Operand(), Operand(transposed=True))
    monkeypatch.setattr(staged, "_swizzles", only_the_narrowest)
    kernel = wb.compile(wb.parse(loop.text), target)
    assert "swizzlingByteWidth = 32" in str(kernel.module) and "swizzlingByteWidth = 128" not in str(
        kernel.module
    )
    loop.check(wb.emulate(kernel)[1], 0, 5, 1)
