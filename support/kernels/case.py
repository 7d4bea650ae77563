"""What the table of cases is made of. Nothing here imports Triton."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.catalog import FOLDER as EXAMPLES

SOURCES = Path(__file__).with_name("sources")


@dataclass(frozen=True)
class Launch:
    """Arguments for one run, in the kernel's order, and NumPy's answer for those that the kernel writes."""

    grid: tuple[int, ...]
    arguments: dict[str, Any]
    reference: Callable[[], dict[str, np.ndarray]]
    tolerance: float = 0.0  # both relative and absolute
    canonical: Callable[[np.ndarray], np.ndarray] = np.asarray  # for a result whose order is unspecified

    @property
    def args(self) -> list[Any]:
        return list(self.arguments.values())

    def check(self, results: Mapping[str, np.ndarray] | None = None) -> None:
        """Raise AssertionError unless the outputs (by default the arguments themselves) are right."""
        for name, expected in self.reference().items():
            actual = self.canonical((results or self.arguments)[name])
            np.testing.assert_allclose(
                actual.astype(np.float64),
                expected.astype(np.float64),
                rtol=self.tolerance,
                atol=self.tolerance,
                err_msg=f"argument {name}",
            )


@dataclass(frozen=True)
class Case:
    """A kernel of `sources/` with its types and constants. `:16` after a type promises a multiple of 16."""

    name: str
    source: str  # "file.function", or "examples.function" for one that ships with the package
    signature: dict[str, str]
    maker: Callable[["Case", np.random.Generator, int], Launch]
    size: int  # a small, ragged default: elements, or a matrix's side, or a sequence's length
    constants: dict[str, Any] = field(default_factory=dict)
    num_warps: int = 4
    num_stages: int | None = None  # None leaves it to the target: 3 on NVIDIA, 2 on AMD
    targets: tuple[str, ...] = ()  # empty for all

    @property
    def file(self) -> Path:
        group = self.source.partition(".")[0]
        return EXAMPLES / f"{self.function}.py" if group == "examples" else SOURCES / f"{group}.py"

    @property
    def function(self) -> str:
        return self.source.partition(".")[2]

    def launch(self, size: int | None = None, seed: int = 0) -> Launch:
        return self.maker(self, np.random.default_rng(seed), size or self.size)

    def variant(self, name: str, num_warps: int | None = None, **constants: Any) -> "Case":
        """The same kernel with other constants, under a name of its own."""
        return replace(
            self, name=name, constants=self.constants | constants, num_warps=num_warps or self.num_warps
        )
