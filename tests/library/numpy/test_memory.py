"""Flags, strides and iterators, against plain NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg

M = np.arange(1.0, 13.0).reshape(3, 4)


def native(function):
    return pg.jit(function, fallback="error", backend="vm")


def read_only(a):
    a = a.copy()
    a.setflags(write=False)
    return a


def test_flags_follow_the_argument_from_call_to_call():
    def flags(a):
        return a.flags.c_contiguous, a.flags["F"], a.T.flags.fnc, a.flags.writeable

    compiled = native(flags)
    for a in M, read_only(M), M.T, M[:, ::2], M[:2], M[:1], M[:, :1].copy(), M:
        assert compiled(a) == flags(a)


def test_a_transform_sees_that_its_argument_is_read_only():
    slope = native(pg.grad(lambda a: np.sum(a) * (2 if a.flags.writeable else 3)))
    assert [slope(a)[0, 0] for a in (M, read_only(M), M)] == [2, 3, 2]


def test_a_new_array_can_be_made_read_only():
    def frozen(a, writes):
        b = a * 2
        b.flags.writeable = False
        if writes:
            b[0] = 0
        return b

    assert not pg.jit(frozen)(M, False).flags.writeable
    assert_array_equal(native(pg.grad(lambda a: frozen(a, False).sum()))(M), 2)
    with pytest.raises(ValueError, match="read-only"):
        pg.jit(frozen, backend="vm")(M, True)


def test_python_sets_the_flag_of_an_argument():
    a = M.copy()
    pg.jit(lambda a: a.setflags(write=False), fallback="allow")(a)
    assert not a.flags.writeable


def windows(a):
    return as_strided(a, (len(a) - 1, 2), a.strides * 2)


def test_strided_windows_have_a_derivative_and_overlap():
    assert_allclose(native(pg.grad(lambda a: windows(a).prod(1).sum()))(M[0]), [2, 4, 6, 3])
    assert native(lambda a: windows(a * 2))(M[0]).strides == (8, 8)


def test_a_write_to_one_window_shows_in_the_next():
    def written(a):
        found = windows(a * 2)
        found[0, 1] = 0
        return found.sum()

    assert pg.jit(written, fallback="allow", backend="vm")(M[0]) == written(M[0])


def test_nditer_broadcasts():
    def total(a, b):
        return sum(x * y for x, y in np.nditer([a, b]))

    assert_allclose(native(pg.grad(total, 1))(M, M[0].copy()), M.sum(0))
