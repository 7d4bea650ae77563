"""The barrier of a cluster. Each of its CTAs runs as a program, so they meet through a counter in memory."""

from __future__ import annotations

import math

from workbench.emulator.core import VARIABLES_TAG
from workbench.emulator.machine.state import NAMED_BARRIERS, Wait
from workbench.emulator.native import WORD
from workbench.emulator.plan import round_up
from workbench.emulator.ptx.code import ARRIVALS
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import Effect, means
from workbench.emulator.ptx.specials import cluster_number
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.target import Ordering


def _counter(x: Execution) -> Reg:
    """The launch provides one for each cluster, after the module's variables."""
    b = x.thread
    b.plan.has_atomics = True
    first = b.add(b.start_of(VARIABLES_TAG), round_up(len(b.plan.variables), WORD))
    return b.add(first, b.mul(cluster_number(b), WORD))


@means("barrier.cluster.arrive", "", "release relaxed aligned", Effect.SIGNAL, results=0)
def arrive(x: Execution) -> None:
    b = x.thread
    if math.prod(b.plan.cluster) > 1:
        ordering = Ordering(x.op.which("relaxed|release", "release"))
        x.write(ARRIVALS, x.target.atomic(b, "add", _counter(x), b.const(1, "i64"), ordering))
        b.wait(Wait.LANES)


@means("barrier.cluster.wait", "", "acquire aligned", Effect.WAIT, results=0)
def wait(x: Execution) -> None:
    b, ctas = x.thread, math.prod(x.thread.plan.cluster)
    threads, before = b.const(ctas * b.signature.threads, "i64"), x.read(ARRIVALS, 64)

    def poll(_: list[Reg]) -> tuple[Reg, list[Reg]]:
        b.leave_if_halted()
        b.wait(Wait.AGAIN)
        arrivals = x.target.atomic_load(b, _counter(x), "i64", Ordering("acquire"))
        return b.compare("eq", *(b.binary("udiv", each, threads) for each in (arrivals, before))), []

    if ctas > 1:
        b.repeat([], poll)
    b.meet(Wait.BARRIER, NAMED_BARRIERS - 1, 0)
