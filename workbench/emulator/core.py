"""The memory of one core's machine."""

from __future__ import annotations

import ctypes
import mmap
import struct
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from workbench.emulator.arrays import footprint
from workbench.emulator.formats import byte_formats
from workbench.emulator.machine import barriers, clocks, races, state
from workbench.emulator.machine.state import LOCAL_TAG, TAG_SHIFT, TAGS, Machine
from workbench.emulator.native import WORD, as_array, fields_of, size_of
from workbench.emulator.plan import Plan, round_up
from workbench.runtime.binding import Array
from workbench.signature import Signature

ALIGNMENT = 128
#: The tag 0 is that of no array. The launch's own arrays come before those of the arguments.
SCRATCH_TAG, MAPS_TAG, VARIABLES_TAG, FIRST_TAG = 1, 2, 3, 4
_COPY_ROUNDS_IN_FLIGHT = 16
_WORD_OF = {name: offset // WORD for name, (offset, _) in fields_of(Machine).items()}
_REGION = struct.Struct(f"{len(fields_of(state.Region))}Q")


class Reachable(NamedTuple):
    """An array that the kernel may access, what an error calls it, and whether its accesses are watched."""

    name: str
    array: Array
    watched: bool = False


def has_tag(number: int) -> bool:
    """Past the last tag, an array is found by its address alone."""
    return 0 < number < LOCAL_TAG


def tagged(address: int, tag: int) -> int:
    return address | tag << TAG_SHIFT if has_tag(tag) else address


def tensor_memory_start(shared_bytes: int) -> int:
    return round_up(shared_bytes, ALIGNMENT)


def chip_bytes(signature: Signature, plan: Plan) -> int:
    columns = state.TENSOR_COLUMNS * plan.has_tensor_memory
    return tensor_memory_start(signature.shared_bytes) + columns * state.TENSOR_COLUMN_BYTES


class Core:
    """Owns all that its `machine` points to. `size` is about how much memory that takes.

    It serves one launch after another, each with at most `capacity` arrays.
    """

    def __init__(self, signature: Signature, plan: Plan, arrays: int, checks: bool) -> None:
        self.capacity, self.checks = max(TAGS - 1, arrays), checks
        self.arrays: Sequence[Reachable] = ()
        self._memory: list[np.ndarray] = []
        self._steps: list[np.ndarray] = []
        threads, chip = signature.threads, chip_bytes(signature, plan)
        warps, mbarriers = signature.num_warps, state.MOST_MBARRIERS * plan.has_mbarriers
        actors, lines = state.ENGINES * warps + mbarriers, chip // races.LINE | 1
        capacity = 1 << (_COPY_ROUNDS_IN_FLIGHT * plan.copies).bit_length()
        frame_bytes, mailbox = (round_up(size, ALIGNMENT // 2) for size in (plan.frame_bytes, plan.mailbox))
        # A careful build keeps a twin of each of these bytes.
        cleared = {
            "machine": size_of(Machine),
            "grid": 3 * WORD,
            "arguments": len(signature.registers) * WORD,
            "program_ids": 3 * WORD,
            "warps": warps * size_of(state.Warp),
            "threads": threads * size_of(state.Thread),
            "regions": (1 + self.capacity) * size_of(state.Region),
            "notes": plan.notes,
            "mbarriers": (mbarriers + 1) * size_of(state.Mbarrier),
            "shared": chip + WORD,
            "barriers": barriers.count_for(warps) * size_of(state.Barrier),
            "mailboxes": 2 * warps * mailbox,
            "locals": threads * plan.local_bytes,
            "workspace": plan.workspace,
            "times": actors * WORD,
            "sources": len(state.Taint) * state.SOURCES * size_of(state.Source),
            **dict.fromkeys(("zeros", "sink", "staged", "rivals"), ALIGNMENT),
        }
        # The machine writes these before it reads them.
        uncleared = {
            "frames": threads * frame_bytes,
            "events": warps * state.EVENTS_KEPT * size_of(state.Event),
            "in_flight": chip + 2 * WORD,
            "clocks": (clocks.FIRST_WARP_CLOCK + warps + 2 * mbarriers) * (actors + 1) * WORD,
            "copies": threads * capacity * size_of(state.Copy),
            "flights": (state.MOST_FLIGHTS + 1) * size_of(state.Flight) * plan.has_mbarriers,
            "cells": races.LINE * lines * size_of(state.Cell) * checks,
        }
        fields, twin = self._lay_out(cleared, np.zeros, copies=1 + plan.is_careful)
        self.machine = Machine(fields.pop("machine"))
        self._cleared = (ctypes.c_uint64 * (twin * (1 + plan.is_careful) // WORD)).from_address(
            self.machine.address
        )
        self.size = sum(cleared.values()) + sum(uncleared.values())
        self.set(**fields, **self._lay_out(uncleared, np.empty)[0])
        self.set(
            checks=checks,
            sites_are_instructions=plan.sites_are_instructions,
            twin=twin * plan.is_careful,
            warp_size=signature.warp_size,
            warp_count=warps,
            mailbox_bytes=mailbox,
            local_bytes=plan.local_bytes,
            frame_bytes=frame_bytes,
            shared_bytes=signature.shared_bytes,
            chip_bytes=chip,
            copy_capacity=capacity,
            actors=actors,
            lines=lines,
            constants=self.words([constant.ctypes.data for constant in plan.constants]),
            byte_formats=byte_formats().ctypes.data,
        )
        self.machine.buffers, self.machine.tags, self.machine.idle_warps = (
            state.Words(row.ctypes.data) for row in plan.site_table
        )
        if checks and chip:
            # Few of these are ever touched, and a mapping takes no memory for the rest.
            reads = mmap.mmap(-1, races.slots_in(self.machine) * races.LINE * lines * WORD, mmap.MAP_PRIVATE)
            self.set(reads=self._keep(np.frombuffer(reads, np.uint8)))
        self._fresh = ctypes.string_at(self.machine.address, size_of(Machine))
        self._is_used = False

    def load(self, grid: Sequence[int], words: Sequence[int], arrays: Sequence[Reachable]) -> None:
        """Forget the last launch, and take these."""
        start, own = self.machine.address, self._cleared
        if self._is_used:
            ctypes.memset(start, 0, len(own) * WORD)
            ctypes.memmove(start, self._fresh, len(self._fresh))
        self._is_used, self.arrays = True, arrays
        struct.pack_into("3Q", own, own[_WORD_OF["grid"]] - start, *grid)
        struct.pack_into(f"{len(words)}Q", own, own[_WORD_OF["arguments"]] - start, *words)
        self._describe_arrays()

    def get(self, field: str) -> int:
        """Of the machine, several times as quickly as it gives one itself."""
        return self._cleared[_WORD_OF[field]]

    def set(self, **fields: int) -> None:
        for name, value in fields.items():
            self._cleared[_WORD_OF[name]] = value

    def words(self, numbers: Sequence[int]) -> int:
        return self._keep(np.array(numbers, np.uint64))

    def fingerprint(self) -> int:
        """Of all that its program holds, in registers and on the chip."""
        machine = self.machine
        frames = as_array(
            machine.frames, machine.warp_count * machine.warp_size * machine.frame_bytes, np.uint8
        )
        return hash(
            (frames.tobytes(), as_array(machine.shared.address, machine.chip_bytes, np.uint8).tobytes())
        )

    def _keep(self, array: np.ndarray) -> int:
        self._memory.append(array)
        return array.ctypes.data

    def _lay_out(
        self, sizes: dict[str, int], make: Callable[..., np.ndarray], copies: int = 1
    ) -> tuple[dict[str, int], int]:
        """The address of each part of one block of memory, and the block's size."""
        *offsets, total = accumulate((round_up(size + 1, ALIGNMENT) for size in sizes.values()), initial=0)
        start = round_up(self._keep(make(copies * total + ALIGNMENT, np.uint8)), ALIGNMENT)
        return {name: start + offset for name, offset in zip(sizes, offsets, strict=True)}, total

    def _describe_arrays(self) -> None:
        own, self._steps = self._cleared, []
        own[_WORD_OF["region_count"]], first = (
            1 + len(self.arrays),
            self.get("regions") - self.machine.address,
        )
        for tag, (_, array, watched) in enumerate(self.arrays, SCRATCH_TAG):
            if 0 in array.shape:
                continue
            start, run, steps, _ = footprint(array)
            address = 0
            if steps:
                self._steps.append(np.array(steps, np.uint64))
                address = self._steps[-1].ctypes.data
            # In the order of a region's fields.
            lengths = run, run * array.writable, not array.writable
            fields = tagged(start, tag), *lengths, len(steps), address, run, watched
            _REGION.pack_into(own, first + tag * _REGION.size, *fields)
