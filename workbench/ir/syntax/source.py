"""Text as people bring it, made ready to read. Every line keeps its number."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench.aliases import DEFINITION
from workbench.errors import Error, Note, Place
from workbench.reading import check_size
from workbench.tokens import STRING

#: On a line of its own, with any language; or stuck to the start or the end of a line of IR.
_FENCE = re.compile(
    r'^[^\S\n]*(?:`{3,}|~{3,})(?:[^\n`=("]*`*$)?|(?<=[})>])[^\S\n]?`{3,}[^\S\n]*$', re.MULTILINE
)
_QUOTE = re.compile(r"^(?:> ?)+", re.MULTILINE)
_QUOTED_IR = re.compile(r"^>[> ]*+(?:```|module\b|tt\.func\b)", re.MULTILINE)
_LOOKS_LIKE_IR = re.compile(
    rf'^[^\S\n]*(?:"?(?:builtin\.)?module\b|"?\w+\.func\b|{DEFINITION})', re.MULTILINE
)
_SEPARATOR = re.compile(r"// -----+[^\S\n]*$", re.MULTILINE)
_UP_TO_COMMENT = re.compile(rf'(?:[^"/\n]++|{STRING}|/(?!/))*+(?=//)')
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_DUMP_HEADER = re.compile(r"// -----// IR Dump ")
_INVISIBLE = ("\ufeff", "\u200b", "\u2060")
#: What a text that cannot be read may really be, or have been through.
_MISHAPS = (
    (r"&(?:lt|gt|quot);", "it has HTML's escapes, such as &lt;: copy it from the page, not from its source"),
    (r"[\u201c\u201d]", 'it has curly quotation marks, as an editor makes of "'),
    (r"\A[^\n]*?\{\\n [^\n]*\s*\Z", "its line breaks are written \\n: print the string and copy the output"),
    (r"(?m)^\.version \d", "this is PTX, not Triton's IR: open the .ttir or .ttgir file beside it"),
    (r"(?m)^; ModuleID|^define ", "this is LLVM IR, not Triton's: open the .ttir or .ttgir file beside it"),
    (r"(?m)^[ \t]*\.amdgcn_target", "this is AMD's assembly: open the .ttir or .ttgir file beside it"),
    (r"(?m)^@(?:triton|gluon)\.jit", "this is a kernel's Python source: wb.capture compiles one"),
    (r"\A\S+\.(?:mlir|ttg?ir|glir)\Z", "this is the name of a file: wb.load opens one"),
)


class Section(NamedTuple):
    """The text between two `// -----` lines, and the line of the file on which it starts."""

    text: str
    line: int


def decoded(data: bytes, file: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        place = Place(file, data.count(b"\n", 0, error.start) + 1)
        raise Error("this is not UTF-8 text: save the IR as UTF-8", place) from None


def tidy(text: str, file: str) -> str:
    """The text without a byte-order mark, carriage returns, a terminal's colours, or Markdown round it."""
    check_size(len(text), file)
    for mark in _INVISIBLE:
        text = text.replace(mark, "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if (text.startswith(">") or "\n>" in text) and _QUOTED_IR.search(text):
        text = _QUOTE.sub("", text)
    if "```" in text or "~~~" in text:
        text = _inside_fences(text)
    return _reproducer(text) if "mlir_reproducer:" in text else text


def mishaps(text: str) -> list[Note]:
    """Likely reasons why a text was refused, which the place of the error does not show."""
    return [Note(reason) for pattern, reason in _MISHAPS if re.search(pattern, text)]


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


def _reproducer(text: str) -> str:
    """Blank the messages that Triton prints before and after the module when a pass fails."""
    first, last = _LOOKS_LIKE_IR.search(text), text.rfind("#-}")
    if first is None or last < first.start():
        return text
    before, after = text[: first.start()], text[last + 3 :]
    kept = after if _LOOKS_LIKE_IR.search(after) else ""
    return "\n" * before.count("\n") + text[first.start() : last + 3] + kept


def _inside_fences(text: str) -> str:
    """Blank all but the fenced blocks that hold IR. If none does, a fence was lost, so keep what does."""
    parts = _FENCE.split(text)
    with_ir = {index for index, part in enumerate(parts) if _LOOKS_LIKE_IR.search(part)}
    kept = {index for index in with_ir if index % 2} or with_ir or range(len(parts))
    return "".join(part if index in kept else "\n" * part.count("\n") for index, part in enumerate(parts))
