"""The def-use graph of a listing: a node for each value, and for each op that has no result.

With no step given, it has all that the pass ever has. So one placement serves every step, and holds still.
"""

from __future__ import annotations

import re

from workbench.ir.graph import Graph
from workbench.widgets.graphs.diagram import Box, Diagram, Node
from workbench.widgets.graphs.dot import Drawing
from workbench.widgets.listing import MergedListing, is_alive
from workbench.widgets.questions import Json
from workbench.widgets.tables import CARRIED

_WRAPPERS = (".func", ".module")
_SHAPED = re.compile(r"(?:tensor|!ttg\.(mem)desc)<((?:\d+x)*)(.*?)(?:, #.*)?>")


def drawing_of(graph: Graph) -> Drawing:
    listing = MergedListing(graph)
    return Drawing(def_use({"rows": listing.rows(), **listing.tables.as_json()}), inputs=[graph.path])


def def_use(listing: Json, step: int | None = None) -> Diagram:
    whole = Diagram({}, {}, {})
    for row in listing["rows"]:
        if len(row) > 5 and (step is None or is_alive(row, step)):
            _add_op(whole, listing, row[1], *row[4:])
    return whole.only(whole.nodes)


def propagated(listing: Json, step: int | None = None) -> Diagram:
    """The values whose encodings `resolve-auto-encodings` finds, with those that they have at a step."""
    found = listing["propagation"]
    diagram = def_use(listing).only(set(found["values"]))
    for id_, node in diagram.nodes.items():
        diagram.nodes[id_] = Node([node.lines[0], "auto"], node.box)
    for move in found["moves"]:
        value, source = move["value"], move["from"]
        if value not in diagram.nodes:
            continue
        name, _, hue = listing["encodings"][move["encoding"]]
        node = diagram.nodes[value]
        node = node._replace(room=max(node.room, len(name)))
        taken = step is not None and move["step"] <= step
        diagram.nodes[value] = node._replace(lines=[node.lines[0], name], hue=hue) if taken else node
        if source in diagram.nodes and (value, source) not in diagram.edges:
            diagram.edges.setdefault((source, value), False)
    return diagram


def _add_op(
    diagram: Diagram,
    listing: Json,
    op: int,
    name_number: int,
    parent: int,
    line: int,
    _source: int,
    operands: list[int],
    results: list[Json],
    arguments: Json = (),
    flows: Json = (),
) -> None:
    name = listing["names"][name_number]
    if not name.endswith(_WRAPPERS):
        diagram.boxes[op] = Box(f"{name}, line {line}" if line else name, parent)
        if not results and not (flows and len({flow[0] for flow in flows}) == len(operands)):
            diagram.nodes[op] = Node([name], parent)
    for values, kind, box in ((results, name.partition(".")[2], parent), (arguments, "argument", op)):
        for id_, value, type_ in values:
            printed, _, encoding, _ = listing["types"][type_]
            hue = listing["encodings"][encoding][2] if encoding >= 0 else None
            diagram.nodes[id_] = Node([f"{value}  {kind}", _brief(printed)], box, hue)
    handed_on = {position for position, _, _ in flows}
    for position, operand in enumerate(operands):
        if position not in handed_on:
            diagram.edges.update({(operand, fed): False for fed in [id_ for id_, *_ in results] or [op]})
    diagram.edges.update({(operands[position], to): way == CARRIED for position, to, way in flows})


def _brief(type_: str) -> str:
    """Without its encoding, which the node's colour tells."""
    shaped = _SHAPED.fullmatch(type_)
    text = f"{'mem ' * bool(shaped[1])}{shaped[2]}{shaped[3]}" if shaped else type_
    return re.sub(r"!(?:tt|ttg|llvm)\.", "", text)
