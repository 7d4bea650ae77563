"""The runner, on which all figures rest."""

import pytest

from benchmarks import report
from benchmarks.harness import Measurement, geometric_mean, seconds


def test_a_wrong_result_is_not_timed():
    with pytest.raises(AssertionError, match="wrong"):
        seconds(lambda: 1, lambda result: result == 2)


def test_rows_are_judged_against_their_goals(tmp_path):
    rows = [
        Measurement("a", "", 0.001, 0.008, "peer", target=2),
        Measurement("b", "", 0.002, 0.001, "peer", target=1),
    ]
    rows += [geometric_mean("both", rows, 2.5), Measurement("c", "", 0.5, limit=1)]
    assert rows[2].ratio == pytest.approx(2)
    assert [report.table_line(row).split()[-2] for row in rows] == ["met", "MISSED", "MISSED", "met"]
    assert "| 1 ms | 8 ms (peer) | 8x | at least 2x |" in report.table_line(rows[0])
    report.plot({"topic": rows}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
