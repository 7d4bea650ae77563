"""Lets a loop's `tcgen05` MMAs run while its threads go on, as far as their latencies allow.

Each MMA reports to a ring of mbarriers that turns with the rings of operands. What differs is who waits: the
next iteration, the same one, or the same one for an MMA that the iteration before has started.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from workbench.ir.graph import Op, Value
from workbench.passes.control_flow import constant_of
from workbench.passes.decompose.lower_mma import mmas_to_lower, report_to
from workbench.passes.inserting import Site
from workbench.passes.memory import mbarriers
from workbench.passes.pipelining.async_dots import overwrites_operand
from workbench.passes.pipelining.lookahead import Lookahead
from workbench.passes.pipelining.multibuffer_accumulator import double_buffer
from workbench.passes.pipelining.rings import Position, Rings
from workbench.passes.step import Step


def overlap_mmas(loop: Op, rings: Rings, after: Site) -> Iterator[Step]:
    for mma in mmas_to_lower(loop.graph):
        if (
            mma.block is not loop.body
            or mma.name != "ttng.tc_gen5_mma"
            or constant_of(mma.operand("pred")) != 1
        ):
            continue
        done, site = mbarriers.allocate(Site(loop), "done", rings.distance + 1), Site(mma.next or mma)
        report_to(mma, Site(mma).slot(done, rings.position.slot))
        latency, self_latency = mma.attr("tt.latency"), mma.attr("tt.self_latency")
        for name in ("tt.latency", "tt.self_latency"):
            mma.set_attr(name, None)
        sharers = [user for user in mma.operand("d").users if user is not mma and loop.contains(user)]
        is_free = (
            self_latency
            and rings.distance > 1
            and not overwrites_operand(loop, mma)
            and not loop.contains(mma.operand("d"))
        )
        if is_free and not sharers:
            wait = _wait_for_previous(site, done, rings.position, mma.operands[:2])
            ended = rings.position.after(loop)
            _wait_for_previous(
                after, done, ended, [each for each in mma.operands[:2] if not loop.contains(each)]
            )
            why = "Nothing reads the sums in the loop, so an iteration waits only for the MMA before its own."
            yield Step("async-mma", why, [mma, wait], decision="runs on into the next iteration")
        else:
            wait = mbarriers.wait(site, mma.operand("barriers"), rings.position.phase, keeps=mma.operands[:2])
            if is_free and latency and _is_fresh(mma, sharers) and (yield from double_buffer(mma)):
                yield _start_early(loop, mma, rings)
            else:
                why = (
                    "It is awaited at once: this iteration uses its sums, or the next overwrites an operand."
                )
                yield Step("wait-for-mma", why, [mma, wait], decision="synchronous")
        mbarriers.retire(after, done)


def _wait_for_previous(site: Site, done: Value, position: Position, keeps: Sequence[Value]) -> Op:
    """The first iteration asks for the lap before the first, which a new mbarrier counts as complete."""
    began_lap = site.compare("began_lap", "eq", position.slot, site.constant(0))
    phase = site.arith(
        "phase", "select", began_lap, site.arith("phase", "xori", position.phase, 1), position.phase
    )
    return mbarriers.wait(site, site.slot(done, position.previous), phase, keeps=keeps)


def _is_fresh(mma: Op, sharers: list[Op]) -> bool:
    """Whether it needs nothing from the iteration before, and is only read afterwards."""
    readers = (
        user.name == "ttng.tmem_load" and user.block is mma.block and mma.is_before(user) for user in sharers
    )
    return constant_of(mma.operand("useD")) == 0 and all(readers)


def _start_early(loop: Op, mma: Op, rings: Rings) -> Step:
    ahead = Lookahead(loop, [*rings.land_early(), mma])
    ahead.before_loop(lambda site, copies: ())
    ahead.in_loop(Site(mma), lambda site, copies: ())
    why = "With two slots of sums, the next iteration's product is computed while this one's is read."
    step = Step("early-mma", why, [mma], decision="starts one iteration early")
    mma.erase()
    return step
