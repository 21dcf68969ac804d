"""Functions of NumPy, SciPy and scikit-learn that have no rule are staged from their source."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, optimize, signal, spatial, stats
from sklearn import decomposition, linear_model, metrics
from sklearn.gaussian_process import kernels
from support.gradients import POINT, assert_compiles_whole

import plaingrad as pg

T = np.linspace(0.1, 2.0, 6)
X = np.stack([T, np.cos(3 * T)], 1)
FROZEN, MODEL = stats.skewnorm(2.0), linear_model.Ridge().fit(X, T**2)

FUNCTIONS = {
    "a plain function": lambda p: spatial.distance.jensenshannon(p, np.array([0.9, 0.1])),
    "a method of a library's object": lambda p: stats.genextreme.logpdf(T, -0.1, p[0], p[1]).sum(),
    "a frozen distribution": lambda p: stats.genextreme(p[0] - 1, scale=p[1]).sf(T).sum() + FROZEN.pdf(p[0]),
    "a class": lambda p: stats.gaussian_kde(T ** p[0]).logpdf(p[1])[0],
    "the array API": lambda p: signal.butter(2, p[0] / p[1])[0][0],
    "a decorator that binds arguments": lambda p: stats.gmean(T + p[0]) * p[1],
    "an option that the rule lacks": lambda p: stats.multivariate_normal.logpdf(
        [0.1, 0.2], cov=np.diag(p), allow_singular=True
    ),
    "NumPy's own classes": lambda p: np.polynomial.Chebyshev(p, domain=[0, 2])(T).sum(),
    "validators": lambda p: metrics.r2_score(T, X @ p),
    "an estimator from before the call": lambda p: MODEL.predict(X * p).sum(),
    "operators of objects": lambda p: (p[1] * kernels.RBF(p[0]) + kernels.WhiteKernel(0.1))(X).sum(),
    "a fit inside a finally": lambda p: decomposition.PCA(1).fit(X * p).score(X),
    "a constant object that changes": lambda p: interpolate.lagrange(T[:3], T[:3] ** p[0])(p[1]),
    "an object in an array": lambda p: np.polynomial.Polynomial(p, domain=[0, 3]).convert().coef[0],
    "a handler of all exceptions": lambda p: (np.polynomial.Hermite(p) * np.polynomial.Hermite(p**2) - 3)(0.3),
    "a vectorized function of two results": lambda p: stats.truncnorm.mean(-p[0], p[1]),
    "a minimum by the older interface": lambda p: optimize.fminbound(lambda x: (x - p[0]) ** 2 + p[1] * x, -2, 2),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_compiles_whole_and_has_a_gradient(name):
    assert_compiles_whole(FUNCTIONS[name], POINT, POINT + 0.05)


def test_validation_still_raises():
    compiled = pg.jit(lambda p: metrics.r2_score(T, X @ p), backend="vm", fallback="allow")
    compiled(POINT)
    with pytest.raises(ValueError, match="NaN"):
        compiled(np.array([np.nan, 1.0]))


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_an_exception_still_passes_through_a_finally():
    compiled = pg.jit(lambda p: linear_model.Ridge().fit(X * p, T).coef_, backend="vm")
    compiled(POINT)
    with pytest.raises(ValueError, match="NaN"):
        compiled(np.array([np.nan, 1.0]))
    assert_allclose(compiled(POINT), linear_model.Ridge().fit(X * POINT, T).coef_)


def test_a_refitted_estimator_is_seen():
    model = linear_model.Ridge().fit(X, T)
    compiled = pg.jit(lambda p: model.predict(X * p), backend="vm", fallback="error")
    for target in T, T**3:
        model.fit(X, target)
        assert_allclose(compiled(POINT), model.predict(X * POINT))


def test_a_patched_method_of_a_library_is_seen(monkeypatch):
    compiled = pg.jit(lambda p: stats.genextreme.logpdf(p, 0.1), backend="vm")
    compiled(POINT)
    monkeypatch.setattr(type(stats.genextreme), "_logpdf", lambda self, x, c: -x)
    assert_allclose(compiled(POINT), -POINT)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_the_steps_of_a_solver_are_not_differentiated():
    with pytest.raises(pg.DifferentiationError, match="iterates to a solution"):
        pg.grad(lambda p: optimize.fmin(lambda x: (x[0] - p[0]) ** 2, [0.0], disp=False)[0])(POINT)


def normality(p):
    return stats.qmc.discrepancy(X**2 * p / 99)


def test_an_error_names_the_users_line_the_packages_line_and_a_remedy():
    with pytest.raises(pg.FallbackError) as caught:
        pg.jit(normality, fallback="error")(POINT)
    assert str(caught.value).startswith(f"test_library_source.py:{normality.__code__.co_firstlineno + 1}: ")
    assert "in discrepancy, at scipy/stats/" in str(caught.value) and "pg.custom_vjp" in str(caught.value)


def test_explain_lists_the_lines_inside_a_library_that_stop_it():
    report = pg.explain(normality, POINT)
    assert [site.file for site in report.fallbacks] == [__file__]
    assert "_qmc.py" in repr(report)
