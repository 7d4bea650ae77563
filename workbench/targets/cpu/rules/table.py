"""The CPU's table of rules."""

from __future__ import annotations

from functools import partial

from workbench.passes.lowering import context

RULES: dict[str, context.Rule] = {}
lowers = partial(context.lowers, table=RULES)
