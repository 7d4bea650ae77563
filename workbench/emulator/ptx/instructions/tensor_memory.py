"""`tcgen05`: tensor memory, and the multiplications that work in it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce

from workbench.emulator.machine import operands, tcgen05, tensor_memory
from workbench.emulator.machine.state import TENSOR_COLUMN_BYTES, Engine, Use
from workbench.emulator.machine.tensor_memory import CELL
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import Effect, means
from workbench.emulator.ptx.instructions import floats, integers
from workbench.emulator.ptx.instructions.mbarriers import arrive_at
from workbench.emulator.ptx.instructions.memory import SHARED
from workbench.emulator.ptx.numbers import write_floats
from workbench.emulator.ptx.syntax import Address, Operand
from workbench.errors import Error
from workbench.hardware.tensor_memory import ACCESS_SHAPES, LANE, LANES, MOST_REGISTERS, WARP_LANES
from workbench.layouts.gf2 import all_sums
from workbench.passes.lowering.arithmetic.number import Number
from workbench.passes.lowering.code import Reg

_GROUP = "cta_group::1 sync aligned"
_SHAPES = {shape.name: shape for shape in ACCESS_SHAPES}
_REPEATS = "x(1|2|4|8|16|32|64|128)"
_MOVES = f"sync aligned {' '.join(_SHAPES)} {_REPEATS}"
_KINDS = {f"kind::{kind.name.lower()}": kind for kind in tcgen05.Kind} | {"kind::mxf4nvf4": tcgen05.Kind.MXF4}
#: By how `tcgen05.cp` repeats its rows: the bits of a warp's number that make no difference.
_SKIPS = {"": 0, "warpx2::01_23": 1, "warpx2::02_13": 2, "warpx4": 3}


def _address(x: Execution, operand: Operand) -> Reg:
    x.thread.plan.has_tensor_memory = True
    return x.b.resize(x.address(operand, 32), "i64")


@means("tcgen05.alloc", "b32", f"{_GROUP} {SHARED}", Effect.SIGNAL, results=0)
def allocate(x: Execution, d: Operand, columns: Operand) -> None:
    b, count, address = x.thread, x.read(columns, 32), x.address(d, 32)
    b.plan.has_tensor_memory = True
    with b.first_lane():
        x.target.store_shared(
            b, address, [b.resize(b.ask_number(tensor_memory.allocate, b.site, count), "i32")]
        )


@means("tcgen05.dealloc", "b32", _GROUP, Effect.SIGNAL, results=0)
def free(x: Execution, a: Operand, columns: Operand) -> None:
    address, count = _address(x, Address(a)), x.read(columns, 32)
    with x.thread.first_lane():
        x.thread.ask(tensor_memory.free, x.thread.site, address, count)


@means("tcgen05.relinquish_alloc_permit", "", _GROUP, results=0)
@means("tcgen05.fence::before_thread_sync tcgen05.fence::after_thread_sync", results=0)
def nothing(x: Execution) -> None:
    """No other program waits for this one's columns, and each instruction here is issued in order."""


@means("tcgen05.wait::ld tcgen05.wait::st", "", "sync aligned", Effect.WAIT, results=0)
def wait(x: Execution) -> None:
    x.thread.gather_lanes()


@contextmanager
def _cells(x: Execution, address: Operand, split: Operand, use: Use) -> Iterator[list[list[Reg]]]:
    """For each register, a pointer to its cell. One that is packed has two, in neighbouring columns."""
    b, name, spread = x.thread, x.op.which("|".join(_SHAPES)), 1 + x.op.has("pack::16b", "unpack::16b")
    shape, repeats, first = _SHAPES[name], int(x.op.which(_REPEATS)[1:]), _address(x, address)

    if repeats << len(shape.registers) > MOST_REGISTERS:
        raise Error(f"moves over {MOST_REGISTERS} registers")

    def offset_of(address: int) -> int:
        return address // LANE * CELL + address % LANE * spread * TENSOR_COLUMN_BYTES

    starts, site = [first], b.locate("tensor")
    if name == "16x32bx2":
        starts.append(b.add(first, x.constant(split)))
    extent = WARP_LANES // (1 if name == "32x32b" else 2), shape.columns * repeats * spread
    pointers = [b.ask_number(tensor_memory.access, site, start, *extent, use) for start in starts]
    start = b.select(b.compare("ult", b.lane, 16), pointers[0], pointers[-1])
    own = b.advance(b.twinned(b.pointer(start)), b.linear([*map(offset_of, shape.threads)], b.lane))
    digests = {each: b.ask_number(tensor_memory.digest, each, *extent) for each in starts if use == Use.WRITE}
    cells = [repeat * shape.columns + cell for repeat in range(repeats) for cell in all_sums(shape.registers)]
    yield [
        [b.beyond(own, offset_of(cell) + half * TENSOR_COLUMN_BYTES) for half in range(spread)]
        for cell in cells
    ]
    for each, before in digests.items():
        b.ask(tensor_memory.confirm, site, each, *extent, before)


@means("tcgen05.ld", "b32", f"{_MOVES} pack::16b", Effect.SHARED)
def load(x: Execution, d: Operand, address: Operand, split: Operand = None) -> None:
    with _cells(x, address, split, Use.READ) as cells:
        for register, own in zip(x.members(d, len(cells)), cells, strict=True):
            x.write(register, x.b.words([x.b.load(cell, f"i{32 // len(own)}", CELL) for cell in own])[0])


@means("tcgen05.ld.red", "f32|[su]32", f"{_MOVES} min max abs NaN", Effect.SHARED, results=2)
def load_and_reduce(
    x: Execution, d: Operand, extreme: Operand, address: Operand, split: Operand = None
) -> None:
    load(x, d, address, split)
    op, name = x.op, x.op.which("min|max")
    numbers = [x.integer(each) for each in getattr(d, "members", [d])]
    if op.type != "f32":
        x.write(extreme, reduce(partial(integers.extreme, name, op.is_signed), numbers))
        return
    reals = [abs(each) if op.has("abs") else each for each in map(Number.as_float, numbers)]
    write_floats(x, extreme, [reduce(partial(floats.extreme, name, op.has("NaN")), reals)], "f32")


@means("tcgen05.st", "b32", f"{_MOVES} unpack::16b", Effect.SHARED, results=0)
def store(x: Execution, address: Operand, a: Operand, b: Operand = None) -> None:
    split, given = (None, a) if b is None else (a, b)
    words = [x.read(each, 32) for each in getattr(given, "members", [given])]
    with _cells(x, address, split, Use.WRITE) as cells:
        x.members(given, len(cells))
        for word, own in zip(words, cells, strict=True):
            for cell, part in zip(own, x.b.words([word], f"i{32 // len(own)}"), strict=True):
                x.b.store(cell, x.b.resize(part, "i32"), CELL)


@means(
    "tcgen05.cp", "", f"cta_group::1 128x256b (128|64|32)x128b {' '.join(_SKIPS)}", Effect.SIGNAL, results=0
)
def copy(x: Execution, d: Operand, descriptor: Operand) -> None:
    b, skips = x.thread, _SKIPS[x.op.which("warpx.*", "")]
    rows, bits = map(int, x.op.which(r"\d+x\d+b")[:-1].split("x"))
    if rows << skips.bit_count() != LANES:
        raise Error(f"must repeat its {rows} rows so as to fill all {LANES} lanes")
    b.workspace(operands.WORKSPACE_BYTES)
    places = b.locate("dst"), _address(x, d), b.locate("src"), x.read(descriptor, 64)
    b.ask(tensor_memory.copy_in, *places, rows, bits // 8, skips)


@means(
    "tcgen05.mma",
    "",
    rf"cta_group::1 {' '.join(_KINDS)} block_scale scale_vec::[124]X block(16|32) collector::a::\w+",
    Effect.SIGNAL,
    results=0,
)
def multiply(x: Execution, d: Operand, a: Operand, b: Operand, descriptor: Operand, *rest: Operand) -> None:
    """The scales come next, if it has any, and last whether it keeps what the accumulator holds."""
    thread, kind, is_in_memory = x.thread, _KINDS[x.op.which("kind::.*")], isinstance(a, Address)
    is_scaled, depth = kind >= tcgen05.Kind.MXF8F6F4, 64 if kind == tcgen05.Kind.MXF4 else 32
    if len(rest) != 1 + 2 * is_scaled:
        raise Error(
            f"takes {5 + 2 * is_scaled} operands: the CPU cannot mask its lanes or scale its accumulator"
        )
    thread.check_descriptors_reach()
    size = x.op.which(r"scale_vec::.*|block\d+", "block32")
    blocks = is_scaled * (int(size[-2]) if size.endswith("X") else depth // int(size[-2:]))
    places = {"d": _address(x, d), "a": _address(x, a) if is_in_memory else x.read(a, 64), "b": x.read(b, 64)}
    places |= {name: _address(x, each) for name, each in zip(("a_scale", "b_scale"), rest[:-1], strict=False)}
    fields: list[Reg | int] = [
        kind,
        x.b.resize(x.read(descriptor, 32), "i64"),
        x.read(rest[-1], 1),
        int(is_in_memory),
        blocks,
    ]
    fields += [field for name, place in places.items() for field in (place, thread.locate(name))]
    thread.ask(tcgen05.multiply, thread.in_workspace([*map(thread.word, fields)], operands.WORKSPACE_BYTES))


@means("tcgen05.commit", "b64", f"cta_group::1 mbarrier::arrive::one {SHARED}", Effect.SIGNAL, results=0)
def commit(x: Execution, address: Operand) -> None:
    arrive_at(x, address, 1, 0, Engine.TENSOR_CORE)
