"""Conversions of layout that go through shared memory, and the ops between which they stand."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.diagnose.profiling.findings.evidence import (
    LEAST_WEIGHT,
    Evidence,
    Finding,
    mention,
    place_of,
    shape_of,
)
from workbench.diagnose.profiling.findings.loops import loop_of
from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import TensorType
from workbench.passes.control_flow import flows_with_calls
from workbench.passes.plans.registers import bytes_of
from workbench.walks import reachable

#: One that runs once is the price of a transposition or of a dot's result, unless it outweighs all else.
_LEAST_WEIGHT_OUTSIDE_LOOPS = 0.9


def findings(evidence: Evidence) -> Iterator[Finding]:
    module, run = evidence.code.module, evidence.run
    for op in evidence.ops:
        if op.name != "ttg.convert_layout" or not module:
            continue
        type_, is_in_loop = op.result.type, loop_of(op) is not None
        assert isinstance(type_, TensorType)
        size, weight, often = type_.size * bytes_of(type_.element), 0.5, "in each iteration"
        if run:
            rows = [row for row in run.costs.rows_of(op) if row.counts["ideal_shared_wavefronts"]]
            wavefronts = sum(row.counts["shared_wavefronts"] / len(row.ops) for row in rows)
            times = run.costs.runs(op)
            weight = wavefronts / evidence.busiest
            often = f"{times:,.0f} time{'s' * (round(times) != 1)} a program, in {wavefronts:,.0f} wavefronts"
        if weight < (LEAST_WEIGHT if is_in_loop else _LEAST_WEIGHT_OUTSIDE_LOOPS):
            continue
        if not module.layout(op.operands[0]).convert_to(module.layout(op.result)).needs_shared_memory:
            continue
        giver, taker = _giver(op, evidence), _taker(op, evidence)
        edit = "keep both in one layout" + ", by giving them one shape and order" * (not evidence.is_gluon)
        yield Finding(
            "conversion",
            place_of(op),
            f"{size:,} bytes ({shape_of(type_)}) go through shared memory, {often}",
            f"{giver} gives one layout, and {taker} wants another",
            edit + ", or convert once, outside the loop" * is_in_loop,
            weight,
        )


def _follows_layout(op: Op) -> bool:
    """Whether it takes any layout that it is given."""
    row = row_of(op)
    return op.name != "ttg.convert_layout" and (row.elementwise or row.rearranges or row.forwards)


def _first_named(ops: list[Op], otherwise: str) -> str:
    """Another conversion is named only if nothing else has a say."""
    return mention(min(ops, key=lambda op: op.name == "ttg.convert_layout")) if ops else otherwise


def _giver(conversion: Op, evidence: Evidence) -> str:
    def inputs(value: Value) -> list[Value]:
        op = value.defining_op
        found = evidence.inputs(value) if not op or _follows_layout(op) else []
        return [each for each in found if isinstance(each.type, TensorType)]

    makers = [value.defining_op for value in reachable(conversion.operands, inputs)]
    firm = [op for op in makers if op and op.operands and not _follows_layout(op) and op.name != "tt.splat"]
    return _first_named(firm or [op for op in makers if op], "an argument")


def _taker(conversion: Op, evidence: Evidence) -> str:
    flows = flows_with_calls(evidence.ops)

    def outputs(value: Value) -> list[Value]:
        users = (user for user in value.users if _follows_layout(user) and not row_of(user).forwards)
        return [
            *(flow.target for flow in flows if flow.source is value),
            *(r for u in users for r in u.results),
        ]

    users = [user for value in reachable(conversion.results, outputs) for user in value.users]
    firm = [op for op in users if not _follows_layout(op) and op.name != "ttg.convert_layout"]
    return _first_named(firm or users, "nothing")
