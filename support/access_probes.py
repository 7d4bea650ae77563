"""Kernels of one warp that make a few accesses, at offsets from a table: one for each kind of instruction."""

import numpy as np

from workbench.runtime.cuda import CudaKernel
from workbench.signature import Parameter, Signature

_LANE, _BYTES = np.arange(32), 8192
#: The element that each lane accesses, or -1 if it is masked.
PATTERNS = {
    "consecutive": _LANE,
    "same": 0 * _LANE,
    "halves_alike": _LANE % 16,
    "quarters_alike": _LANE % 8,
    "pairs_alike": _LANE // 2,
    "quads_alike": _LANE // 4,
    "every_fourth_alike": _LANE % 4,
    "two_apart": 2 * _LANE,
    "eight_apart": 8 * _LANE,
    "shifted": _LANE + 1,
    "turned": _LANE % 4 * 8 + _LANE // 4,
    "scattered": _LANE**3 * 37 % 251,
    "crowded": _LANE**2 * 7 % 23,
    "one_lane": np.where(_LANE == 0, 0, -1),
    "first_half": np.where(_LANE < 16, _LANE, -1),
    "even_lanes": np.where(_LANE % 2, -1, _LANE // 2),
    "no_lane": 0 * _LANE - 1,
}
_VALUES = {2: ("b16", "%h"), 4: ("b32", "%a"), 8: ("v2.b32", "{%a, %b}"), 16: ("v4.b32", "{%a, %b, %c, %d}")}
_FOUR = _VALUES[16][1]
#: A copy has a pattern for its source and one for its target, in which no two lanes are alike.
_APART = {name: PATTERNS[name] for name in ("consecutive", "two_apart", "shifted", "turned", "scattered")}
_SOURCES = {name: PATTERNS[name] for name in (*_APART, "halves_alike", "eight_apart")}
_SOURCES["rows"], _APART["columns"] = _LANE % 16 * 4 + _LANE // 16 * 160, _LANE % 16 * 8 + _LANE // 16
_APART["swizzled"] = _LANE % 16 * 32 + _LANE % 2 * 16 + _LANE // 16
COPIES = {f"{a}_to_{b}": (source, target) for a, source in _SOURCES.items() for b, target in _APART.items()}


def _copy(size: int, cache: str) -> tuple[int, str]:
    return size, f"cp.async.{cache}.shared.global [%shared], [%from], {size}; cp.async.wait_all;"


#: By name: the bytes of an element, and the instructions.
PROBES = {
    **{
        f"plain_{size}": (
            size,
            f"@%on ld.global.{type_} {value}, [%from]; @%on st.shared.{type_} [%shared], {value}; bar.sync 0;"
            f"@%on ld.shared.{type_} {value}, [%shared]; @%on st.global.{type_} [%to], {value};",
        )
        for size, (type_, value) in _VALUES.items()
    },
    "copy_4": _copy(4, "ca"),
    "copy_8": _copy(8, "ca"),
    "copy_16": _copy(16, "cg"),
    "matrices": (
        16,
        f"stmatrix.sync.aligned.m8n8.x4.shared.b16 [%shared], {_FOUR}; bar.sync 0;"
        "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%a, %b}, [%shared];"
        "@%on st.global.v2.b32 [%to], {%a, %b};",
    ),
    "atomic": (4, "@%on atom.shared.add.u32 %a, [%shared], %b; @%on st.global.b32 [%to], %a;"),
}
_KERNEL = """.version 8.4
.target sm_90a
.address_size 64
.extern .shared .align 128 .b8 memory[];
.visible .entry probe(.param .u64 table, .param .u64 x, .param .u64 out) .reqntid 32 {{
  .reg .pred %on; .reg .b16 %h; .reg .b32 %a, %b, %c, %d, %lane, %element, %shared, %target;
  .reg .b64 %table, %x, %from, %to;
  ld.param.u64 %table, [table]; ld.param.u64 %x, [x]; ld.param.u64 %to, [out]; mov.u32 %lane, %tid.x;
  mad.wide.u32 %table, %lane, 4, %table; ld.global.b32 %element, [%table];
  setp.ge.s32 %on, %element, 0; max.s32 %element, %element, 0;
  mad.wide.u32 %from, %element, {size}, %x; mad.wide.u32 %to, %element, {size}, %to;
  ld.global.b32 %target, [%table+128]; max.s32 %target, %target, 0;
  mov.u32 %shared, memory; mad.lo.u32 %shared, %target, {size}, %shared;
  mov.b32 %a, %element; mov.b32 %b, %element; mov.b32 %c, %element; mov.b32 %d, %element; mov.b16 %h, 0;
  {body}
  ret;
}}
"""


def probe(name: str) -> CudaKernel:
    size, body = PROBES[name]
    arrays = tuple(
        Parameter(each, "pointer", "i32", ("i64",), 16, each == "out") for each in ("table", "x", "out")
    )
    text = _KERNEL.format(size=size, body=body).replace("; ", ";\n  ")
    return CudaKernel(text, Signature("probe", arrays, 1, 32, _BYTES), "cuda:90", "probe")


def launches(name: str) -> dict[str, list[np.ndarray]]:
    """The arguments of a probe, by pattern."""
    pairs = COPIES if name.startswith("copy") else {key: (each, each) for key, each in PATTERNS.items()}
    return {
        key: [
            np.concatenate(pair).astype(np.int32),
            np.zeros(_BYTES // 4, np.int32),
            np.zeros(_BYTES // 4, np.int32),
        ]
        for key, pair in pairs.items()
    }
