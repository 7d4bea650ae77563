"""Finds the shared layout with the fewest bank conflicts for the layouts that write and read a buffer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, permutations, product
from typing import Any

from workbench.display import Shown
from workbench.errors import Error
from workbench.hardware import Gpu
from workbench.hardware.banks import BANK_BYTES
from workbench.layouts import encodings as e
from workbench.layouts.banks import BankConflicts, banks_for, gpu_named
from workbench.layouts.cga import ONE_CTA, Cga
from workbench.layouts.gf2 import Span, combine, log2
from workbench.layouts.layout import Layout, LayoutLike, element_bits, layout
from workbench.layouts.scratch import VECTOR_BITS
from workbench.layouts.spelling import RELEASES, check_release


@dataclass(frozen=True, repr=False)
class Suggestion(Shown):
    """A shared layout, as `text` to paste, with the conflicts of the store and of each load."""

    text: str
    layout: Layout
    store: BankConflicts
    loads: tuple[BankConflicts, ...]

    @property
    def ways(self) -> int:
        """The most ways of any access."""
        return max(access.ways for access in (self.store, *self.loads))

    def show(self, **options: Any) -> Any:
        """The bank view of the first load."""
        return self.loads[0].show(**options)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return "\n".join([self.text, f"store: {self.store!r}", *(f"load: {load!r}" for load in self.loads)])


def suggest_shared_layout(
    writer: LayoutLike,
    readers: LayoutLike | Sequence[LayoutLike],
    element: Any = None,
    target: str | None = None,
    *,
    release: str = RELEASES[-1],
) -> Suggestion:
    """The layout with the fewest conflicts, and among those the one that takes the fewest cycles.

    It is a `#ttg.swizzled_shared` unless a `#ttg.shared_linear` does better and `release` has those.
    """
    check_release(release)
    first = writer if isinstance(writer, Layout) else layout(writer)
    others: Sequence[Any] = readers if isinstance(readers, list | tuple) else [readers]
    tensors = [first, *map(first.beside, others)]
    if not others or not all(tensor.in_registers for tensor in tensors):
        raise Error("give the register layout that writes the buffer, and at least one that reads it")
    bits = element_bits(element or next((tensor.element for tensor in tensors if tensor.element), None))
    search = _Search(tensors, bits, gpu_named(target, *tensors))

    candidates = chain(
        search.swizzles(first.linear.shape_per_block), search.built() if release >= "3.6" else ()
    )
    distinct = dict.fromkeys(Layout(encoding, first.shape) for encoding in candidates)
    best = min(distinct, key=search.cost)
    store, *loads = search.accesses(best)
    return Suggestion(best.encoding.spell(release), best, store, tuple(loads))


def swizzles_for(access: BankConflicts) -> Iterator[e.SwizzledShared]:
    """Every swizzle that is worth trying for the buffer of an access, which may touch only a slice of it."""
    return _Search([access.layout], access.bits, access.gpu).swizzles(access.shared.linear.shape_per_block)


class _Search:
    """The first of `tensors` is stored, and the others are loaded."""

    def __init__(self, tensors: Sequence[Layout], bits: int, gpu: Gpu | None) -> None:
        self.tensors = tensors
        self.bits = bits
        self.gpu, self.banks = gpu, banks_for(tensors[0], gpu)
        self.writer = tensors[0].linear

    def accesses(self, shared: Layout) -> list[BankConflicts]:
        return [
            BankConflicts(tensor, shared, self.bits, self.gpu, is_load=number > 0)
            for number, tensor in enumerate(self.tensors)
        ]

    def cost(self, shared: Layout) -> tuple[int, ...]:
        accesses = self.accesses(shared)
        ways = [access.ways for access in accesses]
        cycles = sum(access.cycles for access in accesses)
        return max(ways), sum(ways), cycles, sum(access.instructions for access in accesses)

    def swizzles(self, shape: Sequence[int]) -> Iterator[e.SwizzledShared]:
        """Every swizzle that moves whole words and stays within a row of banks, the simplest first."""
        cga = self._cluster()
        dims = range(len(shape) - 1, -1, -1)
        row = self.banks.count * BANK_BYTES * 8 // self.bits
        for fastest in permutations(dims, min(2, len(shape))):
            order = (*fastest, *(dim for dim in dims if dim not in fastest))
            yield e.SwizzledShared(1, 1, 1, order, cga)
            if len(shape) < 2:
                continue
            columns, rows = min(row, shape[order[0]]), shape[order[1]]
            for phases, vec, per_phase in product(
                _powers(columns)[1:], _powers(columns)[::-1], _powers(rows)
            ):
                if (
                    vec * self.bits >= 8 * BANK_BYTES
                    and vec * phases <= columns
                    and per_phase * phases <= rows
                ):
                    yield e.SwizzledShared(vec, per_phase, phases, order, cga)

    def built(self) -> Iterator[e.Encoding]:
        """For each length of vector, a layout made to keep the lanes of every phase in different banks."""
        local = [
            1 << bit for bit in range(self.writer.output_bits) if 1 << bit not in self.writer.masks["block"]
        ]
        registers = [tensor.linear.masks["register"] for tensor in self.tensors]
        common = [bit for bit in local if all(bit in each for each in registers)]
        for length in range(min(len(common), log2(VECTOR_BITS // self.bits)), -1, -1):
            if offsets := self._offsets(local, common[:length]):
                yield e.SharedLinear(tuple(map(self.writer.unpack, offsets)), self.writer.bases["block"])

    def _offsets(self, local: list[int], vector: list[int]) -> list[int]:
        """The step of each offset bit: first within an access, then from bank to bank, then from row to row.

        Two lanes conflict if they differ only in the row. So no sum of row steps may lie within a phase.
        """
        word = log2(max(1, 8 * BANK_BYTES // self.bits))
        inner = list(dict.fromkeys([*vector, *local]))[: max(word, len(vector))]
        rest = [bit for bit in local if bit not in inner]
        access_bytes = (self.bits << len(vector)) // 8
        phases, row_bits = [], []
        for number, tensor in enumerate(self.tensors):
            lanes, banks = tensor.linear.masks["lane"], self.banks.serving(access_bytes, number > 0)
            steps = banks.phase_steps(1 << len(lanes), access_bytes, number > 0)
            row_bits.append(len(local) - log2(banks.count * BANK_BYTES * 8 // self.bits))
            phases.append(Span([*inner, *(combine(lanes, step) for step in steps)]))

        rows: list[int] = []
        taken = Span(inner)
        for row in range(max(row_bits)):
            # An access that finds fewer banks has more rows.
            avoided = [phase for phase, count in zip(phases, row_bits, strict=True) if row < count]
            sums = (sum(bits) for count in (1, 2, 3) for bits in combinations(rest[::-1], count))
            free = (step for step in sums if not any(step in phase for phase in avoided))
            step = next(free, None) or next(bit for bit in rest if bit not in taken)
            rows.append(step)
            for span in (taken, *phases):
                span.add(step)
        return [*inner, *(bit for bit in rest if taken.add(bit)), *reversed(rows)]

    def _cluster(self) -> Cga:
        """Each CTA's buffer takes what that CTA writes, if that is one piece of the tensor."""
        piece = self.writer.shape_per_block
        bases = self.writer.bases["block"]
        if any(0 < step < size for basis in bases for step, size in zip(basis, piece, strict=True)):
            return Cga(((0,) * len(piece),) * len(bases))
        counts = (tuple(step // size for step, size in zip(basis, piece, strict=True)) for basis in bases)
        return Cga(tuple(counts)) if bases else ONE_CTA


def _powers(largest: int) -> list[int]:
    return [1 << bit for bit in range(largest.bit_length())]
