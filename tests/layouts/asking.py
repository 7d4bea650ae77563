"""Questions to Triton about layouts. `LAYOUT_CASES` sets how many random cases each comparison draws."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from tests import needs
from tests.oracle import CACHE
from workbench.layouts import Distributed, Shared

CHILD = Path(__file__).with_name("triton_child.py")


def case_count(quick):
    return int(os.environ.get("LAYOUT_CASES", quick))


def ask(release, questions):
    """Each question is a method of the child and its arguments. The answer is None where Triton refuses."""
    wheel = needs.triton_wheel(release)
    payload = json.dumps(questions).encode()
    cached = CACHE / f"layouts-{release}-{hashlib.sha256(payload + CHILD.read_bytes()).hexdigest()}"
    if not cached.exists():
        environment = os.environ | {"PYTHONPATH": str(wheel)}
        child = subprocess.run(
            [sys.executable, "-P", CHILD], input=payload, env=environment, stdout=subprocess.PIPE, check=True
        )
        CACHE.mkdir(parents=True, exist_ok=True)
        cached.write_bytes(child.stdout)
    return [json.loads(line) for line in cached.read_text().splitlines()]


def type_text(encoding, shape, release, element="f32"):
    body = f"{'x'.join(map(str, shape))}x{element}, {encoding.spell(release)}"
    if isinstance(encoding, Distributed):
        return f"tensor<{body}>"
    space = "#ttg.shared_memory" if isinstance(encoding, Shared) else "#ttng.tensor_memory"
    return f"!ttg.memdesc<{body}, {space}, mutable>"
