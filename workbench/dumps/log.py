"""Cuts a log into its dumps: each header, the IR under it, and whatever other output follows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from workbench.aliases import DEFINITION
from workbench.brackets import end_of_region, is_balanced
from workbench.tokens import STRING

#: MLIR's headers (`// ***` in old builds), and those that some of Triton's passes print for their own stages.
_HEADER = re.compile(
    rb"// (?:-----//|\*\*\*) (?:IR Dump (Before|After) |\w+ internal IR Dump After: )([^\n]*)(?:\n|\Z)"
)
_HEADER_END = re.compile(r"(?: \('[\w.]+' operation(?:: @(.*))?\))?\s*(?://----- //|\*\*\*)")
#: `Class (flag)` up to release 3.7, and then `Class: flag{options}`.
_PASS = re.compile(r"(.*?)( Failed)?(?: \(([\w-]+)\)|: ([\w-]+)(?:\{(.*)\})?|: unknown<.*)?( Failed)?")
_IR_LINE = rf'{DEFINITION}|"?(?:builtin\.)?module\b|"?\w+\.func\b'
_IR_START = re.compile(rf"^(?:{_IR_LINE})", re.MULTILINE)
_TOP_OP = re.compile(
    rf'^"?(?:(?:builtin\.)?module\b|\w+\.func\b[^@\n]*(?:@({STRING}|[\w$.]+))?).*', re.MULTILINE
)
_TRAILING_ALIASES = re.compile(rf"[^\n]*+(?:\n++{DEFINITION}[^\n]*+)*+")
_FOREIGN_LINE = re.compile(r"\n[^\s}^][^\n]*")


class Dump(NamedTuple):
    when: Literal["before", "after", "inside"]
    name: str  # the pass's flag, or a stage inside the running pass
    options: str
    function: str | None  # set if the pass ran on one function
    whole: bool  # whether the text is the module, rather than that function alone
    text: str | None  # None if the log breaks off in it
    line: int  # where the text starts
    failed: bool
    following: str


def has_dumps(data: bytes) -> bool:
    """Whether this is a history. One snapshot, copied with its header, is just a module."""
    data = plain(data)
    first = _HEADER.search(data)
    return bool(first and _HEADER.search(data, first.end()))


def split_log(data: bytes) -> Iterator[Dump]:
    data = _without_log_margin(plain(data))
    line, position = 1, 0
    header = _HEADER.search(data)
    while header:
        following = _HEADER.search(data, header.end())
        line += data.count(b"\n", position, header.end())
        position = header.end()
        chunk = data[position : following.start() if following else len(data)].decode("utf-8", "replace")
        yield _read_dump(header, chunk, line)
        header = following


def plain(data: bytes) -> bytes:
    """Undo what terminals, Windows and web pages add. Each test is far quicker than its replacement."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
        data = data.replace(b"\r", b" " if b"\n" in data else b"\n")  # a progress bar's, or old line ends
    if b"\x1b" in data:
        data = _without(rb"\x1b\[[\d;]*+[A-Za-z]", data)
    return data if data.isascii() else data.replace("\N{NO-BREAK SPACE}".encode(), b" ")


def _without_log_margin(data: bytes) -> bytes:
    """Drop what a job runner or a quotation put before every line: a rank, a time, `> ` or an indent."""
    header = _HEADER.search(data)
    if header is None:
        return data
    width = header.start() - data.rfind(b"\n", 0, header.start()) - 1
    starts_ir = re.compile(_IR_LINE.encode()).match
    if width and starts_ir(data, header.end() + width) and not starts_ir(data, header.end()):
        return without_margin(data, width)
    return data


def without_margin(data: bytes, width: int) -> bytes:
    return _without(rb"(?m)^.{1,%d}" % width, data)


def _without(pattern: bytes, data: bytes) -> bytes:
    """Some lines at a time, since `re.sub` holds an object for each match until it is done."""
    pieces = re.finditer(rb"(?s:.{1,65536})[^\n]*+\n?", data)
    return b"".join([re.sub(pattern, b"", piece[0]) for piece in pieces])


def _read_dump(header: re.Match[bytes], chunk: str, line: int) -> Dump:
    title = header[2].decode("utf-8", "replace").strip()[:4000]
    end = _HEADER_END.search(title)
    named = _PASS.fullmatch(title[: end.start()] if end else title)
    assert named
    name = named[3] or named[4] or named[1].rpartition("::")[2]
    when: Literal["before", "after", "inside"]
    when = "inside" if header[1] is None else "before" if header[1] == b"Before" else "after"
    dump = Dump(
        when, name, named[5] or "", end and end[1], True, None, line, bool(named[2] or named[6]), chunk
    )

    start, top = _IR_START.search(chunk), _TOP_OP.search(chunk)
    if not start or not top or not (found := _rest_of_op(chunk, top)):
        return dump
    rest, following = found
    whole = "module" in top[0][:16]
    return dump._replace(
        text=chunk[start.start() : top.end()] + rest + "\n",
        line=line + chunk.count("\n", 0, start.start()),
        function=dump.function if whole else top[1] or "?",
        whole=whole,
        following=following,
    )


def _rest_of_op(chunk: str, top: re.Match[str]) -> tuple[str, str] | None:
    """What follows the outermost op's first line: its body with the aliases after it, and other output."""
    if not top[0].rstrip().endswith("{"):  # a declaration, unless the line breaks off
        return ("", chunk[top.end() :]) if ".func" in top[0] and top.end() < len(chunk) else None
    close = chunk.find("\n}", top.end())
    if close < 0:
        return None
    body = chunk[top.end() : close]
    if "\n " in body or "\n\t" in body:
        body = _FOREIGN_LINE.sub("\n", body)
    else:  # the indentation was lost, so every closing brace starts a line
        close = end_of_region(chunk, top.end())
        body = chunk[top.end() : close]
    if close < 0 or not (tail := _TRAILING_ALIASES.match(chunk, close + 1)):
        return None
    closing = tail[0]
    complete, _, last = closing.rpartition("\n")
    if not is_balanced(last.lstrip("})")) or last.endswith(("=", "= ", " l", " lo", " loc")):
        closing = complete or "}"  # the log breaks off among the locations
    return f"{body}\n{closing}", chunk[tail.end() :]
