"""Triton's PTX and ours give NumPy's answer for the kernel set, with every check on and no false alarm."""

import shutil

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES, ir_text
from support.kernels.ptx import cache_folders
from tests import needs
from workbench import runtime

#: Those whose instructions change most from release to release, and from GPU to GPU.
VARIED = ("matmul_descriptor", "matmul_warp_specialized", "scaled_dot", "attention_causal", "locked_sum")
OF_TRITON = [
    *((name, "3.9", gpu) for name in CASES for gpu in ("sm80", "sm90", "sm100")),
    *((name, "3.5", "sm90") for name in CASES),
    *((name, release, "sm100") for name in VARIED for release in ("3.4", "3.5", "3.6", "3.7", "3.8")),
    *(("matmul_descriptor", release, "sm90") for release in ("3.4", "3.6", "3.7", "3.8")),
    *((name, "3.9", "sm120") for name in ("scaled_dot", "matmul_fp8", "matmul_descriptor", "softmax")),
]
OURS = [*((name, "sm90") for name in CASES), *((name, gpu) for name in VARIED for gpu in ("sm80", "sm100"))]


def is_for(name, gpu):
    return gpu in (CASES[name].targets or [gpu])


def folder_of(name, release="3.9", gpu="sm90"):
    """One child compiles all that the tests take from this release for this GPU."""
    needs.triton_wheel(release)
    others = [each for each, *same in OF_TRITON if same == [release, gpu]]
    return cache_folders(release, gpu, {*others, name})[name]


def check(kernel, name):
    launch = CASES[name].launch()
    kernel[launch.grid](*launch.args)
    launch.check()


def ours(name, gpu="sm90"):
    needs.triton_wheel("3.9")
    return wb.compile(wb.parse(ir_text(name, "3.9", gpu), release="3.9"), f"cuda:{gpu[2:]}")


@pytest.mark.parametrize(("name", "release", "gpu"), [run for run in OF_TRITON if is_for(run[0], run[2])])
def test_tritons_ptx(name, release, gpu):
    kernel = wb.emulate(folder_of(name, release, gpu))
    assert kernel.checked == "Triton's PTX"
    check(kernel, name)


@pytest.mark.parametrize(("name", "gpu"), [run for run in OURS if is_for(*run)])
def test_our_ptx(name, gpu):
    kernel = wb.emulate(ours(name, gpu).executable)
    assert kernel.checked == "workbench's PTX"
    check(kernel, name)


def test_a_saved_kernel_names_the_lines_of_its_file(tmp_path):
    ours("matmul_host_descriptor").save(file := tmp_path / "matmul.ptx")
    check(wb.emulate(file), "matmul_host_descriptor")
    check(wb.emulate(runtime.load(file)), "matmul_host_descriptor")
    file.write_text(file.read_text().replace("wgmma.fence", "wgmma.hedge"))
    with pytest.raises(wb.Error, match="is not a PTX instruction") as caught:
        wb.emulate(file)
    assert "wgmma.hedge" in file.read_text().split("\n")[caught.value.line - 1]


@pytest.mark.parametrize("whose", ["Triton's", "ours"])
def test_a_fault_has_the_python_line_the_ptx_line_the_program_and_the_thread(whose):
    folder, compiled = folder_of("add"), ours("add")
    source, text = (compiled, compiled.asm) if whose == "ours" else (folder, (folder / "add.ptx").read_text())
    x, out = np.zeros(4096, np.float32), np.zeros(2048, np.float32)
    with pytest.raises(
        wb.Error, match=r"out of bounds .* the argument out .* program \(2, 0, 0\), thread 0 "
    ) as caught:
        wb.emulate(source)[3](x, x, out, 4096)
    assert caught.value.notes[-1].text.endswith("workbench's PTX" if whose == "ours" else "Triton's PTX")
    assert "st.global" in text.split("\n")[caught.value.line - 1]
    assert "tl.store" in CASES["add"].file.read_text().split("\n")[caught.value.notes[0].place.line - 1]


def test_an_access_is_held_to_its_own_array_though_ptx_has_no_tags():
    memory = np.zeros(8192, np.float32)
    with pytest.raises(wb.Error, match="outside the argument x"):
        wb.emulate(folder_of("add"))[64](memory[:1024], memory[1024:4096], memory[4096:], 2048)


def test_amd_runs_through_our_lowering_and_says_so(tmp_path):
    needs.triton_wheel("3.9")
    (tmp_path / "softmax.ttgir").write_text(ir_text("softmax", "3.9", "gfx942"))
    kernel = wb.emulate(tmp_path)
    assert "Triton's TTGIR, as workbench lowers it" in repr(kernel)
    check(kernel, "softmax")


@pytest.mark.parametrize(("lost", "cause"), [("json", "json file must be beside"), ("ptx", "no stage 'ptx'")])
def test_a_folder_that_lacks_a_file(tmp_path, lost, cause):
    shutil.copytree(folder_of("add"), tmp_path / "add", ignore=shutil.ignore_patterns(f"*.{lost}"))
    with pytest.raises(wb.Error, match=cause):
        wb.emulate(tmp_path / "add")


def test_what_is_no_source():
    with pytest.raises(wb.Error, match="give its folder"):
        wb.emulate(folder_of("add") / "add.ptx")
    for wrong in wb.example("add"), wb.compile(wb.example("add"), "cpu"), None:
        with pytest.raises(wb.Error, match=r"wb.emulate takes .* wb.compile\(module, 'cpu'\)"):
            wb.emulate(wrong)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
    ],
)
def test_ptx_as_an_editor_saves_it(tmp_path, change):
    folder = shutil.copytree(folder_of("softmax"), tmp_path / "softmax")
    (folder / "softmax.ptx").write_bytes(change((folder / "softmax.ptx").read_text()).encode())
    check(wb.emulate(folder), "softmax")


@pytest.mark.parametrize(
    ("module", "name", "value", "kernel"),
    [
        ("warp_group", "_SWIZZLE_CODES", {128: 2, 64: 3, 32: 1, 16: 0}, "matmul"),
        (
            "mbarriers",
            "_parity",
            lambda cx, op: cx.b.and_(cx.b.not_(cx.scalar(op.operand("phase"))), 1),
            "matmul_descriptor",
        ),
    ],
)
def test_a_fault_in_nvidias_lowering_shows_with_no_gpu(monkeypatch, module, name, value, kernel):
    monkeypatch.setattr(f"workbench.targets.cuda.{module}.{name}", value)
    compiled = ours(kernel)
    for each in wb.emulate(compiled.executable), wb.compile(compiled.trace.start, "cpu"):
        with pytest.raises((wb.Error, AssertionError)):
            check(each, kernel)
