"""Text as it is saved, pasted and damaged."""

import re

import pytest

import workbench as wb
from tests import oracle
from tests.syntax.corpus import in_function
from workbench import reading

CLEAN = wb.example_path("softmax").read_text("utf-8")

DRESSINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("  ", "\t"),
    "no-break spaces": lambda text: text.replace("  ", "\u00a0\u00a0"),
    "fence": lambda text: f"It crashes:\n\n```mlir\n{text}```\nAny idea?",
    "fence after Python": lambda text: f"```python\nx = 1\n```\nand\n~~~\n{text}\n~~~",
    "opening fence lost": lambda text: f"{text}```\nThanks!",
    "indented": lambda text: re.sub(r"(?m)^", "    ", text),
    "empty sections": lambda text: f"// RUN: triton-opt %s\n// -----\n{text}\n// -----\n",
    "comments": lambda text: text.replace("\n", ' // a "remark\n'),
    "one line": lambda text: text.replace("\n", " "),
    "broken lines": lambda text: text.replace(" : tensor", "\n : tensor").replace(" loc(#", "\n loc(#"),
    "colours": lambda text: f"\x1b[1m{text}\x1b[0m",
    "one snapshot": lambda text: f"// -----// IR Dump Before CSE (cse) //----- //\n{text}",
    "reproducer": lambda text: text + '{-#\n external_resources: { mlir_reproducer: { pipeline: "x" } }\n#-}',
}


@pytest.mark.parametrize("dressing", DRESSINGS)
def test_it_reads_as_the_clean_text(dressing, tmp_path):
    text, path = DRESSINGS[dressing](CLEAN), tmp_path / "kernel.ttgir"
    path.write_bytes(text.encode())
    assert str(wb.parse(text)) == str(wb.load(path)) == str(wb.parse(CLEAN))


def test_lost_location_aliases():
    module = wb.parse(re.sub(r"(?m)^#loc\d* = .*\n", "", CLEAN))
    assert module.text(locations=False) == wb.parse(CLEAN).text(locations=False)
    assert "#loc" not in str(module)


def test_a_bare_function_takes_its_warps_from_its_encodings():
    encoding = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [64], warpsPerCTA = [8], order = [0]}>"
    module = wb.parse(in_function(f"%0 = tt.splat %a : i32 -> tensor<512xi32, {encoding}>"))
    assert (module.graph.num_warps, module.graph.warp_size) == (8, 64)
    assert str(module).startswith(f"#blocked = {encoding}\nmodule attributes {{")


def test_triton_accepts_the_module_put_round_a_bare_function():
    text = wb.example("histogram_gfx942").text(locations=False)
    bare = text[: text.index("module ")] + text[text.index("  tt.func") : text.rindex("}")]
    [answer] = oracle.reprint([str(wb.parse(bare))])
    assert answer.text, answer.message


def test_sections_have_their_own_aliases():
    histogram = wb.example_path("histogram_gfx942").read_text("utf-8")
    module = wb.parse(f"{CLEAN}\n// -----\n{histogram}")
    for part, text in zip(module.parts, (CLEAN, histogram), strict=True):
        alone = wb.parse(text).graph.ops()
        assert [(op.location, [v.type for v in op.results]) for op in part.graph.ops()] == [
            (op.location, [v.type for v in op.results]) for op in alone
        ]
    assert module.parts[1].graph.functions[0].place.line > CLEAN.count("\n")
    assert str(wb.parse(str(module))) == str(module)
    with pytest.raises(wb.Error, match=r"several modules that differ in 'ttg\.target'"):
        module.graph.target  # noqa: B018


def test_names_aliases_and_locations_survive():
    text = """\
#mine = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!row = tensor<128xi32, #mine>
module {
  tt.func @f(%the_input: i32 loc("x"("k.py":1:2))) {
    %spread.out = tt.splat %the_input : i32 -> !row loc(#call)
    tt.return loc(fused["a":1:1, callsite("b"("b":2:2) at "c":3:3)])
  }
}
#inner = loc("lib.py":5:6)
#call = loc(callsite(#inner at "k.py":7:8))
"""
    module = wb.parse(text)
    assert str(module) == text
    assert module.graph.ops("tt.splat")[0].source == ("k.py", 7, 8)


def test_every_truncation_says_where():
    end = CLEAN.rindex("\n} loc")
    for cut in range(CLEAN.index("module") + 1, end, 13):
        with pytest.raises(wb.Error) as raised:
            wb.parse(CLEAN[:cut])
        assert raised.value.line == CLEAN[:cut].rstrip().count("\n") + 1, raised.value
        assert raised.value.column


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (f"// -----// IR Dump Before A\n{CLEAN}// -----// IR Dump Before B\n".encode(), "wb.load_dump"),
        (re.sub(r"(?m)^#blocked = .*\n", "", CLEAN).encode(), "alias #blocked is not defined"),
    ],
    ids=["empty", "utf-16", "dump", "alias lost"],
)
def test_a_file_that_cannot_be_read_names_the_cause(content, cause, tmp_path):
    (tmp_path / "f.mlir").write_bytes(content)
    with pytest.raises(wb.Error, match=cause) as raised:
        wb.load(tmp_path / "f.mlir")
    assert raised.value.file == str(tmp_path / "f.mlir")


def test_a_path_and_a_text_mixed_up(tmp_path):
    with pytest.raises(wb.Error, match=r"wb\.parse takes the text"):
        wb.load(CLEAN)
    with pytest.raises(wb.Error, match=r"wb\.load takes a path"):
        wb.parse(tmp_path)
    with pytest.raises(wb.Error, match="No such file"):
        wb.load(tmp_path / "missing.mlir")


def test_a_file_over_the_limit_is_not_read(tmp_path):
    with (tmp_path / "huge.mlir").open("wb") as sparse:
        sparse.truncate(reading.MAX_SIZE + 1)
    with pytest.raises(wb.Error, match="limit of 1 GB"):
        wb.load(tmp_path / "huge.mlir")


NESTINGS = {
    "regions": lambda depth: in_function("scf.if %c {\n" * depth + "}\n" * depth),
    "generic regions": lambda depth: in_function('"a.b"() ({\n' * depth + "}) : () -> ()\n" * depth),
    "arrays": lambda depth: in_function(f"gpu.barrier {{a = {'[' * depth}{']' * depth}}}"),
    "locations": lambda depth: in_function(
        "gpu.barrier loc(" + '"n"(' * depth + "unknown" + ")" * (depth + 1)
    ),
}


@pytest.mark.parametrize("what", NESTINGS)
def test_nesting(what):
    module = wb.parse(NESTINGS[what](500))
    assert str(wb.parse(str(module))) == str(module)
    assert module.mlir.operation.verify()
    with pytest.raises(wb.Error, match="limit of 500 levels"):
        wb.parse(NESTINGS[what](501))


@pytest.mark.parametrize(
    "text",
    [
        "#a0 = [1]\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60)),
        "!a0 = i8\n" + "".join(f"!a{n + 1} = (!a{n}) -> !a{n}\n" for n in range(60)),
        '#a0 = loc("a":1:1)\n' + "".join(f"#a{n + 1} = loc(callsite(#a{n} at #a{n}))\n" for n in range(60)),
        "!a0 = i8\n" + "".join(f"!a{n + 1} = !tt.ptr<!a{n}>\n" for n in range(900)),
        "!a = " + "!tt.ptr<" * 5000,
    ],
    ids=["attributes", "types", "locations", "chain", "pointers"],
)
def test_aliases_and_types_that_grow_without_bound(text):
    with pytest.raises(wb.Error, match="over the limit"):
        wb.parse(text)


def test_a_long_chain():
    body = "%0 = arith.addi %a, %a : i32\n" + "".join(
        f"%{n + 1} = arith.addi %{n}, %a : i32\n" for n in range(100_000)
    )
    assert len(wb.parse(in_function(body)).graph.ops()) == 100_003


FAILED_PASS = """python: Utility.cpp:20: Assertion `!region.empty()' failed.
IR
{-#
  external_resources: { mlir_reproducer: { pipeline: "builtin.module(cse)" } }
#-}
k.py:28:0: error: Failures have been detected while processing an MLIR pass pipeline
"""


@pytest.mark.parametrize(
    "pasted",
    [
        lambda text: f"```{text}```",
        lambda text: f"```mlir\n{text.rstrip()}```",
        lambda text: f"````mlir\n{text}````",
        lambda text: "".join(f"> {line}\n" for line in f"It fails:\n```\n{text}```".split("\n")),
        lambda text: text.replace(" = ", "\u200b = "),
        lambda text: FAILED_PASS.replace("\nIR\n", f"\n{text}\n"),
    ],
)
def test_ir_from_a_bug_report(pasted):
    text = str(wb.example("add"))
    assert str(wb.parse(pasted(text))) == text


@pytest.mark.parametrize(
    ("spoilt", "cause"),
    [
        (lambda text: text.replace("<", "&lt;"), "HTML's escapes"),
        (lambda text: text.replace('"', "\u201c"), "curly quotation marks"),
        (repr, "line breaks are written"),
        (lambda text: ".version 8.7\n.target sm_90a", "this is PTX"),
        (lambda text: "kernel.ttgir", "wb.load opens one"),
    ],
)
def test_the_error_says_what_befell_the_text(spoilt, cause):
    with pytest.raises(wb.Error, match=cause):
        wb.parse(spoilt(str(wb.example("add"))))
