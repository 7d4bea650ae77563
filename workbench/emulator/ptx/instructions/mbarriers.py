"""mbarriers and proxy fences. The state that an arrival gives is the number of its phase."""

from __future__ import annotations

from workbench.emulator.machine import clocks, mbarriers
from workbench.emulator.machine.state import Engine, Wait
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import Effect, means
from workbench.emulator.ptx.instructions.memory import SCOPES, SHARED
from workbench.emulator.ptx.syntax import Operand
from workbench.passes.lowering.code import Reg

_ORDERS = f"{SHARED} relaxed acquire release cta cluster"
_ANSWER_BYTES = 16


def mbarrier_at(x: Execution, address: Operand) -> Reg:
    x.thread.plan.has_mbarriers = True
    return x.address(address, 32)


def arrive_at(
    x: Execution, address: Operand, count: Reg | int, bytes_: Reg | int, engine: Engine = Engine.THREADS
) -> Reg:
    return x.thread.ask_number(
        mbarriers.arrive, mbarrier_at(x, address), x.thread.locate("barrier"), count, bytes_, engine
    )


def _count(x: Execution, operand: Operand) -> Reg:
    return x.b.resize(x.read(operand, 32), "i64")


@means("mbarrier.init", "b64", SHARED, Effect.SHARED, results=0)
def initialise(x: Execution, address: Operand, count: Operand) -> None:
    x.thread.ask(mbarriers.initialise, mbarrier_at(x, address), x.thread.site, _count(x, count))


@means("mbarrier.inval", "b64", SHARED, Effect.SHARED, results=0)
def invalidate(x: Execution, address: Operand) -> None:
    x.thread.ask(mbarriers.invalidate, mbarrier_at(x, address), x.thread.site)


@means("mbarrier.arrive", "b64", f"{_ORDERS} expect_tx noComplete", Effect.SIGNAL)
def arrive(x: Execution, state: Operand, address: Operand, count: Operand = 1) -> None:
    counts = (1, _count(x, count)) if x.op.has("expect_tx") else (_count(x, count), 0)
    x.write(state, arrive_at(x, address, *counts))


@means("mbarrier.expect_tx mbarrier.complete_tx", "b64", _ORDERS, Effect.SIGNAL, results=0)
def count_bytes(x: Execution, address: Operand, count: Operand) -> None:
    arrive_at(x, address, 0, x.b.mul(_count(x, count), 1 if "expect" in x.op.name else -1))


@means("cp.async.mbarrier.arrive", "b64", f"noinc {SHARED}", Effect.SIGNAL, results=0)
def arrive_after_copies(x: Execution, address: Operand) -> None:
    x.thread.ask(
        mbarriers.arrive_after_copies, mbarrier_at(x, address), x.thread.site, int(not x.op.has("noinc"))
    )


@means("mbarrier.try_wait mbarrier.test_wait", "b64", f"{_ORDERS} parity", Effect.WAIT)
def test(x: Execution, d: Operand, address: Operand, phase: Operand, time: Operand = None) -> None:
    b, at, parity = x.thread, mbarrier_at(x, address), x.b.and_(x.read(phase, 32), 1)
    if x.step.is_awaited:
        b.wait(Wait.MBARRIER, b.or_(b.shl(at, 1), parity))
        x.write(d, b.const(1, "i1"))
    else:
        b.gather_lanes()
        x.write(d, b.compare("ne", b.ask_number(mbarriers.test, at, b.site, parity), 0))


@means("fence.proxy.async", "", f"global {SHARED}", Effect.SIGNAL, results=0)
def proxy_fence(x: Execution) -> None:
    if not x.op.has("global"):
        x.thread.ask(clocks.fence_proxy)


@means("fence.proxy.tensormap::generic fence.mbarrier_init", "", f"acquire release {SCOPES}", results=0)
@means("fence.proxy.alias", results=0)
def fence_caches(x: Execution, *operands: Operand) -> None:
    """The CPU's threads and engines keep no copies of memory."""


@means(
    "clusterlaunchcontrol.try_cancel",
    "b128",
    f"async {SHARED} mbarrier::complete_tx::bytes multicast::cluster::all",
    Effect.SIGNAL,
    results=0,
)
def try_cancel(x: Execution, answer: Operand, address: Operand) -> None:
    """A program may ask to take over one that has not started, and is always refused: the answer is zeros."""
    x.target.store_shared(x.b, x.address(answer, 32), [x.b.i32(0)] * (_ANSWER_BYTES // 4))
    arrive_at(x, address, 0, -_ANSWER_BYTES)


@means("clusterlaunchcontrol.query_cancel", "(pred|b32) b128", "is_canceled get_first_ctaid(::[xyz])? v4")
def read_answer(x: Execution, d: Operand, answer: Operand) -> None:
    x.write(d, x.read(answer, 128))
