"""`workbench compile`: IR to LLVM IR or to assembly."""

from __future__ import annotations

import argparse

from workbench.files import write_file
from workbench.ir.module import load
from workbench.passes.memory.choose_lowerings import ALGORITHMS
from workbench.targets.kernel import compile


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="TTIR, TTGIR or Gluon IR")
    parser.add_argument("--target", help="cpu, cuda:90, hip:gfx942...; by default the module's ttg.target")
    parser.add_argument("--emit", choices=("llvm", "asm"), default="asm")
    parser.add_argument("-o", dest="output", metavar="OUT", help="write here instead of to standard output")
    parser.add_argument(
        "-p", dest="passes", action="append", default=[], metavar="PASS", help="run this first"
    )
    parser.add_argument("--kernel", default="", help="which function, where the module has several")
    parser.add_argument("--num-warps", type=int, metavar="N", help="for TTIR; by default as recorded, or 4")
    parser.add_argument(
        "--num-stages", type=int, metavar="N", help="for TTIR; by default as recorded, or 3 (2 on AMD)"
    )
    parser.add_argument("--histogram", choices=ALGORITHMS, default="auto")
    parser.add_argument("--release", help="the release of Triton that wrote the file, if not guessed right")


def run(options: argparse.Namespace) -> None:
    module = load(options.file, release=options.release)
    kernel = compile(
        module,
        options.target,
        passes=options.passes,
        kernel=options.kernel,
        histogram=options.histogram,
        num_warps=options.num_warps,
        num_stages=options.num_stages,
    )
    text = kernel.llvm if options.emit == "llvm" else kernel.asm
    if options.output:
        write_file(options.output, text, [module.path])
    else:
        print(text, end="")
