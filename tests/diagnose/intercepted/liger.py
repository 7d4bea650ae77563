"""Liger-Kernel's ops, as its package has them."""

import pytest

import workbench as wb

with wb.intercept():  # Liger asks about the GPU when it is imported
    from support import liger


@pytest.mark.parametrize("name", liger.OPS)
def test_forwards_and_backwards(name):
    op = liger.OPS[name]
    with wb.intercept() as launches:
        inputs = liger.inputs_of(op, 6, 192, "cuda")
        liger.check(op, inputs, liger.both_ways(op.theirs, inputs))
    assert launches
