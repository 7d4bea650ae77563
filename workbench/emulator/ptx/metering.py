"""Which meter each PTX instruction gets in a counting build."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property

from workbench.emulator import meters
from workbench.emulator.machine.counters import Kind
from workbench.emulator.machine.state import GROUP_WARPS, Wait
from workbench.emulator.machine.tcgen05 import COLUMNS_SHIFT, ROWS_SHIFT
from workbench.emulator.ptx import shared_loads
from workbench.emulator.ptx.code import Block, Register, Step, instruction_error
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import Effect, width_of
from workbench.emulator.ptx.instructions.memory import bytes_to_copy, places
from workbench.emulator.ptx.instructions.warps import matrix_rows
from workbench.emulator.ptx.syntax import Vector
from workbench.errors import Error
from workbench.hardware import WIDEST_ACCESS
from workbench.hardware.gpus import LINE_BYTES
from workbench.passes.lowering.code import Reg

_ATOMICS = {"global": Kind.GLOBAL_ATOMIC, "shared": Kind.SHARED_ATOMIC}
#: The position of the address among the operands, and the kind of access in each space.
_ACCESSES = {
    "ld": (1, {"global": Kind.GLOBAL_LOAD, "shared": Kind.SHARED_LOAD}),
    "st": (0, {"global": Kind.GLOBAL_STORE, "shared": Kind.SHARED_STORE}),
    "atom": (1, _ATOMICS),
    "red": (0, _ATOMICS),
}
_EVENTS = {
    **dict.fromkeys(("bar", "barrier"), meters.BARRIERS),
    **dict.fromkeys(("mma", "wgmma.mma_async", "tcgen05.mma"), meters.MATRIX_INSTRUCTIONS),
    "shfl": meters.SHUFFLES,
}
_BULK_COPIES = ("cp.async.bulk", "cp.async.bulk.tensor", "cp.reduce.async.bulk.tensor")
#: Every `tcgen05.mma` goes this many bits deep.
_DEPTH_BITS = 256


def run_metered(x: Execution, block: Block, is_entry: bool, is_last: bool, needed: set[Register]) -> None:
    """Emit the steps of a block, each with its meter. Of inline assembly, arithmetic is not counted."""
    if block.steps and not is_entry:
        # Lanes that have parted meet here, as a GPU's do, and none goes round a loop alone.
        x.instruction = block.steps[0].instruction
        x.thread.wait(Wait.LANES)
    metered = _MeteredBlock(x, block, is_last, needed)
    for step in block.steps:
        metered.run(step)


class _MeteredBlock:
    def __init__(self, x: Execution, block: Block, is_last: bool, needed: set[Register]) -> None:
        self.x, self.b, self._group = x, x.thread, len(x.thread.plan.meters)
        self._is_inline = x.thread.plan.tags_pointers
        self._neighbours = shared_loads.neighbours(block, needed)
        self._sunk = shared_loads.sunk(block) if is_last and not self._is_inline else {}
        #: The joined loads that have their meters, and by a store's step those that wait for its guard.
        self._joined: set[tuple[Step, int]] = set()
        self._waiting = defaultdict[Step, list[tuple[Step, Reg, int]]](list)

    @cached_property
    def _passes(self) -> int:
        return meters.tally(self.b)

    def run(self, step: Step) -> None:
        x, name = self.x, step.opcode.name
        x.step, x.op, x.instruction = step, step.opcode, step.instruction
        if not self._is_inline:
            meters.mark(self.b, self._passes, meters.INSTRUCTIONS)
        if not step.opcode.form.effect:
            x.run(step)
            return
        try:
            mask = x.mask = self.b.all_of(x.read(step.guard, 1)) if step.guard else None
            for load, at, size in self._waiting.pop(step, ()):
                x.instruction = load.instruction
                meters.access(self.b, Kind.SHARED_LOAD, at, size, mask, self._group)
                x.instruction = step.instruction
            if shared_loads.is_plain(step):
                self._load_as_assembled(step)
            elif name in _ACCESSES:
                self._access(step)
            elif name in ("ldmatrix", "stmatrix"):
                self._matrices(step)
            elif name == "cp.async":
                self._copy(step)
            elif name in _EVENTS:
                self._event(step)
        except Error as error:
            raise instruction_error(step.instruction, error.cause) from None
        x.run(step)
        if name == "cp.async.bulk":
            address = x.address(step.operands[0 if x.op.has("bulk_group") else 1])
            meters.bulk_copy(self.b, address, x.read(step.operands[2], 32), mask)
        elif name in _BULK_COPIES:
            meters.bulk_copy(self.b, 0, 0, mask)

    def _load_as_assembled(self, step: Step) -> None:
        if not (others := self._neighbours.get(step)):
            return
        base = self.x.read(shared_loads.base_and_offset(step)[0], 32)
        offset, size = shared_loads.joined(step, others, base.may & -base.may or WIDEST_ACCESS)
        if (others[0], offset) in self._joined:
            return
        self._joined.add((others[0], offset))
        if step in self._sunk:
            self._waiting[self._sunk[step]].append((step, self.b.add(base, offset), size))
        else:
            meters.access(self.b, Kind.SHARED_LOAD, self.b.add(base, offset), size, None, self._group)

    def _access(self, step: Step) -> None:
        op, (position, kinds) = step.opcode, _ACCESSES[step.opcode.name]
        size = op.access_bytes
        if (
            kinds is _ATOMICS
            and op.has("add")
            and op.type in ("u32", "s32")
            and op.form.effect == Effect.SHARED
        ):
            kinds = {"shared": meters.kind_of_sum(self.x.read(step.operands[position + 1], 32))}
        for space, address, mask in (
            () if op.has("const") else places(self.x, step.operands[position], Effect.NONE)
        ):
            if space in kinds:
                meters.access(self.b, kinds[space], address, size, mask, self._group)

    def _matrices(self, step: Step) -> None:
        (rows, count), b = matrix_rows(self.x), self.b
        address = self.x.address(step.operands[step.opcode.name == "ldmatrix"], 32)
        mask = b.all_of(self.x.mask, rows.gives_address(b, count))
        meters.access(b, Kind.MATRIX_ROWS, address, WIDEST_ACCESS, mask, self._group)

    def _copy(self, step: Step) -> None:
        x, (target, source, size, *rest) = self.x, step.operands
        count = x.constant(size)
        reads = self.b.compare("ne", bytes_to_copy(x, count, rest), 0)
        meters.async_copy(self.b, x.address(source), x.address(target, 32), count, reads, x.mask, self._group)

    def _event(self, step: Step) -> None:
        x, b, op = self.x, self.b, step.opcode
        meter = meters.tally(b, x.mask) if x.mask else self._passes
        meters.mark(b, meter, _EVENTS[op.name])
        if op.name == "tcgen05.mma":
            fields = x.integer(step.operands[3], 32)
            area = (
                (fields.shift_down(ROWS_SHIFT) & 31) * (fields.shift_down(COLUMNS_SHIFT) & 63) * (16 * 8)
            ).reg
            meters.mark(b, meters.tally(b, x.mask, area), meters.MULTIPLY_ADD_BITS, _DEPTH_BITS)
        elif _EVENTS[op.name] == meters.MATRIX_INSTRUCTIONS:
            m, n, k = map(int, re.findall(r"\d+", op.which(r"m\d+n\d+k\d+")))
            bits = 8 if op.has("kind::f8f6f4", "kind::mxf8f6f4") else width_of(op.types[1])
            warps = 1 if op.name == "mma" else GROUP_WARPS
            meters.mark(b, meter, meters.MULTIPLY_ADD_BITS, m * n * k * bits // warps)
            if op.name != "mma":
                lines = n if isinstance(step.operands[1], Vector) else m + n
                meters.mark(
                    b, meter, meters.OPERAND_WAVEFRONTS, -(-lines * k * bits // (8 * LINE_BYTES * warps))
                )
