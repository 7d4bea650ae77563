"""Accesses to shared memory whose lanes meet in a bank."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from workbench.diagnose.profiling.findings.evidence import LEAST_WEIGHT, Evidence, Finding, mention, place_of
from workbench.errors import Error
from workbench.ir.graph import Op, Value
from workbench.ir.module import Module
from workbench.ir.ops import row_of
from workbench.ir.types import MemDescType, TensorType
from workbench.layouts.banks import BankConflicts, bank_conflicts
from workbench.layouts.encodings import NvmmaShared
from workbench.layouts.suggestion import suggest_shared_layout
from workbench.passes.memory.allocation import allocations_behind

_ACCESSES = ("ttg.local_load", "ttg.local_store", "ttg.local_alloc", "ttg.async_copy_global_to_local")
#: What the lanes of these do depends on their data.
_BY_DATA = {
    "tt.histogram": "lanes count into bins that share a bank, or into the same bin",
    "tt.gather": "lanes pick elements that share a bank",
}


class _Access(NamedTuple):
    op: Op
    tensor: Value
    buffer: Value

    @property
    def is_load(self) -> bool:
        return self.op.name == "ttg.local_load"


def findings(evidence: Evidence) -> Iterator[Finding]:
    module, run = evidence.code.module, evidence.run
    if not module:
        return
    accesses = [access for op in evidence.ops if (access := _access_of(op))]
    for access in accesses:
        counts = evidence.counts(access.op)
        own, ideal = counts["shared_wavefronts"], counts["ideal_shared_wavefronts"]
        if run and own - ideal < LEAST_WEIGHT * evidence.busiest:
            continue
        conflicts = _conflicts(module, access, evidence)
        if not conflicts or conflicts.ways == 1:
            continue
        cost = f"{own:,.0f} wavefronts where {ideal:,.0f} would do"
        if not run:
            cost = f"each {conflicts.name} takes {conflicts.ways} times its cycles (as workbench lowers it)"
        cause = f"in {mention(access.op)}, {conflicts.ways} lanes of a phase meet in one bank"
        weight = (own - ideal) / evidence.busiest if run else 1 - 1 / conflicts.ways
        edit = _better_layout(module, access, accesses, conflicts, evidence)
        yield Finding("bank conflicts", place_of(access.op), cost, cause, edit, weight)
    for row in run.costs.rows if run else ():
        own, ideal = row.counts["shared_wavefronts"], row.counts["ideal_shared_wavefronts"]
        if (
            row.ops
            and all(row_of(op).exchange for op in row.ops)
            and own - ideal >= 2 * LEAST_WEIGHT * evidence.busiest
        ):
            op, cost = row.ops[0], f"{own:,.0f} wavefronts where {ideal:,.0f} would do"
            cause = f"in {mention(op)}, {_BY_DATA.get(op.name, 'lanes meet in a bank of its scratch buffer')}"
            edit = (
                "spread the values"
                if op.name in _BY_DATA
                else "the compiler lays that out: try another tile shape"
            )
            yield Finding("bank conflicts", row.source, cost, cause, edit, (own - ideal) / evidence.busiest)


def _access_of(op: Op) -> _Access | None:
    values = [*op.operands, *op.results] if op.name in _ACCESSES else []
    tensors, buffers = (
        [each for each in values if isinstance(each.type, kind)] for kind in (TensorType, MemDescType)
    )
    return _Access(op, tensors[0], buffers[0]) if tensors and buffers else None


def _element(access: _Access) -> str:
    assert isinstance(access.buffer.type, MemDescType)
    return str(access.buffer.type.element)


def _conflicts(module: Module, access: _Access, evidence: Evidence) -> BankConflicts | None:
    """None for a buffer whose layout the model of banks does not have."""
    try:
        layouts = module.layout(access.tensor), module.layout(access.buffer)
        return bank_conflicts(
            *layouts, _element(access), evidence.gpu.name, access="load" if access.is_load else "store"
        )
    except Error:
        return None


def _better_layout(
    module: Module, access: _Access, accesses: list[_Access], conflicts: BankConflicts, evidence: Evidence
) -> str:
    """One that serves every access to the same allocation."""
    if isinstance(conflicts.shared.encoding, NvmmaShared) and not evidence.is_gluon:
        return "the tensor cores fix this buffer's layout: store the matrix so that it is consecutive along k"
    behind = {
        value: set(ops)
        for each in evidence.graph.functions
        for value, ops in allocations_behind(each).items()
    }
    own, shape = behind.get(access.buffer, set()), conflicts.layout.shape
    fellows = [each for each in accesses if each == access or own & behind.get(each.buffer, set())]
    layouts = [module.layout(each.tensor) for each in sorted(fellows, key=lambda each: each.is_load)]
    writer, *readers = [layout for layout in layouts if layout.shape == shape]
    best = suggest_shared_layout(
        writer, readers or [writer], _element(access), evidence.gpu.name, release=module.release
    )
    if best.ways >= conflicts.ways:
        return "no swizzle of the buffer does better: change the tensor's layout, or its order"
    gain = "has no conflicts" if best.ways == 1 else f"has {best.ways} ways at most"
    return f"give the buffer the layout {best.text}, which {gain}" + " (Gluon lets you choose)" * (
        not evidence.is_gluon
    )
