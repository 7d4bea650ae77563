"""mbarriers that threads and `cp.async` arrive at. One thread acts for all, and every thread waits."""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.targets.cuda.ptx import Statement

RULES: dict[str, Rule] = {}


def _predicate(cx: Lowering, op: Op) -> Reg | None:
    given = op.optional_operand("pred")
    return cx.scalar(given) if given else None


def _act(cx: Lowering, op: Op, text: str, mask: Reg | None) -> None:
    """`{}` in the text stands for the mbarrier's address."""
    ptx = Statement(cx.b)
    ptx.emit(ptx.guard(mask) + text.format(ptx.shared_address(cx.b.add(*cx[op.operands[0]]))))


def _first_thread(cx: Lowering) -> Reg:
    return cx.b.compare("eq", cx.thread, 0)


@lowers("ttng.init_barrier", table=RULES)
def initialise(cx: Lowering, op: Op) -> None:
    """One thread sets the number of arrivals that each phase takes."""
    _act(cx, op, f"mbarrier.init.shared.b64 {{}}, {op.attr('count')};", _first_thread(cx))


@lowers("ttng.inval_barrier", table=RULES)
def invalidate(cx: Lowering, op: Op) -> None:
    """One thread gives the mbarrier's word back to shared memory."""
    _act(cx, op, "mbarrier.inval.shared.b64 {};", _first_thread(cx))


@lowers("ttng.arrive_barrier", table=RULES)
def arrive(cx: Lowering, op: Op) -> None:
    """One thread arrives for all. On Ampere, an arrival that counts for several may not end the phase."""
    mask = cx.b.all_of(_first_thread(cx), _predicate(cx, op))
    if (others := op.attr("count", 1) - 1) > 0:
        _act(cx, op, f"mbarrier.arrive.noComplete.shared.b64 _, {{}}, {others};", mask)
    _act(cx, op, "mbarrier.arrive.shared.b64 _, {};", mask)


@lowers("ttng.async_copy_mbarrier_arrive", table=RULES)
def arrive_after_copies(cx: Lowering, op: Op) -> None:
    """Each thread arrives once its own async copies have landed."""
    _act(cx, op, f"cp.async.mbarrier.arrive{'.noinc' * bool(op.attr('noIncrement'))}.shared.b64 {{}};", None)


@lowers("ttng.wait_barrier", table=RULES)
def wait(cx: Lowering, op: Op) -> None:
    """Each thread tests the mbarrier until the phase of this parity is over."""
    b, address = cx.b, cx.b.add(*cx[op.operands[0]])
    parity = b.and_(cx.scalar(op.operand("phase")), 1)

    def test(_: list[Reg]) -> tuple[Reg, list[Reg]]:
        ptx = Statement(b)
        ptx.results(["i1"])
        operands = f"$0, {ptx.shared_address(address)}, {ptx.input(parity)}"
        (is_over,) = ptx.emit(f"mbarrier.test_wait.parity.shared.b64 {operands};")
        return b.not_(is_over), []

    b.repeat([], test, enter=_predicate(cx, op))
