"""Layouts, conversions and bank conflicts as the front end draws them: bases, never a table of cells."""

from __future__ import annotations

import re
from collections.abc import Sequence

from workbench.errors import Error
from workbench.hardware import gpu_for, known_gpu
from workbench.hardware.banks import BANK_BYTES, Banks
from workbench.ir.graph import Graph, Op
from workbench.ir.types import MemDescType, ShapedType
from workbench.layouts import Auto, LinearLayout, PaddedShared, Shared
from workbench.layouts.banks import BankConflicts, bank_conflicts
from workbench.layouts.conversion import Conversion
from workbench.layouts.gf2 import Span, combine, log2
from workbench.layouts.layout import Layout, element_bits, layout
from workbench.layouts.meaning import shape_text
from workbench.layouts.suggestion import swizzles_for
from workbench.passes.memory.allocation import allocator_of, conversion_of, scratch_of
from workbench.widgets.questions import Json, topic

#: The script packs an owner into one 32-bit integer, and keeps a table for each row and each column.
MOST_OWNER_BITS, LONGEST_SIDE = 30, 1 << 22
#: A shared layout that names no element type is drawn as if it held these.
USUAL_ELEMENT = "f16"
KINDS = {
    "same": "free: nothing moves",
    "registers": "within each thread",
    "warp": "shuffles within a warp",
    "shared": "through shared memory",
}
_FIELD = re.compile(r"(?:(\w+) = |(?<=<))(\[[\d\s,:+\[\]]*\]|(?<== )\w+)")


class Layouts:
    """Answers the front end's questions about layouts, for one target's banks."""

    def __init__(self, target: str | None) -> None:
        self._gpu = known_gpu(target)
        self.target = self._gpu.name if self._gpu else None
        self._banks = (self._gpu or gpu_for(None)).banks

    @topic
    def layout(self, type_: str) -> Json:
        return layout_picture(layout(type_), self._banks)

    @topic
    def edit_layout(self, encoding: str, element: str | None, shape: str, fields: list[str]) -> Json:
        typed = iter(fields)
        edited = _FIELD.sub(
            lambda found: f"{found[1]} = {next(typed)}" if found[1] else next(typed), encoding
        )
        found = layout(edited, shape)
        return layout_picture(Layout(found.encoding, found.shape, element), self._banks)

    @topic
    def conversion(
        self, source: str, destination: str, release: str | None = None, target: str | None = None
    ) -> Json:
        return conversion_picture(layout(source).convert_to(destination, release=release, target=target))

    @topic
    def banks(self, registers: str, shared: str, access: str) -> Json:
        return banks_picture(self._conflicts(registers, shared, access))

    @topic
    def better_swizzle(self, registers: str, shared: str, access: str) -> Json:
        """The search is slow, so the picture does not wait for it."""
        return better_swizzle(self._conflicts(registers, shared, access))

    def _conflicts(self, registers: str, shared: str, access: str) -> BankConflicts:
        tensor = layout(registers)
        gpu = self._gpu or gpu_for(None, tensor.linear.inputs.get("lane", 1))
        return bank_conflicts(tensor, layout(shared), target=gpu.name, access=access)

    def movements(self, graph: Graph) -> dict[int, list[str]]:
        """For each op that moves a tensor, the question whose answer shows how."""
        found = {}
        for op in graph.ops("ttg.convert_layout", "ttg.local_load", "ttg.local_store", "ttg.local_alloc"):
            types = [
                value.type for value in (*op.operands, *op.results) if isinstance(value.type, ShapedType)
            ]
            if len(types) != 2 or any(
                type_.encoding is None or isinstance(type_.encoding, Auto) for type_ in types
            ):
                continue
            texts = [type_.text for type_ in sorted(types, key=lambda type_: isinstance(type_, MemDescType))]
            access = "load" if op.name == "ttg.local_load" else "store"
            is_conversion = op.name == "ttg.convert_layout"
            found[op.id] = (
                ["conversion", *texts, *allocator_of(op)] if is_conversion else ["banks", *texts, access]
            )
        return found

    def cost_of(self, op: Op) -> tuple[str, bool]:
        """A conversion's cost in words, and whether it goes through shared memory."""
        try:
            cost = conversion_of(op)
        except Error:
            return "cost unknown", False
        if cost.needs_shared_memory:
            return f"{scratch_of(op).bytes:,} bytes shared", True
        return KINDS[cost.kind], False


def layout_picture(shown: Layout, banks: Banks) -> Json:
    linear, encoding, text = shown.linear, shown.encoding, str(shown.encoding)
    if sum(map(len, linear.masks.values())) > MOST_OWNER_BITS or max(shown.shape, default=1) > LONGEST_SIDE:
        raise Error(
            f"a layout of {shape_text(shown.shape)} is too large to draw; `bases` and `owners` still answer"
        )
    if not linear.is_surjective:
        raise Error("some elements of this layout have no owner, so it cannot be drawn")
    sizes = ", ".join(f"{size:,} {name}s" for name, size in reversed(shown.sizes.items()) if size > 1)
    copies = f"; each element is held {shown.copies:,} times (◥)" if shown.copies > 1 else ""
    memory = None
    if isinstance(encoding, Shared):
        memory = {"banks": banks.count, "bankBytes": BANK_BYTES}
        memory["elementBytes"] = element_bits(shown.element or USUAL_ELEMENT) // 8
        sizes += f" of {shown.element or USUAL_ELEMENT}"
    return {
        "name": text.partition("<")[0],
        "text": text,
        "element": shown.element,
        "shape": shown.shape,
        "summary": f"{shape_text(shown.shape)}: {sizes or 'one owner'}{copies}",
        "fields": [[name or "padding", value] for name, value in _FIELD.findall(text)],
        "inputs": [{"name": name, "bases": bases} for name, bases in shown.bases.items()],
        "owners": [[linear.span.solve(bit) for bit in bits] for bits in _element_bits(linear)],
        "copies": shown.copy_steps,
        "padding": encoding.pads if isinstance(encoding, PaddedShared) else [],
        "memory": memory,
    }


def conversion_picture(shown: Conversion) -> Json:
    sides = [Layout(encoding, shown.source.shape) for encoding in shown.encodings]
    source, destination = (side.linear for side in sides)
    schemes = []
    if shown.needs_shared_memory:
        trips = 1 << len(shown.swizzled.repetitions)
        schemes = [
            {
                "name": "swizzled",
                "bytes": shown.swizzled.bytes,
                "note": f"in {trips} round trip{'s' * (trips > 1)}",
            },
            {
                "name": "padded",
                "bytes": shown.padded.bytes,
                "note": f"as {shape_text(shown.padded.padded_shape)}",
            },
        ]
    return {
        "layouts": [layout_picture(side, gpu_for(None).banks) for side in sides],
        "summary": KINDS[shown.kind],
        "why": f"{shown.why} This follows {shown.allocator}.",
        "leaves": [leaves(source, destination, within) for within in (["register"], ["register", "lane"])],
        "schemes": schemes,
    }


def leaves(source: LinearLayout, destination: LinearLayout, within: Sequence[str]) -> list[list[int]] | None:
    """A linear function of the element that is 0 if it stays with the thread, or the warp, that had it.

    `within` names the inputs that may change meanwhile. None if some copy of every element has to leave.
    """
    if any(source.inputs[name] != size for name, size in destination.inputs.items() if name not in within):
        return None
    had = [mask for name in within for mask in source.masks[name]]
    everything = Span([*had, *(1 << bit for bit in range(source.output_bits))])
    # For each bit of an owner afterwards: what it asks for, less what the same bit offered before.
    wants = [
        mask ^ (0 if name in within else source.masks[name][bit])
        for name, masks in destination.masks.items()
        for bit, mask in enumerate(masks)
    ]

    def lacks(owner: int | None) -> int:
        return (everything.solve(combine(wants, owner or 0)) or 0) >> len(had)

    if any(map(lacks, destination.span.kernel)):
        return None
    return [[lacks(destination.span.solve(bit)) for bit in bits] for bits in _element_bits(destination)]


def banks_picture(shown: BankConflicts) -> Json:
    shared = shown.shared.linear

    def request(lane: int, element: tuple[int, ...], address: int, banks: tuple[int, ...]) -> Json:
        first, word = shared.pack(element), address - address % BANK_BYTES
        elements = [shared.unpack(first ^ combine(shared.masks["offset"], at)) for at in range(shown.run)]
        words = [(bank, word + at * BANK_BYTES) for at, bank in enumerate(banks)]
        return {"lane": lane, "elements": elements, "words": words}

    lanes = len(shown.phases[0].accesses)
    sliced = "; the slice is drawn at the buffer's start" if shown.layout.shape != shown.shared.shape else ""
    served = f"{lanes} lanes at a time, {shown.banks.name}{sliced}"
    return {
        "shared": layout_picture(
            Layout(shown.shared.encoding, shown.shared.shape, f"i{shown.bits}"), shown.banks
        ),
        "ways": shown.ways,
        "access": "Load" if shown.is_load else "Store",
        "summary": f"{shown.instructions} x {shown.name}, {served}",
        "phases": [[request(*access) for access in phase.accesses] for phase in shown.phases],
        "worst": max(range(len(shown.phases)), key=lambda at: shown.phases[at].ways),
    }


def better_swizzle(shown: BankConflicts) -> Json:
    """A `#ttg.swizzled_shared` under which this one access has fewer conflicts and cycles, or None."""
    if shown.ways == 1:
        return None
    # Another order would only move the conflict to the buffer's other accesses.
    order = getattr(shown.shared.encoding, "order", None)
    found = min(
        (
            BankConflicts(
                shown.layout, Layout(encoding, shown.shared.shape), shown.bits, shown.gpu, shown.is_load
            )
            for encoding in swizzles_for(shown)
            if encoding.order == order or order is None
        ),
        key=lambda each: (each.ways, each.cycles),
        default=shown,
    )
    is_better = found.ways < shown.ways and found.cycles < shown.cycles
    return {"text": str(found.shared.encoding), "ways": found.ways} if is_better else None


def _element_bits(linear: LinearLayout) -> list[list[int]]:
    """For each dimension, the mask of each bit of its index."""
    lowest = (linear.dim_mask(dim) & -linear.dim_mask(dim) for dim in range(len(linear.shape)))
    return [[low << bit for bit in range(log2(size))] for low, size in zip(lowest, linear.shape, strict=True)]
