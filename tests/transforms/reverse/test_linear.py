"""A rule that is transposed must be linear in the derivatives that it is given."""

import numpy as np
import pytest

import plaingrad as pg


def gradient_by(tangent):
    sine = pg.custom_jvp(lambda x: np.sin(x))
    sine.defjvp(lambda primals, tangents: (np.sin(primals[0]), tangent(primals[0])))
    return pg.jit(pg.grad(lambda x: np.sum(sine(x) + x)), backend="vm")(np.ones(3))


@pytest.mark.parametrize("tangent", [np.cos, lambda x: np.ones(3)])
def test_a_rule_that_forgets_its_tangent_is_refused(tangent):
    with pytest.raises(pg.DifferentiationError, match="ignores"):
        gradient_by(tangent)


@pytest.mark.parametrize("tangent", [np.zeros_like, lambda x: 0 * x])
def test_a_rule_may_return_zeros(tangent):
    assert gradient_by(tangent).tolist() == [1, 1, 1]
