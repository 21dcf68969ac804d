"""A sample of benchmarks/packages, from the packages that are small to install. `make corpus` runs it all."""

import numpy as np
import pytest
from packages import at, cases, checking
from packages.checking import Status, check

import plaingrad as pg

SAMPLE = """
    filterpy.unscented filterpy.g_h_filter filterpy.kalman_likelihood
    fluids.friction_factor fluids.standard_atmosphere fluids.tank_volume
    ht.exchanger_effectiveness ht.fin_efficiency ht.internal_convection
    pymap3d.look_angles pymap3d.geodetic_from_cartesian pymap3d.vincenty_distance
    scipy.rosen scipy.kurtosis scipy.multigammaln scipy.akima_interpolation scipy.welch_t_test scipy.slerp
    sklearn.gaussian_process_likelihood sklearn.principal_components
""".split()


@pytest.mark.parametrize("name", SAMPLE)
def test_a_function_of_a_package_compiles_whole_with_its_gradient(name):
    assert f"main.{name}" in cases("main")
    result = check(f"main.{name}")
    assert result.status == Status.PASSED, result.traceback


def held_constant(p):
    return p[0] * pg.stop_gradient(p[1]) if p[0] > 1 else p[0] * p[1]


SINE = pg.opaque(np.sin)


def with_no_derivative(p):
    return SINE(p).sum()


def flat(p):
    return np.floor(p[1] + 0.5)


@pytest.mark.parametrize(
    ("function", "status"),
    [(held_constant, Status.WRONG), (with_no_derivative, Status.REFUSED), (flat, Status.INVALID)],
)
def test_the_check_tells_failures_apart(function, status, monkeypatch):
    monkeypatch.setattr(checking, "load", at(0.99, 2.0))
    assert check(function, backend="vm").status == status
