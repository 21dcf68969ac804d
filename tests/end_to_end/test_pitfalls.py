"""Inputs on which other compilers and differentiators have gone wrong. Each stands for its whole kind."""

import contextlib

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_raises
from support.oracle import native

import plaingrad as pg


def test_negative_modulo():
    """Integer // rounds down and % takes the divisor's sign; exact multiples leave 0."""

    def f(a, b):
        return a % b, a // b

    g = native(f)
    assert g(-7, 2) == (1, -4)
    assert g(7, -2) == (-1, -4)
    assert g(-7, -2) == (-1, 3)
    assert g(-12, -4) == (0, 3)
    r, q = g(np.array([-9, 9, -8]), np.array([4, -4, -4]))
    assert_array_equal(r, [3, -3, 0])
    assert_array_equal(q, [-3, -3, 2])


def test_python_int_beyond_64_bits():
    """A Python int never wraps: past 64 bits the answer is right or an OverflowError."""

    def f(n):
        v = 1
        for _ in range(n):
            v = 10 * v + 1
        return v

    g = native(f)
    assert g(3) == 1111
    with contextlib.suppress(OverflowError):
        assert g(24) == int("1" * 25)


def test_int_to_negative_power():
    """A Python int raised to a negative run-time exponent is a fraction, not 0."""

    def f(base, k):
        return base**k

    g = native(f)
    assert g(4, 3) == 64 and type(g(4, 3)) is int
    assert g(4, -3) == 0.015625


def test_python_scalar_keeps_array_dtype():
    """A Python scalar does not widen the array it is combined with."""

    def f(a, s):
        return a * s + 1

    g = native(f)
    out = g(np.array([3, 200], dtype=np.uint8), 2)
    assert out.dtype == np.uint8
    assert_array_equal(out, [7, 145])
    out = g(np.array([2.0, 6.0], dtype=np.float32), 0.25)
    assert out.dtype == np.float32
    assert_array_equal(out, [1.5, 2.5])


def test_overlapping_inplace_update():
    """An in-place operator reads the old values when its operand overlaps the target."""

    def antisymmetrise(m):
        m -= m.T

    def difference(v):
        v[1:] -= v[:-1]

    m = np.arange(9.0).reshape(3, 3)
    native(antisymmetrise)(m)
    assert_array_equal(m, [[0, -2, -4], [2, 0, -2], [4, 2, 0]])
    v = np.array([1.0, 4.0, 9.0, 16.0, 25.0])
    native(difference)(v)
    assert_array_equal(v, [1, 3, 5, 7, 9])


def test_arguments_alias_on_later_call():
    """Code first run on separate arrays is still right when later arguments share memory."""

    def f(dst, src):
        before = src.sum()
        dst += 10.0
        return src.sum() - before

    g = native(f)
    assert g(np.zeros(3), np.zeros(3)) == 0.0
    same = np.zeros(3)
    assert g(same, same) == 30.0
    buf = np.zeros(5)
    assert g(buf[:3], buf[2:]) == 10.0
    assert_array_equal(buf, [10, 10, 10, 0, 0])


def test_out_of_bounds_read():
    """An index past either end raises IndexError; it is neither clamped nor wrapped."""

    def f(a, i):
        return a[i]

    g = native(f)
    a = np.array([5.0, 6.0, 7.0])
    assert g(a, -3) == 5.0
    assert_array_equal(g(a, np.array([2, -2])), [7.0, 6.0])
    assert_raises(IndexError, g, a, 3)
    assert_raises(IndexError, g, a, -4)
    assert_raises(IndexError, g, a, np.array([0, 3]))


def test_captured_values_change():
    """Rebinding a captured variable or mutating a captured array shows in the next call."""
    gain = 2.0
    table = np.array([1.0, 1.0])

    def f(x):
        return gain * x + table[1]

    g = native(f)
    assert g(3.0) == 7.0
    gain = 5.0
    assert g(3.0) == 16.0
    table[1] = -4.0
    assert g(3.0) == 11.0


def test_loop_variable_after_loop():
    """The loop variable keeps its last value, and is unbound if the loop never ran."""

    def f(a, limit):
        for k in range(len(a)):
            if a[k] > limit:
                break
        return k

    g = native(f)
    a = np.array([1.0, 5.0, 9.0])
    assert g(a, 2.0) == 1
    assert g(a, 50.0) == 2
    assert_raises(UnboundLocalError, g, np.zeros(0), 2.0)


def test_float32_sum_accuracy():
    """A long float32 sum does not drift as a single running total would."""

    def f(a):
        return a.sum()

    total = native(f)(np.full(2_000_000, 0.3, dtype=np.float32))
    assert_allclose(total, 600_000.0, rtol=1e-5)


def test_scalar_assignment_copies():
    """Updating a second name for a scalar leaves the first name alone."""

    def f(start, n):
        pos = start
        for _ in range(n):
            pos += 1.5
        return start, pos

    assert native(f)(2.0, 4) == (2.0, 8.0)


def test_zeroth_power_at_zero():
    """The x**0 term of a polynomial adds nothing to its derivatives at x = 0."""
    c = np.array([7.0, -2.0, 5.0, 1.0])

    def f(x):
        return np.sum(c * x ** np.arange(4))

    assert_allclose(pg.grad(f)(0.0), -2.0, rtol=1e-12)
    assert_allclose(pg.grad(pg.grad(f))(0.0), 10.0, rtol=1e-12)
    assert_allclose(pg.jvp(f, (0.0,), (3.0,)), (7.0, -6.0), rtol=1e-12)


def test_squared_norm_at_zero():
    """A squared distance is smooth, with zero gradient, where the distance vanishes."""
    centre = np.array([1.0, -2.0])

    def f(x):
        return np.linalg.norm(x - centre) ** 2 + 3.0 * x[0]

    assert_allclose(pg.grad(f)(centre.copy()), [3.0, 0.0], atol=1e-12)


def test_max_with_ties():
    """Tied maxima share one unit of gradient between them, by any split."""

    def f(x):
        return np.max(x)

    g = pg.grad(f)(np.array([4.0, -1.0, 4.0]))
    assert g[1] == 0.0 and g[0] >= 0.0 and g[2] >= 0.0
    assert_allclose(g[0] + g[2], 1.0, rtol=1e-12)

    def h(t):
        return np.maximum(t, t)

    assert_allclose(pg.grad(h)(2.0), 1.0, rtol=1e-12)


def test_prod_with_zeros():
    """Each partial of a product is the product of the other entries, zeros included."""

    def f(x):
        return np.prod(x)

    g = pg.grad(f)
    assert_allclose(g(np.array([4.0, 0.0, -1.5])), [0.0, -6.0, 0.0], atol=1e-12)
    assert_allclose(g(np.array([0.0, 7.0, 0.0])), [0.0, 0.0, 0.0], atol=1e-12)


def test_where_discards_nan_branch():
    """NaN or inf in the side np.where throws away does not reach the gradient."""

    def f(x):
        return np.sum(np.where(x > 1.0, np.sqrt(x), 3.0 * x))

    with np.errstate(all="ignore"):
        got = pg.grad(f)(np.array([-4.0, 0.0, 16.0]))
    assert_allclose(got, [3.0, 3.0, 0.125], rtol=1e-12)


def test_nested_derivatives_stay_separate():
    """An inner derivative treats a captured outer variable as a constant."""

    def reverse(a):
        return a * pg.grad(lambda b: a * b * b + a)(3.0)

    def forward(a):
        return a * pg.jvp(lambda b: a * b * b + a, (3.0,), (1.0,))[1]

    for f in (reverse, forward):  # both equal 6 a**2
        assert_allclose(pg.grad(f)(2.0), 24.0, rtol=1e-12)
        assert_allclose(pg.jvp(f, (2.0,), (1.0,)), (24.0, 24.0), rtol=1e-12)


def test_vmap_skips_untaken_branch():
    """A batch element never enters a loop that its own `if` has ruled out."""

    def doublings(x):
        n = 0
        if x > 0.0:
            while x < 10.0:  # would never end for x <= 0
                x = 2.0 * x
                n += 1
                if n > 500:
                    raise RuntimeError("entered a loop that was ruled out")
        else:
            n = -1
        return n

    got = pg.vmap(doublings)(np.array([1.0, -3.0, 0.0, 6.0, 40.0]))
    assert_array_equal(got, [4, -1, -1, 1, 0])


def test_jet_integer_power_at_zero():
    """Whole-number powers have an exact Taylor expansion when the base is 0."""

    def f(x):
        return x**2 + x**3 - x**4

    value, series = pg.jet(f, (0.0,), ((1.0, 0.0, 0.0, 0.0, 0.0),))
    assert value == 0.0
    assert_allclose(series, [0.0, 2.0, 6.0, -24.0, 0.0], atol=1e-12)


def test_jet_through_while_loop():
    """Taylor mode passes through a loop whose trip count depends on the data."""

    def f(x):
        y = x
        while y < 20.0:
            y = y * x
        return y  # x**5 near x = 2

    value, series = pg.jet(f, (2.0,), ((1.0, 0.0, 0.0),))
    assert value == 32.0
    assert_allclose(series, [80.0, 160.0, 240.0], rtol=1e-12)
