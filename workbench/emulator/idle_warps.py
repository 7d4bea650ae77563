"""Which warps load a value only to throw it away.

Every warp loads a scalar, or a small tensor, and only the first stores what comes of it. So a kernel may
update such a value in place: the other warps race with the store, but nothing depends on what they load.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import or_

from workbench.emulator.thread_values import ThreadValues
from workbench.passes.dataflow import propagate
from workbench.passes.lowering.code import Block, Jump, Reg
from workbench.walks import Dominators

#: The machine has a word for each site, whose sign stands for all further warps.
_MOST_WARPS = 63


@dataclass
class Uses:
    """What a coroutine's code does not show by itself."""

    #: The mask under which an effect is seen outside its warp. A check has one that is always false.
    masks: dict[Reg, Reg] = field(default_factory=dict)
    #: What a value that comes from another lane was there.
    origins: dict[Reg, Sequence[Reg]] = field(default_factory=dict)
    #: Where a block that ends in a wait, or in a test of whether the machine has halted, goes on.
    sequels: dict[Block, Block] = field(default_factory=dict)
    #: The site of each load from global memory.
    loads: dict[Reg, int] = field(default_factory=dict)

    def jumps(self, block: Block) -> Sequence[Jump]:
        return [Jump(self.sequels[block])] if block in self.sequels else block.jumps


def idle_warps(
    blocks: Sequence[Block], effects: Sequence[Reg], uses: Uses, known: ThreadValues, warps: int
) -> dict[int, int]:
    """For the sites of some loads, a bit for each such warp. All ways end in the last block."""
    everyone, is_effect = (1 << warps) - 1, set(effects)
    active = _active_warps(blocks, uses, known, everyone)
    masked = {mask: known.warps_where(mask) for mask in set(uses.masks.values()) if mask.const is None}
    if {*active.values(), *masked.values()} <= {everyone, 0}:
        return {}
    matters: dict[Reg | Block, int] = {}
    for block in blocks:
        for effect in filter(is_effect.__contains__, block.code):
            mask = uses.masks.get(effect)
            matters[effect] = active[block] & (everyone if mask is None else masked.get(mask, -mask.may))
    # Every warp follows its addresses, but whether a load is reached at all changes nothing.
    asks = {loaded.args[0] for loaded in uses.loads}
    propagate(matters, dict(_inputs(blocks, uses, is_effect - asks, matters, everyone)), or_)
    needed: dict[int, int] = defaultdict(int)
    for loaded, site in uses.loads.items():
        needed[site] |= matters.get(loaded, 0)
    # A load that no warp needs is still the kernel's own, and so is checked.
    return {site: everyone & ~users & (1 << _MOST_WARPS) - 1 for site, users in needed.items() if users}


def _active_warps(
    blocks: Sequence[Block], uses: Uses, known: ThreadValues, everyone: int
) -> dict[Block, int]:
    """Those that may come to each block."""
    active, pending = dict.fromkeys(blocks, 0) | {blocks[0]: everyone}, [blocks[0]]
    while pending:
        block = pending.pop()
        jumps = uses.jumps(block)
        for outcome, jump in zip((True, False), jumps, strict=False):
            assert block.end
            taken = active[block] & (known.warps_where(block.end.args[0], outcome) if jumps[1:] else everyone)
            if taken & ~active[jump.block]:
                active[jump.block] |= taken
                pending.append(jump.block)
    return active


def _inputs(
    blocks: Sequence[Block], uses: Uses, effects: set[Reg], matters: dict[Reg | Block, int], everyone: int
) -> Iterator[tuple[Reg | Block, Sequence[Reg | Block]]]:
    """What each value, or the running of each block, depends on. Users come first."""
    before: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for jump in uses.jumps(block):
            before[jump.block].append(block)
    deciders = Dominators(blocks[-1], before.__getitem__).frontiers()

    def condition(block: Block) -> Sequence[Reg]:
        return block.end.args if block.end and block not in uses.sequels else ()

    for block in reversed(blocks):
        if block not in deciders:
            matters |= dict.fromkeys(condition(block), everyone)
        for reg in reversed(block.code):
            yield reg, [*reg.args, block] if reg in effects else [*reg.args, *uses.origins.get(reg, ())]
        ways: list[Reg | Block] = [
            *before[block],
            *(reg for each in before[block] for reg in condition(each)),
        ]
        yield from ((param, [*param.args, *ways]) for param in block.params)
        above = deciders.get(block, ())
        yield block, [*above, *(reg for decider in above for reg in condition(decider))]
