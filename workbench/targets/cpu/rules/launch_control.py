"""Cluster launch control. A program may ask to take over one that has not started, and is always refused."""

from __future__ import annotations

from workbench.emulator.coroutine import coroutine
from workbench.emulator.machine import mbarriers
from workbench.emulator.machine.state import Engine
from workbench.ir.graph import Op
from workbench.passes.lowering.context import Lowering
from workbench.passes.plans.registers import register_type
from workbench.targets.cpu.rules.mbarriers import address_of
from workbench.targets.cpu.rules.table import lowers

_ANSWER_BYTES = 16


@lowers("ttng.clc_try_cancel")
def try_cancel(cx: Lowering, op: Op) -> None:
    """The answer is always no, so only its bytes have to reach the mbarrier."""
    b, mbarrier = coroutine(cx.b), address_of(cx, op.operand("mbarrier"))
    with b.first_thread():
        b.ask(mbarriers.arrive, b.thread, mbarrier, b.site, 0, -_ANSWER_BYTES, Engine.THREADS)


@lowers("ttng.clc_load_result")
def load_answer(cx: Lowering, op: Op) -> None:
    """The answer is always no, so it needs no register."""
    cx[op.result] = []


@lowers("ttng.clc_is_canceled", "ttng.clc_get_program_id")
def read_answer(cx: Lowering, op: Op) -> None:
    """No program was cancelled."""
    cx[op.result] = [cx.b.const(0, register_type(op.result.type))]
