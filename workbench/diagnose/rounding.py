"""Tells a wrong result from one that is only rounded another way.

Passes may reorder sums, fuse products and cut operands to tf32. No fixed tolerance fits that, since a sum
that cancels has a large relative error. So the kernel is asked: its float inputs are nudged by as much as its
own arithmetic rounds, and a result may differ by a few times as much as that moves it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from workbench.diagnose.trials import Rig, Trial, bits
from workbench.errors import Place
from workbench.ir.graph import Op, Value
from workbench.ir.module import Module
from workbench.ir.ops import enum_name, is_pure, row_of
from workbench.ir.types import TensorType, element_of
from workbench.number_types import FLOATS, dtype_named

#: Sums are kept in the wide types, where the errors of many roundings add up.
_STEPS = {"f64": 2.0**-44, "f32": 2.0**-17}
#: Only atomics keep a sum in a narrow type. Its errors add up to about this many roundings.
_ADDITIONS = 4
_DOT_STEPS = {"tf32": 2.0**-10, "bf16x3": 2.0**-14}
_ROUNDS_NOTHING = ("arith.select", "arith.extf", "arith.bitcast", "tt.bitcast", "arith.negf")
#: Each nudge is made in both directions, so that one of the two crosses any threshold that is near.
_NUDGES = 3
#: A result may be off by this many steps of its size, or by this many times what the nudges move it.
_STEPS_ALLOWED, _MOVES_ALLOWED = 4, 2
#: A few nudges may chance to move one element this much less than others would.
_CHANCE = 16


class Difference(NamedTuple):
    """The first element that is wrong, how many of that array are, and the line that stores it."""

    argument: str
    element: tuple[int, ...]
    expected: Any
    actual: Any
    wrong: int
    source: Place | None = None

    def __str__(self) -> str:
        element = f"{self.argument}[{', '.join(map(str, self.element))}]"
        others = f" ({self.wrong:,} elements differ)" if self.wrong > 1 else ""
        return f"{element} is {self.actual!s}, not {self.expected!s}{others}"


class Reference:
    """The results of a version that is taken to be right."""

    def __init__(self, rig: Rig, trial: Trial, module: Module) -> None:
        self.rig, self.trial, self.module = rig, trial, module
        self._step = max(map(_step_of, _computing(module.graph.ops())), default=0.0)
        #: An op that leaves the order of its results open, so that right versions may disagree on it.
        self.unordered = next(filter(_is_unordered, module.graph.ops()), None)

    def difference(self, trial: Trial) -> Difference | None:
        for name, initial in self.rig.initial.items():
            expected, actual = self.trial.outputs.get(name, initial), trial.outputs.get(name, initial)
            if expected is actual or not (wrong := self._wrong(name, expected, actual)).any():
                continue
            if not self.unordered or self._wrong(name, _sorted(expected), _sorted(actual)).any():
                element = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
                return Difference(name, element, expected[element], actual[element], int(wrong.sum()))
        return None

    def _wrong(self, name: str, expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
        wrong = np.asarray(bits(expected) != bits(actual))
        if not wrong.any() or not self._step:
            return wrong
        if not _is_float(expected):
            # An index or a quantised value may come from a near tie.
            return wrong & ~(self._moves.get(name, np.zeros(1)) > 0)
        written = bits(expected) != bits(self.rig.initial[name])
        size, error = np.nan_to_num(np.abs(_wide(expected)), posinf=0), _distance(expected, actual)
        allowed = _STEPS_ALLOWED * self._step * np.maximum(size, _median(size[written]))
        allowed += _spacing(size, expected.dtype)
        if (error > allowed).any() and (moves := self._moves.get(name)) is not None:
            finite = moves[written & np.isfinite(moves)]
            likely = np.clip(_CHANCE * moves, _median(finite), finite.max(initial=0))
            allowed = np.maximum(allowed, _MOVES_ALLOWED * np.where(np.isinf(moves), moves, likely))
        return np.asarray(error > allowed)

    @cached_property
    def _moves(self) -> Mapping[str, np.ndarray]:
        """For each element of each output, the furthest that a nudge moved it."""
        # Whole numbers add up exactly, and may be indices or ties, which the least nudge would upset.
        inputs = [
            name for name, array in self.rig.initial.items() if _is_float(array) and _has_fractions(array)
        ]
        # An input of a narrow type cannot move by so little, so it moves more, and the effect is scaled down.
        step = max([self._step, *(_epsilon(self.rig.initial[name].dtype) for name in inputs)])
        moves: dict[str, np.ndarray] = {}
        for number in range(2 * _NUDGES if inputs else 0):
            nudge = partial(self._nudge, inputs, seed=number // 2, step=step * (-1) ** number)
            for name, moved in self.rig.launch(self.trial.kernel, nudge, races=False).outputs.items():
                if name in self.trial.outputs:
                    moves[name] = np.maximum(moves.get(name, 0), _distance(self.trial.outputs[name], moved))
        return {name: moved * (self._step / step) for name, moved in moves.items()}

    def _nudge(self, names: list[str], seed: int, step: float) -> None:
        generator = np.random.default_rng(seed)
        for name in names:
            array, old = self.rig.arrays[name], _wide(self.rig.initial[name])
            with np.errstate(all="ignore"):
                new = (old * (1 + step * generator.choice([-1, 1], old.shape))).astype(array.dtype)
            array[...] = np.where(np.isfinite(_wide(new)), new, self.rig.initial[name])


def _computing(ops: list[Op]) -> Iterator[Op]:
    """All but those that only spell a constant, as the conversion of a masked load's `other=0.0` does."""
    constants: set[Value] = set()
    for op in ops:
        if op.name == "arith.constant" or (
            op.operands and is_pure(op) and constants.issuperset(op.operands) and not op.regions
        ):
            constants.update(op.results)
        else:
            yield op


def _step_of(op: Op) -> float:
    """The relative size of the op's rounding, or 0 if it has none."""
    row = row_of(op)
    if row.atomic or op.name == "tt.descriptor_reduce":
        added = {str(element_of(value.type)) for value in op.operands} & FLOATS.keys()
        return max(
            (_STEPS.get(each) or _ADDITIONS * _epsilon(dtype_named(FLOATS[each])) for each in added),
            default=0,
        )
    element = str(element_of(op.result.type)) if op.results else ""
    if element not in FLOATS or op.name in _ROUNDS_NOTHING or not (row.elementwise or row.dot):
        return 0.0
    if "inputPrecision" in row.attributes and str(element_of(op.operands[0].type)) == "f32":
        return _DOT_STEPS.get(enum_name(op, "inputPrecision") or "", _STEPS["f32"])
    if element in _STEPS:
        return _STEPS[element]
    # Rounding a value only to store it moves it by one place at most, which is always allowed.
    is_final = not row.dot and all(
        row_of(user).writes_global and not row_of(user).atomic for user in op.result.users
    )
    return _STEPS["f32"] if is_final else _epsilon(dtype_named(FLOATS[element]))


def _is_unordered(op: Op) -> bool:
    if row_of(op).atomic:
        return any(each.is_used and isinstance(each.type, TensorType) for each in op.results)
    reorders = op.name == "tt.cat" or (op.name == "tt.reshape" and "allow_reorder" in op.attrs)
    return reorders and any(user.name != "tt.reduce" for user in op.result.users)


def _sorted(array: np.ndarray) -> np.ndarray:
    return array.ravel()[np.argsort(_wide(array), axis=None)].reshape(array.shape)


def _is_float(array: np.ndarray) -> bool:
    return array.dtype.name in FLOATS.values()


def _has_fractions(array: np.ndarray) -> bool:
    values = _wide(array)
    finite = values[np.isfinite(values)]
    return bool((finite != np.rint(finite)).any())


def _wide(array: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64)


def _distance(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """0 between two NaNs, and infinite between a NaN and a number."""
    x, y = _wide(left), _wide(right)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(x - y), nan=np.inf, posinf=np.inf)
    return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, apart)


def _median(values: np.ndarray) -> float:
    return float(np.median(values)) if values.size else 0.0


def _limits(dtype: np.dtype[Any]) -> Any:
    if dtype.name in ("float16", "float32", "float64"):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def _epsilon(dtype: np.dtype[Any]) -> float:
    return float(_limits(dtype).eps)


def _spacing(size: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    return np.maximum(size, float(_limits(dtype).tiny)) * _epsilon(dtype)
