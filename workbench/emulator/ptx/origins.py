"""Which argument an address was computed from. A GPU's pointers carry no tag that would say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from workbench.passes.dataflow import solve
from workbench.passes.lowering.code import Reg
from workbench.walks import reachable

#: What a value may be besides a pointer with a tag: a number that comes from no pointer, or either.
_NUMBER, _MIXED = 0, -1
_SUMS = ("llvm.add ", "llvm.sub ", "llvm.or ")


def _inputs(reg: Reg) -> Sequence[Reg]:
    """A block's parameter has no template."""
    if reg.template.startswith("llvm.select "):
        return reg.args[1:]
    return reg.args if not reg.template or reg.template.startswith((*_SUMS, "llvm.freeze ")) else ()


def tags_of(addresses: Iterable[Reg], arguments: Mapping[Reg, int]) -> dict[Reg, int]:
    """The tag of each address that can only be one of the arguments plus an offset."""
    regs, users = list(reachable(addresses, _inputs))[::-1], defaultdict(list)
    for reg in regs:
        for each in _inputs(reg):
            users[each].append(reg)
    known: dict[Reg, int] = {}

    def update(reg: Reg) -> Iterable[Reg]:
        if not _inputs(reg):
            found = {arguments.get(reg, _NUMBER)}
        elif not reg.template.startswith(_SUMS):
            # Null stands for a register that nothing has written yet.
            found = {known[each] for each in _inputs(reg) if each in known and each.const != 0}
        elif all(each in known for each in reg.args):
            first, second = (known[each] for each in reg.args)
            is_offset = second == _NUMBER or (first == _NUMBER and not reg.template.startswith("llvm.sub "))
            found = {first + second if is_offset else _MIXED}
        else:
            return ()
        if not found or found == {known.get(reg)} or known.get(reg) == _MIXED:
            return ()
        known[reg] = found.pop() if len(found) == 1 and reg not in known else _MIXED
        return users[reg]

    solve(regs, update)
    return {reg: tag for reg, tag in known.items() if tag > 0}
