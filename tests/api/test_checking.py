"""`check_grads` passes right derivatives, and finds where wrong ones part from differences."""

import numpy as np
import pytest

import plaingrad as pg

X = np.linspace(0.5, 2.0, 6).reshape(2, 3)


def square_with(derivative):
    square = pg.custom_jvp(lambda x: x * x)
    square.defjvp(lambda primals, tangents: (square(primals[0]), derivative(primals[0]) * tangents[0]))
    return square


@pytest.mark.parametrize("x", [X, X.astype(np.float32), X * (1 + 1j), X * 1e6, 0.0])
def test_right_derivatives_pass(x):
    pg.check_grads(square_with(lambda x: 2 * x), (x,))


def test_containers_and_ints_are_taken_and_arguments_are_left_alone():
    def f(model, count):
        model["w"] *= model["gain"]
        return model["w"][:, :count] ** 2, count

    model = {"w": X.copy(), "gain": 2.0}
    pg.check_grads(f, (model, 2))
    assert np.array_equal(model["w"], X)


@pytest.mark.parametrize("mode", ["fwd", "rev"])
def test_one_slightly_wrong_element_is_named(mode):
    errors = np.ones((20, 30))
    errors[7, 11] = 1.01
    square = square_with(lambda x: 2 * x * errors)
    where = rf"mode {mode}.*result\[7, 11\] in args\[0\]\['w'\]\[7, 11\] is 2.02, but differences give 2$"
    with pytest.raises(AssertionError, match=where):
        pg.check_grads(lambda model: square(model["w"]), ({"w": np.ones((20, 30))},), modes=[mode])


def test_a_nan_derivative_fails():
    with pytest.raises(AssertionError, match=r"a NaN first appears here.*\n.*np.nan"):
        pg.check_grads(square_with(lambda x: x * np.nan), (X,))


def test_a_rule_that_is_wrong_only_at_second_order():
    square = square_with(lambda x: 2 * pg.stop_gradient(x))
    pg.check_grads(square, (1.5,))
    with pytest.raises(AssertionError, match="fwd over fwd"):
        pg.check_grads(square, (1.5,), order=2)


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="modes"):
        pg.check_grads(np.sin, (X,), modes=["back"])
    with pytest.raises(TypeError, match="float"):
        pg.check_grads(np.sin, (3,))
