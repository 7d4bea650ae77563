"""`pytest --workbench=cuda:90`. pytest loads this in every run, so it imports little until it is asked."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from workbench.cli import intercepting
from workbench.errors import Error


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("workbench").addoption
    add(
        "--workbench",
        metavar="TARGET",
        help="check each Triton launch on the CPU, as for cuda:90 or hip:gfx942",
    )
    add("--workbench-configs", choices=("first", "all"), default="first", help=intercepting.CONFIGS_HELP)
    add("--workbench-skip", action="append", default=[], metavar="KERNEL:CHECK", help=intercepting.SKIP_HELP)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A `conftest.py` may ask about the GPU as soon as it is imported."""
    options = early_config.known_args_namespace
    if options.workbench is None:
        return
    from workbench.diagnose.interception import intercept

    undo = ExitStack()
    early_config.add_cleanup(undo.close)
    try:
        skip = intercepting.skips(options.workbench_skip)
        launches = undo.enter_context(
            intercept(options.workbench, configs=options.workbench_configs, skip=skip, keep=0)
        )
    except Error as error:
        raise pytest.UsageError(f"--workbench: {error}") from None
    early_config.pluginmanager.register(_Checks(options.workbench, launches))


class _Checks:
    def __init__(self, target: str, launches: list[Any]) -> None:
        self._target, self._launches = target, launches

    def pytest_report_header(self) -> str:
        return f"workbench: Triton's launches run on the CPU, compiled for {self._target}"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """A fault fails the test even if the code under test caught it, unless the test is marked `xfail`."""
        report = yield
        faults = dict.fromkeys(str(launch.error) for launch in self._launches if launch.error)
        self._launches.clear()
        if faults and not hasattr(report, "wasxfail"):
            others = [report.longreprtext] if report.failed and not _is_fault(call) else []
            report.outcome = "failed"
            report.longrepr = "\n\n".join([*(f"workbench.Error: {text}" for text in faults), *others])
        return report


def _is_fault(call: pytest.CallInfo[None]) -> bool:
    return bool(call.excinfo and isinstance(call.excinfo.value, Error) and call.excinfo.value.launch)
