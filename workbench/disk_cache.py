"""Things that are slow to make, kept in the user's cache folder, which is safe to delete."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from workbench.errors import Error
from workbench.files import write_file

_MOST_BYTES = 1 << 30
_DIGEST_BYTES = hashlib.sha256().digest_size


def file_for(kind: str, *facts: object, code: str = "") -> Path:
    """`facts` are all that the content depends on, besides our own code.

    If only a part of our code matters, `code` is its digest.
    """
    key = hashlib.sha256(repr((facts, code or _own_code())).encode(errors="replace")).hexdigest()[:32]
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "workbench", kind, key)


def read(file: Path) -> bytes | None:
    """A digest shows the content to be whole. It is code, so it must also be the user's own."""
    with suppress(OSError), file.open("rb") as stream:
        digest, content = stream.read(_DIGEST_BYTES), stream.read()
        if os.fstat(stream.fileno()).st_uid == os.getuid() and hashlib.sha256(content).digest() == digest:
            return content
    return None


def write(file: Path, content: bytes) -> None:
    with suppress(OSError, Error):
        for folder in file.parent.parent, file.parent:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        _make_room(file.parent)
        write_file(file, hashlib.sha256(content).digest() + content)


@cache
def _make_room(folder: Path) -> None:
    """Once in each process, the oldest files go."""
    size = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
        size += entry.stat().st_size
        if size > _MOST_BYTES:
            os.unlink(entry)


@cache
def _own_code() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
