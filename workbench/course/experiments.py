"""Small tools for experiments on the examples: read them, change them, and see whether they still work."""

from __future__ import annotations

import re
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench.brackets import split_outside_brackets
from workbench.catalog import CATALOG, LAUNCHES, example_path
from workbench.catalog import example as load_example
from workbench.errors import Error
from workbench.ir.module import Module, parse
from workbench.targets.kernel import compile as compile_kernel

if TYPE_CHECKING:
    import pandas

    from workbench.diagnose.launch import Launches


def show_source(example: str) -> None:
    """Show the Python of an example's kernel, with the line numbers that its IR refers to."""
    from IPython.display import Code, display

    example_path(example)  # refuses an unknown name
    lines = CATALOG[example].source.read_text("utf-8").splitlines()
    first = next(at for at, line in enumerate(lines) if line.startswith("@"))
    numbered = [f"{number:2}  {line}" for number, line in enumerate(lines[first:], first + 1)]
    display(Code("\n".join(numbered), language="python"))


def show_lines(module: Module, *words: str, types: bool = False) -> None:
    """Print the lines of the IR that hold any of these words. Their types are cut off unless asked for."""
    for line in module.text(locations=False).splitlines():
        if any(word in line for word in words):
            print(line if types else split_outside_brackets(line, " : | -> ")[0])


def show_table(table: pandas.DataFrame, *columns: str) -> None:
    """Show these columns of a table, with none of their text cut short."""
    from IPython.display import display

    chosen, left = table[list(columns)], [{"selector": "th, td", "props": "text-align: left"}]
    html = chosen.style.hide().format(escape="html").set_table_styles(left).to_html()
    display({"text/html": html, "text/plain": chosen.to_string(index=False)}, raw=True)


def edit(module: Module, old: str, new: str) -> Module:
    """A new module, whose text has `new` wherever this one's has `old`."""
    text = str(module)
    if old not in text:
        raise Error(f"there is nothing to edit: the IR does not contain {old!r}")
    return _with_text(module, text.replace(old, new))


def with_tile(name: str, **sizes: int) -> Module:
    """An example in TTIR, with other values for the `constexpr` sizes of its tile. It needs no Triton."""
    module, constants = load_example(name), CATALOG[name].kernel.constants
    if not name.endswith("_ttir"):
        raise Error(f"the layouts of {name} are for its own tile: choose an example whose name ends in _ttir")
    for constant, size in sizes.items():
        if constant not in constants:
            raise Error(f"{name} has no size {constant}; it has {', '.join(constants)}")
        if not isinstance(size, Integral) or size < 1 or size & size - 1:
            raise Error(f"{constant} must be an int and a power of two, not {size!r}")
    # In these kernels the sizes all differ, and no other number equals one of them.
    named = {str(size): constant for constant, size in constants.items()}
    old, new = "|".join(named), constants | sizes
    text = re.sub(rf"%c({old})_i32\b", lambda found: f"%{named[found[1]]}", str(module))
    places = rf"(?:(?<=[<x])|(?<=end = )|(?<=constant ))(?:{old})(?=[x> ])"
    return _with_text(module, re.sub(places, lambda found: str(new[named[found[0]]]), text))


def _with_text(module: Module, text: str) -> Module:
    edited = parse(text, release=module.release, file=module.graph.file)
    edited.graph.path = module.graph.path  # so that its views find the same source
    return edited


def saved_launches(program: str) -> Launches:
    """What `wb.intercept` kept of a program in the notebooks, for a reader who has no Triton."""
    from workbench.diagnose.launch import Launches, load_launch

    files = sorted(LAUNCHES.glob("*.launch"))
    if not (own := [file for file in files if file.name.partition(".")[0] == program]):
        known = ", ".join(dict.fromkeys(file.name.partition(".")[0] for file in files))
        raise Error(f"no launch of {program!r} is saved; choose from {known}")
    return Launches(map(load_launch, own))


class Trial(NamedTuple):
    """A launch, the argument that it writes, and what NumPy puts there."""

    grid: tuple[int, ...]
    arguments: tuple[Any, ...]
    output: np.ndarray
    expected: np.ndarray


class Outcome(NamedTuple):
    """How a trial went. `error` is set if the compiler or the CPU stopped it."""

    got: np.ndarray
    expected: np.ndarray
    error: Error | None = None

    def __bool__(self) -> bool:
        return self.error is None and np.array_equal(self.got, self.expected)

    def __repr__(self) -> str:
        if self.error:
            return f"Stopped: {self.error}"
        wrong = np.argwhere(self.got != self.expected)
        if not len(wrong):
            return f"All {self.got.size:,} results equal NumPy's."
        first = tuple(wrong[0].tolist())
        return (
            f"Wrong: {len(wrong):,} of {self.got.size:,} results differ from NumPy's. "
            f"The first, at {list(first)}, is {self.got[first]} and should be {self.expected[first]}."
        )


def try_on_cpu(module: Module, races: bool = True, **options: Any) -> Outcome:
    """Run an example's kernel, edited or not, on made-up data, and compare the result with NumPy's.

    `options` go to `wb.compile`. The data are small whole numbers, so the comparison is exact.
    """
    name = module.graph.functions[0].attr("sym_name")
    if name not in _TRIALS:
        raise Error(f"try_on_cpu has data for {', '.join(_TRIALS)}, but not for {name}: use wb.compile")
    trial = _TRIALS[name](np.random.default_rng(0))
    try:
        compile_kernel(module, "cpu", **options)[trial.grid](*trial.arguments, races=races)
    except Error as error:
        return Outcome(trial.output, trial.expected, error)
    return Outcome(trial.output, trial.expected)


def _add(random: np.random.Generator) -> Trial:
    x, y = random.integers(1, 100, (2, 2000)).astype(np.float32)
    out = np.zeros_like(x)
    return Trial((2,), (x, y, out, x.size), out, x + y)


def _histogram(random: np.random.Generator) -> Trial:
    x, counts = random.integers(0, 64, 2000, np.int32), np.zeros(64, np.int32)
    return Trial((1,), (x, counts, x.size), counts, np.bincount(x, minlength=64))


def _column_sums(random: np.random.Generator) -> Trial:
    x, out = random.integers(0, 100, (40, 64)).astype(np.float32), np.zeros(64, np.float32)
    return Trial((2,), (x, out, *x.shape), out, x.sum(axis=0))


def _transpose(random: np.random.Generator) -> Trial:
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    out = np.zeros_like(x)
    return Trial((1, 1), (x, out, *x.shape), out, x.T)


def _matmul(random: np.random.Generator) -> Trial:
    a, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in ((128, 256), (256, 64)))
    c = np.zeros((128, 64), np.float16)
    return Trial((1, 1), (a, b, c, 64, 256), c, a.astype(np.float32) @ b.astype(np.float32))


_TRIALS: dict[str, Callable[[np.random.Generator], Trial]] = {
    "add": _add,
    "histogram": _histogram,
    "column_sums": _column_sums,
    "transpose": _transpose,
    "matmul": _matmul,
}
