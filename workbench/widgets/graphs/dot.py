"""Has Graphviz place or draw a diagram. It runs in a child, since some graphs crash it or take it hours."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from workbench import children
from workbench.arguments import as_path
from workbench.errors import Error, Place
from workbench.files import write_file
from workbench.widgets.assets import palette
from workbench.widgets.graphs.diagram import LONGEST_LINE, Diagram, Node
from workbench.widgets.questions import Json

#: A view waits for no larger graph than this, and then shows only the nodes round its selection.
MOST_NODES, MOST_EDGES = 600, 1200
SECONDS_FOR_A_VIEW, SECONDS_FOR_A_DRAWING = 10, 120
POINTS_PER_INCH = 72
MARGIN = 6
DEEPEST_CLUSTER = 40
_FONT = {"fontname": "monospace", "fontsize": "11"}


class Drawing:
    """A graph that shows in a cell. `source` is its text in the DOT language."""

    def __init__(self, diagram: Diagram, marked: int | None = None, inputs: Iterable[str] = ()) -> None:
        self.source = _source(diagram, marked)
        self._inputs = list(inputs)
        self._size = f"{len(diagram.nodes):,} nodes and {len(diagram.edges):,} edges"

    def svg(self, seconds: int = SECONDS_FOR_A_DRAWING) -> str:
        text = _laid_out(self.source, "svg", seconds)
        return text[text.index("<svg") :]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write SVG or DOT, as the name's ending says."""
        file = as_path(path, "a file to write")
        ending = Path(file).suffix.lower()
        if ending not in (".svg", ".dot", ".gv"):
            raise Error("a graph is saved as .svg, .dot or .gv", Place(file))
        write_file(file, self.svg() if ending == ".svg" else self.source, self._inputs)

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        return f"<Drawing of {self._size}>"


def placement(diagram: Diagram) -> Json:
    """Where each node and box stands, and each edge's spline, in pixels. None if there are too many."""
    if len(diagram.nodes) > MOST_NODES or len(diagram.edges) > MOST_EDGES:
        return None
    try:
        graph = json.loads(_laid_out(_source(diagram, None, bare=True), "json0", SECONDS_FOR_A_VIEW))
    except Error:
        return None
    *_, width, height = (float(length) + 2 * MARGIN for length in graph["bb"].split(","))

    def points(text: str) -> list[tuple[int, int]]:
        numbers = list(map(float, re.split("[, ;]", text)))
        return [
            (round(x + MARGIN), round(height - MARGIN - y))
            for x, y in zip(numbers[::2], numbers[1::2], strict=True)
        ]

    nodes, boxes, edges = {}, {}, {}
    for each in graph.get("objects", ()):
        if "pos" in each:
            [(x, y)], (wide, high) = points(each["pos"]), diagram.nodes[int(each["name"])].size
            nodes[each["name"]] = [round(x - wide / 2), round(y - high / 2), round(wide), high]
        elif "bb" in each:
            (left, bottom), (right, top) = points(each["bb"])
            boxes[each["name"].removeprefix("cluster_")] = [left, top, right - left, bottom - top]
    for each in graph.get("edges", ()):
        if "pos" in each:
            start, end = map(int, each["id"].split())
            edges[each["id"]] = points(each["pos"])[:: -1 if diagram.edges[start, end] else 1]
    return {"width": width, "height": height, "nodes": nodes, "boxes": boxes, "edges": edges}


@lru_cache(maxsize=16)
def _laid_out(source: str, format_: str, seconds: int) -> str:
    output, failure = children.ask(Path(__file__).with_name("child.py"), (), (source, format_, seconds))
    if failure:
        raise Error(f"Graphviz failed, or took more than {seconds} seconds: {failure.splitlines()[-1]}")
    return output.decode()


def _source(diagram: Diagram, marked: int | None, bare: bool = False) -> str:
    """A `bare` graph has no text in its nodes and no arrows, which the front end draws."""
    from graphviz import Digraph

    spacing = {"nodesep": "0.18", "ranksep": "0.26", "pad": "0.1"}
    effort = {"newrank": "true", "nslimit": "3"}
    card = {"shape": "box", "style": "rounded,filled", "fillcolor": "white", "color": "#9aa2ae"}
    root = Digraph(
        graph_attr=_FONT | spacing | effort | {"labeljust": "l", "style": "rounded", "color": "#9aa2ae"},
        node_attr=_FONT | card | {"fixedsize": "shape"},
        edge_attr={"color": "#5b6575", "arrowsize": "0.6"},
    )
    members = defaultdict(list)
    for id_, node in diagram.nodes.items():
        members[node.box if node.box in diagram.boxes else 0].append(id_)
    inner = defaultdict(list)
    for id_, box in diagram.boxes.items():
        inner[box.box if box.box in diagram.boxes else 0].append(id_)

    def fill(graph: Digraph, outer: int, depth: int) -> None:
        boxes = [outer]
        for box in boxes:
            for id_ in members[box]:
                graph.node(str(id_), **_attributes(diagram.nodes[id_], id_ == marked, bare))
            if depth == DEEPEST_CLUSTER:
                boxes += inner[box]
        for box in inner[outer] if depth < DEEPEST_CLUSTER else ():
            cluster = Digraph(f"cluster_{box}")
            fill(cluster, box, depth + 1)
            if cluster.body:
                cluster.attr(label=_label([diagram.boxes[box].label]))
                graph.subgraph(cluster)

    fill(root, 0, 0)
    for (start, end), carried in diagram.edges.items():
        # An edge round a loop is ranked backwards, so that the body reads from top to bottom.
        look = {"dir": "back", "style": "dashed", "color": "#8a3ab9"} if carried else {}
        ends = map(str, (end, start) if carried else (start, end))
        root.edge(*ends, **({"dir": "none", "id": f"{start} {end}"} if bare else look))
    return root.source


def _attributes(node: Node, marked: bool, bare: bool) -> dict[str, str]:
    width, height = (f"{length / POINTS_PER_INCH:.3f}" for length in node.size)
    found = {"width": width, "height": height, "label": "" if bare else _label(node.lines)}
    if node.hue is not None and not bare:
        found["fillcolor"] = f"{palette()[node.hue % len(palette())]}80"
    return found | ({"color": "#2456d6", "penwidth": "2.5"} if marked else {})


def _label(lines: Iterable[str]) -> str:
    """Graphviz would read a backslash, an entity or a pair of angle brackets as markup."""
    from graphviz import escape, nohtml

    def plain(line: str) -> str:
        short = line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE - 1]}…"
        return escape("".join(each if each.isprintable() else "?" for each in short).replace("&", "&amp;"))

    return nohtml("\\n".join(map(plain, lines)))
