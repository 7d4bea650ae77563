"""The child process of `codegen`: answers each request on standard input with (output, failure)."""

from __future__ import annotations

import marshal
import os
import sys
import threading
import time
from functools import cache

import llvmlite.binding as llvm


@cache
def _machine(triple: str, cpu: str, features: str, level: int) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=level, reloc="pic", codemodel="small")


def generate(
    kind: str, text: str, triple: str, cpu: str, features: str, level: int, optimised: bool
) -> bytes:
    machine = _machine(triple, cpu, features, level)
    header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{triple}"\n'
    with llvm.create_context() as context, llvm.parse_assembly(header + text, context) as module:
        module.verify()
        if optimised:
            builder = llvm.create_pass_builder(
                machine, llvm.create_pipeline_tuning_options(speed_level=level)
            )
            builder.getModulePassManager().run(module, builder)
        return machine.emit_object(module) if kind == "object" else machine.emit_assembly(module).encode()


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop us, and LLVM may have minutes of work left."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for option in sys.argv[1:]:
        llvm.set_option("", option)
    requests = open(sys.stdin.fileno(), "rb")  # noqa: SIM115 (it is read until the process ends)
    while requests.peek(1):
        try:
            answer = generate(*marshal.load(requests)), ""
        except RuntimeError as error:
            answer = b"", str(error)
        sys.stdout.buffer.write(marshal.dumps(answer))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
