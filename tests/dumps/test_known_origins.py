"""`created_by` against histories in which Triton itself carried the answer along."""

from dataclasses import replace
from pathlib import Path

import pytest

from support.kernels import CASES
from support.kernels.ir import job_for
from tests import needs
from tests.dumps.known_histories import judge, score
from workbench.dumps.jobs import run_jobs

RUNS = [
    ("attention", "sm80"),
    ("attention_causal", "sm100"),
    ("attention", "gfx950"),
    ("matmul_grouped", "sm90"),
    ("matmul_int8", "gfx1100"),
    ("matmul_tf32", "sm80"),
    ("matmul_warp_specialized", "sm100"),
    ("column_max", "sm90"),
    ("embedding", "gfx942"),
    ("permute", "sm80"),
]


@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_conversions_get_a_definite_and_right_creator(release):
    jobs = [job_for(CASES[name], target) for name, target in RUNS]
    jobs = [replace(job, environment={**job.environment, "MLIR_ENABLE_DUMP": "1"}) for job in jobs]
    everywhere, at_the_end = [], []
    for outcome in run_jobs(jobs, needs.triton_wheel(release), Path(__file__).with_name("marking_child.py")):
        assert outcome.error is None
        verdicts = list(judge(outcome.log))
        everywhere += verdicts
        at_the_end += [verdict for verdict in verdicts if verdict[0] is verdicts[-1][0]]
    for total, right, wrong in (score(everywhere), score(at_the_end)):
        print(f"Triton {release}: {right} right and {wrong} wrong of {total}")
        assert total > 15
        assert right >= 0.95 * total
