"""Spills, and programs so large that too few warps fit on a multiprocessor."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from workbench.diagnose.profiling import assembler
from workbench.diagnose.profiling.findings.evidence import (
    Evidence,
    Finding,
    Trial,
    mention,
    place_of,
    shape_of,
)
from workbench.diagnose.profiling.recompiling import Variant
from workbench.diagnose.profiling.resources import Resources, resources_from, spills_in
from workbench.dumps.jobs import Outcome
from workbench.errors import Error
from workbench.hardware import Gpu
from workbench.hardware.occupancy import multiprocessor_of
from workbench.ir.graph import Op
from workbench.ir.ops import row_of
from workbench.ir.types import MemDescType, PointerType, TensorType, bit_width
from workbench.passes.plans.registers import thread_layout_of

#: Fewer spills than this stay in the cache. As many as the second weigh as much as anything.
_FEWEST_SPILLS, _MANY_SPILLS = 8, 128
#: The registers that one tensor may take, if there is to be room for the rest.
_ROOMY = 128
_USUAL_STAGES = 3


def findings(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.run:
        return
    resources, unit = evidence.run.resources, multiprocessor_of(evidence.gpu)
    programs = resources.programs_per_multiprocessor
    # A persistent kernel asks for one program on each multiprocessor.
    is_persistent = any(op.name == "tt.get_num_programs" for op in evidence.ops)
    if (resources.spills or 0) >= _FEWEST_SPILLS:
        yield _spills(resources, evidence)
    elif (
        unit and programs is not None and programs * resources.warps <= unit.schedulers and not is_persistent
    ):
        yield _occupancy(resources, evidence)


def _registers(op: Op) -> int:
    """That its result takes in each thread. Addresses are made where they are used."""
    type_ = op.results[0].type if op.results else None
    if not isinstance(type_, TensorType) or not type_.encoding or isinstance(type_.element, PointerType):
        return 0
    return len(thread_layout_of(type_).distinct) * bit_width(type_) // 32


def _largest_tensor(evidence: Evidence) -> tuple[Op | None, str]:
    op = max(evidence.ops, key=lambda op: (_registers(op), row_of(op).dot, row_of(op).load), default=None)
    if not op or not isinstance(type_ := op.results[0].type if op.results else None, TensorType):
        return None, "a thread holds too much at once"
    return (
        op,
        f"the result of {mention(op)} ({shape_of(type_)}) alone takes {_registers(op)} registers a thread",
    )


def _spills(resources: Resources, evidence: Evidence) -> Finding:
    op, cause = _largest_tensor(evidence)
    warps = resources.warps * max(2, _registers(op) // _ROOMY if op else 0)
    edit, trial = "make the tile smaller", None
    if warps * evidence.gpu.warp_size <= evidence.gpu.threads_per_block:
        edit = f"launch with num_warps={warps}, or {edit}"
        trial = Trial(Variant({"num_warps": warps}), partial(_is_roomier, evidence.gpu, resources))
    cost = f"each thread keeps {resources.spills} registers in memory, beside its {resources.registers}"
    weight = 0.25 + min(1.5, (resources.spills or 0) / _MANY_SPILLS)
    return Finding("spills", place_of(op) if op else None, cost, cause, edit, weight, trial)


def _occupancy(resources: Resources, evidence: Evidence) -> Finding:
    warps = (resources.programs_per_multiprocessor or 0) * resources.warps
    cost = f"a multiprocessor holds only {warps} warps, so a scheduler idles whenever its warp waits"
    op, cause = _largest_tensor(evidence)
    options, edit = {"num_warps": 2 * resources.warps}, "make the tile smaller"
    if resources.limited_by == "shared memory":
        op, cause = _largest_buffer(resources, evidence)
        if (stages := evidence.code.metadata.get("num_stages", 0)) > _USUAL_STAGES and not evidence.is_gluon:
            options, cause = {"num_stages": _USUAL_STAGES}, f"{cause}, with `num_stages` = {stages}"
    edit = f"launch with {', '.join(f'{name}={number}' for name, number in options.items())}, or {edit}"
    trial = Trial(Variant(options), partial(_is_roomier, evidence.gpu, resources))
    return Finding("occupancy", place_of(op) if op else None, cost, cause, edit, 0.5, trial)


def _largest_buffer(resources: Resources, evidence: Evidence) -> tuple[Op | None, str]:
    sizes = {
        op: type_.size * bit_width(type_.element) // 8
        for op in evidence.ops
        if op.name == "ttg.local_alloc" and isinstance(type_ := op.result.type, MemDescType)
    }
    op = max(sizes, key=sizes.__getitem__, default=None)
    largest = f", {sizes[op]:,} of them for {mention(op)}" if op else ""
    return op, f"a program takes {resources.shared_bytes:,} bytes of shared memory{largest}"


def _is_roomier(gpu: Gpu, old: Resources, outcome: Outcome) -> tuple[bool, str]:
    ptx, metadata = outcome.stages["ptx"], outcome.metadata
    try:
        needs, source = assembler.assemble(ptx, gpu.capability, metadata, None)
    except Error as error:
        return False, error.cause
    new = resources_from(
        gpu, metadata["num_warps"], metadata["shared"], needs.registers, spills_in(needs, ptx), source
    )
    has_spilled = (old.spills or 0) >= _FEWEST_SPILLS
    helps = (
        (new.spills or 0) < (old.spills or 0) if has_spilled else (new.occupancy or 0) > (old.occupancy or 0)
    )
    return helps and bool(new.programs_per_multiprocessor), f"it takes {new}"
