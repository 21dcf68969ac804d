"""Transformed functions in other processes: pickles hold source and options, and no machine code."""

import base64
import multiprocessing
import pickle

import joblib
import numpy as np
import pytest
from notebook_cells import model_slope, run_cell
from numpy.testing import assert_allclose

import plaingrad as pg
from plaingrad.api.shipping import sources_of

X = np.array([0.5, 3.0, 9.0, 20.0])

# pg.jit(pg.vmap(pg.value_and_grad(np.hypot, (0, 1)), in_axes=(0, None)), backend="vm"), as format 1 wrote it.
FORMAT_1 = """
gASVnwEAAAAAAACMGXBsYWluZ3JhZC5hcGkudHJhbnNmb3JtZWSUjAdyZXN0b3JllJOUKEsBjBFwbGFpbmdyYWQuYXBpLmppdJSMA0ppdJSTlH2U
jAhmdW5jdGlvbpRoAihLAYwScGxhaW5ncmFkLmFwaS52bWFwlIwEVm1hcJSTlH2UaAdoAihLAYwZcGxhaW5ncmFkLmFwaS5kZXJpdmF0aXZlc5SM
DFZhbHVlQW5kR3JhZJSTlH2UaAeMBW51bXB5lIwFaHlwb3SUk5RzfZQojAdhcmdudW1zlEsASwGGlIwHaGFzX2F1eJSJdX2UdJRSlHN9lCiMB2lu
X2F4ZXOUjBJwbGFpbmdyYWQuYXBpLmF4ZXOUjAdFbnRyaWVzlJOUKYGUfZQojARrZXlzlEsASwGGlIwEYXhlc5RLAE6GlHVijAhvdXRfYXhlc5RL
AHV9lHSUUpRzfZQojAhmYWxsYmFja5SMBHdhcm6UjAdiYWNrZW5klIwCdm2UjA5zdGF0aWNfYXJnbnVtc5QpjA9zdGF0aWNfYXJnbmFtZXOUKXV9
lHSUUpQu
"""


def test_a_stored_pickle_still_loads():
    values, (along, across) = pickle.loads(base64.b64decode(FORMAT_1))(np.array([3.0, 0.0]), 4.0)
    assert_allclose([values, along, across], [[5, 4], [0.6, 0], [0.8, 1]])


@pytest.mark.parametrize("transform", [pg.jit, pg.grad, pg.jacfwd, pg.jacrev, pg.hessian, pg.checkpoint])
def test_a_pickle_is_the_same_before_and_after_compiling(transform):
    function = transform(np.sin)
    before = pickle.dumps(function)
    expected = function(1.0)
    assert pickle.dumps(function) == before
    assert pickle.loads(before)(1.0) == expected


def test_only_the_cells_that_a_function_reaches_are_sent():
    cell = run_cell()
    run_cell("def unrelated(): return 'private'", "<cell-2>")
    assert list(sources_of(pg.grad(cell["make_model"](2.0)))) == ["<cell-1>"]
    assert sources_of(pg.grad(model_slope)) == {}


def test_a_closure_from_a_notebook_compiles_under_joblib():
    slopes = pg.jit(pg.vmap(pg.grad(run_cell()["make_model"](3.0))), fallback="error")
    with joblib.Parallel(n_jobs=2) as parallel:
        found = parallel(joblib.delayed(slopes)(part) for part in np.split(X, 2))
    assert_allclose(np.concatenate(found), model_slope(X, 3.0))


def test_a_function_of_a_module_needs_only_pickle():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = pool.starmap(pg.vmap(pg.grad(model_slope, 1), (0, None)), [(X, 1.0), (X, 2.0)])
    assert_allclose(found, [model_slope(X, 1.0)] * 2)


def test_a_pullback_says_that_it_cannot_be_pickled():
    with pytest.raises(TypeError, match="send the function that calls vjp"):
        pickle.dumps(pg.vjp(np.sin, 1.0)[1])
