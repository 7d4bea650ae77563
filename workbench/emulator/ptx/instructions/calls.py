"""`trap`, and the two functions of the CUDA runtime that kernels call."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from workbench.emulator.core import VARIABLES_TAG
from workbench.emulator.machine.state import LOCAL_TAG, TAG_SHIFT, UNTAGGED, Fault, Thread, fail
from workbench.emulator.native import as_array
from workbench.emulator.plan import Plan, append, round_up
from workbench.emulator.printing import printf
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import Effect, means
from workbench.emulator.ptx.syntax import Operand


def _text_at(thread: Thread, plan: Plan, address: int) -> str:
    """Only a module's own variables can hold one."""
    start = (address - thread.machine.regions[VARIABLES_TAG].start) & UNTAGGED
    return plan.variables[start:].partition(b"\0")[0].decode(errors="replace")


@dataclass
class _Printed:
    plan: Plan

    def __call__(self, thread: Thread, data: int) -> str:
        format_, address = map(int, as_array(data, 2, np.uint64))
        machine, offset = thread.machine, address ^ LOCAL_TAG << TAG_SHIFT
        own = as_array(
            machine.locals + thread.number * machine.local_bytes, machine.local_bytes, np.uint8
        ).tobytes()

        def take(size: int) -> int:
            nonlocal offset
            offset = round_up(offset, size) + size
            return int.from_bytes(own[offset - size : offset], "little")

        return printf(_text_at(thread, self.plan, format_), take, lambda at: _text_at(thread, self.plan, at))


@dataclass
class _Failed:
    plan: Plan
    site: int

    def __call__(self, thread: Thread, data: int) -> None:
        text = _text_at(thread, self.plan, int(as_array(data, 1, np.uint64)[0]))
        message = f"fails: {text}".replace("{", "{{").replace("}", "}}")
        fail(thread, Fault.STATED, self.site, 0, 0, 0, append(self.plan.messages, message))


@means("call.vprintf", "", "", Effect.SIGNAL)
def print_line(x: Execution, d: Operand, format_: Operand, arguments: Operand) -> None:
    b = x.thread
    b.serve(_Printed(b.plan), b.in_workspace([x.read(format_, 64), x.read(arguments, 64)]))
    x.write(d, b.i32(0))


@means("call.assertfail", "", "", Effect.SIGNAL, results=0)
def fail_assertion(x: Execution, message: Operand, *where: Operand) -> None:
    b = x.thread
    b.serve(_Failed(b.plan, b.site), b.in_workspace([x.read(message, 64)]))


@means("trap", "", "", Effect.SIGNAL, results=0)
def trap(x: Execution) -> None:
    x.thread.complain("stops the kernel")
