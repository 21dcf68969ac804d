"""scikit-learn's routines in Cython."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg

pairwise = pytest.importorskip("sklearn.metrics.pairwise")

from sklearn import ensemble, linear_model, metrics, neighbors, svm  # noqa: E402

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


CLOUD, CLASSES = np.random.default_rng(0).normal(size=(12, 2)), np.arange(12) % 3
MODELS = [
    (ensemble.RandomForestClassifier(2), "predict_proba"),
    (ensemble.GradientBoostingRegressor(n_estimators=2), "predict"),
    (neighbors.KNeighborsRegressor(3, weights="distance"), "predict"),
    (neighbors.KNeighborsClassifier(3, weights="distance", algorithm="brute", p=3), "predict_proba"),
    (neighbors.KernelDensity(), "score_samples"),
    (svm.SVC(), "decision_function"),
    (svm.SVR(kernel="poly"), "predict"),
    (linear_model.PoissonRegressor(), "predict"),
]


@pytest.mark.parametrize(("model", "method"), MODELS, ids=lambda x: x if type(x) is str else type(x).__name__)
def test_a_model_predicts_by_its_latest_fit(model, method):
    def total(scale):
        return scale * np.sum(getattr(model, method)(X * scale) ** 2)

    compiled = pg.jit(pg.value_and_grad(total), fallback="error", backend="vm")
    for classes in CLASSES, CLASSES[::-1]:
        model.fit(CLOUD, classes)
        assert_allclose(compiled(1.3), [total(1.3), (total(1.30001) - total(1.29999)) / 2e-5], rtol=1e-6)


def test_labels_are_gathered_from_both_arrays():
    def counts(scores):
        return metrics.confusion_matrix(CLASSES % 2, scores > 0)

    assert_allclose(pg.jit(counts, fallback="error", backend="vm")(CLOUD[:, 0]), counts(CLOUD[:, 0]))
