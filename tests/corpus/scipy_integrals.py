"""Models written on SciPy's quadrature, each with the point at which it is checked."""

import numpy as np
from scipy import integrate


def quad_with_moving_limit(p):
    inverse_rate = lambda z: 1 / np.sqrt(p[0] * (1 + z) ** 3 + p[1])
    return integrate.quad(inverse_rate, 0, p[2])[0]


def quad_to_infinity(p):
    area, _ = integrate.quad(lambda x, a, b: np.exp(-a * x - b * x**2), 0, np.inf, args=(p[0], p[1]), epsabs=1e-13)
    return np.log(area)


def double_integral(p):
    return integrate.dblquad(lambda y, x: np.exp(-p[0] * x * y), 0, 1, 0, lambda x: p[1] * (1 + x))[0]


PROGRAMS = {
    quad_with_moving_limit: np.array([0.3, 0.7, 1.5]),
    quad_to_infinity: np.array([1.5, 0.4]),
    double_integral: np.array([0.8, 1.2]),
}
