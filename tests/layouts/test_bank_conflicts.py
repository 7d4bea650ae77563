"""Bank conflicts against textbook cases and a count of every word, and the layouts that we suggest."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

import workbench as wb
from tests import oracle
from tests.layouts.asking import type_text
from tests.layouts.sampling import Sampler
from workbench import layouts as L

ROW_MAJOR = L.SwizzledShared(1, 1, 1, (1, 0))


def columns(lanes=32, vector=1, shape=(32, 32)):
    """Each lane reads along a row of its own."""
    return wb.layout(L.Blocked((1, vector), (lanes, 1), (1, 1), (1, 0)), shape)


def one_column():
    return wb.layout(L.Blocked((1, 1), (32, 1), (1, 32), (0, 1)), (32, 32))


def test_the_textbook_transpose():
    conflicts = wb.bank_conflicts(one_column(), ROW_MAJOR, "f32")
    [collision] = conflicts.collisions
    assert (conflicts.ways, collision.bank, collision.lanes) == (32, 0, tuple(range(32)))
    assert collision.addresses == tuple(range(0, 32 * 128, 128))
    assert wb.bank_conflicts(one_column(), "#ttg.padded_shared<[32:+1] {order = [1, 0]}>", "f32").ways == 1
    assert wb.bank_conflicts(one_column(), "#ttg.padded_shared<[32:+2] {order = [1, 0]}>", "f32").ways == 2
    assert wb.bank_conflicts(one_column(), L.SwizzledShared(1, 1, 32, (1, 0)), np.float32).ways == 1


def test_a_128_bit_access_is_served_in_phases():
    rows = wb.layout(L.Blocked((1, 8), (4, 8), (1, 1), (1, 0)), (32, 64))
    conflicts = wb.bank_conflicts(rows, ROW_MAJOR, "f16")
    assert (conflicts.ways, conflicts.vector, len(conflicts.phases), conflicts.collisions) == (1, 8, 4, [])


def test_lanes_that_share_a_word_do_not_conflict():
    halves = wb.layout(L.Blocked((1, 1), (1, 32), (1, 1), (1, 0)), (1, 8))
    assert wb.bank_conflicts(halves, ROW_MAJOR, "f16").ways == 1


def test_different_bytes_of_one_bank_conflict():
    """Lane 16 reads byte 130 while lane 0 reads byte 0. Both are in bank 0, which Triton overlooks."""
    mma = wb.layout(L.NvidiaMma(2, (1, 1), (16, 8)), (32, 16))
    conflicts = wb.bank_conflicts(mma, L.SwizzledShared(1, 4, 8, (1, 0)), "f16")
    assert conflicts.ways == 2
    assert conflicts.collisions[0] == (0, 0, (0, 16), (0, 128))


@pytest.mark.parametrize(
    ("target", "access", "first_phase"),
    [
        ("hip:gfx942", "store", [*range(8)]),
        ("hip:gfx942", "load", [*range(4), *range(20, 24)]),
        ("hip:gfx950", "load", [*range(4), *range(12, 16), *range(20, 28)]),
    ],
)
def test_amd_serves_wide_accesses_in_its_own_groups(target, access, first_phase):
    conflicts = wb.bank_conflicts(columns(64, 8, (64, 128)), ROW_MAJOR, "f16", target, access=access)
    assert [each.lane for each in conflicts.phases[0].accesses] == first_phase
    assert conflicts.ways == len(first_phase)


@pytest.mark.parametrize(
    ("access", "vector", "banks"),
    [("store", 1, 32), ("store", 2, 32), ("store", 4, 32), ("load", 1, 32), ("load", 2, 64), ("load", 4, 64)],
)
def test_on_gfx950_only_wide_loads_have_64_banks(access, vector, banks):
    """The counts are rocRoller's. Rows of 32 words start in one bank of 32, and in two of 64."""
    tensor = wb.layout(L.Blocked((1, vector), (64, 1), (1, 32 // vector), (0, 1)), (64, 32))
    conflicts = wb.bank_conflicts(tensor, ROW_MAJOR, "f32", "hip:gfx950", access=access)
    assert (conflicts.vector, conflicts.banks.count) == (vector, banks)
    assert len(conflicts.phases[0].accesses) == banks // vector
    assert conflicts.ways == 32 // vector


def test_suggestions_for_gfx950_suit_both_numbers_of_banks():
    sampler = Sampler(3, clusters=False)
    for _ in range(15):
        sampler.new_machine(64)
        shape = sampler.shape(2, low=4)
        writer, reader = (wb.layout(sampler.registers(shape), shape) for _ in range(2))
        suggestion = wb.suggest_shared_layout(writer, reader, sampler.choice([16, 32]), target="hip:gfx950")
        assert counted_ways(suggestion.store) == counted_ways(suggestion.loads[0]) == 1
        common = set(writer.linear.masks["register"]) & set(reader.linear.masks["register"]) - {0}
        assert suggestion.loads[0].vector >= min(128 // suggestion.store.bits, 1 << len(common))


def counted_ways(conflicts):
    """The worst phase of any instruction of any warp, from the address of every element."""
    tensor, shared, worst = conflicts.layout, conflicts.shared, 0
    groups = [[access.lane for access in phase.accesses] for phase in conflicts.phases]
    for warp, lanes in itertools.product(range(tensor.sizes["warp"]), groups):
        held = [
            [shared.owners(element)[0].offset for element in tensor.held_by(lane=lane, warp=warp)]
            for lane in lanes
        ]
        for offsets in zip(*held, strict=True):
            banks = defaultdict(set)
            for offset in offsets:
                word = offset * conflicts.bits // 32
                banks[word % conflicts.banks.count].add(word)
            worst = max(worst, *map(len, banks.values()))
    return worst


def test_ways_equal_a_count_of_every_word():
    sampler = Sampler(1, clusters=False)
    for _ in range(150):
        sampler.new_machine()
        shape, order = (sampler.power(2, 5), sampler.power(2, 5)), sampler.order(2)
        pads = {sampler.power(2, 7): sampler.power(0, 3) for _ in range(sampler.randint(1, 2))}
        shared = sampler.choice([sampler.swizzled(2), *[L.PaddedShared(tuple(pads.items()), order)] * 2])
        tensor = wb.layout(sampler.registers(shape), shape)
        target = sampler.choice(["gfx942", "gfx950"] if sampler.lanes == 64 else ["cuda:90", "gfx1100"])
        conflicts = wb.bank_conflicts(tensor, shared, sampler.choice([8, 16, 32, 64]), target)
        assert conflicts.ways == counted_ways(conflicts), (tensor, shared)
        for access in (access for phase in conflicts.phases for access in phase.accesses):
            assert access.address == conflicts.shared.owners(access.element)[0].offset * conflicts.bits // 8
            assert access.address % conflicts.access_bytes == 0


def test_a_matmul_operand_gets_a_swizzle_without_conflicts():
    writer = wb.layout(L.Blocked((1, 8), (4, 8), (4, 1), (1, 0)), (128, 64))
    reader = L.DotOperand(0, L.NvidiaMma(2, (2, 2), (16, 8)), 8)
    assert wb.bank_conflicts(writer.beside(reader), ROW_MAJOR, "f16").ways > 1
    suggestion = wb.suggest_shared_layout(writer, reader, "f16")
    assert suggestion.text.startswith("#ttg.swizzled_shared")
    assert (suggestion.ways, suggestion.store.vector, suggestion.loads[0].vector) == (1, 8, 8)


@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_suggestions_can_be_pasted_and_beat_other_swizzles(release):
    sampler, modules = Sampler(2, clusters=False), []
    for _ in range(40):
        sampler.new_machine()
        shape, bits = sampler.shape(sampler.randint(1, 3), low=3), sampler.choice([8, 16, 32, 64])
        writer, reader = (wb.layout(sampler.registers(shape), shape) for _ in range(2))

        def ways(shared, writer=writer, reader=reader, bits=bits):
            store = wb.bank_conflicts(writer, shared, bits, access="store")
            return max(store.ways, wb.bank_conflicts(reader, shared, bits).ways)

        suggestion = wb.suggest_shared_layout(writer, reader, bits, release=release)
        assert suggestion.ways == ways(suggestion.text)
        assert all(suggestion.ways <= ways(sampler.swizzled(len(shape))) for _ in range(30))
        assert suggestion.ways == 1 or release == "3.5"
        buffer = type_text(L.parse_encoding(suggestion.text), shape, release, f"i{bits}")
        modules.append(f"%0 = builtin.unrealized_conversion_cast to {buffer}")
    assert all(answer.text for answer in oracle.reprint(modules, release))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wb.bank_conflicts(columns(), ROW_MAJOR), "name the element type"),
        (lambda: wb.bank_conflicts(columns(), ROW_MAJOR, "f17"), "not an element type"),
        (lambda: wb.bank_conflicts(columns(), ROW_MAJOR, "f16", "tpu"), "unknown target 'tpu'"),
        (lambda: wb.bank_conflicts(columns(), columns(), "f16"), "and then a shared layout"),
        (lambda: wb.bank_conflicts(columns(), wb.layout(ROW_MAJOR, (8, 8)), "f16"), "the shapes differ"),
        (lambda: wb.suggest_shared_layout(columns(), [], "f16"), "at least one that reads"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(wb.Error, match=message):
        call()
