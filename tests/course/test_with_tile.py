"""`with_tile` gives what Triton makes of the example's Python with those sizes."""

import numpy as np
import pytest

import workbench as wb
from tests import needs
from workbench.catalog import CATALOG
from workbench.course import with_tile
from workbench.dumps.jobs import Job, run_jobs

#: Sizes change places, so that none may be replaced twice. They all differ, or Triton would share their ops.
TILES = {
    "add_ttir": {"BLOCK": 256},
    "softmax_ttir": {"BLOCK": 32},
    "brighten_ttir": {"ROWS": 32, "COLUMNS": 16},
    "matmul_ttir": {"BM": 64, "BN": 256, "BK": 128},
    "matmul_tma_ttir": {"BM": 256, "BN": 32, "BK": 64},
}


def described(module):
    """Constants come first, in an order that depends on their values."""
    return sorted(
        (op.name, str(dict(op.attrs)), [str(value.type) for value in (*op.operands, *op.results)])
        for op in module.graph.ops()
    )


def test_each_example_has_the_ops_that_triton_gives():
    assert TILES.keys() == {name for name in wb.examples() if name.endswith("_ttir")}
    jobs = [
        Job(str(CATALOG[name].source), *CATALOG[name].kernel._replace(constants=sizes), CATALOG[name].target)
        for name, sizes in TILES.items()
    ]
    for (name, sizes), outcome in zip(TILES.items(), run_jobs(jobs, needs.triton_wheel("3.5")), strict=True):
        assert described(with_tile(name, **sizes)) == described(wb.parse(outcome.stages["ttir"])), name


@pytest.mark.parametrize(("rows", "columns"), [(1, 64), (64, 1), (32, 32)])
def test_sizes_may_be_one_or_equal(rows, columns):
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    out = np.zeros_like(x)
    kernel = wb.compile(with_tile("brighten_ttir", ROWS=rows, COLUMNS=columns), "cpu")
    kernel[64 // rows, 64 // columns](x, out, 64, 64)
    assert np.array_equal(out, 2 * x)
