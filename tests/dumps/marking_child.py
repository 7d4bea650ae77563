"""Runs Triton's pipeline one pass at a time, and marks each new `convert_layout` with the pass that made it.

MLIR keeps an attribute on an op that is changed in place or cloned, and gives none to a new op. So the marks
say which pass created each conversion, with no text compared. A line `RUNNING n` precedes the nth pass.

Layout passes erase and rebuild conversions even when they leave the IR as it was. No log can show that, so a
new conversion takes over the mark of one between the same two types that the same pass erased.
"""

import itertools
import runpy
import sys
from collections import Counter
from pathlib import Path

from triton._C import libtriton
from triton._C.libtriton import ir

REAL_MANAGER = ir.pass_manager
numbers = itertools.count()


class MarkingManager:
    def __init__(self, context):
        self.context, self.passes = context, []

    def enable_debug(self):
        return True

    def run(self, module, *label):
        for add, arguments in self.passes:
            number = next(numbers)
            print(f"RUNNING {number}", file=sys.stderr, flush=True)
            manager = REAL_MANAGER(self.context)
            manager.enable_debug()
            add(manager, *arguments)
            earlier = census(module)
            manager.run(module, *label)
            mark_new_conversions(module, number, earlier, ir.builder(self.context))


def conversions(module):
    found = []
    module.walk(lambda op: found.append(op) if op.get_name() == "ttg.convert_layout" else None)
    return [(op, (str(op.get_operand(0).get_type()), str(op.get_result(0).get_type()))) for op in found]


def census(module):
    return Counter((types, op.get_str_attr("born")) for op, types in conversions(module))


def mark_new_conversions(module, number, earlier, builder):
    erased = list((earlier - census(module)).elements())
    for op, types in conversions(module):
        if op.get_str_attr("born") is None:
            twin = next((entry for entry in erased if entry[0] == types), None)
            if twin:
                erased.remove(twin)
            op.get_result(0).set_attr("born", builder.get_string_attr(twin[1] if twin else str(number)))


def deferred(add):
    return lambda manager, *arguments: manager.passes.append((add, arguments))


ir.pass_manager = MarkingManager
for owner in (libtriton.passes, libtriton.nvidia.passes, libtriton.amd.passes):
    for group in [value for value in vars(owner).values() if isinstance(value, type(sys))]:
        for name, add in list(vars(group).items()):
            if callable(add):
                setattr(group, name, deferred(add))

runpy.run_path(str(Path(__file__).parents[2] / "workbench" / "dumps" / "child.py"), run_name="__main__")
