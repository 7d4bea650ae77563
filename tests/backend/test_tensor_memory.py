"""Tensor memory in IR that Triton has not prepared: the passes that prepare it, its limit, and refusals."""

import re

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from support.ptxas import assemble
from tests import oracle
from tests.backend.tcgen05_listing import listing

HEAD = """
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [WARPS, 1],
    order = [1, 0]}>
#lanes = #ttg.blocked<{sizePerThread = [1, 128], threadsPerWarp = [32, 1], warpsPerCTA = [WARPS, 1],
    order = [0, 1]}>
#flat = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [WARPS], order = [0]}>
#cells = #ttng.tensor_memory_encoding<blockM = 128, blockN = 128, colStride = 1>
#halves = #ttng.tensor_memory_encoding<blockM = 64, blockN = 32, colStride = 1>
#along_k = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 8}>
#down_k = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 8}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!total = !ttg.memdesc<128x128xf32, #cells, #ttng.tensor_memory, mutable>
!part = !ttg.memdesc<128x64xf32, #cells, #ttng.tensor_memory, mutable, 128x128>
!left = !ttg.memdesc<128x128xf8E5M2, #along_k, #ttg.shared_memory>
!right = !ttg.memdesc<128x128xf8E5M2, #down_k, #ttg.shared_memory>
!scales = !ttg.memdesc<32x16xi8, #plain, #ttg.shared_memory>
"""


def text_of(arguments, body, warps=4, functions=""):
    return f"""{HEAD.replace("WARPS", str(warps))}
    module attributes {{"ttg.num-warps" = {warps} : i32, ttg.target = "cuda:100"}} {{
    {functions}
    tt.func public @kernel({arguments}) {{
    %true = arith.constant true
    %false = arith.constant false
    {body}
    tt.return
    }}
    }}"""


def module(*arguments, **options):
    return wb.parse(text_of(*arguments, **options), release="3.9")


def stored(value, rows, columns, element="f32", warps=4):
    """To `%out`, in row-major order."""
    count, across, pointer = rows * columns, min(warps, columns // 32), f"!tt.ptr<{element}>"
    shares = f"threadsPerWarp = [1, 32], warpsPerCTA = [{warps // across}, {across}]"
    reshaped = f"#ttg.blocked<{{sizePerThread = [1, 1], {shares}, order = [1, 0]}}>"
    flat = f"tensor<{count}x{pointer}, #flat>"
    square, placed = (f"tensor<{rows}x{columns}x{pointer}, {layout}>" for layout in (reshaped, "#rows"))
    return f"""
    %at = tt.make_range {{start = 0 : i32, end = {count} : i32}} : tensor<{count}xi32, #flat>
    %start = tt.splat %out : {pointer} -> {flat}
    %each = tt.addptr %start, %at : {flat}, tensor<{count}xi32, #flat>
    %square = tt.reshape %each : {flat} -> {square}
    %placed = ttg.convert_layout %square : {square} -> {placed}
    tt.store %placed, {value} : {placed}"""


def passes_of(kernel):
    return [record.name for record in kernel.trace.passes]


@pytest.mark.parametrize(
    ("rows", "columns", "element", "encoding", "warps"),
    [
        (128, 128, "f32", "#cells", 4),
        (256, 64, "f16", "#cells", 8),
        (64, 32, "f16", "#halves", 4),
        (64, 64, "i8", "#halves", 16),
    ],
)
def test_a_layout_that_fits_no_shape_is_converted(rows, columns, element, encoding, warps):
    tensor = f"tensor<{rows}x{columns}x{element}, #rows>"
    view = f"!ttg.memdesc<{rows}x{columns}x{element}, {encoding}, #ttng.tensor_memory>"
    body = f"""
    %view = ttng.tmem_alloc %x : ({tensor}) -> {view}
    %back = ttng.tmem_load %view : {view} -> {tensor}
    {stored("%back", rows, columns, element, warps)}"""
    source = module(f"%x: {tensor}, %out: !tt.ptr<{element}>", body, warps)
    kernel = wb.compile(source)
    assert "fit-tensor-memory" in passes_of(kernel) and not assemble(kernel.asm).complaints
    with pytest.raises(wb.Error, match=r"'ttng\.tmem_alloc' fits no shape of tcgen05\.st"):
        wb.compile(source, skip=["fit-tensor-memory"])
    assert oracle.reprint([str(source.run("fit-tensor-memory").module)], "3.9")[0].text

    dtype = {"f32": np.float32, "f16": np.float16, "i8": np.int8}[element]
    x = np.random.default_rng(0).integers(-100, 100, (rows, columns)).astype(dtype)
    out = np.zeros_like(x)
    wb.compile(source, "cpu")[1](x, out)
    np.testing.assert_array_equal(out, x)


FACTOR, SCALES = "tensor<128x128xf8E5M2, #rows>", "tensor<32x16xi8, #rows>"
ARGUMENTS = f"%a: {FACTOR}, %b: {FACTOR}, %s: {SCALES}, %again: i1, %out: !tt.ptr<f32>"
PRODUCTS = f"""
    %left = ttg.local_alloc %a : ({FACTOR}) -> !left
    %right = ttg.local_alloc %b : ({FACTOR}) -> !right
    %scales = ttg.local_alloc %s : ({SCALES}) -> !scales
    %total = ttng.tmem_alloc : () -> !total
    ttng.tc_gen5_mma_scaled %left, %right, %total, %scales, %scales, %false, %true lhs = e5m2 rhs = e5m2
        : !left, !right, !total, !scales, !scales
    ttng.tc_gen5_mma %left, %right, %total, %true, %again : !left, !right, !total
    %sums = ttng.tmem_load %total : !total -> tensor<128x128xf32, #rows>
    {stored("%sums", 128, 128)}"""


@pytest.mark.parametrize("again", [False, True])
def test_synchronous_products_with_scales_in_shared_memory(again):
    rng, source = np.random.default_rng(0), module(ARGUMENTS, PRODUCTS)
    (a, b), powers = rng.integers(-3, 4, (2, 128, 128)), rng.integers(-2, 3, (128, 4))
    blocks = (127 + powers).astype(np.int8).reshape(4, 32, 4).transpose(1, 0, 2).reshape(32, 16).copy()
    scales, out = np.repeat(2.0**powers, 32, 1), np.zeros((128, 128), np.float32)
    wb.compile(source, "cpu")[1](*(x.astype(ml_dtypes.float8_e5m2) for x in (a, b)), blocks, again, out)
    np.testing.assert_array_equal(out, (a * scales) @ (b * scales.T) + again * a @ b)
    assert not assemble(wb.compile(source).asm).complaints


@pytest.mark.parametrize("release", ["3.4", "3.5", "3.9"])
def test_a_synchronous_product_gets_what_triton_gives_it(release):
    text = one_product(release)
    (answer,) = oracle.run_passes([text], ["nvidia.passes.ttnvgpuir.add_lower_mma"], release)
    ours = wb.parse(text, release=release).run("lower-mma").module
    theirs = wb.parse(answer.text, release=release)

    def outline(each):
        ops = each.graph.ops()
        return [
            (op.name, len(op.operand_group("barriers")), op.attr("is_async")) if "mma" in op.name else op.name
            for op in ops
            if re.match(r"ttng\.|ttg\.local_alloc", op.name)
        ]

    assert "ttng.wait_barrier" in outline(ours) and outline(ours) == outline(theirs)
    assert oracle.reprint([str(ours)], release)[0].text


def one_product(release):
    body = """
    %left = ttg.local_alloc %a : (FACTOR) -> !left
    %right = ttg.local_alloc %a : (FACTOR) -> !right
    %total = ttng.tmem_alloc : () -> !total
    ttng.tc_gen5_mma %left, %right, %total, %false, %again : !left, !right, !total"""
    text = text_of(f"%a: {FACTOR}, %again: i1", body.replace("FACTOR", FACTOR))
    return text.replace("colStride = 1", "unpacked = true") if release < "3.6" else text


def test_each_access_is_waited_for_and_fenced_at_the_barriers_around_it():
    ptx = wb.compile(module(ARGUMENTS, PRODUCTS)).asm
    names = re.findall(r"\b(bar\.sync|mbarrier\.try_wait|tcgen05\.[\w:]+)", ptx)
    letters = {"bar.sync": "|", "mbarrier.try_wait": "|", "tcgen05.wait::ld": "w"}
    letters |= {"tcgen05.fence::before_thread_sync": "<", "tcgen05.fence::after_thread_sync": ">"}
    letters |= {"tcgen05.ld": "l", "tcgen05.mma": "m", "tcgen05.cp": "m", "tcgen05.dealloc": "d"}
    stretches = "".join(letters.get(name, "") for name in names).split("|")
    assert all(re.fullmatch(r"[<>]*|(>m+)+|>l+w<|>d", each) for each in stretches), stretches
    assert ">lw<" in stretches and stretches[-1] == ">d"


ZEROS = "tensor<128x128xf32, #lanes>"
ZERO = f"%zero = arith.constant dense<0.0> : {ZEROS}\n"


def buffers(count, is_together=True):
    allocations = [f"%t{at} = ttng.tmem_alloc : () -> !total" for at in range(count)]
    stores = [f"ttng.tmem_store %zero, %t{at}, %true : {ZEROS} -> !total" for at in range(count)]
    in_turn = [line for pair in zip(allocations, stores, strict=True) for line in pair]
    return ZERO + "\n".join(allocations + stores if is_together else in_turn)


def addresses(source):
    """The columns that the kernel asks for, and the address of each of its stores."""
    (_, (_, columns)), *stores = listing(wb.compile(source).asm)
    return columns, [operands[0] for _, operands in stores]


def test_buffers_take_turns_and_512_columns_are_the_limit():
    assert addresses(module("", buffers(3))) == (512, [0, 128, 256])
    assert addresses(module("", buffers(5, is_together=False))) == (128, [0] * 5)
    with pytest.raises(wb.Error, match="to 640 columns of tensor memory, which has 512") as caught:
        wb.compile(module("", buffers(5)))
    assert caught.value.line and "columns 384 to 511 are in use" in str(caught.value)


def test_a_callee_gets_columns_beside_its_callers():
    callee = f"tt.func private @inner() {{\n%true = arith.constant true\n{buffers(1)}\ntt.return\n}}"
    body = buffers(1).replace("ttng.tmem_store", "tt.call @inner() : () -> ()\nttng.tmem_store")
    assert addresses(module("", body + "\ntt.call @inner() : () -> ()", functions=callee)) == (
        256,
        [128, 0, 0],
    )


def test_columns_that_triton_has_chosen_stand():
    chosen = "tmem_alloc {tensor_memory_col_offset = 64 : i32, tensor_memory_row_offset = 0 : i32}"
    assert addresses(module("", buffers(1).replace("tmem_alloc", chosen))) == (256, [64])


def test_the_address_has_room_in_a_kernel_without_shared_memory():
    assert wb.compile(module("", buffers(1))).signature.shared_bytes == 4


SLICE = "%part = ttng.tmem_subslice %total {N = 96 : i32} : !total -> !part\n%sums ="


@pytest.mark.parametrize(
    ("old", "new", "target", "cause"),
    [
        ("", "", "cuda:90", "'ttng.tmem_alloc' has no lowering for the target cuda:90"),
        ("", "", "cuda:120", "'ttng.tmem_alloc' has no lowering for the target cuda:120"),
        ("%again :", "%again {two_ctas} :", "cuda:100", "needs two CTAs"),
        ("lhs = e5m2", "lhs = e2m1", "cuda:100", "needs fp4Padded"),
        ("rhs = e5m2", "rhs = bf16", "cuda:100", "has e5m2 by bf16"),
        ("blockM = 128", "blockM = 64", "cuda:100", "f32 in blocks of 128 rows"),
        ("colStride = 1", "colStride = 2", "cuda:100", "one cell of tensor memory for each element"),
        ("f8E5M2", "i8", "cuda:100", "multiplies i8 by i8 into f32"),
        ("Width = 128, transposed = true", "Width = 0, transposed = true", "cuda:100", "mma cannot read"),
        ("order = [1, 0]}>\n!total", "order = [0, 1]}>\n!total", "cuda:100", "as tcgen05.cp reads"),
        ("%sums =", SLICE, "cuda:100", "inside its source"),
    ],
)
def test_what_the_hardware_cannot_do_is_named(old, new, target, cause):
    text = text_of(ARGUMENTS, PRODUCTS)
    assert old in text
    with pytest.raises(wb.Error, match=cause) as caught:
        wb.compile(wb.parse(text.replace(old, new), file="by_hand.ttgir"), target)
    assert caught.value.file == "by_hand.ttgir" and caught.value.line
