"""Every output is written whole or not at all, and never over an input."""

import os
import resource
import signal
import stat
import subprocess
import sys

import pytest

import workbench as wb
from workbench.cli import main
from workbench.files import write_file

IR = wb.example_path("add").read_text()


def by_command(*words):
    def write(source, output):
        options = [*words[1:], "-o", str(output)]
        if main([words[0], str(source), *options]):
            raise wb.Error("see standard error")

    return write


WRITERS = {
    "compile": by_command("compile"),
    "report": by_command("report"),
    "opt with diagnostics": by_command("opt", "--verify-diagnostics"),
    "save_html": lambda source, output: wb.load(source).run("dce").save_html(output),
    "comparison": lambda source, output: wb.compare(wb.example("add"), wb.load(source)).save_html(output),
    "PTX": lambda source, output: wb.compile(wb.load(source)).save(output),
    "object": lambda source, output: wb.compile(wb.load(source), "hip:gfx942").save(output),
}
EVERY_WRITER = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "a.ttgir").write_text(IR)
    return tmp_path / "a.ttgir"


@pytest.fixture
def refusal(capsys):
    def of(write, *paths):
        with pytest.raises(wb.Error) as raised:
            write(*paths)
        return f"{raised.value} {capsys.readouterr().err}"

    return of


@EVERY_WRITER
def test_an_input_is_not_overwritten_under_any_name(write, source, tmp_path, refusal):
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for output in source, tmp_path / "soft", tmp_path / "hard":
        assert "would overwrite the input" in refusal(write, source, output)
    assert source.read_text() == IR


@EVERY_WRITER
def test_a_missing_folder_is_named(write, source, tmp_path, refusal):
    assert f"there is no folder {tmp_path / 'no'}" in refusal(write, source, tmp_path / "no" / "out")
    assert "Is a directory" in refusal(write, source, tmp_path)


@EVERY_WRITER
def test_a_failed_write_leaves_the_old_file(write, source, tmp_path, refusal):
    write(source, tmp_path / "out")
    whole, limits = (tmp_path / "out").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2, limits[1]))
    try:
        said = refusal(write, source, tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "File too large" in said and (tmp_path / "out").read_bytes() == whole
    assert sorted(os.listdir(tmp_path)) == ["a.ttgir", "out"]


def test_an_input_is_known_after_a_change_of_folder(source, tmp_path, monkeypatch, refusal):
    monkeypatch.chdir(tmp_path)
    trace = wb.load("a.ttgir").run("dce")
    monkeypatch.chdir(tmp_path.parent)
    assert "would overwrite" in refusal(trace.save_html, source)


def test_a_page_spares_its_python_its_log_and_its_cache_folder(source, tmp_path, refusal):
    report, cache, log = WRITERS["report"], tmp_path / "cache", tmp_path / "dump.log.gz"
    (tmp_path / "add.py").write_text(wb.example_path("add").parents[1].joinpath("add.py").read_text())
    log.write_bytes(wb.example_path("matmul_dump").read_bytes())
    cache.mkdir()
    for name, text in {"add.ttgir": IR, "add.ptx": ".version 8.4", "add.json": "{}"}.items():
        (cache / name).write_text(text)
    for shown, output in (
        (source, tmp_path / "add.py"),
        (log, log),
        *((cache, file) for file in cache.iterdir()),
    ):
        assert "would overwrite the input" in refusal(report, shown, output)
    for _ in range(2):
        report(cache, cache / "add.html")


def test_opt_rewrites_in_place_only_if_it_succeeds(source):
    assert main(["opt", str(source), "-p", "assign-latencies=nonsense=1", "-o", str(source)]) == 1
    assert source.read_text() == IR
    assert main(["opt", str(source), "--no-locations", "-o", str(source)]) == 0
    assert source.read_text() == wb.parse(IR).text(locations=False)


def test_links_and_permissions_are_kept(tmp_path):
    (tmp_path / "plain").touch()
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", "first")
    assert (tmp_path / "real").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "real").chmod(0o640)
    write_file(tmp_path / "link", "second")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "second"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o640


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_file(tmp_path / "pipe", "through")
    assert os.read(reader, 100) == b"through" and (tmp_path / "pipe").is_fifo()
    os.close(reader)


def test_standard_output_keeps_what_the_shell_put_there(tmp_path):
    script = "from workbench.files import write_file; write_file('/dev/stdout', 'two')"
    (tmp_path / "log").write_text("one ")
    with (tmp_path / "log").open("a") as log:
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "one two"
