import math

import numpy as np
import pytest

import workbench as wb
from support.kernels import ir_texts
from tests import needs, oracle
from tests.passes import programs
from workbench.ir.types import TensorType
from workbench.passes.control_flow import constant_of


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


def addresses(name, base, shape):
    """Lines that define `name`, pointers to a row-major array; and their type."""
    size, dims = math.prod(shape), "x".join(map(str, shape))
    pointers = f"tensor<{dims}x!tt.ptr<i32>>"
    return pointers, (
        f"{name}_r = tt.make_range {{start = 0 : i32, end = {size} : i32}} : tensor<{size}xi32>\n"
        f"{name}_o = tt.reshape {name}_r : tensor<{size}xi32> -> tensor<{dims}xi32>\n"
        f"{name}_b = tt.splat {base} : !tt.ptr<i32> -> {pointers}\n"
        f"{name} = tt.addptr {name}_b, {name}_o : {pointers}, tensor<{dims}xi32>\n"
    )


def random_ttir(seed):
    """It stores its last three values. Every other one starts from a load, the rest from a splat."""
    statements, shapes = programs.tensor_statements(seed, size=14, encoding="")
    lines = [statement.text for statement in statements]
    if seed % 2:
        pointers, text = addresses("%in", "%p", shapes["%v0"])
        lines[0] = f"{text}%v0 = tt.load %in : {pointers}"
    for number, (name, shape) in enumerate(list(shapes.items())[-3:]):
        pointers, text = addresses(f"%out{number}", f"%q{number}", shape)
        lines.append(f"{text}tt.store %out{number}, {name} : {pointers}")
    arrays = (f"{name}: !tt.ptr<i32> {{tt.divisibility = 16 : i32}}" for name in ("%p", "%q0", "%q1", "%q2"))
    return "\n".join(
        [f"tt.func public @f(%c: i1, %n: i32, {', '.join(arrays)}) {{", *lines, "tt.return", "}"]
    )


def stored_by(module, data):
    """What a random program stores, by NumPy, if `%c` is false and `%n` is 3. Its loops run no iteration."""
    values, stored = {}, []
    for op in module.graph.functions[0].body.ops:
        x = [values.get(value) for value in op.operands]
        shape = op.results and op.result.type.shape
        match op.name:
            case "tt.store":
                stored.append(x[1].ravel())
            case "tt.load":
                values[op.result] = data[: math.prod(shape)].reshape(shape)
            case "tt.splat" | "arith.constant":
                values[op.result] = np.full(shape, 3 if x else constant_of(op.result), np.int32)
            case "arith.addi" | "arith.muli":
                values[op.result] = x[0] + x[1] if op.name == "arith.addi" else x[0] * x[1]
            case "scf.if":
                values[op.result] = values[op.regions[1][0].terminator.operands[0]]
            case "scf.for" | "scf.while":
                values[op.result] = x[-1]
            case "tt.reduce" | "tt.scan":
                combine = np.sum if op.name == "tt.reduce" else np.cumsum
                values[op.result] = combine(x[0], op.attr("axis"), dtype=np.int32)
            case "tt.reshape" | "tt.expand_dims" if x[0] is not None:
                values[op.result] = x[0].reshape(shape)
            case "tt.broadcast":
                values[op.result] = np.broadcast_to(x[0], shape)
            case "tt.trans":
                values[op.result] = x[0].transpose(op.attr("order"))
            case "tt.join":
                values[op.result] = np.stack(x, -1)
            case "tt.split":
                values.update(zip(op.results, np.moveaxis(x[0], -1, 0), strict=True))
    return stored


@pytest.mark.parametrize("seed", range(1, 40, 2))
def test_random_programs_give_numpys_answer(seed):
    module = wb.parse(random_ttir(seed))
    data = np.random.default_rng(seed).integers(-9, 9, 512, np.int32)
    expected = stored_by(module, data)
    outputs = [np.zeros_like(each) for each in expected]
    wb.compile(module, "cpu")[(1,)](False, 3, data, *outputs, races=True)
    for output, right in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(output, right)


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
