"""Runs in a child that has neither Triton nor torch."""

import sys

import workbench as wb


def run_and_describe(path):
    launch = wb.load_launch(path)
    out, passes = launch.run()["out"].tolist(), [record.name for record in launch.history.passes]
    return out, passes, [name for name in ("triton", "torch") if name in sys.modules]
