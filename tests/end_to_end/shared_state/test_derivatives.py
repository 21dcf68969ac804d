"""A derivative through state that Python can reach is right or refused, and its effects happen once."""

import collections
import contextlib
import threading
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, optimize, sparse

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore")
P = np.array([0.7, 1.3])


def through_a_spline():
    spline = interpolate.BSpline(np.arange(4.0), np.zeros(2), 1)
    coefficients = spline.c

    def f(p):
        coefficients[:] = p
        return p[0] + spline(1.25)

    return f


def through_a_memoryview():
    memory = memoryview(values := np.zeros(2))

    def f(p):
        values[:] = p**2
        return p[0] + memory[1]

    return f


def through_an_integrand():
    model = types.SimpleNamespace(rate=0.0)
    area = pg.opaque(lambda: integrate.quad(lambda t: np.exp(-model.rate * t), 0, 1)[0])

    def f(p):
        model.rate = p[1]
        return p[0] * area()

    return f


def through_a_closure_cell():
    def f(p):
        load = p[0] * p[1]
        return p[0] + optimize.broyden1(lambda u: u**3 + u - load, 1.0)

    return f


def through_a_queue():
    window = collections.deque(maxlen=2)

    def f(p):
        scratch = np.zeros(2)
        window.append(scratch)
        scratch += p**2
        return p[0] + window[-1][1]

    return f


def through_a_thread():
    def f(p):
        y = p**2
        thread = threading.Thread(target=np.multiply, args=(y, 3.0, y))
        thread.start()
        thread.join()
        return y.sum()

    return f


def overwritten_by_python():
    values = np.zeros(2)
    reset = pg.opaque(memoryview(values).__setitem__)

    def f(p):
        values[:] = p
        reset(0, 5.0)
        return values @ values

    return f


@pytest.mark.parametrize(
    "make",
    [
        through_a_spline,
        through_a_memoryview,
        through_an_integrand,
        through_a_closure_cell,
        through_a_queue,
        through_a_thread,
        overwritten_by_python,
    ],
)
def test_a_derivative_is_right_or_refused(make):
    try:
        slopes = pg.grad(make())(P)
    except (pg.DifferentiationError, pg.FallbackError):
        return
    assert_allclose(slopes, [(make()(P + e) - make()(P - e)) / 2e-5 for e in 1e-5 * np.eye(2)], rtol=1e-4, atol=1e-7)


def test_effects_under_grad_happen_once_on_each_call(capsys):
    def loss(p, rng):
        total = 0.0
        for step in range(3):
            print(step)
            total += rng.random() * (p @ p)
        return total

    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    for _ in range(2):
        assert_allclose(pg.grad(loss)(P, rng), 2 * P * twin.random(3).sum())
        assert capsys.readouterr().out == "0\n1\n2\n"


@pytest.mark.parametrize("keeper", [lambda kept: kept.append, lambda kept: pg.opaque(lambda row: kept.append(row))])
def test_a_view_that_python_keeps_under_grad_is_one_of_the_callers_array(keeper):
    def loss(p, grid, keep):
        keep(grid.T[1])
        grid += 1
        return p @ p

    grid, kept = np.zeros((3, 2)), collections.deque()
    assert_allclose(pg.jit(pg.grad(loss), fallback="allow")(P, grid, keeper(kept)), 2 * P)
    assert kept[0].base is grid and kept[0].tolist() == [1, 1, 1]


def test_what_python_writes_to_a_view_is_seen_under_grad():
    fill = pg.opaque(lambda row: row.fill(7.0))

    def loss(p, grid):
        grid += 1
        fill(grid[0])
        return np.sum(grid * p)

    grid, gradient = np.zeros((2, len(P))), pg.jit(pg.grad(loss), fallback="error")
    assert_allclose([gradient(P, grid)[0] for _ in range(2)], [8, 9])
    assert grid[:, 0].tolist() == [7, 2]


def test_exceptions_of_two_classes_from_python_reach_their_handlers_under_grad():
    @pg.opaque
    def fail(kind):
        raise (KeyError, ValueError)[kind]

    def loss(p, n):
        try:
            try:
                fail(0) if n else fail(1)
            finally:
                p = 2 * p
        except KeyError:
            return p @ p
        except ValueError:
            return p.sum()

    gradient = pg.grad(loss)
    assert_allclose([gradient(P, n) for n in (1, 0, 1)], [8 * P, np.full_like(P, 2), 8 * P])


def test_what_python_writes_between_the_elements_of_overlapping_arguments_is_kept_under_grad():
    grid = np.zeros((3, 3))
    mark = pg.opaque(lambda: grid.__setitem__((1, 2), 5.0))

    def loss(p, column, same_column):
        column += 1
        mark()
        return p @ same_column[:2]

    assert_allclose(pg.grad(loss)(P, grid[:, 0], grid[:, 0]), [1, 1])
    assert grid.tolist() == [[1, 0, 0], [1, 0, 5], [1, 0, 0]]


def test_an_array_that_python_holds_stays_itself_when_it_is_updated_under_grad():
    state = types.SimpleNamespace(u=(u := np.ones(2)))
    memory = memoryview(u)

    def loss(p):
        memory[1] = 8.0
        state.u *= 0.5
        return p @ p

    assert_allclose(pg.grad(loss)(P), 2 * P)
    assert state.u is u and u.tolist() == [0.5, 4]


GAIN = 1.0


@pytest.mark.parametrize("route", ["global", "array", "attribute", "item", "cell", "class"])
def test_state_that_is_first_read_after_a_site_of_unknown_type_keeps_its_dependence(route):
    class Settings:
        gain = 1.0

    array, space, table, cell = np.ones(2), types.SimpleNamespace(gain=1.0), {"deep": [1.0]}, 1.0

    @pg.opaque
    def set_gain(x):
        global GAIN
        nonlocal cell
        GAIN = array[0] = space.gain = table["deep"][0] = cell = Settings.gain = float(x) + GAIN
        return 2

    read = {
        "global": lambda: GAIN,
        "array": lambda: array[0],
        "attribute": lambda: space.gain,
        "item": lambda: table["deep"][0],
        "cell": lambda: cell,
        "class": lambda: Settings.gain,
    }[route]
    with pytest.raises(pg.DifferentiationError):
        pg.grad(lambda x: x + set_gain(x) * read())(0.3)


GAINS, MATRIX = np.ones(1), sparse.csr_array(np.eye(2))


@pytest.mark.parametrize("is_changed", [True, False])
def test_state_that_a_later_call_first_reads_after_a_new_type_is_not_taken_for_a_constant(is_changed):
    @pg.opaque
    def prepare(x):
        GAINS[0] = x if is_changed and x > 1 else 1
        return 2 if x > 1 else None

    gradient = pg.jit(pg.grad(lambda x: x if prepare(x) is None else x * GAINS[0]), fallback="allow")
    assert gradient(0.5) == 1
    with pytest.raises(pg.DifferentiationError, match="now first read"):
        gradient(2.0)
    if is_changed:
        with pytest.raises(pg.DifferentiationError, match="has no derivative"):
            gradient(3.0)
    else:
        assert gradient(3.0) == 1


def test_a_site_that_has_seen_no_differentiated_value_may_lead_to_new_state():
    GAINS[0], look_up = 3, pg.opaque({1: 2}.get)
    gradient = pg.grad(lambda x, key: x if look_up(key) is None else x * GAINS[0])
    assert [gradient(0.5, 0), gradient(0.5, 1)] == [1, 3]


@pytest.mark.parametrize("is_changed", [True, False])
def test_state_inside_a_library_object_is_watched_before_it_is_first_read(is_changed):
    MATRIX.data[:] = 1
    prepare = pg.opaque(lambda x: MATRIX.data.fill(x if is_changed else 1) or 2)
    with pytest.raises(pg.DifferentiationError) if is_changed else contextlib.nullcontext():
        assert pg.jit(pg.grad(lambda x: x + prepare(x) * (MATRIX @ np.ones(2))[0]), fallback="allow")(0.3) == 1


def test_a_view_that_one_site_returns_reaches_the_next_as_itself():
    kept, flipped = [], pg.opaque(lambda v: v[::-1])
    keep = pg.opaque(lambda v: kept.append(v))

    def loss(p, u):
        keep(flipped(u))
        return p @ p

    assert_allclose(pg.grad(loss)(P, u := np.arange(3.0)), 2 * P)
    assert kept[0].base is u


def test_a_view_of_a_copy_keeps_its_strides_from_one_site_to_the_next():
    strides, flipped = [], pg.opaque(lambda v: v[::-1])
    note = pg.opaque(lambda v: strides.append(v.strides))

    def loss(p):
        total = np.sum(y := 2 * p)
        note(flipped(y))
        return total

    assert_allclose(pg.grad(loss)(P), 2)
    assert strides == [(-8,)]
