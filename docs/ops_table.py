"""Writes ops.md, the ops that each target lowers: `python docs/ops_table.py`."""

import textwrap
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

`python docs/ops_table.py` writes this page from the lowering's rules. An op that a target cannot lower is
refused, with its name and line. AMD takes only some [inline assembly](floats.md#inline-assembly).
Terminators are lowered with their parent. "Every target" includes AMD's, whose code is not run on hardware.
"""


def lowers(target, name):
    return name in target.rules or name in RULES or name in BY_A_PASS


def bullets(names):
    """An item for each dialect, in short lines."""
    by_dialect = defaultdict(list)
    for name in sorted(names):
        dialect, _, op = name.partition(".")
        by_dialect[dialect].append(f"`{op}`")
    for dialect, ops in by_dialect.items():
        yield textwrap.fill(f"- **{dialect}**: {', '.join(ops)}", 110, subsequent_indent="  ")


def heading(targets):
    if targets == TARGETS:
        return "Every target"
    return f"Only {', '.join(targets)}" if targets else "No target"


def page():
    graph = wb.example("add").graph
    targets = {name: find_target(name, graph) for name in TARGETS}
    known = {
        name for name, row in ROWS.items() if not row.terminator and not name.startswith(("llvm.", "func."))
    }
    groups = defaultdict(list)
    for op in known.union(RULES, *(target.rules for target in targets.values())).difference(PARTS):
        groups[tuple(name for name, target in targets.items() if lowers(target, op))].append(op)
    lines = [HEAD]
    # What differs between targets comes first.
    for names in sorted(groups, key=lambda names: (names == TARGETS, not names, len(names), names)):
        lines += [f"## {heading(names)}", "", *bullets(groups[names]), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("ops.md").write_text(page(), "utf-8")
