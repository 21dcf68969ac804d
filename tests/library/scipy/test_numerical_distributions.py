"""The distributions that SciPy has only by numerical methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import plaingrad as pg

CASES = {
    "stable density": (lambda p: stats.levy_stable.logpdf(*p), [0.8, 1.4, 0.3]),
    "stable cdf": (lambda p: stats.levy_stable.cdf(*p), [-0.5, 0.7, -0.4]),
    "range density": (lambda p: stats.studentized_range.logpdf(*p), [2.5, 3.0, 8.0]),
    "range cdf": (lambda p: stats.studentized_range.cdf(*p), [3.5, 5.0, 1.5]),
    "kstwo": (lambda p: stats.kstwo.sf(p[0], 9) + stats.kstwo.pdf(p[1], 9) + stats.kstwo.ppf(p[2], 9), [0.3, 0.2, 0.6]),
    "bivariate": (lambda p: stats.multivariate_normal.cdf(p[:2], cov=[[1, p[2]], [p[2], 2]]), [0.3, -0.2, 0.6]),
}


@pytest.mark.parametrize(("f", "point"), CASES.values(), ids=CASES)
def test_values_are_scipys_and_derivatives_its_differences(f, point):
    point = np.array(point)
    value, gradient = pg.jit(pg.value_and_grad(f), fallback="error", backend="vm")(point)
    assert_allclose(value, f(point), rtol=1e-12)
    assert_allclose(gradient, [(f(point + e) - f(point - e)) / 2e-4 for e in 1e-4 * np.eye(3)], rtol=1e-5)


def test_the_jump_of_the_stable_density_has_no_derivative():
    slopes = pg.jit(pg.grad(lambda p: stats.levy_stable.logpdf(p[0], p[1], 0.0)), backend="vm")(np.ones(2))
    assert_allclose(slopes, [-1, np.nan])
