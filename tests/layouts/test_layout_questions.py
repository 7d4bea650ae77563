"""`wb.layout` and `workbench layout`, as people use them."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests import needs
from tests.layouts.sampling import Sampler
from workbench import layouts as L
from workbench.cli import main

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>"
)
MMA = "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 1], instrShape = [16, 8]}>"
SHARED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 4, order = [1, 0]}>"


def test_mma_fragments_are_those_of_the_ptx_manual():
    """For m16n8k16, with group = lane / 4: c[i] is at row group + 8 (i / 2), column 2 (lane % 4) + i % 2."""
    accumulator = wb.layout(MMA, (16, 8))
    for lane in range(32):
        expected = [(lane // 4 + 8 * (i // 2), 2 * (lane % 4) + i % 2) for i in range(4)]
        assert accumulator.held_by(lane=lane) == expected


def test_owners_and_holdings_agree():
    sampler = Sampler(1)
    for _ in range(60):
        sampler.new_machine()
        shape = tuple(sampler.power(0, 4) for _ in range(sampler.randint(1, 2)))
        layout = wb.layout(sampler.registers(shape), shape)
        element = tuple(map(sampler.randrange, shape))
        sizes = layout.sizes
        owners = [
            (register, lane, warp, block)
            for block, warp, lane in np.ndindex(sizes["block"], sizes["warp"], sizes["lane"])
            for register, held in enumerate(layout.held_by(lane=lane, warp=warp, block=block))
            if held == element
        ]
        assert layout.owners(element) == owners
        assert layout.copies == len(owners)


def test_an_owner_names_its_warp_lane_and_register():
    [owner] = wb.layout(BLOCKED, (64, 64)).owners((17, 5))
    assert (owner.warp, owner.lane, owner.register) == (0, 9, 9)
    assert wb.layout(BLOCKED, "64x64").held_by(9)[9] == (17, 5)


def test_a_slot_in_shared_memory_counts_swizzle_and_padding():
    assert wb.layout(SHARED, (4, 4)).owners((1, 0))[0].offset == 4 + 1
    for spelling in ("{order = [1, 0]}", "{order = [1, 0], shape = [4, 4]}"):
        padded = wb.layout(f"#ttg.padded_shared<[4:+1, 8:+2] {spelling}>", (4, 4))
        assert [padded.owners((row, 0))[0].offset for row in range(4)] == [0, 5, 12, 17]


def test_unused_room_in_memory_holds_nothing():
    fp4 = L.NvmmaShared(128, False, 8, fp4_padded=True)
    assert wb.layout(fp4, (8, 64)).owners((0, 8)) == [(16, 0)]
    scales = wb.layout("#ttng.tensor_memory_scales_encoding<>", (128, 4))
    assert [cell.row for cell in scales.owners((33, 0))] == [1, 33, 65, 97]


def test_scale_blocks_can_repeat_along_k_first():
    text = "#ttng.tensor_memory_scales_encoding<blockRepOrder = kThenMn>"
    assert wb.layout(text, (256, 8)).bases["col"][2:] == [[32, 0], [64, 0], [0, 4], [128, 0]]


@pytest.mark.parametrize(
    "text",
    [
        f"tensor<64x32xf16, {BLOCKED}>",
        f"  tensor<64x32x!tt.ptr<f32>, {BLOCKED.replace(' ', '')}>\r\n",
        f"\ufeff#blocked1 = {BLOCKED} // a comment\r\n#loc = loc(unknown)\r\ntensor<64x32xi1, #blocked1>",
        f"#b = {BLOCKED.replace(', ', ',' + chr(10))}\n%0 = arith.addf %a, %b : tensor<64x32xf32, "
        "#b> loc(#loc1)",
        f"!tt.ptr<tensor<64x32xf16, {BLOCKED}>>",
    ],
)
def test_a_pasted_type_brings_its_shape(text):
    assert wb.layout(text).bases == wb.layout(BLOCKED, (64, 32)).bases


def test_a_pasted_alias_line_or_memdesc_works():
    assert wb.layout(f"#blocked = {BLOCKED}", "64x32") == wb.layout(BLOCKED, (64, 32))
    sliced = wb.layout("#ttg.slice<{dim = 1, parent = #b}>", 16, aliases={"#b": BLOCKED})
    assert sliced.copies == 8
    one_buffer = wb.layout(SHARED, (16, 32))
    for type_ in ("16x32xf16, #s, #smem", "3x16x32xf16, #s, #smem, mutable", "16x8xf16, #s, #smem, 3x16x32"):
        assert wb.layout(f"#s = {SHARED}\n#smem = #ttg.shared_memory\n!ttg.memdesc<{type_}>") == one_buffer


def test_a_value_of_a_module_has_its_aliases_resolved():
    module = wb.load(needs.CASES / "reports" / "histogram_of_replicated_values.mlir")
    [histogram] = module.graph.ops("tt.histogram")
    values = histogram.operands[0]
    assert len(module.layout(f"%{values.name}").owners((0,))) == 8
    assert module.layout(values) == wb.layout(values) == wb.layout(str(values.type))
    with pytest.raises(wb.Error, match="there is no value %nothing"):
        module.layout("nothing")
    with pytest.raises(wb.Error, match="only tensors and buffers"):
        module.layout(module.graph.functions[0].body.arguments[0])


def test_layouts_are_equal_by_meaning():
    accumulator = wb.layout(MMA, (16, 8))
    blocked = L.Blocked((1, 2), (8, 4), (1, 1), (1, 0))
    assert accumulator == wb.layout(blocked, (16, 8))
    assert len({accumulator, wb.layout(L.linear_encoding(accumulator.linear))}) == 1
    assert wb.layout(MMA, (16, 16)) != wb.layout(blocked, (16, 16))
    assert "register 2 starts at [8, 0]" in wb.layout(MMA, (16, 16)).difference(wb.layout(blocked, (16, 16)))
    plain = wb.layout("#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>", 8)
    assert (
        plain.difference(wb.layout("#ttg.padded_shared<[4:+1] {order = [0]}>", 8)) == "their padding differs"
    )


def test_old_and_new_spellings_of_a_cluster_are_one_encoding():
    old = BLOCKED.replace("}>", ", CTAsPerCGA = [2, 2], CTASplitNum = [2, 2], CTAOrder = [1, 0]}>")
    new = BLOCKED.replace("}>", ", CGALayout = [[0, 1], [1, 0]]}>")
    encoding = L.parse_encoding(old)
    assert encoding == L.parse_encoding(new) == pickle.loads(pickle.dumps(encoding))
    assert (encoding.spell("3.5"), encoding.spell("3.9")) == (old, new)
    assert L.releases_of(old) == {"3.4", "3.5"}


def test_a_conversion_says_how_far_data_goes():
    def blocked(sizes, lanes, warps):
        return wb.layout(L.Blocked(sizes, lanes, warps, (1, 0)), (64, 64))

    rows = blocked((1, 4), (4, 8), (4, 1))
    assert rows.convert_to(rows, "f32").kind == "same"
    assert rows.convert_to(blocked((1, 4), (4, 8), (2, 2)), "f32").kind == "shared"
    shuffled = rows.convert_to(blocked((1, 2), (4, 8), (4, 1)), "f32")
    assert (shuffled.kind, shuffled.scratch_bytes()) == ("warp", 0)
    assert (1, 2, ("register", 1), ("lane", 0)) in shuffled.moves
    reordered = L.linear_encoding(rows.linear)
    reordered = L.Linear(reordered.register[::-1], reordered.lane, reordered.warp)
    assert rows.convert_to(reordered, "f32").kind == "registers"


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        (BLOCKED, (64, 48), "48 is not a power of two"),
        (BLOCKED, (64, 0), "0 is not a power of two"),
        (BLOCKED, (64,), "the encoding has rank 2 and the shape has rank 1"),
        (BLOCKED, (2**40, 2**40), "more than 2^62 elements"),
        (BLOCKED, (64, 1.5), "whole numbers"),
        (BLOCKED, "64 by 64", "cannot read the shape"),
        (BLOCKED, None, "needs a shape"),
        (BLOCKED[:-2], (64, 64), "lacks a closing '>'"),
        (BLOCKED.replace("[1, 4]", "[1, 3]"), (64, 64), "3 in sizePerThread is not a power of two"),
        (BLOCKED.replace("[1, 0]", "[1, 1]"), (64, 64), "not a permutation"),
        (BLOCKED.replace("[4, 8]", "[32]"), (64, 64), "the same length"),
        (BLOCKED.replace("order", "ordre"), (64, 64), "order is missing (found ordre)"),
        (BLOCKED.replace("blocked", "blockd"), (64, 64), "did you mean #ttg.blocked"),
        ("#ttg.slice<{dim = 0, parent = #blocked}>", (64,), "the alias #blocked is not defined"),
        ("#a = #ttg.slice<{dim = 0, parent = #a}>", (64,), "defined in terms of itself"),
        (f"#ttg.slice<{{dim = 2, parent = {BLOCKED}}}>", (64,), "cannot slice dimension 2"),
        (f"#ttg.dot_op<{{opIdx = 0, parent = {MMA}}}>", (64, 64), "needs a kWidth"),
        ("#ttg.linear<{register = [[2]], lane = [], warp = [], block = []}>", (4,), "the element [1]"),
        ("#ttg.shared_linear<{offset = [[2]]}, alignment = 16>", (4,), "the element [1]"),
        (
            "#ttg.nvmma_shared<{swizzlingByteWidth = 128, elementBitWidth = 16}>",
            (64, 32),
            "needs 64 elements",
        ),
        ("#gluon.auto_encoding", (64,), "run resolve-auto-encodings"),
        ("tensor<64x64xf32>", None, "has no encoding"),
        (f"tensor<?x64xf32, {BLOCKED}>", None, "not known before it runs"),
        (f"tensor<64x64xf32, {BLOCKED}>", (32, 32), "the type has the shape 64x64"),
        ("#ttg.slice<{dim = 0, parent = " * 5000, (64,), "nested more than"),
        ("#ttg.blocked<{order = " + "[" * 50_000 + "]" * 50_000 + "}>", (64,), "cannot read the list"),
        ("", (64,), "expected an encoding"),
        (42, (64,), "has no layout"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_says_why(text, shape, message):
    with pytest.raises(wb.Error, match=re.escape(message)):
        wb.layout(text, shape)


def test_damaged_text_raises_only_our_error():
    sampler, read = Sampler(2), 0
    for _ in range(3000):
        sampler.new_machine()
        shape = sampler.shape(2, low=2)
        memory = [
            sampler.nvmma(2),
            sampler.swizzled(2),
            sampler.tensor_memory(),
            sampler.shared_linear(shape),
        ]
        memory.append("#ttg.padded_shared<[8:+2] {order = [1, 0], shape = [4, 4]}>")
        encoding = sampler.choice([sampler.registers(shape), sampler.choice(memory)])
        tokens = re.findall(r"\w+|.", str(encoding))
        numbers = [at for at, token in enumerate(tokens) if token.isdigit()] or [0]
        at = sampler.choice(numbers) if sampler.random() < 0.7 else sampler.randrange(len(tokens))
        tokens[at] = sampler.choice(
            ["", "0", "1", "3", "64", "2147483648", "-1", "1, 1", "[]", "[1]", "true", "<"]
        )
        try:
            layout = wb.layout("".join(tokens), shape)
            assert layout.owners((1, 1)) and repr(layout)
            read += 1
        except wb.Error:
            pass
    assert read > 200


def test_the_command_prints_what_the_object_says(capsys):
    layout = wb.layout(BLOCKED, (16, 32))
    assert main(["layout", BLOCKED, "--shape", "16x32"]) == 0
    printed = capsys.readouterr().out
    assert printed == f"{layout}\n"
    assert printed.splitlines()[-1].split()[:5] == ["T120:0", "T120:1", "T120:2", "T120:3", "T121:0"]

    questions = ["--owners", "15,4", "--thread", "121", "--same-as", MMA]
    assert main(["layout", f"tensor<16x32xf32, {BLOCKED}>", "--json", *questions]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["bases"] == layout.bases
    assert answer["owners"] == [{"register": 0, "lane": 25, "warp": 3, "block": 0}]
    assert (answer["held"][0], answer["same"]) == ([15, 4], False)

    assert main(["layout", BLOCKED, "--shape", "16x32", *questions]) == 0
    assert "element 15,4 is in block 0, warp 3, lane 25, register 0" in capsys.readouterr().out
    assert main(["layout", BLOCKED, "--shape", "16x33"]) == 1
    assert "33 is not a power of two" in capsys.readouterr().err


def test_a_huge_layout_prints_its_corner():
    assert str(wb.layout(BLOCKED, (2**20, 2**20))).endswith("the first 256 rows and 256 columns are drawn.")


def test_layouts_need_neither_mlir_nor_numpy():
    script = f"import sys, workbench as wb; wb.layout({BLOCKED!r}, (8, 8)); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=needs.CASES.parents[1], text=True)
    assert not {"mlir", "numpy", "workbench.ir"} & set(loaded.split())
