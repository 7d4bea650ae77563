"""Takes folders out of what is saved for others to read, since they name people and their projects."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

from workbench.ir.attributes import unquote

_ROOT = r"(?:/|[A-Za-z]:|\\5C|\\\\)"
#: Where the last part of a path is a folder too.
_WHOLE_FOLDER = re.compile(
    rf"""
      (?: (?<=\ in\ ") | (?<=directory:\ ") ) {_ROOT} [^"\n]*+  # debug information's
    | (?<=") {_ROOT} [^"\n]*+ (?="\ "[^"\n]+\.py")              # the assembler's
    | (?<![^\s"'(=\[`]) (?:/home|/Users) / [\w.@+-]++ (?![\w.@+' \\-]*/)
    """,
    re.VERBOSE,
)
#: The ways to write the folders before a name. Between quotes they may hold anything but the quote.
_FOLDERS = re.compile(
    r"""
      (?<=") (?:~|\.\.|file:|[A-Za-z]:)? / (?:[^"/\n]*+/)*+ (?=[^"\s])
    | (?<=") (?:[A-Za-z]:|\\5C|\\\\) (?:[^"\n]*?(?:\\5C|\\\\))++ (?=[^"\s])  # Windows, as MLIR escapes it
    | (?<=["']) (?:~?/|[A-Za-z]:[/\\]) (?:[^"'/\\\n]*+[/\\])*+ (?=[\w.])
    | (?<=\ at\ ) / (?:[^"/\n]*+/)*+ (?=[^"/\n]+\.py:\d)                     # a failed assertion, for AMD
    | (?<![^\s(=\[`]) (?:/home/|/Users/|[A-Za-z]:\\Users\\) [\w.@+' -]++[/\\] (?:[\w.@+~-]++[/\\])*+ (?=[\w.])
    | (?<![^\s(=\[`]) (?:~?/|[A-Za-z]:[/\\]) (?:[\w.@+~-]++[/\\])++ (?=[\w.])
    """,
    re.VERBOSE,
)
#: What is more likely a division, as in `v /n/m`, unless the name after it has an extension.
_DIVISOR = re.compile(r"/(?:(?!(?:home|Users|root)/)\w+/)?")
_EXTENSION = re.compile(r"[\w@+~-]*\.\w")
_STRING = r'"(?:[^"\\]++|\\.)*+"'
#: A string of JSON; or the rest of an object that holds Python source, for which see `python_without_paths`.
_JSON_PART = re.compile(rf'"language":"python"(?:{_STRING}|[^"}}]++)*+|({_STRING})')
_PYTHON_PROSE = re.compile(r"""\#[^\n]*|('''|\"\"\"|'|")(?:\\.|[^\\])*?\1""", re.DOTALL)

_ABSOLUTE = re.compile(rb"/|[A-Za-z]:[/\\]|\\\\")
_PTX_ARRAY = re.compile(r"(?m)(^\.global .*\.b8 .*= \{)(\d{1,3}(?:, \d{1,3})*+)(?=\})")
_PTX_DEBUG_STRING = re.compile(r"(?m)(?:^\.b8 [1-9]\d{0,2}(?:,[1-9]\d{0,2})*+(?: .*)?\n)++")
#: The string, and the comment that repeats it.
_AMD_DEBUG_STRING = re.compile(
    rf'(?m)(?<=\.asciz\t"){_ROOT}.*(?=" *(?:; string offset|$))|(?<=\d) ; {_ROOT}.*'
)
_NAMED_FOLDER = re.compile(r'directory: ("[^"\n]+")|\.file\s+\d+ ("[^"\n]+") "')
_LARGE_NUMBER = re.compile(r"(?<![\w.])(?:0x[0-9a-f]{6,16}|-?[1-9]\d{6,19})\b")


def file_name(path: str) -> str:
    """The last part of a path, whichever system wrote it."""
    return PureWindowsPath(path).name or path


def without_paths(text: str, files: Iterable[str] = ()) -> str:
    """Only the name is left of each of these files, and of all else that reads as an absolute path."""
    if "/" not in text and "\\" not in text:
        return text
    for file in sorted(files, key=len, reverse=True):
        text = text.replace(file, file_name(file))
    return _FOLDERS.sub(_cut_folders, _WHOLE_FOLDER.sub("", text))


def _cut_folders(found: re.Match[str]) -> str:
    divides = _DIVISOR.fullmatch(found[0]) and not _EXTENSION.match(found.string, found.end())
    return found[0] if divides else ""


def json_without_paths(data: str, files: Iterable[str]) -> str:
    def cut(found: re.Match[str]) -> str:
        if not found[1] or ("/" not in found[1] and "\\\\" not in found[1]):
            return found[0]
        return json.dumps(without_paths(json.loads(found[1]), files))

    return _JSON_PART.sub(cut, data)


def python_without_paths(source: str) -> str:
    """Only strings and comments hold paths. Elsewhere a slash divides."""
    return _PYTHON_PROSE.sub(lambda found: without_paths(found[0]), source)


def code_without_paths(code: str) -> str:
    """LLVM IR, PTX or AMDGCN, less the folders that it spells in numbers, or as strings of their own."""
    code = _PTX_ARRAY.sub(_cut_array, code)
    code = _PTX_DEBUG_STRING.sub(
        lambda found: "" if _ABSOLUTE.match(_ptx_bytes(found[0])) else found[0], code
    )
    return _AMD_DEBUG_STRING.sub("", _without_packed_folders(code))


def _ptx_bytes(numbers: str) -> bytes:
    return bytes(int(number) & 255 for number in re.findall(r"\b\d+", re.sub("//.*", "", numbers)))


def _cut_array(found: re.Match[str]) -> str:
    """PTX has no strings, so an assertion's file is an array of bytes."""
    text = _ptx_bytes(found[2]).decode(errors="surrogateescape")
    kept = without_paths(f'"{text}"')[1:-1]
    return found[1] + ", ".join(map(str, kept.encode(errors="surrogateescape")))


def _without_packed_folders(code: str) -> str:
    """AMD's assertions pass their message in integers, four or eight characters to each, in any order."""
    if "hostcall" not in code and "ockl" not in code:
        return code
    folders = {_unescaped(ir, assembly) + b"/" for ir, assembly in _NAMED_FOLDER.findall(code)}
    triples = {folder[at : at + 3] for folder in folders for at in range(len(folder) - 2)}

    def cut(found: re.Match[str]) -> str:
        packed = (int(found[0], 0) % 2**64).to_bytes(8, "little")
        return "<path>" if any(packed[at : at + 3] in triples for at in range(6)) else found[0]

    return _LARGE_NUMBER.sub(cut, code)


def _unescaped(in_llvm_ir: str, in_assembly: str) -> bytes:
    """The bytes of a string. LLVM IR escapes them in hexadecimal, and assembly in octal."""
    octal = re.sub(r"\\([0-3][0-7]{2})", lambda code: f"\\{int(code[1], 8):02X}", in_assembly)
    return unquote(in_llvm_ir or octal)
