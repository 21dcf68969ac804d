"""The interfaces to FITPACK: `splrep` and its relatives, and the univariate and bivariate spline classes.

Splines that interpolate, or whose knots are given, are built here. FITPACK itself builds one that smooths.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import interpolate

from plaingrad.ir import FLOAT, ArrayType, Atom, Effect, Var
from plaingrad.library.scipy.interpolate import basis, lookup
from plaingrad.library.scipy.interpolate.bsplines import BSpline, Tck, differentiated, periodic, read_tck, through
from plaingrad.library.scipy.interpolate.lookup import real_points, take
from plaingrad.library.scipy.interpolate.roots import roots_of
from plaingrad.library.support import sizes
from plaingrad.library.support.axes import flat
from plaingrad.library.support.operands import strong
from plaingrad.library.support.replicas import Replica, assemble, substitutes, traced
from plaingrad.library.support.results import agreed_size, fresh, fresh_array, weak, with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import less
from plaingrad.primitives.shapes import reshape
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import ArrayLike, Staged

_BEYOND = ("extrapolate", "zeros", "raise", "const")  # The names of the values of `ext`.


@dataclass(frozen=True)
class Smoothing(Builtin):
    """The knots and the coefficients that FITPACK finds by a search, and which so have no derivative."""

    name = "smoothing_spline"
    inputs = ("*arguments",)
    outputs = ("t", "c")
    effect = Effect.CHECK
    function: str
    keywords: tuple[str, ...]

    def infer(self, *arguments: Atom) -> tuple[ArrayType, ...]:
        return (ArrayType([None], FLOAT),) * 2

    def infer_value(self, *values: Any) -> None:
        """It may warn, on each call."""

    def compute(self, *arguments: Any) -> Any:
        given = {name: x.copy() if x.ndim else x.item() for name, x in zip(self.keywords, arguments)}
        found = getattr(interpolate, self.function)(**given)
        return tuple(map(np.array, getattr(found, "_eval_args", found)[:2]))


@substitutes(interpolate.splrep)
def splrep(x: ArrayLike, y: ArrayLike, w: Any = None, *, k: int = 3, s: Any = None, t: Any = None, per: int = 0) -> Tck:
    if t is not None:
        return _least_squares(x, y, w, k, t, per)
    if w is None and (s is None or _is_zero(s)) and not (per and _degree(k) not in (3, 5)):
        return _fit(x, y, k, TypeError, per)
    return _smooth("splrep", x=x, y=y, w=w, k=k, s=s, per=per)


@substitutes(interpolate.splev)
def splev(x: ArrayLike, tck: Any, der: int = 0, ext: int = 0) -> Any:
    if isinstance(tck, BSpline):
        if ext != 0 or tck.c.ndim > 1:
            raise Unsupported("splev of a BSpline is compiled for scalar values and ext=0")
        return tck(x, der, True)
    t, c, k = tck
    if np.ndim(c[0]):
        return [_evaluate((t, row, k), x, der, ext, False) for row in c]
    return _evaluate((t, c, k), x, der, ext, False)


@substitutes(interpolate.splint)
def splint(a: ArrayLike, b: ArrayLike, tck: Any) -> Staged:
    if isinstance(tck, BSpline):
        if tck.c.ndim > 1:
            raise Unsupported("splint is compiled for scalar values")
        return tck.integrate(a, b, False)
    return _integrate(tck, a, b)


@substitutes(interpolate.sproot)
def sproot(tck: Any, mest: int = 10) -> Staged:
    return _roots(tck.tck if isinstance(tck, BSpline) else tck, mest)


@substitutes(interpolate.splder)
def splder(tck: Any, n: int = 1) -> Any:
    return tck.derivative(n) if isinstance(tck, BSpline) else differentiated(tck, n)


@substitutes(interpolate.splantider)
def splantider(tck: Any, n: int = 1) -> Any:
    return tck.antiderivative(n) if isinstance(tck, BSpline) else differentiated(tck, -n)


class Univariate(Replica):
    """One that is built here keeps its `arguments`, from which SciPy builds the real object."""

    static = ("degree", "ext")
    knots: Staged
    coefficients: Staged
    degree: int
    ext: Any
    arguments: dict[str, Any] | None

    def _tck(self) -> Tck:
        return self.knots, self.coefficients, self.degree

    def __call__(self, x: ArrayLike, nu: int = 0, ext: Any = None) -> Staged:
        return _evaluate(self._tck(), x, nu, _read_ext(self.ext if ext is None else ext), True)

    def integral(self, a: ArrayLike, b: ArrayLike) -> Staged:
        return _integrate(self._tck(), a, b)

    def roots(self) -> Staged:
        return _roots(self._tck(), None)

    def get_knots(self) -> Staged:
        return self.knots[self.degree : self.knots.size - self.degree]

    def get_coeffs(self) -> Staged:
        return self.coefficients[: self.knots.size - self.degree - 1]

    def derivative(self, n: int = 1) -> Univariate:
        return self._derived(n, 1 if _read_ext(self.ext) == 3 else self.ext)

    def antiderivative(self, n: int = 1) -> Univariate:
        return self._derived(-n, self.ext)

    def _derived(self, n: int, ext: int) -> Univariate:
        t, c, k = differentiated(self._tck(), n)
        return assemble(UnivariateSpline, knots=t, coefficients=c, degree=k, ext=ext, arguments=None)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        t, c, k = real._eval_args
        return {"knots": t, "coefficients": c, "degree": k, "ext": real.ext, "arguments": None}

    def rebuild(self) -> Any:
        kind: Any = self.stands_for
        if self.arguments is None:
            return kind._from_tck(self._tck(), self.ext)
        return kind(**self.arguments, k=self.degree, ext=self.ext)


class UnivariateSpline(Univariate, stands_for=interpolate.UnivariateSpline):
    pass


class LSQUnivariateSpline(Univariate, stands_for=interpolate.LSQUnivariateSpline):
    pass


class InterpolatedUnivariateSpline(Univariate, stands_for=interpolate.InterpolatedUnivariateSpline):
    def __init__(self, x: ArrayLike, y: ArrayLike, *, k: int = 3, ext: Any = 0) -> None:
        self.knots, self.coefficients, self.degree = _fit(x, y, k, ValueError, False)
        self.ext, self.arguments = _read_ext(ext), {"x": np.array(x), "y": np.array(y)}


@substitutes(interpolate.UnivariateSpline)
def univariate_spline(x: ArrayLike, y: ArrayLike, w: Any = None, *, k: int = 3, s: Any = None, ext: Any = 0) -> Any:
    if w is None and s is not None and _is_zero(s):
        return InterpolatedUnivariateSpline(x, y, k=k, ext=ext)  # SciPy changes the class too.
    arguments = {"x": np.array(x), "y": np.array(y), "w": None if w is None else np.array(w), "s": s}
    t, c, k = _smooth("UnivariateSpline", k=k, **arguments)
    return assemble(UnivariateSpline, knots=t, coefficients=c, degree=k, ext=_read_ext(ext), arguments=arguments)


class RectBivariateSpline(Replica, stands_for=interpolate.RectBivariateSpline):
    static = ("degrees",)

    def __init__(self, x: ArrayLike, y: ArrayLike, z: ArrayLike, *, kx: int = 3, ky: int = 3, s: float = 0) -> None:
        self.tck, self.degrees = _fit_surface(x, y, z, kx, ky, s)
        self.fp = 0.0

    def __call__(self, x: ArrayLike, y: ArrayLike, dx: int = 0, dy: int = 0, grid: bool = True) -> Staged:
        return _on_surface(self.tck, self.degrees, (x, y), (dx, dy), grid)

    def ev(self, xi: ArrayLike, yi: ArrayLike, dx: int = 0, dy: int = 0) -> Staged:
        return self(xi, yi, dx, dy, False)

    def integral(self, xa: ArrayLike, xb: ArrayLike, ya: ArrayLike, yb: ArrayLike) -> Staged:
        return _volume(self.tck, self.degrees, ((xa, xb), (ya, yb)))

    def get_knots(self) -> tuple[Staged, ...]:
        return self.tck[:2]

    def get_coeffs(self) -> Staged:
        return self.tck[2]

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        return {"tck": real.tck, "degrees": real.degrees, "fp": real.fp}

    def rebuild(self) -> Any:
        real = object.__new__(interpolate.RectBivariateSpline)
        vars(real).update(vars(self))
        return real


@traced
def _degree(k: int) -> int:
    if not 1 <= (k := operator.index(k)) <= 5:
        raise Unsupported("FITPACK's splines have a degree from 1 to 5")
    return k


@traced
def _is_zero(s: Any) -> bool:
    """Whether it is known to be. A float that varies is not worth a specialisation."""
    return not (strong(s).dtype.kind == "f" and isinstance(strong(s).atom, Var)) and float(s) == 0


@traced
def _smooth(function: str, **arguments: Any) -> Tck:
    given = {name: strong(value) for name, value in arguments.items() if value is not None}
    t, c = Smoothing(function, tuple(given))(*given.values())
    return t, c, _degree(arguments["k"])


def _sites(x: ArrayLike, k: int, error: type[Exception]) -> Staged:
    if (x := real_points(x)).ndim != 1:
        raise Unsupported("FITPACK's splines are built on a vector of points")
    sizes.presume_above(x.shape[0], k, "a spline needs more points than its degree")
    require(less(k, x.shape[0]), error, "m > k must hold")
    require(np.all(np.diff(held(x)) > 0), ValueError, "x must be strictly increasing")
    return x


@traced
def _fit(x: ArrayLike, y: ArrayLike, k: int, error: type[Exception], is_periodic: int) -> Tck:
    x = _sites(x, k := _degree(k), error)
    y = with_shape(real_points(y), x.shape, error, "x and y differ in length")
    t, c, k = periodic(x, y, k) if is_periodic else through(x, y, k)
    return t, basis.with_zeros(c, k + 1), k


@traced
def _least_squares(x: ArrayLike, y: ArrayLike, w: Any, k: int, inner: ArrayLike, is_periodic: int) -> Tck:
    x, inner, k = real_points(x), real_points(inner), _degree(k)
    if x.ndim != 1 or inner.ndim != 1 or is_periodic:
        raise Unsupported("a spline on given knots is compiled for vectors, and per=0")
    w = np.ones_like(x) if w is None else w
    y, w = (with_shape(real_points(each), x.shape, TypeError, "x, y and w differ in length") for each in (y, w))
    require(less(k, x.shape[0]), TypeError, "m > k must hold")
    t = basis.clamped_knots(x, inner, k)
    require(np.all(np.diff(held(x)) >= 0) & (basis.count(t, k) <= x.shape[0]), ValueError, "Error on input data")
    is_determined = np.all(np.diff(held(t)[k:-k]) > 0) & basis.is_determined(held(t), k, held(x))
    require(is_determined, TypeError, "The knots must increase, and meet the Schoenberg-Whitney conditions")
    return t, basis.with_zeros(basis.least_squares(t, k, x, y, w), k + 1), k


@traced
def _read_ext(ext: Any) -> int:
    if (found := _BEYOND.index(ext) if isinstance(ext, str) else operator.index(ext)) not in range(4):
        raise ValueError(f"Unknown extrapolation mode {found}.")
    return found


def _read_curve(tck: Any) -> Tck:
    t, c, k = read_tck(tck)
    if c.ndim > 1 or c.dtype.kind == "c":
        raise Unsupported("FITPACK's splines are compiled for real scalar values")
    return t, c, k


@traced
def _evaluate(tck: Tck, x: ArrayLike, nu: int, ext: int, may_be_empty: bool) -> Staged:
    (t, c, k), x, nu, ext = _read_curve(tck), real_points(x), operator.index(nu), _read_ext(operator.index(ext))
    if not 0 <= nu <= k:
        raise ValueError(f"0<=der={nu}<=k={k} must hold")
    if ext == 3 and nu:
        raise Unsupported("ext=3 is compiled for a spline's own values")
    require(less(0, x.size) | may_be_empty, ValueError, "Invalid input data")
    is_outside = lookup.is_outside(x, *basis.ends(t, k))
    if ext == 2:
        require(~np.any(is_outside), ValueError, "Found x value not in the domain")
    values = basis.evaluate(t, c, k, lookup.clamped(x, *basis.ends(t, k)) if ext else x, nu)
    return fresh_array(lookup.filled_where(is_outside, 0.0, values) if ext == 1 else values)


@traced
def _integrate(tck: Tck, a: ArrayLike, b: ArrayLike) -> Staged:
    return weak(basis.integral(*_read_curve(tck), *lookup.limits(a, b)))


@traced
def _roots(tck: Tck, most: int | None) -> Staged:
    """With no limit on their number, it is the method of the classes."""
    (t, c, k), most = _read_curve(tck), None if most is None else operator.index(most)
    if k != 3:
        raise Unsupported("FITPACK finds the roots of cubic splines")

    def curve(given: Sequence[Staged], x: Staged, nu: int) -> Staged:
        return basis.evaluate(given[0], given[1], k, x, nu)

    def find(t: Any, c: Any) -> Any:
        if most is None:
            return interpolate.UnivariateSpline._from_tck((t, c, k)).roots()
        return interpolate.sproot((t, c, k), most)

    return roots_of(curve, [t, c], find)


@traced
def _fit_surface(
    x: ArrayLike, y: ArrayLike, z: ArrayLike, kx: int, ky: int, s: float
) -> tuple[tuple[Staged, ...], tuple[int, int]]:
    if not _is_zero(s):
        raise Unsupported("a bivariate spline is compiled for s=0")
    degrees = _degree(kx), _degree(ky)
    axes = [_sites(flat(strong(axis)), k, ValueError) for axis, k in zip((x, y), degrees)]
    z = with_shape(real_points(z), [axis.shape[0] for axis in axes], ValueError, "z must have the shape of the grid")
    knots, c = basis.on_grid(axes, z, degrees)
    return (*knots, fresh(flat(c))), degrees


def _read_surface(tck: Any, degrees: Any) -> tuple[list[tuple[Staged, int]], Staged, list[Any]]:
    """The knots and the degree along each axis, the flat coefficients, and the shape that these stand for."""
    axes = [(t, k) for t, _, k in map(read_tck, zip(tck[:2], tck[:2], degrees))]
    c, shape = real_points(tck[2]), [basis.count(*axis) for axis in axes]
    agreed_size(c.shape[0], sizes.times(*shape), ValueError, "Knots, coefficients and degrees are inconsistent.")
    return axes, c, shape


@traced
def _on_surface(tck: Any, degrees: Any, points: Any, orders: Any, is_grid: bool) -> Staged:
    """Beyond an edge, FITPACK takes the value and the derivatives at that edge."""
    (axes, c, shape), orders = _read_surface(tck, degrees), list(map(operator.index, orders))
    if not all(0 <= nu < k for nu, (_, k) in zip(orders, axes)):
        raise ValueError("the order of a partial derivative must be below the degree")
    x, y = map(real_points, points)
    if is_grid and (x.ndim or y.ndim):
        if x.ndim > 1 or y.ndim > 1:
            raise Unsupported("a grid is compiled for vectors of points")
        x, y = flat(x), flat(y)
        is_sorted = np.all(np.diff(held(x)) >= 0) & np.all(np.diff(held(y)) >= 0) | (x.size * y.size == 0)
        require(is_sorted, ValueError, "x and y must be increasing when `grid` is True")
        x, y = x[:, None], y[None]
    elif not is_grid:
        x, y = np.broadcast_arrays(x, y)
    inside = [lookup.clamped(each, *basis.ends(*axis)) for each, axis in zip((x, y), axes)]
    stencils = [basis.stencil(t, k, each, nu) for (t, k), each, nu in zip(axes, inside, orders)]
    values = basis.contracted(lambda i, j: take(c, i * shape[1] + j), stencils)
    return fresh_array(reshape(values, (1, 1)) if is_grid and not values.ndim else values)


@traced
def _volume(tck: Any, degrees: Any, ranges: Any) -> Staged:
    axes, c, shape = _read_surface(tck, degrees)
    c = reshape(c, shape)
    for (t, k), (a, b) in zip(axes, ranges):
        c = basis.integral(t, c, k, *lookup.limits(a, b))
    return weak(c)
