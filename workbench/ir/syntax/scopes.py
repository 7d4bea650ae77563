"""The names of values and blocks while a text is read. Either may be used before it is defined."""

from __future__ import annotations

from workbench.ir import types
from workbench.ir.graph import Block, Graph, Value
from workbench.ir.text.scanner import Scanner
from workbench.ir.types import Type

_UNKNOWN = types.named("!workbench.undefined")


class Values:
    """The values of one function, or of whatever else is isolated from what surrounds it."""

    def __init__(self, graph: Graph, reader: Scanner) -> None:
        self._graph = graph
        self._reader = reader
        #: In the order of definition, so that leaving a region drops the last ones.
        self.visible: dict[str, Value] = {}
        #: Values used but not yet defined, with the offset of their first use.
        self.awaited: dict[str, tuple[Value, int]] = {}

    def find(self, name: str) -> Value | None:
        # `%x` is the first of several results, and `%x#0` is a sole one.
        return self.visible.get(name) or self.visible.get(_other_spelling(name))

    def use(self, name: str, expected: Type | None, offset: int) -> Value:
        """The value with this name. `offset` is that of the op that uses it."""
        value = self.visible.get(name) or self.find(name)
        if value is None:
            key = name.removesuffix("#0")
            if key not in self.awaited:
                self.awaited[key] = Value(self._graph.new_id(), name, _UNKNOWN), offset
            value = self.awaited[key][0]
            if expected and value._type is _UNKNOWN:
                value._type = expected
        if expected and value._type is not expected:
            self._mismatch(name, value._type, expected, offset)
        return value

    def define(self, name: str, type_: Type, offset: int, location: str = "") -> Value:
        key = name.removesuffix("#0")
        if key in self.visible or key + "#0" in self.visible:
            raise self._reader.error(f"%{name.partition('#')[0]} is defined twice", offset)
        value, used_at = self.awaited.pop(key, (None, 0))
        if value is None:
            value = Value(self._graph.new_id(), name, type_, location)
        elif value._type in (type_, _UNKNOWN):
            value._name, value._type, value._location = name, type_, location
        else:
            self._mismatch(name, type_, value._type, used_at)
        self.visible[name] = value
        return value

    def forget_after(self, count: int) -> None:
        while len(self.visible) > count:
            self.visible.popitem()

    def close(self) -> None:
        for value, offset in self.awaited.values():
            raise self._reader.error(f"{value!r} is not defined here", self._offset_of(value.name, offset))

    def _mismatch(self, name: str, actual: Type, expected: Type, offset: int) -> None:
        cause = f"%{name} has type {actual}, but {expected} is expected here"
        raise self._reader.error(cause, self._offset_of(name, offset))

    def _offset_of(self, name: str, start: int) -> int:
        text = self._reader.text
        at = text.find(f"%{name}", start)
        while (
            at >= 0
            and (following := text[at + len(name) + 1 : at + len(name) + 2])
            and (following.isalnum() or following == "_")
        ):
            at = text.find(f"%{name}", at + 1)
        return max(at, start)


class Labels:
    """The blocks of one region."""

    def __init__(self, graph: Graph, reader: Scanner) -> None:
        self._graph = graph
        self._reader = reader
        self._blocks: dict[str, Block] = {}
        self._awaited: dict[str, int] = {}

    def use(self, name: str, offset: int) -> Block:
        if name not in self._blocks:
            self._blocks[name] = Block(self._graph, self._graph.new_id(), (), name)
            self._awaited[name] = offset
        return self._blocks[name]

    def define(self, name: str, offset: int) -> Block:
        block = self.use(name, offset)
        if self._awaited.pop(name, None) is None:
            raise self._reader.error(f"the block ^{name} is defined twice", offset)
        return block

    def close(self) -> None:
        for name, offset in self._awaited.items():
            raise self._reader.error(f"there is no block ^{name} in this region", offset)


def _other_spelling(name: str) -> str:
    return name[:-2] if name.endswith("#0") else f"{name}#0"
