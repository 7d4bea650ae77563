"""Bank conflicts when a tensor in registers is stored to, or loaded from, a buffer in shared memory."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property, reduce
from operator import le, or_
from typing import Any, NamedTuple, TypeGuard

from workbench.display import Shown
from workbench.errors import Error
from workbench.hardware import Gpu, find_gpu, gpu_for
from workbench.hardware.banks import BANK_BYTES, Banks
from workbench.layouts.encodings import PaddedShared, Shared
from workbench.layouts.gf2 import Span, all_sums, combine
from workbench.layouts.layout import Layout, LayoutLike, element_bits, layout
from workbench.layouts.linear import Masks
from workbench.layouts.shared_access import Placement
from workbench.layouts.thread_layout import ThreadLayout


class Access(NamedTuple):
    """What one lane moves in one instruction: its first element, that element's byte, and the banks."""

    lane: int
    element: tuple[int, ...]
    address: int
    banks: tuple[int, ...]


class Collision(NamedTuple):
    """Lanes of one phase that need different words of one bank, with the address of each lane's word."""

    phase: int
    bank: int
    lanes: tuple[int, ...]
    addresses: tuple[int, ...]


class Phase(NamedTuple):
    """The lanes that are served together. It takes `ways` cycles: a word that lanes share is read once."""

    accesses: tuple[Access, ...]
    collisions: tuple[Collision, ...]
    ways: int


class BankConflicts(Shown):
    """`ways` is how many cycles the worst phase takes; 1 means free of conflicts."""

    def __init__(
        self, registers: Layout, shared: Layout, bits: int, gpu: Gpu | None = None, is_load: bool = True
    ) -> None:
        """With no `gpu` the access is a plain one, on the usual GPU for the layout's lanes."""
        self.layout = registers
        self.shared = shared
        self.bits, self.gpu, self.is_load = bits, gpu, is_load
        self._pads = shared.encoding.pads if isinstance(shared.encoding, PaddedShared) else ()
        self._offsets = offsets = _offsets(registers, shared)
        # The plan names an element by its offset.
        size, warps = bits // 8, offsets["warp"] + offsets["block"]
        threads = ThreadLayout((), offsets["register"], offsets["lane"], warps)
        gaps = [(size * interval, size * gap) for interval, gap in self._pads]
        placed = Placement(
            size, [size << bit for bit in range(sum(map(len, shared.linear.masks.values())))], gaps
        )
        self._plan = plan = placed.plan(threads, is_load, bool(gpu and _has_matrices(gpu, is_load)))
        self.name = plan.instruction(size, is_load)
        """Such as `load of 128 bits` or `ldmatrix.x4`."""
        self.vector = 1 << len(plan.steps)
        """The elements that a lane moves in one instruction."""
        self.instructions = plan.count(threads)
        """How many loads or stores each thread issues."""
        self.run = plan.run(size)
        """The elements at each address: a lane's own, or for `ldmatrix` the row that it names."""
        self._lanes = plan.addressing_lanes(threads, size)
        self.banks = banks_for(registers, gpu).serving(size * self.run, is_load)
        self._phase_steps = self.banks.phase_steps(1 << len(self._lanes), size * self.run, is_load)

    @property
    def access_bytes(self) -> int:
        return self.vector * self.bits // 8

    @property
    def cycles(self) -> int:
        """An upper bound on the cycles for which one warp keeps the banks busy; exact without padding."""
        return self.instructions * (1 << len(self._lanes) - len(self._phase_steps)) * self.ways

    @cached_property
    def ways(self) -> int:
        if self._pads:
            return max(phase.ways for phase in self.phases)
        return _ways([combine(self._lanes, step) * self.bits // 8 for step in self._phase_steps], self.banks)

    @cached_property
    def worst(self) -> tuple[int, int, int]:
        """The first register, the warp and the block of an instruction with the most conflicts."""
        if not self._pads:
            return 0, 0, 0
        # Padding adds up bit by bit, so the bits of an offset that no lane sets move all lanes alike. Only
        # where they leave it within a word can change the pattern: one instruction of each kind is enough.
        varying = reduce(or_, self._lanes, 0)
        kinds = {(0, 0): (0, (0, 0, 0))}
        for position, name in enumerate(("register", "warp", "block")):
            for bit, step in enumerate(self._offsets[name]):
                for offset, start in list(kinds.values()) if step and step not in self._plan.steps else ():
                    moved = offset ^ step
                    kind = moved & varying, self._address(moved & ~varying) % BANK_BYTES
                    kinds.setdefault(kind, (moved, _with_bit(start, position, bit)))
        starts = (start for _, start in kinds.values())
        return max(starts, key=lambda start: max(phase.ways for phase in self.instruction(*start)))

    @cached_property
    def phases(self) -> tuple[Phase, ...]:
        """The phases of the `worst` instruction."""
        return self.instruction(*self.worst)

    @property
    def collisions(self) -> list[Collision]:
        """Which lanes collide in which bank, in the `worst` instruction."""
        return [collision for phase in self.phases for collision in phase.collisions]

    def instruction(self, register: int = 0, warp: int = 0, block: int = 0) -> tuple[Phase, ...]:
        """The phases of the instruction with which a warp moves this register."""
        linear, stored, registers = self.layout.linear, self.shared.linear, self._offsets["register"]
        register &= ~sum(1 << bit for bit, offset in enumerate(registers) if offset in self._plan.steps)
        first = stored.pack(linear.apply(register=register, lane=0, warp=warp, block=block))
        places = [mask for masks in stored.masks.values() for mask in masks]
        start = (
            combine(registers, register)
            ^ combine(self._offsets["warp"], warp)
            ^ combine(self._offsets["block"], block)
        )
        accesses = []
        for lane, step in enumerate(all_sums(self._lanes)):
            address = self._address(start ^ step)
            words = range(address // BANK_BYTES, (address + self.run * self.bits // 8 - 1) // BANK_BYTES + 1)
            accesses.append(
                Access(
                    lane,
                    stored.unpack(first ^ combine(places, step)),
                    address,
                    tuple(word % self.banks.count for word in words),
                )
            )
        groups = sorted(
            {
                tuple(sorted(lane ^ step for step in all_sums(self._phase_steps)))
                for lane in range(len(accesses))
            }
        )
        return tuple(
            _phase(number, [accesses[lane] for lane in lanes]) for number, lanes in enumerate(groups)
        )

    def _address(self, offset: int) -> int:
        encoding = self.shared.encoding
        return (encoding.padded(offset) if isinstance(encoding, PaddedShared) else offset) * self.bits // 8

    def __repr__(self) -> str:
        verdict = "free of conflicts (1 way)" if self.ways == 1 else f"{self.ways} ways"
        what = self.name if self._plan.matrices else f"accesses of {8 * self.access_bytes} bits"
        return (
            f"<BankConflicts: {verdict}; {self.instructions} {what} a thread, "
            f"{1 << len(self._phase_steps)} lanes at a time, {self.banks.count} banks of {self.banks.name}>"
        )


def wavefronts(
    buffer: Placement, tensor: ThreadLayout, gpu: Gpu, *, is_load: bool, with_conflicts: bool = True
) -> int:
    """The cycles for which one warp keeps the banks busy, with a buffer that has no padding."""
    plan = buffer.plan(tensor, is_load, _has_matrices(gpu, is_load))
    lanes, width = plan.addressing_lanes(tensor, buffer.size), plan.run(buffer.size) * buffer.size
    banks = gpu.banks.serving(width, is_load)
    steps = banks.phase_steps(1 << len(lanes), width, is_load)
    ways = _ways([buffer.offset(combine(lanes, step)) for step in steps], banks) if with_conflicts else 1
    return plan.count(tensor) * ways << len(lanes) - len(steps)


def _ways(byte_steps: list[int], banks: Banks) -> int:
    """Every phase is a shifted copy of the first. Count its words, and those of them in different banks."""
    words = [step // BANK_BYTES for step in byte_steps]
    return 1 << Span(words).rank - Span(word % banks.count for word in words).rank


def _has_matrices(gpu: Gpu, is_load: bool) -> bool:
    return gpu.has_ldmatrix if is_load else gpu.has_stmatrix


def bank_conflicts(
    registers: LayoutLike,
    shared: LayoutLike,
    element: Any = None,
    target: str | None = None,
    *,
    access: str = "load",
) -> BankConflicts:
    """The conflicts of a `load` or `store` between a register layout and a shared layout.

    Either may be a bare attribute, and then takes the other's shape. `element` is a type such as `"f16"`; it
    may be left out if a layout came from a whole type. With a `target`, or a layout from a module,
    the access is the one that lowering emits for that GPU. Without, it is a plain one, as Triton counts it.
    """
    if access not in ("load", "store"):
        raise Error(f"access is 'load' or 'store', not {access!r}")
    if isinstance(shared, Layout):
        tensor, buffer = registers if _is_slice(registers, shared) else shared.beside(registers), shared
    else:
        tensor = registers if isinstance(registers, Layout) else layout(registers)
        buffer = tensor.beside(shared)
    if not tensor.in_registers or not isinstance(buffer.encoding, Shared):
        kinds = f"#{tensor.encoding.attribute} and #{buffer.encoding.attribute}"
        raise Error(f"bank conflicts need a register layout and then a shared layout, not {kinds}")
    bits = element_bits(element or tensor.element or buffer.element)
    return BankConflicts(tensor, buffer, bits, gpu_named(target, tensor, buffer), access == "load")


def _is_slice(registers: LayoutLike, shared: Layout) -> TypeGuard[Layout]:
    """The layout of a slice's type is that of its whole buffer."""
    if not (isinstance(registers, Layout) and shared.element and len(registers.shape) == len(shared.shape)):
        return False
    return all(map(le, registers.shape, shared.shape))


def gpu_named(target: str | None, *layouts: Layout) -> Gpu | None:
    """The target, or else that of the module which a layout came from."""
    if target not in (None, "", "cpu"):
        return find_gpu(str(target))
    return next((each.gpu for each in layouts if each.gpu), None)


def banks_for(registers: Layout, gpu: Gpu | None) -> Banks:
    if (lanes := registers.linear.inputs["lane"]) > 64:
        raise Error(f"the layout has {lanes:,} lanes in a warp, and no GPU has more than 64")
    return (gpu or gpu_for(None, lanes)).banks


def _offsets(registers: Layout, shared: Layout) -> dict[str, Masks]:
    """For each bit of each of the tensor's inputs, the step that it makes in a block's buffer.

    A lane that reaches into another block's buffer is taken to reach past the end of its own.
    """
    size = shared.linear.inputs["offset"]
    places = registers.linear.invert_and_compose(shared.linear).masks
    return places | {name: tuple(place % size for place in places[name]) for name in ("warp", "block")}


def _with_bit(start: tuple[int, int, int], position: int, bit: int) -> tuple[int, int, int]:
    register, warp, block = (index | (at == position) << bit for at, index in enumerate(start))
    return register, warp, block


def _phase(number: int, accesses: list[Access]) -> Phase:
    users: dict[int, dict[int, int]] = defaultdict(dict)  # by bank and lane: the address of the word
    for access in accesses:
        for count, bank in enumerate(access.banks):
            users[bank][access.lane] = (access.address // BANK_BYTES + count) * BANK_BYTES
    ways = {bank: len(set(words.values())) for bank, words in users.items()}
    collisions = (
        Collision(number, bank, tuple(words), tuple(words.values()))
        for bank, words in sorted(users.items())
        if ways[bank] > 1
    )
    return Phase(tuple(accesses), tuple(collisions), max(ways.values()))
