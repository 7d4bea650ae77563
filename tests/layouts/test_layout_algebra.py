"""The laws of linear layouts, checked against tables of all their values."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.layouts import Blocked, LinearLayout

INPUTS = ("register", "lane")


@st.composite
def layouts(draw, outputs=None, inputs=INPUTS, onto=False, one_to_one=False):
    """A map into `outputs`. It is made `onto` by mixing a full set of single bits, which keeps their span."""
    outputs = outputs or {name: 1 << draw(st.integers(0, 3)) for name in ("dim0", "dim1")}
    size = math.prod(outputs.values())
    masks = [1 << bit for bit in range(size.bit_length() - 1)] if onto else []
    for first, second in itertools.permutations(range(len(masks)), 2):
        masks[first] ^= masks[second] * draw(st.booleans())
    if not one_to_one:
        masks += draw(st.lists(st.integers(0, size - 1), max_size=3))
    masks = draw(st.permutations(masks))
    cut = draw(st.integers(0, len(masks)))
    return LinearLayout(dict(zip(inputs, (tuple(masks[:cut]), tuple(masks[cut:])), strict=True)), outputs)


def indices(layout):
    for values in itertools.product(*map(range, layout.inputs.values())):
        yield dict(zip(layout.inputs, values, strict=True))


def through(outer, inner, index):
    return outer.apply(**dict(zip(inner.outputs, inner.apply(**index), strict=True)))


@given(layouts())
def test_an_index_maps_to_the_xor_of_its_bases(layout):
    for index in indices(layout):
        expected = np.zeros(2, int)
        for name, value in index.items():
            for bit, basis in enumerate(layout.bases[name]):
                expected ^= np.array(basis) * (value >> bit & 1)
        assert layout.apply(**index) == tuple(expected)


@given(st.data())
def test_composing_applies_one_after_the_other(data):
    outer = data.draw(layouts())
    middle = data.draw(layouts(outer.inputs, ("a", "b")))
    inner = data.draw(layouts(middle.inputs, ("c", "d")))
    composed = middle.compose(outer)
    assert all(composed.apply(**index) == through(outer, middle, index) for index in indices(middle))
    assert inner.compose(middle).compose(outer) == inner.compose(composed)


@given(layouts(onto=True, one_to_one=True))
def test_the_inverse_undoes_a_layout(layout):
    inverse = layout.invert()
    assert all(through(inverse, layout, index) == tuple(index.values()) for index in indices(layout))
    assert inverse.invert() == layout


@given(st.data())
def test_invert_and_compose_finds_each_element_in_the_other_layout(data):
    other = data.draw(layouts(onto=True))
    layout = data.draw(layouts(other.outputs))
    found = layout.invert_and_compose(other)
    assert all(through(other, found, index) == layout.apply(**index) for index in indices(layout))


@given(layouts(onto=True))
def test_a_layout_converts_to_itself_in_place_even_with_copies(layout):
    found = layout.invert_and_compose(layout)
    assert all(found.apply(**index) == tuple(index.values()) for index in indices(layout))


@given(layouts(), layouts(), layouts())
def test_a_product_repeats_a_tile(tile, grid, third):
    both = tile * grid
    for low, high in itertools.product(indices(tile), indices(grid)):
        index = {name: low[name] + high[name] * tile.inputs[name] for name in INPUTS}
        expected = np.add(tile.apply(**low), np.multiply(grid.apply(**high), tile.shape))
        assert both.apply(**index) == tuple(expected)
    assert both * third == tile * (grid * third)


def test_a_blocked_layout_is_a_product_of_identities():
    pieces = [(2, "register", "dim1"), (4, "lane", "dim1"), (8, "lane", "dim0"), (2, "warp", "dim0")]
    product = math.prod((LinearLayout.identity(*piece) for piece in pieces), start=LinearLayout({}, {}))
    product *= LinearLayout.zeros(1, "block", "dim0")
    blocked = Blocked((1, 2), (8, 4), (2, 1), (1, 0))
    assert product.with_outputs({"dim0": 16, "dim1": 8}) == wb.layout(blocked, (16, 8)).linear


@given(layouts())
def test_a_sublayout_ignores_the_rest(layout):
    part = layout.sublayout(["lane"], ["dim1"])
    assert all(part.apply(**index) == layout.apply(**index)[1:] for index in indices(part))


@given(layouts())
def test_replication_masks_leave_one_owner_for_each_element(layout):
    free = layout.replication
    firsts = [
        layout.apply(**index) for index in indices(layout) if not any(index[n] & free[n] for n in INPUTS)
    ]
    assert sorted(firsts) == sorted({layout.apply(**index) for index in indices(layout)})
    assert layout.is_injective == (not any(free.values()))
    assert layout.is_surjective == (len(firsts) == math.prod(layout.shape))


@given(layouts(onto=True), st.integers(0, 1))
def test_contiguity_is_the_longest_aligned_run_that_every_thread_has(layout, dim):
    def is_vector(length):
        for index in indices(layout):
            first = list(layout.apply(**index | {"register": index["register"] // length * length}))
            if first[dim] % length:
                return False
            first[dim] += index["register"] % length
            if layout.apply(**index) != tuple(first):
                return False
        return True

    lengths = [1 << bit for bit in range(len(layout.masks["register"]) + 1)]
    assert layout.contiguity(dim) == max(filter(is_vector, lengths))


@given(layouts())
def test_reshape_and_permute_follow_numpy(layout):
    numbers = np.arange(math.prod(layout.shape)).reshape(layout.shape)
    new_shape = (layout.shape[1], 1, layout.shape[0])
    for index in indices(layout):
        number = numbers[layout.apply(**index)]
        assert numbers.reshape(new_shape)[layout.reshape(new_shape).apply(**index)] == number
        assert numbers.T[layout.permute([1, 0]).apply(**index)] == number


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda layout: layout.invert(), "holds some elements twice"),
        (lambda layout: layout.apply(lane=4), "there is no lane 4"),
        (lambda layout: layout.apply(thread=0), "no input 'thread'"),
        (lambda layout: layout.compose(layout), "cannot compose"),
        (lambda layout: layout.sublayout(["warp"]), "has no warp"),
        (lambda layout: layout.reshape([4]), "cannot reshape"),
        (lambda _: LinearLayout.from_bases({"lane": [[2]]}, [2]), "outside the shape"),
        (lambda _: LinearLayout.identity(3, "lane", "dim0"), "not a power of two"),
        (lambda _: LinearLayout.zeros(3, "lane", "dim0"), "not a power of two"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(wb.Error, match=message):
        misuse(LinearLayout.from_bases({"lane": [[1], [0]]}, [2]))
