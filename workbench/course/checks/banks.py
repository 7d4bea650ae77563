"""Lesson 3: bank conflicts and swizzles."""

from __future__ import annotations

import math
from typing import Any

import workbench as wb
from workbench.course.exercise import Wrong, attribute, call, expect


def stride(answer: Any) -> str:
    hint = "write down the banks, 12 * i % 32, for the first ten lanes. When does bank 0 come round again?"
    expect(answer, math.gcd(12, 32), hint, {8: "8 banks are used. How many lanes does each of them get?"})
    return "Only 8 of the banks are used, by 4 lanes each."


def turns(function: Any) -> str:
    lanes = range(32)
    for addresses, right, advice in (
        ([4 * lane for lane in lanes], 1, "An address counts bytes, and a word has 4 of them."),
        ([128 * lane for lane in lanes], 32, "Words that are 32 apart are in the same bank."),
        ([8 * lane for lane in lanes], 2, "Count the words in each bank."),
        ([0, 128, 256, *range(4, 120, 4)], 3, "The busiest bank decides."),
        ([64] * 32, 1, "Lanes that want the same word share it."),
        ([2 * lane for lane in lanes], 1, "Two addresses in one word are served together."),
        ([0, 130, 259, *range(4, 120, 4)], 3, "Bytes 128 to 131 are all word 32: divide with //."),
        ([0, 2, *range(8, 128, 4)], 1, "Two addresses in one word are served together."),
    ):
        got = call(function, addresses)
        start = ", ".join(map(str, addresses[:5]))
        expect(got, right, f"for the addresses {start}, ... it should give {right}, not {got}. {advice}")
    return "wb.bank_conflicts does this for each instruction, with addresses that it gets from the layouts."


def swizzle(fields: Any) -> str:
    matmul = wb.example("matmul_sm80")
    reader, writer = (
        wb.layout(matmul.layout(name).encoding, (128, 64)) for name in ("%total_72", "%b_tile_30")
    )
    shared = attribute("swizzled_shared", {"order": [1, 0], **fields})
    if fields["vec"] * fields["maxPhase"] > 64:
        raise Wrong("a row has only 64 / vec groups, so a higher phase would send a group out of its row.")
    write = wb.bank_conflicts(writer, shared, "f16", access="store")
    if write.access_bytes < 16:
        raise Wrong(f"only {write.access_bytes} bytes stay together. How many numbers make 16 bytes?")
    if (ways := wb.bank_conflicts(reader, shared, "f16").ways) > 1:
        raise Wrong(
            f"the read has a {ways}-way conflict. Every row now starts in bank 0, "
            "so each of the 8 rows has to put its first 4 words in a different place."
        )
    return "The matmul's tiles of b are 64 wide too, and its #shared1 is this very swizzle."
