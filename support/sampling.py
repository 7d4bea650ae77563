"""A plug-in for pytest that runs a fixed sample of a large suite: `-p support.sampling --one-in 100`."""

import signal
import zlib
from collections import Counter

import pytest

_ran = Counter()


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="keep one case in this many")
    parser.addoption("--per-function", type=int, help="run at most this many cases of each function")
    parser.addoption("--seconds", type=float, default=0, help="fail a case after this much processor time")


def _rank(item):
    return zlib.crc32(item.name.encode())


def pytest_collection_modifyitems(config, items):
    kept = (item for item in items if _rank(item) % config.option.one_in == 0)
    items[:] = sorted(kept, key=lambda item: (item.path, item.originalname, _rank(item)))


def pytest_runtest_setup(item):
    """A case that skips itself does not count."""
    if _ran[item.path, item.originalname] == item.config.option.per_function:
        pytest.skip("not in the sample")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    seconds = item.config.option.seconds
    signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"stopped after {seconds} s of processor time"))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    _ran[item.path, item.originalname] += call.when == "call" and not report.skipped
    return report
