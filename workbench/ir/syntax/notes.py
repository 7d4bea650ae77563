"""What the reader notes about a text, so that the printer can give it back as it came."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from workbench.layouts import RELEASES


@dataclass
class Syntax:
    release: str = "3.5"
    #: The releases that the text fits; just `release` if that was given.
    candidates: tuple[str, ...] = RELEASES
    guessed: bool = True
    #: For a snapshot of a history: Triton's options, and the names of the passes that it has run so far.
    options: Mapping[str, object] = field(default_factory=dict)
    passes_run: frozenset[str] | None = None
    #: The text came with its shared memory allocated.
    was_allocated: bool = False
    generic: bool = False
    #: The module has others inside it, as when the text had several sections.
    nested: bool = False
    #: Every alias in the order of definition, with what it stands for; a location's is as it was written.
    aliases: dict[str, str] = field(default_factory=dict)
    #: The aliases that were defined after the last op.
    trailing: set[str] = field(default_factory=set)
    #: How each location was written, by its expanded text.
    locations: dict[str, str] = field(default_factory=dict)
    #: For ops without a row: the attributes that were written as properties, and the custom forms seen.
    properties: dict[str, set[str]] = field(default_factory=dict)
    foreign_forms: dict[Hashable, str | None] = field(default_factory=dict)
    #: The text has types or attributes that only MLIR can check.
    needs_mlir: bool = False
