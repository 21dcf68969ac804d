"""Nests say what was fused, vectorised and threaded, at the lines that they come from."""

import numpy as np

import plaingrad as pg


def layer(x, weights):
    product = x @ weights
    return np.sum(np.tanh(product) * 2)


def kinds_by_line(rows):
    notes = pg.explain(layer, np.ones((rows, 200)), np.ones((200, 200))).notes
    first = layer.__code__.co_firstlineno
    return [{note.kind for note in notes if note.line == first + offset} for offset in (1, 2)]


def test_small_work_stays_on_one_thread():
    assert kinds_by_line(10) == [{"vectorised"}, {"fused", "vectorised"}]


def test_large_work_is_threaded():
    assert kinds_by_line(1000) == [{"vectorised", "threaded"}, {"fused", "vectorised", "threaded"}]
