"""A new version of a whole array overwrites the old one only where nothing can tell."""

import numpy as np
import pytest

import plaingrad as pg
from plaingrad.backends.cpu.fusion import tile_fusion
from plaingrad.backends.cpu.lowering import fused


def in_step(a, b):
    a += np.sin(b) * a


def transposed(a, b):
    a[:] = a.T + b


def reversed_rows(a, b):
    a[:] = a[::-1] * b


def old_value_returned(a, b):
    before = a.copy()
    a *= b
    return before


def old_value_read_later(a, b):
    before = a.copy()
    a *= b
    return before * np.sum(a)


def swapped(a, b):
    a[:], b[:] = b + 1, a + 2


def moved_on(a, b):
    b[:] = a
    a += 1


def same_value_twice(a, b):
    a += b
    b[:] = a
    return a + 0


def product_into_another(a, b):
    a[:] = b @ b


def product_into_itself(a, b):
    a[:] = a @ b


def row_by_row(a, b):
    a[:] = np.exp(a - np.max(a, 1, keepdims=True))
    a /= np.sum(a, 1, keepdims=True)


def columns_in_rows(a, b):
    a -= np.sum(a, 0)[:, None]


def carried(a, b):
    for k in range(len(a)):
        a = np.minimum(a, a[:, k, None] + np.abs(b[k]))
    return a


def carried_past_each_other(a, b):
    for _ in range(5):
        a, b = a + b, a * 0.5
    return a - b


def fresh_arrays(monkeypatch, function):
    """Check the function against NumPy, and count the results of its size that are given new memory."""
    monkeypatch.setattr(tile_fusion, "WORTH_THREADS", 0)
    fresh, prepare = [], fused._prepare

    def counting(frame, outputs, *rest):
        fresh.append(outputs[0].reuses is None and outputs[0].node.results[0].type.shape == (40, 40))
        return prepare(frame, outputs, *rest)

    monkeypatch.setattr(fused, "_prepare", counting)
    ours, theirs = ([np.random.default_rng(seed).normal(size=(40, 40)) for seed in (0, 1)] for _ in range(2))
    found, expected = pg.jit(function, fallback="error")(*ours), function(*theirs)
    np.testing.assert_allclose(ours, theirs, atol=1e-12)
    np.testing.assert_allclose(0 if found is None else found, 0 if expected is None else expected, atol=1e-10)
    return sum(fresh)


@pytest.mark.parametrize("function", [in_step, product_into_another, row_by_row, columns_in_rows])
def test_an_argument_is_updated_where_it_is(monkeypatch, function):
    assert fresh_arrays(monkeypatch, function) == 0


@pytest.mark.parametrize(
    "function",
    [transposed, reversed_rows, old_value_returned, old_value_read_later, moved_on, product_into_itself, carried],
)
def test_an_array_that_is_still_needed_is_left_alone(monkeypatch, function):
    assert fresh_arrays(monkeypatch, function) > 0


@pytest.mark.parametrize("function", [swapped, same_value_twice, carried_past_each_other])
def test_arrays_that_trade_contents(monkeypatch, function):
    assert fresh_arrays(monkeypatch, function) <= 2


def test_an_exception_shows_no_write_that_was_yet_to_come():
    def doubled(a, b, places):
        twice = a * 2
        b[:] = b[places * np.sum(twice > 0)]
        a[:] = twice

    a = np.ones(50)
    with pytest.raises(IndexError):
        pg.jit(doubled, fallback="error")(a, np.ones(50), np.arange(50))
    np.testing.assert_array_equal(a, 1)
