"""What MLIR cannot check for dialects that it does not know. Each check raises `Error` at the op."""

from __future__ import annotations

import re
from collections.abc import Iterable

from workbench.errors import Error
from workbench.ir.checks import memory, tensors  # noqa: F401  (they fill OWN_CHECKS)
from workbench.ir.checks.demands import OWN_CHECKS, axis_of, ends
from workbench.ir.checks.dominance import check_dominance, check_uses
from workbench.ir.checks.regions import check_calls, check_neighbours
from workbench.ir.checks.signatures import check_outline, check_types
from workbench.ir.checks.threads import Threads, check_value_types
from workbench.ir.graph import Graph, Op
from workbench.ir.ops import ROWS, row_of
from workbench.ir.syntax import upstream
from workbench.ir.text.memo import Memo
from workbench.ir.types import TensorType

_LEADING_NUMBER = re.compile(r"^(?:dense<)?-?\d[\w.+-]*>? ")
_CALLS = ("tt.call", "func.call")
_NEIGHBOURLY = frozenset(name for name, row in ROWS.items() if row.terminator or row.regions != 0)
_passed: Memo[bool] = Memo()


def check_op(op: Op) -> None:
    """What holds after each step of a pass. Types may disagree and regions be unfinished until it ends."""
    row = row_of(op)
    if row.known and not op.regions:
        check_outline(op, row)
    check_uses(op)


def check_graph(graph: Graph) -> bool:
    """Check everything. Tells whether the graph has ops that only MLIR can check."""
    calls, neighbourly, has_foreign = [], [], False
    pending: list[tuple[Op | None, Threads]] = [(graph.root, Threads())]
    while pending:
        op, threads = pending.pop()
        while op is not None:
            name = op._name
            attrs: Iterable[object] = op._attrs.items()
            if name == "arith.constant":  # Only the type of its value matters.
                attrs = [(key, _LEADING_NUMBER.sub("", text)) for key, text in op._attrs.items()]
            # Most ops are like one that has passed already, but for which values they use.
            likeness = (
                name,
                threads,
                *attrs,
                *[value._type for value in op._operands],
                len(op._regions),
                len(op._successors),
                *[value._type for value in op._results],
            )
            if likeness not in _passed:
                _check_alone(op, threads)
                _passed[likeness] = True
            if name in _NEIGHBOURLY or op._successors:
                neighbourly.append(op)
            elif name in _CALLS:
                calls.append(op)
            if name not in ROWS or (name.startswith("llvm.") and name != "llvm.intr.assume"):
                has_foreign |= upstream.is_upstream(name)
            if op._regions:
                pending.append((op._next, threads))
                pending += _inside(op, threads)
                break
            op = op._next
    for op in neighbourly:
        check_neighbours(op, row_of(op))
    check_calls(calls)
    check_dominance(graph.root)
    return has_foreign


def check_runnable(graph: Graph) -> None:
    """What Triton lets through in a file, though it has no meaning. Lowering asks for this as well."""
    pending = [(graph.root, Threads(graph.num_warps, graph.warp_size, graph.num_ctas))]
    while pending:
        op, threads = pending.pop()
        check_value_types(op, threads)
        for value in (*op._results, *op._operands):
            if isinstance(value._type, TensorType) and value._type.encoding is None:
                raise op.error(f"cannot run, since {value!r} has no encoding")
        if op._name == "tt.scan":
            axis_of(op, ends(op)[0].rank)
        if op._name == "tt.splat" and isinstance(op._operands[0]._type, TensorType):
            raise op.error("needs a scalar")
        for index, region in enumerate(op._regions):
            inside = threads.inside(op, index)
            pending += [(inner, inside) for block in region for inner in reversed(block.ops)]


def _check_alone(op: Op, threads: Threads) -> None:
    row = row_of(op)
    if not row.known:
        return
    check_types(op, row, check_outline(op, row))
    if op._name.startswith(("tt.", "ttg.", "ttng.")):
        check_value_types(op, threads)
    try:
        for check in OWN_CHECKS.get(op._name, ()):
            check(op)
    except Error as error:
        if error.place is None:
            raise op.error(f"has an encoding that does not fit: {error.cause}") from None
        raise


def _inside(op: Op, threads: Threads) -> list[tuple[Op | None, Threads]]:
    starts = [
        (block._first, threads.inside(op, index))
        for index, region in enumerate(op._regions)
        for block in region
    ]
    return starts[::-1]
