"""The reducer, on Triton's own faults and on passes that we break."""

import re

import numpy as np
import pytest

import workbench as wb
from support.kernels.reports import REPORTS
from tests import needs
from tests.diagnose import children
from tests.diagnose.made_up import COPY, FLOATS, arrays, history_of
from workbench.cli import main
from workbench.passes.registry import Pass

CRASH = needs.CASES / "reports" / "crash_as_pasted.txt"
PADDED = COPY.replace(
    "    tt.store %to, %w",
    "".join(f"    %w{n + 1} = arith.addf %w{n or ''}, %v : {FLOATS}\n" for n in range(6))
    + "    tt.store %to, %w6",
)


def adds_for_products(graph):
    for op in graph.ops("arith.mulf"):
        op.rename("arith.addf")
        yield wb.Step("wrong", "It adds.")


def refuses_loads(graph):
    if not graph.ops("tt.store"):
        raise wb.Error("another fault")
    for op in graph.ops("tt.load"):
        raise op.error("is refused")
    yield wb.Step("keep", "It has no load.")


WRONG, FAILS = Pass("adds-for-products", adds_for_products), Pass("refuses-loads", refuses_loads)


def names_in(module):
    return [op.name for op in module.graph.ops()]


def test_a_failure_stays_the_same_failure():
    result = wb.reduce(wb.parse(PADDED), "dce", FAILS)
    assert result.minimal and result.passes == [FAILS]
    assert names_in(result.module) == ["tt.func", "tt.splat", "tt.load", "tt.store", "tt.return"]


def test_a_miscompilation_stays_one_and_keeps_its_addresses():
    x, out = arrays()
    result = wb.reduce(wb.parse(PADDED), "cse", WRONG, "dce", grid=1, arguments=[x, out])
    assert result.passes == [WRONG] and not out.any()
    left = names_in(result.module)
    assert "arith.mulf" in left and not {"arith.addf", "tt.load"} & set(left)
    wb.compile(wb.parse(str(result)), "cpu")[1](x, out)
    right = out.copy()
    wb.compile(result.module, "cpu", passes=[WRONG])[1](x, out)
    assert (out != right).all()
    assert f"out[0] is {out[0]}, not {right[0]}" in str(result) and "out = 256 of float32, all 0.0" in str(
        result
    )


def test_time_runs_out_with_the_module_so_far():
    result = wb.reduce(wb.parse(PADDED), FAILS, seconds=0)
    assert not result.minimal and "time ran out" in result.summary
    assert names_in(result.module) == names_in(result.original)


@pytest.mark.parametrize(
    ("subject", "passes", "options", "message"),
    [
        (wb.parse(COPY), [], {}, "name the pass"),
        (wb.parse(COPY), [WRONG], {}, "nothing goes wrong: for a wrong result, give a grid"),
        (wb.parse(COPY), ["cse"], {"grid": 1, "arguments": arrays()}, "the same results"),
        (wb.parse(COPY), [WRONG], {"arguments": arrays()}, "needs a grid"),
        (wb.parse(COPY), [WRONG], {"grid": 1, "arguments": [np.ones(4, "f4")] * 2}, "(?s)bounds.*before any"),
        (history_of(COPY, a=COPY), [], {}, "no pass fails in this history"),
        (COPY, [], {}, "expected a module"),
    ],
)
def test_what_cannot_be_reduced(subject, passes, options, message):
    with pytest.raises(wb.Error, match=message):
        wb.reduce(subject, *passes, **options)


def test_the_command_writes_a_reproducer_that_crashes_again(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(needs.triton_wheel("3.8"))
    small = tmp_path / "small.mlir"
    assert main(["reduce", str(CRASH), "-o", str(small)]) == 0
    assert "Reduced from 12 ops to 11" in capsys.readouterr().err
    again = wb.load_dump(small)
    assert again.pipeline == [again.failed.name] == ["tritongpu-fuse-nested-loops"]
    assert "region branch point has 2 operands" in str(again.error)
    with pytest.raises(wb.Error, match="region branch point has 2 operands"):
        again.start.run("triton:tritongpu-fuse-nested-loops")
    assert main(["reduce", str(small), "-o", str(small)]) == 1
    assert "would overwrite" in capsys.readouterr().err

    assert len(wb.reduce(REPORTS["crash"].history("3.8")).module.graph.ops()) == 11
    with pytest.raises(wb.Error, match="no pass to reduce for"):
        wb.reduce(history_of(COPY, a=COPY).bisect(1, *arrays()))


@pytest.mark.parametrize(("name", "release"), [("running_totals", "3.6"), ("index_used_late", "3.5")])
def test_a_public_miscompilation(monkeypatch, name, release):
    """The benchmarks have all five."""
    monkeypatch.syspath_prepend(needs.triton_wheel(release))
    report = REPORTS[name]
    found = report.history(release).bisect(report.grid, *report.arguments())
    text = str(wb.reduce(found, seconds=600))
    small = wb.parse(text, release=release)
    assert len(small.graph.ops()) <= min(25, len(found.span[0].snapshot.graph.ops()) - 3)
    assert "loc(" not in text and "/" not in text.replace("//", "")

    [command] = re.findall(r"RUN: triton-opt %s --pass-pipeline='builtin.module\((.*)\)'", text)
    assert command.startswith(found.culprit)
    right, wrong = report.arguments(), report.arguments()
    wb.compile(small, "cpu")[report.grid](*right)
    miscompiled = wb.compile(small.run(f"triton:{command}").module, "cpu")
    if found.fault:
        with pytest.raises(wb.Error, match="has not landed"):
            miscompiled[report.grid](*wrong)
    else:
        miscompiled[report.grid](*wrong)
        assert not all(map(np.array_equal, right, wrong))


PROGRAM = """
import numpy as np
import workbench as wb

with wb.intercept() as launches:
    from support.kernels.sources.miscompiled import window_sums
    window_sums[(1,)](*np.ones((2, 8, 128), np.float32), 3, 6, 2, N=128)
launches[0].save("wrong.launch")
open("kernel.ttgir", "w").write(str(launches[0].history.named("tritongpu-fuse-nested-loops")[0].before))
"""


def test_the_command_takes_a_saved_launch(tmp_path, monkeypatch, capsys):
    ran = children.python("-c", PROGRAM, release="3.8", cache=tmp_path, cwd=tmp_path, torch=False)
    assert ran.returncode == 0, ran.stderr
    monkeypatch.syspath_prepend(needs.triton_wheel("3.8"))
    monkeypatch.chdir(tmp_path)
    by_hand = ["kernel.ttgir", "-p", "triton:tritongpu-fuse-nested-loops", "--launch", "wrong.launch"]
    for words in (["wrong.launch"], by_hand):
        assert main(["reduce", *words, "--seconds", "600"]) == 0
        text = capsys.readouterr().out
        assert "dst[0, 0] is 1.0, not 0.0" in text and "first = 6" in text
        assert len(wb.parse(text).graph.ops()) == 15
