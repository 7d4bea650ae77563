"""Reads what Triton prints when a pass fails: a message, the pipeline's input, the pipeline, and the pass."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from workbench.aliases import DEFINITION
from workbench.dumps.crediting import complaints, kernel_name
from workbench.dumps.history import DumpRecord, History
from workbench.dumps.log import plain, without_margin
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Error, Note, Place
from workbench.passes.registry import split_options

#: The name of the record that has the error, where the text does not say which pass failed.
SOME_PASS = "a pass of the pipeline"

_OPENING = re.compile(rb"\{-#\s")
_OPTIONS = re.compile(r'\{-#(?:(?!\{-#).)*?pipeline:\s*"([^"]*)"(?:[\s\w:,}]*#-\})?', re.DOTALL)
_MODULE = re.compile(rf'^(?:[^\S\n]*{DEFINITION}.*\n\s*)*+[^\S\n]*"?(?:builtin\.)?module\b', re.MULTILINE)
_PASS = re.compile(r"([\w.-]+)\s*(\(|\{[^{}]*\})?")
_FAILED = re.compile(r"Pipeline\s+failed\s+while\s+executing\s+\[\W*(?:\w+::)*([\w-]+)")
_SIGNAL = re.compile("A signal was caught")
#: Classes whose names are nothing like their flags.
_FLAGS = {
    "SCFToControlFlow": "convert-scf-to-cf",
    "LLVMDIScope": "enable-line-info",
    "TritonLoopInvariantCodeMotion": "triton-licm",
    "ArithToLLVMConversion": "convert-arith-to-llvm",
}


def has_reproducer(data: bytes) -> bool:
    return b"mlir_reproducer" in data and bool(_OPENING.search(data))


def read_reproducers(data: bytes, file: str, release: str | None = None) -> History:
    """One compilation for each reproducer. Only its input is known, so each record has that as its IR."""
    data = plain(data)
    start = data.rfind(b"{-#", 0, data.find(b"mlir_reproducer"))
    margin = data[data.rfind(b"\n", 0, start) + 1 : start]
    text = (without_margin(data, len(margin)) if margin.strip() else data).decode("utf-8", "replace")
    blocks = list(_OPTIONS.finditer(text))
    if not blocks:
        cause = "the reproducer breaks off before the end of its pipeline: wb.load opens the module above it"
        raise Error(cause, Place(file, data.count(b"\n", 0, start) + 1))
    records: list[DumpRecord] = []
    start = 0
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        end = following.start() if following else len(text)
        # After a signal Triton prints the reproducer twice, and names the pass only the second time.
        if (
            following
            and _SIGNAL.search(text, block.end(), end)
            and not _FAILED.search(text, block.end(), end)
        ):
            continue
        records += _records(text, start, block, end, file, release)
        start = block.end()
    return History(records)


def _records(
    text: str, start: int, block: re.Match[str], end: int, file: str, release: str | None
) -> Iterator[DumpRecord]:
    """What lies between two reproducers belongs partly to each."""
    # An error may quote a module too, but the one to run comes last.
    *_, module = None, *_MODULE.finditer(text, start, block.start())
    if module is None:
        cause = "this reproducer has no module: copy it from the line that starts with 'module'"
        raise Error(cause, Place(file, text.count("\n", 0, block.start()) + 1))
    line = text.count("\n", 0, module.start()) + 1
    snapshot = Snapshot(text[module.start() : block.start()].rstrip() + "\n", file, line, release)
    pipeline = list(_passes(block[1]))
    named = _FAILED.search(text, block.end(), end)
    failed = _position_of(named[1], [split_options(each)[0] for each in pipeline]) if named else None
    failed = 0 if len(pipeline) == 1 else failed

    kernel, ran = (
        kernel_name(snapshot.printed),
        [*pipeline, SOME_PASS] if failed is None else pipeline[: failed + 1],
    )
    for each in ran:
        name, _, options = each.removesuffix("}").partition("{")
        yield (record := DumpRecord(name, snapshot, None, kernel, options))
    said = [each for each in complaints(text[start : module.start()]) if is_specific(each)]
    who = SOME_PASS if failed is None else f"'{record.name}'"
    record.pipeline = pipeline
    record.error = Error(
        f"Triton failed in {who}", Place(file, line), [Note(each.removeprefix("// ")) for each in said]
    )


def is_specific(complaint: str) -> bool:
    """Triton says the others after every failure."""
    return not re.search("pass pipeline|Pipeline failed|PassManager::run", complaint)


def _passes(pipeline: str) -> Iterator[str]:
    """Each pass with its options, and no `builtin.module(...)` round it. A terminal may wrap anywhere."""
    for found in _PASS.finditer(pipeline.replace("\n", "")):
        if found[2] != "(":
            yield found[1] + " ".join((found[2] or "").split()).replace("{ ", "{").replace(" }", "}")


def _position_of(class_name: str, flags: list[str]) -> int | None:
    """The message names a class, which is spelt much as its flag is. Of several runs, take the first."""

    def letters(name: str) -> str:
        return re.sub(r"[^a-z0-9]|pass$", "", name.lower())

    wanted = letters(_FLAGS.get(class_name.removesuffix("Pass"), class_name))
    scores = [SequenceMatcher(None, wanted, letters(flag)).ratio() for flag in flags]
    return scores.index(max(scores)) if max(scores, default=0) > 0.6 else None
