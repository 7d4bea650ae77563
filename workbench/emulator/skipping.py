"""The kinds of check that a launch can go without."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.emulator.machine.state import Fault

#: Promises are what only the IR says: hints, assumptions, and that indices and steps are in range.
GLOBAL_RACES, PROMISES = "global-races", "promises"
#: The kind of check that finds each fault.
KIND_OF = {
    Fault.GLOBAL_RACE: GLOBAL_RACES,
    Fault.RACE: "shared-races",
    Fault.UNFENCED: "proxy-fences",
    Fault.STORE_IN_FLIGHT: "stores-in-flight",
    Fault.UNDEFINED: "undefined-values",
}
KINDS = (*KIND_OF.values(), PROMISES)


def mask_of(kinds: Sequence[str]) -> int:
    """For the machine's `skipped`."""
    return sum(1 << fault for fault, kind in KIND_OF.items() if kind in kinds) if kinds else 0
