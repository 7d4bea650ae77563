"""`autotune`, `heuristics` and `do_bench`."""

import math

import pytest
import torch
import triton
import triton.language as tl

import workbench as wb
from tests.diagnose.intercepted.kernels import gather_rows, product, scale


def blocks(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes]


@triton.jit
def add_up(x, total, BLOCK: tl.constexpr):
    """It misses the end of `x` if a block does not divide 96, and leaves `x` if it is longer than that."""
    for start in range(0, max(96 // BLOCK, 1) * BLOCK, BLOCK):
        tl.atomic_add(total, tl.sum(tl.load(x + start + tl.arange(0, BLOCK))))


def test_a_config_that_does_not_fit_is_passed_over():
    with wb.intercept("cuda:89") as launches:
        a, c = torch.ones(64, 512, device="cuda").half(), torch.zeros(64, 64, device="cuda")
        tuned = triton.autotune(blocks(256, 16, 32, num_stages=3), ["K"])(product)
        tuned[(1,)](a, a, c, 512)
        assert (c == 512).all() and tuned.best_config is tuned.configs[1] and len(launches) == 1
        with pytest.raises(triton.OutOfResources):
            triton.autotune(blocks(256, 256, num_stages=3), ["K"])(product)[(1,)](a, a, c, 512)


def test_heuristics_and_pruning_are_heeded():
    with wb.intercept() as launches:
        x = torch.ones(256, device="cuda")
        sized = triton.heuristics({"n": lambda arguments: len(arguments["x"])})(scale)
        pruning = {
            "early_config_prune": lambda configs, arguments, **_: configs[len(arguments["x"]) // 256 :]
        }
        triton.autotune(blocks(64, 128), [], prune_configs_by=pruning)(sized)[(2,)](x, x, 2.0)
        assert (x == 2).all() and launches[0].constants == {"BLOCK": "128"}


def test_all_configs_start_from_the_same_arguments_and_may_round_differently():
    with wb.intercept(configs="all") as launches:
        x, total = torch.rand(96, device="cuda"), torch.ones(1, device="cuda")
        triton.autotune(blocks(32, 16), [])(add_up)[(1,)](x, total)
        assert total.item() == pytest.approx(1 + x.sum().item())
        triton.autotune(blocks(32, 16), [], reset_to_zero=["total"])(add_up)[(1,)](x, total)
        assert total.item() == pytest.approx(x.sum().item())
    assert not any(launch.error for launch in launches)


def test_configs_that_disagree_or_fail_are_all_reported():
    tuned = triton.autotune(blocks(32, 64, 16, 128), [])(add_up)
    with wb.intercept(configs="all") as launches, pytest.raises(wb.Error) as raised:
        tuned[(1,)](torch.ones(96, device="cuda"), torch.zeros(1, device="cuda"))
    assert "configs of add_up disagree: total[0] is 64.0, not 96.0" in raised.value.cause
    assert "BLOCK: 128" in raised.value.notes[-1].text and "out of bounds" in raised.value.notes[-1].text
    assert [launch.constants["BLOCK"] for launch in launches if launch.error] == ["64", "128"]
    with wb.intercept(configs="all", skip={"add_up": "configs"}):
        total = torch.zeros(1, device="cuda")
        triton.autotune(blocks(32, 64), [])(add_up)[(1,)](torch.ones(96, device="cuda"), total)
        assert total == 96


def test_configs_are_compared_through_a_table_of_pointers():
    with wb.intercept(configs="all"):
        rows, out = [torch.randn(32, device="cuda") for _ in range(2)], torch.zeros(2, 32, device="cuda")
        tuned = triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 2)], [])(gather_rows)
        tuned[(2,)](torch.tensor([row.data_ptr() for row in rows], device="cuda"), out)
        assert torch.equal(out, torch.stack(rows))


def test_no_time_is_invented():
    early, calls = triton.testing.do_bench, []
    with wb.intercept():
        assert math.isnan(triton.testing.do_bench(lambda: calls.append(1))) and calls == [1]
        assert [*map(math.isnan, triton.testing.do_bench(list, quantiles=[0.5, 0.8]))] == [True, True]
        assert math.isnan(torch.cuda.Event(enable_timing=True).elapsed_time(torch.cuda.Event()))
        with pytest.raises(wb.Error, match="nothing can be timed"):
            early(list)
