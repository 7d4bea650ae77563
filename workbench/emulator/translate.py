"""Turns the functions of `machine/` into LLVM IR, so that they read as Python and need no C compiler.

It knows assignment, `if`, `while`, `for` over a `range`, `return`, calls, and expressions on `native`'s
types. A function is translated once for each list of argument types. Anything else is refused with its line.

The results are Python's: `//` and `>>` round down, and `%` has the sign of the divisor. These differ:

- Every integer wraps at 64 bits, and so does the counter of a `range`.
- Nothing raises. Where Python would, as on a division by zero, the result is undefined.
- Floats have the precision of their array, and a product and a sum may be rounded as one.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, NoReturn, get_args, get_origin, get_type_hints

from llvmlite import ir

from workbench.emulator import native

_BITS = 8 * native.WORD
_WORD, _POINTER = ir.IntType(_BITS), ir.PointerType()
_INTEGER_OPERATIONS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
}
_FLOAT_OPERATIONS: dict[type, str] = {ast.Add: "fadd", ast.Mult: "fmul"}
_ARGUMENT_COUNTS = {
    min: 2,
    max: 2,
    native.take_next: 1,
    native.set_if_zero: 2,
    native.set_last: 2,
    native.lowest_bit: 1,
}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


class _BrainFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_FLOATS = {"f16": ir.HalfType(), "bf16": _BrainFloat(), "f32": ir.FloatType(), "f64": ir.DoubleType()}


class Typed(NamedTuple):
    """An LLVM value, and its type in Python."""

    value: Any
    type: Any = int


class _Place(NamedTuple):
    """A field or an item: what LLVM finds at its address (None for a record), and its type in Python."""

    address: Any
    stored: ir.Type | None
    type: Any


def translate(exported: Iterable[Callable[..., Any]]) -> str:
    """A module with these functions, each under its `symbol`, and all that they call."""
    unit = _Unit()
    for function in exported:
        hints = _hints(function)
        defined = unit.function(function, tuple(hints[name] for name in hints if name != "return"))
        defined.name, defined.linkage = symbol(function), "external"
    return "\n".join(map(str, unit.module.functions))


def symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__.rpartition('.')[2]}_{function.__name__}"


@cache
def _definitions(file: str) -> dict[str, ast.FunctionDef]:
    nodes = ast.parse(Path(file).read_bytes()).body
    return {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}


@cache
def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    return get_type_hints(function)


def _is_a(type_: Any, kind: type) -> bool:
    type_ = get_origin(type_) or type_
    return isinstance(type_, type) and issubclass(type_, kind)


def _plain(type_: Any) -> Any:
    """A bool or a member of an enum is just an int."""
    return type_ if _is_a(type_, native.Pointer) else int


def _element(type_: ir.Type) -> ir.Type:
    return type_.element if isinstance(type_, ir.VectorType) else type_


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
        self.unit, self.code, self.globals = unit, source.__code__, source.__globals__
        self.line = self.code.co_firstlineno
        self.slots = ir.IRBuilder(defined.append_basic_block())
        first = defined.append_basic_block()
        self.b = ir.IRBuilder(first)
        self.variables: dict[str, Typed] = {}
        tree = _definitions(self.code.co_filename).get(self.code.co_qualname)
        if tree is None or hasattr(source, "__wrapped__"):
            self.refuse(source.__name__, "a function must be a plain `def` at the top of its module")
        parameters = tree.args.args
        if ast.dump(tree.args) != ast.dump(ast.arguments([], parameters, None, [], [], None, [])):
            self.refuse(tree.args, "a parameter must be a plain name, with no default")
        if len(parameters) != len(types):
            self.refuse(tree, f"it has {len(parameters)} parameters, but {len(types)} are typed or given")
        for parameter, value, type_ in zip(parameters, defined.args, types, strict=True):
            self.assign(ast.Name(parameter.arg), Typed(value, _plain(type_)))
        self.run(tree.body)
        if not self.b.block.is_terminated:
            self.b.ret(_WORD(0))
        self.slots.branch(first)

    def refuse(self, what: ast.AST | str, why: str = "it is outside the native part of Python") -> NoReturn:
        text = what if isinstance(what, str) else ast.unparse(what).partition("\n")[0]
        raise NotImplementedError(f"{self.code.co_filename}:{self.line}: cannot translate `{text}`: {why}")

    # Statements

    def run(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            if not self.b.block.is_terminated:
                self.line = statement.lineno
                self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                for target, result in zip(targets, [self.evaluate(each) for each in values], strict=True):
                    self.assign(target, result)
            case ast.Assign([target], value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(ast.Name() as target, operator, value):
                self.assign(target, self.evaluate(ast.BinOp(target, operator, value)))
            case ast.AugAssign(target, operator, value):
                place = self.place(target)
                changed = self.arithmetic(node, operator, self.load(place), self.evaluate(value))
                self.store(target, place, changed)
            case ast.Return(returned):
                self.b.ret(self.word(returned).value if returned else _WORD(0))
            case ast.If(test, then, otherwise):
                with self.b.if_else(self.truth(test)) as arms:
                    for arm, statements in zip(arms, (then, otherwise), strict=True):
                        with arm:
                            self.run(statements)
            case ast.While(test, body, []):
                with self.loop(lambda: self.truth(test)):
                    self.run(body)
            case ast.For(ast.Name() as target, ast.Call(function, bounds, []), body, []) if (
                self.constant(function) is range and 1 <= len(bounds) <= 3
            ):
                self.count(target, [self.integer(bound) for bound in bounds], body)
            case ast.While(orelse=[_, *_]) | ast.For(orelse=[_, *_]):
                self.refuse(node, "a loop cannot have an `else`")
            case _:
                self.refuse(node)

    @contextmanager
    def loop(self, goes_on: Callable[[], Any]) -> Iterator[None]:
        top, inside, after = (self.b.append_basic_block() for _ in range(3))
        self.b.branch(top)
        self.b.position_at_end(top)
        self.b.cbranch(goes_on(), inside, after)
        self.b.position_at_end(inside)
        yield
        if not self.b.block.is_terminated:
            self.b.branch(top)
        self.b.position_at_end(after)

    def count(self, target: ast.Name, bounds: list[Any], body: list[ast.stmt]) -> None:
        """The counter has a slot of its own, since the body may assign to the loop's variable."""
        b, counter = self.b, self.slots.alloca(_WORD)
        start, stop, step = (*bounds, _WORD(1))[:3] if bounds[1:] else (_WORD(0), bounds[0], _WORD(1))
        rises = b.icmp_signed(">", step, _WORD(0))

        def goes_on() -> Any:
            now = b.load(counter)
            return b.select(rises, b.icmp_signed("<", now, stop), b.icmp_signed(">", now, stop))

        b.store(start, counter)
        with self.loop(goes_on):
            now = b.load(counter)
            b.store(b.add(now, step), counter)
            self.assign(target, Typed(now))
            self.run(body)

    def assign(self, target: ast.expr, result: Typed) -> None:
        if not isinstance(target, ast.Name):
            self.store(target, self.place(target), result)
            return
        if target.id not in self.variables:
            self.variables[target.id] = Typed(self.slots.alloca(result.value.type), result.type)
        slot, type_ = self.variables[target.id]
        if (slot.allocated_type, type_) != (result.value.type, result.type):
            self.refuse(target, "a variable keeps the type of its first value")
        self.b.store(result.value, slot)

    # Memory

    def place(self, node: ast.expr) -> _Place:
        if not isinstance(node, ast.Attribute | ast.Subscript):
            self.refuse(node)
        owner = self.evaluate(node.value)
        if isinstance(node, ast.Attribute):
            if not _is_a(owner.type, native.Record) or node.attr not in native.fields_of(owner.type):
                self.refuse(node, f"{owner.type.__name__} has no such field")
            offset, type_ = native.fields_of(owner.type)[node.attr]
            return _Place(self.offset(owner, _WORD(offset), ir.IntType(8)), _WORD, _plain(type_))
        index = self.integer(node.slice)
        if get_args(owner.type):
            (record,) = get_args(owner.type)
            address = self.b.add(owner.value, self.b.mul(index, _WORD(native.size_of(record))))
            return _Place(address, None, record)
        if not hasattr(owner.type, "element"):
            self.refuse(node, f"{owner.type.__name__} has no items")
        stored = _FLOATS.get(owner.type.element) or ir.IntType(int(owner.type.element[1:]))
        stored = ir.VectorType(stored, owner.type.lanes) if owner.type.lanes > 1 else stored
        return _Place(self.offset(owner, index, stored), stored, int)

    def offset(self, owner: Typed, index: Any, item: ir.Type) -> Any:
        return self.b.gep(self.b.inttoptr(owner.value, _POINTER), [index], source_etype=item)

    def load(self, place: _Place) -> Typed:
        address, stored, type_ = place
        if stored is None:
            return Typed(address, type_)
        value = self.b.load(address, typ=stored, align=1)
        if _element(stored) in (_FLOATS["f16"], _FLOATS["bf16"]):
            wide = _FLOATS["f32"]
            value = self.b.fpext(
                value, wide if stored == _element(stored) else ir.VectorType(wide, stored.count)
            )
        return Typed(self.b.zext(value, _WORD) if isinstance(stored, ir.IntType) else value, type_)

    def store(self, target: ast.expr, place: _Place, result: Typed) -> None:
        if place.stored is None:
            self.refuse(target, "a record is assigned one field at a time")
        self.b.store(self.fit(target, result.value, place.stored), place.address, align=1)

    def fit(self, node: ast.AST, value: Any, wanted: ir.Type) -> Any:
        """A value narrowed to an integer type or to f16, or repeated to fill a vector."""
        if value.type == wanted:
            return value
        if value.type == _WORD and isinstance(wanted, ir.IntType):
            return self.b.trunc(value, wanted)
        if (value.type, wanted) == (_FLOATS["f32"], _FLOATS["f16"]):
            return self.b.fptrunc(value, wanted)
        if isinstance(value.type, ir.VectorType) or not isinstance(wanted, ir.VectorType):
            self.refuse(node, f"{value.type} is not converted to {wanted}")
        first = self.b.insert_element(wanted(None), self.fit(node, value, wanted.element), _WORD(0))
        return self.b.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), wanted.count)(None))

    # Expressions

    def evaluate(self, node: ast.expr) -> Typed:
        match node:
            case ast.Name(name) if name in self.variables:
                return Typed(self.b.load(self.variables[name].value), self.variables[name].type)
            case _ if isinstance(known := self.constant(node), int):
                return Typed(_WORD((known + 2 ** (_BITS - 1)) % 2**_BITS - 2 ** (_BITS - 1)))
            case ast.Attribute(owner, "address"):
                return Typed(self.word(owner).value)
            case ast.Attribute() | ast.Subscript():
                return self.load(self.place(node))
            case ast.BinOp(left, operator, right):
                return self.arithmetic(node, operator, self.evaluate(left), self.evaluate(right))
            case ast.UnaryOp(ast.USub(), operand):
                return Typed(self.b.neg(self.integer(operand)))
            case ast.UnaryOp(ast.Invert(), operand):
                return Typed(self.b.not_(self.integer(operand)))
            case ast.UnaryOp(ast.Not(), operand):
                return Typed(self.b.zext(self.b.not_(self.truth(operand)), _WORD))
            case ast.Compare(left, comparisons, others) if all(type(c) in _COMPARISONS for c in comparisons):
                return self.compare(self.integer(left), comparisons, others)
            case ast.BoolOp(connective, [first, *rest]):
                return self.connect(connective, self.word(first), rest)
            case ast.IfExp(test, then, otherwise):
                return self.choose(self.truth(test), lambda: self.word(then), lambda: self.word(otherwise))
            case ast.Call(function, arguments, []):
                return self.call(node, self.constant(function), [self.word(each) for each in arguments])
        self.refuse(node)

    def word(self, node: ast.expr) -> Typed:
        result = self.evaluate(node)
        if result.value.type != _WORD:
            self.refuse(node, "a float or a vector can only be added, multiplied and assigned")
        return result

    def integer(self, node: ast.expr) -> Any:
        result = self.word(node)
        if result.type is not int:
            self.refuse(node, "it is not a number: take its `address`")
        return result.value

    def truth(self, node: ast.expr) -> Any:
        return self.is_set(self.word(node))

    def is_set(self, word: Typed) -> Any:
        return self.b.icmp_signed("!=", word.value, _WORD(0))

    def constant(self, node: ast.expr) -> Any:
        """What a literal or a global stands for, or None for anything else."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name not in self.variables:
                if name in self.code.co_varnames or not (name in self.globals or hasattr(builtins, name)):
                    self.refuse(node, "nothing above gives it a value")
                return self.globals[name] if name in self.globals else getattr(builtins, name)
            case ast.Attribute(owner, name) if (found := self.constant(owner)) is not None:
                return getattr(found, name)
        return None

    def choose(self, condition: Any, then: Callable[[], Typed], otherwise: Callable[[], Typed]) -> Typed:
        """Only the chosen arm runs. If the arms differ in type, the result is a plain word."""
        slot, types = self.slots.alloca(_WORD), set()
        with self.b.if_else(condition) as arms:
            for arm, evaluate in zip(arms, (then, otherwise), strict=True):
                with arm:
                    value, type_ = evaluate()
                    self.b.store(value, slot)
                    types.add(type_)
        return Typed(self.b.load(slot), types.pop() if len(types) == 1 else int)

    def connect(self, connective: ast.boolop, first: Typed, rest: list[ast.expr]) -> Typed:
        """`and` and `or` give the operand that decides."""
        if not rest:
            return first
        arms = [lambda: first, lambda: self.connect(connective, self.word(rest[0]), rest[1:])]
        return self.choose(self.is_set(first), *(arms if isinstance(connective, ast.Or) else arms[::-1]))

    def compare(self, left: Any, comparisons: list[ast.cmpop], others: list[ast.expr]) -> Typed:
        right = self.integer(others[0])
        holds = self.b.icmp_signed(_COMPARISONS[type(comparisons[0])], left, right)
        if not others[1:]:
            return Typed(self.b.zext(holds, _WORD))
        return self.choose(
            holds, lambda: self.compare(right, comparisons[1:], others[1:]), lambda: Typed(_WORD(0))
        )

    def arithmetic(self, node: ast.AST, operator: ast.operator, left: Typed, right: Typed) -> Typed:
        if left.type is not int or right.type is not int:
            self.refuse(node, "an operand is not a number: take its `address`")
        b, kind, type_ = self.b, type(operator), right.value.type
        x, y = self.fit(node, left.value, type_), right.value
        is_float = not isinstance(_element(type_), ir.IntType)
        if is_float and kind in _FLOAT_OPERATIONS:
            return Typed(getattr(b, _FLOAT_OPERATIONS[kind])(x, y, flags=["contract"]))
        if not is_float and kind in _INTEGER_OPERATIONS:
            return Typed(getattr(b, _INTEGER_OPERATIONS[kind])(x, y))
        if type_ == _WORD and kind in (ast.FloorDiv, ast.Mod):
            quotient, remainder = _divide(b, x, y)
            return Typed(quotient if kind is ast.FloorDiv else remainder)
        if type_ == _WORD and kind in (ast.LShift, ast.RShift):
            # LLVM leaves a shift by the whole width undefined.
            is_short = b.icmp_unsigned("<", y, _WORD(_BITS))
            if kind is ast.LShift:
                return Typed(b.select(is_short, b.shl(x, y), _WORD(0)))
            return Typed(b.ashr(x, b.select(is_short, y, _WORD(_BITS - 1))))
        self.refuse(node, f"{type_} has no such operator")

    def call(self, node: ast.Call, function: Any, arguments: Sequence[Typed]) -> Typed:
        b, values = self.b, [argument.value for argument in arguments]
        is_pointer = _is_a(function, native.Pointer)
        if len(values) != (count := 1 if is_pointer else _ARGUMENT_COUNTS.get(function, len(values))):
            self.refuse(node, f"the number of arguments must be {count}")
        if is_pointer:
            return Typed(values[0], function)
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
        if not isinstance(function, FunctionType):
            self.refuse(node, "only `min`, `max`, `native`'s names and functions in Python can be called")
        defined = self.unit.function(function, tuple(argument.type for argument in arguments))
        return Typed(b.call(defined, values), _plain(_hints(function).get("return")))


def _divide(b: ir.IRBuilder, x: Any, y: Any) -> tuple[Any, Any]:
    """Python's `divmod`, which rounds down where LLVM's `sdiv` rounds towards zero."""
    if isinstance(y, ir.Constant) and y.constant > 0 and y.constant.bit_count() == 1:
        return b.ashr(x, _WORD(y.constant.bit_length() - 1)), b.and_(x, _WORD(y.constant - 1))
    negates = b.icmp_signed("==", y, _WORD(-1))  # `sdiv` traps on the lowest word over -1
    quotient = b.select(negates, b.neg(x), b.sdiv(x, b.select(negates, _WORD(1), y)))
    rest = b.sub(x, b.mul(quotient, y))
    rounded_up = b.and_(b.icmp_signed("!=", rest, _WORD(0)), b.icmp_signed("<", b.xor(rest, y), _WORD(0)))
    return b.sub(quotient, b.zext(rounded_up, _WORD)), b.select(rounded_up, b.add(rest, y), rest)
