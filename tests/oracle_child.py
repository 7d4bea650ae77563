"""The side of `oracle.py` that imports Triton. A worker takes the texts in turn; a crash starts a new one."""

import inspect
import json
import os
import re
import signal
import sys
import tempfile
from operator import attrgetter
from pathlib import Path

from triton._C import libtriton
from triton._C.libtriton import ir


def answer(request, source):
    context = ir.context()
    for dialects in (ir, libtriton.nvidia, libtriton.amd):
        dialects.load_dialects(context)
    module = ir.parse_mlir_module(str(source), context)
    module.context = context
    if request["passes"]:
        manager = ir.pass_manager(context)
        for name, *arguments in request["passes"]:
            attrgetter(name)(libtriton)(manager, *arguments)
        takes_a_label = "arg1" in inspect.getdoc(manager.run)
        manager.run(module, *["oracle"] * takes_a_label)
    if request["generic"]:
        # The bindings have no switch for it, but MLIR prints an invalid module in generic form.
        module.set_attr("Invalid", ir.builder(context).get_unit_attr())
    text = module.str() if request["locations"] else module.str_nodebug()
    return re.sub(r"(?m)^\}\) (?:\{Invalid\} |(\{)Invalid, )", r"}) \1", text)


def work(request, folder, first):
    for index in range(first, len(request["texts"])):
        signal.alarm(request["timeout"])
        os.dup2(os.open(folder / f"{index}.log", os.O_WRONLY | os.O_CREAT), 2)
        source = Path("input.mlir")
        source.write_text(request["texts"][index], "utf-8")
        try:
            (folder / f"{index}.out").write_text(answer(request, source), "utf-8")
        except RuntimeError as error:
            print(error, file=sys.stderr, flush=True)
        (folder / f"{index}.done").touch()


def main(folder):
    request = json.load(sys.stdin)
    for name, *_ in request["passes"]:
        attrgetter(name)(libtriton)  # a misspelt pass is the test's fault, not a crash of Triton
    os.chdir(folder)
    count = len(request["texts"])
    while (started := len(list(folder.glob("*.log")))) < count:
        if (worker := os.fork()) == 0:
            try:
                work(request, folder, started)
            except Exception:
                sys.excepthook(*sys.exc_info())
            os._exit(0)
        os.waitpid(worker, 0)
    answers = []
    for index in range(count):
        out, log, done = (folder / f"{index}.{suffix}" for suffix in ("out", "log", "done"))
        text = out.read_text("utf-8") if out.exists() else None
        answers.append([text, log.read_text("utf-8", "replace"), not done.exists()])
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
