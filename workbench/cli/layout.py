"""`workbench layout`: who holds each element of a tensor or a buffer."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

from workbench.layouts import RELEASES
from workbench.layouts.layout import Layout, layout
from workbench.layouts.pasted import read_shape


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "encoding", help="an encoding, or a whole tensor or memdesc type; - reads standard input"
    )
    parser.add_argument("--shape", help="such as 64x64; a whole type brings its own")
    parser.add_argument("--owners", metavar="17,5", help="list the owners of this element")
    parser.add_argument("--thread", type=int, help="list the elements that this thread holds")
    parser.add_argument("--same-as", metavar="ENCODING", help="say whether this other layout means the same")
    parser.add_argument("--release", choices=RELEASES, default=RELEASES[-1], help="whose bases to give")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(options: argparse.Namespace) -> None:
    text = sys.stdin.buffer.read().decode(errors="replace") if options.encoding == "-" else options.encoding
    found = layout(text, options.shape, release=options.release)
    answers = _answers(found, options)
    if options.json:
        summary = {"encoding": str(found.encoding), "shape": found.shape, "bases": found.bases}
        print(json.dumps(summary | {"copies": found.copies} | answers))
    elif answers:
        print(f"{found!r}\n")
        _print_answers(answers, options)
    else:
        print(found)


def _answers(found: Layout, options: argparse.Namespace) -> dict[str, Any]:
    answers: dict[str, Any] = {}
    if options.owners is not None:
        answers["owners"] = [owner._asdict() for owner in found.owners(read_shape(options.owners, "element"))]
    if options.thread is not None:
        answers["held"] = found.held_by(options.thread)
    if options.same_as is not None:
        difference = found.difference(found.beside(options.same_as))
        answers |= {"same": difference is None, "difference": difference}
    return answers


def _print_answers(answers: dict[str, Any], options: argparse.Namespace) -> None:
    for owner in answers.get("owners", ()):
        place = ", ".join(f"{name} {index}" for name, index in reversed(owner.items()))
        print(f"element {options.owners} is in {place}")
    for register, element in enumerate(answers.get("held", ())):
        print(f"thread {options.thread}, register {register} holds {list(element)}")
    if "same" in answers:
        print(
            "the layouts are the same" if answers["same"] else f"the layouts differ: {answers['difference']}"
        )
