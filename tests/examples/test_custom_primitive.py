"""A primitive with one forward rule fits the diode, and gives the series of its curve."""

import custom_primitive as diode
import numpy as np
from numpy.testing import assert_allclose

import plaingrad as pg


def test_the_fit_finds_the_parameters(tmp_path):
    readings = diode.measure()
    parameters = diode.fit(readings)
    assert_allclose(parameters, diode.TRUE_PARAMETERS, rtol=0.03)
    diode.plot(readings, parameters, tmp_path / "diode.png")
    assert (tmp_path / "diode.png").read_bytes().startswith(b"\x89PNG")


def test_the_series_follows_the_curve():
    polynomial = diode.taylor_polynomial(diode.TRUE_PARAMETERS, 0.65, 12)
    assert_allclose(polynomial(0.02), diode.current(diode.TRUE_PARAMETERS, 0.67), rtol=1e-10)


def test_the_batching_rule_agrees_with_the_kernel():
    x = np.arange(6.0).reshape(2, 3)
    assert_allclose(pg.vmap(diode.omega, in_axes=1)(x), diode.omega(x.T))
