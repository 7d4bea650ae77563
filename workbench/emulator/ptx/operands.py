"""Reads an instruction's operands."""

from __future__ import annotations

import re
from functools import lru_cache

from workbench.emulator.ptx.syntax import Address, FloatBits, Not, Operand, Sum, Vector
from workbench.errors import Error, excerpt

NAME = r"[A-Za-z_$%][\w$]*+"
_TOKEN = re.compile(r"[\d.]++[eE][-+]\d+|[\w$%.]+|\S", re.ASCII)
_ATOM = re.compile(
    rf"(?P<name>{NAME}(?:\.[xyzw])?)|0[fF](?P<f32>[\da-fA-F]{{8}})|0[dD](?P<f64>[\da-fA-F]{{16}})"
    r"|(?P<integer>0[xX][\da-fA-F]{1,32}|0[bB][01]{1,64}|[1-9]\d{0,19})U?|(?P<octal>0[0-7]{0,22})U?"
    r"|(?P<real>(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d+)?)",
    re.ASCII,
)
_CLOSING = {"{": "}", "(": ")", "[": "]"}
_END, _DEEPEST = ";", 4


def read_operands(text: str) -> tuple[Operand, ...]:
    return _list([_END, *reversed(_TOKEN.findall(text))], _END, 0)


def _list(tokens: list[str], closing: str, depth: int) -> tuple[Operand, ...]:
    """The next token is the list's last."""
    items: list[Operand] = []
    while tokens[-1] != closing:
        if items and (found := tokens.pop()) != ",":
            raise Error(f"expected ',' or '{closing}', not {excerpt(found)}")
        items.append(_operand(tokens, depth))
    tokens.pop()
    return tuple(items)


def _operand(tokens: list[str], depth: int) -> Operand:
    token = tokens.pop()
    if depth > _DEEPEST:
        raise Error(f"an operand is nested over {_DEEPEST} deep")
    if token in _CLOSING:
        items = _list(tokens, _CLOSING[token], depth + 1)
        if token == "[" and not items:
            raise Error("expected an address between the brackets")
        return Address(items[0], items[1:]) if token == "[" else Vector(items)
    if token == "!":
        return Not(_operand(tokens, depth + 1))
    operand = _signed(token, tokens)
    while tokens[-1] in "+-":
        offset = _signed(tokens.pop(), tokens)
        if not isinstance(offset, int):
            raise Error("only an integer can be added to an operand")
        base, before = operand if isinstance(operand, Sum) else (operand, 0)
        operand = base + offset if isinstance(base, int) else Sum(base, before + offset)
    if tokens[-1] == "|":
        tokens.pop()
        return Vector((operand, _atom(tokens.pop())))
    return operand


def _signed(token: str, tokens: list[str]) -> Operand:
    is_negative = False
    while token in "+-":
        is_negative ^= token == "-"
        token = tokens.pop()
    atom = _atom(token)
    if is_negative and isinstance(atom, str):
        raise Error(f"{atom} cannot have a minus sign")
    if is_negative and isinstance(atom, FloatBits):
        return atom._replace(bits=atom.bits ^ 1 << atom.width - 1)
    return -atom if is_negative else atom


@lru_cache(maxsize=4096)
def _atom(token: str) -> Operand:
    match = _ATOM.fullmatch(token)
    if not match:
        raise Error(f"expected an operand, not {excerpt(token)}")
    kind = str(match.lastgroup)
    if kind in ("f32", "f64"):
        return FloatBits(int(match[kind], 16), int(kind[1:]))
    if kind in ("integer", "octal"):
        return int(match[kind], 8 if kind == "octal" else 0)
    return float(token) if kind == "real" else token
