"""`mma.sync`. The instructions that add to one accumulator, and those beside them, make one product."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from workbench.emulator import exchanges, tensor_core
from workbench.emulator.coroutine import POINTER
from workbench.emulator.machine.products import Format
from workbench.emulator.machine.state import Machine
from workbench.emulator.ptx.execution import Batch, Execution, Pending, Value
from workbench.emulator.ptx.forms import Effect, Opcode, means, width_of
from workbench.emulator.ptx.syntax import Operand
from workbench.errors import Error
from workbench.hardware.matrices import Fragment, MatrixInstruction
from workbench.hardware.mma import PTX_TYPES, TOTAL, fragments
from workbench.ir.types import named
from workbench.passes.lowering.code import Reg
from workbench.passes.plans.registers import register_type

_SHAPES = "m16n8k(4|8|16|32|64)|m8n8k(4|16)"
_MODIFIERS = f"sync aligned row col {_SHAPES}"
_SMALL = "e(4m3|5m2|2m1|2m3|3m2)"
_ELEMENTS = {ptx: element for element, ptx in PTX_TYPES.items()} | {"tf32": "f32", "u8": "ui8"}
_MOST_CHAINED = 64


@dataclass(eq=False)
class _Product:
    """One instruction. Its total is that of `earlier`, if it has one."""

    instruction: MatrixInstruction
    left: Sequence[Value]
    right: Sequence[Value]
    total: Sequence[Value]
    earlier: _Product | None
    results: Sequence[Pending] = ()

    def chain(self) -> list[_Product]:
        steps = [self]
        while (earlier := steps[-1].earlier) and earlier.results[0].reg is None:
            steps.append(earlier)
        return steps[::-1]


class Products(Batch):
    is_urgent = False

    def __init__(self, x: Execution) -> None:
        super().__init__(x)
        self._last: dict[_Product, None] = {}

    def start(self, instruction: MatrixInstruction, *operands: Sequence[Value]) -> Sequence[Pending]:
        left, right, total = operands
        earlier = total[0].owner if isinstance(total[0], Pending) else None
        continues = earlier in self._last and earlier.instruction is instruction and earlier.results == total
        if not earlier or not continues or len(earlier.chain()) == _MOST_CHAINED:
            earlier = None
        for value in (*left, *right, *(() if earlier else total)):
            if isinstance(value, Pending) and value.batch is self:
                self.x.force(value)
        product = _Product(instruction, left, right, total, earlier)
        product.results = [Pending(self, product) for _ in total]
        self._last.pop(earlier, None)  # type: ignore[arg-type]
        self._last[product] = None
        return product.results

    def finish(self, wanted: Pending | None = None) -> None:
        ends = [*self._last, *([wanted.owner] if wanted and wanted.owner not in self._last else [])]
        if not ends:
            return
        self._last = {}
        self.x.settle()
        alike = defaultdict(list)
        for chain in map(_Product.chain, ends):
            alike[chain[0].instruction, len(chain)].append(chain)
        for (instruction, _), chains in alike.items():
            while chains:
                chains = self._multiply(instruction, chains)

    def _multiply(self, instruction: MatrixInstruction, chains: list[list[_Product]]) -> list[list[_Product]]:
        """Gives those that have the same factors as another, and so need a product of their own."""
        b, force, types = (
            self.x.thread,
            self.x.force,
            [register_type(named(each.removeprefix("u"))) for each in instruction.types],
        )
        rows: dict[tuple[tuple[Reg, ...], ...], int] = {}
        columns, tiles, left_over = dict(rows), dict[tuple[int, int], list[_Product]](), []
        for chain in chains:
            row = rows.setdefault(tuple(tuple(map(force, step.left)) for step in chain), len(rows))
            column = columns.setdefault(tuple(tuple(map(force, step.right)) for step in chain), len(columns))
            if tiles.setdefault((row, column), chain) is not chain:
                left_over.append(chain)
        lefts, rights = (
            {number: [b.words(step, type_) for step in steps] for steps, number in factors.items()}
            for factors, type_ in zip((rows, columns), types, strict=False)
        )
        totals = {key: b.words([*map(force, tiles[key][0].total)], types[2]) for key in sorted(tiles)}
        for key, sums in tensor_core.multiply_tiles(b, instruction, lefts, rights, totals).items():
            words = b.words(sums, "i64" if types[2] == "f64" else "i32")
            for result, word in zip(tiles[key][-1].results, words, strict=True):
                result.reg = word
        return left_over


@cache
def _instruction(op: Opcode, is_decoded: bool = False) -> MatrixInstruction:
    rows, depth = (int(size) for size in op.which(_SHAPES)[1:].split("n8k"))
    bits = 8 if op.has("kind::f8f6f4", "kind::mxf8f6f4") else width_of(op.types[1])
    total, left, right = op.types[:3]
    if not 128 <= depth * bits <= (1024 if bits == 64 else 256) or (rows == 8 and bits not in (8, 64)):
        raise Error("has a shape that its types do not have")
    if not (op.has("row") and op.text.find(".row") < op.text.find(".col")):
        raise Error("needs the layouts .row.col")
    types = ("f32", "f32") if is_decoded else (_ELEMENTS[left], _ELEMENTS[right])
    sums = TOTAL if rows == 16 else Fragment(TOTAL.register[:1], TOTAL.lane)
    return MatrixInstruction(op.text, (*types, _ELEMENTS[total]), *fragments(bits, rows, depth), sums)


def _registers(x: Execution, operand: Operand, fragment: Fragment, bits: int) -> list[Value]:
    width = max(32, bits)
    return [
        x.lazily(each, width)
        for each in x.members(operand, max(1, (bits << len(fragment.register)) // width))
    ]


def _start(
    x: Execution,
    instruction: MatrixInstruction,
    d: Operand,
    left: Sequence[Value],
    right: Sequence[Value],
    c: Operand,
) -> None:
    total = _registers(x, c, instruction.total, width_of(x.op.types[0]))
    for register, result in zip(
        x.members(d, len(total)), x.batch(Products).start(instruction, left, right, total), strict=True
    ):
        x.write(register, result)


@means(
    "mma",
    r"(f16|f32) (f16 f16|e(4m3|5m2) e(4m3|5m2)) \1|f32 (bf16 bf16|tf32 tf32) f32",
    _MODIFIERS,
    Effect.PRIVATE,
)
@means("mma", "f64 f64 f64 f64", f"{_MODIFIERS} rn", Effect.PRIVATE)
@means("mma", "s32 [su]8 [su]8 s32", f"{_MODIFIERS} satfinite", Effect.PRIVATE)
def multiply(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    instruction, bits = _instruction(x.op), width_of(x.op.types[1])
    _start(
        x,
        instruction,
        d,
        _registers(x, a, instruction.left, bits),
        _registers(x, b, instruction.right, bits),
        c,
    )


def _decoded(x: Execution, type_: str, code: Reg) -> Reg:
    b, format_ = x.thread, Format[type_.upper().replace("UE4M3", "E4M3")]
    offset = b.add(b.mul(code, 4), 4 * 256 * (format_ - Format.S8))
    return b.load(b.advance(b.get(Machine, "byte_formats", POINTER), offset), "f32", 4)


def _factor(x: Execution, operand: Operand, fragment: Fragment, type_: str) -> list[Reg]:
    """Four bits that have a byte to themselves lie in its middle."""
    b, bits = x.b, 8 if x.op.has("kind::f8f6f4", "kind::mxf8f6f4") else 4
    first, mask = 2 * (type_ == "e2m1" and bits == 8), (1 << bits) - 1
    words = map(x.force, _registers(x, operand, fragment, bits))
    return [
        _decoded(x, type_, b.and_(b.lshr(word, at), mask)) for word in words for at in range(first, 32, bits)
    ]


def _scaled(x: Execution, values: Sequence[Reg], rows: int, scales: Operand, selector: Operand) -> list[Reg]:
    """The selector names the first byte, and which lanes of each quad have the scales of its rows."""
    b, blocks = x.thread, int(x.op.which(r"scale_vec::\dX", "2X" if x.op.has("kind::mxf4") else "1X")[-2])
    byte, thread = (b.resize(x.read(each, 16), "i32") for each in x.members(selector, 2))
    lanes = [b.add(b.add(b.and_(b.lane, ~3), b.mul(thread, rows)), row) for row in range(rows)]
    word = x.read(scales, 32)
    x.settle()
    (words,) = exchanges.receive(b, [exchanges.send(b, [word], lanes)])
    run, results = len(values) // (2 * rows), []
    for at, value in enumerate(values):
        half, row = divmod(at // run, rows)
        block = b.lshr(b.mul(b.add(b.and_(b.lane, 3), 4 * half), blocks), 3)
        code = b.and_(b.lshr(words[row], b.and_(b.mul(b.add(byte, block), 8), 24)), 255)
        results.append(b.binary("fmul", value, _decoded(x, x.op.type, code)))
    return results


@means("mma", rf"(f16|f32) {_SMALL} {_SMALL} \1", f"{_MODIFIERS} kind::f8f6f4", Effect.PRIVATE)
@means(
    "mma",
    f"f32 {_SMALL} {_SMALL} f32 ue(8m0|4m3)",
    f"{_MODIFIERS} kind::mx(f8f6f4|f4|f4nvf4) block_scale scale_vec::[124]X",
    Effect.PRIVATE,
)
def multiply_small(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand, *scales: Operand) -> None:
    """Those of sm120. Each lane decodes its own elements, and scales them."""
    instruction = _instruction(x.op, True)
    left, right = (
        _factor(x, a, instruction.left, x.op.types[1]),
        _factor(x, b, instruction.right, x.op.types[2]),
    )
    if len(scales) != 4 * (len(x.op.types) == 5) or x.op.which(_SHAPES) not in ("m16n8k32", "m16n8k64"):
        raise Error(
            "needs the shape m16n8k32 or m16n8k64, and for block scaling two scales with their selectors"
        )
    if scales:
        left, right = _scaled(x, left, 2, *scales[:2]), _scaled(x, right, 1, *scales[2:])
    _start(x, instruction, d, left, right, c)
