"""Real IR of every kernel gives NumPy's answer at a ragged size, and has no race."""

import pytest

import workbench as wb
from support.kernels import CASES, ir_texts
from tests import needs
from tests.passes import programs

FORMS = {gpu: (gpu, "ttgir") for gpu in ("sm80", "sm90", "sm100")} | {"ttir": ("sm100", "ttir")}
#: Those whose ops or spelling change most from release to release.
ASYNCHRONOUS = ("matmul_descriptor", "matmul_warp_specialized", "scaled_dot", "attention_causal")
RUNS = [
    *((name, release, form) for name in CASES for release in ("3.5", "3.9") for form in FORMS),
    *((name, release, "sm100") for name in ASYNCHRONOUS for release in ("3.4", "3.6", "3.7", "3.8")),
    *(("matmul_descriptor", release, "sm90") for release in ("3.4", "3.6", "3.7", "3.8")),
]


def is_in_table(name, release, form):
    return FORMS[form][0] in (CASES[name].targets or FORMS)


@pytest.mark.parametrize(("name", "release", "form"), [run for run in RUNS if is_in_table(*run)])
def test_kernel_gives_numpys_answer(name, release, form):
    needs.triton_wheel(release)
    text = ir_texts(release, *FORMS[form])[name]
    launch = CASES[name].launch()
    wb.compile(wb.parse(text), "cpu")[launch.grid](*launch.args, races=True)
    launch.check()


@pytest.mark.parametrize("stages", [2, 3])
def test_multibuffering_the_accumulators_changes_no_bit(stages):
    module = wb.parse(programs.before_pipelining("sm100")["attention"])
    (record,) = module.run(f"multibuffer-accumulator=num-stages={stages}").passes
    assert record.changed
    launches = [CASES["attention"].launch() for _ in range(2)]
    for each, launch in zip((record.before, record.after), launches, strict=True):
        wb.compile(each, "cpu")[launch.grid](*launch.args, races=True)
        launch.check()
    assert launches[0].arguments["out"].tobytes() == launches[1].arguments["out"].tobytes()
