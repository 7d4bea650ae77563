"""How far Triton has got with a module, and so which barriers and fences it has yet to add.

A check must not add what Triton would not: that mends the kernel. A history knows which passes have run. Of
bare text, where it matters and cannot be told, the reading is taken under which nothing more is added.
"""

from __future__ import annotations

from workbench.hardware import known_gpu
from workbench.ir.graph import Graph, Op
from workbench.ir.ops import ops_where
from workbench.ir.syntax import Syntax
from workbench.passes.memory.allocation import TOTAL

#: Up to 3.8 barriers are placed while the kernel is lowered, so no snapshot has them.
_FIRST_WITH_MEMBAR_PASS = "3.9"
_MEMBAR = ("triton-nvidia-gpu-membar", "triton-amdgpu-membar")
_AFTER_A_BARRIER = (
    *("ttng.barrier_expect", "ttng.arrive_barrier"),
    *("ttng.tc_gen5_commit", "ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled"),
)
_WARP_GROUP = 4
#: Triton fences what its own passes store. From this release a later pass does so for Gluon's stores too.
_FIRST_TO_FENCE_ALL = "3.7"
_FENCE_INSERTION, GLUON = "triton-nvidia-gpu-fence-insertion", "gluon-resolve-auto-encodings"
_PROXY_FENCE_INSERTION = "triton-nvidia-gpu-proxy-fence-insertion"
#: Once one of these has run, what it did not place is missing, even if it changed nothing.
PLACING_PASSES = (*_MEMBAR, _FENCE_INSERTION, _PROXY_FENCE_INSERTION)
_LOWERED_BEFORE_FENCES = ("tt.descriptor_load", "tt.descriptor_store", "tt.descriptor_gather")


def has_tritons_barriers(graph: Graph) -> bool:
    syntax = graph.syntax or Syntax()
    if syntax.passes_run is not None:
        return not syntax.passes_run.isdisjoint(_MEMBAR)
    return _is_allocated_by_triton(graph) and max(syntax.candidates) >= _FIRST_WITH_MEMBAR_PASS


def barriers_in_tritons_lowering(op: Op, num_warps: int) -> tuple[bool, bool]:
    """Whether 3.9 lowers an op with a barrier before it, and after it. Its Membar pass counts on those."""
    if op.name == "ttng.warp_group_dot_wait":
        return False, num_warps > _WARP_GROUP and not op.attr("warpGroupLocal")
    return op.name in _AFTER_A_BARRIER, op.name == "ttng.tensormap_fenceproxy_acquire"


def awaits_tritons_fences(graph: Graph) -> bool:
    syntax = graph.syntax or Syntax()
    fences_all = min(syntax.candidates) >= _FIRST_TO_FENCE_ALL
    if (run := syntax.passes_run) is not None:
        return _PROXY_FENCE_INSERTION not in run if fences_all else run.isdisjoint((_FENCE_INSERTION, GLUON))
    if fences_all:
        return not has_tritons_barriers(graph)
    # Triton has removed both of these by the time that it places fences.
    multiplications = graph.ops(*ops_where(lambda row: row.dot and row.writes))
    return any(op.optional_operand("acc_dep") for op in multiplications) or bool(
        graph.ops(*_LOWERED_BEFORE_FENCES)
    )


def _is_allocated_by_triton(graph: Graph) -> bool:
    """Triton has lowered loops to branches by then, and for NVIDIA has allocated tensor memory too."""
    syntax, attrs = graph.syntax or Syntax(), graph.root.attrs
    is_for_amd = (gpu := known_gpu(graph.target)) and gpu.is_amd
    if (
        not syntax.was_allocated
        or TOTAL not in attrs
        or not (is_for_amd or "ttg.tensor_memory_size" in attrs)
    ):
        return False
    return not graph.ops("scf.for", "scf.while", "scf.if")
