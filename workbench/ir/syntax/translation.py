"""Between the ops of each release and the one IR that passes see."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from workbench.hardware import GPUS
from workbench.ir import attributes, types
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import ROWS, UNKNOWN
from workbench.ir.ops.kinds import ATTRIBUTE_KINDS
from workbench.ir.ops.row import SEGMENTS, OpRow
from workbench.ir.releases import span
from workbench.ir.text.texts import array_text, old_name, renamed

CDNA = frozenset(name for name, gpu in GPUS.items() if gpu.is_cdna)

_SHORT_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "return": "func.return",
    "call": "func.call",
}
_MISSPELT, _RESPELT = "amdg.local_load_packed_tranposed", "amdg.local_load_packed_transposed"
_CACHE_POLICY = re.compile(r"#tt\.cache_policy<\s*(\w+)\s*=\s*(\w+)\s*,\s*(\w+)\s*=\s*(\w+)\s*>")
_POLICY_FIELDS = {"cache_modifier": "cache", "eviction_policy": "evict"}
_CAPTURES_ON_PARTITIONS = "3.7"


class Spelt(NamedTuple):
    """An op as one release has it."""

    name: str
    row: OpRow
    operands: Sequence[Value]
    attrs: Mapping[str, str]


@lru_cache(maxsize=1024)
def name_in(written: str) -> tuple[str, tuple[frozenset[str], ...]]:
    """An op's inner name, and what the name that was written says about the release."""
    name = renamed(_SHORT_NAMES.get(written, written))
    if old_name(name) == name:
        return name, ()
    dialect = span("3.6+" if name == written else "3.4-3.5")
    if name in (_MISSPELT, _RESPELT):
        return _RESPELT, (dialect, span("3.9+" if name == _RESPELT else "3.4-3.8"))
    return name, (dialect,)


def attributes_in(row: OpRow, attrs: dict[str, str], hints: list[frozenset[str]]) -> None:
    """Bring the attributes that were written to the inner form, and add the defaults."""
    declared = row.attributes
    hints += [declared[name].releases for name in attrs if name in declared]
    if "cachePolicy" in attrs and "cache" in declared:
        _split_cache_policy(row, attrs)
    if row.name == "ttng.tmem_subslice":
        hints.append(span("3.9+" if "offset" in attrs else "3.4-3.8"))
        if "offset" in attrs:
            attrs["N"] = attrs.pop("offset")
    for name, default in row.defaults.items():
        attrs.setdefault(name, default)


def graph_in(graph: Graph, names: set[str], release: str) -> None:
    """The translations that depend on an op's neighbours. `names` are those of the ops that were read."""
    if "ttg.memdesc_subview" in names:
        for op in graph.ops("ttg.memdesc_subview"):
            _name_the_view(op)
    if "ttg.warp_specialize.partitions" in names:
        for op in graph.ops("ttg.warp_specialize.partitions"):
            _raise_captures(op)
    if "ttg.async_wait" in names and release < "3.6":
        for op in graph.ops("ttg.async_wait"):
            if _counts_instructions(op, has_groups="ttg.async_commit_group" in names):
                _rename(op, "amdg.async_wait", _with_key(op.attrs, "num", "num_inst"))


def waits_state_their_unit(graph: Graph) -> bool:
    """Whether the graph's text has one op for a wait in commit groups and another for one in instructions."""
    return bool(graph.syntax and graph.syntax.release >= "3.6")


def op_out(op: Op, release: str | None) -> Spelt:
    name, operands, attrs = op.name, op.operands, op.attrs
    if release and name == "amdg.async_wait" and release < "3.6":
        name, attrs = "ttg.async_wait", _with_key(attrs, "num_inst", "num")
    elif release and name in ("ttg.memdesc_index", "ttg.memdesc_subslice"):
        if release > "3.4":
            operands = operands[: 1 + (name == "ttg.memdesc_index")]
        elif not _lacks_offsets(op):
            name, attrs = "ttg.memdesc_subview", {key: attrs[key] for key in attrs if key != "offsets"}
    row = ROWS.get(name, UNKNOWN)
    if release is None:
        return Spelt(name, row, operands, attrs)
    if release >= "3.9":
        if "cachePolicy" in row.attributes and "cache" in row.attributes:
            attrs = _join_cache_policy(row, attrs)
        elif name == "ttng.tmem_subslice":
            attrs = _with_key(attrs, "N", "offset")
    elif name == _RESPELT:
        name = _MISSPELT
    if release < "3.6":
        name = old_name(name)
        attrs = _with_key(attrs, "amdg.use_padded_scratch_shmem", "amdgpu.use_padded_scratch_shmem")
    return Spelt(name, row, operands, attrs)


def generic_out(op: Op, release: str | None) -> Spelt:
    """As `op_out`, with just the properties and operands that the release's generic form has."""
    name, row, operands, attrs = op_out(op, release)
    kept = {
        key: value
        for key, value in {**row.defaults, **attrs}.items()
        if not release or value != row.defaults.get(key) or release in row.attributes[key].releases
    }
    if row.segmented and (sizes := row.operand_sizes(len(operands), attrs)):
        kept[SEGMENTS] = array_text("i32", sizes)
        if release and release not in span(row.segments_since):
            del kept[SEGMENTS]
    if release and release >= _CAPTURES_ON_PARTITIONS:
        if name == "ttg.warp_specialize":
            operands = ()
        elif name == "ttg.warp_specialize.partitions" and op.parent:
            operands = op.parent.operands
    return Spelt(name, row, operands, kept)


def graph_out(graph: Graph, release: str) -> Graph:
    """3.4 takes every offset of a view as an operand, so views that a pass made need constants."""
    views = ("ttg.memdesc_index", "ttg.memdesc_subslice")
    if release > "3.4" or not any(map(_lacks_offsets, graph.ops(*views))):
        return graph
    graph = graph.copy()
    for op in filter(_lacks_offsets, graph.ops(*views)):
        offsets = op.attr("offsets") or [0] * (_rank(op.operands[0]) - 1)
        made = [graph.create("arith.constant", (), [types.I32], {"value": at}, before=op) for at in offsets]
        op.set_operands([*op.operands, *(constant.result for constant in made)])
    return graph


def _with_key(attrs: Mapping[str, str], old: str, new: str) -> Mapping[str, str]:
    return {new if key == old else key: value for key, value in attrs.items()} if old in attrs else attrs


def _rename(op: Op, name: str, attrs: Mapping[str, str]) -> None:
    op._name, op._attrs = name, attributes.table(attrs)


def _split_cache_policy(row: OpRow, attrs: dict[str, str]) -> None:
    match = _CACHE_POLICY.fullmatch(attrs["cachePolicy"])
    words = {_POLICY_FIELDS.get(match[at], ""): match[at + 1] for at in (1, 3)} if match else {}
    found = {
        name: getattr(ATTRIBUTE_KINDS.get(name), "texts", {}).get(word, "") for name, word in words.items()
    }
    if len(found) == 2 and all(found.values()):
        kept = {name: text for name, text in found.items() if name in row.attributes or text != "1 : i32"}
        # A policy that says nothing, or more than the op has a place for, has to stay to be printed back.
        if kept.keys() <= row.attributes.keys() and set(kept.values()) != {"1 : i32"}:
            del attrs["cachePolicy"]
        attrs.update({name: text for name, text in kept.items() if name in row.attributes})


def _join_cache_policy(row: OpRow, attrs: Mapping[str, str]) -> Mapping[str, str]:
    rest = {name: text for name, text in attrs.items() if name not in _POLICY_FIELDS.values()}
    texts = {field: (name, attrs.get(name, "1 : i32")) for field, name in _POLICY_FIELDS.items()}
    if not all(ATTRIBUTE_KINDS[name].admits(text) for name, text in texts.values()):
        return attrs
    if any(text != "1 : i32" for _, text in texts.values()):
        fields = (f"{field} = {ATTRIBUTE_KINDS[name].write(text)}" for field, (name, text) in texts.items())
        rest.setdefault("cachePolicy", f"#tt.cache_policy<{', '.join(fields)}>")
    return rest


def _rank(value: Value) -> int:
    return value.type.rank if isinstance(value.type, types.ShapedType) else 0


def _lacks_offsets(view: Op) -> bool:
    return bool(view.operands) and len(view.operands) <= _rank(view.operands[0])


def _constant(value: Value) -> object:
    op = value.defining_op
    return op.attr("value") if op and op.name == "arith.constant" else None


def _name_the_view(op: Op) -> None:
    if len(op.results) != 1 or len(op.operands) < 2 or len(op.operands) != 1 + _rank(op.operands[0]):
        return
    offsets = [_constant(offset) for offset in op.operands[1:]]
    dropped = len(offsets) - _rank(op.result)
    shapes = [getattr(value.type, "shape", ()) for value in (op.operands[0], op.result)]
    one_stage = shapes[0][1:] == shapes[1] and all(offset == 0 for offset in offsets[1:])
    if one_stage or (dropped == 0 and shapes[1] == (1,)):
        _rename(op, "ttg.memdesc_index", op.attrs)
    elif dropped == 0 and all(isinstance(offset, int) for offset in offsets):
        _rename(op, "ttg.memdesc_subslice", {**op.attrs, "offsets": attributes.encode(offsets)})


def _raise_captures(partitions: Op) -> None:
    parent = partitions.parent
    if partitions.operands and parent and parent.name == "ttg.warp_specialize" and not parent.operands:
        parent._operands, partitions._operands = partitions._operands, ()
        for value in parent.operands:
            value._users.pop(partitions, None)
            value._users[parent] = None


def _counts_instructions(wait: Op, has_groups: bool) -> bool:
    """Up to 3.5 one op counts groups before AMD's wait pass and instructions after it.

    The pipeliner only writes 0, which is the same in both units, so any other count is the pass's. The pass
    skips a wait with no token, which therefore counts groups wherever there are any.
    """
    on_cdna = any(op.attr("ttg.target") in CDNA for op in wait.ancestors())
    return on_cdna and bool(wait.attr("num")) and (bool(wait.operands) or not has_groups)
