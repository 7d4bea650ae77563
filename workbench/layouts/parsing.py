"""Encodings from text, in the spelling of any release."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from workbench.aliases import replace_uses
from workbench.errors import Error
from workbench.layouts import encodings as e
from workbench.layouts.cga import ONE_CTA, Cga
from workbench.layouts.fields import Fields, read_attribute
from workbench.layouts.linear import LinearLayout
from workbench.layouts.spelling import FIRST_RELEASE, RELEASES, ordered_bases

Aliases = Mapping[str, str | e.Encoding]

_IGNORE_UNKNOWN_FIELDS = (e.NvidiaMma.attribute, e.AmdMfma.attribute, e.AmdWmma.attribute)  # as Triton does
_MAX_NESTING = 64
_MAX_LENGTH = 1 << 20
_ENDLESS = "an alias is defined in terms of itself, or nested too deeply"


def parse_encoding(text: str, aliases: Aliases | None = None) -> e.Encoding:
    """The encoding that `text` spells. `aliases` has the text or encoding of each `#name` (`#` optional)."""
    return _parse(expand_aliases(text, aliases) if aliases else text)[0]


def releases_of(text: str, aliases: Aliases | None = None) -> frozenset[str]:
    """The releases that read this spelling as it is meant. A parent that is an unknown alias is ignored."""
    text = expand_aliases(text, aliases) if aliases else text
    return _parse(replace_uses(text, lambda use: f"{use[0][0]}alias.{use[0][1:]}"))[1]


def expand_aliases(text: str, aliases: Aliases) -> str:
    """The text with every known `#name` replaced by its definition."""
    length = len(text)

    def definition(use: re.Match[str]) -> str:
        nonlocal length
        meaning = str(aliases.get(use[0]) or aliases.get(use[0].removeprefix("#")) or use[0])
        length += len(meaning) - len(use[0])
        if length > _MAX_LENGTH:  # checked at each use, since one round can square the length
            raise Error(_ENDLESS)
        return meaning

    for _ in range(_MAX_NESTING):
        expanded = replace_uses(text, definition)
        if expanded == text:
            return text
        text = expanded
    raise Error(_ENDLESS)


@lru_cache(maxsize=8192)
def _parse(text: str) -> tuple[e.Encoding, frozenset[str]]:
    if text.count("#") > _MAX_NESTING:
        raise Error(f"encodings are nested more than {_MAX_NESTING} deep")
    name, body = read_attribute(text)
    reader = _READERS.get(name)
    if reader is None:
        return e.Opaque(f"#{name}{_tidy(body)}"), frozenset(RELEASES)
    try:
        fields = Fields.read(body)
        if name in FIRST_RELEASE:
            fields.since(FIRST_RELEASE[name])
        encoding = reader(fields)
        if name not in _IGNORE_UNKNOWN_FIELDS:
            fields.check_all_read()
    except Error as error:
        if error.cause.startswith("#"):  # a parent has named itself
            raise
        raise Error(f"#{name}: {error.cause}") from None
    return encoding, fields.releases


def _tidy(body: str) -> str:
    """One spelling for text that we cannot read, so that equal attributes compare equal."""
    if '"' in body:
        return body
    body = re.sub(r"\s*([=,<>\[\]{}])\s*", r"\1", " ".join(body.split()))
    return body.replace("=", " = ").replace(",", ", ").replace("]{", "] {")


def _parent(fields: Fields) -> e.Encoding:
    parent, releases = _parse(fields.attribute("parent"))
    fields.releases &= releases
    return parent


def _cga(fields: Fields) -> Cga:
    if "CGALayout" in fields:
        fields.since("3.6")
        return Cga(fields.bases("CGALayout"))
    keys = ("CTAsPerCGA", "CTASplitNum", "CTAOrder")
    if any(key in fields for key in keys):
        fields.until("3.5")
        ctas, splits, order = map(fields.numbers, keys)
        if "order" in fields and len(order) != (rank := len(fields.numbers("order"))):
            raise Error(f"the encoding has rank {rank}, but its CTA layout has rank {len(order)}")
        return Cga.from_lists(ctas, splits, order)
    return ONE_CTA


def _blocked(fields: Fields) -> e.Encoding:
    sizes, lanes, warps, order = map(
        fields.numbers, ("sizePerThread", "threadsPerWarp", "warpsPerCTA", "order")
    )
    return e.Blocked(sizes, lanes, warps, order, _cga(fields))


def _linear(kind: type[e.Linear]) -> Callable[[Fields], e.Encoding]:
    return lambda fields: kind(*map(fields.bases, ("register", "lane", "warp", "block")))


def _nvidia_mma(fields: Fields) -> e.Encoding:
    return e.NvidiaMma(
        version_major=fields.number("versionMajor"),
        version_minor=fields.number("versionMinor", 0),
        warps_per_cta=fields.numbers("warpsPerCTA"),
        instr_shape=fields.numbers("instrShape", ()),
        cga=_cga(fields),
    )


def _mfma(fields: Fields) -> e.Encoding:
    if "versionMajor" in fields:
        fields.until("3.4")
        version = fields.number("versionMajor")
    else:
        fields.since("3.5")
        version = fields.number("version", 0)
    shape = fields.numbers("instrShape")
    if len(shape) == 2:
        fields.until("3.5")
    else:
        fields.since("3.6")
    element = fields.word("elementType", "f32")
    if "elementBitWidth" in fields:
        width = fields.number("elementBitWidth")
        if width not in (32, 64):
            raise Error(f"elementBitWidth is {width}; it must be 32 or 64")
        element = f"f{width}"
    return e.AmdMfma(
        version=version,
        version_minor=fields.number("versionMinor", 0),
        warps_per_cta=fields.numbers("warpsPerCTA"),
        instr_shape=shape,
        is_transposed=fields.flag("isTransposed", False),
        tiles_per_warp=fields.numbers("tilesPerWarp", ()),
        element_type=element,
        cga=_cga(fields),
    )


def _wmma(fields: Fields) -> e.Encoding:
    version, cga = fields.number("version"), _cga(fields)
    transposed = fields.flag("isTranspose", False)
    if version == 3 or (version == 1 and transposed) or "instrShape" in fields or "tilesPerWarp" in fields:
        fields.since("3.6")
    if "ctaLayout" in fields:
        fields.since("3.7")
        grid = fields.nested("ctaLayout")
        warps, registers = grid.bases("warp", ()), grid.bases("register", ())
        grid.check_all_read()
        rank = next(map(len, warps + registers + cga.bases), fields.number("rank", 2))
    else:
        fields.until("3.6")
        counts = fields.numbers("warpsPerCTA")
        rank = len(counts)
        warps, registers = e.AmdWmma.grid(counts, fields.numbers("tilesPerWarp", (1,) * rank))
    shape = fields.numbers("instrShape", (16, 16, 16))
    return e.AmdWmma(version, transposed, warps, registers, shape, rank, cga)


def _swizzled(kind: type[e.SwizzledShared | e.RotatingShared]) -> Callable[[Fields], e.Encoding]:
    def read(fields: Fields) -> e.Encoding:
        vec, per_phase, max_phase = map(fields.number, ("vec", "perPhase", "maxPhase"))
        return kind(vec, per_phase, max_phase, fields.numbers("order"), _cga(fields))

    return read


def _nvmma(fields: Fields) -> e.Encoding:
    cga = _cga(fields)
    rank = len(cga.bases[0]) if cga else len(fields.numbers("CTAOrder", (1, 0)))
    if "rank" in fields:
        fields.since("3.6")
    return e.NvmmaShared(
        swizzling_byte_width=fields.number("swizzlingByteWidth"),
        transposed=fields.flag("transposed", False),
        element_bit_width=fields.number("elementBitWidth", 0),
        fp4_padded=fields.flag("fp4Padded", False),
        rank=fields.number("rank", rank),
        cga=cga,
    )


def _padded(fields: Fields) -> e.Encoding:
    if "offset" not in fields and "shape" not in fields:
        fields.until("3.5")
        return e.PaddedShared(fields.pads, fields.numbers("order"), cga=_cga(fields))
    fields.since("3.6")
    if "offset" in fields:
        offset, block = fields.bases("offset"), fields.bases("block", ())
        linear = e.SharedLinear(offset, block)
        shape = e.reach(linear.offset + linear.block)
    else:
        order, shape = e.PaddedShared(fields.pads, fields.numbers("order")).order, fields.numbers("shape")
        if len(shape) != len(order):
            raise Error("shape and order differ in length")
        e.check_powers("shape", shape)
        offset, block = ordered_bases(order, shape), ()
    return e.PaddedShared(
        fields.pads, LinearLayout.from_bases({"offset": offset}, shape).order, offset, block
    )


def _shared_linear(fields: Fields) -> e.Encoding:
    return e.SharedLinear(fields.bases("offset"), fields.bases("block", ()), fields.number("alignment"))


def _tensor_memory_cga(fields: Fields) -> Cga:
    if "CGALayout" in fields:
        fields.since("3.8")
        return Cga(fields.bases("CGALayout"))
    if "CTASplitM" in fields or "CTASplitN" in fields:
        fields.until("3.7")
    splits = (fields.number("CTASplitM", 1), fields.number("CTASplitN", 1))
    e.check_powers("CTASplitM and CTASplitN", splits)
    return Cga(ordered_bases((0, 1), splits))


def _tensor_memory(fields: Fields) -> e.Encoding:
    packing: dict[str, Any]
    if "unpacked" in fields:
        fields.until("3.5")
        packing = {"unpacked": fields.flag("unpacked"), "col_stride": None}
    else:
        fields.since("3.8" if "fp4Padded" in fields else "3.6")
        packing = {"col_stride": fields.number("colStride")}
    return e.TensorMemory(
        block_m=fields.number("blockM"),
        block_n=fields.number("blockN"),
        two_ctas=fields.flag("twoCTAs", False),
        fp4_padded=fields.flag("fp4Padded", False),
        cga=_tensor_memory_cga(fields),
        **packing,
    )


def _tensor_memory_scales(fields: Fields) -> e.Encoding:
    if "blockRepOrder" in fields:
        fields.since("3.9")
    return e.TensorMemoryScales(fields.word("blockRepOrder", "mnThenK"), _tensor_memory_cga(fields))


_READERS: dict[str, Callable[[Fields], e.Encoding]] = {
    e.Blocked.attribute: _blocked,
    e.Slice.attribute: lambda fields: e.Slice(fields.number("dim"), _parent(fields)),
    e.Linear.attribute: _linear(e.Linear),
    e.GenericLinear.attribute: _linear(e.GenericLinear),
    e.NvidiaMma.attribute: _nvidia_mma,
    e.AmdMfma.attribute: _mfma,
    e.AmdWmma.attribute: _wmma,
    e.DotOperand.attribute: lambda fields: e.DotOperand(
        fields.number("opIdx"), _parent(fields), fields.number("kWidth", 0)
    ),
    e.SwizzledShared.attribute: _swizzled(e.SwizzledShared),
    e.RotatingShared.attribute: _swizzled(e.RotatingShared),
    e.NvmmaShared.attribute: _nvmma,
    e.PaddedShared.attribute: _padded,
    e.SharedLinear.attribute: _shared_linear,
    e.TensorMemory.attribute: _tensor_memory,
    e.TensorMemoryScales.attribute: _tensor_memory_scales,
    e.Auto.attribute: lambda fields: e.Auto(),
}
