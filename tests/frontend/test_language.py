"""Python's constructs do what they do in Python, with the right slopes, also inside a runtime loop."""

import container_programs
import list_programs
import object_programs
import pytest
import python_programs
import statement_programs
from behaviour import X, Y, assert_right_slope, assert_same_behaviour, functions_of, in_a_loop

CONTAINERS = functions_of(list_programs) + functions_of(container_programs)
COMPILED = CONTAINERS + functions_of(object_programs) + functions_of(statement_programs)


def each_of(programs):
    return pytest.mark.parametrize("program", programs, ids=lambda program: program.__name__)


@each_of(COMPILED)
def test_compiles_whole(program):
    assert_same_behaviour(program, (X,), (Y,))


@each_of(COMPILED)
def test_has_the_right_slope_inside_a_loop(program):
    assert_right_slope(in_a_loop(program), X, Y)


@each_of(CONTAINERS)
def test_has_the_right_slope_in_native_code(program):
    assert_right_slope(program, X, Y, backend="cpu")


@each_of(functions_of(python_programs))
def test_falls_back_and_does_the_same(program):
    assert_same_behaviour(program, (X,), (Y,), (X,), fallback="allow")
