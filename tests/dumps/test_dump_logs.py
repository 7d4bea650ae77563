import gzip
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.dumps.logs import ATTRIBUTES, dump, function, history, module, outcomes
from workbench.dumps.loading import open_path, open_text, read_log

LOG = gzip.decompress(wb.example_path("matmul_dump").read_bytes()).decode()


def summary(trace):
    return [(record.name, record.changed, record.after.op_counts) for record in trace.passes], trace.error


def test_a_change_goes_to_the_pass_in_the_header_above_it():
    trace = history(
        dump("Before", "a", module(1)), dump("Before", "b", module(1, 2)), dump("Before", "c", module(1, 2))
    )
    assert outcomes(trace) == [("a", True), ("b", False), ("c", None)]
    assert trace.error is None


def test_after_headers_name_the_pass_that_has_just_run():
    trace = history(
        dump("After", "a", module(1)), dump("After", "b", module(1, 2)), dump("After", "c", module(1, 2))
    )
    assert outcomes(trace) == [("a", None), ("b", True), ("c", False)]


def test_before_and_after_headers_give_one_record_and_show_a_gap():
    trace = history(
        dump("Before", "a", module(1)),
        dump("After", "a", module(2)),
        dump("Before", "b", module(2)),
        dump("After", "b", module(2)),
        dump("Before", "c", module(3)),
        dump("After", "c", module(4)),
    )
    assert outcomes(trace) == [("a", True), ("b", False), ("passes left out of the log", True), ("c", True)]


def test_a_pass_that_runs_another_keeps_the_credit():
    trace = history(
        dump("Before", "inline", module(1)),
        dump("Before", "canonicalize", module(1), on="helper"),
        dump("Before", "canonicalize", module(2), on="kernel"),
        dump("Before", "canonicalize", module(3)),
        dump("Before", "tritongpu-optimize-dot-operands", module(3)),
        dump("Before", "canonicalize", module(3)),
        dump("Before", "canonicalize", module(4)),
        dump("Before", "cse", module(4)),
    )
    assert outcomes(trace)[:-1] == [
        ("inline", True),
        ("canonicalize", False),
        ("tritongpu-optimize-dot-operands", True),
        ("canonicalize", False),
    ]


def test_dumps_of_single_functions_are_put_back_into_the_module():
    def alone(name, number):
        return f"// -----// IR Dump After CSE (cse) //----- //\n{function(number, name=name, indent='')}\n"

    trace = history(
        dump("After", "a", module(1, extra=function(2, name="g"))), alone("kernel", 5), alone("g", 6)
    )
    assert outcomes(trace) == [("a", None), ("cse", True)]
    assert [op.attr("value") for op in trace.module.graph.ops("arith.constant")] == [5, 6]


def test_the_pipeliner_has_a_record_for_each_of_its_stages():
    trace = read_log(LOG.encode(), "dump.log")
    lowered = trace.named("tritongpu-pipeline (LowerLoops)")[0]
    assert lowered.before.op_counts["ttg.async_copy_global_to_local"] == 0
    assert lowered.after.op_counts["ttg.async_copy_global_to_local"] == 2
    assert (
        trace.named("tritongpu-pipeline (ExpandLoops)")[0].after.op_counts["ttg.async_copy_global_to_local"]
        == 6
    )


def test_printing_without_aliases_or_names_is_no_change():
    aliased = "#b = #ttg.x<{a = 1}>\n" + module().replace("()", '(%x: tensor<4xf32, #b> loc("x"))')
    inline = module().replace("()", "(%arg0: tensor<4xf32, #ttg.x<{a = 1}>>)")
    inner = f"// -----// SoftwarePipeliner internal IR Dump After: LowerLoops\n{inline}\n"
    trace = history(dump("Before", "p", aliased), inner, dump("Before", "q", aliased))
    assert outcomes(trace) == [("p (LowerLoops)", False), ("p", False), ("q", None)]


def test_several_kernels(tmp_path):
    def compilation(name):
        return dump("Before", "inline", module(1, name=name)) + dump(
            "Before", "cse", module(2, name=name, attributes=ATTRIBUTES)
        )

    path = tmp_path / "dump.log"
    path.write_text(compilation("f") + compilation("g") + compilation("g"))
    trace = wb.load_dump(path)
    assert [kernel.name for kernel in trace.kernels] == ["f", "g", "g"]
    assert outcomes(trace) == [("inline", True), ("cse", None)] * 3
    assert wb.load_dump(path, kernel="f").name == "f"
    assert wb.load_dump(path, kernel=-1).start.first_line == trace.kernels[2].start.first_line
    with pytest.raises(wb.Error, match=r"compiled 2 times.*1 \(g\), 2 \(g\)"):
        wb.load_dump(path, kernel="g")
    with pytest.raises(wb.Error, match="not here"):
        wb.load_dump(path, kernel="h")


def test_a_crash_is_laid_on_the_running_pass_and_its_reproducer_is_no_snapshot():
    crash = "python: Utility.cpp:20: Assertion `ok' failed.\n" + module(9) + "k.py:4:0: error: it broke\n"
    trace = history(dump("Before", "a", module(1)), dump("Before", "b", module(2)), crash)
    assert outcomes(trace) == [("a", True), ("b", None)]
    assert trace.passes[-1].error is trace.error
    assert "Assertion `ok' failed" in str(trace.error) and "it broke" in str(trace.error)
    assert "9" not in str(trace.module)


def test_a_failed_header():
    failed = f"// -----// IR Dump After CSE Failed (cse) //----- //\n{module(2)}"
    assert "'cse'" in str(history(dump("After", "a", module(1)), failed).error)


@settings(max_examples=40)
@given(st.integers(20_000, len(LOG)))
def test_a_log_cut_anywhere_is_a_prefix_of_the_whole(length):
    whole, cut = read_log(LOG.encode(), "dump.log"), read_log(LOG[:length].encode(), "dump.log")
    assert len(cut.kernels) == 1
    assert outcomes(cut)[:-1] == outcomes(whole)[: len(cut.passes) - 1]
    assert not cut.passes[-1].known
    assert cut.module.refusal is None


def test_a_log_cut_inside_a_snapshot_says_so():
    assert "breaks off" in str(history(LOG[: LOG.rindex("tt.store")]).error)


def each_line(change):
    return lambda log: "".join(change(number, line) for number, line in enumerate(log.splitlines(True)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda log: log.replace("\n", "\r\n"),
        lambda log: log.replace("\n", "\r"),
        lambda log: "\ufeff" + log,
        lambda log: f"My log:\n```mlir\n{log}```\nThanks",
        lambda log: log.replace("  ", "\t"),
        lambda log: log.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda log: log.replace("//----- //", "//----- // epoch 1"),
        each_line(lambda _, line: f"\x1b[31m{line[:-1]}\x1b[0m\n"),
        lambda log: log.replace("// -----//", "compiling \u2588\u2588 50%\r// -----//"),
        lambda log: log.replace("// -----//", "module loaded\n}\nwarning: x\n// -----//"),
        lambda log: log.replace("    tt.return", "step 3 done\n    tt.return"),
        lambda log: re.sub(r"(?m)^#loc.*\n", "", log),
        each_line(lambda number, line: f"2025-01-01T00:00:{number % 60:02}Z {line}"),
        each_line(lambda _, line: "> " + line),
        each_line(lambda _, line: "    " + line),
        each_line(lambda _, line: line.lstrip(" ")),
        each_line(lambda _, line: line.replace("\n", "  \n")),
        each_line(lambda _, line: line + "\n"),
    ],
)
def test_a_log_as_people_bring_it(spoil, tmp_path):
    path = tmp_path / "dump.log"
    path.write_bytes(spoil(LOG).encode())
    clean, spoiled = read_log(LOG.encode(), "dump.log"), wb.load_dump(path)
    assert summary(spoiled) == summary(clean)
    assert spoiled.module.text(locations=False) == clean.module.text(locations=False)


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_log_gives_a_history_or_an_error(data):
    log = bytearray(LOG[LOG.index("// -----// IR Dump Before TritonGPUCoalesce ") :][:40_000].encode())
    for _ in range(data.draw(st.integers(1, 6))):
        start = data.draw(st.integers(0, len(log)))
        patch = data.draw(
            st.sampled_from([b"", b"\n", b"}", b"{\n", b'"', b"%", b"\xff", b"\n}\n", b" loc(", b"\n^"])
        )
        log[start : start + data.draw(st.sampled_from([0, 1, 30, 3000]))] = patch
    try:
        trace = read_log(bytes(log), "dump.log")
    except wb.Error:
        return
    for record in trace.passes:
        assert record.changed or not record.diff
        assert set(trace.origins(record.after)) == {*record.diff.pairs, *record.diff.added}


def test_nothing_is_parsed_until_asked():
    trace = wb.load_dump(wb.example_path("matmul_dump"))
    assert isinstance(trace, wb.Trace) and isinstance(trace.module, wb.Module)
    assert len(trace.table()) == len(trace.op_counts()) == len(trace.passes)
    assert len(trace.blame()) == trace.module.op_counts["ttg.convert_layout"] > 0
    assert not any("graph" in vars(record.after) for record in trace.passes)


def test_an_op_has_its_line_in_the_log_and_its_origin():
    trace = read_log(LOG.encode(), "dump.log")
    graph = trace.module.graph
    [store], [dot, *_] = graph.ops("tt.store"), graph.ops("tt.dot")
    assert "tt.store" in LOG.split("\n")[store.place.line - 1]
    assert trace.origin(store).created_by is None
    assert trace.origin(store).last_rewritten_by.name == "tritongpu-remove-layout-conversions"
    assert trace.origin(graph.ops("ttg.async_wait")[0]).created_by.name.startswith("tritongpu-pipeline")
    # Folding the conversions into the loads from shared memory gave the dot new operands.
    assert trace.origin(dot).last_rewritten_by.name == "canonicalize"
    with pytest.raises(wb.Error, match="not an op of a snapshot"):
        trace.origin(wb.example("add").graph.ops()[0])


def test_look_alikes_with_different_creators_make_an_origin_uncertain():
    def calls(*arguments):
        body = "".join(f'    %{n} = "x.op"({use}) : (i32) -> i32\n' for n, use in enumerate(arguments))
        return f"module {{\n  tt.func @kernel(%a: i32, %b: i32, %c: i32) {{\n{body}    tt.return\n  }}\n}}\n"

    trace = history(
        dump("Before", "one", calls()),
        dump("Before", "two", calls("%a")),
        dump("Before", "three", calls("%a", "%b")),
        dump("Before", "end", calls("%c")),
    )
    origin = trace.origin(trace.module.graph.ops("x.op")[0])
    assert not origin.certain and "uncertain" in str(origin)
    assert {record.name for record in (origin.created_by, *origin.other_creators)} == {"one", "two"}


def test_a_snapshot_that_the_reader_refuses_still_lists_and_diffs():
    odd = module(1).replace("tt.return", "%x = future.op <%c0> with syntax\n    tt.return")
    [record, _] = history(dump("Before", "a", module(1)), dump("Before", "b", odd)).passes
    assert record.after.refusal.line == 14
    assert record.after.op_counts["future.op"] == 1
    assert str(record.diff) == "1 added\n+     %x = future.op <%c0> with syntax"


def test_a_cache_folder_opens_as_its_stages(tmp_path):
    (tmp_path / "add.ttir").write_bytes(wb.example_path("add_ttir").read_bytes())
    (tmp_path / "add.ttgir").write_bytes(wb.example_path("add").read_bytes())
    (tmp_path / "add.ptx").write_text(".version 8.0\n.entry add()\n{\n\tret;\n}\n")
    (tmp_path / "add.cubin").write_bytes(b"\x7fELF\xff")
    trace = wb.load_dump(tmp_path)
    assert outcomes(trace) == [("ttir", None), ("ttgir", True), ("ptx", True)]
    assert trace.stages["ttgir"].graph.target == "cuda:90" and trace.metadata == {}
    assert ".entry" in str(trace.module) and "PTX" in str(trace.module.refusal)
    with pytest.raises(wb.Error, match=f"such as {tmp_path.name}|folders inside"):
        wb.load_dump(tmp_path.parent)


def folder_with(tmp_path, **metadata):
    for name, content in metadata.items():
        (tmp_path / f"{name}.ttgir").write_bytes(wb.example_path("add").read_bytes())
        (tmp_path / f"{name}.json").write_bytes(content)
    return tmp_path


def test_each_kernel_of_a_folder_has_its_metadata_without_paths(tmp_path):
    first = b'{"shared": 8, "triton_version": "3.7.1", "extern_libs": [["a", "/home/me/a.bc"]]}'
    folder = folder_with(tmp_path, f=first, g=rb'{"shared": 16, "ir_override": "C:\\me\\g.ptx"}')
    assert wb.load_dump(folder).metadata == {}
    assert wb.load_dump(folder, kernel="f").metadata == {"shared": 8, "triton_version": "3.7.1"}
    assert wb.load_dump(folder, kernel="g").module.metadata == {"shared": 16}
    assert wb.load_dump(folder, kernel="f").module.release_note == "Triton 3.7"
    assert wb.load_dump(folder, kernel="f", release="3.6").module.release == "3.6"


@pytest.mark.parametrize(
    "content", [b"", b'{"shared": ', b"[1]", b"\xff", b"[" * 100_000, b'{"triton_version": "9.9"}'], ids=len
)
def test_broken_metadata_does_not_stop_a_folder_from_opening(tmp_path, content):
    trace = wb.load_dump(folder_with(tmp_path, add=content))
    assert "shared" not in trace.metadata and "guessed" in trace.module.release_note


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.log", None, "No such file"),
        ("empty.log", b"", "MLIR_ENABLE_DUMP=1"),
        ("plain.ttir", module(1).encode(), "wb.load"),
        ("wide.log", LOG[:9000].encode("utf-16"), "UTF-8"),
        ("broken.log.gz", gzip.compress(LOG.encode())[:500], "cannot be read"),
        ("header.log", b"// -----// IR Dump Before CSE (cse) //----- //\nmodule {\n", "complete snapshot"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_log_is_refused_with_the_cause(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(wb.Error, match=message):
        wb.load_dump(tmp_path / name)


@pytest.mark.parametrize("path", [LOG, None], ids=["text", "None"])
def test_only_a_path_is_taken(path):
    with pytest.raises(wb.Error, match="expected the path"):
        wb.load_dump(path)


def test_a_log_over_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.log").open("wb") as sparse:
        sparse.truncate(2 * 10**9)
    with pytest.raises(wb.Error, match="1 GB"):
        wb.load_dump(tmp_path / "huge.log")


HEADER = dump("Before", "a", module(1)) + dump("Before", "b", "module {")


@pytest.mark.parametrize("start", ["", HEADER], ids=["no header", "headers"])
@pytest.mark.parametrize(
    ("filling", "count", "limit"),
    [
        ("\n", 10**7 + 1, "10,000,000 lines"),
        ("\r", 10**7 + 1, "10,000,000 lines"),
        ("x", 17 * 10**6, "16 MB"),
    ],
)
def test_a_text_of_blank_lines_or_one_long_line_is_refused(tmp_path, start, filling, count, limit):
    text = start + filling * count
    (tmp_path / "plain").write_bytes(text.encode())
    # It breaks off, so a reader that went on to the end would say so instead.
    (tmp_path / "packed").write_bytes(gzip.compress(2 * text.encode(), 1)[:-20])
    for opening in (wb.load_dump, open_path):
        for name in ("plain", "packed"):
            with pytest.raises(wb.Error, match=f"{name}.*over the limit of {limit}"):
                opening(tmp_path / name)
    with pytest.raises(wb.Error, match=limit):
        open_text(text)


def test_a_log_of_endless_headers_is_refused():
    with pytest.raises(wb.Error, match="250,000 snapshots"):
        open_text(dump("Before", "a", "") * 250_001)


def test_a_gzip_opens_whatever_its_name(tmp_path):
    (tmp_path / "dump.log").write_bytes(gzip.compress(LOG.encode()))
    (tmp_path / "add.ttgir").write_bytes(gzip.compress(wb.example_path("add").read_bytes()))
    for opening in (wb.load_dump, open_path):
        assert summary(opening(tmp_path / "dump.log")) == summary(open_text(LOG))
    assert open_path(tmp_path / "add.ttgir").graph.ops("tt.store")


def with_ops(*names):
    return module().replace(
        "    tt.return", "".join(f'    "{name}"() : () -> ()\n' for name in names) + "    tt.return"
    )


def test_blame_speaks_of_the_ir_that_gets_lowered():
    lowered = "module {\n  llvm.func @kernel() {\n    llvm.return\n  }\n}\n"
    trace = history(
        dump("Before", "adds", with_ops()),
        dump("Before", "removes", with_ops("ttg.convert_layout", "tt.dot", "scf.execute_region")),
        dump("Before", "convert-scf-to-cf", with_ops("tt.dot", "scf.execute_region")),
        dump("Before", "to-llvm", with_ops("tt.dot")),
        dump("Before", "last", lowered),
    )
    assert trace.blame().empty
    assert list(trace.blame(snapshot=trace.named("adds")[0].after)["created by"]) == ["adds"]
    for name, creator in {"tt.dot": "adds", "scf.execute_region": "adds", "llvm.func": "to-llvm"}.items():
        assert list(trace.blame(name)["created by"]) == [creator]


@pytest.mark.parametrize("rebuilt", [True, False])
def test_blame_names_the_pass_that_rebuilds_conversions_unseen(rebuilt):
    rebuilder, converting = "tritongpu-remove-layout-conversions", with_ops("ttg.convert_layout")
    trace = history(
        dump("Before", rebuilder, with_ops()),
        dump("Before", "adds", with_ops()),
        dump("Before", rebuilder if rebuilt else "cse", converting),
        dump("Before", "last", converting),
    )
    [row] = trace.blame().to_dict("records")
    assert (row["created by"], row["may be rebuilt by"]) == ("adds", rebuilder if rebuilt else None)


def test_text_and_paths_open_as_whatever_they_hold():
    assert isinstance(open_text(LOG), wb.Trace)
    assert isinstance(open_path(wb.example_path("matmul_dump")), wb.Trace)
    assert isinstance(open_text(dump("Before", "cse", module(1))), wb.Module)
    assert isinstance(open_path(wb.example_path("add")), wb.Module)
