"""A DataArray or a Dataset means just what it does in Python. Unlike those of pandas, its selections are views."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support.labelled import assert_same, dataset

import plaingrad as pg


def misfit(p, d):
    return ((d.a - p[0] - p[1] * d.w).mean("t") ** 2).sum()


def test_the_transforms_take_an_array_with_no_dimensions_for_a_scalar():
    p, data, steps = np.array([0.7, 1.3]), dataset(0), np.eye(2)
    ahead, behind = (np.array([misfit(p + sign * step, data) for step in steps]) for sign in (1, -1))
    value, gradient = pg.jit(pg.value_and_grad(misfit), fallback="error")(p, data)
    assert_same((value, gradient), (misfit(p, data), (ahead - behind) / 2))
    assert_allclose(pg.vmap(misfit, (0, None))(p + steps, data), ahead)


def test_the_gradient_in_an_array_has_its_labels():
    w = dataset(0).w
    assert_same(pg.grad(lambda w: (w**2).sum())(w), 2 * w)


def writes_an_argument(d):
    d.a[1:, 0] = 5.0
    d.w.values[0] = 7.0
    row = d.a.isel(t=0)
    row *= 2


def writes_a_coordinate(d):
    d.lat.values[0] = 7.0
    return d.lat * 2


def lets_python_write(d):
    d.a.isel(s=1).pipe(lambda column: column.values.fill(3.0))
    return d.a.sum()


def sets_an_attribute(d):
    d.a.attrs["units"] = "km"
    d["b"] = d.a * 2


@pytest.mark.parametrize("f", [writes_an_argument, writes_a_coordinate, lets_python_write, sets_an_attribute])
def test_a_write_reaches_the_caller(f):
    mine, theirs = dataset(0), dataset(0)
    fallback = "error" if f is writes_an_argument else "allow"
    assert_same((pg.jit(f, fallback=fallback, backend="vm")(mine), mine), (f(theirs), theirs))


def test_a_selection_is_returned_as_a_view():
    data = dataset(0)
    pg.jit(lambda d: d.a.isel(s=1), fallback="error", backend="vm")(data)[:] = 4.0
    assert (data.a[:, 1] == 4).all()


def test_new_coordinates_and_options_are_seen():
    def f(a, b):
        return a + b

    compiled, w = pg.jit(f, fallback="allow", backend="vm"), dataset(0).w
    for other in (w, w[::-1], w[1:], w.rename(s="r"), w.assign_coords(s=list("xab")), w.assign_attrs(units="s")):
        assert_same(compiled(w, other), f(w, other))
    with xr.set_options(arithmetic_join="outer"):
        assert_same(compiled(w, w[1:]), f(w, w[1:]))
