"""Bulk copies, and the tensor maps that a kernel makes."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.emulator.machine import tensor_maps, tma
from workbench.emulator.machine.reductions import Operation
from workbench.emulator.machine.state import Thread, Wait
from workbench.emulator.native import WORD
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import Effect, means
from workbench.emulator.ptx.instructions.mbarriers import mbarrier_at
from workbench.emulator.ptx.instructions.memory import SCOPES, SHARED
from workbench.emulator.ptx.syntax import Operand
from workbench.errors import Error
from workbench.hardware.tensor_maps import ELEMENTS
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.target import Hints
from workbench.signature import TENSOR_MAP_BYTES

_BULK = f"global {SHARED} mbarrier::complete_tx::bytes bulk_group L2::cache_hint cta_group::1"
_TENSOR = f"{_BULK} [1-5]d tile(::gather4|::scatter4)?"
_OPERATIONS = "|".join(each.name.lower() for each in Operation)
_BY_DIMENSION = {
    "box_dim": tensor_maps.BOX,
    "global_dim": tensor_maps.SIZES,
    "element_stride": tensor_maps.STEPS,
}
_SETTINGS = {
    "rank": tensor_maps.RANK,
    "interleave_layout": tensor_maps.INTERLEAVE,
    "swizzle_mode": tensor_maps.SWIZZLE,
    "fill_mode": tensor_maps.FILL,
}
_FIELDS = "|".join([*_BY_DIMENSION, *_SETTINGS, "global_address", "global_stride", "elemtype"])


def _transfer(x: Execution, shared: Operand, mbarrier: Operand, box: Sequence[Reg | int] = (0, 0, 0)) -> Reg:
    """`box` has the map, its rank, whether rows are listed, and then the coordinates."""
    b, is_store = x.thread, x.op.has("bulk_group")
    way = (
        tma.Way.REDUCE + Operation[x.op.which(_OPERATIONS).upper()]
        if "reduce" in x.op.name
        else int(is_store)
    )
    places = x.address(shared, 32), 0 if is_store else mbarrier_at(x, mbarrier)
    b.workspace(tma.WORKSPACE_BYTES)
    return b.in_workspace([*map(b.word, (way, b.locate("box"), *box[:3], *places, *box[3:]))])


@means("cp.async.bulk.tensor", "", _TENSOR, Effect.SIGNAL, results=0)
@means("cp.reduce.async.bulk.tensor", "", f"{_TENSOR} {_OPERATIONS}", Effect.SIGNAL, results=0)
def copy_box(x: Execution, d: Operand, a: Operand, mbarrier: Operand = None, policy: Operand = None) -> None:
    tensor, shared = (d, a) if x.op.has("bulk_group") else (a, d)
    map_, rank, lists_rows = (
        x.address(tensor),
        int(x.op.which(r"\dd")[0]),
        x.op.has("tile::gather4", "tile::scatter4"),
    )
    if len(tensor.rest) != 1 or (lists_rows and rank != 2):
        raise Error("needs a tensor map and its coordinates, as in [map, {x, y}]")
    coordinates = [
        x.read(each, 32) for each in x.members(tensor.rest[0], 1 + tma.LISTED_ROWS if lists_rows else rank)
    ]
    x.thread.ask(tma.copy_box, _transfer(x, shared, mbarrier, [map_, rank, int(lists_rows), *coordinates]))


@means("cp.async.bulk", "", _BULK, Effect.SIGNAL, results=0)
def copy_bytes(
    x: Execution, d: Operand, a: Operand, size: Operand, mbarrier: Operand = None, policy: Operand = None
) -> None:
    if not x.op.has("global"):
        raise Error("copies between the CTAs of a cluster, which the CPU cannot run")
    is_store = x.op.has("bulk_group")
    address, length = x.address(d if is_store else a), x.read(size, 32)
    x.accesses.append((x.thread.locate("box"), address, Effect.STORE if is_store else Effect.LOAD))
    x.thread.ask(tma.copy_bytes, _transfer(x, a if is_store else d, mbarrier), address, length)


@means("cp.async.bulk.commit_group", "", "", Effect.PRIVATE, results=0)
def commit(x: Execution) -> None:
    x.thread.set(Thread, "store_groups", x.b.add(x.thread.get(Thread, "store_groups"), 1))


@means("cp.async.bulk.wait_group", "", "read", Effect.SIGNAL, results=0)
def wait(x: Execution, pending: Operand) -> None:
    x.thread.ask(tma.wait_for_stores, x.constant(pending))


@means("tensormap.replace", "b1024 b(32|64)", f"tile {SHARED} {_FIELDS}", Effect.SHARED, results=0)
def replace_field(x: Execution, address: Operand, a: Operand, b: Operand = None) -> None:
    field, dimensions = x.op.which(_FIELDS), range(tensor_maps.MOST_DIMS)
    if field == "global_address":
        values = {0: x.read(a, 64)}
    elif field == "global_stride":
        values = {WORD * (1 + x.constant(a, dimensions[:-1])): x.read(b, 64)}
    elif field == "elemtype":
        fields = tensor_maps.element_fields(x.constant(a, range(len(ELEMENTS))))
        values = {4 * at: x.b.i32(number) for at, number in fields.items()}
    elif field in _SETTINGS:
        values = {4 * _SETTINGS[field]: x.read(a, 32)}
    else:
        values = {4 * (_BY_DIMENSION[field] + x.constant(a, dimensions)): x.read(b, 32)}
    for offset, value in values.items():
        x.target.store_shared(x.b, x.b.add(x.address(address, 32), offset), [value])


@means(
    "tensormap.cp_fenceproxy",
    "",
    f"global {SHARED} tensormap::generic release {SCOPES} sync aligned",
    Effect.STORE | Effect.WAIT,
    results=0,
)
def publish_map(x: Execution, d: Operand, a: Operand, size: Operand) -> None:
    """The lanes meet, and each copies a word."""
    b, offset, start = x.thread, x.b.mul(x.thread.lane, 4), x.address(d)
    x.constant(size, [TENSOR_MAP_BYTES])
    x.accesses.append((b.site, start, Effect.NONE))
    b.wait(Wait.WARP_BARRIER)
    word = x.target.load_shared(b, b.add(x.address(a, 32), offset), "i32", 1)
    x.target.store_global(b, b.add(start, b.resize(offset, "i64")), word, None, Hints())
    b.wait(Wait.WARP_BARRIER)
