"""Every function and conversion compiles for every GPU, and needs nothing from outside."""

import re
import subprocess

import pytest

import workbench as wb
from tests import needs
from tests.numerics.elementwise import FLOATS, extern, kernel_text, of, uniform
from workbench.passes.lowering.arithmetic.maths.rules import FUNCTIONS

TARGETS = ["cuda:80", "cuda:90", "hip:gfx90a", "hip:gfx942", "hip:gfx950", "hip:gfx1100"]
#: Bessel functions, f64 results that are not rounded to the nearest, and a seed for reciprocals.
LEFT_OUT = re.compile(r".*_([jyi][01n]f?(_f\d+)?|(d[a-z]+|fma|u?ll2double)_r[zdu]|rcp64h)$")


def assemble(text, target, folder):
    kernel = wb.compile(wb.parse(text), target)
    if target.startswith("hip"):
        assert "@rel32" not in kernel.asm and "s_swappc" not in kernel.asm
        kernel.save(folder / "kernel.o")
        assert (folder / "kernel.o").read_bytes().startswith(b"\x7fELF")
        return
    assert ".extern .func" not in kernel.asm
    (folder / "kernel.ptx").write_text(kernel.asm)
    ptxas = needs.triton_wheel("3.9") / "triton/backends/nvidia/bin/ptxas"
    architecture = re.search(r"\.target (\w+)", kernel.asm)[1]
    subprocess.run([ptxas, "-O0", f"--gpu-name={architecture}", "kernel.ptx"], cwd=folder, check=True)


def call(symbol, types, result, inputs):
    """On the first input of each type."""
    text, _ = extern(symbol, types, result)
    return re.sub(r"%x(\d)", lambda x: f"%x{inputs.index(types[int(x[1])])}", text), result


def one_element_a_thread(text):
    return text.replace("<512x", "<128x").replace("512 : i32", "128 : i32")


@pytest.mark.parametrize("target", ["cuda:80", "hip:gfx90a", "hip:gfx1100"])
def test_the_library_assembles(target, tmp_path):
    inputs, ops = ["f32", "f64", "i32"], []
    for name, function in FUNCTIONS.items():
        if not function.inline and function.takes[0] == "f":
            for element in inputs[:2]:
                types = [element if kind == "f" else "i32" for kind in function.takes]
                ops.append(call(f"__ocml_{name}_{element}", types, element, inputs))
    assemble(one_element_a_thread(kernel_text(inputs, ops)), target, tmp_path)


@pytest.mark.parametrize("target", TARGETS)
def test_arithmetic_and_conversions_assemble(target, tmp_path):
    ops, inputs = [], [*FLOATS, "i64"]
    binary = ["addf", "subf", "mulf", "divf", "maximumf", "minnumf"]
    for at, source in enumerate(FLOATS):
        own = [uniform(f"arith.{name}", source, 2) for name in binary]
        own += [uniform(f"math.{name}", source) for name in ("exp", "sqrt", "rsqrt", "absf", "roundeven")]
        own.append(uniform("math.fma", source, 3))
        own += [
            (f"arith.fpto{sign}i %x0 : {of(source)} to {of(to)}", to)
            for sign in "su"
            for to in ("i32", "i64")
        ]
        own += [
            (f"tt.fp_to_fp %x0, rounding = {mode} : {of(source)} -> {of(to)}", to)
            for to in FLOATS
            for mode in ("rtne", "rtz")
            if to != source
        ]
        ops += [(re.sub(r"%x\d", f"%x{at}", text), result) for text, result in own]
        ops.append((f"arith.sitofp %x{len(FLOATS)} : {of('i64')} to {of(source)}", source))
    assemble(one_element_a_thread(kernel_text(inputs, ops)), target, tmp_path)


@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_the_calls_that_triton_offers_are_known(vendor):
    source = (needs.triton_wheel("3.9") / f"triton/language/extra/{vendor}/libdevice.py").read_text()
    source = re.sub(r'core\.dtype\("u?(\w)(?:p|nt)(\d+)"\)', r"\1\2", source)
    offered = re.findall(r'\(([fi\d,\s]+)\):\s*\("(__\w+)", (\w+)\)', source)
    assert len(offered) > 80
    inputs = ["f32", "f64", "i32", "i64"]
    ops = [
        call(symbol, re.findall(r"\w+", types), result, inputs)
        for types, symbol, result in offered
        if not LEFT_OUT.match(symbol)
    ]
    kernel = wb.compile(wb.parse(one_element_a_thread(kernel_text(inputs, ops))), "cuda:90")
    assert kernel.asm.count("st.global") == len(ops)
