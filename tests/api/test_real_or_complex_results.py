"""Derivatives of functions whose results are real or complex according to the data."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import plaingrad as pg


def root(x):
    return scipy.linalg.sqrtm(np.diag(x))


@pytest.mark.parametrize("function", [lambda x: np.trace(root(x)), lambda x: np.emath.sqrt(x[0]) + np.sqrt(x[1])])
@pytest.mark.parametrize("transform", [pg.grad, pg.jacrev])
def test_reverse_mode_raises_only_where_the_result_is_complex(function, transform):
    slope = pg.jit(transform(function), fallback="error", backend="vm")
    assert_allclose(slope(np.array([4.0, 1.0])), [0.25, 0.5], strict=True)
    with pytest.raises(TypeError, match="real"):
        slope(np.array([-4.0, 1.0]))


def test_a_forward_jacobian_has_the_dtype_of_the_result():
    slope = pg.jit(pg.jacfwd(lambda x: np.diag(root(x))), fallback="error", backend="vm")
    assert_allclose(slope(np.array([4.0, 1.0])), np.diag([0.25, 0.5]), strict=True)
    assert_allclose(slope(np.array([-4.0, 1.0])), np.diag([-0.25j, 0.5]), strict=True)
