"""Reads a whole text: its sections, their aliases, and the module round their ops."""

from __future__ import annotations

import re
from contextlib import suppress

from workbench.brackets import deepest_nesting
from workbench.collector import collector_paused
from workbench.errors import Error, Place
from workbench.ir import attributes, releases
from workbench.ir.graph import Block, Graph, Op
from workbench.ir.syntax import source, translation
from workbench.ir.syntax.locations import FLAT, Locations
from workbench.ir.syntax.notes import Syntax
from workbench.ir.syntax.reader import Reader
from workbench.ir.text.scanner import token
from workbench.ir.text.terms import MAX_TERM_NESTING
from workbench.ir.types import TensorType
from workbench.layouts import Distributed, linear_layout
from workbench.tokens import SUFFIX_ID

_ALIAS = token(rf"([#!]{SUFFIX_ID})\s*=")
_LOCATION_ALIAS = token(rf"(#{SUFFIX_ID}) = loc\(({FLAT})\)")
#: Arrays have a limit of their own.
_TERM_BRACKETS = "<({"
_SETTINGS = {"block": "ttg.num-ctas", "warp": "ttg.num-warps", "lane": "ttg.threads-per-warp"}
_LOCATION = re.compile(r"loc\s*\(")


def read(text: str, file: str = "<string>", release: str | None = None, first_line: int = 1) -> Graph:
    """The graph of a text in the syntax of any release. It is not checked yet: see `checks.check_graph`."""
    given = None if release is None else releases.check_release(release)
    text = source.tidy(text, file)
    source.refuse_dump(text, file)
    graph = Graph(file)
    syntax = graph.syntax = Syntax()
    hints: list[frozenset[str]] = []
    op_names: set[str] = set()
    modules = []
    with collector_paused():
        for section in source.sections(text):
            code = source.Section(source.without_comments(section.text), section.line + first_line - 1)
            reader = Reader(code, graph)
            if ops := _read_section(reader):
                modules.append(_module_round(ops, graph))
                if modules[-1] is not ops[0]:
                    _state_warps(modules[-1])
            hints += reader.hints + releases.hints_in(reader.text)
            op_names |= reader.op_names
            syntax.needs_mlir |= reader.unchecked
    if not modules and source.is_blank(text):
        raise Error("expected IR, but the text is empty or has only comments", Place(file, first_line, 1))
    graph.root = _module_round(modules, graph)
    syntax.nested = any(
        op.name == "builtin.module" for region in graph.root.regions for block in region for op in block.ops
    )
    syntax.candidates = (given,) if given else releases.best_fits(hints)
    syntax.release, syntax.guessed = releases.guess(syntax.candidates, text), given is None
    syntax.was_allocated = "ttg.shared" in graph.root.attrs
    # Where releases differ on the unit of a wait, commit groups leave more in flight, and so hide no fault.
    translation.graph_in(graph, op_names, max(syntax.candidates))
    return graph


def _read_section(reader: Reader) -> list[Op]:
    syntax: Syntax = reader.graph.syntax
    locations = Locations(syntax, reader)
    ops: list[Op] = []
    while reader.pos < len(reader.text):
        if reader.at(("#", "!")):
            name = _read_alias(reader, locations)
            if ops:
                syntax.trailing.add(name)
        elif reader.at("{-#"):  # The options that a crash reproducer ends with.
            end = reader.text.find("#-}", reader.pos)
            reader.jump(len(reader.text) if end < 0 else end)
            reader.expect("#-}")
        else:
            ops.append(reader.read_op())
    reader.values.close()
    reader.labels.close()
    for node in reader.located:
        node._location = locations.resolve(node._location)
    return ops


def _read_alias(reader: Reader, locations: Locations) -> str:
    start = reader.pos
    flat = reader.take(_LOCATION_ALIAS)
    name = (flat or reader.need(_ALIAS, "an op, or an alias and '='"))[1]
    if name in locations or name in reader.attribute_aliases or name in reader.type_aliases:
        raise reader.error(f"the alias {name} is defined twice; a line '// -----' parts two modules", start)
    if "." in name:
        raise reader.error("the name of an alias cannot have a '.'", start)
    if flat or _LOCATION.match(reader.text, reader.pos):
        locations.define(name, flat[2] if flat else reader.location())
        return name
    if name.startswith("#"):
        meaning = reader.attribute_aliases[name] = reader.aliased_attribute(name)
    else:
        reader.type_aliases[name] = reader.type()
        meaning = reader.type_aliases[name].text
    # An alias of an alias nests deeper than any one line does. Counting is far quicker than matching.
    if sum(map(meaning.count, _TERM_BRACKETS)) > MAX_TERM_NESTING:
        reader.check_depth(deepest_nesting(meaning, _TERM_BRACKETS), start)
    reader.graph.syntax.aliases.setdefault(name, meaning)
    return name


def _module_round(ops: list[Op], graph: Graph) -> Op:
    if len(ops) == 1 and ops[0].name == "builtin.module":
        return ops[0]
    block = Block(graph, graph.new_id(), ())
    for op in ops:
        block.append(op)
    place = ops[0].place if ops else Place(graph.file, 1, 1)
    return Op(graph, graph.new_id(), "builtin.module", regions=((block,),), place=place)


def _state_warps(module: Op) -> None:
    """Triton's ops check their encodings against the module, so the one round a bare function must agree."""
    functions = [op for op in module.body.ops if op.name == "tt.func" and "ttg.num-warps" not in op.attrs]
    ops = (op for each in functions for op in each.walk() if op._name.startswith(("tt.", "ttg.", "ttng.")))
    types = {value._type for op in ops for value in (*op._operands, *op._results)}
    with suppress(Error):  # The checks name an encoding that does not fit its tensor.
        machines = {
            tuple(linear_layout(each.encoding, each.shape).inputs[level] for level in _SETTINGS)
            for each in types
            if isinstance(each, TensorType) and isinstance(each.encoding, Distributed)
        }
        if len(machines) == 1:
            counts = map(attributes.encode, machines.pop())
            module._attrs = attributes.table(dict(zip(_SETTINGS.values(), counts, strict=True)))
