"""Which meters a lowered module gets in a counting build. Its inline PTX gets those of any PTX."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from workbench.emulator import exchanges, meters
from workbench.emulator.machine.counters import Kind
from workbench.emulator.machine.state import Wait
from workbench.emulator.primitives import Emulated
from workbench.hardware import WIDEST_ACCESS
from workbench.hardware.matrices import MatrixInstruction
from workbench.ir.graph import Op
from workbench.ir.types import bit_width, named
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.target import Factors, Hints, Ordering, Totals, size_of
from workbench.targets.cpu.thread import LoweredThread, lowered_thread


class MeteredThread(LoweredThread):
    #: Whether the primitive in hand is part of something that has its meter already.
    is_muted = False

    @contextmanager
    def muted(self) -> Iterator[None]:
        before, self.is_muted = self.is_muted, True
        yield
        self.is_muted = before

    def asm(self, *arguments: Any, **options: Any) -> list[Reg]:
        with self.muted():
            return super().asm(*arguments, **options)


def _thread(b: Builder) -> MeteredThread:
    assert isinstance(b, MeteredThread)
    return b


def _access(b: Builder, kind: Kind, address: Reg, size: int, mask: Reg | None = None) -> None:
    if not (b := _thread(b)).is_muted:
        meters.access(b, kind, address, size, mask, b.cx.op.id)


def _event(b: Builder, **times: int) -> None:
    if not (b := _thread(b)).is_muted:
        meter = meters.tally(b)
        for counter, number in times.items():
            meters.mark(b, meter, counter, number)


def _rows(b: Builder, address: Reg, count: int) -> None:
    mask = exchanges.MATRIX_ROWS["m8n8", False].gives_address(_thread(b), count)
    _access(b, Kind.MATRIX_ROWS, address, WIDEST_ACCESS, mask)


class Metered(Emulated):
    """Each primitive that costs something is measured, and then done as ever."""

    _passes = 0

    def meter_op(self, b: Builder, op: Op) -> None:
        """Ops share a tally up to the next that has regions, or that calls a function."""
        if not (b := lowered_thread(b)).is_uniform:
            return
        if not op.previous or op.previous.regions or op.previous.name == "tt.call":
            # No lane may go round a loop alone, or its accesses would be requests of their own.
            b.wait(Wait.LANES)
            self._passes = meters.tally(b)
        meters.mark(b, self._passes, meters.RUNS)

    def barrier(self, b: Builder) -> None:
        _event(b, barriers=1)
        super().barrier(b)

    def shuffle(self, b: Builder, words: Sequence[Reg], lane: Reg) -> list[Reg]:
        _event(b, shuffles=len(words))
        return super().shuffle(b, words, lane)

    def multiply_tiles(
        self, b: Builder, instruction: MatrixInstruction, lefts: Factors, rights: Factors, totals: Totals
    ) -> Totals:
        if instruction.name != "multiply-add":
            count = sum(len(lefts[row]) for row, _ in totals)
            bits = math.prod(map(instruction.size, "mnk")) * bit_width(
                named(instruction.types[0].lstrip("u"))
            )
            _event(b, matrix_instructions=count, multiply_add_bits=count * bits)
        return super().multiply_tiles(b, instruction, lefts, rights, totals)

    def load_matrices(self, b: Builder, address: Reg, count: int, transposed: bool) -> list[Reg]:
        _rows(b, address, count)
        return super().load_matrices(b, address, count, transposed)

    def store_matrices(self, b: Builder, address: Reg, words: Sequence[Reg], transposed: bool) -> None:
        _rows(b, address, len(words))
        super().store_matrices(b, address, words, transposed)

    def load_global(
        self, b: Builder, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> list[Reg]:
        _access(b, Kind.GLOBAL_LOAD, address, size_of(other), mask)
        return super().load_global(b, address, other, mask, hints)

    def store_global(
        self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        _access(b, Kind.GLOBAL_STORE, address, size_of(values), mask)
        super().store_global(b, address, values, mask, hints)

    def atomically(
        self,
        b: Builder,
        address: Reg,
        size: int,
        ordering: Ordering,
        written: Sequence[Reg],
        act: Callable[[Reg], Any],
        expected: Reg | None = None,
    ) -> Any:
        _access(b, Kind.GLOBAL_ATOMIC if written else Kind.GLOBAL_LOAD, address, size)
        return super().atomically(b, address, size, ordering, written, act, expected)

    def copy_async(
        self, b: Builder, shared: Reg, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        b = _thread(b)
        meters.async_copy(b, address, shared, size_of(other), mask, None, b.cx.op.id)
        with b.muted():
            super().copy_async(b, shared, address, other, mask, hints)

    def load_shared(
        self, b: Builder, address: Reg, type_: str, count: int, mask: Reg | None = None
    ) -> list[Reg]:
        _access(b, Kind.SHARED_LOAD, address, WIDTHS[type_] // 8 * count, mask)
        return super().load_shared(b, address, type_, count, mask)

    def store_shared(self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None = None) -> None:
        _access(b, Kind.SHARED_STORE, address, size_of(values), mask)
        super().store_shared(b, address, values, mask)

    def shared_pointer(self, b: Builder, address: Reg, size: int, *, write: bool) -> Reg:
        _access(b, Kind.SHARED_ATOMIC, address, size)
        return super().shared_pointer(b, address, size, write=write)

    def add_shared(self, b: Builder, address: Reg, amount: Reg, mask: Reg | None = None) -> None:
        kind = Kind.SHARED_ATOMIC if self.gpu.is_amd else meters.kind_of_sum(amount)
        _access(b, kind, address, size_of([amount]), mask)
        with _thread(b).muted():
            super().add_shared(b, address, amount, mask)

    def update_shared(
        self, b: Builder, address: Reg, type_: str, mask: Reg | None, change: Callable[[Reg], Reg]
    ) -> Reg:
        _access(b, Kind.SHARED_ATOMIC, address, WIDTHS[type_] // 8, mask)
        return super().update_shared(b, address, type_, mask, change)
