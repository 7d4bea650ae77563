"""`workbench lab`: JupyterLab on a working copy of the notebooks."""

from __future__ import annotations

import argparse
import os
import secrets
import tempfile
from pathlib import Path

from workbench.errors import Error, Place
from workbench.files import write_file

_PACKAGE = Path(__file__).parents[1]
#: A wheel has the notebooks inside the package, and a checkout has them beside it.
NOTEBOOKS = (_PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent) / "notebooks"
TOUR = "00_tour.ipynb"


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        default="workbench-notebooks",
        metavar="DIR",
        help="where your copies are kept (default: %(default)s)",
    )
    parser.add_argument("--port", type=int, help="the port to listen on (default: 8888, or the next free)")
    parser.add_argument("--no-browser", action="store_true", help="print the address and open nothing")
    parser.add_argument("--copy-only", action="store_true", help="copy the notebooks and start no server")


def run(options: argparse.Namespace) -> None:
    if options.port is not None and not 0 <= options.port < 2**16:
        raise Error(f"a port is a number from 0 to 65535, not {options.port}")
    folder = Path(options.folder).expanduser().resolve()
    copied, kept = copy_notebooks(folder)
    print(f"{folder}: copied {copied} files, and left {kept} as they were", flush=True)
    if not options.copy_only:
        serve(folder, options.port, browser=not options.no_browser)


def copy_notebooks(folder: Path) -> tuple[int, int]:
    """Copy the files that the folder lacks. Gives how many were copied, and how many were there already."""
    if folder.exists() and not folder.is_dir():
        raise Error("this is a file: name a folder to keep the notebooks in", Place(str(folder)))
    copied = kept = 0
    for source in sorted([*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("solutions/*.md")]):
        copy = folder / source.relative_to(NOTEBOOKS)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(copy):
            kept += 1
        else:
            write_file(copy, source.read_bytes())
            copied += 1
    return copied, kept


def serve(folder: Path, port: int | None, browser: bool) -> None:
    """Serve the folder until interrupted. Jupyter's own settings cannot widen who may connect."""
    from ipykernel.kernelspec import write_kernel_spec
    from jupyterlab.labapp import LabApp

    settings = [
        "--ServerApp.ip=127.0.0.1",
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{TOUR}",
        "--allow-root",
        *([] if port is None else [f"--port={port}"]),
        *([] if browser else ["--no-browser"]),
    ]
    with tempfile.TemporaryDirectory() as data:
        # The reader may have a kernel named python3 that runs another Python, so ours must be found first.
        write_kernel_spec(Path(data, "kernels", "python3"))
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, [data, os.environ.get("JUPYTER_PATH")]))
        server = LabApp.initialize_server(settings)
        if not server.identity_provider.token:
            server.identity_provider.token = secrets.token_hex(24)
            server.identity_provider.token_generated = True
        server.start()
