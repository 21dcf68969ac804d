"""`numpy.fft` under every transform."""

import numpy as np
import pytest
from numpy import fft
from support.complex_oracle import assert_compiles, assert_differentiates, assert_same, sample

import plaingrad as pg

ALONG_ONE_AXIS = [fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft]
ALONG_SEVERAL = [fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn, fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2]
OF_REALS = [fft.rfft, fft.ihfft, fft.rfftn, fft.rfft2]


def input_of(transform, *shape):
    return sample(*shape, dtype=float if transform in OF_REALS else complex)


def with_options(transform):
    def variants(x):
        return transform(x), transform(x, 7, 0, "ortho"), transform(x, n=4, norm="forward"), transform(x, 1)

    return variants


@pytest.mark.parametrize("transform", ALONG_ONE_AXIS)
def test_one_axis(transform):
    assert_compiles(with_options(transform), input_of(transform, 3, 5))


@pytest.mark.parametrize("dtype", ["f4", "i2", "?"])
def test_dtypes(dtype):
    assert_compiles(lambda x: (fft.ifft(x), fft.rfft(x, norm="ortho"), fft.irfft(x)), np.arange(6).astype(dtype))


@pytest.mark.parametrize("transform", ALONG_SEVERAL)
def test_several_axes(transform):
    def variants(x):
        return transform(x), transform(x, (5, 3), (2, 0), "ortho"), transform(x, s=(-1, 6), axes=(0, 1))

    assert_compiles(variants, input_of(transform, 2, 3, 4))


@pytest.mark.parametrize("transform", ALONG_ONE_AXIS)
def test_derivatives(transform):
    variants = with_options(transform)
    assert_differentiates(lambda x: np.concatenate([y.ravel() for y in variants(x)]), input_of(transform, 3, 5))


def filtered_energy(x):
    spectrum = fft.rfft(x) * np.exp(-fft.rfftfreq(len(x)))
    return np.sum(fft.irfft(spectrum * spectrum, len(x)) ** 2) + np.sum(np.abs(fft.fft(x)) ** 3)


def test_second_derivatives():
    assert_differentiates(pg.grad(filtered_energy), sample(6, dtype=float))


def test_taylor_series():
    x, v = sample(2, 5, dtype=float)
    _, series = pg.jet(filtered_energy, (x,), ((v, 0 * v),))
    np.testing.assert_allclose(series[1], v @ pg.hvp(filtered_energy)(x, v))


def test_batches():
    batch = sample(5, 3, dtype=float)
    assert_same(pg.vmap(filtered_energy, 1)(batch), np.array([filtered_energy(x) for x in batch.T]))


def test_sizes_known_only_at_run_time():
    def f(x):
        kept = x[x > -0.5]
        return fft.irfft(fft.rfft(kept, 2 * len(kept) + 1) ** 2, len(kept)) * fft.fftshift(fft.fftfreq(len(kept), 0.5))

    assert_compiles(f, sample(9, dtype=float))
    assert_differentiates(f, sample(9, dtype=float))


def test_shifts_and_frequencies():
    def f(x, d):
        return fft.fftshift(x), fft.ifftshift(x, 1), fft.fftfreq(len(x), d), fft.fftfreq(5), fft.rfftfreq(len(x), d)

    assert_compiles(f, sample(4, 5), 0.1)


def test_the_result_can_go_to_an_array():
    assert_compiles(lambda x, out: fft.fft(x, out=out) is out, sample(4), np.zeros(4, complex))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: fft.fft(x, 0),
        lambda x: fft.fft(x[abs(x) < 0]),
        lambda x: fft.irfft(x[:1]),
        lambda x: fft.fft(x, norm="none"),
        lambda x: fft.fft(x, axis=1),
        lambda x: fft.rfft(x),
        lambda x: fft.fftn(x, (2, 2), (0,)),
    ],
)
def test_bad_input_raises_as_in_numpy(misuse):
    with pytest.raises((ValueError, TypeError, IndexError)) as plain:
        misuse(sample(4))
    with pytest.raises(plain.type):
        pg.jit(misuse, fallback="error")(sample(4))
