"""The `ttng` and `nvws` dialects, and `nvg`, which appears on the way to LLVM."""

from workbench.ir.ops.common import CACHE_AND_EVICT, CACHE_KEYWORDS, CONVERSION, ORDERING
from workbench.ir.ops.row import STRUCTURED, OpRow, Queue, View, Wait

_POLICY = "cachePolicy?:any@3.9+"
_ON_ALLOC = " attrs : type(alloc)"
_MMA_TAIL = "useD=i1, pred=i1, barriers*:memdesc, barrier_preds*=i1 -> token?=token"

_BARRIERS = [
    OpRow("ttng.fence_async_shared", attrs="bCluster:bool"),
    OpRow("ttng.fence_mbarrier_init_release_cluster", since="3.7+"),
    OpRow("ttng.cluster_arrive", attrs="relaxed:bool", since="3.4-3.8"),
    OpRow("ttng.cluster_wait", since="3.4-3.8"),
    OpRow("ttng.cluster_barrier", attrs="relaxed:bool=false", barrier=True, since="3.8+"),
    OpRow("ttng.init_barrier", "alloc:memdesc", "$alloc, $count" + _ON_ALLOC, "count:i32", writes="alloc"),
    OpRow("ttng.inval_barrier", "alloc:memdesc", "$alloc" + _ON_ALLOC, writes="alloc"),
    OpRow(
        "ttng.barrier_expect",
        "alloc:memdesc, pred=i1",
        "$alloc, $size attrs, $pred : type(alloc)",
        "size:i32 fromCTA?:i32@3.9+",
        writes="alloc",
        signals="alloc",
    ),
    OpRow(
        "ttng.wait_barrier",
        "alloc:memdesc, phase=i32, pred?=i1, deps*:memdesc",
        "$alloc, $phase{, $pred}{ deps $deps} attrs : type(alloc){, type(deps)}",
        reads="alloc",
        writes="alloc",
        awaits="alloc",
    ),
    OpRow(
        "ttng.arrive_barrier",
        "alloc:memdesc, pred?=i1",
        "$alloc, $count{, $pred}" + _ON_ALLOC,
        "count:i32 ctaMask?:i32@3.8-3.8 fromCTA?:i32@3.9+ multicastCTA?:i32@3.9+",
        reads="alloc",
        writes="alloc",
        signals="alloc",
    ),
    OpRow(
        "ttng.async_copy_mbarrier_arrive",
        "barrier:memdesc",
        "$barrier attrs : type(barrier)",
        "noIncrement:unit",
        writes="barrier",
        signals="barrier",
        since="3.5+",
    ),
    OpRow(
        "ttng.async_shared_store",
        "src:tensor, dst:memdesc, mbarrier:memdesc",
        "$src, $dst, $mbarrier attrs : type(src) -> type(dst), type(mbarrier)",
        writes="dst mbarrier",
        signals="mbarrier",
        since="3.8+",
    ),
]

_LAUNCH_CONTROL = [
    OpRow(
        "ttng.clc_try_cancel",
        "result:memdesc, mbarrier:memdesc",
        "$result, $mbarrier attrs : type(result), type(mbarrier)",
        writes="result mbarrier",
        signals="mbarrier",
        since="3.8+",
    ),
    OpRow("ttng.clc_try_cancel_sync", "-> response:tensor", "attrs : type(response)", since="3.9+"),
    OpRow("ttng.clc_load_result", "src:memdesc -> result=i128", CONVERSION, reads="src", since="3.8+"),
    OpRow("ttng.clc_is_canceled", "src=i128 -> result=i1", CONVERSION, pure=True, since="3.8+"),
    OpRow(
        "ttng.clc_get_program_id",
        "clcResult=i128 -> result=i32",
        "$clcResult, $dim attrs : type(clcResult) -> type(result)",
        "dim:axis",
        pure=True,
        since="3.8+",
    ),
]

_TMA = [
    OpRow(
        "ttng.async_tma_copy_global_to_local",
        "desc:desc, coord*=i32, offsets*=i16@3.7+, barrier:memdesc, result:memdesc, pred=i1",
        "$desc[$coord]{ offsets = [$offsets]} $result, $barrier, $pred"
        + CACHE_KEYWORDS
        + " attrs : type(desc), type(barrier) -> type(result)",
        f"{CACHE_AND_EVICT} isVolatile:bool=false multicast:unit@3.7+",
        reads="desc",
        writes="barrier result",
        signals="barrier",
        async_proxy=True,
        segments_since="3.7+",
    ),
    OpRow(
        "ttng.async_tma_copy_local_to_global",
        "desc:desc, coord*=i32, src:memdesc",
        "$desc[$coord] $src attrs : type(desc), type(src)",
        _POLICY,
        reads="src",
        writes="desc",
        queue=Queue.TMA_STORES,
        async_proxy=True,
    ),
    OpRow(
        "ttng.async_tma_reduce",
        "desc:desc, coord*=i32, src:memdesc",
        "$kind, $desc[$coord] $src attrs : type(desc), type(src)",
        "kind:descriptor_reduce",
        reads="desc src",
        writes="desc",
        queue=Queue.TMA_STORES,
        async_proxy=True,
    ),
    OpRow(
        "ttng.async_tma_gather",
        "desc:desc, x_offsets:int_tensor, y_offset=i32, barrier:memdesc, result:memdesc, pred=i1",
        "$desc[$x_offsets, $y_offset] $result, $barrier, $pred attrs : operand_types",
        f"{_POLICY} multicast:unit@3.8+",
        reads="desc",
        writes="barrier result",
        signals="barrier",
        async_proxy=True,
    ),
    OpRow(
        "ttng.async_tma_scatter",
        "desc:desc, x_offsets:int_tensor, y_offset=i32, src:memdesc",
        "$desc[$x_offsets, $y_offset] $src attrs : operand_types",
        _POLICY,
        reads="src",
        writes="desc",
        queue=Queue.TMA_STORES,
        async_proxy=True,
    ),
    OpRow(
        "ttng.async_tma_store_wait",
        attrs="pendings:i32 read_only:unit@3.8+",
        waits=Wait(Queue.TMA_STORES, "pendings"),
    ),
    OpRow(
        "ttng.reinterpret_tensor_descriptor",
        "rawDesc:pointer -> result:desc",
        "$rawDesc attrs : type(rawDesc) to type(result)",
        pure=True,
    ),
    OpRow(
        "ttng.tensormap_create",
        "desc_ptr:pointer, global_address:pointer, box_dim*=i32, global_dim*=i32, global_stride*=i64,"
        " element_stride*=i32",
        "$desc_ptr, $global_address, [$box_dim], [$global_dim], [$global_stride], [$element_stride] attrs"
        " : signature",
        "elem_type:i32 interleave_layout:i32 swizzle_mode:i32 fill_mode:i32",
        writes="desc_ptr",
    ),
    OpRow("ttng.tensormap_fenceproxy_acquire", "desc_ptr:pointer", "$desc_ptr attrs : type(desc_ptr)"),
]

_MMA = [
    OpRow(
        "ttng.warp_group_dot",
        "a:shaped, b:memdesc, c=d, useC?=i1 -> d:number_tensor",
        "$a, $b, $c{, $useC} attrs : type(a) * type(b) -> type(d)",
        "inputPrecision:precision=ieee maxNumImpreciseAcc:i32=0 isAsync:bool=false",
        reads="a b",
        dot=True,
        queue=Queue.DOTS,
        async_proxy=True,
    ),
    OpRow(
        "ttng.warp_group_dot_wait",
        "inputs*:shaped -> outputs*=inputs",
        "$inputs attrs : type(inputs)",
        "pendings:i32 warpGroupLocal:unit@3.9+",
        forwards=True,
        waits=Wait(Queue.DOTS, "pendings"),
    ),
    OpRow(
        "ttng.tc_gen5_mma",
        f"a:memdesc, b:memdesc, d:memdesc, acc_dep?=token, {_MMA_TAIL}",
        "$a, $b, $d dependency(acc_dep), $useD, $pred barriers attrs"
        " : type(a), type(b), type(d){, type(barriers)}",
        "is_async:unit@3.5+ two_ctas:unit multicast:unit@3.7+ is_unsigned:unit@3.8+",
        reads="a b d",
        writes="d barriers",
        signals="barriers",
        dot=True,
        async_proxy=True,
    ),
    OpRow(
        "ttng.tc_gen5_mma_scaled",
        f"a:memdesc, b:memdesc, d:memdesc, acc_dep?=token, a_scale:memdesc, b_scale:memdesc, {_MMA_TAIL}",
        "$a, $b, $d dependency(acc_dep), $a_scale, $b_scale, $useD, $pred lhs = $a_type rhs = $b_type"
        " barriers attrs : type(a), type(b), type(d), type(a_scale), type(b_scale){, type(barriers)}",
        "a_type:scaled_element b_type:scaled_element is_async:unit@3.5+ two_ctas:unit@3.8+"
        " multicast:unit@3.8+",
        reads="a b d a_scale b_scale",
        writes="d barriers",
        signals="barriers",
        dot=True,
        async_proxy=True,
    ),
    OpRow(
        "ttng.tc_gen5_commit",
        "barrier:memdesc, pred?=i1, descs*:memdesc@3.7+",
        "$barrier{, $pred}{ descs $descs} attrs : type(barrier){, type(descs)}",
        "two_ctas:unit@3.5-3.6",
        signals="barrier",
        segments_since="3.7+",
        writes="barrier",
        since="3.5+",
    ),
    OpRow(
        "ttng.packed_arith",
        "operands*:number_tensor -> result:float_tensor",
        "$op_kind $operands attrs : signature",
        "op_kind:packed_arith",
        pure=True,
        since="3.8+",
    ),
]

_TENSOR_MEMORY = [
    OpRow(
        "ttng.tmem_alloc",
        "src?:tensor -> result:memdesc, token?=token",
        "{$src} attrs : signature",
        allocates=True,
    ),
    OpRow(
        "ttng.tmem_load",
        "src:memdesc, dep?=token -> result:tensor, token?=token, red?:tensor@3.7+",
        "$src dependency(dep) attrs : type(src) -> type(result){, type(red)}",
        "redOp?:any@3.7+ abs?:bool@3.7+ NaN?:bool@3.7+",
        reads="src",
    ),
    OpRow(
        "ttng.tmem_store",
        "dst:memdesc, dep?=token, src:tensor, pred=i1 -> token?=token",
        "$src, $dst dependency(dep), $pred attrs : type(src) -> type(dst)",
        writes="dst",
    ),
    OpRow(
        "ttng.tmem_subslice",
        "src:memdesc -> result:memdesc",
        CONVERSION,
        "N:i32 dim:i32=1@3.9+",
        pure=True,
        view=View.PART,
    ),
    OpRow(
        "ttng.tmem_copy",
        "src:memdesc, dst:memdesc, barrier*:memdesc@3.4-3.7",
        {
            "3.5+": "$src, $dst{, $barrier} attrs : operand_types",
            "3.4-3.4": "$src, $dst, $barrier attrs : signature",
        },
        reads="src",
        writes="dst barrier",
        signals="barrier",
        async_proxy=True,
    ),
    OpRow("ttng.tmem_wait", "", "$kind attrs", "kind:tmem_wait", since="3.9+"),
]


def _aref_rows(side: str) -> list[OpRow]:
    return [
        OpRow(
            f"nvws.aref.{side}.enter",
            "aref:aref, stage?=i32, phase?=i32 -> results*",
            "$aref{[$stage, $phase]} attrs : bare(aref) -> type(results)",
            segments_since="3.6+",
        ),
        OpRow(
            f"nvws.aref.{side}.exit",
            "aref:aref, token?=token@3.5+, stage?=i32",
            {
                "3.5+": "$aref{[$stage]}, $token $async_ops attrs : bare(aref), type(token)",
                "3.4-3.4": "$aref[$stage] attrs : bare(aref)",
            },
            "async_ops?:array@3.5+",
            segments_since="never",
        ),
    ]


_WARP_SPECIALISATION = [
    OpRow("nvws.aref.create", "buffers* -> result:aref", "$buffers attrs : bare(result)", pure=True),
    *_aref_rows("get"),
    *_aref_rows("put"),
    OpRow(
        "nvws.aref.buffer",
        "aref:aref, token=token, stage?=i32 -> buffers*",
        "$aref{[$stage]}, $token attrs : bare(aref), type(token) -> type(buffers)",
        since="3.6+",
    ),
    OpRow(
        "nvws.aref.phi",
        "local=result, remote=result -> result",
        "$local, $remote attrs : type(result)",
        since="3.9+",
    ),
    OpRow(
        "nvws.clc_try_cancel", "result:memdesc", "$result attrs : type(result)", writes="result", since="3.9+"
    ),
    OpRow("nvws.warp_group", "-> results*", STRUCTURED, "numWarps:i32s", recursive=True, regions=None),
    OpRow(
        "nvws.warp_group.yield",
        "values*",
        "{$values} attrs{ : type(values)}",
        pure=True,
        terminator=True,
        parents="nvws.warp_group",
        since="3.5+",
    ),
    OpRow("nvws.warp_group.return", pure=True, terminator=True, parents="nvws.warp_group"),
    OpRow("nvws.create_token", "-> result", "attrs : type(result)", "numBuffers:i32 loadType:i32"),
    *(
        OpRow(f"nvws.{name}", "token, idx=i32, phase=i1", "$token, $idx, $phase attrs : operand_types")
        for name in ("producer_acquire", "consumer_wait")
    ),
    *(
        OpRow(f"nvws.{name}", "token, idx=i32", "$token, $idx attrs : operand_types")
        for name in ("producer_commit", "consumer_release")
    ),
    OpRow(
        "nvws.descriptor_load",
        "desc:desc, indices*=i32, result:memdesc",
        "$desc[$indices] $txCount $result" + CACHE_KEYWORDS + " attrs : operand_types",
        f"txCount:i32 {CACHE_AND_EVICT}",
        reads="desc",
        writes="result",
        since="3.5+",
    ),
    OpRow(
        "nvws.descriptor_gather",
        "desc:desc, x_offsets:int_tensor, y_offset=i32, result:memdesc",
        "$desc[$x_offsets, $y_offset] $txCount $result attrs : operand_types",
        "txCount:i32",
        reads="desc",
        writes="result",
        since="3.5+",
    ),
]

_NEAR_LLVM = [
    *(OpRow(f"nvg.{name}", "-> result=i32", pure=True) for name in ("cluster_id", "warp_id")),
    OpRow("nvg.warp_group_barrier_id", "-> result=i32", pure=True, since="3.9+"),
    OpRow("nvg.tensor_memory_base", "-> result=tmem_pointer", pure=True),
    OpRow(
        "nvg.wgmma",
        "opA, opB, useC, opC? -> res",
        "$opA, $opB, $useC{, $opC} attrs : signature",
        "m:i32 n:i32 k:i32 eltTypeA:i32 eltTypeB:i32 eltTypeC:i32 layoutA:i32 layoutB:i32",
    ),
    OpRow("nvg.wgmma_wait_group", "input -> output=input", "$input attrs : type(input)", "pendings:i32"),
    OpRow(
        "nvg.ld_acquire",
        "addr, mask?=i1 -> result",
        "$sem, $scope, $addr{, $mask} attrs : (type(addr)) -> type(result)",
        ORDERING,
    ),
    OpRow(
        "nvg.ldmatrix",
        "addr -> result",
        {"3.5+": "$addr, $shape, $bit_width attrs : signature", "3.4-3.4": "$addr attrs : signature"},
        "trans:unit shape?:matrix_shape@3.5+ bit_width?:i32@3.5+",
        since="3.4-3.5",
    ),
    OpRow("nvg.stmatrix", "operands*", "$operands attrs : operand_types", "trans:unit", since="3.4-3.4"),
    OpRow("nvg.fence_async_shared", attrs="bCluster:bool", since="3.4-3.4"),
    OpRow("nvg.cluster_arrive", attrs="relaxed:bool", since="3.4-3.4"),
    *(
        OpRow(f"nvg.{name}", since="3.4-3.4")
        for name in ("wgmma_fence", "wgmma_commit_group", "cluster_wait")
    ),
]

ROWS = [*_BARRIERS, *_LAUNCH_CONTROL, *_TMA, *_MMA, *_TENSOR_MEMORY, *_WARP_SPECIALISATION, *_NEAR_LLVM]
