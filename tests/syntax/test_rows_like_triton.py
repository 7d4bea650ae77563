"""Every row of the table, in every release that has it, against that release's parser.

The ops are made up from the rows and mean nothing, so Triton's verifier may refuse them; its parser may not.
"""

import re

import pytest

from tests import needs, oracle
from workbench.ir.ops import ROWS
from workbench.ir.ops.kinds import ATTRIBUTE_KINDS, Enum
from workbench.ir.syntax import parse_type, print_graph, read
from workbench.ir.text.texts import array_text, dictionary_text, function_type_text, joined

SHARED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
BUFFER = f"!ttg.memdesc<4xf32, {SHARED}, #ttg.shared_memory, mutable>"
TYPES = [
    *("tensor<4xf32>", "tensor<4xi32>", "tensor<4xi1>", "tensor<4xi64>", "tensor<4x!tt.ptr<f32>>", "i32"),
    *(
        "!tt.ptr<f32>",
        "!tt.ptr<tensor<4xf32>>",
        "!tt.tensordesc<tensor<4xf32>>",
        BUFFER,
        f"!nvws.aref<[{BUFFER}]>",
    ),
]
ATTRIBUTES = ["unit", "1 : i32", "true", '"x"', "@f", "array<i32: 1>", "array<i64: 1>", "[]"]
# Triton's parser implies types for the operands of these that the row leaves open.
IMPLY_MORE = ("nvws.aref.create", "amdg.async_tdm_copy_global_to_local")
TRITON = re.compile(r"(tt|ttg|ttng|amdg|nvws|gluon)\.")


def made_up(row, release):
    """The op in generic form, with every operand and attribute that the release has."""
    slots = [slot for slot in (*row.operands, *row.results) if release in slot.releases]
    known = {slot.name: [next(t for t in map(parse_type, TYPES) if slot.kind.admits(t))] for slot in slots}
    for slot in slots * 2:
        known[slot.name] = slot.derive(known) if slot.source else known[slot.name]
    operands, results = (
        [t for slot in each for t in known.get(slot.name, ())] for each in (row.operands, row.results)
    )
    attrs = {
        name: list(slot.kind.words)[1]
        if isinstance(slot.kind, Enum)
        else next(filter(slot.kind.admits, ATTRIBUTES))
        for name, slot in row.attributes.items()
        if release in slot.releases and slot.kind is not ATTRIBUTE_KINDS["any"]
    }
    if row.segmented:
        attrs["operandSegmentSizes"] = array_text("i32", [int(slot.name in known) for slot in row.operands])
    names = [f"%a{at}" for at in range(len(operands))]
    op = f'"{row.name}"({joined(names)}) {dictionary_text(attrs.items())} : '
    op += function_type_text(operands, results)
    return f"tt.func @f({joined(map('{}: {}'.format, names, operands))}) {{\n{op}\ntt.return\n}}"


@pytest.mark.parametrize("release", needs.RELEASES)
def test_tritons_parser_reads_each_custom_form(release):
    rows = [
        row
        for row in ROWS.values()
        if TRITON.match(row.name) and release in row.releases and isinstance(row.form, str | dict)
    ]
    graphs = [read(made_up(row, release), release=release) for row in rows]
    printed = [print_graph(graph, generic=False) for graph in graphs]
    wrong = []
    for graph, text, answer in zip(graphs, printed, oracle.reprint(printed, release), strict=True):
        [op, _], [again, _] = (each.functions[0].body.ops for each in (graph, read(text, release=release)))
        assert (again.name, again.attrs) == (op.name, op.attrs), text
        assert [value.name for value in again.operands] == [value.name for value in op.operands], text
        refusals = "expected|custom op" if op.name in IMPLY_MORE else "expected|custom op|use of value"
        if f'"{op.name}"' in text or re.search(f"error: ({refusals})", answer.message):
            wrong.append((text.split("\n")[-5].strip(), answer.message.partition("\n")[0]))
    assert not wrong, "\n".join(map(str, wrong))
