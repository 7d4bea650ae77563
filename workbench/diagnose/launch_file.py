"""A launch as a zip archive: `launch.json`, Triton's stages and dump, and the bytes of each buffer."""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.arguments import as_path
from workbench.diagnose import checks, memory
from workbench.diagnose.compilation import Compilation
from workbench.diagnose.memory import Address, Memory, View
from workbench.dumps.loading import STAGES
from workbench.errors import Error, Place
from workbench.files import write_file
from workbench.ir.paths import code_without_paths, file_name, without_paths
from workbench.number_types import dtype_named
from workbench.reading import unpacked
from workbench.runtime.descriptor import TensorDescriptor

FORMAT, VERSION = "workbench launch", 1
_INDEX, _LOG = "launch.json", "dump.log"
#: Nothing runs these, and they spell folders in ways of their own.
_LEFT_OUT = ("llir", "amdgcn")
#: What a file that is not as it was written can make Python and NumPy raise.
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError, EOFError)


class Saved(NamedTuple):
    compilation: Compilation
    grid: tuple[int, int, int]
    constants: Mapping[str, str]
    memory: Memory
    skip: Sequence[str]
    place: Place | None


def write(path: str | os.PathLike[str], launch: Saved) -> None:
    compilation, kept, place = launch.compilation, launch.memory, launch.place
    index = {
        "format": FORMAT,
        "version": VERSION,
        "metadata": compilation.metadata,
        "grid": launch.grid,
        "constants": {name: without_paths(value) for name, value in launch.constants.items()},
        "skip": launch.skip,
        "place": place and [file_name(place.file), place.line],
        "arguments": [[name, _encoded(value)] for name, value in zip(kept.names, kept.values, strict=True)],
        "reachable": kept.reachable,
        "pointers": kept.pointers,
        "misalignments": [buffer.ctypes.data % memory.ALIGNMENT for buffer in kept.buffers],
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_INDEX, json.dumps(index))
        archive.writestr(_LOG, without_paths(compilation.log))
        for stage, text in compilation.stages.items():
            if stage not in _LEFT_OUT:
                archive.writestr(f"kernel.{stage}", without_paths(code_without_paths(text)))
        for number, buffer in enumerate(kept.buffers):
            with archive.open(f"buffer.{number}", "w", force_zip64=True) as stream:
                for piece in memory.pieces(buffer):
                    stream.write(piece.data)
    write_file(path, content.getvalue())


def _encoded(value: Any) -> Any:
    if isinstance(value, TensorDescriptor):
        return {"descriptor": vars(value)}
    if isinstance(value, View | Address):
        return {type(value).__name__.lower(): value}
    # JSON has no infinity and no NaN.
    return {"float": value.hex()} if isinstance(value, float) else value


def read(path: str | os.PathLike[str]) -> Saved:
    file = as_path(path, "a saved launch")
    try:
        with zipfile.ZipFile(file) as archive:
            return _read(archive, file)
    except Error as error:
        error.place = error.place or Place(file)
        raise
    except OSError as error:
        raise Error(f"cannot be read: {error.strerror or error}", Place(file)) from None
    except (zipfile.BadZipFile, zlib.error, *_DAMAGE) as error:
        raise Error(f"is not a launch as launch.save wrote it ({error})", Place(file)) from None


def _read(archive: zipfile.ZipFile, file: str) -> Saved:
    def text(name: str) -> str:
        with archive.open(name) as stream:
            return unpacked(stream, file).decode()  # type: ignore[arg-type]

    index = json.loads(text(_INDEX))
    if index["format"] != FORMAT:
        raise ValueError(f"its format is {index['format']!r:.40}")
    if index["version"] != VERSION:
        cause = f"has version {index['version']!r:.20} of the format, and this workbench reads {VERSION}"
        raise Error(f"{cause}: upgrade workbench", Place(file))
    stages = {stage: text(name) for stage in STAGES if (name := f"kernel.{stage}") in archive.namelist()}
    metadata, log, place = index["metadata"], text(_LOG), index["place"]
    x, y, z = map(int, index["grid"])
    return Saved(
        Compilation(metadata["name"], stages, metadata, lambda: log),
        (x, y, z),
        dict(index["constants"]),
        _memory(archive, index, file),
        checks.known(index["skip"]),
        Place(str(place[0]), int(place[1])) if place else None,
    )


def _memory(archive: zipfile.ZipFile, index: dict[str, Any], file: str) -> Memory:
    """Every view and address is checked here, so that no kernel is handed memory outside the buffers."""
    members = [archive.getinfo(f"buffer.{number}") for number in range(len(index["misalignments"]))]
    size = sum(member.file_size for member in members)
    if size > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2:
        raise Error(f"holds {size:,} bytes of arguments, over half of this machine's memory", Place(file))
    buffers = []
    for member, misalignment in zip(members, index["misalignments"], strict=True):
        buffers.append(memory.zeros(member.file_size, misalignment))
        with archive.open(member) as stream:
            for piece in memory.pieces(buffers[-1]):
                memory.fill(piece, np.frombuffer(stream.read(len(piece)), np.uint8))

    def address(fields: Any) -> Address:
        found = Address(*map(int, fields))
        if min(found) < 0 or found.offset > len(buffers[found.buffer]):
            raise ValueError("an address is outside its buffer")
        return found

    def view(fields: Any) -> View:
        start, dtype, shape, strides = fields
        found = View(address(start), str(dtype), tuple(shape), tuple(strides))
        if dtype_named(found.dtype).hasobject:
            raise ValueError("an array does not hold numbers")
        # NumPy takes an empty buffer to be as large as the view.
        if memory.view_of(buffers, found).size and not len(buffers[found.start.buffer]):
            raise ValueError("an array is outside its buffer")
        return found

    def decoded(value: Any) -> Any:
        if isinstance(value, int):
            return value
        ((kind, fields),) = value.items()
        if kind == "descriptor":
            return TensorDescriptor(**fields | {"base": view(fields["base"])})
        readers: dict[str, Any] = {"view": view, "address": address, "float": float.fromhex}
        return readers[kind](fields)

    pointers = [(address(place), address(target)) for place, target in index["pointers"]]
    for place, _ in pointers:
        view((place, "uint64", (), ()))
    names, values = [str(name) for name, _ in index["arguments"]], [each for _, each in index["arguments"]]
    return Memory(names, [*map(decoded, values)], [*map(view, index["reachable"])], buffers, pointers)
