"""Where barriers go, on programs small enough to work out by hand."""

import re
from dataclasses import replace

import pytest

import workbench as wb
from support.kernels import CASES, ir_text
from support.kernels.ir import job_for
from tests import needs, oracle
from workbench.dumps.jobs import run_jobs

BARRIERS = ("gpu.barrier", "ttg.local_barrier", "ttg.barrier")
TILE = "tensor<16x32xf32, #rows>"
VIEW = "!ttg.memdesc<16x32xf32, #plain, #smem, mutable>"
HALF = "!ttg.memdesc<8x32xf32, #plain, #smem, mutable, 16x32>"
STAGES = "!ttg.memdesc<2x16x32xf32, #plain, #smem, mutable>"
MBARRIER = "!ttg.memdesc<1xi64, #flat, #smem, mutable>"
POINTERS = "tensor<16x32x!tt.ptr<f32>, #rows>"
HEADER = """
#rows = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [1, 1],
    threadsPerWarp = [16, 2], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
"""
WORDS = {
    "write": f"ttg.local_store %x, %V : {TILE} -> {VIEW}",
    "read": f"%N = ttg.local_load %V : {VIEW} -> {TILE}",
    "copy": f"%N = ttg.async_copy_global_to_local %p, %V : {POINTERS} -> {VIEW}",
    "commit": "ttg.async_commit_group",
    "wait": "ttg.async_wait {num = V : i32}",
    "convert": f"%N = ttg.convert_layout %x : {TILE} -> tensor<16x32xf32, #columns>",
    "free": f"ttg.local_dealloc %V : {VIEW}",
    "barrier": "gpu.barrier",
    "for": "scf.for %N = %zero to %n step %one : i32 {",
    "if": "scf.if %c {",
    "else": "} else {",
    "end": "}",
    "while": "scf.while : () -> () {",
    "do": "scf.condition(%c)\n} do {",
    "done": "scf.yield\n}",
    "call": f"tt.call @V(%x, %a) : ({TILE}, {VIEW}) -> ()",
    "label": "^V:",
    "goto": "cf.br ^V",
    "again": "cf.cond_br %c, ^V, ^out\n^out:",
    "init": f"ttng.init_barrier %m, 1 : {MBARRIER}",
    "arrive": f"ttng.arrive_barrier %m, 1 : {MBARRIER}",
    "await": f"ttng.wait_barrier %m, %zero : {MBARRIER}",
    "half": f"%N = ttg.local_load %V : {HALF} -> tensor<8x32xf32, #rows>",
    "fill": f"ttg.local_store %y, %V : tensor<8x32xf32, #rows> -> {HALF}",
}


def kernel(program, functions=""):
    """`program` is words such as `write:a`, each of which becomes a line that carries its position."""
    lines = []
    for position, word in enumerate(program.split()):
        verb, _, subject = word.partition(":")
        line = re.sub(r"\bV\b", subject, WORDS[verb]).replace("%N", f"%v{position}")
        lines.append(f"{line} // word {position}")
    body = "\n".join(lines)
    return f"""{HEADER}
module attributes {{"ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 1 : i32}} {{
{functions}
tt.func @k(%x: {TILE}, %y: tensor<8x32xf32, #rows>, %p: {POINTERS}, %n: i32, %c: i1) {{
%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
%m = ttg.local_alloc : () -> {MBARRIER}
%stages = ttg.local_alloc : () -> {STAGES}
%a = ttg.local_alloc : () -> {VIEW}
%b = ttg.local_alloc : () -> {VIEW}
%first = ttg.memdesc_index %stages[%zero] : {STAGES} -> {VIEW}
%second = ttg.memdesc_index %stages[%one] : {STAGES} -> {VIEW}
%any = ttg.memdesc_index %stages[%n] : {STAGES} -> {VIEW}
%either = arith.select %c, %a, %b : {VIEW}
%top = ttg.memdesc_subslice %a[0, 0] : {VIEW} -> {HALF}
%bottom = ttg.memdesc_subslice %a[8, 0] : {VIEW} -> {HALF}
{body}
ttg.local_dealloc %m : {MBARRIER}
ttg.local_dealloc %stages : {STAGES}
tt.return
}}
}}"""


def run(text, **options):
    return wb.parse(text, **options).run("allocate-shared-memory", "insert-barriers")


def barriers_of(trace):
    return [step for step in trace.passes[-1].steps if step.edits]


def marked(program, functions=""):
    """The program, with a `|` where the pass puts a barrier."""
    words, text = program.split(), kernel(program, functions)
    trace = run(text)
    for step in barriers_of(trace):
        line = trace.module.graph.op(step.ops[2].id).next.place.line
        position = int(text.splitlines()[line - 1].rpartition("word ")[2])
        words[position] = f"| {words[position]}"
    assert not trace.module.run("insert-barriers").passes[0].changed
    return " ".join(words)


@pytest.mark.parametrize(
    "expected",
    [
        "write:a | read:a",
        "read:a | write:a",
        "write:a | write:a",
        "read:a read:a",
        "write:a read:b",
        "write:a write:b | read:a read:b",
        "write:a barrier read:a",
        # Views
        "write:first read:second",
        "write:first | read:any",
        "write:b | read:either",
        "fill:top half:bottom",
        "fill:top | half:top",
        "fill:bottom | read:a",
        # Scratch holds a barrier of its own, and may take the bytes of a buffer that has died.
        "write:a convert read:a free:b",
        "convert | convert",
        "read:a read:b | convert",
        # Branches
        "write:a if | read:a end | read:a",
        "write:a if | read:a else | read:a end read:a",
        "if write:a else read:a end | read:a",
        "write:a if barrier else barrier end read:a",
        # Loops
        "for | write:a | read:a end",
        "write:a | for read:a end",
        "write:a | for for read:a end end",
        "write:a for barrier end | read:a",
        "write:a while barrier do done read:a",
        "while | read:a do | write:a done",
        "while read:b do write:a barrier done read:a",
        "goto:head label:head | read:a | write:a again:head | read:a",
        # A copy lands at its wait, and a barrier before that is no use.
        "copy:a commit barrier wait:0 | read:a",
        "read:a | copy:a commit read:b",
        "copy:a commit wait:0 | read:a wait:0 read:a",
        "copy:a wait:0 barrier commit wait:0 | read:a",
        "copy:any commit for wait:0 | copy:any commit read:any end",
        "for wait:1 | read:any | copy:any commit end",
        "copy:any commit wait:1 | for wait:1 read:any | copy:any commit wait:1 | read:any end",
        # One thread signals for all.
        "init | arrive await",
        "write:a | arrive",
        "for await | arrive end",
    ],
)
def test_barriers_stand_where_they_are_needed_and_nowhere_else(expected):
    assert marked(expected.replace("| ", "")) == expected


CALLEES = "\n".join(
    f"tt.func private @{name}(%x: {TILE}, %given: {VIEW}) {{\n{body}\ntt.return\n}}"
    for name, body in {
        "peek": f"%0 = ttg.local_load %given : {VIEW} -> {TILE}",
        "own": f"%0 = ttg.local_alloc %x : ({TILE}) -> {VIEW}",
        "sync": "gpu.barrier",
        "drain": "ttg.async_wait {num = 0 : i32}",
    }.items()
)


@pytest.mark.parametrize(
    "expected",
    [
        "write:a | call:peek",
        "call:peek | write:a",
        "write:a call:own read:b free:a",
        "call:own | call:own",
        "write:a call:sync read:a",
        "copy:a commit call:drain | read:a",
    ],
)
def test_a_call_counts_as_what_its_callee_does(expected):
    assert marked(expected.replace("| ", ""), CALLEES) == expected


def test_a_step_names_both_ops_and_the_bytes():
    trace = run(kernel("fill:bottom read:a"))
    (step,) = barriers_of(trace)
    offset = trace.module.graph.ops("ttg.local_alloc")[2].attr("allocation.offset")
    assert step.rule == "read-after-write"
    assert [ref.name for ref in step.ops] == ["ttg.local_load", "ttg.local_store", "gpu.barrier"]
    assert step.facts["bytes"] == (offset + 1024, offset + 2048)
    assert f"line {step.ops[1].place.line}" in step.why


@pytest.mark.parametrize(
    ("release", "spelt"), [("3.5", "gpu.barrier"), ("3.6", "ttg.local_barrier"), ("3.9", "ttg.barrier local")]
)
def test_the_barrier_is_that_of_the_release(release, spelt):
    assert spelt in str(run(kernel("write:a read:a"), release=release).module)


def test_it_asks_for_offsets():
    with pytest.raises(wb.Error, match="run allocate-shared-memory first"):
        wb.parse(kernel("write:a read:a")).run("insert-barriers")


@pytest.mark.parametrize("nest", ["for", "if"])
def test_deep_nests_and_long_chains(nest):
    assert len(barriers_of(run(kernel(f"write:a {f'{nest} ' * 450} read:a {'end ' * 450}")))) == 1
    assert len(barriers_of(run(kernel(f"{nest} {'write:a read:a ' * 1500} end")))) == 2999 + (nest == "for")


@pytest.mark.parametrize(
    ("target", "barrier"), [("sm80", r"bar\.sync"), ("sm90", r"bar\.sync"), ("gfx950", r"\ts_barrier")]
)
def test_a_pipelined_matmul_has_no_more_barriers_than_tritons(target, barrier):
    wheel = needs.triton_wheel("3.9")
    stage = "ptx" if target.startswith("sm") else "amdgcn"
    (theirs,) = run_jobs([replace(job_for(CASES["matmul"], target), last_stage=stage)], wheel)
    ours = wb.compile(wb.parse(ir_text("matmul", "3.9", target))).asm
    assert 0 < len(re.findall(barrier, ours)) <= len(re.findall(barrier, theirs.stages[stage]))


@pytest.mark.parametrize("release", ["3.6", "3.7", "3.8", "3.9"])
def test_the_release_that_made_the_ir_takes_our_barriers_though_it_is_only_guessed(release):
    module = wb.parse(wb.parse(ir_text("matmul", release, "sm80")).text(locations=False))
    fenced = module.run("allocate-shared-memory", "insert-barriers").module
    assert fenced.graph.ops(*BARRIERS)
    [answer] = oracle.reprint([str(fenced)], release)
    assert answer.text, answer.message
