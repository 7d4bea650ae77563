"""Where `tt.print` and a failed `tt.assert` leave their words.

HIP's own printf lives in ROCm's device libraries, which are not linked. Instead the code object exports an
array of 64-bit words, which a host can fetch by name. The first counts the words claimed so far. Each message
is then the address of its format, its number of arguments, and the arguments.
"""

from __future__ import annotations

from collections.abc import Sequence

from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg

LOG = "workbench_messages"
LOG_WORDS = 1 << 16


def log(b: Builder, format_: str, args: Sequence[Reg]) -> None:
    """A message that does not fit is counted and dropped."""
    b.program.declarations[LOG] = (
        f"llvm.mlir.global external protected @{LOG}() {{addr_space = 1 : i32, alignment = 8 : i64}}"
        f" : !llvm.array<{LOG_WORDS} x i64> {{\n"
        f"%0 = llvm.mlir.zero : !llvm.array<{LOG_WORDS} x i64>\n"
        f"llvm.return %0 : !llvm.array<{LOG_WORDS} x i64> }}"
    ).replace("\n", " ")
    start = b.address_of(LOG, 1)
    words = [b.cast("ptrtoint", b.text(format_, 4), "i64"), b.const(len(args), "i64")]
    words += [b.bitcast(arg, "i64") if arg.type == "f64" else b.resize(arg, "i64") for arg in args]
    claim = 'llvm.atomicrmw add %s, %s syncscope("agent") monotonic : !llvm.ptr<1>, i64'
    used = b.effect(claim, "i64", start, b.const(len(words), "i64"))
    with b.when(b.compare("ult", used, LOG_WORDS - len(words))):
        for position, word in enumerate(words, 1):
            b.store(b.advance(start, b.mul(b.add(used, position), 8)), word, 8)
