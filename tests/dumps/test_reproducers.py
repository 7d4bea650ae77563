"""Crash reproducers and tritonparse traces, as people have them."""

import gzip
import json
import re
import textwrap

import numpy as np
import pytest

import workbench as wb
from support.kernels.reports import REPORTS, outcome_for
from tests import needs
from workbench.cli import main

CRASH = (needs.CASES / "reports" / "crash_as_pasted.txt").read_text("utf-8")


def load(tmp_path, content, **options):
    path = tmp_path / "pasted"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return wb.load_dump(path, **options)


def test_a_reproducer_keeps_its_message_its_pipeline_and_its_pass(tmp_path):
    history = load(tmp_path, CRASH)
    assert history.failed is history.passes[-1] and history.failed.name == "tritongpu-fuse-nested-loops"
    assert [note.text for note in history.error.notes] == [CRASH.split("\n")[0]]
    assert (len(history.passes), len(history.pipeline), history.name) == (12, 38, "twin_sums")
    assert history.pipeline[2] == "tritongpu-F32DotTC{emu-tf32=true}"
    assert history.passes[2].options == "emu-tf32=true"
    assert [op.place.line for op in history.start.graph.ops("scf.for")] == [10, 11]


def test_a_failed_assertion_is_one_failure_though_it_prints_two_reproducers():
    [history] = wb.load_dump(needs.CASES / "reports" / "assertion_as_pasted.txt").kernels
    assertion, signal = (note.text for note in history.error.notes)
    assert history.failed.name == "tritongpu-accelerate-matmul"
    assert "Expected a target attribute" in assertion and signal.startswith(
        "/home/me/case.mlir:1:1: error: A signal"
    )


def wrapped(text):
    return re.sub(r"pipeline: .*", lambda line: re.sub(r"(.{80})", "\\1\n", line[0]), text)


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"It fails:\n```\n{text}```\nAny idea?",
        lambda text: textwrap.indent(text, "> ", bool),
        lambda text: textwrap.indent(text, "    "),
        lambda text: textwrap.indent(text, "2027-01-02T10:00:00Z ", bool),
        lambda text: text.replace("error:", "\x1b[31merror:\x1b[0m"),
        lambda text: re.sub(r"(?m)^ +", "", text),
        wrapped,
    ],
)
def test_however_it_was_pasted(tmp_path, paste):
    def facts(history):
        return history.failed.name, history.pipeline, history.error.notes, history.start.text()

    assert facts(load(tmp_path, paste(CRASH))) == facts(load(tmp_path, CRASH))


def test_reproducers_that_lack_a_part(tmp_path):
    history = load(tmp_path, CRASH.partition("#-}")[0])
    assert history.failed.name == "a pass of the pipeline" and len(history.pipeline) == 38
    with pytest.raises(wb.Error, match=r"pasted:23: the reproducer breaks off"):
        load(tmp_path, CRASH.partition("tritongpu-coalesce")[0])
    with pytest.raises(wb.Error, match="has no module"):
        load(tmp_path, CRASH[CRASH.index("{-#") :])


def test_each_of_several_reproducers_is_a_kernel(tmp_path):
    other = CRASH.replace("twin_sums", "other").replace("`TritonGPUFuseNestedLoops`", "`Canonicalizer`")
    history = load(tmp_path, CRASH + other)
    assert [(each.name, each.failed.name, len(each.error.notes)) for each in history.kernels] == [
        ("twin_sums", "tritongpu-fuse-nested-loops", 1),
        ("other", "canonicalize", 1),
    ]


@pytest.mark.parametrize(
    ("release", "target"), [("3.5", "cuda:90"), ("3.6", "hip:gfx942"), ("3.9", "cuda:100")]
)
def test_the_class_of_every_pass_leads_to_its_flag(release, target):
    from workbench.dumps.reproducers import _position_of

    log = outcome_for(REPORTS["tf32_product"].job(target), release).log
    flags = dict(re.findall(r"IR Dump Before (?:\w+::)*(\w+)(?: \(|: )((?!unknown)[a-z][\w-]+)", log))
    names = list(flags.values())
    assert len(flags) > 30 and {each: names[_position_of(each, names) or 0] for each in flags} == flags


def test_the_report_of_a_crash_is_written_and_fails(tmp_path, capsys):
    page = tmp_path / "page.html"
    assert main(["report", str(needs.CASES / "reports" / "crash_as_pasted.txt"), "-o", str(page)]) == 1
    said = capsys.readouterr().err
    assert "tritongpu-fuse-nested-loops" in said and "region branch point" in said and page.exists()


def event(name):
    """As tritonparse 0.6 logs a compilation, less what we do not read."""
    history = REPORTS[name].history("3.6")
    files = {f"{history.name}.{stage}": str(text) for stage, text in history.stages.items()}
    files[f"{history.name}.llir"] = "<file too large: 11000000 bytes>"
    payload = {"metadata": dict(history.metadata), "file_content": files}
    return json.dumps({"event_type": "compilation", "pid": 1, "payload": payload}) + "\n"


LAUNCH = '{"event_type": "launch", "name": "square"}\n'


def test_a_tritonparse_trace(tmp_path):
    events = [LAUNCH, event("tf32_product"), event("sum_over_last_axis"), event("tf32_product")]
    packed = b"".join(gzip.compress(line.encode()) for line in events)
    for content in (
        "".join(events),
        "".join(events).replace("\n", "\r\n")[:-500],
        f"```json\n{''.join(events)}```",
        packed,
    ):
        assert [each.name for each in load(tmp_path, content).kernels] == ["square", "outer_sum"]
    square = load(tmp_path, packed, kernel="square")
    assert list(square.stages) == ["source", "ttir", "ttgir", "ptx"] and square.start.release == "3.6"
    result = np.zeros((32, 32), np.float32)
    wb.emulate(square)[1](result + 1, result)
    assert (result == 32).all()
    arguments = REPORTS["sum_over_last_axis"].arguments()
    assert load(tmp_path, packed, kernel=1).bisect(1, *arguments).culprit == "ttir"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LAUNCH, "no compilation with any IR"),
        ('{"event_type": "compilation", "payload": {"file_content": {"k.ttir": 3}}}', "no compilation"),
        (LAUNCH + '{"event_type": "compilation",\n' + LAUNCH, "pasted:2: this event .* is not JSON"),
        (b"\x28\xb5\x2f\xfd\0", "zstd -d"),
    ],
)
def test_traces_that_cannot_be_opened(tmp_path, content, message):
    with pytest.raises(wb.Error, match=message):
        load(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "old", "where"),
    [
        ("sum_over_last_axis", "3.4", "triton-combine"),
        ("empty_inner_loop", "3.8", "tritongpu-fuse-nested-loops"),
    ],
)
def test_two_releases_are_compared_from_where_they_part(name, old, where):
    comparison = wb.compare(REPORTS[name].history(old), REPORTS[name].history("3.9"))
    assert comparison.passes[0]["changed"] and comparison.first_difference == where
    assert comparison.passes[comparison.show().position[0]]["name"] == where
