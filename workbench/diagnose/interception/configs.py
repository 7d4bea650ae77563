"""Checks every config of an `autotune` from the same arguments, and compares what each leaves in them."""

from __future__ import annotations

from collections.abc import Iterable

import ml_dtypes
import numpy as np

from workbench.diagnose.checks import CONFIGS
from workbench.diagnose.interception.session import Session
from workbench.diagnose.launch import Launch
from workbench.diagnose.memory import Arguments, may_hold_pointers
from workbench.errors import Error, Note

#: Tiles of another size reorder sums, and round partial results elsewhere, often to f16.
_LEAST_TOLERANCE, _ROUNDINGS = 2**-8, 2


def check_configs(session: Session, launches: Iterable[tuple[str, Launch]]) -> None:
    """Each fault or disagreement joins the session's launches. The first is raised, and names the others."""
    reference: tuple[str, Arguments] | None = None
    failed: list[tuple[str, Error]] = []
    for config, launch in launches:
        try:
            outputs = launch.run()
            reference = reference or (config, outputs)
            if CONFIGS not in launch.skip and (difference := _difference(launch, outputs, reference[1])):
                notes = [Note(f"the first config is {reference[0]}")]
                raise launch.blamed_for(
                    Error(f"configs of {launch.name} disagree: {difference}", launch.place, notes)
                )
        except Error as error:
            error.notes.append(Note(f"with the config {config}"))
            failed.append((config, session.failed(launch, error)))
    if failed:
        (_, first), *others = failed
        first.notes += [Note(f"the config {config} fails too: {error.cause}") for config, error in others]
        raise first


def _difference(launch: Launch, outputs: Arguments, reference: Arguments) -> str | None:
    expected = dict(reference.arrays())
    for name, array in outputs.arrays():
        # A table of pointers leads to other copies in each run.
        if name not in expected or (launch.compilation.follows_pointers and may_hold_pointers(array)):
            continue
        if array.shape == expected[name].shape and (wrong := _differs(array, expected[name])).any():
            at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            values = f"{name}{list(at)} is {array[at]}, and {expected[name][at]} with the first config"
            return f"{values} ({wrong.sum():,} of {wrong.size:,} elements differ)"
    return None


def _differs(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if "float" not in ours.dtype.name:
        return np.asarray(ours != theirs)
    tolerance = max(_ROUNDINGS * float(ml_dtypes.finfo(ours.dtype).eps), _LEAST_TOLERANCE)
    with np.errstate(all="ignore"):
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        # A sum that cancels keeps the error of its terms, which are about as large as the other results.
        sizes = np.abs(theirs[np.isfinite(theirs)])
        typical = np.median(sizes) if sizes.size else 0
        return ~np.isclose(ours, theirs, tolerance, tolerance * typical, equal_nan=True)
