"""Explains why auto encodings cannot be resolved: each explanation is a last step, and then an error."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from workbench.errors import Error, Note
from workbench.ir.graph import Op, Value
from workbench.layouts import Encoding
from workbench.passes.layout.links import Link
from workbench.passes.step import Step

_MOST_NAMED = 12


class Assignment(NamedTuple):
    """A value's encoding, the `set_auto_layout` behind it, and the assignment and link that it came by."""

    value: Value
    encoding: Encoding
    seed: Op
    origin: Assignment | None = None
    link: Link | None = None
    may_vary: bool = False

    def history(self) -> list[Assignment]:
        """From the seed's assignment to this one."""
        chain = [self]
        while chain[-1].origin is not None:
            chain.append(chain[-1].origin)
        return chain[::-1]


def conflict(first: Assignment, second: Assignment) -> Iterator[Step]:
    """Two assignments to one value disagree. Together their histories are a path from seed to seed."""
    out, back = first.history(), second.history()[::-1]
    values = [each.value for each in (*out, *back[1:])]
    links = [each.link for each in (*out, *back) if each.link]
    if (first.seed.id, out[0].value.id) > (second.seed.id, back[-1].value.id):
        first, second, values, links = second, first, values[::-1], links[::-1]
    at = _fork(values, links)
    shared, paths = values[at], (values[: at + 1], values[at:][::-1])
    seeds = first.seed, second.seed
    asked = [str(getattr(seed.result.type, "encoding", "")) for seed in seeds]

    notes = [
        Note(
            f"set_auto_layout{_in_source(seed)} asks for {encoding}; path: {_names(path, ' -> ')}", seed.place
        )
        for seed, encoding, path in zip(seeds, asked, paths, strict=True)
    ]
    user = links[at].op if at < len(links) else second.seed
    if user is second.seed:
        remedy = f"to settle it, make this set_auto_layout{_in_source(user)} a convert_layout of {shared}"
    else:
        remedy = f"to settle it, give this {user.name}{_in_source(user)} a convert_layout of {shared} instead"
    notes.append(Note(remedy, user.place))
    cause = (
        f"{shared}{_in_source(_source_op(shared))} gets conflicting encodings from two set_auto_layout calls"
    )
    if first.seed is second.seed:
        cause = (
            f"{shared}{_in_source(_source_op(shared))} gets conflicting encodings by two paths from one call"
        )
    yield Step(
        "conflict",
        f"{cause}; {remedy}.",
        [*seeds, user],
        [shared],
        "conflict",
        paths=tuple(tuple(value.id for value in path) for path in paths),
        encodings=tuple(asked),
        seeds=tuple(seed.id for seed in seeds),
    )
    raise Error(cause, shared.place, notes)


def _fork(values: Sequence[Value], links: Sequence[Link]) -> int:
    """The position of the value that both halves of the path use. Of several, the nearest to the middle."""
    used_before = [True, *(link.source is value for link, value in zip(links, values[1:], strict=True))]
    used_after = [*(link.source is value for link, value in zip(links, values, strict=False)), True]
    forks = [at for at in range(len(values)) if used_before[at] and used_after[at]]
    return min(forks or range(len(values)), key=lambda at: abs(2 * at - len(links)))


def unresolved(
    value: Value, links: Mapping[Value, Sequence[Link]], assigned: Mapping[Value, Assignment]
) -> Iterator[Step]:
    """No encoding reached this value, nor any that is tied to it."""
    group, members, notes = [value], {value}, []
    for member in group:
        for link in links.get(member, ()):
            other = link.other(member)
            if other in assigned:
                cannot = f"{link.op.name} cannot pass on the encoding of {other}, {assigned[other].encoding}"
                notes.append(Note(f"{cannot}; a convert_layout of {other} would part them", link.op.place))
            elif other not in members:
                members.add(other)
                group.append(other)
    if len(group) > 1:
        notes.insert(0, Note(f"these connected values all lack a layout: {_names(group, ', ')}"))
    remedy = f"call set_auto_layout on {'any one of them' if len(group) > 1 else 'it'}"
    cause = f"no set_auto_layout reaches {value}{_in_source(_source_op(value))}, so it has no layout"
    yield Step("unresolved", f"{cause[0].upper()}{cause[1:]}.", [_source_op(value)], group, "no layout")
    raise Error(cause, value.place, [*notes[:_MOST_NAMED], Note(remedy)])


def _source_op(value: Value) -> Op:
    return value.defining_op or value.block.parent


def _in_source(op: Op) -> str:
    return f" ({op.source.file}:{op.source.line})" if op.source else ""


def _names(values: Sequence[Value], separator: str) -> str:
    names = [str(value) for value in values]
    if len(names) > _MOST_NAMED:
        half = _MOST_NAMED // 2
        names[half:-half] = [f"({len(names) - _MOST_NAMED} more)"]
    return separator.join(names)
