"""Checks of `wb.capture`. `test_capture.py` runs them in a process that can import Triton."""

import json
import os
from importlib.util import find_spec

import numpy as np
import pytest
import triton
import triton.language as tl
from IPython.core.interactiveshell import InteractiveShell
from triton.backends.compiler import GPUTarget

import workbench as wb
from workbench.ir.ops import argument_attrs

SIGNATURE = {"x": "*fp32:16", "n": "i32:16"}
CELL = """
import triton
import triton.language as tl

FACTOR = tl.constexpr(3)

@triton.jit
def scaled(value):
    return value * FACTOR

@triton.jit
def in_a_cell(x, BLOCK: tl.constexpr = 128):
    place = x + tl.arange(0, BLOCK)
    tl.store(place, scaled(tl.load(place)))
"""


@triton.jit
def double(x, n, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    tl.store(x + index, 2 * tl.load(x + index, mask=index < n), mask=index < n)


@triton.jit
def empty_assembly(x):
    place = x + tl.arange(0, 64)
    value = tl.load(place)
    tl.store(place, tl.inline_asm_elementwise("", "=r,r", [value], tl.float32, True, 2))


@pytest.mark.parametrize("target", ["cuda:80", "cuda:100", "hip:gfx942", "hip:gfx1100"])
def test_any_target(target):
    history = wb.capture(double, SIGNATURE, {"BLOCK": 1024}, target=target, num_warps=2)
    assert history.error is None and len(history.kernels) == 1
    assert all(record.known for record in history.passes[:-1])
    graph = history.stages["ttgir"].graph
    assert (graph.target, graph.num_warps) == (target, 2)
    assert "sizePerThread = [4]" in str(history.named("tritongpu-coalesce")[0].diff)
    assert history.module.op_counts["llvm.func"] > 0
    assert "MLIR_ENABLE_DUMP" not in os.environ
    assert list(history.stages)[-1] == ("ptx" if target.startswith("cuda") else "llir")


def test_a_capture_goes_as_far_as_ptx_unless_it_is_stopped():
    assert ".entry double(" in str(wb.capture(double, SIGNATURE, {"BLOCK": 64}).stages["ptx"])
    assert list(wb.capture(double, SIGNATURE, {"BLOCK": 64}, until="llir").stages)[-1] == "llir"


def test_a_second_capture_is_not_lost_to_the_cache():
    first, second = (wb.capture(double, "*fp32, i32", {"BLOCK": 64}, until="ttgir") for _ in range(2))
    assert len(first.passes) == len(second.passes) > 20
    assert first.module is first.stages["ttgir"] and first.passes[-1].known


def test_a_folder_of_tritons_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    source = triton.compiler.ASTSource(
        double, {"x": "*fp32", "n": "i32", "BLOCK": "constexpr"}, {"BLOCK": 256}
    )
    triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 80, 32))
    [file] = tmp_path.glob("*/double.ttgir")
    history = wb.load_dump(file.parent)
    assert [record.name for record in history.passes] == ["source", "ttir", "ttgir", "llir", "ptx"]
    assert all(record.changed and str(record.diff) for record in history.passes[1:])
    assert history.origin(history.stages["ttgir"].graph.ops("tt.load")[0]).last_rewritten_by.name == "ttgir"


@triton.jit
def total(x):
    tl.store(x, tl.sum(tl.load(x + tl.arange(0, 1024))))


def test_a_capture_and_a_folder_have_tritons_metadata(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    options = {"enable_fp_fusion": False, "num_warps": 8}
    source = triton.compiler.ASTSource(total, {"x": "*fp32"})
    triton.compile(source, target=GPUTarget("cuda", 80, 32), options=options)
    [file] = tmp_path.glob("*/total.json")
    written = json.loads(file.read_text())
    assert written.pop("extern_libs") and written["shared"] > 0

    folder, capture = wb.load_dump(file.parent), wb.capture(total, ["*fp32"], target="cuda:80", **options)
    assert folder.metadata == written
    assert capture.metadata.items() <= written.items()
    assert capture.metadata.keys() >= {"shared", "enable_fp_fusion", "target", "triton_version"}
    for history in (folder, capture):
        for snapshot in (history.start, history.stages["ttgir"]):
            assert snapshot.metadata == history.metadata
            assert snapshot.possible_releases == (triton.__version__[:3],)


def test_a_kernel_from_a_notebook_cell():
    shell = InteractiveShell.instance()
    shell.run_cell(CELL, store_history=True).raise_error()
    history = wb.capture(shell.user_ns["in_a_cell"], ["*i32"], until="ttir")
    assert "dense<3> : tensor<128xi32>" in str(history.module)


def test_an_autotuned_kernel():
    tuned = triton.heuristics({"BLOCK": lambda _: 64})(double)
    assert wb.capture(tuned, SIGNATURE, {"BLOCK": 64}, until="ttir").name == "double"


def test_gluon():
    if triton.__version__.startswith("3.4"):
        return  # it has no automatic layouts
    import runpy

    from workbench.catalog import CATALOG

    example = CATALOG["gluon"]
    kernel = runpy.run_path(str(example.source))["column_sums"]
    history = wb.capture(kernel, example.kernel.signature, example.kernel.constants)
    [resolving] = history.named("gluon-resolve-auto-encodings")
    assert "auto_encoding" in str(resolving.before) and "auto_encoding" not in str(resolving.after)
    assert len(history.kernels) == 1


def test_a_failing_pass_leaves_the_history_so_far():
    history = wb.capture(double, SIGNATURE, {"BLOCK": 64}, target="hip:gfx111")
    assert history.error is history.passes[-1].error
    assert "unsupported target" in str(history.error).lower()
    assert history.passes[-1].name.startswith("convert-") and "ttgir" in history.stages


def test_a_crash_in_llvm_is_not_laid_on_a_pass():
    history = wb.capture(empty_assembly, {"x": "*fp32"}, target="cuda:90")
    assert history.error is history.passes[-1].error
    assert "could not compile empty_assembly" in str(history.error) and "could not" in repr(history)
    assert history.passes[-1].name == "LLVM"
    assert history.stages["ttgir"].graph.ops("tt.elementwise_inline_asm")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((double, SIGNATURE, {"BLOCK": 100}), {}, "power of 2"),
        ((double, SIGNATURE), {}, "a constant for BLOCK"),
        ((double, {"x": "*fp32"}, {"BLOCK": 64}), {}, "a type for n"),
        ((double, SIGNATURE, {"BLOK": 64}), {}, "no argument BLOK"),
        ((double, ["*fp32"], {"BLOCK": 64}), {}, "1 types were given"),
        ((double, {"x": "*float", "n": "i32"}, {"BLOCK": 64}), {}, "float"),
        ((double, SIGNATURE, {"BLOCK": 64}), {"target": "cpu"}, "no target 'cpu'"),
        ((double, SIGNATURE, {"BLOCK": 64}), {"num_wraps": 2}, "no option num_wraps"),
        ((print, SIGNATURE), {}, "expected a @triton.jit"),
    ],
)
def test_mistakes_are_named(arguments, options, message):
    with pytest.raises(wb.Error, match=message):
        wb.capture(*arguments, **options)


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        (({0: "*fp32:16", 1: "i32:16"}, {2: 64}), {"num_warps": 2}),
        ((SIGNATURE, {(2,): np.int64(64), "num_warps": 2}), {}),
        ((SIGNATURE, [64]), {"options": {"num_warps": 2}}),
        (("*f32:16, int32:16, 64",), {"num_warps": 2, "target": "sm_90a"}),
        (([tl.pointer_type(tl.float32), tl.int32],), {"BLOCK": 64, "num_warps": 2}),
        ((SIGNATURE | {"BLOCK": 64},), {"num_warps": 2, "target": GPUTarget("cuda", 90, 32)}),
    ],
)
def test_the_ways_that_triton_states_arguments(arguments, keywords):
    graph = wb.capture(double, *arguments, until="ttgir", **keywords).module.graph
    assert (graph.target, graph.num_warps) == ("cuda:90", 2)
    loaded = graph.ops("tt.load")[0].result.type
    assert (loaded.shape, str(loaded.element)) == ((64,), "f32")


@pytest.mark.parametrize(("signature", "constants"), [(None, {}), (SIGNATURE, 64), ("*flaot, i32", [64])])
def test_arguments_that_make_no_sense(signature, constants):
    with pytest.raises(wb.Error, match=r"expected|is not a type for x"):
        wb.capture(double, signature, constants)


def parameters_of(history):
    """Each argument of the IR, as its type and its attributes."""
    [function] = history.stages["ttir"].graph.functions
    return [(str(each.type), set(argument_attrs(function, each.index))) for each in function.body.arguments]


def test_examples_specialise_the_kernel_as_a_launch_would():
    x, aligned = np.zeros(64, np.float16), {"tt.divisibility"}
    for examples, keywords, parameters in [
        ([x, 32], {"BLOCK": 64}, [("!tt.ptr<f16>", aligned), ("i32", aligned)]),
        ((x[1:], 2**40 + 1, 64), {}, [("!tt.ptr<f16>", set()), ("i64", set())]),
        ({"n": np.int32(1), "x": x.astype("i1")}, {"constants": [64]}, [("!tt.ptr<i8>", aligned)]),
    ]:
        assert parameters_of(wb.capture(double, examples, until="ttir", **keywords)) == parameters


def test_examples_for_amd_say_that_they_are_small():
    arguments = double, [np.zeros(64, np.float16), 3, 64], None, "hip:gfx942"
    if triton.__version__.startswith("3.9"):
        assert "tt.pointer_range" in parameters_of(wb.capture(*arguments, until="ttir"))[0][1]
    elif triton.__version__.startswith("3.6") and not find_spec("torch"):
        with pytest.raises(wb.Error, match="needs torch"):
            wb.capture(*arguments)


@triton.jit
def put(pair, value):
    tl.store(pair[0] + pair[1], value)


def test_examples_in_tuples():
    examples = [(np.zeros(2, np.int32), 1), 5]
    history = wb.capture(put, examples)
    assert len(parameters_of(history)) == 2 and history.bisect(1, *examples).outcomes[-1].kind == "right"


def test_the_examples_serve_again_for_a_bisection():
    x = np.ones(64, np.float32)
    history = wb.capture(double, [x, 1, 64], num_warps=2)
    assert history.metadata["num_warps"] == 2
    for arguments in ([x, 1, 64], [x, 1], [x]):
        assert [outcome.kind for outcome in history.bisect(1, *arguments).outcomes] == ["right", "right"]
    with pytest.raises(wb.Error, match="compiled for argument 2 being 1"):
        history.bisect(1, x, 7)


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ([np.ones(4), 4], "needs a value for BLOCK"),
        ([np.ones(4), "i32", 4], "give a value for n too"),
        ([np.ones(4), 4, 4, 4], "4 examples were given"),
        ({"y": np.ones(4)}, "no argument y"),
        (np.ones(4), "in one list"),
        ([np.ones(4), object(), 4], "cannot launch double with these examples"),
        ([np.ones(4, complex), 4, 4], "cannot launch double with these examples.*complex"),
    ],
)
def test_mistakes_among_examples_are_named(examples, message):
    with pytest.raises(wb.Error, match=message):
        wb.capture(double, examples)


def test_the_ops_of_a_stage_have_origins():
    history = wb.capture(total, ["*fp32:16"])
    [load] = history.stages["ttgir"].graph.ops("tt.load")
    assert history.origin(load).last_rewritten_by.name.startswith("tritongpu-")
    assert history.origin(load) == history.origin(history.allocated.graph.ops("tt.load")[0])
    assert history.origin(history.stages["ttir"].graph.ops("tt.load")[0]).last_rewritten_by is None
    assert history.origin(history.stages["source"].graph.ops("tt.load")[0]).last_rewritten_by is None
    assert len(history.blame("tt.load", snapshot=history.stages["ttgir"])) == 1
