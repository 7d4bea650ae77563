"""Ops that give each of their regions to a group of warps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from workbench.ir import attributes
from workbench.ir.graph import Block
from workbench.ir.ops.kinds import ATTRIBUTE_KINDS
from workbench.ir.releases import span
from workbench.ir.syntax.statement import Printing, Statement, Unfit
from workbench.ir.syntax.structured.base import (
    Outline,
    Reading,
    Region,
    Structure,
    entry_block,
    read_attributes,
)
from workbench.ir.text.scanner import token
from workbench.ir.text.texts import array_text, joined, results_text

if TYPE_CHECKING:
    from workbench.ir.syntax.reader import Reader

_EMPTY_REGION = token(r"\{\s*\}")
_PARTITION = token(r"partition[0-9]+\b")


def _read_warps(reader: Reader) -> str:
    reader.expect("num_warps")
    reader.expect("(")
    integer = ATTRIBUTE_KINDS["i32"]
    count = integer.write(integer.read(reader))
    reader.expect(")")
    return count


def _warps(op: Printing, name: str, regions: Sequence[Sequence[Block]]) -> tuple[int, ...]:
    counts = attributes.decode(op.attribute(name))
    if len(counts) != len(regions):
        raise Unfit
    return counts


class WarpSpecialize(Structure):
    """The partitions are the regions of one op inside the second region; the custom form hides that op."""

    PARTITIONS = "ttg.warp_specialize.partitions"

    def read(self, reader: Reader, statement: Statement) -> Reading:
        place = reader.place(reader.pos)
        reader.expect("(")
        statement.groups["explicitCaptures"] = reader.operands(statement)
        reader.expect(")")
        read_attributes(reader, statement, "attributes")
        reader.expect("default")
        statement.regions.append((yield reader.region([])))
        partitions, warps = [], []
        while reader.take(_PARTITION):
            arguments = reader.arguments()
            warps.append(_read_warps(reader))
            if _EMPTY_REGION.match(reader.text, reader.pos):
                raise reader.error("a partition needs a body that ends in ttg.warp_return", reader.pos)
            partitions.append((yield reader.region(arguments)))
        statement.attrs["partitionNumWarps"] = array_text("i32", warps)
        statement.regions.append((reader.block_of(self.PARTITIONS, tuple(partitions), place),))
        reader.expect(":")
        statement.operand_types, statement.result_types = reader.function_type()

    def write(self, op: Printing) -> Outline:
        default, partitions = op.op.regions
        inner = entry_block(partitions).ops
        if [each.name for each in inner] != [self.PARTITIONS] or inner[0].attrs:
            raise Unfit
        head = f"({op.names(op.operands)}){op.dictionary(['partitionNumWarps'], 'attributes ')}"
        outline: Outline = [head, "default {", Region(default), "}"]
        for index, warps in enumerate(_warps(op, "partitionNumWarps", inner[0].regions)):
            blocks = inner[0].regions[index]
            arguments = joined(map(op.printer.argument, entry_block(blocks).arguments))
            opening = f"partition{index}({arguments}) num_warps({warps}) {{"
            outline += [opening, Region(blocks, arguments_shown=True), "}"]
        return [*outline[:-1], f"}} : {op.printer.signature(op.operands, op.op.results)}"]


class WarpGroup(Structure):
    """Older releases do not write its result types, which are those that its first region yields."""

    TYPED = span("3.9+")

    def read(self, reader: Reader, statement: Statement) -> Reading:
        read_attributes(reader, statement, "attributes")
        warps = []
        while reader.take(_PARTITION):
            warps.append(_read_warps(reader))
            statement.regions.append((yield reader.region([])))
        statement.attrs["numWarps"] = array_text("i32", warps)
        ops = statement.regions[0][-1].ops if statement.regions else []
        yielded = ops[-1].operands if ops and ops[-1].name == "nvws.warp_group.yield" else ()
        statement.result_types = [value.type for value in yielded]
        if reader.accept("->"):
            statement.result_types = reader.result_types()
            statement.hints.append(self.TYPED)

    def write(self, op: Printing) -> Outline:
        outline: Outline = [op.dictionary(["numWarps"], "attributes ")]
        for index, warps in enumerate(_warps(op, "numWarps", op.op.regions)):
            outline += [f"partition{index} num_warps({warps}) {{", Region(op.op.regions[index]), "}"]
        if op.op.results and op.printer.release in self.TYPED:
            outline[-1] = f"{outline[-1]} -> {results_text(op.printer.type(v.type) for v in op.op.results)}"
        return outline
