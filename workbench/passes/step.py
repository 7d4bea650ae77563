"""One decision of a pass, as plain data that outlives the ops that it describes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from workbench.arguments import as_list
from workbench.errors import Error, Place
from workbench.ir.edits import Edit
from workbench.ir.graph import Op, Value


class Ref(NamedTuple):
    """An op or a value: its id, its name, and its place in the IR that was loaded."""

    id: int
    name: str
    place: Place | None

    @staticmethod
    def to(handle: Op | Value) -> Ref:
        # Most of a step's cost is here, so this goes round the named tuple's own constructor.
        if isinstance(handle, Op):
            return tuple.__new__(Ref, (handle._id, handle._name, handle._place))
        if isinstance(handle, Value):
            return tuple.__new__(Ref, (handle._id, "%" + handle._name, handle.place))
        raise Error(f"a step is about ops and values, not {handle!r}")

    def __str__(self) -> str:
        return self.name


class Step:
    """What a pass yields: `Step("round-trip", "The value already had this layout.", ops=[op])`.

    `rule` names the kind of decision, `why` gives its reason in a sentence, and `decision` its outcome in a
    few words. Further keywords are `facts`: plain data for the table and the views. The driver fills in
    `pass_name`, `pass_line` (the `yield`) and `edits` (all that changed since the step before).
    """

    __slots__ = ("decision", "edits", "facts", "ops", "pass_line", "pass_name", "rule", "values", "why")

    def __init__(
        self,
        rule: str,
        why: str,
        ops: Iterable[Op] = (),
        values: Iterable[Value] = (),
        decision: str = "",
        **facts: Any,
    ) -> None:
        if not (isinstance(rule, str) and isinstance(why, str)):
            raise Error('a step starts with two texts, its rule and its reason: Step("keep", "Why.", [op])')
        self.rule = rule
        self.why = why
        self.ops = tuple(map(Ref.to, ops if type(ops) in (tuple, list) else as_list(ops)))
        self.values = tuple(map(Ref.to, values if type(values) in (tuple, list) else as_list(values)))
        self.decision = decision
        self.facts = facts
        self.pass_name = ""
        self.pass_line: Place | None = None
        self.edits: tuple[Edit, ...] = ()

    @property
    def place(self) -> Place | None:
        """Where the first op or value concerned stands in the IR."""
        return next((ref.place for ref in (*self.ops, *self.values) if ref.place), None)

    def __repr__(self) -> str:
        subject = ", ".join(map(str, self.values or self.ops))
        outcome = f" -> {self.decision}" if self.decision else ""
        return f"[{self.rule}] {subject}{outcome}: {self.why}"
