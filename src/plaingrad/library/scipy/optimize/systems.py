"""Roots of systems of equations, which SciPy finds unless a small one starts close to its root."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from plaingrad.ir import FLOAT
from plaingrad.library.scipy.optimize import delegation
from plaingrad.library.scipy.optimize.conditions import differentiated_as, isolated_root, minimiser
from plaingrad.library.scipy.optimize.delegation import (
    EPSILON,
    Compiled,
    Reported,
    as_pair,
    as_tuple,
    delegate,
    in_python,
    optional,
    start,
)
from plaingrad.library.support.callbacks import Callback, as_inexact, held, takes_callbacks
from plaingrad.library.support.implicit import Residual
from plaingrad.library.support.operands import as_array
from plaingrad.library.support.replicas import assemble
from plaingrad.primitives.control import FLAG, cond, for_loop, while_loop
from plaingrad.primitives.indexing import write_item
from plaingrad.primitives.linalg.elimination import solve
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Input, Operand, Staged

MOST_NATIVE = 16  # Unknowns. With more, a Jacobian for each step costs as much as the call of SciPy.
CONTRACTION = 0.3  # Of each step and residual to the last. Near two roots that are close, the steps only halve.
MOST_DRIFT = 0.6  # Of the Jacobian from the first, which `fsolve` keeps and only updates.
TRUST_RADIUS = 50  # Half of that with which `fsolve` starts, in lengths of the guess.


def first_result(callback: Callback) -> Residual:
    """The function without the derivative that it may return beside its value."""
    return callback if callback.is_single else lambda parameters, x: callback(parameters, x)[0]


def _by_newton(f: Compiled, xtol: Operand) -> list[Staged]:
    """Newton's method with forward differences, and whether it has converged fast from its very first step.

    If so, and the Jacobian has changed little, the guess was near a simple root. Powell's hybrid method begins with
    the same step, and ends at that root too.
    """
    (x0,), parameters = held(f.examples), held(f.parameters)
    n = int(x0.size)

    def iterate(x: Staged, _: Staged, *state: Staged) -> list[Input]:
        first, units, longest, largest, count = state
        nudges = (x + EPSILON**0.5 * np.where(x == 0, 1, np.abs(x))) - x
        points = x + np.eye(n + 1, n, -1) * nudges

        def evaluate(i: Staged, table: Staged) -> list[Staged]:
            return [write_item(table, i, f.callback(parameters, points[i]).astype(FLOAT).reshape(x.shape))]

        (values,) = for_loop(n + 1, evaluate, [np.zeros_like(points)])
        matrix = (values[1:] - values[0]).T / nudges
        step, weights = solve(matrix, values[0][:, None])[:, 0], np.linalg.norm(matrix, axis=0)
        units = np.where(count == 0, np.abs(x) + np.abs(step) + EPSILON * np.max(np.abs(x)), units)
        length, size, radius = np.max(np.abs(step) / units), np.linalg.norm(values[0]), np.linalg.norm(weights * x)
        is_trusted = np.linalg.norm(weights * step) <= TRUST_RADIUS * np.where(radius == 0, 1, radius)
        is_fast = (length <= CONTRACTION * longest) & (size <= CONTRACTION * largest) & (is_trusted | (count > 0))
        first = np.where(count == 0, matrix, first)
        is_fast &= np.max(np.abs(solve(first, matrix - first)) @ units / units) <= MOST_DRIFT
        is_done = is_fast & np.all(np.abs(step) <= xtol * np.maximum(np.abs(x), EPSILON**0.5 * units))
        return [is_fast & ~is_done & (count < 12), x - step, is_done, first, units, length, size, count + 1]

    return while_loop(True, iterate, [x0, False, np.eye(n), x0, np.inf, np.inf, 0])[:2]


@implements(optimize.fsolve)
@takes_callbacks("func", "args", "fprime")
def fsolve(
    func: Any, x0: ArrayLike, args: Any = (), fprime: Any = None, full_output: Any = 0, *more: Any, **options: Any
) -> Any:
    def in_full(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return delegation.as_record(*optimize.fsolve(*args, **kwargs))

    def in_brief(f: Any, x0: Any, args: Any, fprime: Any, *more: Any, **kwargs: Any) -> tuple[Any, bool]:
        x, _, status, _ = optimize.fsolve(f, x0, args, fprime, True, *more, **kwargs)
        if status != 1:
            optimize.fsolve(f, x0, args, fprime, False, *more, **kwargs)  # Only so does it warn.
        return x, status == 1

    x0, args = start(x0).ravel(), as_tuple(args)
    f, slopes = Compiled.of(func, [x0], args), optional(fprime, [x0], args)
    if full_output:
        kinds = {"x": x0.shape, "fvec": (None,) * f.rank, "nfev": int, "status": int}
        fields = delegate(in_full, kinds, f, x0, (), slopes, True, *more, **options)
        x = isolated_root(f.callback, f.parameters, fields["x"], fields["status"] == 1)
        information = delegation.information(fields, differentiated_as(fields["fvec"], f.callback, f.parameters, x))
        return x, information, fields["status"], delegation.message_in(fields["report"])

    def by_scipy() -> list[Staged]:
        return in_python(in_brief, [x0.type, FLAG], f, x0, (), slopes, *more, **options)

    size, is_plain = x0.type.size, slopes is None and not more and options.keys() <= {"xtol"}
    if is_plain and size in range(1, MOST_NATIVE + 1) and f.rank < 2 and f.callback.types[0].size == size:
        found = _by_newton(f, options.get("xtol", 1.49012e-8))
        x, converged = cond(found[1], lambda: found, by_scipy)
    else:
        x, converged = by_scipy()
    return isolated_root(f.callback, f.parameters, x, converged)


@implements(optimize.root)
@takes_callbacks("fun", "args", "jac")
def root(
    fun: Any,
    x0: ArrayLike,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: Any = None,
    callback: Any = None,
    options: dict[str, Any] | None = None,
) -> Reported:
    is_minpacks = method.lower() in ("hybr", "lm")
    x0, args = start(x0).ravel() if is_minpacks else as_array(start(x0)), as_tuple(args)
    jac = optional(jac, [x0], args)
    if not is_minpacks and (jac or not x0.ndim):
        raise Unsupported(f"root by {method} is compiled only for an array and with no jac")
    f = Compiled.of(fun, [x0], args, finish=as_pair if jac is True else as_inexact)
    residual = first_result(f.callback)
    kinds: dict[str, Any] = {"x": x0.shape, "fun": (None,) * (f.rank if is_minpacks else 1)}
    kinds |= {"success": bool, "nfev": int} | ({} if is_minpacks else {"nit": int})
    kinds |= {} if method.lower() == "df-sane" else {"status": int}
    fields = delegate(optimize.root, kinds, f, x0, method=method, jac=jac, tol=tol, callback=callback, options=options)
    if method.lower() == "lm" and f.callback.types[0].shape not in ((), x0.type.shape):  # It fits any number.
        x = minimiser(lambda given, x: half_square(residual(given, x)), f.parameters, fields["x"], fields["success"])
    else:
        x = isolated_root(residual, f.parameters, fields["x"], fields["success"])
    return assemble(Reported, **fields | {"x": x, "fun": differentiated_as(fields["fun"], residual, f.parameters, x)})


def half_square(residuals: Staged) -> Staged:
    return np.sum(residuals * residuals) / 2
