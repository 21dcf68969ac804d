"""Models on `solve_ivp` and `odeint`, as they stand, under each transform."""

import numpy as np
import pytest
from corpus.scipy_ode import PROGRAMS
from numpy.testing import assert_allclose
from support.oracle import direction, native, wide_difference

import plaingrad as pg


@pytest.mark.parametrize("name", PROGRAMS)
def test_gradient(name):
    f, x = PROGRAMS[name]
    both = native(pg.value_and_grad(f))
    value, gradient = both(x)
    assert_allclose(value, f(x), rtol=1e-7)
    assert_allclose(gradient @ direction(x), wide_difference(lambda x: both(x)[0], x), rtol=2e-5)


@pytest.mark.parametrize("name", ["ivp_until_an_event", "ivp_stiff_BDF", "odeint_dose"])
def test_vmap_and_second_order(name):
    f, x = PROGRAMS[name]
    batch = np.stack([x, x + 1e-3 * direction(x)])
    assert_allclose(native(pg.vmap(f))(batch), [f(row) for row in batch], rtol=1e-7)
    expected = wide_difference(native(pg.grad(f)), x)
    assert_allclose(native(pg.hvp(f))(x, direction(x)), expected, rtol=1e-4, atol=1e-6 * np.abs(expected).max())
