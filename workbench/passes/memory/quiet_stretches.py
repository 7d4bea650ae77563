"""The ops around a load or store of tensor memory that neither synchronise nor use that memory.

ptxas moves nothing past a `tcgen05.wait` or a `tcgen05.fence`. With those at the ends of such a stretch, it
can move a large tensor piece by piece, and need not hold all of it in registers at once.
"""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.ir.ops import row_of
from workbench.passes.memory.allocation import OFFSET

_PLAIN_ACCESSES = ("tt.load", "tt.store", "ttg.local_load", "ttg.local_store")


def stretch_start(op: Op) -> Op:
    """The first op of those before it, or else the op itself."""
    while op.previous and _is_quiet(op.previous):
        op = op.previous
    return op


def stretch_end(op: Op) -> Op:
    """The first op after it that is not part of the stretch: at the latest, the block's terminator."""
    while op.next and _is_quiet(op := op.next):
        pass
    return op


def _is_quiet(op: Op) -> bool:
    """An op with scratch may have a barrier inside, on which `insert-barriers` has counted."""
    row = row_of(op)
    is_plain = row.pure or op.name in _PLAIN_ACCESSES
    return is_plain and not (row.terminator or op.regions or OFFSET in op.attrs)
