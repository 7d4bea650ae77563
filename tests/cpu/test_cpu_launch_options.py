"""What a launch on the CPU does for interception: skips checks, undoes faults, and is quick the next time."""

import os
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.needs import CASES
from workbench import codegen, disk_cache
from workbench.diagnose import progress
from workbench.emulator import workers


@pytest.fixture(scope="module")
def add():
    return wb.compile(wb.example("add"), "cpu")


@pytest.mark.parametrize("skip", [(), "global-races"])
def test_a_fault_is_undone_if_that_is_asked(add, skip):
    x, out = np.ones(4096, np.float32), np.zeros(3072, np.float32)
    with pytest.raises(wb.Error, match="out of bounds"):
        add[4](x, x, out, 4096, undo=True, skip=skip, cores=1)
    assert not out.any()


def test_a_launch_knows_nothing_of_the_one_before(add):
    x, out = np.ones((2, 4096), np.float32)
    add[4](x, x, out, 4096)
    with pytest.raises(wb.Error, match="out of bounds"):
        add[4](x[:0], x, out, 4096)
    add[1](out, out, x, 1024, races=False)
    add[4](x, x, x, 4096)
    assert x.tolist() == [8] * 1024 + [2] * 3072


def test_a_skipped_fault_leaves_the_results_of_one_run_and_the_bounds():
    divide = wb.compile(wb.load(CASES / "wrong" / "division_by_zero.ttgir"), "cpu")
    x, y = np.full(128, 8, np.int32), np.array([2] * 127 + [0], np.int32)
    with pytest.raises(wb.Error, match="zero") as raised:
        divide[1](x, y, x, skip="global-races", undo=True)
    assert raised.value.check == "undefined-values"
    divide[1](x, y, x, skip="undefined-values")
    assert (x[:127] == 4).all()
    with pytest.raises(wb.Error, match="out of bounds"):
        divide[1](x, y[::-1].copy(), x[:64], skip="undefined-values")
    with pytest.raises(wb.Error, match="no check 'bounds' to skip"):
        divide[1](x, y, x, skip="bounds")


def test_a_long_launch_says_how_far_it_is(monkeypatch, capsys):
    launch = wb.load_launch(CASES / "saved" / "read_back_format_1.launch")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    replace(launch, grid=(20_000, 1, 1), skip=["global-races"]).run()
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("workbench: scale_then_read_earlier is at program") and " of 20,000 after " in line


def test_idle_threads_end(add, monkeypatch):
    monkeypatch.setattr(workers, "_IDLE_SECONDS", 0.01)
    x = np.ones(4096, np.float32)
    add[4](x, x, x, 4096)
    threads = [thread for thread in threading.enumerate() if thread.name.endswith("(_serve)")]
    time.sleep(0.02)
    add[4](x, x, x, 4096)
    for thread in threads:
        thread.join(30)
    assert threads and not any(thread.is_alive() for thread in threads) and (x == 4).all()


def test_a_build_is_kept_on_disk_and_a_damaged_one_is_made_again(tmp_path, monkeypatch):
    def fault():
        with pytest.raises(wb.Error, match="in a race") as raised:
            wb.load_launch(CASES / "saved" / "read_back_format_1.launch").run()
        return str(raised.value)

    expected, generated, generate = fault(), [], codegen.object_code
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(codegen, "object_code", lambda *given: generated.append(1) or generate(*given))
    assert [fault(), fault()] == [expected] * 2 and len(generated) == 1
    (file,) = tmp_path.glob("workbench/kernels/*")
    file.write_bytes(file.read_bytes()[:-1])
    assert fault() == expected and len(generated) == 2


def test_the_oldest_files_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "_MOST_BYTES", 250)
    for age in range(4):
        (tmp_path / str(age)).write_bytes(bytes(100))
        os.utime(tmp_path / str(age), (1000 - age,) * 2)
    disk_cache.write(tmp_path / "new", b"code")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["0", "1", "new"]
    assert disk_cache.read(tmp_path / "new") == b"code"
