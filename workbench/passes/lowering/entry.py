"""Which function is the kernel, and what its caller must pass."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

from workbench.errors import Error, Place
from workbench.hardware.tensor_memory import ADDRESS_BYTES
from workbench.ir.attributes import decode
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import argument_attrs, row_of, writes
from workbench.ir.types import TOKEN, PointerType, ScalarType, TensorDescType, TensorType, Type, element_of
from workbench.passes import control_flow
from workbench.passes.lowering.arithmetic.integers import offset_address
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.control import note_divisibility
from workbench.passes.lowering.target import Hints
from workbench.passes.memory.allocation.sizes import is_shared
from workbench.passes.plans.global_scratch import global_scratch_of
from workbench.passes.plans.partitions import workers_of
from workbench.passes.plans.registers import bytes_of, register_type
from workbench.passes.plans.tensor_maps import tensor_map_shape, uses_tensor_maps
from workbench.signature import PADS_WITH_NAN, ROUNDS_TO_TF32, Parameter, Signature
from workbench.walks import reachable


def entry_point(graph: Graph, name: str = "") -> Op:
    """The function with this name, or else the module's only public one."""
    defined = [function for function in graph.functions if function.regions[0]]
    called = set(control_flow.callees(graph.ops()).values())
    if name:
        found = [function for function in defined if function.attr("sym_name") == name]
    else:
        found = [
            function
            for function in defined
            if function.attr("sym_visibility", "public") == "public" and function not in called
        ]
    if len(found) == 1:
        return found[0]
    if not defined:
        raise Error("the module has no tt.func with a body to compile", graph.root.place or Place(graph.file))
    names = ", ".join(function.attr("sym_name") for function in defined)
    problem = f"no function '{name}'" if name else f"{len(found)} kernels, so name one with kernel="
    raise Error(f"the module has {problem} (its functions: {names})", graph.root.place or Place(graph.file))


def signature_of(graph: Graph, function: Op, has_tensor_maps: bool = False) -> Signature:
    """`has_tensor_maps` is the target's."""
    takes_maps = has_tensor_maps and uses_tensor_maps(graph)
    written, arguments = written_through(graph, graph.ops()), function.body.arguments
    parameters = [
        _parameter(function, value, takes_maps)._replace(written=value in written) for value in arguments
    ]
    for at, parameter in enumerate(parameters):
        if parameter.kind == "pointer" and (
            count := _count_descriptor_fields(arguments[at], arguments[at + 1 :])
        ):
            rank, following = count // 4, slice(at + 1, at + 1 + count)
            parameters[at] = parameter._replace(kind="descriptor", registers=_descriptor_registers(rank))
            parameters[following] = [each._replace(kind="derived") for each in parameters[following]]
        elif parameter.kind == "descriptor":
            # Triton passes a descriptor's shape and strides again, as the arguments after it.
            following = slice(at + 1, at + 1 + 2 * parameter.rank)
            if tuple(str(value.type) for value in arguments[following]) == parameter.registers[1:-1]:
                parameters[following] = [each._replace(kind="derived") for each in parameters[following]]
        elif parameter.kind == "tensor":
            parameters[at] = parameter._replace(written=False)
    return Signature(
        name=function.attr("sym_name"),
        parameters=tuple(parameters),
        num_warps=workers_of(function).end,
        warp_size=graph.warp_size,
        shared_bytes=shared_bytes_of(graph),
        place=function.place,
        scratch_bytes=global_scratch_of(function).bytes if has_tensor_maps else 0,
    )


def shared_bytes_of(graph: Graph) -> int:
    """`tcgen05.alloc` answers in shared memory, which the kernel may have no other use for."""
    return max(graph.root.attr("ttg.shared", 0), ADDRESS_BYTES * bool(graph.ops("ttng.tmem_alloc")))


def _count_descriptor_fields(base: Value, following: Sequence[Value]) -> int:
    """For a GPU without TMA, Triton spells a descriptor out as a pointer and the fields named after it."""
    own_name = re.compile(rf"{re.escape(base.name)}(\..+|_\d+)")
    types = [str(value.type) for value in takewhile(lambda value: own_name.fullmatch(value.name), following)]
    rank, flags = types.count("i32"), types.count("i1")
    expected = ["i64"] * 2 * rank + ["i1"] * flags + list(_descriptor_registers(rank)[1:])
    return len(types) if rank and flags in (1, 2) and types == expected else 0


def _descriptor_registers(rank: int) -> tuple[str, ...]:
    return ("i64", *["i32"] * rank, *["i64"] * rank)


def _parameter(function: Op, value: Value, takes_maps: bool) -> Parameter:
    """Triton's kernels take numbers, pointers and descriptors; IR that people write also takes the rest."""
    type_, name = value.type, value.name
    promised = decode(argument_attrs(function, value.index).get("tt.divisibility", "1"))
    divisibility = promised if isinstance(promised, int) and promised > 0 else 1
    try:
        if isinstance(type_, ScalarType):
            return Parameter(name, "scalar", str(type_), (register_type(type_),), divisibility)
        if isinstance(type_, PointerType) and not isinstance(type_.pointee, TensorType):
            return Parameter(name, "pointer", _stored_as(type_.pointee), ("i64",), divisibility)
        if isinstance(type_, TensorDescType):
            registers = (*_descriptor_registers(type_.block.rank), "i32")
            tensor_map = tensor_map_shape(type_) if takes_maps else None
            return Parameter(name, "descriptor", str(type_.block.element), registers, tensor_map=tensor_map)
        if isinstance(type_, TensorType):
            return Parameter(name, "tensor", _stored_as(type_.element), ("i64",), shape=type_.shape)
        if is_shared(type_) or type_ is TOKEN:
            return Parameter(name, "scalar", "i32", ("i32",), 16)
    except Error as error:
        raise function.error(f"cannot be a kernel: {error.cause}") from None
    raise function.error(f"cannot be a kernel: nothing can be passed for {value!r}, which is a {type_}")


def _stored_as(element: Type) -> str:
    return str(element) if isinstance(element, ScalarType) else register_type(element)


def receive(cx: Lowering, value: Value, parameter: Parameter, registers: list[Reg]) -> list[Reg]:
    """An argument's registers, from what the launch passes."""
    b = cx.b
    if parameter.kind == "tensor":
        type_, size = register_type(value.type), bytes_of(value.type)
        addresses = [offset_address(b, registers[0], index, size) for index in cx.indices(cx.layout(value))]
        zero = cx.to_memory([b.const(0, type_)])
        return cx.from_memory(
            [cx.target.load_global(b, at, zero, None, Hints())[0] for at in addresses], type_
        )
    if value.type is TOKEN:
        return []
    note_divisibility(cx, value, registers[0])
    if isinstance(value.type, PointerType) or parameter.tensor_map:
        return registers[:1]
    if parameter.has_flags:
        registers[-1].may &= PADS_WITH_NAN | ROUNDS_TO_TF32
    # A view has no slice offset: see `shared`.
    return [*registers, b.i32(0)] if is_shared(value.type) else registers


def written_through(graph: Graph, writers: Sequence[Op]) -> set[Value]:
    """The values from which the address of some write by these ops is computed."""
    ops = graph.ops()
    sources = control_flow.sources_by_target(control_flow.flows_with_calls(ops))
    # A tensor map is written into scratch memory, and so hides the array behind it.
    for op in ops:
        if op.name == "ttng.tensormap_create":
            sources[op.operands[0]].append(op.operands[1])
    written = [value for op in writers if op.name != "ttng.tensormap_create" for value in writes(op)]
    return set(reachable(written, lambda value: [*sources[value], *_address_operands(value.defining_op)]))


def _address_operands(op: Op | None) -> list[Value]:
    if op is None or row_of(op).load or op.regions:
        return []
    pointers = [value for value in op.operands if isinstance(element_of(value.type), PointerType)]
    return pointers or list(op.operands)
