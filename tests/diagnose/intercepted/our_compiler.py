"""The same programs, each launch of which runs our PTX from Triton's TTIR, with every check."""

import runpy

import pytest

import workbench as wb
from tests.needs import CASES
from workbench.diagnose.compilation import Compilation

PROGRAMS = CASES / "programs"
#: They are written for Hopper, with their layouts, and have no TTIR.
GLUON = ("no_proxy_fence", "refill_after_wait")
#: These are wrong under any compiler.
FAULTS = {"read_back": "global memory, in a race", "page_offset": "outside the argument cache"}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        (path.stem, target)
        for path in sorted(PROGRAMS.glob("*.py"))
        for target in (("cuda:90",) if path.stem in GLUON else ("cuda:80", "cuda:90", "cuda:100"))
    ],
)
def test_a_program_is_right(name, target, monkeypatch):
    compiled = {}

    def ours(compilation):
        if compilation not in compiled:
            options = {key: compilation.metadata[key] for key in ("num_warps", "num_stages")}
            stage, options = ("ttgir", {}) if name in GLUON else ("ttir", options)
            compiled[compilation] = wb.emulate(
                wb.compile(wb.parse(compilation.stages[stage]), target, **options)
            )
        return compiled[compilation]

    monkeypatch.setattr(Compilation, "kernel", property(ours))
    with wb.intercept():
        if name in FAULTS:
            with pytest.raises(wb.Error, match=FAULTS[name]):
                runpy.run_path(str(PROGRAMS / f"{name}.py"))
        else:
            runpy.run_path(str(PROGRAMS / f"{name}.py"))
    assert {(kernel.checked, kernel.target) for kernel in compiled.values()} == {("workbench's PTX", target)}
