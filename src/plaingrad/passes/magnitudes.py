"""Surrogate derivatives for the square of a magnitude, which is smooth at zero although the magnitude is not.

    before:  r = abs(x);  y = r * r
    after:   r = abs(x);  y = surrogate(r * r, x * x)    # the value of the first, the derivatives of the second

Its value stays as it was written. Rounded in another way, `r.max() ** 2 - r**2` could come out below zero.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from plaingrad.ir import Atom, Const, zero
from plaingrad.passes.copying import definition
from plaingrad.passes.rewriting import Rewriter, number, rewrite
from plaingrad.passes.signs import KnownSign, sign_of
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.complexes import imag
from plaingrad.primitives.elementwise import Cast, Multiply, Surrogate, Ufunc, add, divide, multiply, where
from plaingrad.primitives.shapes import Reshape, StopGradient


def _smoothed(r: Rewriter, primitive: Ufunc, x: Atom, y: Atom, smooth: Atom) -> Atom:
    """`primitive(x, y)`, on operands into which no later round of these rewrites can look."""
    held = r.apply(StopGradient(), x)
    return r.apply(Surrogate(), r.apply(primitive, held, held if y is x else y), smooth)


def _is_sum_of_squares(atom: Atom) -> bool:
    """If so, it is not negative, and its root has a kink at zero rather than an end."""
    return sign_of(atom) >= KnownSign.SQUARES


def _squared_length(r: Rewriter, x: Atom, y: Atom) -> Atom:
    return r.apply(add, r.apply(multiply, x, x), r.apply(multiply, y, y))


def _smooth_square(r: Rewriter, x: Atom, scaled: Callable[[Atom], Atom] | None = None) -> Atom | None:
    """The square of a magnitude, without the magnitude. `scaled` applies a factor that is inside the square."""
    match definition(x):
        case (ufuncs.absolute, signed) if signed.type.dtype.kind != "c":
            signed = scaled(signed) if scaled else signed
            return r.apply(multiply, signed, signed)
        case (ufuncs.sqrt, squares) if _is_sum_of_squares(squares):
            return scaled(scaled(squares)) if scaled else squares
        case _ if scaled:
            return None
        case (ufuncs.absolute, z):
            return _squared_length(r, r.apply(Cast(x.type.dtype), z), r.apply(imag, z))
        case (ufuncs.hypot, *legs):
            return _squared_length(r, *legs)
        case (Reshape(), original, *_):
            square = _smooth_square(r, original)
            return square and r.reshape(square, x.type.shape)
        case (elementwise.divide, size, unit):
            return _smooth_square(r, size, lambda value: r.apply(divide, value, unit))
        case (elementwise.multiply, a, b):
            square = _smooth_square(r, a, partial(r.apply, multiply, b))
            return square or _smooth_square(r, b, partial(r.apply, multiply, a))
    return None


@rewrite(Multiply)
def square_magnitude(r: Rewriter, primitive: Multiply, x: Atom, y: Atom) -> Atom | None:
    """`abs(x) * abs(x)` → the same value, with the derivatives of `x * x`."""
    smooth = _smooth_square(r, x) if x is y and x.type.dtype.kind == "f" and not r.is_lowered else None
    return smooth and _smoothed(r, primitive, x, y, smooth)


@rewrite(ufuncs.power)
def raise_magnitude(r: Rewriter, power: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """`sqrt(s) ** y` → the same value, with the derivatives of `s ** (y / 2)`. For an exponent that may be even."""
    if r.is_lowered or x.type.dtype.kind != "f" or ((known := number(y)) is not None and known % 2):
        return None
    match definition(x):
        case (ufuncs.sqrt, squares) if _is_sum_of_squares(squares):
            smooth = r.apply(power, squares, r.apply(multiply, y, Const(0.5, y.type.dtype)))
            return _smoothed(r, power, x, y, smooth)
        case (ufuncs.absolute, signed) if signed.type.dtype.kind != "c":
            # Only at zero, since the derivative in the exponent takes the logarithm of the base.
            half = r.apply(multiply, y, Const(0.5, y.type.dtype))
            is_even = r.apply(elementwise.equal, half, r.apply(ufuncs.floor, half))
            is_zero = r.apply(elementwise.equal, signed, zero(x.type.dtype))
            is_smooth = r.apply(elementwise.bitwise_and, is_even, is_zero)
            return r.apply(power, r.apply(where, is_smooth, signed, x), y)
    return None


@rewrite(ufuncs.absolute)
def drop_absolute(r: Rewriter, _: Ufunc, x: Atom) -> Atom | None:
    """`abs(x * x)` → `x * x`. A NaN that comes out may have the other sign."""
    return x if _is_sum_of_squares(x) else None
