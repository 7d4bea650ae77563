"""mbarriers, and clusters of one CTA. One thread acts for its partition, and every thread waits."""

from __future__ import annotations

from workbench.ir.graph import Op, Value
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.passes.memory.mbarriers import BY_WARPS, arrives_by_warps
from workbench.targets.cuda.ptx import Statement
from workbench.targets.cuda.threads import leader, predicate, sync_warp

RULES: dict[str, Rule] = {}
HOPPER_RULES: dict[str, Rule] = {}


def address_of(cx: Lowering, mbarrier: Value) -> Reg:
    return cx.b.add(*cx[mbarrier])


def _act(cx: Lowering, op: Op, text: str, mask: Reg | None) -> None:
    """`{}` in the text stands for the mbarrier's address."""
    ptx = Statement(cx.b)
    ptx.emit(ptx.guard(mask) + text.format(ptx.shared_address(address_of(cx, op.operands[0]))))


@lowers("ttng.init_barrier", table=RULES)
def initialise(cx: Lowering, op: Op) -> None:
    """One thread sets the number of arrivals that each phase takes."""
    _act(cx, op, f"mbarrier.init.shared.b64 {{}}, {op.attr('count')};", leader(cx))


@lowers("ttng.inval_barrier", table=RULES)
def invalidate(cx: Lowering, op: Op) -> None:
    """One thread gives the mbarrier's word back to shared memory."""
    _act(cx, op, "mbarrier.inval.shared.b64 {};", leader(cx))


@lowers("ttng.arrive_barrier", table=RULES)
def arrive(cx: Lowering, op: Op) -> None:
    """One thread arrives for all. On Ampere, an arrival that counts for several may not end the phase."""
    count = op.attr("count", 1)
    if arrives_by_warps(op):
        if count != cx.num_warps:
            raise op.error(f"is marked {BY_WARPS}, so it must count {cx.num_warps}, one for each warp")
        sync_warp(cx.b)
        first_lane = cx.b.compare("eq", cx.b.and_(cx.thread, cx.warp_size - 1), 0)
        _act(cx, op, "mbarrier.arrive.shared.b64 _, {};", cx.b.all_of(first_lane, predicate(cx, op)))
        return
    mask = cx.b.all_of(leader(cx), predicate(cx, op))
    if count > 1 and cx.target.gpu.has_async_proxy:
        _act(cx, op, f"mbarrier.arrive.shared.b64 _, {{}}, {count};", mask)
        return
    if count > 1:
        _act(cx, op, f"mbarrier.arrive.noComplete.shared.b64 _, {{}}, {count - 1};", mask)
    _act(cx, op, "mbarrier.arrive.shared.b64 _, {};", mask)


@lowers("ttng.barrier_expect", table=HOPPER_RULES)
def expect(cx: Lowering, op: Op) -> None:
    """One thread arrives for all, and the phase lasts until copies have brought this many bytes."""
    mask = cx.b.all_of(leader(cx), predicate(cx, op))
    _act(cx, op, f"mbarrier.arrive.expect_tx.shared.b64 _, {{}}, {op.attr('size')};", mask)


@lowers("ttng.async_copy_mbarrier_arrive", table=RULES)
def arrive_after_copies(cx: Lowering, op: Op) -> None:
    """Each thread arrives once its own async copies have landed."""
    _act(cx, op, f"cp.async.mbarrier.arrive{'.noinc' * bool(op.attr('noIncrement'))}.shared.b64 {{}};", None)


def _parity(cx: Lowering, op: Op) -> Reg:
    return cx.b.and_(cx.scalar(op.operand("phase")), 1)


@lowers("ttng.wait_barrier", table=RULES)
def wait(cx: Lowering, op: Op) -> None:
    """Each thread tests the mbarrier until the phase of this parity is over. `try_wait` sleeps a while."""
    b, ptx = cx.b, Statement(cx.b)
    parity, mask = _parity(cx, op), b.all_of(predicate(cx, op))
    test = "try_wait" if cx.target.gpu.has_async_proxy else "test_wait"
    operands = f"{ptx.shared_address(address_of(cx, op.operands[0]))}, {ptx.input(parity)}"
    lines = [
        ".reg .pred is_over;",
        *([f"@!{ptx.input(mask)} bra.uni done;"] if mask else []),
        "again:",
        f"mbarrier.{test}.parity.shared.b64 is_over, {operands};",
        "@!is_over bra.uni again;",
        *["done:"] * bool(mask),
    ]
    ptx.emit("\n\t".join(["{", *lines, "}"]))


@lowers("ttng.cluster_arrive", "ttng.fence_mbarrier_init_release_cluster", table=HOPPER_RULES)
def tell_cluster(cx: Lowering, op: Op) -> None:
    """The cluster is this one CTA, so there is no other to tell."""


@lowers("ttng.cluster_wait", "ttng.cluster_barrier", table=HOPPER_RULES)
def cluster_barrier(cx: Lowering, op: Op) -> None:
    """The cluster is this one CTA, so its threads wait for each other."""
    cx.target.barrier(cx.b)
