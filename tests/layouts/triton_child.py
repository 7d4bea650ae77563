"""Asks Triton about layouts. Runs in a child; a worker that Triton aborts is replaced, and answers None."""

import json
import os
import sys
import tempfile
from pathlib import Path

from triton._C import libtriton
from triton._C.libtriton import gluon_ir, ir


class Triton:
    def __init__(self, folder):
        self.source = folder / "input.mlir"
        self.context = ir.context()
        for dialects in (ir, libtriton.nvidia, libtriton.amd):
            dialects.load_dialects(self.context)
        self.builder = gluon_ir.GluonOpBuilder(self.context)

    def value(self, type_):
        """A value of this type. The cast has no verifier, so the module needs no attributes."""
        self.source.write_text(f"%0 = builtin.unrealized_conversion_cast to {type_}")
        self.module = ir.parse_mlir_module(str(self.source), self.context)
        values = []
        self.module.walk(lambda op: values.extend(map(op.get_result, range(op.get_num_results()))))
        return values[0]

    def gluon_layout(self, type_):
        if type_.startswith("tensor"):
            return self.builder.get_gluon_layout_from_tensor(self.value(type_))
        return self.builder.get_gluon_layout_from_memdesc(self.value(type_))

    def attribute(self, type_):
        return self.gluon_layout(type_)._to_ir(self.builder)

    def bases(self, type_, shape):
        layout = self.builder.to_linear_layout(self.attribute(type_), shape)
        names = {"reg_bases": "register", "rows": "row", "cols": "col"}
        return {
            names.get(field, field.removesuffix("_bases")): bases
            for field, bases in vars(layout).items()
            if field in names or field.endswith("_bases")
        }

    def conflicts(self, tensor, buffer, shape, bits, target):
        attributes = self.attribute(tensor), self.attribute(buffer)
        self.source.write_text(f'module attributes {{ttg.target = "{target}"}} {{ tt.func private @f() }}')
        module = ir.parse_mlir_module(str(self.source), self.context)
        builder = gluon_ir.GluonOpBuilder(self.context, target.removeprefix("hip:").replace("cuda:", "sm"))
        builder.set_insertion_point_to_start(module.get_function("f").add_entry_block())
        return builder.get_shared_bank_conflicts(*attributes, shape, bits)

    def inferred(self, type_, op, *arguments):
        """The result type of a view."""
        value = self.value(type_)
        builder = self.builder if op.startswith("memdesc") else ir.builder(self.context)
        builder.set_insertion_point_to_end(builder.new_block())
        result = getattr(builder, f"create_{op}")(value, *([value] if op == "join" else arguments))
        return str((result[0] if op == "split" else result).get_type())


def main(folder):
    questions, answers = json.load(sys.stdin), folder / "answers"
    answers.touch()
    while (done := answers.read_text().count("\n")) < len(questions):
        if (worker := os.fork()) == 0:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            triton = Triton(folder)
            with answers.open("a", buffering=1) as out:
                for method, *arguments in questions[done:]:
                    try:
                        answer = getattr(triton, method)(*arguments)
                    except (RuntimeError, ValueError, AssertionError):
                        answer = None
                    print(json.dumps(answer), file=out)
            os._exit(0)
        if os.waitpid(worker, 0)[1]:
            with answers.open("a") as out:
                print("null", file=out)
    sys.stdout.write(answers.read_text())


if __name__ == "__main__":
    import triton.experimental.gluon.language  # noqa: F401  (once here, not in every worker)

    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
