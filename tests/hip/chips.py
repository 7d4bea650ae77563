"""The AMD GPUs that kernels compile for, by LLVM's name."""

from workbench.hardware import GPUS

CHIPS = {gpu.processor: gpu for gpu in GPUS.values() if gpu.is_amd and gpu.compiles}
