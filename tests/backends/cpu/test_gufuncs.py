"""FFTs and LAPACK in a loop are called through C pointers, and give what NumPy gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.native_graphs import after_passes

import plaingrad as pg
from plaingrad.backends.cpu import gufuncs
from plaingrad.primitives.native import Exports

RNG = np.random.default_rng(0)


def in_a_loop(function):
    def f(items):
        total = function(items[0]) * 0
        for k in range(len(items)):
            total += function(items[k] * (k + 1))
        return total

    return f


def is_direct(f, *args):
    return any(isinstance(node.primitive, gufuncs.Gufunc) for node in after_passes(f, *args).walk())


def samples(dtype, *shape):
    parts = RNG.normal(size=(2, 5, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


@pytest.mark.parametrize(
    ("transform", "dtype"),
    [
        (lambda x: np.fft.fft(x, axis=0) + np.fft.ifft(x), np.complex128),
        (lambda x: np.fft.irfft(np.fft.rfft(x) ** 2, x.shape[1]), np.float32),
    ],
)
def test_transforms_of_static_and_runtime_sizes(transform, dtype):
    f = in_a_loop(transform)
    assert is_direct(f, samples(dtype, 2, 3))
    compiled = pg.jit(f, fallback="error")
    for shape in (2, 3), (3, 40), (4, 7), (1, 1):
        x = samples(dtype, *shape)
        assert_allclose(compiled(x), f(x), atol=1e4 * np.finfo(dtype).eps * shape[1])


def rebuilt(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return (u * s[..., None, :] ** 2) @ vh + np.linalg.svdvals(a)[..., :1, None] + np.linalg.svd(a)[2][..., :1, :]


def spectral(a):
    return np.linalg.eigh(a, "U")[1] * np.linalg.eigvalsh(a)


@pytest.mark.parametrize(
    ("factorise", "dtype", "shapes"),
    [(rebuilt, float, [(2, 6, 4), (3, 4, 7)]), (spectral, complex, [(5, 5), (1, 1), (50, 50), (0, 0)])],
)
def test_factorisations_of_static_and_runtime_sizes(factorise, dtype, shapes):
    f = in_a_loop(factorise)
    assert is_direct(f, samples(dtype, *shapes[0])) or np.__version__ < "2.1"
    compiled = pg.jit(f, fallback="error")
    for shape in shapes:
        x = samples(dtype, *shape)
        assert_allclose(compiled(x), f(x), atol=1e-10)


def test_a_failure_of_lapack_is_raised():
    x = samples(float, 5, 5)
    x[3, 2, 2] = np.nan
    with pytest.raises(np.linalg.LinAlgError):
        pg.jit(in_a_loop(np.linalg.svdvals), fallback="error")(x)


def test_a_loop_that_numpy_lacks_has_no_symbols():
    assert not gufuncs.InnerLoop("numpy.linalg._umath_linalg", "svd", "e->e").slots()


def test_code_from_the_disk_cache_finds_a_loop_by_its_symbols():
    slots = gufuncs.InnerLoop("numpy.fft._pocketfft_umath", "ifft", "Dd->D").slots()
    assert slots and slots == {symbol: Exports(gufuncs.__name__)[symbol] for symbol in slots}
