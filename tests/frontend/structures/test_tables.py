"""A large list of lists or of tuples from outside is one matrix, and still behaves as those lists."""

import numpy as np
from support.behaviour import assert_same_behaviour

import plaingrad as pg

MATRIX = np.random.default_rng(0).normal(size=(12, 12))


def square(a):
    n = len(a)
    return [[sum(a[i][k] * a[k][j] for k in range(n)) for j in range(n)] for i in range(n)]


def test_a_list_of_lists_is_one_parameter():
    large = np.tile(MATRIX, (2, 2)).tolist()
    assert_same_behaviour(lambda a: square(a)[3][5], (large[:20],))
    assert len(str(pg.graph(square, large)).splitlines()) < 100


def test_a_list_of_pairs_is_looped_over():
    def misfit(derivative, data):
        return sum((y - derivative * x) ** 2 for x, y in data)

    data = [(float(k), k + 0.5) for k in range(600)]
    assert_same_behaviour(misfit, (0.9, data), (0.9, data[:100]), (0.9, [*data[:50], (1, 2.0)]))


def test_writes_reach_the_callers_rows():
    def f(table, row):
        row[0] = 5.0
        table[2][1] = table[1][0]
        return table[2]

    table = MATRIX.tolist()
    assert_same_behaviour(f, (table, table[1]))
    assert_same_behaviour(lambda table: f(table, [0.0]), (table,))
