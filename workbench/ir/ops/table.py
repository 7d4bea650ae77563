"""Every op's row, by name."""

from __future__ import annotations

from workbench.ir.ops import amd, gpu, nvidia, triton, upstream, workbench
from workbench.ir.ops.row import OpRow

ROWS = {row.name: row for family in (triton, gpu, nvidia, amd, upstream, workbench) for row in family.ROWS}

#: Stands for every op without a row: it may do anything.
UNKNOWN = OpRow.foreign("")
#: What is known of each op, whoever reads its syntax.
DESCRIBED = ROWS | {row.name: row for row in amd.FOREIGN}
