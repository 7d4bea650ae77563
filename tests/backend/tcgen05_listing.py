"""The `tcgen05` instructions of some PTX, with the values that their operands have in one thread.

The text is read once from top to bottom, so a value that depends on a loop or a branch is one of many.
"""

import operator
import re
from typing import NamedTuple

_ARITHMETIC = {
    "mov": lambda x: x,
    "cvt": lambda x: x,
    "shfl": lambda x, *_: x,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mad": lambda x, y, z: x * y + z,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda x, by: x << (by & 63),
    "shr": operator.rshift,
    "bfe": lambda x, first, count: x >> first & (1 << count) - 1,
}
_FIELD = 0x3FFF
_SWIZZLES = {0: 16, 2: 128, 4: 64, 6: 32}


class Instruction(NamedTuple):
    name: str
    operands: tuple


def listing(ptx, thread=0, descriptor_bits=0):
    """What is loaded counts as 0, and so does the start of each memory. Lists of registers are left out.

    `descriptor_bits` are taken to be set in every matrix descriptor.
    """
    values, found = {"%tid.x": thread}, []

    def value(operand):
        terms = (term.strip() for term in operand.strip("[] ").split("+"))
        return sum(
            int(term, 0) if re.fullmatch(r"-?(0x\w+|\d+)", term) else values.get(term, 0) for term in terms
        )

    for name, rest in re.findall(r"(?m)^\s*(?:@!?%\w+\s+)?([a-z][\w.:]+)\s+([^;]*);", ptx):
        operands = [each.strip() for each in re.sub(r"\{[^}]*\}\s*,|,\s*\{[^}]*\}", "", rest).split(",")]
        opcode, *modifiers = name.split(".")
        if re.match(r"tcgen05\.(ld|st|mma|cp|alloc)", name):
            found.append(Instruction(name, tuple(map(value, operands[: -1 if "mma" in name else None]))))
        elif name == "mov.b64" and (halves := re.fullmatch(r"(\S+), \{(.+),(.+)\}", rest)):
            values[halves[1]] = value(halves[2]) | value(halves[3]) << 32
        elif opcode in _ARITHMETIC and "{" not in rest and re.fullmatch(r"[bsu]\d+", modifiers[-1]):
            bits = 64 if re.search(r"64|wide", name) else 32
            values[operands[0]] = _ARITHMETIC[opcode](*map(value, operands[1:])) % (1 << bits)
    return [
        _in_one_spelling(name, tuple(each | descriptor_bits if each >> 32 else each for each in operands))
        for name, operands in found
    ]


def _in_one_spelling(name, operands):
    name = re.sub(r"\.scale_vec::[12]X", ".block32", name).replace(".scale_vec::4X", ".block16")
    # From 3.9, Triton lets the tensor core keep a factor for the next instruction.
    name = re.sub(r"\.collector::\S+", "", name)
    if name.startswith("tcgen05.cp"):
        shape = re.search(r"(\d+)x(\d+)b", name)
        return Instruction(
            f"tcgen05.cp.{shape[0]}", (operands[0], _matrix(operands[1], int(shape[1]), int(shape[2]) // 8))
        )
    if name.startswith("tcgen05.mma"):
        total, left, right, bits, *scales = operands
        size = 4 if "tf32" in name else 2 if "f16" in name else 1
        lines = (bits >> 24 & 31) * 16, (bits >> 17 & 63) * 8
        sides = [
            (32 // size, count * size, True) if bits >> 15 + at & 1 else (count, 32)
            for at, count in enumerate(lines)
        ]
        left = _matrix(left, *sides[0]) if left >> 32 else left
        return Instruction(name, (total, left, _matrix(right, *sides[1]), bits, *scales))
    return Instruction(name, operands)


def _matrix(descriptor, rows, row_bytes, is_transposed=False):
    """Its start and its other bits, without the offsets that have no effect at this size and swizzle."""
    swizzle = _SWIZZLES[descriptor >> 61]
    unused = [row_bytes <= swizzle, rows <= 8][:: -1 if is_transposed and swizzle == 16 else 1]
    mask = 0xFFFF | _FIELD * unused[0] << 16 | _FIELD * unused[1] << 32 | 7 * (swizzle == 16) << 49
    return descriptor & _FIELD, descriptor & ~mask
