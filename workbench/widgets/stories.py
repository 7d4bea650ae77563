"""What an analysis found about one op, arranged for drawing: a wait's paths, or an MMA's chains.

A story has chains of ops, the edges between those ops, the ops that block, and verdicts in a few words.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from workbench.ir.graph import Graph, Op, Value
from workbench.passes.pipelining.load_latencies import MMAS
from workbench.passes.pipelining.update_async_wait_count import GROUP_WAIT, INSTRUCTION_WAIT
from workbench.passes.step import Step
from workbench.widgets.questions import Json

#: The ops that have a story, and the pass whose steps tell it.
TELLERS = dict.fromkeys((GROUP_WAIT, INSTRUCTION_WAIT), "update-async-wait-count")
TELLERS |= dict.fromkeys(sorted(MMAS), "assign-latencies")

#: For each verdict on an MMA: the value worth showing, its words, and its tone.
_VERDICTS = (
    ("pipelineable", True, "✓ operands can be pipelined", "good"),
    ("pipelineable", False, "✕ operands cannot be pipelined", "bad"),
    ("loads_after", True, "loads after the MMA", "plain"),
    ("needs_multibuffer", True, "needs several buffers", "plain"),
    ("can_multibuffer", True, "can have several buffers", "plain"),
    ("read_modify_write", True, "read, modified, written", "plain"),
    ("cycle", True, "✕ accumulators form a cycle", "bad"),
    ("feeds_other_mma", True, "✕ feeds another MMA", "bad"),
)
#: The analysis is meant for IR from before the pipeliner, so its verdicts on such an MMA say nothing.
_PIPELINED = {
    "title": "Already pipelined",
    "verdicts": [["✓ asynchronous", "good"], ["✓ reads a staged buffer", "good"]],
    "advice": "Latencies are assigned before the pipeliner runs. To see why it got one, look at earlier IR.",
    "blockers": [],
}


def stories(steps: Iterable[Step], graph: Graph) -> dict[int, Json]:
    """By op id, for the ops of `graph`."""
    told = [step for step in steps if step.pass_name in TELLERS.values() and step.rule in ("wait", "mma")]
    order = {op.id: at for at, op in enumerate(graph.ops())} if told else {}
    return {
        step.ops[0].id: _wait(step, order) if step.rule == "wait" else _mma(step, graph, order)
        for step in told
        if step.facts.get("paths") or step.facts.get("chains")
    }


def _wait(step: Step, order: dict[int, int]) -> Json:
    facts = step.facts
    chains = []
    notes: dict[int, str] = {}
    for number, (path, total) in enumerate(zip(facts["paths"], facts["totals"], strict=True)):
        running: dict[int, list[str]] = defaultdict(list)
        for (op, cost), so_far in zip(path, accumulate(cost for _, cost in path), strict=True):
            if op is not None:
                running[op].append(str(so_far))
                notes |= {op: f"issues {cost}"} if cost else {}
        chains.append(
            {
                "title": f"path {number + 1}:",
                "outcome": str(total),
                "decides": number == facts["winner"],
                "ops": [op for op, _ in path if op is not None],
                "badges": {op: f"count {', '.join(dict.fromkeys(counts))}" for op, counts in running.items()},
            }
        )
    links = [pairwise(chain["ops"]) for chain in chains]
    return {
        "title": f"May leave {step.decision} in flight",
        "verdicts": [],
        "advice": "",
        "decider": "minimum",
        "chains": chains,
        "edges": _edges(links, order),
        "blockers": [],
        "notes": notes,
    }


def _mma(step: Step, graph: Graph, order: dict[int, int]) -> Json:
    facts = step.facts
    chains = [{"title": title, "ops": ops, "badges": {}} for title, ops in facts["chains"].items()]
    links = [list(pairwise(ops)) for ops in facts["chains"].values()]
    chained = {op for ops in facts["chains"].values() for op in ops}
    links.append(
        [
            pair
            for blocker in facts["blockers"]
            if blocker in order and blocker not in chained
            for pair in _ties(graph.op(blocker), chained)
        ]
    )
    story = {
        "title": step.decision.capitalize(),
        "verdicts": [[words, tone] for name, shown, words, tone in _VERDICTS if facts.get(name) is shown],
        "advice": facts["advice"],
        "chains": chains,
        "edges": _edges(links, order),
        "blockers": facts["blockers"],
        "notes": {},
    }
    return story | _PIPELINED if _is_pipelined(graph.find(step.ops[0].id)) else story


def _is_pipelined(mma: Op | Value | None) -> bool:
    """The pipeliner leaves an MMA that signals a barrier, and that reads one of a buffer's stages."""
    if not isinstance(mma, Op) or not (mma.operand_group("barriers") or "is_async" in mma.attrs):
        return False
    views = [mma.operand(name).defining_op for name in ("a", "b")]
    for view in views:
        if view and view.name.startswith("ttg.memdesc_"):
            views.append(view.operands[0].defining_op)
    return any(
        view and view.name == "ttg.memdesc_index" and mma.block.parent.contains(view) for view in views
    )


def _ties(op: Op, others: set[int]) -> list[tuple[int, int]]:
    definitions = (value.defining_op for value in op.operands)
    return [(definition.id, op.id) for definition in definitions if definition and definition.id in others]


def _edges(links: Sequence[Iterable[tuple[int, int]]], order: dict[int, int]) -> list[Json]:
    """[from, to, whether it goes round a loop, the chains that take it]."""
    takers: dict[tuple[int, int], list[int]] = defaultdict(list)
    for chain, pairs in enumerate(links):
        for start, end in pairs:
            if start != end and start in order and end in order:
                takers[start, end].append(chain)
    return [[start, end, order[end] < order[start], chains] for (start, end), chains in takers.items()]
