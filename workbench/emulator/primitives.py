"""What a thread can do on the emulator. Lowering rules and PTX instructions both come down to these."""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from workbench import codegen
from workbench.emulator import exchanges, linking, tensor_core
from workbench.emulator.coroutine import Coroutine, coroutine
from workbench.emulator.machine import chip_memory, copies, global_memory, global_races, taint
from workbench.emulator.machine.state import Thread, Use, Wait
from workbench.emulator.native import as_array
from workbench.emulator.plan import Plan
from workbench.emulator.printing import printf
from workbench.hardware import Gpu
from workbench.hardware.matrices import MatrixInstruction
from workbench.ir.types import named
from workbench.passes.lowering.arithmetic import floats
from workbench.passes.lowering.arithmetic.number import Number
from workbench.passes.lowering.builder import Builder, signed
from workbench.passes.lowering.code import WIDTHS, Program, Reg
from workbench.passes.lowering.target import (
    Factors,
    Hints,
    Ordering,
    Target,
    Totals,
    bundle,
    bundle_type,
    size_of,
    unbundle,
)
from workbench.passes.plans.registers import register_type
from workbench.signature import Signature

MOST_WARPS = 128


@dataclass
class Printed:
    """A service: one line, from arguments that each have a word."""

    format: str
    arguments: int

    def __call__(self, thread: Thread, data: int) -> str:
        words = map(int, as_array(data, self.arguments, np.uint64))
        return printf(self.format, lambda size: next(words))


class Emulated(Target, ABC):
    """A masked access is sent to a harmless place, which takes less code than a branch."""

    name = "cpu"
    warp_sizes = (32, 64)
    global_space = 0
    thread_type: type[Coroutine]

    def __init__(self, gpu: Gpu, plan: Plan) -> None:
        self.gpu, self.plan, self.has_halves = gpu, plan, linking.has_halves()

    @property
    def threads_per_block(self) -> int:
        return MOST_WARPS * self.gpu.warp_size

    def define_kernel(
        self, program: Program, signature: Signature, body: Callable[[Builder, list[Reg]], None]
    ) -> None:
        b = self.thread_type(program, self.plan, signature, self)
        body(b, [b.get_item("arguments", at, type_) for at, type_ in enumerate(signature.registers)])
        b.close()

    def assembly(self, llvm: str) -> str:
        return codegen.assembly(llvm, linking.for_kernels())

    def thread_id(self, b: Builder) -> Reg:
        return coroutine(b).number

    def program_id(self, b: Builder, axis: int) -> Reg:
        return coroutine(b).get_item("program_ids", axis, "i32")

    def num_programs(self, b: Builder, axis: int) -> Reg:
        return coroutine(b).get_item("grid", axis, "i32")

    # Between threads

    def barrier(self, b: Builder) -> None:
        b = coroutine(b)
        b.meet(Wait.BARRIER, 0, b.signature.num_warps)

    def ballot(self, b: Builder, predicate: Reg) -> Reg:
        return exchanges.ballot(coroutine(b), predicate)

    def shuffle(self, b: Builder, words: Sequence[Reg], lane: Reg) -> list[Reg]:
        b = coroutine(b)
        return exchanges.receive(b, [exchanges.send(b, words, [lane])])[0]

    def shuffle_xor(self, b: Builder, words: Sequence[Reg], lane_mask: int) -> list[Reg]:
        return self.shuffle(b, words, b.xor(coroutine(b).lane, lane_mask))

    def load_matrices(self, b: Builder, address: Reg, count: int, transposed: bool) -> list[Reg]:
        b, rows = coroutine(b), exchanges.MATRIX_ROWS["m8n8", transposed]
        return exchanges.receive(b, [exchanges.load_matrices(b, address, count, rows)])[0]

    def store_matrices(self, b: Builder, address: Reg, words: Sequence[Reg], transposed: bool) -> None:
        b, rows = coroutine(b), exchanges.MATRIX_ROWS["m8n8", transposed]
        exchanges.receive(b, [exchanges.store_matrices(b, address, words, rows)])

    def multiply_tiles(
        self, b: Builder, instruction: MatrixInstruction, lefts: Factors, rights: Factors, totals: Totals
    ) -> Totals:
        return tensor_core.multiply_tiles(coroutine(b), instruction, lefts, rights, totals)

    # Global memory

    def _check_taints(self, b: Coroutine, use: Use, address: Reg, mask: Reg | None, *values: Reg) -> None:
        if self.plan.is_careful:
            with b.aside():
                for value in values or [None]:
                    b.ask(taint.check_access, b.site, use, mask, *map(b.taint_of, (mask, address, value)))

    def load_global(
        self, b: Builder, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> list[Reg]:
        b, fallback = coroutine(b), bundle(b, other)
        self._check_taints(b, Use.READ, address, mask)
        if mask and self.plan.is_careful:
            address = b.select(mask, address, b.word(0))
        read = global_memory.read_volatile if hints.volatile else global_memory.read_global
        with b.under(mask):
            pointer = b.ask(read, address, size_of(other), b.site, mask)
        with b.aside():
            loaded = b.load(pointer, fallback.type, size_of(other), volatile=hints.volatile)
        b.uses.loads[loaded] = b.site
        if hints.volatile:
            # Each lane must have had the first one's value before that loads another.
            b.wait(Wait.LANES)
        return _or_else(b, loaded, other, mask)

    def store_global(
        self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        b, data = coroutine(b), bundle(b, values)
        self._check_taints(b, Use.WRITE, address, mask, data)
        with b.under(mask):
            b.stage(data)
            b.ask(global_memory.write_global, address, size_of(values), b.site, mask)

    def global_pointer(self, b: Builder, address: Reg, size: int, *, write: bool) -> Reg:
        """Only atomics ask for it, and `atomically` has given them the pointer as their address."""
        return address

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
        """`act` is given the pointer. With `expected`, it succeeds only if it gives that."""
        b, flags = coroutine(b), flags_of(ordering) | global_races.WRITES * bool(written)
        self._check_taints(b, Use.WRITE if written else Use.READ, address, None, *written)
        pointer = b.ask(global_memory.begin_atomic, address, size, b.site, flags)
        old = act(pointer)
        succeeded = b.compare("eq", old, expected) if expected else None
        b.ask(global_memory.end_atomic, pointer, size, b.site, flags, succeeded)
        return old

    def atomic_load(self, b: Builder, address: Reg, type_: str, ordering: Ordering) -> Reg:
        act = partial(super().atomic_load, b, type_=type_, ordering=ordering)
        return self.atomically(b, address, WIDTHS[type_] // 8, ordering, [], act)

    def atomic_store(self, b: Builder, address: Reg, value: Reg, ordering: Ordering) -> None:
        act = partial(super().atomic_store, b, value=value, ordering=ordering)
        self.atomically(b, address, size_of([value]), ordering, [value], act)

    def compare_and_swap(
        self, b: Builder, address: Reg, expected: Reg, value: Reg, ordering: Ordering
    ) -> Reg:
        act = partial(super().compare_and_swap, b, expected=expected, value=value, ordering=ordering)
        return self.atomically(b, address, size_of([value]), ordering, [expected, value], act, expected)

    def atomic(self, b: Builder, kind: str, address: Reg, value: Reg, ordering: Ordering) -> Reg:
        """For 16-bit floats LLVM would call a library, and its `fmax` does not order the zeros."""
        if kind in ("fmax", "fmin") or (value.type in ("f16", "bf16") and kind != "xchg"):
            old = self.update(b, address, value, ordering, partial(_combined, coroutine(b), kind, value))
            return b.bitcast(old, value.type)
        act = partial(super().atomic, b, kind, value=value, ordering=ordering)
        return self.atomically(b, address, size_of([value]), ordering, [value], act)

    def update(
        self, b: Builder, address: Reg, value: Reg, ordering: Ordering, change: Callable[[Reg], Reg]
    ) -> Reg:
        """Any atomic: `change` makes the new bits of the old. Gives the old."""

        def act(pointer: Reg) -> Reg:
            def attempt(guess: list[Reg]) -> tuple[Reg, list[Reg]]:
                found = Target.compare_and_swap(self, b, pointer, guess[0], change(guess[0]), ordering)
                return b.compare("ne", found, guess[0]), [found]

            return b.repeat([b.load(pointer, f"i{WIDTHS[value.type]}", 1)], attempt)[0]

        return self.atomically(b, address, size_of([value]), ordering, [value], act)

    # Shared memory

    def shared_pointer(self, b: Builder, address: Reg, size: int, *, write: bool) -> Reg:
        """Only atomics ask for it."""
        b = coroutine(b)
        return b.ask(chip_memory.add_to_shared, address, size, b.site, None)

    def load_shared(
        self, b: Builder, address: Reg, type_: str, count: int, mask: Reg | None = None
    ) -> list[Reg]:
        b, size = coroutine(b), WIDTHS[type_] // 8 * count
        pointer = b.twinned(b.ask(chip_memory.read_shared, address, size, b.site, mask))
        return unbundle(b, b.load(pointer, bundle_type(type_, count), size), type_)

    def store_shared(self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None = None) -> None:
        b = coroutine(b)
        with b.under(mask):
            b.stage(bundle(b, values))
            b.ask(chip_memory.write_shared, address, size_of(values), b.site, mask)

    def add_shared(self, b: Builder, address: Reg, amount: Reg, mask: Reg | None = None) -> None:
        self.update_shared(b, address, amount.type, mask, lambda old: b.add(old, amount))

    def update_shared(
        self, b: Builder, address: Reg, type_: str, mask: Reg | None, change: Callable[[Reg], Reg]
    ) -> Reg:
        """Only one thread of a program runs at a time, so a load and a store are an atomic."""
        b = coroutine(b)
        pointer = b.twinned(b.ask(chip_memory.add_to_shared, address, WIDTHS[type_] // 8, b.site, mask))
        old = b.load(pointer, type_, 1)
        b.store(pointer, change(old), 1)
        return old

    def copy_async(
        self, b: Builder, shared: Reg, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        self.start_copy(coroutine(b), shared, self.load_global(b, address, other, mask, hints))

    def start_copy(self, b: Coroutine, shared: Reg, values: Sequence[Reg]) -> None:
        b.store(b.twinned(b.ask(copies.start_copy, shared, size_of(values), b.site)), bundle(b, values), 1)
        self.plan.copies += 1

    def commit_copies(self, b: Builder) -> None:
        b = coroutine(b)
        b.set(Thread, "groups", b.add(b.get(Thread, "groups"), 1))

    def wait_for_groups(self, b: Builder, pending: int) -> None:
        b = coroutine(b)
        b.ask(copies.wait_for_groups, pending)
        b.wait(Wait.LANES)

    # The rest

    def divide(self, b: Builder, name: str, dividend: Reg, divisor: Reg) -> Reg:
        """A CPU traps where a GPU gives some value: on a zero divisor, and on the least integer over -1."""
        if divisor.const and (name[0] == "u" or signed(divisor.const, divisor.type) != -1):
            return b.binary(name, dividend, divisor)
        traps = b.compare("eq", divisor, 0)
        if name[0] == "s":
            least = b.compare("eq", dividend, 1 << WIDTHS[dividend.type] - 1)
            traps = b.or_(traps, b.and_(least, b.compare("eq", divisor, -1)))
        return b.binary(name, dividend, b.select(traps, b.const(1, divisor.type), divisor))

    def print(self, b: Builder, format_: str, args: Sequence[Reg]) -> None:
        b = coroutine(b)
        b.serve(Printed(format_, len(args)), b.in_workspace(args))

    def fail(self, b: Builder, message: str) -> None:
        coroutine(b).complain(f"fails: {message}")


def emulated(target: Target) -> Emulated:
    assert isinstance(target, Emulated)
    return target


def flags_of(ordering: Ordering) -> int:
    flags = global_memory.ACQUIRES * ordering.acquires | global_memory.RELEASES * ordering.releases
    return flags | global_races.IN_PROGRAM * (ordering.scope == "cta")


def _or_else(b: Builder, loaded: Reg, other: Sequence[Reg], mask: Reg | None) -> list[Reg]:
    """A load that is masked off reads zeros."""
    if mask is not None and any(value.const != 0 for value in other):
        loaded = b.select(mask, loaded, bundle(b, other))
    return unbundle(b, loaded, other[0].type)


def _combined(b: Coroutine, kind: str, value: Reg, old: Reg) -> Reg:
    element = named(value.type)
    wide, stored = floats.working_type(element), register_type(element)
    x, y = (
        Number(b, each)
        for each in floats.convert(
            b.context, [b.bitcast(old, stored), b.bitcast(value, stored)], element, wide
        )
    )
    result = x + y if kind == "fadd" else x.max(y) if kind == "fmax" else x.min(y)
    return b.bitcast(floats.convert(b.context, [result.reg], wide, element)[0], old.type)
