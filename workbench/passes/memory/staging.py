"""Tensors that pass through shared memory: their layout there, and how their users come to read it."""

from __future__ import annotations

from workbench.hardware.tensor_maps import SWIZZLES
from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import MemDescType, ShapedType, Type, bit_width, memdesc
from workbench.layouts import NvmmaShared
from workbench.passes.inserting import Site
from workbench.passes.memory.insert_proxy_fences import FENCE

#: A swizzle permutes the chunks of this many rows.
_SWIZZLED_ROWS = 8


def bytes_in(type_: Type) -> int:
    assert isinstance(type_, ShapedType)
    return type_.size * bit_width(type_) // 8


def tile_encoding(tile: ShapedType, transposed: bool = False) -> NvmmaShared:
    """For tensor cores and TMA: the widest swizzle that a row fills, which has the fewest bank conflicts."""
    width = tile.shape[0 if transposed else -1]
    row = width * bit_width(tile) // 8 if tile.size >= _SWIZZLED_ROWS * width else 0
    return NvmmaShared(
        max(each for each in SWIZZLES if each <= row), transposed, bit_width(tile), rank=tile.rank
    )


def unconverted(value: Value) -> Value:
    """Shared memory can be written from any layout, so a conversion before that is wasted."""
    source = value.defining_op
    return source.operands[0] if source and source.name == "ttg.convert_layout" else value


def shares_buffer(user: Op, encoding: object) -> bool:
    """Whether it only puts a tensor into shared memory in this layout, for reading."""
    made = user.result.type if user.name == "ttg.local_alloc" else None
    return isinstance(made, MemDescType) and made.encoding == encoding and not made.mutable


def read_from(buffer: Value, load: Op) -> None:
    """Erase a load whose tensor is in a buffer by now. Each of its users reads that in the way it needs."""
    assert isinstance(buffer.type, MemDescType)
    for user in load.result.users:
        if shares_buffer(user, buffer.type.encoding):
            if user.next and user.next.name == FENCE:
                user.next.erase()  # It was for the threads' stores, which are gone.
            user.replace_with(buffer)
        elif user.name == "ttg.convert_layout":
            user.replace_with(
                Site(user).value(user.result.name, "ttg.local_load", [buffer], user.result.type)
            )
    if load.result.is_used:
        load.result.replace_all_uses_with(
            Site(load).value(load.result.name, "ttg.local_load", [buffer], load.result.type)
        )
    load.erase()
    _make_views_mutable(buffer)


def _make_views_mutable(buffer: Value) -> None:
    for user in buffer.users:
        for view in user.results if row_of(user).view or row_of(user).waits else ():
            if isinstance(old := view.type, MemDescType) and (
                row_of(user).view or user.operands[view.index] is buffer
            ):
                view.set_type(memdesc(old.shape, old.element, old.encoding, old.space, True, old.alloc_shape))
                _make_views_mutable(view)
