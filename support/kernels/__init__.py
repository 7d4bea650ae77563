"""A set of varied Triton kernels, each with seeded arguments, NumPy's answer and its IR from any release."""

from support.kernels.case import Case, Launch
from support.kernels.ir import RELEASES, TARGETS, Unsupported, ir_text, ir_texts
from support.kernels.table import CASES

__all__ = ["CASES", "RELEASES", "TARGETS", "Case", "Launch", "Unsupported", "ir_text", "ir_texts"]
