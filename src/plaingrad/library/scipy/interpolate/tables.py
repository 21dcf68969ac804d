"""`interp1d`: lookup in a table of one variable, by steps, by straight lines or by a B-spline."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import interpolate

from plaingrad.ir import FLOAT, INDEX, OBJECT
from plaingrad.library.numpy.core.sorting import argsort
from plaingrad.library.scipy.interpolate import basis, bsplines, lookup
from plaingrad.library.scipy.interpolate.lookup import padded, real_points, take
from plaingrad.library.support import sizes
from plaingrad.library.support.axes import positions, read_axis
from plaingrad.library.support.operands import as_array, inexact, strong
from plaingrad.library.support.replicas import Replica, traced
from plaingrad.library.support.results import agreed_size, fit, fresh, fresh_array
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import less
from plaingrad.primitives.indexing import read_item
from plaingrad.primitives.shapes import reshape
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import ArrayLike, Staged

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
# Whether a point comes before the step of a sample, given that sample's place and the previous one's.
_STEPS = {
    "previous": lambda x, before, at: x < at,
    "next": lambda x, before, at: x <= before,
    "nearest": lambda x, before, at: x <= before / 2 + at / 2,
    "nearest-up": lambda x, before, at: x < before / 2 + at / 2,
}


class Interp1d(Replica, stands_for=interpolate.interp1d):
    static = ("_kind", "axis", "copy", "bounds_error")

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        kind: str | int = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        self.x, self.y, self.axis = _samples(x, y, axis, copy, assume_sorted)
        self._kind, self._tck = _method(kind, self.x, self.y, self.axis)
        self.bounds_error, self.fill_value = _beyond(bounds_error, fill_value, self._kind, self.y, self.axis)
        self.copy = copy

    def __call__(self, x: ArrayLike) -> Staged:
        return _look_up(self.x, self.y, self.axis, self._kind, self._tck, self.bounds_error, self.fill_value, x)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        """SciPy reads a second form of `y`, which is not a view of it for all axes."""
        spline, call = getattr(real, "_spline", None), real._call.__name__
        if call == "_call_nan_spline" or real.x.shape != (real.y.shape[real.axis],) or real.x.size < 2:
            return None
        if call != "_call_linear_np" and not np.may_share_memory(real.y, real._y):
            if not np.array_equal(np.moveaxis(real.y, real.axis, 0).ravel(), real._y.ravel()):
                return None
        state = {name: getattr(real, name) for name in ("x", "y", "axis", "copy", "bounds_error", "fill_value")}
        if getattr(real.fill_value, "dtype", None) == OBJECT:
            state["fill_value"] = real.fill_value.tolist()
        return state | {"_kind": real._kind, "_tck": spline and spline.tck}

    def rebuild(self) -> Any:
        kind = self._kind if self._tck is None else self._tck[2]
        real = interpolate.interp1d(self.x, self.y, kind, self.axis, False, self.bounds_error, self.fill_value, True)
        real.copy = self.copy
        return real


@traced
def _samples(x: ArrayLike, y: ArrayLike, axis: int, copies: bool, is_sorted: bool) -> tuple[Staged, Staged, int]:
    x, y = as_array(x), as_array(inexact(as_array(y)))
    if x.ndim != 1 or not y.ndim:
        raise ValueError("the x array must have exactly one dimension, and the y array at least one.")
    if x.dtype.kind not in "if":
        raise Unsupported("interp1d is compiled for floats and signed ints")
    axis = read_axis(axis, y.ndim)
    n = agreed_size(x.shape[0], y.shape[axis], ValueError, "x and y arrays must be equal in length along the axis.")
    sizes.presume_above(n, 1, "interp1d is compiled for two points or more")
    require(less(0, n), ValueError, "x and y arrays must have at least 1 entries")
    if is_sorted:
        return (fresh(x), fresh(y), axis) if copies else (x, y, axis)
    keys = held(x)
    is_in_order = np.all(keys[:-1] <= keys[1:])
    (order,) = cond(is_in_order, lambda: [positions(x.shape[0])], lambda: [argsort(keys, stable=True)])
    return take(x, order), fresh(np.moveaxis(take(np.moveaxis(y, axis, 0), order), 0, axis)), axis


@traced
def _method(kind: Any, x: Staged, y: Staged, axis: int) -> tuple[str, bsplines.Tck | None]:
    if isinstance(kind, str) and kind not in _DEGREES:
        if kind not in (*_STEPS, "linear"):
            raise NotImplementedError(f"{kind} is unsupported: Use fitpack routines for other types.")
        return kind, None
    if (k := _DEGREES[kind] if isinstance(kind, str) else operator.index(kind)) < 0:
        raise ValueError("Expect non-negative k.")
    return "spline", bsplines.through(real_points(x), lookup.doubles(np.moveaxis(y, axis, 0)), k)


def _value_shape(y: Staged, axis: int) -> tuple[Any, ...]:
    return *y.shape[:axis], *y.shape[axis + 1 :]


@traced
def _beyond(bounds_error: Any, fill: Any, kind: str, y: Staged, axis: int) -> tuple[bool, Any]:
    """`bounds_error` and `fill_value` as SciPy's object shows them."""
    if not isinstance(fill, str):
        _fills(fill, _value_shape(y, axis))
        shown = fill if fill is None or isinstance(fill, tuple) else as_array(fill)
        return bounds_error is None or bool(bounds_error), shown
    if fill != "extrapolate":
        raise Unsupported(f"fill_value={fill!r} is not compiled")
    if bounds_error:
        raise ValueError("Cannot extrapolate and raise at the same time.")
    if kind in ("previous", "next"):
        last = fresh(np.moveaxis(y, axis, 0)[-1 if kind == "previous" else 0])
        return False, (np.nan, last) if kind == "previous" else (last, np.nan)
    return False, fill


def _fills(fill: Any, shape: tuple[Any, ...]) -> list[Staged]:
    """The values below and above the table."""
    given = fill if isinstance(fill, tuple) and len(fill) == 2 else (fill, fill)
    both = [strong(np.nan if each is None else each) for each in given]
    if any(each.ndim > max(len(shape), 1) for each in both):
        raise ValueError("fill_value must be able to broadcast to the shape of a value")
    return [fit(each, shape) for each in both]


@traced
def _look_up(
    knots: Staged, y: Staged, axis: int, kind: str, tck: Any, bounds_error: bool, fill: Any, x: ArrayLike
) -> Staged:
    axis, x = read_axis(axis, y.ndim), inexact(x)
    if x.dtype.kind == "c" or knots.dtype.kind not in "if":
        raise Unsupported("interp1d is compiled for real points")
    extrapolates, shape = isinstance(fill, str), _value_shape(y, axis)
    if kind == "spline":
        values = reshape(basis.evaluate(*bsplines.read_tck(tck), real_points(x)), (*x.shape, *shape))
    elif kind == "linear" and not (extrapolates or shape) and y.dtype == FLOAT and knots.dtype in (FLOAT, INDEX):
        values = np.interp(x, knots, y)  # As SciPy does. It differs beside a repeated knot or a NaN.
    else:
        values = _between(knots, y, axis, kind, x)
    if not extrapolates:
        below, above = held(x) < held(take(knots, 0)), held(x) > held(take(knots, sizes.plus(knots.shape[0], -1)))
        if bounds_error:
            require(~np.any(below), ValueError, "A value in x_new is below the interpolation range's minimum value.")
            require(~np.any(above), ValueError, "A value in x_new is above the interpolation range's maximum value.")
        else:
            low, high = _fills(fill, shape)
            values = lookup.filled_where(below, low, lookup.filled_where(above, high, values))
    return lookup.placed(fresh_array(values), x, axis)


def _between(knots: Staged, y: Staged, axis: int, kind: str, x: Staged) -> Staged:
    def sample(i: Staged) -> Staged:
        return take(np.moveaxis(y, axis, 0), i) if i.ndim else read_item(y, i, axis)

    n = knots.shape[0]
    if kind != "linear":
        return sample(lookup.search(x, n, lambda i: _STEPS[kind](*map(held, (x, take(knots, i - 1), take(knots, i))))))
    i = lookup.search(x, sizes.plus(n, -1), lambda i: held(x) <= held(take(knots, i)))
    following = np.minimum(i + 1, sizes.plus(n, -1))
    slope = (sample(following) - sample(i)) / padded(take(knots, following) - take(knots, i), y.ndim - 1)
    return slope * padded(x - take(knots, i), y.ndim - 1) + sample(i)
