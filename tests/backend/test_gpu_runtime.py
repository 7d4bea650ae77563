"""Saved kernels, and launches on torch and CuPy arrays."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from support.gpu import has_gpu
from tests.machines import GPU_ONLY
from workbench import runtime


def example(name):
    return lambda: wb.example_path(name).read_text("utf-8")


@pytest.fixture
def add(machine):
    kernel = machine.compile(example("add"))
    if not has_gpu():
        pytest.skip("compiled, but there is no NVIDIA GPU with torch to run it")
    return kernel


@GPU_ONLY
@pytest.mark.parametrize("algorithm", ["ballots", "atomics"])
def test_the_example_histogram(machine, algorithm):
    x, counts = np.random.default_rng(0).integers(-3, 70, 100_000, np.int32), np.zeros(64, np.int32)
    machine.run(example("histogram"), 7, x, counts, len(x), histogram=algorithm)
    np.testing.assert_array_equal(counts, np.bincount(x[(x >= 0) & (x < 64)]))


@GPU_ONLY
def test_runs_on_torchs_current_stream(add):
    import torch

    x, out = torch.zeros(4096, device="cuda"), torch.zeros(4096, device="cuda")
    add[4](x, x, out, 4096)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # on any other stream, the kernel would run before the fill
        x.fill_(3)
        add[4](x, x, out, 4096)
    torch.cuda.synchronize()
    assert out.eq(6).all()


@GPU_ONLY
def test_new_threads_launch_on_their_own_streams(add):
    """Such a thread has no current context until torch needs one."""
    import torch

    xs, outs = torch.arange(4 * 800.0, device="cuda").view(4, 50, 16), torch.zeros(4, 50, 16, device="cuda")
    rows = [list(zip(x, out, strict=True)) for x, out in zip(xs, outs, strict=True)]
    torch.cuda.synchronize()

    def launch(pairs):
        (x, out), *others = pairs
        add[1](x, x, out, 16)
        with torch.cuda.stream(torch.cuda.Stream()):
            for x, out in others:
                add[1](x, x, out, 16)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(launch, rows))
    torch.cuda.synchronize()
    assert torch.equal(outs, 2 * xs)


@GPU_ONLY
def test_runs_on_cupys_current_stream(add):
    import cupy

    x, out = cupy.arange(4096, dtype=cupy.float32), cupy.zeros(4096, cupy.float32)
    add[0](x, x, out, 4096)
    add[1](x, x, cupy.zeros_like(x), 16)
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        stream.begin_capture()
        add[4](x, x, out, 4096)
        graph = stream.end_capture()
    assert not out.get().any()
    graph.launch(stream)
    stream.synchronize()
    np.testing.assert_array_equal(out.get(), 2 * np.arange(4096))


@GPU_ONLY
def test_mixed_libraries_and_a_given_stream(add):
    import cupy
    import torch

    x, y = torch.arange(64.0, device="cuda", requires_grad=True), cupy.ones(64, cupy.float32)
    stream = torch.cuda.Stream()
    for arguments, options in [((x, y), {}), ((y, x), {}), ((x, y), {"stream": stream.cuda_stream})]:
        out = torch.zeros(64, device="cuda")
        add[1](*arguments, out, 64, **options)
        torch.cuda.synchronize()
        assert out.tolist() == list(range(1, 65))


@GPU_ONLY
def test_wrong_arguments_are_named(add):
    import torch

    x = torch.zeros(64, device="cuda")
    for arguments, cause in [
        ((x, x, x), "takes 4 arguments"),
        ((x, x.cpu(), x, 64), r"argument 2 \(y\) must be a torch or CuPy array"),
        ((x, x, x.half(), 64), "float32, not of float16"),
        ((x[1:], x, x, 48), "4 bytes past a multiple of 16"),
        ((x, x, x, 63), "multiple of 16"),
    ]:
        with pytest.raises(wb.Error, match=cause):
            add[1](*arguments)
    with pytest.raises(wb.Error, match="65,535"):
        add[1, 70000](x, x, x, 64)


def test_a_saved_kernel_loads_without_the_compiler(tmp_path):
    kernel = wb.compile(wb.example("add"), "cuda:90")
    kernel.save(tmp_path / "add.ptx")
    script = (
        "import sys; sys.modules.update(mlir=None, llvmlite=None); from workbench import runtime; "
        "print(runtime.load(sys.argv[1]).asm, end='')"
    )
    child = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "add.ptx"], capture_output=True, text=True
    )
    assert child.stdout == kernel.asm, child.stderr


def test_format_1_stays_readable(tmp_path):
    (tmp_path / "old.ptx").write_text(
        '// workbench kernel {"version": 1, "target": "cuda:80", "symbol": "fill", "signature": {"name": '
        '"fill", '
        '"parameters": [{"name": "out", "kind": "pointer", "element": "f32", "registers": ["i64"], '
        '"divisibility": 16, "written": true, "shape": []}], "num_warps": 2, "warp_size": 32, '
        '"shared_bytes": 128}}\r\n'
        ".version 8.0\r\n"
    )
    kernel = runtime.load(tmp_path / "old.ptx")
    assert (kernel.ptx, kernel.signature.threads, kernel.signature.registers) == (
        ".version 8.0\n",
        64,
        ["i64"],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b".version 8.0", "does not start with"),
        (b"\x80\x04pickle", "not a saved kernel"),
        (b"// workbench kernel {", "not a saved kernel"),
        (b"// workbench kernel " + json.dumps({"version": 4}).encode(), "format version 4"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(wb.Error, match=cause) as caught:
        runtime.load(tmp_path / "bad")
    assert caught.value.file == str(tmp_path / "bad")
