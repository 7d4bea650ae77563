"""`workbench opt`: run passes on IR and print the result, as `triton-opt` does."""

from __future__ import annotations

import argparse
import io
import re
import sys
from typing import cast

from workbench.errors import Error, Place
from workbench.files import write_file
from workbench.ir import releases
from workbench.ir.module import parse
from workbench.ir.syntax import source
from workbench.passes.registry import Pass, find_passes
from workbench.reading import read_file, unpacked

_EXPECTED_ERROR = re.compile(
    r"//.*?\bexpected-error(?:-re)?\s*(?:@\s*(?:([-+]\d{1,9})|(above|below)))?\s*\{\{"
)
_DIRECTIVE = re.compile(r"//.*?\bexpected-(?:error|note|remark|warning)\b")


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", help="a file of IR; standard input if - or left out")
    parser.add_argument(
        "-p",
        "--pass",
        dest="passes",
        action="append",
        default=[],
        metavar="PASS[=option=value,...]",
        help="a pass to run; repeat it for several",
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="write the result here, not to standard output")
    parser.add_argument("--release", help="the release of Triton whose syntax to use (default: inferred)")
    parser.add_argument("--generic", action="store_true", help="print every op in MLIR's generic form")
    parser.add_argument("--no-locations", action="store_true", help="leave out source locations")
    parser.add_argument(
        "--split-input-file",
        "-split-input-file",
        action="store_true",
        help="treat each '// -----' section as a file of its own",
    )
    parser.add_argument(
        "--verify-diagnostics",
        "-verify-diagnostics",
        action="store_true",
        help="succeed only if errors fall on just the lines marked '// expected-error'",
    )


def run(options: argparse.Namespace) -> int:
    passes = [pass_ for wanted in options.passes for pass_ in find_passes(wanted)]
    release = options.release and releases.check_release(options.release)
    file = "<stdin>" if options.file == "-" else options.file
    data = (
        unpacked(io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer)), file)
        if options.file == "-"
        else read_file(file)
    )
    text = source.tidy(source.decoded(data, file), file)
    sections = source.sections(text) if options.split_input_file else [source.Section(text, 1)]

    printed: list[str] = []
    failures: list[Error] = []
    for section in sections:
        error = None
        try:
            printed.append(_optimised(section, file, release, passes, options))
        except Error as raised:
            printed.append("")
            error = raised
        failures += _unexpected(error, section, file) if options.verify_diagnostics else filter(None, [error])

    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    result = "\n// -----\n".join(printed)
    if options.output in (None, "-"):
        sys.stdout.write(result)
    elif not failures:
        # IR may be rewritten in place, unless the sections that were meant to fail would be lost.
        write_file(options.output, result, [file] if options.verify_diagnostics else [])
    return 1 if failures else 0


def _optimised(
    section: source.Section, file: str, release: str | None, passes: list[Pass], options: argparse.Namespace
) -> str:
    if options.split_input_file and source.is_blank(section.text):
        return ""
    module = parse(section.text, release=release, file=file, line=section.line)
    parts = [part.run(*passes).module for part in module.parts] if passes else [module]
    generic = options.generic or None
    return "\n// -----\n".join(
        part.text(locations=not options.no_locations, generic=generic) for part in parts
    )


def _unexpected(error: Error | None, section: source.Section, file: str) -> list[Error]:
    """Our messages are our own, so only the line of an error is compared, and not the words in `{{...}}`.

    Work stops at the first error, which may be on any one of the marked lines.
    """
    marked = _marked_lines(section)
    if error is None:
        return [Error("an error was expected here, but there was none", Place(file, line)) for line in marked]
    return [] if error.line in marked else [error]


def _marked_lines(section: source.Section) -> list[int]:
    lines = section.text.split("\n")
    marked = []
    for index, line in enumerate(lines):
        if not (mark := _EXPECTED_ERROR.search(line)):
            continue
        target = index + int(mark[1] or 0)
        step = {"above": -1, "below": 1}.get(mark[2], 0)
        while step and 0 <= target < len(lines) and _DIRECTIVE.search(lines[target]):
            target += step
        marked.append(section.line + target)
    return marked
