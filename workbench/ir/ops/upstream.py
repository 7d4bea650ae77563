"""MLIR's own ops that kernels use. MLIR itself reads and prints the rest (see `foreign`)."""

from workbench.ir.ops.row import STRUCTURED, Row
from workbench.ir.ops.triton import FUNCTION_ATTRIBUTES

_OVERFLOW = "{ overflow$overflowFlags}", "overflowFlags:overflow=<none>"
_FASTMATH = "{ fastmath$fastmath}", "fastmath:fastmath=<none>"
_EXACT = "{ exact$isExact}", "isExact:unit"
_NON_NEGATIVE = "{ nneg$nonNeg}", "nonNeg:unit"
_OPTIONAL_FASTMATH = "{ fastmath$fastmath}", "fastmath?:fastmath"
_ROUNDED = "{ $roundingmode}{ fastmath$fastmath}", "roundingmode?:arith_rounding fastmath?:fastmath"
_PLAIN = "", ""
_RETURN = "attrs{ $operands : type(operands)}"


def _uniform(
    dialect: str, names: str, operands: str, kind: str, flags: tuple[str, str] = _PLAIN
) -> list[Row]:
    """Elementwise ops whose operands all have the type of the result."""
    signature = ", ".join(f"{operand}=result" for operand in operands.split()) + f" -> result:{kind}"
    form = ", ".join(f"${operand}" for operand in operands.split()) + flags[0] + " attrs : type(result)"
    return [
        Row(f"{dialect}.{name}", signature, form, flags[1], pure=True, elementwise=True)
        for name in names.split()
    ]


def _casts(names: str, source: str, result: str, flags: tuple[str, str] = _PLAIN) -> list[Row]:
    signature, form = f"in:{source} -> out:{result}", f"$in{flags[0]} attrs : type(in) to type(out)"
    return [
        Row(f"arith.{name}", signature, form, flags[1], pure=True, elementwise=True) for name in names.split()
    ]


_ARITH = [
    Row("arith.constant", "-> result", "attrs constant", "value:any", pure=True),
    *_uniform("arith", "addi subi muli shli", "lhs rhs", "ints", _OVERFLOW),
    *_uniform("arith", "divsi divui shrsi shrui", "lhs rhs", "ints", _EXACT),
    *_uniform("arith", "ceildivsi ceildivui floordivsi remsi remui andi ori xori", "lhs rhs", "ints"),
    *_uniform("arith", "maxsi maxui minsi minui", "lhs rhs", "ints"),
    *_uniform("arith", "addf subf mulf divf remf", "lhs rhs", "floats", _FASTMATH),
    *_uniform("arith", "maximumf minimumf maxnumf minnumf", "lhs rhs", "floats", _FASTMATH),
    *_uniform("arith", "negf", "operand", "floats", _FASTMATH),
    *_casts("extsi index_cast", "ints", "ints"),
    *_casts("extui index_castui", "ints", "ints", _NON_NEGATIVE),
    *_casts("trunci", "ints", "ints", _OVERFLOW),
    *_casts("extf", "floats", "floats", _OPTIONAL_FASTMATH),
    *_casts("truncf", "floats", "floats", _ROUNDED),
    *_casts("sitofp", "ints", "floats"),
    *_casts("uitofp", "ints", "floats", _NON_NEGATIVE),
    *_casts("fptosi fptoui", "floats", "ints"),
    *_casts("bitcast", "numbers", "numbers"),
    *(
        Row(
            f"arith.{name}",
            f"lhs:{kind}, rhs=lhs -> result=bools(lhs)",
            f"$predicate, $lhs, $rhs{flags[0]} attrs : type(lhs)",
            f"predicate:{name} {flags[1]}",
            pure=True,
            elementwise=True,
        )
        for name, kind, flags in (("cmpi", "ints", _PLAIN), ("cmpf", "floats", _FASTMATH))
    ),
    Row(
        "arith.select",
        "condition:bools, true_value=result, false_value=result -> result",
        "$condition, $true_value, $false_value attrs : selected",
        pure=True,
        elementwise=True,
    ),
]

_MATH = [
    *_uniform(
        "math",
        "absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 "
        "log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc",
        "operand",
        "floats",
        _FASTMATH,
    ),
    *_uniform("math", "atan2 copysign powf", "lhs rhs", "floats", _FASTMATH),
    *_uniform("math", "fma", "a b c", "floats", _FASTMATH),
    *_uniform("math", "absi ctlz cttz ctpop", "operand", "ints"),
    *_uniform("math", "ipowi", "lhs rhs", "ints"),
]

_STRUCTURED = [
    Row(
        "builtin.module",
        "",
        STRUCTURED,
        "sym_name?:string sym_visibility?:string",
        isolated=True,
        regions=1,
    ),
    Row(
        "scf.for",
        "lowerBound:int, upperBound=lowerBound, step=lowerBound, initArgs* -> results*=initArgs",
        STRUCTURED,
        "unsignedCmp:unit",
        recursive=True,
        regions=1,
        ends_with="scf.yield",
    ),
    Row("scf.if", "condition=i1 -> results*", STRUCTURED, recursive=True, regions=2, ends_with="scf.yield"),
    Row("scf.while", "inits* -> results*", STRUCTURED, recursive=True, regions=2),
    Row("scf.execute_region", "-> results*", STRUCTURED, "no_inline:unit", recursive=True, regions=1),
    Row(
        "scf.yield",
        "results*",
        "attrs{ $results : type(results)}",
        pure=True,
        terminator=True,
        parents="scf.for scf.if scf.while scf.execute_region scf.index_switch",
    ),
    Row(
        "scf.condition",
        "condition=i1, args*",
        "($condition) attrs{ $args : type(args)}",
        pure=True,
        terminator=True,
        parents="scf.while",
    ),
    Row("func.func", "", STRUCTURED, FUNCTION_ATTRIBUTES, isolated=True, regions=1),
    Row("func.return", "operands*", _RETURN, pure=True, terminator=True, parents="func.func"),
    Row("func.call", "operands* -> results*", "$callee($operands) attrs : signature", "callee:symbol"),
]

_BRANCHES = [
    row
    for dialect in ("cf", "llvm")
    for row in (
        Row(f"{dialect}.br", "destOperands*", "successor(destOperands) attrs", terminator=True, successors=1),
        Row(
            f"{dialect}.cond_br",
            "condition=i1, trueDestOperands*, falseDestOperands*",
            "$condition{ weights($branch_weights)}, successor(trueDestOperands),"
            " successor(falseDestOperands) attrs",
            "branch_weights?:i32s",
            terminator=True,
            successors=2,
        ),
    )
]

# MLIR can read an op by itself only if it names no symbol and no block, so those that do have rows.
_LLVM = [
    Row(
        "llvm.func",
        "",
        STRUCTURED,
        "sym_name:string function_type:any sym_visibility?:string arg_attrs?:dictionaries"
        " res_attrs?:dictionaries linkage:any=#llvm.linkage<external> CConv:any=#llvm.cconv<ccc>"
        " unnamed_addr:any=0 visibility_:any=0",
        isolated=True,
        regions=1,
    ),
    Row("llvm.return", "operands*", _RETURN, pure=True, terminator=True),
    Row(
        "llvm.switch",
        "value:int, defaultOperands*, caseOperands*",
        STRUCTURED,
        "case_values?:any case_operand_segments:i32s branch_weights?:i32s",
        terminator=True,
        successors=None,
    ),
    Row("llvm.unreachable", terminator=True),
    Row(
        "llvm.call",
        "callee_operands*, op_bundle_operands* -> results*",
        "$callee($callee_operands){ vararg($var_callee_type)} attrs : signature",
        "callee?:symbol var_callee_type?:any op_bundle_sizes:i32s=[] CConv:any=#llvm.cconv<ccc>"
        " TailCallKind:any=#llvm.tailcallkind<none> fastmathFlags:any=#llvm.fastmath<none>",
    ),
    Row("llvm.mlir.addressof", "-> res", "$global_name attrs : type(res)", "global_name:symbol", pure=True),
    Row("llvm.intr.assume", "cond=i1", "$cond attrs : type(cond)", "op_bundle_sizes:i32s=[]"),
]

_OTHERS = [
    Row(
        "gpu.barrier",
        "",
        "{memfence $address_spaces} attrs",
        "address_spaces?:array scope?:any@3.8+",
        barrier=True,
    ),
    Row("ub.poison", "-> result", "attrs : type(result)", "value:any=#ub.poison", pure=True),
    Row(
        "builtin.unrealized_conversion_cast",
        "inputs* -> outputs*",
        "{$inputs : type(inputs) }to type(outputs) attrs",
        pure=True,
    ),
]

ROWS = [*_ARITH, *_MATH, *_STRUCTURED, *_BRANCHES, *_LLVM, *_OTHERS]
