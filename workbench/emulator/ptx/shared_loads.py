"""What ptxas does to plain loads from shared memory, which decides how many wavefronts a GPU counts.

It drops a load whose value nothing needs, joins neighbours into a wider load, and lets the warps that have
nothing to store end before their last loads.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, takewhile

from workbench.emulator.ptx.code import Block, Register, Step, registers_in
from workbench.emulator.ptx.forms import Effect
from workbench.emulator.ptx.syntax import Operand, Sum
from workbench.hardware import WIDEST_ACCESS
from workbench.hardware.banks import BANK_BYTES
from workbench.walks import reachable


def is_plain(step: Step) -> bool:
    op = step.opcode
    is_load = op.name == "ld" and op.form.effect == Effect.SHARED
    return is_load and not step.guard and not op.has("volatile", "relaxed", "acquire")


def _is_quiet(step: Step) -> bool:
    return not step.opcode.form.effect or is_plain(step)


def _is_droppable(step: Step) -> bool:
    return _is_quiet(step) or step.opcode.name == "shfl"


def needed_registers(blocks: Sequence[Block], results: Iterable[Register]) -> set[Register]:
    inputs, needed = defaultdict[Register, list[Register]](list), [*results]
    for block in blocks:
        needed += registers_in([block.condition])
        for step in block.steps:
            if not _is_droppable(step):
                needed += step.reads
            for register in step.writes:
                inputs[register] += step.reads
    return set(reachable(needed, inputs.__getitem__))


def base_and_offset(step: Step) -> tuple[Operand, int]:
    at = step.operands[1].at
    return (at.base, at.offset) if isinstance(at, Sum) else (at, 0)


def neighbours(block: Block, needed: set[Register]) -> dict[Step, list[Step]]:
    """For each load that is kept, all that share its base register with no store or wait between."""
    found = {}
    for _, stretch in groupby(block.steps, _is_droppable):
        by_base = defaultdict[Operand, list[Step]](list)
        for step in stretch:
            if is_plain(step) and not needed.isdisjoint(step.writes):
                found[step] = by_base[base_and_offset(step)[0]]
                found[step].append(step)
            for register in step.writes:
                by_base.pop(register, None)
    return found


def joined(step: Step, others: Sequence[Step], alignment: int) -> tuple[int, int]:
    """The offset and the bytes of the load of which it becomes part. The base has at least this alignment."""
    offset, size = base_and_offset(step)[1], step.opcode.access_bytes
    spans = [(base_and_offset(each)[1], each.opcode.access_bytes) for each in others]
    alignment = max(alignment, *(own for at, own in spans if not at % own), 1)
    words = {word for at, own in spans if own >= BANK_BYTES for word in range(at, at + own, BANK_BYTES)}
    for width in (WIDEST_ACCESS, WIDEST_ACCESS // 2):
        start = offset - offset % width
        if BANK_BYTES <= size <= width <= alignment and words >= set(range(start, start + width, BANK_BYTES)):
            return start, width
    return offset, size


def sunk(block: Block) -> dict[Step, Step]:
    """Of a kernel's last block: the loads that only guarded stores follow, each with the first of those."""
    ending = [*takewhile(lambda step: _is_quiet(step) or step.opcode.name == "st", reversed(block.steps))][
        ::-1
    ]
    stores = [step for step in ending if not _is_quiet(step)]
    if len({step.guard for step in stores}) != 1 or not stores[0].guard:
        return {}
    return dict.fromkeys(filter(is_plain, ending[: ending.index(stores[0])]), stores[0])
