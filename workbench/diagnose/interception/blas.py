"""Triton's binding of cuBLAS, which its tests and tutorials take their reference results from."""

from __future__ import annotations

from typing import Any

import torch


class CublasLt:
    """As there, the second operand is given transposed. Sums are in f32."""

    def __init__(self, workspace: Any) -> None:
        self.workspace = workspace

    def matmul(self, a: Any, b: Any, out: Any) -> None:
        out.copy_(a.float() @ b.float().T)

    def gemm(self, a: Any, b: Any, c: Any, out: Any, alpha: float, beta: float) -> None:
        out.copy_(alpha * (a.float() @ b.float().T) + beta * c.float())

    def block_scaled_matmul_mxfp8(self, a: Any, b: Any, out: Any, a_scales: Any, b_scales: Any) -> None:
        powers = [(each.view(torch.uint8).float() - 127).exp2() for each in (a_scales, b_scales)]
        self.matmul(_scaled(a.float(), powers[0]), _scaled(b.float(), powers[1]), out)

    def block_scaled_matmul_nvfp4(self, a: Any, b: Any, out: Any, a_scales: Any, b_scales: Any) -> None:
        self.matmul(_scaled(_from_fp4(a), a_scales.float()), _scaled(_from_fp4(b), b_scales.float()), out)


def _from_fp4(pairs: Any) -> Any:
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    return torch.cat([sizes, -sizes])[torch.stack([pairs & 15, pairs >> 4], -1).flatten(1).long()]


def _scaled(matrix: Any, scales: Any) -> Any:
    """Scales come in tiles of 128 rows by 4, in which row r is at [r % 32][r // 32]."""
    by_row = scales.reshape(len(matrix) // 128, -1, 32, 4, 4).permute(0, 3, 2, 1, 4).reshape(len(matrix), -1)
    return matrix * by_row.repeat_interleave(matrix.shape[1] // by_row.shape[1], 1)
