"""The releases of Triton that `make wheels` installs, each of which runs in a child."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


class Unavailable(Exception):
    """This machine lacks something. A test then skips, and a benchmark says so and goes on."""


def wheel(release: str) -> Path:
    """The folder that holds this release of Triton."""
    folder = Path(os.environ.get("TRITON_WHEELS", ".wheels"), release).resolve()
    if not (folder / "triton").is_dir():
        raise Unavailable(f"Triton {release} is not under TRITON_WHEELS (run `make wheels`)")
    return folder


def torch_folder() -> Path:
    """The folder that holds torch for the CPU, and Liger's kernels."""
    folder = Path(os.environ.get("TRITON_WHEELS", ".wheels"), "torch").resolve()
    if not (folder / "torch").is_dir():
        raise Unavailable("torch is not under TRITON_WHEELS (run `make wheels`)")
    return folder


def search_path(release: str | None, torch: bool = False) -> dict[str, str]:
    """For the environment of a child that is to import this release, and perhaps torch."""
    folders = [ROOT, *([wheel(release)] if release else []), *([torch_folder()] if torch else [])]
    return {"PYTHONPATH": os.pathsep.join(map(str, folders))}


def in_child(
    function: str, *arguments: Any, release: str | None = None, torch: bool = False, **environment: str
) -> Any:
    """Call `package.module:function` in a fresh process that can import this release. Data goes as JSON."""
    script = (
        "import json, pkgutil, sys; out, sys.stdout = sys.stdout, sys.stderr; "
        "json.dump(pkgutil.resolve_name(sys.argv[1])(*json.load(sys.stdin)), out)"
    )
    child = subprocess.run(
        [sys.executable, "-c", script, function],
        input=json.dumps(arguments).encode(),
        env=os.environ | environment | search_path(release, torch),
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(child.stdout)
