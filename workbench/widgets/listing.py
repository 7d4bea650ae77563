"""A pass as one listing: every row that it ever has, in order, each with the steps of its birth and death.

The recorded edits are replayed once, and only the ops that a step touches are printed again. The front end
then shows any step, or the diff between any two, by filtering the rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from workbench.ir import edits
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.syntax import Printer
from workbench.widgets.questions import Json
from workbench.widgets.tables import Tables

CODE = ["code"]
#: Deep nesting would otherwise make a listing grow as the square of the depth.
DEEPEST_INDENT = 40


class ListingRow:
    """`about` describes the op on its first row, and marks a row of lowered code."""

    __slots__ = ("about", "born", "died", "following", "op", "text")

    def __init__(self, op: int, text: str, about: list[Json], born: int) -> None:
        self.op, self.text, self.about, self.born = op, text, about, born
        self.died = 0
        self.following: ListingRow | None = None


class MergedListing:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.tables = Tables(Printer(graph))
        self._step = 0
        self._start = ListingRow(0, "", [], 0)
        self._own: dict[int, list[ListingRow]] = {}
        self._code: dict[int, list[ListingRow]] = {}
        self._aliases: list[ListingRow] = []
        self._print_after(self._start, graph.root)
        self._note_aliases()

    def take(self, step: Sequence[edits.Edit]) -> None:
        """Apply the edits of the next step to the graph."""
        self._step += 1
        for edit in step:
            erases = isinstance(edit, edits.Position) and edit.block is None
            gone = self.graph.op(edit[0]).results if erases else ()
            edit.apply(self.graph)
            for value in gone:
                self.tables.printer.forget(value)  # so that its replacement can have its name
        moved = dict.fromkeys(edit.op for edit in step if isinstance(edit, edits.Position))
        for id_ in moved:
            self._remove(id_)
        for op in map(self.graph.op, moved):
            self._insert(op)
        for op in dict.fromkeys(self._touched(step)):
            self._reprint(op)
        for id_ in dict.fromkeys(edit.op for edit in step if isinstance(edit, edits.Lower)):
            self._show_code(id_)
        self._note_aliases()

    def rows(self) -> list[Json]:
        rows = [*self._aliases, *self._from(self._start.following)]
        return [[r.text, r.op, r.born, r.died, *r.about] for r in rows if not r.died or r.born < r.died]

    def _touched(self, step: Sequence[edits.Edit]) -> Iterator[Op]:
        for edit in step:
            if isinstance(edit, edits.Rewire | edits.SetAttribute | edits.Rename):
                yield self.graph.op(edit.op)
            elif isinstance(edit, edits.Retype):
                yield from _printed_with(self.graph.value(edit.value))
            elif isinstance(edit, edits.Redefine):
                owner = self.graph.op(edit.owner)
                yield owner if isinstance(owner, Op) else owner.parent
                for definition in edit.values:
                    yield from _printed_with(self.graph.value(definition.id))

    def _from(self, row: ListingRow | None, last: ListingRow | None = None) -> Iterator[ListingRow]:
        while row is not None:
            yield row
            row = None if row is last else row.following

    def _last_row(self, op: int) -> ListingRow:
        own = self._own[op]
        return (self._code.get(op) or own)[-1] if len(own) == 1 else own[-1]

    def _add(self, after: ListingRow, op: int, text: str, about: list[Json]) -> ListingRow:
        row = ListingRow(op, text, about, self._step)
        row.following, after.following = after.following, row
        return row

    def _print_after(self, row: ListingRow, root: Op) -> None:
        for op, depth, text in self.tables.printer.walk(root, sum(1 for _ in root.ancestors())):
            own = self._own.setdefault(op.id, [])
            row = self._add(row, op.id, _indent(depth) + text, [] if own else self.tables.describe(op))
            own.append(row)

    def _remove(self, op: int) -> None:
        """End the rows of an op and of all that is inside it."""
        if op in self._own:
            for row in list(self._from(self._own[op][0], self._last_row(op))):
                if not row.died:
                    row.died = self._step
                    self._own.pop(row.op, None)
                    self._code.pop(row.op, None)

    def _insert(self, op: Op) -> None:
        if op.erased or op.id in self._own or not self.tables.printer.lines(op):
            return
        parent, previous = op.block.parent, op.previous
        while previous is not None and previous.id not in self._own:
            previous = previous.previous
        if parent.id not in self._own:
            self._insert(parent)
        elif previous is not None or (op.block is parent.body and len(self._own[parent.id]) == 2):
            row = self._last_row(previous.id) if previous else self._own[parent.id][0]
            while row.following is not None and row.following.died:
                row = row.following
            self._print_after(row, op)
        else:
            self._replace(parent)

    def _replace(self, op: Op) -> None:
        last = self._last_row(op.id)
        self._remove(op.id)
        self._print_after(last, op)

    def _reprint(self, op: Op) -> None:
        if op.erased:
            return
        if op.id not in self._own:
            self._insert(op)
            return
        if not op.operands and not self.tables.printer.lines(op):
            self._remove(op.id)  # a terminator that has become implicit
            return
        own = self._own[op.id]
        lines = list(self.tables.printer.walk(op, sum(1 for _ in op.ancestors()), inside=False))
        if len(lines) != len(own):
            self._replace(op)
            return
        for at, (old, (_, depth, line)) in enumerate(zip(own, lines, strict=True)):
            text, about = _indent(depth) + line, [] if at else self.tables.describe(op)
            if (text, about) != (old.text, old.about):
                old.died = self._step
                own[at] = self._add(old, op.id, text, about)

    def _show_code(self, op: int) -> None:
        """The lowered code goes under the op, which stays so that it can still be selected."""
        for row in self._code.pop(op, ()):
            row.died = self._step
        if op not in self._own:
            return
        row = self._own[op][0]
        margin = row.text[: len(row.text) - len(row.text.lstrip())] + "    "
        for line in self.graph.lowered.get(op, "").splitlines():
            row = self._add(row, op, margin + line, CODE)
            self._code.setdefault(op, []).append(row)

    def _note_aliases(self) -> None:
        aliases = self.tables.printer.aliases
        if len(aliases) > len(self._aliases):
            new = list(aliases.items())[len(self._aliases) :]
            self._aliases += [ListingRow(0, f"{name} = {text}", [], self._step) for name, text in sorted(new)]


def is_alive(row: Json, step: int) -> bool:
    """Whether one of `rows` is there once this many steps have been taken."""
    _, _, born, died, *_ = row
    return born <= step and not 0 < died <= step


def _printed_with(value: Value) -> Iterable[Op]:
    """The ops whose text may show a value's type or name."""
    return () if value.erased else (value.defining_op or value.block.parent, *value.users)


def _indent(depth: int) -> str:
    return "  " * min(depth, DEEPEST_INDENT)
