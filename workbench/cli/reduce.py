"""`workbench reduce`: a small reproducer for a pass that crashes or miscompiles."""

from __future__ import annotations

import argparse
import sys
import zipfile
from typing import Any

from workbench.diagnose.launch import load_launch
from workbench.diagnose.reduction import reduce
from workbench.dumps.loading import open_path
from workbench.files import refuse_to_overwrite


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="IR, a crash reproducer, a log that ends in a crash, or a saved launch")
    parser.add_argument(
        "-p",
        "--pass",
        dest="passes",
        action="append",
        default=[],
        metavar="PASS",
        help="the pass that goes wrong, such as triton:tritongpu-pipeline; only IR needs it",
    )
    parser.add_argument("--launch", help="a saved launch, for which the passes change the IR's results")
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="write the reproducer here, not to standard output"
    )
    parser.add_argument("--seconds", type=float, default=50, help="when to stop cutting (default: 50)")
    parser.add_argument("--release", help="the release of Triton that wrote the IR (default: guessed)")


def run(options: argparse.Namespace) -> None:
    if options.output:
        refuse_to_overwrite(options.output, filter(None, [options.file, options.launch]))
    subject: Any
    launched: dict[str, Any] = {}
    if zipfile.is_zipfile(options.file):
        subject = load_launch(options.file).bisect()
        print(subject.verdict.replace("`", "'"), file=sys.stderr)
    else:
        subject = open_path(options.file, release=options.release)
    if options.launch:
        launch = load_launch(options.launch)
        given = launch.arguments
        launched = {"grid": launch.grid, "arguments": given, "reachable": given.reachable}
    result = reduce(subject, *options.passes, seconds=options.seconds, **launched)
    print(result.summary, file=sys.stderr)
    if options.output:
        result.save(options.output)
    else:
        sys.stdout.write(str(result))
