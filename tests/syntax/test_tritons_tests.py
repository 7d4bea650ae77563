"""Every chunk of Triton's tests, with the 3.5.1 wheel as the judge."""

import argparse

import pytest

import workbench as wb
from tests import oracle
from tests.syntax.corpus import chunks, plain_lines
from workbench.cli import opt

# Limits of 3.5's own lowering, on IR that has a meaning: a transposed WMMA 1, and two kinds of subslice.
NOT_REFUSED = {
    "test/TritonGPU/amd/invalid.mlir": (0,),
    "test/TritonGPU/invalid.mlir": (0, 8),
}
# An encoding leaves out a field, for which Triton then prints whatever was in memory.
UNINITIALISED = {"test/TritonGPU/optimize_epilogue.mlir:0", "test/TritonGPU/optimize_epilogue.mlir:1"}


@pytest.fixture(scope="module")
def accepted():
    modules = [(chunk, wb.parse(chunk.text, file=chunk.name)) for chunk in chunks("ok")]
    assert len(modules) == 749
    return [(chunk, module) for chunk, module in modules if chunk.name not in UNINITIALISED]


@pytest.mark.parametrize("generic", [False, True])
def test_triton_reads_our_printing_as_the_same_module(accepted, generic):
    originals = oracle.reprint([chunk.text for chunk, _ in accepted])
    ours = oracle.reprint([module.text(generic=generic) for _, module in accepted])
    differing = [
        (chunk.name, answer.message)
        for (chunk, _), original, answer in zip(accepted, originals, ours, strict=True)
        if original.text is None or answer.text != original.text
    ]
    assert differing == []


@pytest.mark.parametrize("generic", [False, True])
def test_what_triton_prints_comes_back_as_it_was(accepted, generic):
    for (chunk, _), answer in zip(
        accepted, oracle.reprint([c.text for c, _ in accepted], generic=generic), strict=True
    ):
        assert plain_lines(str(wb.parse(answer.text))) == plain_lines(answer.text), chunk.name


def test_custom_and_generic_forms_give_the_same_ops(accepted):
    def ops_of(answer):
        ops = wb.parse(answer.text).graph.ops()
        return [(op.name, dict(op.attrs), [v.type for v in (*op.operands, *op.results)]) for op in ops]

    texts = [chunk.text for chunk, _ in accepted]
    forms = oracle.reprint(texts), oracle.reprint(texts, generic=True)
    for (chunk, _), custom, generic in zip(accepted, *forms, strict=True):
        assert ops_of(custom) == ops_of(generic), chunk.name


def test_triton_accepts_our_printing_of_encodings_with_a_field_left_out():
    printed = [str(wb.parse(chunk.text)) for chunk in chunks("ok") if chunk.name in UNINITIALISED]
    assert [answer.text is not None for answer in oracle.reprint(printed)] == [True, True]


def test_mlir_accepts_every_module(accepted):
    assert all(module.mlir.operation.verify() for _, module in accepted)


def test_unregistered_ops_are_kept():
    found = chunks("unregistered")
    assert len(found) == 95
    for chunk in found:
        module = wb.parse(chunk.text, file=chunk.name)
        again = wb.parse(str(module))
        assert [op.name for op in again.graph.ops()] == [op.name for op in module.graph.ops()]
        assert str(again) == str(module)
        assert module.mlir.operation.verify()


def test_wrong_ir_is_refused_on_the_marked_line(tmp_path, capsys):
    parser = argparse.ArgumentParser()
    opt.arguments(parser)
    path = tmp_path / "chunk.mlir"
    missed = set()
    for chunk in chunks("expected-error"):
        path.write_text(chunk.text, "utf-8")
        if opt.run(parser.parse_args([str(path), "--verify-diagnostics"])):
            missed.add((chunk.name, capsys.readouterr().err))
    expected = {f"{file}:{number}" for file, numbers in NOT_REFUSED.items() for number in numbers}
    assert {miss for miss in missed if miss[0] not in expected} == set()
