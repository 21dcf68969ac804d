"""`BSpline` and `make_interp_spline`."""

from __future__ import annotations

import operator
from typing import Any, Self

import numpy as np
from scipy import interpolate
from scipy.interpolate import _dierckx

from plaingrad.library.scipy.interpolate import basis, lookup
from plaingrad.library.scipy.interpolate.lookup import Extrapolation, doubles, extrapolation, real_points
from plaingrad.library.support import sizes
from plaingrad.library.support.axes import positions, read_axis
from plaingrad.library.support.operands import as_array, strong
from plaingrad.library.support.replicas import Replica, assemble, substitutes, traced, updated
from plaingrad.library.support.results import agreed_size, fresh, fresh_array, with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import less, less_equal
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import element_count, reshape, zeros
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Staged

Tck = tuple[Staged, Staged, int]


@implements(_dierckx.data_matrix)
def data_matrix(x: Staged, t: Staged, k: int, w: Staged, extrapolate: bool = False) -> tuple[Staged, Staged, Int]:
    """The rows of the design matrix, and the column at which each begins."""
    first, weights = basis.stencil(t, k := operator.index(k), x)
    return np.stack(weights, -1) * w[:, None], first, basis.count(t, k)


class BSpline(Replica, stands_for=interpolate.BSpline):
    static = ("k", "extrapolate", "axis")

    def __init__(self, t: ArrayLike, c: ArrayLike, k: int, extrapolate: Any = True, axis: int = 0) -> None:
        self.t, self.c, self.k, self.axis = _checked(t, c, k, axis)
        self.extrapolate = extrapolation(extrapolate, False)

    @property
    def tck(self) -> Tck:
        return self.t, self.c, self.k

    def __call__(self, x: ArrayLike, nu: int = 0, extrapolate: Any = None) -> Staged:
        return _evaluate(self.tck, x, nu, extrapolation(extrapolate, self.extrapolate), self.axis)

    def derivative(self, nu: int = 1) -> Self:
        t, c, k = differentiated(self.tck, nu)
        return updated(self, t=t, c=c, k=k)

    def antiderivative(self, nu: int = 1) -> Self:
        return updated(self.derivative(-nu), extrapolate=extrapolation(self.extrapolate) is True)

    def integrate(self, a: ArrayLike, b: ArrayLike, extrapolate: Any = None) -> Staged:
        return _integrate(self.tck, a, b, extrapolation(extrapolate, self.extrapolate))

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        return {"t": real.t, "c": real.c, "k": real.k, "axis": real.axis, "extrapolate": real.extrapolate}

    def rebuild(self) -> Any:
        return interpolate.BSpline.construct_fast(self.t, self.c, self.k, self.extrapolate, self.axis)


@substitutes(interpolate.BSpline.construct_fast.__func__)
def _unchecked(cls: type, t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Any:
    if cls is not interpolate.BSpline:
        raise Unsupported("a subclass of BSpline is made")
    t, c = np.asarray(t), np.asarray(c)
    return assemble(BSpline, t=t, c=c, k=operator.index(k), extrapolate=extrapolation(extrapolate, False), axis=axis)


def read_tck(tck: Any) -> Tck:
    """The parts of a spline, whose sizes are checked, since nothing checks an index."""
    t, c, k = real_points(tck[0]), strong(tck[1]), operator.index(tck[2])
    if k < 0 or t.ndim != 1 or not c.ndim:
        raise ValueError("a spline needs a vector of knots, an array of coefficients and a degree that is not negative")
    require(less(k, basis.count(t, k)), ValueError, f"Need at least {2 * k + 2} knots for degree {k}")
    require(less_equal(basis.count(t, k), c.shape[0]), ValueError, "Knots, coefficients and degree are inconsistent.")
    return t, convert(c, np.result_type(c.dtype, float)), k


@traced
def _checked(t: ArrayLike, c: ArrayLike, k: int, axis: int) -> tuple[Staged, Staged, int, int]:
    c = as_array(c)
    axis = read_axis(axis, c.ndim)
    c = doubles(np.moveaxis(c, axis, 0) if axis else c)
    knots, _, k = read_tck((t, c, k))
    low, high = basis.ends(knots := held(knots), k)
    require(np.all(np.isfinite(knots)), ValueError, "Knots should not have nans or infs.")
    require(np.all(np.diff(knots) >= 0), ValueError, "Knots must be in a non-decreasing order.")
    require(low < high, ValueError, "Need at least two internal knots.")
    return doubles(t), c, k, axis


@traced
def _evaluate(tck: Tck, x: ArrayLike, nu: int, mode: Extrapolation, axis: int) -> Staged:
    (t, c, k), x, nu = read_tck(tck), real_points(x), operator.index(nu)
    if nu < 0:
        raise NotImplementedError(f"Cannot do derivative order nu={nu}")
    if mode == "periodic":
        x = lookup.wrapped(x, *basis.ends(t, k))[0]
    values = basis.evaluate(t, c, k, x, nu)
    if not mode:
        values = lookup.undefined_where(lookup.is_outside(x, *basis.ends(t, k)), values)
    return lookup.placed(values, x, read_axis(axis, c.ndim))


@traced
def differentiated(tck: Tck, nu: int) -> Tck:
    if (nu := operator.index(nu)) == 0:
        raise Unsupported("the derivative of order 0 of a B-spline is not compiled")
    t, c, k = basis.differentiated(*read_tck(tck), nu)
    return fresh(t), fresh(c), k


@traced
def _integrate(tck: Tck, a: ArrayLike, b: ArrayLike, mode: Extrapolation) -> Staged:
    (t, c, k), (a, b) = read_tck(tck), lookup.limits(a, b)
    low, high = basis.ends(t, k)
    if mode == "periodic":
        return lookup.periodic_integral(lambda a, b: basis.integral(t, c, k, a, b), a, b, low, high)
    total = basis.integral(t, c, k, a, b, mode)
    if not mode and c.ndim > 1:  # SciPy has 0 only for scalar values.
        is_beyond = (np.maximum(held(a), held(b)) < held(low)) | (np.minimum(held(a), held(b)) > held(high))
        total = lookup.undefined_where(is_beyond, total)
    return fresh_array(total)


@substitutes(interpolate.make_interp_spline)
def make_interp_spline(
    x: ArrayLike,
    y: ArrayLike,
    k: int = 3,
    t: ArrayLike | None = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> BSpline:
    (t, c, k), axis, mode = _interpolate(x, y, k, t, bc_type, axis, check_finite)
    return assemble(BSpline, t=t, c=c, k=k, axis=axis, extrapolate=mode)


@traced
def _interpolate(
    x: ArrayLike, y: ArrayLike, k: int, t: ArrayLike | None, bc_type: Any, axis: int, check_finite: bool
) -> tuple[Tck, int, Extrapolation]:
    x, y, k, name = real_points(x), doubles(y), operator.index(k), bc_type if isinstance(bc_type, str) else None
    if k < 0 or x.ndim != 1:
        raise ValueError("Expect a vector x, and non-negative k.")
    axis = read_axis(axis, y.ndim)
    y = np.moveaxis(y, axis, 0) if axis else y
    for given in (x, y, *([] if t is None else [strong(t)])) if check_finite else ():
        require(np.all(np.isfinite(held(given))), ValueError, "Array must not contain infs or nans.")
    agreed_size(x.shape[0], y.shape[0], ValueError, "Shapes of x and y are incompatible")
    if bc_type is None or name == "not-a-knot":
        return (through(x, y, k) if t is None else _with_ends(x, y, k, t, (None, None))), axis, True
    if name == "periodic":
        if t is not None or k % 2 == 0 or k == 1:
            raise Unsupported("a periodic B-spline is compiled for an odd degree from 3 on, and its own knots")
        _require_increasing(x, 2)
        lookup.require_periodic(y, 1e-5)
        return periodic(x, y, k), axis, "periodic"
    return _with_ends(x, y, k, t, bc_type if name is None else (name, name)), axis, True


def _require_increasing(x: Staged, least: int) -> None:
    require(less_equal(least, x.shape[0]), ValueError, f"Need at least {least} points for this spline")
    require(~np.any(np.diff(held(x)) <= 0), ValueError, "Expect x to be a 1D strictly increasing sequence.")


def through(x: Staged, y: Staged, k: int) -> Tck:
    """The not-a-knot spline. Up to degree 1, the values are the coefficients."""
    _require_increasing(x, k + 1)
    t = basis.not_a_knot(x, k) if k else np.concatenate([x, x[-1:]])
    return t, doubles(y) if k < 2 else basis.collocate(t, k, x, y), k


def _with_ends(x: Staged, y: Staged, k: int, t: ArrayLike | None, bc_type: Any) -> Tck:
    if not isinstance(bc_type, tuple | list) or len(bc_type) != 2 or k < 2:
        raise Unsupported("knots and boundary conditions are compiled for two ends, from degree 2 on")
    left, right = (_derivatives(end, y, k) for end in bc_type)
    if t is None and not left and not right:
        return through(x, y, k)
    _require_increasing(x, 2)
    knots = basis.clamped_knots(x, x[1:-1], k) if t is None else real_points(t)
    size = sizes.plus(x.shape[0], len(left) + len(right) + k + 1)
    knots = with_shape(knots, [size], ValueError, "The number of derivatives at boundaries does not match the knots")
    require(less(k, basis.count(knots, k)), ValueError, "There are too few knots")
    require(~np.any(np.diff(held(knots)) < 0), ValueError, "Expect t to be a 1-D sorted array_like.")
    require(~np.any(lookup.is_outside(x, *basis.ends(knots, k))), ValueError, "x is out of bounds")
    return knots if t is None else doubles(t), basis.collocate(knots, k, x, y, left, right), k


def _derivatives(end: Any, y: Staged, k: int) -> basis.Derivatives:
    if isinstance(end, str):
        if end not in lookup.NAMED_ENDS:
            raise ValueError(f"Unknown boundary condition : {end}")
        return [(lookup.NAMED_ENDS[end], zeros(y.shape[1:], y.dtype))]
    found = [(operator.index(nu), strong(value)) for nu, value in ([] if end is None else end)]
    if any(not 0 < nu <= k or not np.can_cast(value.dtype, y.dtype) or value.ndim >= y.ndim for nu, value in found):
        raise Unsupported("a boundary condition is compiled for a derivative of the spline that is like its values")
    message = "A derivative at a boundary does not have the shape of a value"
    return [(nu, with_shape(convert(value, y.dtype), y.shape[1:], ValueError, message)) for nu, value in found]


def periodic(x: Staged, y: Staged, k: int) -> Tck:
    """By superposition: the lower derivatives are the same unknowns at both ends, which make the higher ones agree."""
    sizes.presume_above(x.shape[0], k, "a periodic B-spline is compiled for more points than its degree")
    require(less(k, x.shape[0]), ValueError, f"Need more than {k} points for this spline")
    period, half, n, width = x[-1] - x[0], k // 2, x.shape[0], element_count(y.shape[1:])
    knots = np.concatenate([x[-k - 1 : -1] - period, x, x[1 : k + 1] + period])
    closed = np.concatenate([y[:-1], y[:1]])
    columns = np.concatenate([zeros((n, half), y.dtype), reshape(closed, (n, width))], 1)
    orders = positions(columns.shape[1]) + 1
    units = [(nu, convert(orders == nu, y.dtype)) for nu in range(1, half + 1)]
    c, edges = basis.collocate(knots, k, x, columns, units, units), np.stack([x[0], x[-1]])
    jumps = np.concatenate([np.diff(basis.evaluate(knots, c, k, edges, nu), axis=0) for nu in range(half + 1, k)])
    c = c[:, half:] - c[:, :half] @ np.linalg.solve(jumps[:, :half], jumps[:, half:])
    return knots, reshape(c, (c.shape[0], *y.shape[1:])), k
