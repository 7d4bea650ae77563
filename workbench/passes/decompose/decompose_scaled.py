"""Rewrite the ops of microscaling formats as plain ones: unpack, widen, multiply by the scales, `tt.dot`.

It mirrors Triton's DecomposeScaledBlocked.

One scale serves a run of neighbours along one dimension. A bf16 holds an fp4 or fp8 times its scale exactly,
unless that is beyond an f32's range, so the 16-bit matrix instructions give the product that is meant.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

from workbench.ir.attributes import Attribute
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import enum_name
from workbench.ir.types import BF16, F16, F32, I8, TensorType, Type, bit_width, named, tensor
from workbench.layouts import AmdMfma, Blocked, DotOperand, Encoding, inference
from workbench.layouts.meaning import shape_text
from workbench.passes.layout.anchors import Program, dot_layouts
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

SCALED_OPS = ("tt.dot_scaled", "amdg.scaled_upcast_fp4", "amdg.scaled_upcast_fp8", "amdg.upcast_mxfp")
_ELEMENTS = {"e4m3": named("f8E4M3FN"), "e5m2": named("f8E5M2"), "bf16": BF16, "fp16": F16}


@compiler_pass
def decompose_scaled(graph: Graph, target: str = "") -> Iterator[Step]:
    """`target` chooses the matrix layout of a product that has none; it defaults to the module's."""
    for op in graph.ops(*SCALED_OPS):
        rewriter = _Rewriter(op)
        if op.name == "tt.dot_scaled":
            result = rewriter.dot(target or graph.target or "cpu")
            why = "Each operand is widened and multiplied by its scales, and a plain dot does the rest."
        else:
            result = rewriter.upcast()
            why = "The values are widened, and multiplied by their scales."
        op.replace_with(result)
        yield Step("decompose", why, rewriter.made, [result], f"{op.name}: {len(rewriter.made)} plain ops")


def _type(value: Value) -> TensorType:
    return cast(TensorType, value.type)


class _Rewriter:
    """Puts new ops before one op. Where the IR has no layouts yet, every encoding is None."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.made: list[Op] = []

    def dot(self, target: str) -> Value:
        op, operands = self.op, []
        formats = [str(enum_name(op, f"{side}_elem_type")) for side in "ab"]
        wide = F16 if "fp16" in formats else BF16
        last = _type(op.result).rank - 1
        # With no scales, gfx950 multiplies fp8 as it is.
        stays_narrow = (
            isinstance(_type(op.result).encoding, AmdMfma)
            and len(op.operands) == 3
            and {"e4m3", "e5m2"}.issuperset(formats)
        )
        for side, format_, k_packed, k, other in (
            ("a", formats[0], op.attr("lhs_k_pack", True), last, last - 1),
            ("b", formats[1], op.attr("rhs_k_pack", True), last - 1, last),
        ):
            values = self._widened(
                op.operand(side),
                format_,
                k if k_packed else other,
                _ELEMENTS[format_] if stays_narrow else wide,
            )
            if scales := op.optional_operand(f"{side}_scale"):
                values = self._scaled(values, scales, transposed=side == "b")
            operands.append(values)
        self._create("tt.dot", [*operands, op.operand("c")], _type(op.result))
        dot = self.made[-1]
        if _type(op.result).encoding:
            self._lay_out(dot, target)
        return self._converted(dot.result, _type(op.result).encoding)

    def _lay_out(self, dot: Op, target: str) -> None:
        """Keep the result's matrix layout, and the operands' if they agree; choose what is missing."""
        a, b, result = (_type(value).encoding for value in dot.operands)
        assert result is not None
        if isinstance(result, Blocked):
            program = Program.named(target, dot.graph.num_warps)
            if program.warp_size == dot.graph.warp_size:
                a, b, result, _ = dot_layouts(dot, program, down=1 << program.num_warps.bit_length() // 2)
            else:
                a, b = DotOperand(0, result), DotOperand(1, result)
        else:
            widths = [each.k_width for each in (a, b) if isinstance(each, DotOperand)]
            a, b = (DotOperand(index, result, min(widths, default=8)) for index in (0, 1))
        dot.set_operands(
            [
                self._converted(value, new, dot)
                for value, new in zip(dot.operands, (a, b, result), strict=True)
            ]
        )
        dot.result.set_type(dot.operands[2].type)

    def upcast(self) -> Value:
        op, result = self.op, _type(self.op.result)
        source, scales = op.operands
        transposed = False
        if op.name == "amdg.upcast_mxfp":
            transposed = isinstance(result.encoding, DotOperand) and result.encoding.op_idx == 1
            format_, axis = str(enum_name(op, "fp_type")), result.rank - 1 - transposed
            # Triton widens fp8 beforehand, and leaves `fp_type` to say what it was.
            format_ = {BF16: "bf16", F16: "fp16"}.get(_type(source).element, format_)
        elif op.name == "amdg.scaled_upcast_fp4":
            format_, axis = "e2m1", op.attr("axis")
        else:
            format_, axis = "e5m2" if _type(source).element is _ELEMENTS["e5m2"] else "e4m3", 0
        values = self._widened(source, format_, axis, result.element)
        if _type(values).shape != result.shape:
            raise op.error(f"unpacks to {shape_text(_type(values).shape)}, not {shape_text(result.shape)}")
        return self._scaled(self._converted(values, result.encoding), scales, transposed=transposed)

    def _widened(self, values: Value, format_: str, packed_axis: int, wide: Type) -> Value:
        type_ = _type(values)
        if format_ == "e2m1" and type_.element is I8 and 0 <= packed_axis < type_.rank:
            shape = [size << (dim == packed_axis) for dim, size in enumerate(type_.shape)]
            encoding = type_.encoding and inference.fp4_to_fp(type_.encoding, type_.shape, packed_axis)
            return self._create("ttg.fp4_to_fp", [values], tensor(shape, wide, encoding), axis=packed_axis)
        if format_ not in _ELEMENTS or bit_width(type_) != bit_width(_ELEMENTS[format_]):
            raise self.op.error(f"cannot read {type_.element} as {format_}")
        return self._as(self._read_as(values, _ELEMENTS[format_]), wide)

    def _scaled(self, values: Value, scales: Value, *, transposed: bool) -> Value:
        element = _type(values).element
        # A scale may be beyond an f16 where the product is not.
        working = BF16 if element is BF16 else F32
        scales = self._repeated(self._powers_of_two(scales), _type(values), transposed)
        values = self._as(values, working)
        return self._as(
            self._create("arith.mulf", [values, self._as(scales, working)], _type(values)), element
        )

    def _powers_of_two(self, scales: Value) -> Value:
        """Triton has no type for E8M0. It is a bf16's exponent, but 0 stands for 2^-127, and 255 for NaN."""
        given = _type(scales)
        if getattr(given.element, "is_float", False):
            return scales
        if given.element is not I8:
            raise self.op.error(f"cannot read {given.element} as E8M0")
        bits = given.with_element(named("i16"))

        def arith(name: str, left: Value, number: int) -> Value:
            right = self._create("arith.constant", [], bits, value=Attribute(f"dense<{number}> : {bits}"))
            return self._create(f"arith.{name}", [left, right], bits)

        exponent = self._create("arith.extui", [scales], bits)
        power = arith("maxui", arith("shli", exponent, 7), 1 << 6)
        is_nan = arith("shrui", arith("addi", exponent, 1), 8)
        return self._read_as(self._create("arith.ori", [power, is_nan], bits), BF16)

    def _repeated(self, scales: Value, like: TensorType, transposed: bool) -> Value:
        """A scale for each element of `like`, in its layout. Only the few distinct scales change threads."""
        given, element = _type(scales).shape, _type(scales).element
        order = [*range(like.rank - 2), like.rank - 1, like.rank - 2] if transposed else range(like.rank)
        shape = [given[dim] for dim in order] if len(given) == like.rank else []
        short = [dim for dim, size in enumerate(shape) if size != like.shape[dim]]
        axis = short[0] if short else like.rank - 1
        if not shape or len(short) > 1 or like.shape[axis] % shape[axis]:
            raise self.op.error(
                f"cannot spread {shape_text(given)} scales over {shape_text(like.shape)} values"
            )
        if not short and not transposed:
            return self._converted(scales, like.encoding)
        column, runs = (
            [*shape[: axis + 1], run, *shape[axis + 1 :]] for run in (1, like.shape[axis] // shape[axis])
        )
        # The layouts follow backwards from the one that is wanted.
        of_runs = like.encoding and inference.reshape(like.encoding, like.shape, runs)
        compact = of_runs and inference.reshape(of_runs, column, shape)
        scales = self._converted(scales, compact and inference.trans(compact, shape, order))
        if transposed:
            scales = self._create("tt.trans", [scales], tensor(shape, element, compact), order=order)
        scales = self._create("tt.reshape", [scales], tensor(column, element, of_runs))
        scales = self._create("tt.broadcast", [scales], tensor(runs, element, of_runs))
        return self._create("tt.reshape", [scales], like.with_element(element))

    def _read_as(self, values: Value, element: Type) -> Value:
        """Integers stand for the bits of this float type; floats say what they are."""
        if getattr(_type(values).element, "is_float", False):
            return values
        if bit_width(values.type) != bit_width(element):
            raise self.op.error(f"cannot read {_type(values).element} as {element}")
        return self._create("tt.bitcast", [values], _type(values).with_element(element))

    def _as(self, values: Value, element: Type) -> Value:
        if _type(values).element is element:
            return values
        nearest = {"rounding": Attribute("1 : i32")} if bit_width(element) < bit_width(values.type) else {}
        return self._create("tt.fp_to_fp", [values], _type(values).with_element(element), None, **nearest)

    def _converted(self, values: Value, encoding: Encoding | None, before: Op | None = None) -> Value:
        if _type(values).encoding == encoding:
            return values
        return self._create("ttg.convert_layout", [values], _type(values).with_encoding(encoding), before)

    def _create(
        self, name: str, operands: Sequence[Value], type_: TensorType, before: Op | None = None, **attrs: Any
    ) -> Value:
        self.made.append(self.op.graph.create(name, operands, [type_], attrs, before=before or self.op))
        return self.made[-1].result
