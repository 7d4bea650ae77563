"""What each instruction means, by family. Importing a module adds its forms to the table."""

from workbench.emulator.ptx.instructions import (  # noqa: F401
    atomics,
    bits,
    calls,
    clusters,
    comparisons,
    conversions,
    floats,
    integers,
    mbarriers,
    memory,
    mma,
    tensor_memory,
    tma,
    warps,
    wgmma,
)
