"""What Triton records of a compilation: its options, its version, and results such as `shared`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from workbench.layouts.spelling import RELEASES

Metadata = Mapping[str, Any]

#: A slash, or a backslash as JSON writes it.
_PATH = re.compile(r"/|\\\\")


def read_metadata(text: str | bytes) -> Metadata:
    """Triton's JSON without the entries that hold paths, such as `extern_libs`. Empty if it is broken."""
    try:
        found = json.loads(text)
        entries = found.items() if isinstance(found, dict) else ()
        return {key: value for key, value in entries if not _PATH.search(json.dumps([key, value]))}
    except (ValueError, RecursionError):
        return {}


def release_in(metadata: Metadata) -> str | None:
    """`3.5` for version 3.5.1. None if there is no version, or one that the reader does not know."""
    release = ".".join(str(metadata.get("triton_version")).split(".")[:2])
    return release if release in RELEASES else None
