"""`wb.layout`: an encoding with a shape, and the questions that people ask of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.display import Shown
from workbench.errors import Error
from workbench.hardware import Gpu
from workbench.layouts import encodings as e
from workbench.layouts.allocator import usual_allocator
from workbench.layouts.gf2 import all_sums, log2
from workbench.layouts.linear import LinearLayout
from workbench.layouts.meaning import buffer_shape, linear_layout, shape_text
from workbench.layouts.parsing import Aliases
from workbench.layouts.pasted import Pasted, read_pasted, read_shape, whole_numbers
from workbench.layouts.spelling import RELEASES, check_release

if TYPE_CHECKING:
    from workbench.layouts.conversion import Conversion

Element = tuple[int, ...]
_LONGEST_ANSWER = 1 << 22
_ELEMENT = re.compile(r"(?:\w+\.)*[a-z]*(\d{1,2})(?:_?[eE]\d\w*)?")


class Owner(NamedTuple):
    """A register that holds an element."""

    register: int
    lane: int
    warp: int
    block: int


class Slot(NamedTuple):
    """A place in shared memory, counted in elements from the buffer's start, padding included."""

    offset: int
    block: int


class Cell(NamedTuple):
    """A place in tensor memory. Columns are counted in elements."""

    row: int
    col: int
    block: int


class Layout(Shown):
    """Where each element of a tensor or a buffer is.

    Layouts are equal if they mean the same, however they are spelt. Copies within one thread do not count.
    """

    def __init__(
        self,
        encoding: e.Encoding,
        shape: Sequence[int],
        element: str | None = None,
        release: str = RELEASES[-1],
    ) -> None:
        self.encoding = encoding
        self.shape = tuple(shape)
        self.element = element
        """The element type, if the layout was read from a whole type."""
        self.gpu: Gpu | None = None
        """The target of the module that it came from."""
        self.linear: LinearLayout = linear_layout(encoding, self.shape)
        if isinstance(encoding, e.Blocked) and release >= "3.9":
            # Earlier releases keep registers that only hold copies when the tensor is smaller than the tile.
            self.linear = self.linear.without_copies()

    @property
    def bases(self) -> dict[str, list[list[int]]]:
        """For each bit of each input, the step that it makes along each dimension."""
        unpack = self.linear.unpack
        return {name: [list(unpack(mask)) for mask in masks] for name, masks in self.linear.masks.items()}

    @property
    def sizes(self) -> dict[str, int]:
        """How many registers, lanes, warps and blocks there are; or offsets and blocks."""
        return dict(self.linear.inputs)

    @property
    def in_registers(self) -> bool:
        return isinstance(self.encoding, e.Distributed)

    @property
    def copies(self) -> int:
        """How many owners each element has."""
        return 1 << len(self.copy_steps)

    def owners(self, element: int | Sequence[int], *more: int) -> list[Any]:
        """Every owner of an element, lowest first: `Owner`s, or for memory `Slot`s or `Cell`s."""
        first = self.linear.first_owner(self.linear.pack((*whole_numbers(element, "an element"), *more)))
        _check_length(self.copies, "owners")
        return [self.owner(index) for index in sorted(first ^ copy for copy in all_sums(self.copy_steps))]

    def owner(self, index: int) -> Owner | Slot | Cell:
        """The owner with this number, in which the first input is in the lowest bits."""
        values = self.linear.split_index(index)
        if self.in_registers:
            return Owner(**values)
        if isinstance(self.encoding, e.PaddedShared):
            return Slot(self.encoding.padded(values["offset"]), values["block"])
        return Slot(**values) if "offset" in values else Cell(**values)

    def held_by(self, thread: int = 0, *, lane: int = 0, warp: int = 0, block: int = 0) -> list[Element]:
        """The element in each register of one thread. Give its number in the block, or its lane and warp."""
        if not self.in_registers:
            raise Error(f"#{self.encoding.attribute} lays out memory, so no thread holds anything")
        thread, lane, warp, block = whole_numbers((thread, lane, warp, block), "a thread's place")
        if thread:
            lanes, warps = self.linear.inputs["lane"], self.linear.inputs["warp"]
            if lane or warp:
                raise Error("name a thread by its number, or by its lane and warp, not by both")
            if not 0 <= thread < lanes * warps:
                raise Error(f"there is no thread {thread}: they go from 0 to {lanes * warps - 1}")
            warp, lane = divmod(thread, lanes)
        first = self.linear.pack(self.linear.apply(lane=lane, warp=warp, block=block))
        _check_length(self.linear.inputs["register"], "registers")
        return [self.linear.unpack(first ^ step) for step in all_sums(self.linear.masks["register"])]

    def difference(self, other: Layout) -> str | None:
        """The first way in which two layouts differ, in words, or None if they are the same."""
        if self.shape != other.shape:
            return f"the shapes differ: {shape_text(self.shape)} and {shape_text(other.shape)}"
        ours, theirs = self._meaning[0].bases, other._meaning[0].bases
        if ours.keys() != theirs.keys():
            return f"one is indexed by {', '.join(ours)} and the other by {', '.join(theirs)}"
        for name in reversed(ours):
            if len(ours[name]) != len(theirs[name]):
                return f"one has {1 << len(ours[name])} {name}s and the other {1 << len(theirs[name])}"
            for bit, (first, second) in enumerate(zip(ours[name], theirs[name], strict=True)):
                if first != second:
                    return (
                        f"{name} {1 << bit} starts at {list(first)} in one and at {list(second)} in the other"
                    )
        return None if self == other else "their padding differs"

    def convert_to(
        self,
        other: LayoutLike,
        element: str | int | None = None,
        *,
        target: str | None = None,
        release: str | None = None,
    ) -> Conversion:
        """What `ttg.convert_layout` from this layout to another moves, and what it costs in Triton."""
        from workbench.layouts.conversion import conversion

        destination = self.beside(other)
        bits = element_bits(element or self.element or destination.element)
        allocator = usual_allocator(target, self.linear.inputs.get("lane", 1))
        if target is not None and target != allocator.target:
            raise Error(f"expected a target such as 'cuda:90' or 'hip:gfx942', not {target!r}")
        if release is not None:
            check_release(release)
            allocator = allocator._replace(release=release)
        return conversion(self.encoding, destination.encoding, self.shape, bits, allocator)

    def beside(self, other: LayoutLike) -> Layout:
        """Another layout of the same shape. A bare attribute takes this one's."""
        found = other if isinstance(other, Layout) else _build(_read(other, None), self.shape, RELEASES[-1])
        if found.shape != self.shape:
            raise Error(f"the shapes differ: {shape_text(self.shape)} and {shape_text(found.shape)}")
        return found

    @cached_property
    def copy_steps(self) -> list[int]:
        """Changes of index that lead to the same element. In memory, a zero basis may only be unused room."""
        kernel, masks = self.linear.span.kernel, self.linear.masks
        if self.in_registers:
            return kernel
        first_block_bit = sum(map(len, masks.values())) - len(masks["block"])
        quarters = (5, 6) if "row" in masks else ()  # the bits of a row that choose one of four warps
        return [step for step in kernel if log2(step) >= first_block_bit or log2(step) in quarters]

    @cached_property
    def _meaning(self) -> tuple[LinearLayout, frozenset[tuple[int, int]]]:
        if self.in_registers:
            return self.linear.without_copies(), frozenset()
        pads = self.encoding.pads if isinstance(self.encoding, e.PaddedShared) else ()
        return self.linear, frozenset(pad for pad in pads if pad[0] < self.linear.inputs["offset"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._meaning == other._meaning

    def __hash__(self) -> int:
        return hash(self._meaning)

    def __str__(self) -> str:
        from workbench.layouts.text import describe, draw

        return f"{describe(self)}\n\n{draw(self)}"

    def __repr__(self) -> str:
        from workbench.layouts.text import describe

        return describe(self)


LayoutLike = Layout | e.Encoding | str


def layout(
    source: Any,
    shape: str | int | Sequence[int] | None = None,
    *,
    aliases: Aliases | None = None,
    release: str = RELEASES[-1],
) -> Layout:
    """The layout of an attribute at a shape, or of a whole tensor or memdesc type.

    `source` is text as pasted from IR, with the lines that define its aliases before it if it has any; or an
    encoding, a type or a value of a module.
    """
    check_release(release)
    pasted = _read(source, aliases)
    if shape is None:
        return _build(pasted, None, release)
    sizes = read_shape(shape)
    found = _build(pasted, sizes, release)
    if sizes not in (found.shape, pasted.shape):
        raise Error(f"the type has the shape {shape_text(found.shape)}, not {shape_text(sizes)}")
    return found


def element_bits(element: Any) -> int:
    """The width in shared memory of `f16`, `i8`, `!tt.ptr<f32>`, a NumPy type, or a number of bits."""
    if element is None:
        raise Error("name the element type, such as 'f16': a bare encoding does not say it")
    name = getattr(element, "__name__", str(element)).strip()
    match = _ELEMENT.fullmatch({"bool": "i1", "index": "i64"}.get(name, name))
    bits = 64 if "ptr" in name else int(match[1]) if match else 0
    if bits not in (1, 4, 8, 16, 32, 64):
        raise Error(f"{name!r} is not an element type: use a name such as f16, bf16, f32, i8 or f8E4M3FN")
    return max(8, bits)


def _read(source: Any, aliases: Aliases | None) -> Pasted:
    if isinstance(source, Layout):
        return Pasted(source.encoding, element=source.element)
    if isinstance(source, e.Encoding):
        return Pasted(source)
    type_ = getattr(source, "type", source)
    if isinstance(source, str) or hasattr(type_, "encoding"):
        return read_pasted(str(type_), aliases)
    raise Error(f"{source!r} has no layout: give an encoding, or a tensor or memdesc type")


def _build(pasted: Pasted, shape: e.Sizes | None, release: str) -> Layout:
    """The type's own shape comes first, then the one given, then the one that the bases span."""
    encoding = pasted.encoding
    if pasted.shape is not None:
        shape = buffer_shape(encoding, pasted.shape) if pasted.is_memory else pasted.shape
    elif shape is None:
        if isinstance(encoding, e.Linear):
            shape = e.reach(encoding.all_bases)
        elif isinstance(encoding, e.SharedLinear | e.PaddedShared) and encoding.offset:
            shape = e.reach(encoding.offset + encoding.block)
        else:
            raise Error(f"#{encoding.attribute} needs a shape, such as 64x64; or paste the whole type")
    return Layout(encoding, shape, pasted.element, release)


def _check_length(count: int, what: str) -> None:
    if count > _LONGEST_ANSWER:
        raise Error(f"there are {count:,} {what}, too many to list: the most is {_LONGEST_ANSWER:,}")
