"""Whether each value is defined on every path to its uses."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.errors import Error, Note
from workbench.ir.graph import Block, Op, Value
from workbench.ir.ops import row_of
from workbench.walks import Dominators


def check_uses(op: Op) -> None:
    """Check the operands of one op, by climbing from it to where each is defined."""
    for value in op._operands:
        if value.erased:
            raise op.error(f"uses {value!r}, which was erased")
        owner = value._owner
        home = owner._block if isinstance(owner, Op) else owner
        assert home is not None
        user = op
        while user._block is not None and user._block is not home and not _are_siblings(user._block, home):
            user = user._block._parent
            if row_of(user).isolated:
                raise _outside(op, value, user)
        if user._block is home:
            if isinstance(owner, Op) and not owner.is_before(user):
                raise _not_dominated(op, value)
        elif user._block is None or not Dominators(_region_of(home)[0], _successors).dominates(
            home, user._block
        ):
            raise _not_dominated(op, value)


def check_dominance(root: Op) -> None:
    """Check every use in one walk, which keeps the set of values in sight."""
    visible: dict[Value, None] = {}
    # An op and those after it; a block; values that come into sight; how many stay; or a set to return to.
    pending: list[Op | Block | tuple[Value, ...] | int | dict[Value, None]] = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, Op):
            op = _check_run(item, visible)
            if op is None:
                continue
            pending += [op._next] if op._next is not None else []
            pending.append(op._results)
            if row_of(op).isolated:
                pending.append(visible)
                visible = {}
            for region in reversed(op._regions):
                pending += reversed(_walk_of(region, len(visible)))
        elif isinstance(item, Block):
            visible.update(dict.fromkeys(item._arguments))
            pending += [item._first] if item._first is not None else []
        elif isinstance(item, int):
            while len(visible) > item:
                visible.popitem()
        elif isinstance(item, tuple):
            visible.update(dict.fromkeys(item))
        else:
            visible = item


def _check_run(op: Op | None, visible: dict[Value, None]) -> Op | None:
    """Check ops in order, up to the first that has regions."""
    while op is not None:
        for value in op._operands:
            if value not in visible:
                check_uses(op)
        if op._regions:
            return op
        for value in op._results:
            visible[value] = None
        op = op._next
    return None


def _walk_of(region: Sequence[Block], outside: int) -> list[Block | int]:
    """The blocks down the dominator tree, each after the number of values that it may see."""
    if len(region) < 2:
        return [*region, outside]
    parent = Dominators(region[0], _successors).parent
    children: dict[Block, list[Block]] = {block: [] for block in region}
    for block in region[1:]:
        if block in parent:
            children[parent[block]].append(block)
    walk: list[Block | int] = []
    pending = [(region[0], outside)]
    while pending:
        block, count = pending.pop()
        walk += [count, block]
        count += len(block._arguments) + sum(len(op._results) for op in block.ops)
        pending += [(child, count) for child in reversed(children[block])]
    everything = [block for block in region if block not in parent]
    return [*walk, *everything, outside]


def _successors(block: Block) -> Sequence[Block]:
    return block._last._successors if block._last is not None else ()


def _region_of(block: Block) -> Sequence[Block]:
    return next(region for region in block._parent._regions if block in region)


def _are_siblings(block: Block, other: Block) -> bool:
    return block._parent is other._parent and block in _region_of(other)


def _not_dominated(op: Op, value: Value) -> Error:
    return op.error(
        f"uses {value!r} where it is not defined yet", [Note(f"{value!r} is defined here", value.place)]
    )


def _outside(op: Op, value: Value, isolated: Op) -> Error:
    cause = f"uses {value!r}, which is not defined inside the '{isolated.name}' round it"
    return op.error(cause, [Note(f"{value!r} is defined here", value.place)])
