"""Arguments of the wrong kind raise `wb.Error`, and the natural spellings of right ones are taken."""

import pytest

import workbench as wb
from workbench.passes.registry import find_pass

BLOCKED = "#ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"
CALLS = {
    "load": wb.load,
    "load_dump": wb.load_dump,
    "kernel": lambda wrong: wb.load_dump(wb.example_path("matmul_dump"), kernel=wrong),
    "blame": lambda wrong: wb.load_dump(wb.example_path("matmul_dump")).blame(snapshot=wrong),
    "line": lambda wrong: wb.parse("module {}", line=wrong),
    "example": wb.example,
    "compiler_pass": wb.compiler_pass,
    "Step": lambda wrong: wb.Step("rule", "why", ops=wrong),
    "run": lambda wrong: wb.example("add").run(wrong),
    "function": lambda wrong: wb.example("add").layout("%x", wrong),
    "save_html": lambda wrong: wb.example("add").run().save_html(wrong),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "wrong", [2.5, b"x", ["a"], {"a": 1}, object(), "x\0"], ids=lambda x: type(x).__name__
)
def test_a_wrong_argument_is_an_error(name, wrong):
    with pytest.raises(wb.Error):
        CALLS[name](wrong)


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "k.mlir").write_text("tt.func @f() { tt.return }")
    assert len(wb.load("~/k.mlir").graph.functions) == 1


def test_a_step_takes_one_op_without_a_list():
    op = wb.example("add").graph.ops("tt.store")[0]
    assert [ref.name for ref in wb.Step("rule", "why", ops=op).ops] == ["tt.store"]


@pytest.mark.parametrize(
    "spelling",
    [
        "assign-latencies=num-stages=4",
        "assign-latencies{num-stages=4}",
        "assign-latencies num-stages = 4",
        '--assign-latencies="num-stages=4"',
        "assign_latencies=num_stages='4',",
    ],
)
def test_spellings_of_a_pass(spelling):
    found = find_pass(spelling)
    assert (found.name, found.options) == ("assign-latencies", {"num_stages": 4})


@pytest.mark.parametrize("pasted", [f"`{BLOCKED}`", f"\ufeff```mlir\r\n{BLOCKED}\r\n```", BLOCKED[1:]])
def test_a_layout_pasted_from_markdown(pasted):
    assert wb.layout(pasted, 512).bases == wb.layout(BLOCKED, 512).bases


@pytest.mark.parametrize("option", ["arch=gfx942", "target=gfx942", "target=hip:gfx942"])
def test_passes_name_the_architecture_alike(option):
    trace = wb.example("matmul_sm80").run(
        f"update-async-wait-count={option}", f"allocate-shared-memory={option}"
    )
    assert "wait" in {step.rule for step in trace.steps}
    assert set(trace.table()["limit"].dropna()) == {65536}
