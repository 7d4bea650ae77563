"""`wgmma`. The steps that add to one accumulator share one meeting of their warp group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workbench.emulator.machine import operands, wgmma
from workbench.emulator.machine.barriers import FIRST_GROUP
from workbench.emulator.machine.products import Format
from workbench.emulator.machine.state import GROUP_WARPS, Wait
from workbench.emulator.ptx.execution import Batch, Execution, Pending, Value
from workbench.emulator.ptx.forms import Effect, Opcode, means, width_of
from workbench.emulator.ptx.instructions.warps import Exchanges
from workbench.emulator.ptx.syntax import Operand, Vector
from workbench.errors import Error
from workbench.ir.types import F16, F32
from workbench.passes.lowering.arithmetic.floats import convert
from workbench.passes.lowering.code import Reg

_SHAPE = r"m64n\d{1,3}k\d{1,2}"


class _Step(NamedTuple):
    """Each factor has its site and its format. The left is a descriptor, or a lane's four words."""

    left: tuple[int, Reg | Sequence[Reg], Format]
    right: tuple[int, Reg, Format]
    keeps: Reg
    flags: int


class GroupProducts(Batch):
    def __init__(self, x: Execution) -> None:
        super().__init__(x)
        self._steps: list[_Step] = []
        self._total: Sequence[Reg] = ()
        self._results: list[Pending] = []
        self._type = ""

    def start(self, op: Opcode, step: _Step, total: Sequence[Value]) -> Sequence[Pending]:
        """Nothing may read an accumulator between its steps, so they share their results."""
        if not self._steps or total != self._results or op.types[0] != self._type:
            self.finish()
            self._total, self._type = [*map(self.x.force, total)], op.types[0]
            self._results = [Pending(self) for _ in total]
        self._steps.append(step)
        return self._results

    def finish(self, wanted: Pending | None = None) -> None:
        steps, self._steps = self._steps, []
        if not steps:
            return
        x, b, is_f16 = self.x, self.x.thread, self._type == "f16"
        x.batch(Exchanges).finish()
        total = convert(x, b.words(self._total, "f16"), F16, F32) if is_f16 else self._total
        columns = 2 * len(total)
        pitch = 4 * operands.padded(columns)
        start = b.post(wgmma.WARP_ROWS * pitch)
        offsets = [
            start + (at >> 1 & 1) * 8 * pitch + (at >> 2) * 32 + (at & 1) * 4 for at in range(len(total))
        ]
        if steps[0].keeps.const != 0:
            self._put(pitch, 8, offsets, total)
        lefts = [self._place_left(step.left[1]) for step in steps]
        b.meet(Wait.MEETING, b.add(b.lshr(b.number, 7), FIRST_GROUP), GROUP_WARPS)
        b.workspace(operands.WORKSPACE_BYTES)
        with b.when(b.compare("ne", b.ask_number(wgmma.must_serve), 0)):
            for ((site, _, format_), right, keeps, flags), left in zip(steps, lefts, strict=True):
                b.ask(wgmma.multiply, site, left, format_, *right, start, columns, keeps, flags)
        own = self._own(b.inbox(), pitch, 8)
        sums = [b.load(b.beyond(own, offset), "f32" if is_f16 else "i32", 4) for offset in offsets]
        for result, word in zip(
            self._results, b.words(convert(x, sums, F32, F16)) if is_f16 else sums, strict=True
        ):
            result.reg = word

    def _own(self, mailbox: Reg, pitch: int, step: int) -> Reg:
        """Each quad has a row, in which its lanes are `step` bytes apart."""
        b = self.x.thread
        return b.advance(mailbox, b.add(b.mul(b.lshr(b.lane, 2), pitch), b.mul(b.and_(b.lane, 3), step)))

    def _put(self, pitch: int, step: int, offsets: Sequence[int], values: Sequence[Reg]) -> None:
        b = self.x.thread
        own = self._own(b.outbox(), pitch, step)
        for offset, value in zip(offsets, values, strict=True):
            b.store(b.beyond(own, offset), value, 4)

    def _place_left(self, left: Reg | Sequence[Reg]) -> Reg | int:
        if isinstance(left, Reg):
            return left
        pitch = operands.DEPTH_BYTES
        start = self.x.thread.post(wgmma.WARP_ROWS * pitch)
        self._put(pitch, 4, [start + (at & 1) * 8 * pitch + (at >> 1) * 16 for at in range(4)], left)
        return start


@means(
    "wgmma.mma_async",
    "(f16|f32) (f16 f16|e(4m3|5m2) e(4m3|5m2))|f32 (bf16 bf16|tf32 tf32)|s32 [su]8 [su]8",
    f"sync aligned satfinite {_SHAPE}",
    Effect.SHARED,
    updates=True,
)
def multiply(x: Execution, d: Operand, a: Operand, b: Operand, keeps: Operand, *settings: Operand) -> None:
    """The settings are the signs of float factors; then, for 16 bits, whether they are transposed."""
    op, thread, in_registers = x.op, x.thread, isinstance(a, Vector)
    columns, depth = map(int, op.which(_SHAPE).removeprefix("m64n").split("k"))
    if depth * op.width != 8 * operands.DEPTH_BYTES or columns % 8 or not 0 < columns <= operands.MOST_LINES:
        raise Error("has a shape that its types do not have")
    thread.check_descriptors_reach()
    signs = 0 if op.types[0] == "s32" else 2
    transposes = [wgmma.LEFT_TRANSPOSED, wgmma.RIGHT_TRANSPOSED][in_registers:] if op.width == 16 else []
    if len(settings) != signs + len(transposes):
        raise Error(f"takes {4 + signs + len(transposes)} operands, not {4 + len(settings)}")
    flags = wgmma.LEFT_IN_REGISTERS * in_registers | wgmma.SATURATES * op.has("satfinite")
    flags |= wgmma.NEGATED * (len({x.constant(each, (1, 2**32 - 1)) for each in settings[:signs]}) == 2)
    flags |= sum(
        flag * x.constant(each, (0, 1)) for flag, each in zip(transposes, settings[signs:], strict=True)
    )
    left = [x.read(each, 32) for each in x.members(a, 4)] if in_registers else x.read(a, 64)
    step = _Step(
        (thread.locate("a"), left, Format[op.types[1].upper()]),
        (thread.locate("b"), x.read(b, 64), Format[op.types[2].upper()]),
        x.read(keeps, 1),
        flags,
    )
    registers = x.members(d, columns * width_of(op.types[0]) // 64)
    results = x.batch(GroupProducts).start(op, step, [x.lazily(each, 32) for each in registers])
    for register, result in zip(registers, results, strict=True):
        x.write(register, result)


@means("wgmma.fence", "", "sync aligned", results=0)
def fence(x: Execution) -> None:
    """It orders accesses to registers, which are always in order here."""


@means("wgmma.commit_group", "", "sync aligned", Effect.SIGNAL, results=0)
def commit(x: Execution) -> None:
    with x.thread.first_lane():
        x.thread.ask(wgmma.commit)


@means("wgmma.wait_group", "", "sync aligned", Effect.SIGNAL, results=0)
def wait(x: Execution, pending: Operand) -> None:
    x.thread.ask(wgmma.wait, x.constant(pending))
