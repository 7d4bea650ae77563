"""`%load_ext workbench`, which adds the `%%ir` cell magic."""

from __future__ import annotations

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from workbench.dumps.loading import open_text
from workbench.ir.module import Module
from workbench.passes.trace import Trace


@magics_class
class IRMagics(Magics):
    @magic_arguments()
    @argument("name", nargs="?", help="a variable to keep the result in")
    @argument(
        "-p", "--pass", dest="passes", action="append", default=[], help="a pass to run; may be repeated"
    )
    @argument("--release", help="the release of Triton whose syntax the cell is in, such as 3.5")
    @cell_magic
    def ir(self, line: str, cell: str) -> Module | Trace:
        """Read the cell as Triton IR, or as a dump log, and show it."""
        options = parse_argstring(self.ir, line)
        if options.name and not options.name.isidentifier():
            raise UsageError(f"{options.name!r} cannot be the name of a variable")
        # The blank line stands for the magic's own, so that errors count lines as the cell does.
        result: Module | Trace = open_text("\n" + cell, release=options.release, file="<cell>")
        if options.passes:
            result = (result if isinstance(result, Module) else result.module).run(*options.passes)
        if options.name and self.shell:
            self.shell.user_ns[options.name] = result
        return result
