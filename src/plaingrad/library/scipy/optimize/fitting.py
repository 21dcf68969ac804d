"""Least squares, which SciPy solves. The derivatives use the whole Hessian, and so hold for large residuals too."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy import optimize

from plaingrad.frontend.operations import interop
from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.values.callables import Closure, Partial
from plaingrad.frontend.values.queries import class_of
from plaingrad.ir import INDEX, ArrayType
from plaingrad.library.scipy.optimize import delegation
from plaingrad.library.scipy.optimize.conditions import Limits, differentiated_as, minimiser, minimum
from plaingrad.library.scipy.optimize.constraints import read_bounds, spread
from plaingrad.library.scipy.optimize.delegation import Compiled, Reported, delegate, is_option, optional, start
from plaingrad.library.scipy.optimize.systems import half_square
from plaingrad.library.support.arguments import only
from plaingrad.library.support.callbacks import Function, Parameters, jacobian, takes_callbacks
from plaingrad.library.support.implicit import Residual
from plaingrad.library.support.operands import as_real
from plaingrad.library.support.replicas import assemble
from plaingrad.primitives.linalg.elimination import inverse
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged

# Robust losses, of the squared residuals.
_LOSSES: dict[str, Function] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * z / (np.sqrt(1 + z) + 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def _cost(residual: Residual, loss: str) -> Residual:
    """Its last parameter is the size of a residual at which the loss departs from the square."""
    only("loss", loss, *_LOSSES)

    def cost(parameters: Parameters, x: Staged) -> Staged:
        residuals, unit = residual(parameters[:-1], x), parameters[-1]
        return (
            half_square(residuals) if loss == "linear" else unit**2 * np.sum(_LOSSES[loss]((residuals / unit) ** 2)) / 2
        )

    return cost


def _limits(bounds: Any, size: Any) -> Limits | None:
    if bounds is None:
        return None
    return spread(
        read_bounds(bounds)[:2] if class_of(resolve(bounds)) is optimize.Bounds else interop.export(bounds), size
    )


@implements(optimize.least_squares)
@takes_callbacks("fun", "jac", "bounds", "args", "kwargs")
def least_squares(
    fun: Any,
    x0: ArrayLike,
    jac: Any = "2-point",
    bounds: Any = None,
    method: str = "trf",
    *,
    args: Any = (),
    kwargs: Any = None,
    **options: Any,
) -> Reported:
    x0, kwargs, loss = np.atleast_1d(start(x0)), resolve(kwargs), options.get("loss", "linear")
    f = Compiled.of(fun, [x0], args, kwargs)
    if x0.ndim > 1 or f.rank > 1:
        raise Unsupported("least_squares is given a matrix")
    residual, limits = f.callback, _limits(bounds, x0.size)
    cost, parameters = _cost(residual, loss), [*f.parameters, as_real(options.get("f_scale", 1.0))]
    count = residual(f.parameters, x0).size
    kinds = {"x": x0.shape, "cost": float, "fun": (count,), "success": bool, "status": int, "nfev": int}
    derivative = optional(jac, [x0], args, kwargs)
    slopes = {"jac": (count, x0.size)} if loss == "linear" else {}
    fields = delegate(
        optimize.least_squares, kinds | slopes, f, x0, derivative, limits or (-np.inf, np.inf), method, **options
    )
    fields["x"] = x = minimiser(cost, parameters, fields["x"], fields["success"], limits)
    fields["cost"] = minimum(fields["cost"], cost, parameters, x, fields["success"], bounds=limits)
    fields["fun"] = differentiated_as(fields["fun"], residual, f.parameters, x)
    if slopes:
        fields["jac"] = differentiated_as(fields["jac"], lambda given, x: _slopes(residual, given, x), f.parameters, x)
    return assemble(Reported, **fields)


@implements(optimize.leastsq)
@takes_callbacks("func", "args", "Dfun")
def leastsq(
    func: Any, x0: ArrayLike, args: Any = (), Dfun: Any = None, full_output: Any = False, *more: Any, **options: Any
) -> tuple[Staged, Staged]:
    only("full_output", bool(full_output), False)
    x0, args = start(x0).ravel(), delegation.as_tuple(args)
    f, slopes = Compiled.of(func, [x0], args), optional(Dfun, [x0], args)
    types, residual = [x0.type, ArrayType((), INDEX)], f.callback
    x, status = delegation.in_python(optimize.leastsq, types, f, x0, (), slopes, False, *more, **options)
    return minimiser(lambda *point: half_square(residual(*point)), f.parameters, x, status <= 4), delegation.weak(
        status
    )


def _slopes(residual: Residual, parameters: Parameters, x: Staged) -> Staged:
    return jacobian(lambda x: residual(parameters, x), x)[1]


def _parameter_count(model: Any) -> int:
    """How many arguments follow the independent variable."""
    if isinstance(model := resolve(model), Partial) and not model.kwargs:
        return _parameter_count(model.function) - len(model.args)
    if inspect.isfunction(call := inspect.getattr_static(class_of(model), "__call__", None)):
        return call.__code__.co_argcount - 2
    if not isinstance(model, Closure) or model.node is None:
        raise Unsupported("curve_fit needs p0 for a model of this kind")
    return len(model.node.args.posonlyargs) + len(model.node.args.args) - 1


def _on_vector(x: Any, count: int, model: Any, xdata: Any) -> Any:
    return model(xdata, *[x[i] for i in range(count)])


@implements(optimize.curve_fit)
@takes_callbacks("f", "jac", "bounds")
def curve_fit(
    f: Any,
    xdata: ArrayLike,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = None,
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    only("nan_policy", nan_policy, None, "raise")
    xdata, ydata, noise = start(xdata), start(ydata), start(1.0 if sigma is None else sigma)
    count = _parameter_count(f) if p0 is None else int(start(p0).size)
    if count < 1 or ydata.ndim != 1 or not xdata.ndim or noise.ndim > 2 or options.keys() & {"Dfun", "kwargs"}:
        raise Unsupported("curve_fit is compiled only for a vector of data, and a model with parameters")
    model = Compiled.of(_on_vector, [np.ones(count)], (count, f, xdata))
    slopes = optional(jac, [], ()) if is_option(jac) else Compiled.of(_on_vector, [np.ones(count)], (count, jac, xdata))
    predict, loss, is_absolute = model.callback, options.get("loss", "linear"), bool(absolute_sigma)
    names = [inspect.Parameter(f"p{n}", inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in range(count + 1)]

    def unpacking(function: Any) -> Any:
        def call(_: Any, *x: Any) -> Any:
            return function(x)

        call.__signature__ = inspect.Signature(names)  # type: ignore[attr-defined]
        return call if callable(function) else function

    def solve(model: Any, slopes: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        found = optimize.curve_fit(unpacking(model), *args, jac=unpacking(slopes), full_output=True, **kwargs)
        return delegation.as_record(found[0], found[2], found[4], found[3], found[1])

    def residual(parameters: Parameters, x: Staged) -> Staged:
        misfit, noise = predict(parameters[2:], x) - parameters[0], parameters[1]
        return np.linalg.solve(np.linalg.cholesky(noise), misfit) if noise.ndim == 2 else misfit / noise

    def covariance(parameters: Parameters, x: Staged) -> Staged:
        residuals, matrix = jacobian(lambda x: residual(parameters, x), x)
        variance = 1.0 if is_absolute else residuals @ residuals / (residuals.size - count)
        return inverse(matrix.T @ matrix) * (variance if loss == "linear" else np.nan)

    limits, parameters = _limits(bounds, count), [ydata, noise, *model.parameters]
    kinds = {"x": (count,), "cov": (count, count), "fvec": ydata.shape, "nfev": int, "status": int}
    given = xdata, ydata, p0, sigma, is_absolute, check_finite, limits or (-np.inf, np.inf), method
    fields = delegate(solve, kinds, model, slopes, *given, nan_policy=nan_policy, **options)
    unit = as_real(options.get("f_scale", 1.0))
    x = minimiser(_cost(residual, loss), [*parameters, unit], fields["x"], True, limits)
    fit = x, differentiated_as(fields["cov"], covariance, parameters, x)
    if not full_output:
        return fit
    information = delegation.information(fields, differentiated_as(fields["fvec"], residual, parameters, x))
    return *fit, information, delegation.message_in(fields["report"]), fields["status"]


def _misfit(parameters: Parameters, x: Staged) -> Staged:
    return parameters[0] @ x - parameters[1]


@implements(optimize.lsq_linear)
@takes_callbacks("bounds")
def lsq_linear(A: ArrayLike, b: ArrayLike, bounds: Any = (-np.inf, np.inf), **options: Any) -> Reported:
    if (matrix := start(A)).ndim != 2 or (targets := start(b)).ndim != 1:
        raise Unsupported("lsq_linear is compiled only for a matrix and a vector")
    given, limits = [matrix, targets], _limits(bounds, matrix.shape[1])
    kinds = {"x": matrix.shape[1:], "cost": float, "fun": targets.shape, "success": bool, "status": int}
    fields, cost = delegate(optimize.lsq_linear, kinds, *given, limits, **options), _cost(_misfit, "linear")
    fields["x"] = x = minimiser(cost, [*given, as_real(1.0)], fields["x"], fields["success"], limits)
    fields["cost"] = differentiated_as(fields["cost"], lambda *point: half_square(_misfit(*point)), given, x)
    return assemble(Reported, **fields | {"fun": differentiated_as(fields["fun"], _misfit, given, x)})


@implements(optimize.nnls)
def nnls(A: ArrayLike, b: ArrayLike, *, maxiter: Any = None) -> tuple[Staged, Staged]:
    matrix, targets = as_real(A), as_real(b)
    if matrix.ndim != 2 or targets.ndim != 1:
        raise Unsupported("nnls is compiled only for a matrix and a vector")
    types, given = [delegation.floats(matrix.shape[1:]), delegation.floats(())], [matrix, targets]
    x, distance = delegation.in_python(optimize.nnls, types, *given, maxiter=maxiter)
    x = minimiser(lambda *point: half_square(_misfit(*point)), given, x, True, spread((0.0, np.inf), x.size))
    distance = differentiated_as(distance, lambda *point: np.linalg.norm(_misfit(*point)), given, x)
    return x, delegation.weak(distance)
