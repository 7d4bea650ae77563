"""Where a conversion goes along a chain of elementwise ops, and whether a value is computed again instead."""

from __future__ import annotations

from collections.abc import Generator, Iterator

from workbench.ir.graph import Op, Value
from workbench.ir.ops import is_pure, row_of
from workbench.ir.types import bit_width
from workbench.layouts import Encoding
from workbench.passes.layout.costs import SIMPLE_OP, arithmetic_cost, op_cycles, total
from workbench.passes.layout.groups import Ties
from workbench.passes.layout.links import tensor_of, tensors
from workbench.passes.layout.pricing import Prices
from workbench.passes.layout.spreading import Request
from workbench.passes.layout.weighing import Choice, Option
from workbench.passes.step import Step
from workbench.walks import reachable


def place_conversion(
    value: Value, old: Encoding, new: Encoding, requests: dict[Value, Request], ties: Ties, prices: Prices
) -> Iterator[Step]:
    """Elements may be narrower at another place of the chain, or be in shared memory, or outside a loop."""

    def has(each: Value | None, encoding: Encoding) -> bool:
        return each in requests and requests[each].encoding == encoding

    chain = [value]
    while has(chain[0], old) and len(chain[0].users) == 1 and has(before := _made_from(chain[0], ties), old):
        assert before
        chain.insert(0, before)
    while len(users := chain[-1].users) == 1 and len(users[0].results) == 1:
        if not has(after := users[0].result, new) or _made_from(after, ties) is not chain[-1]:
            break
        chain.append(after)

    # Among places that are alike, only the present one is worth a look.
    def kind(each: Value) -> object:
        return bit_width(each.type), each.block, each.defining_op in prices.copied

    places = list({kind(each): each for each in (*chain, value)}.values())
    if len(places) == 1:
        return
    places.sort(key=lambda each: each is not value)
    options = []
    for place in places:
        at = chain.index(place)
        parts = [prices.conversion(place, old, new)]
        if chain[0].defining_op in prices.copied:
            parts.append(prices.reading(chain[0], old if at else new))
        for position, each in enumerate(chain[1:], 1):
            parts += prices.computing(each, old if position <= at else new)
        options.append(Option(f"Converting {place}, of {tensor_of(place).element},", new, total(parts)))
    choice = Choice("conversion", (), [value], options)
    yield from choice.steps()
    at, anchors = chain.index(places[choice.winner]), (requests[chain[0]].anchor, chain[-1].users[0])
    if has(chain[-1], new):
        anchors = anchors[0], requests[chain[-1]].anchor
    for position, each in enumerate(chain[1:], 1):
        requests[each] = Request(old, anchors[0]) if position <= at else Request(new, anchors[1])


def _made_from(value: Value, ties: Ties) -> Value | None:
    """The one tensor that an elementwise op makes it from, besides cheap ones."""
    op = value.defining_op
    if not (op and row_of(op).elementwise and is_pure(op) and len(op.results) == 1):
        return None
    sources = set(tensors(op.operands)) - ties.cheap
    return sources.pop() if len(sources) == 1 else None


def choose_homes(op: Op, wanted: list[Encoding], prices: Prices) -> Generator[Step, None, list[Encoding]]:
    """The encodings in which to compute a cheap value. Any other is converted from the first.

    Only divisions and functions cost enough to ask, and not those of runs, whose elements share the work.
    """
    if op_cycles(op) == SIMPLE_OP or max(prices.infos[op.result].contiguity) > 1:
        return wanted
    value, tensor = op.result, tensor_of(op.result)
    cycles = sum(map(op_cycles, reachable([op], _elementwise_inputs))) * prices.runs[op.block]

    def computing(encoding: Encoding) -> float:
        return arithmetic_cost(tensor, encoding, cycles).cycles

    # The default layout is never replicated more than it must be.
    home, homes = min([*wanted, prices.program.default(tensor.shape)], key=computing), list[Encoding]()
    for encoding in wanted:
        if encoding == home:
            continue
        converted = [prices.conversion(value, home, encoding)]
        if home not in (*wanted, *homes):
            converted.append(arithmetic_cost(tensor, home, cycles))
        options = [
            Option(
                f"Computing {value} in its user's layout", encoding, arithmetic_cost(tensor, encoding, cycles)
            ),
            Option("Computing it once and converting it", home, total(converted)),
        ]
        choice = Choice("recompute", [op], [value], options)
        yield from choice.steps()
        homes.append(options[choice.winner].encoding)
    return sorted(dict.fromkeys([*homes, *[home] * (home in wanted)]), key=lambda each: each != home)


def _elementwise_inputs(op: Op) -> list[Op]:
    sources = (value.defining_op for value in tensors(op.operands))
    return [source for source in sources if source and row_of(source).elementwise]
