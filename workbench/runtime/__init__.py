"""Launches compiled kernels. It needs NumPy and, for a GPU, `cuda-bindings`; never MLIR or LLVM."""
