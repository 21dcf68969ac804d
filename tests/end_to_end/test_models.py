"""Realistic models, written with no thought of a compiler, compile whole and have the right derivatives."""

import numpy as np
import pytest
from corpus import physical_models, statistical_models
from support import oracle

MODELS = physical_models.MODELS | statistical_models.MODELS


@pytest.mark.parametrize("check", [oracle.check_jit, oracle.check_grad, oracle.check_jvp], ids=lambda c: c.__name__)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_matches_numpy_and_differences(model, check):
    check(model, np.array(MODELS[model]))
