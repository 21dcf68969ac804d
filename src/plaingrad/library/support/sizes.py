"""Symbolic arithmetic on sizes and positions, normalised to a variable plus a constant.

Equal sizes then come out as one variable: `(n - 1) + 1` is `n`. The arithmetic checks no arguments.
"""

from __future__ import annotations

import numpy as np

from plaingrad.ir import Atom, Const, Var
from plaingrad.primitives.checks import Check, CheckIndex, ExactAdd, ExactMultiply, ExactSubtract
from plaingrad.primitives.elementwise import Add, Cast, Multiply, Subtract, Where, add, multiply, subtract
from plaingrad.primitives.reductions import Sum
from plaingrad.primitives.ufuncs import floor_divide, maximum, minimum
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Index, Int, atom_of, size_of, staged_size

_PROOF_DEPTH = 6


def normal(value: Index) -> Int:
    """An int if the value is a constant, and otherwise a staged Python int."""
    return staged_size(size_of(value))


def split(value: Index) -> tuple[Var | None, int]:
    """The value as a variable, or None, plus a constant."""
    atom, offset = atom_of(value), 0
    while isinstance(atom, Var):
        match atom.node and (atom.node.primitive, *atom.node.inputs):
            case (Add() | ExactAdd(), rest, Const() as constant) | (Add() | ExactAdd(), Const() as constant, rest):
                atom, offset = rest, offset + int(constant.value)
            case (Subtract() | ExactSubtract(), rest, Const() as constant):
                atom, offset = rest, offset - int(constant.value)
            case _:
                return atom, offset
    return None, offset + int(atom.value)


def _join(base: Index | None, offset: int) -> Int:
    if base is None:
        return offset
    return normal(add(normal(base), offset) if offset else base)


def constant_gap(a: Index, b: Index) -> int | None:
    """`a - b`, if that is provably a constant."""
    (x, i), (y, j) = split(a), split(b)
    return i - j if x is y else None


def same(a: Index, b: Index) -> bool:
    """Whether the two are provably equal."""
    return constant_gap(a, b) == 0


def plus(a: Index, b: Index) -> Int:
    (x, i), (y, j) = split(a), split(b)
    return _join(add(normal(x), normal(y)) if x and y else x or y, i + j)


def minus(a: Index, b: Index) -> Int:
    (x, i), (y, j) = split(a), split(b)
    if y is None or x is y:
        return _join(None if y else x, i - j)
    return _join(subtract(normal(x or 0), normal(y)), i - j)


def times(a: Index, b: Index) -> Int:
    a, b = normal(a), normal(b)
    if isinstance(a, int):
        a, b = b, a
    if isinstance(b, int) and b in (0, 1):
        return a if b else 0
    return normal(multiply(a, b))


def quotient(a: Index, b: Index) -> Int:
    """`a // b`, or 0 if `b` is 0."""
    return normal(a if same(b, 1) else floor_divide(normal(a), normal(b)))


def ceiling(a: Index, b: Index) -> Int:
    """`a / b` rounded up, for a positive `b`."""
    return quotient(plus(a, minus(b, 1)), b)


def at_least_zero(value: Index) -> Int:
    base, offset = split(value)
    if base is None:
        return max(offset, 0)
    if offset >= 0 and _is_natural(base):
        return _join(base, offset)
    if offset < 0 and base.node and base.node.primitive == maximum and base.node.inputs[1] == Const(0):
        return at_least_zero(plus(base.node.inputs[0], offset))
    return normal(maximum(_join(base, offset), 0))


def smaller(a: Index, b: Index) -> Int:
    (x, i), (y, j) = split(a), split(b)
    return _join(x, min(i, j)) if x is y else normal(minimum(normal(a), normal(b)))


def larger(a: Index, b: Index) -> Int:
    (x, i), (y, j) = split(a), split(b)
    return _join(x, max(i, j)) if x is y else normal(maximum(normal(a), normal(b)))


def presume_above(size: Int, bound: int, reason: str) -> None:
    """Fall back unless the size exceeds the bound. If the arguments decide it, a guard repeats this test."""
    clipped = size_of(larger(smaller(size, bound + 1), bound))
    if not hooks.are_equal(clipped, bound + 1) and hooks.are_equal(clipped, bound):
        raise Unsupported(reason)


def is_natural(value: Index) -> bool:
    """Whether the value is provably not negative."""
    return _is_natural(atom_of(value))


def _is_natural(atom: Atom, depth: int = _PROOF_DEPTH) -> bool:
    if isinstance(atom, Const):
        return bool(np.all(atom.value >= 0))
    if atom.node is None or depth == 0:
        return atom.owner is not None
    primitive, inputs = atom.node.primitive, atom.node.inputs
    match primitive:
        case CheckIndex():
            return True
        case Cast():
            return bool(inputs[0].type.dtype.kind == "b")
        case Check():
            inputs = inputs[:1]
        case Where():
            inputs = inputs[1:]
        case _ if primitive == maximum:
            return any(_is_natural(operand, depth - 1) for operand in inputs)
        case Add() | ExactAdd() | Multiply() | ExactMultiply() | Sum():
            pass
        case _ if primitive not in (minimum, floor_divide):
            return False
    return all(_is_natural(operand, depth - 1) for operand in inputs)
