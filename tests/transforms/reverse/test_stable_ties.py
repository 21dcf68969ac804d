"""What a maximum or a sort picks from a sum is still found in it when the backward pass computes the sum again."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg


def best_three(scores):
    third = np.sort(scores)[-3]
    return np.where(scores >= third, scores * scores, 0.0).sum() * np.sin(third) / 50


@pytest.mark.parametrize("pick", [np.max, best_three])
def test_the_gradient_reaches_what_was_picked(pick):
    def f(points, weights):
        total = 0.0
        for _ in range(20):
            terms = points * weights
            if np.argmax(terms) == 0:  # So the forward pass stores the products, which the backward pass fuses.
                total += 1
            picked = pick(terms.sum(axis=1))
            total += picked
            weights = 0.5 + 0.3 * np.sin(weights + picked)
        return total

    points, weights = np.random.default_rng(0).random((300, 3)), np.array([0.3, 0.5, 0.7])
    native, reference = (pg.jit(pg.grad(f), backend=backend)(points, weights) for backend in ("cpu", "vm"))
    assert_allclose(native, reference, rtol=1e-9)
