"""Marks the loads and MMAs of each loop with how many iterations their users may lag behind them.

It mirrors Triton's AssignLatencies.

`tt.latency = n` lets a pipeliner put an op's users n stages later. `tt.self_latency = 1` lets an MMA still be
running when the next iteration issues it again. The analyses are `load_latencies` and `mma_analysis`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from workbench.ir.graph import Graph, Op
from workbench.ir.ops import row_of
from workbench.passes.axis_info import AxisInfos, analyse
from workbench.passes.pipelining.load_latencies import MMAS, judge_loads
from workbench.passes.pipelining.mma_analysis import LoopAnalysis, MmaVerdict
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step


class Decision(NamedTuple):
    latency: int
    self_latency: int
    why: str
    advice: str = ""
    blockers: tuple[Op, ...] = ()


@compiler_pass
def assign_latencies(graph: Graph, num_stages: int = 3) -> Iterator[Step]:
    """A loop's `tt.num_stages` overrides `num_stages`."""
    ops = graph.ops("scf.for", *MMAS)
    if not any(op.name == "scf.for" for op in ops):
        yield Step("no-loops", "Only the ops of an scf.for have latencies.", decision="nothing to do")
    infos = None
    for op in ops:
        if op.name in MMAS:
            if op.block.parent.name != "scf.for":
                why = f"It stands in {op.block.parent.name}; only an MMA directly in a loop is pipelined."
                yield Step("not-in-loop", why, [op], decision="no latency")
            continue
        stages = stages_of(op, num_stages)
        refusal = loop_refusal(op, stages)
        if not refusal and any("tt.latency" in inner.attrs for inner in op.body.ops):
            refusal = Decision(0, 0, "the loop already has latencies, which are kept")
        if refusal:
            yield Step("skip-loop", sentence(refusal.why), [op, *refusal.blockers], decision="skipped")
        infos = alignments(graph) if infos is None else infos
        yield from _assign(op, stages, infos, refusal)


def _assign(loop: Op, stages: int, infos: AxisInfos, refusal: Decision | None) -> Iterator[Step]:
    mmas = [op for op in loop.body.ops if op.name in MMAS]
    loads = judge_loads(loop, stages, infos) if mmas or not refusal else {}
    for load, (latency, level, why) in () if refusal else loads.items():
        if latency:
            load.set_attr("tt.latency", latency)
        outcome = f"latency {latency}" if latency else "no latency"
        yield Step("load", sentence(why), [load], load.results, outcome, latency=latency, level=level)
    if not mmas:
        return
    analysis = LoopAnalysis(loop, loads)
    barred = refusal or synchronous_dot(loop)
    for mma in mmas:
        verdict = analysis.judge(mma)
        decision = barred or decide(verdict, loop)
        if decision.latency:
            mma.set_attr("tt.latency", decision.latency)
        if decision.self_latency:
            mma.set_attr("tt.self_latency", decision.self_latency)
        yield _explain(mma, verdict, decision)


def alignments(graph: Graph) -> AxisInfos:
    """A latency only chooses a schedule, so it rests on the same view of alignment as Triton's does."""
    return analyse(graph, assume_non_negative=True)


def stages_of(loop: Op, default: int) -> int:
    stages = loop.attr("tt.num_stages", default)
    if not isinstance(stages, int):
        raise loop.error(f"needs a whole number of stages, not {stages}")
    return stages


def loop_refusal(loop: Op, stages: int) -> Decision | None:
    """Why no op of this loop can be pipelined, if that is so."""
    if stages <= 1:
        return Decision(0, 0, "the loop has only one stage", "ask for two or more stages")
    if inner := [op for op in loop.body.ops if row_of(op).loop]:
        return Decision(0, 0, "only innermost loops are pipelined", "flatten the loops", (inner[0],))
    back_edge = loop.body.terminator
    if passed := [value for value in back_edge.operands if value.defining_op is None]:
        why = f"the loop yields the argument {passed[0]}, so a value may live for more than one iteration"
        return Decision(0, 0, why, "yield only the results of ops", (back_edge,))
    return None


def synchronous_dot(loop: Op) -> Decision | None:
    dots = tuple(op for op in loop.body.ops if op.name == "tt.dot")
    why = "the loop also has a synchronous tt.dot, beside which pipelining an MMA does not pay"
    return Decision(0, 0, why, "make every dot of the loop an MMAv5", dots) if dots else None


def decide(verdict: MmaVerdict, loop: Op) -> Decision:
    """An MMA's latencies, from its verdicts."""
    stuck = {title: found for title, found in verdict.operands.items() if not found.pipelineable}
    if not verdict.determined or (stuck and verdict.loads_after):
        title, found = min(stuck.items(), key=lambda item: item[1].blocker is not None)
        also = "there is nowhere known to wait for the MMA" if not found.blocker else verdict.loads_after.why
        blockers = tuple(op for each in stuck.values() for op in (each.blocker, *each.chain)[:2] if op)
        return Decision(0, 0, f"{title} {found.why}; and {also}", f"{title}: {found.advice}", blockers[:1])

    for hazard, advice in (
        (verdict.cycle, "accumulate both products in one accumulator, or in two that are added afterwards"),
        (verdict.feeds_other_mma, "keep the state in registers, and add each product to it there"),
    ):
        if hazard:
            return Decision(0, 1, hazard.why, advice, hazard.chain[-1:])

    decision = _users_can_lag(verdict, loop)
    for title, found in list(stuck.items())[:1]:
        why = f"{decision.why}; the next iteration waits for it before writing {title}, which {found.why}"
        decision = decision._replace(why=why, advice=decision.advice or f"{title}: {found.advice}")
    if "tt.warp_specialize" not in loop.attrs:
        return decision
    if modified := verdict.read_modify_write:
        why = (
            f"in a warp-specialised loop an MMA cannot run ahead if it is read-modify-written: {modified.why}"
        )
        return Decision(0, 1, why, "modify the accumulator only after the loop", modified.chain[-1:])
    why = f"{decision.why}; a partition of its own in the warp-specialised loop adds one stage"
    return decision._replace(latency=decision.latency + 1, why=why)


def _users_can_lag(verdict: MmaVerdict, loop: Op) -> Decision:
    needed, possible = verdict.needs_multibuffer, verdict.can_multibuffer
    if not needed:
        return Decision(1, 1, "nothing reads the accumulator in the loop, so the MMA can run on")
    need = "the accumulator needs several buffers" + (
        ", as it is read in the loop" if verdict.hoisted else ""
    )
    if not verdict.hoisted and not possible:
        return Decision(0, 1, verdict.hoisted.why, "allocate it before the loop", verdict.hoisted.chain)
    if not possible:
        advice = "read the accumulator only after the loop, or overwrite it in the loop"
        return Decision(0, 1, f"{need}, but {possible.why}, which is where they change", advice, needed.chain)
    if "tt.disallow_acc_multi_buffer" in loop.attrs:
        return Decision(
            0, 1, f"{need}, which the loop forbids", "remove tt.disallow_acc_multi_buffer", (loop,)
        )
    return Decision(1, 1, f"{need}, and can have them: {possible.why}")


def _explain(mma: Op, verdict: MmaVerdict, decision: Decision) -> Step:
    findings = {
        "loads_after": verdict.loads_after,
        "needs_multibuffer": verdict.needs_multibuffer,
        "can_multibuffer": verdict.can_multibuffer,
        "read_modify_write": verdict.read_modify_write,
        "cycle": verdict.cycle,
        "feeds_other_mma": verdict.feeds_other_mma,
    }
    chains = {title: (*found.chain, mma) for title, found in verdict.operands.items()}
    chains["accumulator"] = (*verdict.hoisted.chain, mma)
    chains |= {name.replace("_", " "): found.chain for name, found in findings.items() if found.chain}
    definitions = [found.blocker for found in verdict.operands.values() if found.blocker]
    blockers = list(dict.fromkeys([*decision.blockers, *definitions]))
    return Step(
        "mma",
        sentence(decision.why),
        [mma, *blockers],
        (),
        f"latency {decision.latency}, self latency {decision.self_latency}",
        latency=decision.latency,
        self_latency=decision.self_latency,
        pipelineable=verdict.pipelineable,
        determined=verdict.determined,
        **{name: found.holds for name, found in findings.items()},
        operands={title: found.why for title, found in verdict.operands.items()},
        chains={title: tuple(op.id for op in chain) for title, chain in chains.items()},
        blockers=tuple(op.id for op in blockers),
        advice=sentence(decision.advice),
    )


def sentence(clause: str) -> str:
    return clause and f"{clause[0].upper()}{clause[1:]}."
