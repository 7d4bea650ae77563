"""Tensor maps. NVIDIA does not say how one is laid out, so this layout is our own.

The first word is the tensor's address, and the next four are strides in bytes. The other fields take 32 bits.
"""

from __future__ import annotations

from workbench.emulator.machine.global_memory import search_arrays, with_tag
from workbench.emulator.machine.state import UNTAGGED, Fault, Misuse, Thread, Use, fail, misuse
from workbench.emulator.native import Ints, Words
from workbench.hardware.tensor_maps import ELEMENT_NUMBERS, ELEMENTS, SWIZZLES
from workbench.signature import TENSOR_MAP_BYTES

MOST_DIMS, MOST_BOX = 5, 256
#: These have a field for each dimension, innermost first.
SIZES, BOX, STEPS = 10, 15, 20
#: `RANK` is one less than the number of dimensions. The last two say how wide an element is in each memory.
RANK, ELEMENT, INTERLEAVE, SWIZZLE, FILL, BITS, SHARED_BITS = range(25, 32)
_ALIGNMENT, _SWIZZLES = 16, len(SWIZZLES)
_TF32, _TF32_FTZ = ELEMENT_NUMBERS["tf32"], ELEMENT_NUMBERS["tf32.ftz"]


def element_fields(number: int) -> dict[int, int]:
    """For Python's use."""
    return {ELEMENT: number, BITS: ELEMENTS[number].bits, SHARED_BITS: ELEMENTS[number].shared_bits}


def is_tf32(fields: Ints) -> bool:
    return fields[ELEMENT] == _TF32 or fields[ELEMENT] == _TF32_FTZ


def row_bytes(fields: Ints) -> int:
    """Of a box in shared memory."""
    return fields[BOX] * fields[SHARED_BITS] // 8


def is_whole(fields: Ints) -> bool:
    bits, shared_bits = fields[BITS], fields[SHARED_BITS]
    if fields[RANK] >= MOST_DIMS or fields[SWIZZLE] >= _SWIZZLES or not 0 < bits <= shared_bits <= 64:
        return False
    for dim in range(fields[RANK] + 1):
        if not 0 < fields[BOX + dim] <= MOST_BOX:
            return False
    return not shared_bits & shared_bits - 1 and not fields[BOX] * shared_bits % (8 * _ALIGNMENT)


def opened(thread: Thread, site: int, address: int) -> Ints:
    """The fields of the map at a global address, or null after a fault."""
    if not search_arrays(thread, with_tag(thread, address, site), TENSOR_MAP_BYTES, site, Use.READ):
        return Ints(0)
    fields, words = Ints(address & UNTAGGED), Words(address & UNTAGGED)
    if not is_whole(fields):
        misuse(thread, site, Misuse.NO_TENSOR_MAP, address & UNTAGGED, 0)
        return Ints(0)
    is_narrow = row_bytes(fields) & (_ALIGNMENT << fields[SWIZZLE]) - 1
    for dim in range(fields[RANK] + 1):
        if fields[STEPS + dim] != 1 or fields[INTERLEAVE] or is_narrow:
            misuse(thread, site, Misuse.UNUSUAL_MAP, 0, 0)
        if words[dim] & _ALIGNMENT - 1:
            fail(
                thread, Fault.MISALIGNED, site, words[0] + (words[dim] if dim else 0), _ALIGNMENT, Use.READ, 0
            )
    return Ints(0) if thread.machine.halted else fields
