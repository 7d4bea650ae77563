"""Encodings as text, as each release of Triton prints them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.errors import Error
from workbench.layouts import encodings as e
from workbench.layouts.cga import Cga
from workbench.layouts.linear import Bases

RELEASES = ("3.4", "3.5", "3.6", "3.7", "3.8", "3.9")

FIRST_RELEASE = {
    "gluon.auto_encoding": "3.5",
    "ttg.padded_shared": "3.5",
    "ttg.shared_linear": "3.6",
    "ttg.generic_linear": "3.8",
}

Fields = dict[str, Any]
"""Values by key, in printing order. A field whose value is None is left out."""


def spell(encoding: e.Encoding, release: str | None, name: Callable[[e.Encoding], str] | None) -> str:
    """With no release, the newest spelling that loses nothing."""
    if release is not None:
        check_release(release)
    if isinstance(encoding, e.Opaque):
        return encoding.text
    speller = _Speller(encoding, release, name or (lambda parent: spell(parent, release, None)))
    speller.need(FIRST_RELEASE.get(encoding.attribute, RELEASES[0]), "it")
    return f"#{encoding.attribute}{speller.body()}"


def check_release(release: str) -> None:
    if release not in RELEASES:
        raise Error(f"Triton {release!r} is not a release that we know: use one of {', '.join(RELEASES)}")


def ordered_bases(order: e.Sizes, shape: e.Sizes) -> Bases:
    """The offset bases of a buffer that is laid out plainly, `order[0]` fastest."""
    return tuple(basis for dim in order for basis in e.steps_along(dim, len(order), shape[dim]))


class _Speller:
    def __init__(self, encoding: e.Encoding, release: str | None, name: Callable[[e.Encoding], str]) -> None:
        self.encoding = encoding
        self.release = release
        self.name = name

    def before(self, release: str, needed: bool = False) -> bool:
        """Whether to use the spelling that `release` replaced. With no release, only if it is `needed`."""
        return needed if self.release is None else self.release < release

    def need(self, release: str, what: str) -> None:
        if self.before(release):
            raise Error(f"Triton {self.release} cannot spell {self.encoding}: {what} is new in {release}")

    def body(self) -> str:
        match encoding := self.encoding:
            case e.Auto():
                return ""
            case e.PaddedShared():
                pads = ", ".join(f"{interval}:+{padding}" for interval, padding in encoding.pads)
                return f"<[{pads}] {_text(self.padded(encoding))}>"
            case e.SharedLinear():
                bases = {"offset": encoding.offset, "block": encoding.block or None}
                return f"<{_text(bases)}, alignment = {encoding.alignment}>"
            case e.TensorMemory():
                return f"<{_joined(self.tensor_memory(encoding))}>"
            case e.TensorMemoryScales():
                order = None if encoding.block_rep_order == "mnThenK" else encoding.block_rep_order
                if order:
                    self.need("3.9", "blockRepOrder")
                return f"<{_joined(self.tensor_memory_cga(encoding.cga) | {'blockRepOrder': order})}>"
        return f"<{_text(self.fields())}>"

    def fields(self) -> Fields:
        match encoding := self.encoding:
            case e.Blocked():
                return {
                    "sizePerThread": encoding.size_per_thread,
                    "threadsPerWarp": encoding.threads_per_warp,
                    "warpsPerCTA": encoding.warps_per_cta,
                    "order": encoding.order,
                    **self.cga(encoding.cga),
                }
            case e.Slice():
                return {"dim": encoding.dim, "parent": self.name(encoding.parent)}
            case e.DotOperand():
                parent = self.name(encoding.parent)
                return {"opIdx": encoding.op_idx, "parent": parent, "kWidth": encoding.k_width or None}
            case e.Linear():
                return {name: getattr(encoding, name) for name in ("register", "lane", "warp", "block")}
            case e.NvidiaMma():
                return {
                    "versionMajor": encoding.version_major,
                    "versionMinor": encoding.version_minor,
                    "warpsPerCTA": encoding.warps_per_cta,
                    **self.cga(encoding.cga),
                    "instrShape": encoding.instr_shape,
                }
            case e.AmdMfma():
                return self.mfma(encoding)
            case e.AmdWmma():
                return self.wmma(encoding)
            case e.SwizzledShared() | e.RotatingShared():
                return {
                    "vec": encoding.vec,
                    "perPhase": encoding.per_phase,
                    "maxPhase": encoding.max_phase,
                    "order": encoding.order,
                    **self.cga(encoding.cga),
                }
            case e.NvmmaShared():
                return self.nvmma(encoding)
        raise TypeError(f"no spelling for {encoding!r}")

    def cga(self, cga: Cga) -> Fields:
        if not cga:
            return {}
        if self.before("3.6", needed=cga.written is not None):
            return self.cta_lists(cga, len(cga.bases[0]))
        return {"CGALayout": cga.bases}

    def cta_lists(self, cga: Cga, rank: int) -> Fields:
        lists = cga.lists(rank)
        if lists is None:
            self.need("3.6", "such a CGALayout")
            return {"CGALayout": cga.bases}
        return {"CTAsPerCGA": lists.ctas, "CTASplitNum": lists.splits, "CTAOrder": lists.order}

    def mfma(self, mfma: e.AmdMfma) -> Fields:
        tiles = mfma.tiles_per_warp if any(count != 1 for count in mfma.tiles_per_warp) else None
        element = None if mfma.element_type == "f32" else mfma.element_type
        if tiles or element == "f64":
            self.need("3.5", "tilesPerWarp" if tiles else "f64")
        if self.before("3.5", needed=mfma.version_minor != 0):
            fields: Fields = {"versionMajor": mfma.version, "versionMinor": mfma.version_minor}
        else:
            fields = {"version": mfma.version}
        fields["warpsPerCTA"] = mfma.warps_per_cta
        if self.before("3.6", needed=len(mfma.instr_shape) == 2 or element == "i32"):
            return fields | {
                "tilesPerWarp": tiles,
                "instrShape": mfma.instr_shape[:2] if self.release else mfma.instr_shape,
                "isTransposed": mfma.is_transposed,
                **self.cga(mfma.cga),
                "elementType": None if self.before("3.5") else element,
            }
        # K does not change the layout. Where it is not known, it is that of the f16 or f64 instruction.
        usual_k = 4 if element == "f64" else {32: 8, 16: 16}.get(mfma.instr_shape[0], 64)
        return fields | {
            "instrShape": (*mfma.instr_shape, usual_k)[:3],
            "isTransposed": mfma.is_transposed,
            **self.cga(mfma.cga),
            "tilesPerWarp": tiles,
            "elementBitWidth": 64 if element == "f64" else None,
        }

    def wmma(self, wmma: e.AmdWmma) -> Fields:
        fields: Fields = {"version": wmma.version, "isTranspose": wmma.is_transposed}
        shape = None if wmma.instr_shape == (16, 16, 16) else wmma.instr_shape
        if shape or wmma.register_bases or wmma.version == 3 or (wmma.version == 1 and wmma.is_transposed):
            self.need("3.6", "such a WMMA")
        if not self.before("3.7"):
            # Triton prints neither the rank nor empty warp bases, but cannot read the text without them.
            bases = {"register": wmma.register_bases or None, "warp": wmma.warp_bases}
            rank = None if wmma.rank == 2 else wmma.rank
            return fields | {"rank": rank, "ctaLayout": bases, **self.cga(wmma.cga), "instrShape": shape}
        if wmma.grid(wmma.warps_per_cta, wmma.tiles_per_warp) != (wmma.warp_bases, wmma.register_bases):
            self.need("3.7", "such a ctaLayout")
        return fields | {
            "warpsPerCTA": wmma.warps_per_cta,
            **self.cga(wmma.cga),
            "tilesPerWarp": wmma.tiles_per_warp if wmma.register_bases else None,
            "instrShape": shape,
        }

    def nvmma(self, shared: e.NvmmaShared) -> Fields:
        fields: Fields = {
            "swizzlingByteWidth": shared.swizzling_byte_width,
            "transposed": shared.transposed,
            "elementBitWidth": shared.element_bit_width or None,
            "fp4Padded": shared.fp4_padded or None,
        }
        if shared.rank == 2:
            return fields | self.cga(shared.cga)
        if self.before("3.6"):
            return fields | self.cta_lists(shared.cga, shared.rank)
        # Beside a CGALayout, 3.6 and 3.7 do not print the rank, but cannot read the text without it.
        is_implied = shared.cga and not self.before("3.8")
        return fields | {"rank": None if is_implied else shared.rank, **self.cga(shared.cga)}

    def padded(self, shared: e.PaddedShared) -> Fields:
        if shared.offset is None:
            if self.release and not self.before("3.6"):
                raise Error(f"Triton {self.release} cannot spell {shared}: it needs the buffer's shape")
            return {"order": shared.order, **self.cga(shared.cga)}
        shape = e.reach((*shared.offset, (0,) * len(shared.order)))
        if shared.block or shared.offset != ordered_bases(shared.order, shape):
            self.need("3.6", "a padded layout with bases")
            return {"offset": shared.offset, "block": shared.block}
        return {"order": shared.order, "shape": None if self.before("3.6") else shape}

    def tensor_memory(self, memory: e.TensorMemory) -> Fields:
        fields: Fields = {"blockM": memory.block_m, "blockN": memory.block_n}
        # The two fields say the same only together with the element type. These are right for 32 bits.
        if self.before("3.6", needed=memory.col_stride is None):
            fields["unpacked"] = memory.unpacked is not False
        else:
            fields["colStride"] = memory.col_stride or 1
        if memory.two_ctas:
            self.need("3.6", "twoCTAs")
        if memory.fp4_padded:
            self.need("3.8", "fp4Padded")
        flags = {"twoCTAs": memory.two_ctas or None, "fp4Padded": memory.fp4_padded or None}
        return fields | self.tensor_memory_cga(memory.cga, memory.col_stride is None) | flags

    def tensor_memory_cga(self, cga: Cga, is_old: bool = False) -> Fields:
        splits = cga.splits(2)
        is_plain = cga.bases == ordered_bases((0, 1), splits)
        if not self.before("3.8", needed=is_old and is_plain):
            return {"CGALayout": cga.bases or None}
        if not is_plain:
            self.need("3.8", "such a CGALayout")
        return {
            key: count for key, count in zip(("CTASplitM", "CTASplitN"), splits, strict=True) if count > 1
        }


def _joined(fields: Fields) -> str:
    return ", ".join(f"{key} = {_text(value)}" for key, value in fields.items() if value is not None)


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, dict):
        return f"{{{_joined(value)}}}"
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)
