"""Liger-Kernel's ops, as its package has them. Run with `--workbench`."""

import pytest

from support import liger


@pytest.mark.parametrize("name", liger.OPS)
def test_forwards_and_backwards(name):
    op = liger.OPS[name]
    inputs = liger.inputs_of(op, 6, 192, "cuda")
    liger.check(op, inputs, liger.both_ways(op.theirs, inputs))
