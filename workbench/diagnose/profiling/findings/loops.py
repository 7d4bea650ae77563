"""Loops in which a dot waits for its loads, since they were not pipelined."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from workbench.diagnose.profiling.findings.evidence import Evidence, Finding, Trial, mention, place_of
from workbench.diagnose.profiling.recompiling import Variant, obstacle, recompiled
from workbench.dumps.capture import DUMPING, history_of
from workbench.dumps.history import History
from workbench.dumps.jobs import Outcome
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Error, Place
from workbench.ir.graph import Graph, Op
from workbench.ir.ops import row_of
from workbench.passes.pipelining.assign_latencies import alignments, loop_refusal, stages_of
from workbench.passes.pipelining.load_latencies import judge_loads
from workbench.walks import reachable

_PIPELINER = "tritongpu-assign-latencies"
_USUAL_STAGES = 3
#: By some words of the verdict on a load.
_EDITS = {
    "adjacent in shared memory": "store this matrix so that it is consecutive along k",
    "async copy": "make the load wider",
    "different shared memory": "load it once for each of its uses",
}


def loop_of(op: Op) -> Op | None:
    return next((each for each in op.ancestors() if row_of(each).loop), None)


def dots_fed_by(load: Op) -> list[Op]:
    """Those of its loop that take what it loads as a factor, in the same iteration."""
    loop = loop_of(load)

    def users(op: Op) -> list[Op]:
        if row_of(op).dot or (op is not load and row_of(op).reads_global):
            return []
        made = (
            op.parent.results if row_of(op).terminator and op.parent and op.parent is not loop else op.results
        )
        return [user for value in made for user in value.users if loop and loop.contains(user)]

    return [op for op in reachable([load], users) if row_of(op).dot]


def _waited_for(graph: Graph) -> list[Op]:
    loads = (op for op in graph.ops() if row_of(op).load and row_of(op).reads_global)
    return [load for load in loads if dots_fed_by(load)]


def findings(evidence: Evidence) -> Iterator[Finding]:
    """Gluon has no pipeliner."""
    if evidence.is_gluon:
        return
    costs = evidence.run.costs if evidence.run else None
    loads = [load for load in _waited_for(evidence.graph) if not costs or costs.runs(load) > 0]
    if not loads:
        return
    before = _before_pipeliner(evidence)
    twins = {load.location: load for load in _waited_for(before)}
    for load in loads:
        if not (found := _obstacle(twins.get(load.location, load), evidence)):
            continue
        cause, edit, options = found
        often = f", {costs.runs(load):,.0f} times a program" if costs else ""
        cost = f"the loop is not pipelined: {mention(dots_fed_by(load)[0])} waits for this load{often}"
        trial = Trial(Variant(options), partial(_is_pipelined, load)) if options else None
        yield Finding("unpipelined", place_of(load), cost, cause, edit, 1.5, trial)


def _obstacle(load: Op, evidence: Evidence) -> tuple[str, str, dict[str, int]] | None:
    """The cause, the edit, and the options that make that edit."""
    loop, is_amd = loop_of(load), evidence.gpu.is_amd
    assert loop
    if loop.name != "scf.for":
        return (
            f"{mention(loop)} is a `while`, and only a `for` is pipelined",
            "write it as `for ... in range(...)`",
            {},
        )
    for op in (load, *dots_fed_by(load)):
        if op.parent and op.parent is not loop and op.parent.name == "scf.if":
            cause = (
                f"the dots or their loads are under {mention(op.parent)}, where the pipeliner does not look"
            )
            edit = "move the loads and the dot out of the `if`: choose the pointer with tl.where, or mask"
            return cause, edit, {}
    stages = stages_of(loop, evidence.code.metadata.get("num_stages", _USUAL_STAGES))
    if stages <= 1 and "tt.num_stages" in loop.attrs:
        return f"{mention(loop)} asks for one stage", f"write tl.range(..., num_stages={_USUAL_STAGES})", {}
    if stages <= 1:
        return (
            f"`num_stages` is {stages}",
            f"launch with num_stages={_USUAL_STAGES}",
            {"num_stages": _USUAL_STAGES},
        )
    # Once the pipeliner has rewritten a loop for its other loads, its shape is no longer the user's.
    is_rewritten = any(row_of(op).is_async and row_of(op).reads_global for op in loop.walk())
    if not is_rewritten and (refusal := loop_refusal(loop, stages)):
        return refusal.why, refusal.advice, {}
    has_layouts = getattr(load.results[0].type, "encoding", None) is not None
    verdict = (
        None if is_amd or not has_layouts else judge_loads(loop, stages, alignments(loop.graph)).get(load)
    )
    if verdict and not verdict.latency:
        if verdict.level:
            needed = verdict.level + 2
            return verdict.why, f"launch with num_stages={needed}", {"num_stages": needed}
        edit = next(
            (edit for words, edit in _EDITS.items() if words in verdict.why), "simplify how it is used"
        )
        return verdict.why, edit, {}
    return None


def _before_pipeliner(evidence: Evidence) -> Graph:
    """Without Triton's passes the final IR must do. It still has the loads that were not pipelined."""
    for history in _histories(evidence):
        with suppress(Error):
            return history.named(_PIPELINER)[0].before.graph
    return evidence.graph


def _histories(evidence: Evidence) -> Iterator[History]:
    code = evidence.code
    yield from filter(None, [code.tritons])
    with suppress(Error):
        if code.passes:
            yield code.passes()
        if not obstacle(code):
            (outcome,) = recompiled(code, [Variant(environment=DUMPING, last_stage="ttgir")])
            yield history_of(outcome, "the kernel", Place(evidence.graph.file))


def _is_pipelined(load: Op, outcome: Outcome) -> tuple[bool, str]:
    graph = Snapshot(outcome.stages["ttgir"], "<TTGIR>", metadata=outcome.metadata).graph
    if any(each.location == load.location for each in _waited_for(graph)):
        return False, "Triton still does not pipeline it"
    return True, f"Triton pipelines it, in {outcome.metadata['shared']:,} bytes of shared memory"
