"""Turns plain TTIR into TTGIR: gives every tensor an encoding, with few conversions between them.

It does the work of Triton's ConvertTritonToTritonGPU, Coalesce, AccelerateMatmul and RemoveLayoutConversions.

Dots and memory ops say what they want (`anchors`), and their requests spread over their `groups`. Each way to
do that has its `costs`, and the cheapest is kept (`propagation`). Then each op in turn takes the encoding
requested for its result, and demands encodings of its operands. Index arithmetic is rematerialized in each
encoding that is demanded of it; any other value is converted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from workbench.errors import Error
from workbench.ir.attributes import Attribute
from workbench.ir.graph import Graph, Op, Use, Value
from workbench.ir.ops import function_type, row_of
from workbench.ir.types import PointerType, TensorType, Type
from workbench.layouts import Blocked, Encoding, Linear, linear_layout
from workbench.passes.axis.assumptions import LIKELY
from workbench.passes.axis_info import read_hints, solve
from workbench.passes.control_flow import first_user, flows_of
from workbench.passes.layout.anchors import Program
from workbench.passes.layout.async_mmas import choose_mmas
from workbench.passes.layout.groups import Ties, moved_by
from workbench.passes.layout.links import (
    RESHAPING,
    SAME,
    Link,
    encoded,
    links_of,
    rematerialize,
    set_encoding,
    shape_of,
    tensors,
)
from workbench.passes.layout.placing import choose_homes
from workbench.passes.layout.pricing import Prices
from workbench.passes.layout.propagation import Propagation
from workbench.passes.layout.staged import weigh_swizzle
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

#: Both sides of a call must agree, so tensors cross it in the default layout.
_CALLS = ("tt.call", "tt.return")


@compiler_pass
def assign_layouts(
    graph: Graph, target: str = "", num_warps: int = 0, async_mma: bool = False
) -> Iterator[Step]:
    """The options default to the module's attributes, and without those to the CPU and 4 warps.

    With `async_mma`, a dot may get an instruction that reads shared memory itself.
    """
    ops = graph.ops()
    if _has_layouts(graph, ops):
        yield Step("has-layouts", "Every tensor already has an encoding.", decision="nothing to do")
        return
    program = Program.named(target or graph.target or "cpu", num_warps or graph.num_warps)
    graph.root.set_attr("ttg.num-ctas", 1)
    graph.root.set_attr("ttg.num-warps", program.num_warps)
    graph.root.set_attr("ttg.target", program.gpu.name)
    graph.root.set_attr("ttg.threads-per-warp", program.warp_size)
    why = f"A program is {program.num_warps} warps of {program.warp_size} lanes, as on {program.gpu.name}."
    yield Step("machine", why, [graph.root], decision=program.gpu.name)

    infos = solve(graph, LIKELY, read_hints(graph))
    for op in ops:
        if "allow_reorder" in op.attrs:
            op.set_attr("allow_reorder", None)
            why = "The elements can keep their order at no cost, since the result's layout is ours to choose."
            yield Step("keep-order", why, [op], op.results, "keeps the order")
    if async_mma:
        yield from choose_mmas(graph, infos, program)
        ops = graph.ops()
    ties, prices = Ties(ops), Prices(ops, infos, program)
    cheap, requests = ties.cheap, Propagation(ties, prices)
    yield from requests.spread()
    assignment = _Assignment(requests, program)
    for op in ops:
        if not (op.results and op.results[0] in cheap):
            yield from assignment.settle(op)
    for op in reversed(ops):
        if op.results and op.results[0] in cheap:
            yield from assignment.compute_where_needed(op)
    yield from assignment.convert_the_rest()
    for op in ops:
        if op.name == "ttg.local_alloc" and op.operands:
            yield from weigh_swizzle(op, prices)


def _has_layouts(graph: Graph, ops: Sequence[Op]) -> bool:
    values = [value for op in ops for value in op.defined_values]
    values = list({value.type: value for value in reversed(values)}.values())[::-1]  # one of each type
    for value in values:
        block = value.type.pointee if isinstance(value.type, PointerType) else None
        if isinstance(block, TensorType) and block.encoding is None:
            raise Error(f"{value} is a block pointer: run rewrite-block-pointers first", value.place)
    bare = [value for value in tensors(values) if _encoding(value) is None]
    if bare and len(bare) < len(tensors(values)):
        raise Error(
            f"{bare[0]} has no encoding, though other tensors do: give all one or none", bare[0].place
        )
    return not bare and (bool(tensors(values)) or "ttg.num-warps" in graph.root.attrs)


class _Assignment:
    def __init__(self, requests: Propagation, program: Program) -> None:
        self.requests = requests
        self.program = program
        #: For each value, the uses that want it in each encoding.
        self.demands: dict[Value, dict[Encoding, list[Use]]] = defaultdict(dict)

    def settle(self, op: Op) -> Iterator[Step]:
        """Give the op's results their encodings, and note what it demands of its operands."""
        if op.name == "tt.func":
            given = self._settle_function(op)
        elif row_of(op).forwards:
            given = self._settle_flows(op)
        elif op.regions and op.name.startswith("scf."):
            return  # Its terminators give it its results.
        else:
            given = self._settle_plain(op)
        for value, encoding in given.items():
            set_encoding(value, encoding)
        for value, encoding in given.items():
            request = self.requests.of_value.get(value)
            if request and request.encoding == encoding:
                why, cause = (
                    f"It is tied to the {request.anchor.name}, and so takes its layout.",
                    [request.anchor],
                )
                if request.anchor is op:
                    why, cause = "This is the layout that the op itself asks for.", []
            else:
                why, cause = "It takes the layout that follows from its operands, or else the default.", []
            yield Step("layout", why, [op, *cause], [value], str(encoding), encoding=str(encoding))

    def _settle_plain(self, op: Op) -> dict[Value, Encoding]:
        operands, results = tensors(op.operands), tensors(op.results)
        if not operands and not results:
            return {}
        wanted: dict[Value, Encoding] = {}
        links = links_of(op)
        through = next((link for link in links if link.kind not in (SAME, "tt.gather")), None)
        if op in self.requests.dots:
            a, b, result, _ = self.requests.dots[op]
            for position, encoding in enumerate((a, b, result)):
                if encoding and isinstance(op.operands[position].type, TensorType):
                    self._demand(op, position, encoding)
            return {op.result: result}
        if op in self.requests.of_anchor:
            tied = [moved_by(op)] if row_of(op).takes_descriptor else [*operands, *results]
            wanted = {value: self.requests.of_anchor[op].encoding for value in tied if value}
        elif through:
            source, target = self._across(through)
            wanted = dict.fromkeys(operands, source) | dict.fromkeys(results, target)
        elif op.name == "tt.cat":
            half = self._blocked(operands[0])
            wanted = dict.fromkeys(operands, half) | {op.result: _twice(half, shape_of(operands[0]))}
        elif op.name == "tt.dot_scaled":
            wanted = dict.fromkeys([op.result, op.operands[2]], self._preferred([op.result]))
        elif op.name in _CALLS:
            wanted = {value: self._default(value) for value in (*operands, *results)}
        elif tied := [value for link in links if link.kind == SAME for value in (link.target, link.source)]:
            wanted = dict.fromkeys(tied, self._preferred(tied))
        for position, value in enumerate(op.operands):
            if isinstance(value.type, TensorType):
                self._demand(op, position, wanted.get(value) or _encoding(value) or self._default(value))
        return {value: wanted.get(value) or self._blocked(value) for value in results}

    def _across(self, link: Link) -> tuple[Encoding, Encoding]:
        """The encodings on both sides of an op that reshapes. Of a reduction, convert the result."""
        source, target = link.source, link.target
        have, request = _encoding(source), self.requests.of_value.get(target)
        if have and request and link.accepts(have, request.encoding) and link.kind != "tt.split":
            return have, request.encoding
        follows = have and link.infer(source, have)
        if have and follows and (not request or link.kind in ("tt.reduce", "tt.split")):
            return have, follows
        needed = request and link.infer(target, request.encoding)
        if request and needed and link.kind != "tt.split":
            return needed, request.encoding
        defaults = self._default(source), link.infer(target, self._default(target))
        for encoding in filter(None, (needed, have, *defaults)):
            if follows := link.infer(source, encoding):
                return encoding, follows
        raise link.op.error("fits no layout that we can give it")

    def _settle_flows(self, op: Op) -> dict[Value, Encoding]:
        receivers: dict[int, list[Value]] = defaultdict(list)
        for flow in flows_of(op):
            if isinstance(flow.source.type, TensorType):
                receivers[flow.position].append(flow.target)
        given: dict[Value, Encoding] = {}
        for position, targets in receivers.items():
            encoding = _encoding(targets[0]) or self._preferred([*targets, op.operands[position]])
            self._demand(op, position, encoding)
            given |= {target: encoding for target in targets if _encoding(target) is None}
        return given

    def _settle_function(self, function: Op) -> dict[Value, Encoding]:
        def spelt(types: Iterable[Type]) -> str:
            return ", ".join(
                str(encoded(each, self.program.default(each.shape)) if isinstance(each, TensorType) else each)
                for each in types
            )

        takes, gives = function_type(function)
        if any(isinstance(each, TensorType) for each in (*takes, *gives)):
            function.set_attr("function_type", Attribute(f"({spelt(takes)}) -> ({spelt(gives)})"))
        arguments = function.body.arguments if function.regions[0] else ()
        return {value: self._default(value) for value in tensors(arguments)}

    def _preferred(self, values: Sequence[Value]) -> Encoding:
        """For values that share a layout: what is requested for the first, or else what any of them has."""
        if request := self.requests.of_value.get(values[0]):
            return request.encoding
        return next(filter(None, map(_encoding, values)), None) or self._default(values[0])

    def _blocked(self, value: Value) -> Encoding:
        encoding = _encoding(value) or self._preferred([value])
        return encoding if isinstance(encoding, Blocked) else self._default(value)

    def _default(self, value: Value) -> Encoding:
        return self.program.default(shape_of(value))

    def _demand(self, op: Op, position: int, encoding: Encoding) -> None:
        self.demands[op.operands[position]].setdefault(encoding, []).append(Use(op, position))

    def compute_where_needed(self, op: Op) -> Iterator[Step]:
        """The op itself serves the first demand, and a copy each of the others."""
        value = op.result
        demands = self.demands.pop(value, None) or {self._default(value): []}
        homes = yield from choose_homes(op, list(demands), self.requests.prices)
        first, *others = [(encoding, demands.pop(encoding, [])) for encoding in homes]
        if demands:
            self.demands[value] = demands
        for encoding, uses in (*others, first):
            if encoding is first[0]:
                maker = op
                set_encoding(value, encoding)
                rule, why = "layout", "It is cheap index arithmetic, so it takes the layout of its user."
            else:
                maker = rematerialize(op, encoded(value.type, encoding), after=op)
                _redirect(uses, maker.result)
                rule, why = (
                    "recompute",
                    f"Computing {value} again in this layout (rematerialization) beats converting it.",
                )
            links = links_of(maker) if maker.name in RESHAPING else ()
            needed = links[0].infer(maker.result, encoding) if links else encoding
            assert needed is not None
            for position, operand in enumerate(maker.operands):
                if isinstance(operand.type, TensorType):
                    self._demand(maker, position, needed)
            users = [use.op for use in uses[:1]]
            yield Step(rule, why, [maker, *users], [maker.result], str(encoding), encoding=str(encoding))

    def convert_the_rest(self) -> Iterator[Step]:
        for value, demands in self.demands.items():
            for encoding, uses in demands.items():
                if encoding == _encoding(value):
                    continue
                user = first_user(value, [use.op for use in uses])
                convert = user.graph.create(
                    "ttg.convert_layout",
                    [value],
                    [encoded(value.type, encoding)],
                    before=user,
                    result_name=value.name,
                )
                _redirect(uses, convert.result)
                why = f"The {uses[0].op.name} needs {value} in another layout than its producer gives."
                yield Step(
                    "convert", why, [convert, uses[0].op], [value], str(encoding), encoding=str(encoding)
                )


def _redirect(uses: Iterable[Use], value: Value) -> None:
    for op, position in uses:
        op.set_operand(position, value)


def _twice(half: Encoding, shape: tuple[int, ...]) -> Encoding:
    """The layout of `tt.cat`: each thread keeps what it has of the first operand, and then of the second."""
    bases = linear_layout(half, shape).bases
    return Linear((*bases["register"], (shape[0], *[0] * (len(shape) - 1))), bases["lane"], bases["warp"])


def _encoding(value: Value) -> Encoding | None:
    return value.type.encoding if isinstance(value.type, TensorType) else None
