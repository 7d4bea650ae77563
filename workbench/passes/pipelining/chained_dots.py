"""Finds two dots of which the first feeds the second, as in attention, and weighs their registers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

from workbench.ir.graph import Op, Value
from workbench.ir.ops import is_pure, row_of
from workbench.ir.types import MemDescType, ShapedType, TensorType, Type, bit_width, tensor
from workbench.layouts import DotOperand, NvidiaMma
from workbench.passes.inserting import Site
from workbench.passes.pipelining.async_dots import WGMMA, buffers_of
from workbench.passes.pipelining.lookahead import Slice
from workbench.passes.plans.registers import thread_layout_of
from workbench.passes.step import Step
from workbench.walks import reachable

#: What a softmax and the loop's scalars take beside the tensors of the dots.
_OTHER_REGISTERS = 40
#: What dropout's random numbers take. Their generator, Philox, is known by the high half of its products.
_RANDOM_REGISTERS = 32


class Chain(NamedTuple):
    first: Op
    second: Op

    @property
    def sums(self) -> Value:
        """What the loop carries for the second dot."""
        return self.second.block.arguments[1 + self.second.result.uses[0].position]

    @property
    def gathering(self) -> list[Op]:
        """The ops that depend on those sums, up to that dot."""

        def users(op: Op) -> list[Op]:
            return [] if op is self.second else [user for each in op.results for user in each.users]

        return list(reachable(self.sums.users, users))

    @property
    def depth(self) -> int:
        return cast(ShapedType, self.first.operands[0].type).shape[1]

    @property
    def registers(self) -> int:
        """Those of a thread, while both dots run."""
        loads = [op for op in self.first.block.ops if row_of(op).load and _is_for_threads(op)]
        held = [*(dot.operands[0] for dot in self), *(op.result for op in (*self, *loads))]
        draws = any(op.name == "tt.mulhiui" and _registers(op.result.type) for op in self.first.block.ops)
        return _OTHER_REGISTERS + _RANDOM_REGISTERS * draws + sum(_registers(value.type) for value in held)


def _is_for_threads(load: Op) -> bool:
    return any(user.name != "ttg.local_alloc" for user in load.result.users)


def _registers(type_: Type) -> int:
    is_held = isinstance(type_, TensorType)
    return len(thread_layout_of(type_).distinct) * bit_width(type_) // 32 if is_held else 0


def chain_in(loop: Op) -> Chain | None:
    """Its only two dots, if the first gives the second its left operand, and the second only gathers sums."""
    dots = [op for op in loop.walk() if row_of(op).dot]
    if len(dots) != 2 or any(
        dot.name != WGMMA or dot.block is not loop.body or dot.attr("isAsync") for dot in dots
    ):
        return None
    first, second = chain = Chain(*dots)
    if len(buffers_of(second)) == 2 or [use.op for use in second.result.uses] != [loop.body.terminator]:
        return None
    feeding, gathering = Slice.behind(loop, second.operands[:1]).ops, chain.gathering
    is_plain = all(op is second or (row_of(op).elementwise and is_pure(op)) for op in gathering)
    return chain if first in feeding and second not in feeding and second in gathering and is_plain else None


def hold_left_operand(chain: Chain, registers: int) -> Iterator[Step]:
    """Attention's queries are the same in every iteration, so they need not be read in each."""
    dot, loop = chain.first, chain.first.block.parent
    left, layout = dot.operands[0], getattr(dot.result.type, "encoding", None)
    if not isinstance(left.type, MemDescType) or left.type.mutable or loop.contains(left):
        return
    if bit_width(left.type) != 16 or not isinstance(layout, NvidiaMma) or layout.warps_per_cta[1] > 1:
        return
    type_ = tensor(left.type.shape, left.type.element, DotOperand(0, layout, 2))
    if chain.registers + _registers(type_) <= registers:
        dot.set_operand(0, Site(loop).value(left.name, "ttg.local_load", [left], type_))
        why = "It never changes and there is room, so the tensor cores need not fetch it from shared memory."
        yield Step("hold", why, [dot], dot.operands[:1], f"in {_registers(type_)} registers")
