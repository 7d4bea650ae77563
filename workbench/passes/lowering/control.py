"""Loops, branches and calls. Every thread of a program takes the same way."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from workbench.ir.graph import Block, Op, Value
from workbench.ir.types import ScalarType, TensorType, bit_width
from workbench.layouts import DotOperand
from workbench.passes.control_flow import callee_of
from workbench.passes.lowering import code
from workbench.passes.lowering.advancing import advancing_in
from workbench.passes.lowering.code import Jump, Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.walks import reverse_post_order


class Carrier:
    """Lays IR values end to end as the registers that one block passes to another, and back."""

    def __init__(self, cx: Lowering, results: Sequence[Value] = ()) -> None:
        self.cx = cx
        self._in_flight = {position for position, value in enumerate(results) if _is_prefetched(value)}
        self._shapes: list[tuple[int, str]] = []

    def pack(self, values: Sequence[Value]) -> list[Reg]:
        registers: list[Reg] = []
        self._shapes = []
        for position, value in enumerate(values):
            own = self.cx[value]
            passed = (
                self.cx.b.words(own) if _travels_in_words(value, own, position in self._in_flight) else own
            )
            self._shapes.append((len(passed), "" if passed is own else own[0].type))
            registers += passed
        return registers

    def split(self, registers: Sequence[Reg]) -> list[list[Reg]]:
        remaining = iter(registers)
        parts = [(list(islice(remaining, count)), element) for count, element in self._shapes]
        return [self.cx.b.words(own, element) if element else own for own, element in parts]

    def unpack(self, registers: Sequence[Reg], values: Sequence[Value]) -> None:
        self.cx.bind(values, self.split(registers))


def _travels_in_words(value: Value, registers: Sequence[Reg], in_flight: bool) -> bool:
    """Matrix instructions take small elements packed, so they stay packed from one iteration to the next."""
    if not (
        isinstance(value.type, TensorType) and (in_flight or isinstance(value.type.encoding, DotOperand))
    ):
        return False
    return bit_width(value.type) in (8, 16) and len(registers) >= 4


def _is_prefetched(result: Value) -> bool:
    """Whether a loop or a branch hands on what it has just loaded. To unpack that would wait for the load."""
    op = result.defining_op
    while op and op.name in ("scf.for", "scf.if"):
        result = op.body.terminator.operands[result.index]
        op = result.defining_op if result.block is op.body else None
    # Without `other`, masked elements are undefined, and must not share a word with those that are not.
    return bool(op and op.name == "tt.load" and len(op.operands) != 2)


def note_divisibility(cx: Lowering, value: Value, register: Reg) -> None:
    """Tell the builder of the low bits that are zero in a parameter."""
    if isinstance(value.type, ScalarType) and not value.type.is_float:
        register.may &= -cx.axes.proven[value].divisibility[0]


@lowers("scf.for")
def for_loop(cx: Lowering, op: Op) -> None:
    """The loop is tested before it starts, and then at its end. Carried registers are block arguments."""
    b = cx.b
    lower, upper, step = map(cx.scalar, op.operands[:3])
    below = "ult" if op.attr("unsignedCmp") else "slt"
    counter, *carried = op.body.arguments
    advancing = advancing_in(cx, op) if cx.target.is_short_of_registers else []
    by_op, apart = {each.op: each for each in advancing}, {each.position for each in advancing}

    def others(values: Sequence[Value]) -> list[Value]:
        return [value for position, value in enumerate(values) if position not in apart]

    carrier = Carrier(cx, others(op.results))

    def pack(values: Sequence[Value]) -> list[Reg]:
        return [*(each.shared for each in advancing), *carrier.pack(others(values))]

    def unpack(registers: Sequence[Reg], values: Sequence[Value]) -> None:
        for each, shared in zip(advancing, registers, strict=False):
            each.bind(values[each.position], shared)
        carrier.unpack(registers[len(advancing) :], others(values))

    def body(registers: list[Reg]) -> tuple[Reg, list[Reg]]:
        note_divisibility(cx, counter, registers[0])
        cx[counter] = registers[:1]
        unpack(registers[1:], carried)
        *ops, terminator = op.body.ops
        for inner in ops:
            cx.lower(inner)
            if inner in by_op:
                by_op[inner].advance()
        following = pack(terminator.operands)
        cx.target.before_repeating(b)
        # Comparing what is left with the step stays right where the next count would overflow.
        again = b.compare("ugt", b.sub(upper, registers[0]), step)
        return again, [b.add(registers[0], step), *following]

    # A step that is not positive gives no trip, rather than one that never ends.
    enter = b.all_of(b.compare(below, lower, upper), b.compare(below, b.const(0, step.type), step))
    final = b.repeat([lower, *pack(op.operands[3:])], body, enter=enter)
    unpack(final[1:], op.results)


@lowers("scf.while")
def while_loop(cx: Lowering, op: Op) -> None:
    """The first region decides whether to go on, and the second leads back to it."""
    b, inward, outward = cx.b, Carrier(cx), Carrier(cx)
    (test,), (body,) = op.regions
    start = inward.pack(op.operands)
    top = b.new_block([register.type for register in start])
    b.jump(top, start)
    with b.inside(top, loop=True) as registers:
        inward.unpack(registers, test.arguments)
        condition, *passed = cx.lower_block(test).operands
        results = outward.pack(passed)
        again, after = b.new_block(), b.new_block([register.type for register in results])
        b.branch(cx.scalar(condition), Jump(again), Jump(after, results))
        with b.inside(again, loop=True):
            outward.unpack(results, body.arguments)
            following = inward.pack(cx.lower_block(body).operands)
            cx.target.before_repeating(b)
            b.jump(top, following)
    outward.unpack(b.resume(after), op.results)


@lowers("scf.if")
def branch(cx: Lowering, op: Op) -> None:
    """Each region becomes a block, and both lead to one that takes the results as its arguments."""
    carrier = Carrier(cx, op.results)

    def arm(region: Sequence[Block]) -> list[Reg]:
        return carrier.pack(cx.lower_block(region[0]).operands if region else ())

    results = cx.b.choose(cx.scalar(op.operands[0]), lambda: arm(op.regions[0]), lambda: arm(op.regions[1]))
    carrier.unpack(results, op.results)


@lowers("tt.call")
def call(cx: Lowering, op: Op) -> None:
    """The callee's code is emitted here, with its shared memory inside the space that the call was given."""
    callee = callee_of(op, cx.functions)
    if callee is None or not callee.regions[0]:
        raise op.error(f"calls {op.attrs['callee']}, which has no body in this module")
    cx.bind(callee.body.arguments, [cx[operand] for operand in op.operands])
    cx.calls.append(op)
    cx.bind(op.results, lower_region(cx, callee.regions[0]))
    cx.calls.pop()


@lowers("scf.execute_region")
def region(cx: Lowering, op: Op) -> None:
    """The region's code is emitted in place."""
    cx.bind(op.results, lower_region(cx, op.regions[0]))


@lowers("tt.map_elementwise")
def map_elements(cx: Lowering, op: Op) -> None:
    """The region is emitted once for each pack of registers."""
    pack = op.attr("pack")
    results: list[list[Reg]] = [[] for _ in op.results]
    for start in range(0, cx.layout(op.result).count, pack):
        inputs = [register for value in op.operands for register in cx[value][start : start + pack]]
        if len(inputs) != len(op.body.arguments):
            raise op.error(f"takes {pack} elements at a time, but a thread has fewer")
        cx.bind(op.body.arguments, [[register] for register in inputs])
        for at, registers in enumerate(lower_region(cx, op.regions[0])):
            results[at // pack] += registers
    cx.bind(op.results, results)


def lower_region(cx: Lowering, blocks: Sequence[Block]) -> list[list[Reg]]:
    """Lower a function's blocks, the first of which has its arguments set. Gives what it returns."""
    b = cx.b
    terminator = cx.lower_block(blocks[0])
    if not terminator.successors:
        return [cx[value] for value in terminator.operands]
    # None stands for the code after the region.
    entries: dict[Block | None, tuple[code.Block, Carrier]] = {}

    def towards(block: Block | None, values: Sequence[Value]) -> Jump:
        carrier = Carrier(cx)
        registers = carrier.pack(values)
        if block not in entries:
            entries[block] = b.new_block([register.type for register in registers]), carrier
        return Jump(entries[block][0], registers)

    def leave(terminator: Op) -> None:
        operands, successors = terminator.operands, terminator.successors
        if successors:
            cx.target.before_repeating(b)
        if terminator.name == "cf.cond_br":
            split = 1 + len(successors[0].arguments)
            jumps = towards(successors[0], operands[1:split]), towards(successors[1], operands[split:])
            b.branch(cx.scalar(operands[0]), *jumps)
        elif terminator.name == "cf.br" or not successors:
            b.jump(*towards(successors[0] if successors else None, operands))
        else:
            raise terminator.error(f"has no lowering for the target {cx.target.name}")

    leave(terminator)
    # In this order, a value is lowered before its uses.
    for block in reverse_post_order(blocks[0], lambda block: block.terminator.successors)[1:]:
        with b.inside(entries[block][0]) as registers:
            entries[block][1].unpack(registers, block.arguments)
            leave(cx.lower_block(block))
    if None not in entries:
        raise blocks[0].parent.error("never returns")
    return entries[None][1].split(b.resume(entries[None][0]))


@lowers("gpu.barrier", "ttg.barrier", "ttg.local_barrier")
def barrier(cx: Lowering, op: Op) -> None:
    """All threads of the program wait for each other."""
    cx.target.barrier(cx.b)


@lowers("tt.get_program_id", "tt.get_num_programs")
def grid(cx: Lowering, op: Op) -> None:
    """The target knows the grid, and this program's place in it."""
    ask = cx.target.program_id if op.name == "tt.get_program_id" else cx.target.num_programs
    number = ask(cx.b, op.attr("axis"))
    number.may &= 2**31 - 1
    cx[op.result] = [number]


@lowers("llvm.intr.assume", "ttg.local_dealloc")
def no_code(cx: Lowering, op: Op) -> None:
    """It only informs the analyses, and needs no instruction."""


@lowers("tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents")
def dependent_launch(cx: Lowering, op: Op) -> None:
    """A kernel is launched only once the one before it has finished, so there is nothing to wait for."""
