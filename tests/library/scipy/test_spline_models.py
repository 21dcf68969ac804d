"""Models on splines in native code, under each transform, and the cost of their loops."""

import numpy as np
import pytest
from corpus.scipy_splines import PROGRAMS
from support import oracle

import plaingrad as pg


@pytest.mark.parametrize("f, x", PROGRAMS.values(), ids=PROGRAMS)
def test_gradient_vmap_and_second_order(f, x):
    fast, v = oracle.native(pg.value_and_grad(f)), oracle.direction(x)
    value, gradient = fast(x)
    np.testing.assert_allclose([value, gradient @ v], [f(x), oracle.difference(f, x, ())], rtol=1e-6)
    batch = np.stack([x, x + 1e-3 * v])
    np.testing.assert_allclose(oracle.native(pg.vmap(f))(batch), [f(row) for row in batch], rtol=1e-9)
    expected = oracle.difference(lambda x: fast(x)[1], x, ())
    np.testing.assert_allclose(oracle.native(pg.hvp(f))(x, v), expected, rtol=1e-4, atol=1e-6 * abs(expected).max())
