"""A plug-in for pytest that runs a fixed sample of a large suite: `-p support.sampling --one-in 100`."""

import zlib
from collections import Counter

import pytest

_ran = Counter()


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="keep one case in this many")
    parser.addoption("--per-function", type=int, help="run at most this many cases of each function")


def _rank(item):
    return zlib.crc32(item.name.encode())


def pytest_collection_modifyitems(config, items):
    kept = (item for item in items if _rank(item) % config.option.one_in == 0)
    items[:] = sorted(kept, key=lambda item: (item.path, item.originalname, _rank(item)))


def pytest_runtest_protocol(item):
    """A case that skips itself does not count, so those that a function may run are not used up by them."""
    most = item.config.option.per_function
    return True if most and _ran[item.path, item.originalname] >= most else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    _ran[item.path, item.originalname] += call.when == "call" and not report.skipped
    return report
