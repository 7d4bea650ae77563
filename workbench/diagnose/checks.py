"""The kinds of check that can be switched off for a kernel."""

from __future__ import annotations

from collections.abc import Iterable

from workbench.emulator import skipping
from workbench.errors import Error

#: That a kernel keeps to each view that it is given, and that the configs of an `autotune` agree.
VIEWS, CONFIGS = "views", "configs"
KINDS = (*skipping.KINDS, VIEWS, CONFIGS)


def known(kinds: Iterable[object]) -> tuple[str, ...]:
    found = tuple(map(str, kinds))
    for kind in found:
        if kind not in KINDS:
            raise Error(f"there is no check {kind!r:.40} to skip: the kinds are {', '.join(KINDS)}")
    return found


def for_the_emulator(kinds: Iterable[str]) -> list[str]:
    return [kind for kind in kinds if kind in skipping.KINDS]
