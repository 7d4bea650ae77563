"""What each thread held in the last launch. The kernel is lowered with code that records it, and rerun."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.emulator.coroutine import coroutine
from workbench.emulator.launch import Launcher
from workbench.emulator.machine.state import UNTAGGED, Machine, Thread
from workbench.emulator.native import as_array
from workbench.errors import Error
from workbench.ir.graph import Graph, Value
from workbench.ir.types import MemDescType, PointerType, ScalarType, element_of
from workbench.ir.value_layouts import value_named
from workbench.number_types import FLOATS, dtype_named
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.plans.registers import register_type
from workbench.passes.plans.widths import Axes, axes_without_promises
from workbench.targets.cpu.processor import Cpu

if TYPE_CHECKING:
    from workbench.targets.kernel import Kernel

_MOST_RECORDED_BYTES = 1 << 28


class Recorder(Cpu):
    """Records in one program the values (by id) and the rules' working (by name) that are `wanted`."""

    observing = True

    def __init__(
        self, kernel: Kernel, wanted: Callable[[int | str], bool], program: int, visits: int
    ) -> None:
        super().__init__(kernel.module.graph)
        self.fuses = kernel.fuses
        self.wanted, self.program, self.visits = wanted, program, visits
        self.room = _MOST_RECORDED_BYTES
        #: By key and then by thread, the registers at each visit.
        self.seen: dict[int | str, dict[int, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))

    def axes(self, graph: Graph) -> Axes:
        """It cannot be run again with more care, so it takes nothing for granted."""
        super().axes(graph)
        return axes_without_promises(graph)._replace(hints={})

    def observe(self, cx: Lowering, key: int | str, values: Sequence[Reg]) -> None:
        if not self.wanted(key):
            return
        b, dtype = coroutine(cx.b), f"u{max(1, WIDTHS[values[0].type] // 8)}"

        def record(thread: Thread, data: int) -> None:
            visits = self.seen[key][thread.number]
            if len(visits) < self.visits and self.room > 0:
                visits.append(as_array(data, len(values), np.uint64).astype(dtype))
                self.room -= visits[-1].__sizeof__()

        with b.when(b.compare("eq", b.get(Machine, "program"), self.program)):
            b.serve(record, b.in_workspace(list(values)))

    def arrays(self, key: int | str, warp_size: int) -> list[np.ndarray]:
        """For each visit that all the threads concerned made: an array [warp, lane, register]."""
        threads = [visits for _, visits in sorted(self.seen[key].items())]
        if not threads or len(threads) % warp_size:
            return []
        return [np.reshape(held, (-1, warp_size, len(held[0]))) for held in zip(*threads, strict=False)]


def _rerun(kernel: Kernel, wanted: Callable[[int | str], bool], program: Any, visits: int) -> Recorder:
    last = kernel.executable.last if isinstance(kernel.executable, Launcher) else None
    if last is None:
        raise Error(
            "there is no launch to watch: launch it on the CPU first, with keep=True if its arrays are large"
        )
    grid = last.job.grid
    try:
        place = (
            (*program, 0, 0)[:3]
            if isinstance(program, tuple | list)
            else np.unravel_index(program, grid, "F")
        )
        number = int(np.ravel_multi_index(place, grid, order="F"))
    except (TypeError, ValueError):
        raise Error(f"the grid {grid} has no program {program!r}") from None
    recorder = Recorder(kernel, wanted, number, visits)
    last.repeat(recorder.build(kernel.module.graph, kernel.signature))
    return recorder


def watch(kernel: Kernel, wanted: str | int | Value, program: Any, visit: int) -> np.ndarray:
    graph = kernel.module.graph
    value = (
        value_named(graph, wanted, None)
        if isinstance(wanted, str)
        else graph.find(wanted.id if isinstance(wanted, Value) else wanted)
    )
    if not isinstance(value, Value):
        raise Error(f"the kernel's module has no value {wanted!r}")
    element = element_of(value.type)
    if not isinstance(element, ScalarType | PointerType) or isinstance(value.type, MemDescType):
        raise Error(f"{value!r} is a {value.type}, which threads do not hold as numbers", value.place)
    if not isinstance(visit, int) or visit < 0:
        raise Error(f"a visit is counted from 0, and cannot be {visit!r}")
    visits = _rerun(kernel, lambda key: key == value.id, program, visit + 1).arrays(
        value.id, kernel.signature.warp_size
    )
    if visit >= len(visits):
        raise Error(
            f"{value!r} has no visit {visit}: that program computed it {len(visits)} time(s)",
            value.place,
        )
    if isinstance(element, PointerType):
        return visits[visit] & np.uint64(UNTAGGED)
    width = WIDTHS[register_type(element)]
    return visits[visit].view(dtype_named(FLOATS.get(element.text, "bool" if width == 1 else f"int{width}")))


def working(kernel: Kernel, program: Any) -> dict[str, list[np.ndarray]]:
    recorder = _rerun(kernel, lambda key: isinstance(key, str), program, _MOST_RECORDED_BYTES)
    return {str(name): recorder.arrays(name, kernel.signature.warp_size) for name in recorder.seen}
