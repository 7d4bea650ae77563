"""The memory of one core's machine, for one launch."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.runtime.signature import Array, Signature
from workbench.targets.cpu.arrays import footprint
from workbench.targets.cpu.machine import races, state
from workbench.targets.cpu.machine.state import TAG_SHIFT, TAGS, Machine
from workbench.targets.cpu.native import WORD, size_of
from workbench.targets.cpu.plan import Plan, round_up

ALIGNMENT = 128
#: The regions that come before those of the arguments: untagged addresses, and the program's global scratch.
SCRATCH_TAG, FIRST_TAG = 1, 2
_COPY_ROUNDS_IN_FLIGHT = 16
_MOST_HISTORY_BYTES = 1 << 30


class Reachable(NamedTuple):
    """An array that the kernel may access, and what an error calls it."""

    name: str
    array: Array


def tagged(address: int, tag: int) -> int:
    """Past the last tag, an array is found by its address alone."""
    return address | tag << TAG_SHIFT if tag < TAGS else address


def tensor_memory_start(shared_bytes: int) -> int:
    return round_up(shared_bytes, ALIGNMENT)


class Core:
    """Owns all that its `machine` points to."""

    def __init__(
        self, signature: Signature, plan: Plan, frame_bytes: int, arrays: Sequence[Reachable]
    ) -> None:
        self._memory: list[np.ndarray] = []
        machine = self.machine = Machine(self.allocate(size_of(Machine)))
        threads, chip = signature.threads, tensor_memory_start(signature.shared_bytes) + plan.tensor_memory
        capacity = 1 << (_COPY_ROUNDS_IN_FLIGHT * plan.copies).bit_length()
        frame_bytes = round_up(frame_bytes, ALIGNMENT // 2)
        self.set(
            warp_size=signature.warp_size,
            warp_count=signature.num_warps,
            default_warps=plan.default_warps,
            frame_bytes=frame_bytes,
            shared_bytes=signature.shared_bytes,
            chip_bytes=chip,
            copy_capacity=capacity,
            constants=self.words([constant.ctypes.data for constant in plan.constants]),
        )
        sizes = {
            "program_ids": 3 * WORD,
            "warps": signature.num_warps * size_of(state.Warp),
            "threads": threads * size_of(state.Thread),
            "notes": plan.notes,
            "mbarriers": (state.MOST_MBARRIERS + 1) * size_of(state.Mbarrier) * plan.has_mbarriers,
            "zeros": ALIGNMENT,
            "sink": ALIGNMENT,
            "outbox": plan.mailbox,
            "inbox": plan.mailbox,
            "workspace": plan.workspace,
        }
        self.set(**{name: self.allocate(size) for name, size in sizes.items()})
        # The machine writes these before it reads them.
        sizes = {
            "frames": threads * frame_bytes,
            "shared": chip + WORD,
            "in_flight": chip + 2 * WORD,
            "copies": threads * capacity * size_of(state.Copy),
            "flights": (state.MOST_FLIGHTS + 1) * size_of(state.Flight) * plan.has_mbarriers,
        }
        self.set(**{name: self.allocate(size, cleared=False) for name, size in sizes.items()})
        scratch = Array(self.allocate(plan.global_scratch), "uint8", 1, (plan.global_scratch,), (1,), True)
        machine.global_scratch = tagged(scratch.address, SCRATCH_TAG)
        self.arrays = [Reachable("the program's global scratch", scratch), *arrays]
        self._describe_arrays()

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self._memory)

    def set(self, **fields: int) -> None:
        for name, value in fields.items():
            setattr(self.machine, name, value)

    def allocate(self, size: int, cleared: bool = True) -> int:
        self._memory.append((np.zeros if cleared else np.empty)(size + 2 * ALIGNMENT, np.uint8))
        return round_up(ctypes.addressof(ctypes.c_char.from_buffer(self._memory[-1].data)), ALIGNMENT)

    def words(self, numbers: Sequence[int]) -> int:
        self._memory.append(np.array(numbers, np.uint64))
        return self._memory[-1].ctypes.data

    def _describe_arrays(self) -> None:
        count = 1 + len(self.arrays)
        self.set(regions=self.allocate(max(TAGS, count) * size_of(state.Region)), region_count=count)
        for tag, (_, array) in enumerate(self.arrays, SCRATCH_TAG):
            region, (start, run, steps, _) = self.machine.regions[tag], footprint(array)
            region.start, region.run, region.read_only = tagged(start, tag), run, not array.writable
            region.readable, region.writable = run, run * array.writable
            if steps:
                region.levels = len(steps)
                region.steps = state.Words(self.words([number for step in steps for number in step]))

    def look_for_races(self, plan: Plan) -> None:
        machine, mbarriers = self.machine, state.MOST_MBARRIERS * plan.has_mbarriers
        actors = state.ENGINES * machine.warp_count + mbarriers
        history = machine.chip_bytes * races.stamps_per_byte(machine) * WORD
        if history > _MOST_HISTORY_BYTES:
            raise MemoryError
        self.set(
            actors=actors,
            buffers=self.words([site.buffer for site in plan.sites]),
            writers=self.allocate(machine.chip_bytes * WORD),
            times=self.words([1] * actors),
            clocks=self.allocate((machine.warp_count + 2 * mbarriers) * actors * WORD),
            history=self.allocate(history),
        )
