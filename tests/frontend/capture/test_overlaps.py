"""Arguments as users hold them give NumPy's result, read or written, under jit and under grad."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal
from support.behaviour import assert_alike, assert_same_behaviour

import plaingrad as pg
from plaingrad.frontend.capture import overlaps


def matrix():
    return np.arange(1.0, 13.0).reshape(3, 4) / 7


def unaligned(folder):
    array = np.zeros(8 * 12 + 1, np.uint8)[1:].view(float).reshape(3, 4)
    array[...] = matrix()
    return array


def mapped(folder, order="C"):
    array = np.memmap(folder / f"{len(list(folder.iterdir()))}.bin", float, "w+", shape=(3, 4), order=order)
    array[...] = matrix()
    return array


def read_only(folder):
    array = matrix()
    array.flags.writeable = False
    return array


WRITEABLE = {
    "plain": lambda _: matrix(),
    "fortran": lambda _: np.asfortranarray(matrix()),
    "backwards": lambda _: matrix()[::-1, ::-1],
    "gaps": lambda _: np.repeat(matrix(), 2, axis=1)[:, ::2],
    "unaligned": unaligned,
    "swapped": lambda _: matrix().astype(np.dtype(float).newbyteorder()),
    "field": lambda _: np.rec.fromarrays([matrix(), np.zeros((3, 4), "i1")]).view(np.ndarray)["f0"],
    "mapped": mapped,
    "mapped by columns": lambda folder: mapped(folder, "F"),
    "empty": lambda _: np.zeros((0, 4)),
}
READ_ONLY = {"read-only": read_only, "zero strides": lambda _: np.broadcast_to(matrix()[0], (3, 4))}
LAYOUTS = WRITEABLE | READ_ONLY


def energy(x):
    return np.sum(x**2 * np.arange(4.0)) + np.sum(x.reshape(-1)[:5]) + np.sum(x.T[1])


def shift(x):
    x[1:] += x[:-1]
    x[:, 0] = -1.0
    return x[:, 1]


# Each meets every layout in turn, so that a form compiled for one has its chance to misread the next.
ENERGY, DERIVATIVE, SHIFT = (pg.jit(f, fallback="error") for f in (energy, pg.grad(energy), shift))
DERIVATIVE_IN_WEIGHT = pg.grad(lambda w, x: energy(w * x))


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_is_read(name, tmp_path):
    x = LAYOUTS[name](tmp_path)
    plain, linear = np.array(x, float, order="C"), np.zeros(x.shape)
    linear.flat[:5] += 1
    linear[:, 1] += 1
    assert_allclose(ENERGY(x), energy(plain), rtol=1e-13)
    assert_allclose(DERIVATIVE(x), 2 * plain * np.arange(4.0) + linear, rtol=1e-13, strict=True)
    assert_allclose(DERIVATIVE_IN_WEIGHT(1.0, x), np.sum(DERIVATIVE(plain) * plain), rtol=1e-13)
    assert_array_equal(x, plain)


@pytest.mark.parametrize("name", WRITEABLE)
def test_any_layout_is_written(name, tmp_path):
    ours, theirs = WRITEABLE[name](tmp_path), WRITEABLE[name](tmp_path)
    column = SHIFT(ours)
    assert_array_equal(column, shift(theirs))
    assert_array_equal(ours, theirs)
    assert np.shares_memory(column, ours) or not ours.size


@pytest.mark.parametrize("name", READ_ONLY)
def test_a_read_only_argument_is_never_written(name, tmp_path):
    SHIFT(matrix())
    with pytest.raises(ValueError, match="read-only"):
        SHIFT(READ_ONLY[name](tmp_path))


@pytest.mark.parametrize("name", WRITEABLE)
def test_a_write_through_reshape_lands_where_it_does_in_numpy(name, tmp_path):
    def clear(x):
        x.reshape(-1)[:2] = 0.0

    ours, theirs = WRITEABLE[name](tmp_path), WRITEABLE[name](tmp_path)
    pg.jit(clear, fallback="allow", backend="vm")(ours), clear(theirs)
    assert_array_equal(ours, theirs)


def test_an_array_that_overlaps_itself_is_written_as_in_numpy():
    def bump(x):
        for i in range(len(x)):
            x[i] += 1.0

    compiled = pg.jit(bump, fallback="allow")
    compiled(np.zeros(6)[::2])
    compiled(as_strided(cell := np.zeros(1), (3,), (0,)))
    assert cell[0] == 3.0


def test_numbers_in_any_form_give_numpys_types():
    def affine(x):
        return x * 3 + 1

    compiled = pg.jit(affine, fallback="error")
    scalars = [np.float32(2), np.float64(2), np.int8(2), np.longlong(2), np.uint64(2), np.bool_(1), np.complex64(2j)]
    for x in [2.0, 2, True, 2j, *scalars, np.array(2.0), np.array(2, "i4"), np.array(2.0, ">f8")] * 2:
        assert_alike(compiled(x), affine(x))
        assert isinstance(compiled(x), np.generic) == isinstance(affine(x), np.generic)


@pytest.mark.parametrize("x", [2.0, np.float32(2), np.array(2.0), np.array(2.0, ">f4")])
def test_a_number_in_any_form_has_a_derivative(x):
    derivative = pg.grad(lambda x: x**3)(x)
    assert derivative == 12.0 and derivative.dtype == np.result_type(x) and derivative.shape == ()


def test_a_0d_array_is_written():
    def bump(x):
        x += 1.0
        x[...] *= 2.0

    pg.jit(bump, fallback="error")(x := np.array(1.0))
    assert x == 4.0


@pytest.mark.parametrize(
    "x", [[1.0, 2.0], [1.0, 2], (1.0, 2.0), [[1.0, 2.0]] * 2, [0.5] * 1000, (0.5,) * 1000, [[0.5] * 30] * 600]
)
def test_lists_serve_as_arrays(x):
    assert pg.jit(lambda x: np.sum(np.square(x)), fallback="allow")(x) == np.sum(np.square(x))
    assert pg.grad(lambda w, x: np.sum(w * np.asarray(x)))(1.0, x) == np.sum(x)


@pytest.mark.parametrize("length", [2, 100])
def test_the_gradient_in_a_list_is_a_list(length):
    assert pg.grad(lambda x: np.sum(np.square(x)))([1.5] * length) == [3.0] * length


def test_an_array_may_have_more_elements_than_32_bits_can_count():
    x = np.zeros(2**31 + 5, np.int8)  # Pages that are never written take no memory.

    def poke(x, i):
        x[i] += 3
        x[-2:] += 1
        return x[i], x.size, np.sum(x[i - 1000 :])

    assert pg.jit(poke, fallback="error")(x, 2**31 + 1) == (3, 2**31 + 5, 5)
    assert pg.jit(lambda x: np.argmax(x) + np.sum(x), fallback="error")(x) == 2**31 + 1 + 5


class Tagged(np.ndarray):
    def __mul__(self, other):
        return np.asarray(self) * 0


with pytest.warns(PendingDeprecationWarning):
    FOREIGN = {
        "float16": matrix()[:, :3].astype(np.float16),
        "longdouble": matrix()[:, :3].astype(np.longdouble),
        "object": matrix()[:, :3].astype(object),
    }
    SUBCLASSES = {
        "MaskedArray": np.ma.masked_greater(matrix()[:, :3], 1.0),
        "matrix": np.matrix(matrix()[:, :3]),
        "Tagged": matrix()[:, :3].view(Tagged),
    }


def squares(x):
    return (x * x).sum()


SQUARES = pg.jit(squares, fallback="allow")


@pytest.mark.parametrize("name", FOREIGN)
def test_what_does_not_compile_runs_in_python_or_is_refused_by_name(name):
    x, name = FOREIGN[name], np.dtype(np.longdouble).name if name == "longdouble" else name
    SQUARES(matrix()[:, :3].copy()), SQUARES(matrix()[:, :3])
    assert_array_equal(SQUARES(x), squares(x), strict=True)
    with pytest.raises(pg.FallbackError, match=name):
        pg.jit(squares, fallback="error")(x)
    with pytest.raises(TypeError, match=name):
        pg.grad(squares)(x)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", SUBCLASSES)
def test_a_subclass_keeps_its_own_arithmetic(name):
    assert_allclose(pg.jit(squares, fallback="error", backend="vm")(SUBCLASSES[name]), squares(SUBCLASSES[name]))


def test_an_array_that_compiles_is_not_left_to_python_after_one_that_does_not():
    compiled = pg.jit(squares, fallback="allow", backend="vm")
    compiled(FOREIGN["float16"]), compiled(matrix())
    assert (
        compiled.dispatcher.recompilations[-1] == "argument x.dtype was dtype('float16'), and is now dtype('float64')"
    )


def smear(source, target):
    for i in range(len(target)):
        target[i] += source[i]
    return source.sum()


OVERLAPS = {
    "same": lambda x: (x, x),
    "equal views": lambda x: (x[:], x[:]),
    "ahead": lambda x: (x[1:], x[:-1]),
    "behind": lambda x: (x[:-1], x[1:]),
    "mirrored": lambda x: (x[::-1], x),
    "interleaved": lambda x: (x[::2], x[1::2]),
    "strided": lambda x: (x[:4], x[::2]),
    "apart": lambda x: (x[:4], x[4:]),
    "transposed": lambda x: (x[:4].reshape(2, 2).T, x[:4].reshape(2, 2)),
    "columns": lambda x: (x.reshape(2, 4)[:, :2], x.reshape(2, 4)[:, 1:3]),
    "read-only source": lambda x: (np.broadcast_to(x[:-1], 7), x[1:]),
    "other dtype": lambda x: (x.view(np.int64)[:-1], x[1:]),
}
SMEAR = pg.jit(smear, fallback="allow")


@pytest.mark.parametrize("name", OVERLAPS)
def test_overlapping_arguments_see_each_others_writes(name):
    for _ in range(2):
        ours, theirs = np.arange(1.0, 9.0), np.arange(1.0, 9.0)
        assert_alike(SMEAR(*OVERLAPS[name](ours)), smear(*OVERLAPS[name](theirs)))
        assert_array_equal(ours, theirs)


def test_an_argument_may_overlap_a_captured_array():
    state = np.arange(1.0, 6.0)

    def f(target):
        return smear(state, target)

    compiled = pg.jit(f, fallback="error")
    assert compiled(np.zeros(4)) == 15.0
    assert compiled(state[1:]) == 35.0 and list(state) == [1, 3, 6, 10, 15]


def test_the_same_array_twice_has_two_gradients():
    x = np.arange(3.0)
    assert_array_equal(pg.grad(lambda a, b: np.sum(a * a * b), (0, 1))(x, x), [2 * x * x, x * x])


def write_then_call_python(source, target):
    target[:] = 5.0 + np.arange(len(target))
    return pg.opaque(np.sum)(source)


def write_then_raise(source, target):
    if target[0] > 0:
        target[:] = 5.0
        raise ValueError(source.sum())


def smear_in_python(source, target):
    return pg.opaque(smear)(source, target)


@pytest.mark.parametrize("name", OVERLAPS)
@pytest.mark.parametrize("function", [write_then_call_python, smear_in_python])
@pytest.mark.parametrize("after", [[], ["apart"]])
def test_python_sees_writes_to_overlapping_arguments(function, name, after):
    compiled = pg.jit(function, fallback="allow")
    for each in [*after, name]:
        ours, theirs = np.arange(1.0, 9.0), np.arange(1.0, 9.0)
        assert_alike(compiled(*OVERLAPS[each](ours)), function(*OVERLAPS[each](theirs)))
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", [name for name in OVERLAPS if name != "other dtype"])
def test_views_that_compiled_code_makes_overlap_in_python_too(name):
    def f(x):
        return smear_in_python(*OVERLAPS[name](x))

    assert_same_behaviour(f, (np.arange(1.0, 9.0),), (np.arange(8.0) ** 2,), fallback="allow")


def test_it_is_noticed_that_python_keeps_a_part_of_one_of_two_overlapping_views():
    def f(x):
        part = pg.opaque(lambda a, b: [a[1:]])(x[1:], x[:-1])
        x[3] = -1.0
        return part[0].sum()

    assert_same_behaviour(f, (np.arange(6.0),), fallback="allow")


def test_a_path_that_raises_sees_its_writes_to_overlapping_arguments():
    compiled, x = pg.jit(write_then_raise), np.ones(4)
    compiled(np.ones(4), np.zeros(4))
    with pytest.raises(ValueError, match=r"^20\.0$"):
        compiled(x[::-1], x)


def test_a_path_that_has_not_run_yet_sees_its_writes_to_one_list_under_two_names():
    def f(first, second, n):
        if n:
            first[0] = 5.0
            return pg.opaque(np.sqrt)(second[0])
        return 0.0

    compiled, both = pg.jit(f), [1.0]
    assert compiled([1.0], [1.0], 0) == 0
    assert compiled(both, both, 1) == np.sqrt(5.0)


@pytest.mark.parametrize(
    "convert", [np.asarray, lambda x: np.asarray(x, float), lambda x: x[1:].astype(float, copy=False), np.float64]
)
def test_a_byte_swapped_argument_is_copied_where_numpy_copies_it(convert):
    def f(x):
        y = convert(x)
        y *= 2
        return y.sum()

    compiled = pg.jit(f, fallback="allow")
    for dtype in "<f8", ">f8":
        ours, theirs = np.arange(3, dtype=dtype), np.arange(3, dtype=dtype)
        assert compiled(ours) == f(theirs)
        assert_array_equal(ours, theirs)


@pytest.mark.filterwarnings("error")
def test_arrays_from_broadcast_arrays_are_read_without_a_warning():
    def product(a, b):
        return np.sum(a * b)

    def add_to(out, a, b):
        out += a * b

    a, b = np.broadcast_arrays(np.arange(3.0), np.arange(1.0, 3.0)[:, None])
    compiled, adding, out = pg.jit(product), pg.jit(add_to), np.zeros((2, 3))
    for _ in range(2):
        assert compiled(a, b) == product(a, b)
        assert_array_equal(pg.grad(product)(a, b), b)
        assert_array_equal(pg.vmap(product)(a, b), [3.0, 6.0])
        adding(out, a, b)
    assert_array_equal(out, 2 * a * b)


def test_the_memory_between_two_groups_of_views_is_left_alone():
    first, second = np.zeros(8), np.zeros(8)
    assert overlaps.Geometry.of(first, first[2:]) is not None
    assert overlaps.Geometry.of(first[:3], first[1:3], second[1:], second[2:]) is None
