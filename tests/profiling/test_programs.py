"""`workbench run --profile`, `launch.profile` and `launch.sweep`, in children that have Triton."""

import json

import pytest

from tests import needs
from tests.diagnose import children
from workbench.cli import main

SWEEP = """
import json, torch, triton, triton.language as tl, workbench as wb

@triton.autotune([triton.Config({"B": 16}), triton.Config({"B": 256}, num_stages=8)], [])
@triton.heuristics({"LAST": lambda given: given["a"].shape[0] // given["B"]})
@triton.jit
def square(a, c, N: tl.constexpr, B: tl.constexpr, LAST: tl.constexpr):
    i, total = tl.arange(0, B), tl.zeros([B, 16], tl.float32)
    rows = tl.program_id(0) * B + i[:, None]
    for k in range(LAST * 4):
        right = tl.load(a + (k % LAST * B + i[:, None]) * N + tl.arange(0, 16))
        total = tl.dot(tl.load(a + rows * N + k % LAST * B + i), right, total)
    tl.store(c + rows * 16 + tl.arange(0, 16), total)

with wb.intercept() as launches:
    a, c = torch.ones(512, 512, dtype=torch.bfloat16, device="cuda"), torch.zeros(512, 16, device="cuda")
    square[lambda meta: (512 // meta["B"],)](a, c, 512)
(launch,), refusals = launches, []
for configs in [], [3]:
    try:
        launch.sweep(configs)
    except wb.Error as error:
        refusals.append(error.cause)
tables = launch.sweep(), launch.sweep([{"num_warps": 1}, {"B": 24}, {"ptx_options": "--no-such"}])
rows = [row for table in tables for row in json.loads(table.to_json(orient="records"))]
print(json.dumps([launch.profile().resources._asdict(), rows, refusals, bool((c == 2048).all())]))
"""


def profiled(program, release, folder, *options):
    needs.triton_wheel(release)
    script = needs.CASES / "programs" / f"{program}.py"
    ran = children.python(
        "-m", "workbench", "run", "--profile", *options, script, release=release, cache=folder
    )
    assert ran.returncode == 0 and "not profiled" not in ran.stderr, ran.stderr
    return ran.stdout.split("Profile of ")[1:]


def test_loads_in_branch(tmp_path):
    either, with_while = profiled("loads_in_branch", "3.5", tmp_path, "-o", page := tmp_path / "page.html")
    assert "unpipelined" in either and "are under `scf.if` at loads_in_branch.py:14" in either
    assert "is a `while`" in with_while and "Triton's cubin" in with_while
    text = page.read_text()
    assert "x = tl.load(a + s * T * T + tile)" in text and "<b>unpipelined</b>" in text
    assert str(needs.CASES) not in text


def test_scalar_loads(tmp_path):
    masked, anded, reshaped, wide = profiled("scalar_loads", "3.5", tmp_path)
    assert "`n` = 4095 is not a multiple of 16; if it were, each load would take 4 elements" in masked
    assert "after `arith.andi` at scalar_loads.py:13" in anded
    assert "  confirmed: " in masked and "  confirmed: " in anded
    assert "after `tt.reshape` at scalar_loads.py:15" in reshaped
    assert "No findings." in wide


def test_repeated_division(tmp_path):
    (text,) = profiled("repeated_division", "3.7", tmp_path)
    assert (
        "every thread does 1,024 `arith.divf`" in text and "`tt.reshape` at repeated_division.py:11" in text
    )


def test_a_sweep(tmp_path):
    needs.triton_wheel("3.6")
    (script := tmp_path / "sweep.py").write_text(SWEEP)
    ran = children.python(script, release="3.6", cache=tmp_path)
    assert ran.returncode == 0, ran.stderr
    resources, (first, large, one_warp, odd, refused), refusals, is_untouched = json.loads(ran.stdout)
    assert first["fits"] and first["config"].startswith("B=16"), first
    assert (first["registers"], first["shared bytes"]) == (resources["registers"], resources["shared_bytes"])
    assert first["occupancy"] == resources["occupancy"] and 0 <= first["sector waste"] < 1
    assert not large["fits"] and large["shared bytes"] > 232_448 and "out of resource" in large["message"]
    assert (
        one_warp["fits"] and one_warp["programs per multiprocessor"] != first["programs per multiprocessor"]
    )
    assert not odd["fits"] and "power of 2" in odd["message"]
    assert not refused["fits"] and "Unknown option" in refused["message"]
    assert len(refusals) == 2 and is_untouched


@pytest.mark.parametrize(
    ("words", "message"), [(["-o", "page.html"], "add --profile"), (["--profile", "-o", __file__], "input")]
)
def test_a_bad_page_is_refused_before_the_script_runs(words, message, capsys):
    assert main(["run", *words, __file__]) == 1
    assert message in capsys.readouterr().err
