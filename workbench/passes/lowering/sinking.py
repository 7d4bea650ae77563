"""Moves index arithmetic down to where it is needed, for a code generator that does not do so itself.

A thread has an index, a mask and an address for each of its elements, and all follow from a few registers.
The builder emits them as early as it can. Those for a matmul's last store would then take up registers all
through its loop, beside the accumulator, and be spilled.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

from workbench.passes.lowering.code import WIDTHS, Block, Function, Reg
from workbench.walks import Dominators, reachable

_ARITHMETIC = "add sub mul and or xor shl lshr ashr sext zext trunc icmp select getelementptr"
_CHEAP = tuple(f"llvm.{name} " for name in _ARITHMETIC.split())
_REGISTER_BITS = 32


def sink_index_arithmetic(function: Function) -> None:
    """Without a loop there is nothing to hold values across, and ptxas orders straight code well."""
    tree = Dominators(function.blocks[0], lambda block: [jump.block for jump in block.jumps])
    if not (loops := _hot_loops(tree)):
        return
    live = function.live_values()
    code = {block: [reg for reg in block.code if reg in live] for block in tree.order}
    cheap = _cheaper_to_compute(reg for regs in code.values() for reg in regs)

    # Users come later, so going backwards, each instruction finds its own already placed.
    needed_in: dict[Reg, set[Block]] = defaultdict(set)
    homes: dict[Reg, Block] = {}
    for block in reversed(tree.order):
        for value in _needed_at_end(block, live):
            needed_in[value].add(block)
        for reg in reversed(code[block]):
            home = block
            if reg in cheap and needed_in[reg]:
                home = reduce(tree.meet, needed_in[reg])
                while home is not block and home in loops and block not in loops[home]:
                    home = tree.parent[home]
                homes[reg] = home
            for arg in reg.args:
                needed_in[arg].add(home)

    # A new order within the blocks frees no register for the loop, and made attention 3% slower.
    if all(homes.get(reg, block) is block for block, regs in code.items() for reg in regs):
        return

    waiting: dict[Block, dict[Reg, None]] = defaultdict(dict)
    for block in tree.order:
        block.code = []
        for reg in code[block]:
            if reg in homes:
                waiting[homes[reg]][reg] = None
            else:
                _emit(reg, waiting[block], block.code)
        block.code += waiting[block]


def _hot_loops(tree: Dominators[Block]) -> dict[Block, set[Block]]:
    """For each block that runs in every iteration of an innermost loop, the blocks of that loop."""
    latches = {
        top: found
        for top in tree.order
        if (found := [block for block in tree.predecessors[top] if tree.dominates(top, block)])
    }
    hot: dict[Block, set[Block]] = {}
    for top, ends in latches.items():
        loop = {top}
        loop.update(reachable(ends, tree.predecessors.__getitem__, {top}))
        if len(loop & latches.keys()) == 1:
            hot |= {block: loop for block in loop if any(tree.dominates(block, end) for end in ends)}
    return hot


def _cheaper_to_compute(code: Iterable[Reg]) -> set[Reg]:
    """Those that take more bits than their share of what they are computed from."""
    code, users = list(code), defaultdict[Reg, int](int)
    for reg in code:
        for arg in reg.args:
            users[arg] += 1
    shares: dict[Reg, float] = {}
    for reg in code:
        if reg.template.startswith(_CHEAP):
            share = sum((shares.get(arg) or _bits(arg)) / users[arg] for arg in reg.args if arg.const is None)
            if share <= _bits(reg):
                shares[reg] = share
    return set(shares)


def _bits(reg: Reg) -> int:
    return max(_REGISTER_BITS, WIDTHS.get(reg.type, 0))


def _needed_at_end(block: Block, live: set[Reg]) -> Sequence[Reg]:
    assert block.end is not None
    passed = (pair for jump in block.jumps for pair in zip(jump.values, jump.block.params, strict=True))
    return [*block.end.args, *(value for value, param in passed if param in live)]


def _emit(reg: Reg, waiting: dict[Reg, None], code: list[Reg]) -> None:
    """Append it, after whatever it needs of those that wait."""
    pending = [reg]
    while pending:
        for arg in pending[-1].args:
            if arg in waiting:
                del waiting[arg]
                pending.append(arg)
                break
        else:
            code.append(pending.pop())
