"""Print then parse is the identity, and mutated IR gives a module or an error."""

import random
import re

import pytest

import workbench as wb
from tests import needs
from workbench.ir.syntax import Printer

EXAMPLES = ("add", "gluon", "histogram_gfx942", "softmax", "matmul_sm100", "matmul_gfx950")
TOKEN = re.compile(r'[%#!@^]?[\w.$-]+|"[^"\n]*"|\S')
ODD_TOKENS = [
    *("0", "-1", "9" * 30, "1.5", "true", "unit", '"x"', '"\\', "é", "\0", "[]", "{}", "()", "^bb0", "@f"),
    *("i1", "si8", "f32", "index", "tensor<f32>", "!tt.ptr<i8>", "array<i32>", "#foo.bar", "!foo.bar"),
]


def seeds():
    paths = [*map(wb.example_path, EXAMPLES), *sorted((needs.CASES / "faults").glob("*.mlir"))[::3]]
    modules = [wb.load(path) for path in paths]
    return [module.text(generic=generic) for module in modules for generic in (False, True)]


def mutated(text, generator):
    tokens = list(TOKEN.finditer(text))
    chosen = generator.choice(tokens)
    alike = [token[0] for token in tokens if token[0][0] == chosen[0][0] or token[0].isdigit()]
    lines = text.split("\n")
    match generator.randrange(6):
        case 0:
            lines.insert(generator.randrange(len(lines)), lines.pop(generator.randrange(len(lines))))
            return "\n".join(lines)
        case 1:
            return text.replace(chosen[0], generator.choice(alike))
        case kind:
            new = generator.choice([[""], ODD_TOKENS, alike, alike][kind - 2])
            return text[: chosen.start()] + new + text[chosen.end() :]


def structure(module):
    ops = module.graph.root.walk()
    values = [value for op in ops for value in op.defined_values]
    number = {value: at for at, value in enumerate(values)}
    return [
        (
            op.name,
            dict(op.attrs),
            op.location,
            [number[v] for v in op.operands],
            [v.type for v in op.defined_values],
        )
        for op in ops
    ]


@pytest.mark.parametrize("seed", range(4))
def test_mutated_ir_is_refused_or_prints_as_itself(seed):
    generator, texts = random.Random(seed), seeds()
    accepted = 0
    for _ in range(400):
        text = mutated(generator.choice(texts), generator)
        try:
            module = wb.parse(text)
        except wb.Error as error:
            assert error.line and error.column, text
            continue
        accepted += 1
        for generic in (False, True):
            again = wb.parse(module.text(generic=generic), release=module.release)
            assert structure(again) == structure(module), text
        assert module.mlir.operation.verify()
        assert Printer(module.graph).listing()
    assert 20 < accepted < 380
