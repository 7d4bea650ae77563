"""The custom forms of ops with regions. Each class reads what it prints.

`read` is a generator: it yields `reader.region(...)` and is sent the blocks, so that deep nesting does not
recurse. `write` gives the op's own lines, with a `Region` wherever the ops inside go.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.ir.graph import Block
from workbench.ir.syntax.statement import Printing, Statement, Unfit
from workbench.ir.text.scanner import token
from workbench.tokens import SUFFIX_ID

if TYPE_CHECKING:
    from workbench.ir.syntax.reader import Reader

Reading = Generator[Any, Any, Any]

NEW_NAME = token(rf"%({SUFFIX_ID})")


class Region(NamedTuple):
    blocks: Sequence[Block]
    #: The op's own text names the arguments of the first block, which then needs no label.
    arguments_shown: bool = False
    #: Its terminator is left out when it carries nothing.
    implicit_end: bool = False


Outline = list[str | Region]


class Structure:
    def read(self, reader: Reader, statement: Statement) -> Reading:
        raise NotImplementedError

    def write(self, op: Printing) -> Outline:
        raise NotImplementedError


def read_attributes(reader: Reader, statement: Statement, keyword: str = "") -> None:
    if reader.accept(keyword) if keyword else reader.at("{"):
        statement.attrs |= reader.dictionary()


def entry_block(blocks: Sequence[Block]) -> Block:
    if not blocks:
        raise Unfit
    return blocks[0]
