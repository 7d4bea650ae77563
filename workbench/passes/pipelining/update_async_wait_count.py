"""Turns each wait for async copies into a count of load instructions, as AMD's `s_waitcnt vmcnt` needs.

It mirrors Triton's UpdateAsyncWaitCount.

Loads land in the order in which they were issued. So a wait may leave in flight all that was issued after
the copies that it waits for. Too low a count only waits longer; too high a count reads data that has not
landed. The count is therefore the minimum over every token and every path (see `wait_paths`).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from workbench.hardware import GPUS
from workbench.ir.graph import Graph, Op
from workbench.ir.syntax.translation import waits_state_their_unit
from workbench.passes.pipelining.wait_paths import UNTRACEABLE, Leg, TokenPaths
from workbench.passes.plans.async_copies import COPIES, copy_plan
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

CDNA = [gpu.processor for gpu in GPUS.values() if gpu.is_cdna]
#: The first counts commit groups, and the second load instructions.
GROUP_WAIT, INSTRUCTION_WAIT = "ttg.async_wait", "amdg.async_wait"
#: A step lists about this many legs, and ops on each, so that a trace stays linear in size.
MOST_LISTED = 48

Path = tuple[tuple[int | None, int], ...]


@compiler_pass
def update_async_wait_count(
    graph: Graph, arch: str = "", target: str = "", arch_generation_name: str = ""
) -> Iterator[Step]:
    """`arch`, under any of its three names, overrides the module's `ttg.target`."""
    arch = (arch or target or arch_generation_name or graph.target or "").removeprefix("hip:")
    if arch not in CDNA:
        found = f"the target is {arch}" if arch else "the module names no target (give the option arch)"
        why = f"Only CDNA ({', '.join(CDNA)}) waits for a count of load instructions, and {found}."
        yield Step("not-cdna", why, decision="nothing to do")
        return

    ops = graph.ops(GROUP_WAIT, INSTRUCTION_WAIT, *COPIES)
    waits = [op for op in ops if op.name not in COPIES]
    if not waits:
        yield Step("no-waits", "The module never waits for an async copy.", decision="nothing to do")
        return
    for copy in (op for op in ops if op.name in COPIES):
        plan = copy_plan(copy)
        yield Step("copy", plan.why, [copy], (), _instructions(plan.instructions), count=plan.instructions)

    chains = TokenPaths(graph, waits)
    for op in chains.global_ops_between():
        why = (
            "This global memory op lies between an async copy and its wait. The hardware counts it and we "
            "do not, so the wait may last longer than it need: move it before the copy or after the wait."
        )
        yield Step("remark", why, [op], decision="hinders overlap")

    unit_is_written = waits_state_their_unit(graph)
    for wait in waits:
        step = _judge(wait, chains, unit_is_written)
        wait.rename(INSTRUCTION_WAIT)
        wait.set_attr("num", None)
        wait.set_attr("num_inst", step.facts["count"])
        yield step


def _judge(wait: Op, chains: TokenPaths, unit_is_written: bool) -> Step:
    if not wait.operands:
        if wait.name == INSTRUCTION_WAIT and unit_is_written:
            count, why = wait.attr("num_inst"), "It has no token, and already counts instructions."
        else:
            count, why = 0, "It names no token, and groups say nothing of instructions, so it waits for all."
        facts = {"paths": (), "totals": (), "winner": None, "legs": ()}
        return Step("wait", why, [wait], (), _instructions(count), count=count, **facts)

    fewest = chains.best[wait][0]
    count = int(max(0, fewest))
    paths = chains.paths(wait, MOST_LISTED)
    origin = paths[0][0]
    if fewest == UNTRACEABLE:
        why = f"{origin.token} is an argument of {origin.start.name}, whose copies cannot be traced."
    else:
        route = " through the loop" if len(paths[0]) > 1 else ""
        among = f", the fewest on its {len(paths)} paths" if len(paths) > 1 else ""
        why = f"From {origin.token}{route} to the wait, later copies issue {_instructions(count)}{among}."
    legs = {(leg.token.id, leg.start.id, leg.end.id, leg.cost): None for path in paths for leg in path}
    return Step(
        "wait",
        why,
        [wait],
        wait.operands,
        _instructions(count),
        count=count,
        paths=tuple(map(_listed, paths)),
        totals=(count, *(sum(leg.cost for leg in path) for path in paths[1:])),
        winner=0,
        legs=tuple(legs),
    )


def _listed(path: Sequence[Leg]) -> Path:
    """The ops along a path, each with its cost. None stands for all that a long leg leaves unlisted."""
    listed: list[tuple[int | None, int]] = [(path[0].start.id, 0)]
    for leg in path:
        stops = [(stop.op.id, stop.cost) for stop in islice(leg.stops(), MOST_LISTED)]
        if len(stops) == MOST_LISTED and (unlisted := leg.cost - sum(cost for _, cost in stops)):
            listed.append((None, unlisted))
        listed += [*reversed(stops), (leg.end.id, 0)]
    return tuple(listed)


def _instructions(count: int) -> str:
    return f"{count} load instruction{'' if count == 1 else 's'}"
