"""A profile as the lines of its Python, each with its counts and the drawings of its accesses."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

from workbench.diagnose.profiling.accesses import COPY_FROM, COPY_TO, Access, Address
from workbench.diagnose.profiling.attribution import WITH_IDEAL
from workbench.diagnose.profiling.profile import Profile
from workbench.errors import Error, Place
from workbench.hardware.banks import BANK_BYTES
from workbench.hardware.gpus import LINE_BYTES, SECTOR_BYTES
from workbench.ir.paths import file_name, without_paths
from workbench.widgets.questions import Json
from workbench.widgets.sources import sources_at

#: What the heat can show, and the counters that each adds up.
MEASURES = {
    **{
        unit: [name for name in WITH_IDEAL if name.endswith(unit)]
        for unit in ("sectors", "requests", "wavefronts")
    },
    "TMA bytes": ["tma_bytes"],
    "barriers": ["barriers"],
    "instructions": ["instructions"],
}
_NOTES = {
    COPY_FROM: "A copy of 16 bytes is counted by the sectors that each line fills in shared memory.",
    COPY_TO: "A copy's wavefronts depend on where it reads too, and not on the banks alone.",
}


def scene(profile: Profile, line: int | None = None) -> Json:
    """It opens at `line`, or else at that of the worst finding, or at the one that wastes most."""
    counts, ops = defaultdict[Place | None, Counter[str]](Counter), defaultdict[Place | None, list[str]](list)
    for place, op, totals in profile.lines():
        counts[place].update(totals)
        ops[place].append(op)
    accesses = defaultdict[Place | None, list[Json]](list)
    for access in sorted(profile.accesses(), key=lambda each: each.ideal_total - each.total):
        accesses[access.place].append(_access(access))
    findings = defaultdict[Place | None, list[str]](list)  # The first key is that of the worst.
    for finding in profile.findings:
        said = without_paths(f"{finding.kind}: {finding.cause}")
        findings[finding.place and finding.place._replace(column=0)].append(said)
    lines = [
        {
            "file": file_name(place.file) if place else "",
            "number": place and place.line,
            "text": ", ".join(ops[place]) if text is None else text,
            "isPython": text is not None,
            "ops": ops[place],
            "counts": _measured(counts[place]),
            "accesses": accesses[place],
            "findings": findings[place],
            "isWorst": bool(findings[place]) and place == next(iter(findings)),
        }
        for place, text in _source_lines([*counts], profile.path)
    ]
    measures = list(_measured(Counter(profile.totals)))
    return {
        "title": f"Profile of {profile.name}",
        "scope": profile.scope,
        "measures": measures,
        "lines": lines,
        "opened": _opening(lines, measures, line),
    }


def _source_lines(places: list[Place | None], path: str) -> Iterator[tuple[Place | None, str | None]]:
    """Whole functions where their Python is at hand, and elsewhere only the lines that cost something."""
    for file, group in groupby(places, lambda place: place.file if place else None):
        own = list(group)
        texts = {number: text for source in sources_at(own, path) for number, text in source["lines"]}
        for number in sorted({*texts, *(place.line for place in own if place)}):
            yield Place(file or "", number), texts.get(number)
        if file is None:
            yield None, None


def _measured(counts: Counter[str]) -> dict[str, tuple[int, int]]:
    """Each measure that is not 0, and its ideal."""
    return {
        measure: (total, sum(counts[f"ideal_{name}" if name in WITH_IDEAL else name] for name in names))
        for measure, names in MEASURES.items()
        if (total := sum(counts[name] for name in names))
    }


def _opening(lines: list[Json], measures: list[str], wanted: int | None) -> list[Json]:
    """The measure, the line's position and the access's."""

    def interest(line: Json) -> tuple[int, ...]:
        costs = [(each["total"] - each["idealTotal"], each["total"]) for each in line["accesses"]]
        return line["isWorst"], *max(costs, default=(0, 0)), bool(line["counts"])

    candidates = [line for line in lines if wanted in (None, line["number"])]
    if not candidates and wanted is not None:
        numbers = ", ".join(str(line["number"]) for line in lines if line["counts"] and line["number"])
        raise Error(f"the profile has no line {wanted!r}: those with counts are {numbers or 'none'}")
    if not candidates:
        return [None, None, 0]
    line = max(candidates, key=interest)
    ratios = {measure: total / max(ideal, 1) for measure, (total, ideal) in line["counts"].items()}
    measure = max(ratios, key=ratios.__getitem__, default=next(iter(measures), None))
    return [measure, lines.index(line), 0]


def _access(access: Access) -> Json:
    drawing = {"lines": _lines(access)} if access.unit == "sectors" else {"phases": _phases(access)}
    return drawing | {
        **{name: getattr(access, name) for name in ("op", "size", "unit", "cost", "ideal", "total")},
        "kind": f"{access.kind}: {access.array}" if access.array else access.kind,
        "idealTotal": access.ideal_total,
        "who": f"warp {access.warp} of program {access.program}",
        "lanes": len(access.addresses),
        "note": _NOTES.get(access.kind, "") if _drawn(drawing) != access.cost else "",
    }


def _drawn(drawing: Json) -> int:
    sectors = (sector for line in drawing.get("lines", ()) for sector in line["sectors"])
    return sum(map(bool, sectors)) + sum(phase["ways"] for phase in drawing.get("phases", ()))


def _lines(access: Access) -> list[Json]:
    """The lines of 128 bytes that are touched. Each sector has its pieces, as shares of its width."""
    pieces = defaultdict[tuple[int, int], list[int]](list)
    firsts: dict[int, Address] = {}
    for lane, address in access.addresses.items():
        pieces[address.line, address.byte].append(lane)
        firsts.setdefault(address.line, address)

    def sector(line: int, start: int) -> Json:
        own = {at: pieces[line, at] for at in range(start, start + SECTOR_BYTES) if (line, at) in pieces}
        if not own:
            return None
        return {
            "lanes": _runs(sorted(lane for lanes in own.values() for lane in lanes)),
            "pieces": [
                {
                    "left": (at - start) / SECTOR_BYTES,
                    "width": access.size / SECTOR_BYTES,
                    "title": f"{_named(access.addresses[lanes[0]])}: lane {_runs(lanes)}",
                }
                for at, lanes in own.items()
            ],
        }

    return [
        {
            "label": _named(first._replace(offset=first.offset - first.byte)),
            "sectors": [sector(line, start) for start in range(0, LINE_BYTES, SECTOR_BYTES)],
        }
        for line, first in sorted(firsts.items())
    ]


def _phases(access: Access) -> list[Json]:
    """For each group of lanes, the words in each bank. Atomics and copies take a turn for each lane."""
    merges, phases = "atomic" not in access.kind and access.kind != COPY_TO, []
    for lanes in access.phases:
        words = defaultdict[tuple[int, int], list[int]](list)
        for lane in lanes:
            start = access.addresses[lane].offset
            for word in range(start // BANK_BYTES, -(-(start + access.size) // BANK_BYTES)):
                words[word, 0 if merges else lane].append(lane)
        banks: list[list[Json]] = [[] for _ in range(access.banks)]
        for (word, _), own in words.items():
            banks[word % access.banks].append([word * BANK_BYTES, own])
        phases.append({"lanes": _runs(lanes), "banks": banks, "ways": max(map(len, banks))})
    return phases


def _named(address: Address) -> str:
    return f"{address.array} {'-' if address.offset < 0 else '+'} {abs(address.offset):,}"


def _runs(lanes: list[int]) -> str:
    runs = ([lane for _, lane in run] for _, run in groupby(enumerate(lanes), lambda at: at[1] - at[0]))
    return ", ".join(f"{run[0]}\N{EN DASH}{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
