"""`scipy.linalg.lapack`. The routine itself gives every value, and a model of it gives the derivatives.

A model returns its results by position. One that it leaves out has derivatives of NaN, as all do unless `info` is 0.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from plaingrad.ir import INDEX, ArrayType, is_inexact
from plaingrad.library.numpy.linalg import fitting
from plaingrad.library.scipy.linalg import wrappers
from plaingrad.library.scipy.linalg.banded import eliminate
from plaingrad.library.scipy.linalg.blas import choice, hermitian, solved
from plaingrad.library.scipy.linalg.operands import lower_first
from plaingrad.library.scipy.linalg.systems import symmetric
from plaingrad.library.scipy.linalg.wrappers import fitted, square
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only, read_size
from plaingrad.library.support.axes import offsets, positions
from plaingrad.library.support.implicit import nan_unless
from plaingrad.library.support.operands import strong
from plaingrad.library.support.pure_calls import agrees, modelled, pure_call, without_derivative
from plaingrad.library.support.replicas import substitutes, traced
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg import elimination, matrices, orthogonal, spectra
from plaingrad.primitives.linalg.matrices import adjoint, identity_like
from plaingrad.primitives.linalg.triangular import cholesky, solve_lower, solve_upper
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import reshape
from plaingrad.primitives.surrogates import held
from plaingrad.staging.staged import Int, Staged, lift


class Vectors(NamedTuple):
    """Vectors along an axis, for each of which the routine may have made another choice, if only of its sign."""

    model: Staged
    axis: int | tuple[()] = 0


Models = Sequence[Staged | Vectors | None]


def _evaluate(routine: Any, model: Callable[..., Models], options: dict[str, Any]) -> list[Staged]:
    entries = wrappers.declaration_of(routine).results
    models = dict(zip(entries, model(**options)))
    types = []
    for name, entry in entries.items():
        like = models.get(name) if models.get(name) is not None else options.get(entry.storage)
        like = like.model if isinstance(like, Vectors) else like
        types.append(ArrayType([None] * entry.rank if like is None else like.type.shape, entry.dtype))
    values = dict(zip(entries, pure_call(routine, types, **options)))
    holds = (values["info"] == 0) & (strong(options.get("lwork", 0)) != -1)
    sources = [x for x in options.values() if isinstance(x, Staged) and is_inexact(x.dtype)]

    def with_derivative(value: Staged, model: Staged | Vectors | None) -> Staged:
        if not is_inexact(value.dtype):
            return value
        if not isinstance(model, Vectors):
            return without_derivative(value, *sources) if model is None else modelled(value, model, holds)
        overlap = np.sum(held(model.model).conjugate() * value, model.axis, keepdims=True).real
        signed = where(overlap < 0, -model.model, model.model)
        return modelled(value, signed, holds & agrees(value, signed, model.axis))

    return [with_derivative(value, models.get(name)) for name, value in values.items()]


def _in_triangle(lower: Int, inside: Staged, outside: Staged | int, unit: Int = 0) -> Staged:
    gap = offsets(*inside.shape) * (-1 if lower else 1)
    return where(gap >= choice(unit), inside, outside)


def _potrf(a: Staged, lower: Int = 0, clean: Int = 1) -> list[Staged]:
    factor = cholesky(lower_first(a := square(a), bool(lower)))
    return [_in_triangle(lower, lower_first(factor, bool(lower)), 0 if clean else a)]


def _potrs(c: Staged, b: Staged, lower: Int = 0) -> list[Staged]:
    factor = lower_first(square(c), bool(lower))
    return [solve_upper(adjoint(factor), solve_lower(factor, fitted(b, c.shape[0], None)))]


def _getrs(lu: Staged, piv: Staged, b: Staged, trans: Int = 0) -> list[Staged]:
    n = lu.shape[0]
    pivots = reshape(np.clip(convert(fitted(piv, n), INDEX), 0, n - 1), [n])
    substitute = elimination.substitute_transposed if choice(trans, 3) else elimination.substitute
    return [substitute(square(lu.conjugate() if trans == 2 else lu), pivots, fitted(b, n, None))]


def _getrf(a: Staged) -> Models:
    factors, pivots = elimination.lu(square(a))
    return Vectors(factors), pivots


def _solve(a: Staged, b: Staged) -> Staged:
    return elimination.solve(square(a), fitted(b, a.shape[0], None))


def _gtsv(dl: Staged, d: Staged, du: Staged, b: Staged) -> Staged:
    rest = sizes.plus(d.shape[0], -1)
    rows = np.pad(fitted(du, rest), (1, 0)), d, np.pad(fitted(dl, rest), (0, 1))
    return _banded(1, 1, np.stack([reshape(row, d.shape) for row in rows]), b)


def _banded(below: int, above: int, bands: Staged, b: Staged) -> Staged:
    return eliminate(below, above, fitted(bands, below + above + 1, None), fitted(b, bands.shape[1], None))[0]


def _adjoint_bands(bands: Staged, is_lower: bool) -> Staged:
    """The bands of a triangular matrix's adjoint."""
    reach = len(bands) - 1  # type: ignore[arg-type]
    return np.stack([np.roll(row, reach * is_lower - k) for k, row in enumerate(bands[::-1])]).conjugate()


def _pbtrf(ab: Staged, lower: Int = 0) -> list[Staged]:
    """Cholesky's factorisation by columns, each of which updates the next few."""
    width, n = operator.index(ab.shape[0]), ab.shape[1]
    is_used = positions(width, 0, 2) + positions(n) < n
    bands = ab if lower else _adjoint_bands(ab, False)

    def step(j: Staged, rows: Staged) -> list[Staged]:
        rows[j] = column = where(positions(width) == 0, rows[j].real, rows[j]) / np.sqrt(rows[j, 0].real)
        for k in range(1, width):
            rows[j + k, : width - k] -= column[k:] * column[k].conjugate()
        return [rows]

    (rows,) = for_loop(n, step, [np.pad(where(is_used, bands, 0).T, [(0, width), (0, 0)])])
    factor = where(is_used, reshape(rows[:n].T, ab.shape), bands)
    return [factor if lower else _adjoint_bands(factor, True)]


def _pbtrs(ab: Staged, b: Staged, lower: Int = 0) -> list[Staged]:
    reach, other = operator.index(ab.shape[0]) - 1, _adjoint_bands(ab, bool(lower))
    return [_banded(0, reach, other if lower else ab, _banded(reach, 0, ab if lower else other, b))]


def _eigenpairs(
    a: Staged,
    b: Staged | None = None,
    *,
    compute_v: Int = 1,
    lower: Int = 0,
    range: str = "A",
    vl: Any = 0.0,
    il: Int = 1,
    iu: Int | None = None,
    **_: Any,
) -> Models:
    only("range", range, "A", "I", "V")
    a, n = hermitian(a, lower), a.shape[0]
    if b is not None:
        factor = cholesky(hermitian(fitted(b, n, n), lower))
        a = solve_lower(factor, adjoint(solve_lower(factor, a)))
    values, vectors = spectra.Eigh(upper=not lower)(a) if compute_v else (spectra.eigvalsh(a), a)
    vectors = vectors if b is None else solve_upper(adjoint(factor), vectors)
    if range != "A":  # Those that are found come first, and the rest are undefined.
        places = np.clip(positions(n) + (il - 1 if range == "I" else np.sum(values <= vl)), 0, n - 1)
        count = read_size((n if iu is None else iu) - il + 1) if range == "I" else n
        values, vectors = values[places], reshape(vectors[:, places[:count]], (n, count))
    return Vectors(values, ()) if range == "V" else values, Vectors(vectors) if compute_v else None


def _generalised(a: Staged, b: Staged, itype: Int = 1, jobz: str = "V", uplo: str = "L", **options: Any) -> Models:
    only("itype", operator.index(itype), 1)
    only("the options", jobz + uplo, "VL", "VU", "NL", "NU")
    return _eigenpairs(a, b, compute_v=jobz == "V", lower=uplo == "L", **options)


def _of_bands(ab: Staged, compute_v: Int = 1, lower: Int = 0) -> Models:
    gaps, width = offsets(ab.shape[1], ab.shape[1]), ab.shape[0]
    rows = -gaps if lower else width - 1 - gaps
    dense = where(abs(gaps) < width, ab[np.clip(rows, 0, width - 1), positions(ab.shape[1])], 0)
    return _eigenpairs(dense, compute_v=compute_v, lower=lower)


def _tridiagonal(d: Staged, e: Staged, **options: Any) -> Any:
    return _eigenpairs(np.diag(d) + np.diag(fitted(e, d.shape[0] - 1), 1), **options)


def _stebz(d: Staged, e: Staged, range: Int, vl: Any, il: Int, **_: Any) -> Models:
    values = _tridiagonal(d, e, compute_v=0, range="AVI"[choice(range, 3)], vl=vl, il=il)[0]
    return None, values if isinstance(values, Vectors) else Vectors(values, ())


def _stein(d: Staged, e: Staged, w: Staged, **_: Any) -> Models:
    values, vectors = _tridiagonal(d, e)
    return [Vectors(vectors.model[:, np.argmin(abs(held(values[:, None] - w)), 0)])]


def _svd(a: Staged, compute_uv: Int = 1, full_matrices: Int = 1, lwork: Int = 0) -> Models:
    if not compute_uv:
        return None, orthogonal.singular_values(a)
    u, s, vh = orthogonal.Svd(bool(full_matrices))(a)
    return Vectors(u), s, Vectors(vh, 1)


def _least_squares(a: Staged, b: Staged, cond: Any = -1.0, **_: Any) -> tuple[Staged, Staged]:
    """The solution, above rows that hold a rotation of the residuals, and the singular values."""
    x, _residuals, _rank, values = fitting.lstsq(a, fitted(b, sizes.larger(*a.shape), None)[: a.shape[0]], cond)
    unknown = nan_unless(positions(b.shape[0], 0, 2) < a.shape[1], np.sum(a) + np.sum(b) + 0 * b)
    return where(positions(b.shape[0], 0, 2) < a.shape[1], matrices.padded(x, *b.shape), unknown), values


def _reflected(v: Staged, weight: Staged, x: Staged) -> Staged:
    return x - weight * np.outer(v, v.conjugate() @ x)


def _geqrf(a: Staged, lwork: Int = 0) -> Models:
    """Householder's reflections. A real column that is clear already is not reflected."""
    rows, columns, count = positions(a.shape[0]), positions(a.shape[1]), sizes.smaller(*a.shape)

    def step(j: Staged, a: Staged, weights: Staged) -> list[Staged]:
        head, tail = a[j, j], where(rows > j, a[:, j], 0)
        length = np.sqrt(np.sum((tail.conjugate() * tail).real) + (head.conjugate() * head).real)
        is_clear = np.all(held(tail) == 0) & (held(head).imag == 0)
        image = where(is_clear, head, where(held(head).real < 0, length, -length))
        v = where(rows == j, 1, tail / where(is_clear, 1, head - image))
        # There it has no derivative, unless it is the last row.
        weights[j] = weight = where(is_clear, 0, 1 - image**-1 * head)
        column = nan_unless(~is_clear | (j + 1 == a.shape[0]), where(rows < j, a[:, j], where(rows == j, image, v)))
        rest = where(columns > j, _reflected(v, weight.conjugate(), a), a)
        return [where(columns == j, column[:, None], rest), weights]

    packed, weights = for_loop(count, step, [a, convert(positions(count), a.dtype)])
    return Vectors(packed), weights


def _orgqr(a: Staged, tau: Staged, lwork: Int = 0) -> Models:
    def step(i: Staged, q: Staged) -> list[Staged]:
        j, rows = tau.shape[0] - 1 - i, positions(a.shape[0])
        return [_reflected(where(rows > j, a[:, j], convert(rows == j, a.dtype)), tau[j], q)]

    return for_loop(tau.shape[0], step, [identity_like(a)])


_MODELS: dict[str, Callable[..., Models]] = {
    "potrf": _potrf,
    "potrs": _potrs,
    "potri": lambda c, lower=0: [_in_triangle(lower, _potrs(c, identity_like(square(c)), lower)[0], square(c))],
    "posv": lambda a, b, lower=0: [c := _potrf(a, lower, 0)[0], *_potrs(c, b, lower)],
    "getrf": _getrf,
    "getrs": _getrs,
    "getri": lambda lu, piv, lwork=0: _getrs(lu, piv, identity_like(square(lu))),
    "gesv": lambda a, b: [*_getrf(a), _solve(a, b)],
    "sysv": lambda a, b, lwork=0, lower=0: [None, None, _solve(symmetric(square(a), bool(lower)), b)],
    "hesv": lambda a, b, lwork=0, lower=0: [None, None, _solve(hermitian(a, lower), b)],
    "trtrs": lambda a, b, lower=0, trans=0, unitdiag=0: [solved(a, b, lower, trans, unitdiag)],
    "trtri": lambda c, lower=0, unitdiag=0: [
        _in_triangle(lower, solved(c, identity_like(square(c)), lower, 0, unitdiag), square(c), unitdiag)
    ],
    "gtsv": lambda dl, d, du, b: [None, None, None, _gtsv(dl, d, du, b)],
    "ptsv": lambda d, e, b: [None, None, _gtsv(e, convert(d, e.dtype), e.conjugate(), b)],
    "gbsv": lambda kl, ku, ab, b: [None, None, _banded(operator.index(kl), operator.index(ku), ab[int(kl) :], b)],
    "pbtrf": _pbtrf,
    "pbtrs": _pbtrs,
    "pbsv": lambda ab, b, lower=0: [c := _pbtrf(ab, lower)[0], *_pbtrs(c, b, lower)],
    "syev syevd syevr syevx heev heevd heevr heevx": _eigenpairs,
    "sygv sygvd sygvx hegv hegvd hegvx": _generalised,
    "stev stevd": _tridiagonal,
    "stebz": _stebz,
    "stein": _stein,
    "sbevd hbevd": _of_bands,
    "gesdd gesvd": _svd,
    "gelsd": _least_squares,
    "gelss": lambda **options: [None, *_least_squares(**options)],
    "gelsy": lambda **options: [None, Vectors(_least_squares(**options)[0])],
    "geqrf": _geqrf,
    "orgqr ungqr": _orgqr,
    "gecon pocon trcon": lambda **_: [],
}

for _names, _model in _MODELS.items():
    wrappers.wraps(lapack, _names.split(), _evaluate, _model)


def _workspace(query: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The size of a workspace follows from sizes and options, which are specialised on."""

    def known(x: Any) -> Any:
        return lift(x).static() if isinstance(x, Staged) else x

    return query(*map(known, args), **{name: known(x) for name, x in kwargs.items()})


for _name in filter(lambda name: name.endswith("_lwork") and name[0] in "sdcz", vars(lapack)):
    substitutes(getattr(lapack, _name))(traced(functools.partial(_workspace, getattr(lapack, _name))))
