"""Dots as Triton's wheels compile them, checked against NumPy on numbers whose sums are exact."""

from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

import workbench as wb
from workbench.dumps.jobs import Job

TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp64": np.float64,
    "i8": np.int8,
    "i32": np.int32,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
}
#: The formats of `tl.dot_scaled` that are not named as a type is. Their arrays hold bytes.
FORMATS = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn}


class Dot(NamedTuple):
    """`scaled` names the operands that have scales, and a `batch` of 0 means a rank of 2."""

    target: str
    left: str
    right: str
    total: str = "fp32"
    scaled: str = ""
    batch: int = 0
    m: int = 32
    n: int = 32
    k: int = 64
    warps: int = 4

    @property
    def job(self):
        types = {"a": self.left, "b": self.right, "c": self.total}
        constants = {"BATCH": self.batch, "M": self.m, "N": self.n, "K": self.k}
        if self.scaled:
            types |= {"a_scales": "u8", "b_scales": "u8"}
            constants |= {"A": self.left, "B": self.right, "SCALED": self.scaled}
        signature = {name: f"*{'u8' if type_ in FORMATS else type_}:16" for name, type_ in types.items()}
        file, function = str(Path(__file__).with_name("dot_kernels.py")), "scaled" if self.scaled else "plain"
        return Job(file, function, signature, constants, self.target, {"num_warps": self.warps})

    def check(self, module):
        rng, batch = np.random.default_rng(0), (self.batch,) * bool(self.batch)
        arrays, scales, factors = [], [], []
        for side, type_, outer in ("a", self.left, self.m), ("b", self.right, self.n):
            factor = rng.integers(-2, 3, (*batch, outer, self.k)).astype(np.float64)
            stored = factor.astype((TYPES | FORMATS)[type_])
            stored = stored.view(np.uint8) if type_ in FORMATS else stored
            stored = stored[..., ::2] | stored[..., 1::2] << 4 if type_ == "e2m1" else stored
            arrays.append(np.ascontiguousarray(stored if side == "a" else stored.mT))
            powers = rng.integers(-2, 3, (*batch, outer, self.k // 32))
            scales += [(127 + powers).astype(np.uint8)] * bool(self.scaled)
            factors.append(factor * 2.0 ** powers.repeat(32, -1) if side in self.scaled else factor)
        out = np.zeros((*batch, self.m, self.n), TYPES[self.total])
        wb.compile(module, "cpu")[1](*arrays, out, *scales)
        np.testing.assert_array_equal(out, factors[0] @ factors[1].mT)
