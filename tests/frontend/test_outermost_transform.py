"""A transform that cannot be staged is an error, since Python could only run it by staging it again."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose
from scipy.special import cython_special

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")


@pytest.mark.parametrize("derive", [pg.grad, pg.jacfwd, lambda f: lambda x: pg.jvp(f, (x,), (1.0,))])
def test_a_library_function_that_does_not_compile_has_no_derivative(derive):
    with pytest.raises(pg.DifferentiationError, match="ellipe"):
        derive(cython_special.ellipe)(1.0)


def test_it_is_mapped_item_by_item():
    x = np.linspace(0, 2, 5)
    assert_allclose(pg.vmap(cython_special.ellipe)(x), scipy.special.ellipe(x))


def test_a_result_whose_type_depends_on_the_path_is_refused():
    with pytest.raises(pg.FallbackError, match="depends on the path"):
        pg.grad(lambda x: x if x > 0 else (x, x))(1.0)


def test_a_result_of_none_is_refused_only_by_the_call_that_gets_it():
    slope = pg.grad(lambda x: x * x if x > 0 else None)
    assert slope(3.0) == 6.0
    with pytest.raises(pg.FallbackError, match="depends on the path"):
        slope(-1.0)
    assert slope(2.0) == 4.0
