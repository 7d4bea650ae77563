"""Turns a function that waits into one that returns at each wait, and goes on from there when called again.

A value that is needed after a wait is kept in the thread's frame. LLVM's own coroutines would do the same,
but they copy the code three times, and find the place to go on from by trying each in turn.
"""

from __future__ import annotations

from collections.abc import Sequence

from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Block, Function, Jump, Reg

_POINTER = "!llvm.ptr"
_POINTER_BYTES, _MOST_VECTOR_BYTES = 8, 16


def add_dispatch(b: Builder, place: Reg, blocks: Sequence[Block], first: int = 0) -> None:
    """End the block in hand by halving `blocks` until number `place` is left."""
    if len(blocks) == 1:
        b.jump(blocks[0])
        return
    middle = len(blocks) // 2
    halves = (blocks[:middle], first), (blocks[middle:], first + middle)
    arms = [half[0] if len(half) == 1 else b.new_block() for half, _ in halves]
    Builder.branch(b, b.compare("ult", place, first + middle), Jump(arms[0]), Jump(arms[1]))
    for arm, (half, start) in zip(arms, halves, strict=True):
        if len(half) > 1:
            with b.inside(arm):
                add_dispatch(b, place, half, start)


class Frame:
    """Moves to memory at `start` the values that `blocks` need across a wait. They take `size` bytes."""

    def __init__(self, function: Function, blocks: Sequence[Block], start: Reg) -> None:
        self.size = 0
        self._function, self._start = function, start
        self._live, self._head = function.live_values(), _heads(blocks)
        self._home = {reg: self._head[block] for block in blocks for reg in (*block.params, *block.code)}
        self._offsets: dict[Reg, int] = {}
        for param in (param for block in blocks for param in block.params):
            param.args = []
        for block in blocks:
            self._load_in(block)
        for block in blocks:
            self._store_in(block)

    def _load_in(self, block: Block) -> None:
        code: list[Reg] = []
        loaded: dict[Reg, Reg] = {}
        head = self._head[block]

        def at_hand(reg: Reg) -> Reg:
            if self._home.get(reg, head) is head:
                return reg
            if reg not in loaded:
                loaded[reg] = Reg(
                    f"llvm.load %s : {_POINTER} -> {reg.type}", reg.type, [self._slot(reg, code)], 0, reg.op
                )
                code.append(loaded[reg])
            return loaded[reg]

        for reg in filter(self._live.__contains__, block.code):
            reg.args = [*map(at_hand, reg.args)]
            code.append(reg)
        assert block.end
        block.end.args = [*map(at_hand, block.end.args)]
        jumps = []
        for to, values in block.jumps:
            pairs = zip(to.params, values, strict=True)
            jumps.append(
                Jump(to, [at_hand(value) if param in self._live else value for param, value in pairs])
            )
            for param, value in zip(to.params, jumps[-1].values, strict=True):
                param.args = [*param.args, value]
        block.code, block.jumps = code, jumps

    def _store_in(self, block: Block) -> None:
        code: list[Reg] = []
        for position, reg in enumerate((*block.params, *block.code)):
            if position >= len(block.params):
                code.append(reg)
            if reg in self._offsets:
                store = Reg(
                    f"llvm.store %s, %s : {reg.type}, {_POINTER}", "", [reg, self._slot(reg, code)], 0, reg.op
                )
                code.append(store)
                self._function.effects.append(store)
        block.code = code

    def _slot(self, reg: Reg, code: list[Reg]) -> Reg:
        if reg not in self._offsets:
            usual = _POINTER_BYTES if reg.type == _POINTER else _MOST_VECTOR_BYTES
            size = -(-WIDTHS[reg.type] // 8) if reg.type in WIDTHS else usual
            self._offsets[reg] = self.size + -self.size % size
            self.size = self._offsets[reg] + size
        template = f"llvm.getelementptr %s[{self._offsets[reg]}] : ({_POINTER}) -> {_POINTER}, i8"
        code.append(Reg(template, _POINTER, [self._start], 0, reg.op))
        return code[-1]


def _heads(blocks: Sequence[Block]) -> dict[Block, Block]:
    """For each block, the earliest one from which it is always reached with no wait in between.

    A block that follows a wait has no jump to it, and a loop's first block has one from further down.
    """
    before: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for jump in block.jumps:
            before[jump.block].append(block)
    heads: dict[Block, Block] = {}
    for block in blocks:
        found = {heads.get(each, block) for each in before[block]}
        heads[block] = found.pop() if len(found) == 1 else block
    return heads
