import pytest

import workbench as wb
from benchmarks.kernels import ir_texts
from tests import needs, oracle
from tests.passes import programs
from workbench.ir.types import TensorType


def assigned(module, target="cuda:80", num_warps=4):
    return module.run(f"assign-layouts=target={target},num-warps={num_warps}").module


def conversions(module):
    return module.graph.ops("ttg.convert_layout")


def refusals(modules, release):
    return [answer.message for answer in oracle.reprint(map(str, modules), release) if answer.text is None]


@pytest.mark.parametrize(
    ("release", "gpu", "target", "num_warps"),
    [
        ("3.5", "sm80", "cuda:80", 4),
        ("3.5", "gfx942", "hip:gfx942", 8),
        ("3.5", "gfx1100", "hip:gfx1100", 2),
        ("3.9", "sm90", "cpu", 8),
        ("3.9", "gfx950", "hip:gfx950", 4),
    ],
)
def test_triton_accepts_the_kernel_set(release, gpu, target, num_warps):
    needs.triton_wheel(release)
    texts = ir_texts(release, gpu, "ttir").values()
    modules = [assigned(wb.parse(text, release=release), target, num_warps) for text in texts]
    assert refusals(modules, release) == []


def random_ttir(seed):
    """A splat is cheap to compute in any layout, so half of the programs start from a load instead."""
    statements, shapes = programs.tensor_statements(seed, size=14, encoding="")
    lines = [statement.text for statement in statements]
    if seed % 2:
        pointers = f"tensor<{'x'.join(map(str, shapes['%v0']))}x!tt.ptr<i32>>"
        lines[0] = f"%ps = tt.splat %p : !tt.ptr<i32> -> {pointers}\n%v0 = tt.load %ps : {pointers}"
    for number, (name, shape) in enumerate(list(shapes.items())[-3:]):
        pointers = f"tensor<{'x'.join(map(str, shape))}x!tt.ptr<i32>>"
        lines.append(f"%out{number} = tt.splat %p : !tt.ptr<i32> -> {pointers}")
        lines.append(f"tt.store %out{number}, {name} : {pointers}")
    return "\n".join(["tt.func @f(%c: i1, %n: i32, %p: !tt.ptr<i32>) {", *lines, "tt.return", "}"])


def test_triton_accepts_random_programs():
    modules = [assigned(wb.parse(random_ttir(seed))) for seed in range(150)]
    types = [value.type for module in modules for op in module.graph.ops() for value in op.results]
    assert all(each.encoding for each in types if isinstance(each, TensorType))
    assert refusals(modules, "3.5") == []


def test_an_add_is_coalesced_and_needs_no_conversion():
    module = assigned(wb.example("add_ttir"))
    assert {str(op.result.type.encoding) for op in module.graph.ops("tt.load")} == {
        programs.blocked([4], [32], [4], [0])
    }
    assert not conversions(module)
    assert (module.graph.target, module.graph.num_warps) == ("cuda:80", 4)


@pytest.mark.parametrize(
    ("target", "attribute"),
    [
        ("cuda:80", "ttg.nvidia_mma"),
        ("cpu", "ttg.nvidia_mma"),
        ("hip:gfx90a", "ttg.amd_mfma"),
        ("hip:gfx1100", "ttg.amd_wmma"),
        ("hip:gfx1030", "ttg.blocked"),
    ],
)
def test_a_matmul_converts_only_its_operands_and_its_result(target, attribute):
    module = assigned(wb.example("matmul_ttir"), target)
    (dot,) = module.graph.ops("tt.dot")
    assert dot.result.type.encoding.attribute == attribute
    assert [op.result for op in conversions(module) if op.block is dot.block] == list(dot.operands[:2])
    assert len(conversions(module)) <= 3


def test_a_module_with_layouts_is_left_alone():
    assert not wb.example("add").run("assign-layouts").passes[0].changed


@pytest.mark.parametrize(
    ("options", "message"), [("target=tpu", "unknown target"), ("num-warps=3", "power of two")]
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(wb.Error, match=message):
        wb.example("add_ttir").run(f"assign-layouts={options}")
