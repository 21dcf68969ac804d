"""Under a transform, an array that Python has been handed, or has made, is one object for the rest of the call."""

import threading
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.behaviour import as_a_transform

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore")
P = np.array([0.7, 1.3])


@pytest.fixture
def kept():
    return []


@pytest.fixture
def keep(kept):
    return pg.opaque(lambda array: kept.append(array))


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_a_kept_array_sees_later_writes_and_keeps_its_derivative(kept, keep, backend):
    def loss(p, n):
        table = np.zeros((2, 2))
        for _ in range(n):
            keep(table[1, ::-1])
            table += p
        return np.sum(table**2)

    assert_allclose(pg.jit(pg.grad(loss), fallback="error", backend=backend)(P, 3), 36 * P)
    assert_allclose(kept, [3 * P[::-1]] * 3)
    assert kept[0].strides == (-8,) and kept[0].base is kept[2].base


def test_an_array_that_is_kept_twice_and_stored_is_one_object(kept, keep):
    def loss(p, model):
        y = np.sin(p)
        if p[0] > 0:
            keep(y)
        keep(y)
        model.u, model.v = y, y[::-1]
        return y.sum()

    pg.grad(loss)(P, model := types.SimpleNamespace())
    assert kept[0] is kept[1] is model.u is model.v.base


def test_an_array_that_python_takes_from_outer_state_sees_later_writes(kept):
    model = types.SimpleNamespace(u=None)
    record = pg.opaque(lambda: kept.append(model.u))

    def loss(p):
        model.u = 2 * p
        record()
        model.u += 1
        return model.u.sum()

    assert_allclose(pg.grad(loss)(P), 2)
    assert kept[0] is model.u
    assert_allclose(model.u, 2 * P + 1)


def test_python_may_write_to_an_array_that_the_call_has_stored():
    model = types.SimpleNamespace(u=None)
    clear = pg.opaque(lambda: model.u.fill(3.0))

    def loss(p):
        model.u = np.ones(2)
        clear()
        return model.u @ p

    assert_allclose(pg.grad(loss)(P), 3)


def test_an_array_that_python_returns_is_stored_as_itself():
    column = np.zeros((3, 3))[:, 0]
    fetch = pg.opaque(lambda: column)

    def loss(p, model):
        model.u = fetch()
        return p @ p

    pg.grad(loss)(P, model := types.SimpleNamespace())
    assert model.u is column


def test_an_outer_array_that_python_returns_shows_later_writes():
    counts = np.zeros(2)
    fetch = pg.opaque(lambda: counts)

    def loss(p):
        same = fetch()
        counts[0] += 1
        return p * same[0]

    assert [pg.grad(loss)(1.0) for _ in range(2)] == [1, 2]


def test_an_array_that_is_given_back_and_not_kept_may_be_written():
    validate = pg.opaque(lambda array: array)

    def loss(p):
        y = validate(np.ones(2))
        y *= p
        return y @ y

    assert_allclose(pg.grad(loss)(P), 2 * P)


def old_array_written(kept, keep):
    spoil = pg.opaque(lambda: kept[-10].fill(5.0))

    def f(x):
        best = x
        for i in range(20):
            y = x + i
            keep(y)
            best = y if i == 10 else best
        spoil()
        return best[0]

    return f, lambda result: result == 5


def kept_and_given_back(kept, keep):
    remember = pg.opaque(lambda array: kept.append(array) or array)

    def f(x):
        y = remember(2 * x)
        y += 1

    return f, lambda _: np.allclose(kept[-1], 2 * P + 1)


def kept_before_raising(kept, keep):
    fail = pg.opaque(lambda array: kept.append(array) or {}[0])

    def f(x):
        y = 2 * x
        try:
            fail(y)
        except KeyError:
            y += 1

    return f, lambda _: np.allclose(kept[-1], 2 * P + 1)


def written_by_a_generator(kept, keep):
    @pg.opaque
    def doublings(array):
        for _ in range(2):
            array *= 2
            yield

    def f(x):
        y = x + 0
        for _ in doublings(y):
            pass
        return y

    return f, lambda result: np.allclose(result, 4 * P)


@pytest.mark.parametrize("make", [old_array_written, kept_and_given_back, kept_before_raising, written_by_a_generator])
def test_no_write_to_a_kept_array_is_lost(kept, keep, make):
    f, is_right = make(kept, keep)
    compiled = as_a_transform(f)
    try:
        assert is_right(compiled(P))
    except pg.DifferentiationError as error:
        assert "later calls will work" in str(error)
    assert is_right(compiled(P))


@pytest.mark.parametrize("is_outer", [False, True])
def test_python_may_not_assign_the_shape_of_an_array(is_outer):
    outer, reshape = np.ones(2), pg.opaque(lambda array: setattr(array, "shape", (2, 1)))

    def loss(p):
        reshape(y := outer if is_outer else np.ones(2))
        return np.sum(y * p)

    with pytest.raises(pg.DifferentiationError, match="changes the shape"):
        pg.grad(loss)(P)


def test_what_another_thread_writes_between_two_sites_is_kept(monkeypatch):
    counts, note = np.zeros(2), pg.opaque(lambda: None)

    def write_in_a_thread(text):
        thread = threading.Thread(target=counts.__setitem__, args=(1, 5.0))
        thread.start(), thread.join()

    def loss(p):
        counts[0] += 1
        note()
        print("between")
        return p @ p

    monkeypatch.setattr("sys.stdout", types.SimpleNamespace(write=write_in_a_thread, flush=lambda: None))
    gradient = pg.grad(loss)
    for _ in range(2):
        counts[:] = 0
        assert_allclose(gradient(P), 2 * P)
        assert counts.tolist() == [1, 5]
