import base64
import gzip
import json
import os
import re

import pytest

import workbench as wb
from tests.needs import CASES
from workbench.cli import main
from workbench.widgets.report import without_paths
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
        ('x = "/".join(a) + "\\\\" + b / c', None),
        ("// a comment, and y = a / b / c + d/e/f", None),
        ('tt.print "\\0A" "\\t" {s = "a/b"}', None),
    ],
)
def test_paths_are_cut_to_their_names(text, kept):
    assert json.loads(without_paths(json.dumps([text]), set())) == [kept or text]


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


def test_a_report_does_not_overwrite_its_input(tmp_path, capsys):
    (tmp_path / "in.mlir").write_text(located("k.py"))
    assert main(["report", str(tmp_path / "in.mlir"), "-o", str(tmp_path / "in.mlir")]) == 1
    assert "overwrite" in capsys.readouterr().err
    assert (tmp_path / "in.mlir").read_text() == located("k.py")


@pytest.mark.parametrize("name", wb.examples())
def test_every_question_about_an_example_has_an_answer(name, tmp_path):
    wb.example(name).run().save_html(tmp_path / "out.html")
    answers = json.loads(data_of(tmp_path / "out.html"))["answers"]
    failures = [failure for _, _, *failure in answers if failure]
    # Shared memory cannot be allocated before the layouts are known.
    assert len(failures) <= (name == "gluon"), failures
