"""Iterative solvers. The derivative of A x = b is another solve, with A or its transpose, by the same method.

CG, Bi-CGSTAB and GMRES run natively on any operator. The others are SciPy's own, and need a matrix: under a
transform, GMRES solves their other problems.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg as real

from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.ir import FLOAT, INDEX, ArrayType, Atom
from plaingrad.library.scipy.sparse.compressed import Rows
from plaingrad.library.scipy.sparse.construction import as_sparse
from plaingrad.library.scipy.sparse.linalg import iterations
from plaingrad.library.scipy.sparse.linalg.direct import in_dtype, side_of
from plaingrad.library.scipy.sparse.matrices import Sparse
from plaingrad.library.support import callbacks, sizes
from plaingrad.library.support.arguments import only, read_int
from plaingrad.library.support.callbacks import CustomFunction, Parameters
from plaingrad.library.support.implicit import nan_unless
from plaingrad.library.support.operands import strong
from plaingrad.library.support.replicas import substitutes, traced
from plaingrad.library.support.results import agreed_size, weak, with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import conform
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import zeros
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Int, Staged, Tangents, wrap

LOOSEST = 1e-5  # The relative tolerance of a derivative, where `atol` would allow more.
LONG_CYCLE = 100  # Of GMRES where it serves for a method that does not restart.

Product = Callable[[Sequence[Staged], Staged], Staged]  # Of the parameters and a vector.
# From whether to transpose, the parameters, b, x0, rtol, atol and maxiter, the solution and the status.
Iteration = Callable[..., Any]


def _transposed(product: Product) -> Product:
    return lambda parameters, y: callbacks.vjp(lambda x: product(parameters, x), [zeros(y.shape, y.dtype)], y)[1][0]


def _differentiable(product: Product, iterate: Iteration) -> CustomFunction:
    """The function of b, x0, rtol, atol, maxiter and the parameters."""

    def again(transposed: bool, primals: Sequence[Staged], info: Staged, side: Staged) -> Staged:
        b, _, rtol, atol, most, *parameters = *callbacks.held(primals[:5]), *primals[5:]
        share = np.minimum(atol / np.maximum(np.linalg.norm(b), np.finfo(b.dtype).tiny), LOOSEST)
        share = np.maximum(np.maximum(rtol, share), 50 * np.finfo(b.dtype).eps)
        options = share, convert(0, FLOAT), np.maximum(most, 10 * b.shape[0])
        found, status = solvers[transposed](wrap(conform(side, b.type)), zeros(b.shape, b.dtype), *options, *parameters)
        is_solved = (info == 0) & (most != 0)  # With no steps allowed, SciPy reports a failure as 0.
        return np.where(status == 0, nan_unless(is_solved, found), np.nan)

    def solver(transposed: bool) -> CustomFunction:
        times = _transposed(product) if transposed else product

        def run(b: Staged, x0: Staged, rtol: Staged, atol: Staged, most: Staged, *parameters: Staged) -> list[Any]:
            start = np.where(np.any(b != 0), x0, 0)
            x, info = iterate(transposed, parameters, b, start, rtol, atol, weak(most))
            return [conform(x, b.type), convert(info, INDEX)]

        def jvp(primals: Parameters, tangents: Tangents) -> tuple[Parameters, Tangents]:
            x, info = solvers[transposed](*primals)
            change = callbacks.jvp(lambda *moved: times(moved, x), primals[5:], tangents[5:])[1]
            side = -change if tangents[0] is None else tangents[0] - change
            return (x, info), [again(transposed, primals, info, side), None]

        def backward(residuals: Sequence[Staged], cotangents: Sequence[Staged]) -> list[Any]:
            x, info, *primals = residuals
            y = again(not transposed, primals, info, cotangents[0])
            return [y, None, None, None, None, *callbacks.vjp(lambda *moved: times(moved, x), primals[5:], -y)[1]]

        def vjp(primals: Sequence[Staged]) -> Any:
            return (results := solvers[transposed](*primals)), (*results, *primals), backward

        return CustomFunction(run, jvp, vjp)

    solvers = solver(False), solver(True)
    return solvers[0]


def _vector(given: Any, n: Int, dtype: np.dtype[Any]) -> Staged:
    shape = (n, 1) if (given := strong(given)).ndim == 2 else (n,)
    return convert(
        with_shape(given, shape, ValueError, "the shapes of A and of a vector are incompatible").ravel(), dtype
    )


def _operands(n: Int, own: np.dtype[Any], b: Any, x0: Any, rtol: Any, atol: Any, most: Int) -> list[Staged]:
    dtype = np.result_type(*(each if each.kind in "fc" else FLOAT for each in (own, strong(b).dtype)))
    require(strong(atol) >= 0, ValueError, "atol must be a real, non-negative number")
    start = zeros([n], dtype) if x0 is None else _vector(x0, n, dtype)
    return [_vector(b, n, dtype), *callbacks.held([start, convert(rtol, FLOAT), convert(atol, FLOAT), read_int(most)])]


def _describe(A: Any) -> Any:
    return real.aslinearoperator(A).shape, A.dtype


def _multiply(x: Any, A: Any) -> Any:
    return A.dot(x)


def _as_product(A: Any, b: Staged) -> tuple[Product, Parameters]:
    function, parameters = callbacks.convert(_multiply, [b], (adopt(A),))
    if not np.can_cast(function.types[0].dtype, b.dtype, "same_kind"):
        raise Unsupported("an operator that is declared real gives complex numbers")
    return lambda given, x: wrap(conform(convert(function(given, x), x.dtype), x.type)), parameters


def _native(method: Any, A: Any, b: Any, x0: Any, rtol: Any, atol: Any, maxiter: Any, M: Any, restart: Any = 1) -> Any:
    shape, dtype = hooks.stage(_describe, A)
    n = agreed_size(shape[0], shape[1], ValueError, "the matrix must be square")
    operands, length = (
        _operands(n, dtype, b, x0, rtol, atol, 10 * n if maxiter is None else maxiter),
        operator.index(restart),
    )
    product, own = _as_product(A, operands[0])
    inverse, others = (None, ()) if M is None else _as_product(M, operands[0])

    def iterate(transposed: bool, given: Parameters, b: Staged, x0: Staged, rtol: Any, atol: Any, most: Int) -> Any:
        def bound(function: Product | None, parameters: Parameters) -> Any:
            if function is None:
                return np.copy
            if transposed and (method is not iterations.conjugate_gradients or b.dtype.kind == "c"):
                function = _transposed(function)
            return takes_staged_values(lambda x: function(parameters, x))

        functions = bound(product, given[: len(own)]), bound(inverse, given[len(own) :])
        tolerance = np.maximum(atol, rtol * np.linalg.norm(b))
        return hooks.stage(method, *functions, b, x0, tolerance, most, sizes.smaller(length, b.shape[0]))

    solve = _differentiable(lambda given, x: product(given[: len(own)], x), iterate)
    x, info = solve(*operands, *own, *callbacks.held(others))
    return x, weak(info)


def _short_recurrence(
    method: Any, A: Any, b: Any, x0: Any = None, *, rtol: Any = 1e-5, atol: Any = 0.0, maxiter: Any = None,
    M: Any = None, callback: None = None,
) -> Any:  # fmt: skip
    only("callback", callback, None)
    return _native(method, A, b, x0, rtol, atol, maxiter, M)


substitutes(real.cg)(traced(functools.partial(_short_recurrence, iterations.conjugate_gradients)))
substitutes(real.bicgstab)(traced(functools.partial(_short_recurrence, iterations.stabilised_biconjugate_gradients)))


@substitutes(real.gmres)
@traced
def gmres(
    A: Any, b: Any, x0: Any = None, *, rtol: Any = 1e-5, atol: Any = 0.0, restart: Any = None, maxiter: Any = None,
    M: Any = None, callback: None = None,
) -> Any:  # fmt: skip
    only("callback", callback, None)
    return _native(iterations.minimal_residuals, A, b, x0, rtol, atol, maxiter, M, 20 if restart is None else restart)


@dataclass(frozen=True)
class Iterate(Builtin):
    """SciPy's solver of that name, on compressed rows or their transpose. A negative `most` is its own default."""

    name = "sparse_iterate"
    inputs = ("data", "indices", "starts", "b", "x0", "rtol", "atol", "most")
    outputs = ("x", "info")
    solver: str
    transposed: bool

    def infer(self, *operands: Atom) -> tuple[ArrayType, ArrayType]:
        return operands[3].type, ArrayType((), INDEX)

    def compute(self, *operands: Any) -> tuple[Any, Any]:
        b, x0, rtol, atol, most = operands[3:]
        matrix = (scipy.sparse.csc_array if self.transposed else scipy.sparse.csr_array)(operands[:3], b.shape * 2)
        options = {"rtol": float(rtol)} | ({"atol": float(atol)} if atol else {})
        options |= {"maxiter": int(most)} if most >= 0 else {}
        x, info = getattr(real, self.solver)(matrix, b.copy(), x0.copy() if x0.any() else None, **options)
        return x.astype(b.dtype), np.int64(info)


def _by_scipy(
    name: str, A: Any, b: Any, x0: Any = None, *, rtol: Any = 1e-5, atol: Any = 0.0, maxiter: Any = None, M: Any = None
) -> Any:
    if (name == "minres" and not (isinstance(atol, float) and atol == 0)) or (name == "qmr" and M is not None):
        raise Unsupported(f"{name} does not take these arguments")
    if M is not None or not isinstance(A, Sparse | Staged):
        if maxiter is not None or not session().stack.is_transformed:
            raise Unsupported(f"{name} is compiled for a matrix, with no preconditioner")
        return _native(iterations.minimal_residuals, A, b, x0, rtol, atol, None, M, LONG_CYCLE)
    n = side_of(A := as_sparse(A))
    operands = _operands(n, A.dtype, b, x0, rtol, atol, -1 if maxiter is None else maxiter)

    def product(given: Sequence[Staged], x: Staged) -> Staged:
        return Rows(given[0], given[1], given[2], (x.shape[0], x.shape[0])).times(x)

    solve = _differentiable(product, lambda transposed, given, *rest: Iterate(name, transposed)(*given, *rest))
    x, info = solve(*operands, *in_dtype(A.rows(), operands[0].dtype)[:3])
    return x, weak(info)


for _name in ("bicg", "cgs", "gcrotmk", "lgmres", "minres", "qmr", "tfqmr"):
    substitutes(getattr(real, _name))(traced(functools.partial(_by_scipy, _name)))
