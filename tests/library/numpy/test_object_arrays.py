"""Arrays of objects and of strings compile where their shapes and indices are constants."""

import numpy as np
import pytest
from support.behaviour import X, Y, as_a_transform, assert_right_derivative
from support.one_liners import function_of

import plaingrad as pg

BODIES = """
np.array([[None] * 2]).T, np.zeros(2, object), np.full((1, 2), x[0], dtype=object), np.atleast_1d(lambda: x)[0]()
a = np.empty((1, 2), dtype=np.ndarray); a[0, 0] = x * 2; b = a.T; b[1, 0] = x[0]; a[0, 0][1] = 7; a, b, a.dtype
a = np.array([x, x[:2], None], dtype=object); c = copy.deepcopy(a); c[0][0] = 3; [v is None for v in a], c, x
a = np.array([[x[0], 1], [2, x[1]]], dtype=object); a[:, 0] = 0.5; a.astype(float), a[1], np.asarray(a) is a
a = np.empty((2, 2), object); y = x * 2; a[0] = [y, [x[1]]]; a[1, :] = x[:2]; a[0, 0][0] = 7; a, y
a = np.array([x[0], None]); [cell.item() for cell in np.nditer(a, flags=["refs_ok"])], hasattr(a, "mask")
k = np.array(["a", "bb", "a", "c", "a", "c"]); x[k == "a"], np.isin(k, ["c"]), k[1], k[1:], k[int(x[0])]
k = np.array(["a", "bb", "a", "c", "a", "c"]); [x[k == g].sum() for g in np.unique(k)], np.unique(k, True)
"""


@pytest.mark.parametrize("body", BODIES.strip().splitlines())
def test_they_behave_as_in_numpy(body):
    f = function_of(body, {})
    compiled = pg.jit(f, fallback="error", backend="vm")
    for x in (X, Y):
        assert repr(compiled(x)) == repr(f(x))


def test_labels_from_outside_are_under_a_guard():
    compiled = pg.jit(pg.grad(lambda x, labels: x[labels == "a"].sum()), fallback="error", backend="vm")
    labels = np.array(["a", "b"])
    assert compiled(X[:2], labels).tolist() == [1, 0]
    labels[1] = "a"
    assert compiled(X[:2], labels).tolist() == [1, 1]


def test_a_view_that_leaves_is_a_view():
    labels = np.array(["a", "b"])
    pg.jit(lambda labels: labels[1:], fallback="error", backend="vm")(labels)[0] = "c"
    assert labels.tolist() == ["a", "c"]


@pytest.mark.parametrize("wrap", [lambda f: pg.jit(f, fallback="allow", backend="vm"), as_a_transform])
@pytest.mark.parametrize("body", ["a[0] = x", "a.T[0] = x", "np.atleast_2d(a)[0, 0] = x", "a.fill(x)"])
def test_a_write_to_one_from_outside_is_seen(wrap, body):
    a = np.array([None, 1.0])
    compiled = wrap(function_of(f"{body}; a[0], b[0]", {"a": a, "b": a[:1]}))
    for x in (2.0, 3.0, 4.0):
        assert (*compiled(x), a[0]) == (x, x, x)


def test_a_derivative_passes_through_the_items():
    def f(x):
        table = np.empty((2, 1), dtype=object)
        for i in range(2):
            table[i, 0] = x[: i + 2] ** 2
        return sum(row[0].prod() for row in table)

    assert_right_derivative(f, X)
