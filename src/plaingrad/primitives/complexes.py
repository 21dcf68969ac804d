"""Primitives that take complex numbers apart and put them together. Each is linear over the reals.

As in JAX, a transpose does not conjugate: it keeps the real part of the sum of `cotangent * tangent`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.primitives.elementwise import Cast, Elementwise, Ufunc, instance, linear_jvp, negative
from plaingrad.primitives.promotion import result_dtype
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Input, Staged, Tangent, Tangents


def part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of the real part."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def complex_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.result_type(dtype, 1j)


def real(z: Staged) -> Staged:
    return Cast(part_dtype(z.dtype))(z)


def real_part(x: Staged) -> Staged:
    return real(x) if x.dtype.kind == "c" else x


def conjugated(x: Staged) -> Staged:
    return conjugate(x) if x.dtype.kind == "c" else x


@register
class Imag(Elementwise):
    name = "imag"
    inputs = ("z",)

    def operand_dtypes(self, operands: Sequence[Input]) -> Sequence[np.dtype[Any]]:
        return [complex_dtype(result_dtype(*operands))]

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        if dtypes[0].kind != "c":
            raise TypeError(f"imag has no loop for {dtypes}")
        return part_dtype(dtypes[0])

    def compute(self, z: Any) -> Any:
        return np.imag(z)

    jvp = linear_jvp

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [make_complex(0, negative(cotangent))]


@register
class MakeComplex(Elementwise):
    """Unlike `re + 1j * im`, it keeps infinite parts and signed zeros."""

    name = "make_complex"
    inputs = ("re", "im")
    outputs = ("z",)

    def operand_dtypes(self, operands: Sequence[Input]) -> Sequence[np.dtype[Any]]:
        return [result_dtype(*operands, 1.0)] * 2

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        if dtypes[0].kind != "f" or dtypes[0] != dtypes[1]:
            raise TypeError(f"make_complex has no loop for {dtypes}")
        return complex_dtype(dtypes[0])

    def compute(self, re: Any, im: Any) -> Any:
        z = np.empty(np.broadcast_shapes(np.shape(re), np.shape(im)), np.result_type(re, im, 1j))
        z.real, z.imag = re, im
        return z

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        return self(*(0 if tangent is None else tangent for tangent in tangents))

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [real(cotangent), negative(imag(cotangent))]


class Conjugate(Ufunc):
    """For complex operands only."""

    ufunc = np.conjugate

    jvp = linear_jvp

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [self(cotangent)]


imag: Elementwise = Imag()
make_complex: Elementwise = MakeComplex()
conjugate = instance(Conjugate)
