"""Real kernels as Triton compiles them for AMD: they assemble, and the CPU gives NumPy's answer for them.

By default each kernel takes one chip for each source, in turn, and those with a dot take two. With
EVERY_CHIP=1 each takes all four.
"""

import os
import struct
from dataclasses import replace

import pytest

import workbench as wb
from support.kernels import CASES, ir_texts
from support.kernels.ir import job_for
from tests import needs
from workbench.dumps.jobs import run_jobs

#: Each chip's number in an ELF header, from LLVM's AMDGPU user guide.
CHIPS = {"gfx90a": 0x3F, "gfx942": 0x4C, "gfx950": 0x4F, "gfx1100": 0x41}
AMDGPU = 224
TRITON_FAILS = ("matmul_persistent", "3.5", "gfx950")


def combinations():
    for row, (name, case) in enumerate(CASES.items()):
        chips = [chip for chip in CHIPS if not case.targets or chip in case.targets]
        if name == "scaled_dot" and not os.environ.get("EVERY_CHIP"):
            chips = ["gfx950"]  # For the others it is unrolled into so much code that LLVM takes long.
        for turn, source in enumerate(("3.5", "3.9", "ttir")):
            count = 4 if os.environ.get("EVERY_CHIP") else 2 if name.startswith("matmul") and turn < 2 else 1
            start = row + turn * 2 + turn // 2
            for chip in dict.fromkeys(chips[(start + at) % len(chips)] for at in range(count * bool(chips))):
                if (name, source, chip) != TRITON_FAILS:
                    yield name, source, chip


@pytest.mark.parametrize(("name", "source", "chip"), list(combinations()))
def test_it_assembles_and_is_right_on_the_cpu(name, source, chip, tmp_path):
    release, stage = ("3.9", "ttir") if source == "ttir" else (source, "ttgir")
    needs.triton_wheel(release)
    module = wb.parse(ir_texts(release, chip, stage)[name])

    kernel = wb.compile(module, f"hip:{chip}")
    kernel.save(tmp_path / "kernel.o")
    header = (tmp_path / "kernel.o").read_bytes()
    assert (header[:4], *struct.unpack_from("<H", header, 18), header[48]) == (
        b"\x7fELF",
        AMDGPU,
        CHIPS[chip],
    )
    assert "s_swappc" not in kernel.asm, "it calls a function, which nothing would be linked with"
    if name.startswith(("matmul", "attention")) and (name, chip) != ("matmul_f32", "gfx1100"):
        assert ("v_wmma" if chip == "gfx1100" else "v_mfma") in kernel.asm

    laid_out = module.run(f"assign-layouts=target=hip:{chip}").module
    launch = CASES[name].launch()
    wb.compile(laid_out, "cpu")[launch.grid](*launch.args, races=True)
    launch.check()


@pytest.mark.parametrize(
    ("release", "name", "chip", "options", "switch", "expected"),
    [
        ("3.5", "matmul_bf16", "gfx908", {}, "", "amd_mfma<{version = 1"),
        ("3.9", "matmul_int8", "gfx1200", {}, "", "amd_wmma<{version = 2"),
        ("3.9", "matmul_descriptor", "gfx1250", {}, "", "async_tdm_copy_global_to_local"),
        ("3.5", "matmul_bf16", "gfx942", {"matrix_instr_nonkdim": 16, "kpack": 2}, "", "[16, 16]"),
        ("3.9", "matmul_f32", "gfx90a", {"num_stages": 3}, "ASYNC_COPY", "async_wait"),
        ("3.9", "attention", "gfx950", {"num_stages": 4, "num_warps": 8}, "BLOCK_PINGPONG", "cond_barrier"),
    ],
)
def test_the_cpu_runs_other_chips_and_schedules(release, name, chip, options, switch, expected):
    job = job_for(CASES[name], "gfx950" if chip == "gfx950" else "gfx90a")
    environment = {**job.environment, **({f"TRITON_HIP_USE_{switch}": "1"} if switch else {})}
    job = replace(job, target=f"hip:{chip}", options={**job.options, **options}, environment=environment)
    text = run_jobs([job], needs.triton_wheel(release))[0].stages["ttgir"]
    assert expected in text
    launch = CASES[name].launch()
    wb.compile(wb.parse(text), "cpu")[launch.grid](*launch.args, races=True)
    launch.check()
