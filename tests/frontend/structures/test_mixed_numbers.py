"""Where numbers of different types meet, each path keeps the value and the type that it has in Python."""

import math

import numpy as np
import pytest
from corpus import number_programs
from numpy.testing import assert_array_equal
from support.behaviour import (
    X,
    Y,
    assert_exact,
    assert_identical,
    assert_right_derivative,
    assert_same_behaviour,
    functions_of,
)

import plaingrad as pg

ITEMS = [[3, 1, 4, 1, 5], [1, 0], [], [1, 200, 100], [3, 1, 4, 1, 5]]
NATIVE = [("sum_of_some_from_a_float", np.float32), ("greatest_from_zero", np.float64), ("running_totals", np.int64)]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
@pytest.mark.parametrize("program", functions_of(number_programs), ids=lambda program: program.__name__)
def test_values_and_types_are_pythons(program, dtype):
    calls = [(np.array(items, dtype),) for items in ITEMS]
    assert_exact(program, calls, backend="cpu" if (program.__name__, dtype) in NATIVE else "vm")


def test_nanosecond_timestamps_survive_a_minimum_that_starts_at_infinity():
    def offsets(times):
        first = math.inf
        for t in times:
            if t < first:
                first = t
        return times - first

    times = 1_700_000_000_000_000_000 + np.array([123, 1, 50])
    assert_array_equal(pg.jit(offsets)(times), [122, 0, 49])
    assert_array_equal(pg.vmap(offsets)(np.array([times, times + 1])), [[122, 0, 49]] * 2, strict=True)


def test_index_found_by_a_minimum_that_starts_at_infinity_can_slice():
    def tail(x):
        first = math.inf
        for i in range(len(x)):
            if x[i] > 0:
                first = min(first, i)
        return x[first:].sum()

    assert pg.jit(tail)(np.array([-1.0, 2.0, 3.0])) == 5
    assert_array_equal(pg.grad(tail)(np.array([-1.0, 2.0, 3.0])), [0, 1, 1])


def test_max_of_a_uint8_and_a_larger_python_int():
    def at_least(pixels):
        return max(pixels[0], 300)

    assert pg.jit(at_least)(np.array([3], np.uint8)) == 300


def test_an_int_that_starts_as_inf_stays_an_int():
    def f(p):
        size = float("inf")
        for candidate in (16, 8, 4):
            if candidate > 4 * p[1]:
                size = min(size, candidate)
        return np.sum(np.abs(np.fft.rfft(p, size)) ** 2)

    assert_same_behaviour(f, (X,), (Y,), backend="cpu")
    assert_right_derivative(f, X, Y)


def test_a_transform_keeps_the_type_of_what_it_passes_on():
    def loss(x, times):
        return x.sum(), number_programs.least_from_infinity(times)[0]

    times = 2**60 + np.array([3, 1])
    assert_identical(pg.grad(loss, has_aux=True)(X, times)[1], times[1])
    assert_identical(pg.jit(pg.checkpoint(loss))(X, times)[1], times[1])


def test_vmap_gives_the_dtype_of_the_stacked_results():
    def first_late(times):
        return min((t for t in times if t > 2**60), default=math.inf)

    mapped = pg.vmap(first_late)
    for rows in 2**60 + np.array([[[3, 1], [5, 7]], [[3, 1], [0, 0]]]):
        assert_identical(mapped(rows), np.stack([first_late(row) for row in rows]))


def test_a_float_plus_a_number_of_three_types_is_never_the_int():
    def f(s, n):
        for _ in range(n, 1):
            s = 0.0 + sum(s for _ in range(3) if n)
        return s

    assert_exact(f, [(np.float64(2), n) for n in (0, -1, 3)])


@pytest.mark.parametrize("name", ["sum_from_an_int", "sum_of_positive_parts", "greatest_from_zero"])
def test_a_loop_that_needs_its_tag_is_still_a_reduction(name):
    compiled = pg.jit(getattr(number_programs, name))
    compiled(np.ones(500))
    assert "vector" in str(pg.explain(compiled, np.ones(1000)))


@pytest.mark.parametrize("name", ["sum_of_positive_parts", "running_totals", "vectorized_by_its_first_result"])
def test_derivatives_pass_through_numbers_of_several_types(name):
    def f(x):
        result = getattr(number_programs, name)(2 * x)
        return np.sum(result[1] if isinstance(result, tuple) else result) ** 2

    assert_right_derivative(f, X, Y)
