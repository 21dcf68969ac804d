"""The implicit function theorem: the derivative of a solver's result comes from the equation that it solves.

    residual(parameters, x) = 0   gives   dx = -(∂residual/∂x)⁻¹ (∂residual/∂parameters) dparameters

    f, parameters = convert(func, [x0], args)
    x, converged = hooks.stage(_iterate, f, parameters, x0)  # In any way at all: it is never differentiated.
    x = implicit(f, parameters, x, converged)

The rule is written in terms of its own result, so it holds at every order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from plaingrad.library.support.callbacks import CustomFunction, Parameters, held, jacobian, jvp
from plaingrad.primitives.control import conform
from plaingrad.primitives.elementwise import scale
from plaingrad.primitives.linalg.elimination import Solve, factored
from plaingrad.primitives.linalg.matrices import diagonal
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.staged import Operand, Staged, Tangents, wrap

Residual = Callable[[Parameters, Staged], Staged]
# From the residual, the parameters, x and b, the v for which (∂residual/∂x) v = b. It is linear in b, and must have
# derivatives in all of them. It may return a pair, of v and whether the theorem applies at x.
LinearSolve = Callable[[Residual, Parameters, Staged, Staged], Staged | tuple[Staged, Staged]]


def nan_unless(condition: Operand, tangent: Staged) -> Staged:
    """The tangent, or else NaN wherever it is not zero. It is linear, and so poisons a cotangent too."""
    return scale(tangent, np.where(condition, 1.0, np.nan).astype(tangent.dtype))


def void_unless(condition: Staged, tangent: Staged, sources: Tangents) -> Staged:
    """As `nan_unless`. If a scalar condition fails, it is NaN in every source, even one in which it would be zero.

    At a jump, a residual has no slope in the parameter that moves the jump, and with it the solution.
    """
    poison = np.where(condition, 0.0, np.nan)[()]
    moves = [source.real for source in sources if source is not None and not condition.ndim]
    return sum((np.sum(scale(move, poison.astype(move.dtype))) for move in moves), nan_unless(condition, tangent))


def solve_elementwise(residual: Residual, parameters: Parameters, x: Staged, b: Staged) -> Staged:
    """For a diagonal Jacobian, as that of a scalar is."""
    slope = jvp(lambda x: residual(parameters, x), [x], [1.0])[1]
    return scale(b, 1 / np.where(slope == 0, np.nan, slope))


def solve_dense(residual: Residual, parameters: Parameters, x: Staged, b: Staged) -> Staged:
    """By LU factorisation of the whole Jacobian."""
    matrix = reshape(jacobian(lambda x: residual(parameters, x), x)[1], (x.size, x.size))
    return reshape(solve_regular(matrix, reshape(b, (x.size,))), x.shape)


def solve_regular(matrix: Staged, b: Staged) -> Staged:
    """matrix⁻¹ b for a vector, or NaN if it is singular to rounding, whatever the units of its rows and columns."""
    size = np.abs(held([matrix])[0])
    rows = 1 / np.max(size, axis=1, initial=np.finfo(size.dtype).tiny)[:, None]
    columns = 1 / np.max(size * rows, axis=0, initial=np.finfo(size.dtype).tiny)
    balanced = matrix * rows * columns
    factors, pivots = factored(balanced)
    is_regular = np.all(np.abs(diagonal(factors)) > 8 * np.finfo(size.dtype).eps * b.shape[0])
    found = Solve()(balanced, factors, pivots, nan_unless(is_regular, b)[:, None] * rows)
    return nan_unless(is_regular, found[:, 0] * columns)


def implicit(
    residual: Residual,
    parameters: Sequence[Staged],
    solution: Operand,
    converged: Operand = True,
    solve: LinearSolve | None = None,
) -> Staged:
    """`solution`, with the derivative in the parameters that keeps `residual(parameters, solution)` at zero.

    It is NaN where the solver has not `converged`, and at a singular Jacobian. `residual` and `solve` are traced when a
    transform needs them, and may read no staged value but their arguments.
    """

    def rule(primals: Parameters, tangents: Tangents) -> tuple[Parameters, Tangents]:
        (x,), given = root(*primals), primals[2:]
        change = jvp(lambda *moved: residual(moved, x), given, tangents[2:])[1]
        step = (solve or (solve_dense if x.ndim else solve_elementwise))(residual, given, x, -change)
        step, holds = (step[0], step[1] & primals[1]) if isinstance(step, tuple) else (step, primals[1])
        return (x,), [void_unless(holds, wrap(conform(step, x.type)), tangents[2:])]

    root = CustomFunction(lambda x, *_: [x], rule)
    return root(*held([solution, converged]), *parameters)[0]
