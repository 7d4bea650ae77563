"""Text as people bring it, made ready to read. Every line keeps its number."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from workbench.errors import Error, Place
from workbench.ir.syntax.scanner import STRING

MAX_SIZE = 10**9

_FENCE = re.compile(r"^[^\S\n]*(?:```|~~~)[^\n`]*`*$", re.MULTILINE)
_LOOKS_LIKE_IR = re.compile(
    r'^[^\S\n]*(?:"?(?:builtin\.)?module\b|"?\w+\.func\b|[#!][\w.$-]+ = )', re.MULTILINE
)
_SEPARATOR = re.compile(r"// -----+[^\S\n]*$", re.MULTILINE)
_UP_TO_COMMENT = re.compile(rf'(?:[^"/\n]++|{STRING}|/(?!/))*+(?=//)')
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_DUMP_HEADER = re.compile(r"// -----// IR Dump ")


class Section(NamedTuple):
    """The text between two `// -----` lines, and the line of the file on which it starts."""

    text: str
    line: int


def read_file(path: str | os.PathLike[str]) -> str:
    file = os.fspath(path)
    try:
        check_size(Path(file).stat().st_size, file)
        with open(file, "rb") as stream:
            return read_stream(stream, file)
    except (OSError, ValueError) as error:
        advice = "; wb.parse takes the text itself" if "\n" in file else ""
        cause = getattr(error, "strerror", None) or error
        raise Error(f"cannot be read: {cause}{advice}", Place(file.strip().partition("\n")[0])) from None


def read_stream(stream: BinaryIO, file: str) -> str:
    data = bytearray()
    while chunk := stream.read(1 << 20):
        data += chunk
        check_size(len(data), file)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = Place(file, data.count(b"\n", 0, error.start) + 1)
        raise Error("this is not UTF-8 text: save the IR as UTF-8", place) from None


def check_size(size: int, file: str) -> None:
    if size > MAX_SIZE:
        raise Error("the text is over the limit of 1 GB", Place(file))


def tidy(text: str, file: str) -> str:
    """The text without a byte-order mark, carriage returns, a terminal's colours, or Markdown round it."""
    check_size(len(text), file)
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "```" in text or "~~~" in text:
        text = _inside_fences(text)
    return text


def sections(text: str) -> Iterator[Section]:
    start, line = 0, 1
    for separator in _SEPARATOR.finditer(text):
        if not text[text.rfind("\n", 0, separator.start()) + 1 : separator.start()].strip():
            yield Section(text[start : separator.start()], line)
            line += text.count("\n", start, separator.end())
            start = separator.end()
    yield Section(text[start:], line)


def is_blank(text: str) -> bool:
    return not without_comments(text).strip()


def refuse_dump(text: str, file: str) -> None:
    """One snapshot copied from a log is a module; several are a history."""
    first = _DUMP_HEADER.search(text)
    if first and (second := _DUMP_HEADER.search(text, first.end())):
        place = Place(file, text.count("\n", 0, second.start()) + 1)
        raise Error("this is a dump log with several snapshots: open it with wb.load_dump", place)


def without_comments(text: str) -> str:
    kept = []
    start = 0
    slashes = text.find("//")
    while slashes >= 0:
        end = text.find("\n", slashes)
        end = len(text) if end < 0 else end
        if code := _UP_TO_COMMENT.match(text, text.rfind("\n", 0, slashes) + 1, end):
            kept.append(text[start : code.end()])
            start = end
        slashes = text.find("//", end)
    return "".join([*kept, text[start:]])


def _inside_fences(text: str) -> str:
    """Blank all but the fenced blocks that hold IR. If none does, a fence was lost, so keep what does."""
    parts = _FENCE.split(text)
    with_ir = {index for index, part in enumerate(parts) if _LOOKS_LIKE_IR.search(part)}
    kept = {index for index in with_ir if index % 2} or with_ir or range(len(parts))
    return "".join(part if index in kept else "\n" * part.count("\n") for index, part in enumerate(parts))
