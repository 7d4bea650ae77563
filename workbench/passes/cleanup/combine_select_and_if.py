"""Makes a choice between tensors a result of an `scf.if` that tests the same condition.

It mirrors Triton's CombineTensorSelectAndIf. A persistent matmul resets its accumulator by a select, in the
iterations whose `scf.if` waits for the tensor cores. In all others the select would read registers that a
`wgmma` is still writing, and ptxas would answer by serialising every one.
"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Graph, Op
from workbench.ir.types import I1, TensorType
from workbench.passes.registry import compiler_pass
from workbench.passes.rewriting import add_branch_result, with_else
from workbench.passes.step import Step


@compiler_pass
def combine_select_and_if(graph: Graph) -> Iterator[Step]:
    """A select moves down to the first such branch in its block, if nothing needs it until after that."""
    for select in graph.ops("arith.select"):
        if (branch := branch_for(select)) is None:
            continue
        condition, if_true, if_false = select.operands
        branch = with_else(branch)
        result = add_branch_result(branch, if_true, if_false, select.result.name)
        why = f"The branch tests {condition} anyway, so each arm can yield its side, and no register is read."
        step = Step("combine", why, [select, branch], [result], "a result of the scf.if")
        select.replace_with(result)
        yield step


def branch_for(select: Op) -> Op | None:
    condition, block = select.operands[0], select.block
    if condition.type is not I1 or not isinstance(select.result.type, TensorType):
        return None
    needing = {each for user in select.result.users for each in (user, *user.ancestors())}
    branches = {op for op in condition.users if op.name == "scf.if" and op.block is block}
    op = select.next if branches else None
    while op and op not in needing:
        if op in branches:
            return op
        op = op.next
    return None
