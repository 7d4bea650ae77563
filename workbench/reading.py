"""Reads IR or a log, packed or not, and refuses at once what would cost far more than any real one."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from workbench.errors import Error, Place

MAX_SIZE = 10**9
#: A real text reaches the limit on its size before either of these.
MOST_LINES, LONGEST_LINE = 10_000_000, 16_000_000
_PIECE = 2**16
_GZIP = b"\x1f\x8b"


def read_file(path: str | Path) -> bytes:
    try:
        check_size(Path(path).stat().st_size, str(path))
        with open(path, "rb") as stream:
            return unpacked(stream, str(path))
    except (OSError, ValueError) as error:
        advice = "; wb.load_dump opens a kernel's cache folder" if type(error) is IsADirectoryError else ""
        raise Error(
            f"cannot be read: {getattr(error, 'strerror', error)}{advice}", Place(str(path))
        ) from None


def unpacked(stream: io.BufferedReader, file: str) -> bytes:
    """A gzip is known by its first bytes, since a download or an upload may have lost its name."""
    try:
        with gzip.open(stream) if stream.peek(2).startswith(_GZIP) else stream as plain:
            return _joined(iter(partial(plain.read, _PIECE), b""), file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Error(f"cannot be read as gzip: {error}", Place(file)) from None


def encoded(text: str, file: str) -> bytes:
    check_size(len(text), file)
    return _joined(
        (text[at : at + _PIECE].encode("utf-8", "replace") for at in range(0, len(text), _PIECE)), file
    )


def _joined(pieces: Iterable[bytes], file: str) -> bytes:
    """An archive or a pipe does not tell its size beforehand, so the limits are checked piece by piece."""
    data, lines, unbroken = io.BytesIO(), 0, 0
    for piece in pieces:
        breaks = max(piece.count(b"\n"), piece.count(b"\r") if b"\r" in piece else 0)
        lines, unbroken = lines + breaks, 0 if breaks else unbroken + len(piece)
        check_size(data.tell() + len(piece), file)
        if lines > MOST_LINES:
            raise Error(f"the text is over the limit of {MOST_LINES:,} lines", Place(file))
        if unbroken > LONGEST_LINE:
            raise Error(f"a line is over the limit of {LONGEST_LINE // 10**6} MB", Place(file, lines + 1))
        data.write(piece)
    return data.getvalue().removeprefix(b"\xef\xbb\xbf")


def check_size(size: int, file: str) -> None:
    if size > MAX_SIZE:
        raise Error("the text is over the limit of 1 GB", Place(file))
