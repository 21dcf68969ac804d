"""What the tables cannot show: every kind of key, sizes that are provably equal, and what is refused."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plaingrad.library  # noqa: F401
from plaingrad.backends import vm
from plaingrad.ir import ArrayType, Builder
from plaingrad.primitives.control import trace
from plaingrad.staging.errors import NegativeExponent, Unsupported
from plaingrad.staging.hooks import dispatch
from plaingrad.staging.staged import Scalar, wrap

INT, VECTOR = ArrayType((), int), ArrayType((None,), float)
BOUNDS = [None, -5, -2, -1, 0, 1, 3, 5]
VECTORS = [np.arange(float(size)) for size in (0, 1, 4)]


@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_constant_slices_of_a_runtime_size(step):
    keys = [slice(start, stop, step) for start, stop in itertools.product(BOUNDS, BOUNDS)]
    graph = trace(lambda x: [x[key] for key in keys], [VECTOR])
    for x in VECTORS:
        for key, got in zip(keys, vm.run(graph, x)):
            assert_array_equal(got, x[key], err_msg=str(key))


def test_runtime_slices():
    def slices(x, start, stop, step):
        ends = [x[1 : x.shape[0] - cut] for cut in range(4)]
        return [x[start:stop:step], x[start::step], x[:stop:step], x[start:stop], x[start:stop:-2], *ends]

    graph = trace(slices, [VECTOR, INT, INT, INT])
    for arguments in itertools.product(VECTORS, BOUNDS[1:], BOUNDS[1:], [2, -1]):
        for got, expected in zip(vm.run(graph, *arguments), slices(*arguments)):
            assert_array_equal(got, expected, err_msg=str(arguments))


def test_mixed_keys_read_and_write_as_numpys_do():
    cube = np.arange(27.0).reshape(3, 3, 3)
    entries = [1, slice(None, None, -2), None, ..., [2, 0], [[1], [0]], np.array([True, False, True])]

    def read_then_write(x):
        taken = x[key].copy()
        x[key] = -taken * 2
        return [taken, x]

    for key in itertools.product(entries, repeat=3):
        if sum(entry is ... for entry in key) < 2:
            graph = trace(read_then_write, [ArrayType(cube.shape, float)])
            for got, expected in zip(vm.run(graph, cube), read_then_write(cube.copy())):
                assert_array_equal(got, expected, err_msg=str(key), strict=True)


@pytest.mark.parametrize(
    "arrays",
    [
        lambda x, n: [x[1:], x[:-1], np.diff(x), dispatch(np.zeros, x.shape[0] - 1), x[: x.shape[0] - 1]],
        lambda x, n: [x[2:], x[1:-1], x[:-2], x[1:][1:], x[1 : x.shape[0] - 1]],
        lambda x, n: [x, x[::-1], np.roll(x, n), np.sort(x), x.reshape(-1), dispatch(np.arange, x.shape[0])],
        lambda x, n: [x[:n], (x * 2)[:n]],
        lambda x, n: [dispatch(np.ones, n), dispatch(np.arange, n), dispatch(np.zeros, n + 1)[1:]],
        lambda x, n: [x[x > 0], np.exp(x)[x > 0], dispatch(np.zeros, x[x > 0].shape)],
    ],
)
def test_equal_sizes_are_one_variable(arrays):
    with Builder() as builder:
        results = arrays(wrap(builder.param(VECTOR)), Scalar(builder.param(INT), weak=True))
    assert len({result.type.shape for result in results}) == 1


def test_a_power_of_ints_checks_that_it_is_a_small_int():
    def power(base, exponent):
        return [Scalar(base.atom, weak=True) ** Scalar(exponent.atom, weak=True)]

    as_int = trace(power, [INT, INT])
    assert vm.run(as_int, 3, 39) == [3**39]
    with pytest.raises(OverflowError):
        vm.run(as_int, 3, 40)
    with pytest.raises(NegativeExponent):
        vm.run(as_int, 4, -1)


@pytest.mark.parametrize(
    "refused",
    [
        lambda x: np.add(x, 1, where=x > 0),
        lambda x: np.add(x, 1, casting="no"),
        lambda x: x.view(np.int64),
        lambda x: np.quantile(x, 0.5, method="unknown"),
        lambda x: np.histogram(x, "auto"),
        lambda x: np.meshgrid(x, x, copy=False),
        lambda x: x.astype(np.float16),
        lambda x: operator.iadd(np.zeros(3), x),
    ],
)
def test_what_is_not_compiled_is_refused(refused):
    with pytest.raises(Unsupported):
        trace(lambda x: [refused(x)], [VECTOR])
