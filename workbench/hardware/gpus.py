"""One record for each GPU. The figures are those that its vendor publishes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from workbench.errors import Error
from workbench.hardware import mfma, mma
from workbench.hardware.banks import Banks
from workbench.hardware.matrices import MatrixInstruction

#: The most bytes that one lane moves in one access, on every GPU.
WIDEST_ACCESS = 16
#: NVIDIA's caches move sectors, four to a line.
SECTOR_BYTES, LINE_BYTES = 32, 128
_KIB = 1024
#: NVIDIA's multiprocessors or AMD's compute units, by product.
_MULTIPROCESSORS = {
    **{"V100 SXM2": 80, "Jetson AGX Xavier": 8, "T4": 40, "A100 SXM 80 GB": 108, "RTX 3090": 82},
    **{"Jetson AGX Orin": 16, "RTX 4090": 128, "H100 SXM": 132, "B200": 148, "Jetson AGX Thor": 20},
    **{"B300": 148, "RTX 5090": 170, "DGX Spark": 48},
    **{"MI100": 120, "MI210": 104, "MI300X": 304, "MI355X": 256, "RX 7900 XTX": 96, "RX 9060 XT": 32},
}
#: The tensor cores' peak on dense f16, in TFLOP/s, by product.
_TENSOR_TFLOPS = {
    **{"V100 SXM2": 125, "T4": 65, "A100 SXM 80 GB": 312, "RTX 3090": 142, "RTX 4090": 330, "RTX 5090": 419},
    **{"H100 SXM": 989, "B200": 2250, "MI100": 185, "MI210": 181, "MI300X": 1307, "MI355X": 2500},
    "RX 7900 XTX": 123,
}


@dataclass(frozen=True, eq=False)
class Gpu:
    #: As in `ttg.target`: `cuda:90`, `hip:gfx942`.
    name: str
    architecture: str
    warp_size: int
    banks: Banks
    #: The shared memory that one block can ask for, if we know it.
    shared_bytes: int | None
    #: A product that has this chip, and the bytes that its memory delivers in a second.
    product: str = ""
    bandwidth: float = 0
    threads_per_block: int = 1024
    #: Whether `wb.compile` has a target for it.
    compiles: bool = False

    #: NVIDIA: the compute capability, and the oldest PTX that has the GPU.
    capability: int = 0
    ptx_version: int = 0
    #: NVIDIA: the registers that the threads of a block share out.
    registers: int = 64 * _KIB

    #: AMD: the version of `#ttg.amd_mfma` or of `#ttg.amd_wmma` that is made for it.
    mfma_version: int = 0
    wmma_version: int = 0
    #: AMD: the IR's types for what its instructions call fp8 and bf8.
    fp8_formats: Mapping[str, str] = field(default_factory=dict)
    #: AMD: the bytes that a lane can load straight into LDS.
    direct_load_sizes: tuple[int, ...] = ()
    #: AMD: the bits that Triton gives buffer instructions and direct loads, by cache modifier.
    load_bits: Mapping[str, int] = field(default_factory=dict)
    store_bits: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_amd(self) -> bool:
        return not self.capability

    @property
    def is_cdna(self) -> bool:
        """Its waits count load instructions, and not groups of them."""
        return bool(self.mfma_version)

    @property
    def processor(self) -> str:
        """LLVM's name for it. The suffix `a` unlocks `wgmma`, `setmaxnreg` and `tensormap.replace`."""
        if self.is_amd:
            return self.name.partition(":")[2]
        return f"sm_{self.capability}{'a' * (self.capability >= 90)}"

    @property
    def multiprocessors(self) -> int | None:
        return _MULTIPROCESSORS.get(self.product)

    @property
    def tensor_flops(self) -> float:
        """0 if we lack the figure."""
        return _TENSOR_TFLOPS.get(self.product, 0) * 1e12

    @property
    def has_ldmatrix(self) -> bool:
        return self.capability >= 75

    @property
    def has_fp8(self) -> bool:
        return self.capability >= 89 or bool(self.fp8_formats)

    @property
    def has_stmatrix(self) -> bool:
        return self.capability >= 90

    @property
    def has_bf16_atomics(self) -> bool:
        return self.capability >= 90

    @property
    def has_async_proxy(self) -> bool:
        """And so TMA."""
        return self.capability >= 90

    @property
    def has_tma_gather(self) -> bool:
        return self.capability >= 100

    @property
    def has_tma_scatter(self) -> bool:
        return 100 <= self.capability < 120

    @property
    def has_packed_tensor_maps(self) -> bool:
        """Of values of 4 or 6 bits."""
        return self.capability >= 100

    @property
    def has_setmaxnreg(self) -> bool:
        return self.capability >= 90

    @property
    def has_wgmma(self) -> bool:
        return self.capability == 90

    @property
    def has_tensor_memory(self) -> bool:
        """And so `tcgen05`."""
        return 100 <= self.capability < 120

    @property
    def has_tcgen05_integers(self) -> bool:
        return self.has_tensor_memory and self.capability != 103

    @property
    def has_launch_control(self) -> bool:
        return self.capability >= 100

    @property
    def has_packed_f32(self) -> bool:
        return self.capability >= 100

    @cached_property
    def matrix_instructions(self) -> tuple[MatrixInstruction, ...]:
        """Those that a warp issues on its own registers: `mma.sync`, MFMA or WMMA."""
        if self.mfma_version:
            return tuple(mfma.mfma(self.mfma_version, self.fp8_formats))
        if self.wmma_version:
            return tuple(mfma.wmma(self.wmma_version))
        return mma.instructions(self.has_fp8) if self.capability >= 80 else ()

    def __str__(self) -> str:
        return self.name


def _nvidia(
    capability: int, architecture: str, shared_kib: int, ptx: int, product: str, tb_per_s: float
) -> Gpu:
    facts = architecture, 32, Banks("NVIDIA", 32), shared_kib * _KIB, product, tb_per_s * 1e12
    return Gpu(f"cuda:{capability}", *facts, compiles=bool(ptx), capability=capability, ptx_version=ptx)


_NVIDIA = [
    _nvidia(70, "Volta", 96, 0, "V100 SXM2", 0.9),
    _nvidia(72, "Volta", 96, 0, "Jetson AGX Xavier", 0.137),
    _nvidia(75, "Turing", 64, 0, "T4", 0.32),
    _nvidia(80, "Ampere", 163, 80, "A100 SXM 80 GB", 2.039),
    _nvidia(86, "Ampere", 99, 80, "RTX 3090", 0.936),
    _nvidia(87, "Ampere", 163, 80, "Jetson AGX Orin", 0.205),
    _nvidia(89, "Ada", 99, 87, "RTX 4090", 1.008),
    _nvidia(90, "Hopper", 227, 84, "H100 SXM", 3.35),
    _nvidia(100, "Blackwell", 227, 87, "B200", 8),
    _nvidia(101, "Blackwell", 227, 0, "Jetson AGX Thor", 0.273),
    _nvidia(103, "Blackwell", 227, 88, "B300", 8),
    _nvidia(110, "Blackwell", 227, 90, "Jetson AGX Thor", 0.273),
    _nvidia(120, "Blackwell", 99, 87, "RTX 5090", 1.792),
    _nvidia(121, "Blackwell", 99, 88, "DGX Spark", 0.273),
]

_SC0, _NT, _SC1 = 1, 2, 16
_GLC, _GLC_SLC_DLC = 1, 7
_CDNA = Gpu("hip:gfx9", "CDNA", 64, Banks("AMD CDNA", 32, wide_load=(1, 2, 20)), 64 * _KIB)
_CDNA_3 = replace(
    _CDNA,
    compiles=True,
    direct_load_sizes=(4,),
    load_bits={"cg": _SC0 | _NT, "cs": _SC0 | _NT, "cv": _SC0 | _SC1},
    store_bits={"cs": _SC0 | _NT, "wt": _SC0 | _SC1},
)
_RDNA = Gpu("hip:gfx10", "RDNA", 32, Banks("AMD RDNA", 32, wide_load=(1, 2, 20)), 64 * _KIB)
_RDNA_3 = replace(_RDNA, name="hip:gfx11", architecture="RDNA 3", wmma_version=1)
_RDNA_4 = Gpu("hip:gfx12", "RDNA 4", 32, Banks("AMD RDNA 4", 32), 64 * _KIB, wmma_version=2)
_AMD = [
    replace(_CDNA, name="hip:gfx908", product="MI100", bandwidth=1.229e12, mfma_version=1),
    replace(
        _CDNA,
        name="hip:gfx90a",
        architecture="CDNA 2",
        product="MI210",
        bandwidth=1.638e12,
        mfma_version=2,
        compiles=True,
        direct_load_sizes=(4,),
    ),
    replace(
        _CDNA_3,
        name="hip:gfx942",
        architecture="CDNA 3",
        product="MI300X",
        bandwidth=5.3e12,
        mfma_version=3,
        fp8_formats=mfma.FNUZ,
    ),
    replace(
        _CDNA_3,
        name="hip:gfx950",
        architecture="CDNA 4",
        banks=Banks("AMD CDNA 4", 64, wide_load=(1, 2, 12, 20), wide_loads_only=True),
        shared_bytes=160 * _KIB,
        product="MI355X",
        bandwidth=8e12,
        mfma_version=4,
        fp8_formats=mfma.OCP,
        direct_load_sizes=(16, 4),
    ),
    replace(
        _RDNA_3,
        name="hip:gfx1100",
        product="RX 7900 XTX",
        bandwidth=0.96e12,
        compiles=True,
        load_bits={"cg": _GLC, "cs": _GLC_SLC_DLC, "cv": _GLC_SLC_DLC},
        store_bits={"cs": _GLC_SLC_DLC, "wt": _GLC_SLC_DLC},
    ),
    replace(_RDNA_4, name="hip:gfx1200", product="RX 9060 XT", bandwidth=0.32e12),
    Gpu("hip:gfx1250", "gfx1250", 32, Banks("AMD gfx1250", 64), 320 * _KIB, wmma_version=3),
]

GPUS = {gpu.name: gpu for gpu in (*_NVIDIA, *_AMD)}
_FOR_VENDOR = {"cuda": "cuda:90", "nvidia": "cuda:90", "hip": "hip:gfx942", "amd": "hip:gfx942"}


@lru_cache(maxsize=256)
def known_gpu(target: str | None) -> Gpu | None:
    """The GPU that `cuda:90`, `sm_90a` or `gfx942` names. One that is not listed is like its family."""
    text = str(target).strip().lower()
    if nvidia := re.fullmatch(r"(?:cuda:|(?:cuda:)?sm_?)([1-9]\d{0,3})a?", text):
        capability = int(nvidia[1])
        name = f"cuda:{capability}"
        return GPUS.get(name) or Gpu(name, "NVIDIA", 32, _NVIDIA[0].banks, None, capability=capability)
    if amd := re.fullmatch(r"(?:hip:)?(gfx\w+)(?::.*)?", text):
        name = f"hip:{amd[1]}"
        family = next((each for each in (_CDNA, _RDNA_3, _RDNA_4) if name.startswith(each.name)), _RDNA)
        return GPUS.get(name) or replace(family, name=name)
    return GPUS.get(_FOR_VENDOR.get(text, ""))


def find_gpu(target: str) -> Gpu:
    if gpu := known_gpu(str(target)):
        return gpu
    raise Error(f"unknown target '{target}': name a GPU such as cuda:90, hip:gfx942 or hip:gfx950")


def gpu_for(target: str | None, warp_size: int = 32) -> Gpu:
    """The GPU named. With none, or the CPU, it is `hip:gfx942` for warps of 64 and otherwise `cuda:90`."""
    return find_gpu(target if target and target != "cpu" else "hip" if warp_size == 64 else "cuda")


def compiled_gpu(target: str) -> Gpu:
    """LLVM would only warn of a GPU that it does not know, and emit code for it all the same."""
    if target in GPUS and GPUS[target].compiles:
        return GPUS[target]
    vendor = target.partition(":")[0]
    known = ", ".join(name for name, gpu in GPUS.items() if gpu.compiles and name.startswith(vendor))
    if vendor == "cuda":
        raise Error(f"unknown target '{target}': NVIDIA's are {known}")
    raise Error(f"unknown target '{target}': AMD's are {known}; the target cpu runs IR made for others")
