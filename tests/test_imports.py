"""The architecture is the direction of imports: each part imports only from those before it."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
#: Modules in one group may import each other. A name stands for all below it that has no place of its own.
ORDER = [
    "aliases arguments brackets children collector disk_cache display errors files forks number_types "
    "reading signature tokens walks",
    "hardware",
    "layouts",
    "ir",
    "passes",
    "passes.memory passes.layout",
    "passes.pipelining passes.cleanup passes.decompose",
    "passes.lowering",
    "runtime",
    "codegen",
    "emulator",
    "targets",
    "dumps",
    "diagnose",
    "catalog examples",
    "widgets",
    "cli course magic __init__ __main__",
]
PLACES = {f"workbench.{name}": place for place, group in enumerate(ORDER) for name in group.split()}
#: Methods that are for a user's convenience. Each imports what it needs when it is called.
ON_USE = {
    ("workbench.display", "workbench.widgets"),
    ("workbench.diagnose.bisection", "workbench.widgets.report"),
    ("workbench.dumps.history", "workbench.diagnose.bisection"),
    ("workbench.emulator.timeline", "workbench.widgets.report"),
    ("workbench.diagnose.profiling.findings.__init__", "workbench.widgets.profile_view"),
    ("workbench.diagnose.profiling.profile", "workbench.widgets.profile_view"),
    ("workbench.ir.module", "workbench.diagnose.profiling.findings"),
    ("workbench.targets.kernel", "workbench.diagnose.emulation"),
    ("workbench.ir.module", "workbench.passes.driver"),
    ("workbench.ir.module", "workbench.widgets.graphs.def_use"),
    ("workbench.passes.registry", "workbench.dumps.triton_passes"),
    ("workbench.passes.trace", "workbench.widgets.report"),
    ("workbench.passes.lowering.lower_to_llvm", "workbench.targets"),
    ("workbench.widgets.bench", "workbench"),
    ("workbench.widgets.histogram_data", "workbench"),
}
#: These name a later class only in annotations.
FOR_TYPES = {
    ("workbench.errors", "workbench.passes.trace"),
    ("workbench.ir.module", "workbench.passes.registry"),
    ("workbench.ir.module", "workbench.passes.trace"),
    ("workbench.ir.module", "workbench.widgets.graphs.dot"),
}


def imports(folder):
    """Each (importer, imported), wherever in the file the statement stands."""
    for file in sorted((ROOT / folder).rglob("*.py")):
        importer = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((importer, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{importer} has a relative import"
                for alias in node.names:
                    path = ROOT.joinpath(*node.module.split("."), alias.name)
                    is_module = path.is_dir() or path.with_suffix(".py").is_file()
                    yield importer, f"{node.module}.{alias.name}" if is_module else node.module


def place_of(module):
    if module == "workbench":
        return len(ORDER) - 1
    parts = module.split(".")
    known = [name for end in range(2, len(parts) + 1) if (name := ".".join(parts[:end])) in PLACES]
    assert known, f"{module} has no place in the order"
    return PLACES[known[-1]]


def test_each_part_imports_only_from_those_before_it():
    backwards = {
        (importer, imported)
        for importer, imported in imports("workbench")
        if imported.partition(".")[0] == "workbench" and place_of(imported) > place_of(importer)
    }
    assert backwards == ON_USE | FOR_TYPES


def test_the_runtime_needs_nothing_of_the_compiler():
    used = {name for _, name in imports("workbench/runtime") if name.startswith("workbench.")}
    assert {place_of(name) for name in used} == {0, PLACES["workbench.runtime"]}


def test_the_op_table_does_not_import_the_syntax():
    assert not [pair for pair in imports("workbench/ir/ops") if pair[1].startswith("workbench.ir.syntax")]


@pytest.mark.parametrize(
    ("folder", "barred"),
    [
        ("workbench", {"tests", "benchmarks", "support", "scripts"}),
        ("support", {"tests", "benchmarks"}),
        ("tests", {"benchmarks"}),
        ("benchmarks", {"tests"}),
    ],
)
def test_tests_and_benchmarks_share_only_the_support_package(folder, barred):
    assert not [pair for pair in imports(folder) if pair[1].partition(".")[0] in barred]
