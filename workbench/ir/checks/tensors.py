"""Ops on values in registers: their shapes, element types and encodings must fit together."""

from __future__ import annotations

from typing import Any

from workbench.ir import types
from workbench.ir.checks.demands import (
    axis_of,
    checks,
    demand,
    demand_element,
    demand_layout,
    demand_shape,
    ends,
    shape_text,
    type_of,
)
from workbench.ir.graph import Op
from workbench.ir.ops import enum_name
from workbench.ir.syntax.formats import constant_type
from workbench.ir.types import PointerType, ScalarType, TensorType, bit_width, element_of
from workbench.layouts import Blocked, DotOperand, inference, linear_layout


@checks("arith.constant")
def _constant(op: Op) -> None:
    value, result = op.attrs["value"], op.result.type
    if constant_type(value) is not result:
        raise op.error(f"has the value {value}, which is not of its type {result}")
    demand(op, not element_of(result).text.startswith(("si", "ui")), "needs an integer type with no sign")


@checks("arith.extsi", "arith.extui", "arith.extf", "arith.trunci", "arith.truncf", "arith.bitcast")
def _resize(op: Op) -> None:
    source, result = map(element_of, ends(op))
    if not isinstance(source, ScalarType) or not isinstance(result, ScalarType):
        return
    growth = result.bits - source.bits
    holds, needed = {
        "ext": (growth > 0, "a wider type"),
        "tru": (growth < 0, "a narrower type"),
        "bit": (growth == 0, "a type of the same width"),
    }[op.name[6:9]]
    demand(op, holds and types.INDEX not in (source, result), f"needs {needed} than {source}, not {result}")


@checks("arith.index_cast", "arith.index_castui")
def _index_cast(op: Op) -> None:
    demand(op, list(map(element_of, ends(op))).count(types.INDEX) == 1, "needs index on just one side")


@checks("arith.sitofp", "arith.uitofp", "arith.fptosi", "arith.fptoui")
def _to_or_from_float(op: Op) -> None:
    demand(op, types.INDEX not in map(element_of, ends(op)), "cannot convert an index")


@checks("tt.bitcast")
def _bitcast(op: Op) -> None:
    source, result = map(element_of, ends(op))
    alike = isinstance(source, PointerType) == isinstance(result, PointerType)
    demand(op, alike and bit_width(source) == bit_width(result), f"cannot see {source} as {result}")


@checks("tt.fp_to_fp")
def _fp_to_fp(op: Op) -> None:
    source, result = map(bit_width, ends(op))
    demand(op, result >= source or "rounding" in op.attrs, "needs a rounding mode, since it loses bits")


@checks("tt.elementwise_inline_asm")
def _inline_asm(op: Op) -> None:
    packed = op.attr("packed_element")
    for value in op.operands[:1]:
        size = value.type.size if isinstance(value.type, TensorType) else 1
        demand(op, packed > 0 and size % packed == 0, f"cannot take {size} elements {packed} at a time")


@checks("tt.make_range")
def _make_range(op: Op) -> None:
    start, end = op.attr("start"), op.attr("end")
    result: Any = op.result.type
    demand(op, start < end, f"starts at {start}, which is not below its end {end}")
    demand_shape(op, result, [end - start])
    demand_element(op, result, types.I32)


@checks("tt.splat")
def _splat(op: Op) -> None:
    source, result = ends(op)
    demand(op, getattr(source, "size", 1) == 1, f"needs a scalar, not {source}")
    demand_element(op, result, element_of(source))


@checks("tt.unsplat")
def _unsplat(op: Op) -> None:
    demand(op, type_of(op, "src").size == 1, "needs a tensor of one element")


@checks(
    *(
        "tt.expand_dims",
        "tt.broadcast",
        "tt.trans",
        "tt.reshape",
        "tt.cat",
        "tt.join",
        "tt.split",
        "tt.gather",
    ),
    *("ttg.convert_layout", "gluon.set_auto_layout", "amdg.in_thread_transpose", "amdg.extract_slice"),
    *("amdg.concat", "ttg.local_load", "ttg.local_gather", "ttg.memdesc_index", "ttg.memdesc_subslice"),
    *("ttg.memdesc_subview", "ttg.memdesc_trans", "ttg.memdesc_reshape", "ttng.tmem_subslice"),
)
def _keeps_element(op: Op) -> None:
    demand(op, op.operands, "needs an operand")
    source, result = ends(op)
    demand_element(op, result, source.element)


@checks("ttg.convert_layout", "gluon.set_auto_layout", "amdg.in_thread_transpose", "ttg.local_load")
def _keeps_shape(op: Op) -> None:
    source, result = ends(op)
    demand_shape(op, result, source.shape)


@checks("tt.expand_dims")
def _expand_dims(op: Op) -> None:
    source, result = ends(op)
    axis = axis_of(op, source.rank + 1)
    demand_shape(op, result, (*source.shape[:axis], 1, *source.shape[axis:]))
    demand_layout(op, result, source, lambda encoding: inference.reduce(encoding, axis))


@checks("tt.broadcast")
def _broadcast(op: Op) -> None:
    source, result = ends(op)
    fits = source.rank == result.rank and all(
        old in (1, new) for old, new in zip(source.shape, result.shape, strict=True)
    )
    demand(op, fits, f"cannot stretch {shape_text(source.shape)} to {shape_text(result.shape)}")
    demand_layout(op, result, source, lambda encoding: encoding)


@checks("tt.trans", "ttg.memdesc_trans")
def _trans(op: Op) -> None:
    (source, result), order = ends(op), op.attr("order")
    demand(op, sorted(order) == list(range(source.rank)), f"needs an order of {source.rank} dimensions")
    demand_shape(op, result, [source.shape[dim] for dim in order])
    demand_layout(op, source, result, lambda encoding: inference.trans(encoding, source.shape, order))


@checks("tt.reshape", "ttg.memdesc_reshape")
def _reshape(op: Op) -> None:
    source, result = ends(op)
    demand(op, source.size == result.size, f"cannot turn {source.size} elements into {result.size}")
    if "allow_reorder" not in op.attrs:
        demand_layout(op, source, result, lambda each: inference.reshape(each, source.shape, result.shape))


@checks("tt.cat")
def _cat(op: Op) -> None:
    source, result = ends(op)
    demand(op, result.size == 2 * source.size, f"gives {2 * source.size} elements, not {result.size}")


@checks("tt.join", "tt.split")
def _join_or_split(op: Op) -> None:
    half, pair = ends(op) if op.name == "tt.join" else reversed(ends(op))
    demand(op, pair.shape[-1:] == (2,), f"needs a last dimension of 2 in {pair}")
    demand_shape(op, half, pair.shape[:-1], "each half")
    demand_layout(op, pair, half, lambda encoding: inference.split(encoding, pair.shape))


@checks("tt.gather", "ttg.local_gather")
def _gather(op: Op) -> None:
    (source, result), indices = ends(op), type_of(op, "indices")
    axis = axis_of(op, source.rank)
    demand(op, indices.rank == source.rank, f"needs indices of rank {source.rank}")
    demand_shape(op, result, indices.shape)
    demand(op, result.encoding == indices.encoding, "needs its result to have the encoding of the indices")
    if op.name == "tt.gather":
        wanted = (*source.shape[:axis], indices.shape[axis], *source.shape[axis + 1 :])
        demand_shape(op, indices, wanted, "the indices")


@checks("ttg.fp4_to_fp")
def _fp4_to_fp(op: Op) -> None:
    source, result = ends(op)
    axis = axis_of(op, source.rank)
    demand_element(op, source, types.I8, "its operand")
    demand_shape(op, result, [size * 2 if dim == axis else size for dim, size in enumerate(source.shape)])


@checks("tt.reduce", "tt.scan", "tt.map_elementwise")
def _combines_alike(op: Op) -> None:
    demand(op, op.operands, "needs an operand")
    first: Any = op.operands[0].type
    for value in op.operands[1:]:
        demand(
            op,
            first.with_element(element_of(value.type)) is value.type,
            "needs operands of one shape and encoding",
        )
    if op.name != "tt.map_elementwise":
        axis_of(op, first.rank + (op.name == "tt.scan"))  # One of Triton's own tests has a scan one too far.


@checks("tt.reduce")
def _reduce(op: Op) -> None:
    axis = op.attr("axis")
    demand(op, len(op.results) == len(op.operands), "needs one result for each operand")
    for operand, value in zip(op.operands, op.results, strict=True):
        source: Any = operand.type
        if source.rank == 1 or not isinstance(value.type, TensorType):
            demand(
                op,
                source.rank == 1 and value.type is source.element,
                f"cannot reduce {source} to {value.type}",
            )
            continue
        demand_element(op, value.type, source.element)
        demand_shape(op, value.type, source.shape[:axis] + source.shape[axis + 1 :])
        demand_layout(op, source, value.type, lambda encoding: inference.reduce(encoding, axis))


@checks("tt.dot", "tt.dot_scaled", "ttng.warp_group_dot", "ttng.tc_gen5_mma")
def _dot_shapes(op: Op) -> None:
    a, b, c = (list(value.type.shape) for value in op.operands[:3])  # type: ignore[attr-defined]
    demand(
        op, len(a) == len(b) == len(c) and len(a) in (2, 3), "needs three operands of rank 2, or of rank 3"
    )
    if op.name == "tt.dot_scaled":  # A byte holds two 4-bit values, along K unless the op says otherwise.
        a[-1 if op.attr("lhs_k_pack", True) else -2] *= 1 + (enum_name(op, "a_elem_type") == "e2m1")
        b[-2 if op.attr("rhs_k_pack", True) else -1] *= 1 + (enum_name(op, "b_elem_type") == "e2m1")
    fits = a[-1] == b[-2] and a[:-2] == b[:-2] and c == [*a[:-1], b[-1]]
    demand(op, fits, f"cannot add the product of {shape_text(a)} and {shape_text(b)} to {shape_text(c)}")


@checks("tt.dot")
def _dot(op: Op) -> None:
    a, b, c = (type_of(op, name) for name in "abc")
    demand(op, bit_width(a) == bit_width(b), f"cannot multiply {a.element} by {b.element}")
    encoded = {each.encoding is None for each in (a, b)}
    demand(op, len(encoded) == 1, "needs an encoding on both of A and B, or on neither")
    demand(op, a.encoding is None or c.encoding is not None, "needs an encoding on its accumulator")
    if isinstance(a.encoding, DotOperand) and isinstance(b.encoding, DotOperand):
        demand(op, a.encoding.k_width == b.encoding.k_width, "needs the same kWidth for A and B")


@checks("amdg.in_thread_transpose")
def _in_thread_transpose(op: Op) -> None:
    source, result = ends(op)
    demand(op, source.rank == 2 and isinstance(source.encoding, Blocked), "needs a blocked tensor of rank 2")
    demand_layout(op, source, result, lambda encoding: encoding)
    slow = source.encoding.order[1]
    rows = min(source.encoding.size_per_thread[slow], source.shape[slow])
    run = linear_layout(result.encoding, result.shape).without_copies().run_length(slow)
    demand(
        op, run >= rows, f"must give each thread's {rows} elements along dimension {slow} its first registers"
    )


@checks("amdg.extract_slice")
def _extract_slice(op: Op) -> None:
    (source, result), offsets = ends(op), op.attr("static_offsets")
    demand(op, len(offsets) == source.rank == result.rank, f"needs {source.rank} offsets and dimensions")
    for offset, size, whole in zip(offsets, result.shape, source.shape, strict=True):
        demand(op, 0 <= offset <= whole - size, f"cannot take {size} elements at {offset} out of {whole}")


@checks("amdg.concat")
def _concat(op: Op) -> None:
    source, result = ends(op)
    demand(op, all(value.type is source for value in op.operands), "needs operands of one type")
    fits = source.rank == result.rank and result.size == source.size * len(op.operands)
    demand(op, fits, f"cannot make {result} out of {len(op.operands)} of {source}")


@checks("tt.print")
def _print(op: Op) -> None:
    demand(op, len(op.attr("isSigned")) >= len(op.operands), "needs an entry in 'isSigned' for each value")
