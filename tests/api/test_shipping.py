"""Transformed functions in other processes: pickles hold source and options, and no machine code."""

import base64
import multiprocessing
import pickle
import pickletools

import joblib
import numpy as np
import pytest
from notebook_cells import model_slope, run_cell
from numpy.testing import assert_allclose

import plaingrad as pg
from plaingrad.api.shipping import sources_of

X = np.array([0.5, 3.0, 9.0, 20.0])

# As format 1 wrote them: pg.jit(pg.vmap(pg.value_and_grad(np.hypot, (0, 1)), in_axes=(0, None)), backend="vm"), and
# then grad, hessian, checkpoint, opaque, custom_jvp, custom_vjp and hvp of np.sin.
FORMAT_1 = """
gASVeAIAAAAAAABdlCiMGXBsYWluZ3JhZC5hcGkudHJhbnNmb3JtZWSUjAdyZXN0b3JllJOUKEsBjANqaXSUfZSMCGZ1bmN0aW9ulGgDKEsBjAR2
bWFwlH2UaAZoAyhLAYwOdmFsdWVfYW5kX2dyYWSUfZRoBowFbnVtcHmUjAVoeXBvdJSTlHN9lCiMB2FyZ251bXOUSwBLAYaUjAdoYXNfYXV4lIl1
fZR0lFKUc32UKIwHaW5fYXhlc5R9lChLAEsASwFOdYwIb3V0X2F4ZXOUSwB1fZR0lFKUc32UKIwIZmFsbGJhY2uUjAR3YXJulIwHYmFja2VuZJSM
AnZtlIwOc3RhdGljX2FyZ251bXOUKYwPc3RhdGljX2FyZ25hbWVzlCl1fZR0lFKUaAMoSwGMBGdyYWSUfZRoBmgLjANzaW6Uk5RzfZQoaA9LAGgR
iXV9lHSUUpRoAyhLAYwGamFjZndklH2UaAZoAyhLAYwGamFjcmV2lH2UaAZoKXN9lChoD0sAaBGJjAtob2xvbW9ycGhpY5SJdX2UdJRSlHN9lCho
D0sAaBGJaDOJdX2UdJRSlGgDKEsBjApjaGVja3BvaW50lH2UaAZoKXN9lH2UdJRSlGgDKEsBjAZvcGFxdWWUfZRoBmgpc32UjAVpbmZlcpROc32U
dJRSlGgDKEsBjApjdXN0b21fanZwlH2UKGgGaCmMBXJ1bGVzlE6FlHV9lIwPbm9uZGlmZl9hcmdudW1zlClzfZR0lFKUaAMoSwGMCmN1c3RvbV92
anCUfZQoaAZoKWhKaEt1fZRoTSlzfZR0lFKUaAMoSwGMA2h2cJR9lGgGaClzfZR9lHSUUpRlLg==
"""


def test_stored_pickles_still_load():
    nested, *others, hvp = pickle.loads(base64.b64decode(FORMAT_1))
    values, (along, across) = nested(np.array([3.0, 0.0]), 4.0)
    assert_allclose([values, along, across], [[5, 4], [0.6, 0], [0.8, 1]])
    assert_allclose([f(1.0) for f in others], [np.cos(1), -np.sin(1), *[np.sin(1)] * 4])
    assert_allclose(hvp(1.0, 2.0), -2 * np.sin(1))


def test_a_pickle_names_one_function_of_ours_and_no_class():
    pickled = pickle.dumps(pg.jit(pg.vmap(pg.hessian(pg.checkpoint(np.hypot)), in_axes=(0, None))), protocol=0)
    names = {name for opcode, name, _ in pickletools.genops(pickled) if opcode.name == "GLOBAL"}
    assert {name for name in names if "plaingrad" in name} == {"plaingrad.api.transformed restore"}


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
