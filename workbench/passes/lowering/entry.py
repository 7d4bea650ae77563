"""Which function is the kernel, and what its caller must pass."""

from __future__ import annotations

from collections import defaultdict

from workbench.errors import Error, Place
from workbench.ir.attributes import decode
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.syntax import argument_attrs, writes
from workbench.ir.types import PointerType, ScalarType, TensorDescType, element_of
from workbench.passes import control_flow
from workbench.passes.lowering.spread import register_type
from workbench.runtime.signature import Parameter, Signature


def entry_point(graph: Graph, name: str = "") -> Op:
    """The function with this name, or else the module's only public one."""
    defined = [function for function in graph.functions if function.regions[0]]
    called = {op.attrs["callee"].removeprefix("@").strip('"') for op in graph.ops("tt.call")}
    if name:
        found = [function for function in defined if function.attr("sym_name") == name]
    else:
        found = [
            function
            for function in defined
            if function.attr("sym_visibility", "public") == "public"
            and function.attr("sym_name") not in called
        ]
    if len(found) == 1:
        return found[0]
    names = ", ".join(function.attr("sym_name") for function in defined) or "none"
    problem = f"no function '{name}'" if name else f"{len(found)} kernels, so name one with kernel="
    raise Error(f"the module has {problem} (its functions: {names})", graph.root.place or Place(graph.file))


def signature_of(graph: Graph, function: Op) -> Signature:
    written = _written_through(graph)
    parameters: list[Parameter] = []
    arguments = function.body.arguments
    derived = 0
    for value in arguments:
        type_ = value.type
        divisibility = decode(argument_attrs(function, value.index).get("tt.divisibility", "1"))
        described = Parameter(value.name, "scalar", str(type_), (), divisibility, value in written)
        if isinstance(type_, PointerType) and isinstance(type_.pointee, ScalarType | PointerType):
            element = str(type_.pointee) if isinstance(type_.pointee, ScalarType) else "i64"
            parameters.append(described._replace(kind="pointer", element=element, registers=("i64",)))
        elif isinstance(type_, TensorDescType):
            geometry = ("i32",) * type_.block.rank + ("i64",) * type_.block.rank
            element = str(type_.block.element)
            parameters.append(
                described._replace(kind="descriptor", element=element, registers=("i64", *geometry))
            )
            # Triton passes a descriptor's shape and strides again, as the arguments after it.
            following = arguments[value.index + 1 : value.index + 1 + len(geometry)]
            derived = len(geometry) if tuple(str(each.type) for each in following) == geometry else 0
        elif isinstance(type_, ScalarType):
            kind = "derived" if derived else "scalar"
            parameters.append(described._replace(kind=kind, registers=(register_type(type_),)))
            derived = max(0, derived - 1)
        else:
            raise function.error(f"cannot be a kernel: {value!r} is a {type_}, not a number or a pointer")
    partitions = [sum(op.attr("partitionNumWarps")) for op in graph.ops("ttg.warp_specialize")]
    return Signature(
        name=function.attr("sym_name"),
        parameters=tuple(parameters),
        num_warps=graph.num_warps + max(partitions, default=0),
        warp_size=graph.warp_size,
        shared_bytes=graph.root.attr("ttg.shared", 0),
        place=function.place,
    )


def _written_through(graph: Graph) -> set[Value]:
    """The values from which the address of some write is computed."""
    ops = graph.ops()
    functions = {op.attr("sym_name"): op for op in ops if op.name == "tt.func"}
    flows = control_flow.flows(ops)
    for op in ops:
        if op.name == "tt.call" and (callee := control_flow.callee_of(op, functions)):
            flows += control_flow.call_flows(op, callee)
    sources = defaultdict(list)
    for flow in flows:
        sources[flow.target].append(flow.source)
    # A tensor map is written into scratch memory, and so hides the array behind it.
    for op in ops:
        if op.name == "ttng.tensormap_create":
            sources[op.operands[0]].append(op.operands[1])
    pending = [value for op in ops if op.name != "ttng.tensormap_create" for value in writes(op)]
    found: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += sources[value]
            pending += _address_operands(value.defining_op)
    return found


def _address_operands(op: Op | None) -> list[Value]:
    if op is None or op.name == "tt.load" or op.regions:
        return []
    pointers = [value for value in op.operands if isinstance(element_of(value.type), PointerType)]
    return pointers or list(op.operands)
