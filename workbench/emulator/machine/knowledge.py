"""What a warp knows of other programs, through atomics that release and acquire.

Triton's atomics do both by default, and most order nothing that matters. So each only notes, in constant
time, whose knowledge it joins. Vector clocks are worked out when two programs touch the same bytes.
"""

from __future__ import annotations

from workbench.emulator.machine.heap import allocate, lock, unlock
from workbench.emulator.machine.state import Clocks, Engine, Knowledge, Launch, Machine, Thread
from workbench.emulator.native import WORD, Words, fields_of, out_of_line, set_last, size_of

#: Once a core has spent this much, what is joined counts as knowing everything: no false alarm can follow.
MOST_BYTES = 128 << 20
_EVERYTHING = 1
_KNOWLEDGE_WORDS, _CLOCKS_WORDS = size_of(Knowledge) // WORD, size_of(Clocks) // WORD
_CLOCKS_FIELD, _LOCK_FIELD = fields_of(Knowledge)["clocks"][0], fields_of(Launch)["lock"][0]


def spend(thread: Thread, words: int) -> Words:
    if thread.machine.knowledge_bytes > MOST_BYTES:
        return Words(0)
    thread.machine.knowledge_bytes += words * WORD
    return allocate(thread, words)


def includes(one: Knowledge, other: Knowledge) -> bool:
    """Whether that is plain at a glance."""
    if not other or one.address == other.address or one.address == _EVERYTHING:
        return True
    return one.address != 0 and (one.left.address == other.address or one.right.address == other.address)


@out_of_line
def joined(thread: Thread, one: Knowledge, other: Knowledge) -> Knowledge:
    if includes(one, other):
        return one
    if includes(other, one):
        return other
    both = Knowledge(spend(thread, _KNOWLEDGE_WORDS).address)
    if not both:
        return Knowledge(_EVERYTHING)
    both.left, both.right = one, other
    return both


def actors_in(machine: Machine) -> int:
    """Those that may access global memory."""
    return Engine.FENCED * machine.warp_count


def new_leaf(thread: Thread, program: int) -> Clocks:
    leaf = Clocks(spend(thread, _CLOCKS_WORDS + actors_in(thread.machine)).address)
    if leaf:
        leaf.program, leaf.times = program, Words(leaf.address + _CLOCKS_WORDS * WORD)
    return leaf


@out_of_line
def of_own_program(thread: Thread, program: int) -> Knowledge:
    """All of this program that is ordered before the warp's present, in times counted from its start."""
    machine, warp = thread.machine, thread.warp
    leaf, own = new_leaf(thread, program), Knowledge(spend(thread, _KNOWLEDGE_WORDS).address)
    if not leaf or not own:
        return Knowledge(_EVERYTHING)
    for actor in range(actors_in(machine)):
        leaf.times[actor] = warp.clock[actor] - machine.epoch
    leaf.times[warp.number] = machine.times[warp.number] - machine.epoch
    own.clocks = leaf
    return own


def branch(clocks: Clocks, depth: int, bit: int) -> Clocks:
    """A leaf stands as high in the trie as it can, and so is its own branch."""
    if clocks.times:
        return clocks if clocks.program >> depth & 1 == bit else Clocks(0)
    return clocks.one if bit else clocks.zero


def latest(thread: Thread, one: Clocks, other: Clocks) -> Clocks:
    """Of two leaves of one program."""
    actors, one_is_later, other_is_later = actors_in(thread.machine), False, False
    for actor in range(actors):
        one_is_later |= one.times[actor] > other.times[actor]
        other_is_later |= other.times[actor] > one.times[actor]
    if not one_is_later or not other_is_later:
        return other if other_is_later else one
    leaf = new_leaf(thread, one.program)
    for actor in range(actors if leaf else 0):
        leaf.times[actor] = max(one.times[actor], other.times[actor])
    return leaf


def merged(thread: Thread, one: Clocks, other: Clocks, depth: int) -> Clocks:
    """Tries share their branches, so the work is in proportion to their difference."""
    if not one or not other or one.address == other.address:
        return one if one else other
    if one.times and other.times and one.program == other.program:
        return latest(thread, one, other)
    low = merged(thread, branch(one, depth, 0), branch(other, depth, 0), depth + 1)
    high = merged(thread, branch(one, depth, 1), branch(other, depth, 1), depth + 1)
    if one.zero.address == low.address and one.one.address == high.address:
        return one
    if other.zero.address == low.address and other.one.address == high.address:
        return other
    both = Clocks(spend(thread, _CLOCKS_WORDS).address)
    if both:
        both.zero, both.one = low, high
    return both


def work_out(thread: Thread, wanted: Knowledge) -> None:
    """Depth first, and with no recursion, since a lock makes a chain as long as the grid."""
    wanted.asker, node = Knowledge(0), wanted
    while node and not wanted.clocks:
        part = node.right if node.left.clocks else node.left
        if not part.clocks:
            part.asker, node = node, part
        else:
            clocks = merged(thread, node.left.clocks, node.right.clocks, 0)
            if thread.machine.knowledge_bytes > MOST_BYTES or not clocks:
                return
            set_last(node.address + _CLOCKS_FIELD, clocks)
            node = node.asker


@out_of_line
def knows(thread: Thread, knowledge: Knowledge, program: int, actor: int, time: int) -> bool:
    if knowledge.address <= _EVERYTHING:
        return knowledge.address == _EVERYTHING
    if not knowledge.clocks:
        lock(thread.machine.launch.address + _LOCK_FIELD)
        work_out(thread, knowledge)
        unlock(thread.machine.launch.address + _LOCK_FIELD)
    clocks, depth = knowledge.clocks, 0
    if not clocks:
        return True
    while clocks and not clocks.times:
        clocks, depth = branch(clocks, depth, program >> depth & 1), depth + 1
    return clocks.address != 0 and clocks.program == program and time <= clocks.times[actor]
