"""The stepper's still picture: a step's reason, some rows of the listing, and the open panel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, reduce

from workbench.errors import Error
from workbench.ir.paths import without_paths
from workbench.widgets import fallback
from workbench.widgets.fallback import ROWS_SHOWN, Picture
from workbench.widgets.graphs.def_use import def_use, propagated
from workbench.widgets.graphs.diagram import Diagram, Node
from workbench.widgets.graphs.dot import SECONDS_FOR_A_VIEW, Drawing
from workbench.widgets.histogram_data import Histograms, form_for
from workbench.widgets.listing import is_alive
from workbench.widgets.questions import Json, answer
from workbench.widgets.subject import Subject

ROWS_ABOVE_A_PANEL = 7
#: More nodes than this could not be read at the picture's width.
NEIGHBOURS, MOST_NODES = 8, 32
_SIGNS = {(True, True): " ", (False, True): "+", (True, False): "-"}


class Still:
    def __init__(self, subject: Subject, number: int, step: int | None, selected: int | None) -> None:
        self.subject, self.number, self.step, self.selected = subject, number, step, selected
        self._files = subject.files()
        self.entry = subject.passes[number]
        self.listing = subject.listing(self.entry.get("same", number))
        self.now = step or max(1, len(self.listing["steps"]))
        self.then = self.now if "same" in self.entry else step - 1 if step else 0

    def picture(self, panel: str | None) -> Picture:
        panels: dict[str, Callable[[], Picture | None]] = {
            "def-chain": self._chain,
            "layout": self._layout,
            "encodings": self._encodings,
            "memory": self._memory,
            "source": self._source,
            "steps": self._steps,
            "op counts": self._counts,
            "histogram": self._histogram,
            "schedule": self._schedule,
        }
        listing = self._rows(ROWS_SHOWN)
        # A panel with nothing to show leaves the room to the listing.
        with suppress(Error):
            if not self.subject.overview().get("plain") and (
                drawn := panels[panel or self.entry.get("panel", "def-chain")]()
            ):
                return self._rows(ROWS_ABOVE_A_PANEL).over(drawn)._replace(lines=listing.lines)
        return listing

    @cached_property
    def _focus(self) -> tuple[Json, Json] | None:
        """The first row of the selected op, or else of the step's, and its value if it has one."""
        _, _, _, ops, values, *_ = self.listing["steps"][self.step - 1] if self.step else [()] * 5
        wanted = [id_ for id_ in (self.selected, *values, *ops) if id_ is not None]
        found = {}
        for row in self.listing["rows"] if wanted else ():
            if len(row) > 5 and is_alive(row, self.now):
                found[row[1]] = row, next(iter(row[9]), None)
                found |= {value[0]: (row, value) for defined in row[9:11] for value in defined}
        return next((found[id_] for id_ in wanted if id_ in found), None)

    def _ask(self, *question: Json) -> Json:
        return answer(question, self.subject, self.subject.layouts)

    def _text(self, title: str, words: str, rows: Sequence[tuple[str, str]]) -> Picture:
        plain = [(sign, without_paths(text, self._files)) for sign, text in rows]
        return fallback.of_text(title, without_paths(words, self._files), plain)

    def _rows(self, count: int) -> Picture:
        """The rows round the selection, or else round the first change."""
        entry, title = self.entry, self.subject.title
        words = entry.get("error") or (entry["summary"] if self.number else "")
        if self.step is not None:
            taken = self.subject.records[self.number - 1].steps[self.step - 1]
            title = f"{title}: {entry['name']}, step {self.step} of {entry['steps']}"
            words = f"[{taken.rule}] {taken.why}"
        elif self.number:
            title = f"{title}: {entry['name']}"
        chosen = self._focus[0] if self.selected is not None and self._focus else None
        rows = [
            (">" if row is chosen else sign, row[0])
            for row in self.listing["rows"]
            if (sign := _SIGNS.get((is_alive(row, self.then), is_alive(row, self.now))))
        ]
        return self._text(title, words, _window(rows, count))

    def _chain(self) -> Picture | None:
        if not self._focus:
            return None
        row, value = self._focus
        diagram = def_use(self.listing, self.now)
        if story := self._story(row):
            return self._text("", story["title"], []).over(
                _drawn(_told(story, row[1], self.listing, diagram), row[1])
            )
        centre = value[0] if value else row[1]
        return _drawn(diagram.around(centre, NEIGHBOURS), centre)

    def _story(self, row: Json) -> Json:
        told = {} if "same" in self.entry else self.listing["stories"]
        if (
            row[1] not in told
            and not self.step
            and self.listing["names"][row[4]] in self.listing["explained"]
        ):
            told = self._ask("stories", self.entry["state"])
        return told.get(row[1])

    def _layout(self) -> Picture | None:
        row, value = self._focus or (None, None)
        if row and (question := self.listing["movements"].get(row[1])):
            found = self._ask(*question)
            ways = f"{found['ways']}-way: " if "ways" in found else ""
            return fallback.of_layouts("", ways + found["summary"], found)
        if not value:
            return None
        found = self._ask("layout", self.listing["types"][value[2]][1])
        return fallback.of_layouts("", f"{value[1]}: {found['text']}\n{found['summary']}", found)

    def _encodings(self) -> Picture | None:
        if self.listing.get("propagation") and "same" not in self.entry:
            centre = self._focus[1][0] if self._focus and self._focus[1] else None
            return _drawn(propagated(self.listing, self.now), centre)
        found = self._ask("regions", *([self.number, self.step] if self.step else [self.entry["state"]]))
        looks = {text: (name, hue) for name, text, hue in self.listing["encodings"]}
        diagram = Diagram({}, {(-1 - start, -1 - end): False for start, end, _ in found.get("links", ())}, {})
        for at, region in enumerate(found["regions"]):
            name, hue = looks.get(region["encoding"], (region["encoding"], None))
            diagram.nodes[-1 - at] = Node([name, *(text for _, text in region["anchors"])], hue=hue)
        for each in found.get("conversions", ()):
            diagram.nodes[each["op"]] = Node(["convert", each["cost"]])
            diagram.edges.update(
                {(-1 - each["from"], each["op"]): False, (each["op"], -1 - each["to"]): False}
            )
        return _drawn(diagram, None)

    def _memory(self) -> Picture | None:
        own = "same" not in self.entry and self.listing.get("memory")
        functions = (own or self._ask("memory", self.entry["state"]))["functions"]
        return fallback.of_memory(functions[0], self.step if own else None) if functions else None

    def _source(self) -> Picture | None:
        row = self._focus[0] if self._focus else None
        place = tuple(self.listing["places"][row[7]]) if row and row[7] >= 0 else None
        sources = self._ask("sources", self.entry["state"])
        picture = None
        if source := next((each for each in sources if not place or each["title"] == place[0]), None):
            rows = [(">" if (source["title"], at) == place else " ", text) for at, text in source["lines"]]
            picture = fallback.of_text("", source["title"], _window(rows, ROWS_SHOWN))
        if row and self.subject.overview().get("compiled"):
            code = self._ask("compiled")[-1]
            rows = [(">" if op == row[1] else " ", text.expandtabs(4)) for _, text, op in code["lines"]]
            assembly = self._text("", code["title"], _window(rows, ROWS_ABOVE_A_PANEL))
            return picture.over(assembly) if picture else assembly
        return picture

    def _steps(self) -> Picture | None:
        steps = self.subject.records[self.number - 1].steps if self.entry["steps"] else []
        rows = [(">" if at == self.step else " ", f"{at:>3} {step!r}") for at, step in enumerate(steps, 1)]
        return self._text("", "", _window(rows, ROWS_SHOWN)) if rows else None

    def _counts(self) -> Picture:
        counts = {name: each[self.number] for name, each in self._ask("counts").items() if each[self.number]}
        rows = [
            (" ", f"{counts[name]:>6,} {name}") for name in sorted(counts, key=lambda name: -counts[name])
        ]
        return self._text("", f"Ops after {self.entry['name']}", _window(rows, ROWS_SHOWN))

    def _schedule(self) -> Picture | None:
        passes = self.subject.passes[: self.number + 1]
        number = max((at for at, entry in enumerate(passes) if entry.get("pipelines")), default=None)
        if number is None:
            return None
        step = (number == self.number and self.step) or passes[number]["steps"]
        pictures = map(fallback.of_schedule, self._ask("schedule", number, step)["loops"])
        return reduce(Picture.over, pictures, fallback.of_text("", ""))

    def _histogram(self) -> Picture | None:
        if not self.subject.histogram:
            return None
        form = form_for(self.subject.histogram)
        return fallback.of_histogram(
            Histograms().histogram(*map(form.get, ("typed", "bins", "lanes", "warps")))
        )


def _window(rows: list[tuple[str, str]], count: int) -> list[tuple[str, str]]:
    """So many rows, round the first that is selected, or else changed."""
    marked = (at for signs in (">", "+-") for at, (sign, _) in enumerate(rows) if sign in signs)
    first = max(0, next(marked, 0) - count // 5 - 1)
    return rows[first : first + count] + [(" ", "...")] * (len(rows) > first + count)


def _told(story: Json, subject: int, listing: Json, whole: Diagram) -> Diagram:
    """A story's ops, and the edges between them."""
    ops = {subject, *story["blockers"], *(op for chain in story["chains"] for op in chain["ops"])}
    nodes = {}
    for row in listing["rows"]:
        if len(row) > 5 and row[1] in ops:
            note = "✕ blocks" if row[1] in story["blockers"] else story["notes"].get(row[1], "")
            nodes[row[1]] = Node([listing["names"][row[4]], f"line {row[6]}  {note}".strip()], row[5])
    edges = {(start, end): carried for start, end, carried, _ in story["edges"]}
    return Diagram(nodes, edges, whole.boxes).only(nodes)


def _drawn(diagram: Diagram, centre: int | None) -> Picture | None:
    if len(diagram.nodes) > MOST_NODES:
        start = centre if centre in diagram.nodes else next(iter(diagram.nodes))
        diagram = diagram.around(start, MOST_NODES // 2)
    return fallback.of_graph(Drawing(diagram, centre).svg(SECONDS_FOR_A_VIEW)) if diagram.nodes else None
