"""`np.polyval`, `polyfit`, `roots` and the rest, on vectors of coefficients with the highest power first."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.operations.interop import has_items
from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.numpy.lib.rearranging import trim_zeros
from plaingrad.library.numpy.linalg.fitting import lstsq
from plaingrad.library.numpy.linalg.systems import inv
from plaingrad.library.support import sizes, versions
from plaingrad.library.support.arguments import only, read_size
from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import NDArray, inexact, promoted, strong, with_elements
from plaingrad.library.support.results import agreed_size, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.indexing import read_item
from plaingrad.primitives.promotion import broadcast_shape, convert
from plaingrad.primitives.shapes import zeros
from plaingrad.primitives.surrogates import special_case
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Real, Staged

_LONGEST_UNROLLED = 24


@implements(np.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> Staged:
    if not strong(p).ndim:
        raise TypeError("iteration over a 0-d array")
    nothing = np.zeros_like(strong(x))
    p, x = promoted(p, x)
    if (p.type.shape[0] == 0 or p.ndim > 1 or x.dtype != nothing.dtype) and not has_items(p.shape[0]):
        return nothing
    value = zeros(broadcast_shape(x.type.shape, p.type.shape[1:]), x.dtype)
    if isinstance(p.shape[0], int) and p.shape[0] <= _LONGEST_UNROLLED:
        return functools.reduce(lambda value, coefficient: value * x + coefficient, p, value)
    return for_loop(p.shape[0], lambda i, value: [value * x + read_item(p, i)], [value])[0]


def _require_items(p: ArrayLike) -> None:
    if isinstance(p, Staged) and not p.ndim:
        raise TypeError("dispatcher for __array_function__ did not return an iterable")


def _coefficients(p: ArrayLike) -> Staged:
    if with_elements(p).ndim > 1:
        raise Unsupported("a polynomial is compiled as a vector of coefficients")
    return strong(p)


def _trimmed(p: Staged, counts: Staged) -> Staged:
    """From the first coefficient that `counts`, or else from the last."""
    return p[positions(p.shape[0]).min(where=counts, initial=sizes.plus(p.shape[0], -1)) :]


@implements(np.polymul)
def polymul(a1: ArrayLike, a2: ArrayLike) -> Staged:
    a, b = [np.pad(_coefficients(p), (1, 0)) for p in np.atleast_1d(strong(a1), strong(a2))]
    return np.convolve(_trimmed(a, a != 0), _trimmed(b, b != 0))


@implements(np.polydiv)
def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Staged, Staged]:
    dividend, divisor = np.atleast_1d(inexact(u) + 0.0, inexact(v) + 0.0)
    if dividend.ndim > 1 or divisor.ndim > 1:
        raise Unsupported("a polynomial is compiled as a vector of coefficients")
    dividend = promoted(dividend, divisor)[0]
    width = divisor.shape[0]
    count = sizes.at_least_zero(sizes.plus(sizes.minus(dividend.shape[0], width), 1))
    reciprocal = 1 / divisor[0]

    def take_off(k: Staged, quotient: Staged, rest: Staged) -> list[Staged]:
        quotient[k] = term = rest[k] * reciprocal
        rest[k : k + width] -= term * divisor
        return [quotient, rest]

    quotient, rest = for_loop(count, take_off, [zeros([sizes.larger(count, 1)], dividend.dtype), dividend])
    # NumPy drops the leading coefficients that `allclose` takes for 0.
    return quotient, _trimmed(rest, ~special_case(np.isclose(rest, 0, rtol=1e-14), rest))


@implements(np.poly)
def poly(seq_of_zeros: ArrayLike) -> Real:
    _require_items(seq_of_zeros)
    roots = inexact(with_elements(seq_of_zeros))
    if roots.ndim != 1 or roots.dtype.kind == "c":
        raise Unsupported("poly is compiled for a vector of real roots")
    if not has_items(roots.shape[0]):
        return 1.0

    def add_root(i: Staged, p: Staged) -> list[Staged]:
        places = positions(p.shape[0])
        return [where((places > 0) & (places <= i + 1), p - read_item(roots, i) * np.roll(p, 1), p)]

    return for_loop(roots.shape[0], add_root, [convert(positions(sizes.plus(roots.shape[0], 1)) == 0, roots.dtype)])[0]


@implements(np.vander)
def vander(x: ArrayLike, N: Int | None = None, increasing: bool = False) -> Staged:
    x = strong(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    x, count = convert(x, np.result_type(x.dtype, INDEX)), x.shape[0] if N is None else read_size(N)
    powers = where(positions(count) == 0, 1, x[:, None]).cumprod(1)
    return powers if increasing else fresh(powers[:, ::-1])


def _companion_roots(p: NDArray, zeros: int) -> NDArray:
    """The roots of a polynomial whose first and last coefficients are not 0, and then that many zeros."""
    companion = np.eye(max(len(p) - 1, 0), k=-1, dtype=p.dtype)
    companion[:1] = -p[1:] / p[:1]
    found = np.linalg.eigvals(companion)
    if not versions.EIG_MAY_BE_REAL and np.isrealobj(p) and np.all(found.imag == 0):
        found = found.real
    return np.concatenate([found, np.zeros(zeros, found.dtype)])


@implements(np.roots)
def roots(p: ArrayLike) -> object:
    _require_items(p)
    p = inexact(with_elements(p))
    if p.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    trimmed = trim_zeros(p)
    zeros = strong(trim_zeros(p, "f").shape[0]) - trimmed.shape[0]
    return prelude.run(_companion_roots, trimmed, zeros)


@implements(np.polyfit)
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: Int,
    rcond: Real | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: Any = False,
) -> Staged | tuple[Real, ...]:
    only("cov", cov, False, True, "unscaled")
    x, y, terms = inexact(x), inexact(y), operator.index(deg) + 1
    if terms <= 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or y.ndim not in (1, 2):
        raise TypeError("expected 1D vector for x, and 1D or 2D array for y")
    require(x.shape[0] != 0, TypeError, "expected non-empty vector for x")
    count = agreed_size(x.shape[0], y.shape[0], TypeError, "expected x and y to have same length")
    if rcond is None:
        rcond = count * np.finfo(x.dtype).eps
    design = np.vander(convert(x, np.result_type(x.dtype, FLOAT)), terms)
    along_rows = (slice(None), *[None] * (y.ndim - 1))
    if w is not None:
        w = inexact(w)
        if w.ndim != 1:
            raise TypeError("expected a 1-d array for weights")
        agreed_size(w.shape[0], count, TypeError, "expected w and y to have the same length")
        design, y = design * w[:, None], y * w[along_rows]
    # Columns of one length make the system far better conditioned.
    lengths = np.sqrt(np.sum(design * design, 0))
    design = design / lengths
    scaled, residuals, rank, values = lstsq(design, y, rcond)
    coefficients = scaled / lengths[along_rows]
    if full:
        return coefficients, residuals, rank, values, rcond
    if not cov:
        return coefficients
    covariance = (inv(design.T @ design) / np.outer(lengths, lengths))[(slice(None), *along_rows)]
    if cov != "unscaled":
        require(count > terms, ValueError, "the number of data points must exceed order to scale the covariance matrix")
        covariance = covariance * (residuals / (count - terms))
    return coefficients, covariance
