"""A profile's findings and counts as HTML with no script, and its page, where they follow the heat."""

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
from workbench.widgets import assets, heat_data
from workbench.widgets.questions import to_json
from workbench.widgets.report import filled_page
from workbench.widgets.sources import files_at, sources_at


def profile_html(profile: Profile) -> str:
    return _framed(_profile(profile))


def findings_html(findings: Findings) -> str:
    return _framed(_findings(findings))


def save_profiles(
    profiles: Sequence[Profile], path: str | os.PathLike[str], inputs: Iterable[str] = ()
) -> None:
    title = ", ".join(dict.fromkeys(profile.name for profile in profiles)) or "no launch"
    sources = [str(file) for each in profiles for file in files_at(_places(each), each.path)]
    sections = [*map(_profile, profiles)] or ["<p>No kernel was launched.</p>"]
    body = "".join(f'<div class="wb profile">{section}</div>' for section in sections)
    scenes = to_json([heat_data.scene(profile) for profile in profiles])
    page = filled_page(f"Profile of {title}", scenes, [*assets.HEAT_STYLES, "profile"], "heat_page.js", body)
    write_file(path, page, [*inputs, *sources])


def _places(profile: Profile) -> list[Place | None]:
    return [place for place, _, _ in profile.lines()]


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
        "<details><summary>Counts for each op, with the ideal beneath each that exceeds it</summary>"
        f'<div class="wide" tabindex="0"><table>{"".join(_rows(profile))}</table></div></details></section>'
    )


def _cells(counts: Totals, names: Sequence[str]) -> str:
    def cell(number: int, ideal: int) -> str:
        if number > ideal:
            return f'<td class="wasteful">{number:,}<small>{ideal:,}</small></td>'
        return f"<td>{number:,}</td>" if number else "<td></td>"

    return "".join(cell(counts[name], counts.get(f"ideal_{name}", counts[name])) for name in names)


def _rows(profile: Profile) -> Iterator[str]:
    names = [name for name, _, _ in profile.totals.rows()]
    sources = sources_at(_places(profile), profile.path)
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
