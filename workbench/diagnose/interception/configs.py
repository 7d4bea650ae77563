"""Checks every config of an `autotune` from the same arguments, and compares what each leaves in them."""

from __future__ import annotations

from collections.abc import Iterable

from workbench.diagnose.checks import CONFIGS
from workbench.diagnose.interception.session import Session
from workbench.diagnose.launch import Launch
from workbench.diagnose.rounding import Reference
from workbench.diagnose.trials import Rig, Trial
from workbench.errors import Error, Note


def check_configs(session: Session, launches: Iterable[tuple[str, Launch]]) -> None:
    """Each fault or disagreement joins the session's launches. The first is raised, and names the others."""
    first: tuple[str, Reference] | None = None
    failed: list[tuple[str, Error]] = []
    for config, launch in launches:
        try:
            trial = Trial(launch.kept.data_in(launch.run()), kernel=launch.kernel)
            if first is None:
                first = config, _reference(launch, trial)
            elif CONFIGS not in launch.skip and (difference := first[1].difference(trial)):
                notes = [Note(f"the value expected is that of the config {first[0]}")]
                error = Error(f"configs of {launch.name} disagree: {difference}", launch.place, notes)
                error.check = CONFIGS
                raise launch.blamed_for(error)
        except Error as error:
            error.notes.append(Note(f"with the config {config}"))
            failed.append((config, session.failed(launch, error)))
    if failed:
        (_, raised), *others = failed
        raised.notes += [Note(f"the config {config} fails too: {error.cause}") for config, error in others]
        raise raised


def _reference(launch: Launch, trial: Trial) -> Reference:
    """Other tiles sum in another order, which is allowed for as in a bisection."""
    arguments = launch.arguments
    rig = Rig(launch.grid, arguments, {"reachable": arguments.reachable})
    rig.arrays, rig.initial = launch.kept.data_in(arguments), launch.kept.data_in(launch.arguments)
    return Reference(rig, trial, launch.compilation.without_passes().stages["ttgir"])
