"""The driver that Triton is given: one GPU, which is the CPU."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import triton
from triton.backends import backends

from workbench.diagnose.interception.device import Device, capability, threads_per_multiprocessor
from workbench.diagnose.interception.launcher import launcher_for
from workbench.diagnose.interception.session import Session
from workbench.diagnose.profiling.assembler import needs_in
from workbench.dumps.child import gpu_target
from workbench.errors import Error
from workbench.hardware import Gpu

#: AMD's code object has MessagePack, where a number takes one byte, or a mark and then one, two or four.
_NUMBER = rb"(?:([\x00-\x7f])|\xcc(.)|\xcd(..)|\xce(....))"
_AMD_REGISTERS = re.compile(rb"\.vgpr_count" + _NUMBER, re.DOTALL)
_AMD_STACK = re.compile(rb"\.private_segment_fixed_size" + _NUMBER, re.DOTALL)


class Utils:
    """What Triton asks of a driver's C module."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._resources: dict[bytes, tuple[int, int]] = {}

    def get_device_properties(self, device: int) -> dict[str, Any]:
        """There is no clock rate among them, since nothing here is timed."""
        gpu = self._gpu
        amd = {"arch": gpu.processor, "max_threads_per_sm": threads_per_multiprocessor(gpu)}
        return (amd if gpu.is_amd else {}) | {
            "max_shared_mem": gpu.shared_bytes,
            "max_num_regs": gpu.registers,
            "multiprocessor_count": gpu.multiprocessors,
            "warpSize": gpu.warp_size,
        }

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[Any, ...]:
        """With no module, Triton asks again at each launch, so a kernel that outlives us can use a GPU."""
        if binary not in self._resources:
            amd = (self._largest(pattern, binary) for pattern in (_AMD_REGISTERS, _AMD_STACK))
            registers, stack = amd if self._gpu.is_amd else needs_in(binary, None)
            self._resources = {binary: (registers, stack // 4), **dict([*self._resources.items()][:255])}
        return None, 0, *self._resources[binary], self._gpu.threads_per_block

    def _largest(self, pattern: re.Pattern[bytes], binary: bytes) -> int:
        numbers = (found[found.lastindex or 0] for found in pattern.finditer(binary))
        return max((int.from_bytes(each, "big") for each in numbers), default=0)

    def set_printf_fifo_size(self, size: int) -> None:
        """The CPU loses no line, however many a kernel prints."""


class Driver:
    def __init__(self, session: Session) -> None:
        self.session, self.utils = session, Utils(session.gpu)
        self._target, self._device = gpu_target(session.gpu.name), Device()

    def launcher_cls(self, source: Any, metadata: Any) -> Any:
        return launcher_for(source, metadata)

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return self._device

    def set_current_device(self, device: int) -> None:
        """There is only one."""

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return capability(self.session.gpu)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", torch.cuda.current_device())

    def get_empty_cache_for_benchmark(self) -> None:
        advice = "import do_bench inside wb.intercept, where it runs the function once and gives NaN"
        raise Error(f"nothing can be timed on the CPU: {advice}")


@contextmanager
def active(session: Session) -> Iterator[Driver]:
    # Inductor puts Triton's own driver back unless the active one is of its class.
    theirs = backends["amd" if session.gpu.is_amd else "nvidia"].driver
    driver, config = type("Driver", (Driver, theirs), {})(session), triton.runtime.driver
    # To read `active` would start the GPU's driver, or fail for want of one.
    before = dict(vars(config))
    config.set_active(driver)
    try:
        yield driver
    finally:
        vars(config).update(before)
