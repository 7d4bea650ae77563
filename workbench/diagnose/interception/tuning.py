"""`autotune` and `do_bench` where nothing can be timed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock
from weakref import WeakKeyDictionary

import triton
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError

from workbench.diagnose.interception.configs import check_configs
from workbench.diagnose.interception.session import Session
from workbench.diagnose.launch import Launch
from workbench.errors import Error

#: Triton's autotuner passes over a config that raises one of these.
_UNFIT = (OutOfResources, CompileTimeAssertionFailure, PTXASError)


@contextmanager
def without_timing(session: Session) -> Iterator[None]:
    """Choices are kept apart from the tuner's own, which a later run on a GPU would trust."""
    chosen: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()

    def run(tuner: Any, *arguments: Any, **options: Any) -> Any:
        return _Tuning(tuner, arguments, options).run(session, chosen.setdefault(tuner, {}))

    with ExitStack() as undo:
        undo.enter_context(mock.patch.object(Autotuner, "run", run))
        for name in [name for name in vars(triton.testing) if name.startswith("do_bench")]:
            undo.enter_context(mock.patch.object(triton.testing, name, _run_once))
        yield


def _run_once(
    fn: Callable[[], Any], *_: Any, quantiles: Sequence[float] | None = None, return_mode: str = "", **__: Any
) -> Any:
    fn()
    if quantiles is not None and len(quantiles) != 1:
        return [math.nan] * len(quantiles)
    return [math.nan] if return_mode == "all" else math.nan


class _Tuning:
    """One call of a kernel under `autotune`."""

    def __init__(self, tuner: Any, arguments: Sequence[Any], options: dict[str, Any]) -> None:
        self._tuner, self._arguments, self._options = tuner, arguments, options
        self._positional = dict(zip(tuner.arg_names, arguments, strict=False))

    def run(self, session: Session, chosen: dict[Any, Any]) -> Any:
        tuner, key = self._tuner, self._key()
        if len(tuner.configs) == 1 or key in chosen:
            return self._launch(chosen.get(key, tuner.configs[0]))
        tuner.nargs = self._positional
        configs = tuner.prune_configs(self._options)
        tuner.nargs = None
        if session.all_configs and session.deferred is None and len(configs) > 1:
            check_configs(session, self._deferred(session, configs))
        unfit: Exception = Error(f"no config of {tuner.base_fn.__name__} is left after pruning")
        for config in configs:
            try:
                # So it is when Triton has timed the configs: what `reset_to_zero` names starts as zeros.
                tuner.pre_hook(self._named(config), reset_only=True)
                kernel = self._launch(config)
            except _UNFIT as error:
                unfit = error
                continue
            chosen[key] = config
            return kernel
        raise unfit

    def _key(self) -> tuple[Any, ...]:
        """As Triton's: the arguments that `key` names, and the types of all tensors."""
        named = self._positional | self._options
        dtypes = (value.dtype for value in named.values() if hasattr(value, "dtype"))
        return *(named[name] for name in self._tuner.keys if name in named), *dtypes

    def _named(self, config: Any) -> dict[str, Any]:
        return self._positional | self._options | config.all_kwargs()

    def _launch(self, config: Any) -> Any:
        self._tuner.best_config = config
        if config.pre_hook:
            config.pre_hook(self._named(config))
        return self._tuner.fn.run(*self._arguments, **self._options, **config.all_kwargs())

    def _deferred(self, session: Session, configs: Sequence[Any]) -> Iterator[tuple[str, Launch]]:
        """The launch that each config makes, if it fits."""
        for config in configs:
            self._tuner.pre_hook(self._named(config), reset_only=True)
            with suppress(*_UNFIT), session.deferring() as launches:
                self._launch(config)
            yield from ((str(config), launch) for launch in launches)
