"""Reductions to condensed forms. LAPACK makes the choices, and a formula that follows them gives the derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import _linalg_pythran

from plaingrad.ir import INDEX, ArrayType
from plaingrad.library.scipy.linalg.operands import one_matrix, read, squares
from plaingrad.library.scipy.linalg.systems import symmetric
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import offsets, positions
from plaingrad.library.support.implicit import nan_unless
from plaingrad.library.support.operands import filled
from plaingrad.library.support.pure_calls import agrees, modelled, pure_call
from plaingrad.library.support.replicas import substitutes
from plaingrad.library.support.results import Results, fresh
from plaingrad.primitives.complexes import complex_dtype
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg import elimination, orthogonal, spectra
from plaingrad.primitives.linalg.matrices import adjoint, diagonal, identity_like, on_diagonal, upper
from plaingrad.primitives.surrogates import held
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged


def _matrix(a: ArrayLike, check_finite: bool) -> Staged:
    return squares(one_matrix(*read(check_finite, filled(a))))


def _in_blocks(a: Staged) -> Staged:
    """A mask of the diagonal blocks, of one row or two, of a quasi-triangular matrix."""
    is_link = (offsets(*a.shape) == -1) & (a != 0)
    return is_link | is_link.T | on_diagonal(a)


@implements(scipy.linalg.schur)
def schur(a: ArrayLike, output: str = "real", *, overwrite_a: bool = False, check_finite: bool = True) -> Results:
    """The phases of complex Schur vectors are arbitrary, and so would their derivatives be."""
    a = _matrix(a, check_finite)
    only("a complex Schur form", a.dtype.kind == "c" or output not in ("real", "r"), False)
    t, z = pure_call(scipy.linalg.schur, [a.type] * 2, a, check_finite=False)
    model, holds = _schur_vectors(a, t, z)
    triangle = where((offsets(*a.shape) > 0) | _in_blocks(t), model.T @ a @ model, 0)
    return modelled(t, triangle, holds), modelled(z, model, holds)


def _schur_vectors(a: Staged, t: Staged, z: Staged) -> tuple[Staged, Staged]:
    """The orthonormalised eigenvectors, with each pair turned so that the diagonal of its block is constant."""
    is_pair, side = _in_blocks(t) & ~on_diagonal(t), offsets(*a.shape)
    wanted = diagonal(t) + 1j * np.sum(where(is_pair, side * np.sqrt(abs(t * t.T)), 0), 1)
    values, vectors = spectra.eig(a)
    vectors = vectors[:, spectra.matching(wanted, held(values))]
    q = orthogonal.Qr(False)(where(wanted.imag < 0, vectors.imag, vectors.real))[0]
    q = q @ where(_in_blocks(t), held(q).T @ z, 0)
    near = q.T @ a @ q
    angles = np.arctan(where(is_pair, diagonal(near)[:, None] - diagonal(near), 0) / where(is_pair, near + near.T, 1))
    q = q @ (np.sin(angles / 2) + where(on_diagonal(a), np.cos(np.sum(angles, 1) / 2), 0))
    gaps = np.minimum(abs(wanted[:, None] - wanted), where(is_pair, abs(t + t.T), np.inf))
    is_unique = np.all(on_diagonal(a) | (gaps > np.finfo(a.dtype).eps ** 0.5 * np.max(abs(t))))
    return q, is_unique & agrees(z, q)


@substitutes(_linalg_pythran._funm_loops)
def _parlett(f: Any, t: Any, n: int, least: Any) -> tuple[Any, Any]:
    """Parlett's recurrence, which follows from f t = t f. It also gives the least gap between two eigenvalues."""
    for distance in range(1, n):
        for i in range(n - distance):
            j = i + distance
            between = t[i, i + 1 : j] @ f[i + 1 : j, j] - f[i, i + 1 : j] @ t[i + 1 : j, j]
            gap = t[j, j] - t[i, i]
            f[i, j], least = (t[i, j] * (f[j, j] - f[i, i]) + between) / (gap + (gap == 0)), min(least, abs(gap))
    return f, least


@implements(scipy.linalg.hessenberg)
def hessenberg(a: ArrayLike, calc_q: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Results:
    """The model is Arnoldi's iteration from the first unit vector."""
    a = _matrix(a, check_finite)
    h, q = pure_call(scipy.linalg.hessenberg, [a.type] * 2, a, True, check_finite=False)

    def step(j: Staged, basis: Staged) -> list[Staged]:
        w = a @ basis[:, j]
        for _ in range(2):
            w = w - basis @ (adjoint(basis) @ w)
        basis[:, j + 1] = w / (np.linalg.norm(w) * np.sign(h[j + 1, j].real))
        return [basis]

    (basis,) = for_loop(a.shape[0] - 1, step, [identity_like(a) * (positions(a.shape[0]) == 0)])
    holds = agrees(q, basis)
    h = modelled(h, upper(adjoint(basis) @ a @ basis, -1), holds)
    return (h, modelled(q, basis, holds)) if calc_q else h


@implements(scipy.linalg.ldl)
def ldl(
    A: ArrayLike, lower: bool = True, hermitian: bool = True, overwrite_a: bool = False, check_finite: bool = True
) -> Results:
    """Divided by LAPACK's factors, the matrix is the identity, whose elimination needs no pivots."""
    a, lower = _matrix(A, check_finite), bool(lower)
    only("a complex matrix", a.dtype.kind == "c", False)
    types = [a.type, a.type, ArrayType(a.type.shape[:1], INDEX)]
    outer, d, order = pure_call(scipy.linalg.ldl, types, a, lower, check_finite=False)
    flip, inverse = np.s_[:: 1 if lower else -1], elimination.inverse
    rows, blocks = order[flip], d[flip, flip]
    start, ordered = outer[rows][:, flip], symmetric(a, lower)[rows][:, rows]
    unit = elimination.unit_lower(elimination.lu(inverse(start) @ ordered @ inverse(blocks @ start.T))[0])
    unit = start @ unit @ inverse(where(_in_blocks(blocks), unit, 0))
    middle = where(_in_blocks(blocks), inverse(unit) @ ordered @ inverse(unit).T, 0)
    models = unit[np.argsort(rows)][:, flip], middle[flip, flip]
    holds = agrees(outer, models[0]) & agrees(d, models[1])
    return modelled(outer, models[0], holds), modelled(d, models[1], holds), fresh(order)


def generalised_eigenpairs(a: Staged, b: Staged) -> tuple[Staged, Staged]:
    """Of a x = λ b x. The phase of a complex vector is arbitrary, so it has no derivative."""
    dtype = complex_dtype(a.dtype)
    types = [ArrayType(a.type.shape[:1], dtype), ArrayType(a.type.shape, dtype)]
    values, vectors = pure_call(scipy.linalg.eig, types, a, b, check_finite=False)
    roots, directions = spectra.eig(elimination.solve(b, a))
    places = spectra.matching(values, held(roots))
    roots, directions = roots[places], directions[:, places]
    directions = where(np.sum(held(directions) * vectors, 0).real < 0, -directions, directions)
    is_real = (values.imag == 0) & (a.dtype.kind == "f") & agrees(vectors, directions, 0)
    return modelled(values, roots, agrees(values, roots)), modelled(vectors, nan_unless(is_real, directions))
