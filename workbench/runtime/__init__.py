"""Launches compiled kernels. It needs NumPy and, for a GPU, `cuda-bindings`; never MLIR or LLVM."""

from workbench.runtime.cuda import CudaKernel, load
from workbench.runtime.descriptor import TensorDescriptor

__all__ = ["CudaKernel", "TensorDescriptor", "load"]
