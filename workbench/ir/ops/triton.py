"""The `tt` and `gluon` dialects."""

from workbench.ir.ops.common import CACHE_AND_EVICT, CACHE_KEYWORDS, CONVERSION, ORDERING
from workbench.ir.ops.row import STRUCTURED, OpRow

FUNCTION_ATTRIBUTES = (
    "sym_name:string function_type:function_type sym_visibility?:string "
    "arg_attrs?:dictionaries res_attrs?:dictionaries"
)
_BOUNDARY = "boundaryCheck:i32s=[]@3.4-3.7"
_BINARY = "$x, $y attrs : type(x)"
_COMBINED = "$result attrs : type(result)"


def _elementwise(name: str, signature: str, form: str, attrs: str = "", since: str = "") -> OpRow:
    return OpRow(name, signature, form, attrs, pure=True, elementwise=True, since=since)


_ELEMENTWISE = [
    _elementwise("tt.int_to_ptr", "src:i64s -> result:pointers", CONVERSION),
    _elementwise("tt.ptr_to_int", "src:pointers -> result:i64s", CONVERSION),
    _elementwise("tt.bitcast", "src:values -> result:values", CONVERSION),
    _elementwise(
        "tt.fp_to_fp",
        "src:floats -> result:floats",
        "$src attrs{, rounding = $rounding} : type(src) -> type(result)",
        "rounding?:rounding",
    ),
    _elementwise(
        "tt.clampf",
        "x=result, min=result, max=result -> result:floats",
        "$x, $min, $max, propagateNan = $propagateNan attrs : type(result)",
        "propagateNan:propagate_nan",
    ),
    _elementwise("tt.precise_sqrt", "x:floats -> result=x", "$x attrs : type(x)"),
    _elementwise("tt.precise_divf", "x:floats, y=x -> result=x", _BINARY),
    _elementwise("tt.approx_divf", "x:floats, y=x -> result=x", _BINARY, since="3.9+"),
    _elementwise("tt.mulhiui", "x:ints, y=x -> result=x", _BINARY),
    _elementwise(
        "tt.addptr",
        "ptr=result, offset:ints -> result:pointers",
        "$ptr, $offset attrs : type(result), type(offset)",
    ),
    OpRow(
        "tt.extern_elementwise",
        "srcs*:values -> result:values",
        "$srcs attrs : signature",
        "libname:string libpath:string symbol:string pure:bool",
        elementwise=True,
    ),
    OpRow(
        "tt.elementwise_inline_asm",
        "args* -> result*:values",
        "$asm_string attrs{ $args : type(args)} -> type(result)",
        "asm_string:string constraints:string pure:bool packed_element:i32",
        elementwise=True,
    ),
]

_SHAPES = [
    OpRow("tt.make_range", "-> result:int_tensor", "attrs : type(result)", "start:i32 end:i32", pure=True),
    OpRow("tt.splat", "src:values -> result:tensor", CONVERSION, pure=True),
    OpRow(
        "tt.unsplat", "src:tensor -> result=element(src)", "$src attrs : type(src)", pure=True, since="3.5+"
    ),
    OpRow(
        "tt.expand_dims", "src:tensor -> result:tensor", CONVERSION, "axis:i32", pure=True, rearranges=True
    ),
    OpRow("tt.broadcast", "src:tensor -> result:tensor", CONVERSION, pure=True, rearranges=True),
    OpRow("tt.trans", "src:tensor -> result:tensor", CONVERSION, "order:i32s", pure=True, rearranges=True),
    OpRow(
        "tt.reshape",
        "src:tensor -> result:tensor",
        "$src{ allow_reorder$allow_reorder}{ efficient_layout$efficient_layout} attrs"
        " : type(src) -> type(result)",
        "allow_reorder:unit efficient_layout:unit",
        pure=True,
        rearranges=True,
    ),
    *(
        OpRow(
            name,
            "lhs:tensor, rhs=lhs -> result:tensor",
            "$lhs, $rhs attrs : type(lhs) -> type(result)",
            pure=True,
        )
        for name in ("tt.cat", "tt.join")
    ),
    OpRow(
        "tt.split",
        "src:tensor -> outLHS:tensor, outRHS=outLHS",
        "$src attrs : type(src) -> type(outLHS)",
        pure=True,
    ),
    OpRow(
        "tt.gather",
        "src:tensor, indices:int_tensor -> result:tensor",
        "$src[$indices] attrs : signature",
        "axis:i32 efficient_layout:unit",
        pure=True,
        exchange=True,
    ),
    OpRow(
        "tt.histogram",
        "src:int_tensor, mask?=bools(src) -> result:int_tensor",
        "$src{, $mask} attrs : type(src) -> type(result)",
        pure=True,
        exchange=True,
        by_one_owner=True,
    ),
    OpRow("gluon.set_auto_layout", "src:tensor -> result:tensor", CONVERSION, since="3.5+"),
]

_DOTS_AND_REGIONS = [
    OpRow(
        "tt.dot",
        "a:number_tensor, b:number_tensor, c=d -> d:number_tensor",
        "$a, $b, $c{, inputPrecision = $inputPrecision} attrs : type(a) * type(b) -> type(d)",
        "inputPrecision:precision=ieee maxNumImpreciseAcc:i32=0",
        pure=True,
        dot=True,
    ),
    OpRow(
        "tt.dot_scaled",
        "a:number_tensor, b:number_tensor, c=d, a_scale?:number_tensor, b_scale?:number_tensor"
        " -> d:float_tensor",
        "$a{ scale $a_scale}, $b{ scale $b_scale}, $c lhs = $a_elem_type rhs = $b_elem_type attrs"
        " : type(a){, type(a_scale)} * type(b){, type(b_scale)} -> type(d)",
        "a_elem_type:scaled_element b_elem_type:scaled_element fastMath:bool"
        " lhs_k_pack:bool=true rhs_k_pack:bool=true",
        pure=True,
        dot=True,
    ),
    OpRow(
        "tt.reduce",
        "srcs*:tensor -> result*:values",
        None,
        "axis:i32",
        recursive=True,
        regions=1,
        ends_with="tt.reduce.return",
        combiner=True,
        exchange=True,
        by_one_owner=True,
    ),
    OpRow(
        "tt.scan",
        "srcs*:tensor -> result*=srcs",
        None,
        "axis:i32 reverse:bool",
        recursive=True,
        regions=1,
        ends_with="tt.scan.return",
        combiner=True,
        exchange=True,
    ),
    OpRow(
        "tt.map_elementwise",
        "srcs*:tensor -> result*:tensor",
        None,
        "pack:i32",
        elementwise=True,
        recursive=True,
        regions=1,
        combiner=True,
        since="3.5+",
    ),
    OpRow("tt.reduce.return", "result*", _COMBINED, pure=True, terminator=True, parents="tt.reduce"),
    OpRow("tt.scan.return", "result*", _COMBINED, pure=True, terminator=True, parents="tt.scan"),
    OpRow(
        "tt.map_elementwise.return",
        "result*",
        "attrs{ $result : type(result)}",
        pure=True,
        terminator=True,
        parents="tt.map_elementwise",
        since="3.5+",
    ),
]

_MEMORY = [
    OpRow(
        "tt.load",
        "ptr:pointers, mask?=mask_for(ptr), other?=loaded(ptr) -> result=loaded(ptr)",
        "$ptr{, $mask}{, $other}" + CACHE_KEYWORDS + " attrs : type(ptr)",
        f"{CACHE_AND_EVICT} {_BOUNDARY} padding?:padding@3.4-3.7 isVolatile:bool=false",
        reads="ptr",
    ),
    OpRow(
        "tt.store",
        "ptr:pointers, value=loaded(ptr), mask?=mask_for(ptr)",
        "$ptr, $value{, $mask}" + CACHE_KEYWORDS + " attrs : type(ptr)",
        f"{CACHE_AND_EVICT} {_BOUNDARY} ignore_cta:unit@3.8+",
        writes="ptr",
        by_one_owner=True,
    ),
    OpRow(
        "tt.atomic_rmw",
        "ptr:pointers, val=loaded(ptr), mask?=bools(ptr) -> result=val",
        "$atomic_rmw_op, $sem, $scope, $ptr, $val{, $mask} attrs : signature",
        f"atomic_rmw_op:rmw {ORDERING}",
        reads="ptr",
        writes="ptr",
        by_one_owner=True,
    ),
    OpRow(
        "tt.atomic_cas",
        "ptr:pointers, cmp=loaded(ptr), val=cmp -> result=val",
        "$sem, $scope, $ptr, $cmp, $val attrs : signature",
        ORDERING,
        reads="ptr",
        writes="ptr",
        by_one_owner=True,
    ),
    OpRow(
        "tt.atomic_load",
        "ptr:pointers, mask?=bools(ptr) -> result=loaded(ptr)",
        "$sem, $scope, $ptr{, $mask} attrs : signature",
        ORDERING,
        reads="ptr",
        writes="ptr",
        since="3.9+",
    ),
    OpRow(
        "tt.atomic_store",
        "ptr:pointers, value=loaded(ptr), mask?=bools(ptr)",
        "$sem, $scope, $ptr, $value{, $mask} attrs : type(ptr)",
        ORDERING,
        writes="ptr",
        by_one_owner=True,
        since="3.9+",
    ),
    OpRow(
        "tt.atomic_poll",
        "ptr:pointers, expected=loaded(ptr), timeout?=i64 -> result=bools(ptr)",
        "$sem, $scope, $ptr, $expected{ timeout $timeout} attrs : type(ptr), type(expected) -> type(result)",
        ORDERING,
        reads="ptr",
        since="3.9+",
    ),
    OpRow(
        "tt.make_tensor_ptr",
        "base:pointer, shape*=i64, strides*=i64, offsets*=i32 -> result:block_pointer",
        "$base, [$shape], [$strides], [$offsets] attrs : bare(result)",
        "order:i32s",
        pure=True,
        equal_runs=True,
        since="3.4-3.7",
    ),
    OpRow(
        "tt.advance",
        "ptr=result, offsets*=i32 -> result:block_pointer",
        "$ptr, [$offsets] attrs : bare(result)",
        pure=True,
        since="3.4-3.7",
    ),
]

_DESCRIPTORS = [
    OpRow(
        "tt.make_tensor_descriptor",
        "base:pointer, shape*=i32, strides*=i64 -> result:desc",
        "$base, [$shape], [$strides] attrs : bare(base), bare(result)",
        "padding:padding=zero@3.5+",
        pure=True,
        equal_runs=True,
    ),
    OpRow(
        "tt.descriptor_load",
        "desc:desc, indices*=i32 -> result:tensor",
        "$desc[$indices]" + CACHE_KEYWORDS + " attrs : type(desc) -> type(result)",
        CACHE_AND_EVICT,
        reads="desc",
    ),
    OpRow(
        "tt.descriptor_store",
        "desc:desc, src:tensor, indices*=i32",
        "$desc[$indices], $src attrs : type(desc), type(src)",
        writes="desc",
    ),
    OpRow(
        "tt.descriptor_reduce",
        "desc:desc, src:tensor, indices*=i32",
        "$kind, $desc[$indices], $src attrs : type(desc), type(src)",
        "kind:descriptor_reduce",
        reads="desc",
        writes="desc",
    ),
    OpRow(
        "tt.descriptor_gather",
        "desc:desc, x_offsets:int_tensor, y_offset=i32 -> result:tensor",
        "$desc[$x_offsets, $y_offset] attrs : signature",
        reads="desc",
        exchange=True,
    ),
    OpRow(
        "tt.descriptor_scatter",
        "desc:desc, x_offsets:int_tensor, y_offset=i32, src:tensor",
        "$desc[$x_offsets, $y_offset], $src attrs : operand_types",
        writes="desc",
        exchange=True,
    ),
]

_PROGRAM = [
    OpRow("tt.func", "", STRUCTURED, FUNCTION_ATTRIBUTES, isolated=True, regions=1, parents="builtin.module"),
    OpRow("tt.return", "srcs*", "attrs{ $srcs : type(srcs)}", pure=True, terminator=True, parents="tt.func"),
    OpRow(
        "tt.call",
        "operands* -> results*",
        "$callee($operands) attrs : signature",
        "callee:symbol arg_attrs?:dictionaries res_attrs?:dictionaries",
    ),
    *(
        OpRow(name, "-> result=i32", "$axis attrs : type(result)", "axis:axis", pure=True)
        for name in ("tt.get_program_id", "tt.get_num_programs")
    ),
    OpRow(
        "tt.print",
        "args*:values",
        "$prefix attrs{ : $args : type(args)}",
        "prefix:string hex:bool isSigned:i32s",
        by_one_owner=True,
    ),
    OpRow("tt.assert", "condition:bools", "$condition, $message attrs : type(condition)", "message:string"),
    OpRow("tt.grid_dependency_wait", since="3.9+"),
    OpRow("tt.grid_dependency_launch_dependents", since="3.9+"),
]

ROWS = [*_ELEMENTWISE, *_SHAPES, *_DOTS_AND_REGIONS, *_MEMORY, *_DESCRIPTORS, *_PROGRAM]
