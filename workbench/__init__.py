"""A Jupyter compiler workbench for Triton's GPU IR."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from workbench import forks  # noqa: F401 (it must be in place before any thread imports the rest)
from workbench.errors import Error as Error

if TYPE_CHECKING:
    from workbench.catalog import example as example
    from workbench.catalog import example_path as example_path
    from workbench.catalog import examples as examples
    from workbench.diagnose.emulation import emulate as emulate
    from workbench.diagnose.interception import intercept as intercept
    from workbench.diagnose.launch import load_launch as load_launch
    from workbench.diagnose.reduction import reduce as reduce
    from workbench.dumps.capture import capture as capture
    from workbench.dumps.loading import load_dump as load_dump
    from workbench.ir.module import Module as Module
    from workbench.ir.module import load as load
    from workbench.ir.module import parse as parse
    from workbench.layouts.banks import bank_conflicts as bank_conflicts
    from workbench.layouts.layout import Layout as Layout
    from workbench.layouts.layout import layout as layout
    from workbench.layouts.suggestion import suggest_shared_layout as suggest_shared_layout
    from workbench.passes.registry import compiler_pass as compiler_pass
    from workbench.passes.step import Step as Step
    from workbench.passes.trace import Trace as Trace
    from workbench.runtime.descriptor import TensorDescriptor as TensorDescriptor
    from workbench.targets.kernel import Kernel as Kernel
    from workbench.targets.kernel import compile as compile
    from workbench.widgets.bench import Workbench as Workbench
    from workbench.widgets.comparison import compare as compare
    from workbench.widgets.histogram_view import Histogram as Histogram

# Each name is imported on first use, so that `workbench.runtime` works where MLIR is not installed.
_HOMES = {
    "Layout": "layouts.layout",
    "Kernel": "targets.kernel",
    "TensorDescriptor": "runtime.descriptor",
    "compile": "targets.kernel",
    "bank_conflicts": "layouts.banks",
    "layout": "layouts.layout",
    "suggest_shared_layout": "layouts.suggestion",
    "Module": "ir.module",
    "Step": "passes.step",
    "Trace": "passes.trace",
    "compiler_pass": "passes.registry",
    "example": "catalog",
    "example_path": "catalog",
    "examples": "catalog",
    "capture": "dumps.capture",
    "emulate": "diagnose.emulation",
    "load_dump": "dumps.loading",
    "intercept": "diagnose.interception",
    "load_launch": "diagnose.launch",
    "reduce": "diagnose.reduction",
    "load": "ir.module",
    "parse": "ir.module",
    "Histogram": "widgets.histogram_view",
    "Workbench": "widgets.bench",
    "compare": "widgets.comparison",
}
__all__ = ["Error", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"workbench.{_HOMES[name]}"), name)


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext workbench` calls."""
    from workbench.magic import IRMagics

    shell.register_magics(IRMagics)


def __dir__() -> list[str]:
    return __all__
