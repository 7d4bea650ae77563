"""Lets the TMA store that ends a tile run on while the next tile is computed."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Op
from workbench.ir.ops import row_of
from workbench.passes.decompose.rewrite_descriptors import DescriptorSite, is_tensor_map, start_store
from workbench.passes.inserting import Site
from workbench.passes.pipelining.schedule import may_overlap
from workbench.passes.step import Step


def lone_store(loop: Op) -> Op | None:
    """The loop's only TMA store, if nothing else in the loop can touch its array or its tensor map."""
    accesses = [op for op in loop.walk() if row_of(op).reads_global or row_of(op).writes_global]
    stores = [op for op in accesses if op.name == "tt.descriptor_store"]
    if len(stores) != 1 or stores[0].block is not loop.body or not is_tensor_map(stores[0].operands[0]):
        return None
    (store,) = stores
    if loop.contains(store.operands[0]):
        return None  # The next iteration would write its own map over the one that the copy still reads.
    others = [op.operands[0] for op in accesses if op is not store]
    return None if any(may_overlap(store.operands[0], each) for each in others) else store


def overlap_store(store: Op) -> Iterator[Step]:
    loop, site = store.block.parent, DescriptorSite(store)
    type_ = site.buffer_for(store.operand("src").type, mutable=True)
    buffer, after = Site(loop).value("stored", "ttg.local_alloc", [], type_), Site(loop.next or loop)
    wait = site.create("ttng.async_tma_store_wait", pendings=0)
    site.create("ttg.local_store", [site.source(), buffer])
    copy = start_store(site, buffer)
    site.erase_store()
    after.create("ttng.async_tma_store_wait", pendings=0)
    after.create("ttg.local_dealloc", [buffer])
    why = "It gets a buffer of its own, and is awaited only when the next iteration is to fill that again."
    yield Step("async-store", why, [copy, wait], [buffer], "runs on into the next iteration")
