"""Arithmetic that several threads do alike, because its layout gives each a copy."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.diagnose.profiling.attribution import copies_of, per_thread
from workbench.diagnose.profiling.findings.evidence import (
    Evidence,
    Finding,
    Trial,
    issue_cycles,
    mention,
    place_of,
    shape_of,
)
from workbench.diagnose.profiling.recompiling import Variant
from workbench.dumps.jobs import Outcome
from workbench.dumps.snapshot import Snapshot
from workbench.ir.graph import Graph, Op
from workbench.ir.ops import row_of
from workbench.ir.types import ScalarType, TensorType, element_of
from workbench.walks import reachable

#: It is reported if so much of the kernel's arithmetic on floats is repeated; with a run, of its work too.
_LEAST_SHARE, _LEAST_WEIGHT = 0.5, 0.3
#: Without a run: the elements that a thread must compute for nothing.
_FEWEST_REPEATS = 64


def _arithmetic(graph: Graph) -> list[Op]:
    """Indices are always somewhat replicated, and cheap."""

    def is_on_floats(op: Op) -> bool:
        element = element_of(op.results[0].type)
        return (
            isinstance(op.results[0].type, TensorType)
            and isinstance(element, ScalarType)
            and element.is_float
        )

    return [op for op in graph.ops() if row_of(op).elementwise and op.results and is_on_floats(op)]


def _repeats(op: Op) -> float:
    return per_thread(op) * (1 - 1 / copies_of(op))


def findings(evidence: Evidence) -> Iterator[Finding]:
    ops = _arithmetic(evidence.graph)
    repeats = sum(map(_repeats, ops))
    if not repeats or repeats < _LEAST_SHARE * sum(map(per_thread, ops)):
        return
    worst, weight, cost = max(ops, key=_repeats), 0.5, ""
    if run := evidence.run:
        rows = [row for row in run.costs.rows if not set(row.ops).isdisjoint(ops)]
        repeated = run.costs.total(rows)["repeated_instructions"]
        worst = max(ops, key=lambda op: evidence.counts(op)["repeated_instructions"])
        weight = issue_cycles(repeated) / evidence.busiest
        cost = f"; {repeated:,.0f} of {evidence.totals['instructions']:,.0f} instructions are repeats"
    if weight < _LEAST_WEIGHT or (not run and repeats < _FEWEST_REPEATS) or copies_of(worst) == 1:
        return
    each = per_thread(worst)
    cost = f"every thread does {each:,} `{worst.name}`, and {copies_of(worst)} threads do the same ones{cost}"
    yield _explained(worst, cost, weight, evidence)


def _explained(op: Op, cost: str, weight: float, evidence: Evidence) -> Finding:
    type_, graph = op.results[0].type, evidence.graph
    assert isinstance(type_, TensorType)
    threads = graph.num_warps * graph.warp_size
    if type_.size < threads:
        warps = max(1, type_.size // graph.warp_size)
        cause = f"its tensor ({shape_of(type_)}) has fewer elements than the program's {threads} threads"
        if warps == graph.num_warps:
            return Finding(
                "replicated", place_of(op), cost, cause, f"give each program {threads} elements", weight
            )
        edit = f"launch with num_warps={warps}, or give each program {threads} elements"
        trial = Trial(Variant({"num_warps": warps}), lambda outcome: _has_fewer_copies(op, outcome))
        return Finding("replicated", place_of(op), cost, cause, edit, weight, trial)
    makers = [value.defining_op for value in reachable(op.operands, evidence.inputs)]
    reshapes = [each for each in makers if each and each.name == "tt.reshape" and copies_of(each) > 1]
    reductions = [each for each in makers if each and each.name == "tt.reduce"]
    origin = next(iter(reshapes + reductions), None)
    cause = f"its layout is replicated{f', and comes from {mention(origin)}' if origin else ''}"
    edit = "give it a layout whose lanes and warps hold different elements"
    if reshapes:
        edit = "add the dimension with [:, None] or keep_dims=True instead of tl.reshape"
    return Finding("replicated", place_of(op), cost, cause, edit, weight)


def _has_fewer_copies(op: Op, outcome: Outcome) -> tuple[bool, str]:
    graph = Snapshot(outcome.stages["ttgir"], "<TTGIR>", metadata=outcome.metadata).graph
    copies = max((copies_of(each) for each in graph.ops(op.name) if each.location == op.location), default=1)
    return copies < copies_of(op), f"each element has {copies} owner{'s' * (copies > 1)}"
