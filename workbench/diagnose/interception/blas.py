"""Triton's binding of cuBLAS, which its tests and tutorials take their reference results from."""

from __future__ import annotations

from typing import Any


class CublasLt:
    """As there, the second operand is given transposed. Sums are in f32."""

    def __init__(self, workspace: Any) -> None:
        self.workspace = workspace

    def matmul(self, a: Any, b: Any, out: Any) -> None:
        out.copy_(a.float() @ b.float().T)

    def gemm(self, a: Any, b: Any, c: Any, out: Any, alpha: float, beta: float) -> None:
        out.copy_(alpha * (a.float() @ b.float().T) + beta * c.float())
