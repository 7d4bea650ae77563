"""The simulated GPU: the scheduler, the checks and the engines that a kernel's threads call.

These functions run as native code, so they keep to the part of Python that `translate` knows. Those that
kernels call are listed in their module's `EXPORTED`.
"""
