"""What it costs to learn the types of Python's results, and what the user sees of a site."""

import json
import statistics
import traceback
import tracemalloc
import types
import warnings
import zlib

import numpy as np
import pytest
from corpus import python_programs
from support.behaviour import (
    X,
    Y,
    as_a_transform,
    assert_alike,
    assert_right_derivative,
    assert_same_behaviour,
    observe,
)

import plaingrad as pg


def test_random_draws_need_no_run_to_learn_their_types():
    compiled = as_a_transform(python_programs.metropolis, backend="cpu")
    assert_alike(observe(compiled, (X,)), observe(python_programs.metropolis, (X,)))
    assert compiled.cache_info().misses == 1


def test_the_parameters_of_shifted_and_scaled_draws_have_derivatives():
    def f(x):
        rng = np.random.default_rng(0)
        arrays = rng.normal(x[:3], x[3:]) * np.random.normal(scale=x[0], size=(2, 3)) * rng.exponential(x[:3])
        return arrays.sum() * rng.uniform(x[1], 3.0) + np.random.uniform(4, x).prod() * np.random.exponential(x[2])

    assert_right_derivative(f, X, Y, fallback="allow")
    assert_same_behaviour(f, (X.astype(np.float32),), (-X,), fallback="allow", raises=ValueError)


def test_a_draw_of_a_constant_size_has_that_shape():
    assert pg.infer(lambda rng, x: rng.normal(x, size=(2, 6)), np.random.default_rng(), X).shape == (2, 6)


def test_draws_are_not_kept_until_the_call_ends():
    def f(rng):
        return sum(rng.random(10_000).sum() for _ in range(200))

    compiled = as_a_transform(f)
    assert compiled(np.random.default_rng(0)) == pytest.approx(f(np.random.default_rng(0)))
    tracemalloc.start()
    compiled(np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


def test_sites_that_are_alike_share_what_one_has_learnt():
    def f(x):
        return statistics.mean(x) + statistics.mean(2 * x) + statistics.mean(x[1:]) + statistics.mean(-x)

    compiled = as_a_transform(f)
    assert (compiled(X), compiled.cache_info().misses) == (f(X), 2)


def test_a_site_warns_once_however_often_the_function_is_compiled():
    compiled = pg.jit(lambda x: zlib.crc32(x), backend="vm")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in (X, X[:2], X.astype(np.float32)):
            compiled(x)
    assert [str(warning.message).splitlines()[0].partition(": ")[2] for warning in caught] == [
        "runs in Python: zlib.crc32 is not compiled"
    ]


def test_a_refused_derivative_says_why_python_holds_a_list():
    def f(x):
        states = [[1.0, 0.0]]
        while len(states) < 3 * x[0]:
            states.append(states[-1] + x[:2])
        return np.sum(states[-1])

    with pytest.raises(pg.DifferentiationError, match="must hold this list, since the items .* differ in structure"):
        pg.jit(pg.grad(f), fallback="allow", backend="vm")(X)


def test_a_write_to_an_array_that_python_holds_reaches_it():
    held = np.zeros(3)
    fetch = pg.opaque(lambda: held)

    def f(x):
        array = fetch()
        array[1] += x
        return array.sum()

    compiled = as_a_transform(f)
    assert [compiled(2.0), compiled(3.0), held[1]] == [2.0, 5.0, 5.0]


def test_a_site_may_be_learnt_again_after_a_later_one_has_run():
    calls = []
    make, note = pg.opaque(lambda: types.SimpleNamespace(array=np.ones(3))), pg.opaque(lambda: calls.append(0) or 5.0)

    def f():
        holder = make()
        array = holder.array
        array[1] = note()
        return holder.array.sum()

    assert as_a_transform(f)() == 7.0
    assert len(calls) == 1


def test_a_write_to_an_array_that_python_has_kept_reaches_it():
    history = []

    def f(x):
        y = x * 2
        for _ in range(2):
            history.append(y)
            y += 1

    as_a_transform(f)(np.zeros(2))
    assert history[0] is history[1]
    assert history[0].tolist() == [2.0, 2.0]


def test_an_exception_of_an_opaque_function_is_caught_in_place():
    parse = pg.opaque(json.loads)

    def f(text):
        try:
            return parse(text)
        except ValueError:
            return -1.0

    assert_same_behaviour(f, ("2.0",), ("{",), ("3.0",))


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_an_exception_has_the_frames_that_python_would_give_it(backend):
    def inner(text):
        return json.loads(text)

    def outer(text):
        return inner(text)

    with pytest.raises(json.JSONDecodeError) as raised:
        pg.jit(outer, fallback="allow", backend=backend)("{")
    frames = traceback.extract_tb(raised.tb)
    assert [frame.name for frame in frames if frame.filename == __file__][1:] == ["outer", "inner"]
    assert frames[-1].name == "raw_decode"


def test_an_effect_is_never_repeated_to_run_more_in_python():
    calls = []
    note = pg.opaque(lambda: calls.append(None) or 1.0)

    def f():
        value = note()
        return [value * k for k in range(3)] if eval("value" * len(calls[:1])) else None

    assert (pg.jit(f, fallback="allow", backend="vm")(), len(calls)) == ([0.0, 1.0, 2.0], 1)
    compiled = pg.jit(pg.grad(lambda x: x * f()[2]), fallback="allow", backend="vm")
    with pytest.raises(pg.DifferentiationError, match="would run it again"):
        compiled(1.0)
    assert len(calls) == 2
    assert compiled(1.0) == 2


def test_a_first_call_goes_on_after_a_site_that_wrote_an_array_which_python_then_takes_over():
    def program():
        work = np.arange(3.0)
        double, shift = pg.opaque(lambda array: np.add.at(array, 0, 2.0)), pg.opaque(lambda: work.__iadd__(1).size)

        def loss(x):
            work[1] += 1
            double(work)
            shift()
            return x * work.sum()

        return loss, work

    (plain, expected), (loss, work) = program(), program()
    assert pg.jit(pg.grad(loss), fallback="allow", backend="vm")(1.0) == plain(1.0)
    assert work.tolist() == expected.tolist()


def test_a_sites_write_is_kept_if_later_code_reaches_that_memory_by_another_name():
    def program():
        grid = np.ones((3, 4))
        column = grid[:, 1]
        poke = pg.opaque(lambda: column.__iadd__(1).size)

        def loss(x):
            for _ in range(2):
                x = x * column[0] * poke()
                grid[...] *= 0.5
            return x

        return loss, grid

    (plain, expected), (loss, grid) = program(), program()
    assert pg.jit(pg.grad(loss), fallback="allow", backend="vm")(1.0) == plain(1.0)
    assert grid.tolist() == expected.tolist()


def test_an_array_from_python_goes_back_to_it_in_its_order_of_axes():
    seen = []
    make, look = pg.opaque(lambda: np.ones((3, 4), order="F")), pg.opaque(lambda array: seen.append(array.strides))
    pg.jit(pg.grad(lambda x: look(make()) or x), backend="vm")(1.0)
    assert seen == [make().strides]
