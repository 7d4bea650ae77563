import base64
import gzip
import json
import os
import re
import runpy

import pytest

import workbench as wb
from tests.needs import CASES, triton_wheel
from workbench.cli import main
from workbench.dumps.jobs import Job, run_jobs
from workbench.ir.paths import without_paths
from workbench.widgets.sources import kernel_sources

KERNEL = """import triton
PASSWORD = "not for the report"


@triton.jit
def kernel(x):
    y = x + 1
"""


def located(file, line=7):
    return f'tt.func @f() {{\n  %y = arith.constant 1 : i32 loc("{file}":{line}:4)\n  tt.return\n}}'


def data_of(page):
    packed = re.search(r'type="application/gzip">([^<]*)<', page.read_text())[1]
    return gzip.decompress(base64.b64decode(packed)).decode()


def test_a_page_holds_the_kernel_by_file_name_and_nothing_else_of_the_machine(tmp_path):
    folder = tmp_path / "Some One" / "secret project"
    folder.mkdir(parents=True)
    (folder / "kernel.py").write_text(KERNEL)
    (folder / "in.mlir").write_text(located(folder / "kernel.py"))
    assert main(["report", str(folder / "in.mlir"), "-p", "dce", "-o", str(tmp_path / "out.html")]) == 0
    everything = data_of(tmp_path / "out.html") + (tmp_path / "out.html").read_text()
    assert "y = x + 1" in everything and "kernel.py" in everything and "dce.py" in everything
    for private in ("Some One", "secret", "not for the report", tmp_path.name, os.path.dirname(wb.__file__)):
        assert private not in everything


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('tt.assert %c, "failed in /home/me/k.py:3"', 'tt.assert %c, "failed in k.py:3"'),
        ('libpath = "/home/Jo Doe/lib/libdevice.10.bc"', 'libpath = "libdevice.10.bc"'),
        ('file "C:\\Users\\me\\k.py"', 'file "k.py"'),
        ('loc("C:\\5CUsers\\5Cme\\5Ck.py":1:2)', 'loc("k.py":1:2)'),
        ("first\n/home/me/k.mlir:3:1: error", "first\nk.mlir:3:1: error"),
        ('#llvm.di_file<"k.py" in "/home/me">', '#llvm.di_file<"k.py" in "">'),
        ('!DIFile(filename: "k.py", directory: "/home/me")', '!DIFile(filename: "k.py", directory: "")'),
        ('.file 1 "/home/me" "k.py"', '.file 1 "" "k.py"'),
        ('@assertFile_0("/home/O\'Neil/Andr\\C3\\A9/k.py\\00")', '@assertFile_0("k.py\\00")'),
        ('@assertFile_0("C:\\\\Users\\\\me\\\\k.py\\00")', '@assertFile_0("k.py\\00")'),
        ('"\\5C\\5Cserver\\5Cme\\5Ck.py"', '"k.py"'),
        ('"../../home/me/k.py" and "file:///home/me/k.py"', '"k.py" and "k.py"'),
        ("'x', in f at /home/jo do\\C3\\A9/k.py:8", "'x', in f at k.py:8"),
        ("see /home/Jo Doe/notes/k.txt", "see k.txt"),
        ('{home = "/home/me"}', '{home = ""}'),
        ("read /data/secret/project", "read project"),
        ('tt.print " v /n/m: " "/n/m"', None),
        ('x = "/".join(a) + "\\\\" + b / c', None),
        ("// a comment, and y = a / b / c + d/e/f", None),
        ('tt.print "\\0A" "\\t" {s = "a/b"}', None),
    ],
)
def test_paths_are_cut_to_their_names(text, kept):
    assert without_paths(text) == (kept or text)


def test_a_location_never_reads_anything_but_python(tmp_path):
    (tmp_path / "notes.txt").write_text("token = 1\n")
    (tmp_path / "link.py").symlink_to(tmp_path / "notes.txt")
    (tmp_path / "folder.py").mkdir()
    (tmp_path / "prose.py").write_text("not Python at all\n")
    os.mkfifo(tmp_path / "pipe.py")
    for name in ("notes.txt", "link.py", "folder.py", "prose.py", "pipe.py", "missing.py", "nul\\00.py"):
        assert kernel_sources(wb.parse(located(tmp_path / name, 1)).graph) == []


def test_a_failing_pass_still_gets_its_page(tmp_path, capsys):
    case, page = CASES / "reports" / "auto_layout_conflict.mlir", tmp_path / "out.html"
    assert main(["report", str(case), "-p", "resolve-auto-encodings", "-o", str(page)]) == 1
    assert "conflicting encodings" in capsys.readouterr().err
    assert "conflicting encodings" in data_of(page) and str(CASES) not in data_of(page)


@pytest.mark.parametrize("line", [2, 4, 11])
def test_a_location_outside_a_kernel_shows_no_source(tmp_path, line):
    (tmp_path / "settings.py").write_text(
        KERNEL + '@route("/jit")\n@jitter\ndef login():\n    return "token"\n'
    )
    (tmp_path / "sent").mkdir()
    (tmp_path / "sent" / "in.mlir").write_text(located("../settings.py", line))
    wb.load(tmp_path / "sent" / "in.mlir").run().save_html(tmp_path / "out.html")
    assert not re.search("PASSWORD|token|import triton", data_of(tmp_path / "out.html"))


def test_a_pass_is_shown_without_the_lines_round_its_function(tmp_path):
    (tmp_path / "mine.py").write_text(
        'import workbench as wb\nABOVE = "a token"\n@wb.compiler_pass\ndef mine(graph, n=1, m=1):\n'
        '    yield wb.Step("ratio", str(4 /n/m))\nBELOW = "a token"\n'
    )
    wb.example("add").run(runpy.run_path(tmp_path / "mine.py")["mine"]).save_html(tmp_path / "out.html")
    assert "str(4 /n/m)" in data_of(tmp_path / "out.html") and "a token" not in data_of(tmp_path / "out.html")


def test_source_keeps_its_divisions(tmp_path):
    code = ["    y = v /n/m", "    y = (v /root/n/m.to(tl.float32) /home/x) /n/tl.log(v)  # v /n/m"]
    (tmp_path / "kernel.py").write_text(KERNEL + "\n".join([*code, "    y = 1  # /home/me/k.py"]))
    wb.parse(located(tmp_path / "kernel.py")).run().save_html(tmp_path / "out.html")
    answers = json.loads(data_of(tmp_path / "out.html"))["answers"]
    [[source]] = [found for question, found, *_ in answers if question[0] == "sources"]
    assert [text for _, text in source["lines"][-3:]] == [*code, "    y = 1  # k.py"]


ASSERTING = """import triton
import triton.language as tl

@triton.jit
def checked(x):
    v = tl.load(x + tl.arange(0, 64))
    tl.device_assert(v > 0, "positive")
    tl.store(x, tl.sum(v))
"""
#: Any four bytes of it give the folder away, whichever way they are spelt.
PRIVATE, GIVEN_AWAY = "zqzqzqzq zqzqé", re.compile(b"zqzq|qzqz")


def spellings(text):
    """The text, and all that its numbers spell as bytes of PTX and as packed characters."""
    numbers = [int(number, 0) for number in re.findall(r"\b0x[0-9a-f]+|-?\b[1-9]\d*\b", text)]
    listed = bytes(
        int(number) for number in re.findall(r"(?:\.b8 |, |\{)([12]?\d\d?)\b", text) if int(number) < 256
    )
    packed = b"".join((number % 2**64).to_bytes(8, "little") for number in numbers)
    return text.encode() + listed + packed


def saved_in_a_notebook(view):
    """Its state, and its still picture, decoded."""
    outputs, _ = view._repr_mimebundle_()
    image = base64.b64decode(re.search(r'base64,([^"]*)', outputs["text/html"])[1]).decode()
    return view.scene + outputs["text/plain"] + image


@pytest.mark.parametrize("release", ["3.4", "3.9"])
def test_what_triton_leaves_is_saved_without_its_folders(tmp_path, release):
    source = tmp_path / PRIVATE / "kernel.py"
    source.parent.mkdir()
    source.write_text(ASSERTING, "utf-8")
    ends, dump = {"cuda:90": "ptx", "hip:gfx942": "amdgcn"}, {"MLIR_ENABLE_DUMP": "1"}
    jobs = [
        Job(str(source), "checked", {"x": "*fp32"}, {}, to, {"debug": True}, dump, ends[to]) for to in ends
    ]
    for last, outcome in zip(ends.values(), run_jobs(jobs, triton_wheel(release)), strict=True):
        (cache := tmp_path / last).mkdir()
        for stage, text in outcome.stages.items():
            (cache / f"checked.{stage}").write_text(text, "utf-8")
        (log := tmp_path / f"{last}.log").write_text(outcome.log, "utf-8")
        assert GIVEN_AWAY.search(spellings(re.sub(".*zqzq.*", "", outcome.stages[last]))), "in numbers too"
        for history in wb.load_dump(cache), wb.load_dump(log):
            history.save_html(tmp_path / "out.html")
            page = data_of(tmp_path / "out.html")
            assert "tl.device_assert(v > 0" in page
            views = [history.show(at=len(history.passes) - back) for back in (0, 1)]
            for saved in page, *map(saved_in_a_notebook, views):
                assert not GIVEN_AWAY.search(spellings(saved))


def test_a_saved_notebook_has_no_folder_of_a_failure_or_of_the_ir(tmp_path):
    @wb.compiler_pass
    def failing(graph):
        yield wb.Step("look", f"It came from {graph.file}.")
        raise wb.Error(f"no good: {graph.file}")

    (tmp_path / PRIVATE).mkdir()
    text = located("k.py").replace("constant 1", 'constant {libpath = "/home/zqzq/libdevice.bc"} 1')
    (tmp_path / PRIVATE / "in.mlir").write_text(text)
    with pytest.raises(wb.Error) as failure:
        wb.load(tmp_path / PRIVATE / "in.mlir").run(failing)
    for step in None, 1:
        saved = saved_in_a_notebook(failure.value.trace.show(at=1, step=step))
        assert "in.mlir" in saved and "libdevice.bc" in saved and "zqzq" not in saved


@pytest.mark.parametrize("name", wb.examples())
def test_every_question_about_an_example_has_an_answer(name, tmp_path):
    wb.example(name).run().save_html(tmp_path / "out.html")
    answers = json.loads(data_of(tmp_path / "out.html"))["answers"]
    failures = [failure for _, _, *failure in answers if failure]
    # Shared memory cannot be allocated before the layouts are known.
    assert len(failures) <= (name == "gluon"), failures
