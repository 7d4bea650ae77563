"""The coroutine into which a module is lowered. Its sites are ops, and it runs the PTX that rules emit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from workbench.emulator.coroutine import Coroutine
from workbench.emulator.machine.barriers import FIRST_MEETING
from workbench.emulator.machine.state import Wait
from workbench.emulator.plan import Site
from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import MemDescType
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Jump, Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.memory.allocation import OFFSET, allocations_behind

#: Where an instruction's operand has another name in the ops that are lowered to it.
_OPERANDS = {"box": ("result", "src"), "tensor": ("src", "dst")}


class LoweredThread(Coroutine):
    cx: Lowering

    @cached_property
    def _sites(self) -> dict[tuple[Op, str], int]:
        return {}

    @cached_property
    def _buffers(self) -> dict[Op, int]:
        return {}

    @cached_property
    def _allocations(self) -> dict[Value, list[Op]]:
        return {
            value: ops for each in self.cx.graph.functions for value, ops in allocations_behind(each).items()
        }

    def locate(self, operand: str) -> int:
        op = self.cx.op
        if (op, operand) not in self._sites:
            # The code round the kernel's body belongs to no op, so it goes by the kernel.
            named = op if op.parent else self.cx.kernel
            site = Site(named.name, named.place, named.source, self._buffer(op, operand))
            self._sites[op, operand] = self.plan.add_site(site)
        return self._sites[op, operand]

    def _buffer(self, op: Op, operand: str) -> int:
        """A buffer is an allocation, or an op's own scratch."""
        groups = row_of(op).group_operands(op.operands, op.attrs) if operand else None
        named = [
            value for name in _OPERANDS.get(operand, [operand]) for value in (groups or {}).get(name, ())
        ]
        views = [value for value in named or op.operands if isinstance(value.type, MemDescType)]
        owners = (
            [op] if OFFSET in op.attrs else self._allocations.get(views[0], []) if len(views) == 1 else []
        )
        return self._buffers.setdefault(owners[0], len(self._buffers) + 1) if len(owners) == 1 else 0

    @property
    def is_uniform(self) -> bool:
        """Whether all threads take the same way through the op in hand."""
        ops = (each for op in (self.cx.op, *self.cx.calls) for each in (op, *op.ancestors()))
        return not any(row_of(op).combiner for op in ops)

    def branch(self, condition: Reg, if_true: Jump, if_false: Jump) -> None:
        if self.plan.is_careful and not row_of(self.cx.op).pure and self.is_uniform:
            self.check_branch(condition)
        super().branch(condition, if_true, if_false)

    def meet_partition(self) -> None:
        """Wait for the warps that run this op, without ordering their accesses."""
        named, warps = self.cx.target.named_barrier, self.cx.num_warps
        if warps == 1:
            self.wait(Wait.WARP)
        else:
            self.meet(Wait.MEETING, FIRST_MEETING + (named.number if named else 0), warps)

    def asm(
        self,
        text: str,
        constraints: str,
        args: Sequence[Reg] = (),
        results: Sequence[str] = (),
        *,
        pure: bool = False,
    ) -> list[Reg]:
        from workbench.emulator.ptx.inline import run_inline

        return run_inline(self.context, text, constraints, args, results)


def lowered_thread(b: Builder) -> LoweredThread:
    assert isinstance(b, LoweredThread)
    return b
