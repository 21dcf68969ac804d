"""scikit-learn's routines in Cython."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg

pairwise = pytest.importorskip("sklearn.metrics.pairwise")

X = np.array([[0.1, 0.0], [0.7, 1.2], [0.4, 0.3]])


def chi_squared(x, y):
    result = np.zeros((len(x), len(y)))
    pairwise._chi2_kernel_fast(x, y, result)
    return result


@pytest.mark.parametrize("kernel", [chi_squared, pairwise.haversine_distances])
def test_values_and_derivatives(kernel):
    def total(scale):
        return kernel(X * scale, X[:2] * 2).sum()

    value, slope = pg.jit(pg.value_and_grad(total), fallback="error", backend="vm")(1.3)
    assert_allclose([value, slope], [total(1.3), (total(1.3001) - total(1.2999)) / 2e-4], rtol=1e-6)
