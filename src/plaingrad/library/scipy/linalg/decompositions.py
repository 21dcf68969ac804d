"""The decompositions of `scipy.linalg`, and what follows from them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg._decomp_lu_cython import lu_dispatcher

from plaingrad.frontend import prelude
from plaingrad.ir import ArrayType
from plaingrad.library.numpy.linalg import norms, operands, systems
from plaingrad.library.numpy.linalg.decompositions import rounding_level
from plaingrad.library.scipy.linalg.operands import lower_first, one_matrix, read, squares
from plaingrad.library.scipy.linalg.reductions import generalised_eigenpairs
from plaingrad.library.scipy.linalg.wrappers import square
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import Axes, positions
from plaingrad.library.support.operands import NDArray, filled, strong, with_elements
from plaingrad.library.support.pure_calls import agrees, modelled, pure_call
from plaingrad.library.support.results import Results, fresh, weak, with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg import elimination, orthogonal, spectra
from plaingrad.primitives.linalg.matrices import adjoint, hermitian, upper
from plaingrad.primitives.linalg.triangular import solve_lower, solve_unit_lower, solve_upper
from plaingrad.primitives.shapes import reshape
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import are_equal, implements
from plaingrad.staging.staged import Array, ArrayLike, Int, Real, Staged, size_of


def _standard_form(a: ArrayLike, b: ArrayLike | None, lower: bool, check_finite: bool) -> tuple[Staged, Staged | None]:
    """The Hermitian matrix with the eigenvalues of a x = λ b x, and the Cholesky factor of `b` if there is one."""
    with_elements(a)
    if b is None:
        return squares(one_matrix(*read(check_finite, a))), None
    a, b = (squares(one_matrix(x)) for x in read(check_finite, a, b))
    b = with_shape(b, a.shape, ValueError, "wrong b dimensions, should be those of a")
    factor = systems.cholesky(lower_first(b, lower))
    return solve_lower(factor, adjoint(solve_lower(factor, hermitian(lower_first(a, lower))))), factor


@implements(scipy.linalg.eigvalsh)
def eigvalsh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Sequence[Int] | None = None,
) -> Staged:
    values = np.linalg.eigvalsh(_standard_form(a, b, lower, check_finite)[0], "L" if lower else "U")
    if subset_by_index is None:
        return values
    low, high = map(strong, subset_by_index)
    message = "Requested eigenvalue indices are not valid."
    require((low >= 0) & (low <= high) & (high < values.shape[0]), ValueError, message)
    return values[low : high + 1]


@implements(scipy.linalg.eigh)
def eigh(a: ArrayLike, b: ArrayLike | None = None, *, eigvals_only: bool = False, **options: Any) -> Results:
    if unknown := options.keys() - {"lower", "overwrite_a", "overwrite_b", "check_finite", "subset_by_index"}:
        raise Unsupported(f"{min(unknown)}= is not compiled")
    if eigvals_only:
        return eigvalsh(a, b, **options)
    only("subset_by_index", options.get("subset_by_index"), None)
    lower = options.get("lower", True)
    standard, factor = _standard_form(a, b, lower, options.get("check_finite", True))
    values, vectors = spectra.Eigh(upper=not lower, robust=factor is None)(standard)
    return fresh(values), fresh(vectors if factor is None else solve_upper(adjoint(factor), vectors))


@implements(scipy.linalg.eigvals)
def eigvals(a: ArrayLike, b: ArrayLike | None = None, overwrite_a: bool = False, check_finite: bool = True) -> Staged:
    if b is not None:
        return _pencil(a, b, check_finite)[0]
    return fresh(spectra.eigvals(squares(one_matrix(*read(check_finite, a)))))


@implements(scipy.linalg.eig)
def eig(a: ArrayLike, b: ArrayLike | None = None, *, overwrite_a: bool = False, check_finite: bool = True) -> object:
    a = squares(one_matrix(*read(check_finite, filled(a))))
    pair = tuple(map(fresh, spectra.eig(a))) if b is None else _pencil(a, b, check_finite)
    is_complex = any(strong(x).dtype.kind == "c" for x in (a, b) if x is not None)
    return pair if is_complex else prelude.run(_with_real_vectors_if_possible, *pair)


def _pencil(a: ArrayLike, b: ArrayLike, check_finite: bool) -> tuple[Staged, Staged]:
    a, b = (squares(one_matrix(x)) for x in read(check_finite, filled(a), b))
    return generalised_eigenpairs(a, with_shape(b, a.shape, ValueError, "a and b must have the same shape"))


def _with_real_vectors_if_possible(values: NDArray, vectors: NDArray) -> tuple[NDArray, NDArray]:
    return values, np.asfortranarray(vectors.real if np.all(values.imag == 0) else vectors)


@implements(lu_dispatcher)
def lu_in_place(a: Array, other: Array, rows: Array, permute_l: bool) -> None:
    """The factor that has the shape of `a` is written over it, and the square one goes into `other`."""
    if are_equal(*map(size_of, a.shape)):
        factors, pivots = elimination.lu(square(a))
        order = elimination.exchange_back(pivots, positions(a.shape[0], 0, 2))[:, 0]
        left, right, is_tall = elimination.unit_lower(factors), upper(factors), False
    else:
        (order, left, right), is_tall = _oblong_lu(a), operator.index(a.shape[0]) > operator.index(a.shape[1])
    left = left[order] if permute_l else left
    a[...], other[...], rows[...] = *((left, right) if is_tall else (right, left)), order


def _oblong_lu(a: Staged) -> tuple[Staged, Staged, Staged]:
    """Once the rows are in order, the factors of the leading square give the rest."""
    m, n = map(operator.index, a.shape)
    k = min(m, n)
    types = [ArrayType([m], np.dtype(np.int32)), ArrayType((m, k), a.dtype), ArrayType((k, n), a.dtype)]
    order, left, right = pure_call(scipy.linalg.lu, types, a, p_indices=True, check_finite=False)
    ordered = reshape(a[np.argsort(order)], (m, n))
    factors = elimination.lu(ordered[:k, :k])[0]
    models = solve_lower(factors.T, ordered[:, :k].T).T, solve_unit_lower(factors, ordered[:k])
    holds = agrees(left, models[0]) & agrees(right, models[1])
    return order, modelled(left, models[0], holds), modelled(right, models[1], holds)


@implements(scipy.linalg.svdvals)
def svdvals(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Staged:
    return fresh(orthogonal.singular_values(one_matrix(*read(check_finite, a))))


@implements(scipy.linalg.svd)
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Results:
    if not compute_uv:
        return svdvals(a, check_finite=check_finite)
    return tuple(map(fresh, orthogonal.Svd(bool(full_matrices))(one_matrix(*read(check_finite, a)))))


@implements(scipy.linalg.qr)
def qr(
    a: ArrayLike, overwrite_a: bool = False, *, mode: str = "full", pivoting: bool = False, check_finite: bool = True
) -> Results:
    only("mode", mode, "full", "economic", "r")
    a, order = one_matrix(*read(check_finite, a)), []
    if pivoting:
        order = pure_call(_column_order, [ArrayType(filled(a).type.shape[1:], np.dtype(np.int32))], a)
    q, r = map(fresh, orthogonal.Qr(mode != "economic")(a[:, order[0]] if order else a))
    return (r, *order) if mode == "r" else (q, r, *order)


def _column_order(a: NDArray) -> Any:
    return scipy.linalg.qr(a, mode="r", pivoting=True, check_finite=False)[1]


@implements(scipy.linalg.pinv)
def pinv(a: ArrayLike, *, rtol: Real | None = None, check_finite: bool = True) -> Staged:
    a = one_matrix(*read(check_finite, a))
    rtol = rounding_level(a) if rtol is None else strong(rtol)
    require(rtol >= 0, ValueError, "atol and rtol values must be positive.")
    return fresh(np.linalg.pinv(a, rtol))


@implements(scipy.linalg.norm)
def norm(a: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False, check_finite: bool = True) -> Staged:
    a = strong(a)
    if check_finite:
        operands.require_finite(a)
    found = norms.norm(a, ord, axis, keepdims)
    if a.dtype.kind not in "fc" or axis is not None or keepdims:
        return found
    # What SciPy has BLAS or LAPACK compute comes back as a Python float.
    if a.ndim == 1 and ord in (None, 2) and a.type.size != 0:
        return weak(_rescued_length(a, found).astype(float))
    is_native = a.ndim == 2 and ord in (1, np.inf) and not {0, 1} & {*a.type.shape}
    return weak(found.astype(float)) if is_native else found


def _rescued_length(a: Staged, length: Staged) -> Staged:
    """The length of a vector, found again in units of its largest part if the squares have left the range of floats."""

    def rescaled() -> list[Staged]:
        largest = held(np.max(np.maximum(abs(a.real), abs(a.imag)), initial=0))
        unit = where((largest > 0) & (largest < np.inf), np.maximum(largest, limits.tiny), 1)
        return [unit * np.linalg.norm(a / unit)]

    limits = np.finfo(length.dtype)
    is_safe = (length > np.sqrt(limits.tiny) / limits.eps) & (length < np.inf)
    return cond(is_safe, lambda: [length], rescaled)[0]
