"""Models that combine SciPy's solvers, splines, sparse matrices and draws have SciPy's values and their derivatives."""

import numpy as np
import pytest
from corpus.scipy_models import MODELS
from numpy.testing import assert_allclose
from support.oracle import direction, native, wide_difference

import plaingrad as pg


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_value_and_gradient(model):
    x = np.array(MODELS[model])
    value, gradient = native(pg.value_and_grad(model))(x)
    assert_allclose(value, model(x), rtol=1e-7)
    assert_allclose(gradient @ direction(x), wide_difference(model, x), rtol=2e-4)
