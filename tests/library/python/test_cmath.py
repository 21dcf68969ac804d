"""The parts of complex numbers, `complex` and `cmath`, and the derivatives of functions of complex numbers."""

import cmath

import numpy as np
import pytest
from support.complex_oracle import assert_compiles, assert_differentiates, assert_same, sample

import plaingrad as pg

NUMBERS = [1 - 2j, -1.5, 3, True, np.complex64(1j), np.float32(2), np.array(1 + 1j), sample(2, 3), np.arange(-1, 2)]
HOLOMORPHIC = [
    np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.sin, np.cos, np.tan, np.sinh, np.cosh,
    np.tanh, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh, np.reciprocal,
]  # fmt: skip
CMATH = [
    cmath.exp, cmath.log, cmath.log10, cmath.sqrt, cmath.sin, cmath.cos, cmath.tan, cmath.sinh, cmath.cosh, cmath.tanh,
    cmath.asin, cmath.acos, cmath.atan, cmath.asinh, cmath.acosh, cmath.atanh, cmath.phase, cmath.polar, cmath.isnan,
    cmath.isinf, cmath.isfinite,
]  # fmt: skip


@pytest.mark.parametrize("x", NUMBERS, ids=lambda x: f"{type(x).__name__}-{np.result_type(x)}")
def test_parts(x):
    def parts(z):
        tests = np.iscomplex(z), np.isreal(z), np.iscomplexobj(z), np.isrealobj(z)
        return z.real, z.imag, z.conjugate(), np.real(z), np.imag(z), np.conj(z), np.angle(z * 1, deg=True), *tests

    assert_compiles(parts, x)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_the_parts_of_an_array_are_views():
    def through_views(z):
        re = z.real
        z.imag[1:] = 7
        z[0] = 5
        z.real *= 2
        return re + 0

    compiled, plain = sample(3), sample(3)
    assert_same((pg.jit(through_views)(compiled), compiled), (through_views(plain), plain))


def test_the_imaginary_part_of_a_real_array_is_read_only():
    def write(x):
        x.imag[0] = 1

    with pytest.raises(ValueError, match="read-only"):
        pg.jit(write)(np.ones(2))


def test_complex_joins_numbers_of_any_kind():
    def join(x, n, z):
        return complex(x, n), complex(n), complex(z), complex(z, x), complex(x, z), complex(x, np.inf).real

    assert_compiles(join, np.float32(1.5), 2, 3 - 4j)


def test_cmath():
    def everything(z):
        pairs = cmath.log(z, 3), cmath.rect(abs(z), 2), cmath.isclose(z, z + 1e-12), cmath.isclose(z, 0, abs_tol=0.1)
        return [function(z) for function in CMATH], pairs

    assert_compiles(everything, 0.5 - 2j)
    assert_compiles(everything, -3.0)


@pytest.mark.parametrize(
    ("function", "z"), [(cmath.log, 0j), (cmath.atanh, 1 + 0j), (cmath.exp, 1e3 + 0j), (cmath.sin, complex(np.inf))]
)
def test_cmath_raises_as_python_does(function, z):
    with pytest.raises((ValueError, OverflowError)) as plain:
        function(z)
    with pytest.raises(plain.type):
        pg.jit(lambda z: function(z), fallback="error")(z)


def test_holomorphic_functions():
    def everything(z):
        return np.stack([z**z, z**2.5, 2 / z, *[function(z) for function in HOLOMORPHIC]])

    assert_compiles(everything, sample(9))
    assert_differentiates(everything, sample(9), backend="vm")


@pytest.mark.parametrize("function", [np.sqrt, np.log, np.arcsin, np.arccos, np.arccosh, np.arctanh])
def test_a_derivative_on_a_branch_cut_is_that_of_its_side(function):
    z, step = np.array([complex(x, y) for x in (-2, 2) for y in (0.0, -0.0)]), 1e-6
    ahead, behind = (function(np.array([complex(w.real + h, w.imag) for w in z])) for h in (step, -step))
    np.testing.assert_allclose(pg.jvp(function, (z,), (np.ones_like(z),))[1], (ahead - behind) / (2 * step), 1e-6)


def not_holomorphic(z):
    return np.abs(z) * z.conj() + np.sign(z) * z.imag + np.angle(z) * complex(z[0].imag, z[1].real)


def test_functions_that_are_not_holomorphic():
    assert_differentiates(not_holomorphic, sample(4))
    assert_differentiates(lambda x: np.abs(not_holomorphic(np.exp(1j * x) + x)), sample(4, dtype=float))


def test_second_derivatives():
    assert_differentiates(pg.grad(lambda z: np.sum(np.abs(not_holomorphic(z)))), sample(4))


def test_taylor_series_match_nested_derivatives():
    def f(t):
        return np.abs(not_holomorphic(np.exp(1j * t * np.arange(1, 3)) + t)).sum()

    _, series = pg.jet(f, (0.7,), ((1.0, 0.0, 0.0),))
    np.testing.assert_allclose(series[-1], pg.grad(pg.grad(pg.grad(f)))(0.7), 1e-9)


def test_batches():
    batch = sample(3, 4)
    assert_same(pg.vmap(not_holomorphic)(batch), np.stack([not_holomorphic(z) for z in batch]))


def test_gradients_follow_the_convention_of_jax():
    assert pg.grad(lambda z: np.abs(z) ** 2)(1 + 2j) == pytest.approx(2 - 4j)
    assert pg.grad(lambda z: np.abs(z))(0j) == 0
