"""Writes ops.md, the table of ops by target, from the lowering's own rules: `python docs/ops_table.py`."""

from collections import defaultdict
from pathlib import Path

import workbench as wb
from workbench.ir.ops import ROWS
from workbench.passes.decompose.decompose_scaled import SCALED_OPS
from workbench.passes.lowering import lower_to_llvm  # noqa: F401 (it loads the rules)
from workbench.passes.lowering.context import RULES
from workbench.targets import find_target

TARGETS = ("cpu", "cuda:80", "cuda:90", "cuda:100", "hip:gfx90a", "hip:gfx942", "hip:gfx950", "hip:gfx1100")
BY_A_PASS = (*SCALED_OPS, "gluon.set_auto_layout", "tt.make_tensor_ptr", "tt.advance")
#: Lowered with the op that holds them, or read as another op.
PARTS = ("builtin.module", "tt.func", "ttg.memdesc_subview")
HEAD = """# Ops by target

`python docs/ops_table.py` writes this page from the rules, and a test keeps it current. Terminators
are lowered with their parent. Any op without a rule is refused, by name and line. The AMD columns are
compiled, not run on hardware. Only NVIDIA takes every kind of
[inline assembly](floats.md#print-assert-and-inline-assembly).
"""


def lowers(target, name):
    return name in target.rules or name in RULES or name in BY_A_PASS


def listed(names):
    by_dialect = defaultdict(list)
    for name in sorted(names):
        dialect, _, op = name.partition(".")
        by_dialect[dialect].append(f"`{op}`")
    return "<br>".join(f"**{dialect}**: {', '.join(ops)}" for dialect, ops in by_dialect.items())


def page():
    graph = wb.example("add").graph
    targets = [find_target(name, graph) for name in TARGETS]
    known = {
        name for name, row in ROWS.items() if not row.terminator and not name.startswith(("llvm.", "func."))
    }
    groups = defaultdict(list)
    for name in known.union(RULES, *(target.rules for target in targets)).difference(PARTS):
        groups[tuple(lowers(target, name) for target in targets)].append(name)
    lines = [HEAD, f"| Ops | {' | '.join(TARGETS)} |", "|---|" + ":-:|" * len(TARGETS)]
    for support in sorted(groups, reverse=True):
        lines.append(
            f"| {listed(groups[support])} | {' | '.join('yes' if each else 'no' for each in support)} |"
        )
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("ops.md").write_text(page(), "utf-8")
