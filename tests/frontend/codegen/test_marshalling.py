"""The arrays that code in Python is handed: their layout, its writes to them, and those that it keeps or gives back."""

import contextlib
import ctypes
import operator
import types
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support.behaviour import X, as_a_transform, assert_alike, assert_same_behaviour

import plaingrad as pg

MATRIX = np.arange(6.0).reshape(2, 3)


def assert_right_after_one_refusal(f, *args):
    """At most one, and only of a transform. Plain `jit` is right at once."""
    assert_same_behaviour(f, args, fallback="allow")
    compiled = as_a_transform(f)
    with contextlib.suppress(pg.FallbackError):
        assert_alike(compiled(*map(np.copy, args)), f(*map(np.copy, args)))
    mine, theirs = ([np.copy(arg) for arg in args] for _ in range(2))
    assert_alike((compiled(*mine), mine), (f(*theirs), theirs))


class Body:
    def __init__(self, position):
        self.position = position


@pg.opaque
def shift(holder):
    array = holder.position if isinstance(holder, Body) else holder[0]
    array -= 1


@pytest.mark.parametrize("hold", [lambda x: [x], lambda x: {0: x}, lambda x: [x[1:]], Body])
def test_a_write_to_an_array_inside_a_container_is_not_lost(hold):
    def f(x):
        shift(hold(x))
        return x.sum()

    assert_right_after_one_refusal(f, X)


def test_a_write_to_an_array_that_an_earlier_site_has_kept_is_not_lost():
    kept = [None]
    keep, write = pg.opaque(lambda x: kept.__setitem__(0, x)), pg.opaque(lambda: kept[0].fill(2.0))

    def f(x):
        keep(x)
        write()
        return x.sum()

    assert_right_after_one_refusal(f, X)


def test_python_may_read_a_container_of_differentiated_arrays():
    seen = []
    log = pg.opaque(lambda entries: seen.append(entries["x"].sum()))

    def f(x):
        log({"x": x})
        return x @ x

    assert_alike((pg.grad(f)(X), seen), (2 * X, [X.sum()]))


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_a_write_before_a_caught_exception_is_kept(backend):
    @pg.opaque
    def fail(x):
        x.fill(99.0)
        raise KeyError

    def f(x):
        try:
            fail(x[1:])
        except KeyError:
            x[1] += 1
        return x.sum()

    assert_same_behaviour(f, (X,), (2 * X,), backend=backend)


@pg.opaque
def advance(x):
    x += np.sin(x)
    return x


def stepped(x):
    y = x
    for _ in range(3):
        y = advance(y)
        y[0] = 0.5
    return x + 10 * y, y is x


def with_a_second_result(x):
    count, y = pg.opaque(lambda x: (len(x), advance(x)))(x)
    x[0] = count
    return y


def as_a_view(x):
    y = pg.opaque(lambda x: advance(x)[::-1])(x)
    return x + 10 * y


@pytest.mark.parametrize("f", [stepped, with_a_second_result, as_a_view])
def test_python_may_give_back_the_array_that_it_has_written(f):
    assert_same_behaviour(f, (X,), (2 * X,))


def square(x):
    x *= x


def fill_rows(x):
    for row in range(1):
        x.T[row][0] = 1.0


@pytest.mark.parametrize("write", [square, fill_rows, lambda x: x.fill(1.0), lambda x: np.round(x, out=x)])
def test_a_write_that_changes_no_value_still_has_no_derivative(write):
    def f(x):
        y = x.copy()
        pg.opaque(write)(y)
        return y.sum()

    with pytest.raises(pg.DifferentiationError):
        pg.grad(f)(np.ones((2, 2)))


def test_an_array_that_python_returns_as_it_was_has_no_derivative():
    rounded = pg.opaque(lambda x: x if np.all(x == np.round(x)) else np.round(x))
    with pytest.raises(pg.DifferentiationError):
        pg.grad(lambda x: rounded(x).sum())(np.ones(3))


def show(x, y, normalise=False):
    if normalise:
        x /= x.max()

    def clear(y):
        y[0] = 0

    clear(y.copy())


def test_a_write_that_does_not_happen_stops_no_derivative():
    def f(w, x, y):
        pg.opaque(show)(x, y)
        pg.opaque(show)(z := w * x, z)
        return np.sum(z * y)

    assert_alike(pg.grad(f)(2.0, *np.meshgrid(X, X, copy=False)), X.sum() ** 2)


def test_arguments_that_python_only_reads_may_overlap_in_any_way_in_one_compiled_form():
    compiled = pg.jit(lambda x, y: pg.opaque(show)(x, y))
    for lag in 1, 2, 3:
        compiled(X[:3], X[lag : lag + 3])
    assert compiled.cache_info().currsize == 1


def test_an_unforeseen_write_to_overlapping_arguments_is_never_misread():
    @pg.opaque
    def smear(source, target):
        if len(target):
            target += 10
        return source.sum()

    x = np.zeros(3)
    assert (pg.jit(lambda source, target: smear(source, target))(x[1:], x[:-1]), x.tolist()) == (10, [10, 10, 0])


def test_a_site_that_has_written_one_array_may_be_given_a_read_only_one():
    @pg.opaque
    def clean(x):
        if np.isnan(x).any():
            x[np.isnan(x)] = 0
        return x.sum()

    compiled = pg.jit(lambda x: clean(x))
    assert compiled(np.array([1, np.nan])) == 1
    assert compiled(np.broadcast_to(np.ones(2), 2)) == 2
    with pytest.raises(ValueError, match="read-only"):
        compiled(np.broadcast_to(np.array([1, np.nan]), 2))


def test_a_first_write_to_a_read_only_array_is_refused():
    fill = pg.opaque(lambda x, c: x.fill(2.0) if c else None)
    compiled, x = pg.jit(lambda x, c: fill(x, c)), np.ones(2)
    compiled(x, 0)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(x, 1)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: a.ravel("K"),
        lambda a: a.T.ravel("K"),
        lambda a: a[::-1, 1:].T.ravel("K"),
        lambda a: pg.opaque(lambda a: a.tobytes().hex())(a),
    ],
)
@pytest.mark.parametrize("make", [np.copy, np.asfortranarray, lambda a: a.astype(">f8")])
def test_a_copy_has_the_order_of_axes_and_of_bytes_that_the_array_has(f, make):
    assert np.array_equal(pg.jit(f, fallback="allow")(make(MATRIX)), f(make(MATRIX)))


def reshapes_its_argument(x):
    x.shape = 2, 3
    return x.sum(axis=0)


def reshapes_a_view_of_its_argument(x):
    view = x[2:]
    view.shape = 2, 2
    return view.sum(axis=0), x.shape


def reshapes_on_one_path(x):
    y = x * 2
    if x[0] > 0:
        y.shape = 2, 3
    return y


def reinterprets(x):
    y = x * 2
    y.dtype = np.int64
    return y


def resizes(x):
    y = x * 2
    y.resize((2, 3))
    return y


def protects(x):
    y = x * 2
    np.ndarray.setflags(y, write=False)
    try:
        y[0] = 1
    except ValueError:
        return "refused"


def asks_for_the_base(x):
    y = x * 2
    return y[1:].base is y


def writes_by_address(x):
    y = x * 2
    ctypes.memset(y.ctypes.data, 0, 16)
    return y


def makes_a_toeplitz_matrix(x):
    return as_strided((x * 2)[2:], (3, 4), (-8, 8)).copy()


def takes_the_strides_of_a_view(x):
    y = x * 2
    return as_strided(y, (2, 2), y[::2].strides * 2)


def hashes_an_object(x):
    body = Body(x)
    return hash(body) == hash(body)


def compares_identities(x):
    y, items = x * 2, [x[0]]
    return id(y) == id(y), id(items) in {id(items)}, weakref.ref(y)() is y


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "f",
    [
        *(reshapes_its_argument, reshapes_a_view_of_its_argument, reshapes_on_one_path, reinterprets, resizes),
        *(protects, asks_for_the_base, writes_by_address, makes_a_toeplitz_matrix, takes_the_strides_of_a_view),
        *(hashes_an_object, compares_identities),
    ],
)
def test_what_concerns_the_array_object_is_not_left_to_a_copy(f):
    assert_same_behaviour(f, (X,), fallback="allow")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_shape_of_a_new_array_or_of_its_view_may_be_assigned():
    def f(x):
        y = x * 2
        view = y.view()
        view.shape = 2, 3
        y.shape = 3, 2
        view[1, 0] = 7
        return y, view.sum(axis=0)

    assert_same_behaviour(f, (X,))


def test_the_functions_for_is_compile():
    assert_same_behaviour(lambda x: (operator.is_(x, x), operator.is_not(x, x[1:])), (X,))


def field_of_records(y):
    return np.rec.array(y.view([("a", float)]), copy=False).a


@pytest.mark.parametrize("wrap", [memoryview, np.ma.masked_array, as_strided, field_of_records])
def test_a_write_through_another_object_for_the_same_memory_reaches_the_array(wrap):
    def f(x):
        y = x * 2
        wrap(y)[1] = 7.0
        return y

    assert_same_behaviour(f, (X,), fallback="allow")


def test_a_loop_may_write_the_views_that_a_python_iterator_gives():
    def f(x):
        y = x * 2
        for element in np.nditer(y, op_flags=["readwrite"]):
            element[...] = element + 1
        return y

    assert_right_after_one_refusal(f, X)


def test_none_is_none_also_where_python_holds_the_other_results():
    stored = [np.zeros(2), None, np.ones(2)]
    look_up = pg.opaque(stored.__getitem__)

    def f(n):
        count = 0
        for i in range(n):
            if (found := look_up(i)) is None:
                count += 1
            else:
                found[0] = look_up(0)[1]
        return count

    assert pg.jit(f, fallback="allow")(3) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda items: operator.iadd(items, [1.0]),
        lambda items: operator.setitem(items, 0, 1.0),
        lambda items: operator.delitem(items, 0),
        lambda items: operator.methodcaller("append", 1.0)(items),
        lambda items: list.__setitem__(items, 0, 1.0),
        lambda items: np.array([items, None], object)[0].append(1.0),
    ],
)
def test_a_library_function_that_changes_or_keeps_a_list_gets_the_list_itself(change):
    def f(x):
        items = [x[0], x[1]]
        change(items)
        return items

    assert_same_behaviour(f, (X,), fallback="allow")


def test_builtins_that_change_or_keep_an_object_get_the_object_itself():
    def f(x):
        body, table = Body(x[0]), {"a": x[0]}
        delattr(body, "position")
        proxy = types.MappingProxyType(table)
        table["a"] = x[1]
        return hasattr(body, "position"), proxy["a"]

    assert_same_behaviour(f, (X,), fallback="allow")
