"""Each instruction that Hopper has gives the GPU's bits, on edge values and random ones.

`hopper.txt` has a checksum of what each statement gave on an H200. To measure them again, run this file on a
GPU's machine with WORKBENCH_MEASURED set to a file to add them to.
"""

import os
import re
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests import machines
from tests.ptx.probe import DTYPES, Probe, values_of
from tests.ptx.spellings import FAMILIES, width_of

EXACT = [name for name in FAMILIES if name != "approximate"]
FUNCTIONS = {"ex2": np.exp2, "lg2": np.log2, "rcp": np.reciprocal, "rsqrt": lambda x: 1 / np.sqrt(x)}
FUNCTIONS |= {"sqrt": np.sqrt, "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "div": np.divide}


def results(machine, family):
    probe = Probe(FAMILIES[family])
    kernel = wb.emulate(probe.kernel) if machine.name == "cpu" else probe.kernel
    return probe.run(lambda *arguments: machine.launch(kernel, *arguments))


def line_for(statement, outputs):
    """It names the statement's main opcode, and has checksums of all of its text and of its results."""
    main = max(re.findall(r"[a-z]\w+\.[\w.:]+", statement), key=len)
    return f"{main} {zlib.crc32(statement.encode()):08x} {zlib.crc32(outputs.tobytes()):08x}"


@machines.BOTH
@pytest.mark.parametrize("family", EXACT)
def test_the_bits_are_those_of_the_gpu(machine, family):
    lines = {
        statement: line_for(statement, outputs) for statement, outputs in results(machine, family).items()
    }
    if machine.name == "gpu" and (file := os.environ.get("WORKBENCH_MEASURED")):
        with open(file, "a", encoding="utf-8") as stream:
            print(*lines.values(), sep="\n", file=stream)
    measured = set(Path(__file__).with_name("hopper.txt").read_text("utf-8").splitlines())
    assert [statement for statement, line in lines.items() if line not in measured] == []


@machines.BOTH
def test_the_approximate_instructions_are_close_and_flush_alike(machine):
    for statement, (bits,) in results(machine, "approximate").items():
        opcode = statement.split()[0].split(".")
        element, size = opcode[-1].removesuffix("x2"), width_of(opcode[-1]) // 8
        limits = ml_dtypes.finfo(DTYPES[element])

        def numbers(words, flushes=False, element=element, size=size, limits=limits):
            found = words.astype(f"u{size}").view(DTYPES[element]).astype(np.float64)
            return np.where(flushes & (abs(found) < float(limits.tiny)), found * 0, found)

        with np.errstate(all="ignore"):
            operands = re.findall(r"%(?!out)(\w+)_(\d)", statement)
            given = [numbers(values_of(kind, int(at)), "ftz" in opcode) for kind, at in operands]
            exact = FUNCTIONS[opcode[0]](*given)
            if opcode[:2] == ["div", "approx"]:
                # PTX defines it only for divisors up to 2^126.
                exact = np.where(abs(given[1]) > 2.0**126, numbers(bits), exact)
            expected = numbers(exact.astype(DTYPES[element]).view(f"u{size}"), "ftz" in opcode)
            absolute = 1e-6 if opcode[0] in ("sin", "cos", "lg2") else 2 * float(limits.smallest_subnormal)
            relative = max(8 * float(limits.eps), 2e-5 * (opcode[0] == "tanh"))
            np.testing.assert_allclose(numbers(bits), expected, relative, absolute, err_msg=statement)
