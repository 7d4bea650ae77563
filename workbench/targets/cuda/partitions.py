"""Warp specialisation. The default warps run the kernel, and the workers wait in a loop for partitions.

At a `ttg.warp_specialize` the default warps leave its number and its captures in shared memory. Then all
warps meet: to start, again once the workers have their captures and their registers, and at the end.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from workbench.ir.graph import Op
from workbench.ir.types import TensorType
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.passes.lowering.control import lower_region
from workbench.passes.lowering.target import NamedBarrier
from workbench.passes.memory.allocation import OFFSET
from workbench.passes.plans.partitions import (
    FEWEST_REGISTERS,
    SPECIALIZE,
    Partition,
    Span,
    Workers,
    captures_of,
    registers_of,
    spans_of,
    workers_of,
)
from workbench.targets.cuda import tensor_memory
from workbench.targets.cuda.threads import sync_warp, uniform

RULES: dict[str, Rule] = {}
#: The numbers of named barriers. Each partition of several warps has one of those that follow.
_OF_DEFAULT_WARPS, _OF_ALL_WARPS, _BARRIERS = 0, 1, 16
#: In place of an op's number: the kernel has ended.
_END = 0
Code = Callable[[], object]


def barrier(b: Builder, named: NamedBarrier) -> None:
    """`Target.barrier` in a kernel that has workers."""
    if named.threads == 32:
        sync_warp(b)
    else:
        b.asm(f"bar.sync {named.number}, {named.threads};", "")


def _meet(cx: Lowering, workers: Workers) -> None:
    """Warps come to it from different instructions, so this barrier is not `.aligned`."""
    threads = (cx.graph.num_warps + workers.warps) * cx.warp_size
    cx.b.asm(f"barrier.sync {_OF_ALL_WARPS}, {threads};", "")


def _set_registers(b: Builder, direction: str, count: int) -> None:
    """An `inc` waits until other warps have given enough back."""
    b.asm(f"setmaxnreg.{direction}.sync.aligned.u32 {count};", "")


def _become(cx: Lowering, first: int, warps: int, barrier_number: int) -> None:
    """Lower from here on for these warps, whose threads count from 0."""
    b, threads = cx.b, warps * cx.warp_size
    thread = b.sub(cx.target.thread_id(b), first * cx.warp_size if first % warps else 0)
    cx.thread, cx.num_warps = b.and_(thread, threads - 1), warps
    cx.target.named_barrier = NamedBarrier(barrier_number, threads)


def _dispatch(b: Builder, number: Reg, choices: Sequence[tuple[int, Code]]) -> None:
    """Each choice is for the numbers from its own up to the next one's."""
    if len(choices) == 1:
        choices[0][1]()
        return

    def arm(some: Sequence[tuple[int, Code]]) -> list[Reg]:
        _dispatch(b, number, some)
        return []

    half = len(choices) // 2
    b.choose(
        b.compare("ult", number, choices[half][0]), lambda: arm(choices[:half]), lambda: arm(choices[half:])
    )


def _nothing() -> None:
    return


def _state(cx: Lowering) -> Reg:
    """Triton's allocator gives the kernel a byte for each worker. One word of those serves all."""
    if OFFSET not in cx.kernel.attrs:
        raise cx.kernel.error(f"has partitions but no {OFFSET}: run allocate-shared-memory first")
    return cx.b.i32(cx.kernel.attr(OFFSET))


def _announce(cx: Lowering, workers: Workers, number: int) -> None:
    cx.store_shared(_state(cx), [cx.b.i32(number)], cx.b.compare("eq", cx.thread, 0))
    _meet(cx, workers)


def _warp(cx: Lowering) -> Reg:
    """Counted from the start of the CTA."""
    return uniform(cx.b, cx.b.lshr(cx.target.thread_id(cx.b), 5))


def run_kernel(cx: Lowering, body: Code) -> None:
    """`Target.run_kernel` for a target with these rules."""
    b, workers, default_warps = cx.b, workers_of(cx.kernel), cx.graph.num_warps
    body = tensor_memory.reserve(cx, body)
    if not workers.warps:
        body()
        return
    warp, registers = _warp(cx), registers_of(workers, cx.target.gpu)

    def lead() -> None:
        _become(cx, 0, default_warps, _OF_DEFAULT_WARPS)
        if registers:
            _set_registers(b, "inc", registers.between)
        body()
        _announce(cx, workers, _END)

    def serve(_: list[Reg]) -> tuple[Reg, list[Reg]]:
        if registers:
            _set_registers(b, "dec", FEWEST_REGISTERS)
        _meet(cx, workers)
        (number,) = cx.load_shared(_state(cx), "i32")

        def work() -> list[Reg]:
            _dispatch(b, number, list(enumerate(cx.for_workers or [_nothing], _END + 1)))
            return [b.const(1, "i1")]

        # Each arm says whether to go on, so that the number takes no register while a partition runs.
        return b.choose(b.compare("ne", number, _END), work, lambda: [b.const(0, "i1")])[0], []

    # With under four default warps, the rest of their group has nothing to do.
    idle = [(default_warps, _nothing)] * (default_warps < workers.first)
    _dispatch(b, warp, [(0, lead), *idle, (workers.first, lambda: b.repeat([], serve))])


class _Captures:
    """What the workers cannot have already travels through the op's scratch, the widest first."""

    def __init__(self, cx: Lowering, op: Op) -> None:
        if any(isinstance(value.type, TensorType) for value in captures_of(op)):
            raise op.error("captures a tensor, which only the default warps hold")
        self.cx, self.registers = cx, [cx[value] for value in captures_of(op)]
        # Constants and the like stand at the top of the kernel, at depth 0.
        travelling = [reg for each in self.registers for reg in each if reg.depth and reg not in cx.arguments]
        self.addresses, size = dict[Reg, Reg](), 0
        for reg in sorted(dict.fromkeys(travelling), key=lambda reg: -WIDTHS[reg.type]):
            self.addresses[reg] = cx.b.add(cx.allocation(op), size)
            size += -(-WIDTHS[reg.type] // 8)
        cx.require_scratch(op, size)

    def store(self) -> None:
        for reg, address in self.addresses.items():
            self.cx.store_shared(address, [reg], self.cx.b.compare("eq", self.cx.thread, 0))

    def load(self) -> list[list[Reg]]:
        loaded = {reg: self.cx.load_shared(address, reg.type)[0] for reg, address in self.addresses.items()}
        for reg, copy in loaded.items():
            copy.may &= reg.may
        return [[loaded.get(reg, reg) for reg in each] for each in self.registers]


@lowers(SPECIALIZE, table=RULES)
def warp_specialize(cx: Lowering, op: Op) -> None:
    b, workers, calls = cx.b, workers_of(cx.kernel), list(cx.calls)
    if any(around.name == SPECIALIZE for each in (*calls, op) for around in each.ancestors()):
        raise op.error("is inside a partition, which cannot be split again")
    if not workers.warps:
        cx.explain("partitions", "No op of the kernel has a partition, so there are no workers to start.")
        cx.bind(op.results, lower_region(cx, op.regions[0]))
        return
    spans, captures = spans_of(op, workers), _Captures(cx, op)
    registers = registers_of(workers, cx.target.gpu)
    default, *counts = registers.inside[op] if registers else [0] * (1 + len(spans))
    _explain(cx, spans, counts, len(captures.addresses))
    wide = [each for span in spans for each in span.partitions if each.warps > 1]
    if len(wide) >= _BARRIERS - _OF_ALL_WARPS:
        raise op.error(f"has more partitions than the {_BARRIERS} named barriers can serve")

    def ready() -> None:
        """The captures' scratch may be given out again inside the op. And two `setmaxnreg` need a barrier."""
        if captures.addresses or registers:
            _meet(cx, workers)

    def run_partition(partition: Partition) -> None:
        region = op.regions[1][0].terminator.regions[partition.number]
        number = _OF_ALL_WARPS + 1 + wide.index(partition) if partition in wide else 0
        _become(cx, partition.first, partition.warps, number)
        cx.bind(region[0].arguments, captures.load())
        ready()
        lower_region(cx, region)

    def run_span(span: Span, count: int) -> None:
        if registers:
            _set_registers(b, "inc", count)
        parts: list[tuple[int, Code]] = [
            (each.first, partial(run_partition, each)) for each in span.partitions
        ]
        if (busy := sum(each.warps for each in span.partitions)) < span.warps:
            parts.append((span.first + busy, ready))
        _dispatch(b, _warp(cx), parts)

    def work() -> None:
        cx.op, b.op, cx.calls = op, op.id, calls
        choices = [
            (span.first, partial(run_span, span, count)) for span, count in zip(spans, counts, strict=True)
        ]
        _dispatch(b, _warp(cx), choices)
        _meet(cx, workers)
        cx.op, b.op, cx.calls = cx.graph.root, 0, []

    cx.for_workers.append(work)
    captures.store()
    _announce(cx, workers, _END + len(cx.for_workers))
    if registers:
        _set_registers(b, "dec", default)
    ready()
    cx.bind(op.results, lower_region(cx, op.regions[0]))
    _meet(cx, workers)
    if registers:
        _set_registers(b, "inc", registers.between)


def _explain(cx: Lowering, spans: Sequence[Span], counts: Sequence[int], captured: int) -> None:
    places = [
        f"partition {each.number} at warp {each.first}" + f" with {count} registers" * bool(count)
        for span, count in zip(spans, counts, strict=True)
        for each in span.partitions
    ]
    why = (
        "The largest partitions come first, so that each warp group starts at a multiple of 4 warps. "
        f"{captured} captured registers are neither constants nor arguments, and pass through shared memory."
    )
    cx.explain("partitions", why, ", ".join(places))
