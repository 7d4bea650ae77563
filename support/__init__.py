"""What the tests and the benchmarks share: kernels, Triton's wheels, a GPU's arrays and a browser."""
