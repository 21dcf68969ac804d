"""Roots of systems of equations, which SciPy finds."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from plaingrad.library.scipy.optimize import delegation
from plaingrad.library.scipy.optimize.conditions import differentiated_as, isolated_root, minimiser
from plaingrad.library.scipy.optimize.delegation import Compiled, Reported, as_pair, as_tuple, delegate, optional, start
from plaingrad.library.support.callbacks import Callback, as_inexact, takes_callbacks
from plaingrad.library.support.implicit import Residual
from plaingrad.library.support.operands import as_array
from plaingrad.library.support.replicas import assemble
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged


def first_result(callback: Callback) -> Residual:
    """The function without the derivative that it may return beside its value."""
    return callback if callback.is_single else lambda parameters, x: callback(parameters, x)[0]


@implements(optimize.fsolve)
@takes_callbacks("func", "args", "fprime")
def fsolve(
    func: Any, x0: ArrayLike, args: Any = (), fprime: Any = None, full_output: Any = 0, *more: Any, **options: Any
) -> Any:
    def solve(f: Any, x0: Any, fprime: Any, more: Any, **options: Any) -> dict[str, Any]:
        record = delegation.as_record(*optimize.fsolve(f, x0, (), fprime, True, *more, **options))
        if record["status"] != 1 and not is_full:
            optimize.fsolve(f, x0, (), fprime, False, *more, **options)  # Only so does it warn.
        return record

    x0, args, is_full = start(x0).ravel(), as_tuple(args), bool(full_output)
    f = Compiled.of(func, [x0], args)
    kinds = {"x": x0.shape, "fvec": x0.shape, "nfev": int, "status": int}
    fields = delegate(solve, kinds, f, x0, optional(fprime, [x0], args), more, **options)
    x = isolated_root(f.callback, f.parameters, fields["x"], fields["status"] == 1)
    if not is_full:
        return x
    information = delegation.information(fields, differentiated_as(fields["fvec"], f.callback, f.parameters, x))
    return x, information, fields["status"], delegation.message_in(fields["report"])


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
    # Only MINPACK passes on the shape of the residuals, and only its "lm" takes more of them than there are unknowns.
    kinds: dict[str, Any] = {"x": x0.shape, "fun": (None,) * (max(f.rank, 1) if is_minpacks else 1)}
    kinds |= {"success": bool, "nfev": int} | ({} if is_minpacks else {"nit": int})
    kinds |= {} if method.lower() == "df-sane" else {"status": int}
    if is_minpacks and f.rank > 1:
        raise Unsupported("the function of root returns a matrix")
    fields = delegate(optimize.root, kinds, f, x0, method=method, jac=jac, tol=tol, callback=callback, options=options)
    if method.lower() == "lm" and f.callback.types[0].shape not in ((), x0.type.shape):
        x = minimiser(lambda given, x: half_square(residual(given, x)), f.parameters, fields["x"], fields["success"])
    else:
        x = isolated_root(residual, f.parameters, fields["x"], fields["success"])
    return assemble(Reported, **fields | {"x": x, "fun": differentiated_as(fields["fun"], residual, f.parameters, x)})


def half_square(residuals: Staged) -> Staged:
    return np.sum(residuals * residuals) / 2
