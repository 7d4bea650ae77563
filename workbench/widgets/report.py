"""One offline page: the stepper's script, and the answer to every question that it can ask."""

from __future__ import annotations

import base64
import gzip
import os
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from workbench.errors import Error
from workbench.files import write_file
from workbench.ir.paths import json_without_paths
from workbench.widgets import assets
from workbench.widgets.questions import Json, Question, answer, to_json
from workbench.widgets.subject import Subject, subject_of

PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<style>
body {{ margin: 0; }}
{styles}</style>
</head>
<body>
{body}
<script id="trace" type="application/gzip">{data}</script>
<script type="module">
{script}</script>
</body>
</html>
"""


def save_html(shown: Any, path: str | os.PathLike[str]) -> None:
    """Write the page for a module, a trace, a kernel, a comparison, a profile or a fault's timeline."""
    if type(shown).__name__ == "Profile":
        shown.save_html(path)
        return
    if type(shown).__name__ == "Timeline":
        from workbench.widgets import timeline_data

        scene, inputs = to_json(timeline_data.scene(shown)), timeline_data.inputs(shown)
        write_file(path, filled_page(shown.title, scene, ["warps"], "warps_page.js"), inputs)
        return
    subject = subject_of(shown)
    write_file(path, page(subject), subject.inputs())


def page(subject: Subject) -> str:
    overview = subject.overview() | {"contents": False, "opening": subject.opening()}
    # Answers on one topic are alike, and gzip finds that only if they stand together.
    answers = sorted(_answers(subject), key=lambda found: found[0][0])
    data = to_json({"overview": overview, "answers": answers})
    return filled_page(
        overview["title"], json_without_paths(data, subject.files()), assets.STEPPER_STYLES, "page.js"
    )


def filled_page(title: str, data: str, styles: Iterable[str], script: str, body: str = "") -> str:
    """`body` is HTML that needs no script."""
    return PAGE.format(
        title=escape(title),
        body=body or "<noscript>This page needs JavaScript.</noscript>",
        styles=assets.styles(*styles),
        data=base64.b64encode(gzip.compress(data.encode(), mtime=0)).decode(),
        script=assets.script(script),
    )


def _answers(subject: Subject) -> Iterator[Json]:
    asked = set()
    pending: list[Question] = list(subject.questions())
    for question in pending:
        if (key := tuple(question)) in asked:
            continue
        asked.add(key)
        try:
            found = answer(question, subject, subject.layouts)
        except Error as error:
            yield [question, None, str(error)]
            continue
        yield [question, found]
        if question[0] == "listing":
            pending += [
                ["layout", text] for _, text, encoding, stale in found["types"] if encoding >= 0 and not stale
            ]
            pending += found["movements"].values()
        elif question[0] == "banks" and found["ways"] > 1:
            pending.append(["better_swizzle", *question[1:]])
