"""The `ttg` dialect."""

from workbench.ir.ops.common import CACHE_AND_EVICT, CACHE_KEYWORDS, CONVERSION
from workbench.ir.ops.row import STRUCTURED, OpRow, Queue, View, Wait

LOCAL_LOAD = "$src{ token $token} attrs : type(src) -> type(result)"
_VIEW = "src:memdesc -> result:memdesc"
_TO_VIEW = " attrs : type(src) -> type(result)"

_REGISTERS = [
    OpRow(
        "ttg.convert_layout",
        "src:tensor -> result:tensor",
        CONVERSION,
        "force_warp_shuffle:unit@3.9+",
        pure=True,
        exchange=True,
        by_one_owner=True,
    ),
    OpRow("ttg.fp4_to_fp", "src:int_tensor -> result:float_tensor", CONVERSION, "axis:i32", pure=True),
    OpRow("ttg.warp_id", "-> result=i32", attrs="omitUniformHint:unit", pure=True, since="3.7+"),
    OpRow(
        "ttg.inline_asm",
        "args* -> result*:values",
        "$asm_string attrs{ $args} : signature",
        "asm_string:string constraints:string pure:bool",
        reads="args",
        writes="args",
        since="3.9+",
    ),
]

_SHARED_MEMORY = [
    OpRow(
        "ttg.local_alloc",
        "src?:tensor -> result:memdesc",
        "{$src} attrs : signature",
        "alignment?:i32",
        allocates=True,
        by_one_owner=True,
    ),
    OpRow("ttg.local_dealloc", "src:memdesc", "$src attrs : type(src)"),
    OpRow("ttg.local_load", "src:memdesc, token?=token -> result:tensor", LOCAL_LOAD, reads="src"),
    OpRow(
        "ttg.local_store",
        "src:tensor, dst:memdesc",
        "$src, $dst attrs : type(src) -> type(dst)",
        writes="dst",
        by_one_owner=True,
    ),
    OpRow(
        "ttg.local_gather",
        "src:memdesc, indices:int_tensor, token?=token -> result:tensor",
        "$src[$indices]{ token $token} attrs : type(src), type(indices) -> type(result)",
        "axis:i32",
        reads="src",
        since="3.7+",
    ),
    OpRow(
        "ttg.local_scatter",
        "dst:memdesc, values:tensor, indices:int_tensor, token?=token",
        "$dst[$indices], $values{ token $token} attrs : type(dst), type(indices), type(values)",
        "axis:i32",
        writes="dst",
        since="3.7+",
    ),
    OpRow(
        "ttg.local_atomic_scatter_rmw",
        "dst:memdesc, values:tensor, indices:int_tensor, mask?=bools(values) -> result=values",
        "$atomic_rmw_op, $dst[$indices], $values{, $mask} attrs : signature",
        "atomic_rmw_op:rmw axis:i32",
        reads="dst",
        writes="dst",
        since="3.8+",
    ),
    OpRow(
        "ttg.global_scratch_alloc",
        "-> result:pointer",
        "attrs : type(result)",
        "nbytes:i32 alignment:i32 backend?:any@3.7-3.7"
        " third_party_allocation:unit@3.8+ shared_cluster_state:unit@3.8+",
    ),
]

# 3.4 has one op for both kinds of view. It is read as the later op that means the same, which keeps the
# operands that it does not need as `subview_offsets`.
_VIEWS = [
    OpRow(
        "ttg.memdesc_subview",
        "src:memdesc, offsets*=i32 -> result:memdesc",
        "$src[$offsets]" + _TO_VIEW,
        pure=True,
        view=View.PART,
        since="3.4-3.4",
    ),
    OpRow(
        "ttg.memdesc_index",
        "src:memdesc, index=i32, subview_offsets*=i32@3.4-3.4 -> result:memdesc",
        "$src[$index]" + _TO_VIEW,
        pure=True,
        view=View.PART,
        since="3.5+",
    ),
    OpRow(
        "ttg.memdesc_subslice",
        "src:memdesc, subview_offsets*=i32@3.4-3.4 -> result:memdesc",
        "$src$offsets" + _TO_VIEW,
        "offsets:i32s",
        pure=True,
        view=View.PART,
        since="3.5+",
    ),
    OpRow("ttg.memdesc_trans", _VIEW, CONVERSION, "order:i32s", pure=True, view=View.SAME_ELEMENTS),
    OpRow("ttg.memdesc_reshape", _VIEW, CONVERSION, pure=True, view=View.SAME_ELEMENTS),
    OpRow("ttg.memdesc_reinterpret", _VIEW, CONVERSION, pure=True, view=View.SAME_BYTES),
]

_ASYNC = [
    OpRow(
        "ttg.async_copy_global_to_local",
        "src:pointer_tensor, result:memdesc, mask?=bools(src), other?=loaded(src) -> token=token",
        "$src, $result{ mask $mask}{ other $other}" + CACHE_KEYWORDS + " attrs : type(src) -> bare(result)",
        f"{CACHE_AND_EVICT} isVolatile:bool=false contiguity:i32=1@3.6+",
        reads="src",
        writes="result",
        queue=Queue.COPIES,
    ),
    OpRow(
        "ttg.async_commit_group",
        "inputTokens*=token -> asyncToken=token",
        {"3.5+": "{tokens $inputTokens} attrs", "3.4-3.4": "{$inputTokens} attrs"},
    ),
    OpRow(
        "ttg.async_wait",
        "asyncToken*=token -> retToken=token",
        {"3.5+": "{$asyncToken} attrs", "3.4-3.4": "$asyncToken attrs"},
        "num:i32",
        waits=Wait(Queue.COPIES, "num"),
    ),
    OpRow("ttg.barrier", "", "$addrSpace attrs", "addrSpace:fenced", barrier=True, since="3.7+"),
    OpRow("ttg.local_barrier", barrier=True, since="3.6-3.6"),
]

_CONTROL = [
    OpRow(
        "ttg.predicate_stage",
        "iv:int, ub=iv, step=iv -> result=i1",
        "$iv, $ub, $step maxStage $maxStage stage $stage attrs : type(iv) -> type(result)",
        "maxStage:i32 stage:i32",
        pure=True,
    ),
    OpRow("ttg.mask", "pred=i1 -> result*", None, recursive=True, regions=1, ends_with="ttg.mask.return"),
    OpRow(
        "ttg.mask.return",
        "result*",
        "$result attrs : type(result)",
        pure=True,
        terminator=True,
        parents="ttg.mask",
    ),
    OpRow(
        "ttg.warp_specialize",
        "explicitCaptures* -> defaultPassthrough*",
        STRUCTURED,
        "partitionNumWarps:i32s warpGroupStartIds?:i32s requestedRegisters?:i32s actualRegisters?:i32s",
        recursive=True,
        regions=2,
        forwards=True,
        exchange=True,
    ),
    OpRow(
        "ttg.warp_specialize.partitions",
        form=None,
        terminator=True,
        isolated=True,
        recursive=True,
        regions=None,
        parents="ttg.warp_specialize",
        forwards=True,
    ),
    OpRow(
        "ttg.warp_yield",
        "values*",
        "{$values} attrs{ : type(values)}",
        pure=True,
        terminator=True,
        parents="ttg.warp_specialize",
        forwards=True,
    ),
    OpRow("ttg.warp_return", pure=True, terminator=True, parents="ttg.warp_specialize.partitions"),
]

ROWS = [*_REGISTERS, *_SHARED_MEMORY, *_VIEWS, *_ASYNC, *_CONTROL]
