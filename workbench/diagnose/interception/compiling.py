"""`triton.compile`, but in a forked child, which leaves the kernel in Triton's cache for us to pick up.

The program sees what it would have seen: the same compiled kernel, output, warnings and exceptions.
"""

from __future__ import annotations

import copy
import io
import pickle
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest import mock
from weakref import WeakValueDictionary

import triton
from triton._C.libtriton import amd
from triton.compiler import ASTSource
from triton.compiler.compiler import compile as tritons_compile

from workbench.diagnose.interception.launcher import place_of
from workbench.dumps.child import explain, in_fork
from workbench.dumps.crediting import complaints
from workbench.dumps.jobs import Job
from workbench.errors import Error, Note

#: Python shows a warning once for each line, and a child forgets that it has.
_warned: dict[Any, Any] = {}


class _NotCached(Exception):
    pass


@contextmanager
def in_children(device: int) -> Iterator[None]:
    """A `@triton.jit` function notes `compile` when it first meets a device, so each is put back too."""
    functions: WeakValueDictionary[int, Any] = WeakValueDictionary()
    usual = triton.compiler.compile

    def compile(src: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(src, ASTSource):
            functions[id(src.fn)] = src.fn
        return _compile(src, lambda source: tritons_compile(source, *arguments, **options))

    try:
        with (
            mock.patch.object(triton, "compile", compile),
            mock.patch.object(triton.compiler, "compile", compile),
            _without_a_linker(),
        ):
            yield
    finally:
        for function in [*functions.values()]:
            function.device_caches.pop(device, None)
            if vars(function).get("compile") is compile:
                function.compile = usual


def _without_a_linker() -> AbstractContextManager[Any]:
    """Triton 3.4 links for AMD with ROCm's `ld.lld`. Nothing loads the result, so it can stay unlinked."""
    backend = triton.backends.backends["amd"].compiler
    try:
        getattr(backend, "path_to_rocm_lld", str)()
    except Exception:
        return mock.patch.multiple(
            backend,
            hash=lambda self: f"unlinked-{self.target}",
            make_hsaco=staticmethod(
                lambda code, metadata, options: amd.assemble_amdgcn(code, options.arch, "")
            ),
        )
    return nullcontext()


def _compile(source: Any, compile: Callable[[Any], Any]) -> Any:
    knobs = triton.knobs.compilation
    cached = _from_cache(source, compile) if isinstance(source, ASTSource) else None
    if cached and _names_its_file(cached):
        return cached
    with knobs.scope():
        knobs.always_compile = knobs.always_compile or bool(cached)
        _in_child(source, compile)
        knobs.always_compile = False
        return compile(source)


def _from_cache(source: Any, compile: Callable[[Any], Any]) -> Any:
    """This also hashes Triton and the kernel here, once, instead of in every child."""

    def refuse(*_: Any) -> None:
        raise _NotCached

    probe = copy.copy(source)
    probe.make_ir = refuse
    try:
        kernel = compile(probe)
    except _NotCached:
        return None
    kernel.src = source
    return kernel


def _names_its_file(kernel: Any) -> bool:
    """The cache does not tell files apart, so a fault could be placed in another that had the same text."""
    ir = kernel.asm.get("source", "")
    file = place_of(kernel.src).file
    return 'loc("' not in ir or not file.isascii() or f'"{file}"' in ir


def _in_child(source: Any, compile: Callable[[Any], Any]) -> None:
    with tempfile.TemporaryDirectory(prefix="workbench-") as scratch:
        folder = Path(scratch)
        in_fork(partial(_record, partial(compile, source), folder / "told"), folder, Job.timeout)
        log = (folder / "log").read_text("utf-8", "replace") if (folder / "log").exists() else ""
        if (folder / "error").exists():
            cause = f"{(folder / 'error').read_text()} while it compiled {getattr(source, 'name', source)}"
            raise Error(cause, place_of(source), [Note(line) for line in complaints(log)])
        printed, complained, warned, raised = pickle.loads((folder / "told").read_bytes())
    sys.stdout.write(printed)
    sys.stderr.write(log + complained)
    for message, category, file, line in warned:
        warnings.warn_explicit(message, category, file, line, registry=_warned)
    for error, cause in pairwise(raised):
        error.__cause__ = cause
    if raised:
        raise raised[0]


def _record(compile: Callable[[], Any], file: Path) -> None:
    out, err, raised = io.StringIO(), io.StringIO(), []
    with redirect_stdout(out), redirect_stderr(err), warnings.catch_warnings(record=True) as caught:
        try:
            compile()
        except Exception as error:
            link: BaseException | None = error
            while link:
                raised.append(_portable(link, RuntimeError(explain(link))))
                link = link.__cause__
    warned = [
        (str(each.message), _portable(each.category, UserWarning), each.filename, each.lineno)
        for each in caught
    ]
    file.write_bytes(pickle.dumps((out.getvalue(), err.getvalue(), warned, raised)))


def _portable(thing: Any, otherwise: Any) -> Any:
    with suppress(Exception):
        return pickle.loads(pickle.dumps(thing))
    return otherwise
