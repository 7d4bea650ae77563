"""MLIR's own ops that kernels use. MLIR itself reads and prints the rest (see `foreign`)."""

from workbench.ir.ops.row import STRUCTURED, OpRow
from workbench.ir.ops.triton import FUNCTION_ATTRIBUTES

_OVERFLOW = "{ overflow$overflowFlags}", "overflowFlags:overflow=<none>"
_FASTMATH = "{ fastmath$fastmath}", "fastmath:fastmath=<none>"
_EXACT = "{ exact$isExact}", "isExact:unit"
_NON_NEGATIVE = "{ nneg$nonNeg}", "nonNeg:unit"
_OPTIONAL_FASTMATH = "{ fastmath$fastmath}", "fastmath?:fastmath"
_ROUNDED = "{ $roundingmode}{ fastmath$fastmath}", "roundingmode?:arith_rounding fastmath?:fastmath"
_PLAIN = "", ""
_COMMUTATIVE = ("addi", "muli", "andi", "ori", "xori", "addf", "mulf")
_RETURN = "attrs{ $operands : type(operands)}"


def _uniform(
    dialect: str, names: str, operands: str, kind: str, flags: tuple[str, str] = _PLAIN
) -> list[OpRow]:
    """Elementwise ops whose operands all have the type of the result."""
    signature = ", ".join(f"{operand}=result" for operand in operands.split()) + f" -> result:{kind}"
    form = ", ".join(f"${operand}" for operand in operands.split()) + flags[0] + " attrs : type(result)"
    return [
        OpRow(
            f"{dialect}.{name}",
            signature,
            form,
            flags[1],
            pure=True,
            elementwise=True,
            commutative=name in _COMMUTATIVE,
        )
        for name in names.split()
    ]


def _casts(names: str, source: str, result: str, flags: tuple[str, str] = _PLAIN) -> list[OpRow]:
    signature, form = f"in:{source} -> out:{result}", f"$in{flags[0]} attrs : type(in) to type(out)"
    return [
        OpRow(f"arith.{name}", signature, form, flags[1], pure=True, elementwise=True)
        for name in names.split()
    ]


_ARITH = [
    OpRow("arith.constant", "-> result", "attrs constant", "value:any", pure=True),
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
        OpRow(
            f"arith.{name}",
            f"lhs:{kind}, rhs=lhs -> result=bools(lhs)",
            f"$predicate, $lhs, $rhs{flags[0]} attrs : type(lhs)",
            f"predicate:{name} {flags[1]}",
            pure=True,
            elementwise=True,
        )
        for name, kind, flags in (("cmpi", "ints", _PLAIN), ("cmpf", "floats", _FASTMATH))
    ),
    OpRow(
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
    OpRow(
        "builtin.module",
        "",
        STRUCTURED,
        "sym_name?:string sym_visibility?:string",
        isolated=True,
        regions=1,
    ),
    OpRow(
        "scf.for",
        "lowerBound:int, upperBound=lowerBound, step=lowerBound, initArgs* -> results*=initArgs",
        STRUCTURED,
        "unsignedCmp:unit",
        recursive=True,
        regions=1,
        ends_with="scf.yield",
        loop=True,
        forwards=True,
    ),
    OpRow("scf.if", "condition=i1 -> results*", STRUCTURED, recursive=True, regions=2, ends_with="scf.yield"),
    OpRow("scf.while", "inits* -> results*", STRUCTURED, recursive=True, regions=2, loop=True, forwards=True),
    OpRow("scf.execute_region", "-> results*", STRUCTURED, "no_inline:unit", recursive=True, regions=1),
    OpRow(
        "scf.yield",
        "results*",
        "attrs{ $results : type(results)}",
        pure=True,
        terminator=True,
        parents="scf.for scf.if scf.while scf.execute_region scf.index_switch",
        forwards=True,
    ),
    OpRow(
        "scf.condition",
        "condition=i1, args*",
        "($condition) attrs{ $args : type(args)}",
        pure=True,
        terminator=True,
        parents="scf.while",
        forwards=True,
    ),
    OpRow("func.func", "", STRUCTURED, FUNCTION_ATTRIBUTES, isolated=True, regions=1),
    OpRow("func.return", "operands*", _RETURN, pure=True, terminator=True, parents="func.func"),
    OpRow("func.call", "operands* -> results*", "$callee($operands) attrs : signature", "callee:symbol"),
]

_BRANCHES = [
    row
    for dialect in ("cf", "llvm")
    for row in (
        OpRow(
            f"{dialect}.br",
            "destOperands*",
            "successor(destOperands) attrs",
            terminator=True,
            forwards=dialect == "cf",
            successors=1,
        ),
        OpRow(
            f"{dialect}.cond_br",
            "condition=i1, trueDestOperands*, falseDestOperands*",
            "$condition{ weights($branch_weights)}, successor(trueDestOperands),"
            " successor(falseDestOperands) attrs",
            "branch_weights?:i32s",
            terminator=True,
            forwards=dialect == "cf",
            successors=2,
        ),
    )
]

# MLIR can read an op by itself only if it names no symbol and no block, so those that do have rows.
_LLVM = [
    OpRow(
        "llvm.func",
        "",
        STRUCTURED,
        "sym_name:string function_type:any sym_visibility?:string arg_attrs?:dictionaries"
        " res_attrs?:dictionaries linkage:any=#llvm.linkage<external> CConv:any=#llvm.cconv<ccc>"
        " unnamed_addr:any=0 visibility_:any=0",
        isolated=True,
        regions=1,
    ),
    OpRow("llvm.return", "operands*", _RETURN, pure=True, terminator=True),
    OpRow(
        "llvm.switch",
        "value:int, defaultOperands*, caseOperands*",
        STRUCTURED,
        "case_values?:any case_operand_segments:i32s branch_weights?:i32s",
        terminator=True,
        successors=None,
    ),
    OpRow("llvm.unreachable", terminator=True),
    OpRow(
        "llvm.call",
        "callee_operands*, op_bundle_operands* -> results*",
        "$callee($callee_operands){ vararg($var_callee_type)} attrs : signature",
        "callee?:symbol var_callee_type?:any op_bundle_sizes:i32s=[] CConv:any=#llvm.cconv<ccc>"
        " TailCallKind:any=#llvm.tailcallkind<none> fastmathFlags:any=#llvm.fastmath<none>",
    ),
    OpRow("llvm.mlir.addressof", "-> res", "$global_name attrs : type(res)", "global_name:symbol", pure=True),
    OpRow("llvm.intr.assume", "cond=i1", "$cond attrs : type(cond)", "op_bundle_sizes:i32s=[]"),
]

_OTHERS = [
    OpRow(
        "gpu.barrier",
        "",
        "{memfence $address_spaces} attrs",
        "address_spaces?:array scope?:any@3.8+",
        barrier=True,
    ),
    OpRow("ub.poison", "-> result", "attrs : type(result)", "value:any=#ub.poison", pure=True),
    OpRow(
        "builtin.unrealized_conversion_cast",
        "inputs* -> outputs*",
        "{$inputs : type(inputs) }to type(outputs) attrs",
        pure=True,
    ),
]

ROWS = [*_ARITH, *_MATH, *_STRUCTURED, *_BRANCHES, *_LLVM, *_OTHERS]
