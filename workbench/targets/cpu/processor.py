"""The CPU as a target: a GPU thread is a coroutine, and each access and wait goes through the machine."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from workbench import codegen
from workbench.emulator import faults, linking, tensor_core
from workbench.emulator.coroutine import POINTER, Coroutine, coroutine
from workbench.emulator.launch import Launcher
from workbench.emulator.machine import chip_memory, copies, global_memory, global_races, taint
from workbench.emulator.machine.state import Machine, Thread, Use, Wait
from workbench.emulator.native import as_array
from workbench.emulator.plan import Care, Plan
from workbench.emulator.run import Build
from workbench.hardware import GPUS, gpu_for, known_gpu
from workbench.hardware.matrices import MatrixInstruction
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.module import Module
from workbench.ir.ops import row_of
from workbench.ir.types import PointerType, TensorType, element_of, named
from workbench.layouts import AmdMfma, AmdWmma, Blocked, NvidiaMma
from workbench.passes.lowering.arithmetic import floats
from workbench.passes.lowering.arithmetic.number import Number
from workbench.passes.lowering.builder import Builder, signed
from workbench.passes.lowering.code import WIDTHS, Program, Reg
from workbench.passes.lowering.context import Lowering, Rule
from workbench.passes.lowering.entry import entry_point
from workbench.passes.lowering.lower_to_llvm import emit
from workbench.passes.lowering.memory.descriptors import Descriptor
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
from workbench.passes.memory.triton_progress import (
    awaits_tritons_fences,
    barriers_in_tritons_lowering,
    has_tritons_barriers,
)
from workbench.passes.plans.registers import register_type
from workbench.passes.plans.widths import Axes, axes_of, axes_without_promises
from workbench.signature import Signature
from workbench.targets.cpu import idle_warps, rules, value_checks
from workbench.targets.cpu.rules.accesses import writing_together
from workbench.targets.cpu.rules.tensor_maps import opened

_MATRIX_ROW_BYTES = 16
_C_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)[hlz]*([a-zA-Z%])")

_MOST_WARPS = 128


class Cpu(Target):
    name = "cpu"
    warp_sizes = (32, 64)
    rules = rules.RULES
    loads_matrices = True
    global_space = 0

    def __init__(
        self, graph: Graph, races: bool = True, strict_division: bool = False, care: Care = Care.USUAL
    ) -> None:
        self.gpu = known_gpu(graph.target) or gpu_for(None, graph.warp_size)
        self.loads_matrices, self.has_halves = not self.gpu.is_amd, linking.has_halves()
        self.strict_division = strict_division
        self.plan = Plan(bool(races), care)
        self._graph, self._as_triton = graph, has_tritons_barriers(graph)

    @property
    def threads_per_block(self) -> int:
        return _MOST_WARPS * self.gpu.warp_size

    def passes_that_would_mend(self, graph: Graph) -> set[str]:
        self.plan.doubts = faults.doubts_about(graph)
        left_out = set() if awaits_tritons_fences(graph) else {"insert-proxy-fences"}
        if self._as_triton:
            left_out |= {"keep-histogram-bins", "allocate-shared-memory", "insert-barriers"}
        return left_out

    def axes(self, graph: Graph) -> Axes:
        axes, ops = (axes_without_promises if self.plan.is_careful else axes_of)(graph), graph.ops()
        self._graph, self._idle_bits = graph, idle_warps.idle_bits(graph)
        self.plan.has_atomics = any(row_of(op).atomic or op.attr("isVolatile") for op in ops)
        self.plan.is_guarded = bool(axes.guarded)
        self.plan.may_overflow = any(op.name in value_checks.MAY_OVERFLOW for op in ops)
        self.plan.makes_pointers = any(map(_makes_pointers, ops))
        return axes

    def apply(self, cx: Lowering, op: Op, rule: Rule) -> None:
        before, after = barriers_in_tritons_lowering(op, cx.num_warps) if self._as_triton else (False, False)
        if before:
            self.barrier(cx.b)
        with writing_together(cx, op) if row_of(op).store and row_of(op).writes_global else nullcontext():
            for step in (value_checks.BEFORE.get(op.name), rule, value_checks.AFTER.get(op.name)):
                if step:
                    step(cx, op)
        if after:
            self.barrier(cx.b)
        if op.results and (hint := cx.axes.hints.get(op.results[0])):
            value_checks.check_hint(cx, op.result, hint)

    def abandon(self, b: Builder, message: str) -> None:
        """The careful build takes nothing for granted."""
        b = coroutine(b)
        b.ask(taint.abandon, b.thread, b.site)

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
        options = {"strict_division": self.strict_division}
        return Launcher(
            llvm, signature, self.plan, partial(_rebuild, self._graph, signature, self.fuses, options)
        )

    def build(self, graph: Graph, signature: Signature) -> Build:
        """Lower a module that is ready for it, with no steps to show."""
        from mlir.dialects.llvm import translate_module_to_llvmir

        lines = emit(graph, entry_point(graph, signature.name), self, [])
        lowered = Module.from_llvm_dialect("\n".join(line.text for line in lines), graph.file)
        return Build(translate_module_to_llvmir(lowered.mlir.operation), signature, self.plan)

    def assembly(self, llvm: str) -> str:
        return codegen.assembly(llvm, linking.for_kernels())

    def thread_id(self, b: Builder) -> Reg:
        return coroutine(b).get(Thread, "id", "i32")

    def program_id(self, b: Builder, axis: int) -> Reg:
        return coroutine(b).get_item("program_ids", axis, "i32")

    def num_programs(self, b: Builder, axis: int) -> Reg:
        return coroutine(b).get_item("grid", axis, "i32")

    def before_repeating(self, b: Builder) -> None:
        b = coroutine(b)
        b.leave_if_halted()
        if self.plan.has_atomics and b.cx.op.name != "scf.for" and b.is_uniform:
            b.wait(Wait.AGAIN)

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
        """Those of the GPU that the result's layout was made for."""
        match getattr(op.result.type, "encoding", None):
            case Blocked():
                return tensor_core.multiply_adds(op)
            case AmdMfma(version=version):
                gpus = [gpu for gpu in GPUS.values() if gpu.mfma_version == version]
            case AmdWmma(version=version):
                gpus = [gpu for gpu in GPUS.values() if gpu.wmma_version == version]
            case encoding:
                gpus = [gpu for gpu in GPUS.values() if not gpu.is_amd and isinstance(encoding, NvidiaMma)]
        return gpus[-1].matrix_instructions if gpus else ()

    def multiply_tiles(
        self, b: Builder, instruction: MatrixInstruction, lefts: Factors, rights: Factors, totals: Totals
    ) -> Totals:
        return tensor_core.multiply_tiles(coroutine(b), instruction, lefts, rights, totals)

    # Memory. A masked access is sent to a harmless place, which takes less code than a branch.

    def _check_taints(self, b: Coroutine, use: Use, address: Reg, mask: Reg | None, *values: Reg) -> None:
        if self.plan.is_careful:
            for value in values or [None]:
                taints = map(b.taint_of, (mask, address, value))
                b.ask(taint.check_access, b.thread, b.site, use, mask, *taints)

    def load_global(
        self, b: Builder, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> list[Reg]:
        b, fallback = coroutine(b), bundle(b, other)
        self._check_taints(b, Use.READ, address, mask)
        if mask and self.plan.is_careful:
            address = b.select(mask, address, b.word(0))
        read = global_memory.read_volatile if hints.volatile else global_memory.read_global
        op = b.cx.op
        matters = b.cx.none_of(self._idle_bits[op.result]) if op.name in idle_warps.LOADS else None
        pointer = b.ask(read, b.thread, address, size_of(other), b.site, mask, matters)
        loaded = b.load(pointer, fallback.type, size_of(other), volatile=hints.volatile)
        if mask is not None and any(value.const != 0 for value in other):
            loaded = b.select(mask, loaded, fallback)
        return unbundle(b, loaded, other[0].type)

    def store_global(
        self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        b, data = coroutine(b), bundle(b, values)
        self._check_taints(b, Use.WRITE, address, mask, data)
        b.store(b.get(Machine, "staged", POINTER), data, size_of(values))
        b.ask(global_memory.write_global, b.thread, address, size_of(values), b.site, mask)

    def global_pointer(self, b: Builder, address: Reg, size: int, *, write: bool) -> Reg:
        """Only atomics ask for it, and `_atomically` has given them the pointer as their address."""
        return address

    def _atomically(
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
        b = coroutine(b)
        flags = global_memory.ACQUIRES * ordering.acquires | global_memory.RELEASES * ordering.releases
        flags |= global_races.WRITES * bool(written) | global_races.IN_PROGRAM * (ordering.scope == "cta")
        self._check_taints(b, Use.WRITE if written else Use.READ, address, None, *written)
        pointer = b.ask(global_memory.begin_atomic, b.thread, address, size, b.site, flags)
        old = act(pointer)
        succeeded = b.compare("eq", old, expected) if expected else None
        b.ask(global_memory.end_atomic, b.thread, pointer, size, b.site, flags, succeeded)
        return old

    def atomic_load(self, b: Builder, address: Reg, type_: str, ordering: Ordering) -> Reg:
        act = partial(super().atomic_load, b, type_=type_, ordering=ordering)
        return self._atomically(b, address, WIDTHS[type_] // 8, ordering, [], act)

    def atomic_store(self, b: Builder, address: Reg, value: Reg, ordering: Ordering) -> None:
        act = partial(super().atomic_store, b, value=value, ordering=ordering)
        self._atomically(b, address, size_of([value]), ordering, [value], act)

    def compare_and_swap(
        self, b: Builder, address: Reg, expected: Reg, value: Reg, ordering: Ordering
    ) -> Reg:
        act = partial(super().compare_and_swap, b, expected=expected, value=value, ordering=ordering)
        return self._atomically(b, address, size_of([value]), ordering, [expected, value], act, expected)

    def atomic(self, b: Builder, kind: str, address: Reg, value: Reg, ordering: Ordering) -> Reg:
        """For 16-bit floats LLVM would call a library, and its `fmax` does not order the zeros."""
        is_native = kind not in ("fmax", "fmin") and (value.type not in ("f16", "bf16") or kind == "xchg")
        act = partial(
            super().atomic if is_native else self._by_swapping, b, kind, value=value, ordering=ordering
        )
        return self._atomically(b, address, size_of([value]), ordering, [value], act)

    def _by_swapping(self, b: Builder, kind: str, pointer: Reg, value: Reg, ordering: Ordering) -> Reg:
        cx, element, bits = coroutine(b).cx, named(value.type), f"i{WIDTHS[value.type]}"
        wide = floats.working_type(element)

        def widened(number: Reg) -> Number:
            return Number(b, *floats.convert(cx, [b.bitcast(number, register_type(element))], element, wide))

        def attempt(guess: list[Reg]) -> tuple[Reg, list[Reg]]:
            x, y = widened(guess[0]), widened(value)
            result = (x + y if kind == "fadd" else x.max(y) if kind == "fmax" else x.min(y)).reg
            new = b.bitcast(floats.convert(cx, [result], wide, element)[0], bits)
            found = Target.compare_and_swap(self, b, pointer, guess[0], new, ordering)
            return b.compare("ne", found, guess[0]), [found]

        return b.bitcast(b.repeat([b.const(0, bits)], attempt)[0], value.type)

    def shared_pointer(
        self, b: Builder, address: Reg, size: int, *, write: bool, mask: Reg | None = None
    ) -> Reg:
        b = coroutine(b)
        if write:
            return b.twinned(b.ask(chip_memory.write_shared, b.thread, address, size, b.site, mask))
        return b.twinned(b.ask(chip_memory.read_shared, b.thread, address, size, b.site))

    def store_shared(self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None = None) -> None:
        size = size_of(values)
        b.store(self.shared_pointer(b, address, size, write=True, mask=mask), bundle(b, values), size)

    def add_shared(self, b: Builder, address: Reg, amount: Reg, mask: Reg | None = None) -> None:
        b = coroutine(b)
        pointer = b.twinned(b.ask(chip_memory.add_to_shared, b.thread, address, b.site, mask))
        b.store(pointer, b.add(b.load(pointer, "i32", 4), amount), 4)

    def shared_atomic_pointer(self, b: Builder, address: Reg, size: int) -> Reg:
        b = coroutine(b)
        words = [b.add(address, offset) for offset in range(0, size, 4)]
        first, *_ = (b.ask(chip_memory.add_to_shared, b.thread, word, b.site, None) for word in words)
        return first

    def copy_async(
        self, b: Builder, shared: Reg, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        b, size = coroutine(b), size_of(other)
        data = bundle(b, self.load_global(b, address, other, mask, hints))
        b.store(b.twinned(b.ask(copies.start_copy, b.thread, shared, size, b.site)), data, size)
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


def _rebuild(graph: Graph, signature: Signature, fuses: bool, options: dict[str, Any], care: Care) -> Build:
    target = Cpu(graph, care=care, **options)
    target.fuses = fuses
    return target.build(graph, signature)


def _makes_pointers(op: Op) -> bool:
    """Whether it gives a pointer that is computed from no other, and so may lead into any array."""
    if op.name == "tt.func":
        given = op.body.arguments if op.regions[0] else ()
        return any(isinstance(value.type, TensorType) and _holds_pointers(value) for value in given)
    is_fresh = op.name == "tt.load" or not (op.regions or any(map(_holds_pointers, op.operands)))
    return is_fresh and op.name != "ttg.global_scratch_alloc" and any(map(_holds_pointers, op.results))


def _holds_pointers(value: Value) -> bool:
    return isinstance(element_of(value.type), PointerType)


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
