"""The examples that ship with the package: real IR, and how `examples/make.py` has Triton produce it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.errors import Error

if TYPE_CHECKING:
    from workbench.ir.module import Module

FOLDER = Path(__file__).with_name("examples")
LAUNCHES = FOLDER / "launches"
RELEASE = "3.5"


class Kernel(NamedTuple):
    """The function of this name in `examples/<name>.py`."""

    name: str
    signature: dict[str, str]
    constants: dict[str, Any]


class Example(NamedTuple):
    """`file` ends in the stage that it holds. With `before`, it is what that pass of Triton's was given."""

    file: str
    title: str
    kernel: Kernel
    target: str
    before: str | None = None

    @property
    def path(self) -> Path:
        return FOLDER / "ir" / self.file

    @property
    def source(self) -> Path:
        return FOLDER / f"{self.kernel.name}.py"


F32, F16, I32, SIZE = "*fp32:16", "*fp16:16", "*i32:16", "i32:16"
ADD = Kernel("add", {"x": F32, "y": F32, "out": F32, "n": SIZE}, {"BLOCK": 1024})
HISTOGRAM = Kernel("histogram", {"x": I32, "counts": I32, "n": "i32"}, {"BINS": 64, "BLOCK": 512})
COLUMN_SUMS = Kernel(
    "column_sums", {"x": F32, "out": F32, "rows": "i32", "columns": SIZE}, {"ROWS": 16, "COLUMNS": 32}
)
SOFTMAX = Kernel("softmax", {"x": F32, "out": F32, "columns": SIZE}, {"BLOCK": 1024})
TRANSPOSE = Kernel("transpose", {"x": F32, "out": F32, "rows": SIZE, "columns": SIZE}, {"BLOCK": 64})
MATMUL = Kernel(
    "matmul", {"a": F16, "b": F16, "c": F16, "n": SIZE, "k": SIZE}, {"BM": 128, "BN": 64, "BK": 32}
)
BRIGHTEN = Kernel(
    "brighten", {"x": F32, "out": F32, "rows": SIZE, "columns": SIZE}, {"ROWS": 16, "COLUMNS": 32}
)
ATTENTION = Kernel(
    "attention",
    {"q": F16, "k": F16, "v": F16, "out": F16, "length": SIZE, "scale": "fp32"},
    {"BM": 64, "BN": 32, "WIDTH": 64, "CAUSAL": False},
)

_ROWS = [
    Example("add.ttgir", "Masked vector add", ADD, "cuda:90"),
    Example("histogram.ttgir", "Looped, masked histogram of 64 bins", HISTOGRAM, "cuda:90"),
    Example(
        "gluon.ttgir",
        "Column sums in Gluon, with layouts still to be resolved",
        COLUMN_SUMS,
        "cuda:90",
        before="gluon-resolve-auto-encodings",
    ),
    Example("add_ttir.ttir", "Vector add before it has layouts", ADD, "cuda:90"),
    Example("histogram_gfx942.ttgir", "The histogram for AMD's 64 lanes", HISTOGRAM, "hip:gfx942"),
    Example("softmax.ttgir", "Softmax of rows", SOFTMAX, "cuda:90"),
    Example("softmax_ttir.ttir", "Softmax before it has layouts", SOFTMAX, "cuda:90"),
    Example("transpose.ttgir", "Transpose, through a layout conversion", TRANSPOSE, "cuda:90"),
    Example("brighten_ttir.ttir", "Doubles a picture in tiles, before it has layouts", BRIGHTEN, "cuda:90"),
    Example("matmul_ttir.ttir", "Matmul before it has layouts", MATMUL, "cuda:80"),
    Example(
        "matmul_tma_ttir.ttir",
        "Matmul by descriptors, before it has layouts",
        MATMUL._replace(name="matmul_tma"),
        "cuda:90",
    ),
    Example("matmul_sm80.ttgir", "Pipelined matmul for Ampere", MATMUL, "cuda:80"),
    Example("matmul_sm90.ttgir", "Pipelined matmul for Hopper", MATMUL, "cuda:90"),
    Example("matmul_sm100.ttgir", "Pipelined matmul for Blackwell", MATMUL, "cuda:100"),
    Example(
        "matmul_sm100_unpipelined.ttgir",
        "Matmul for Blackwell, before latencies are assigned",
        MATMUL,
        "cuda:100",
        before="tritongpu-assign-latencies",
    ),
    Example(
        "matmul_gfx950.ttgir",
        "Matmul for AMD with async copies, before its waits are counted",
        MATMUL,
        "hip:gfx950",
        before="tritonamdgpu-update-async-wait-count",
    ),
    Example("attention.ttgir", "Flash attention for Ampere", ATTENTION, "cuda:80"),
    Example("matmul_dump.log.gz", "Triton's dump of the Ampere matmul, pass by pass", MATMUL, "cuda:80"),
]
CATALOG = {row.file.partition(".")[0]: row for row in _ROWS}


def examples() -> dict[str, str]:
    """The name and title of each module that `example` loads."""
    return {name: row.title for name, row in CATALOG.items() if ".log" not in row.file}


def example_path(name: str) -> Path:
    """An example's file. `example_path("matmul_dump")` is a dump log, for `load_dump`."""
    if not isinstance(name, str) or name not in CATALOG:
        raise Error(f"there is no example {name!r}; choose from {', '.join(CATALOG)}")
    return CATALOG[name].path


def example(name: str) -> Module:
    """One of the modules that `examples` lists, just as Triton printed it."""
    from workbench.ir.module import parse

    path = example_path(name)
    if name not in examples():
        raise Error(f"{name!r} is a dump log: open it with load_dump(example_path({name!r}))")
    module = parse(path.read_text("utf-8"), release=RELEASE, file=path.name)
    module.graph.path = str(path)
    return module
