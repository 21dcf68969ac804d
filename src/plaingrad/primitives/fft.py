"""Discrete Fourier transforms along one axis, with no normalisation. NumPy's FFT computes them on every backend."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom, atom_size
from plaingrad.primitives.complexes import complex_dtype, conjugate, part_dtype, real
from plaingrad.primitives.elementwise import Cast, bitwise_or, equal, multiply, where
from plaingrad.primitives.indexing import Write
from plaingrad.primitives.shapes import Iota, Linear, move_axis, replaced, reshape, size_atoms, zeros
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Index, Int, Staged, Tangents
from plaingrad.staging.traits import Cost


@dataclass(frozen=True)
class Fourier(Linear):
    """The axis is not empty."""

    cost_class = Cost.FOURIER
    axis: int

    def vmap(self, args: Sequence[Staged], axes: Sequence[int], size: Int) -> tuple[Staged, int]:
        return dataclasses.replace(self, axis=self.axis + 1)(move_axis(args[0], axes[0], 0), *args[1:]), 0


@register
@dataclass(frozen=True)
class Fft(Fourier):
    """From complex to complex. The exponent's sign is negative, unless it is `inverse`."""

    name = "fft"
    inverse: bool = False

    def infer(self, x: Atom) -> ArrayType:
        return x.type

    @property
    def gufuncs(self) -> tuple[str, ...]:
        return ("ifft" if self.inverse else "fft",)

    def compute(self, x: Any) -> Any:
        return np.fft.ifft(x, axis=self.axis, norm="forward") if self.inverse else np.fft.fft(x, axis=self.axis)

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [self(cotangent)]


@register
class Rfft(Fourier):
    """From n real numbers to the first `size` terms of their transform, where `size` is n // 2 + 1."""

    name, gufuncs = "rfft", ("rfft_n_even", "rfft_n_odd")
    inputs = ("x", "size")

    def infer(self, x: Atom, size: Atom) -> ArrayType:
        return ArrayType(replaced(x.type.shape, self.axis, atom_size(size)), complex_dtype(x.type.dtype))

    def compute(self, x: Any, size: int) -> Any:
        return np.fft.rfft(x, axis=self.axis)

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [real(Fft(self.axis)(zero_padded(cotangent, operands[0].shape))), None]


@register
class Irfft(Fourier):
    """From the first `size` // 2 + 1 terms of a transform back to `size` real numbers."""

    name, gufuncs = "irfft", ("irfft",)
    inputs = ("x", "size")

    def infer(self, x: Atom, size: Atom) -> ArrayType:
        return ArrayType(replaced(x.type.shape, self.axis, atom_size(size)), part_dtype(x.type.dtype))

    def compute(self, x: Any, size: int) -> Any:
        return np.fft.irfft(x, size, self.axis, norm="forward")

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        spectrum, size = operands
        terms = spectrum.shape[self.axis]
        k = reshape(Iota()(terms), replaced([1] * cotangent.ndim, self.axis, terms))
        # Each term also stands for its mirror image, unless it is its own.
        copies = Cast(cotangent.dtype)(where(bitwise_or(equal(k, 0), equal(multiply(k, 2), size)), 1, 2))
        return [multiply(copies, conjugate(Rfft(self.axis)(cotangent, terms))), None]


def zero_padded(x: Staged, shape: Sequence[Index]) -> Staged:
    """An array of `shape` that starts with `x`."""
    return Write((1,) * x.ndim)(zeros(shape, x.dtype), x, *size_atoms([*[0] * x.ndim, *x.shape]))
