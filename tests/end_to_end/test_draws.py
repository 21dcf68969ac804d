"""Simulations, as they stand, under each transform."""

import numpy as np
import pytest
from corpus.scipy_draws import PROGRAMS
from support import oracle

import plaingrad as pg


@pytest.mark.parametrize("f, x", PROGRAMS.values(), ids=PROGRAMS)
def test_gradient_vmap_and_second_order(f, x):
    oracle.check_vmap_of_grad(f, x)
    expected = oracle.difference(oracle.native(pg.grad(f)), x, ())
    found = oracle.native(pg.hvp(f))(x, oracle.direction(x))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6 * np.abs(expected).max() + 1e-8)


@pytest.mark.parametrize("check", [oracle.check_grad_of_vmap, oracle.check_reverse_over_reverse, oracle.check_jet])
def test_other_compositions(check):
    check(*PROGRAMS["draws_with_parameters"])
