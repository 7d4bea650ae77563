"""Each release's spelling stays in the reader and the printer."""

import pytest

import workbench as wb
from tests import needs, oracle
from tests.syntax.corpus import in_function
from workbench.ir import types
from workbench.ir.ops import enum_name

BLOCKED = "#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>\n"
SHARED = "#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>\n"


def on_target(target, body, arguments):
    attrs = f'"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 64 : i32, ttg.target = "{target}"'
    return f"{BLOCKED}{SHARED}module attributes {{{attrs}}} {{\n{in_function(body, arguments)}}}\n"


MIXED = on_target(
    "hip:gfx942",
    """%0 = tt.load %p cacheModifier = cg evictionPolicy = evict_last : !tt.ptr<f32>
    %1 = amdgpu.buffer_load %p[%o] cacheModifier = ca : tensor<256xf32, #b>
    %2 = amdgpu.buffer_load_to_local %p[%o] into %m : <f32>[tensor<256xi32, #b>] -> <256xf32, #s, #ttg.shared_memory, mutable>
    %3 = ttg.async_commit_group tokens %2
    %4 = ttg.async_wait %3 {num = 2 : i32}""",  # noqa: E501
    "%p: !tt.ptr<f32>, %o: tensor<256xi32, #b>, %m: !ttg.memdesc<256xf32, #s, #ttg.shared_memory, mutable>,"
    " %d: !tt.tensordesc<tensor<8x32xi8>>, %raw: !tt.ptr<i8, 0>",
)


def inner_form(module):
    return [(op.name, dict(op.attrs), [v.type for v in op.results]) for op in module.graph.ops()]


@pytest.mark.parametrize("release", needs.RELEASES)
def test_passes_see_one_ir_and_each_release_reads_its_own_spelling(release):
    spelt = str(wb.parse(MIXED, release=release))
    [answer] = oracle.reprint([spelt], release)
    assert answer.text, answer.message
    module = wb.parse(answer.text)
    assert release in module.possible_releases
    assert inner_form(module)[:-2] == inner_form(wb.parse(MIXED))[:-2]
    [load] = module.graph.ops("tt.load")
    assert (enum_name(load, "cache"), enum_name(load, "evict")) == ("cg", "evict_last")


@pytest.mark.parametrize(
    ("body", "arguments", "fits"),
    [
        ("", "", ("3.4", "3.5", "3.6", "3.7", "3.8", "3.9")),
        ("%1 = ttg.async_commit_group %t", "%t: !ttg.async.token", ("3.4",)),
        ("ttg.local_barrier", "", ("3.6",)),
        ("ttg.barrier local|global_read", "%d: !tt.tensordesc<tensor<8xi8>>", ("3.7",)),
        ("", "%d: !tt.tensordesc<8xi8>, %p: !tt.ptr<i8, 0>", ("3.8",)),
        ("", '%p: !tt.ptr<i8, "descriptor">', ("3.9",)),
        ("// amdg.async_wait !tt.tensordesc<8xi8>\namdgpu.cond_barrier %c", "%c: i1", ("3.4", "3.5")),
    ],
)
def test_the_guess(body, arguments, fits):
    module = wb.parse(in_function(body, arguments))
    assert module.possible_releases == fits
    assert module.release in fits
    assert f"Triton {module.release} (guessed" in repr(module)


def test_a_release_can_be_given():
    module = wb.parse(in_function(""), release="3.7.1")
    assert module.release_note == "Triton 3.7"
    with pytest.raises(wb.Error, match=r"unknown release of Triton '2\.1'"):
        wb.parse(in_function(""), release="2.1")


@pytest.mark.parametrize(
    ("release", "target", "wait", "counts"),
    [
        ("3.5", "hip:gfx942", "%g {num = 2 : i32}", "instructions"),
        ("3.5", "hip:gfx942", "{num = 2 : i32}", "groups"),
        ("3.5", "hip:gfx1100", "%g {num = 2 : i32}", "groups"),
        ("3.5", "cuda:80", "%g {num = 2 : i32}", "groups"),
        ("3.6", "hip:gfx942", "%g {num = 2 : i32}", "groups"),
    ],
)
def test_a_wait_knows_its_unit(release, target, wait, counts):
    body = f"%g = ttg.async_commit_group\n%w = ttg.async_wait {wait}"
    module = wb.parse(on_target(target, body, ""), release=release)
    name, count = {"groups": ("ttg.async_wait", "num"), "instructions": ("amdg.async_wait", "num_inst")}[
        counts
    ]
    assert [op.attr(count) for op in module.graph.ops(name)] == [2]
    assert f"ttg.async_wait {wait}" in str(module)


def test_a_view_that_a_pass_makes_is_spelt_for_3_4():
    buffers = "!ttg.memdesc<2x64xf32, #s, #ttg.shared_memory, mutable>"
    one = "!ttg.memdesc<64xf32, #s, #ttg.shared_memory, mutable>"
    body = f"%zero = arith.constant 0 : i32\n%v = ttg.memdesc_subview %m[%i, %zero] : {buffers} -> {one}"
    module = wb.parse(on_target("hip:gfx942", body, f"%m: {buffers}, %i: i32"))
    [view] = module.graph.ops("ttg.memdesc_index")
    assert (module.release, view.operand("index").name, view.operand("index").type) == ("3.4", "i", types.I32)

    @wb.compiler_pass
    def another_view(graph):
        [old] = graph.ops("ttg.memdesc_index")
        graph.create(old.name, old.operands[:2], [old.result.type], after=old)
        yield wb.Step("view", "For the test.")

    [answer] = oracle.reprint([str(module.run(another_view).module)], "3.4")
    assert answer.text and answer.text.count("ttg.memdesc_subview") == 2, answer.message
