"""Bounds and constraints in all of SciPy's spellings, as limits on the unknowns and on functions of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from plaingrad.frontend.operations import interop
from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.structures.pytrees import children_of
from plaingrad.frontend.values.queries import class_of
from plaingrad.library.scipy.optimize.conditions import Limits
from plaingrad.library.scipy.optimize.delegation import Compiled, optional
from plaingrad.library.support.callbacks import Parameters
from plaingrad.library.support.implicit import Residual
from plaingrad.library.support.operands import as_real
from plaingrad.library.support.replicas import Replica
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Staged


class Bounds(Replica, stands_for=optimize.Bounds):
    def __init__(self, lb: Any = -np.inf, ub: Any = np.inf, keep_feasible: Any = False) -> None:
        lb, ub, keep = np.broadcast_arrays(np.atleast_1d(lb), np.atleast_1d(ub), np.atleast_1d(keep_feasible))
        self.lb, self.ub, self.keep_feasible = lb, ub, keep.astype(bool)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        return dict(vars(real))

    def rebuild(self) -> Any:
        return optimize.Bounds(**vars(self))


class LinearConstraint(Replica, stands_for=optimize.LinearConstraint):
    def __init__(self, A: Any, lb: Any = -np.inf, ub: Any = np.inf, keep_feasible: Any = False) -> None:
        self.A = np.atleast_2d(A).astype(np.float64)
        rows = self.A.shape[:1]
        self.lb, self.ub = np.broadcast_to(lb, rows).astype(np.float64), np.broadcast_to(ub, rows).astype(np.float64)
        self.keep_feasible = np.broadcast_to(keep_feasible, rows).astype(bool)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        return dict(vars(real)) if type(real.A) is np.ndarray else None

    def rebuild(self) -> Any:
        return optimize.LinearConstraint(**vars(self))


class NonlinearConstraint(Replica, stands_for=optimize.NonlinearConstraint):
    """With no `hess`, the real one holds a quasi-Newton update, which each solve starts afresh."""

    def __init__(
        self, fun: Any, lb: Any, ub: Any, jac: Any = "2-point", hess: Any = None, keep_feasible: Any = False
    ) -> None:
        self.fun, self.lb, self.ub, self.jac, self.keep_feasible = fun, lb, ub, jac, keep_feasible
        if hess is not None:
            self.hess = hess

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        state, default = dict(vars(real)), optimize.BFGS()
        if any(state.pop(name) is not None for name in ("finite_diff_rel_step", "finite_diff_jac_sparsity")):
            return None
        settings = ("exception_strategy", "min_curvature", "init_scale")
        if type(real.hess) is optimize.BFGS and all(getattr(real.hess, n) == getattr(default, n) for n in settings):
            del state["hess"]
        return state

    def rebuild(self) -> Any:
        return optimize.NonlinearConstraint(**vars(self))


def entries_of(value: Any) -> dict[Any, Any]:
    if (entries := children_of(value)) is None:
        raise Unsupported("its bounds or constraints are objects that Python holds")
    return entries


def spread(limits: Sequence[Any], size: Any) -> Limits:
    lower, upper = (np.broadcast_to(as_real(limit), (size,)) for limit in limits)
    return lower, upper


def read_bounds(bounds: Any) -> tuple[Any, Any, Any]:
    """The arguments of the `Bounds` for one of those, or for a pair for each unknown, in which None is no bound."""
    if class_of(bounds := resolve(bounds)) is optimize.Bounds:
        lower, upper, keep = (interop.export(entries_of(bounds)[name]) for name in ("lb", "ub", "keep_feasible"))
        return lower, upper, keep
    if isinstance(bounds, Staged) and bounds.ndim == 2 and bounds.shape[1] == 2:
        return bounds[:, 0], bounds[:, 1], False
    pairs = [tuple(interop.export(pair)) for pair in entries_of(bounds).values()]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise Unsupported("its bounds are not pairs")
    lower = as_real([-np.inf if limit is None else limit for limit, _ in pairs])
    return lower, as_real([np.inf if limit is None else limit for _, limit in pairs]), False


@dataclass(frozen=True)
class Constraint:
    """`limits` on `function(parameters, x)`. At run time, `make(**options)` is what SciPy takes."""

    function: Residual
    parameters: Parameters
    limits: Limits
    make: Any
    options: dict[str, Any]


def read_constraints(constraints: Any, x: Staged) -> list[Constraint]:
    if (constraints := resolve(constraints)) is None:
        return []
    items = entries_of(constraints).values() if class_of(constraints) in (list, tuple) else [constraints]
    return [_read(resolve(item), x) for item in items]


def _read(constraint: Any, x: Staged) -> Constraint:
    kind, entries = class_of(constraint), entries_of(constraint)
    options = {name: interop.export(entries[name]) for name in entries.keys() - {"fun", "jac", "hess", "args"}}
    if kind is optimize.LinearConstraint:
        return Constraint(lambda given, x: given[0] @ x, (options["A"],), (options["lb"], options["ub"]), kind, options)
    if kind not in (dict, optimize.NonlinearConstraint) or "fun" not in entries:
        raise Unsupported("a constraint is of a kind that is not compiled")
    args = entries.get("args", ())
    options["fun"] = f = Compiled.of(entries["fun"], [x], args)
    values = f.callback(f.parameters, x).ravel()
    for name, examples in ("jac", [x]), ("hess", [x, values]):
        if name in entries:
            options[name] = optional(entries[name], examples, args)
    if kind is dict:
        limits = 0.0, 0.0 if str(options.get("type")).lower() == "eq" else np.inf
    else:
        limits = options["lb"], options["ub"]
    callback = f.callback
    return Constraint(
        lambda given, x: callback(given, x).ravel(), f.parameters, spread(limits, values.size), kind, options
    )
