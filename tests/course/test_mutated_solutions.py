"""Each solution is changed in every small way, and a check may call the result right only if it is."""

import ast
import copy
import itertools
import re
from contextlib import suppress
from types import SimpleNamespace

import pytest

import workbench as wb
from support import notebooks as running
from workbench.course import Lesson, edit
from workbench.course.exercise import RIGHT
from workbench.passes.control_flow import constant_of

SOLUTIONS = {
    re.search(r'check\("(\w+)"', solution)[1]: (path.stem.partition("_")[2], solution)
    for path in running.NOTEBOOKS
    for solution in running.solutions_of(path)
}
EARLIER_CELLS = {
    "add": lambda: wb.example("add"),
    "trace": lambda: wb.example("gluon").run("resolve-auto-encodings"),
    "simple": lambda: wb.example("matmul_sm100_unpipelined"),
}
OPERATORS = {
    ast.FloorDiv: [ast.Div, ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add],
    ast.BitXor: [ast.Add, ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.BitAnd: [ast.BitOr],
    ast.RShift: [ast.LShift],
    ast.LShift: [ast.RShift],
    ast.And: [ast.Or],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt],
    ast.Eq: [ast.NotEq],
    ast.In: [ast.NotIn],
}
FUNCTIONS = {"min": "max", "max": "min", "sum": "max", "any": "all", "sorted": "list", "reversed": "list"}
#: Mutants that are right answers too, by the code that they change.
ALSO_RIGHT = {
    # These leave more room than they must, which the exercise allows.
    "place": ["other_end and True", "size >= low", "start <= other_end", "other_start <= end"],
    "propagate": ["for right, left in links", "in (right, left)"],
    "drop_zeros": ["right, left = op.operands", "(constant_of(right), constant_of(left))"],
    "thriftiest": ["(256, 128)"],
}


def variants(node):
    """What may stand in a node's place."""
    for operator in OPERATORS.get(type(node), ()):
        yield operator()
    if isinstance(node, ast.Constant) and type(node.value) is int:
        yield from map(ast.Constant, {node.value + 1, node.value - 1, 2 * node.value} - {node.value})
    elif isinstance(node, ast.Name) and node.id in FUNCTIONS:
        yield ast.Name(FUNCTIONS[node.id], ast.Load())
    elif isinstance(node, ast.List | ast.Tuple) and len(node.elts) == 2:
        yield type(node)(node.elts[::-1], node.ctx)
    elif isinstance(node, ast.SetComp):
        yield ast.ListComp(node.elt, node.generators)
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.BoolOp):
        yield from (ast.BoolOp(node.op, [*kept, ast.Constant(True)]) for kept in all_but_one(node.values))
    elif isinstance(node, ast.Set):
        yield from map(ast.Set, all_but_one(node.elts))
    elif isinstance(node, ast.AugAssign | ast.Return):
        yield ast.Pass()
    elif isinstance(node, ast.While | ast.For):
        yield type(node)(**vars(node) | {"body": [*node.body, ast.Break()]})


def all_but_one(items):
    return map(list, itertools.combinations(items, len(items) - 1))


def mutants(source):
    """Each is the lines that differ from the solution's, and the code, in which no loop is endless."""
    tree = ast.parse(source)
    original = ast.unparse(tree).splitlines()
    for parent in list(ast.walk(tree)):
        for name, held in ast.iter_fields(parent):
            owner, keys = (held, range(len(held))) if isinstance(held, list) else (vars(parent), [name])
            for key in keys:
                node = owner[key]
                for variant in variants(node):
                    owner[key] = variant
                    code = ast.unparse(ast.fix_missing_locations(copy.deepcopy(tree)))
                    if changed := [line.strip() for line in code.splitlines() if line not in original]:
                        yield " ".join(changed), code.replace("while ", "while next(patience) and ")
                owner[key] = node


def answer_called_right(lesson, code):
    """The answer that a cell gives, if its check says "Right"."""
    right = []

    def check(exercise, answer):
        if Lesson(lesson).check(exercise, answer).state == RIGHT:
            right.append(answer)

    names = {"wb": wb, "edit": edit, "constant_of": constant_of, "patience": iter(range(1, 2000))}
    names |= {name: make() for name, make in EARLIER_CELLS.items() if re.search(rf"\b{name}[.,]", code)}
    with suppress(LookupError, TypeError, ValueError, ZeroDivisionError):
        exec(code, names | {"lesson": SimpleNamespace(check=check)})
    return right


@pytest.mark.parametrize("exercise", SOLUTIONS)
def test_only_right_answers_are_called_right(exercise):
    lesson, solution = SOLUTIONS[exercise]
    right = answer_called_right(lesson, solution)
    assert right
    others = [
        each for each, code in mutants(solution) if answer_called_right(lesson, code) not in ([], right)
    ]
    assert len(others) == len(ALSO_RIGHT.get(exercise, ())), "\n".join(others)
    for change, part in zip(others, ALSO_RIGHT.get(exercise, ()), strict=True):
        assert part in change
