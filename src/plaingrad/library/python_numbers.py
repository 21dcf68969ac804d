"""Python's own arithmetic, which applies when every operand is a Python number: exact ints, and exceptions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.ir import FLOAT, INDEX, Const
from plaingrad.library.formulas import LARGEST_UNROLLED_POWER, whole_power
from plaingrad.library.results import weak
from plaingrad.primitives.checks import ExactAdd, ExactMultiply, ExactSubtract, require
from plaingrad.primitives.errors import NegativeExponent, float_powers
from plaingrad.primitives.promotion import convert, python_type
from plaingrad.primitives.staged import PYTHON_DTYPES, Value, lift

TOO_LARGE = "a Python int in compiled code needs more than 64 bits"
SMALLEST_INT = -(2**63)

_TOWER = (bool, int, float, complex)
_CLOSED_ON_BOOLS = (operator.and_, operator.or_, operator.xor, operator.eq, operator.ne)
_ON_INTS_ONLY = (operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift, operator.invert)
_ON_REALS_ONLY = (operator.floordiv, operator.mod, operator.lt, operator.le, operator.gt, operator.ge)


def evaluate(function: Callable[..., Any], *numbers: Value) -> Value:
    """The operator's result, as a staged Python number."""
    kinds = [python_type(x) for x in numbers]
    kind = max([bool if function in _CLOSED_ON_BOOLS else int, *kinds], key=_TOWER.index)
    if (function in _ON_INTS_ONLY and kind in (float, complex)) or (function in _ON_REALS_ONLY and kind is complex):
        names = " and ".join(repr(getattr(kind, "__name__", "")) for kind in kinds)
        raise TypeError(f"unsupported operand type(s) for {function.__name__.strip('_')}: {names}")
    operands = [convert(lift(x) if kind is int else x, PYTHON_DTYPES[kind or int]) for x in numbers]
    special = (_INT_RULES if kind is int else _FLOAT_RULES).get(function)
    return weak((special or function)(*operands))


def _dividing(function: Callable[..., Any], message: str) -> Callable[[Value, Value], Value]:
    def divide(x: Value, y: Value) -> Value:
        require(y != 0, ZeroDivisionError, message)
        return function(x, y)

    return divide


def _int_floor_divide(x: Value, y: Value) -> Value:
    if not isinstance(y.atom, Const) or y.static() == -1:
        require((y != -1) | (x != SMALLEST_INT), OverflowError, TOO_LARGE)
    return x // y


def _int_absolute(x: Value) -> Value:
    require(x != SMALLEST_INT, OverflowError, TOO_LARGE)
    return abs(x)


def _shift_right(x: Value, y: Value) -> Value:
    require(y >= 0, ValueError, "negative shift count")
    return x >> y


def _shift_left(x: Value, y: Value) -> Value:
    shifted = x << y
    require(_shift_right(shifted, y) == x, OverflowError, TOO_LARGE)
    return shifted


def _int_power(x: Value, y: Value) -> Value:
    known = int(y) if isinstance(y.atom, Const) else None
    if float_powers.get() if known is None else known < 0:
        return _float_power(convert(x, FLOAT), convert(y, FLOAT))
    if known is not None and known <= LARGEST_UNROLLED_POWER:
        return whole_power(x, known, ExactMultiply()) if known else 1
    require(y >= 0, NegativeExponent, "the exponent of a Python int is negative")
    require(abs(convert(x, FLOAT)) ** convert(y, FLOAT) < 2.0**63, OverflowError, TOO_LARGE)
    return x**y


def _float_power(x: Value, y: Value) -> Value:
    if x.dtype.kind == "c":
        require((x != 0) | ((y.real >= 0) & (y.imag == 0)), ZeroDivisionError, "0.0 to a negative or complex power")
        return x**y
    refuse(both(x == 0, (y < 0) & (y > -np.inf)), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    refuse(is_complex_power(x, y), ValueError, "a negative number to a fractional power is complex in Python")
    result = x**y
    if not (isinstance(y.atom, Const) and 0 <= y.static() <= 1):
        refuse(overflowed(result, x, y), OverflowError, "(34, 'Numerical result out of range')")
    return result


def both(a: Value, b: Value) -> Value:
    """`a & b` for staged bools, which is a constant if either is known to be false."""
    for known, other in (a, b), (b, a):
        if isinstance(known.atom, Const):
            return other if known else known
    return a & b


def refuse(bad: Value, error: type[Exception], message: str) -> None:
    require(~bad, error, message)


def is_complex_power(x: Value, y: Value) -> Value:
    return both((x < 0) & (x > -np.inf), np.floor(y) < y)


def overflowed(result: Value, *operands: Value) -> Value:
    """Whether finite operands gave an infinite result."""
    bad = np.isinf(result)
    for x in operands:
        bad = both(bad, np.isfinite(x))
    return bad


def to_int(x: Value) -> Value:
    """As `int` of a staged real scalar."""
    if x.dtype.kind == "f":
        require(x == x, ValueError, "cannot convert float NaN to integer")
        require(abs(x) < 2.0**63, OverflowError, "cannot convert float {} to a 64-bit integer", x)
    elif x.dtype == np.uint64:
        require(x < 2**63, OverflowError, TOO_LARGE)
    return weak(convert(x, INDEX))


_INT_RULES: dict[Any, Callable[..., Value]] = {
    operator.add: ExactAdd(),
    operator.sub: ExactSubtract(),
    operator.mul: ExactMultiply(),
    operator.neg: lambda x: ExactSubtract()(0, x),
    operator.abs: _int_absolute,
    operator.truediv: _dividing(operator.truediv, "division by zero"),
    operator.floordiv: _dividing(_int_floor_divide, "integer division or modulo by zero"),
    operator.mod: _dividing(operator.mod, "integer modulo by zero"),
    operator.pow: _int_power,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
}
_FLOAT_RULES: dict[Any, Callable[..., Value]] = {
    operator.truediv: _dividing(operator.truediv, "float division by zero"),
    operator.floordiv: _dividing(operator.floordiv, "float floor division by zero"),
    operator.mod: _dividing(operator.mod, "float modulo"),
    operator.pow: _float_power,
}
