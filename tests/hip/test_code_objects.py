"""What the assembly says beside the arithmetic: cache bits, its version, and what it asks of HIP."""

import re
from itertools import product
from pathlib import Path

import pytest

import workbench as wb
from tests import needs
from tests.hip.chips import CHIPS
from workbench.dumps.jobs import Job, run_jobs

KERNELS = str(Path(__file__).with_name("cached_kernels.py"))
SIGNATURE = {"x": "*fp32:16", "y": "*fp32:16", "n": "i32"}
MODIFIERS = [("", ""), (".ca", ".wb"), (".cg", ".cg"), (".cs", ".cs"), (".cv", ".wt")]


def accesses(asm):
    found = re.findall(r"\t((?:global|buffer)_(?:load|store))(?:_lds)?\w*(.*)", asm)
    return [(kind, re.findall(r"\b(?:sc0|sc1|nt|glc|slc|dlc|lds)\b", rest)) for kind, rest in found]


def version(asm):
    return re.search(r"amdhsa.version:\s+- (\d+)\s+- (\d+)", asm).groups()


def jobs_for(chip):
    forms = [(False, False), (False, True), (True, False)]
    for number, ((load, store), (buffer, volatile)) in enumerate(product(MODIFIERS, forms)):
        settings = {"LOAD": load, "VOLATILE": volatile, "MASKED": bool(number % 2)}
        kernels = {"copy": {"STORE": store}}
        if chip in ("gfx942", "gfx950"):
            kernels["direct"] = {"BUFFER": buffer}
        for name, more in kernels.items():
            environment = {"AMDGCN_USE_BUFFER_OPS": str(int(buffer))}
            yield Job(
                KERNELS, name, SIGNATURE, settings | more, f"hip:{chip}", {}, environment, "amdgcn", buffer
            )


@pytest.mark.parametrize("chip", CHIPS)
def test_cache_bits_and_version_are_tritons(chip):
    jobs = list(jobs_for(chip))
    for job, outcome in zip(jobs, run_jobs(jobs, needs.triton_wheel("3.9")), strict=True):
        module, theirs = wb.parse(outcome.stages["ttgir"]), outcome.stages["amdgcn"]
        assert str(module).split() == outcome.stages["ttgir"].split()
        ours = wb.compile(module).asm
        assert accesses(ours) == accesses(theirs) != [], (job.function, job.constants)
        assert version(ours) == version(theirs)


def doubling(size, mask=""):
    numbers, values, pointers = (f"tensor<{size}x{each}>" for each in ("i32", "f32", "!tt.ptr<f32>"))
    return wb.parse(f"""tt.func @k(%x: !tt.ptr<f32> {{tt.divisibility = 16 : i32}}, %n: i32) {{
      %i = tt.make_range {{start = 0 : i32, end = {size} : i32}} : {numbers}
      %ns = tt.splat %n : i32 -> {numbers}
      %m = arith.cmpi slt, %i, %ns : {numbers}
      %xs = tt.splat %x : !tt.ptr<f32> -> {pointers}
      %p = tt.addptr %xs, %i : {pointers}, {numbers}
      %v = tt.load %p{mask} : {pointers}
      %w = arith.addf %v, %v : {values}
      tt.store %p, %w{mask} : {pointers}
      tt.return
    }}""")


def test_a_kernel_that_outgrows_its_registers_is_not_optimised_and_asks_for_nothing(tmp_path):
    small, large = (wb.compile(doubling(size), "hip:gfx942") for size in (2**14, 2**18))
    assert [each.executable._machine.level for each in (small, large)] == [2, 0]
    assert not re.search("hidden_(hostcall|heap|default_queue|completion|multigrid|queue)", large.asm)
    large.save(tmp_path / "k.o")
    # ELF's ABI version counts from code objects of version 2.
    assert (tmp_path / "k.o").read_bytes()[8] + 2 == 5


def test_many_masked_accesses_take_a_bounded_number_of_branches():
    llvm = wb.compile(doubling(2**17, ", %m"), "hip:gfx942").llvm
    guarded = llvm.count("br i1 ")
    redirected = len(re.findall(r"select i1 %\d+, i64 %\d+, i64 ptrtoint \(.*@workbench_sink", llvm))
    # Each of 256 threads loads and stores 512 elements, one at a time.
    assert (llvm.count("load float"), llvm.count("store float")) == (512, 512)
    assert guarded < 512 and redirected == 512
    assert len(re.findall(r"select i1 %\d+, float %\d+, float 0", llvm)) == 512 - guarded
