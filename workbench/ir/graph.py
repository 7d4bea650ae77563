"""The handles through which passes and views see a module: ops, values and blocks.

MLIR's own handles crash the process when used after an erase, and are slow to walk. These are plain objects
with ids that last across passes. Every change goes through an edit (see `edits`), so it can be replayed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.errors import Error, Note, Place
from workbench.files import anchored
from workbench.ir import attributes, edits
from workbench.ir.types import TensorType, Type
from workbench.layouts import Distributed, linear_layout
from workbench.tokens import STRING

if TYPE_CHECKING:
    from typing import Self

_FILE_LINE_COLUMN = re.compile(rf"({STRING}):(\d+):(\d+)")
NO_ATTRIBUTES: Mapping[str, str] = MappingProxyType({})
#: The type and the name of each value to be made.
_Definitions = Sequence[tuple[Type, str]]


class Use(NamedTuple):
    op: Op
    position: int


class Value:
    """The result of an op, or the argument of a block."""

    __slots__ = ("_id", "_index", "_location", "_name", "_owner", "_type", "_users")
    erased = False

    def __init__(self, id_: int, name: str, type_: Type, location: str = "") -> None:
        self._id = id_
        self._name = name
        self._type = type_
        self._location = location
        self._users: dict[Op, None] = {}
        self._owner: Op | Block
        self._index: int

    @property
    def id(self) -> int:
        return self._id

    @property
    def name(self) -> str:
        """As written, without the `%`. It need not be unique: use `id` for identity."""
        return self._name

    @property
    def type(self) -> Type:
        return self._type

    @property
    def owner(self) -> Op | Block:
        return self._owner

    @property
    def index(self) -> int:
        """Its position among the owner's results or arguments."""
        return self._index

    @property
    def location(self) -> str:
        return self._owner._location if isinstance(self._owner, Op) else self._location

    @property
    def defining_op(self) -> Op | None:
        """None for a block's argument."""
        return self._owner if isinstance(self._owner, Op) else None

    @property
    def block(self) -> Block:
        """The block in which it is defined."""
        return self._owner.block if isinstance(self._owner, Op) else self._owner

    @property
    def place(self) -> Place | None:
        return (self._owner if isinstance(self._owner, Op) else self._owner._parent)._place

    @property
    def users(self) -> list[Op]:
        """Each op that uses it, once, oldest use first."""
        return list(self._users)

    @property
    def is_used(self) -> bool:
        return bool(self._users)

    @property
    def uses(self) -> list[Use]:
        return [Use(op, at) for op in self._users for at, used in enumerate(op._operands) if used is self]

    def set_type(self, type_: Type) -> None:
        if not isinstance(type_, Type):
            raise Error(f"{type_!r} is not a type", self.place)
        if type_ is not self._type:
            self._owner._graph.edit(edits.Retype(self._id, type_))

    def replace_all_uses_with(self, other: Value, *, except_in: Op | None = None) -> None:
        self._owner._graph.check_owned(other, Value)
        for op in self.users:
            if op is not except_in:
                op.set_operands([other if used is self else used for used in op._operands])

    def _mark(self, erased: bool) -> None:
        self.__class__ = ErasedValue if erased else Value

    def __repr__(self) -> str:
        return f"%{self._name}"


class Block:
    """A list of ops, linked so that a pass can insert and erase in constant time."""

    __slots__ = ("_arguments", "_first", "_graph", "_id", "_last", "_name", "_numbered", "_parent")

    def __init__(self, graph: Graph, id_: int, arguments: Sequence[Value], name: str = "") -> None:
        self._graph = graph
        self._id = id_
        self._name = name
        self._arguments = own(self, arguments)
        self._first: Op | None = None
        self._last: Op | None = None
        self._numbered = False
        self._parent: Op
        graph._nodes[id_] = self

    @property
    def id(self) -> int:
        return self._id

    @property
    def name(self) -> str:
        return self._name

    @property
    def parent(self) -> Op:
        return self._parent

    @property
    def arguments(self) -> tuple[Value, ...]:
        return self._arguments

    @property
    def ops(self) -> list[Op]:
        """A fresh list, so it is safe to edit the block while looping over it."""
        found = []
        op = self._first
        while op is not None:
            found.append(op)
            op = op._next
        return found

    @property
    def terminator(self) -> Op:
        if self._last is None:
            raise self._parent.error("has an empty block")
        return self._last

    def add_argument(self, type_: Type, name: str = "") -> Value:
        self._graph.redefine(self, [*self._arguments, (type_, name)])
        return self._arguments[-1]

    def append(self, op: Op) -> None:
        """Add an op while the graph is being read. A pass uses `Graph.create` or `Op.move_to_end`."""
        self._link(op, None)

    def _link(self, op: Op, before: Op | None) -> None:
        after = self._last if before is None else before._previous
        op._block, op._previous, op._next = self, after, before
        if after is None:
            self._first = op
        else:
            after._next = op
        if before is None:
            self._last = op
        else:
            before._previous = op
        if self._numbered:
            low = after._order if after else 0.0
            high = before._order if before else low + 2
            op._order = (low + high) / 2
            self._numbered = low < op._order < high

    def _unlink(self, op: Op) -> None:
        if op._previous is None:
            self._first = op._next
        else:
            op._previous._next = op._next
        if op._next is None:
            self._last = op._previous
        else:
            op._next._previous = op._previous
        op._block = op._previous = op._next = None

    def _number(self) -> None:
        for order, op in enumerate(self.ops, 1):
            op._order = order
        self._numbered = True


class Op:
    """An operation, as in MLIR's generic form."""

    __slots__ = (
        "_attrs",
        "_block",
        "_graph",
        "_id",
        "_location",
        "_name",
        "_next",
        "_operands",
        "_order",
        "_place",
        "_previous",
        "_regions",
        "_results",
        "_successors",
    )
    erased = False

    def __init__(
        self,
        graph: Graph,
        id_: int,
        name: str,
        operands: Sequence[Value] = (),
        results: Sequence[Value] = (),
        attrs: Mapping[str, str] = NO_ATTRIBUTES,
        regions: tuple[tuple[Block, ...], ...] = (),
        place: Place | None = None,
        location: str = "",
    ) -> None:
        """Only readers call this. A pass uses `Graph.create`, which records the edit."""
        self._graph = graph
        self._id = id_
        self._name = name
        self._operands = tuple(operands)
        self._results = own(self, results)
        self._attrs = (
            attrs if type(attrs) is MappingProxyType else attributes.table(attrs) if attrs else NO_ATTRIBUTES
        )
        self._regions = regions
        self._successors: tuple[Block, ...] = ()
        self._place = place
        self._location = location
        self._block: Block | None = None
        self._previous: Op | None = None
        self._next: Op | None = None
        self._order = 0.0
        for value in operands:
            value._users[self] = None
        for region in regions:
            for block in region:
                block._parent = self
        graph._nodes[id_] = self

    @property
    def id(self) -> int:
        return self._id

    @property
    def name(self) -> str:
        return self._name

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def operands(self) -> tuple[Value, ...]:
        return self._operands

    @property
    def results(self) -> tuple[Value, ...]:
        return self._results

    @property
    def result(self) -> Value:
        """The first result."""
        if not self._results:
            raise self.error("has no result")
        return self._results[0]

    @property
    def attrs(self) -> Mapping[str, str]:
        """Properties and other attributes alike, as MLIR text."""
        return self._attrs

    @property
    def regions(self) -> tuple[tuple[Block, ...], ...]:
        return self._regions

    @property
    def blocks(self) -> list[Block]:
        """Those of all its regions."""
        return [block for region in self._regions for block in region]

    @property
    def defined_values(self) -> Sequence[Value]:
        """Its results, and then the arguments of its own blocks."""
        if not self._regions:
            return self._results
        return [*self._results, *(value for block in self.blocks for value in block._arguments)]

    @property
    def body(self) -> Block:
        """The first block of the first region."""
        if not self._regions or not self._regions[0]:
            raise self.error("has no body")
        return self._regions[0][0]

    @property
    def successors(self) -> tuple[Block, ...]:
        return self._successors

    @property
    def block(self) -> Block:
        if self._block is None:
            raise self.error("is in no block")
        return self._block

    @property
    def parent(self) -> Op | None:
        return self._block._parent if self._block else None

    @property
    def previous(self) -> Op | None:
        return self._previous

    @property
    def next(self) -> Op | None:
        return self._next

    @property
    def place(self) -> Place | None:
        """Where it stands in the IR that was loaded."""
        return self._place

    @property
    def location(self) -> str:
        """What stands inside its `loc(...)`, with aliases expanded; empty if it has none."""
        return self._location

    @property
    def source(self) -> Place | None:
        """The line of the kernel's Python source that it came from: the outermost caller, if inlined."""
        found = _FILE_LINE_COLUMN.findall(self._location)
        if not found:
            return None
        file, line, column = found[-1 if "callsite(" in self._location else 0]
        return Place(attributes.decode(file), int(line), int(column))

    def attr(self, name: str, default: Any = None) -> Any:
        """The attribute as a Python value (see `attributes.decode`)."""
        text = self._attrs.get(name)
        return default if text is None else attributes.decode(text)

    def operand_group(self, name: str) -> tuple[Value, ...]:
        """The operands that go by this name in the op table: none, one or several."""
        from workbench.ir.ops import operand_group

        return operand_group(self, name)

    def operand(self, name: str) -> Value:
        group = self.operand_group(name)
        if not group:
            raise self.error(f"has no {name} operand")
        return group[0]

    def optional_operand(self, name: str) -> Value | None:
        return next(iter(self.operand_group(name)), None)

    def ancestors(self) -> Iterator[Op]:
        """The ops around it, innermost first."""
        block = self._block
        while block is not None:
            yield block._parent
            block = block._parent._block

    def contains(self, other: Op | Value) -> bool:
        """Whether an op or a value is defined inside one of its regions, at any depth."""
        parent = other.block._parent if isinstance(other, Value) else other.parent
        return parent is self or (parent is not None and self in parent.ancestors())

    def is_before(self, other: Op) -> bool:
        block = self.block
        if other.block is not block:
            raise self.error(f"is not in the same block as {other._name}, so neither comes first")
        if not block._numbered:
            block._number()
        return self._order < other._order

    def walk(self) -> list[Op]:
        """Itself and every op inside it, in the order in which they are printed."""
        found = [self]
        pending = self._firsts() if self._regions else []
        while pending:
            op = pending.pop()
            while op is not None:
                found.append(op)
                if op._regions:
                    pending += [op._next, *op._firsts()]
                    break
                op = op._next
        return found

    def _firsts(self) -> list[Op | None]:
        """The first op of each of its blocks, from the last block to the first."""
        return [block._first for region in reversed(self._regions) for block in reversed(region)]

    def error(self, cause: str, notes: Iterable[Note] = ()) -> Error:
        """An error at this op. The cause continues a sentence that starts with the op's name."""
        source = self.source
        origin = [Note("in the kernel's source", source)] if source else []
        return Error(f"'{self._name}' {cause}", self._place, [*notes, *origin])

    def set_operands(self, operands: Iterable[Value]) -> None:
        ids = tuple([self._graph.check_owned(value, Value)._id for value in operands])
        self._graph.edit(edits.Rewire(self._id, ids))

    def set_operand(self, position: int, value: Value) -> None:
        operands = list(self._operands)
        operands[position] = value
        self.set_operands(operands)

    def set_attr(self, name: str, value: object) -> None:
        """Set it from a Python value (see `attributes.encode`); None removes it."""
        text = None if value is None else attributes.encode(value)
        if self._attrs.get(name) != text:
            self._graph.edit(edits.SetAttribute(self._id, name, text))

    def rename(self, name: str) -> None:
        """Make it another kind of op. Its operands, results and attributes stay."""
        if not isinstance(name, str):
            raise self.error(f"cannot be renamed to {name!r}, which is not a name")
        if name != self._name:
            self._graph.edit(edits.Rename(self._id, name))

    def add_result(self, type_: Type, name: str = "") -> Value:
        self._graph.redefine(self, [*self._results, (type_, name)])
        return self._results[-1]

    def move_before(self, other: Op) -> None:
        self._move(self._graph.check_owned(other, Op).block, other)

    def move_after(self, other: Op) -> None:
        self._move(self._graph.check_owned(other, Op).block, other._next)

    def move_to_end(self, block: Block) -> None:
        self._move(block, None)

    def _move(self, block: Block, before: Op | None) -> None:
        parent = self._graph.check_owned(block._parent, Op)
        if parent is self or (self._regions and self.contains(parent)):
            raise self.error("cannot be moved into itself")
        if before is not self:
            self._graph.edit(edits.Position(self._id, block._id, before._id if before else None))

    def erase(self) -> None:
        if self is self._graph.root:
            raise self.error("is the whole module and cannot be erased")
        inside = self.walk()
        members = set(inside)
        for value in (value for op in inside for value in op.defined_values):
            for user in value._users:
                if user not in members:
                    note = Note(f"'{user._name}' uses it", user._place)
                    raise self.error(f"cannot be erased while {value!r} is in use", [note])
        for op in inside:
            if op._operands:
                self._graph.edit(edits.Rewire(op._id, ()))
        self._graph.edit(edits.Position(self._id, None, None))

    def replace_with(self, *values: Value) -> None:
        """Give the users of each result the matching value, and erase it."""
        if len(values) != len(self._results):
            raise self.error(f"has {len(self._results)} results, but {len(values)} values replace them")
        for result, value in zip(self._results, values, strict=True):
            result.replace_all_uses_with(value)
        self.erase()

    def _mark(self, erased: bool) -> None:
        for op in Op.walk(self):
            op.__class__ = Op  # An erased one would refuse to list its values.
            for value in op.defined_values:
                value._mark(erased)
            op.__class__ = ErasedOp if erased else Op

    def __repr__(self) -> str:
        return f"<{self._name} at {self._place}>" if self._place else f"<{self._name}>"


class _Erased:
    """An erased handle changes class, so that live ones pay nothing for the check."""

    __slots__ = ()
    erased = True

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or name in ("erased", "id", "name", "place"):
            return object.__getattribute__(self, name)
        place = object.__getattribute__(self, "place")
        raise Error(f"{self!r} was erased, so its '{name}' cannot be used", place)


class ErasedOp(_Erased, Op):
    __slots__ = ()


class ErasedValue(_Erased, Value):
    __slots__ = ()


def own(owner: Op | Block, values: Sequence[Value]) -> tuple[Value, ...]:
    nodes = owner._graph._nodes
    for index, value in enumerate(values):
        value._owner, value._index = owner, index
        nodes[value._id] = value
    return tuple(values)


class Graph:
    """All the ops of a module. A module's own graph is frozen; a pass edits a `copy`."""

    def __init__(self, file: str = "<string>") -> None:
        self.file, self.path = file, anchored(file)
        self.root: Op
        #: What the reader noted for the printer (release, aliases, form). Copies share it.
        self.syntax: Any = None
        self.frozen = False
        #: The edits made since the pass's last step.
        self.log: list[edits.Edit] = []
        #: For each op that has been lowered so far, the code that replaces it.
        self.lowered: dict[int, str] = {}
        self._nodes: dict[int, Any] = {}
        self._last_id = 0
        self._first_layout: Mapping[str, int] | None = None

    @property
    def last_id(self) -> int:
        """The highest id given out so far, and so a measure of the graph's size."""
        return self._last_id

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def op(self, id_: int) -> Op:
        return self._nodes[id_]

    def value(self, id_: int) -> Value:
        return self._nodes[id_]

    def find(self, id_: int) -> Op | Value | None:
        """The op or value with this id, if it exists at this point in the module's history."""
        node = self._nodes.get(id_)
        return node if isinstance(node, Op | Value) and not node.erased else None

    def ops(self, *names: str) -> list[Op]:
        """The ops with any of these names, or all but the module itself, in printed order."""
        found = self.root.walk()[1:]
        return [op for op in found if op._name in names] if names else found

    @property
    def functions(self) -> list[Op]:
        return self.ops("tt.func")

    @property
    def target(self) -> str | None:
        return self._setting("ttg.target")

    @property
    def num_warps(self) -> int:
        return self._setting("ttg.num-warps") or self._implied("warp", 4)

    @property
    def warp_size(self) -> int:
        return self._setting("ttg.threads-per-warp") or self._implied("lane", 32)

    @property
    def num_ctas(self) -> int:
        return self._setting("ttg.num-ctas") or self._implied("block", 1)

    def _setting(self, name: str) -> Any:
        """An attribute of the module. A text with several modules has one only if they agree on it."""
        if name in self.root._attrs or not (self.syntax and self.syntax.nested):
            return self.root.attr(name)
        found = {op.attr(name) for op in self.root.body.ops if op.name == "builtin.module"}
        if len(found) > 1:
            cause = f"the text holds several modules that differ in '{name}': take one of the module's .parts"
            raise Error(cause, self.root.place)
        return next(iter(found), None)

    def _implied(self, level: str, default: int) -> int:
        """A function pasted without its module has only its encodings to say how many threads run it."""
        if self._setting("ttg.num-warps"):
            return default
        if self._first_layout is None:
            types = (value._type for op in self.root.walk() for value in op.defined_values)
            layouts = (
                linear_layout(each.encoding, each.shape).inputs
                for each in types
                if isinstance(each, TensorType) and isinstance(each.encoding, Distributed)
            )
            self._first_layout = next(layouts, {})
        return self._first_layout.get(level, default)

    def check_owned(self, handle: Any, kind: type[Op | Value]) -> Any:
        if not isinstance(handle, kind):
            advice = {Op: ": give its .result", Value: ": give its .defining_op"}.get(type(handle), "")
            raise Error(f"expected {'an op' if kind is Op else 'a value'}, not {handle!r}{advice}")
        if handle.erased:
            raise Error(f"{handle!r} was erased, so it cannot be used", handle.place)
        if self._nodes.get(handle._id) is not handle:
            raise Error(f"{handle!r} belongs to another module", handle.place)
        return handle

    def edit(self, edit: edits.Edit) -> None:
        if self.frozen:
            raise Error("a module cannot be edited in place: write a pass, and run it")
        edit.apply(self)
        self.log.append(edit)

    def create(
        self,
        name: str,
        operands: Sequence[Value] = (),
        results: Sequence[Type] = (),
        attrs: Mapping[str, object] | None = None,
        *,
        before: Op | None = None,
        after: Op | None = None,
        at_end: Block | None = None,
        regions: Sequence[Sequence[Type]] = (),
        like: Op | None = None,
        result_name: str = "",
    ) -> Op:
        """Insert a new op at one of `before`, `after` and `at_end`.

        Each of `regions` gives the argument types of one empty block. The op takes its location from `like`,
        or else from its neighbour.
        """
        from workbench.ir.ops import ROWS

        written = {key: attributes.encode(value) for key, value in (attrs or {}).items()}
        op = self._insert(
            name,
            [(type_, result_name) for type_ in results],
            ROWS[name].defaults | written if name in ROWS else written,
            [[[(type_, "") for type_ in types]] for types in regions],
            (),
            like,
            before,
            after,
            at_end,
        )
        if operands:
            op.set_operands(operands)
        return op

    def create_like(self, op: Op, successors: Sequence[Block], **where: Any) -> Op:
        """The same op with no operands and with empty blocks, from which `rewriting.clone` goes on."""

        def described(values: Sequence[Value]) -> _Definitions:
            return [(value.type, value.name) for value in values]

        regions = [[described(block.arguments) for block in region] for region in op.regions]
        return self._insert(op.name, described(op.results), op.attrs, regions, successors, op, **where)

    def _insert(
        self,
        name: str,
        results: _Definitions,
        attrs: Mapping[str, str],
        regions: Sequence[Sequence[_Definitions]],
        successors: Sequence[Block],
        like: Op | None,
        before: Op | None = None,
        after: Op | None = None,
        at_end: Block | None = None,
    ) -> Op:
        def fresh(values: _Definitions) -> tuple[edits.Definition, ...]:
            return tuple([self._fresh(*value) for value in values])

        if (before, after, at_end).count(None) != 2:
            raise Error(f"creating '{name}' needs exactly one of before=, after= and at_end=")
        neighbour = self.check_owned(before or after or (at_end and at_end.parent), Op)
        origin, id_, defined = like or neighbour, self.new_id(), fresh(results)
        blocks = tuple(tuple((self.new_id(), fresh(block)) for block in region) for region in regions)
        targets = tuple([block._id for block in successors])
        self.edit(edits.Create(id_, name, defined, attrs, blocks, origin._place, origin._location, targets))
        following = after._next if after else before
        self.edit(edits.Position(id_, (at_end or neighbour.block)._id, following._id if following else None))
        return self.op(id_)

    def redefine(self, owner: Op | Block, values: Sequence[Value | tuple[Type, str]]) -> None:
        """Set an op's results or a block's arguments: keep those given; make one for each (type, name)."""
        for value in owner.results if isinstance(owner, Op) else owner.arguments:
            if value._users and value not in values:
                raise Error(f"{value!r} cannot be removed while it is in use", value.place)
        specs = (edits.Definition.of(v) if isinstance(v, Value) else self._fresh(*v) for v in values)
        self.edit(edits.Redefine(owner._id, tuple(specs)))

    def _fresh(self, type_: Type, name: str = "") -> edits.Definition:
        if not isinstance(type_, Type):
            raise Error(f"{type_!r} is not a type")
        id_ = self.new_id()
        return edits.Definition(id_, name or f"v{id_}", type_)

    def copy(self, root: Op | None = None) -> Self:
        """An editable graph with the same ids: of it all, or of one of the modules inside it."""
        root = root or self.root
        twin = type(self)(self.file)
        twin.syntax, twin._last_id, twin.lowered = self.syntax, self._last_id, dict(self.lowered)
        twin.path, nodes = self.path, twin._nodes

        def fresh(values: tuple[Value, ...]) -> list[Value]:
            return [Value(value._id, value._name, value._type, value._location) for value in values]

        originals = root.walk()
        for op in originals:
            regions = op._regions and tuple(
                tuple(Block(twin, block._id, fresh(block._arguments), block._name) for block in region)
                for region in op._regions
            )
            made = Op(
                twin, op._id, op._name, (), fresh(op._results), op._attrs, regions, op._place, op._location
            )
            if op is not root and op._block is not None:
                nodes[op._block._id]._link(made, None)
        # Operands come second: with several blocks, a value may be printed after its use.
        for op in originals:
            made = nodes[op._id]
            made._operands = operands = tuple([nodes[value._id] for value in op._operands])
            for value in operands:
                value._users[made] = None
            if op._successors:
                made._successors = tuple(nodes[block._id] for block in op._successors)
        twin.root = nodes[root._id]
        return twin
