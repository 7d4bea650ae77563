"""The `workbench` command. Each subcommand is a module here with `arguments(parser)` and `run(options)`."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from workbench.errors import Error

COMMANDS = {
    "lab": "open JupyterLab on a working copy of the notebooks",
    "opt": "run passes on IR and print the result",
    "layout": "print which thread holds which element",
    "compile": "compile IR for the CPU, NVIDIA or AMD",
    "run": "run a Triton program on the CPU, and check each launch",
    "reduce": "shrink IR while a pass still crashes on it or miscompiles it",
    "report": "write one offline page that steps through IR or a dump",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="workbench", description="A compiler workbench for Triton's GPU IR."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        # Importing only the command that was asked for keeps start-up short.
        if words[:1] == [name]:
            command = importlib.import_module(f"workbench.cli.{name}")
            command.arguments(subparser)
    options = parser.parse_args(words)
    try:
        return command.run(options) or 0
    except BrokenPipeError:
        return 0
    except (Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
