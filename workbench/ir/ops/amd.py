"""The `amdg` dialect, which is spelt `amdgpu` up to 3.5."""

from workbench.ir.ops.common import (
    CACHE,
    CACHE_AND_EVICT,
    CACHE_KEYWORD,
    CACHE_KEYWORDS,
    CONVERSION,
    ORDERING,
)
from workbench.ir.ops.gpu import LOCAL_LOAD
from workbench.ir.ops.row import OpRow, Queue, Wait

_STRIDE = "{ stride = $stride}"
_LOAD = "$ptr[$offsets]{, $mask}{, $other}" + CACHE_KEYWORD + _STRIDE + " attrs : "
_STORE = "$value, $ptr[$offsets]{, $mask}" + CACHE_KEYWORD + _STRIDE + " attrs : "
_TO_LOCAL = "$ptr[$offsets]{ mask = $mask}{ other = $other}" + _STRIDE
_INTO = " into $dest attrs : {}(ptr)[type(offsets)] type(other) -> bare(dest)"
_RMW = "$atomic_rmw_op, $sem, $scope, $value, $ptr[$offsets]{, $mask}" + _STRIDE + " attrs : "
_CAS = "$sem, $scope, $cmp, $val, $ptr[$offsets]" + _STRIDE + " attrs : "
_SCALED = "$input scale $scale attrs : type(input), type(scale) -> type(output)"
_TOKENS = "asyncToken*=token -> retToken=token"


def _with_pointer_type(head: str, typed: str) -> dict[str, str]:
    return {"3.4-3.8": f"{head}type({typed})", "3.9+": f"{head}type(ptr) -> type({typed})"}


_BUFFERS = [
    OpRow(
        "amdg.buffer_load",
        "ptr:pointer, offsets=i32s(result), stride?=i32, mask?=bools(result), other?=result -> result:tensor",
        _with_pointer_type(_LOAD, "result"),
        f"{CACHE} contiguity:i32=1@3.7+",
        reads="ptr",
    ),
    OpRow(
        "amdg.buffer_store",
        "value:tensor, ptr:pointer, offsets=i32s(value), stride?=i32, mask?=bools(value)",
        _with_pointer_type(_STORE, "value"),
        f"{CACHE} contiguity:i32=1@3.7+",
        writes="ptr",
        by_one_owner=True,
    ),
    OpRow(
        "amdg.buffer_load_to_local",
        "dest:memdesc, ptr:pointer, offsets:int_tensor, mask?=bools(offsets), other?:tensor, stride?=i32"
        " -> token=token",
        {
            "3.4-3.8": _TO_LOCAL + CACHE_KEYWORD + _INTO.format("bare"),
            "3.9+": _TO_LOCAL + "{ cachePolicy = $cachePolicy}" + _INTO.format("type"),
        },
        f"{CACHE} contiguity:i32=1@3.6+",
        reads="ptr",
        writes="dest",
        queue=Queue.COPIES,
    ),
    OpRow(
        "amdg.buffer_atomic_rmw",
        "ptr:pointer, offsets=i32s(result), value=result, stride?=i32, mask?=bools(result) -> result:tensor",
        _with_pointer_type(_RMW, "result"),
        f"atomic_rmw_op:rmw {ORDERING}",
        reads="ptr",
        writes="ptr",
        by_one_owner=True,
    ),
    OpRow(
        "amdg.buffer_atomic_cas",
        "ptr:pointer, offsets=i32s(result), cmp=result, val=result, stride?=i32 -> result:tensor",
        _with_pointer_type(_CAS, "result"),
        ORDERING,
        reads="ptr",
        writes="ptr",
        by_one_owner=True,
        since="3.5+",
    ),
    OpRow(
        "amdg.masked_load",
        "ptr, mask=i1, falseVal, multicastMask?@3.6+ -> result",
        "$ptr, $mask, $falseVal{, $multicastMask}"
        + CACHE_KEYWORD
        + "{ volatile $isVolatile}{ forceNoAlias $forceNoAlias} attrs : signature",
        "cache:cache=none forceNoAlias:bool=false isVolatile:bool=false@3.9+",
        reads="ptr",
        since="3.5+",
    ),
    OpRow(
        "amdg.masked_store",
        "ptr, value, mask=i1",
        "$ptr, $value, $mask" + CACHE_KEYWORD + "{ forceNoAlias $forceNoAlias} attrs : operand_types",
        "cache:cache=none forceNoAlias:bool=false",
        writes="ptr",
        since="3.5+",
    ),
]

_REGISTERS = [
    OpRow(
        "amdg.extract_slice",
        "source:tensor -> result:tensor",
        "$source $static_offsets attrs : type(source) to type(result)",
        "static_offsets:i64s",
        pure=True,
    ),
    OpRow(
        "amdg.concat",
        "sources*:tensor -> result:tensor",
        "$sources attrs : type(sources) -> type(result)",
        pure=True,
    ),
    OpRow("amdg.in_thread_transpose", "src:tensor -> result:tensor", CONVERSION, pure=True),
    OpRow(
        "amdg.upcast_mxfp",
        "src:tensor, scale:tensor -> result:tensor",
        "$src, $scale fp_type = $fp_type attrs : type(src), type(scale) -> type(result)",
        "fp_type:scaled_element fastMath:bool",
        pure=True,
        since="3.4-3.7",
    ),
    *(
        OpRow(name, "input:tensor, scale:tensor -> output:tensor", _SCALED, attrs, pure=True, since=since)
        for name, attrs, since in (
            ("amdg.scaled_upcast_fp4", "axis:i32", "3.6+"),
            ("amdg.scaled_upcast_fp8", "", "3.6+"),
            ("amdg.scaled_downcast_fp4", "axis:i32", "3.9+"),
            ("amdg.scaled_downcast_fp8", "axis:i32", "3.9+"),
        )
    ),
    # Up to 3.8 the name lacks an s; `releases` translates it.
    OpRow(
        "amdg.local_load_packed_transposed",
        "src:memdesc, token?=token -> result:tensor",
        LOCAL_LOAD,
        reads="src",
        since="3.5+",
    ),
]

_SYNCHRONISATION = [
    OpRow("amdg.instruction_sched_hint", attrs="variant?:any", since="3.4-3.7"),
    OpRow("amdg.cond_barrier", "pred=i1", "$pred attrs"),
    OpRow(
        "amdg.async_wait",
        _TOKENS,
        "{$asyncToken} attrs",
        "num_inst:i32",
        waits=Wait(Queue.COPIES, "num_inst"),
        since="3.6+",
    ),
    OpRow(
        "amdg.memory_counter_wait",
        "",
        "{ load($load)| store($store)| ds($ds)} attrs",
        "load?:i32 store?:i32 ds?:i32",
        waits=Wait(Queue.COPIES, "load"),
        since="3.6-3.8",
    ),
    OpRow(
        "amdg.init_barrier",
        "alloc:memdesc",
        "$alloc, $count attrs : type(alloc)",
        "count:i32",
        writes="alloc",
        since="3.6+",
    ),
    OpRow(
        "amdg.wait_barrier",
        "alloc:memdesc, phase=i32",
        "$alloc, $phase attrs : type(alloc)",
        reads="alloc",
        writes="alloc",
        awaits="alloc",
        since="3.6+",
    ),
    OpRow(
        "amdg.arrive_barrier",
        "alloc:memdesc -> result=i32",
        "$alloc, $count attrs : type(alloc) -> type(result)",
        "count:i32",
        reads="alloc",
        writes="alloc",
        signals="alloc",
        since="3.6+",
    ),
    OpRow(
        "amdg.async_copy_mbarrier_arrive",
        "barrier:memdesc",
        "$barrier attrs : type(barrier)",
        writes="barrier",
        signals="barrier",
        since="3.6+",
    ),
    OpRow("amdg.cluster_barrier_arrive", since="3.7+"),
    OpRow("amdg.cluster_barrier_wait", since="3.7+"),
    OpRow(
        "amdg.async_copy_local_to_global",
        "src:memdesc, dst:pointer_tensor, mask?=bools(dst) -> token=token",
        "$src, $dst{ mask $mask}" + CACHE_KEYWORDS + " attrs : type(src) -> type(dst)",
        f"{CACHE_AND_EVICT} contiguity:i32=1",
        reads="src",
        writes="dst",
        queue=Queue.COPIES,
        since="3.7+",
    ),
]

_SIGNAL = "{, barrier = $barrier} attrs : "
_SIGNAL_TYPE = "{, type(barrier)} -> "


def _by_rows(name: str, keyword: str, buffer: str, read: str, written: str) -> OpRow:
    tail = f"] {keyword} ${buffer}{_SIGNAL}type(rows), type({buffer}){_SIGNAL_TYPE}type(desc)"
    return OpRow(
        name,
        f"desc:desc, rows:int_tensor, column?=i32@3.7-3.7, {buffer}:memdesc, barrier?:memdesc"
        " -> token?=token",
        {"3.8+": "$desc[$rows" + tail, "3.7-3.7": "$desc[$rows, $column" + tail},
        reads=read,
        writes=f"{written} barrier",
        signals="barrier",
        queue=Queue.TDM,
        since="3.7+",
        segments_since="never",
    )


# The tensor data mover of gfx1250. From 3.8 on, a copy's position is part of its descriptor.
_DATA_MOVER = [
    OpRow(
        "amdg.async_tdm_copy_global_to_local",
        "desc:desc, indices*=i32@3.6-3.7, result:memdesc, pred?:int@3.6-3.7, barrier?:memdesc -> token=token",
        {
            releases: f"{head}{_SIGNAL}type(desc){_SIGNAL_TYPE}type(result)"
            for releases, head in (
                ("3.8+", "$desc into $result"),
                ("3.6-3.7", "$desc[$indices] into $result, $pred"),
            )
        },
        "cache:cache=none@3.8+ warp_used_hint?:i32@3.8+",
        reads="desc",
        writes="result barrier",
        signals="barrier",
        queue=Queue.TDM,
        since="3.6+",
        segments_since="3.6-3.7",
    ),
    OpRow(
        "amdg.async_tdm_copy_local_to_global",
        "desc:desc, indices*=i32@3.6-3.7, src:memdesc, barrier?:memdesc@3.7+ -> token?=token@3.8+",
        {
            releases: f"{head} from $src{_SIGNAL}type(src){_SIGNAL_TYPE}type(desc)"
            for releases, head in (("3.8+", "$desc"), ("3.6-3.7", "$desc[$indices]"))
        },
        "cache:cache=none@3.8+",
        reads="src",
        writes="desc barrier",
        signals="barrier",
        queue=Queue.TDM,
        since="3.6+",
        segments_since="3.7-3.7",
    ),
    OpRow(
        "amdg.async_tdm_fused_copy_global_to_local",
        "descs*:desc, dests*:memdesc -> token=token",
        "$descs into $dests attrs : type(descs) -> type(dests)",
        "warp_used_hints:i32s cache:cache=none",
        reads="descs",
        writes="dests",
        equal_runs=True,
        queue=Queue.TDM,
        since="3.9+",
    ),
    _by_rows("amdg.async_tdm_gather", "to", "dst", "desc", "dst"),
    _by_rows("amdg.async_tdm_scatter", "from", "src", "src", "desc"),
    OpRow(
        "amdg.async_tdm_wait",
        _TOKENS,
        "{$asyncToken} attrs",
        "num:i32",
        waits=Wait(Queue.TDM, "num"),
        since="3.6+",
    ),
    OpRow(
        "amdg.async_tdm_intrinsic_wait",
        _TOKENS,
        "{$asyncToken} attrs",
        "count:i32",
        waits=Wait(Queue.TDM, "count"),
        since="3.7+",
    ),
    OpRow(
        "amdg.tdm_prefetch",
        "desc:desc, indices*=i32, pred=i1 -> maybeOffsets?:tensor",
        "$desc[$indices], $pred, speculative = $speculative{ returnOffsets$returnOffsets} attrs"
        " : type(desc){ -> type(maybeOffsets)}",
        "speculative:bool returnOffsets:unit",
        since="3.7+",
    ),
    OpRow(
        "amdg.update_tensor_descriptor",
        "desc:desc, add_offsets*=i32, set_bounds*=i32, pred?=i32 -> result=desc",
        "$desc{ add_offsets = [$add_offsets]| set_bounds = [$set_bounds]| pred = $pred} attrs : type(desc)",
        "clamp_bounds:unit",
        pure=True,
        since="3.8+",
    ),
]

#: MLIR reads and prints these, so their rows say only what they do.
FOREIGN = [
    OpRow.foreign("rocdl.barrier", barrier=True),
    OpRow.foreign("rocdl.s.barrier", barrier=True),
    OpRow.foreign("rocdl.s.waitcnt", waits=Wait(Queue.COPIES, "")),
]

ROWS = [*_BUFFERS, *_REGISTERS, *_SYNCHRONISATION, *_DATA_MOVER]
