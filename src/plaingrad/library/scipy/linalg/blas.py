"""`scipy.linalg.blas`, as products and triangular systems. Offsets and increments are left to Python."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import blas

from plaingrad.library.scipy.linalg import decompositions, wrappers
from plaingrad.library.scipy.linalg.operands import lower_first
from plaingrad.library.scipy.linalg.systems import symmetric
from plaingrad.library.scipy.linalg.wrappers import fitted, square
from plaingrad.library.support.axes import offsets
from plaingrad.library.support.operands import strong
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.linalg import matrices
from plaingrad.primitives.linalg.matrices import adjoint
from plaingrad.primitives.linalg.triangular import SolveTriangular
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Int, Staged


def choice(option: Int, count: int = 2) -> int:
    if (number := operator.index(option)) not in range(count):
        raise Unsupported(f"the option {number} is out of range")
    return number


def turned(a: Staged, trans: Int) -> Staged:
    return (a, a.T, adjoint(a))[choice(trans, 3)]


def hermitian(a: Staged, lower: Int) -> Staged:
    return matrices.hermitian(lower_first(square(a), bool(lower)))


def solved(a: Staged, b: Staged, lower: Int, trans: Int = 0, unit: Int = 0) -> Staged:
    solve = SolveTriangular(bool(choice(lower)) != bool(trans), bool(choice(unit)))
    return solve(turned(square(a), trans), fitted(b, a.shape[0], None))


def _times(a: Staged, b: Staged) -> Staged:
    return a @ fitted(b, a.shape[-1], *[None] * (b.ndim - 1))


def _updated(alpha: Staged, product: Staged, beta: Staged | float, c: Staged | None) -> Staged:
    """BLAS does not read an operand whose factor is zero."""

    def term(factor: Staged | float, x: Staged) -> Staged:
        return scale(broadcast(convert(strong(factor), x.dtype), x.shape), x)

    return term(alpha, product) if c is None else term(alpha, product) + term(beta, fitted(c, *product.shape))


def _gemm(
    alpha: Staged, a: Staged, b: Staged, beta: Any = 0, c: Any = None, trans_a: Int = 0, trans_b: Int = 0
) -> Staged:
    return _updated(alpha, _times(turned(a, trans_a), turned(b, trans_b)), beta, c)


def _gemv(alpha: Staged, a: Staged, x: Staged, beta: Any = 0, y: Any = None, trans: Int = 0) -> Staged:
    return _updated(alpha, _times(turned(a, trans), x), beta, y)


def _symm(
    whole: Any, alpha: Staged, a: Staged, b: Staged, beta: Any = 0, c: Any = None, side: Int = 0, lower: Int = 0
) -> Staged:
    a = whole(square(a), choice(lower))
    return _updated(alpha, _times(b, a) if choice(side) else _times(a, b), beta, c)


def _symv(whole: Any, alpha: Staged, a: Staged, x: Staged, beta: Any = 0, y: Any = None, lower: Int = 0) -> Staged:
    return _symm(whole, alpha, a, x, beta, y, 0, lower)


def _syrk(alpha: Staged, a: Staged, beta: Any = 0, c: Any = None, trans: Int = 0, lower: Int = 0) -> Staged:
    product = _updated(alpha, a.T @ a if choice(trans) else a @ a.T, beta, c)
    gap = offsets(*product.shape)
    return where(gap <= 0 if choice(lower) else gap >= 0, product, 0 if c is None else fitted(c, *product.shape))


def _trmm(
    alpha: Staged, a: Staged, b: Staged, side: Int = 0, lower: Int = 0, trans_a: Int = 0, diag: Int = 0
) -> Staged:
    part = (matrices.lower if choice(lower) else matrices.upper)(square(a))
    part = turned(where(matrices.on_diagonal(part), 1, part) if choice(diag) else part, trans_a)
    return _updated(alpha, _times(b, part) if choice(side) else _times(part, b), 0, None)


def _trsm(
    alpha: Staged, a: Staged, b: Staged, side: Int = 0, lower: Int = 0, trans_a: Int = 0, diag: Int = 0
) -> Staged:
    x = solved(a.T, b.T, 1 - choice(lower), trans_a, diag).T if choice(side) else solved(a, b, lower, trans_a, diag)
    return _updated(alpha, x, 0, None)


def _axpy(x: Staged, y: Staged, n: Int | None = None, a: Any = 1.0) -> Staged:
    return _updated(a, fitted(x, n), 1, y)


_MODELS: dict[str, Callable[..., Staged]] = {
    "gemm": _gemm,
    "gemv": _gemv,
    "symm": functools.partial(_symm, symmetric),
    "hemm": functools.partial(_symm, hermitian),
    "symv": functools.partial(_symv, symmetric),
    "hemv": functools.partial(_symv, hermitian),
    "syrk": _syrk,
    "trmm": _trmm,
    "trmv": lambda a, x, lower=0, trans=0, diag=0: _trmm(strong(1), a, x, 0, lower, trans, diag),
    "trsm": _trsm,
    "trsv": lambda a, x, lower=0, trans=0, diag=0: solved(a, x[:, None], lower, trans, diag)[:, 0],
    "ger geru": lambda alpha, x, y, a=None: _updated(alpha, x[:, None] * y, 1, a),
    "gerc": lambda alpha, x, y, a=None: _updated(alpha, x[:, None] * y.conjugate(), 1, a),
    "dot dotu": lambda x, y: _times(x, y),
    "dotc": lambda x, y: _times(x.conjugate(), y),
    "nrm2 cnrm2 znrm2": lambda x: decompositions.norm(x, check_finite=False),
    "asum casum zasum": lambda x: np.sum(abs(x.real) + abs(x.imag)),
    "axpy": _axpy,
    "scal": lambda a, x: a * x,
    "copy": lambda x, y: fitted(x, *y.shape),
}

for _names, _model in _MODELS.items():
    wrappers.wraps(blas, _names.split(), lambda routine, model, options: [model(**options)], _model)
