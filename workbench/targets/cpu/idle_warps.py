"""Which warps compute a value only to throw it away.

Every warp loads a scalar, or a small tensor, and only the first stores what comes of it. So a kernel may
update such a value in place: the other warps race with the store, but nothing depends on what they load.
"""

from __future__ import annotations

from collections import defaultdict

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import TensorType
from workbench.passes.axis_info import flows_with_calls
from workbench.passes.control_flow import FORWARDING_OPS, callee_of
from workbench.passes.memory.allocation import OFFSET
from workbench.passes.plans.registers import thread_layout_of

LOADS = ("tt.load", "amdg.buffer_load")
#: Of the threads that hold an element, only the first takes part in these.
_BY_FIRST_OWNER = (
    *("tt.store", "tt.atomic_rmw", "tt.atomic_cas", "tt.atomic_store", "tt.print", "tt.histogram"),
    *("amdg.buffer_store", "amdg.buffer_atomic_rmw", "amdg.buffer_atomic_cas"),
    *("ttg.local_alloc", "ttg.local_store", "ttg.convert_layout", "tt.reduce"),
)
_ALL = -1


def idle_bits(graph: Graph) -> dict[Value, int]:
    """For each load's result, some bits of a thread's id: nothing depends on it where any of them is set."""
    ops = graph.ops()
    functions = {op.attr("sym_name"): op for op in ops if op.name == "tt.func"}
    idle: dict[Value | Op, int] = defaultdict(lambda: _ALL)
    #: What each value, or the running of each op with regions, is computed from in the same warp.
    inputs: dict[Value | Op, list[Value | Op]] = defaultdict(list)
    for flow in flows_with_calls(ops):
        inputs[flow.target].append(flow.source)
    for op in ops:
        around, deciding = op.block.parent, _deciding(op)
        inputs[op].append(around)
        inputs[around if op.name == "scf.condition" else op] += deciding
        for result in op.results:
            inputs[result].append(op)
        if op.name in LOADS:
            # Every warp follows its addresses, even for a value that it throws away.
            idle |= dict.fromkeys(op.operands, 0)
        elif op.name == "tt.call" and (callee := callee_of(op, functions)):
            inputs[callee].append(op)
        elif _stays_in_warp(op):
            inputs[op] += op.operands
        elif op.successors or not (
            op.name in (*FORWARDING_OPS, "scf.if", "tt.func") or row_of(op).terminator
        ):
            takes_part = _copy_bits(op) if op.name in _BY_FIRST_OWNER else 0
            for value in op.operands if not op.successors else deciding:
                idle[value] &= takes_part
            # All warps must reach an op that has a barrier in it.
            idle[around] &= takes_part if op.name.endswith("store") else 0
    pending = list(idle)
    while pending:
        node = pending.pop()
        for each in inputs[node]:
            if idle[each] & ~idle[node]:
                idle[each] &= idle[node]
                pending.append(each)
    return {op.result: idle[op.result] & _copy_bits(op) & -graph.warp_size for op in ops if op.name in LOADS}


def _deciding(op: Op) -> tuple[Value, ...]:
    """The operands that say which way a branch or a loop goes."""
    count = {"scf.for": 3, "scf.if": 1, "scf.condition": 1, "cf.cond_br": 1}.get(op.name, 0)
    return tuple(op.operands[:count])


def _stays_in_warp(op: Op) -> bool:
    is_pure = row_of(op).pure or op.name in ("tt.reduce", "tt.scan", "tt.extern_elementwise")
    return is_pure and OFFSET not in op.attrs and not row_of(op).terminator


def _copy_bits(op: Op) -> int:
    """Those of its first tensor; every thread holds a scalar."""
    tensors = (value.type for value in op.operands if isinstance(value.type, TensorType))
    return thread_layout_of(first).copy_bits if (first := next(tensors, None)) else _ALL
