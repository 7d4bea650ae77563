"""The one way in which a file is written: whole or not at all, and never over what it was made from."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from workbench.arguments import as_path
from workbench.errors import Error, Place

#: Names for a file that is open already. A rename would leave whoever has it open with the old one.
_OPEN_FILE = re.compile(r"/dev/(?:stdout|stderr|fd/\d+)|/proc/[\w-]+/fd/\d+")


def write_file(path: str | os.PathLike[str], content: str | bytes, inputs: Iterable[str] = ()) -> None:
    """Write to a file, through any link, or to a pipe or a device. It must be none of `inputs`."""
    file = as_path(path, "a file to write")
    refuse_to_overwrite(file, inputs)
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        if _OPEN_FILE.fullmatch(file) or (os.path.exists(file) and not os.path.isfile(file)):
            with open(file, "ab") as stream:
                stream.write(data)
        else:
            _replace(Path(os.path.realpath(file)), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        folder = os.path.dirname(file)
        cause = f"there is no folder {folder}" if folder and not os.path.isdir(folder) else error.strerror
        raise Error(f"cannot be written: {cause}", Place(file)) from None


def refuse_to_overwrite(path: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    file = as_path(path, "a file to write")
    for source in inputs if os.path.isfile(file) else ():
        if os.path.isfile(source) and os.path.samefile(file, source):
            raise Error(f"this would overwrite the input {source}: give the output another name", Place(file))


def anchored(file: str) -> str:
    """The name by which an input is still found after a change of working folder."""
    return os.path.abspath(file) if os.path.exists(file) else file


def _replace(file: Path, data: bytes) -> None:
    old = None
    with suppress(FileNotFoundError):
        # A rename asks only the folder's leave, so it would replace a file that is read-only.
        os.close(os.open(file, os.O_WRONLY))
        old = file.stat()
    draft = file.parent / f".workbench-{os.urandom(8).hex()}"
    try:
        with draft.open("xb") as stream:
            if old:
                with suppress(PermissionError):
                    os.fchown(stream.fileno(), -1, old.st_gid)
                    os.fchown(stream.fileno(), old.st_uid, -1)
                os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
