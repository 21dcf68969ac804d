"""Python's own arithmetic, which applies when every operand is a Python number: exact ints, and exceptions."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, FLOAT, INDEX, Const
from plaingrad.library.numpy.core.ufunc_formulas import LARGEST_UNROLLED_POWER, isfinite, isinf, power, whole_power
from plaingrad.library.support.results import TOO_LARGE, weak
from plaingrad.primitives.checks import ExactAdd, ExactMultiply, ExactSubtract, require
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import invert, where
from plaingrad.primitives.promotion import convert, python_type
from plaingrad.staging.errors import ComplexPower, IntOverflow, NegativeExponent
from plaingrad.staging.staged import PYTHON_DTYPES, Int, Numeric, Real, Staged, atom_of, lift

SMALLEST_INT = -(2**63)

_EXACT = 2**53  # Every int up to this is a float.
# Each with the one that takes its operands in the other order.
_COMPARISONS: dict[Any, Any] = {
    operator.lt: operator.gt, operator.le: operator.ge, operator.gt: operator.lt, operator.ge: operator.le,
    operator.eq: operator.eq, operator.ne: operator.ne,
}  # fmt: skip
_TOWER = (bool, int, float, complex)
_CLOSED_ON_BOOLS = (operator.and_, operator.or_, operator.xor, operator.eq, operator.ne)
_ON_INTS_ONLY = (operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift, operator.invert)
_ON_REALS_ONLY = (operator.floordiv, operator.mod, operator.lt, operator.le, operator.gt, operator.ge)


def evaluate(function: Callable[..., Any], *numbers: Numeric) -> Staged:
    """The operator's result, as a staged Python number."""
    kinds = [python_type(x) for x in numbers]
    kind = max([bool if function in _CLOSED_ON_BOOLS else int, *kinds], key=_TOWER.index)
    if (function in _ON_INTS_ONLY and kind in (float, complex)) or (function in _ON_REALS_ONLY and kind is complex):
        names = " and ".join(repr(getattr(kind, "__name__", "")) for kind in kinds)
        raise TypeError(f"unsupported operand type(s) for {function.__name__.strip('_')}: {names}")
    if function in _COMPARISONS and int in kinds and (result := _compare_with_int(function, *numbers)) is not None:
        return weak(result)
    operands = [convert(lift(x) if kind is int else x, PYTHON_DTYPES[kind or int]) for x in numbers]
    special = (_INT_RULES if kind is int else _FLOAT_RULES).get(function)
    return weak((special or function)(*operands))


def _compare_with_int(function: Callable[..., Any], x: Any, y: Any) -> Staged | None:
    """Python compares an int of any size with a float exactly. None if that is plain from their common type."""
    if python_type(x) is not int or (python_type(y) is int and _is_large(y)):
        return _compare_with_int(_COMPARISONS[function], y, x)
    if python_type(y) is complex:
        same = evaluate(operator.eq, x, weak(lift(y).real)) & weak(lift(y).imag == 0)
        return same if function is operator.eq else ~convert(same, BOOL)
    if python_type(y) is not float:
        return function(x, 0) if _is_large(x) else None
    y = convert(y, FLOAT)
    if not isinstance(x, Staged):
        close = float(max(min(x, int(sys.float_info.max)), -int(sys.float_info.max)))
        return function(close, y) if close == x else where(y == close, function(x, close), function(close, y))
    if isinstance(y.atom, Const) and not _EXACT <= abs(y.static()) < np.inf:
        return None
    # Rounding keeps order, so only a tie is in doubt. The float is then whole, and an int64 unless it is 2**63.
    x, near = convert(x, INDEX), convert(x, FLOAT)
    tie = where(y < 2.0**63, function(x, convert(y, INDEX)), function(0, 1))
    return where(near == y, tie, function(near, y))


def _is_large(x: object) -> bool:
    return type(x) is int and not SMALLEST_INT <= x < -SMALLEST_INT


def _int_true_divide(x: Staged, y: Staged) -> Staged:
    """Python rounds the exact quotient once. Converting an operand past 2**53 would round a second time."""

    def is_small(n: Staged) -> Staged:
        return (n >= -_EXACT) & (n <= _EXACT)

    def corrected() -> list[Staged]:
        (a, a_rest), (b, b_rest) = _in_two_floats(x), _in_two_floats(y)
        product, error = exact_product(quotient, b)
        correction = ((((a - product) - error) + a_rest) - quotient * b_rest) / b
        return [where(x == 0, quotient, quotient + correction)]

    quotient = x / y
    return cond(is_small(x) & is_small(y), lambda: [quotient], corrected)[0]


def _in_two_floats(n: Staged) -> tuple[Staged, Staged]:
    """The nearest float, and what it lacks of the int."""
    near, low = convert(n, FLOAT), n & 2047
    return near, (convert(n - low, FLOAT) - near) + convert(low, FLOAT)


def exact_product(x: Staged, y: Real) -> tuple[Staged, Staged]:
    """The rounded product and its error, by Dekker's splitting."""

    def halves(value: Real) -> tuple[Real, Real]:
        spread = value * (2.0**27 + 1)
        high = spread - (spread - value)
        return high, value - high

    product, (a, b), (c, d) = x * y, halves(x), halves(y)
    return product, ((a * c - product) + a * d + b * c) + b * d


def _dividing(function: Callable[[Staged, Staged], Staged], message: str) -> Callable[[Staged, Staged], Staged]:
    def divide(x: Staged, y: Staged) -> Staged:
        require(y != 0, ZeroDivisionError, message)
        return function(x, y)

    return divide


def _int_floor_divide(x: Staged, y: Staged) -> Staged:
    if not isinstance(y.atom, Const) or y.static() == -1:
        require((y != -1) | (x != SMALLEST_INT), IntOverflow, TOO_LARGE)
    return x // y


def _int_absolute(x: Staged) -> Staged:
    require(x != SMALLEST_INT, IntOverflow, TOO_LARGE)
    return abs(x)


def _shift_right(x: Staged, y: Staged) -> Staged:
    require(y >= 0, ValueError, "negative shift count")
    return x >> y


def _shift_left(x: Staged, y: Staged) -> Staged:
    shifted = x << y
    require(_shift_right(shifted, y) == x, IntOverflow, TOO_LARGE)
    return shifted


def _int_power(x: Staged, y: Staged) -> Int:
    known = int(y) if isinstance(y.atom, Const) else None
    if known is not None and known < 0:
        return _float_power(convert(x, FLOAT), convert(y, FLOAT))
    if known is not None and known <= LARGEST_UNROLLED_POWER:
        return whole_power(x, known, ExactMultiply()) if known else 1
    require(y >= 0, NegativeExponent, "the exponent of a Python int is negative")
    if not isinstance(x.atom, Const):
        require(abs(convert(x, FLOAT)) ** convert(y, FLOAT) < 2.0**63, IntOverflow, TOO_LARGE)
    elif (size := abs(int(x))) > 1:
        require(y <= max(k for k in range(63) if size**k < 2**63), IntOverflow, TOO_LARGE)
    return x**y


def _float_absolute(x: Staged) -> Staged:
    if x.dtype.kind == "c":
        refuse(overflowed(abs(x), x), OverflowError, "absolute value too large")
    return abs(x)


def _float_divide(x: Staged, y: Staged) -> Staged:
    """By Smith's method. NumPy's multiplies by a reciprocal, which overflows for a subnormal divisor."""
    if x.dtype.kind != "c":
        return x / y
    is_wide = abs(y.real) >= abs(y.imag)
    large, small = where(is_wide, y.real, y.imag), where(is_wide, y.imag, y.real)
    ratio = small / large
    real = where(is_wide, x.real + x.imag * ratio, x.real * ratio + x.imag)
    imag = where(is_wide, x.imag - x.real * ratio, x.imag * ratio - x.real)
    return make_complex(real / (large + small * ratio), imag / (large + small * ratio))


def _float_power(x: Staged, y: Staged) -> Staged:
    if x.dtype.kind == "c":
        require((x != 0) | ((y.real >= 0) & (y.imag == 0)), ZeroDivisionError, "0.0 to a negative or complex power")
        refuse(overflowed(result := x**y, x, y), OverflowError, "complex exponentiation")
        return result
    known = float(y) if isinstance(y.atom, Const) else np.nan
    if not known >= 0:
        refuse(both(x == 0, (y < 0) & (y > -np.inf)), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    if not known.is_integer():
        refuse(is_complex_power(x, y), ComplexPower, "a negative number to a fractional power is complex in Python")
    result = power(x, y)
    if not 0 <= known <= 1:
        refuse(overflowed(result, x, y), OverflowError, "(34, 'Numerical result out of range')")
    return result


def both(a: Staged, b: Staged) -> Staged:
    """`a & b` for staged bools, which is a constant if either is known to be false."""
    for known, other in (a, b), (b, a):
        if isinstance(known.atom, Const):
            return other if known else known
    return a & b


def refuse(bad: Staged, error: type[Exception], message: str) -> None:
    require(invert.emit(atom_of(bad))[0], error, message)


def is_complex_power(x: Staged, y: Staged) -> Staged:
    return both((x < 0) & (x > -np.inf), np.floor(y) < y)


def overflowed(result: Staged, *operands: Staged) -> Staged:
    """Whether finite operands gave an infinite result."""
    bad = isinf(result)
    for x in operands:
        bad = both(bad, isfinite(x))
    return bad


_INT_RULES: dict[Any, Callable[..., Int]] = {
    operator.add: ExactAdd(),
    operator.sub: ExactSubtract(),
    operator.mul: ExactMultiply(),
    operator.neg: lambda x: ExactSubtract()(0, x),
    operator.abs: _int_absolute,
    operator.truediv: _dividing(_int_true_divide, "division by zero"),
    operator.floordiv: _dividing(_int_floor_divide, "integer division or modulo by zero"),
    operator.mod: _dividing(operator.mod, "integer modulo by zero"),
    operator.pow: _int_power,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
}
_FLOAT_RULES: dict[Any, Callable[..., Int]] = {
    operator.truediv: _dividing(_float_divide, "float division by zero"),
    operator.floordiv: _dividing(operator.floordiv, "float floor division by zero"),
    operator.mod: _dividing(operator.mod, "float modulo"),
    operator.pow: _float_power,
    operator.abs: _float_absolute,
}
