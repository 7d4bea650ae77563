"""`workbench report`: one offline page for IR and the passes run on it, or for a dump."""

from __future__ import annotations

import argparse

from workbench.dumps.history import History
from workbench.dumps.loading import open_path
from workbench.errors import Error, Note, Place
from workbench.ir.module import Module
from workbench.widgets.report import save_html


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="IR, or anything that wb.load_dump opens, such as a log")
    parser.add_argument(
        "-p",
        "--pass",
        dest="passes",
        action="append",
        default=[],
        metavar="PASS",
        help="a pass to run; repeat for more",
    )
    parser.add_argument("-o", "--output", required=True, metavar="OUT.html", help="the page to write")
    parser.add_argument("--release", help="the release of Triton that wrote the IR (default: guessed)")


def run(options: argparse.Namespace) -> None:
    loaded = open_path(options.file, release=options.release)
    if isinstance(loaded, History) and options.passes:
        if not loaded.pipeline:
            raise Error("-p runs passes on one module, and this is a dump of many", Place(options.file))
        loaded = Module(loaded.start.graph)
    try:
        trace = loaded.run(*options.passes) if isinstance(loaded, Module) else loaded
    except Error as error:
        if error.trace is None:
            raise
        trace = error.trace
    # A failure is what a bug report is about, so its page is written too.
    save_html(trace, options.output)
    if trace.error:
        trace.error.notes.append(Note(f"{options.output} shows the steps up to this failure"))
        raise trace.error
