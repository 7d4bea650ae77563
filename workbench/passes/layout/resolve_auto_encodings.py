"""Gives an encoding to each of Gluon's auto tensors, spreading outwards from the `set_auto_layout` calls.

It mirrors Gluon's ResolveAutoEncodings.

Firm encodings spread first, as far as they can. Only then does an encoding cross an op through which it may
vary, such as a reshape, the offers being taken in an order that depends on nothing but the encodings. So a
firm encoding always wins, and the order of the ops does not matter.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.types import TensorType, Type
from workbench.layouts import Auto, Encoding, Linear
from workbench.passes.layout.auto_encoding_errors import Assignment, conflict, unresolved
from workbench.passes.layout.links import FLOW, MAY_VARY, SAME, Link, links_of, set_encoding
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step


@compiler_pass
def resolve_auto_encodings(graph: Graph) -> Iterator[Step]:
    ops = graph.ops()
    for function in (op for op in ops if op.name == "tt.func"):
        _check_boundary(function)
    values = [value for op in ops for value in op.defined_values]
    auto_types = set(filter(_is_auto, {value.type for value in values}))
    autos = [value for value in values if value.type in auto_types]
    seeds = [op for op in ops if op.name == "gluon.set_auto_layout"]
    if not autos and not seeds:
        yield Step("no-auto", "No tensor leaves its encoding to be inferred.", decision="nothing to do")
        return

    propagation = _Propagation(ops, set(autos))
    for seed in seeds:
        yield from propagation.seed(seed)
    yield from propagation.spread()
    yield from propagation.cross_may_vary_ops()
    for value in autos:
        if value not in propagation.assigned:
            yield from unresolved(value, propagation.links, propagation.assigned)

    for seed in seeds:
        why = f"{seed.operands[0]} now has this encoding itself."
        step = Step("remove-seed", why, [seed], seed.operands, "erased")
        seed.replace_with(*seed.operands)
        yield step


class _Propagation:
    def __init__(self, ops: Sequence[Op], autos: set[Value]) -> None:
        self.links: dict[Value, list[Link]] = defaultdict(list)
        for op in ops:
            if not autos.isdisjoint(op.operands):
                for link in links_of(op):
                    _, _, source, target = link
                    if source in autos and target in autos:
                        self.links[source].append(link)
                        self.links[target].append(link)
        self.assigned: dict[Value, Assignment] = {}
        self.worklist: deque[Value] = deque()
        #: What has left the worklist since the last step.
        self.popped: list[int] = []
        #: Encodings that wait on the far side of an op through which they may vary.
        self.offers: list[Assignment] = []
        self.misfits: set[tuple[Value, Encoding]] = set()

    def seed(self, op: Op) -> Iterator[Step]:
        value, wanted = op.operands[0], op.result.type
        assert isinstance(wanted, TensorType) and wanted.encoding is not None
        request = Assignment(value, wanted.encoding, op)
        if value not in self.assigned:
            yield self._assign(request)
        elif self.assigned[value].encoding != request.encoding:
            yield from conflict(self.assigned[value], request)

    def spread(self) -> Iterator[Step]:
        """Empty the worklist, passing each value's encoding over its links."""
        while self.worklist:
            known = self.assigned[self.worklist.popleft()]
            value = known.value
            self.popped.append(value.id)
            for link in self.links[value]:
                if link is known.link:
                    continue
                other = link.other(value)
                settled = self.assigned.get(other)
                if settled and _agree(link, known, settled.encoding):
                    continue
                encoding = known.encoding if link.kind == SAME else link.infer(value, known.encoding)
                loose = link.kind in MAY_VARY
                may_vary = known.may_vary or loose
                offer = Assignment(other, encoding or known.encoding, known.seed, known, link, may_vary)
                if settled:
                    yield from conflict(settled, offer)
                elif encoding and loose:
                    self.offers.append(offer)
                elif encoding:
                    yield self._assign(offer)

    def cross_may_vary_ops(self) -> Iterator[Step]:
        """Take the offers in waves, nearest to a seed first. Those that do not fit are tried last."""
        last_resorts: list[Assignment] = []
        while self.offers or last_resorts:
            wave, self.offers = sorted(self.offers, key=_preference), []
            for offer in wave or [last_resorts.pop()]:
                if offer.value in self.assigned:
                    continue
                if wave and not self._fits(offer):
                    last_resorts.append(offer)
                    continue
                yield self._assign(offer)
                yield from self.spread()

    def _fits(self, offer: Assignment) -> bool:
        """Whether an offer would spread over firm links without meeting an op that cannot take it."""
        trial, pending = {offer.value: offer.encoding}, [offer.value]
        fits = True
        while pending and fits:
            value = pending.pop()
            known = Assignment(value, trial[value], offer.seed)
            fits = (value, known.encoding) not in self.misfits
            for link in self.links[value]:
                other = link.other(value)
                if settled := self.assigned[other].encoding if other in self.assigned else trial.get(other):
                    fits = fits and _agree(link, known, settled)
                elif not (encoding := link.infer(value, known.encoding)):
                    fits = False
                elif not link.may_vary:
                    trial[other] = encoding
                    pending.append(other)
        if not fits:
            self.misfits.update(trial.items())
        return fits

    def _assign(self, new: Assignment) -> Step:
        value, _, seed, origin, link, may_vary = new
        self.assigned[value] = new
        self.worklist.append(value)
        set_encoding(value, new.encoding)
        popped, self.popped = tuple(self.popped), []
        encoding = str(new.encoding)
        return Step(
            "propagate" if link else "seed",
            _reason(link, origin.value) if link and origin else "set_auto_layout asks for this encoding.",
            (link.op if link else seed,),
            (value,),
            encoding,
            came_from=origin.value.id if origin else None,
            inference=link.kind if link else "seed",
            direction=link.direction_from(origin.value) if link and origin else "seed",
            encoding=encoding,
            may_vary=may_vary,
            popped=popped,
            pushed=(value.id,),
        )


def _agree(link: Link, known: Assignment, other: Encoding) -> bool:
    if link.kind in (SAME, FLOW):
        return known.encoding == other
    return (
        link.accepts(known.encoding, other)
        if known.value is link.source
        else link.accepts(other, known.encoding)
    )


def _preference(offer: Assignment) -> tuple[bool, bool, str, str]:
    """A gather's source takes any layout, so it waits; a named encoding says more than its bases."""
    loose = offer.link is not None and offer.link.kind == "tt.gather"
    return loose, isinstance(offer.encoding, Linear), str(offer.encoding), str(offer.value.type)


def _reason(link: Link, origin: Value) -> str:
    if link.kind == SAME:
        return f"{link.op.name} needs it to have the same encoding as %{origin.name}."
    if link.kind == FLOW:
        return f"{link.op.name} hands {link.source} on as {link.target}, so the two have one type."
    side = "operand" if origin is link.source else "result"
    caveat = " No fixed encoding reached it, and others might do as well." if link.may_vary else ""
    return f"It follows from the {side} {origin} of {link.kind}.{caveat}"


def _is_auto(type_: Type) -> bool:
    return isinstance(type_, TensorType) and isinstance(type_.encoding, Auto)


def _check_boundary(function: Op) -> None:
    takes, _, gives = function.attrs.get("function_type", "").partition("->")
    for verb, types in (("takes", takes), ("returns", gives)):
        if f"#{Auto.attribute}" in types:
            raise function.error(
                f"@{function.attr('sym_name')} {verb} an auto encoding, which cannot be inferred "
                "across a call: inline the function, or call set_auto_layout on this side of it"
            )
