"""The kernel set: every kernel with its types, constants and default size."""

from typing import Any

from support.kernels import launches
from support.kernels.case import Case

CASES: dict[str, Case] = {}
HOPPER_ON = ("sm90", "sm100")


def types_of(signature: str) -> dict[str, str]:
    """By argument, from a text such as `x,y=*fp32:16 n=i32`."""
    groups = (group.split("=", 1) for group in signature.split())
    return {argument: kind for arguments, kind in groups for argument in arguments.split(",")}


def _case(
    name: str, source: str, signature: str, size: int, constants: dict[str, Any], **settings: Any
) -> None:
    """Add a row. The arguments' maker is named after the kernel."""
    function = source.partition(".")[2]
    maker = launches.matmul if function.startswith("matmul") else getattr(launches, function)
    CASES[name] = Case(name, source, types_of(signature), maker, size, constants, **settings)


def _matmul(
    name: str, function: str, inputs: str, result: str, constants: dict[str, Any], **settings: Any
) -> None:
    signature = f"a,b=*{inputs}:16 c=*{result}:16 m,n,k=i32:16"
    _case(name, f"dots.{function}", signature, 144, constants, **settings)


MAP = "x,out=*fp32:16 n=i32:16"
ROWS = "x,out=*fp32:16 columns=i32:16"
UNMASKED = "x,out=*fp32:16"

_case("add", "examples.add", "x,y,out=*fp32:16 n=i32:16", 5008, {"BLOCK": 1024})
_case("add_unaligned", "examples.add", "x,y,out=*fp32 n=i32", 5003, {"BLOCK": 512})
_case("dropout", "streaming.dropout", f"{MAP} rate=fp32 seed=i32", 3024, {"BLOCK": 512})
_case("library_math", "streaming.library_math", MAP, 2000, {"BLOCK": 512})
_case("builtin_math", "streaming.builtin_math", MAP, 2000, {"BLOCK": 512})
_case(
    "casts",
    "streaming.casts",
    "x=*fp32:16 halves=*fp16:16 brains=*bf16:16 quarters=*fp8e5:16 wholes=*i8:16 n=i32:16",
    3024,
    {"BLOCK": 1024},
)
_case("transpose", "examples.transpose", "x,out=*fp32:16 rows,columns=i32:16", 17000, {"BLOCK": 64})
_case(
    "gather",
    "streaming.gather",
    "x=*fp32:16 picks=*i32:16 out=*fp32:16",
    3000,
    {"COLUMNS": 128, "PICKS": 32, "ROWS": 8},
)
_case(
    "embedding",
    "streaming.embedding",
    "table=*fp16:16 tokens=*i64:16 out=*fp16:16 n=i32",
    4500,
    {"WIDTH": 64, "BLOCK": 32},
)
_case("complex_square", "streaming.complex_square", MAP, 3024, {"BLOCK": 512})
_case("permute", "streaming.permute", UNMASKED, 3000, {"A": 4, "B": 16, "C": 16})
_case("concatenate", "streaming.concatenate", "x,y,out=*fp32:16", 1500, {"BLOCK": 512})

_case(
    "atomics",
    "control.atomics",
    "keys=*i32:16 values,sums=*fp32:16 peaks,count=*i32:16 n=i32",
    1003,
    {"BLOCK": 256},
)
_case("locked_sum", "control.locked_sum", "x,lock,total=*i32:16", 1500, {"BLOCK": 256})
_case("collatz", "control.collatz", "x,out=*i32:16 n=i32", 700, {"BLOCK": 256})
_case("branches", "control.branches", f"{UNMASKED} skipped=i32", 2500, {"BLOCK": 512})
_case("noinline_call", "control.noinline_call", "x,out,means=*fp32:16", 1500, {"BLOCK": 512})

_case("histogram", "examples.histogram", "x,counts=*i32:16 n=i32:16", 10000, {"BINS": 64, "BLOCK": 1024})
_case(
    "histogram_bytes",
    "examples.histogram",
    "x=*u8:16 counts=*i32:16 n=i32:16",
    20000,
    {"BINS": 256, "BLOCK": 2048},
)
_case("row_sum", "reductions.row_sum", ROWS, 9000, {"BLOCK": 1024})
_case(
    "column_max",
    "reductions.column_max",
    f"{UNMASKED} rows=i32 columns=i32:16",
    11000,
    {"ROWS": 32, "COLUMNS": 64},
)
_case("softmax", "examples.softmax", ROWS, 5000, {"BLOCK": 1024})
_case(
    "layer_norm",
    "reductions.layer_norm",
    "x,gain,bias,out=*fp16:16 columns=i32:16 epsilon=fp32",
    5000,
    {"BLOCK": 1024},
)
_case(
    "argmax",
    "reductions.argmax",
    "x=*fp32:16 out=*i32:16 rows=i32 columns=i32:16",
    2200,
    {"ROWS": 4, "BLOCK": 256},
)
_case("scan", "reductions.scan", ROWS, 5000, {"BLOCK": 1024})
_case("recurrence", "reductions.recurrence", "decay,x,out=*fp32:16", 3000, {"STEPS": 64, "WIDTH": 16})
_case("sort", "reductions.sort", UNMASKED, 700, {"BLOCK": 256})

LARGE = {"BM": 128, "BN": 128, "BK": 64}
MEDIUM = {"BM": 64, "BN": 64, "BK": 32}
BYTES = {"BM": 64, "BN": 64, "BK": 64, "PRECISION": None}
_matmul("matmul", "matmul", "fp16", "fp16", LARGE | {"BK": 32, "PRECISION": None})
_matmul("matmul_bf16", "matmul", "bf16", "fp32", MEDIUM | {"PRECISION": None})
_matmul("matmul_f32", "matmul", "fp32", "fp32", {"BM": 32, "BN": 32, "BK": 16, "PRECISION": "ieee"})
_matmul(
    "matmul_tf32",
    "matmul",
    "fp32",
    "fp32",
    MEDIUM | {"PRECISION": "tf32"},
    targets=("sm80", *HOPPER_ON, "gfx942"),
)
_matmul("matmul_int8", "matmul", "i8", "i32", BYTES)
_matmul("matmul_fp8", "matmul", "fp8e5", "fp32", BYTES)
_matmul("matmul_fp8e4", "matmul", "fp8e4nv", "fp32", BYTES, targets=(*HOPPER_ON, "gfx950"))
_matmul("matmul_grouped", "matmul_grouped", "fp16", "fp16", LARGE | {"GROUP": 8}, num_warps=8)
_matmul("matmul_persistent", "matmul_persistent", "fp16", "fp16", MEDIUM)
_matmul("matmul_descriptor", "matmul_descriptor", "fp16", "fp16", LARGE | {"SPECIALIZE": False})
_matmul(
    "matmul_warp_specialized",
    "matmul_descriptor",
    "fp16",
    "fp16",
    LARGE | {"SPECIALIZE": True},
    targets=("sm100",),
)
_case(
    "matmul_host_descriptor",
    "dots.matmul_host_descriptor",
    "a=tensordesc<fp16[128,64]> b=tensordesc<fp16[64,128]> c=tensordesc<fp16[128,128]> k=i32:16",
    144,
    LARGE | {"SPECIALIZE": False},
    targets=HOPPER_ON,
)
_case(
    "scaled_dot",
    "dots.scaled_dot",
    "a=*fp8e5:16 a_scales=*u8:16 b=*fp8e5:16 b_scales=*u8:16 c=*fp32:16 n,k=i32:16",
    256,
    {"BM": 128, "BN": 128, "BK": 128},
    num_warps=8,
    num_stages=2,
)

HEADS = "q,k,v,out=*fp16:16 length=i32:16 scale=fp32"
_case("attention", "examples.attention", HEADS, 208, {"BM": 128, "BN": 64, "WIDTH": 64, "CAUSAL": False})
_case("attention_causal", "examples.attention", HEADS, 144, {"BM": 64, "BN": 32, "WIDTH": 64, "CAUSAL": True})
