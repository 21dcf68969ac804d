"""Matrix logarithms and powers, and Riccati's equations. SciPy gives the values, and identities the derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg._solve_toeplitz import levinson

from plaingrad.frontend import prelude
from plaingrad.ir import BOOL, FLOAT, ArrayType, Const
from plaingrad.library.scipy.linalg.exponential import exponential
from plaingrad.library.scipy.linalg.operands import one_matrix
from plaingrad.library.scipy.linalg.wrappers import fitted, square
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import offsets
from plaingrad.library.support.implicit import implicit
from plaingrad.library.support.operands import NDArray, filled, inexact, promoted, strong
from plaingrad.library.support.pure_calls import INT, agrees, modelled, pure_call, without_derivative
from plaingrad.library.support.replicas import substitutes, traced
from plaingrad.library.support.results import fresh, weak
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg.elimination import inverse, solve
from plaingrad.primitives.linalg.matrices import adjoint, identity_like
from plaingrad.primitives.linalg.sylvester import square_root, sylvester
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast, zeros
from plaingrad.primitives.surrogates import special_case
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Real, Staged, atom_of

COMPLEX = np.dtype(complex)
ROOTS = 7  # They bring the eigenvalues of a matrix of doubles that is not singular to rounding close to 1.


def _matrix(a: ArrayLike) -> Staged:
    a = inexact(filled(a))
    if a.ndim != 2 or a.dtype not in (FLOAT, COMPLEX):
        raise Unsupported("this function is compiled for one matrix of doubles")
    return a


def _logarithm(a: Staged) -> Staged:
    """Inverse scaling and squaring, around Gauss's rule for log(1 + x), the integral of x / (1 + t x) from 0 to 1."""
    nodes, weights = (part[:, None, None] / 2 for part in np.polynomial.legendre.leggauss(12))
    (root,) = for_loop(ROOTS, lambda _, root: [square_root(root)], [convert(a, COMPLEX)])
    x = broadcast(root - identity_like(a), (len(nodes), *a.shape))
    return strong(2**ROOTS * np.sum(weights * solve(identity_like(a) + (nodes + 0.5) * x, x), 0))


def _with_kind(a: NDArray, *power: float) -> tuple[NDArray, bool]:
    found = scipy.linalg.fractional_matrix_power(a, *power) if power else scipy.linalg.logm(a)
    return found, np.isrealobj(found)


_with_kind.draws = True  # type: ignore[attr-defined]  # Its estimates of norms move the global generator.


def _of_kind(values: NDArray, is_real: bool) -> NDArray:
    return values.real.copy() if is_real else values


def _matrix_function(model: Staged, a: Staged, *power: Real) -> object:
    if all(isinstance(atom_of(x), Const) for x in (a, *power)):
        raise Unsupported("a function of constants is folded")
    values, is_real = pure_call(_with_kind, [model.type, ArrayType((), BOOL)], a, *power)
    values = modelled(values, model, agrees(values, model))
    return values if a.dtype == COMPLEX else prelude.run(_of_kind, values, is_real)


@substitutes(scipy.linalg.logm)
@traced
def logm(A: ArrayLike) -> object:
    return _matrix_function(_logarithm(a := square(_matrix(A))), a)


@substitutes(scipy.linalg.fractional_matrix_power)
@traced
def fractional_matrix_power(A: ArrayLike, t: Real) -> object:
    if strong(A).dtype.kind not in "fc":
        raise Unsupported("a whole power of a matrix of ints is not compiled")
    return _matrix_function(exponential(t * _logarithm(a := square(_matrix(A)))), a, t)


def _continuous(x: Staged, a: Staged, b: Staged, q: Staged, r: Staged, s: Staged) -> tuple[Staged, Staged]:
    """The residual, and the gain of the regulator."""
    gain = solve(r, adjoint(b) @ x + adjoint(s))
    return adjoint(a) @ x + x @ a - (x @ b + s) @ gain + q, gain


def _discrete(x: Staged, a: Staged, b: Staged, q: Staged, r: Staged, s: Staged) -> tuple[Staged, Staged]:
    gain = solve(r + adjoint(b) @ x @ b, adjoint(b) @ x @ a + adjoint(s))
    return adjoint(a) @ x @ a - x - (adjoint(a) @ x @ b + s) @ gain + q, gain


def _riccati(
    original: Any,
    equation: Callable[..., tuple[Staged, Staged]],
    a: ArrayLike,
    b: ArrayLike,
    q: ArrayLike,
    r: ArrayLike,
    e: None = None,
    s: ArrayLike | None = None,
    balanced: bool = True,
) -> Staged:
    """The derivative solves Lyapunov's equation for the closed loop."""
    only("e", e, None)
    a, b, q, r, *cross = promoted(*(_matrix(np.atleast_2d(strong(x))) for x in (a, b, q, r, s) if x is not None))
    states, controls = b.shape
    given = fitted(a, states, states), b, fitted(q, states, states), fitted(r, controls, controls)
    cross = [fitted(x, states, controls) for x in cross]
    (solution,) = pure_call(original, [given[0].type], *given, None, *cross, balanced=balanced)

    def residual(parameters: tuple[Staged, ...], x: Staged) -> Staged:
        found = equation(x, *parameters)[0]
        return (found + adjoint(found)) / 2

    def linear_solve(_: object, parameters: tuple[Staged, ...], x: Staged, change: Staged) -> Staged:
        loop = parameters[0] - parameters[1] @ equation(x, *parameters)[1]
        if equation is _discrete:  # Cayley's transform takes the unit disc to the left half plane.
            shifted = inverse(loop + identity_like(loop))
            loop, change = identity_like(loop) - 2 * shifted, 2 * adjoint(shifted) @ change @ shifted
        return sylvester(adjoint(loop), loop, change)

    return fresh(implicit(residual, [*given, *(cross or [zeros(b.shape, b.dtype)])], solution, solve=linear_solve))


for _original, _equation in (
    (scipy.linalg.solve_continuous_are, _continuous),
    (scipy.linalg.solve_discrete_are, _discrete),
):
    implements(_original)(functools.partial(_riccati, _original, _equation))


@implements(levinson)
def solve_by_levinson(a: Staged, b: Staged) -> tuple[Staged, Staged]:
    (n,) = b.shape
    x, reflections = pure_call(levinson, [b.type, ArrayType([None], b.dtype)], a, b)
    whole = fitted(a, sizes.plus(sizes.times(2, n), -1))[n - 1 - offsets(n, n)]
    return modelled(x, solve(square(whole), b[:, None])[:, 0]), without_derivative(reflections, a, b)


@implements(scipy.linalg.bandwidth)
def bandwidth(a: ArrayLike) -> tuple[Staged, ...]:
    a = one_matrix(strong(a))
    widths = zip(pure_call(scipy.linalg.bandwidth, [INT, INT], a), (np.maximum(n - 1, 0) for n in a.shape))
    return tuple(weak(where(special_case(width < most, np.sum(a)), width, most)) for width, most in widths)


def _symmetry(test: Callable[..., Any], a: ArrayLike, atol: Any = None, rtol: Any = None) -> Staged:
    a = one_matrix(strong(a))
    return weak(special_case(pure_call(test, [ArrayType((), BOOL)], a, atol, rtol)[0], np.sum(a)))


for _test in scipy.linalg.issymmetric, scipy.linalg.ishermitian:
    implements(_test)(functools.partial(_symmetry, _test))
