"""`wb.reduce`: shrinks a module while a pass still fails on it, or still miscompiles it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.arguments import expect
from workbench.diagnose.bisection import Bisection
from workbench.diagnose.cuts import cuts_of
from workbench.diagnose.stops import LOWERING
from workbench.diagnose.symptoms import Symptom, symptom_of
from workbench.diagnose.trials import Rig
from workbench.dumps.history import History
from workbench.dumps.triton_passes import Wheel, installed, text_for
from workbench.errors import Error, Place
from workbench.files import write_file
from workbench.ir.module import Module
from workbench.ir.paths import without_paths
from workbench.passes.registry import TRITON, Pass, PassLike, find_pass
from workbench.runtime.descriptor import array_of

#: A cut may leave a loop that never ends. A candidate gets this long, and a multiple of what the first took.
_SPARE_SECONDS, _SLOWDOWN = 3, 3
_REPRODUCER = """
{{-#
  external_resources: {{
    mlir_reproducer: {{
      pipeline: "{}",
      disable_threading: true,
      verify_each: true
    }}
  }}
#-}}
"""


@dataclass(repr=False)
class Reduction:
    """`module` is what is left of `original`. It is `minimal` if no further cut keeps the symptom."""

    original: Module
    module: Module
    passes: list[Pass]
    symptom: Symptom
    rig: Rig | None
    #: The Triton whose passes they are, if they are.
    wheel: Wheel | None
    tried: int = 0
    minimal: bool = False

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the reproducer, which `str` also gives."""
        write_file(path, str(self), [self.original.path])

    def __str__(self) -> str:
        """IR with no locations, under comments that say how to run it and what goes wrong."""
        if self.wheel:
            pipeline = f"builtin.module({', '.join(self.symptom.pipeline)})"
            comments = [f"RUN: triton-opt %s --pass-pipeline='{pipeline}'", f"Triton {self.wheel.version}"]
            text = text_for(self.module.graph, self.wheel, locations=False)
            text += _REPRODUCER.format(pipeline) if self.symptom.is_crash else ""
        else:
            comments = [f"RUN: workbench opt %s {' '.join(f'-p {each.name}' for each in self.passes)}"]
            text = self.module.text(locations=False)
        comments += self._complaint()
        return "".join(f"// {without_paths(line)}\n" for line in comments) + f"\n{text}"

    def _complaint(self) -> Iterator[str]:
        if self.symptom.is_crash or not self.rig:
            yield from (f"error: {line}" for line in self.symptom.message.splitlines())
            return
        yield f"Run on workbench's CPU target, this is clean. After the pass, {self.symptom.message}."
        yield f"Launch it on the grid {self.rig.grid} with:"
        for name, argument in zip(self.rig.positions, self.rig.arguments, strict=True):
            yield f"  {name} = {_described(self.rig.initial.get(name, array_of(argument)))}"

    @property
    def summary(self) -> str:
        before, after = (len(each.graph.ops()) for each in (self.original, self.module))
        ending = "" if self.minimal else ", when time ran out"
        return f"Reduced from {before} ops to {after} in {self.tried} tries{ending}."

    def __repr__(self) -> str:
        return f"// {self.summary}\n{self}"


def _described(argument: Any) -> str:
    if not hasattr(argument, "shape") or not len(argument.shape):
        return str(argument)
    kind = f"{'x'.join(map(str, argument.shape))} of {argument.dtype}"
    if not isinstance(argument, np.ndarray) or not argument.size:
        return kind
    if (argument == argument.flat[0]).all():
        return f"{kind}, all {argument.flat[0]!s}"
    return f"{kind}: {', '.join(map(str, argument.flat[:16]))}{', ...' * (argument.size > 16)}"


def reduce(
    subject: Module | History | Bisection,
    *passes: PassLike,
    grid: Any = None,
    arguments: Sequence[Any] = (),
    seconds: float = 50,
    **options: Any,
) -> Reduction:
    """Shrink a module while `passes` fail on it in the same way.

    With a `grid` and `arguments`, shrink it while it is right on the CPU before them and wrong after them.
    A history that ends in a failure, or a bisection with a culprit, needs nothing more. After `seconds`, the
    smallest module so far is the result. `options` are those of a launch.
    """
    expect(subject, Module | History | Bisection, "a module, a history or a bisection to reduce")
    expect(seconds, int | float, "a number of seconds")
    expect(arguments, tuple | list, "the kernel's arguments, in a list")
    deadline = time.monotonic() + seconds
    if grid is None and (arguments or options):
        raise Error("a launch needs a grid too: give grid=")
    rig = None if grid is None else Rig(grid, arguments, options)
    if isinstance(subject, Bisection):
        module, own = _culprit_of(subject)
        rig = rig or Rig(subject.rig.grid, subject.rig.arguments, subject.rig.options)
    else:
        module, own = _failure_of(subject) if isinstance(subject, History) else (subject, [])
    chosen = [find_pass(each) for each in passes or own]
    if not chosen:
        raise Error(
            "name the pass that goes wrong, such as 'triton:tritongpu-pipeline'", Place(module.graph.file)
        )
    return _shrink(module, chosen, rig, deadline)


def _culprit_of(bisection: Bisection) -> tuple[Module, list[str]]:
    if bisection.culprit in (None, LOWERING):
        raise Error(f"there is no pass to reduce for. {bisection.verdict}")
    right, *suspects = bisection.span
    return right.module(), [_tritons(stop.name, stop.options) for stop in suspects]


def _failure_of(history: History) -> tuple[Module, list[str]]:
    failed = history.failed
    if failed is None:
        raise Error("no pass fails in this history: for a wrong result, reduce history.bisect(grid, ...)")
    if failed.pipeline:
        return failed.before, [TRITON + each for each in failed.pipeline]
    first = history.passes.index(failed)
    while first and history.passes[first - 1].is_phase:
        first -= 1
    return history.passes[first].before, [_tritons(failed.name, failed.options)]


def _tritons(name: str, options: str) -> str:
    """A logged pass was also told to dump its phases, which a reproducer has no use for."""
    return f"{TRITON}{name}{{{options.replace('dump-intermediate-steps=true', '')}}}"


def _shrink(original: Module, passes: list[Pass], rig: Rig | None, deadline: float) -> Reduction:
    module, passes = _first_to_go_wrong(Module(original.graph), passes, rig)
    wheel = installed() if all(each.name.startswith(TRITON) for each in passes) else None
    start = time.monotonic()
    symptom = symptom_of(module, passes, rig)
    if symptom is None:
        outcome = (
            "the kernel gives the same results" if rig else "for a wrong result, give a grid and arguments"
        )
        version = f" with Triton {wheel.version}" if wheel else ""
        raise Error(f"nothing goes wrong{version}: {outcome}", Place(original.graph.file))
    patience = _SPARE_SECONDS + int(_SLOWDOWN * (time.monotonic() - start))
    passes = [
        each.with_options(timeout=patience) if each.name.startswith(TRITON) else each for each in passes
    ]
    if rig:
        rig.timeout = patience
    result = Reduction(original, module, passes, symptom, rig, wheel)
    # A cut that was refused may work once others are made, but those never tried are the better bet.
    refused: dict[tuple[int, str], Module] = {}
    seen: set[str] = set()
    runs = not symptom.is_crash
    while cuts := [
        cut for cut in cuts_of(result.module.graph, runs) if refused.get(cut[:2]) is not result.module
    ]:
        for cut in [cut for cut in cuts if cut[:2] not in refused] or cuts:
            if time.monotonic() > deadline:
                return result
            candidate, refused[cut[:2]] = cut.made_in(result.module), result.module
            if candidate is None or (text := candidate.text(locations=False)) in seen:
                continue
            seen.add(text)
            result.tried += 1
            with suppress(Error):
                if (found := symptom_of(candidate, passes, rig)) and found.kind == symptom.kind:
                    result.module, result.symptom = candidate, found
    result.minimal = True
    return result


def _first_to_go_wrong(module: Module, passes: list[Pass], rig: Rig | None) -> tuple[Module, list[Pass]]:
    """Run the passes that do no harm, which leaves fewer to run on each candidate."""
    start = 0
    for end in range(1, len(passes)):
        try:
            if symptom_of(module, passes[start:end], rig):
                return module, passes[start:end]
        except Error:
            if rig is None:
                raise
            continue  # what they leave cannot run
        module, start = module.run(*passes[start:end]).module, end
    return module, passes[start:]
