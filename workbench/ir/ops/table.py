"""Every op's row, by name."""

from __future__ import annotations

from workbench.ir.ops import amd, gpu, nvidia, triton, upstream, workbench
from workbench.ir.ops.row import Row

ROWS = {row.name: row for family in (triton, gpu, nvidia, amd, upstream, workbench) for row in family.ROWS}

#: Stands for every op without a row: it may do anything.
UNKNOWN = Row("", "operands* -> results*", None, regions=None, known=False)
