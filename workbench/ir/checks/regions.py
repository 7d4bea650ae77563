"""Ops against their neighbours: terminators, what regions take and give, branches and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from workbench.errors import Note
from workbench.ir.checks.demands import demand, demand_types
from workbench.ir.graph import Block, Op, Value
from workbench.ir.ops import OpRow, function_type, row_of
from workbench.ir.text.terms import parse_dictionaries
from workbench.ir.text.texts import symbol_text
from workbench.ir.types import Type, element_of


def check_neighbours(op: Op, row: OpRow) -> None:
    parent = op.parent
    if row.parents and (parent is None or parent._name not in row.parents.split()):
        raise op.error(f"must stand directly inside {' or '.join(row.parents.split())}")
    if op._next is not None and (row.terminator or op._successors):
        raise op.error("ends a block, but other ops follow it", [Note("the next op", op._next.place)])
    for block in op._successors:
        demand(
            op,
            parent and all(block is not region[0] for region in parent.regions if region),
            "cannot branch to the first block of a region",
        )
    if row.known and op._name != "builtin.module":
        for region in op._regions:
            for block in region:
                _check_ending(op, row, block)
    if op._name in NEIGHBOUR_CHECKS:
        NEIGHBOUR_CHECKS[op._name](op)


def _check_ending(op: Op, row: OpRow, block: Block) -> None:
    last = block._last
    if last is None:
        raise op.error("has an empty block")
    ending = row_of(last)
    if ending.known and not ending.terminator:
        expected = row.ends_with or {"tt.func": "tt.return"}.get(op.name)
        raise last.error(f"is the last op of a block, which must end in {expected or 'a terminator'}")


def _types(values: Iterable[Value]) -> list[Type]:
    return [value._type for value in values]


def _body(op: Op, index: int, arguments: Sequence[Type], source: str, single: bool = True) -> Block:
    region = op._regions[index]
    if not region or (single and len(region) > 1):
        raise op.error(f"needs {'one' if single else 'a'} block in each region")
    demand_types(op, _types(region[0]._arguments), arguments, "block arguments", source)
    return region[0]


def _yields(block: Block, name: str, wanted: Sequence[Type], source: str, skipped: int = 0) -> None:
    end = block.terminator
    if end._name != name:
        raise end.error(f"ends a region of '{block.parent.name}', which must end in {name}")
    demand_types(end, _types(end._operands[skipped:]), wanted, "operands", source)


def _for(op: Op) -> None:
    carried = _types(op._results)
    body = _body(op, 0, [op._operands[0]._type, *carried], "counter and carried values")
    _yields(body, "scf.yield", carried, "results of the loop")


def _if(op: Op) -> None:
    demand(op, op.regions[1] or not op.results, "has results, so it needs an else")
    for index in range(1 + bool(op.regions[1])):
        _yields(
            _body(op, index, [], "values passed in"), "scf.yield", _types(op.results), "results of the if"
        )


def _while(op: Op) -> None:
    inputs, results = _types(op.operands), _types(op.results)
    _yields(
        _body(op, 0, inputs, "initial values"), "scf.condition", results, "results of the loop", skipped=1
    )
    _yields(_body(op, 1, results, "results"), "scf.yield", inputs, "initial values of the loop")


def _exits(op: Op, index: int, name: str, wanted: Sequence[Type]) -> None:
    for block in op.regions[index]:
        if block.terminator.name == name:
            _yields(block, name, wanted, f"results of '{op.name}'")


def _execute_region(op: Op) -> None:
    _body(op, 0, [], "values passed in", single=False)
    _exits(op, 0, "scf.yield", _types(op.results))


def _mask(op: Op) -> None:
    _yields(
        _body(op, 0, [], "values passed in"), "ttg.mask.return", _types(op.results), "results of the mask"
    )


def _combine(op: Op) -> None:
    elements = [element_of(value.type) for value in op.operands]
    _yields(
        _body(op, 0, elements * 2, "elements to combine"), f"{op.name}.return", elements, "elements combined"
    )


def _map_elementwise(op: Op) -> None:
    pack = op.attr("pack")
    demand(op, 0 < pack <= 1024 and pack.bit_count() == 1, "needs 'pack' to be a small power of two")
    inputs, outputs = (
        [element_of(value.type) for value in each for _ in range(pack)] for each in (op.operands, op.results)
    )
    _body(op, 0, inputs, "elements passed in", single=False)
    _exits(op, 0, "tt.map_elementwise.return", outputs)
    for inner in op.walk():
        demand(inner, inner.name != "tt.store", "cannot stand inside tt.map_elementwise")


def _warp_specialize(op: Op) -> None:
    _body(op, 0, [], "values passed in", single=False)
    _exits(op, 0, "ttg.warp_yield", _types(op.results))
    inner = _body(op, 1, [], "values passed in").ops
    demand(
        op,
        [each.name for each in inner] == ["ttg.warp_specialize.partitions"],
        "needs just its partitions in its second region",
    )
    partitions, warps = inner[0], op.attr("partitionNumWarps")
    for name in ("partitionNumWarps", "warpGroupStartIds"):
        count = len(op.attr(name, warps))
        demand(
            op,
            count == len(partitions.regions),
            f"has {len(partitions.regions)} partitions, but {count} in '{name}'",
        )
    for index, count in enumerate(warps):
        demand(
            op, count > 0 and count.bit_count() == 1, f"gives a partition {count} warps, not a power of two"
        )
        _body(partitions, index, _types(op.operands), "captured values", single=False)
    nested = any(outer.name == op.name for outer in op.ancestors())
    demand(op, not nested, "cannot stand inside another of its kind")


def _function(op: Op) -> None:
    inputs, results = function_type(op)
    for name, count in (("arg_attrs", len(inputs)), ("res_attrs", len(results))):
        demand(
            op,
            len(parse_dictionaries(op.attrs.get(name, "[]"))) <= count,
            f"has too many entries in '{name}'",
        )
    demand(
        op, op.attr("sym_visibility") in (None, "public", "private", "nested"), "has an unknown visibility"
    )
    if op.regions[0]:
        _body(op, 0, inputs, "arguments in its type", single=False)
        _exits(op, 0, op.name.replace(".func", ".return"), results)


def _branch(op: Op) -> None:
    names = ("destOperands",) if len(op.successors) == 1 else ("trueDestOperands", "falseDestOperands")
    for name, block in zip(names, op.successors, strict=True):
        demand_types(
            op, _types(op.operand_group(name)), _types(block.arguments), "operands", "block's arguments"
        )


def _module(module: Op) -> None:
    for name in module.attrs:
        demand(
            module,
            "." in name or name.startswith("sym_"),
            f"needs a dialect's prefix on its attribute '{name}'",
        )
    demand(module, isinstance(module.attr("ttg.target", ""), str), "needs a string for 'ttg.target'")
    symbols: dict[str, Op] = {}
    for op in _body(module, 0, [], "values passed in").ops:
        name = op.attrs.get("sym_name", "")
        if name.startswith('"') and symbols.setdefault(symbol_text(name), op) is not op:
            first = Note("the first is here", symbols[symbol_text(name)].place)
            raise op.error(f"defines {symbol_text(name)} a second time", [first])


def check_calls(calls: Iterable[Op]) -> None:
    tables: dict[Op, dict[str, Op]] = {}
    for call in calls:
        module = next(op for op in call.ancestors() if op.name == "builtin.module")
        if module not in tables:
            functions = (op for op in module.body.ops if op.name in ("tt.func", "func.func"))
            tables[module] = {symbol_text(op.attrs["sym_name"]): op for op in functions}
        callee = tables[module].get(call.attrs["callee"])
        if callee is None:
            raise call.error(f"calls {call.attrs['callee']}, which is not a function of this module")
        inputs, results = function_type(callee)
        demand_types(call, _types(call.operands), inputs, "operands", "arguments of the function")
        demand_types(call, _types(call.results), results, "results", "results of the function")


NEIGHBOUR_CHECKS: dict[str, Callable[[Op], None]] = {
    "builtin.module": _module,
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
    "scf.execute_region": _execute_region,
    "ttg.mask": _mask,
    "ttg.warp_specialize": _warp_specialize,
    "tt.map_elementwise": _map_elementwise,
    **dict.fromkeys(("tt.reduce", "tt.scan"), _combine),
    **dict.fromkeys(("tt.func", "func.func"), _function),
    **dict.fromkeys(("cf.br", "cf.cond_br", "llvm.br", "llvm.cond_br"), _branch),
}
