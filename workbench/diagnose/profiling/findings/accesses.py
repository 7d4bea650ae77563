"""Loads and stores that are narrow, or whose lanes are far apart."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from workbench.diagnose.profiling.findings import promises
from workbench.diagnose.profiling.findings.causes import MULTIPLE, Access, Causes, is_argument
from workbench.diagnose.profiling.findings.evidence import (
    Evidence,
    Finding,
    Trial,
    cache_cycles,
    listed,
    mention,
    place_of,
)
from workbench.diagnose.profiling.findings.loops import dots_fed_by
from workbench.hardware import WIDEST_ACCESS
from workbench.hardware.gpus import SECTOR_BYTES
from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import PointerType, TensorType
from workbench.passes.control_flow import constant_of
from workbench.passes.plans.registers import element_size, thread_layout_of
from workbench.passes.plans.widths import addressing

#: An access is reported if it wastes this share of the kernel's requests, or of its sectors.
_LEAST_SHARE = 0.15
#: And if that is not lost in the rest of its work.
_LEAST_WEIGHT = 0.005
_MOST_FIELDS = 16
_UNITS = ("requests", "sectors")
_SCALINGS = ("arith.muli", "arith.shli")
#: Where the code is narrower than this analysis allows, its compiler saw less through one of these.
_RESHAPES = ("tt.reshape", "tt.trans", "tt.join", "tt.split", "tt.cat")
_OPAQUE = (*_RESHAPES, "arith.andi", "arith.ori", "arith.xori", "arith.remsi", "arith.remui", "arith.select")


def findings(evidence: Evidence) -> Iterator[Finding]:
    causes = Causes(evidence)
    for op in evidence.ops:
        operands = addressing(op)
        access = Access(op, *operands) if operands else None
        if access and isinstance(access.addresses.type, TensorType) and evidence.has_run(op):
            yield from _Inquiry(evidence, causes, access).findings()


class _Inquiry:
    """Into one access. Widths count elements."""

    def __init__(self, evidence: Evidence, causes: Causes, access: Access) -> None:
        self.evidence, self.causes, self.access, self.op = evidence, causes, access, access.op
        self.verb = "load" if row_of(self.op).reads_global else "store"
        self.size, type_, graph = element_size(access.pointer.type), access.addresses.type, evidence.graph
        assert isinstance(type_, TensorType)
        self.layout = thread_layout_of(type_) if type_.encoding else None
        held = type_.size // (graph.num_warps * graph.warp_size)
        self.wanted = max(1, min(WIDEST_ACCESS // self.size, held))
        self.allowed = min(self.wanted, access.width(causes.infos()))
        rows = evidence.run.costs.rows_of(self.op) if evidence.run else ()
        measured = min((row.narrowest for row in rows if row.narrowest), default=0) // self.size
        #: Whether other ops at its position in the source may account for what was measured.
        self.is_shared = any(len(row.ops) > 1 for row in rows if row.narrowest)
        in_a_row = max(map(self.layout.run, range(type_.rank))) if self.layout else self.wanted
        self.expected = min(self.allowed, in_a_row)
        self.width = max(measured, self.expected if self.is_shared else 1) if measured else self.expected
        self.counts = evidence.counts(self.op)

    def _excess(self, unit: str) -> tuple[float, float]:
        """Also as a share of the kernel's."""
        name, totals = f"global_{self.verb}_{unit}", self.evidence.totals
        excess = self.counts[name] - self.counts[f"ideal_{name}"]
        return excess, excess / max(1, totals[f"global_load_{unit}"] + totals[f"global_store_{unit}"])

    def findings(self) -> Iterator[Finding]:
        is_narrow, is_scattered = self.width < self.wanted, self.allowed == 1
        if self.evidence.run:
            is_narrow &= self._excess("requests")[1] >= _LEAST_SHARE
            sectors, share = self._excess("sectors")
            is_scattered = (
                share >= _LEAST_SHARE and sectors >= self.counts[f"ideal_global_{self.verb}_sectors"]
            )
        if is_narrow or is_scattered:
            found = self._explained(is_narrow, is_scattered)
            if found and found.weight >= _LEAST_WEIGHT:
                yield found

    def _explained(self, is_narrow: bool, is_scattered: bool) -> Finding | None:
        infos, access = self.causes.infos(), self.access
        values, width = self.causes.unpromised(access, self.wanted)
        if is_narrow and values and width > self.width:
            return self._unpromised(values, width)
        if max(infos[access.addresses].contiguity) < max(2, self.wanted) and (
            ops := self.causes.breakers(access)
        ):
            op = min(ops, key=lambda op: op.name in _SCALINGS)
            if op.name in _SCALINGS or row_of(op).load:
                return self._scattered(op) if is_scattered else None
            return self._broken_by(op) if is_narrow else None
        if is_narrow and access.mask and self.allowed < min(self.wanted, access.width(infos, masked=False)):
            return self._masked(access.mask)
        if is_narrow and self.allowed < self.wanted:
            cause = f"its runs of consecutive addresses are short, or not aligned to {MULTIPLE} bytes"
            return self._finding(
                "narrow", cause, "pad the rows, or move the offset, so that each run is aligned"
            )
        behind = (value.defining_op for value in self.causes.behind(access.addresses))
        opaque = [
            op for op in behind if op and op.name in _OPAQUE and max(infos[op.results[0]].contiguity) > 1
        ]
        # If the layout is what limits it, only a reshape can have misled the pass that chose the layout.
        opaque = [op for op in opaque if self.width < self.expected or op.name in _RESHAPES]
        if is_narrow and opaque and self.evidence.run and not self.evidence.is_gluon:
            return self._broken_by(opaque[0])
        return self._laid_out(is_narrow, is_scattered)

    def _finding(self, kind: str, cause: str, edit: str, trial: Trial | None = None) -> Finding:
        evidence, name = self.evidence, f"global_{self.verb}"
        whose = evidence.code.description if evidence.run else "workbench's own analysis, not Triton's output"
        cost = f"each {self.verb} takes {self.width} element{'s' * (self.width > 1)} ({whose})"
        weight = 1 - self.width / self.wanted
        if evidence.run:
            units = [
                (self.counts[f"{name}_{unit}"], unit, self.counts[f"ideal_{name}_{unit}"]) for unit in _UNITS
            ]
            excesses = [
                f"{own:,.0f} {unit} where {best:,.0f} would do" for own, unit, best in units if own > best
            ]
            cost += f": {', and '.join(excesses)}"
            weight = (
                self._excess("requests")[0] + cache_cycles(self._excess("sectors")[0])
            ) / evidence.busiest
        # A load that is too narrow for an async copy also keeps its loop from being pipelined.
        weight += 2 * (self.op.name == "tt.load" and bool(dots_fed_by(self.op)))
        return Finding(kind, place_of(self.op), cost, cause, edit, weight, trial)

    def _trial(self, edit: Callable[..., None]) -> Trial:
        return promises.trial(edit, self.op, self.verb, self.width, self.size)

    def _unpromised(self, values: Sequence[Value], width: int) -> Finding:
        facts, edits = zip(*map(self._about, values), strict=True)
        gain = f"if {'they' if values[1:] else 'it'} were, each {self.verb} would take {width} elements"
        trial = self._trial(partial(promises.promise_multiples, values))
        return self._finding("narrow", f"{listed(facts)}; {gain}", "; ".join(dict.fromkeys(edits)), trial)

    def _about(self, value: Value) -> tuple[str, str]:
        """What is wrong with it, and the edit."""
        run = self.evidence.run
        if not is_argument(value):
            assert value.defining_op
            fact = f"what {mention(value.defining_op)} gives is not known to be a multiple of {MULTIPLE}"
            return fact, f"if the loaded number always is, say so with tl.multiple_of(..., {MULTIPLE})"
        name, number = self.evidence.name_of(value), run.numbers.get(value.index) if run else None
        if isinstance(value.type, PointerType):
            fact = f"{name} is not known to be aligned to {MULTIPLE} bytes"
            return (
                fact,
                f"pass for {name} a tensor that starts at a multiple of {MULTIPLE} bytes, such as a copy",
            )
        if number is not None and not number % MULTIPLE:
            fact = f"{name} = {number} was not compiled in as a multiple of {MULTIPLE}"
            return fact, f"let Triton specialise on {name}: take it out of do_not_specialize"
        known = "is not known to be" if number is None else f"= {number} is not"
        return (
            f"{name} {known} a multiple of {MULTIPLE}",
            f"pad the data so that {name} is a multiple of {MULTIPLE}",
        )

    def _broken_by(self, op: Op) -> Finding:
        cause = f"after {mention(op)}, the indices are no longer known to be consecutive"
        promise = f"tl.max_contiguous(tl.multiple_of(..., {MULTIPLE}), {MULTIPLE})"
        edit = f"if its result always comes in aligned runs of {MULTIPLE}, wrap it in {promise}"
        if op.name in _RESHAPES:
            return self._finding("narrow", cause, "build the indices in their final shape, from tl.arange")
        return self._finding("narrow", cause, edit, self._trial(partial(promises.promise_runs, op)))

    def _scattered(self, op: Op) -> Finding | None:
        if row_of(op).load:
            cause = f"each element's address comes from {mention(op)}, and neighbours' lie far apart"
            edit = f"sort the indices, or let each pick a row of at least {SECTOR_BYTES} bytes"
            return self._finding("uncoalesced", cause, edit) if self.evidence.run else None
        factor = next(filter(None, map(constant_of, op.operands)), None)
        factor = factor and (1 << factor if op.name == "arith.shli" else factor)
        names = [
            self.evidence.name_of(each) for each in self.causes.behind(*op.operands) if is_argument(each)
        ]
        distance = factor or (listed(names) if names else "a stride")
        cause = f"{mention(op)} puts neighbouring elements {distance} apart"
        if factor and 0 < factor <= _MOST_FIELDS:
            edit = f"{self.verb} all {factor} fields as one tile, or keep this field in its own array"
        else:
            across = max(SECTOR_BYTES // self.size, 32)
            edit = f"give each program a tile that is {across} elements wide where addresses are consecutive"
        return self._finding("uncoalesced", cause, edit)

    def _masked(self, mask: Value) -> Finding:
        infos = self.causes.infos()
        tests = [
            each.defining_op for each in self.causes.behind(mask) if min(infos[each].constancy) < self.wanted
        ]
        test = next((op for op in tests if op and op.name.startswith("arith.cmp")), mask.defining_op)
        origin = f", from {mention(test)}," if test else ""
        cause = f"its mask{origin} may change within a thread's {self.wanted} elements"
        edit = f"mask whole runs of {self.wanted}, and choose single elements afterwards with tl.where"
        return self._finding("narrow", cause, edit)

    def _laid_out(self, is_narrow: bool, is_scattered: bool) -> Finding | None:
        """The addresses would allow more, so only the layout is left."""
        info = self.causes.infos()[self.access.addresses]
        dim = info.contiguity.index(max(info.contiguity))
        if not self.layout or max(info.contiguity) == 1 or not (is_narrow or self.evidence.run):
            return None
        # A compiler stores from a dot's layout where that is half as wide as can be, to save a conversion.
        if not (self.evidence.is_gluon or is_scattered) and 2 * self.width * self.size >= WIDEST_ACCESS:
            return None
        runs = f"its layout gives a thread runs of {self.layout.run(dim)} along dimension {dim}"
        cause = f"{runs}, where the addresses are consecutive in runs of {info.contiguity[dim]}"
        edit = f"give it a layout with {self.wanted} elements a thread, then lanes, along dimension {dim}"
        if self.evidence.code.ttir or self.evidence.code.has_our_layouts:
            # A compiler chose the layout, and only the tile's shape is the user's.
            if info.contiguity[dim] * self.size >= SECTOR_BYTES:
                return None
            edit = f"make the tile at least {SECTOR_BYTES // self.size} elements wide along dimension {dim}"
        return self._finding("uncoalesced" if is_scattered else "narrow", cause, edit)
