import os

import pytest
from hypothesis import settings

from support.wheels import Unavailable
from tests import needs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """The kernel set says so when it lacks a release of Triton."""
    try:
        return (yield)
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs everything but a GPU and Triton's own folders, so any other skip there hides a test."""
    report = yield
    if report.skipped and os.environ.get("WORKBENCH_NO_SKIPS") and not _may_skip(item, report):
        report.outcome = "failed"
        report.longrepr = f"this test may not skip here: {report.longrepr}"
    return report


def _may_skip(item, report):
    lacks_folder = any(
        not os.environ.get(name) and why in str(report.longrepr) for name, why in needs.FOLDERS.items()
    )
    return lacks_folder or item.get_closest_marker("gpu")


@pytest.fixture
def machine(request):
    """Parametrise it with `machines.BOTH` or `machines.GPU_ONLY`."""
    from tests import machines

    return machines.Cpu() if request.param == "cpu" else machines.Gpu(request.node.nodeid)
