"""The names of LLVM's `llvm.amdgcn.*` intrinsics."""

from __future__ import annotations


def overloaded(name: str, *types: str) -> str:
    """An intrinsic that exists for several types has them in its name, as in `.v4f32`."""
    spelt = (type_.replace("vector<", "v").replace("x", "").rstrip(">") for type_ in types)
    return ".".join(["llvm.amdgcn", name, *spelt])
