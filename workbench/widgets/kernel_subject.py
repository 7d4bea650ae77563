"""A compiled kernel: its trace, its LLVM IR and assembly, and what its values held when it last ran."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from workbench.errors import Error
from workbench.ir.graph import Value
from workbench.ir.paths import file_name
from workbench.ir.types import PointerType, TensorType, element_of
from workbench.layouts import linear_layout
from workbench.layouts.gf2 import all_sums
from workbench.layouts.layout import layout
from workbench.widgets.questions import Json, Question, topic
from workbench.widgets.subject import Subject

if TYPE_CHECKING:
    from workbench.targets.kernel import Kernel


class KernelSubject(Subject):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.trace)
        self._kernel = kernel

    def facts(self) -> list[str]:
        return [f"compiled for {self._kernel.target}", *super().facts()[-2:]]

    @cached_property
    def passes(self) -> list[Json]:
        *others, lowering = super().passes
        return [*others, lowering | {"panel": "source"}]

    @property
    def launches(self) -> int:
        return self._kernel.launches

    def overview(self) -> Json:
        return super().overview() | {"compiled": True, "contents": self._kernel.target == "cpu"}

    def questions(self) -> Iterator[Question]:
        yield ["compiled"]
        yield from super().questions()

    @topic
    def compiled(self) -> Json:
        """Each line is [number, text, the op that it came from]. `places` has each op's Python line."""
        assembly = {"cuda": "PTX", "hip": "AMDGCN"}.get(self._kernel.target.partition(":")[0], "Assembly")
        sources = {op.id: op.source for op in self._kernel.module.graph.ops()}
        places = {op: (file_name(source.file), source.line) for op, source in sources.items() if source}
        return [
            {
                "title": title,
                "language": language,
                "places": places,
                "lines": [[at, text, op] for at, (text, op) in enumerate(self._kernel.lines(language), 1)],
            }
            for title, language in (("LLVM IR", "llvm"), (assembly, "asm"))
        ]

    @topic
    def contents(self, value: int, type_: str, program: int, visit: int) -> Json:
        """The number in each owner of a value's layout, as text; or a note that says why there are none."""
        watched = self._kernel.module.graph.find(value)
        if not isinstance(watched, Value) or watched.type.text != type_:
            return {"note": "The kernel that ran has no value of this name and layout: go to the last pass."}
        try:
            held = self._kernel.watch(value, program, visit)
        except Error as error:
            return {"note": f"{error.cause[0].upper()}{error.cause[1:]}."}
        if isinstance(watched.type, TensorType):
            held = held[:, :, _registers_shown(watched.type)]
        is_pointer = isinstance(element_of(watched.type), PointerType)
        if is_pointer or held.dtype.kind in "biu":
            return {
                "numbers": [format(number, "#x" if is_pointer else "d") for number in held.ravel().tolist()]
            }
        # NumPy writes as many digits as tell a number from its neighbours in its own type.
        return {"numbers": [str(number).removesuffix(".0") for number in held.flat]}


def _registers_shown(type_: TensorType) -> list[int]:
    """Lowering may keep registers that only hold copies, where the picture has dropped them."""
    assert type_.encoding
    kept, shown = (
        linear_layout(type_.encoding, type_.shape).masks["register"],
        layout(type_).linear.masks["register"],
    )
    return all_sums(1 << bit for bit, mask in enumerate(kept) if mask or kept == shown)
