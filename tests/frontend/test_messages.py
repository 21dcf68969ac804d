"""Messages name things as their user would, and errors show the user's code."""

import decimal
import traceback

import numpy as np
import pytest
import scipy.integrate
import scipy.spatial
from scipy.special import cython_special
from support.behaviour import X

import plaingrad as pg

CONTEXT = decimal.Context()


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda x: cython_special.ellipe(x[0]), "scipy.special.cython_special.ellipe is"),
        (lambda x: scipy.integrate.tanhsinh(np.cos, 0, x[0]), "scipy.integrate.tanhsinh is"),
        (lambda x: x * CONTEXT.prec, "a decimal.Context"),
    ],
)
def test_a_library_is_called_by_its_public_name(f, name):
    with pytest.raises(pg.FallbackError, match=name):
        pg.jit(f, fallback="error", backend="vm")(X)


def test_a_warning_leaves_the_source_line_to_python():
    with pytest.warns(pg.FallbackWarning) as caught:
        pg.jit(lambda x: cython_special.ellipe(x[0]), backend="vm")(X)
    assert "lambda" not in str(caught[0].message)


@pytest.mark.parametrize("transformed", [pg.grad(lambda x: 2 * x), pg.grad(lambda x, y: x), pg.vmap(lambda x: x, 3)])
def test_a_transform_that_is_misused_shows_the_function_and_not_the_compiler(transformed):
    with pytest.raises((TypeError, ValueError)) as raised:
        transformed(X)
    frames = traceback.extract_tb(raised.tb)
    assert frames[-1].name == "<lambda>" and not any("frontend/staging" in frame.filename for frame in frames)
