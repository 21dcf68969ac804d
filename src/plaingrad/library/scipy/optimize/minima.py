"""Minima, which SciPy finds."""

from __future__ import annotations

import itertools
import warnings
from typing import Any

import numpy as np
from scipy import optimize

from plaingrad.frontend.state.session import resolve
from plaingrad.library.scipy.optimize.conditions import differentiated_as, minimiser, minimum
from plaingrad.library.scipy.optimize.constraints import read_bounds, read_constraints, spread
from plaingrad.library.scipy.optimize.delegation import Compiled, Reported, as_pair, as_tuple, delegate, optional, start
from plaingrad.library.scipy.optimize.systems import first_result
from plaingrad.library.support.callbacks import Parameters, as_inexact, takes_callbacks, vjp
from plaingrad.library.support.operands import inexact, strong
from plaingrad.library.support.replicas import assemble, substitutes
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged

# The methods that heed each. The others warn, and go on without.
_CONSTRAINED = ("", "cobyla", "cobyqa", "slsqp", "trust-constr")
_BOUNDED = (*_CONSTRAINED, "nelder-mead", "powell", "l-bfgs-b", "tnc")
_BY_LINE_SEARCH = ("", "bfgs", "cg", "l-bfgs-b", "newton-cg")  # Their status is 2 when that finds no descent.


def _name(method: Any) -> str:
    if not isinstance(method, str | None):
        raise Unsupported("a method of the user's own is not compiled")
    return (method or "").lower()


@implements(optimize.minimize)
@takes_callbacks("fun", "args", "jac", "hess", "hessp", "bounds", "constraints")
def minimize(
    fun: Any,
    x0: ArrayLike,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: Any = None,
    callback: Any = None,
    options: dict[str, Any] | None = None,
) -> Reported:
    x0, args, name = np.atleast_1d(start(x0)), as_tuple(args), _name(method)
    if x0.ndim > 1:
        raise Unsupported("minimize starts from a matrix")
    given = {
        "jac": optional(jac, [x0], args),
        "hess": optional(hess, [x0], args),
        "hessp": optional(hessp, [x0, x0], args),
    }
    f = Compiled.of(fun, [x0], args, finish=as_pair if given["jac"] is True else as_inexact)
    box, others = None if resolve(bounds) is None else read_bounds(bounds), read_constraints(constraints, x0)
    if (box and name not in _BOUNDED) or (others and name not in _CONSTRAINED):
        raise Unsupported(f"{method} would ignore its bounds or constraints")
    makers, functions, value = (
        [each.make for each in others],
        [each.function for each in others],
        first_result(f.callback),
    )
    groups = [f.parameters, *(each.parameters for each in others)]
    parameters, ends = list(itertools.chain(*groups)), list(itertools.accumulate(map(len, groups)))

    def solve(*args: Any, bounds: Any, constraints: Any, **kwargs: Any) -> Any:
        made = [make(**entries) for make, entries in zip(makers, constraints)]
        return optimize.minimize(*args, bounds=bounds and optimize.Bounds(*bounds), constraints=made, **kwargs)

    def objective(parameters: Parameters, x: Staged) -> Staged:
        return np.sum(value(parameters[: ends[0]], x))

    def constrained(parameters: Parameters, x: Staged) -> Staged:
        return np.concatenate([each(parameters[a:b], x) for each, a, b in zip(functions, ends, ends[1:])])

    kinds = {"x": x0.shape, "fun": float, "success": bool, "status": int, "nfev": int}
    given |= {"method": method, "tol": tol, "callback": callback, "options": options}
    counts = {} if name == "cobyla" else {"nit": int}
    fields = delegate(solve, kinds | counts, f, x0, bounds=box, constraints=[c.options for c in others], **given)
    lower, upper = zip(spread(box[:2] if box else (-np.inf, np.inf), x0.size), *(each.limits for each in others))
    limits = (strong(np.concatenate(lower)), strong(np.concatenate(upper))) if box or others else None
    x = minimiser(objective, parameters, fields["x"], fields["success"], limits, constrained if others else None)
    if others:
        least = differentiated_as(fields["fun"], objective, f.parameters, x)
    else:
        has_stalled = (fields["status"] == 2) & (name in _BY_LINE_SEARCH)
        least = minimum(fields["fun"], objective, f.parameters, x, fields["success"], has_stalled, limits)
    return assemble(Reported, **fields | {"x": x, "fun": least})


@implements(optimize.minimize_scalar)
@takes_callbacks("fun", "args")
def minimize_scalar(
    fun: Any,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: str | None = None,
    tol: Any = None,
    options: dict[str, Any] | None = None,
) -> Reported:
    is_bounded = _name(method) == "bounded" or (method is None and bounds is not None)
    f = Compiled.of(fun, [np.float64(0)], as_tuple(args))
    if (
        f.rank
        or is_bounded != (bounds is not None)
        or any(strong(x).ndim > 1 for x in (bracket, bounds) if x is not None)
    ):
        raise Unsupported("minimize_scalar is compiled only on numbers, and with bounds only for its bounded method")
    kinds = {"x": float, "fun": float, "success": bool, "nfev": int, "nit": int} | (
        {"status": int} if is_bounded else {}
    )
    fields = delegate(optimize.minimize_scalar, kinds, f, bracket, bounds, method=method, tol=tol, options=options)
    callback, limits = f.callback, spread([bounds[0], bounds[1]], 1) if is_bounded else None
    x = minimiser(lambda given, x: callback(given, x[0]), f.parameters, fields["x"][None], fields["success"], limits)[0]
    return assemble(Reported, **fields | {"x": x, "fun": differentiated_as(fields["fun"], callback, f.parameters, x)})


@substitutes(optimize.brent)
def _brent(
    func: Any, args: Any = (), brack: Any = None, tol: float = 1.48e-8, full_output: int = 0, maxiter: int = 500
) -> Any:
    found = optimize.minimize_scalar(func, brack, args=args, options={"xtol": tol, "maxiter": maxiter})
    return (found.x, found.fun, found.nit, found.nfev) if full_output else found.x


@substitutes(optimize.fminbound)
def _fminbound(
    func: Any,
    x1: Any,
    x2: Any,
    args: Any = (),
    xtol: float = 1e-5,
    maxfun: int = 500,
    full_output: int = 0,
    disp: int = 1,
) -> Any:
    if disp > 1:
        raise Unsupported("fminbound prints")
    found = optimize.minimize_scalar(func, bounds=(x1, x2), args=args, options={"xatol": xtol, "maxiter": maxfun})
    if disp and found.status:
        warnings.warn("fminbound has not converged", optimize.OptimizeWarning, stacklevel=2)
    return (found.x, found.fun, found.status, found.nfev) if full_output else found.x


@implements(optimize.rosen)
def rosen(x: ArrayLike) -> Staged:
    x = inexact(x)
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2, axis=0)


@implements(optimize.rosen_der)
def rosen_der(x: ArrayLike) -> Staged:
    return vjp(lambda x: np.sum(rosen(x)), [start(x)], 1.0)[1][0]
