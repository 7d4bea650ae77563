"""Constants, and ranges of indices."""

from __future__ import annotations

import re
from functools import lru_cache

from workbench.errors import Error
from workbench.ir.graph import Op
from workbench.ir.text.literals import NUMBER
from workbench.ir.types import TOKEN, MemDescType, ScalarType, TensorDescType, TensorType, Type, element_of
from workbench.number_types import float_bits
from workbench.passes.lowering.builder import signed
from workbench.passes.lowering.code import WIDTHS
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.plans.registers import bytes_of, register_type

_LITERAL = re.compile(rf"{NUMBER}|true|false")


@lru_cache(maxsize=1024)
def _bits_of_elements(text: str, type_: Type) -> tuple[int, ...]:
    """One pattern of bits for the whole constant, or one for each element."""
    element, literal = element_of(type_), text.partition(" : ")[0]
    if not isinstance(element, ScalarType) or not (
        literal.startswith("dense<") or _LITERAL.fullmatch(literal)
    ):
        raise Error(f"its value {literal[:40]} is not made of numbers")
    if literal.startswith('dense<"0x'):
        data, size = bytes.fromhex(literal.split('"')[1][2:]), bytes_of(element)
        if element.bits == 1 and isinstance(type_, TensorType) and len(data) * 8 < type_.size + 8:
            return tuple(data[at // 8] >> at % 8 & 1 for at in range(type_.size))
        return tuple(int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size))
    return tuple(_bits(number, element) for number in _LITERAL.findall(literal))


def _bits(number: str, element: ScalarType) -> int:
    if number in ("true", "false"):
        return number == "true"
    return (
        float_bits(float(number), element.text) if element.is_float and "x" not in number else int(number, 0)
    )


@lowers("arith.constant")
def constant(cx: Lowering, op: Op) -> None:
    """One LLVM constant serves every register."""
    b, type_, layout = cx.b, register_type(op.result.type), cx.layout(op.result)
    elements = _bits_of_elements(op.attrs["value"], op.result.type)
    if len(elements) == 1:
        cx[op.result] = [b.const(elements[0], type_)] * layout.count
        return
    cx.explain("table", "The elements differ, so each thread reads its own from a table in constant memory.")
    size, space, symbol = bytes_of(op.result.type), cx.target.global_space, f"table{op.id}"
    stored = f"i{8 * size}"
    numbers = ", ".join(str(signed(bits % (1 << WIDTHS[type_]), stored)) for bits in elements)
    b.program.declarations[symbol] = (
        f"llvm.mlir.global internal constant @{symbol}(dense<[{numbers}]> : "
        f"tensor<{len(elements)}x{stored}>) "
        f"{{addr_space = {space} : i32}} : !llvm.array<{len(elements)} x {stored}>"
    )
    table = b.address_of(symbol, space)
    loaded = [b.load(b.advance(table, b.mul(index, size)), stored, size) for index in cx.indices(layout)]
    cx[op.result] = cx.from_memory(loaded, type_) if type_ == "i1" else [b.bitcast(x, type_) for x in loaded]


@lowers("ub.poison")
def poison(cx: Lowering, op: Op) -> None:
    """Any value will do, and zero is one."""
    type_ = op.result.type
    if type_ is TOKEN:
        cx[op.result] = []
    elif isinstance(type_, TensorDescType):
        rank = type_.block.rank
        cx[op.result] = [cx.b.const(0, each) for each in ("i64", *["i32"] * rank, *["i64"] * rank, "i32")]
    elif isinstance(type_, MemDescType):
        cx[op.result] = [cx.b.i32(0)] * 2
    else:
        cx[op.result] = [cx.b.const(0, register_type(type_))] * cx.layout(op.result).count


@lowers("tt.make_range")
def make_range(cx: Lowering, op: Op) -> None:
    """A thread computes its first index from its id by the layout's bases; the others differ by constants."""
    start = op.attr("start")
    cx[op.result] = [cx.b.add(index, start) for index in cx.indices(cx.layout(op.result))]


@lowers("ttg.warp_id")
def warp_id(cx: Lowering, op: Op) -> None:
    """The thread's id, less its lane."""
    cx[op.result] = [cx.b.lshr(cx.thread, cx.warp_size.bit_length() - 1)]
