"""Finds the pass after which a kernel stays wrong, by running snapshots of its history against the first."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.diagnose.emulation import emulate
from workbench.diagnose.rounding import Difference, Reference
from workbench.diagnose.stops import LOWERING, Stop, stops_of
from workbench.diagnose.stores import located
from workbench.diagnose.trials import Rig, Trial, is_global_race, without_numbers
from workbench.display import Shown
from workbench.dumps.history import History
from workbench.errors import Error, Place
from workbench.ir.module import Module
from workbench.ir.ops import row_of
from workbench.passes.lowering.entry import entry_point, signature_of

if TYPE_CHECKING:
    import pandas


class Outcome(NamedTuple):
    """What a snapshot did. `kind` is "right", "differs", "faults", "races" or "cannot run".

    One that "races" does so in global memory, and is right once its accesses are in order.
    """

    stop: Stop
    kind: str
    error: Error | None = None
    difference: Difference | None = None
    #: Where the store of the wrong element stands in the snapshot.
    store: Place | None = None

    @property
    def is_wrong(self) -> bool:
        return self.kind in ("differs", "faults")

    @property
    def detail(self) -> str:
        return self.error.cause if self.error else str(self.difference or "")

    @property
    def source(self) -> Place | None:
        """The line of Python at which it went wrong."""
        if self.error:
            return next((note.place for note in self.error.notes if "kernel's source" in note.text), None)
        return self.difference.source if self.difference else None

    @property
    def symptom(self) -> tuple[object, ...]:
        """What stays the same from pass to pass while one fault lasts."""
        if self.difference:
            return self.kind, self.difference.argument, self.difference.element
        return self.kind, without_numbers(self.detail)


class Bisection(Shown):
    """`culprit` is the name of the pass after which the kernel stays wrong, "lowering", or None.

    If snapshots before it cannot run, `suspects` has each pass that may be to blame instead.
    """

    def __init__(
        self,
        history: History,
        rig: Rig,
        outcomes: Iterable[Outcome],
        span: Sequence[Stop] = (),
        evidence: Outcome | None = None,
        doubt: str = "",
    ) -> None:
        self.history, self.rig = history, rig
        #: Of each snapshot that was tried, in the order of the passes.
        self.outcomes = list(outcomes)
        #: From the last snapshot that is right to the first that is wrong.
        self.span = list(span)
        #: The outcome that the verdict rests on.
        self.evidence, self._doubt = evidence, doubt
        self.suspects = [stop.name for stop in self.span[1:]]
        self.culprit = self.suspects[-1] if self.suspects else None
        self.difference = evidence.difference if evidence else None
        self.fault = evidence.error if evidence else None

    @property
    def verdict(self) -> str:
        return (self._accusation() if self.culprit else self._acquittal()) + self._doubt

    def _accusation(self) -> str:
        *others, last = ("Triton's lowering" if name == LOWERING else f"`{name}`" for name in self.suspects)
        if others:
            reason = "The snapshots between them cannot run."
            return f"One of {', '.join(others)} and {last} breaks {self.history.name}. {reason}"
        remark = ": its last TTGIR is right, and its PTX is not" if self.culprit == LOWERING else ""
        return f"{last} breaks {self.history.name}{remark}."

    def _acquittal(self) -> str:
        name = self.history.name
        if self.fault:
            is_race = "in a race" in self.fault.cause
            return f"No pass is to blame: {name} itself has a {'race' if is_race else 'fault'}."
        ran = [outcome for outcome in self.outcomes if outcome.kind != "cannot run"]
        first = next(outcome.stop for outcome in ran if not outcome.is_wrong)
        start = f"what it gives after `{first.name}`" if first.number else "what its first snapshot gives"
        end = "PTX" if ran[-1].stop.name == LOWERING else f"IR after `{ran[-1].stop.name}`"
        unchecked = "" if ran[-1].stop.name == LOWERING else " Its lowering was not checked."
        return f"No pass breaks {name}: its {end} gives {start}.{unchecked}"

    def table(self) -> pandas.DataFrame:
        """A row for each snapshot that was tried."""
        import pandas

        rows = [(each.stop.number, each.stop.name, each.kind, each.detail) for each in self.outcomes]
        return pandas.DataFrame(rows, columns=["pass number", "after", "outcome", "detail"])

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write one page that opens the history at the culprit, with no Python."""
        from workbench.widgets.report import save_html

        save_html(self, path)

    def __repr__(self) -> str:
        lines = [self.verdict.replace("`", "'")]
        if self.fault:
            lines.append(str(self.fault))
        elif self.difference:
            lines.append(": ".join(map(str, filter(None, [self.difference.source, self.difference]))))
        width = max(len(outcome.stop.name) for outcome in self.outcomes)
        lines += [f"{each.stop.number:5}  {each.stop.name:{width}}  {each.kind}" for each in self.outcomes]
        return "\n".join(lines)


def bisect(
    history: History, grid: Any, *arguments: Any, timeout: float | None = None, **options: Any
) -> Bisection:
    """See `History.bisect`."""
    if len(history.kernels) > 1:
        raise Error(f"this history has {len(history.kernels)} compilations: bisect one of its .kernels")
    return _Search(history, Rig(grid, _as_the_ir_takes(history, arguments), options, timeout)).run()


def _as_the_ir_takes(history: History, arguments: Sequence[Any]) -> Sequence[Any]:
    """A capture's examples serve again, though Triton spreads tuples and makes constants of 1 and None."""
    if history.compiled_in and not any(isinstance(each, tuple) for each in arguments):
        graph = history.start.graph
        parameters = signature_of(graph, entry_point(graph)).parameters
        if len(arguments) == sum(each.kind != "derived" for each in parameters):
            return arguments
    return list(_spread(history, arguments, ()))


def _spread(history: History, arguments: Sequence[Any], outer: tuple[int, ...]) -> Iterator[Any]:
    for at, argument in enumerate(arguments):
        if (path := (*outer, at)) not in history.compiled_in:
            yield from _spread(history, argument, path) if isinstance(argument, tuple) else [argument]
        elif hasattr(argument, "__dlpack__") or argument != history.compiled_in[path]:
            cause = f"was compiled for argument {path[0] + 1} being {history.compiled_in[path]!r}"
            raise Error(f"{history.name} {cause}: capture it again")


class _Search:
    """Stops are known by their positions in `stops`. Each is run at most once."""

    def __init__(self, history: History, rig: Rig) -> None:
        self.history, self.rig = history, rig
        self.stops = list(stops_of(history))
        self.in_ir = [at for at, stop in enumerate(self.stops) if stop.name != LOWERING]
        self.trials: dict[int, Trial] = {}
        self.reference: Reference | None = None

    def run(self) -> Bisection:
        first = self.first_that_runs(self.in_ir)
        if first is None:
            raise self.trial(0).refusal or Error("no snapshot can run")
        if self.trial(first).fault:
            if self.trial(self.last_in_ir()).fault:
                return self.conclude(first)
            first = next(at for at in self.in_ir if not (self.trial(at).refusal or self.trial(at).fault))
        self.reference = Reference(self.rig, self.trial(first), self.stops[first].module())

        last = self.first_that_runs(reversed(range(len(self.stops)))) or first
        if last not in self.in_ir and (fault := self.trial(last).fault) and is_global_race(fault):
            # PTX cannot be given barriers, so it has nothing to add about IR that races already.
            last = next((at for at in (self.last_in_ir(), first) if self.trial(at).race), last)
        if self.outcome(last).is_wrong:
            return self.conclude(*reversed(self.start_of_wrong(first, last)))
        if not self.trial(last).race:
            return self.conclude()
        if not self.trial(first).race:
            before, after = self.start_of_symptom(first, last)
            if self.moves_barriers(before, after):
                return self.conclude(after, before)
        return self.conclude(last)

    def start_of_wrong(self, right: int, wrong: int) -> tuple[int, int]:
        """Go back one symptom at a time: plain halving could land on a race that a later pass mends."""
        while True:
            before, wrong = self.start_of_symptom(right, wrong)
            if not self.outcome(before).is_wrong:
                return before, wrong
            wrong = before

    def start_of_symptom(self, low: int, high: int) -> tuple[int, int]:
        """The first stop that behaves as `high` does, and the last one before it that runs."""
        symptom = self.outcome(high).symptom
        while between := [at for at in range(low + 1, high) if not self.trials.get(at, Trial()).refusal]:
            known = [at for at in between if at in self.trials]
            # The last step is by far the likeliest to be what breaks only the PTX.
            middle = max(known or [between[len(between) // 2 if high in self.in_ir else -1]])
            if not self.trial(middle).refusal:
                low, high = (low, middle) if self.outcome(middle).symptom == symptom else (middle, high)
        return low, high

    def moves_barriers(self, before: int, after: int) -> bool:
        """Layouts decide whether a race shows, but only this can make one out of a kernel that has none."""

        def order(at: int) -> list[bool]:
            rows = map(row_of, self.stops[at].snapshot.graph.ops())
            return [row.barrier for row in rows if row.barrier or row.reads_global or row.writes_global]

        return any(order(before)) and order(before) != order(after)

    def first_that_runs(self, positions: Iterable[int]) -> int | None:
        return next((at for at in positions if not self.trial(at).refusal), None)

    def last_in_ir(self) -> int:
        return self.first_that_runs(reversed(self.in_ir)) or 0

    def trial(self, at: int) -> Trial:
        if at not in self.trials:
            try:
                version = self.stops[at].module() if at in self.in_ir else emulate(self.history)
            except Error as error:
                self.trials[at] = Trial(refusal=error)
            else:
                self.trials[at] = (
                    self.rig.run(version) if isinstance(version, Module) else self.rig.launch(version)
                )
        return self.trials[at]

    def outcome(self, at: int) -> Outcome:
        stop, trial = self.stops[at], self.trial(at)
        if trial.refusal or trial.fault:
            return Outcome(stop, "faults" if trial.fault else "cannot run", trial.refusal or trial.fault)
        if self.reference and (difference := self.reference.difference(trial)):
            return Outcome(stop, "differs", difference=difference)
        return Outcome(stop, "races" if trial.race else "right", trial.race)

    def conclude(self, wrong: int | None = None, right: int | None = None) -> Bisection:
        """With no snapshot that is `right`, what is `wrong` is the kernel's own doing."""
        outcomes = {at: self.outcome(at) for at in sorted(self.trials)}
        if wrong is None:
            return Bisection(self.history, self.rig, outcomes.values())
        doubt = ""
        if self.reference and (difference := outcomes[wrong].difference):
            if op := self.reference.unordered:
                doubt = (
                    f" But `{op.name}` may give its results in any order, and the kernel may depend on that."
                )
            module = self.stops[wrong].module() if wrong in self.in_ir else None
            source, store = located(difference, self.reference, module, self.trial(wrong))
            outcomes[wrong] = outcomes[wrong]._replace(
                difference=difference._replace(source=source), store=store
            )
        span = [] if right is None else self.stops[right : wrong + 1]
        return Bisection(self.history, self.rig, outcomes.values(), span, outcomes[wrong], doubt)
