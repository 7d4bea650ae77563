"""mbarriers and fences. One thread acts for its partition, and every thread waits."""

from __future__ import annotations

from workbench.emulator.coroutine import coroutine
from workbench.emulator.machine import clocks, mbarriers
from workbench.emulator.machine.state import Engine, Wait
from workbench.ir.graph import Op, Value
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.targets.cpu.rules.table import lowers
from workbench.targets.cpu.rules.views import predicate


def address_of(cx: Lowering, mbarrier: Value) -> Reg:
    coroutine(cx.b).plan.has_mbarriers = True
    return cx.b.add(*cx[mbarrier])


def commit(cx: Lowering, mbarrier: Value, condition: Reg | None) -> None:
    """Have the tensor core arrive, once it has done all that this warp gave it."""
    b = coroutine(cx.b)
    with b.first_thread(condition):
        b.ask(mbarriers.arrive, b.thread, address_of(cx, mbarrier), b.site, 1, 0, Engine.TENSOR_CORE)


@lowers("ttng.init_barrier")
def initialise(cx: Lowering, op: Op) -> None:
    """One thread sets the number of arrivals that each phase takes."""
    b = coroutine(cx.b)
    with b.first_thread():
        b.ask(mbarriers.initialise, b.thread, address_of(cx, op.operands[0]), b.site, op.attr("count"))


@lowers("ttng.inval_barrier")
def invalidate(cx: Lowering, op: Op) -> None:
    """One thread gives the mbarrier's word back to shared memory."""
    b = coroutine(cx.b)
    with b.first_thread():
        b.ask(mbarriers.invalidate, b.thread, address_of(cx, op.operands[0]), b.site)


@lowers("ttng.arrive_barrier", "ttng.barrier_expect")
def arrive(cx: Lowering, op: Op) -> None:
    """One thread arrives for all. If it expects bytes, the phase lasts until copies have brought them."""
    b, counts = coroutine(cx.b), (op.attr("count", 1), op.attr("size", 0))
    with b.first_thread(predicate(cx, op.optional_operand("pred"))):
        b.ask(mbarriers.arrive, b.thread, address_of(cx, op.operands[0]), b.site, *counts, Engine.THREADS)


@lowers("ttng.tc_gen5_commit")
def commit_multiplications(cx: Lowering, op: Op) -> None:
    """The tensor core arrives once the multiplications issued so far are done."""
    commit(cx, op.operand("barrier"), predicate(cx, op.optional_operand("pred")))


@lowers("ttng.async_copy_mbarrier_arrive")
def arrive_after_copies(cx: Lowering, op: Op) -> None:
    """Each thread arrives once its own async copies have landed."""
    b, extra = coroutine(cx.b), int(not op.attr("noIncrement"))
    b.ask(mbarriers.arrive_after_copies, b.thread, address_of(cx, op.operands[0]), b.site, extra)


@lowers("ttng.wait_barrier")
def wait(cx: Lowering, op: Op) -> None:
    """Each warp sleeps until the phase of this parity is over. Only then do its copies land."""
    b, phase = coroutine(cx.b), cx.scalar(op.operand("phase"))
    with b.when(predicate(cx, op.optional_operand("pred"))):
        with b.first_lane():
            b.ask(mbarriers.await_phase, b.thread, address_of(cx, op.operands[0]), b.site, phase)
        b.wait(Wait.MBARRIER)


@lowers("ttng.fence_async_shared")
def proxy_fence(cx: Lowering, op: Op) -> None:
    """The machine notes which stores the engines may now read."""
    b = coroutine(cx.b)
    b.gather_lanes()
    with b.first_lane():
        b.ask(clocks.fence_proxy, b.thread)


@lowers(
    "ttng.fence_mbarrier_init_release_cluster",
    "ttng.tensormap_fenceproxy_acquire",
    "ttng.tmem_wait",
    "ttng.cluster_arrive",
)
def fence(cx: Lowering, op: Op) -> None:
    """The CPU's threads and engines see one memory, so this needs no code."""


@lowers("ttng.cluster_wait", "ttng.cluster_barrier")
def cluster_barrier(cx: Lowering, op: Op) -> None:
    """The cluster is this one program, so its threads wait for each other."""
    cx.target.barrier(cx.b)
