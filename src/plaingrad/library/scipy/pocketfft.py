"""The compiled routines under `scipy.fft` and `scipy.fftpack`, as NumPy's transforms."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.fft._pocketfft import helper
from scipy.fft._pocketfft import pypocketfft as routines

from plaingrad.library.numpy import fft
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import Out
from plaingrad.library.support.results import deliver, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.complexes import complex_dtype
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.promotion import convert
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Int, Staged

# A transform of each type sums cos or sin of π (k + α) (j + β) / (n + γ) over j. These are α, β and γ.
_COSINES = {1: (0, 0, -1), 2: (0, 0.5, 0), 3: (0.5, 0, 0), 4: (0.5, 0.5, 0)}
_SINES = {1: (1, 1, 1), 2: (1, 0.5, 0), 3: (0.5, 1, 0), 4: (0.5, 0.5, 0)}


def _norm(inorm: int, is_forward: bool) -> str:
    """The routines divide by the length to the power `inorm` / 2, in either direction."""
    return ("backward", "ortho", "forward")[inorm if is_forward else 2 - inorm]


def _trigonometric(
    table: dict[int, Any], a: Staged, type: int, axes: Sequence[int], inorm: int, out: Out, _: Int, ortho: Any = None
) -> Staged:
    """Each sum is part of a Fourier transform of twice the length, between two turns of the phases."""
    only("type", operator.index(type) in table, True)
    (alpha, beta, gamma), is_orthogonal = table[operator.index(type)], inorm == 1 if ortho is None else bool(ortho)
    for axis in map(operator.index, axes):
        x = np.moveaxis(a, axis, -1)
        j, half = positions(x.shape[-1]), x.shape[-1] + gamma
        require(less(0, half), RuntimeError, "zero-length FFT requested")
        before = where((j + beta) % half == 0, 2**0.5 if is_orthogonal else 1.0, 2.0) * np.exp(
            -1j * np.pi * alpha * j / half
        )
        after = where((j + alpha) % half == 0, 0.5**0.5 if is_orthogonal else 1.0, 1.0) * (2.0 * half) ** (-inorm / 2)
        after = after * np.exp(-1j * np.pi * beta * (j + alpha) / half)
        sums = fft.fft(x * before, 2 * half)[..., j] * after
        a = np.moveaxis(convert(sums.real if table is _COSINES else -sums.imag, a.dtype), -1, axis)
    return deliver(fresh(a), out)


implements(routines.dct)(functools.partial(_trigonometric, _COSINES))
implements(routines.dst)(functools.partial(_trigonometric, _SINES))


@implements(routines.c2c)
def c2c(a: Staged, axes: Sequence[int], forward: bool, inorm: int, out: Out, _: Int) -> Staged:
    transform = fft.fftn if forward else fft.ifftn
    return deliver(transform(convert(a, complex_dtype(a.dtype)), None, axes, _norm(inorm, forward)), out)


@implements(routines.r2c)
def r2c(a: Staged, axes: Sequence[int], forward: bool, inorm: int, out: Out, _: Int) -> Staged:
    found = fft.rfftn(a, None, axes, _norm(inorm, True))
    return deliver(found if forward else found.conjugate(), out)


@implements(routines.c2r)
def c2r(a: Staged, axes: Sequence[int], lastsize: Int, forward: bool, inorm: int, out: Out, _: Int) -> Staged:
    lengths = [*(a.shape[axis] for axis in axes[:-1]), lastsize]
    return deliver(fft.irfftn(a.conjugate() if forward else a, lengths, axes, _norm(inorm, False)), out)


@implements(routines.r2r_fftpack)
def packed(a: Staged, axes: tuple[int], from_reals: bool, forward: bool, inorm: int, out: Out, _: Int) -> Staged:
    """The spectrum is its first real part, and then real and imaginary parts in turn."""
    only("the direction", from_reals, forward)
    x = np.moveaxis(a, *axes, -1)
    j, norm = positions(n := x.shape[-1]), _norm(inorm, forward)
    if forward:
        spectrum = fft.rfft(x, norm=norm)[..., (j + 1) // 2]
        found = where((j % 2 == 1) | (j == 0), spectrum.real, spectrum.imag)
    else:
        k = positions(n // 2 + 1)
        parts = x[..., np.maximum(2 * k - 1, 0)] + 1j * where(
            (k > 0) & (2 * k < n), x[..., np.minimum(2 * k, n - 1)], 0
        )
        found = fft.irfft(parts, n, norm=norm)
    return deliver(fresh(np.moveaxis(found, -1, *axes)), out)


# It only lets a routine write over a copy that nothing else can see.
implements(helper._datacopied)(lambda arr, original: False)
