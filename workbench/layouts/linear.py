"""Linear layouts: maps from the bits of hardware indices to the bits of tensor coordinates."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

from workbench.errors import Error
from workbench.layouts.gf2 import Span, combine, is_power_of_two, log2

Bases = tuple[tuple[int, ...], ...]
Masks = tuple[int, ...]


def tensor_dims(shape: Sequence[int]) -> dict[str, int]:
    """The outputs of a layout of a tensor: `{"dim0": shape[0], "dim1": shape[1], ...}`."""
    return {f"dim{dim}": size for dim, size in enumerate(shape)}


def _fields(sizes: dict[str, int]) -> dict[str, tuple[int, int]]:
    """Where each number lies when all are packed into one int: its shift and its largest value."""
    fields, shift = {}, 0
    for name, size in sizes.items():
        fields[name] = (shift, size - 1)
        shift += size.bit_length() - 1
    return fields


class LinearLayout:
    """A linear map over GF(2) from named inputs to named outputs. Immutable.

    Each bit of an input has a basis, one number for each output; an index maps to the XOR of the bases of
    its set bits. A zero basis means that the data is replicated.

    >>> tile = LinearLayout.from_bases({"register": [(0, 1)], "lane": [(0, 2), (1, 0)]}, (2, 4))
    >>> tile.apply(register=1, lane=3)
    (1, 3)

    `masks` holds each basis packed into one int, with the first output in the lowest bits. `outputs` holds
    the size of each output. Treat both as read-only: layouts are cached and shared.
    """

    def __init__(self, masks: dict[str, Masks], outputs: dict[str, int]) -> None:
        self.masks = masks
        self.outputs = outputs
        self._fields = tuple(_fields(outputs).values())

    @classmethod
    def from_bases(
        cls, bases: Mapping[str, Iterable[Sequence[int]]], outputs: Mapping[str, int] | Sequence[int]
    ) -> LinearLayout:
        """A checked layout. `outputs` is a tensor's shape, or sizes by name."""
        sizes = dict(outputs) if isinstance(outputs, Mapping) else tensor_dims(outputs)
        for name, size in sizes.items():
            if not is_power_of_two(size):
                raise Error(f"the size of {name} is {size}, which is not a power of two")
        pack = cls({}, sizes).pack
        return cls({name: tuple(pack(basis) for basis in each) for name, each in bases.items()}, sizes)

    @classmethod
    def identity(cls, size: int, input: str, output: str) -> LinearLayout:
        """Index i of `input` maps to coordinate i of `output`."""
        return cls.from_bases({input: [(1 << bit,) for bit in range(log2(size))]}, {output: size})

    @classmethod
    def zeros(cls, size: int, input: str, output: str) -> LinearLayout:
        """All `size` indices of `input` map to coordinate 0 of `output`."""
        return cls.identity(size, input, output).with_outputs({output: 1})

    # What it is

    @cached_property
    def bases(self) -> dict[str, Bases]:
        return {name: tuple(map(self.unpack, masks)) for name, masks in self.masks.items()}

    @cached_property
    def inputs(self) -> dict[str, int]:
        """The size of each input."""
        return {name: 1 << len(masks) for name, masks in self.masks.items()}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.outputs.values())

    @cached_property
    def output_bits(self) -> int:
        return sum(map(log2, self.outputs.values()))

    @cached_property
    def span(self) -> Span:
        """The span of all the bases, numbered in input order."""
        return Span(chain.from_iterable(self.masks.values()))

    def pack(self, coordinates: Sequence[int]) -> int:
        """The mask of one coordinate for each output."""
        if len(coordinates) != len(self._fields):
            raise Error(f"{list(coordinates)} should have {len(self._fields)} coordinates")
        mask = 0
        for value, (shift, largest) in zip(coordinates, self._fields, strict=True):
            if not 0 <= value <= largest:
                raise Error(f"{list(coordinates)} lies outside the shape {'x'.join(map(str, self.shape))}")
            mask |= value << shift
        return mask

    def unpack(self, mask: int) -> tuple[int, ...]:
        return tuple([mask >> shift & largest for shift, largest in self._fields])

    def dim_mask(self, dim: int) -> int:
        """The bits of a mask that belong to the output numbered `dim`."""
        shift, largest = self._fields[dim]
        return largest << shift

    def split_index(self, index: int) -> dict[str, int]:
        """The inputs' values, from one index that has the first input in its lowest bits."""
        values = {}
        for name, size in self.inputs.items():
            index, values[name] = divmod(index, size)
        return values

    def apply(self, /, **indices: int) -> tuple[int, ...]:
        """The coordinates at these indices. An input that is left out counts as 0."""
        mask = 0
        for name, index in indices.items():
            if name not in self.masks:
                raise Error(f"this layout has no input '{name}'; it has {', '.join(self.masks)}")
            if not 0 <= index < self.inputs[name]:
                raise Error(f"there is no {name} {index}: they go from 0 to {self.inputs[name] - 1}")
            mask ^= combine(self.masks[name], index)
        return self.unpack(mask)

    @property
    def is_surjective(self) -> bool:
        """Whether every element is held."""
        return self.span.rank == self.output_bits

    @property
    def is_injective(self) -> bool:
        """Whether no element is held twice."""
        return not self.span.kernel

    # Algebra

    def compose(self, outer: LinearLayout) -> LinearLayout:
        """The layout x -> outer(self(x)). Our outputs are `outer`'s inputs."""
        if self.outputs.keys() != outer.masks.keys() or any(
            size > outer.inputs[name] for name, size in self.outputs.items()
        ):
            raise Error(f"cannot compose: the outputs {self.outputs} do not fit the inputs {outer.inputs}")
        columns = [mask for name, size in self.outputs.items() for mask in outer.masks[name][: log2(size)]]
        return self._mapped(columns, outer.outputs)

    def invert(self) -> LinearLayout:
        """The layout from coordinates back to indices."""
        if not (self.is_surjective and self.is_injective):
            fault = "holds some elements twice" if self.is_surjective else "does not hold every element"
            raise Error(f"cannot invert a layout that {fault}")
        return self.pseudo_invert()

    def pseudo_invert(self) -> LinearLayout:
        """The layout from coordinates to their first owner."""
        masks = {
            name: tuple(self.first_owner(1 << shift + bit) for bit in range(log2(size)))
            for (name, size), (shift, _) in zip(self.outputs.items(), self._fields, strict=True)
        }
        return LinearLayout(masks, self.inputs)

    def invert_and_compose(self, other: LinearLayout) -> LinearLayout:
        """The layout C with other(C(x)) = self(x): for each of our indices, where `other` has that element.

        An input with the same name and bases in both maps to itself. Elsewhere the first owner is taken.
        """
        if self.outputs.keys() != other.outputs.keys() or any(
            size > other.outputs[name] for name, size in self.outputs.items()
        ):
            raise Error(f"the outputs {self.outputs} do not fit the other layout's, {other.outputs}")
        ours = self.with_outputs(other.outputs).masks
        same = {name for name, masks in ours.items() if other.masks.get(name) == masks}
        # Solve without the shared inputs where that is possible, so that data stays in its warp or block.
        rest = other.span
        if any(map(ours.get, same)):
            rest = Span(0 if name in same else mask for name, masks in other.masks.items() for mask in masks)
        shifts = _fields(other.inputs)

        def find(mask: int) -> int:
            index = rest.solve(mask)
            return other.first_owner(mask) if index is None else index

        result = {}
        for name, masks in ours.items():
            if name in same:
                result[name] = tuple(1 << shifts[name][0] + bit for bit in range(len(masks)))
            else:
                result[name] = tuple(map(find, masks))
        return LinearLayout(result, other.inputs)

    def product(self, outer: LinearLayout) -> LinearLayout:
        """This layout as a tile, repeated as `outer` says: its bits go above ours, in inputs and outputs."""
        outputs = dict(self.outputs)
        for name, size in outer.outputs.items():
            outputs[name] = outputs.get(name, 1) * size
        shifts = _fields(outputs)
        columns = [
            self.outputs.get(name, 1) << shifts[name][0] + bit
            for name, size in outer.outputs.items()
            for bit in range(log2(size))
        ]
        masks = dict(self.with_outputs(outputs).masks)
        for name, above in outer._mapped(columns, outputs).masks.items():
            masks[name] = masks.get(name, ()) + above
        return LinearLayout(masks, outputs)

    __mul__ = product

    def sublayout(self, inputs: Iterable[str], outputs: Iterable[str] | None = None) -> LinearLayout:
        """Only these inputs and outputs (by default all), in the order that they have here."""
        kept_inputs = set(inputs)
        kept_outputs = set(self.outputs if outputs is None else outputs)
        if unknown := (kept_inputs - self.masks.keys()) | (kept_outputs - self.outputs.keys()):
            raise Error(f"this layout has no {', '.join(sorted(unknown))}")
        masks = {name: each for name, each in self.masks.items() if name in kept_inputs}
        sizes = {name: size for name, size in self.outputs.items() if name in kept_outputs}
        return LinearLayout(masks, self.outputs).with_outputs(sizes)

    def with_outputs(self, outputs: Mapping[str, int]) -> LinearLayout:
        """The same map into reordered, added, dropped or resized outputs. Bits that do not fit are lost."""
        outputs = dict(outputs)
        if list(outputs.items()) == list(self.outputs.items()):
            return self
        fields = _fields(outputs)
        columns = []
        for name, size in self.outputs.items():
            shift, largest = fields.get(name, (0, 0))
            columns += [(1 << bit & largest) << shift for bit in range(log2(size))]
        return self._mapped(columns, outputs)

    def permute(self, order: Sequence[int]) -> LinearLayout:
        """The layout of the transposed tensor, whose dimension i is our dimension `order[i]`."""
        names = list(self.outputs)
        moved = self.with_outputs({names[dim]: self.shape[dim] for dim in order})
        return LinearLayout(moved.masks, tensor_dims(moved.shape))

    def reshape(self, shape: Sequence[int]) -> LinearLayout:
        """The layout of the reshaped tensor. Elements are numbered row-major, and each stays where it is."""
        if not all(map(is_power_of_two, shape)) or sum(map(log2, shape)) != self.output_bits:
            raise Error(f"cannot reshape {list(self.shape)} to {list(shape)}")
        backwards = LinearLayout(self.row_major, tensor_dims(shape[::-1]))
        return backwards.permute(range(len(shape) - 1, -1, -1))

    @cached_property
    def row_major(self) -> dict[str, Masks]:
        """Each basis as the row-major number of its element: the last output is in the lowest bits."""
        return self.with_outputs(dict(reversed(self.outputs.items()))).masks

    def without_copies(self, input: str = "register") -> LinearLayout:
        """The layout less the zero bases of one input."""
        if all(self.masks[input]):
            return self
        return LinearLayout(self.masks | {input: tuple(filter(None, self.masks[input]))}, self.outputs)

    # Properties that passes ask about

    @cached_property
    def replication(self) -> dict[str, int]:
        """For each input, the bits that lead only to copies. A first owner has none of them set."""
        return self.split_index(sum(1 << log2(choice) for choice in self.span.kernel))

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Dimensions as they first appear in the first input's bases, then the others from last to first."""
        first = next(iter(self.bases.values()), ())
        seen = [next(dim for dim, value in enumerate(basis) if value) for basis in first if any(basis)]
        return tuple(dict.fromkeys([*seen, *reversed(range(len(self.outputs)))]))

    def run_length(self, dim: int, input: str = "register") -> int:
        """2 to the number of leading bases of `input` that go 1, 2, 4... along `dim`."""
        shift, largest = self._fields[dim]
        length = 1
        for mask in self.masks[input]:
            if length > largest or mask != length << shift:
                break
            length *= 2
        return length

    def contiguity(self, dim: int = 0) -> int:
        """How many consecutive indices of the first input are always consecutive along `dim`."""
        if not self.masks or not self.outputs:
            return 1
        length = self.run_length(dim, next(iter(self.masks)))
        others = 0
        for mask in list(chain.from_iterable(self.masks.values()))[log2(length) :]:
            others |= mask
        along = self.unpack(others)[dim]
        return min(length, along & -along) if along else length

    def count_along(self, input: str, dim: int) -> int:
        """2 to the number of bases of `input` that move along `dim`: for example the warps on an axis."""
        along = self.dim_mask(dim)
        return 1 << sum(1 for mask in self.masks[input] if mask & along)

    @cached_property
    def leading_tile(self) -> tuple[int, ...]:
        """The block of neighbours that the first registers hold, filled dimension by dimension in `order`."""
        tile, masks = [1] * len(self.outputs), list(self.masks["register"])
        for dim in self.order:
            tile[dim] = LinearLayout({"register": tuple(masks)}, self.outputs).run_length(dim)
            del masks[: log2(tile[dim])]
        return tuple(tile)

    @cached_property
    def shape_per_block(self) -> tuple[int, ...]:
        """The shape of the part that one block (CTA) holds."""
        return tuple(size // self.count_along("block", dim) for dim, size in enumerate(self.shape))

    def check_holds_all(self) -> None:
        for bit in range(self.output_bits):
            self.first_owner(1 << bit)

    def first_owner(self, mask: int) -> int:
        """The lowest index that maps to an element, with the first input in its lowest bits."""
        index = self.span.solve(mask)
        if index is None:
            raise Error(f"nothing in the layout holds the element {list(self.unpack(mask))}")
        return index

    def _mapped(self, columns: Sequence[int], outputs: dict[str, int]) -> LinearLayout:
        """This layout followed by the map that sends output bit i to `columns[i]`."""
        masks = {name: tuple([combine(columns, mask) for mask in each]) for name, each in self.masks.items()}
        return LinearLayout(masks, outputs)

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return (tuple(self.masks.items()), tuple(self.outputs.items()))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, LinearLayout) and self._key == other._key)

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        bases = {name: [list(basis) for basis in each] for name, each in self.bases.items()}
        return f"LinearLayout.from_bases({bases}, {self.outputs})"
