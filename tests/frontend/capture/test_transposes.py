"""An argument whose axes lie in another order is read where it is."""

import tracemalloc

import numpy as np
from numpy.testing import assert_allclose

import plaingrad as pg

RNG = np.random.default_rng(0)


def test_an_array_in_fortran_order_is_not_copied():
    compiled, a = pg.jit(lambda a, v: a @ v, fallback="error"), RNG.random((300, 200)).T
    compiled(a, a[0].copy())
    tracemalloc.start()
    try:
        found = compiled(a, a[0].copy())
        assert tracemalloc.get_traced_memory()[1] < a.nbytes / 4
    finally:
        tracemalloc.stop()
    assert_allclose(found, a @ a[0])


def test_any_order_of_axes_and_runtime_sizes():
    def f(a, b):
        return 2 * a + b, np.exp(a) * b[0] - a * b[:, :1], a.reshape(-1)[1:], np.sum(a[1:], axis=1), a[-1, 0, 1]

    compiled = pg.jit(f, fallback="error")
    for shape, axes in [((2, 3, 4), (1, 2, 0)), ((5, 6, 7), (1, 2, 0)), ((5, 5, 5), (1, 2, 0)), ((3, 4, 5), (2, 1, 0))]:
        a = RNG.random(shape).transpose(axes)
        for given in a, a.astype(a.dtype.newbyteorder()):
            for found, expected in zip(compiled(given, a.copy()), f(a, a.copy())):
                assert_allclose(found, expected)


def test_a_transpose_of_a_written_argument_sees_the_write():
    def f(a, b):
        a[0, 1] = 7
        return b + 0

    compiled, a = pg.jit(f, fallback="error"), np.zeros((5, 5))
    assert not compiled(a, np.zeros((5, 5)).T).any()
    assert compiled(a := np.zeros((5, 5)), a.T)[1, 0] == 7
