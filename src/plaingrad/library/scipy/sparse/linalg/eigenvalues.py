"""A few eigenpairs of a real symmetric pencil, A v = λ M v, by ARPACK.

dλ = vᵀ (dA - λ dM) v, and dv solves the bordered system that differentiating that equation and vᵀ M v = 1 gives.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg as real

from plaingrad.frontend.state.session import session
from plaingrad.ir import FLOAT, ArrayType, Atom
from plaingrad.library.scipy.sparse.compressed import Rows, Triplets, joined
from plaingrad.library.scipy.sparse.construction import as_sparse, identity
from plaingrad.library.scipy.sparse.linalg import factors
from plaingrad.library.scipy.sparse.linalg.direct import side_of
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only
from plaingrad.library.support.callbacks import held
from plaingrad.library.support.implicit import nan_unless
from plaingrad.library.support.replicas import substitutes, traced
from plaingrad.library.support.results import agreed_size, with_shape
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import scale
from plaingrad.primitives.indexing import read_item, read_span, write_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota, broadcast, or_zeros, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Int, Staged, Tangents


@dataclass(frozen=True)
class Eigenpairs(Builtin):
    """`given` names the optional inputs that SciPy is told of. Without `has_vectors`, the vectors are zeros."""

    name = "sparse_eigenpairs"
    inputs = ("a", "a_indices", "a_starts", "m", "m_indices", "m_starts", "sigma", "v0")
    outputs = ("values", "vectors")
    differentiable_inputs = (0, 3)
    k: int
    has_vectors: bool
    given: tuple[str, ...]
    options: tuple[tuple[str, Any], ...]

    def infer(self, *operands: Atom) -> tuple[ArrayType, ArrayType]:
        dtype = operands[0].type.dtype
        return ArrayType([self.k], dtype), ArrayType([operands[-1].type.shape[0], self.k], dtype)

    def compute(self, *operands: Any) -> tuple[Any, Any]:
        sigma, v0 = operands[6:]
        A, M = (scipy.sparse.csr_array(parts, v0.shape * 2, copy=True) for parts in (operands[:3], operands[3:6]))
        known = {"M": M.tocsc(), "sigma": float(sigma), "v0": v0.copy()}
        options = dict(self.options) | {name: known[name] for name in self.given}
        # The start is fixed, so that a second evaluation gives the vectors the same signs.
        found = real.eigsh(A, self.k, return_eigenvectors=self.has_vectors, rng=0, **options)
        return found if self.has_vectors else (found, np.zeros((len(v0), self.k), v0.dtype))

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Tangents) -> Tangents:
        (values, vectors), n = out, primals[-1].shape[0]
        if not self.has_vectors:  # SciPy may order the values in another way when it gives no vectors.
            others, vectors = replace(self, has_vectors=True)(*primals)
            vectors = vectors[:, np.argsort(others)[np.argsort(np.argsort(values))]]
        A, M = (Rows(primals[at], primals[at + 1], primals[at + 2], (n, n)) for at in (0, 3))
        dA, dM = (x._replace(data=or_zeros(tangents[at], x.data)).times(vectors) for x, at in ((A, 0), (M, 3)))
        change = dA - dM * values
        slopes = np.sum(scale(change, vectors), axis=0)
        if not self.has_vectors:
            return slopes, None
        sides = -np.concatenate([change, 0.5 * np.sum(dM * vectors, axis=0)[None]])
        a, m, borders = A.triplets(), M.triplets(), M.times(vectors)

        def solve(i: Staged, found: Staged) -> list[Staged]:
            shape, last = (sizes.plus(n, 1),) * 2, broadcast(n, [n])
            border = Triplets(read_item(borders, i, 1), Iota()(n), last, shape)
            system = joined([a, m._replace(data=-read_item(values, i) * m.data), border, border.T], shape)
            step = factors.solve(system.T.compressed(), read_item(sides, i, 1))
            return [write_item(found, i, read_span(step, 0, n), 1)]

        (fixed,) = held([values])
        is_simple = (
            np.sum(np.abs(fixed - fixed[:, None]) <= 1e4 * np.finfo(fixed.dtype).eps * np.abs(fixed).max(), 0) == 1
        )
        moves = for_loop(self.k, solve, [zeros(vectors.shape, vectors.dtype)], [vectors.type])[0]
        return slopes, nan_unless(is_simple, moves)


@substitutes(real.eigsh)
@traced
def eigsh(
    A: Any, k: Int = 6, M: Any = None, sigma: Any = None, which: str = "LM", v0: Any = None, ncv: Any = None,
    maxiter: Any = None, tol: Any = 0, return_eigenvectors: bool = True, *, mode: str = "normal",
) -> Any:  # fmt: skip
    only("mode", mode, "normal")
    n, k = side_of(A := as_sparse(A)), operator.index(k)
    sizes.presume_above(n, k, "eigsh is compiled for fewer eigenvalues than rows")
    mass = identity(scipy.sparse.identity, n, A.dtype, "csr") if M is None else as_sparse(M)
    if A.dtype.kind != "f" or mass.dtype != A.dtype or k < 1 or session().stack.catching:
        raise Unsupported("eigsh is compiled for real matrices of one dtype, outside a try block")
    agreed_size(n, side_of(mass), ValueError, "the shapes of A and M differ")
    given = tuple(name for name, value in (("M", M), ("sigma", sigma), ("v0", v0)) if value is not None)
    counts = {name: operator.index(value) for name, value in (("ncv", ncv), ("maxiter", maxiter)) if value is not None}
    primitive = Eigenpairs(
        k, bool(return_eigenvectors), given, (("which", which), ("tol", float(tol)), *counts.items())
    )
    start = (
        zeros([n], A.dtype) if v0 is None else convert(with_shape(v0, [n], ValueError, "v0 has a wrong shape"), A.dtype)
    )
    values, vectors = primitive(*A.rows()[:3], *mass.rows()[:3], convert(0 if sigma is None else sigma, FLOAT), start)
    return (values, vectors) if return_eigenvectors else values
