"""The demo's fit and standard errors agree with SciPy's."""

import lynx_hare
import numpy as np
import scipy.integrate
from numpy.testing import assert_allclose


def test_the_demo_finds_the_fit_that_scipy_finds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lynx_hare.main()
    printed = capsys.readouterr().out
    assert "a=0.5402, b=0.02717, c=0.7964, d=0.02369, hare=34.60, lynx=5.845" in printed
    assert "loss 2.01866" in printed
    assert (tmp_path / "lynx_hare.png").stat().st_size > 10_000


def test_the_standard_errors_match_differences_of_another_solver():
    def loss(point):
        rates, start = np.split(np.exp(point), [4])
        path = scipy.integrate.odeint(
            lambda y, _: lynx_hare.growth(y, rates), start, lynx_hare.YEARS, rtol=1e-12, atol=1e-12
        )
        return np.sum(np.log(path / lynx_hare.PELTS) ** 2)

    parameters, best = lynx_hare.fit()
    x, steps = np.log(parameters), 1e-3 * np.eye(6)
    curvature = [[loss(x + a + b) - loss(x + a - b) - loss(x - a + b) + loss(x - a - b) for a in steps] for b in steps]
    covariance = 2 * best / 36 * np.linalg.inv(np.array(curvature) / 4e-6)
    assert_allclose(lynx_hare.standard_errors(parameters), parameters * np.sqrt(np.diag(covariance)), rtol=1e-2)
