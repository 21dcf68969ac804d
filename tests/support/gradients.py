"""Checks that a function of a vector compiles whole, against plain Python and central differences."""

import numpy as np
from numpy.testing import assert_allclose

import plaingrad as pg

POINT = np.array([0.7, 1.3])

# A step whose comparison is hidden from derivatives by a custom rule.
ruled = pg.custom_jvp(lambda s: 1.0 if s > 0 else 0.0)
ruled.defjvp(lambda primals, tangents: (ruled(*primals), 0 * tangents[0]))


def differences(function, x):
    return np.array([(function(x + step) - function(x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))])


def assert_compiles_whole(function, *points, backend="vm"):
    value, gradient = (pg.jit(f, fallback="error", backend=backend) for f in (function, pg.grad(function)))
    for x in points or (POINT,):
        assert_allclose(value(x), function(x), rtol=1e-9)
        assert_allclose(gradient(x), differences(function, x), rtol=1e-5, atol=1e-8)
    return value, gradient
