"""`RegularGridInterpolator` and `interpn`: the nearest sample, multilinear weights, or a tensor-product spline."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import interpolate

from plaingrad.library.scipy.interpolate import basis, lookup
from plaingrad.library.scipy.interpolate.lookup import doubles, real_points, take
from plaingrad.library.support import sizes
from plaingrad.library.support.operands import as_array, inexact, strong
from plaingrad.library.support.replicas import Replica, substitutes, traced
from plaingrad.library.support.results import agreed_size, fresh, fresh_array
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.shapes import reshape
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import ArrayLike, Int, Staged

_DEGREES = {"slinear": 1, "cubic": 3, "quintic": 5}
_MOST_TERMS = 256  # Each coefficient that a point needs has code of its own.


class RegularGridInterpolator(Replica, stands_for=interpolate.RegularGridInterpolator):
    """It shares the arrays that it was given, as SciPy's does, so an axis may descend."""

    static = ("method", "bounds_error")

    def __init__(
        self,
        points: Any,
        values: ArrayLike,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: Any = np.nan,
    ) -> None:
        self._axes, self._table = _checked(points, values, fill_value)
        self._spline = _fit(self._axes, self._table, method)
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value

    @property
    def grid(self) -> tuple[Staged, ...]:
        return tuple([x[::-1] if x[-1] < x[0] else x for x in self._axes])

    @property
    def values(self) -> Staged:
        table = self._table
        for axis, x in enumerate(self._axes):
            if x[-1] < x[0]:
                table = np.flip(table, axis)
        return table

    def __call__(self, xi: Any, method: str | None = None, *, nu: Any = None) -> Staged:
        spline = self._spline
        if method is None:
            method = self.method
        elif method != self.method:
            spline = _fit(self._axes, self._table, method)
            if spline is not None and self._spline is not None:
                raise Unsupported("a call that replaces the spline of a RegularGridInterpolator is not compiled")
        return _look_up(self._axes, self._table, spline, method, self.bounds_error, self.fill_value, xi, nu)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        axes, table, spline = real.grid, real.values, real._spline
        if type(table) is not np.ndarray or not table.size or table.shape[: len(axes)] != tuple(map(len, axes)):
            return None
        if real.method not in ("linear", "nearest") and (spline is None or spline.k[0] != _DEGREES.get(real.method)):
            return None
        state = {name: getattr(real, name) for name in ("method", "bounds_error", "fill_value")}
        is_spline = real.method in _DEGREES
        return state | {"_axes": axes, "_table": table, "_spline": (spline.t, spline.c) if is_spline else None}

    def rebuild(self) -> Any:
        options = self.method, self.bounds_error, self.fill_value
        return interpolate.RegularGridInterpolator(self._axes, self._table, *options)


@substitutes(interpolate.interpn)
def interpn(
    points: Any, values: ArrayLike, xi: Any, method: str = "linear", bounds_error: bool = True, fill_value: Any = np.nan
) -> Staged:
    if isinstance(xi, tuple) and len(xi) > 1:
        xi = np.stack(np.broadcast_arrays(*xi), -1)  # So a lone point has an axis.
    return RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)


@traced
def _checked(points: Any, values: ArrayLike, fill: Any) -> tuple[tuple[Staged, ...], Staged]:
    axes, table = tuple(map(doubles, points)), as_array(inexact(as_array(values)))
    if len(axes) > table.ndim:
        raise ValueError(f"There are {len(axes)} point arrays, but values has {table.ndim} dimensions")
    if not axes or any(x.ndim != 1 or x.dtype.kind == "c" for x in axes):
        raise Unsupported("a grid is compiled for vectors of real points")
    for axis, x in enumerate(axes):
        gaps = np.diff(held(x))
        agreed_size(x.shape[0], table.shape[axis], ValueError, f"The points and the values differ in dimension {axis}")
        require(less(0, x.shape[0]), IndexError, f"There are no points in dimension {axis}")
        message = f"The points in dimension {axis} must be strictly ascending or descending"
        require(np.all(gaps > 0) | np.all(gaps < 0), ValueError, message)
    if fill is not None and not np.can_cast(strong(fill).dtype, table.dtype, "same_kind"):
        raise ValueError("fill_value must be either 'None' or of a type compatible with values")
    return axes, table


class _Axis:
    """The points along one axis, in ascending order."""

    def __init__(self, x: Staged) -> None:
        self.x, self.last = x, sizes.plus(x.shape[0], -1)
        self.descends = held(take(x, self.last)) < held(take(x, 0))

    def position(self, i: Int) -> Staged:
        """Where point `i` is stored. An axis of one point has it twice."""
        i = np.minimum(strong(i), self.last)
        return where(self.descends, self.last - i, i)

    def __getitem__(self, i: Int) -> Staged:
        return take(self.x, self.position(i))

    def stencil(self, x: Staged, method: str) -> basis.Stencil:
        i = lookup.search(x, self.last, lambda i: held(x) < held(self[i]))
        share = (x - self[i]) / where(less(0, self.last), self[i + 1] - self[i], np.inf)
        if method == "nearest":
            return basis.Stencil(where(held(share) <= 0.5, i, i + 1), [])
        return basis.Stencil(i, [1 - share, share])


@traced
def _fit(axes: Sequence[Staged], table: Staged, method: str) -> tuple[tuple[Staged, ...], Staged] | None:
    if method in ("linear", "nearest"):
        return None
    if method not in _DEGREES:
        raise Unsupported(f"method={method!r} is not compiled")
    k, table, ascending = _DEGREES[method], doubles(table), []
    for axis, x in enumerate(axes):
        require(less(k, x.shape[0]), ValueError, f"Method {method} requires at least {k + 1} points per dimension.")
        descends = _Axis(x).descends
        ascending.append(where(descends, x[::-1], x))
        table = where(descends, np.flip(table, axis), table)
    knots, c = basis.on_grid(ascending, table, [k] * len(axes))
    return tuple(knots), fresh(c)


def _coordinates(xi: Any, ndim: int) -> tuple[list[Staged], tuple[Int, ...]]:
    """An array for each axis, and the shape of the points. Those of a lone point are scalars."""
    message = f"The requested sample points xi do not have dimension {ndim}"
    if isinstance(xi, tuple) and len(xi) != 1:
        if len(xi) != ndim:
            raise ValueError(message)
        found = list(map(strong, np.broadcast_arrays(*map(real_points, xi))))
    else:
        if not (xi := real_points(xi[0] if isinstance(xi, tuple) else xi)).ndim:
            raise IndexError(message)
        xi = xi.reshape(-1, ndim) if xi.ndim == 1 else xi
        agreed_size(xi.shape[-1], ndim, ValueError, message)
        found = [xi[..., axis] for axis in range(ndim)]
    return [reshape(x, ()) if x.type.size == 1 else x for x in found], found[0].shape


@traced
def _look_up(
    grid: Sequence[Staged], table: Staged, spline: Any, method: str, bounds_error: bool, fill: Any, xi: Any, nu: Any
) -> Staged:
    axes, (points, shape) = list(map(_Axis, grid)), _coordinates(xi, len(grid))
    if (_DEGREES.get(method, method == "linear") + 1) ** len(axes) > _MOST_TERMS:
        raise Unsupported(f"method={method!r} is not compiled for so many dimensions")
    if table.dtype.kind not in "fc" or (fill is not None and strong(fill).ndim):
        raise Unsupported("a grid is compiled for inexact values, and a number to fill in")
    outside = [lookup.is_outside(x, axis[0], axis[axis.last]) for x, axis in zip(points, axes)]
    unknown = [np.isnan(held(x)) for x in points]
    for axis in range(len(axes) if bounds_error else 0):
        message = f"One of the requested xi is out of bounds in dimension {axis}"
        require(~np.any(outside[axis] | unknown[axis]), ValueError, message)
    values = _on_table(axes, table, method, points, nu) if spline is None else _on_spline(spline, method, points, nu)
    if not bounds_error:
        for masks, value in (outside, fill), (unknown, np.nan):
            if value is not None:
                values = lookup.filled_where(functools.reduce(operator.or_, masks), value, values)
    return fresh_array(reshape(values, (*shape, *table.shape[len(axes) :])))


def _on_table(axes: list[_Axis], table: Staged, method: str, points: list[Staged], nu: Any) -> Staged:
    def element(*indices: Staged) -> Staged:
        return take(table, *map(_Axis.position, axes, indices))

    if nu is not None:
        raise ValueError("Can only compute derivatives for the methods slinear, cubic and quintic")
    stencils = [axis.stencil(x, method) for axis, x in zip(axes, points)]
    return element(*(each.first for each in stencils)) if method == "nearest" else basis.contracted(element, stencils)


def _on_spline(spline: Any, method: str, points: list[Staged], nu: Any) -> Staged:
    (knots, c), orders = spline, [0] * len(points) if nu is None else list(map(operator.index, nu))
    if len(orders) != len(points) or min(orders) < 0:
        raise ValueError("nu needs an order that is not negative for each dimension")
    stencils = [basis.stencil(t, _DEGREES[method], x, order) for t, x, order in zip(knots, points, orders)]
    return basis.contracted(functools.partial(take, c), stencils)
