"""The steps of `resolve-auto-encodings`, arranged so that the front end can fill a graph in with them."""

from __future__ import annotations

from workbench.ir.types import TensorType
from workbench.layouts import Auto
from workbench.passes.trace import PassRecord
from workbench.widgets.questions import Json
from workbench.widgets.tables import Numbering

RESOLVE = "resolve-auto-encodings"


def propagation(record: PassRecord, encodings: Numbering[str]) -> Json:
    if record.name != RESOLVE:
        return None
    values = [
        value.id
        for op in record.before.graph.ops()
        for value in op.defined_values
        if isinstance(value.type, TensorType) and isinstance(value.type.encoding, Auto)
    ]
    moves, conflict = [], None
    for number, step in enumerate(record.steps, 1):
        facts = step.facts
        if step.rule in ("seed", "propagate"):
            move = {"step": number, "value": step.values[0].id, "from": facts["came_from"]}
            move |= {"encoding": encodings[facts["encoding"]], "mayVary": facts["may_vary"]}
            moves.append(move | {name: facts[name] for name in ("direction", "popped", "pushed")})
        elif step.rule == "conflict":
            rivals = [encodings[text] for text in facts["encodings"]]
            conflict = {"step": number, "paths": facts["paths"], "encodings": rivals}
    return {"values": values, "moves": moves, "conflict": conflict} if values else None
