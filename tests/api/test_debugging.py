"""`debug_nans` names the line where a NaN or an inf in the result arose."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg


def watched(f, backend="cpu"):
    return pg.jit(f, debug_nans=True, backend=backend, fallback="error")


def masked_then_roots(x):
    y = np.where(x > 1, np.log(x - 1), 0.0)
    for i in range(len(x)):
        y[i] += np.sqrt(x[i])
    return np.sum(y * y + y)


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_it_names_the_nan_that_reaches_the_result_and_not_one_that_is_discarded(backend):
    f = watched(masked_then_roots, backend)
    assert_allclose(f(np.array([0.25, 2.0])), 0.75 + 2 + 2**0.5)
    with pytest.raises(FloatingPointError, match=r"test_debugging.py:\d+: a NaN .* value \(sqrt\)\n +y\[i\] \+= np"):
        f(np.array([0.25, -2.0]))


@pytest.mark.parametrize(
    "derive",
    [pg.grad, pg.jacfwd, pg.hessian, lambda f: lambda x: pg.jet(f, (x,), ((x + 1, x),))],
)
def test_it_tells_the_derivative_from_the_value(derive):
    with pytest.raises(FloatingPointError, match=r"an inf first appears here, in the derivative .*\n.*np.sqrt"):
        watched(derive(masked_then_roots))(np.array([0.0, 2.0]))


def test_an_inf_is_blamed_for_the_nan_that_follows_from_it():
    def softmax(x):
        weights = np.exp(x)
        return weights / weights.sum()

    with pytest.raises(FloatingPointError, match=r"an inf .* \(exp\)"):
        watched(softmax)(np.array([1.0, 800.0]))


def test_it_follows_a_nan_through_recursion_a_map_and_a_write_to_an_argument():
    def descend(x):
        return np.log(x) if x < 1 else 2 * descend(x - 1.5)

    def f(x, out):
        out[:] = pg.vmap(descend)(x)

    out = np.zeros(2)
    watched(f)(np.array([2.0, 0.5]), out)
    assert_allclose(out, np.log(0.5) * np.array([2, 1]))
    with pytest.raises(FloatingPointError, match=r"\(log\)"):
        watched(f)(np.array([2.0, 1.25]), out)


def test_terms_that_a_map_adds_up_keep_their_origin():
    def item(a, x):
        while x > 1:
            x = x / a
        return np.sqrt(x * a)

    gradient = watched(pg.grad(lambda a, x: np.sum(pg.vmap(item, in_axes=(None, 0))(a, x))))
    with pytest.raises(FloatingPointError, match=r"np.sqrt"):
        gradient(2.0, np.array([-1.0, 3.0, -2.0]))


def test_a_nan_in_an_argument_is_named_where_it_is_first_used():
    with pytest.raises(FloatingPointError, match=r"a NaN .* \(input\)"):
        watched(lambda x: 2 * x[1])(np.array([1.0, np.nan]))
    assert watched(lambda x: 2 * x[0])(np.array([1.0, np.nan])) == 2.0


def test_effects_happen_once_and_custom_rules_survive(capsys):
    @pg.custom_jvp
    def rounded(x):
        return np.round(x)

    rounded.defjvp(lambda primals, tangents: (rounded(primals[0]), tangents[0]))

    def f(x):
        print("called")
        return rounded(x) * x

    assert pg.grad(watched(f))(2.25) == 4.25
    assert capsys.readouterr().out == "called\n"


def test_check_grads_names_the_line():
    with pytest.raises(AssertionError, match=r"in mode rev, test_debugging.py:\d+: an inf .* derivative"):
        pg.check_grads(masked_then_roots, (np.array([0.0, 2.0]),), modes=["rev"])


def test_the_option_survives_pickling():
    with pytest.raises(FloatingPointError, match="log"):
        pickle.loads(pickle.dumps(watched(np.log)))(-1.0)
