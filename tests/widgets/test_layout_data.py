"""What the script is sent must give, by XOR alone, the answers that counting every element gives."""

import random
from functools import reduce
from itertools import product
from operator import xor

import pytest

import workbench as wb
from workbench.layouts import Blocked
from workbench.widgets.layout_data import Layouts, conversion_picture

SHAPE = (8, 16)


def random_layout(chance):
    lanes, warps = 2 ** chance.randint(0, 5), 2 ** chance.randint(0, 2)
    sizes = (chance.choice([1, 2]), chance.choice([1, 2, 4]))
    return wb.layout(
        Blocked(sizes, (lanes, 32 // lanes), (warps, 4 // warps), chance.choice([(0, 1), (1, 0)])), SHAPE
    )


def apply(bits_by_dimension, element):
    chosen = (
        bit
        for bits, index in zip(bits_by_dimension, element, strict=True)
        for at, bit in enumerate(bits)
        if index >> at & 1
    )
    return reduce(xor, chosen, 0)


@pytest.mark.parametrize("seed", range(60))
def test_a_conversion_says_which_elements_leave_their_thread_and_their_warp(seed):
    chance = random.Random(seed)
    source, destination = random_layout(chance), random_layout(chance)
    picture = conversion_picture(source.convert_to(destination, "f32"))
    for element in product(*map(range, SHAPE)):
        for test, who in zip(picture["leaves"], (lambda o: (o.warp, o.lane), lambda o: o.warp), strict=True):
            stays = set(map(who, destination.owners(element))) <= set(map(who, source.owners(element)))
            assert stays == (test is not None and apply(test, element) == 0)
        assert source.owner(apply(picture["layouts"][0]["owners"], element)) in source.owners(element)


def test_a_large_layout_is_a_small_scene():
    blocked = Blocked((1, 4), (8, 4), (2, 2), (1, 0))
    assert len(wb.layout(blocked, (1024, 1024)).show().scene) < 2000


def test_editing_a_field_of_a_nested_encoding():
    parent = (
        "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 8]}>"
    )
    layouts = Layouts("cuda:80")
    shown = layouts.layout(f"tensor<64x64xf16, #ttg.dot_op<{{opIdx = 0, parent = {parent}, kWidth = 2}}>>")
    fields = ["[2, 2]" if name == "warpsPerCTA" else value for name, value in shown["fields"]]
    edited = layouts.edit_layout(shown["text"], "f16", "32x64", fields)
    assert edited["text"] == shown["text"].replace("[4, 1]", "[2, 2]")
    assert edited["shape"] == (32, 64)


def test_a_layout_too_large_to_draw_says_so():
    with pytest.raises(wb.Error, match="too large to draw"):
        wb.layout(Blocked((1, 1), (1, 32), (4, 1), (1, 0)), (2**16, 2**16)).show()
