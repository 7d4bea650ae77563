"""What the lanes of a warp do together, and the barriers between warps."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.emulator import exchanges
from workbench.emulator.machine.state import Wait
from workbench.emulator.ptx.execution import Batch, Execution, Pending
from workbench.emulator.ptx.forms import Effect, means
from workbench.emulator.ptx.instructions import floats, integers
from workbench.emulator.ptx.instructions.memory import SHARED
from workbench.emulator.ptx.numbers import bits_of
from workbench.emulator.ptx.syntax import Operand, Vector
from workbench.errors import Error
from workbench.passes.lowering.arithmetic.maths.bits import ffs
from workbench.passes.lowering.arithmetic.number import Number, where
from workbench.passes.lowering.code import Reg

_MATRICES = f"sync aligned m8n8 m16n8 m16n16 x[124] trans {SHARED}"


class Exchanges(Batch):
    def __init__(self, x: Execution) -> None:
        super().__init__(x)
        self._started: list[tuple[exchanges.Receiver, list[Pending]]] = []

    def start(self, registers: Sequence[Operand], receiver: exchanges.Receiver) -> None:
        self._started.append((receiver, results := [Pending(self) for _ in registers]))
        for register, result in zip(registers, results, strict=True):
            self.x.write(register, result)

    def finish(self, wanted: Pending | None = None) -> None:
        started, self._started = self._started, []
        received = exchanges.receive(self.x.thread, [receiver for receiver, _ in started]) if started else []
        for (_, results), values in zip(started, received, strict=True):
            for result, value in zip(results, values, strict=True):
                result.reg = value


@means("shfl", "b32", "sync up down bfly idx", Effect.PRIVATE)
def shuffle(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand, members: Operand) -> None:
    """`c` has the last lane of a segment, and above that the bits that number the segments."""
    lane, given, mode = Number(x.b, x.thread.lane), x.integer(b) & 31, x.op.which("up|down|bfly|idx")
    segment, value = x.integer(c).shift_down(8) & 31, x.read(a, 32)
    bound = lane & segment | x.integer(c) & 31 & ~segment
    sources = {"up": lane - given, "down": lane + given, "bfly": lane ^ given}
    source = sources.get(mode, lane & segment | given & ~segment)
    is_valid = source >= bound if mode == "up" else source < bound + 1
    result, predicate = x.members(d, 2) if isinstance(d, Vector) else (d, None)
    x.write(predicate, is_valid)
    if x.thread.known.is_uniform(value):
        x.write(result, value)
    else:
        x.batch(Exchanges).start(
            [result], exchanges.send(x.thread, [value], [where(is_valid, source, lane).reg])
        )


@means("vote", "pred|b32", "sync all any uni ballot", Effect.WAIT)
def vote(x: Execution, d: Operand, a: Operand, members: Operand) -> None:
    voters = x.integer(members, 32)
    votes = Number(x.b, exchanges.ballot(x.thread, x.read(a, 1))) & voters
    outcomes = {
        "all": votes.equals(voters),
        "any": votes.differs(0),
        "uni": votes.equals(voters) | votes.equals(0),
    }
    x.write(d, outcomes.get(x.op.which("all|any|uni|ballot"), votes))


@means("redux", "[bsu]32", "sync add min max and or xor", Effect.PRIVATE)
@means("redux", "f32", "sync min max abs NaN", Effect.PRIVATE)
def reduce_lanes(x: Execution, d: Operand, a: Operand, members: Operand) -> None:
    op, value = x.op, x.integer(a)
    name = op.which("add|min|max|and|or|xor")

    def combine(first: Reg, second: Reg) -> Reg:
        pair = Number(x.b, first), Number(x.b, second)
        if op.type == "f32":
            return bits_of(x, floats.extreme(name, op.has("NaN"), *(each.as_float() for each in pair)), "f32")
        return integers.combined(name, op.is_signed, *pair).reg

    own = abs(value.as_float()).bits() if op.has("abs") else value
    x.batch(Exchanges).start([d], exchanges.fold(x.thread, own.reg, x.read(members, 32), combine))


@means("elect", "", "sync")
def elect(x: Execution, d: Operand, members: Operand) -> None:
    """Any member would do, so long as it is always the same."""
    mask, (number, predicate) = x.integer(members, 32), x.members(d, 2)
    lowest = mask.like(0) if (mask.reg.const or 0) & 1 else ffs(mask) - 1
    x.write(number, lowest)
    x.write(predicate, lowest.equals(Number(x.b, x.thread.lane)))


def matrix_rows(x: Execution) -> tuple[exchanges.MatrixRows, int]:
    shape = x.op.which("m8n8|m16n8|m16n16")
    rows, count = exchanges.MATRIX_ROWS.get((shape, x.op.has("trans"))), int(x.op.which(r"x\d")[1:])
    if not rows or (shape == "m8n8") != (x.op.type == "b16") or rows.rows * count > 32:
        raise Error("has a shape that does not go with its other modifiers")
    return rows, count


@means("ldmatrix", "b16|b8", _MATRICES, Effect.SHARED)
def load_matrices(x: Execution, d: Operand, a: Operand) -> None:
    rows, count = matrix_rows(x)
    registers = x.members(d, count * rows.rows // 8)
    x.batch(Exchanges).start(registers, exchanges.load_matrices(x.thread, x.address(a, 32), count, rows))


@means("stmatrix", "b16|b8", _MATRICES, Effect.SHARED, results=0)
def store_matrices(x: Execution, d: Operand, a: Operand) -> None:
    rows, count = matrix_rows(x)
    address, words = x.address(d, 32), [x.read(each, 32) for each in x.members(a, count)]
    if rows.rows != 8:
        raise Error("has a shape that only ldmatrix has")
    x.batch(Exchanges).start([], exchanges.store_matrices(x.thread, address, words, rows))
    x.batch(Exchanges).finish()


@means("bar.warp.sync", "", "", Effect.WAIT, results=0)
def synchronise_warp(x: Execution, members: Operand) -> None:
    x.thread.wait(Wait.WARP_BARRIER)


@means("bar barrier", "", "cta sync arrive aligned", Effect.WAIT, results=0)
def barrier(x: Execution, number: Operand, threads: Operand = 0) -> None:
    wait = Wait.BARRIER if x.op.which("sync|arrive") == "sync" else Wait.ARRIVAL
    x.thread.meet(wait, x.b.and_(x.read(number, 32), 255), x.b.and_(x.b.lshr(x.read(threads, 32), 5), 0xFFFF))
