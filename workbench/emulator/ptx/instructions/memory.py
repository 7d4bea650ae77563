"""Loads, stores and `cp.async`. A generic address has a tag in its top byte if it is shared or local."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

from workbench.emulator.core import MAPS_TAG
from workbench.emulator.machine import chip_memory, global_memory
from workbench.emulator.machine.state import LOCAL_TAG, SHARED_TAG, TAG_SHIFT
from workbench.emulator.primitives import emulated, flags_of
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import Effect, means
from workbench.emulator.ptx.syntax import Operand, Vector
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.target import Hints, Ordering, bundle, bundle_type, size_of, unbundle

SHARED, SCOPES = "shared(::cta|::cluster)?", "cta cluster gpu sys"
CACHING = r"c[agsv] lu w[bt] L[12]::\w+"
_TYPES, _VECTORS = "[bsu](8|16|32|64)|b128|f(16|32|64)", "v[248]"
_PLAIN, _WIDEST = f"{_VECTORS} {CACHING} weak", 16
_WINDOWS = {"shared": SHARED_TAG, "local": LOCAL_TAG}


def space_of(x: Execution) -> str:
    named = x.op.which(f"global|const|local|param(::entry)?|{SHARED}", "generic").partition(":")[0]
    return named if named in _WINDOWS or (named == "generic" and x.has_windows) else "global"


def places(x: Execution, address: Operand, effect: Effect) -> Iterator[tuple[str, Reg, Reg | None]]:
    """Each space that an access may be in, its address there, and the mask under which it is."""
    b, space = x.thread, space_of(x)
    if space in _WINDOWS:
        yield space, x.address(address, 32), x.mask
        return
    generic, elsewhere = x.address(address), []
    for name, tag in _WINDOWS.items() if space == "generic" else ():
        is_there = b.compare("eq", b.lshr(generic, TAG_SHIFT), tag)
        elsewhere.append(b.not_(is_there))
        yield name, b.resize(generic, "i32"), b.all_of(x.mask, is_there)
    x.accesses.append((b.site, generic, effect))
    yield "global", generic, b.all_of(x.mask, *elsewhere)


def ordering_of(x: Execution) -> Ordering:
    scope = x.op.which("cta|cluster|gpu|sys", "gpu").replace("cluster", "cta")
    return Ordering(
        x.op.which("relaxed|acquire|release|acq_rel|sc", "relaxed").replace("sc", "acq_rel"), scope
    )


def elements(x: Execution, operand: Operand) -> Sequence[Operand]:
    return x.members(operand, int(x.op.which(_VECTORS, "v1")[1:]))


def _local(x: Execution, address: Reg, size: int, mask: Reg | None) -> Reg:
    with x.thread.under(mask):
        return x.thread.twinned(x.thread.ask(chip_memory.access_local, address, size, x.thread.site, mask))


def _load(x: Execution, space: str, address: Reg, zeros: Sequence[Reg], mask: Reg | None) -> list[Reg]:
    b, target, type_, size = x.thread, emulated(x.target), zeros[0].type, size_of(zeros)
    if space == "global":
        return target.load_global(b, address, zeros, mask, Hints(volatile=x.op.has("volatile")))
    if space == "shared":
        return target.load_shared(b, address, type_, len(zeros), mask)
    loaded = b.load(_local(x, address, size, mask), bundle_type(type_, len(zeros)), 1)
    return unbundle(b, b.select(mask, loaded, bundle(b, zeros)) if mask else loaded, type_)


def _pieces(x: Execution, values: Sequence[Reg]) -> Iterator[tuple[int, Sequence[Reg]]]:
    """Blackwell moves 32 bytes at once, and the machine 16."""
    count = 8 * _WIDEST // WIDTHS[values[0].type]
    return ((at // count * _WIDEST, values[at : at + count]) for at in range(0, len(values), count))


@means("ld ldu", _TYPES, f"global const nc volatile {_PLAIN}", Effect.LOAD, takes_mask=True)
@means("ld", _TYPES, f"local {_PLAIN}", Effect.PRIVATE, takes_mask=True)
@means("ld", _TYPES, f"{SHARED} volatile relaxed acquire {SCOPES} {_PLAIN}", Effect.SHARED, takes_mask=True)
def load(x: Execution, d: Operand, a: Operand, policy: Operand = None) -> None:
    b, registers = x.b, elements(x, d)
    zeros = [b.const(0, f"i{x.op.width}")] * len(registers)
    found = [
        [
            value
            for at, piece in _pieces(x, zeros)
            for value in _load(x, space, b.add(address, at), piece, mask)
        ]
        for space, address, mask in places(x, a, Effect.LOAD)
    ]
    for register, values in zip(registers, zip(*found, strict=True), strict=True):
        x.write(register, reduce(b.or_, values), x.op.is_signed, masked=0)


@means("st", _TYPES, f"global {_PLAIN}", Effect.STORE, results=0, takes_mask=True)
@means("st", _TYPES, f"local {_PLAIN}", Effect.PRIVATE, results=0, takes_mask=True)
@means(
    "st",
    _TYPES,
    f"{SHARED} volatile relaxed release {SCOPES} {_PLAIN}",
    Effect.SHARED,
    results=0,
    takes_mask=True,
)
def store(x: Execution, d: Operand, a: Operand, policy: Operand = None) -> None:
    b, values = x.b, [x.read(each, x.op.width) for each in elements(x, a)]
    for space, start, mask in places(x, d, Effect.STORE):
        for offset, piece in _pieces(x, values):
            address = b.add(start, offset)
            if space == "global":
                x.target.store_global(b, address, piece, mask, Hints())
            elif space == "shared":
                x.target.store_shared(b, address, piece, mask)
            else:
                b.store(_local(x, address, size_of(piece), mask), bundle(b, piece), 1)


@means("ld st", _TYPES, f"param(::entry|::func)? {_VECTORS}")
def move_parameter(x: Execution, d: Operand, a: Operand) -> None:
    """The parameter has become a list of its bytes."""
    is_load, size = x.op.name == "ld", x.op.width // 8
    for at, register in enumerate(elements(x, d if is_load else a)):
        bytes_ = Vector((a if is_load else d).members[at * size : (at + 1) * size])
        x.write(
            register if is_load else bytes_,
            x.read(bytes_ if is_load else register, x.op.width),
            x.op.is_signed,
        )


@means("cvta cvta.to", "u32|u64", f"global const local param(::entry)? {SHARED}")
def convert_address(x: Execution, d: Operand, a: Operand) -> None:
    space = space_of(x)
    address = x.b.resize(x.read(a, 32 if space in _WINDOWS else x.op.width), "i64")
    if x.op.has("param", "param::entry"):
        # The only parameters that have addresses are tensor maps.
        address = x.b.add(address, x.thread.start_of(MAPS_TAG))
    x.write(d, x.b.add(address, _WINDOWS.get(space, 0) << TAG_SHIFT if x.op.name == "cvta" else 0))


def bytes_to_copy(x: Execution, count: int, rest: Sequence[Operand]) -> Reg:
    b, given = x.b, rest[0] if len(rest) > x.op.has("L2::cache_hint") else count
    is_predicate = getattr(given, "width", 0) == 1
    return b.select(x.read(given, 1), b.i32(0), b.i32(count)) if is_predicate else x.read(given, 32)


@means("cp.async", "", f"{SHARED} global {CACHING}", Effect.LOAD, results=0)
def copy_async(x: Execution, d: Operand, a: Operand, size: Operand, *rest: Operand) -> None:
    """It may read fewer bytes than it writes, and the rest are zeros."""
    b, target, count, address = x.thread, emulated(x.target), x.constant(size, (4, 8, 16)), x.address(a)
    x.accesses.append((b.site, address, Effect.LOAD))
    length = bytes_to_copy(x, count, rest)
    step, zero = (1, b.const(0, "i8")) if length.may & count - 1 else (count, b.i32(0))
    zeros, values = [zero] * max(1, step // 4), []
    for at in range(0, count, step):
        values += target.load_global(
            b, b.add(address, at), zeros, b.all_of(b.compare("ugt", length, at)), Hints()
        )
    target.start_copy(b, x.address(d, 32), values)


@means("cp.async.commit_group", "", "", Effect.PRIVATE, results=0)
def commit_copies(x: Execution) -> None:
    x.target.commit_copies(x.b)


@means("cp.async.wait_group cp.async.wait_all", "", "", Effect.WAIT, results=0)
def wait_for_copies(x: Execution, pending: Operand = 0) -> None:
    if x.op.name.endswith("all"):
        x.target.commit_copies(x.b)
    x.target.wait_for_groups(x.b, x.constant(pending))


@means("fence membar", "", f"sc acq_rel acquire release gl {SCOPES}", Effect.SIGNAL, results=0)
def fence(x: Execution) -> None:
    ordering = ordering_of(x)
    if ordering.scope != "cta":
        semantics = ordering.semantics.replace("relaxed", "acq_rel")
        x.thread.ask(global_memory.fence, flags_of(Ordering(semantics)))


@means("createpolicy", "b64", r"fractional range cvt global L2(::\w+)?")
def create_policy(x: Execution, d: Operand, *settings: Operand) -> None:
    """The CPU has no cache for it to steer."""
    x.write(d, x.b.const(0, "i64"))


@means("prefetch prefetchu applypriority cp.async.bulk.prefetch", "", ".+", results=0)
@means("griddepcontrol", "", "wait launch_dependents", results=0)
@means("setmaxnreg", "u32", "inc dec sync aligned", results=0)
@means("nanosleep", "u32", results=0)
def hint(x: Execution, *operands: Operand) -> None:
    """These change only the time that a kernel takes. Launches here never overlap."""
