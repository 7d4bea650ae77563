"""Opens what Triton leaves behind: a dump log, a crash reproducer, a trace, or a kernel's cache folder."""

from __future__ import annotations

import os
from itertools import pairwise
from numbers import Integral
from pathlib import Path

from workbench.arguments import as_path, expect
from workbench.dumps import tritonparse
from workbench.dumps.crediting import credit, split_kernels
from workbench.dumps.history import DumpRecord, History
from workbench.dumps.log import has_dumps, split_log
from workbench.dumps.metadata import Metadata, read_metadata
from workbench.dumps.reproducers import has_reproducer, read_reproducers
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Error, Place
from workbench.ir.module import Module, parse
from workbench.ir.syntax.source import decoded
from workbench.reading import encoded, read_file

MOST_DUMPS = 250_000
#: The files of a cache folder, in the order in which Triton writes them.
STAGES = {
    "source": "MLIR",
    "ttir": "MLIR",
    "glir": "MLIR",
    "ttgir": "MLIR",
    "llir": "LLVM IR",
    "ptx": "PTX",
    "amdgcn": "AMDGCN",
}


def load_dump(
    path: str | os.PathLike[str], *, kernel: str | int | None = None, release: str | None = None
) -> History:
    """An `MLIR_ENABLE_DUMP` log, a crash reproducer, a tritonparse trace, or a kernel's cache folder.

    `kernel` picks one compilation of several, by its number or by its kernel's name.
    """
    path = _checked_path(path)
    expect(kernel, str | Integral | None, "a kernel's name or number")
    if os.path.isdir(path):
        history = _load_folder(path, release)
    else:
        data = read_file(path)
        history = _history_in(data, str(path), release) or read_log(data, str(path), release)
    return history if kernel is None else _pick(history, kernel, path)


def open_path(path: str | os.PathLike[str], *, release: str | None = None) -> Module | History:
    """A module or a history, whichever the file or folder holds."""
    path = _checked_path(path)
    if os.path.isdir(path):
        return _load_folder(path, release)
    data = read_file(path)
    history = _history_in(data, str(path), release)
    return history or parse(decoded(data, str(path)), release=release, file=str(path))


def open_text(text: str, *, release: str | None = None, file: str = "<string>") -> Module | History:
    """A module or a history, whichever was pasted."""
    return _history_in(encoded(text, file), file, release) or parse(text, release=release, file=file)


def _history_in(data: bytes, file: str, release: str | None) -> History | None:
    """None for what may be a plain module."""
    if tritonparse.is_trace(data):
        return _load_trace(data, file, release)
    if has_dumps(data):
        return read_log(data, file, release)
    return read_reproducers(data, file, release) if has_reproducer(data) else None


def read_log(data: bytes, file: str, release: str | None = None, metadata: Metadata | None = None) -> History:
    if data.count(b"IR Dump") > MOST_DUMPS:
        advice = "MLIR_ENABLE_DUMP=name dumps one kernel only"
        raise Error(f"the log is over the limit of {MOST_DUMPS:,} snapshots: {advice}", Place(file))
    records = [
        record
        for name, dumps in split_kernels(split_log(data))
        if dumps
        for record in credit(dumps, name, file, release, metadata)
    ]
    if records:
        return History(records)
    if b"\0" in data[:1000]:
        raise Error("not UTF-8 text: save the log as UTF-8", Place(file))
    if b"IR Dump" in data:
        raise Error("no header is followed by a complete snapshot of IR", Place(file))
    raise Error(
        "no '// -----// IR Dump' header was found. Open plain IR with wb.load. To make a log, set "
        "MLIR_ENABLE_DUMP=1 and TRITON_ALWAYS_COMPILE=1, and save standard error",
        Place(file),
    )


def _checked_path(path: object) -> Path:
    return Path(as_path(path, "a log or a folder"))


def _load_folder(folder: Path, release: str | None) -> History:
    """Each stage is a pass, named after the file that it wrote."""
    files = [file for stage in STAGES for file in sorted(folder.glob(f"[!.]*.{stage}"))]
    if not files:
        inside = sorted({str(file.parent.name) for file in folder.glob("*/*.ttgir")})
        hint = f"; {len(inside)} folders inside it do, such as {inside[0]}" if inside else ""
        raise Error(
            f"this folder holds no stage of a kernel, such as a .ttir or .ttgir file{hint}",
            Place(str(folder)),
        )
    kernels = []
    for name in dict.fromkeys(file.stem for file in files):
        metadata = _metadata(folder / f"{name}.json")
        stages = {file.suffix[1:]: _stage(file, release, metadata) for file in files if file.stem == name}
        kernels.append(History(stages_as_passes(stages, name), stages))
    return History.of_kernels(kernels)


def _load_trace(data: bytes, file: str, release: str | None) -> History:
    """Each compilation is as its folder in Triton's cache."""
    kernels = []
    for files, metadata in tritonparse.compilations(data, file):
        names = {stage: name for stage in STAGES for name in files if name.endswith(f".{stage}")}
        stages = {
            stage: Snapshot(files[name], f"<{name}>", 1, release, STAGES[stage], metadata)
            for stage, name in names.items()
        }
        if stages:
            kernels.append(History(stages_as_passes(stages, min(names.values()).rpartition(".")[0]), stages))
    if not kernels:
        raise Error("this tritonparse trace has no compilation with any IR in it", Place(file))
    return History.of_kernels(kernels)


def stages_as_passes(stages: dict[str, Snapshot], name: str) -> list[DumpRecord]:
    first = next(iter(stages))
    later = [DumpRecord(stage, stages[last], stages[stage], name) for last, stage in pairwise(stages)]
    return [DumpRecord(first, stages[first], None, name), *later]


def _metadata(file: Path) -> Metadata:
    """The stages are worth having without it, and `TRITON_KERNEL_DUMP` writes none."""
    try:
        return read_metadata(read_file(file))
    except Error:
        return {}


def _stage(file: Path, release: str | None, metadata: Metadata) -> Snapshot:
    text = read_file(file).decode("utf-8", "replace")
    return Snapshot(text, str(file), release=release, language=STAGES[file.suffix[1:]], metadata=metadata)


def _pick(history: History, kernel: str | int, path: Path) -> History:
    kernels = history.kernels
    found = [one for number, one in enumerate(kernels) if kernel in (number, number - len(kernels), one.name)]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(f"{number} ({one.name})" for number, one in enumerate(kernels))
    cause = f"was compiled {len(found)} times" if found else "is not here"
    raise Error(f"kernel {kernel!r} {cause}: give one of the numbers {listed}", Place(str(path)))
