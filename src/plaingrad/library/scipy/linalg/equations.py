"""The matrix equations of `scipy.linalg`: Sylvester's, Lyapunov's, and the square root."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from plaingrad.ir import FLOAT
from plaingrad.library.numpy.linalg import operands, systems
from plaingrad.library.numpy.linalg.decompositions import real_if_possible
from plaingrad.library.scipy.linalg.operands import one_matrix, read, squares
from plaingrad.library.support.operands import filled
from plaingrad.library.support.results import fresh, with_shape
from plaingrad.primitives.linalg.matrices import adjoint, identity_like
from plaingrad.primitives.linalg.sylvester import square_root, sylvester
from plaingrad.primitives.promotion import convert
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged


def _read(*arrays: ArrayLike) -> list[Staged]:
    return list(map(one_matrix, read(False, *map(filled, arrays))))


@implements(scipy.linalg.solve_sylvester)
def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Staged:
    a, b, q = _read(a, b, q)
    a, b = squares(a), squares(b)
    operands.require_finite(a, b)
    q = with_shape(q, (a.shape[0], b.shape[0]), ValueError, "q must have the rows of a and the columns of b")
    return fresh(sylvester(a, b, q))


@implements(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> Staged:
    a, q = _read(a, q)
    operands.require_finite(q)
    return solve_sylvester(a, adjoint(a), q)


@implements(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: ArrayLike, q: ArrayLike) -> Staged:
    a, q = (convert(x, np.result_type(x.dtype, FLOAT)) for x in _read(a, q))
    operands.require_finite(a, q)
    # Cayley's transform takes the unit disc to the left half plane.
    inverse = systems.inv(squares(a) + identity_like(a))
    return solve_continuous_lyapunov(identity_like(a) - 2 * inverse, -2 * inverse @ q @ adjoint(inverse))


@implements(scipy.linalg.sqrtm)
def sqrtm(A: ArrayLike) -> object:
    a = squares(_read(A)[0], scipy.linalg.LinAlgError)
    root = fresh(square_root(a))
    return root if a.dtype.kind == "c" else real_if_possible(root)
