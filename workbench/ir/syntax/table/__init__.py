"""The op table. One row drives an op's reader, its printer and its checks (see `rows`)."""

from __future__ import annotations

from workbench.ir.syntax.rows import Row
from workbench.ir.syntax.table import amd, gpu, nvidia, triton, upstream, workbench

ROWS = {row.name: row for family in (triton, gpu, nvidia, amd, upstream, workbench) for row in family.ROWS}

#: Stands for every op without a row: it may do anything.
UNKNOWN = Row("", "operands* -> results*", None, regions=None, known=False)
