"""Which loads of a loop are worth issuing iterations ahead of their use, and how far ahead."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.ir.ops import ops_where
from workbench.ir.types import MemDescType, TensorType, bit_width
from workbench.layouts import Distributed, DotOperand, LinearLayout, NvidiaMma, SwizzledShared, linear_layout
from workbench.passes.axis_info import AxisInfos
from workbench.passes.plans.async_copies import ASYNC_COPY_BITS, plan_between
from workbench.walks import reachable

LOADS = ops_where(lambda row: row.load and row.reads_global and row.dialect == "tt")
DOTS = ops_where(lambda row: row.dot)
#: MMAv5 keeps its accumulator in tensor memory.
MMAS = ops_where(lambda row: row.dot and row.writes)
_TOO_NARROW = f"an async copy needs {ASYNC_COPY_BITS} bits at once, and this load"


class LoadVerdict(NamedTuple):
    """`level` counts the loads between this one and the dot. With latency 0 it is not pipelined."""

    latency: int
    level: int | None
    why: str


def judge_loads(loop: Op, stages: int, infos: AxisInfos) -> dict[Op, LoadVerdict]:
    """A verdict on each load that stands directly in the loop's body."""
    body = loop.body.ops
    search = _LevelSearch(body, infos)
    if search.loads:
        search.run(every_load="tt.num_stages" in loop.attrs)
    for load, level in search.levels.items():
        if level >= stages - 1:
            search.refused.setdefault(
                load, f"it is {level} loads from its use, which takes over {stages} stages"
            )
    levels = {load: level for load, level in search.levels.items() if load not in search.refused}
    deep = max(levels.values(), default=0) + 1
    latency = (stages - 1) // deep
    shared = f"shared among the {deep} loads of the longest chain" if deep > 1 else "all given to the loads"
    unused = "it feeds no dot of this iteration (tt.num_stages on the loop admits other loads)"
    return {
        load: LoadVerdict(latency, levels[load], f"the {stages - 1} stages before the last are {shared}")
        if load in levels
        else LoadVerdict(0, search.levels.get(load), search.refused.get(load, unused))
        for load in search.loads
    }


class _LevelSearch:
    """Walks back from each dot, counting the loads that it passes."""

    def __init__(self, body: list[Op], infos: AxisInfos) -> None:
        self.body = body[:-1]
        self.infos = infos
        self.loads = [op for op in body if op.name in LOADS]
        self.levels: dict[Op, int] = {}
        self.refused: dict[Op, str] = {}
        self.seen: set[Op] = set()

    def run(self, every_load: bool) -> None:
        inputs = {op: list(_inputs(op)) for op in self.body}
        loaded = set(self.loads)
        for op in self.body:
            if not loaded.isdisjoint(inputs[op]):
                loaded.add(op)
        # Where no load feeds another, every level is 0, and no dot need repeat another's walk.
        indirect = any(not loaded.isdisjoint(inputs[load]) for load in self.loads)
        for op in self.body:
            if op.name in DOTS or op.name == "ttng.tmem_store":
                if indirect:
                    self.seen.clear()
                self._walk(op, inputs)
        if every_load:
            for op in self.body:
                if op.name not in LOADS:
                    self._walk(op, inputs)

    def _walk(self, root: Op, inputs: dict[Op, list[Op]]) -> None:
        pending = [(root, 0)]
        while pending:
            op, level = pending.pop()
            if op in self.seen or op in self.refused:
                continue
            self.seen.add(op)
            if op.name in LOADS:
                if obstacle := op not in self.levels and _obstacle(op, self.infos):
                    self.refused[op] = obstacle
                    continue
                if (first := self.levels.setdefault(op, level)) != level:
                    self.refused[op] = f"it is {first} loads from one use and {level} from another"
                    continue
                level += 1
            pending += [(source, level) for source in reversed(inputs[op])]


def _inputs(op: Op) -> Iterator[Op]:
    """The ops of the same block whose results it or its regions use. A dot's addend is left out."""
    used = [value for inner in op.walk()[1:] for value in inner.operands] if op.regions else []
    for value in (*used, *op.operands):
        source = value.defining_op
        if source and source.block is op.block and not (op.name in DOTS and value is op.operands[2]):
            yield source


def _obstacle(load: Op, infos: AxisInfos) -> str:
    """Why the load cannot become an async copy to shared memory; empty if it can."""
    if load.name != "tt.load":
        return ""
    pointer, loaded = load.operands[0], load.result.type
    if not isinstance(loaded, TensorType):
        narrow = bit_width(loaded) < ASYNC_COPY_BITS
        return f"{_TOO_NARROW} is one {loaded}" if narrow else ""
    if not isinstance(pointer.type, TensorType):
        return "it loads through a block pointer"
    if not isinstance(loaded.encoding, Distributed):
        return "its tensor has no layout yet"
    layout, bits = linear_layout(loaded.encoding, loaded.shape), bit_width(loaded)
    dim, mask = layout.order[0], load.optional_operand("mask")
    in_a_row = layout.run_length(dim)
    # What the addresses allow comes first: a poor layout is usually the result of that.
    for width, limit in (
        infos.vector_width(pointer, max(layout.order, key=infos[pointer].contiguity.__getitem__), mask),
        infos.vector_width(pointer, dim, mask),
        (in_a_row, f"its layout gives a thread only {in_a_row} in a row"),
    ):
        if width * bits < ASYNC_COPY_BITS:
            return f"{_TOO_NARROW} has {width * bits}, as {limit}"

    buffers = [user.result.type for user in load.result.users if user.name == "ttg.local_alloc"]
    shared = [buffer for buffer in buffers if isinstance(buffer, MemDescType)]
    if len({buffer.encoding for buffer in shared}) > 1 or len(_swizzles_wanted(load.result)) > 1:
        return "its users want it in different shared memory encodings"
    if shared and (width := plan_between(loaded, shared[0]).vector) * bits < ASYNC_COPY_BITS:
        return f"{_TOO_NARROW} has {width * bits}, as no more of a thread's are adjacent in shared memory"
    return ""


def _swizzles_wanted(loaded: Value) -> set[Hashable]:
    """The swizzles that its last users want, as far back as they all lead to dot operands."""
    wanted: set[Hashable] = set()
    for user in reversed(loaded.users):
        encoding = _encoding_made(user)
        if isinstance(encoding, SwizzledShared) and _only_feeds_dots(user.result):
            wanted.add((encoding.vec, encoding.per_phase, encoding.max_phase, encoding.order))
        elif isinstance(encoding, DotOperand) and user.name == "ttg.convert_layout":
            assert isinstance(loaded.type, TensorType)
            wanted.add(_swizzle_for(encoding, loaded.type))
        else:
            break
    return wanted


def _only_feeds_dots(buffer: Value) -> bool:
    def views_of(view: Value) -> list[Value]:
        return [user.result for user in view.users if isinstance(_encoding_made(user), SwizzledShared)]

    def is_view_or_operand(user: Op) -> bool:
        made = _encoding_made(user)
        return isinstance(made, SwizzledShared) or (
            isinstance(made, DotOperand) and user.name == "ttg.local_load"
        )

    return all(
        view.users and all(map(is_view_or_operand, view.users)) for view in reachable([buffer], views_of)
    )


def _encoding_made(op: Op) -> object:
    return getattr(op.result.type, "encoding", None) if len(op.results) == 1 else None


def _swizzle_for(operand: DotOperand, loaded: TensorType) -> Hashable:
    """The vector, rows a phase and phases with which `ldmatrix` reads this operand free of bank conflicts."""
    assert loaded.encoding is not None
    order, bits = _memory_order(linear_layout(loaded.encoding, loaded.shape)), bit_width(loaded)
    if not operand.k_width:
        return 1, 1, 1, order
    k_is_innermost = order[0] == loaded.rank - 1 - operand.op_idx
    if not isinstance(operand.parent, NvidiaMma):
        return operand.k_width, k_is_innermost, order
    vector, rows = (4 * operand.k_width, 8) if k_is_innermost else (8, 4 * operand.k_width)
    all_banks = 1024 // bits
    per_phase = max(1, all_banks // loaded.shape[order[0]])
    return vector, per_phase, max(1, min(rows, all_banks // vector) // per_phase), order


def _memory_order(layout: LinearLayout) -> tuple[int, ...]:
    """The order of the registers, or of the lanes if a thread has just one element along their first."""
    by_lanes = layout.sublayout(["lane"]).order
    return by_lanes if layout.count_along("register", by_lanes[0]) == 1 else layout.order
