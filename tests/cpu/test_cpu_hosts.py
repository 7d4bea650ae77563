"""The code for other computers than this one. It is compiled here, not run."""

import importlib
import os
import pkgutil
import re

import pytest

import workbench as wb
from workbench import codegen, disk_cache
from workbench.emulator import linking
from workbench.emulator import machine as package
from workbench.emulator.translate import translate

HOSTS = [
    ("aarch64-unknown-linux-gnu", "neoverse-n1"),
    ("arm64-apple-darwin", "apple-m1"),
    ("x86_64-unknown-linux-gnu", "x86-64-v3"),
]
IN_EVERY_C_LIBRARY = {"memset", "memcpy", "memmove", "bzero", "calloc", "free", "sched_yield"}


@pytest.mark.parametrize(("triple", "cpu"), HOSTS)
def test_the_machine_and_a_kernel_call_nothing_that_a_host_may_lack(triple, cpu):
    modules = [
        importlib.import_module(f"{package.__name__}.{each.name}")
        for each in pkgutil.iter_modules(package.__path__)
    ]
    machine = translate([function for module in modules for function in getattr(module, "EXPORTED", ())])
    kernel = wb.compile(wb.example("attention"), "cpu")
    for llvm, settings in (machine, linking.for_machine()), (kernel.llvm, linking.for_kernels()):
        assembly = codegen.assembly(llvm, settings._replace(triple=triple, cpu=cpu, features=""))
        called = set(re.findall(r"^\t(?:bl|callq)\t_?([\w.]+)", assembly, re.MULTILINE))
        defined = set(re.findall(r"^_?([\w.]+):", assembly, re.MULTILINE))
        assert called
        assert called - defined - kernel.executable.plan.imports.keys() <= IN_EVERY_C_LIBRARY


def test_the_machines_code_is_kept_on_disk_and_made_again_if_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    heap = importlib.import_module(f"{package.__name__}.heap")
    code = linking._machine_code(heap.__name__, heap.EXPORTED)
    (file,) = (tmp_path / "workbench" / "machine").iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:-9])
    assert linking._machine_code(heap.__name__, heap.EXPORTED) == code and file.read_bytes() == whole
    monkeypatch.setattr(linking, "translate", None)
    assert linking._machine_code(heap.__name__, heap.EXPORTED) == code


def test_machine_code_that_another_user_left_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    heap = importlib.import_module(f"{package.__name__}.heap")
    code = linking._machine_code(heap.__name__, heap.EXPORTED)
    (file,) = (tmp_path / "workbench" / "machine").iterdir()
    disk_cache.write(file, b"other code")
    monkeypatch.setattr(os, "getuid", lambda: file.stat().st_uid + 1)
    assert linking._machine_code(heap.__name__, heap.EXPORTED) == code
