"""Emulates Hopper's and Blackwell's multiplications.

The product is computed at once. For the race check, the tensor core holds its operands until a wait.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from workbench.emulator.coroutine import Coroutine, coroutine
from workbench.emulator.machine import engines
from workbench.emulator.machine.state import Engine, Thread
from workbench.emulator.native import as_array
from workbench.emulator.tensor_core import Dense, Product, put, taint_total
from workbench.ir.graph import Op, Value
from workbench.ir.ops import enum_name
from workbench.ir.types import MemDescType, ShapedType, element_of
from workbench.layouts.gf2 import Span, log2
from workbench.layouts.thread_layout import ThreadLayout
from workbench.number_types import FLOATS, dtype_named
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.targets.cpu.rules import mbarriers
from workbench.targets.cpu.rules.table import lowers
from workbench.targets.cpu.rules.tensor_memory import no_tokens, scale_steps
from workbench.targets.cpu.rules.views import buffer_of, tile_of, view_type

_SCALED_TYPES = {
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "e2m1": "float4_e2m1fn",
    "bf16": "bfloat16",
    "fp16": "float16",
}


def _shape(op: Op, value: Value) -> tuple[int, int]:
    if not isinstance(value.type, ShapedType) or value.type.rank != 2:
        raise op.error(f"multiplies matrices, and {value!r} is not one")
    return value.type.shape[0], value.type.shape[1]


def _sizes(op: Op) -> tuple[int, int, int]:
    """M, N and K of a product without scales."""
    (rows, depth), right, total = (_shape(op, value) for value in op.operands[:3])
    if right != (depth, total[1]) or total[0] != rows:
        raise op.error("has operands whose shapes are not MxK, KxN and MxN")
    return *total, depth


def _bits(size: int) -> list[int]:
    return [1 << bit for bit in range(log2(size))]


def _steps(rows: Sequence[int], columns: Sequence[int], width: int, matrix: Dense) -> list[int]:
    """Steps through a view that fill a dense matrix. Its padding repeats the columns."""
    padding = [0] * (log2(matrix.columns) - len(columns))
    return [*columns, *padding, *(row * width for row in rows)]


def _clear_unless(b: Coroutine, keep: Reg, mailbox: Reg, total: Dense) -> None:
    with b.when(b.not_(keep)):
        b.ask(engines.clear, b.thread, b.beyond(mailbox, total.start), total.end - total.start)


def _finish_group(b: Coroutine, is_async: bool) -> None:
    b.ask(engines.close_group, b.thread, Engine.TENSOR_CORE)
    if not is_async:
        b.ask(engines.wait_for_engine, b.thread, Engine.TENSOR_CORE, 0)


@lowers("ttng.warp_group_dot")
def warp_group_dot(cx: Lowering, op: Op) -> None:
    """Each warp multiplies the rows and columns of which it holds results."""
    b, (left, right, total), layout = coroutine(cx.b), op.operands[:3], cx.layout(op.result)
    _, width, depth = _sizes(op)
    held, every_k = layout.register + layout.lane, _bits(depth)
    rows = sorted({basis // width for basis in held} - {0})
    columns = sorted({basis % width for basis in held} - {0})
    types = [str(element_of(value.type)) for value in (left, right, total)]
    product = Product.of(types, 1 << len(rows), 1 << len(columns), depth)

    def places(
        own: ThreadLayout, matrix: Dense, across: Sequence[int], mailbox: Reg
    ) -> tuple[Reg, list[int]]:
        """A pointer to this lane's first element in a dense matrix, and the offset of each register."""
        spans = Span(rows), Span(across)

        def offset(element: int) -> int:
            row, column = map(Span.solve, spans, divmod(element, own.shape[1]))
            if row is None or column is None:
                raise op.error("has a left operand whose warps do not hold the rows of their results")
            return matrix.offset(row, column)

        start = b.add(b.linear([offset(basis) for basis in own.lane], cx.lane), matrix.start)
        return b.advance(mailbox, start), [offset(element) for element in own.elements]

    def read(view: Value, steps: list[int], of_warps: list[int], matrix: Dense) -> None:
        buffer = buffer_of(cx, view)
        start = b.linear([0] * len(layout.lane) + [buffer.offset(basis) for basis in of_warps], cx.thread)
        b.ask(engines.read_tile, *tile_of(cx, view, steps, start), b.beyond(inbox, matrix.start))

    outbox = b.outbox(product.total.end)
    start, offsets = places(layout, product.total, columns, outbox)
    put(b, start, dict(zip(offsets, product.to_total(b, cx[total], types[2]), strict=True)))
    if not isinstance(left.type, MemDescType):
        start, offsets = places(cx.layout(left), product.left, every_k, outbox)
        put(b, start, dict(zip(offsets, cx[left], strict=True)))
    inbox = b.inbox()
    with b.first_lane():
        if isinstance(left.type, MemDescType):
            of_warps = [basis // width * depth for basis in layout.warp]
            read(left, _steps(rows, every_k, depth, product.left), of_warps, product.left)
        of_warps = [basis % width for basis in layout.warp]
        read(right, _steps(every_k, columns, width, product.right), of_warps, product.right)
        if use := op.optional_operand("useC"):
            _clear_unless(b, cx.scalar(use), inbox, product.total)
        product.compute(b, inbox)
        _finish_group(b, op.attr("isAsync"))
    start, offsets = places(layout, product.total, columns, inbox)
    results = [b.load(b.beyond(start, offset), product.total.element, 1) for offset in offsets]
    cx[op.result] = product.from_total(b, results, types[2])


@lowers("ttng.warp_group_dot_wait")
def warp_group_wait(cx: Lowering, op: Op) -> None:
    """All but the warp's newest `pendings` multiplications have finished reading shared memory."""
    b = coroutine(cx.b)
    with b.first_lane():
        b.ask(engines.wait_for_engine, b.thread, Engine.TENSOR_CORE, op.attr("pendings"))
    cx.bind(op.results, [cx[value] for value in op.operands])


@lowers("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")
def tensor_core_dot(cx: Lowering, op: Op) -> None:
    """One thread has the tensor core multiply into tensor memory, and then arrive at the op's mbarriers."""
    b, condition, barriers = coroutine(cx.b), cx.scalar(op.operand("pred")), op.operand_group("barriers")
    if op.attr("two_ctas"):
        raise op.error("needs two CTAs, and only one can be lowered")
    with b.first_thread(condition):
        is_plain = op.name == "ttng.tc_gen5_mma" and str(element_of(op.operand("d").type)) in ("f32", "i32")
        (_multiply if is_plain else _multiply_in_numpy)(cx, op)
        _finish_group(b, op.attr("is_async") or bool(barriers))
    for barrier, wanted in zip(barriers, op.operand_group("barrier_preds"), strict=True):
        mbarriers.commit(cx, barrier, b.and_(condition, cx.scalar(wanted)))
    no_tokens(cx, op.results)


def _multiply(cx: Lowering, op: Op) -> None:
    b, views = coroutine(cx.b), op.operands[:3]
    types = [str(element_of(view.type)) for view in views]
    if op.attr("is_unsigned"):
        types[:2] = "ui8", "ui8"
    product = Product.of(types, *_sizes(op))
    mailbox, keep = b.outbox(product.total.end), cx.scalar(op.operand("useD"))
    for view, matrix in zip(views, product, strict=True):
        height, width = _shape(op, view)
        tile = tile_of(cx, view, _steps(_bits(height), _bits(width), width, matrix))
        with b.when(keep if matrix is product.total else None):
            b.ask(engines.read_tile, *tile, b.beyond(mailbox, matrix.start))
    _clear_unless(b, keep, mailbox, product.total)
    product.compute(b, mailbox)
    b.ask(engines.write_tile, *tile, b.beyond(mailbox, product.total.start))


def _multiply_in_numpy(cx: Lowering, op: Op) -> None:
    """For the rarer forms: with scales, or with a narrow total."""
    b, views = coroutine(cx.b), list(op.operands[:3])
    shapes, steps = [_shape(op, view) for view in views], list[list[int] | None]([None] * 3)
    dtypes = [dtype_named(FLOATS.get(str(element_of(view.type)), "float8_e8m0fnu")) for view in views]
    if op.name == "ttng.tc_gen5_mma_scaled":
        dtypes[:2] = (dtype_named(_SCALED_TYPES[str(enum_name(op, name))]) for name in ("a_type", "b_type"))
        for name, rows in zip(("a_scale", "b_scale"), shapes[2], strict=True):
            scales = view_type(op.operand(name))
            rows = scales.shape[0] if scales.rank == 2 and scales.shape[0] >= rows else max(rows, 128)
            views.append(op.operand(name))
            shapes.append((rows, scales.size // rows))
            steps.append(scale_steps(views[-1], rows))
            dtypes.append(dtype_named(FLOATS.get(str(scales.element), "float8_e8m0fnu")))
    matrices: list[Dense] = []
    for view, shape, dtype in zip(views, shapes, dtypes, strict=True):
        matrices.append(Dense(str(element_of(view.type)), *shape, matrices[-1].end if matrices else 0))
        if matrices[-1].size != np.dtype(dtype).itemsize:
            raise op.error(f"cannot take {view!r}, which holds {matrices[-1].element}, as {np.dtype(dtype)}")

    def multiply(thread: Thread | None, data: int) -> None:
        left, right, total, *scales = (
            as_array(data + matrix.start, matrix.rows * matrix.columns, dtype).reshape(matrix.rows, -1)
            for matrix, dtype in zip(matrices, dtypes, strict=True)
        )
        with np.errstate(all="ignore"):
            factors = map(_decoded, (left, right.T), total.shape, scales or (None, None))
            total[...] = total.astype(np.float32) + next(factors) @ next(factors).T

    try:
        rehearsal = np.zeros(matrices[-1].end, np.uint8)
        multiply(None, rehearsal.ctypes.data)
    except ValueError:
        raise op.error("has operands and scales whose shapes or types do not fit each other") from None
    mailbox, keep = b.outbox(matrices[-1].end), cx.scalar(op.operand("useD"))
    for view, own, matrix in zip(views, steps, matrices, strict=True):
        with b.when(keep if matrix is matrices[2] else None):
            b.ask(engines.read_tile, *tile_of(cx, view, own), b.beyond(mailbox, matrix.start))
    _clear_unless(b, keep, mailbox, matrices[2])
    if b.plan.is_careful:
        taint_total(b, mailbox, *matrices[:3])
    b.serve(multiply, mailbox)
    b.ask(engines.write_tile, *tile_of(cx, views[2]), b.beyond(mailbox, matrices[2].start))


def _decoded(factor: np.ndarray, rows: int, scales: np.ndarray | None) -> np.ndarray:
    """A factor with k along its rows, as f32. A byte of fp4 holds two neighbours, along k or across it."""
    if factor.dtype.name == _SCALED_TYPES["e2m1"]:
        pairs, along_k = factor.view(np.uint8), len(factor) == rows
        factor = np.stack([pairs & 15, pairs >> 4], 1 + along_k).reshape(rows, -1).view(factor.dtype)
    values = factor.astype(np.float32)
    if scales is None:
        return values
    return values * np.repeat(scales[:rows].astype(np.float32), values.shape[1] // scales.shape[1], 1)
