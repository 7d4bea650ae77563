"""The CPU as a target: a GPU thread is a coroutine, and each access and wait goes through the machine."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from workbench.ir.graph import Graph, Op
from workbench.ir.types import F32, TensorType, named
from workbench.layouts import Blocked, NvidiaMma
from workbench.passes.lowering import floats
from workbench.passes.lowering.builder import Builder, signed
from workbench.passes.lowering.code import WIDTHS, Program, Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.descriptors import Descriptor
from workbench.passes.lowering.matrix import MatrixInstruction
from workbench.passes.lowering.spread import register_type
from workbench.passes.lowering.target import (
    Factors,
    Hints,
    Ordering,
    Target,
    Totals,
    bundle,
    size_of,
    unbundle,
)
from workbench.runtime.signature import Signature
from workbench.targets import codegen
from workbench.targets.cpu import linking, rules, tensor_core
from workbench.targets.cpu.coroutine import Coroutine, coroutine
from workbench.targets.cpu.launch import Launcher
from workbench.targets.cpu.machine import copies, memory
from workbench.targets.cpu.machine.state import Machine, Thread, Wait
from workbench.targets.cpu.native import as_array
from workbench.targets.cpu.plan import Plan
from workbench.targets.cpu.rules.tensor_maps import opened
from workbench.targets.cuda import instructions as nvidia
from workbench.targets.hip import instructions as amd

_NEWEST_NVIDIA = 120
_MATRIX_ROW_BYTES = 16
_C_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)[hlz]*([a-zA-Z%])")


class Cpu(Target):
    name = "cpu"
    warp_sizes = (32, 64)
    rules = rules.RULES
    loads_matrices = True
    global_space = 0

    def __init__(self, graph: Graph, races: bool = False, strict_division: bool = False) -> None:
        self.layouts_for = graph.target or ("hip:gfx942" if graph.warp_size == 64 else "cuda:80")
        self.loads_matrices = graph.warp_size == 32 and not self.layouts_for.startswith("hip")
        self.has_halves = linking.has_halves()
        self._has_open_loops = bool(graph.ops("scf.while", "cf.cond_br"))
        self.strict_division = strict_division
        self.plan = Plan(races=bool(races))

    def define_kernel(
        self, program: Program, signature: Signature, body: Callable[[Builder, list[Reg]], None]
    ) -> None:
        b = Coroutine(program, self.plan, "kernel")
        body(b, [b.get_item("arguments", at, type_) for at, type_ in enumerate(signature.registers)])
        b.close()

    def enter(self, cx: Lowering) -> None:
        coroutine(cx.b).cx = cx
        self.plan.default_warps = cx.graph.num_warps

    def finish(self, llvm: str, signature: Signature) -> Launcher:
        return Launcher(llvm, signature, self.plan)

    def assembly(self, llvm: str) -> str:
        return codegen.assembly(llvm, linking.for_kernels())

    def thread_id(self, b: Builder) -> Reg:
        return coroutine(b).get(Thread, "id", "i32")

    def program_id(self, b: Builder, axis: int) -> Reg:
        return coroutine(b).get_item("program_ids", axis, "i32")

    def num_programs(self, b: Builder, axis: int) -> Reg:
        return coroutine(b).get_item("grid", axis, "i32")

    def before_repeating(self, b: Builder) -> None:
        coroutine(b).leave_if_halted()

    # Between threads

    def barrier(self, b: Builder) -> None:
        coroutine(b).wait(Wait.BARRIER)

    def ballot(self, b: Builder, predicate: Reg) -> Reg:
        b = coroutine(b)
        vote = b.shl(b.resize(predicate, "i64"), b.resize(b.cx.lane, "i64"))
        b.set(Machine, "votes", b.or_(b.get(Machine, "votes"), vote))
        b.wait(Wait.WARP)
        return b.get(Machine, "ballot", f"i{b.cx.warp_size}")

    def _exchange(self, b: Coroutine, words: Sequence[Reg]) -> Reg:
        """A pointer to the words of all the lanes, lane after lane."""
        size = size_of(words)
        own = b.advance(b.outbox(size * b.cx.warp_size), b.mul(b.cx.lane, size))
        for at, word in enumerate(words):
            b.store(b.beyond(own, 4 * at), word, 4)
        return b.inbox()

    def shuffle(self, b: Builder, words: Sequence[Reg], lane: Reg) -> list[Reg]:
        b = coroutine(b)
        theirs = b.advance(self._exchange(b, words), b.mul(b.and_(lane, b.cx.warp_size - 1), size_of(words)))
        return [b.load(b.beyond(theirs, 4 * at), "i32", 4) for at in range(len(words))]

    def shuffle_xor(self, b: Builder, words: Sequence[Reg], lane_mask: int) -> list[Reg]:
        return self.shuffle(b, words, b.xor(coroutine(b).cx.lane, lane_mask))

    def load_matrices(self, b: Builder, address: Reg, count: int, transposed: bool) -> list[Reg]:
        """Lane 8 x tile + row fetches that row. A lane then takes its word of a row, or of a column."""
        b, row = coroutine(b), _MATRIX_ROW_BYTES
        lane = b.cx.lane
        fetched = b.load(self.shared_pointer(b, address, row, write=False), "vector<4xi32>", row)
        b.store(b.advance(b.outbox(32 * row), b.mul(lane, row)), fetched, row)
        if not transposed:
            own = b.advance(b.inbox(), b.mul(lane, 4))
            return [b.load(b.beyond(own, 8 * row * tile), "i32", 4) for tile in range(count)]
        own = b.advance(b.inbox(), b.add(b.mul(b.and_(lane, 3), 2 * row), b.mul(b.lshr(lane, 2), 2)))
        halves = [
            b.load(b.beyond(own, row * (8 * tile + at)), "i16", 2) for tile in range(count) for at in (0, 1)
        ]
        return b.words(halves)

    def matrix_instructions(self, op: Op) -> Sequence[MatrixInstruction]:
        if isinstance(op.result.type, TensorType) and isinstance(op.result.type.encoding, NvidiaMma):
            return nvidia.instructions_for(op, _NEWEST_NVIDIA)
        if isinstance(op.result.type, TensorType) and isinstance(op.result.type.encoding, Blocked):
            return tensor_core.multiply_adds(op)
        return amd.instructions_for(op)

    def multiply_tiles(
        self, b: Builder, instruction: MatrixInstruction, lefts: Factors, rights: Factors, totals: Totals
    ) -> Totals:
        return tensor_core.multiply_tiles(coroutine(b), instruction, lefts, rights, totals)

    # Memory. A masked access is sent to a harmless place, which takes less code than a branch.

    def _global(self, b: Builder, address: Reg, size: int, mask: Reg | None, write: bool) -> Reg:
        b = coroutine(b)
        return b.ask(
            memory.write_global if write else memory.read_global, b.thread, address, size, b.site, mask
        )

    def global_pointer(self, b: Builder, address: Reg, size: int, *, write: bool) -> Reg:
        self.plan.may_spin |= self._has_open_loops
        return self._global(b, address, size, None, write)

    def load_global(
        self, b: Builder, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> list[Reg]:
        self.plan.may_spin |= hints.volatile and self._has_open_loops
        fallback = bundle(b, other)
        pointer = self._global(b, address, size_of(other), mask, write=False)
        loaded = b.load(pointer, fallback.type, size_of(other), volatile=hints.volatile)
        if mask is not None and any(value.const != 0 for value in other):
            loaded = b.select(mask, loaded, fallback)
        return unbundle(b, loaded, other[0].type)

    def store_global(
        self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        b.store(
            self._global(b, address, size_of(values), mask, write=True), bundle(b, values), size_of(values)
        )

    def atomic(self, b: Builder, kind: str, address: Reg, value: Reg, ordering: Ordering) -> Reg:
        """For 16-bit floats LLVM would call a library, so they get a loop of compare-and-swap."""
        if value.type not in ("f16", "bf16") or kind == "xchg":
            return super().atomic(b, kind, address, value, ordering)
        cx, element = coroutine(b).cx, named(value.type)

        def widened(bits: Reg) -> Reg:
            return floats.convert(cx, [b.bitcast(bits, register_type(element))], element, F32)[0]

        def attempt(guess: list[Reg]) -> tuple[Reg, list[Reg]]:
            pair = widened(guess[0]), widened(value)
            wide = b.binary(kind, *pair) if kind == "fadd" else b.call(f"llvm.{kind[1:]}num.f32", pair, "f32")
            new = b.bitcast(floats.convert(cx, [wide], F32, element)[0], "i16")
            found = self.compare_and_swap(b, address, guess[0], new, ordering)
            self.before_repeating(b)
            return b.compare("ne", found, guess[0]), [found]

        return b.bitcast(b.repeat([b.const(0, "i16")], attempt)[0], value.type)

    def shared_pointer(
        self, b: Builder, address: Reg, size: int, *, write: bool, mask: Reg | None = None
    ) -> Reg:
        b = coroutine(b)
        if write:
            return b.ask(memory.write_shared, b.thread, address, size, b.site, mask)
        return b.ask(memory.read_shared, b.thread, address, size, b.site)

    def store_shared(self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None = None) -> None:
        size = size_of(values)
        b.store(self.shared_pointer(b, address, size, write=True, mask=mask), bundle(b, values), size)

    def add_shared(self, b: Builder, address: Reg, amount: Reg, mask: Reg | None = None) -> None:
        b = coroutine(b)
        pointer = b.ask(memory.add_to_shared, b.thread, address, b.site, mask)
        b.store(pointer, b.add(b.load(pointer, "i32", 4), amount), 4)

    def shared_atomic_pointer(self, b: Builder, address: Reg, size: int) -> Reg:
        b = coroutine(b)
        words = [b.add(address, offset) for offset in range(0, size, 4)]
        first, *_ = (b.ask(memory.add_to_shared, b.thread, word, b.site, None) for word in words)
        return first

    def copy_async(
        self, b: Builder, shared: Reg, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        b, size = coroutine(b), size_of(other)
        data = bundle(b, self.load_global(b, address, other, mask, hints))
        b.store(b.ask(copies.start_copy, b.thread, shared, size, b.site), data, size)
        self.plan.copies += 1

    def commit_copies(self, b: Builder) -> None:
        b = coroutine(b)
        b.set(Thread, "groups", b.add(b.get(Thread, "groups"), 1))

    def wait_for_groups(self, b: Builder, pending: int) -> None:
        b = coroutine(b)
        b.ask(copies.wait_for_groups, b.thread, pending)
        b.wait(Wait.WARP)

    def open_descriptor(self, b: Builder, descriptor: Descriptor) -> Descriptor:
        return opened(coroutine(b), descriptor)

    # The rest

    def divide(self, b: Builder, name: str, dividend: Reg, divisor: Reg) -> Reg:
        """A CPU traps where a GPU gives some value: on a zero divisor, and on the least integer over -1."""
        if divisor.const and (name[0] == "u" or signed(divisor.const, divisor.type) != -1):
            return b.binary(name, dividend, divisor)
        traps = b.compare("eq", divisor, 0)
        if self.strict_division and isinstance(b, Coroutine):
            with b.when(traps):
                b.complain("divides by zero")
        if name[0] == "s":
            least = b.compare("eq", dividend, 1 << WIDTHS[dividend.type] - 1)
            traps = b.or_(traps, b.and_(least, b.compare("eq", divisor, -1)))
        return b.binary(name, dividend, b.select(traps, b.const(1, divisor.type), divisor))

    def print(self, b: Builder, format_: str, args: Sequence[Reg]) -> None:
        types = [arg.type for arg in args]

        def line(thread: Thread, data: int) -> str:
            return _printf(format_, list(zip(as_array(data, len(types), np.uint64), types, strict=True)))

        b = coroutine(b)
        b.serve(line, b.in_workspace(list(args)))

    def fail(self, b: Builder, message: str) -> None:
        coroutine(b).complain(f"fails: {message}")


def _printf(format_: str, arguments: list[tuple[np.uint64, str]]) -> str:
    def convert(match: re.Match[str]) -> str:
        flags, kind = match.groups()
        if kind == "%":
            return kind
        bits, type_ = arguments.pop(0)
        number = (
            bits.view(np.float64) if type_ == "f64" else signed(int(bits), type_) if kind in "di" else bits
        )
        return (f"0x%{flags}x" if kind == "p" else f"%{flags}{kind}") % number

    return _C_CONVERSION.sub(convert, format_).removesuffix("\n")
