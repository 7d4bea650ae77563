"""A module of IR. It never changes: running passes gives a trace, which holds new modules."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from workbench.arguments import as_path, expect
from workbench.display import Shown
from workbench.errors import Error, Place
from workbench.ir.checks import check_graph
from workbench.ir.graph import Graph, Value
from workbench.ir.syntax import Printer, Syntax, print_graph, read, source, upstream
from workbench.reading import read_file

if TYPE_CHECKING:
    from workbench.diagnose.profiling.findings import Findings
    from workbench.layouts.layout import Layout
    from workbench.passes.registry import PassLike
    from workbench.passes.trace import Trace
    from workbench.widgets.graphs.dot import Drawing


class Module(Shown):
    """IR as our own `graph`, on which passes work. `mlir` is a copy that upstream MLIR has verified."""

    def __init__(self, graph: Graph) -> None:
        graph.frozen = True
        self.graph = graph

    @staticmethod
    def from_llvm_dialect(text: str, file: str) -> Module:
        """A module that MLIR reads and prints unaided. Its graph is built only if someone asks for it."""
        return _LLVMModule(text, file)

    @cached_property
    def path(self) -> str:
        """The file that it was read from, which no output may overwrite."""
        return self.graph.path

    @property
    def release(self) -> str:
        """The release of Triton in whose syntax it prints: the one given, or else a guess."""
        return self._syntax.release

    @property
    def possible_releases(self) -> tuple[str, ...]:
        """All the releases that its text fits."""
        return self._syntax.candidates

    @property
    def release_note(self) -> str:
        """The release in words, such as `Triton 3.5 (guessed; the text fits 3.5 to 3.7)`."""
        first, *others = self.possible_releases
        fits = f"; the text fits {first} to {others[-1]}" if others else ""
        return f"Triton {self.release}" + (f" (guessed{fits})" if self._syntax.guessed else "")

    @cached_property
    def parts(self) -> list[Module]:
        """The modules of a text that has several, such as one for each `// -----` section; or else itself."""
        inner = self.graph.root.body.ops
        if self.graph.root.attrs or not inner or any(op.name != "builtin.module" for op in inner):
            return [self]
        return [Module(self.graph.copy(op)) for op in inner]

    @cached_property
    def mlir(self) -> Any:
        """The verified `mlir.ir.Module`. Triton's ops are in generic form there."""
        lines = list(Printer(self.graph, inner=True).walk(self.graph.root))
        try:
            return upstream.parse_module("\n".join(text for _, _, text in lines))
        except upstream.Refusal as refusal:
            op = lines[refusal.line - 1][0] if 0 < refusal.line <= len(lines) else self.graph.root
            raise op.error(f"is refused by MLIR: {refusal.message}") from None

    def verify(self) -> None:
        """Check the whole module; raises `Error`. MLIR is asked about whatever has no row in our table."""
        if check_graph(self.graph) or self._syntax.needs_mlir:
            self.mlir  # noqa: B018

    def text(self, *, locations: bool = True, generic: bool | None = None) -> str:
        """The module in the syntax that it came in, unless `generic` says otherwise."""
        return print_graph(self.graph, locations=locations, generic=generic)

    def layout(self, value: str | Value, function: str | None = None) -> Layout:
        """The layout of a value. Give its name as printed, and its function if several have that name."""
        from workbench.ir.value_layouts import layout_of

        expect(function, str | None, "the name of a function")
        return layout_of(self, value, function)

    def graphviz(self) -> Drawing:
        """The def-use graph, with a cluster for each loop and branch."""
        from workbench.widgets.graphs.def_use import drawing_of

        return drawing_of(self.graph)

    def run(self, *passes: PassLike) -> Trace:
        """Run passes on a copy. Each is a name, `name=option=value,...`, or a function."""
        from workbench.passes.driver import run_passes

        return run_passes(self, passes)

    def findings(self) -> Findings:
        """What would make it slow, as far as that can be told without a run."""
        from workbench.diagnose.profiling.findings import findings_of

        return findings_of(self)

    @property
    def _syntax(self) -> Syntax:
        return self.graph.syntax or Syntax()

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Module of {len(self.graph.ops())} ops from {self.graph.file}, {self.release_note}>"


class _LLVMModule(Module):
    def __init__(self, text: str, file: str) -> None:
        self._text = text
        self._file = self.path = file

    @cached_property
    def graph(self) -> Graph:  # type: ignore[override]
        graph = read(self.text(generic=True), self._file)
        graph.syntax.generic, graph.frozen = False, True
        return graph

    @cached_property
    def mlir(self) -> Any:
        try:
            return upstream.parse_module(self._text)
        except upstream.Refusal as refusal:
            line = self._text.split("\n")[refusal.line - 1].strip()
            cause = f"MLIR refuses the lowered code: {refusal.message}\n  {line}"
            raise Error(cause, Place(self._file)) from None

    def verify(self) -> None:
        self.mlir  # noqa: B018

    def text(self, *, locations: bool = True, generic: bool | None = None) -> str:
        return self.mlir.operation.get_asm(print_generic_op_form=bool(generic), assume_verified=True)


def parse(text: str, *, release: str | None = None, file: str = "<string>", line: int = 1) -> Module:
    """Read and check IR of any release from 3.4 to 3.9. Errors name `file`, and count from `line`."""
    if not isinstance(text, str):
        raise Error(f"wb.parse takes the IR as a str, not {type(text).__name__}; wb.load takes a path")
    expect(line, int, "the number of the first line")
    try:
        module = Module(read(text, str(file), release, line))
    except Error as error:
        error.notes += source.mishaps(text[:100_000])
        raise
    module.verify()
    return module


def load(path: str | os.PathLike[str], *, release: str | None = None) -> Module:
    """Read and check a file of IR."""
    file = as_path(path, "a file of IR")
    return parse(source.decoded(read_file(file), file), release=release, file=file)
