"""Reads a tritonparse trace: a line of JSON for each event, of which a compilation has its stages."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from workbench.dumps.metadata import Metadata, read_metadata
from workbench.errors import Error, Place

#: The first event may follow a few lines of something else, such as a Markdown fence.
_EVENT = re.compile(rb'(?:[^{\n]*+\n){0,5}+\s*+\{(?=\s*")[^\n]*?"event_type"\s*:')
_ZSTD = b"\x28\xb5\x2f\xfd"


def is_trace(data: bytes) -> bool:
    return data.startswith(_ZSTD) or bool(_EVENT.match(data))


def compilations(data: bytes, file: str) -> Iterator[tuple[dict[str, str], Metadata]]:
    """The files of each, by name. One that is logged again, as it comes from the cache, counts once."""
    if data.startswith(_ZSTD):
        raise Error("this is packed with zstd: unpack it first, as with `zstd -d`", Place(file))
    seen = set()
    for contents, recorded in _payloads(data, file):
        # In place of a file that was too large or unreadable, it has a remark in angle brackets.
        files = {name: text for name, text in contents.items() if isinstance(text, str) and text[:1] != "<"}
        if (key := frozenset(files.items())) not in seen:
            seen.add(key)
            yield files, read_metadata(json.dumps(recorded))


def _payloads(data: bytes, file: str) -> Iterator[tuple[dict[str, Any], Any]]:
    lines = data.splitlines()
    for number, line in enumerate(lines, 1):
        if b'"compilation"' not in line:  # launches are many, and may be large
            continue
        try:
            event = json.loads(line)
        except (ValueError, RecursionError) as error:
            if number == len(lines) > 1:  # the program was stopped as it wrote
                return
            raise Error(
                f"this event of a tritonparse trace is not JSON: {error}", Place(file, number)
            ) from None
        payload = event.get("payload") if isinstance(event, dict) else None
        if isinstance(payload, dict) and isinstance(contents := payload.get("file_content"), dict):
            yield contents, payload.get("metadata")
