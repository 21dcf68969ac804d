"""The eigenvalue, QR and singular value decompositions of `numpy.linalg`, and what follows from them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, EigResult, QRResult, SVDResult

from plaingrad.frontend import prelude
from plaingrad.library.numpy.core.take_put import take_along_axis
from plaingrad.library.numpy.linalg.operands import in_double, matrices, require_finite, require_numbers, squares
from plaingrad.library.support import sizes, versions
from plaingrad.library.support.arguments import only
from plaingrad.library.support.operands import NDArray, inexact, strong
from plaingrad.library.support.results import fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.complexes import part_dtype
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg import elimination, orthogonal, spectra
from plaingrad.primitives.linalg.matrices import adjoint, as_column, as_row
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import StopGradient, element_count
from plaingrad.staging import hooks
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Real, Staged, lift


def _reads_upper(UPLO: str) -> bool:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return UPLO.upper() == "U"


@implements(np.linalg.eigh)
def eigh(a: ArrayLike, UPLO: str = "L") -> tuple[Any, ...]:
    return EighResult._make(map(fresh, spectra.Eigh(_reads_upper(UPLO))(squares(a))))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Staged:
    a = squares(a)
    return in_double(spectra.eigvalsh, adjoint(a) if _reads_upper(UPLO) else a)


def _real_or_complex(values: NDArray) -> NDArray:
    return values.real.copy() if np.all(values.imag == 0) else values


def real_if_possible(values: Staged) -> object:
    """The values decide the dtype, so the frontend stages what follows once for each dtype."""
    return prelude.run(_real_or_complex, values)


def _real_pair_if_possible(values: NDArray, vectors: NDArray) -> EigResult:
    if np.all(values.imag == 0):
        return EigResult(values.real.copy(), vectors.real.copy())
    return EigResult(values, vectors)


def _may_be_real(a: Staged) -> bool:
    return versions.EIG_MAY_BE_REAL and a.dtype.kind != "c"


@implements(np.linalg.eig)
def eig(a: ArrayLike) -> object:
    a = squares(a)
    require_finite(a, error=LinAlgError)
    pair = map(fresh, spectra.eig(a))
    return prelude.run(_real_pair_if_possible, *pair) if _may_be_real(a) else EigResult._make(pair)


@implements(np.linalg.eigvals)
def eigvals(a: ArrayLike) -> object:
    a = squares(a)
    require_finite(a, error=LinAlgError)
    values = fresh(spectra.eigvals(a))
    return real_if_possible(values) if _may_be_real(a) else values


@implements(np.linalg.qr)
def qr(a: ArrayLike, mode: str = "reduced") -> Staged | tuple[Any, ...]:
    only("mode", mode, "reduced", "complete", "r")
    q, r = in_double(orthogonal.Qr(mode == "complete"), matrices(a))
    r = fresh(r)
    return r if mode == "r" else QRResult._make((q, r))


@implements(np.linalg.svd)
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Staged | tuple[Any, ...]:
    if not compute_uv:
        return np.sort(abs(eigvalsh(a)))[..., ::-1] if hermitian else svdvals(a)
    if not hermitian:
        return SVDResult._make(map(fresh, orthogonal.Svd(bool(full_matrices))(require_numbers(matrices(a)))))
    values, vectors = eigh(a)
    order = lift(np.argsort(abs(values)))[..., ::-1]
    values, u = take_along_axis(values, order, -1), take_along_axis(vectors, as_row(order), -1)
    vh = adjoint(u * as_row(np.copysign(1, StopGradient()(values))))
    return SVDResult._make((u, abs(values), fresh(vh)))


@implements(np.linalg.svdvals)
def svdvals(x: ArrayLike, /) -> Staged:
    return fresh(orthogonal.singular_values(require_numbers(matrices(x))))


@implements(np.linalg.matrix_rank)
def matrix_rank(A: ArrayLike, tol: Real | None = None, hermitian: bool = False, *, rtol: Real | None = None) -> object:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a = StopGradient()(inexact(A))
    if a.ndim < 2:
        return hooks.dispatch(int, np.any(a != 0))
    values = strong(svd(a, compute_uv=False, hermitian=hermitian))
    if tol is None:
        largest = values.max(-1, initial=0 if versions.EMPTY_HAS_A_RANK else None)
        tol = largest * (rounding_level(a) if rtol is None else rtol)
    return np.count_nonzero(values > as_column(strong(tol)), axis=-1)


def rounding_level(a: Staged) -> Staged:
    """The singular value, relative to the largest, that rounding alone may give to `a`."""
    return convert(sizes.larger(*a.shape[-2:]), part_dtype(a.dtype)) * lift(np.finfo(a.dtype).eps)


@implements(np.linalg.cond)
def cond(x: ArrayLike, p: Any = None) -> Staged:
    a = matrices(x)
    require(element_count(a.shape[-2:]) != 0, LinAlgError, "cond is not defined on empty arrays")
    if p is None or (not isinstance(p, str) and abs(float(p)) == 2):
        # The ratio for a matrix of zeros is NaN.
        values = svdvals(where(np.isnan(a).any((-2, -1), keepdims=True), 0, a) if versions.COND_TAKES_NAN else a)
        ratio = values[..., -1] / values[..., 0] if p is not None and p < 0 else values[..., 0] / values[..., -1]
    else:
        a = squares(a)
        inverse = in_double(elimination.inverse, a)
        regular = np.all(np.isfinite(inverse), (-2, -1))
        ratio = where(regular, np.linalg.norm(a, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1)), np.nan)
    return fresh(where(np.isnan(ratio) & ~np.any(np.isnan(a), (-2, -1)), np.inf, ratio))
