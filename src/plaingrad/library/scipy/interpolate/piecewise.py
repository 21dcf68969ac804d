"""Piecewise polynomials in the power basis: `PPoly`, and the cubic Hermite interpolants that derive from it.

`c[j, i]` multiplies `(x - knots[i]) ** (degree - j)`. Any further axes are those of a vector value.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import interpolate
from scipy.interpolate import _ppoly

from plaingrad.library.scipy.interpolate import lookup, slopes
from plaingrad.library.scipy.interpolate.lookup import Extrapolation, doubles, extrapolation, padded, real_points, take
from plaingrad.library.scipy.interpolate.roots import roots_of
from plaingrad.library.support import sizes
from plaingrad.library.support.axes import read_axis
from plaingrad.library.support.operands import as_array, strong
from plaingrad.library.support.replicas import Replica, substitutes, traced, updated
from plaingrad.library.support.results import fresh, fresh_array, with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import less
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import zeros
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, ArrayLike, Staged


class PPoly(Replica, stands_for=interpolate.PPoly):
    static = ("extrapolate", "axis")

    def __init__(self, c: ArrayLike, x: ArrayLike, extrapolate: Any = None, axis: int = 0) -> None:
        self.c, self.x, self.axis = _checked(c, x, axis)
        self.extrapolate = extrapolation(extrapolate)

    def __call__(self, x: ArrayLike, nu: int = 0, extrapolate: Any = None) -> Staged:
        return _evaluate(self.c, self.x, x, nu, extrapolation(extrapolate, self.extrapolate), self.axis)

    def derivative(self, nu: int = 1) -> Self:
        c, mode = _differentiated(self.c, self.x, nu, extrapolation(self.extrapolate))
        return updated(self, c=c, extrapolate=mode)

    def antiderivative(self, nu: int = 1) -> Self:
        return self.derivative(-nu)

    def integrate(self, a: ArrayLike, b: ArrayLike, extrapolate: Any = None) -> Staged:
        return _integrate(self.c, self.x, a, b, extrapolation(extrapolate, self.extrapolate))

    def solve(self, y: ArrayLike = 0.0, discontinuity: bool = True, extrapolate: Any = None) -> Staged:
        return _solve(self.c, self.x, y, discontinuity, extrapolation(extrapolate, self.extrapolate))

    def roots(self, discontinuity: bool = True, extrapolate: Any = None) -> Staged:
        return self.solve(0.0, discontinuity, extrapolate)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        c, x = real.c, real.x
        is_sound = c.ndim > 1 and c.size and x.shape == (c.shape[1] + 1,) and x.dtype == float and c.dtype.char in "dD"
        return {"c": c, "x": x, "axis": real.axis, "extrapolate": real.extrapolate} if is_sound else None

    def rebuild(self) -> Any:
        kind: Any = self.stands_for
        return kind.construct_fast(self.c, self.x, self.extrapolate, self.axis)


class CubicHermiteSpline(PPoly, stands_for=interpolate.CubicHermiteSpline):
    def __init__(self, x: ArrayLike, y: ArrayLike, dydx: ArrayLike, axis: int = 0, extrapolate: Any = None) -> None:
        self.c, self.x, self.axis = _with_slopes(x, y, dydx, axis)
        self.extrapolate = extrapolation(extrapolate)


class CubicSpline(PPoly, stands_for=interpolate.CubicSpline):
    def __init__(
        self, x: ArrayLike, y: ArrayLike, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
    ) -> None:
        is_periodic = isinstance(bc_type, str) and bc_type == "periodic"
        self.c, self.x, self.axis = _periodic(x, y, axis) if is_periodic else _spline(x, y, axis, bc_type)
        self.extrapolate = extrapolation(extrapolate, "periodic" if is_periodic else True)


class PchipInterpolator(PPoly, stands_for=interpolate.PchipInterpolator):
    def __init__(self, x: ArrayLike, y: ArrayLike, axis: int = 0, extrapolate: Any = None) -> None:
        self.c, self.x, self.axis = _local(x, y, axis, "pchip")
        self.extrapolate = extrapolation(extrapolate)


class Akima1DInterpolator(PPoly, stands_for=interpolate.Akima1DInterpolator):
    def __init__(
        self, x: ArrayLike, y: ArrayLike, axis: int = 0, *, method: str = "akima", extrapolate: Any = None
    ) -> None:
        if method not in ("akima", "makima"):
            raise NotImplementedError("`method` must be 'akima' or 'makima'")
        self.c, self.x, self.axis = _local(x, y, axis, method)
        self.extrapolate = extrapolation(extrapolate, False)


@substitutes(interpolate.pchip_interpolate)
def pchip_interpolate(xi: ArrayLike, yi: ArrayLike, x: ArrayLike, der: Any = 0, axis: int = 0) -> Any:
    spline = PchipInterpolator(xi, yi, axis)
    return [spline(x, nu) for nu in der] if np.ndim(der) else spline(x, der)


@implements(_ppoly.evaluate_bernstein)
def bernstein(c: Staged, knots: Staged, x: Staged, nu: int, extrapolate: bool, out: Array) -> None:
    """What `BPoly` evaluates, by de Casteljau's algorithm. A derivative's coefficients are differences."""
    if (nu := operator.index(nu)) < 0:
        raise NotImplementedError("Cannot do antiderivatives in the B-basis yet.")
    piece, is_outside = lookup.locate(knots, x)
    start, rows = take(knots, piece), [take(c, k, piece) for k in range(operator.index(c.shape[0]))]
    width = (take(knots, piece + 1) - start)[:, None]
    for _ in range(nu):
        rows = [(len(rows) - 1) * (b - a) / width for a, b in itertools.pairwise(rows)]
    share = (x - start)[:, None] / width
    while len(rows) > 1:
        rows = [a * (1 - share) + b * share for a, b in itertools.pairwise(rows)]
    is_undefined = np.isnan(held(x)) | is_outside & (not extrapolate)
    out[...] = lookup.undefined_where(is_undefined, rows[0] if rows else zeros(out.shape, out.dtype))


Parts = tuple[Staged, Staged, int]  # The coefficients, the knots and the axis.


@traced
def _checked(c: ArrayLike, x: ArrayLike, axis: int) -> Parts:
    c, axis = as_array(c), operator.index(axis)
    if not 0 <= axis < c.ndim - 1:
        raise ValueError(f"the coefficients need two axes from axis={axis} on")
    c = doubles(np.moveaxis(c, (axis, axis + 1), (0, 1)) if axis else c)
    gaps = np.diff(held(with_shape(real_points(x), [sizes.plus(c.shape[1], 1)], ValueError, "x does not match c")))
    require(less(0, c.shape[0]) & less(0, c.shape[1]), ValueError, "a coefficient and two breakpoints are needed")
    require(np.all(gaps >= 0) | np.all(gaps <= 0), ValueError, "`x` must be strictly increasing or decreasing.")
    return c, doubles(x), axis


def _require_finite(name: str, values: Staged) -> None:
    require(np.all(np.isfinite(held(values))), ValueError, f"`{name}` must contain only finite values.")


def _samples(x: ArrayLike, y: ArrayLike, axis: int) -> Parts:
    """The knots, the values along their first axis, and `axis` counted from the front."""
    x, y = strong(x), doubles(y)
    if x.dtype.kind == "c" or x.ndim != 1 or not y.ndim:
        raise ValueError("`x` must be a vector of real values, and `y` an array.")
    x, axis = fresh(real_points(x)), operator.index(axis) % y.ndim
    require(less(1, x.shape[0]), ValueError, "`x` must contain at least 2 elements.")
    y = np.moveaxis(y, axis, 0)
    y = with_shape(y, (*x.shape, *y.shape[1:]), ValueError, f"The length of `y` along `axis`={axis} is not that of `x`")
    _require_finite("x", x)
    _require_finite("y", y)
    require(np.all(np.diff(held(x)) > 0), ValueError, "`x` must be strictly increasing sequence.")
    return x, y, axis


def _hermite(x: Staged, y: Staged, axis: int, find_slopes: Callable[[Staged, Staged], Staged]) -> Parts:
    gaps = np.diff(x)
    h = padded(gaps, y.ndim - 1)
    m = np.diff(y, axis=0) / h
    s = with_shape(find_slopes(gaps, m), y.shape, ValueError, "The shapes of `y` and `dydx` must be identical.")
    _require_finite("dydx", s)
    bend = (s[:-1] + s[1:] - 2 * m) / h
    return np.stack([bend / h, (m - s[:-1]) / h - bend, s[:-1], y[:-1]]), x, axis


@traced
def _with_slopes(x: ArrayLike, y: ArrayLike, dydx: ArrayLike, axis: int) -> Parts:
    x, y, axis = _samples(x, y, axis)
    return _hermite(x, y, axis, lambda h, m: np.moveaxis(doubles(dydx), axis, 0))


@traced
def _local(x: ArrayLike, y: ArrayLike, axis: int, method: str) -> Parts:
    if strong(y).dtype.kind == "c":
        raise ValueError(f"{method} interpolation only works with real values for `y`.")
    rule = slopes.monotone if method == "pchip" else functools.partial(slopes.akima, is_modified=method == "makima")
    return _hermite(*_samples(x, y, axis), rule)


@traced
def _periodic(x: ArrayLike, y: ArrayLike, axis: int) -> Parts:
    x, y, axis = _samples(x, y, axis)
    lookup.require_periodic(y, 1e-15)
    return _hermite(x, y, axis, slopes.periodic)


@traced
def _spline(x: ArrayLike, y: ArrayLike, axis: int, bc_type: Any) -> Parts:
    x, y, axis = _samples(x, y, axis)
    if len(ends := (bc_type, bc_type) if isinstance(bc_type, str) else bc_type) != 2:
        raise ValueError("`bc_type` must contain 2 elements to specify start and end conditions.")
    conditions = [_condition(end, y) for end in ends]
    y = convert(y, np.result_type(y.dtype, *(end[1].dtype for end in conditions if end)))
    return _hermite(x, y, axis, lambda h, m: slopes.spline(h, m, conditions))


def _condition(end: Any, y: Staged) -> slopes.Condition:
    if isinstance(end, str):
        if end not in (*lookup.NAMED_ENDS, "not-a-knot"):
            raise ValueError(f"bc_type={end} is not allowed for one end.")
        return (lookup.NAMED_ENDS[end], zeros(y.shape[1:], y.dtype)) if end in lookup.NAMED_ENDS else None
    if not isinstance(end, tuple | list) or len(end) != 2 or strong(end[0]).dtype.kind != "i":
        raise Unsupported("a boundary condition is compiled for a name, or for an int and a value")
    if (order := operator.index(end[0])) not in (1, 2):
        raise ValueError("The specified derivative order must be 1 or 2.")
    value = with_shape(end[1], y.shape[1:], ValueError, "`deriv_value` does not have the shape of a value of `y`.")
    return order, convert(value, np.result_type(value.dtype, y.dtype))


def _on_piece(c: Staged, piece: Staged, offset: Staged, nu: int) -> Staged:
    """The derivative of order `nu`, at an offset from the piece's knot. Order -1 is the integral from there."""
    degree, offset = operator.index(c.shape[0]) - 1, padded(offset, c.ndim - 2)
    total, power = zeros((*piece.shape, *c.shape[2:]), c.dtype), offset if nu < 0 else strong(1.0)
    for p in range(max(nu, 0), degree + 1):
        total = total + take(c, degree - p, piece) * power * (math.factorial(p) / math.factorial(p - nu))
        power = power * offset
    return total


@traced
def _evaluate(c: Staged, knots: Staged, x: ArrayLike, nu: int, mode: Extrapolation, axis: int) -> Staged:
    x, nu = real_points(x), operator.index(nu)
    if nu < 0:
        raise ValueError("Order of derivative cannot be negative")
    if mode == "periodic":
        x = lookup.wrapped(x, knots[0], knots[-1])[0]
    piece, is_outside = lookup.locate(knots, x)
    values = _on_piece(c, piece, x - take(knots, piece), nu)
    if not mode or nu >= operator.index(c.shape[0]) - 1:
        values = lookup.undefined_where(np.isnan(held(x)) | is_outside & (not mode), values)
    return lookup.placed(values, x, read_axis(axis, c.ndim - 1))


@traced
def _differentiated(c: Staged, knots: Staged, nu: int, mode: Extrapolation) -> tuple[Staged, Extrapolation]:
    """A negative order integrates, after which a periodic function is so no longer."""
    nu = operator.index(nu)
    for _ in range(nu):
        powers = np.arange(operator.index(c.shape[0]) - 1, 0, -1.0)
        c = c[:-1] * padded(strong(powers), c.ndim - 1) if len(powers) else zeros(c.shape, c.dtype)
    for _ in range(-nu):
        c = c / padded(strong(np.arange(operator.index(c.shape[0]), 0, -1.0)), c.ndim - 1)
        h, nothing = padded(np.diff(knots), c.ndim - 2), zeros((1, *c.shape[2:]), c.dtype)
        areas = functools.reduce(lambda total, row: (total + row) * h, c, nothing)
        c = np.concatenate([c, np.concatenate([nothing, areas[:-1].cumsum(0)])[None]])
    return fresh(c), False if nu < 0 and mode == "periodic" else mode


@traced
def _integrate(c: Staged, knots: Staged, a: ArrayLike, b: ArrayLike, mode: Extrapolation) -> Staged:
    a, b = lookup.limits(a, b)
    if mode == "periodic":
        return lookup.periodic_integral(lambda a, b: _integrate(c, knots, a, b, True), a, b, knots[0], knots[-1])
    require(~np.isnan(held(a)) & ~np.isnan(held(b)), ValueError, "Integral bounds not in order")
    (i, a_is_outside), (j, b_is_outside) = lookup.locate(knots, a), lookup.locate(knots, b)

    def add(step: Staged, total: Staged) -> list[Staged]:
        piece = np.minimum(i, j) + step
        return [total + _on_piece(c, piece, take(knots, piece + 1) - take(knots, piece), -1)]

    total = np.sign(j - i) * for_loop(abs(j - i), add, [zeros(c.shape[2:], c.dtype)])[0]
    total = total + _on_piece(c, j, b - take(knots, j), -1) - _on_piece(c, i, a - take(knots, i), -1)
    return fresh_array(total if mode else lookup.undefined_where(a_is_outside | b_is_outside, total))


@traced
def _solve(c: Staged, knots: Staged, y: ArrayLike, discontinuity: bool, mode: Extrapolation) -> Staged:
    if c.ndim > 2 or c.dtype.kind == "c" or strong(y).ndim:
        raise Unsupported("roots are compiled for real scalar values")
    options = bool(discontinuity), bool(mode)

    def curve(given: Sequence[Staged], x: Staged, nu: int) -> Staged:
        knots, c, y = given
        piece = lookup.locate(knots, x)[0]
        return _on_piece(c, piece, x - take(knots, piece), nu) - (0.0 if nu else y)

    def find(knots: Any, c: Any, y: Any) -> Any:
        return interpolate.PPoly.construct_fast(c, knots).solve(y, *options)

    return roots_of(curve, [knots, c, real_points(y)], find)
