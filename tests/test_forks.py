"""A child that is forked while another thread is at work can compile, and the thread goes on unharmed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

#: Runs `work` in a thread, and forks once that has called `pause`. A pause that forks wait for is short.
PROGRAM = """
import gc, os, signal, sys, threading, time
import workbench as wb

inside, forked = threading.Event(), threading.Event()

def pause(seconds=None):
    if threading.current_thread() is not threading.main_thread():
        inside.set()
        forked.wait(seconds)

def compiled():
    return wb.compile(wb.example("add"), "cuda:90").asm

def pause_in(owner, name, seconds=None):
    function = getattr(owner, name)
    setattr(owner, name, lambda *arguments: (pause(seconds), function(*arguments))[1])

def work():
    results.append(compiled())

{setting}

results = []
thread = threading.Thread(target=work)
thread.start()
inside.wait()
if (child := os.fork()) == 0:
    signal.alarm(60)
    assert ".entry add" in compiled() and gc.isenabled()
    sys.exit()
forked.set()
assert os.waitpid(child, 0)[1] == 0
thread.join()
assert results == [compiled()]
"""
SETTINGS = {
    "in the code generator": "import marshal; pause_in(marshal, 'load')",
    "in a cached property": "from workbench.ir.syntax import upstream; pause_in(upstream, 'parse_module')",
    "in a pass": "from workbench.passes import driver; pause_in(driver, '_drain')",
    "in an import": """
import importlib._bootstrap as importing
load = importing._load_unlocked
importing._load_unlocked = lambda spec: (spec.name.endswith("lowering.entry") and pause(0.3), load(spec))[1]
""",
    "in llvmlite": """
from llvmlite import binding
binding.ffi.register_lock_callback(lambda: pause(0.3), lambda: None)
plain = compiled
compiled = lambda: binding.get_process_triple() and plain()
""",
}


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_a_fork_while_a_thread_is(setting):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    program = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PROGRAM.format(setting=setting)]
    done = subprocess.run(program, env=environment, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
