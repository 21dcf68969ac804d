"""Python's constructs do what they do in Python, with the right derivatives, also inside a runtime loop."""

import pytest
import scipy.stats
from corpus import container_programs, list_programs, object_programs, python_programs, statement_programs
from support.behaviour import X, Y, assert_right_derivative, assert_same_behaviour, functions_of, in_a_loop

import plaingrad as pg

CONTAINERS = functions_of(list_programs) + functions_of(container_programs)
COMPILED = CONTAINERS + functions_of(object_programs) + functions_of(statement_programs)


def each_of(programs):
    return pytest.mark.parametrize("program", programs, ids=lambda program: program.__name__)


@each_of(COMPILED)
def test_compiles_whole(program):
    assert_same_behaviour(program, (X,), (Y,))


@each_of(COMPILED)
def test_has_the_right_derivative_inside_a_loop(program):
    assert_right_derivative(in_a_loop(program), X, Y)


@each_of(CONTAINERS)
def test_has_the_right_derivative_in_native_code(program):
    assert_right_derivative(program, X, Y, backend="cpu")


@each_of(functions_of(python_programs))
def test_falls_back_and_does_the_same(program):
    assert_same_behaviour(program, (X,), (Y,), (X,), fallback="allow")


_Account__fee = 0.5


class Account:
    def __init__(self):
        self.__rate = 2.0

    def interest(self):
        __bonus = 3.0
        return lambda x: x * self.__rate + __bonus - __fee  # noqa: F821


def test_private_names_are_mangled_in_a_closure_of_a_method():
    assert pg.jit(Account().interest(), fallback="error")(1.0) == 4.5


def test_a_set_equals_a_frozenset_of_its_items():
    assert_same_behaviour(lambda x: (x, {1} == frozenset([1]), frozenset([1]) != {1}, {2} == frozenset([1])), (1.0,))


def test_a_named_tuple_keeps_its_extra_attributes():
    fit = scipy.stats.linregress([1, 2, 3], [1, 2, 4])
    read = pg.jit(lambda fit, x: (fit.slope * x, fit.intercept_stderr, fit), fallback="allow")
    assert read(fit, 2.0) == (2 * fit.slope, fit.intercept_stderr, fit)
