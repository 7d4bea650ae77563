"""What threads held, after a launch."""

import numpy as np
import pytest

import workbench as wb


def test_a_value_is_shown_as_it_was_although_the_kernel_overwrote_its_input():
    kernel = wb.compile(wb.example("add"), "cpu")
    before = np.arange(4096, dtype=np.float32)
    x = before.copy()
    kernel[4](x, x, x, 4096)
    (total,) = kernel.module.graph.ops("arith.addf")
    held, layout = kernel.watch(total.result, program=2), wb.layout(total.result.type)
    for element in 0, 5, 517, 1023:
        (owner,) = layout.owners((element,))
        assert held[owner.warp, owner.lane, owner.register] == 2 * (2048 + element)
    assert held.dtype == np.float32
    assert (kernel.watch("%n") == 4096).all()
    assert (kernel.watch("%x") == x.ctypes.data).all()
    np.testing.assert_array_equal(x, 2 * before)


def test_a_launch_that_failed_can_be_watched_up_to_its_fault():
    kernel, x = wb.compile(wb.example("add"), "cpu"), np.ones(1024, np.float32)
    with pytest.raises(wb.Error, match="out of bounds"):
        kernel[2](x, x, x, 2048)
    assert kernel.watch("%n", program=0)[0, 0, 0] == 2048
    with pytest.raises(wb.Error, match="no visit 0"):
        kernel.watch("%n", program=1)


def test_a_histograms_ballots():
    kernel = wb.compile(wb.example("histogram"), "cpu", histogram="ballots")
    x = np.random.default_rng(0).integers(64, size=2048, dtype=np.int32)
    kernel[1](x, np.zeros(64, np.int32), len(x))
    working = kernel.working()
    bins = np.concatenate(working["bin"], axis=2)
    np.testing.assert_array_equal(np.sort(bins, axis=None), np.sort(x))
    for bit in range(6):
        votes = (bins[:, :, 0] >> bit & 1) @ (1 << np.arange(32))
        np.testing.assert_array_equal(working["ballots"][0][:, 0, bit], votes)
    counts = sum(working["warp-counts"]).sum(0).T.ravel()
    np.testing.assert_array_equal(counts, np.bincount(x, minlength=64))
    (histogram,) = kernel.module.graph.ops("tt.histogram")
    second = kernel.watch(histogram.operands[0], visit=1)
    np.testing.assert_array_equal(second.ravel(), x[second.size : 2 * second.size])


def test_what_cannot_be_watched():
    kernel, x = wb.compile(wb.example("add"), "cpu"), np.ones(2**20, np.float32)
    kernel[1](x, x, x, 1024)
    with pytest.raises(wb.Error, match="keep=True"):
        kernel.watch("%n")
    kernel[1](x, x, x, 1024, keep=True)
    for arguments, expected in [
        (("%m",), "no value"),
        (("%n", 1), "no program 1"),
        (("%n", 0, 1), "no visit 1"),
    ]:
        with pytest.raises(wb.Error, match=expected):
            kernel.watch(*arguments)
