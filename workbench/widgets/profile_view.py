"""A profile as HTML with no script, for a notebook's cell and for a page of its own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from workbench.diagnose.profiling.findings import Findings
from workbench.diagnose.profiling.profile import Profile, Totals
from workbench.errors import Place
from workbench.files import write_file
from workbench.ir.paths import file_name
from workbench.widgets import assets
from workbench.widgets.sources import kernel_sources, source_files

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Profile of {title}</title>
<style>
body {{ margin: 0; }}
body > .wb.profile {{ min-height: 100vh; }}
</style>
</head>
<body>
{body}
</body>
</html>
"""


def profile_html(profile: Profile) -> str:
    return _framed(_profile(profile))


def findings_html(findings: Findings) -> str:
    return _framed(_findings(findings))


def save_profiles(
    profiles: Sequence[Profile], path: str | os.PathLike[str], inputs: Iterable[str] = ()
) -> None:
    title = ", ".join(dict.fromkeys(profile.name for profile in profiles)) or "no launch"
    sources = [str(file) for profile in profiles if profile.graph for file in source_files(profile.graph)]
    body = _framed("".join(map(_profile, profiles)) or "<p>No kernel was launched.</p>")
    write_file(path, _PAGE.format(title=escape(title), body=body), [*inputs, *sources])


def _framed(body: str) -> str:
    return f'<style>{assets.styles("profile")}</style><div class="wb profile">{body}</div>'


def _text(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def _where(place: Place | None) -> str:
    return escape(f"{file_name(place.file)}:{place.line}") if place else ""


def _terms(pairs: Iterable[tuple[str, object]]) -> str:
    return f"<dl>{''.join(f'<dt>{name}</dt><dd>{_text(str(text))}</dd>' for name, text in pairs)}</dl>"


def _findings(findings: Findings) -> str:
    items = (
        f"<li><b>{each.kind}</b> <code>{_where(each.place)}</code>{_terms(each.parts())}</li>"
        for each in findings
    )
    return f"<ol>{''.join(items)}</ol>" if findings else "<p>No findings.</p>"


def _profile(profile: Profile) -> str:
    facts = ("code", profile.scope), ("resources", profile.resources), ("least time", profile.least_time)
    return (
        f"<section><h3>{escape(profile.name)}</h3>{_terms(facts)}"
        f"<h4>Findings, worst first</h4>{_findings(profile.findings)}"
        f'<h4>Counts, with the ideal beneath each that exceeds it</h4><div class="wide" tabindex="0">'
        f"<table>{''.join(_rows(profile))}</table></div></section>"
    )


def _cells(counts: Totals, names: Sequence[str]) -> str:
    def cell(number: int, ideal: int) -> str:
        if number > ideal:
            return f'<td class="wasteful">{number:,}<small>{ideal:,}</small></td>'
        return f"<td>{number:,}</td>" if number else "<td></td>"

    return "".join(cell(counts[name], counts.get(f"ideal_{name}", counts[name])) for name in names)


def _rows(profile: Profile) -> Iterator[str]:
    names = [name for name, _, _ in profile.totals.rows()]
    sources = kernel_sources(profile.graph) if profile.graph else []
    texts = {(each["title"], number): text.strip() for each in sources for number, text in each["lines"]}
    headings = "".join(f"<th>{name.replace('global_', '').replace('_', ' ')}</th>" for name in names)
    yield f'<tr><th class="left">line</th><th class="left">op</th>{headings}</tr>'
    yield f'<tr class="first"><th class="left" colspan="2">total</th>{_cells(profile.totals, names)}</tr>'
    last: object = ()
    for place, op, counts in profile.lines():
        text = escape(texts.get((file_name(place.file), place.line), "")) if place else ""
        line = f'<span class="muted">{_where(place) or "no line"}</span> {text}' if place != last else ""
        start, last = '<tr class="first">' if line else "<tr>", place
        yield f'{start}<td class="left mono">{line}</td><td class="left mono">{escape(op)}</td>'
        yield f"{_cells(counts, names)}</tr>"
