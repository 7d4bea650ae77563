"""The kernels of Triton's tutorials, with settings that the tutorials or their autotuners use.

A tutorial launches on a GPU as it is imported, so its kernels are first copied out.
"""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from support.kernels.ir import TARGETS
from support.kernels.table import types_of
from workbench.dumps.jobs import Job

_KERNEL_DECORATORS = ("jit", "constexpr_function")
_LANGUAGES = ("triton.language", "triton.experimental.gluon")


class Tutorial(NamedTuple):
    """`file` is the start of a path under `tutorials`, and `signature` is spelt as in the kernel set."""

    file: str
    function: str
    signature: str
    constants: dict[str, Any]
    warps: int = 4
    stages: int = 3
    targets: tuple[str, ...] = ("sm80", "sm90")


def tutorial_job(tutorials: Path, name: str, target: str, scratch: Path) -> Job:
    """For a kernel of `TUTORIALS`, whose source is copied into `scratch`."""
    kernel = TUTORIALS[name]
    (script,) = tutorials.glob(f"{kernel.file}-*.py")
    copy = scratch / script.name
    copy.write_text("\n\n".join(map(ast.unparse, _kernels_in(script))) + "\n", "utf-8")
    options = {"num_warps": kernel.warps, "num_stages": kernel.stages}
    return Job(
        str(copy), kernel.function, types_of(kernel.signature), kernel.constants, TARGETS[target], options
    )


def _kernels_in(script: Path) -> Iterator[ast.stmt]:
    """With the imports of the language, and without autotuners or the options of `jit`."""
    for node in ast.parse(script.read_text("utf-8")).body:
        if isinstance(node, ast.FunctionDef):
            bare = [each.func if isinstance(each, ast.Call) else each for each in node.decorator_list]
            node.decorator_list = [each for each in bare if ast.unparse(each).endswith(_KERNEL_DECORATORS)]
            if node.decorator_list:
                yield node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            if (imported := prefix + node.names[0].name) == "triton" or imported.startswith(_LANGUAGES):
                yield node


def _blocks(m: int, n: int, k: int, **others: Any) -> dict[str, Any]:
    return {"BLOCK_SIZE_M": m, "BLOCK_SIZE_N": n, "BLOCK_SIZE_K": k, **others}


def _tiles(rows: int, columns: int, element: str = "fp16", gluon: bool = False) -> str:
    layout = f",NVMMASharedLayout(swizzle_byte_width=128,element_bitwidth={element[2:]},rank=2)" * gluon
    return f"tensordesc<{element}[{rows},{columns}]{layout}>"


def _streaming() -> Iterator[tuple[str, Tutorial]]:
    dropout = "x_ptr,output_ptr=*fp32:16 n_elements=i32:16 p=fp32"
    yield "dropout", Tutorial("04", "_dropout", f"{dropout} x_keep_ptr=*i32:16", {"BLOCK_SIZE": 1024})
    yield "seeded_dropout", Tutorial("04", "_seeded_dropout", f"{dropout} seed=i32", {"BLOCK_SIZE": 1024})
    rows = "X,W=*fp16:16 Mean,Rstd=*fp32:16 stride,N=i32:16"
    forward, backward = f"{rows} Y,B=*fp16:16 eps=fp32", f"{rows} DX,DY,DW,DB=*fp16:16 Lock=*i32:16"
    yield "layer_norm", Tutorial("05", "_layer_norm_fwd_fused", forward, {"BLOCK_SIZE": 8192}, 8)
    sizes = {"GROUP_SIZE_M": 96, "BLOCK_SIZE_N": 8192}
    yield "layer_norm_dx", Tutorial("05", "_layer_norm_bwd_dx_fused", backward, sizes, 8)
    sums, sizes = "DW,DB,FINAL_DW,FINAL_DB=*fp16:16 M,N=i32:16", {"BLOCK_SIZE_M": 32, "BLOCK_SIZE_N": 128}
    yield "layer_norm_dw", Tutorial("05", "_layer_norm_bwd_dwdb", sums, sizes)


def _matmuls() -> Iterator[tuple[str, Tutorial]]:
    strided = "a_ptr,b_ptr,c_ptr=*fp16:16 M,N,K,stride_am,stride_bk,stride_cm=i32:16"
    dense = {"stride_ak": 1, "stride_bn": 1, "stride_cn": 1, "GROUP_SIZE_M": 8}
    for block, warps, stages in ((128, 256, 64), 8, 3), ((64, 256, 32), 4, 4), ((128, 128, 32), 4, 4):
        plain = Tutorial(
            "03", "matmul_kernel", strided, _blocks(*block, **dense, ACTIVATION=""), warps, stages
        )
        yield "matmul_{}x{}x{}".format(*block), plain
    yield "matmul_unaligned", plain._replace(signature=strided.replace("i32:16", "i32"))
    for width, warps in (128, 4), (256, 8):
        constants = _blocks(128, width, 64, **dense, NUM_SMS=132)
        yield f"persistent_{width}", Tutorial("09", "matmul_kernel_persistent", strided, constants, warps)
    groups = "group_a_ptrs,group_b_ptrs,group_c_ptrs=*i64:16 group_gemm_sizes,g_lds=*i32:16 group_size=i32"
    for block in (128, 128, 32), (128, 128, 64), (64, 128, 64):
        grouped = Tutorial("08", "grouped_matmul_kernel", groups, _blocks(*block, NUM_SM=132))
        yield "grouped_{}x{}x{}".format(*block), grouped
    constants = _blocks(128, 128, 64, NUM_SM=132, FP8=False)
    yield "grouped_tma", Tutorial("08", "grouped_matmul_tma_kernel", groups, constants, targets=("sm90",))


def _tma_matmuls() -> Iterator[tuple[str, Tutorial]]:
    def kernel(function: str, signature: str, warps: int = 8, **constants: Any) -> Tutorial:
        constants = _blocks(128, 256, 64, GROUP_SIZE_M=8, WARP_SPECIALIZE=False) | constants
        return Tutorial("09", function, f"{signature} M,N,K=i32:16", constants, warps, targets=("sm90",))

    factors, pointers = f"a_desc={_tiles(128, 64)} b_desc={_tiles(256, 64)}", "a_ptr,b_ptr,c_ptr=*fp16:16"
    yield "tma", kernel("matmul_kernel_tma", f"{factors} c_desc={_tiles(128, 256)}", FP8_OUTPUT=False)
    halves, whole = ({"EPILOGUE_SUBTILE": each, "NUM_SMS": 132} for each in (True, False))
    host, device = f"{factors} c_desc={_tiles(128, 128)}", "matmul_kernel_descriptor_persistent"
    yield "tma_persistent", kernel("matmul_kernel_tma_persistent", host, **halves, FP8_OUTPUT=False)
    yield "descriptor_persistent", kernel(device, pointers, **halves, FLATTEN=True)
    yield "descriptor_specialised", kernel(device, pointers, 4, **whole, FLATTEN=False, WARP_SPECIALIZE=True)


def _attention() -> Iterator[tuple[str, Tutorial]]:
    def forward(width: int, warps: int, element: str, target: str, **constants: Any) -> Tutorial:
        descriptors = f"desc_q,desc_k,desc_v,desc_o=*{element}:16"
        signature = f"sm_scale=fp32 M=*fp32:16 Z=i32 H,N_CTX=i32:16 {descriptors}"
        usual = {"HEAD_DIM": width, "BLOCK_M": 128, "BLOCK_N": 64, "STAGE": 1, "warp_specialize": False}
        usual |= {"FP8_OUTPUT": element != "fp16", "IS_HOPPER": target == "sm90"}
        return Tutorial("06", "_attn_fwd", signature, usual | constants, warps, targets=(target,))

    for target in "sm80", "sm90":
        yield f"attention_64_{target}", forward(64, 4, "fp16", target)
        yield f"attention_128_causal_{target}", forward(128, 8, "fp16", target, STAGE=3)
    yield "attention_specialised", forward(128, 4, "fp16", "sm90", warp_specialize=True)
    yield "attention_fp8", forward(128, 8, "fp8e5", "sm90")
    rows, sizes = "O,DO=*fp16:16 Delta=*fp32:16 Z=i32 H,N_CTX=i32:16", {"BLOCK_M": 128, "HEAD_DIM": 128}
    yield "attention_delta", Tutorial("06", "_attn_bwd_preprocess", rows, sizes)
    backward = (
        "Q,K,V,DO,DQ,DK,DV=*fp16:16 M,D=*fp32:16 sm_scale=fp32 stride_z,stride_h,stride_tok,H,N_CTX=i32:16"
    )
    constants = {"BLOCK_M1": 32, "BLOCK_N1": 128, "BLOCK_M2": 128, "BLOCK_N2": 32, "BLK_SLICE_FACTOR": 2}
    constants |= {"stride_d": 1, "CAUSAL": True}
    for width, targets in (64, ("sm80", "sm90")), (128, ("sm90",)):
        kernel = Tutorial("06", "_attn_bwd", backward, constants | {"HEAD_DIM": width}, 4, 5, targets)
        yield f"attention_backward_{width}", kernel


def _gluon() -> Iterator[tuple[str, Tutorial]]:
    shapes = {"a_desc": (128, 64), "b_desc": (64, 256), "c_desc": (128, 256)}
    factors = " ".join(f"{name}={_tiles(*shape, gluon=True)}" for name, shape in shapes.items())
    kernel = Tutorial("gluon/05", "blocked_matmul_pipelined_kernel", factors, {"num_warps": 8}, 8)
    yield "gluon_wgmma", kernel._replace(targets=("sm90",))
    terms = f"a_desc,b_desc,c_desc={_tiles(64, 128, 'fp32', gluon=True)} xnumel,ynumel=i32:16"
    constants = {"XBLOCK": 64, "YBLOCK": 128, "num_buffers": 2}
    yield "gluon_tma", Tutorial("gluon/04", "elementwise_add_tma_kernel", terms, constants, targets=("sm90",))


TUTORIALS = dict([*_streaming(), *_matmuls(), *_tma_matmuls(), *_attention(), *_gluon()])
