"""NumPy's protocols reach a staged instance's own methods, and subclasses of `ndarray` keep their class."""

import numpy as np
import pytest
from support.behaviour import X, Y, assert_exact, assert_identical, assert_right_derivative, assert_same_behaviour
from support.one_liners import function_of

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore:invalid value")


class Dual(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, value, slope):
        self.value, self.slope = value, slope

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        a, b = (x if isinstance(x, Dual) else Dual(x, 0.0) for x in (inputs[0], inputs[-1]))
        if method == "reduce" and ufunc is np.add:
            return Dual(np.sum(a.value, **options), np.sum(a.slope, **options))
        if ufunc is np.multiply:
            return Dual(a.value * b.value, a.slope * b.value + a.value * b.slope)
        return Dual(np.sin(a.value), np.cos(a.value) * a.slope) if ufunc is np.sin else NotImplemented

    def __array_function__(self, function, types, args, kwargs):
        if function is np.concatenate:
            return [kind.__name__ for kind in types]
        return function.__wrapped__(*args, **kwargs) if function is np.sum else NotImplemented


class Aloof:
    __array_ufunc__ = None

    def __rmul__(self, other):
        return "reflected"


class Wrapped:
    __array_priority__ = 5

    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return self.data

    def __array_wrap__(self, array, context=None, return_scalar=False):
        return Wrapped(array + return_scalar)

    def __radd__(self, other):
        return "reflected"


class Tagged(np.ndarray):
    def __new__(cls, data, tag):
        self = np.asarray(data).view(cls)
        self.tag = tag
        return self

    def __array_finalize__(self, parent):
        self.tag = getattr(parent, "tag", "none")


class Scaled(Tagged):
    """Its tag is a factor."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        plain = [x.view(np.ndarray) * x.tag if isinstance(x, Scaled) else x for x in inputs]
        return Scaled(super().__array_ufunc__(ufunc, method, *plain, **options), 1.0)


def described(value):
    """With the class and the attributes of each array, where a comparison sees them."""
    if isinstance(value, tuple | list):
        return [described(item) for item in value]
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    return (type(value), np.asarray(value), sorted(vars(value).items())) if is_subclass else value


BODIES = """
d = Dual(x, x); np.sin(d), x * d, d * 2, x[0] * d, np.sum(d), np.add.reduce(d, 0), np.concatenate([x, d])
x * Aloof(), x[0] * Aloof()
w = Wrapped(x); np.sin(w), x + w, np.add(x, w), np.add.reduce(w), np.asarray(w)
t = Tagged(x, "a"); t + 1, x * t, Tagged(x, "b") - t, -t, t > 1, t**2, t @ t, np.exp(t), np.modf(t), x[0] * t
t = Tagged(x, "a"); t[0], t[1:], t[t > 1], x[t > 1], t.reshape(2, 3).T, t.copy(), t.astype(int), t.real, t.argsort()
t = Tagged(x, "a"); t.sum(), t.mean(), t.max(), np.sum(t), np.std(t), t.clip(0, 1), t.cumsum(), float(t.min()), [*t]
t = Tagged(x, "a"); np.asarray(t), np.asanyarray(t) is t, np.array(t, subok=True), np.array([t, t]), np.zeros_like(t)
t = Tagged(x, "a"); np.dot(t, t), np.where(t > 1, t, 0), np.concatenate([t, x]), np.stack([t, t]), np.diff(t), len(t)
t = Tagged(x.copy(), "a"); t += 1; t[0] = 5; y = x.copy(); y *= t; y[:2] = t[:2]; t, y, np.linalg.norm(t), t.shape
t = Tagged(x.reshape(2, 3)[:, :2], 1); np.linalg.inv(t), np.linalg.solve(t, x[:2]), np.dot(t, x[:2]), np.dot(x[:2], t)
t = Tagged(x, "a"); np.fft.rfft(t), np.interp(t, np.sort(x), x), np.cross(t[:3], t[3:]), t.nonzero(), (t * 1j).conj()
t = Tagged(x, "a"); np.convolve(t, t), np.vdot(t, t), np.einsum("i,i->i", t, t), x[0] in t, np.asarray(t) is x
s = Scaled(x, 2.0); s + s, x * s, np.sin(s), s.sum(), s[1:], Tagged(x, "a") + s
m = np.asmatrix(x.reshape(2, 3)); m * m.T, m[0], m[:, 1], m[0, 1], m.sum(1), (m * m.T).I, m.A1, 2 * m, m + 1
m = np.matrix([[x[0], 1.0], [0.0, x[1]]]); m**2, np.concatenate([m, m]), x[:2] * m
"""


@pytest.mark.parametrize("body", BODIES.strip().splitlines())
def test_numpy_reaches_the_class(body):
    f = function_of(body, globals())
    compiled = pg.jit(f, fallback="error", backend="vm")
    for x in (X, Y):
        assert_identical(described(compiled(x.copy())), described(f(x.copy())))


@pytest.mark.parametrize("body", ["np.cos(Dual(x, x))", "np.mean(Dual(x, x))", "np.sin(Aloof())"])
def test_a_refusal_is_a_type_error(body):
    assert_exact(function_of(body, globals()), [(X,)])


def test_an_array_from_outside_is_written_in_place():
    def f(t, x):
        while t[0] < 9:
            t *= 2
            t.tag += 1.0
        return t, x[0]

    x = X.copy()
    result, first = pg.jit(f, fallback="error", backend="vm")(t := Tagged(x, 0.0), x)
    assert result is t
    assert (t.tag, first, x[0]) == (3.0, 8 * X[0], 8 * X[0])


def test_python_writes_to_the_memory_of_a_view():
    def f(x):
        t = Tagged(x, "a")
        t.put(0, 7.0)
        return x[0] + t[0]

    assert_same_behaviour(f, (X,), fallback="allow")


def test_derivatives_pass_through():
    assert_right_derivative(lambda x: np.sum(np.sin(x * Dual(x, x))).slope, X)
    assert_right_derivative(lambda x: float(np.sin(Scaled(x, x[0])).sum()), X)


def test_a_gradient_in_a_matrix_is_a_matrix():
    m = np.matrix([[1.0, 2.0]])
    found = pg.jit(pg.grad(lambda m: (m * m.T)[0, 0]), fallback="error", backend="vm")(m)
    assert (type(found), found.tolist()) == (np.matrix, [[2.0, 4.0]])


MASKED = """
m = np.ma.array(x); m[1:], np.ma.getmask(m), m.sum(), np.ma.atleast_2d(m)[0], x.dot(m)
m = np.ma.array(x, mask=x > 1); m[1:], m.filled(0.0), m.mean(), m.count(), m * 2 + x, np.log(m - 0.6), m.view()
m = np.ma.masked_less(x, 1); m[0], m[1] is np.ma.masked, m.max(), m.compressed(), (1 / m).T
m = np.ma.array(x, copy=True); m[1] = np.ma.masked; m
"""


@pytest.mark.parametrize("body", MASKED.strip().splitlines())
def test_masked_arrays_compile_from_their_source(body):
    f = function_of(body, {})
    compiled = pg.jit(f, fallback="error", backend="vm")
    for x in (X, Y):
        assert repr(compiled(x)) == repr(f(x))


def test_masked_data_play_no_part_in_a_gradient():
    data = np.ma.masked_invalid([1.0, np.nan, 2.0, 0.5, np.nan, 3.0])
    assert_right_derivative(lambda x: np.sum((x * data - 1) ** 2), X)
