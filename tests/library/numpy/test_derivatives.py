"""The derivatives of NumPy's composite functions keep their digits at huge, tiny and saturated arguments."""

import mpmath as mp
import numpy as np
import pytest
from numpy.polynomial import chebyshev, hermite, laguerre, legendre
from numpy.testing import assert_allclose

import plaingrad as pg

POINT = np.array([0.7, 1.9, 2.3, 3.4, 5.2, 5.9])
NEAR, FAR, FARTHEST = [1e-15, 1e15], [1e-70, 1e70], [1e-140, 1e140]


def matrix(x):
    return mp.matrix(x[:4].reshape(2, 2).tolist())


def gradient(f, x):
    """The derivative at the middle one of three samples."""
    left, right = x[1] - x[0], x[2] - x[1]
    return (right * (f[1] - f[0]) / left + left * (f[2] - f[1]) / right) / (left + right)


def correlation(a, b):
    a, b = a - a.mean(), b - b.mean()
    return (a * b).sum() / mp.sqrt((a * a).sum() * (b * b).sum())


def same(function, scales):
    """NumPy runs these on arrays of mpmath's numbers."""
    return function, function, scales


# For each: a function of a vector, the same in mpmath, and the factors by which `POINT` is scaled.
CASES = {
    "square": same(lambda x: (x**2 + np.square(x)).sum(), FARTHEST),
    "whole power": same(lambda x: (x**7).sum(), [1e-40, 1e40]),
    "negative power": same(lambda x: (x**-2).sum(), [1e-100, 1e100]),
    "steep negative power": same(lambda x: (x**-12).sum(), [1e-20, 1e20]),
    "reciprocal": same(lambda x: np.reciprocal(x).sum(), FARTHEST),
    "half powers": same(lambda x: x[0] ** 0.5 + x[1] ** -1.5 + x[2] ** 2.5, [1e-100, 1e100]),
    "sinc": (lambda x: np.sinc(x).sum(), lambda x: sum(map(mp.sincpi, x)), [1e-290, 1e-140, 1e-8, 0.11, 1e3 + 0.1]),
    "i0": (lambda x: np.i0(x).sum(), lambda x: sum(mp.besseli(0, each) for each in x), [1e-140, 1e-8, 110]),
    "kaiser's edge": (lambda x: np.kaiser(5, x[0])[0], lambda x: 1 / mp.besseli(0, x[0]), [1e-140, 1e-8, 50, 900]),
    "kaiser's flank": (
        lambda x: np.kaiser(5, x[0])[1],
        lambda x: mp.besseli(0, x[0] * mp.sqrt(0.75)) / mp.besseli(0, x[0]),
        [1e-140, 1e-8, 50, 900],
    ),
    "ldexp": (lambda x: np.ldexp(x[0], 900) + np.ldexp(x[1], -900), lambda x: x[0] * 2**900 + x[1] / 2**900, NEAR),
    "frexp": (lambda x: np.frexp(x[0])[0], lambda x: mp.frexp(x[0])[0], [1e-300, 1e-40, 1e300]),
    "modf": (lambda x: np.modf(-x)[0].sum(), lambda x: -sum(map(mp.frac, x)), [1e-300, 1e9 + 0.1]),
    "angle": (lambda x: np.angle(x[0] + 1j * x[1]), lambda x: mp.atan2(x[1], x[0]), FARTHEST),
    "prod": same(lambda x: x.prod(), [1e-45, 1e45]),
    "cumprod": same(lambda x: x.cumprod()[3], FAR),
    "var": same(lambda x: x.var(ddof=1), FARTHEST),
    "std": (np.std, lambda x: mp.sqrt(x.var()), FARTHEST),
    "nanstd": (np.nanstd, lambda x: mp.sqrt(x.var()), FARTHEST),
    "average": (lambda x: np.average(x[:3], weights=x[3:]), lambda x: x[:3] @ x[3:] / x[3:].sum(), FARTHEST),
    "corrcoef": (lambda x: np.corrcoef(x[:3], x[3:])[0, 1], lambda x: correlation(x[:3], x[3:]), FARTHEST),
    "quantile": (lambda x: np.quantile(x, 0.3), lambda x: (x[1] + x[2]) / 2, [1e-300, 1e300]),
    "norm": (np.linalg.norm, lambda x: mp.norm(list(x)), FARTHEST),
    "norm of order 3": (lambda x: np.linalg.norm(x, 3), lambda x: mp.norm(list(x), 3), [1e-95, 1e95]),
    "norm of order -2": (lambda x: np.linalg.norm(x, -2), lambda x: (x**-2).sum() ** -0.5, FAR),
    "interp": (
        lambda x: np.interp(x[1], x[[0, 2]], np.array([1.0, 3.0])),
        lambda x: 1 + 2 * (x[1] - x[0]) / (x[2] - x[0]),
        [1e-290, 1e290],
    ),
    "gradient": (
        lambda x: np.gradient(np.array([1.0, 5.0, 2.0]), x[:3])[1],
        lambda x: gradient([1, 5, 2], x),
        FARTHEST,
    ),
    "trapezoid": same(lambda x: np.trapezoid(x[:3] ** 2, x[3:]), FAR),
    "linspace": (lambda x: np.linspace(x[0], x[1], 5)[1], lambda x: (3 * x[0] + x[1]) / 4, [1e-300, 1e300]),
    "logspace": (lambda x: np.logspace(-x[0], x[1], 3)[1], lambda x: 10 ** ((x[1] - x[0]) / 2), [1e-300, 150]),
    "geomspace": (lambda x: np.geomspace(x[0], x[1], 3)[1], lambda x: mp.sqrt(x[0] * x[1]), [1e-300, 1e300]),
    "polyval": same(lambda x: np.polyval(x[:4], x[5]), FAR),
    "vander": (lambda x: np.vander(x, 4)[1, 0], lambda x: x[1] ** 3, [1e-100, 1e100]),
    "chebval": same(lambda x: chebyshev.chebval(x[5], x[:4]), FAR),
    "legval": same(lambda x: legendre.legval(x[5], x[:4]), FAR),
    "lagval": same(lambda x: laguerre.lagval(x[5], x[:4]), FAR),
    "hermval": same(lambda x: hermite.hermval(x[5], x[:4]), FAR),
    "cross": same(lambda x: np.cross(x[:3], x[3:])[0], FARTHEST),
    "det": (lambda x: np.linalg.det(x[:4].reshape(2, 2)), lambda x: mp.det(matrix(x)), FARTHEST),
    "slogdet": (
        lambda x: np.linalg.slogdet(x[:4].reshape(2, 2))[1],
        lambda x: mp.log(abs(mp.det(matrix(x)))),
        [1e-300, 1e300],
    ),
    "inv": (lambda x: np.linalg.inv(x[:4].reshape(2, 2))[0, 1], lambda x: (matrix(x) ** -1)[0, 1], FARTHEST),
    "pinv": (lambda x: np.linalg.pinv(x[:4].reshape(2, 2))[0, 1], lambda x: (matrix(x) ** -1)[0, 1], FARTHEST),
    "cond": (
        lambda x: np.linalg.cond(x[:4].reshape(2, 2), 1),
        lambda x: mp.mnorm(matrix(x), 1) * mp.mnorm(matrix(x) ** -1, 1),
        FARTHEST,
    ),
    "polyfit": (
        lambda x: np.polyfit(x[:3], x[3:], 1)[0],
        lambda x: (x[:3] - x[:3].mean()) @ x[3:] / (3 * x[:3].var()),
        FARTHEST,
    ),
    "roots": (
        lambda x: np.roots(np.array([1.0, -x[5], x[0] ** 2])).real.max(),
        lambda x: (x[5] + mp.sqrt(x[5] ** 2 - 4 * x[0] ** 2)) / 2,
        FAR,
    ),
}


def precise_derivatives(function, x):
    """By central differences, with digits enough for derivatives that differ by the whole range of a float."""
    with mp.workdps(700):
        point = np.array([mp.mpf(each) for each in x])
        steps = np.diag(point) * mp.mpf(10) ** -30
        return [float((function(point + step) - function(point - step)) / (2 * step.sum())) for step in steps]


@pytest.mark.parametrize("name", CASES)
def test_derivatives_keep_their_digits(name):
    function, precise, scales = CASES[name]

    def both_modes(x):
        return pg.grad(function)(x), pg.jacfwd(function)(x)

    compiled = pg.jit(both_modes, fallback="error", backend="vm")
    for scale in [1, *scales]:
        expected = precise_derivatives(precise, POINT * scale)
        for mode, derivatives in zip(("reverse", "forward"), compiled(POINT * scale)):
            assert_allclose(derivatives, expected, rtol=1e-9, err_msg=f"{mode} mode at {scale}")
