"""How a tensor core finds an operand in shared memory by its matrix descriptor, and makes it dense.

A line of an operand is a row of the left factor or a column of the right. Each holds 32 bytes along k.
"""

from __future__ import annotations

from workbench.emulator.machine.bytes import copy
from workbench.emulator.machine.chip_memory import may_touch
from workbench.emulator.machine.products import COLUMNS, Format, widen
from workbench.emulator.machine.state import Engine, Misuse, Thread, Use, misuse
from workbench.emulator.machine.taint import fill, gravest
from workbench.emulator.native import Bytes, Ints, Shorts, out_of_line

CHUNK, DEPTH_BYTES, MOST_LINES = 16, 32, 256
#: The machine's workspace, in parts that each hold an operand of 32-bit numbers; two hold a total.
_PART = MOST_LINES * 2 * DEPTH_BYTES * 4
RAW, CODES, WIDE, LEFT, RIGHT, TAINTS, TOTAL = (_PART * number for number in range(7))
WORKSPACE_BYTES = TOTAL + 2 * _PART
_FIELD = 0x3FFF
#: The bytes of shared memory that a descriptor can point into.
REACH = (_FIELD + 1) * CHUNK
#: The swizzle of 128 bytes that moves 32 at a time.
_WIDE_ATOMS = 1


def swizzled(address: int, span: int) -> int:
    """Each 128 bytes further on, the chunks of a row of `span` bytes are in another order."""
    return address ^ (address >> 3 & span - CHUNK)


def chunk_address(descriptor: int, line: int, chunk: int, is_transposed: int) -> int:
    """Rows in memory are lines, or in a transposed operand steps along k. They come in groups of 8."""
    leading, stride = (descriptor >> 16 & _FIELD) * CHUNK, (descriptor >> 32 & _FIELD) * CHUNK
    mode, start = descriptor >> 61 & 7, (descriptor & _FIELD) * CHUNK
    shift = 0 if not mode else 4 - (mode + 1 >> 1)
    span, group = CHUNK << shift, 2 if mode == _WIDE_ATOMS else 3
    if is_transposed and not mode:
        leading, stride = stride, leading
    start += (line & (1 << group) - 1) * span + (line >> group) * stride
    address = start + (chunk & (1 << shift) - 1) * CHUNK + (chunk >> shift) * leading
    if mode == _WIDE_ATOMS:
        return address ^ (address >> 2 & 0x60)
    phase = (descriptor >> 49 & 7) << 7
    return swizzled(address - phase, span) + phase


@out_of_line
def gather(
    thread: Thread, site: int, descriptor: int, is_transposed: int, rows: int, chunks: int, pitch: int
) -> None:
    """Copy the chunks to `RAW`, with `pitch` bytes from one row to the next."""
    machine, mode = thread.machine, descriptor >> 61 & 7
    if mode & 1 and mode != _WIDE_ATOMS:
        misuse(thread, site, Misuse.BAD_SWIZZLE, descriptor, mode)
    for row in range(rows):
        for chunk in range(chunks):
            address = chunk_address(descriptor, row, chunk, is_transposed)
            if machine.halted or not may_touch(thread, address, CHUNK, site, Use.READ, Engine.TENSOR_CORE):
                return
            into, source = (
                machine.workspace + RAW + row * pitch + chunk * CHUNK,
                machine.shared.address + address,
            )
            copy(into, source, CHUNK)
            if machine.twin:
                copy(into + machine.twin, source + machine.twin, CHUNK)


def size_of(format_: int) -> int:
    return 4 if format_ == Format.TF32 else 1 if format_ >= Format.S8 else 2


def depth_of(format_: int, is_packed: int) -> int:
    return 2 * DEPTH_BYTES if is_packed else DEPTH_BYTES // size_of(format_)


def padded(lines: int) -> int:
    return lines + -lines % COLUMNS


def spread(raw: int, codes: Bytes, count: int, bits: int, per_chunk: int) -> None:
    """Give a byte to each of the values that lie side by side from the start of each chunk."""
    for at in range(count):
        bit = at // per_chunk * 8 * CHUNK + at % per_chunk * bits
        codes[at] = Shorts(raw + bit // 8)[0] >> bit % 8 & (1 << bits) - 1


@out_of_line
def transpose(source: Ints, into: Ints, rows: int, columns: int) -> None:
    for row in range(rows):
        for column in range(columns):
            into[column * rows + row] = source[row * columns + column]


def taints_of(thread: Thread, side: int) -> Bytes:
    """In a careful build, the gravest taint in each line of the `LEFT` or the `RIGHT` factor."""
    return Bytes(thread.machine.workspace + TAINTS + (MOST_LINES if side == RIGHT else 0))


def note_taints(thread: Thread, side: int, lines: int, size: int, is_transposed: int, bits: int) -> None:
    """With `bits`, 16 values lie at the start of each chunk, and the rest of it is never read."""
    twin, taints = thread.machine.workspace + thread.machine.twin + RAW, taints_of(thread, side)
    fill(taints.address, MOST_LINES, 0)
    for line in range(lines):
        for k in range(DEPTH_BYTES // size):
            at = (k * padded(lines) + line) * size if is_transposed else line * DEPTH_BYTES + k * size
            at = at - at % CHUNK + at % CHUNK * bits // 8 if bits else at
            taints[line] = max(taints[line], gravest(twin + at, size))


@out_of_line
def make_dense(
    thread: Thread, side: int, lines: int, format_: int, is_transposed: int, bits: int, is_packed: int
) -> None:
    """From `RAW` to `LEFT`, with k along its rows, or to `RIGHT`. `bits` is 0 unless values share bytes."""
    start, depth, source = thread.machine.workspace, depth_of(format_, is_packed), RAW
    count = padded(lines) * depth
    if thread.machine.twin:
        note_taints(thread, side, lines, size_of(format_), is_transposed, 0 if is_packed else bits)
    if bits:
        spread(start + RAW, Bytes(start + CODES), count, bits, 2 * CHUNK if is_packed else CHUNK)
        source = CODES
    if (side == RIGHT) == (is_transposed != 0):
        widen(thread, start + source, start + side, count, format_)
    else:
        rows = depth if is_transposed else padded(lines)
        wide = widen(thread, start + source, start + WIDE, count, format_)
        transpose(Ints(wide), Ints(start + side), rows, count // rows)


def read_factor(
    thread: Thread,
    site: int,
    side: int,
    descriptor: int,
    lines: int,
    format_: int,
    is_transposed: int,
    is_packed: int,
) -> None:
    size = size_of(format_)
    if is_transposed:
        chunks = (lines * size + CHUNK - 1) // CHUNK
        gather(thread, site, descriptor, True, DEPTH_BYTES // size, chunks, padded(lines) * size)
    else:
        gather(thread, site, descriptor, False, lines, DEPTH_BYTES // CHUNK, DEPTH_BYTES)
    bits = 4 if format_ == Format.E2M1 else 6 if format_ >= Format.E2M3 else 0
    make_dense(thread, side, lines, format_, is_transposed, bits, is_packed)


def negate(thread: Thread, side: int, count: int) -> None:
    numbers = Ints(thread.machine.workspace + side)
    for at in range(count):
        numbers[at] ^= 1 << 31


def clear(thread: Thread, total: int, size: int) -> None:
    fill(total, size, 0)
    fill(total + thread.machine.twin, size if thread.machine.twin else 0, 0)
