"""What rests on Triton's own interfaces, and so is checked with each release."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import workbench as wb
from tests.diagnose.intercepted.kernels import copy_tile, line_of, scale


@triton.jit
def weighted(pair, out, nothing, one):
    i = tl.arange(0, 32)
    tl.store(out + i * one, tl.load(pair[0] + i) * pair[1][0] + pair[1][1])


def test_a_launch_is_specialised_as_on_a_gpu_and_has_a_history():
    with wb.intercept("cuda:90") as launches:
        x, out = torch.arange(32.0, device="cuda"), torch.zeros(32, device="cuda")
        compiled = weighted[(1,)]((x, (3, 1)), out, None, 1)
        assert torch.equal(out, x * 3 + 1)
    assert ".target sm_90a" in compiled.asm["ptx"] and 0 < compiled.n_regs < 64
    (launch,) = launches
    assert (launch.name, launch.grid) == ("weighted", (1, 1, 1))
    assert launch.arguments.names == ["pair.0", "pair.1.0", "out"]
    assert launch.constants == {"pair.1.1": "1", "nothing": "None", "one": "1"}
    assert "tritongpu-coalesce" in [record.name for record in launch.history.passes]
    assert str(launch.history.stages["ptx"]) == compiled.asm["ptx"]


@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx942"])
def test_numpys_arrays_compile_to_what_torchs_tensors_do(target):
    x, out = torch.arange(33.0), torch.zeros(2, 32)
    with wb.intercept(target) as launches:
        for start in (0, 1):  # the second is not aligned
            theirs = weighted[(1,)]((x[start:], (3, 1)), torch.zeros(32), None, 1)
            ours = weighted[(1,)]((x.numpy()[start:], (3, 1)), out=out.numpy()[start], nothing=None, one=1)
            assert ours is theirs and torch.equal(out[start], x[start : start + 32] * 3 + 1)
    assert [launch.count for launch in launches] == [2, 2]


def test_numpys_arrays_are_tuned_swept_and_checked():
    configs = [triton.Config({"BLOCK": size}) for size in (64, 128)]
    tuned = triton.autotune(configs, ["n"], reset_to_zero=["out"], restore_value=["x"])(scale)
    x, out = np.ones(100, np.float16), np.full(101, 7, np.float32)
    with wb.intercept(configs="all") as launches:
        tuned[(2,)](x, out, 2.0, 100)
        with pytest.raises(wb.Error, match="outside the argument x"):
            scale[(1,)](x[:50], out, 2.0, 100)
        with pytest.raises(wb.Error, match=r"argument 2 .* is read-only"):
            scale[(1,)](x, np.broadcast_to(out, 101), 2.0, 100)
    assert out.tolist() == [2] * 100 + [0] and launches[0].place.file == __file__
    assert list(launches[0].sweep().fits) == [True, True]


@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx942"])
def test_a_descriptor_from_the_host(target):
    with wb.intercept(target):
        x, out = torch.randn(16, 16, device="cuda"), torch.ones(16, 16, device="cuda")
        copy_tile[(1,)](TensorDescriptor.from_tensor(x, [16, 16]), out)
        assert torch.equal(out[:8], x[8:]) and not out[8:].any()


def test_autotune_takes_the_first_config_that_fits_and_a_fault_is_at_its_line():
    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 128)], ["n"])(scale)
    with wb.intercept() as launches, pytest.raises(wb.Error, match="outside the argument x") as raised:
        x, out = torch.ones(100, device="cuda"), torch.zeros(101, device="cuda")
        tuned[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](x, out, 2.0, 100)
        assert out.sum() == 200
        tuned[(2,)](x, out, 2.0, 101)
    assert [launch.constants for launch in launches] == [{"BLOCK": "64"}] * 2 and not tuned.cache
    assert (raised.value.file, raised.value.line) == (
        scale.fn.__code__.co_filename,
        line_of(scale, "tl.load"),
    )
    assert raised.value.launch is launches[1]


def test_all_is_put_back():
    def state():
        owners = triton, triton.compiler, triton.testing, triton.runtime.Autotuner, triton.runtime.driver
        owners += (triton.KernelInterface,)
        return [dict(vars(owner)) for owner in (*owners, torch.cuda, torch.version, torch.autograd)]

    before = state()
    with pytest.raises(ZeroDivisionError), wb.intercept():
        scale[(1,)](torch.ones(4, device="cuda"), torch.ones(4, device="cuda"), 2.0, 4, BLOCK=64)
        raise ZeroDivisionError
    assert state() == before
    assert not scale.device_caches and scale.compile is triton.compile
    with pytest.raises(AssertionError, match="not compiled with CUDA"):
        torch.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match="0 active drivers"):
        scale[(1,)](torch.ones(4), torch.ones(4), 2.0, 4)
