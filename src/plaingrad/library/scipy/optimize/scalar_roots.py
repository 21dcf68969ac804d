"""Roots of functions of one variable, and fixed points. All but `toms748` and `newton` on arrays are native loops."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from plaingrad.frontend.operations import interop
from plaingrad.ir import BOOL, FLOAT
from plaingrad.library.scipy.optimize.brackets import (
    CONVERGED,
    EXHAUSTED,
    FLAT,
    NOT_A_NUMBER,
    SAME_SIGNS,
    Outcome,
    Search,
)
from plaingrad.library.scipy.optimize.conditions import isolated_root
from plaingrad.library.scipy.optimize.delegation import (
    EPSILON,
    Compiled,
    as_tuple,
    delegate,
    floats,
    in_python,
    is_option,
    start,
    weak,
)
from plaingrad.library.support.arguments import only
from plaingrad.library.support.callbacks import Function, as_inexact, held, takes_callbacks
from plaingrad.library.support.operands import as_array, strong
from plaingrad.library.support.replicas import Message, Record, Wording, assemble
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond, conform, while_loop
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Operand, Staged, lift

XTOL, RTOL = 2e-12, 4 * EPSILON
_NAN, _SIGNS = "The function value at x={} is NaN; solver cannot continue.", "f(a) and f(b) must have different signs"
_FLAGS = Wording(
    {CONVERGED: "converged", EXHAUSTED: "convergence error", FLAT: "convergence error", NOT_A_NUMBER: _NAN}
)
_OPEN = ("secant", "newton", "halley")  # By the number of derivatives.
Map = Callable[[Staged], Staged]


class RootResults(Record):
    stands_for = optimize.RootResults


def _results(found: Outcome, method: str) -> RootResults:
    counts = {"iterations": weak(found.iterations), "function_calls": weak(found.calls)}
    flag = assemble(Message, wording=_FLAGS, status=found.status, numbers=(found.x,))
    converged = weak(found.status == CONVERGED)
    return assemble(RootResults, root=found.x, **counts, converged=converged, flag=flag, method=method)


def _number(x: ArrayLike) -> Staged:
    if strong(x).ndim:
        raise Unsupported("a search for one root is given an array")
    return held([start(x)[()]])[0]


def _count(maxiter: Operand) -> Staged:
    if (count := lift(maxiter)).dtype.kind not in "iu" or count.ndim:
        raise Unsupported("maxiter is not an int")
    return count


def _scalar_function(function: Any, x: Staged, args: Any, finish: Function = as_inexact) -> Compiled:
    if (f := Compiled.of(function, [x], args, finish=finish)).rank:
        raise Unsupported("the function of a search for one root returns an array")
    return f


def _as_map(f: Compiled) -> Map:
    parameters = held(f.parameters)
    return lambda x: f.callback(parameters, x).astype(FLOAT)


def _differentiable(f: Compiled, found: Outcome) -> Outcome:
    return found._replace(x=isolated_root(f.callback, f.parameters, found.x, found.status == CONVERGED, True))


def _bracketed(
    method: str, function: Any, a: ArrayLike, b: ArrayLike, args: Any, xtol: Any, rtol: Any, maxiter: Operand
) -> Outcome:
    a, b, xtol, rtol = map(_number, (a, b, xtol, rtol))
    require(xtol > 0, ValueError, "xtol too small ({:g} <= 0)", xtol)
    require(rtol >= RTOL, ValueError, f"rtol too small ({{:g}} < {RTOL:g})", rtol)
    require(_count(maxiter) >= 0, ValueError, "maxiter must be >= 0")
    f = _scalar_function(function, weak(a), as_tuple(args))
    found = _differentiable(f, Search(_as_map(f), xtol, rtol, _count(maxiter)).run(method, a, b))
    require(found.status != SAME_SIGNS, ValueError, _SIGNS)
    return found._replace(x=weak(found.x))


def _implement_bracketing(method: str) -> None:
    @implements(getattr(optimize, method))
    @takes_callbacks("f", "args")
    def search(
        f: Any,
        a: ArrayLike,
        b: ArrayLike,
        args: Any = (),
        xtol: Operand = XTOL,
        rtol: Operand = RTOL,
        maxiter: Operand = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> Any:
        found = _bracketed(method, f, a, b, args, xtol, rtol, maxiter)
        require(found.status != NOT_A_NUMBER, ValueError, _NAN, found.x)
        if disp:
            require(found.status == CONVERGED, RuntimeError, "Failed to converge after {} iterations.", maxiter)
        return (found.x, _results(found, method)) if full_output else found.x


_BRACKETING = ("brentq", "brenth", "ridder", "bisect")
for _method in _BRACKETING:
    _implement_bracketing(_method)


@implements(optimize.toms748)
@takes_callbacks("f", "args")
def toms748(
    f: Any,
    a: ArrayLike,
    b: ArrayLike,
    args: Any = (),
    k: Operand = 1,
    xtol: Operand = XTOL,
    rtol: Operand = RTOL,
    maxiter: Operand = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    def solve(*args: Any) -> Any:
        return optimize.toms748(*args)[1]

    function = _scalar_function(f, _number(a), as_tuple(args))
    kinds = {"root": float, "converged": bool, "iterations": int, "function_calls": int}
    fields = delegate(solve, kinds, function, _number(a), _number(b), (), k, xtol, rtol, maxiter, True, disp)
    status = np.where(fields["converged"], CONVERGED, EXHAUSTED)[()]
    found = _differentiable(function, Outcome(fields["root"], status, fields["iterations"], fields["function_calls"]))
    return (found.x, _results(found, "toms748")) if full_output else found.x


def _status(is_done: Staged, is_flat: Staged) -> Staged:
    return np.where(is_flat, FLAT, np.where(is_done, CONVERGED, EXHAUSTED))[()]


def _secant(f: Map, x0: Staged, x1: Staged, is_close: Function, maxiter: Staged) -> Outcome:
    def iterate(_: Staged, __: Staged, count: Staged, a: Staged, fa: Staged, b: Staged, fb: Staged) -> list[Operand]:
        # A step from the point with the smaller value loses the fewest digits.
        nearer, value = (np.where(np.abs(fa) < np.abs(fb), *pair)[()] for pair in ((a, b), (fa, fb)))
        x = np.where(fa == fb, (a + b) / 2, nearer - value * ((b - a) / (fb - fa)))[()]
        status = _status(is_close(x, b), fa == fb)
        (y,) = cond(status == EXHAUSTED, lambda: [f(x)], lambda: [fb])
        return [(status == EXHAUSTED) & (count + 1 < maxiter), x, status, count + 1, b, fb, x, y]

    first, second = (x0, f(x0)), (x1, f(x1))
    is_swapped = np.abs(second[1]) < np.abs(first[1])
    points = [np.where(is_swapped, *pair)[()] for pair in zip((*second, *first), (*first, *second))]
    x, status, count, *_ = while_loop(True, iterate, [x0, EXHAUSTED, 0, *points])
    return Outcome(x, status, count, count + 1 + (status == EXHAUSTED))


def _newton(functions: Sequence[Map], cost: int, x0: Staged, is_close: Function, maxiter: Staged) -> Outcome:
    """Newton's method, or with a second derivative Halley's, wherever its correction is a small one."""

    def iterate(x: Staged, _: Staged, count: Staged, calls: Staged) -> list[Operand]:
        def advance() -> list[Operand]:
            step = value / (slope := functions[1](x))
            if len(functions) > 2:
                correction = step * functions[2](x) / slope / 2
                step = np.where(np.abs(correction) < 1, step / (1 - correction), step)
            following = np.where(slope == 0, x, x - step)[()]
            return [following, _status(is_close(following, x), slope == 0), count + 1, calls + cost]

        value = functions[0](x)
        state = cond(value == 0, lambda: [x, CONVERGED, count, calls + 1], advance)
        return [(state[1] == EXHAUSTED) & (state[2] < maxiter), *state]

    return Outcome(*while_loop(True, iterate, [x0, EXHAUSTED, 0, 0]))


def _forward_difference(f: Map, x: Staged) -> Staged:
    beside = x + np.where(x >= 0, 1.0, -1.0)[()] * EPSILON**0.5 * np.maximum(np.abs(x), 1)
    return lift((f(beside) - f(x)) / (beside - x))


def _warn(message: str) -> tuple[()]:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return ()


def _iterated(
    f: Compiled, derivatives: Sequence[Map], cost: int, x1: Any, tol: Any, rtol: Any, maxiter: Operand, disp: bool
) -> Outcome:
    (x0,), tol, rtol, limit = f.examples, _number(tol), _number(rtol), _count(maxiter)
    require(tol > 0, ValueError, "tol too small ({:g} <= 0)", tol)
    require(limit >= 1, ValueError, "maxiter must be greater than 0")

    def is_close(x: Staged, y: Staged) -> Staged:
        return lift((x == y) | ((np.abs(x - y) <= tol + rtol * np.abs(y)) & np.isfinite(y)))

    if derivatives:
        found = _newton([_as_map(f), *derivatives], cost, x0, is_close, limit)
    else:
        x1 = x0 * (1 + 1e-4) + np.where(x0 >= 0, 1e-4, -1e-4)[()] if x1 is None else _number(x1)
        require(x1 != x0, ValueError, "x1 and x0 must be different")
        found = _secant(_as_map(f), x0, x1, is_close, limit)
    flat = "Derivative was zero." if derivatives else "Tolerance reached: the last two values are equal."
    if disp:
        failure = "Failed to converge after {} iterations, value is {}."
        require(found.status != FLAT, RuntimeError, f"{flat} {failure}", found.iterations, found.x)
        require(found.status == CONVERGED, RuntimeError, failure, found.iterations, found.x)
    else:
        cond(found.status == FLAT, lambda: in_python(_warn, [], flat), lambda: [])
    return _differentiable(f, found)


@implements(optimize.newton)
@takes_callbacks("func", "fprime", "fprime2", "args")
def newton(
    func: Any,
    x0: ArrayLike,
    fprime: Any = None,
    args: Any = (),
    tol: Operand = 1.48e-8,
    maxiter: Operand = 50,
    fprime2: Any = None,
    x1: ArrayLike | None = None,
    rtol: Operand = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    given = [] if fprime is None else [fprime] if fprime2 is None else [fprime, fprime2]
    if strong(x0).ndim or strong(x0).dtype.kind == "c":
        only("full_output", bool(full_output), False)
        return _newton_by_scipy([func, *given], strong(x0), args, tol=tol, maxiter=maxiter, x1=x1, rtol=rtol, disp=disp)
    f, *derivatives = (_scalar_function(each, _number(x0), args) for each in (func, *given))
    found = _iterated(f, list(map(_as_map, derivatives)), 1 + len(given), x1, tol, rtol, maxiter, disp)
    return (found.x, _results(found, _OPEN[len(given)])) if full_output else found.x


def _newton_by_scipy(functions: Sequence[Any], x0: Staged, args: Any, **options: Any) -> Staged:
    def solve(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        found = optimize.newton(*args, full_output=True, **kwargs)
        return np.reshape(found[0], np.shape(args[1])), np.full(
            np.shape(args[1]), getattr(found[1], "converged", found[1])
        )

    x0 = x0[()] if x0.dtype == np.complex128 else start(x0)
    f, *derivatives = (Compiled.of(each, [x0], args) for each in functions)
    if f.rank != x0.ndim:
        raise Unsupported("the function of newton changes the shape of its argument")
    types = [floats(x0.shape, x0.dtype), floats(x0.shape, BOOL)]
    options |= zip(("fprime", "fprime2"), derivatives)
    x, converged = in_python(solve, types, f, x0, **options)
    return isolated_root(f.callback, f.parameters, x, converged, is_elementwise=True)


_ITEMS = (lambda items: as_inexact(items[0]), lambda items: as_inexact(items[1]), lambda items: as_inexact(items[2]))


@implements(optimize.root_scalar)
@takes_callbacks("f", "fprime", "fprime2", "args")
def root_scalar(
    f: Any,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: ArrayLike | None = None,
    x1: ArrayLike | None = None,
    xtol: Operand | None = None,
    rtol: Operand | None = None,
    maxiter: Operand | None = None,
    options: dict[str, Any] | None = None,
) -> RootResults:
    args, given = as_tuple(args), {"xtol": xtol, "rtol": rtol, "maxiter": maxiter}
    limits = {name: value for name, value in given.items() if value is not None} | (options or {})
    fprime, fprime2 = (interop.constant(each) or None if is_option(each) else each for each in (fprime, fprime2))
    fprime = True if fprime2 is True else fprime
    by_default = "halley" if fprime and fprime2 else "newton" if fprime or x1 is None else "secant"
    method = (method or ("brentq" if bracket is not None else by_default)).lower()
    if bracket is not None and method == "toms748" and fprime is not True and limits.keys() <= {*given, "k"}:
        results: RootResults = toms748(f, bracket[0], bracket[1], args, **limits, full_output=True, disp=False)[1]
        return results
    if not limits.keys() <= given.keys():
        raise Unsupported(f"the options {', '.join(limits.keys() - given.keys())} of root_scalar are not compiled")
    if bracket is not None and method in _BRACKETING and fprime is not True:
        settings = {"xtol": XTOL, "rtol": RTOL, "maxiter": 100} | limits
        return _results(_bracketed(method, f, bracket[0], bracket[1], args, **settings), method)
    if x0 is None or method not in _OPEN or (method == "halley" and not (fprime and fprime2)):
        raise Unsupported(f"root_scalar with these arguments for {method} is not compiled")
    x0, wanted = _number(x0), [fprime, fprime2][: _OPEN.index(method)]
    function = _scalar_function(f, x0, args, _ITEMS[0] if fprime is True else as_inexact)

    def derivative(order: int, source: Any) -> Map:
        if source is None:
            return functools.partial(_forward_difference, _as_map(function))
        return _as_map(
            _scalar_function(f, x0, args, _ITEMS[order]) if source is True else _scalar_function(source, x0, args)
        )

    derivatives = [derivative(order, source) for order, source in enumerate(wanted, 1)]
    tolerances = limits.get("xtol", 1.48e-8), limits.get("rtol", 0.0), limits.get("maxiter", 50)
    cost = 1 if fprime is True else 1 + len(wanted)
    return _results(_iterated(function, derivatives, cost, x1, *tolerances, disp=False), method)


@implements(optimize.fixed_point)
@takes_callbacks("func", "args")
def fixed_point(
    func: Any, x0: ArrayLike, args: Any = (), xtol: Operand = 1e-8, maxiter: Operand = 500, method: str = "del2"
) -> Staged:
    """Steffensen's method: the iteration, with Aitken's extrapolation of each element."""
    only("method", method, "del2", "iteration")
    (x0,), limit = held([start(x0)]), _count(maxiter)
    f = Compiled.of(func, [x0], args)
    static_sizes = zip(f.callback.types[0].shape, x0.type.shape)
    if f.rank != x0.ndim or any(type(a) is type(b) is int and a != b for a, b in static_sizes):
        raise Unsupported("the function of fixed_point changes the shape of its argument")

    def image(x: Staged) -> Staged:
        return np.reshape(_as_map(f)(x), x.shape)

    def iterate(x: Staged, _: Staged, count: Staged) -> list[Any]:
        following = image(x)
        if method == "del2":
            bend = (second := image(following)) - 2 * following + x
            following = np.where(bend != 0, x - (following - x) ** 2 / bend, second)
        is_done = np.all(np.abs(np.where(x != 0, (following - x) / x, following)) < xtol)
        return [~is_done & (count + 1 < limit), conform(following, x.type), is_done, count + 1]

    x, converged, _ = while_loop(limit > 0, iterate, [x0, False, 0])
    require(converged, RuntimeError, "Failed to converge after {} iterations", limit)
    callback = f.callback
    x = isolated_root(lambda given, x: callback(given, x) - x, f.parameters, x, converged, is_elementwise=not x.ndim)
    return as_array(x) if method == "del2" else x
