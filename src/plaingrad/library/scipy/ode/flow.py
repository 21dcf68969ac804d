"""The derivatives of a solution. They come from the equation, and know nothing of the steps that found the values.

    before:  times, states = flow(times, states, kinds, problem)        # the identity, on values found already
    after:   δy = flow(times, sample(augmented problem), ...);  dy = δy + f(t, y) dt

A rule is written with a `Flow` of a larger problem, so there are derivatives of any order. A row whose kind is not -1
stands at a zero of the event function of that number, which moves its time.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from plaingrad.ir import INDEX, ArrayType, Atom
from plaingrad.library.scipy.ode import sensitivities
from plaingrad.library.scipy.ode.adjoint import adjoint
from plaingrad.library.scipy.ode.problems import Equation, Function, Problem, sample
from plaingrad.library.scipy.ode.variables import each_row
from plaingrad.library.support.callbacks import Parameters, held, jvp, vjp
from plaingrad.library.support.jumps import Solver
from plaingrad.primitives.control import conform, for_loop
from plaingrad.primitives.elementwise import scale, total, where
from plaingrad.primitives.shapes import broadcast, move_axis, or_zeros, reshape, zeros
from plaingrad.staging.staged import Staged, Tangent, Tangents, atom_of, wrap
from plaingrad.staging.traits import Cost
from plaingrad.transforms import rules
from plaingrad.transforms.reverse.override_gradient import OverrideGradient

FEW = 20  # Inputs. For more, reverse mode takes the adjoint.
SMALL = 128  # Unknowns. Up to this many, forward mode too finds all sensitivities, which a Jacobian's columns share.

# From changes of the initial state and of each parameter to those of the states, at fixed times.
Linear = Callable[[Tangents], Staged]


@dataclass(frozen=True, eq=False)
class Borrowed:
    """An attribute that only rules read. It is compared by identity, and is no part of a graph's cache key."""

    value: Any

    def __call__(self) -> Any:
        return self.value


@dataclass(frozen=True)
class Solved(Solver):
    """Returns its first `count` inputs, which are a function of the others, with that function's derivatives."""

    outputs = ("*results",)
    cost_class, vjp_takes_activity = Cost.FREE, True
    count: int
    about: Borrowed = field(repr=False, metadata={"is_borrowed": True})

    def infer(self, *inputs: Atom) -> list[ArrayType]:
        return [atom.type for atom in inputs[: self.count]]

    def expand(self, *inputs: Staged) -> Sequence[Staged]:
        return inputs[: self.count]

    def transpose(self, operands: Sequence[Any], cotangent: Tangents) -> Tangents:
        """That there is one keeps the node whole in a linear rule, whose transpose then comes from `vjp`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Solution:
    """Rows of a problem's solution."""

    problem: Problem
    times: Staged
    states: Staged
    kinds: Staged
    is_sorted: bool

    def attached(self) -> tuple[Staged, Staged]:
        """The times and the states, with their derivatives."""
        states, kinds = (reshape(x, (self.times.shape[0], *x.shape[1:])) for x in (self.states, self.kinds))
        times, states = Flow(2, Borrowed((self.problem.equation, self.is_sorted)))(
            self.times, states, kinds, *self.problem.operands
        )
        return times, states

    def _in_order(self, *arrays: Staged) -> tuple[list[Staged], Staged | None]:
        if self.is_sorted:
            return list(arrays), None
        order = np.argsort(np.abs(held([self.times - self.problem.start])[0]))
        return [reshape(x[order], x.shape) for x in arrays], order

    def columns(self, propagate: sensitivities.Propagate, columns: Tangents, units: Staged) -> Staged:
        """The derivatives of the states at fixed times, along a last axis."""
        problem = sensitivities.augmented(self.problem, propagate, columns, units)
        (times, values), order = self._in_order(*held([self.times, self.states]))
        states = sample(problem, times, values)
        if order is not None:
            states = states[np.argsort(order)]
        _, states = replace(self, problem=problem, states=states).attached()
        return reshape(states, (*self.states.shape, problem.size // self.problem.size))[..., 1:]

    def along(self, changes: Tangents) -> Staged:
        """The `Linear` map, by one tangent equation."""
        columns = [None if dx is None else dx[..., None] for dx in changes]
        return self.columns(sensitivities.tangents, columns, sensitivities.lengths(self.problem, columns))[..., 0]

    def by_matrix(self, moving: Sequence[bool]) -> Linear:
        """The same, from the sensitivities to each element of the inputs that are `moving`."""
        inputs = list(itertools.compress((self.problem.initial, *self.problem.parameters), moving))
        ends = np.cumsum([int(x.size) for x in inputs])
        units = (wrap(atom_of(u.reshape(*x.shape, -1))) for x, u in zip(inputs, np.split(np.eye(ends[-1]), ends[:-1])))
        columns: Tangents = [next(units) if here else None for here in moving]
        matrix = self.columns(sensitivities.tangents, columns, sensitivities.lengths(self.problem, columns))
        return lambda changes: np.sum(
            scale(np.concatenate([np.ravel(dx) for dx in changes if dx is not None]), matrix), -1
        )

    def by_adjoint(self, changes: Tangents) -> Staged:
        """The same, for reverse mode only, which applies it to zeros."""
        moving = [n for n, dx in enumerate(changes[1:]) if dx is not None]
        sources = [or_zeros(changes[0], self.problem.initial), *(dx for dx in changes[1:] if dx is not None)]

        def pull(_: list[Staged], cotangents: list[Staged]) -> Sequence[Staged]:
            cotangent = wrap(conform(cotangents[0], self.states.type))
            rows = self._in_order(*held([self.times, self.states, cotangent]))[0]
            values = adjoint(self.problem.held(), moving, *rows)
            operands = cotangent, self.times, self.states, self.kinds, *self.problem.operands
            about = Borrowed((self.problem.equation, self.is_sorted, moving))
            return tuple(Gradient(len(values), about)(*values, *operands))

        return OverrideGradient(1, len(sources), pull)(zeros(self.states.shape, self.states.dtype), *sources)[0]

    def unknowns(self, tangents: Sequence[object]) -> tuple[list[bool], float]:
        """Which of the initial state and the parameters move, and how many numbers those are."""
        start, initial, *others = (bool(x) for x in tangents[: 2 + len(self.problem.parameters)])
        moving = [start or initial, *others]
        sizes = [x.type.size for x in itertools.compress((self.problem.initial, *self.problem.parameters), moving)]
        return moving, sum(np.inf if size is None else size for size in sizes)

    def pushed(self, linear: Linear | None, dt: Tangent, tangents: Tangents) -> tuple[Tangent, Tangent]:
        """The tangents of the times and the states, from those of the given times and of the problem's operands."""
        problem, (dstart, dinitial, *dparameters) = self.problem, tangents[:-3]
        if dstart is not None:
            dinitial = total([dinitial, scale(-dstart, problem.rates(problem.start, problem.initial))])
        dy = None if linear is None else linear([dinitial, *dparameters])
        if dt is None and not problem.equation.events:
            return None, dy

        def move(t: Staged, y: Staged, kind: Staged, dt: Staged, dy: Staged) -> list[Staged]:
            for k, event in enumerate(problem.equation.events):
                _, rise = jvp(_flattened(event), [t, y, *problem.parameters], [None, dy, *dparameters])
                rate = where(kind == k, _rate(problem, event, t, y), 1.0)
                # Without a rate, any change at all has an unknown effect, even where the function is flat.
                anything = sum(np.sum(dx) for dx in (dy, *dparameters) if dx is not None)
                unknown = scale(anything, where(rate == rate, 0.0, np.nan))
                dt, dy = where(kind == k, scale(rise, -1 / rate) + unknown, dt), dy + unknown
            return [dt, dy + scale(dt, problem.rates(t, y))]

        dt, dy = each_row(
            move, self.times, self.states, self.kinds, or_zeros(dt, self.times), or_zeros(dy, self.states)
        )
        return dt, dy


def _flattened(function: Function) -> Callable[..., Staged]:
    return lambda t, y, *parameters: function(parameters, t, y)


def _rate(problem: Problem, event: Function, t: Staged, y: Staged) -> Staged:
    """Of an event function along the solution. It is NaN if that function, or the equation, jumps there."""
    slope, elapsed = problem.rates(t, y), t - problem.start
    level, rate = jvp(lambda t, y: event(problem.parameters, t, y), [t, y], [1.0, slope])
    earlier = problem.rates(t - 1e-12 * elapsed, y - 1e-12 * elapsed * slope)
    is_smooth = np.all(np.abs(slope - earlier) <= 1e-2 * np.max(np.abs(slope)))
    return where(is_smooth & (rate != 0) & (np.abs(level) <= 1e-4 * np.abs(rate * elapsed)), rate, np.nan)


def _advanced(problem: Problem, order: int, t: Staged, kind: Staged | None) -> Callable[..., Staged]:
    """The time and the state a moment from `t`, as a function of that moment, the state at `t` and the parameters.

    Picard's iteration on collocation nodes gains one order in the moment each time, and so does the chord method,
    which finds the moment of an event.
    """
    nodes = (1 - np.cos(np.pi * np.arange(1, order + 1) / order)) / 2
    basis = np.linalg.inv(chebyshev.chebvander(2 * nodes - 1, order - 1))
    integrals = chebyshev.chebval(2 * nodes - 1, chebyshev.chebint(basis, lbnd=-1, scl=0.5)).T
    events = () if kind is None else problem.equation.events
    chords = [
        (event(problem.parameters, t, problem.initial), _rate(problem, event, t, problem.initial)) for event in events
    ]

    def advance(moment: Staged, y: Staged, *parameters: Staged) -> Staged:
        def improve(_: Staged, moment: Staged, states: Staged) -> list[Staged]:
            (slopes,) = each_row(lambda s, z: [problem.equation.rates(parameters, s, z)], t + moment * nodes, states)
            means, better = integrals @ slopes, moment
            for k, (event, (level, rate)) in enumerate(zip(events, chords)):
                gap = event(parameters, t + moment, y + moment * means[-1]) - level
                better = where(kind == k, moment - gap / where(kind == k, rate, 1.0), better)
            return [better, y + better * means]

        moment, states = for_loop(order, improve, [moment, broadcast(y, (order, problem.size))])
        return np.append(t + moment, states[-1])

    return advance


class Flow(Solved):
    name = "flow"
    inputs = ("times", "states", "kinds", "*problem")

    def has_derivative(self, position: int) -> bool:
        return position not in (1, 2)

    def _solution(self, primals: Sequence[Staged], out: Sequence[Staged]) -> Solution:
        equation, is_sorted = self.about()
        return Solution(Problem.of(equation, primals[3:]), out[0], out[1], primals[2], is_sorted)

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Tangents) -> Tangents:
        solution = self._solution(primals, out)
        moving, count = solution.unknowns([dx is not None for dx in tangents[3:]])
        is_small = 0 < count <= FEW and solution.problem.size * (1 + count) <= SMALL
        linear = solution.by_matrix(moving) if is_small else solution.along if count else None
        return solution.pushed(linear, tangents[0], tangents[3:])

    def vjp(
        self, primals: Sequence[Staged], out: Sequence[Staged], cotangents: Tangents, active: Sequence[bool]
    ) -> Tangents:
        solution = self._solution(primals, out)
        moving, count = solution.unknowns(active[3:])
        linear = solution.by_adjoint if count > FEW else solution.by_matrix(moving) if count else None
        active = [here and self.has_derivative(n) for n, here in enumerate(active)]

        def push(*given: Staged) -> tuple[Staged, ...]:
            tangents = _spread(given, active)
            return tuple(map(or_zeros, solution.pushed(linear, tangents[0], tangents[3:]), out))

        origin = [zeros(x.shape, x.dtype) for x in itertools.compress(primals, active)]
        return _spread(vjp(push, origin, list(cotangents))[1], active)

    def taylor(self, primals: Sequence[Staged], series: Sequence[Staged]) -> tuple[Parameters, Parameters]:
        out, order = tuple(self(*primals)), int(series[0].shape[0])
        solution, given = self._solution(primals, out), list(map(rules.unless_zero, series))
        dt, _, _, dstart, dinitial, *dparameters = (
            None if x is None else move_axis(x, 0, x.ndim - 1) for x in given[:-3]
        )
        problem, dy = solution.problem, zeros((*out[1].shape, order), out[1].dtype)
        if dstart is not None:

            def back(moment: Staged, *others: Staged) -> Staged:
                """The state at the unmoved start, which is a moment before the moved one."""
                return _advanced(problem, order, problem.start + moment, None)(-moment, *others)

            inputs = [zeros((), dy.dtype), problem.initial, *problem.parameters]
            dinitial = sensitivities.series(back, inputs, [dstart, dinitial, *dparameters])[1][1:]
        if any(x is not None for x in (dinitial, *dparameters)):
            lengths = sensitivities.lengths(problem, [dinitial, *dparameters])
            powers = np.arange(1, order + 1)
            dy = solution.columns(
                sensitivities.series, [dinitial, *dparameters], np.max(lengths ** (1 / powers)) ** powers
            )
        if dt is None and not problem.equation.events:
            return out, (series[0], move_axis(dy, 2, 0))

        def move(t: Staged, y: Staged, kind: Staged, dt: Staged, dy: Staged) -> list[Staged]:
            advance = _advanced(replace(problem, initial=y), order, t, kind)
            inputs = [zeros((), t.dtype), y, *problem.parameters]
            terms = sensitivities.series(advance, inputs, [dt, dy, *dparameters])[1]
            for k, event in enumerate(problem.equation.events):
                terms = where((kind == k) & np.isnan(_rate(problem, event, t, y)), np.nan, terms)
            return [terms]

        both = move_axis(each_row(move, *out, solution.kinds, series[0].T, dy)[0], 2, 0)
        return out, (both[..., 0], both[..., 1:])


def _spread(values: Sequence[Staged], present: Sequence[bool]) -> list[Tangent]:
    remaining = iter(values)
    return [next(remaining) if here else None for here in present]


class Gradient(Solved):
    """What the adjoint found: part of the gradient of sum(cotangent * states). Both rules are Hessian products."""

    name = "flow_gradient"
    inputs = ("*values", "cotangent", "times", "states", "kinds", "*problem")

    def has_derivative(self, position: int) -> bool:
        return position >= self.count and position - self.count not in (2, 3)

    @property
    def _positions(self) -> list[int]:
        """Of the operands whose cotangents the values are."""
        return [5, *(6 + n for n in self.about()[2])]

    def _product(self, operands: Sequence[Staged], direction: Tangents, wanted: Sequence[bool]) -> Parameters:
        equation: Equation = replace(self.about()[0], events=())

        def weighted(cotangent: Staged, times: Staged, states: Staged, kinds: Staged, *rest: Staged) -> Staged:
            solution = Solution(Problem.of(equation, rest), times, states, kinds, self.about()[1])
            return np.sum(cotangent * solution.attached()[1])

        return vjp(lambda *xs: jvp(weighted, xs, direction)[1], operands, 1.0, wanted)[1]

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Tangents) -> Tangents:
        operands = primals[self.count :]
        found = self._product(operands, tangents[self.count :], [n in self._positions for n in range(len(operands))])
        return [found[n] for n in self._positions]

    def vjp(
        self, primals: Sequence[Staged], out: Sequence[Staged], cotangents: Tangents, active: Sequence[bool]
    ) -> Tangents:
        operands, given = primals[self.count :], dict(zip(self._positions, cotangents))
        direction = list(map(given.get, range(len(operands))))
        return [*[None] * self.count, *self._product(operands, direction, active[self.count :])]


def ordinary(times: Staged) -> Staged:
    """The kinds of rows at given times."""
    return zeros(times.shape, INDEX) - 1
