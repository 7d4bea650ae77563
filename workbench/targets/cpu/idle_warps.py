"""Which warps compute a value only to throw it away.

Every warp loads a scalar, or a small tensor, and only the first stores what comes of it. So a kernel may
update such a value in place: the other warps race with the store, but nothing depends on what they load.
"""

from __future__ import annotations

from collections import defaultdict
from operator import and_

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import ops_where, row_of
from workbench.ir.types import TensorType
from workbench.passes.control_flow import callees, flows_with_calls
from workbench.passes.dataflow import propagate
from workbench.passes.memory.allocation import OFFSET
from workbench.passes.plans.registers import thread_layout_of

LOADS = ops_where(lambda row: row.load and row.through_pointers)
_ALL = -1


def idle_bits(graph: Graph) -> dict[Value, int]:
    """For each load's result, some bits of a thread's id: nothing depends on it where any of them is set."""
    ops = graph.ops()
    called = callees(ops)
    idle: dict[Value | Op, int] = defaultdict(lambda: _ALL)
    #: What each value, or the running of each op with regions, is computed from in the same warp.
    inputs: dict[Value | Op, list[Value | Op]] = defaultdict(list)
    for flow in flows_with_calls(ops):
        inputs[flow.target].append(flow.source)
    for op in ops:
        row, around, deciding = row_of(op), op.block.parent, _deciding(op)
        inputs[op].append(around)
        inputs[around if op.name == "scf.condition" else op] += deciding
        for result in op.results:
            inputs[result].append(op)
        if op.name in LOADS:
            # Every warp follows its addresses, even for a value that it throws away.
            idle |= dict.fromkeys(op.operands, 0)
        elif op in called:
            inputs[called[op]].append(op)
        elif _stays_in_warp(op):
            inputs[op] += op.operands
        elif op.successors or not (row.forwards or row.terminator or op.name in ("scf.if", "tt.func")):
            takes_part = _copy_bits(op) if row.by_one_owner else 0
            for value in op.operands if not op.successors else deciding:
                idle[value] &= takes_part
            # All warps must reach an op that has a barrier in it.
            idle[around] &= takes_part if row.store and not (row.atomic or row.allocates) else 0
    propagate(idle, dict(reversed(inputs.items())), and_)
    return {op.result: idle[op.result] & _copy_bits(op) & -graph.warp_size for op in ops if op.name in LOADS}


def _deciding(op: Op) -> tuple[Value, ...]:
    """The operands that say which way a branch or a loop goes."""
    count = {"scf.for": 3, "scf.if": 1, "scf.condition": 1, "cf.cond_br": 1}.get(op.name, 0)
    return tuple(op.operands[:count])


def _stays_in_warp(op: Op) -> bool:
    row = row_of(op)
    only_computes = row.pure or (row.combiner and row.exchange) or op.name == "tt.extern_elementwise"
    return only_computes and OFFSET not in op.attrs and not row.terminator


def _copy_bits(op: Op) -> int:
    """Those of its first tensor; every thread holds a scalar."""
    tensors = (value.type for value in op.operands if isinstance(value.type, TensorType))
    return thread_layout_of(first).copy_bits if (first := next(tensors, None)) else _ALL
