"""Forward sensitivity analysis: the equation, with those of its derivatives beside it, under one error control.

    before:  y' = f(y, p)
    after:   y' = f(y, p);  s' = ∂f/∂y s + ∂f/∂p dp

Each column of the new state is the old state, one of its tangents, or one of its Taylor coefficients.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from plaingrad.ir import ArrayType
from plaingrad.library.scipy.ode.problems import Problem
from plaingrad.library.scipy.ode.stepping import Tolerances
from plaingrad.library.scipy.ode.switches import switches
from plaingrad.library.support.callbacks import Parameters, held, jvp
from plaingrad.primitives.control import trace
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.indexing import read_item
from plaingrad.primitives.shapes import or_zeros, reshape, to_axis
from plaingrad.staging.staged import Input, Staged, Tangents, atom_of, wrap
from plaingrad.transforms import taylor
from plaingrad.transforms.batching import batch

# From a function, its inputs, and columns along a last axis for those that vary: its result, and that one's columns.
Propagate = Callable[[Callable[..., Staged], Sequence[Staged], Tangents], tuple[Staged, Staged]]


def width_of(columns: Tangents) -> int:
    return next(int(x.shape[-1]) for x in columns if x is not None)


def tangents(function: Callable[..., Staged], inputs: Sequence[Staged], columns: Tangents) -> tuple[Staged, Staged]:
    given, width = [x for x in columns if x is not None], width_of(columns)

    def push(*items: Staged) -> Sequence[Input]:
        remaining = iter(items)
        both: tuple[Staged, Staged] = jvp(function, inputs, [None if x is None else next(remaining) for x in columns])
        return both

    if width == 1:
        value, tangent = push(*(x[..., 0] for x in given))
        return wrap(atom_of(value)), wrap(atom_of(tangent))[..., None]
    region = trace(push, [ArrayType(x.type.shape[:-1], x.dtype) for x in given])
    (y, dy), (shared, axis) = batch(region, list(map(atom_of, given)), [x.ndim - 1 for x in given], width)
    value = wrap(y) if shared is None else read_item(y, 0, shared)
    return value, to_axis(dy, axis, value.ndim, width)


def series(function: Callable[..., Staged], inputs: Sequence[Staged], columns: Tangents) -> tuple[Staged, Staged]:
    terms = [None if x is None else taylor.Stacked(x.atom, x.ndim - 1) for x in columns]
    region, order = trace(lambda *xs: [function(*xs)], [x.type for x in inputs]), width_of(columns)
    (y,) = taylor.jet(region, list(map(taylor.PowerSeries, map(atom_of, inputs), terms)), order)
    return wrap(y.value), wrap(taylor.dense(y.terms, y.value.type, order, y.value.type.ndim))


def typical(x: Staged) -> Staged:
    """The change in an input whose effect is held to the absolute tolerance."""
    return np.maximum(np.abs(x), 1.0)


def derivative_tolerance(problem: Problem) -> Staged:
    """The absolute one, which must be positive, since most derivatives start from zero."""
    relative, absolute, _ = problem.tolerances
    least = np.maximum(absolute, 1e-6 * relative * np.abs(problem.initial))
    return where(least > 0, least, 1e-6 * relative)


def lengths(problem: Problem, columns: Tangents) -> Staged:
    """Of each column of changes to the initial state and the parameters, in typical changes."""
    pairs = [held([x, dx]) for x, dx in zip((problem.initial, *problem.parameters), columns) if dx is not None]
    ratios = [reshape(np.abs(dx) / typical(x)[..., None], (x.size, width_of(columns))) for x, dx in pairs]
    return np.max(np.concatenate(ratios), axis=0, initial=0.0)


def augmented(problem: Problem, propagate: Propagate, columns: Tangents, units: Staged) -> Problem:
    """With derivatives along `columns` for the initial state and each parameter, whose sizes are about `units`."""
    equation, size, width, count = problem.equation, problem.size, width_of(columns), len(problem.parameters)
    moving = [n for n, x in enumerate(columns[1:]) if x is not None]

    def joined(first: Staged, others: Staged) -> Staged:
        return reshape(np.concatenate([first[:, None], others], axis=1), (size * (1 + width),))

    def rates(parameters: Parameters, t: Staged, z: Staged) -> Staged:
        matrix, given = reshape(z, (size, 1 + width)), dict(zip(moving, parameters[count:]))
        changes = [matrix[:, 1:], *map(given.get, range(count))]
        return joined(*propagate(lambda y, *p: equation.rates(p, t, y), [matrix[:, 0], *parameters[:count]], changes))

    relative, absolute, max_step = problem.tolerances
    units = where(units > 0, units, 1.0)
    allowed = joined(absolute, derivative_tolerance(problem)[:, None] * units)
    tolerances = Tolerances(np.repeat(relative, 1 + width), held([allowed])[0], max_step)
    initial = joined(problem.initial, or_zeros(columns[0], ArrayType((size, width), problem.initial.dtype)))
    parameters = (*problem.parameters, *(x for x in columns[1:] if x is not None))
    order = width if propagate is series else 1
    wider = replace(equation, rates=rates, events=(), columns=equation.columns * (1 + width), lag=equation.lag + order)
    result = Problem(wider, problem.start, initial, parameters, tolerances)

    def lower(parameters: Parameters, t: Staged, z: Staged) -> Staged:
        """Only the rates of the highest derivatives may jump."""
        if order == 1:
            return equation.rates(parameters[:count], t, z[:: 1 + width])
        return reshape(rates(parameters, t, z), (size, 1 + width))[:, :-1]

    return result.with_equation(switches=switches(lower, result, moving))
