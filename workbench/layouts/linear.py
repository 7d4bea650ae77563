"""Triton's LinearLayout: which element of a tensor each register of each thread holds.

Take 4 lanes with 2 registers each, which hold a 2x4 tensor. A table would need 8 entries. A LinearLayout
keeps only 3, one for each bit of the register and lane numbers. Each entry is called a basis:

    register 1 -> element (0, 1)
    lane 1     -> element (0, 2)
    lane 2     -> element (1, 0)

The rest follows by XOR. Lane 3 is lane 1 ^ lane 2, so its register 1 holds (0, 1) ^ (0, 2) ^ (1, 0), which
is (1, 3). That rule is all that "linear over GF(2)" means.

>>> tile = LinearLayout.from_bases({"register": [(0, 1)], "lane": [(0, 2), (1, 0)]}, (2, 4))
>>> tile.apply(register=1, lane=3)
(1, 3)

`register` and `lane` are the input dimensions. The tensor's axes, `dim0` and `dim1`, are the output
dimensions. Every size is a power of two.

A basis of zero changes nothing, so that bit selects another copy of the same elements. Triton says that they
are replicated, or broadcast. Here lanes 2 and 3 repeat lanes 0 and 1:

>>> replicated = LinearLayout.from_bases({"lane": [(1,), (0,)]}, (2,))
>>> [replicated.apply(lane=lane) for lane in range(4)]
[(0,), (1,), (0,), (1,)]

The examples below use these two layouts. Names in parentheses are those of Triton's matching functions.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

from workbench.errors import Error
from workbench.layouts.gf2 import Span, combine, is_power_of_two, log2

Bases = tuple[tuple[int, ...], ...]
Masks = tuple[int, ...]


def tensor_dims(shape: Sequence[int]) -> dict[str, int]:
    """The output dimensions for a tensor: `{"dim0": shape[0], "dim1": shape[1], ...}`."""
    return {f"dim{dim}": size for dim, size in enumerate(shape)}


def _fields(sizes: dict[str, int]) -> dict[str, tuple[int, int]]:
    """Where each number lies when all are packed into one int: its shift and its largest value."""
    fields, shift = {}, 0
    for name, size in sizes.items():
        fields[name] = (shift, size - 1)
        shift += size.bit_length() - 1
    return fields


class LinearLayout:
    """A map from input dimensions to output dimensions, given by one basis for each input bit.

    `outputs` has the size of each output dimension. `masks` has the same facts as `bases`, with each basis
    packed into one int so that one `^` adds two of them. The first output dimension takes the lowest bits.
    Layouts are cached and shared, so never change either.

    >>> tile.bases
    {'register': ((0, 1),), 'lane': ((0, 2), (1, 0))}
    >>> tile.masks  # dim0 takes one bit, and dim1 the two above it
    {'register': (2,), 'lane': (4, 1)}
    """

    def __init__(self, masks: dict[str, Masks], outputs: dict[str, int]) -> None:
        self.masks = masks
        self.outputs = outputs
        self._fields = tuple(_fields(outputs).values())

    @classmethod
    def from_bases(
        cls, bases: Mapping[str, Iterable[Sequence[int]]], outputs: Mapping[str, int] | Sequence[int]
    ) -> LinearLayout:
        """`outputs` is a tensor's shape, or the size of each output dimension by name."""
        sizes = dict(outputs) if isinstance(outputs, Mapping) else tensor_dims(outputs)
        for name, size in sizes.items():
            if not is_power_of_two(size):
                raise Error(f"the size of {name} is {size}, which is not a power of two")
        pack = cls({}, sizes).pack
        return cls({name: tuple(pack(basis) for basis in each) for name, each in bases.items()}, sizes)

    @classmethod
    def identity(cls, size: int, input: str, output: str) -> LinearLayout:
        """Index i of `input` maps to coordinate i of `output` (`identity1D`)."""
        return cls.from_bases({input: [(1 << bit,) for bit in range(log2(size))]}, {output: size})

    @classmethod
    def zeros(cls, size: int, input: str, output: str) -> LinearLayout:
        """All `size` indices of `input` map to coordinate 0 of `output`: a broadcast (`zeros1D`)."""
        return cls.identity(size, input, output).with_outputs({output: 1})

    # What it is

    @cached_property
    def bases(self) -> dict[str, Bases]:
        return {name: tuple(map(self.unpack, masks)) for name, masks in self.masks.items()}

    @cached_property
    def inputs(self) -> dict[str, int]:
        """The size of each input dimension (`getInDimSize`)."""
        return {name: 1 << len(masks) for name, masks in self.masks.items()}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.outputs.values())

    @cached_property
    def output_bits(self) -> int:
        return sum(map(log2, self.outputs.values()))

    @cached_property
    def span(self) -> Span:
        """The elements that the bases can reach. The bases are numbered in the order of the inputs."""
        return Span(chain.from_iterable(self.masks.values()))

    def pack(self, coordinates: Sequence[int]) -> int:
        """An element's coordinates as one mask."""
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
        """The value of each input dimension, from one index that has the first of them in its lowest bits.

        >>> tile.split_index(0b101)
        {'register': 1, 'lane': 2}
        """
        values = {}
        for name, size in self.inputs.items():
            index, values[name] = divmod(index, size)
        return values

    def apply(self, /, **indices: int) -> tuple[int, ...]:
        """The coordinates of the element at these indices. An input that is left out counts as 0."""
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
        """Whether every element is held at least once."""
        return self.span.rank == self.output_bits

    @property
    def is_injective(self) -> bool:
        """Whether no element is replicated."""
        return not self.span.kernel

    # Algebra

    def compose(self, outer: LinearLayout) -> LinearLayout:
        """Apply this layout, and then `outer` to the result. Our outputs must be its inputs (`compose`).

        >>> offsets = LinearLayout.from_bases({"lane": [(2,), (4,)]}, {"offset": 8})
        >>> row_major = LinearLayout.from_bases({"offset": [(0, 1), (0, 2), (1, 0)]}, (2, 4))
        >>> offsets.compose(row_major).apply(lane=3)  # lane 3 reads offset 6
        (1, 2)
        """
        if self.outputs.keys() != outer.masks.keys() or any(
            size > outer.inputs[name] for name, size in self.outputs.items()
        ):
            raise Error(f"cannot compose: the outputs {self.outputs} do not fit the inputs {outer.inputs}")
        columns = [mask for name, size in self.outputs.items() for mask in outer.masks[name][: log2(size)]]
        return self._mapped(columns, outer.outputs)

    def invert(self) -> LinearLayout:
        """The layout from an element to its owner. Every element must have exactly one (`invert`).

        >>> tile.invert().apply(dim0=1, dim1=0)  # register 0 of lane 2
        (0, 2)
        """
        if not (self.is_surjective and self.is_injective):
            fault = "holds some elements twice" if self.is_surjective else "does not hold every element"
            raise Error(f"cannot invert a layout that {fault}")
        return self.pseudo_invert()

    def pseudo_invert(self) -> LinearLayout:
        """Like `invert`, but a replicated element maps to its first owner (`pseudoinvert`).

        >>> replicated.pseudo_invert().apply(dim0=1)  # lanes 1 and 3 hold it
        (1,)
        """
        masks = {
            name: tuple(self.first_owner(1 << shift + bit) for bit in range(log2(size)))
            for (name, size), (shift, _) in zip(self.outputs.items(), self._fields, strict=True)
        }
        return LinearLayout(masks, self.inputs)

    def invert_and_compose(self, other: LinearLayout) -> LinearLayout:
        """For each of our indices, the index at which `other` has the same element (`invertAndCompose`).

        If `other` is a layout of shared memory, this gives the offset to which each register is stored:

        >>> column_major = LinearLayout.from_bases({"offset": [(1, 0), (0, 1), (0, 2)]}, (2, 4))
        >>> tile.invert_and_compose(column_major).apply(register=1, lane=1)  # element (0, 3)
        (6,)

        An input dimension with the same name and bases in both layouts maps to itself. Apart from that, an
        element that `other` replicates maps to its first owner.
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
        """This layout as a tile, repeated as `outer` says (`operator*`).

        In each dimension that both have, the bits of `outer` go above ours. So lanes step over whole tiles:

        >>> (LinearLayout.identity(2, "register", "dim0") * LinearLayout.identity(4, "lane", "dim0")).bases
        {'register': ((1,),), 'lane': ((2,), (4,))}
        """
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
        """Keep only these input and output dimensions, in their present order (`sublayout`).

        >>> tile.sublayout(["lane"], ["dim1"]).bases
        {'lane': ((2,), (0,))}
        """
        kept_inputs = set(inputs)
        kept_outputs = set(self.outputs if outputs is None else outputs)
        if unknown := (kept_inputs - self.masks.keys()) | (kept_outputs - self.outputs.keys()):
            raise Error(f"this layout has no {', '.join(sorted(unknown))}")
        masks = {name: each for name, each in self.masks.items() if name in kept_inputs}
        sizes = {name: size for name, size in self.outputs.items() if name in kept_outputs}
        return LinearLayout(masks, self.outputs).with_outputs(sizes)

    def with_outputs(self, outputs: Mapping[str, int]) -> LinearLayout:
        """Reorder, add, drop or resize the output dimensions. A coordinate wraps round a smaller size.

        >>> tile.with_outputs({"dim0": 2, "dim1": 2}).bases  # lane 1 now repeats lane 0
        {'register': ((0, 1),), 'lane': ((0, 0), (1, 0))}
        """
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
        """The layout after `tt.trans`: dimension i is our dimension `order[i]` (`transposeLinearLayout`).

        >>> tile.permute([1, 0]).bases
        {'register': ((1, 0),), 'lane': ((2, 0), (0, 1))}
        """
        names = list(self.outputs)
        moved = self.with_outputs({names[dim]: self.shape[dim] for dim in order})
        return LinearLayout(moved.masks, tensor_dims(moved.shape))

    def reshape(self, shape: Sequence[int]) -> LinearLayout:
        """The layout after `tt.reshape`, if every element stays in its register (`reshapeLayout`).

        >>> tile.reshape([8]).bases  # elements are numbered row by row, so (1, 0) becomes 4
        {'register': ((1,),), 'lane': ((2,), (4,))}
        """
        if not all(map(is_power_of_two, shape)) or sum(map(log2, shape)) != self.output_bits:
            raise Error(f"cannot reshape {list(self.shape)} to {list(shape)}")
        backwards = LinearLayout(self.row_major, tensor_dims(shape[::-1]))
        return backwards.permute(range(len(shape) - 1, -1, -1))

    @cached_property
    def row_major(self) -> dict[str, Masks]:
        """Each basis as the number of its element, when elements are numbered row by row."""
        return self.with_outputs(dict(reversed(self.outputs.items()))).masks

    def without_copies(self, input: str = "register") -> LinearLayout:
        """Drop the zero bases of one input dimension (`removeZeroBasesAlongDim`)."""
        if all(self.masks[input]):
            return self
        return LinearLayout(self.masks | {input: tuple(filter(None, self.masks[input]))}, self.outputs)

    # Properties that passes ask about

    @cached_property
    def replication(self) -> dict[str, int]:
        """For each input dimension, the bits that only select another copy (`getFreeVariableMasks`).

        An index with none of these bits set is the first owner of its element.

        >>> replicated.replication
        {'lane': 2}
        """
        return self.split_index(sum(1 << log2(choice) for choice in self.span.kernel))

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The tensor's dimensions from fastest to slowest, like the `order` of an encoding.

        The bases of the first input dimension decide. Dimensions that they never move along come after, from
        last to first.
        """
        first = next(iter(self.bases.values()), ())
        seen = [next(dim for dim, value in enumerate(basis) if value) for basis in first if any(basis)]
        return tuple(dict.fromkeys([*seen, *reversed(range(len(self.outputs)))]))

    def run_length(self, dim: int, input: str = "register") -> int:
        """How many of the first indices of `input` hold consecutive elements along `dim`.

        >>> tile.run_length(dim=1), tile.run_length(dim=0)
        (2, 1)
        """
        shift, largest = self._fields[dim]
        length = 1
        for mask in self.masks[input]:
            if length > largest or mask != length << shift:
                break
            length *= 2
        return length

    def contiguity(self, dim: int = 0) -> int:
        """The widest vector access along `dim`, in elements (`getNumConsecutiveInOut`, for dimension 0).

        This is the `run_length` of the first input dimension, cut short if another basis reorders the run.
        Here lane 1 has its registers at 6, 7, 4, 5, so only pairs stay in order:

        >>> swizzled = LinearLayout.from_bases({"register": [(1,), (2,)], "lane": [(6,)]}, (8,))
        >>> swizzled.run_length(0), swizzled.contiguity()
        (4, 2)
        """
        if not self.masks or not self.outputs:
            return 1
        length = self.run_length(dim, next(iter(self.masks)))
        others = 0
        for mask in list(chain.from_iterable(self.masks.values()))[log2(length) :]:
            others |= mask
        along = self.unpack(others)[dim]
        return min(length, along & -along) if along else length

    def count_along(self, input: str, dim: int) -> int:
        """How many lanes, warps or CTAs lie along `dim`: 2 to the number of their bases that move along it.

        >>> tile.count_along("lane", dim=1)
        2
        """
        along = self.dim_mask(dim)
        return 1 << sum(1 for mask in self.masks[input] if mask & along)

    @cached_property
    def leading_tile(self) -> tuple[int, ...]:
        """The shape of the consecutive elements in a thread's first registers (`getContigPerThread`)."""
        tile, masks = [1] * len(self.outputs), list(self.masks["register"])
        for dim in self.order:
            tile[dim] = LinearLayout({"register": tuple(masks)}, self.outputs).run_length(dim)
            del masks[: log2(tile[dim])]
        return tuple(tile)

    @cached_property
    def shape_per_block(self) -> tuple[int, ...]:
        """The shape of the part that one CTA holds (`getShapePerCTA`)."""
        return tuple(size // self.count_along("block", dim) for dim, size in enumerate(self.shape))

    def check_holds_all(self) -> None:
        for bit in range(self.output_bits):
            self.first_owner(1 << bit)

    def first_owner(self, mask: int) -> int:
        """The lowest index that holds the element `mask`. `split_index` takes it apart."""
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
