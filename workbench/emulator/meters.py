"""Puts meters into the counting build of a kernel. `machine/counters` is what they do when it runs."""

from __future__ import annotations

from collections.abc import Hashable

from workbench.emulator.coroutine import Coroutine
from workbench.emulator.machine import counters
from workbench.emulator.machine.counters import Kind, meter_bytes
from workbench.emulator.plan import Mark, MeterSetting, append
from workbench.hardware.banks import BANK_BYTES
from workbench.layouts.gf2 import combine
from workbench.passes.lowering.code import Reg

#: What a mark can count. A multiply-add is weighted by its factors' bits, as a tensor core's time is.
RUNS, INSTRUCTIONS, BARRIERS, SHUFFLES = "runs", "instructions", "barriers", "shuffles"
MATRIX_INSTRUCTIONS, MULTIPLY_ADD_BITS = "matrix_instructions", "multiply_add_bits"
#: The wavefronts in which a tensor core reads its factors.
OPERAND_WAVEFRONTS = "operand_wavefronts"


def new_meter(b: Coroutine, kind: Kind, size: int = 0, group: Hashable = 0) -> int:
    """Its number in the plan. The meters of one `group` are the instructions that one op has become."""
    gpu, is_load = b.context.target.gpu, kind == Kind.SHARED_LOAD
    banks = gpu.banks.serving(size, is_load)
    steps = banks.phase_steps(b.signature.warp_size, size, is_load)
    phase = sum(1 << combine(steps, choice) for choice in range(1 << len(steps)))
    joins_pairs = is_load and size > BANK_BYTES and not gpu.is_amd
    offset, site = b.reserve_notes(meter_bytes(kind)), b.plan.sites[b.site]
    return append(
        b.plan.meters, MeterSetting(site, group, offset, kind, size, phase, banks.count, joins_pairs)
    )


def kind_of_sum(amount: Reg) -> Kind:
    """NVIDIA adds 1 in shared memory by counting the lanes at each address, which then need no turns."""
    return Kind.SHARED_STORE if amount.const == 1 else Kind.SHARED_ATOMIC


def access(b: Coroutine, kind: Kind, address: Reg, size: int, mask: Reg | None, group: Hashable) -> None:
    b.ask(counters.access, b.plan.meters[new_meter(b, kind, size, group)].offset, address, mask)


def async_copy(
    b: Coroutine, address: Reg, target: Reg, size: int, reads: Reg | None, mask: Reg | None, group: Hashable
) -> None:
    offset = b.plan.meters[new_meter(b, Kind.ASYNC_COPY, size, group)].offset
    b.ask(counters.async_copy, offset, address, target, reads, mask)


def bulk_copy(b: Coroutine, address: Reg | int, size: Reg | int, mask: Reg | None) -> None:
    b.ask(counters.bulk_copy, b.plan.meters[new_meter(b, Kind.BULK_COPY)].offset, address, size, mask)


def tally(b: Coroutine, mask: Reg | None = None, amount: Reg | int = 1) -> int:
    """A meter that adds up the amount for each warp that comes here with a lane whose mask holds."""
    number = new_meter(b, Kind.TALLY)
    b.ask(counters.tally, b.plan.meters[number].offset, amount, mask)
    return number


def mark(b: Coroutine, meter: int, counter: str, times: int = 1) -> None:
    """Let the code in hand count so many times what a tally does, which costs nothing at run time."""
    b.plan.marks.append(Mark(b.plan.sites[b.site], meter, counter, times))
