"""Adapts a module that is slow to import only if the program imports it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def once_imported(module: str, then: Callable[[Any], None]) -> Iterator[None]:
    if module in sys.modules:
        then(sys.modules[module])
        yield
        return

    class Finder:
        def find_spec(self, name: str, *_: Any) -> Any:
            if name != module:
                return None
            sys.meta_path.remove(self)
            spec: Any = importlib.util.find_spec(name)
            execute = spec.loader.exec_module

            def execute_first(loaded: Any) -> None:
                execute(loaded)
                then(loaded)

            spec.loader.exec_module = execute_first
            return spec

    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)
