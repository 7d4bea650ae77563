"""`workbench report`: one offline page for IR and the passes run on it, or for a dump."""

from __future__ import annotations

import argparse

from workbench.dumps.loading import open_path
from workbench.errors import Error, Note, Place
from workbench.ir.module import Module
from workbench.widgets.report import save_html


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="IR, an MLIR_ENABLE_DUMP log, or a kernel's folder in Triton's cache")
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
    if not isinstance(loaded, Module):
        if options.passes:
            raise Error("-p runs passes on one module, and this is a dump of many", Place(options.file))
        save_html(loaded, options.output)
        return
    try:
        trace = loaded.run(*options.passes)
    except Error as error:
        # A failure is what a bug report is about, so its page is written too.
        if error.trace is not None:
            save_html(error.trace, options.output)
            error.notes.append(Note(f"{options.output} shows the steps up to this failure"))
        raise
    save_html(trace, options.output)
