"""The options that `workbench run` and the plug-in for pytest share."""

from __future__ import annotations

from collections.abc import Iterable

from workbench.errors import Error

CONFIGS_HELP = "under autotune, run the first config that fits, or check all against it"
SKIP_HELP = "switch off one kind of check for one kernel, such as scatter:global-races"


def skips(texts: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in texts:
        kernel, _, kind = text.rpartition(":")
        if not kernel:
            raise Error(f"expected a kernel and a check to skip, such as scatter:global-races, not {text!r}")
        found.setdefault(kernel, []).append(kind)
    return found
