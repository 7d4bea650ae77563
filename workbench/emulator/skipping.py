"""The kinds of check that a launch can go without."""

from __future__ import annotations

from workbench.emulator.machine.state import Fault

GLOBAL_RACES = "global-races"
#: The kind of check that finds each fault. No launch can go on after any other.
KIND_OF = {
    Fault.GLOBAL_RACE: GLOBAL_RACES,
    Fault.RACE: "shared-races",
    Fault.UNFENCED: "proxy-fences",
    Fault.STORE_IN_FLIGHT: "stores-in-flight",
    Fault.UNDEFINED: "undefined-values",
}
KINDS = tuple(KIND_OF.values())
