"""The builtin `complex` and the `cmath` module, which raise where NumPy gives NaN or infinity."""

from __future__ import annotations

import cmath
import functools
from typing import Any

import numpy as np

from plaingrad.ir import FLOAT
from plaingrad.library.numpy.core.complex_parts import angle, iscomplexobj
from plaingrad.library.python.numbers import overflowed, refuse
from plaingrad.library.support.operands import strong
from plaingrad.library.support.results import fresh, weak
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.elementwise import scale
from plaingrad.primitives.promotion import convert
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Numeric, Real, Staged

COMPLEX = np.dtype(complex)


def _scalar(x: ArrayLike) -> Staged:
    """A number as a float64 or a complex128."""
    x = strong(x)
    if x.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return fresh(convert(x, COMPLEX if x.dtype.kind == "c" else FLOAT))


def _as_complex(x: ArrayLike) -> Staged:
    return convert(_scalar(x), COMPLEX)


def _as_float(x: ArrayLike) -> Staged:
    if iscomplexobj(x):
        raise TypeError("must be real number, not complex")
    return _scalar(x)


@implements(complex)
def complex_(real: Any = 0, imag: Any = None) -> Numeric:
    if isinstance(real, str):
        return complex(real) if imag is None else complex(real, imag)  # type: ignore[call-overload]
    if imag is None:
        return weak(_as_complex(real))
    a, b = _scalar(real), _scalar(imag)
    re = a.real - b.imag if iscomplexobj(b) else a.real
    im = b.real + a.imag if iscomplexobj(a) else b.real
    return weak(make_complex(re, im))


def _checked(result: Staged, z: Staged, on_infinity: type[Exception]) -> Staged:
    """The result, unless `cmath` would raise for it."""
    refuse(np.isnan(result) & ~np.isnan(z), ValueError, "math domain error")
    refuse(overflowed(result, z), on_infinity, "math domain error" if on_infinity is ValueError else "math range error")
    return weak(result)


def _function(ufunc: np.ufunc, on_infinity: type[Exception], x: ArrayLike, /) -> Staged:
    z = _as_complex(x)
    return _checked(ufunc(z), z, on_infinity)


# A finite argument has an infinite result either by overflow or at a pole.
_OVERFLOWING = {
    cmath.exp: np.exp, cmath.sin: np.sin, cmath.cos: np.cos, cmath.tan: np.tan, cmath.sinh: np.sinh,
    cmath.cosh: np.cosh, cmath.tanh: np.tanh, cmath.sqrt: np.sqrt, cmath.asin: np.arcsin, cmath.acos: np.arccos,
    cmath.asinh: np.arcsinh, cmath.acosh: np.arccosh,
}  # fmt: skip
_WITH_POLES = {cmath.log10: np.log10, cmath.atan: np.arctan, cmath.atanh: np.arctanh}
_TESTS = {cmath.isnan: np.isnan, cmath.isinf: np.isinf, cmath.isfinite: np.isfinite}


def _test(ufunc: Any, x: ArrayLike, /) -> Staged:
    return weak(ufunc(_as_complex(x)))


for _original, _ufunc in _OVERFLOWING.items():
    implements(_original)(functools.partial(_function, _ufunc, OverflowError))
for _original, _ufunc in _WITH_POLES.items():
    implements(_original)(functools.partial(_function, _ufunc, ValueError))
for _predicate, _tester in _TESTS.items():
    implements(_predicate)(functools.partial(_test, _tester))


@implements(cmath.log)
def log(z: ArrayLike, base: ArrayLike | None = None, /) -> Staged:
    natural = _function(np.log, ValueError, z)
    if base is None:
        return natural
    unit = strong(_function(np.log, ValueError, base))
    refuse(unit == 0, ValueError, "math domain error")
    return weak(natural / unit)


@implements(cmath.phase)
def phase(z: ArrayLike, /) -> Staged:
    return weak(angle(_as_complex(z)))


@implements(cmath.polar)
def polar(z: ArrayLike, /) -> tuple[Staged, Staged]:
    z = _as_complex(z)
    refuse(overflowed(np.abs(z), z), OverflowError, "math range error")
    return weak(np.abs(z)), phase(z)


@implements(cmath.rect)
def rect(r: ArrayLike, phi: ArrayLike, /) -> Staged:
    r, phi = _as_float(r), _as_float(phi)
    refuse(np.isinf(phi) & (r != 0) & (r == r), ValueError, "math domain error")
    return weak(make_complex(scale(r, np.cos(phi)), scale(r, np.sin(phi))))


@implements(cmath.isclose)
def isclose(a: ArrayLike, b: ArrayLike, *, rel_tol: Real = 1e-9, abs_tol: Real = 0.0) -> Staged:
    a, b, relative, absolute = _as_complex(a), _as_complex(b), _as_float(rel_tol), _as_float(abs_tol)
    refuse((relative < 0) | (absolute < 0), ValueError, "tolerances must be non-negative")
    gap = np.abs(a - b)
    is_near = (gap <= relative * np.maximum(np.abs(a), np.abs(b))) | (gap <= absolute)
    return weak((a == b) | (is_near & ~np.isinf(a) & ~np.isinf(b)))
