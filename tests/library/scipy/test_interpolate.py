"""Splines and interpolants against SciPy's: values, errors, the objects themselves, and derivatives."""

import numpy as np
import pytest
from scipy.interpolate import (
    Akima1DInterpolator,
    BSpline,
    CubicHermiteSpline,
    CubicSpline,
    InterpolatedUnivariateSpline,
    PchipInterpolator,
    PPoly,
    RectBivariateSpline,
    RegularGridInterpolator,
    UnivariateSpline,
    interp1d,
    interpn,
    make_interp_spline,
    pchip_interpolate,
    splantider,
    splder,
    splev,
    splint,
    splprep,
    splrep,
    sproot,
)
from support.behaviour import assert_alike, assert_right_derivative, assert_same_behaviour, observe

import plaingrad as pg

X = np.array([0, 1, 2.5, 4, 7, 10, 11.0])
Y = np.sin(X) + 0.3
INSIDE = np.array([[0.3, 1.7], [6.1, 10.6]])
ANYWHERE = np.array([-12.3, -1, 0, 0.5, 1, 2.5, 5.5, 11, 12, 25.1, np.nan])


def wide(y):
    """Values of shape (2, n, 3)."""
    return np.stack([np.outer(y, [1, -2, 3]), np.outer(y * y, [1, 2, 0.5])])


def closed(y):
    return np.concatenate([y[:-1], y[:1]])


def plane(x, y):
    return np.sin(np.outer(y, x[:6]) / 5)


def calculus(s, q):
    return s(q), s(q, 1), s.derivative()(q), s.antiderivative(2)(q), s.integrate(9.0, -0.5), s.integrate(1.2, 1.3)


def joined(*parts):
    return np.concatenate([np.ravel(part) for part in parts])


# Each is a function of the knots, the values and the points.
CASES = {
    "not-a-knot": lambda x, y, q: calculus(CubicSpline(x, y), q),
    "ends": lambda x, y, q: [CubicSpline(x, y, bc_type=b)(q) for b in ("natural", ("clamped", (2, y[1])))],
    "periodic": lambda x, y, q: (s := CubicSpline(x, closed(y), bc_type="periodic"), s(q), s.integrate(-13, 30))[1:],
    "cubic axis": lambda x, y, q: calculus(CubicSpline(x, wide(y), 1, ((1, wide(y)[:, 0]), "not-a-knot")), q),
    "orders": lambda x, y, q: [CubicHermiteSpline(x, y, y * y)(q, nu, nu == 2) for nu in (0, 2, 3, 4)],
    "pchip": lambda x, y, q: (pchip_interpolate(x, y, q), PchipInterpolator(x, wide(y), 1, False)(q)),
    "akima": lambda x, y, q: (Akima1DInterpolator(x, y)(q), Akima1DInterpolator(x, wide(y), 1, method="makima")(q)),
    "descending": lambda x, y, q: calculus(PPoly(np.outer([1, 2, -1], y[1:]), x[::-1]), q),
    "b-spline": lambda x, y, q: calculus(BSpline(np.concatenate([x - 12, x]), np.tile(y, 2), 2), q),
    "b-spline ends": lambda x, y, q: [
        (s := BSpline(x - 1, y, 1, e))(q / 2) + s.integrate(-8.5, 20) for e in (False, "periodic")
    ],
    "degrees": lambda x, y, q: [make_interp_spline(x, y, k)(q) for k in (0, 1, 2, 5)],
    "interpolating axis": lambda x, y, q: calculus(make_interp_spline(x, wide(y), bc_type="natural", axis=1), q),
    "derivatives given": lambda x, y, q: [make_interp_spline(x, y, 4, bc_type=([(1, 2), (3, y[0])], "natural"))(q)],
    "knots given": lambda x, y, q: [make_interp_spline(x, y, 2, np.array([-1, -1, -1, 2, 3, 5, 9, 12, 12, 12.0]))(q)],
    "periodic b-spline": lambda x, y, q: [make_interp_spline(x, closed(y), k, bc_type="periodic")(q) for k in (3, 5)],
    "splev": lambda x, y, q: [splev(q, splrep(x, y), *more) for more in ((), (2,), (1, 1), (0, 3))],
    "periodic splrep": lambda x, y, q: splrep(x, y, per=True)[:2],
    "least squares": lambda x, y, q: [splev(q, splrep(x, y, w, k=2, t=x[2:4] + 0.4)) for w in (None, 2 + y)],
    "splint": lambda x, y, q: [splint(-1, y[1], t := splrep(x, y, k=2, s=0)), *splder(t)[:2], *splantider(t)[:2]],
    "univariate": lambda x, y, q: [(s := UnivariateSpline(x, y, s=0, ext=3))(q), s.derivative()(q), s.integral(1, 5)],
    "steps": lambda x, y, q: [
        interp1d(x, y, kind, fill_value=fill, bounds_error=False)(q)
        for kind in ("previous", "next", "nearest", "nearest-up")
        for fill in ("extrapolate", (y[2], 5))
    ],
    "lines": lambda x, y, q: [interp1d(x[::-1], y, bounds_error=False, fill_value=f)(q) for f in (0, "extrapolate")],
    "table axis": lambda x, y, q: [
        interp1d(x, wide(y), kind, 1, bounds_error=False, fill_value=y[:3])(q) for kind in ("linear", "zero", "cubic")
    ],
    "grid": lambda x, y, q: [
        RegularGridInterpolator((x, x[5::-1]), plane(x, y), method, False, fill)((q, 3.3))
        for method, fill in (("linear", None), ("nearest", 2.0), ("linear", np.nan))
    ],
    "grid of vectors": lambda x, y, q: [interpn(([0, 1], x), wide(y), np.stack([q / 12, q], -1), bounds_error=False)],
    "lone points": lambda x, y, q: [
        interpn((x, x[:6]), plane(x, y), (y[1], 2.2)),
        RegularGridInterpolator((x, x[:6]), plane(x, y))((y[1], 2.2)),
        interp1d(x, y, fill_value=None)(y[1]),
    ],
    "surface": lambda x, y, q: [
        (s := RectBivariateSpline(x, x[:6], plane(x, y), ky=2)).ev(q, 3.3),
        s(x[1:3] + 0.1, [-1, 2, 3], dx=2, dy=1),
        s(0.5, 0.7),
        s.integral(-1, 5, 8, y[1]),
    ],
}
each_case = pytest.mark.parametrize("f", CASES.values(), ids=CASES)


@each_case
def test_values_are_scipys(f):
    assert_same_behaviour(f, (X, Y, ANYWHERE), (X, Y, 3.3))


@each_case
def test_derivatives_in_the_knots_the_values_and_the_points(f):
    def total(p):
        return np.sum(np.sin(joined(*f(p[:7], p[7:14], p[14:].reshape(2, 2)))))

    assert_right_derivative(total, joined(X, Y, INSIDE))


def test_few_knots_and_runtime_sizes():
    def f(x, y):
        cubics = [CubicSpline(x, y, bc_type=ends) for ends in ("not-a-knot", ("natural", "not-a-knot"))]
        others = CubicSpline(x, closed(y), bc_type="periodic"), PchipInterpolator(x, y), Akima1DInterpolator(x, y)
        return [s.c for s in (*cubics, *others)]

    assert_same_behaviour(f, *((X[:n], Y[:n]) for n in (2, 3, 4, 7, 2, 1)), raises=ValueError)


@pytest.mark.parametrize(
    "name", ["degrees", "lines", "steps", "surface", "splint", "least squares", "grid", "periodic b-spline"]
)
def test_sizes_change_between_calls(name):
    x = np.linspace(0, 3.5, 9) ** 2
    assert_same_behaviour(CASES[name], (X, Y, ANYWHERE), (x, np.cos(x), ANYWHERE[2:]))


def test_flat_stretches_keep_their_shape():
    y = np.array([0, 0, 0, 1, 1, 3, 3.0])
    assert_same_behaviour(lambda x, y: (PchipInterpolator(x, y).c, Akima1DInterpolator(x, y).c), (X, y), (X, 0 * y))


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.complex128])
def test_dtypes(dtype):
    def f(x, y):
        tables = interp1d(x, y), interp1d(x, y, "nearest"), CubicSpline(x, y), make_interp_spline(x, y)
        grids = [RegularGridInterpolator((x,), y, method) for method in ("linear", "nearest")]
        return [s(x[1:3]) for s in (*tables, *grids)], tables[0](0.5)

    x = (2 * X).astype(np.zeros(1, dtype).real.dtype)
    assert_same_behaviour(f, (x, (5 * Y).astype(dtype)))


BAD = {
    "unsorted": lambda x, y: CubicSpline(x[::-1], y).c,
    "not finite": lambda x, y: PchipInterpolator(x, y / (x > 0)).c,
    "lengths": lambda x, y: Akima1DInterpolator(x, y[1:]).c,
    "not periodic": lambda x, y: CubicSpline(x, y, bc_type="periodic").c,
    "unknown end": lambda x, y: CubicSpline(x, y, bc_type="free").c,
    "breakpoints": lambda x, y: PPoly(y[None, 1:], y).c,
    "knots": lambda x, y: BSpline(y, y, 1).c,
    "few coefficients": lambda x, y: BSpline(x, y[:2], 1).c,
    "few points": lambda x, y: make_interp_spline(x[:3], y[:3]).c,
    "duplicates": lambda x, y: make_interp_spline(x // 3, y).c,
    "ends": lambda x, y: make_interp_spline(x, y, 2, bc_type="natural").c,
    "singular": lambda x, y: make_interp_spline(x, y, 2, np.array([0, 0, 0, 0.1, 0.2, 0.3, 0.4, 11, 11, 11])).c,
    "undetermined": lambda x, y: splrep(x, y, t=[0.1, 0.2, 0.3]),
    "many knots": lambda x, y: splrep(x, y, t=[1, 4, 7, 8]),
    "order": lambda x, y: splev(1.0, splrep(x, y), 4),
    "beyond": lambda x, y: splev(x + 1, splrep(x, y), ext=2),
    "range": lambda x, y: interp1d(x, y)(x - 1),
    "kind": lambda x, y: interp1d(x, y, "smooth")(x),
    "both": lambda x, y: interp1d(x, y, bounds_error=True, fill_value="extrapolate")(x),
    "bounds": lambda x, y: interpn((x,), y, x + 1),
    "dimension": lambda x, y: interpn((x,), y, np.ones((2, 2))),
    "grid order": lambda x, y: RectBivariateSpline(x, x[:6], plane(x, y))(y, x),
}


@pytest.mark.parametrize("f", BAD.values(), ids=BAD)
def test_bad_input_raises_as_in_scipy(f):
    assert isinstance(observe(f, (X, Y))[0], type)
    assert_same_behaviour(f, (X, Y), raises=Exception)


MAKERS = {
    "CubicSpline": lambda x, y: CubicSpline(x, wide(y), 1).derivative(),
    "Akima": lambda x, y: Akima1DInterpolator(x, y),
    "BSpline": lambda x, y: make_interp_spline(x, wide(y), axis=1),
    "interp1d": lambda x, y: interp1d(x, y),
    "previous": lambda x, y: interp1d(x, wide(y), "previous", 1, fill_value="extrapolate"),
    "quadratic": lambda x, y: interp1d(x, wide(y)[0].T, "quadratic", bounds_error=False, fill_value=(0, 1)),
    "univariate": lambda x, y: InterpolatedUnivariateSpline(x, y, k=2),
    "smoothing": lambda x, y: UnivariateSpline(x, y, s=0.1),
    "derived": lambda x, y: InterpolatedUnivariateSpline(x, y).antiderivative(),
    "grid": lambda x, y: RegularGridInterpolator((x[::-1], x[:6]), plane(x, y)),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_objects_leave_and_enter_as_scipys(make):
    ours, theirs = pg.jit(make, fallback="error", backend="vm")(X, Y), make(X, Y)
    assert type(ours) is type(theirs)
    assert_alike(ours(INSIDE[:1]), theirs(INSIDE[:1]))
    call = pg.jit(lambda s, q: s(q), fallback="error", backend="vm")
    for s in theirs, make(X, 2 * Y):
        assert_alike(call(s, INSIDE[:1]), s(INSIDE[:1]))


def test_a_surface_leaves_and_enters_as_scipys():
    make = lambda x, y: RectBivariateSpline(x, x[:6], plane(x, y))
    ours, theirs = pg.jit(make, fallback="error", backend="vm")(X, Y), make(X, Y)
    assert_alike((type(ours), vars(ours)["tck"], ours(X, X)), (type(theirs), theirs.tck, theirs(X, X)))
    assert_same_behaviour(lambda q: theirs(q, q / 2, grid=False), (ANYWHERE,))


def test_splines_on_a_grid_agree_to_the_tolerance_of_scipys_solver():
    make = lambda x, y: RegularGridInterpolator((x[::-1], x[:6]), plane(x, y), "cubic")
    ours = pg.jit(lambda x, y: make(x, y)(INSIDE / 2, nu=(1, 0)), fallback="error", backend="vm")
    np.testing.assert_allclose(ours(X, Y), make(X, Y)(INSIDE / 2, nu=(1, 0)), atol=1e-4)
    theirs = make(X, Y)
    assert_same_behaviour(lambda q: (theirs(q), theirs(q, "linear")), (INSIDE / 2,))


def test_smoothing_splines_from_fitpack_have_derivatives_in_the_points():
    smooth, tck, (curve, _) = UnivariateSpline(X, Y, s=0.1), splrep(X, Y, s=0.1), splprep([X, Y], s=0)
    assert_right_derivative(lambda q: np.sum(smooth(q) * splev(q, tck, 1) + splev(q / 11, curve)[1]), INSIDE)


def test_a_smoothing_spline_that_is_built_inside_has_none_in_its_data():
    def f(q, y):
        return np.sum(UnivariateSpline(X, y, s=0.1)(q) * splev(q, splrep(X, y, X + 1, k=2)))

    assert_right_derivative(lambda q: f(q, Y), INSIDE, backend="cpu")
    with pytest.raises(pg.DifferentiationError, match="smoothing_spline"):
        pg.grad(f, 1)(INSIDE, Y)


def test_arrays_that_scipy_shares_stay_shared():
    def f(x, y):
        tables = BSpline(x, y, 1), RegularGridInterpolator((x,), y), interp1d(x, y), CubicSpline(x, y)
        y[2] = 5.0
        tables[1].values[1] += 1
        return [s(x[1:4] + 0.1) for s in tables]

    assert_same_behaviour(f, (X, Y))


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: CubicSpline(x, y[:, None]).roots().tolist(),
        lambda x, y: splev(x, splrep(x, y, xb=-1)),
        lambda x, y: UnivariateSpline(x, y, s=0.1).get_residual(),
        lambda x, y: interpn((x,), y, x / 2, "pchip"),
        lambda x, y: ((s := UnivariateSpline(x, y, s=0.5)).set_smoothing_factor(0.01), s(x)),
        lambda x, y: ((s := PPoly(y[None, 1:], x)).extend(y[None, :1], x[-1:] + 1), s(11.5)),
    ],
)
def test_the_rest_runs_in_python(f):
    assert_same_behaviour(f, (X, Y), fallback="allow")


def test_a_spline_is_scipys_at_a_side_exit():
    def f(x, y):
        spline, total = CubicSpline(x, y), 0.0
        for step in range(200):
            total += spline(step / 20)
            if step == 150:
                print(type(spline).__name__, spline.roots().round(6))
                spline.c[-1] += 1
        return total

    assert_same_behaviour(f, (X, Y), fallback="allow")


def test_changes_between_calls_are_seen():
    cubic, table = CubicSpline(X, Y), interp1d(X, Y)
    f = pg.jit(lambda q: (cubic(q), table(q)), fallback="error", backend="vm")
    f(3.0)
    cubic.extend(cubic.c[:, :1], [13.0])
    cubic.extrapolate, table.bounds_error, table.fill_value = False, False, (1, 2)
    table.y[3] = 7
    assert_alike(f(ANYWHERE), (cubic(ANYWHERE), table(ANYWHERE)))


def test_at_a_knot_or_an_end_the_derivative_is_that_of_the_piece():
    cubic, surface = CubicSpline(X, Y, extrapolate=False), RectBivariateSpline(X, X[:6], plane(X, Y))
    slopes = pg.jit(pg.grad(lambda q: np.sum(cubic(q) + surface.ev(q, 2.0))), fallback="error", backend="vm")
    assert_alike(slopes(X), cubic(X, 1) + surface.ev(X, 2.0, dx=1))
    assert np.isnan(slopes(X + 1)[-1])


@pytest.mark.parametrize(
    "roots",
    [
        lambda x, y: CubicSpline(x, y).derivative().roots(),
        lambda x, y: PchipInterpolator(x, y).solve(y[0] + 0.2, extrapolate=False),
        lambda x, y: InterpolatedUnivariateSpline(x, y).roots(),
        lambda x, y: sproot(splrep(x, y), mest=5),
    ],
)
def test_roots_move_with_the_spline(roots):
    assert_same_behaviour(roots, (X, Y))
    assert_right_derivative(lambda p: np.sum(np.sin(roots(p[0], p[1]))), np.stack([X, Y]))


def test_a_root_that_is_not_simple_has_no_derivative():
    """A flat piece, a jump, a double root and a simple one."""
    curve = PPoly([[0, 0, 1.0, 0], [0, 0, -2.0, 1], [0, -1, 1.0, -1]], [0, 1, 2, 5, 8])
    slopes = pg.jit(pg.jacfwd(lambda y: curve.solve(y)), fallback="error", backend="vm")(0.0)
    assert_alike(slopes, np.where(curve.roots() == 6, 1.0, np.nan))


def test_a_function_may_return_a_splines_value_or_a_number():
    def f(y):
        if y[0] < 0:
            return 0.0
        return CubicSpline(X, y)(3.0) if y[0] < 1 else y[1] ** 2

    assert_right_derivative(f, Y - 1, Y, Y + 1)
