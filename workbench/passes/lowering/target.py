"""What lowering needs from a machine. Everything else is shared.

A global address is an i64, and a shared address is an i32 count of bytes from the start of the program's
shared memory. A mask is an i1, or None for "always". An access moves a list of values of one type that lie
side by side, aligned to their total size, which is a power of two of at most 16 bytes.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from workbench.passes.lowering.builder import Builder, vector_of
from workbench.passes.lowering.code import WIDTHS, Line, Program, Reg
from workbench.passes.plans.widths import Axes, axes_of

if TYPE_CHECKING:
    from workbench.hardware import Gpu
    from workbench.hardware.matrices import MatrixInstruction
    from workbench.ir.graph import Graph, Op
    from workbench.passes.lowering.context import Context, Lowering, Rule
    from workbench.signature import Signature

_ORDERINGS = {"relaxed": "monotonic", "acquire": "acquire", "release": "release", "acq_rel": "acq_rel"}
#: A lane's registers for matrix instructions: of a factor, by tile and step along k; of the total, by tile.
Factors = Mapping[int, Sequence[Sequence[Reg]]]
Totals = Mapping[tuple[int, int], Sequence[Reg]]


class Hints(NamedTuple):
    """How the IR asks for a global access to be cached, by Triton's names."""

    cache: str = "none"
    evict: str = "evict_normal"
    volatile: bool = False


class Ordering(NamedTuple):
    """Of an atomic: relaxed, acquire, release or acq_rel; among the threads of a cta, the gpu or the sys."""

    semantics: str = "relaxed"
    scope: str = "gpu"

    @property
    def acquires(self) -> bool:
        return self.semantics in ("acquire", "acq_rel")

    @property
    def releases(self) -> bool:
        return self.semantics in ("release", "acq_rel")


class NamedBarrier(NamedTuple):
    """One of NVIDIA's 16, and the threads that meet at it."""

    number: int
    threads: int


class WaveLoad(NamedTuple):
    """One instruction of CDNA, by which lane number n fills the nth place from `shared` on.

    `source` is a global address, or an i32 count of bytes from `base`. `other` is one constant, repeated.
    """

    shared: Reg
    lane: Reg
    base: Reg | None
    source: Reg
    mask: Reg | None
    other: Sequence[Reg]

    def address(self, b: Builder) -> Reg:
        return b.add(self.base, b.resize(self.source, "i64", is_signed=True)) if self.base else self.source


class Executable(Protocol):
    """Machine code. What a machine cannot do raises an `Error` that says so."""

    @property
    def asm(self) -> str: ...

    def launch(self, grid: Any, arguments: Sequence[Any], **options: Any) -> Any: ...

    def save(self, path: str | os.PathLike[str]) -> None: ...


class Target(ABC):
    """One target serves one compilation, so it may keep what it emitted."""

    name: str
    #: The GPU that it is, or that the CPU stands in for.
    gpu: Gpu
    #: Passes that it needs before shared memory is allocated.
    passes: tuple[str, ...] = ()
    #: Command-line options for LLVM's code generator.
    llvm_options: tuple[str, ...] = ()
    #: The widths of warp that it can run.
    warp_sizes: tuple[int, ...] = (32,)
    #: Whether a multiplication and an addition may be fused, as Triton lets a GPU do.
    fuses = True
    #: Whether LLVM computes in f16, and converts it to and from f32, with no call to a library.
    has_halves = True
    #: Rules for the ops that only this target lowers, or that it lowers in its own way.
    rules: Mapping[str, Rule] = MappingProxyType({})
    #: Whether `observe` wants to be called.
    observing = False
    #: Whether it has `load_matrices`, and `store_matrices`.
    loads_matrices = stores_matrices = False
    #: Whether a module with TMA ops has tensor maps for descriptors, and a launch provides global scratch.
    has_tensor_maps = False
    #: In a kernel with partitions, that of the warps being lowered for. `barrier` must use it.
    named_barrier: NamedBarrier | None = None
    #: Whether loops are to carry one address for a tensor of many pointers (see `advancing`).
    is_short_of_registers = False
    #: Whether short math functions are written out for each element, as its code generator keeps every call.
    inlines_math = False
    global_space = 1
    #: The lowered text, once there is one.
    emitted: Sequence[Line] = ()
    #: Further attributes of every access to shared memory, each after a comma.
    shared_attributes = ""
    #: The bytes that a lane can move in a `WaveLoad`.
    wave_copy_sizes: tuple[int, ...] = (16, 8, 4)

    @property
    def threads_per_block(self) -> int:
        return self.gpu.threads_per_block

    @abstractmethod
    def define_kernel(
        self, program: Program, signature: Signature, body: Callable[[Builder, list[Reg]], None]
    ) -> None:
        """Define the kernel. `body(builder, arguments)` emits one thread's code, with no final return."""

    @abstractmethod
    def finish(self, llvm: str, signature: Signature) -> Executable:
        """Generate machine code from the kernel's LLVM IR."""

    @abstractmethod
    def assembly(self, llvm: str) -> str:
        """The assembly for some LLVM IR, with `.loc` directives if the IR has line tables."""

    @abstractmethod
    def thread_id(self, b: Builder) -> Reg:
        """Warp number x warp size + lane."""

    @abstractmethod
    def program_id(self, b: Builder, axis: int) -> Reg: ...

    @abstractmethod
    def num_programs(self, b: Builder, axis: int) -> Reg: ...

    @abstractmethod
    def barrier(self, b: Builder) -> None:
        """Wait for all of the program's threads. What they wrote before, each can read after."""

    @abstractmethod
    def ballot(self, b: Builder, predicate: Reg) -> Reg:
        """An integer as wide as the warp, with each lane's predicate in that lane's bit."""

    @abstractmethod
    def shuffle(self, b: Builder, words: Sequence[Reg], lane: Reg) -> list[Reg]:
        """The i32 `words` as another lane of this warp has them."""

    @abstractmethod
    def shuffle_xor(self, b: Builder, words: Sequence[Reg], lane_mask: int) -> list[Reg]:
        """The same from the lane whose number differs from ours by these bits."""

    @abstractmethod
    def shared_pointer(self, b: Builder, address: Reg, size: int, *, write: bool) -> Reg:
        """The pointer for an access of `size` bytes. It is called only where the access does take place."""

    def global_pointer(self, b: Builder, address: Reg, size: int, *, write: bool) -> Reg:
        """The same for global memory."""
        root, offset = b.split(address)
        return b.advance(b.pointer(root, self.global_space), offset)

    def caching(self, hints: Hints, *, write: bool) -> dict[str, Any]:
        """What the hints become, as options of the builder's `load` or `store`."""
        return {"volatile": hints.volatile}

    def load_global(
        self, b: Builder, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> list[Reg]:
        """Load as many values as `other` has, of its type. Where the mask is false, give `other`."""
        size, fallback = size_of(other), bundle(b, other)

        def load() -> list[Reg]:
            pointer = self.global_pointer(b, address, size, write=False)
            return [b.load(pointer, fallback.type, size, **self.caching(hints, write=False))]

        (loaded,) = load() if mask is None else b.choose(mask, load, lambda: [fallback])
        return unbundle(b, loaded, other[0].type)

    def store_global(
        self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        with b.when(mask):
            size = size_of(values)
            pointer = self.global_pointer(b, address, size, write=True)
            b.store(pointer, bundle(b, values), size, **self.caching(hints, write=True))

    def load_shared(self, b: Builder, address: Reg, type_: str, count: int) -> list[Reg]:
        size = WIDTHS[type_] // 8 * count
        pointer = self.shared_pointer(b, address, size, write=False)
        return unbundle(
            b, b.load(pointer, bundle_type(type_, count), size, extra=self.shared_attributes), type_
        )

    def store_shared(self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None = None) -> None:
        with b.when(mask):
            size = size_of(values)
            b.store(
                self.shared_pointer(b, address, size, write=True),
                bundle(b, values),
                size,
                extra=self.shared_attributes,
            )

    def add_shared(self, b: Builder, address: Reg, amount: Reg, mask: Reg | None = None) -> None:
        """Add to an i32 in shared memory, atomically."""
        with b.when(mask):
            pointer = self.shared_pointer(b, address, 4, write=True)
            scope = self.sync_scope("cta")
            b.effect(
                f"llvm.atomicrmw add %s, %s {scope} monotonic : {pointer.type}, i32", "i32", pointer, amount
            )

    def atomic_shared(self, b: Builder, kind: str, address: Reg, value: Reg) -> Reg:
        """Any operation of `llvm.atomicrmw` on 4 or 8 bytes of shared memory. Gives the old value."""
        pointer, how = self.shared_pointer(b, address, size_of([value]), write=True), self.sync_scope("cta")
        text = f"llvm.atomicrmw {kind} %s, %s {how} monotonic : {pointer.type}, {value.type}"
        return b.effect(text, value.type, pointer, value)

    def sync_scope(self, scope: str) -> str:
        """LLVM's `syncscope(...)` for one of Triton's scopes."""
        return ""

    def _ordered(self, ordering: Ordering) -> str:
        return f"{self.sync_scope(ordering.scope)} {_ORDERINGS[ordering.semantics]}"

    def atomic(self, b: Builder, kind: str, address: Reg, value: Reg, ordering: Ordering) -> Reg:
        """`kind` is an operation of `llvm.atomicrmw`; `value` may be a bf16. Gives the old value."""
        pointer = self.global_pointer(b, address, size_of([value]), write=True)
        how = self._ordered(ordering)
        return b.effect(
            f"llvm.atomicrmw {kind} %s, %s {how} : {pointer.type}, {value.type}", value.type, pointer, value
        )

    def atomic_load(self, b: Builder, address: Reg, type_: str, ordering: Ordering) -> Reg:
        size = WIDTHS[type_] // 8
        pointer = self.global_pointer(b, address, size, write=False)
        how = f"atomic {self._ordered(ordering)} {{alignment = {size} : i64}}"
        return b.effect(f"llvm.load %s {how} : {pointer.type} -> {type_}", type_, pointer)

    def atomic_store(self, b: Builder, address: Reg, value: Reg, ordering: Ordering) -> None:
        size = size_of([value])
        pointer = self.global_pointer(b, address, size, write=True)
        how = f"atomic {self._ordered(ordering)} {{alignment = {size} : i64}}"
        b.effect(f"llvm.store %s, %s {how} : {value.type}, {pointer.type}", "", value, pointer)

    def compare_and_swap(
        self, b: Builder, address: Reg, expected: Reg, value: Reg, ordering: Ordering
    ) -> Reg:
        """On integers. Gives the old value."""
        pointer = self.global_pointer(b, address, size_of([value]), write=True)
        failure = "acquire" if ordering.acquires else "monotonic"
        how = f"{self._ordered(ordering)} {failure}"
        template = f"llvm.cmpxchg %s, %s, %s {how} : {pointer.type}, {value.type}"
        pair = b.effect(template, f"!llvm.struct<({value.type}, i1)>", pointer, expected, value)
        return b.members(pair, [value.type])[0]

    @abstractmethod
    def copy_async(
        self, b: Builder, shared: Reg, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        """Start to copy from global to shared memory what `load_global` would give."""

    def after_copying(self, cx: Lowering) -> None:
        """Called once all the copies of one op have been started."""
        return

    @abstractmethod
    def commit_copies(self, b: Builder) -> None:
        """Close the group of the copies started since the last commit."""

    @abstractmethod
    def wait_for_groups(self, b: Builder, pending: int) -> None:
        """Wait until at most this many of this thread's newest groups are in flight."""

    def copy_wave(self, b: Builder, load: WaveLoad, hints: Hints) -> None:
        """Start one of CDNA's direct loads. Elsewhere it is a group of its own (see `wave_copies`)."""
        shared = b.add(load.shared, b.mul(load.lane, size_of(load.other)))
        self.copy_async(b, shared, load.address(b), load.other, load.mask, hints)

    def stand_in_for_loads(self, b: Builder, count: int) -> None:
        """The last calls of `copy_async` did the work of this many of the loads that waits count."""
        for _ in range(count):
            self.commit_copies(b)

    def wait_for_loads(self, b: Builder, pending: int) -> None:
        """Wait until at most this many of this wave's newest loads are in flight."""
        self.wait_for_groups(b, pending)

    def load_matrices(self, b: Builder, address: Reg, count: int, transposed: bool) -> list[Reg]:
        """NVIDIA's `ldmatrix`: `count` tiles of 8 rows of 16 bytes, and a word of each for each lane."""
        raise NotImplementedError

    def store_matrices(self, b: Builder, address: Reg, words: Sequence[Reg], transposed: bool) -> None:
        """Its inverse, `stmatrix`."""
        raise NotImplementedError

    def matrix_instructions(self, op: Op) -> Sequence[MatrixInstruction]:
        """The instructions that might multiply the operands of this `tt.dot`."""
        return self.gpu.matrix_instructions

    def multiply_matrices(
        self,
        b: Builder,
        instruction: MatrixInstruction,
        left: Sequence[Reg],
        right: Sequence[Reg],
        total: Sequence[Reg],
    ) -> list[Reg]:
        """One instruction of the whole warp: total + left x right, each as this lane's registers."""
        raise NotImplementedError

    def multiply_tiles(
        self, b: Builder, instruction: MatrixInstruction, lefts: Factors, rights: Factors, totals: Totals
    ) -> Totals:
        """All of a dot's instructions: totals[i, j] + lefts[i][step] x rights[j][step], for each step."""
        sums = dict(totals)
        for step in range(len(next(iter(lefts.values())))):
            for (i, j), total in sums.items():
                sums[i, j] = self.multiply_matrices(b, instruction, lefts[i][step], rights[j][step], total)
        return sums

    def divide(self, b: Builder, name: str, dividend: Reg, divisor: Reg) -> Reg:
        """LLVM's sdiv, udiv, srem or urem. On a GPU a zero divisor gives some value, and never a trap."""
        return b.binary(name, dividend, divisor)

    def native_float(self, b: Builder, name: str, args: Sequence[Reg]) -> Reg | None:
        """An instruction of its own for a function of the math library, if it has one."""
        return None

    def native_conversion(
        self, b: Builder, values: Sequence[Reg], source: str, destination: str, rounding: str
    ) -> list[Reg] | None:
        """Its own way from one of the IR's float types to another, if it has one."""
        return None

    @abstractmethod
    def print(self, b: Builder, format_: str, args: Sequence[Reg]) -> None:
        """One line, as C's printf would write it. Each argument is an i32, an i64 or an f64."""

    @abstractmethod
    def fail(self, b: Builder, message: str) -> None:
        """Stop the kernel, because an assertion does not hold."""

    def abandon(self, b: Builder, message: str) -> None:
        """Stop the kernel, because it was lowered for indices other than those it has (see `guards`)."""
        self.fail(b, message)

    def adapt_to(self, graph: Graph) -> None:
        """Called before its own `passes` run, as the pipeliner may have added ops that bear on those."""
        return

    def passes_to_leave_out(self, graph: Graph) -> set[str]:
        """Those that a target which checks kernels leaves out, so as to run what Triton's compiler would."""
        return set()

    def axes(self, graph: Graph) -> Axes:
        """What lowering may take to be true of the values."""
        return axes_of(graph)

    def apply(self, cx: Lowering, op: Op, rule: Rule) -> None:
        """Lower an op by its rule. A target that checks kernels adds its checks here."""
        rule(cx, op)

    def inline_assembly(
        self,
        cx: Context,
        text: str,
        constraints: str,
        args: Sequence[Reg],
        results: Sequence[str],
        pure: bool,
    ) -> Sequence[Reg]:
        """That of an op, which is PTX."""
        return cx.b.asm(text, constraints, args, results, pure=pure)

    def enter(self, cx: Lowering) -> None:
        """Called before any op of a function is lowered."""
        return

    def run_kernel(self, cx: Lowering, body: Callable[[], object]) -> None:
        """Emit the kernel's own code by `body()`. A target with worker warps gives them theirs here."""
        body()

    def before_repeating(self, b: Builder) -> None:
        """Called on each way back to the top of a loop."""
        return

    def observe(self, cx: Lowering, key: int | str, values: Sequence[Reg]) -> None:
        """Offered each IR value by id, and what a rule shows of its working by name, so as to record it."""
        return


def size_of(values: Sequence[Reg]) -> int:
    return WIDTHS[values[0].type] // 8 * len(values)


def word_type(type_: str, count: int) -> str:
    """Small elements travel packed in integers of up to 32 bits."""
    return type_ if count == 1 or WIDTHS[type_] >= 32 else f"i{min(32, WIDTHS[type_] * count)}"


def bundle_type(type_: str, count: int) -> str:
    word = word_type(type_, count)
    words = WIDTHS[type_] * count // WIDTHS[word]
    return vector_of(words, word) if words > 1 else word


def bundle(b: Builder, values: Sequence[Reg]) -> Reg:
    """The values as the one operand of an access."""
    return b.pack(b.words(values, word_type(values[0].type, len(values))))


def unbundle(b: Builder, bundled: Reg, type_: str) -> list[Reg]:
    return b.words(b.unpack(bundled), type_)
