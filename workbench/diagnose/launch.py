"""A launch that was intercepted, with all that it takes to run it again."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

from workbench.diagnose import launch_file
from workbench.diagnose.checks import for_the_emulator
from workbench.diagnose.compilation import Compilation
from workbench.diagnose.memory import Arguments, Memory
from workbench.dumps.history import History
from workbench.errors import Error, Note, Place

if TYPE_CHECKING:
    import pandas

    from workbench.diagnose.bisection import Bisection
    from workbench.diagnose.profiling.profile import Profile
    from workbench.diagnose.profiling.request import Request

_COLUMNS = ("kernel", "grid", "constants", "warps", "shared bytes", "launches", "outcome")


@dataclass(eq=False, repr=False)
class Launch:
    compilation: Compilation
    grid: tuple[int, int, int]
    #: The text of each value that was compiled in, by name.
    constants: Mapping[str, str]
    #: None if there was no room for it.
    memory: Memory | None
    #: The kinds of check that were switched off.
    skip: Sequence[str] = ()
    #: The line of the program that launched it.
    place: Place | None = None
    #: How the program asked for it, if there was room for its arguments.
    request: Request | None = None
    error: Error | None = field(default=None, init=False)
    #: How many launches it stands for: itself, and the later ones of its kernel that found no fault.
    count: int = field(default=1, init=False)

    @property
    def name(self) -> str:
        return self.compilation.name

    @property
    def kernel(self) -> Any:
        """The compiled kernel on the CPU, as `wb.emulate` gives it."""
        return self.compilation.kernel

    @property
    def history(self) -> History:
        """Triton's passes on this kernel. It is compiled again for them, when they are first asked for."""
        return self.compilation.history

    @property
    def arguments(self) -> Arguments:
        """New copies of the arguments as they were before the launch, without those that were compiled in."""
        return self.kept.arguments()

    def run(self) -> Arguments:
        """Run it again on copies of its arguments, and give those as it leaves them."""
        arguments = self.arguments
        try:
            self.compilation.run(self.grid, arguments, arguments.reachable, self.skip)
        except Error as error:
            raise self.blamed_for(error) from None
        return arguments

    def bisect(self, timeout: float | None = None) -> Bisection:
        """Name the pass after which the kernel stays wrong on these arguments. See `History.bisect`."""
        arguments, skip = self.arguments, for_the_emulator(self.skip)
        return self.history.bisect(
            self.grid, *arguments, reachable=arguments.reachable, skip=skip, timeout=timeout
        )

    def profile(self, sample: bool | int = True) -> Profile:
        """Count what it costs, on copies of its arguments. `sample=False` runs all of a large grid."""
        arguments, kernel = self.arguments, self.compilation.kernel
        code = kernel.code._replace(passes=lambda: self.history, names=arguments.names)
        try:
            return kernel.profile(code, self.grid, arguments, reachable=arguments.reachable, sample=sample)
        except Error as error:
            raise self.blamed_for(error) from None

    def sweep(self, configs: Sequence[Any] | None = None) -> pandas.DataFrame:
        """What each config takes and wastes. Give `triton.Config`s or dicts; by default, the autotuner's."""
        from workbench.diagnose.profiling.sweep import sweep

        memory = self.kept
        if not self.request:
            cause = (
                f"{self.name} cannot be compiled with other configs: it was not launched here as kernel[grid]"
            )
            raise Error(cause, self.place)
        return sweep(self.request, memory, configs, self.kernel.target, self.name, self.place)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `wb.load_launch` opens, with or without Triton."""
        saved = self.compilation, self.grid, self.constants, self.kept, self.skip, self.place
        launch_file.write(path, launch_file.Saved(*saved))

    def blamed_for(self, error: Error) -> Error:
        """The emulator places a fault in the code that it ran. Here the Python line comes first."""
        if error.notes and error.notes[0].text == "in the kernel's source":
            error.place, error.notes[0] = error.notes[0].place, Note("in Triton's output", error.place)
        error.cause = re.sub(r"(?<=the argument )arg\d+", lambda found: self._name_of(found[0]), error.cause)
        if error.check:
            error.notes.append(Note(f"if that is meant, skip the check '{error.check}' for {self.name}"))
        error.notes.append(Note(f"{self.name} was launched here, on the grid {self.grid}", self.place))
        error.launch = self
        return error

    def _name_of(self, parameter: str) -> str:
        """Triton 3.4 leaves the names of arguments out of its IR."""
        passed = [each.name for each in self.kernel.signature.parameters if each.kind != "derived"]
        return dict(zip(passed, self.kept.names, strict=False)).get(parameter, parameter)

    @property
    def kept(self) -> Memory:
        if self.memory is None:
            advice = "give wb.intercept a larger keep=, in bytes"
            raise Error(f"there was no room to keep the arguments of {self.name}: {advice}", self.place)
        return self.memory

    def __repr__(self) -> str:
        return f"<Launch of {self.name} on {self.grid}{', failed' * bool(self.error)}>"


def load_launch(path: str | os.PathLike[str]) -> Launch:
    """A launch that `launch.save` wrote. `launch.run()` runs it."""
    return Launch(*launch_file.read(path))


class Launches(list[Launch]):
    """The first launch of each compiled kernel, and any that failed."""

    def table(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(map(_row, self), columns=_COLUMNS)

    def _cells(self) -> list[list[str]]:
        return [["", *_COLUMNS], *([str(number), *map(str, _row(each))] for number, each in enumerate(self))]

    def __repr__(self) -> str:
        if not self:
            return "<no launches>"
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        rows = (
            "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in row)
            for number, row in enumerate(self._cells())
            for tag in ["td" if number else "th"]
        )
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _row(launch: Launch) -> tuple[Any, ...]:
    metadata = launch.compilation.metadata
    constants = ", ".join(f"{name}={value}" for name, value in launch.constants.items())
    return (
        launch.name,
        launch.grid,
        _shortened(constants, 60),
        metadata.get("num_warps"),
        metadata.get("shared"),
        launch.count,
        _shortened(launch.error.cause, 80) if launch.error else "ok",
    )


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
