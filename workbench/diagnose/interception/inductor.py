"""Makes the modules that Inductor writes launch through Triton's driver, and time nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from workbench.diagnose.interception.importing import once_imported

#: Its workers would compile for the real GPU, and its own launcher would call CUDA.
_SETTINGS = {
    "compile_threads": 1,
    "use_static_cuda_launcher": False,
    "use_static_triton_launcher": False,
    "autotune_local_cache": False,
}


@contextmanager
def through_tritons_driver() -> Iterator[None]:
    with ExitStack() as undo:

        def adapt(heuristics: Any) -> None:
            from torch._dynamo.device_interface import CudaInterface
            from torch._inductor import config

            undo.enter_context(
                config.patch({name: to for name, to in _SETTINGS.items() if hasattr(config, name)})
            )
            undo.enter_context(
                mock.patch.multiple(
                    heuristics.CachingAutotuner,
                    autotune_to_one_config=_keep_first_config,
                    coordinate_descent_tuning=lambda tuner, launcher, *_, **__: launcher,
                )
            )
            # It took these from `torch.cuda` when it was imported, which may have been before.
            taken = {name: name for name in ("current_device", "set_device", "get_device_properties")}
            taken |= {name: f"_{name}" for name in ("exchange_device", "maybe_exchange_device")}
            now: dict[str, Any] = {
                name: staticmethod(getattr(torch.cuda, source)) for name, source in taken.items()
            }
            undo.enter_context(mock.patch.multiple(CudaInterface, **now))

        undo.enter_context(once_imported("torch._inductor.runtime.triton_heuristics", adapt))
        yield


def _keep_first_config(tuner: Any, *_: Any, **__: Any) -> None:
    """Those that do not fit have no launcher."""
    tuner.launchers = tuner.launchers[:1]
