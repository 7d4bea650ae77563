"""Which passes take a module from TTIR to fast TTGIR, in which order and with which options."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral

from workbench.errors import Error
from workbench.hardware import wgmma
from workbench.ir.graph import Graph
from workbench.ir.types import TensorDescType, TensorType
from workbench.passes.cleanup.skip_masks import masks_to_skip
from workbench.passes.decompose.decompose_scaled import SCALED_OPS
from workbench.passes.lowering.target import Target
from workbench.passes.pipelining.load_latencies import DOTS, LOADS
from workbench.passes.plans.tensor_maps import uses_tensor_maps
from workbench.passes.registry import Pass, find_pass
from workbench.passes.trace import Trace


class MiddleEnd:
    """A module that has its layouts was optimised by whoever made it, and is left as it is."""

    def __init__(self, graph: Graph, machine: Target, num_warps: int | None, num_stages: int | None) -> None:
        self.graph, self.machine = graph, machine
        types = {value.type for op in graph.ops() for value in op.results}
        encodings = {type_.encoding for type_ in types if isinstance(type_, TensorType)}
        self.is_bare = None in encodings or "ttg.num-warps" not in graph.root.attrs
        self.is_automatic = any("#gluon.auto_encoding" in str(encoding) for encoding in encodings)
        self.is_foreign = not self.is_bare and graph.warp_size not in machine.warp_sizes
        self.is_ours = self.is_foreign or (self.is_bare and encodings <= {None})

        for name, given in (("num_warps", num_warps), ("num_stages", num_stages)):
            if given is not None and (not isinstance(given, Integral) or int(given) < 1):
                raise Error(f"{name} is a whole number from 1 up, not {given!r}")
        if not self.is_ours and num_warps not in (None, graph.num_warps):
            raise Error(f"num_warps is {num_warps}, but the module is laid out for {graph.num_warps} already")
        if not self.is_ours and num_stages is not None:
            raise Error("num_stages is for TTIR: to pipeline TTGIR, run assign-latencies and pipeline on it")
        recorded = graph.syntax.options if graph.syntax and self.is_bare else {}
        # Of a warp-specialised kernel, Triton records the warps of all partitions together.
        in_all = int(recorded.get("num_warps") or 0)
        self.num_warps = int(num_warps or (in_all and 1 << in_all.bit_length() - 1))
        self.num_stages = int(num_stages or recorded.get("num_stages") or (2 if machine.gpu.is_amd else 3))

    def giving_layouts(self) -> Iterator[Pass]:
        if self.graph.ops("tt.make_tensor_ptr"):
            yield self._pass("rewrite-block-pointers")
        if self.is_automatic or self.graph.ops("gluon.set_auto_layout"):
            yield self._pass("resolve-auto-encodings")
        if self.is_foreign:
            yield self._pass("drop-layouts")
        if self.graph.ops(*SCALED_OPS):
            yield self._pass("decompose-scaled")
        if self.is_ours and self.machine.gpu.has_wgmma and masks_to_skip(self.graph):
            yield self._pass("skip-masks")
        if self.is_bare or self.is_foreign:
            yield self._pass("assign-layouts", num_warps=self._consumers(), async_mma=True)

    def optimising(self, trace: Trace) -> Iterator[Pass]:
        """Each is to be run before the next is asked for, since that depends on the trace so far."""
        if not self.is_ours:
            return
        if self.machine.has_tensor_maps and self.graph.ops("tt.descriptor_load"):
            yield self._pass("lay-out-descriptors")
        for loop in trace.module.graph.ops("scf.for"):
            names = {op.name for op in loop.body.ops}
            if names & DOTS or (names & LOADS and "tt.num_stages" in loop.attrs):
                yield self._pass("assign-latencies", num_stages=self.num_stages)
                yield self._pass("pipeline")
                break

    def uses_tma(self, graph: Graph) -> bool:
        if self.is_ours:
            types = {value.type for op in graph.ops() for value in op.operands}
            if any(isinstance(type_, TensorDescType) and type_.block.encoding for type_ in types):
                return True
        return uses_tensor_maps(graph)

    def _consumers(self) -> int:
        """As in Triton, a specialised loop of one warp group gets two, if each can have whole wgmma rows."""
        warps = self.num_warps or self.graph.num_warps
        loops = [loop for loop in self.graph.ops("scf.for") if "tt.warp_specialize" in loop.attrs]
        sums = [op.result.type for loop in loops for op in loop.walk() if op.name == "tt.dot"]
        is_tall = all(isinstance(each, TensorType) and each.shape[0] >= 2 * wgmma.ROWS for each in sums)
        return (
            2 * warps
            if self.machine.gpu.has_wgmma and warps == wgmma.WARP_GROUP and sums and is_tall
            else warps
        )

    def _pass(self, name: str, **options: object) -> Pass:
        found = find_pass(name)
        target = {"target": self.machine.gpu.name} if "target" in found.defaults else {}
        return found.with_options(**target, **options)
