"""Edits that take several steps: cloning ops, and changing what a loop or a branch carries."""

from __future__ import annotations

from typing import Any, NamedTuple

from workbench.errors import Error, Note
from workbench.ir.graph import Block, Op, Value
from workbench.ir.ops import row_of
from workbench.passes.control_flow import flows

#: From each original value to the one that stands for it in a copy, as in MLIR's IRMapping.
ValueMap = dict[Value, Value]


def clone(op: Op, mapping: ValueMap | None = None, **where: Any) -> Op:
    """Copy an op and its regions to `before=`, `after=` or `at_end=`, as for `graph.create`.

    The copy uses `mapping[value]` for each value that has an entry. Every value that it defines is added.
    """
    mapping = {} if mapping is None else mapping
    originals, blocks, copies = op.walk(), dict[Block, Block](), list[Op]()
    for original in originals:
        place = where if original is op else {"at_end": blocks[original.block]}
        successors = [blocks.get(block, block) for block in original.successors]
        copies.append(copy := op.graph.create_like(original, successors, **place))
        mapping.update(zip(original.defined_values, copy.defined_values, strict=True))
        blocks.update(zip(original.blocks, copy.blocks, strict=True))
    # Operands come second: in a region of several blocks, a value may be printed after its use.
    for original, copy in zip(originals, copies, strict=True):
        copy.set_operands([mapping.get(value, value) for value in original.operands])
    return copies[0]


def clone_body(block: Block, mapping: ValueMap, *, before: Op) -> list[Value]:
    """Copy a block's ops but its terminator, and give what the copy would yield.

    With the block's arguments in `mapping`, that is one iteration of a loop, or one arm of a branch.
    """
    *ops, terminator = block.ops
    for op in ops:
        clone(op, mapping, before=before)
    return [mapping.get(value, value) for value in terminator.operands]


class Carried(NamedTuple):
    """A value that a loop carries: as its body sees it, after the loop, and its place in the yield."""

    argument: Value
    result: Value
    position: int

    def set_next(self, value: Value) -> None:
        """Give the next iteration this value."""
        self.argument.block.terminator.set_operand(self.position, value)


def add_carried(loop: Op, initial: Value, name: str = "") -> Carried:
    """Make an `scf.for` or an `scf.while` carry one more value. It goes round unchanged until `set_next`."""
    if not row_of(loop).loop:
        raise loop.error("is not a loop, so it carries no values")
    loop.set_operands([*loop.operands, initial])
    for block in loop.blocks:
        argument = block.add_argument(initial.type, name)
        block.terminator.set_operands([*block.terminator.operands, argument])
    return Carried(argument, loop.add_result(initial.type, name), len(block.terminator.operands) - 1)


def add_branch_result(branch: Op, if_true: Value, if_false: Value, name: str = "") -> Value:
    """Make an `scf.if` that has both arms give one more result."""
    if branch.name != "scf.if" or not branch.regions[1]:
        raise branch.error("is not a branch with both arms: see with_else")
    for block, value in zip(branch.blocks, (if_true, if_false), strict=True):
        block.terminator.set_operands([*block.terminator.operands, value])
    return branch.add_result(if_true.type, name)


def with_else(branch: Op) -> Op:
    """The `scf.if`, or if it has one arm, another in its place whose second arm is empty."""
    if branch.regions[1]:
        return branch
    both = branch.graph.create("scf.if", branch.operands, (), branch.attrs, before=branch, regions=[(), ()])
    branch.graph.create("scf.yield", at_end=both.regions[1][0])
    for op in branch.body.ops:
        op.move_to_end(both.body)
    branch.erase()
    return both


def remove_carried(op: Op, *values: Value) -> None:
    """Take arguments or results from a loop or a branch, with the operands that feed them.

    Of an `scf.for`, an argument and its result go together. Nothing else may use any of them.
    """
    around = flows([op, *(block.terminator for block in op.blocks)])
    feeding = {(flow.op, flow.position) for flow in around if flow.target in values}
    removed = {flow.target for flow in around if (flow.op, flow.position) in feeding}
    if strangers := [value for value in values if value not in removed]:
        raise op.error(f"does not carry {strangers[0]!r}")
    for value in removed:
        for use in value.uses:
            if use not in feeding:
                note = Note(f"'{use.op.name}' uses it", use.op.place)
                raise Error(f"{value!r} cannot be removed while it is in use", value.place, [note])
    for user in dict.fromkeys(flow.op for flow in around):
        user.set_operands([value for at, value in enumerate(user.operands) if (user, at) not in feeding])
    op.graph.redefine(op, [value for value in op.results if value not in removed])
    for block in op.blocks:
        op.graph.redefine(block, [value for value in block.arguments if value not in removed])
