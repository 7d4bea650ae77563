"""Triton's wheels as an oracle: read IR, run Triton's own passes on it, and print it back.

A call runs all its texts in one child, and survives a text that crashes or hangs Triton.
Answers are cached under `build/oracle/`.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests import needs

CHILD = Path(__file__).with_name("oracle_child.py")
CACHE = Path(__file__).parents[1] / "build" / "oracle"


class Answer(NamedTuple):
    text: str | None  # None if Triton refused the input, crashed or hung
    message: str  # all that Triton said
    crashed: bool  # died or hung; an assertion inside a pass is caught by MLIR and shows in the message


def reprint(texts, release="3.5", *, generic=False, locations=False):
    """Parse and verify each text, and print it back."""
    return run_passes(texts, [], release, generic=generic, locations=locations)


def run_passes(texts, passes, release="3.5", *, generic=False, locations=False, timeout=20):
    """Run passes on each text. A pass is the path of its binding in `libtriton`, or a tuple with arguments:

    "passes.gluon.add_resolve_auto_encodings", ("passes.ttgpuir.add_assign_latencies", 3),
    ("amd.passes.ttgpuir.add_update_async_wait_count", "gfx950")
    """
    wheel = needs.triton_wheel(release)
    request = {
        "passes": [[step] if isinstance(step, str) else step for step in passes],
        "generic": generic,
        "locations": locations,
        "timeout": timeout,
        "texts": list(texts),
    }
    payload = json.dumps(request).encode()
    cached = CACHE / f"{release}-{hashlib.sha256(payload + CHILD.read_bytes()).hexdigest()}.json"
    if not cached.exists():
        environment = os.environ | {"PYTHONPATH": str(wheel)}
        child = subprocess.run(
            [sys.executable, "-P", CHILD], input=payload, env=environment, stdout=subprocess.PIPE, check=True
        )
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = cached.with_suffix(f".{os.getpid()}")
        draft.write_bytes(child.stdout)
        draft.replace(cached)
    return [Answer(*answer) for answer in json.loads(cached.read_bytes())]
