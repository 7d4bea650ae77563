"""One offline page: the stepper's script, and the answer to every question that it can ask."""

from __future__ import annotations

import base64
import gzip
import json
import os
import re
from collections.abc import Iterator
from html import escape
from pathlib import Path

from workbench.errors import Error
from workbench.widgets import assets
from workbench.widgets.questions import Json, Question, answer, to_json
from workbench.widgets.sources import file_name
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
<noscript>This page needs JavaScript.</noscript>
<script id="trace" type="application/gzip">{data}</script>
<script type="module">
{script}</script>
</body>
</html>
"""

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
#: The ways to write the folders of a path. Between quotes they may hold anything but the quote.
_FOLDERS = re.compile(
    r"""
      (?: (?<=\ in\ ") | (?<=directory:\ ") ) (?:/|[A-Za-z]:) [^"\n]*+   # debug information's folder
    | (?<=") / [^"\n]*+ (?="\ "[^"\n]+\.py")                             # and the assembler's
    | (?<=") (?:~|\.\.|file:|[A-Za-z]:)? / (?:[^"/\n]*+/)*+ (?=[^"\s])
    | (?<=") (?:[A-Za-z]:|\\5C|\\\\) (?:[^"\n]*?(?:\\5C|\\\\))++ (?=[^"\s])  # Windows, as MLIR escapes it
    | (?<=["']) (?:~?/|[A-Za-z]:[/\\]) (?:[^"'/\\\n]*+[/\\])*+ (?=[\w.])
    | (?<![^\s(=\[`]) (?:~?/|[A-Za-z]:[/\\]) (?:[\w.@+~-]++[/\\])++ (?=[\w.])
    """,
    re.VERBOSE,
)


def save_html(shown: object, path: str | os.PathLike[str]) -> None:
    """Write the page for a module, a trace, a kernel or a comparison."""
    Path(path).write_text(page(subject_of(shown)), "utf-8")


def page(subject: Subject) -> str:
    overview = subject.overview() | {"contents": False}
    data = to_json({"overview": overview, "answers": list(_answers(subject))})
    packed = gzip.compress(without_paths(data, subject.files()).encode(), mtime=0)
    return PAGE.format(
        title=escape(overview["title"]),
        styles=assets.styles(*assets.STEPPER_STYLES),
        data=base64.b64encode(packed).decode(),
        script=assets.script("page.js"),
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


def without_paths(data: str, files: set[str]) -> str:
    """JSON with only the name left of each known file, and of all else that reads as an absolute path."""
    longest_first = sorted(files, key=len, reverse=True)

    def cut(found: re.Match[str]) -> str:
        if "/" not in found[0] and "\\\\" not in found[0]:
            return found[0]
        text = json.loads(found[0])
        for file in longest_first:
            text = text.replace(file, file_name(file))
        return json.dumps(_FOLDERS.sub("", text))

    return _JSON_STRING.sub(cut, data)
