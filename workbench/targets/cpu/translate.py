"""Turns the functions of `machine/` into LLVM IR, so that they read as Python and need no C compiler.

It knows assignment, `if`, `while`, `for` over a rising `range`, calls and arithmetic on `native`'s types.
A function is translated once for each list of argument types. `//` and `%` take no negative operand.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

from llvmlite import ir

from workbench.targets.cpu import native

_WORD, _POINTER = ir.IntType(64), ir.PointerType()
_INTEGER_OPERATIONS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "udiv",
    ast.Mod: "urem",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_FLOAT_OPERATIONS: dict[type, str] = {ast.Add: "fadd", ast.Mult: "fmul"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


class _BrainFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_FLOATS = {"f16": ir.HalfType(), "bf16": _BrainFloat(), "f32": ir.FloatType(), "f64": ir.DoubleType()}


class Typed(NamedTuple):
    """An LLVM value, and its type in Python."""

    value: Any
    type: Any = int


def translate(exported: Iterable[Callable[..., Any]]) -> str:
    """A module with these functions, each under its `symbol`, and all that they call."""
    unit = _Unit()
    for function in exported:
        hints = get_type_hints(function)
        defined = unit.function(function, tuple(hints[name] for name in hints if name != "return"))
        defined.name, defined.linkage = symbol(function), "external"
    return "\n".join(map(str, unit.module.functions))


def symbol(function: Callable[..., Any]) -> str:
    return f"machine_{function.__name__}"


@cache
def _definitions(file: str) -> dict[str, ast.FunctionDef]:
    nodes = ast.parse(Path(file).read_bytes()).body
    return {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}


class _Unit:
    def __init__(self) -> None:
        self.module = ir.Module()
        self._functions: dict[tuple[Any, ...], ir.Function] = {}

    def declared(self, name: str, parameters: int) -> ir.Function:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(_WORD, [_WORD] * parameters), name)
        return self.module.globals[name]

    def function(self, source: Callable[..., Any], types: tuple[Any, ...]) -> ir.Function:
        """Every function takes words and gives one."""
        if (source, types) not in self._functions:
            name = self.module.get_unique_name(source.__name__)
            defined = ir.Function(self.module, ir.FunctionType(_WORD, [_WORD] * len(types)), name)
            self._functions[source, types] = defined
            defined.linkage = "internal"
            defined.attributes.add("nounwind")
            if getattr(source, "out_of_line", False):
                defined.attributes.add("noinline")
            _Body(self, source, defined, types)
        return self._functions[source, types]


class _Body:
    """Translates one function. Each variable is a stack slot, which LLVM turns into a register."""

    def __init__(self, unit: _Unit, source: Any, defined: ir.Function, types: Sequence[Any]) -> None:
        self.unit, self.globals = unit, source.__globals__ | {"min": min, "max": max}
        self.slots = ir.IRBuilder(defined.append_basic_block())
        first = defined.append_basic_block()
        self.b = ir.IRBuilder(first)
        self.variables: dict[str, Typed] = {}
        tree = _definitions(source.__globals__["__file__"])[source.__name__]
        for parameter, value, type_ in zip(tree.args.args, defined.args, types, strict=True):
            self.assign(ast.Name(parameter.arg), Typed(value, type_))
        self.run([*tree.body, ast.Return()])
        self.slots.branch(first)

    def run(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            if not self.b.block.is_terminated:
                self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, result in zip(targets, [self.evaluate(each) for each in values], strict=True):
                    self.assign(target, result)
            case ast.Assign([target], value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.evaluate(ast.BinOp(target, operator, value)))
            case ast.Return(returned):
                self.b.ret(self.evaluate(returned).value if returned else _WORD(0))
            case ast.If(test, then, otherwise):
                with self.b.if_else(self.truth(test)) as arms:
                    for arm, statements in zip(arms, (then, otherwise), strict=True):
                        with arm:
                            self.run(statements)
            case ast.While(test, body):
                top, inside, after = (self.b.append_basic_block() for _ in range(3))
                self.b.branch(top)
                self.b.position_at_end(top)
                self.b.cbranch(self.truth(test), inside, after)
                self.b.position_at_end(inside)
                self.run(body)
                if not self.b.block.is_terminated:
                    self.b.branch(top)
                self.b.position_at_end(after)
            case ast.For(ast.Name() as counter, ast.Call(ast.Name("range"), bounds), body):
                start, stop = bounds[:2] if bounds[1:] else [ast.Constant(0), bounds[0]]
                step = bounds[2] if bounds[2:] else ast.Constant(1)
                end = ast.Name(f"end of {counter.id}")
                self.run([ast.Assign([end], stop), ast.Assign([counter], start)])
                advance = ast.AugAssign(counter, ast.Add(), step)
                self.statement(ast.While(ast.Compare(counter, [ast.Lt()], [end]), [*body, advance], []))
            case _:
                raise NotImplementedError(ast.unparse(node))

    def assign(self, target: ast.expr, result: Typed) -> None:
        if isinstance(target, ast.Name):
            if target.id not in self.variables:
                self.variables[target.id] = Typed(self.slots.alloca(result.value.type), result.type)
            self.b.store(result.value, self.variables[target.id].value)
        else:
            pointer, stored, _ = self.place(target)
            self.b.store(self.fit(result.value, stored), pointer, align=1)

    def place(self, node: ast.expr) -> tuple[Any, ir.Type | None, Any]:
        """A field or an item: its address, what LLVM finds there (None for a record), and its type."""
        assert isinstance(node, ast.Attribute | ast.Subscript), ast.unparse(node)
        owner = self.evaluate(node.value)
        start = self.b.inttoptr(owner.value, _POINTER)
        if isinstance(node, ast.Attribute):
            offset, type_ = native.fields_of(owner.type)[node.attr]
            return self.b.gep(start, [_WORD(offset)], source_etype=ir.IntType(8)), _WORD, type_
        index = self.evaluate(node.slice).value
        if get_args(owner.type):
            (record,) = get_args(owner.type)
            return self.b.add(owner.value, self.b.mul(index, _WORD(native.size_of(record)))), None, record
        stored = _FLOATS.get(owner.type.element) or ir.IntType(int(owner.type.element[1:]))
        stored = ir.VectorType(stored, owner.type.lanes) if owner.type.lanes > 1 else stored
        return self.b.gep(start, [index], source_etype=stored), stored, int

    def fit(self, value: Any, wanted: Any) -> Any:
        """A value narrowed to a type, or repeated to fill a vector."""
        if value.type == wanted:
            return value
        if not isinstance(wanted, ir.VectorType):
            return self.b.trunc(value, wanted)
        first = self.b.insert_element(wanted(None), self.fit(value, wanted.element), _WORD(0))
        return self.b.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), wanted.count)(None))

    def truth(self, node: ast.expr) -> Any:
        return self.b.icmp_signed("!=", self.evaluate(node).value, _WORD(0))

    def evaluate(self, node: ast.expr) -> Typed:
        match node:
            case ast.Name(name) if name in self.variables:
                return Typed(self.b.load(self.variables[name].value), self.variables[name].type)
            case _ if isinstance(known := self.constant(node), int):
                return Typed(_WORD(int(known)))
            case ast.Attribute(owner, "address"):
                return Typed(self.evaluate(owner).value)
            case ast.Attribute() | ast.Subscript():
                pointer, stored, type_ = self.place(node)
                return Typed(self.load(pointer, stored) if stored is not None else pointer, type_)
            case ast.BinOp(left, operator, right):
                return Typed(self.arithmetic(operator, self.evaluate(left).value, self.evaluate(right).value))
            case ast.UnaryOp(ast.USub(), operand):
                return Typed(self.b.neg(self.evaluate(operand).value))
            case ast.UnaryOp(ast.Invert(), operand):
                return Typed(self.b.not_(self.evaluate(operand).value))
            case ast.UnaryOp(ast.Not(), operand):
                return Typed(self.b.zext(self.b.not_(self.truth(operand)), _WORD))
            case ast.Compare(left, [comparison], [right]):
                values = self.evaluate(left).value, self.evaluate(right).value
                return Typed(self.b.zext(self.b.icmp_signed(_COMPARISONS[type(comparison)], *values), _WORD))
            case ast.Compare(left, [comparison, *further], [middle, *rest]):
                tests: list[ast.expr] = [ast.Compare(left, [comparison], [middle])]
                return self.evaluate(ast.BoolOp(ast.And(), [*tests, ast.Compare(middle, further, rest)]))
            case ast.BoolOp(connective, [first, *rest]):
                others = ast.BoolOp(connective, rest) if rest[1:] else rest[0]
                if isinstance(connective, ast.And):
                    return self.evaluate(ast.IfExp(first, others, ast.Constant(0)))
                return self.evaluate(ast.IfExp(first, ast.Constant(1), others))
            case ast.IfExp(test, then, otherwise):
                chosen = ast.Name(f"choice {len(self.variables)} {id(node)}")
                self.statement(ast.If(test, [ast.Assign([chosen], then)], [ast.Assign([chosen], otherwise)]))
                return self.evaluate(chosen)
            case ast.Call(function, arguments):
                return self.call(self.constant(function), [self.evaluate(each) for each in arguments])
        raise NotImplementedError(ast.unparse(node))

    def constant(self, node: ast.expr) -> Any:
        """What a literal or a global stands for, or None for anything else."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name not in self.variables:
                return self.globals[name]
            case ast.Attribute(owner, name) if (found := self.constant(owner)) is not None:
                return getattr(found, name)
        return None

    def load(self, pointer: Any, stored: Any) -> Any:
        value = self.b.load(pointer, typ=stored, align=1)
        if isinstance(stored, ir.VectorType) and str(stored.element) in ("half", "bfloat"):
            return self.b.fpext(value, ir.VectorType(ir.FloatType(), stored.count))
        return self.b.zext(value, _WORD) if isinstance(stored, ir.IntType) else value

    def arithmetic(self, operator: ast.operator, left: Any, right: Any) -> Any:
        left = self.fit(left, right.type)
        if isinstance(getattr(left.type, "element", left.type), ir.IntType):
            return getattr(self.b, _INTEGER_OPERATIONS[type(operator)])(left, right)
        return getattr(self.b, _FLOAT_OPERATIONS[type(operator)])(left, right, flags=["contract"])

    def call(self, function: Any, arguments: Sequence[Typed]) -> Typed:
        b, values = self.b, [argument.value for argument in arguments]
        if function in (min, max):
            return Typed(b.select(b.icmp_signed("<" if function is min else ">", *values), *values))
        if function is native.call:
            signature = ir.FunctionType(_WORD, [_WORD] * len(values[1:]))
            return Typed(b.call(b.inttoptr(values[0], signature.as_pointer()), values[1:]))
        if function is native.take_next:
            return Typed(b.atomic_rmw("add", b.inttoptr(values[0], _POINTER), _WORD(1), "monotonic"))
        if function is native.set_if_zero:
            outcome = b.cmpxchg(b.inttoptr(values[0], _POINTER), _WORD(0), values[1], "acq_rel", "acquire")
            return Typed(b.extract_value(outcome, 0))
        if function is native.set_last:
            b.store_atomic(values[1], b.inttoptr(values[0], _WORD.as_pointer()), "release", native.WORD)
            return Typed(_WORD(0))
        if function is native.lowest_bit:
            return Typed(b.cttz(values[0], ir.IntType(1)(1)))
        if isinstance(function, native.InC):
            return Typed(b.call(self.unit.declared(function.name, len(values)), values))
        if isinstance(function, type):
            return Typed(values[0], function)
        defined = self.unit.function(function, tuple(argument.type for argument in arguments))
        return Typed(
            b.call(defined, values), function.__globals__.get(function.__annotations__["return"], int)
        )
