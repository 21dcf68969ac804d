"""The derivatives of roots and minima: the implicit-function rule, on a residual or on the KKT conditions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from plaingrad.ir import BOOL, INDEX, ArrayType
from plaingrad.library.scipy.optimize.delegation import floats, in_python
from plaingrad.library.support.callbacks import CustomFunction, Parameters, held, jacobian, jvp, vjp
from plaingrad.library.support.implicit import Residual, implicit, solve_regular, void_unless
from plaingrad.library.support.jumps import tabulated
from plaingrad.primitives.control import cond, conform
from plaingrad.primitives.elementwise import scale
from plaingrad.primitives.shapes import Iota, reshape
from plaingrad.staging.staged import Operand, Staged, Tangents, lift, wrap

Map = Callable[[Staged], Staged]
Limits = tuple[Staged, Staged]

MOST_CHANGE = 0.2  # In a Newton step. Near a multiple root the residual keeps at least 1/4, and the slope loses 1/2.
NOISE = 1e-3, 1e-5  # A relative and an absolute step, below which the residual may be an inner solver's error.
ACCURATE = 1e-5  # A relative step below which a solver that reports a failure has only been asked for too much.
_PARTS = 16  # Of a step, in which a wall is sought.


def isolated_root(
    residual: Residual,
    parameters: Sequence[Staged],
    x: Staged,
    converged: Operand,
    is_elementwise: bool = False,
    objective: Residual | None = None,
) -> Staged:
    """`x`, with the derivative of a simple root. It is NaN unless Newton's method would converge fast from there.

    Solvers also report success at a jump, at a kink of an objective, at a multiple root, or where they have stalled.
    For a minimum, the `objective` shows a jump that its gradient does not.
    """

    def solve(residual: Residual, given: Parameters, x: Staged, b: Staged) -> tuple[Staged, Staged]:
        function, size = functools.partial(residual, given), np.abs if is_elementwise else _norm
        value, divide = (_diagonal_inverse if is_elementwise else _dense_inverse)(function, x)
        step, point = held([divide(value), x])
        target = point - np.where(np.isfinite(step), step, 0)
        following, change = jvp(function, [target], [step])
        next_step, drift, unit = held([divide(following), divide(change) - step, divide(np.ones_like(step))])
        length, extent = size(step), size(point)
        is_linear = size(drift) <= MOST_CHANGE * length
        contracts = size(next_step) <= MOST_CHANGE * length
        is_regular = np.isfinite(size(unit)) & is_linear
        if objective is not None:
            rises, is_walled = _jumps_up(objective, given[:-1], point, target)
            contracts, is_regular = contracts & ~rises, is_regular & ~is_walled
        is_near = (given[-1] & (contracts | (length <= NOISE[0] * extent + NOISE[1]))) | (length <= ACCURATE * extent)
        return divide(b), is_regular & is_near

    def shaped(given: Parameters, x: Staged) -> Staged:
        return reshape(residual(given[:-1], x).astype(x.dtype), x.shape)

    return implicit(shaped, [*parameters, *held([converged])], x, solve=solve)


def _norm(x: Staged) -> Staged:
    return np.max(np.abs(x), initial=0.0)


def _diagonal_inverse(function: Map, x: Staged) -> tuple[Staged, Map]:
    value, slope = jvp(function, [x], [1.0])
    (fixed,) = held([slope])
    is_regular = fixed != 0
    if x.ndim:  # An irregular direction shows whether an element depends on the others.
        probe = reshape(2 + np.cos(Iota()(x.size)), x.shape)
        (error,) = held([jvp(function, [x], [probe])[1] - slope * probe])
        is_regular &= ~np.any(np.abs(error) > 1e-6 * np.abs(fixed))
    inverse = 1 / np.where(is_regular, slope, np.nan)
    return value, lambda b: scale(b, inverse)


def _dense_inverse(function: Map, x: Staged) -> tuple[Staged, Map]:
    value, matrix = jacobian(function, x)
    matrix = reshape(matrix, (x.size, x.size))
    return value, lambda b: reshape(solve_regular(matrix, reshape(b, (x.size,))), x.shape)


def differentiated_as(value: Staged, function: Residual, parameters: Sequence[Staged], x: Staged) -> Staged:
    """A value that the solver has computed, with the derivatives of `function(parameters, x)`."""

    def rule(primals: Parameters, tangents: Tangents) -> tuple[Parameters, Tangents]:
        (result,) = custom(*primals)
        change = jvp(lambda x, *given: function(given, x), primals[1:], tangents[1:])[1]
        return (result,), [reshape(change, result.shape)]

    custom = CustomFunction(lambda value, *_: [value], rule)
    return custom(value, x, *parameters)[0]


def _gradient(objective: Residual, parameters: Parameters, x: Staged) -> Staged:
    return vjp(lambda x: objective(parameters, x), [x], 1.0)[1][0]


def _jumps_up(objective: Residual, parameters: Parameters, start: Staged, end: Staged) -> tuple[Staged, Staged]:
    """Whether it rises by more than its slopes explain, and whether that is surely the wall of a penalty.

    A small rise may be an inner solver's error, unless a decision of the objective has changed on the way. Where
    decisions are hidden, a wall is a rise that comes all at once, while such an error shows all along the way.
    """
    from plaingrad.library.scipy.ode.switches import signature_of  # It imports scipy.integrate.

    given, (start, end) = held(parameters), held([start, end])
    (before, first), (after, last) = (
        jvp(functools.partial(objective, given), [x], [end - start]) for x in (start, end)
    )
    rise = after - before - (first + last) / 2 - MOST_CHANGE * (np.abs(first) + np.abs(last))
    signature, are_hidden = signature_of(lambda x, *given: objective(given, x), [start, *given], [0])
    has_switched = signature is not None and signature(start, *given) != signature(end, *given)
    rounding = np.finfo(before.dtype).eps ** 0.75 * np.abs(before)
    is_walled = lift(has_switched & ~(rise <= rounding))

    def is_sudden() -> list[Staged]:
        values = tabulated(lambda i: objective(given, start + i / _PARTS * (end - start)), _PARTS + 1, 1)[:, 0]
        rises = np.diff(values) - (first + (last - first) * np.arange(0.5, _PARTS) / _PARTS) / _PARTS
        return [~(np.sort(np.abs(rises))[-2] >= np.max(rises) / (4 * _PARTS))]

    if are_hidden:
        is_doubtful = ~(rise <= rounding) & (_norm(end - start) > 1e-7 * _norm(start))
        is_walled = cond(is_doubtful & ~is_walled, is_sudden, lambda: [is_walled])[0]
    return lift(~(rise <= NOISE[0] * np.abs(before))), is_walled


def minimiser(
    objective: Residual,
    parameters: Sequence[Staged],
    x: Staged,
    converged: Operand,
    limits: Limits | None = None,
    constraints: Residual | None = None,
) -> Staged:
    """The vector `x`, with the derivative of a strict local minimum.

    The lower and the upper `limits` apply to x followed by `constraints(parameters, x)`. Those that are active stay so.
    """
    if limits is None:
        return isolated_root(functools.partial(_gradient, objective), parameters, x, converged, objective=objective)

    def limited(given: Parameters, x: Staged) -> Staged:
        return x if constraints is None else np.concatenate([x, constraints(given, x)])

    def cost(operands: Parameters, unknowns: Staged) -> Staged:
        return objective(operands[4:], _leading(unknowns, operands[0]))

    def conditions(operands: Parameters, unknowns: Staged) -> Staged:
        """What is active is at its limit. Elsewhere the gradient of the Lagrangian is zero, or the multiplier is."""
        (model, sides, lower, upper), given = operands[:4], operands[4:]
        x, multipliers = _leading(unknowns, model), unknowns[model.size :]

        def lagrangian(given: Parameters, x: Staged) -> Staged:
            return objective(given, x) - (0.0 if constraints is None else multipliers @ constraints(given, x))

        free = np.concatenate([_gradient(lagrangian, given, x), multipliers])
        return np.where(sides == 0, free, limited(given, x) - np.where(sides < 0, lower, np.where(sides > 0, upper, 0)))

    def rule(primals: Parameters, tangents: Tangents) -> tuple[Parameters, Tangents]:
        x, converged, lower, upper = (fixed := held(primals))[:4]
        gradient, hessian = jacobian(functools.partial(_gradient, objective, fixed[4:]), x)
        values, rows = jacobian(functools.partial(limited, fixed[4:]), x)
        types = [floats(values.shape, INDEX), floats(values.shape), ArrayType((), BOOL)]
        model = x, gradient, np.diagonal(hessian), values, rows, lower, upper
        sides, multipliers, is_found = in_python(active_set, types, *model, may_fail=False)
        unknowns = np.concatenate([x, multipliers[x.size :]])

        def moved(*operands: Staged) -> Staged:
            return _leading(isolated_root(conditions, [x, sides, *operands], unknowns, converged, objective=cost), x)

        result, change = jvp(moved, primals[2:], tangents[2:])
        return (result,), [void_unless(is_found, change, tangents[2:])]

    return CustomFunction(lambda x, *_: [x], rule)(*held([x, converged]), *limits, *parameters)[0]


def _leading(unknowns: Staged, model: Staged) -> Staged:
    return wrap(conform(unknowns[: model.size], model.type))


def minimum(
    value: Staged,
    objective: Residual,
    parameters: Sequence[Staged],
    x: Staged,
    converged: Operand,
    has_stalled: Operand = False,
    bounds: Limits | None = None,
) -> Staged:
    """The value at the `minimiser` x, by the envelope theorem. Its first derivative needs no Hessian, nor a unique x.

    In the place of the test of `isolated_root`, it takes a Newton step along the gradient.
    """

    def rule(primals: Parameters, tangents: Tangents) -> tuple[Parameters, Tangents]:
        (result,), (x, converged, has_stalled, lower, upper), given = custom(*primals), primals[1:6], primals[6:]
        change, gradient = (
            jvp(lambda *moved: objective(moved, x), given, tangents[6:])[1],
            _gradient(objective, given, x),
        )
        point, slopes, lower, upper = held([x, gradient, lower, upper])
        for moved, is_pushed in (tangents[4], slopes > 0), (tangents[5], slopes < 0):
            change += 0.0 if moved is None else np.sum(scale(moved, np.where(is_pushed, gradient, 0)))
        noise, fixed = NOISE[0] * _norm(point) + NOISE[1], functools.partial(_gradient, objective, held(given))
        free = np.where(np.where(slopes > 0, point - lower, upper - point) <= noise, 0, slopes)
        curvature = free @ jvp(fixed, [point], [free])[1]
        step = lift(np.where(curvature > 0, free * (free @ free / curvature), 0))
        target = np.clip(point - step, lower, upper)
        contracts = np.abs(free @ fixed(target)) <= MOST_CHANGE * (free @ free)
        rises, is_walled = _jumps_up(objective, given, point, target)
        is_near = (converged & ((contracts & ~rises) | (_norm(step) <= noise))) | (
            has_stalled & (_norm(step) <= ACCURATE * _norm(point))
        )
        is_regular = ~is_walled & ((curvature > 0) | np.all(free == 0))
        return (result,), [void_unless(is_near & is_regular, change, tangents[4:])]

    custom = CustomFunction(lambda value, *_: [value], rule)
    limits = bounds or (np.full_like(x, -np.inf), np.full_like(x, np.inf))
    return custom(value, x, converged, has_stalled, *limits, *parameters)[0]


def active_set(
    x: Any, gradient: Any, curvatures: Any, values: Any, rows: Any, lower: Any, upper: Any
) -> tuple[Any, Any, bool]:
    """For each limited value, -1 or 1 if its lower or upper limit is active, and its multiplier; and whether it worked.

    A solver may stop short of an active limit, or close to one that is not, so no distance tells them apart. A
    quadratic model does. As a least-distance problem (Lawson and Hanson, 1974), it picks independent constraints.
    """
    curvatures = np.abs(curvatures) + np.abs(gradient) / (np.max(np.abs(x)) or 1.0)
    units = 1 / np.sqrt(np.where(curvatures > 0, curvatures, curvatures.max() or 1.0))
    # In these units the step is y - descent, for the shortest y that has normals @ y >= heights.
    descent, normals = gradient * units, np.concatenate([rows, -rows]) * units
    lengths = np.linalg.norm(normals, axis=1)
    lengths[lengths == 0] = np.inf
    normals /= lengths[:, None]
    heights = normals @ descent - np.concatenate([values - lower, upper - values]) / lengths
    radius = np.max(heights, where=np.isfinite(heights), initial=np.linalg.norm(descent)) or 1.0
    near, weights = heights > -2 * radius, np.zeros(len(heights))
    matrix = np.vstack([normals[near].T, heights[near] / radius])
    is_found = bool(np.isfinite(matrix).all() and np.isfinite(descent).all())
    if is_found and near.any():
        found, distance = optimize.nnls(matrix, np.eye(1, len(matrix), len(x))[0], maxiter=30 * len(heights))
        is_found = distance > 1e-8  # Or else the constraints contradict each other.
        weights[near] = found * radius / max(distance**2, 1e-16) / lengths[near]
    multipliers = weights[: len(values)] - weights[len(values) :]
    return np.where(lower == upper, -1, -np.sign(multipliers)), multipliers, is_found
