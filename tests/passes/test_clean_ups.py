import workbench as wb
from tests.passes import programs

A, B, C = (f"tensor<512xi32, {programs.blocked([size], [32], [4], [0])}>" for size in (1, 2, 4))


def run(arguments, body, *passes):
    return wb.parse(programs.module(arguments, [body])).run(*passes)


def defined(trace):
    return [op.result.name for op in trace.module.graph.ops() if op.results]


def test_cse_merges_only_pure_ops_that_are_in_sight():
    body = """
    %a = arith.addi %x, %y : i32
    %swapped = arith.addi %y, %x : i32
    %less = arith.subi %x, %y : i32
    %more = arith.subi %y, %x : i32
    %first = tt.load %p : !tt.ptr<i32>
    %second = tt.load %p : !tt.ptr<i32>
    scf.if %c {
      %inner = arith.addi %x, %y : i32
      %then = arith.muli %inner, %x : i32
    } else {
      %else = arith.muli %swapped, %x : i32
    }
    %after = arith.muli %a, %x : i32"""
    trace = run("%x: i32, %y: i32, %c: i1, %p: !tt.ptr<i32>", body, "cse")
    assert defined(trace) == ["a", "less", "more", "first", "second", "then", "else", "after"]


def test_cse_keeps_functions_apart():
    function = "tt.func @{}() -> i32 {{\n%one = arith.constant 1 : i32\ntt.return %one : i32\n}}\n"
    assert not wb.parse(function.format("f") + function.format("g")).run("cse").steps


def test_dce_erases_chains_and_idle_loops_but_no_effect():
    body = """
    %a = arith.addi %x, %x : i32
    %b = arith.addi %a, %a : i32
    %idle = scf.for %i = %x to %b step %x iter_args(%s = %a) -> (i32) : i32 {
      %next = arith.addi %s, %i : i32
      scf.yield %next : i32
    }
    %plain = tt.load %p : !tt.ptr<i32>
    %volatile = tt.load %p {isVolatile = true} : !tt.ptr<i32>
    %atomic = tt.atomic_rmw add, relaxed, gpu, %p, %x : (!tt.ptr<i32>, i32) -> i32
    %unknown = "other.op"() : () -> i32"""
    assert defined(run("%x: i32, %p: !tt.ptr<i32>", body, "dce")) == ["volatile", "atomic", "unknown"]


def test_dce_keeps_a_prefetch():
    body = "amdg.tdm_prefetch %d[%x, %x], %c, speculative = false : !tt.tensordesc<64x64xf16>"
    assert not run("%d: !tt.tensordesc<64x64xf16>, %x: i32, %c: i1", body, "dce").steps


def test_conversions_fold_into_what_they_convert():
    body = f"""
    %there = ttg.convert_layout %x : {A} -> {B}
    %back = ttg.convert_layout %there : {B} -> {A}
    %on = ttg.convert_layout %there : {B} -> {C}
    %same = ttg.convert_layout %x : {A} -> {A}
    %seven = arith.constant dense<7> : {A}
    %moved = ttg.convert_layout %seven : {A} -> {C}
    "other.use"(%back, %on, %same, %moved) : ({A}, {C}, {A}, {C}) -> ()"""
    trace = run(f"%x: {A}", body, "fold-convert-layout", "dce")
    assert [step.rule for step in trace.passes[0].steps] == ["round-trip", "chain", "identity", "recompute"]
    back, on, same, moved = trace.module.graph.ops("other.use")[0].operands
    assert back is same is on.defining_op.operands[0]
    assert moved.defining_op.attrs["value"] == f"dense<7> : {C}"
