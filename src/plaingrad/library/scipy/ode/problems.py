"""An initial value problem, and its integration with samples, events and dense output."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from plaingrad.library.scipy.ode.stepping import (
    FAILED,
    RUNNING,
    STOPPED,
    Stepper,
    System,
    Tolerances,
    outlined,
    polynomial,
)
from plaingrad.library.scipy.ode.variables import Variables, stack_of
from plaingrad.library.support.callbacks import Parameters, held
from plaingrad.library.support.jumps import has_moving_jump, nudged
from plaingrad.primitives.control import for_loop, trace
from plaingrad.primitives.elementwise import equal, where
from plaingrad.primitives.indexing import read_item, read_span, write_item
from plaingrad.staging.staged import Int, Staged

Function = Callable[[Parameters, Staged, Staged], Staged]  # Of the parameters, a time and a state.


class Switches(NamedTuple):
    """A function that must not jump along the solution, and a number that changes wherever a decision does."""

    function: Function
    signature: Function | None
    are_hidden: bool  # Whether it may also jump elsewhere.
    moving: Sequence[int]  # The positions of the parameters that vary.


@dataclass(frozen=True, eq=False)
class Equation:
    """y' = rates(parameters, t, y), for a real vector. It reads no other staged value, so a rule may stage it later.

    With sensitivities, y is a matrix in C order whose first column is the user's state. See `System`.
    """

    rates: Function
    jacobian: Function  # Of the user's state.
    method: type[Stepper]
    events: tuple[Function, ...] = ()
    is_jacobian_constant: bool = False
    columns: int = 1
    lag: int = 0
    switches: Switches | None = None


@dataclass(frozen=True)
class Problem:
    equation: Equation
    start: Staged
    initial: Staged
    parameters: Parameters
    tolerances: Tolerances

    @property
    def operands(self) -> Parameters:
        return self.start, self.initial, *self.parameters, *self.tolerances

    @staticmethod
    def of(equation: Equation, operands: Sequence[Staged]) -> Problem:
        return Problem(equation, operands[0], operands[1], tuple(operands[2:-3]), Tolerances(*operands[-3:]))

    @property
    def size(self) -> int:
        return int(self.initial.shape[0])

    def held(self) -> Problem:
        return Problem.of(self.equation, held(self.operands))

    def with_equation(self, **changes: object) -> Problem:
        return replace(self, equation=replace(self.equation, **changes))  # type: ignore[arg-type]

    def rates(self, t: Staged, y: Staged) -> Staged:
        return self.equation.rates(self.parameters, t, y)

    def jacobian(self, t: Staged, y: Staged) -> Staged:
        return self.equation.jacobian(self.parameters, t, y[:: self.equation.columns])

    def stepper(self, bound: Staged, first_step: Staged | None = None, is_complex: bool = False) -> Stepper:
        e = self.equation
        system = System(self.rates, self.jacobian, self.size, e.columns, e.lag, e.is_jacobian_constant, is_complex)
        return e.method(system, self.start, bound, self.initial, self.tolerances, first_step)


class Dense(NamedTuple):
    """From each of `breaks` but the last, a polynomial in (t - break) / width, whose coefficients are vectors."""

    breaks: Staged
    widths: Staged
    pieces: Staged

    def at(self, t: Staged) -> Staged:
        """At one time. A break belongs to the earlier piece, and there is at least one piece."""
        w = Variables(low=0, high=self.widths.shape[0] - 1)
        with w.loop(lambda: w.low < w.high):
            middle = (w.low + w.high + 1) >> 1
            is_past = (t - read_item(self.breaks, middle)) * np.sign(read_item(self.widths, 0)) > 0
            w.low, w.high = where(is_past, middle, w.low), where(is_past, w.high, middle - 1)
        x = (t - read_item(self.breaks, w.low)) / read_item(self.widths, w.low)
        return polynomial(read_item(self.pieces, w.low), x)


class Observer:
    """Watches the steps of an integration, with variables of its own among the stepper's."""

    def __init__(self, stepper: Stepper) -> None:
        self.stepper, self.v = stepper, stepper.v

    def needs_piece(self) -> Staged | bool:
        """It is asked after each step."""
        return False

    def inspect(self, piece: Staged) -> None:
        """Runs if any observer needs the step's polynomial. It may end the integration."""

    def record(self) -> None:
        """Runs last, after each step."""


def integrate(stepper: Stepper, *observers: Observer | None) -> None:
    present = [observer for observer in observers if observer is not None]
    with stepper.steps():
        needs = [need for observer in present if (need := observer.needs_piece()) is not False]
        if needs:
            with stepper.v.when(functools.reduce(operator.or_, needs)):
                piece = stepper.piece()
                for observer in present:
                    observer.inspect(piece)
        for observer in present:
            observer.record()


class Steps(Observer):
    """Keeps the end of every step."""

    def __init__(self, stepper: Stepper) -> None:
        super().__init__(stepper)
        self.v.stacks(times=stack_of(), states=stack_of(*self.v.y.shape))
        self.record()
        with self.v.when(self.v.t == stepper.bound):
            self.record()

    def record(self) -> None:
        self.v.push(times=self.v.t, states=self.v.y)


class Samples(Observer):
    """Interpolates at sorted times. The first `v.count` rows of `v.states` are reached, and the others are NaN."""

    def __init__(self, stepper: Stepper, times: Staged) -> None:
        super().__init__(stepper)
        self.times = np.append(times, np.nan)
        self.v.declare(states=where((times == self.v.t)[:, None], self.v.y, np.nan), count=0)

    def _is_reached(self, count: Staged) -> Staged:
        return self.stepper.direction * (self.v.t - read_item(self.times, count)) >= 0

    def needs_piece(self) -> Staged:
        return self._is_reached(self.v.count)

    def inspect(self, piece: Staged) -> None:
        w = Variables(states=self.v.states, count=self.v.count)
        with w.loop(lambda: self._is_reached(w.count)):
            w.states = write_item(w.states, w.count, self.stepper.interpolate(piece, read_item(self.times, w.count)))
            w.count += 1
        self.v.states, self.v.count = w.states, w.count


class Pieces(Observer):
    """Keeps every step's polynomial, and stops the integration once it has `limit` of them."""

    def __init__(self, stepper: Stepper, limit: Int | None = None) -> None:
        super().__init__(stepper)
        self.limit = limit
        self.v.stacks(breaks=stack_of(), widths=stack_of(), pieces=stack_of(stepper.degree + 1, *self.v.y.shape))
        self.v.push(breaks=self.v.t)

    def needs_piece(self) -> bool:
        return True

    def inspect(self, piece: Staged) -> None:
        v = self.v
        v.push(breaks=v.t, widths=self.stepper.h, pieces=piece)
        if self.limit is not None:
            v.status = where((v.status == RUNNING) & (v.widths.shape[0] >= self.limit), STOPPED, v.status)

    def dense(self) -> Dense:
        """An integration with no steps gives a constant."""
        v = self.v
        with v.when(equal(v.widths.shape[0], 0)):
            constant = where(np.arange(self.stepper.degree + 1)[:, None] == 0, v.y, 0.0)
            v.push(breaks=v.t, widths=self.stepper.direction, pieces=constant)
        return Dense(v.breaks, v.widths, v.pieces)


def bisect(is_before: Callable[[Staged], Staged], early: Staged, late: Staged) -> list[Staged]:
    """Two times, as close as rounding allows, between which the test stops holding."""

    def halve(_: Staged, early: Staged, late: Staged) -> list[Staged]:
        middle = early + (late - early) / 2
        holds = is_before(middle)
        return [where(holds, middle, early), where(holds, late, middle)]

    return for_loop(56, halve, [early, late])


class Events(Observer):
    """Finds where functions change sign within a step. Each has a direction, and a count that ends the integration."""

    def __init__(self, stepper: Stepper, problem: Problem, directions: Staged, limits: Staged) -> None:
        super().__init__(stepper)
        bound = (functools.partial(event, problem.parameters) for event in problem.equation.events)
        self.functions = [outlined(event, problem.size) for event in bound]
        self.directions, self.limits = directions, limits
        self.v.declare(levels=self._levels(), stopper=-1)
        for k in range(len(self.functions)):
            self.v.stacks(**{f"times{k}": stack_of(), f"states{k}": stack_of(problem.size)})

    def _levels(self) -> Staged:
        return np.stack([function(self.v.t, self.v.y) for function in self.functions])

    def found(self, k: int) -> tuple[Staged, Staged]:
        return self.v[f"times{k}"], self.v[f"states{k}"]

    def needs_piece(self) -> Staged:
        self.old, new = self.v.levels, self._levels()
        rises, falls = (self.old <= 0) & (new >= 0), (self.old >= 0) & (new <= 0)
        self.v.levels, self.crosses = new, (rises & (self.directions >= 0)) | (falls & (self.directions <= 0))
        return np.any(self.crosses)

    def _root(self, k: int, piece: Staged) -> Staged:
        stepper, old = self.stepper, self.old[k]

        def is_before(t: Staged) -> Staged:
            return self.functions[k](t, stepper.interpolate(piece, t)) * np.sign(old) > 0

        w = Variables(root=where(old == 0, stepper.t, stepper.t_new))
        with w.when(self.crosses[k] & (old != 0) & (self.v.levels[k] != 0)):
            w.root = bisect(is_before, stepper.t, stepper.t_new)[1]
        return w.root

    def inspect(self, piece: Staged) -> None:
        v, stepper = self.v, self.stepper
        roots = [self._root(k, piece) for k in range(len(self.functions))]
        for k, root in enumerate(roots):
            is_final = self.crosses[k] & (self.limits[k] == self.found(k)[0].shape[0] + 1)
            with v.when(is_final & ((v.stopper < 0) | stepper.is_before(root, v.t))):
                v.t, v.y, v.status, v.stopper = root, stepper.interpolate(piece, root), STOPPED, k
        for k, root in enumerate(roots):
            is_in_time = (v.stopper < 0) | stepper.is_before(root, v.t) | ((root == v.t) & (k <= v.stopper))
            with v.when(self.crosses[k] & is_in_time):
                v.push(**{f"times{k}": root, f"states{k}": stepper.interpolate(piece, root)})


class Audit(Observer):
    """Looks for what would make the solution of the sensitivity equation another number than the derivative.

    One is a jump of the right-hand side at a time that the inputs move, which fails the integration. The other is a
    state that is not the one being differentiated, as when only one integration has stepped over a short pulse.
    """

    def __init__(self, stepper: Stepper, problem: Problem) -> None:
        super().__init__(stepper)
        self.problem, self.switches = problem, problem.equation.switches
        self.v.declare(peak=np.abs(self.v.y))
        if self.switches and self.switches.signature:
            bound = (
                functools.partial(f, problem.parameters) for f in (self.switches.function, self.switches.signature)
            )
            self.function, self.signature = (outlined(function, problem.size) for function in bound)
            self.v.declare(signature=self.signature(self.v.t, self.v.y))
        if self.switches and self.switches.are_hidden:
            self.v.declare(earlier=np.append(self.v.t, self.v.y))

    def needs_piece(self) -> Staged | bool:
        if self.switches and self.switches.are_hidden:
            self._scan(self.switches)
        if not (self.switches and self.switches.signature):
            return False
        self.old, self.v.signature = self.v.signature, self.signature(self.v.t, self.v.y)
        return self.old != self.v.signature

    def inspect(self, piece: Staged) -> None:
        if not (self.switches and self.switches.signature):
            return
        v, stepper = self.v, self.stepper

        def function(t: Staged) -> Staged:
            return self.function(t, stepper.interpolate(piece, t))

        def signature(t: Staged) -> Staged:
            return self.signature(t, stepper.interpolate(piece, t))

        with v.when(self.old != v.signature):
            first, last = function(stepper.t), function(v.t)
            w = Variables(early=stepper.t, late=v.t, signature=self.old, before=first, searches=0, jump=np.nan)
            # A tie has an outcome of its own, so one switch may be several changes that are close together.
            with w.loop(lambda: (w.searches < 4) & np.isnan(w.jump) & (signature(w.late) != w.signature)):
                sides = bisect(lambda t: signature(t) == w.signature, w.early, w.late)
                before, after = map(function, sides)
                w.before = where(np.isnan(before), w.before, before)
                smooth = 1e-3 * (np.abs(w.before - first) + np.abs(last - after)) + 1e-9 * np.max(np.abs(w.before))
                w.jump = where(np.any(np.abs(after - w.before) > smooth), sides[0], np.nan)
                w.early, w.signature, w.searches = sides[1], signature(sides[1]), w.searches + 1
                w.late = sides[1] + 1e-3 * (v.t - sides[1])
            with v.when(~np.isnan(w.jump)):
                v.t, v.status = w.jump, FAILED

    def _scan(self, switches: Switches) -> None:
        """The chord of the step crosses whatever the solution has crossed."""
        v, parameters = self.v, self.problem.parameters
        start, v.earlier = v.earlier, np.append(v.t, v.y)

        def along(s: Staged, nudge: Staged | None = None) -> Staged:
            point = start + s * (v.earlier - start)
            if nudge is None:
                return switches.function(parameters, point[0], point[1:])
            moved = (nudged(p, 1 + n, nudge) if n in switches.moving else p for n, p in enumerate(parameters))
            return switches.function(tuple(moved), point[0], point[1:] + nudged(v.peak, 0, nudge) - v.peak)

        size = trace(lambda: [along(v.t)]).results[0].type.size
        with v.when(has_moving_jump(along, along, size or 0, np.min(self.problem.tolerances.relative))):
            v.t, v.status = start[0], FAILED

    def record(self) -> None:
        self.v.peak = np.maximum(self.v.peak, np.abs(self.v.y))


def strays(found: Staged, values: Staged, peak: Staged, relative: Staged, absolute: Staged) -> Staged:
    """Whether two integrations differ, along the last axis, by far more than their tolerances explain."""
    allowed = np.clip(1e4 * relative, 1e-2, 0.9) * np.maximum(peak, np.abs(values)) + 1e3 * absolute
    return np.any(np.abs(found - values) > allowed, axis=-1)


def sample(problem: Problem, times: Staged, values: Staged) -> Staged:
    """The states at sorted times, as constants. A row is NaN unless its first column agrees with the `values`."""
    problem, (times, values) = problem.held(), held([times, values])
    earliest, latest = np.min(np.append(times, problem.start)), np.max(np.append(times, problem.start))
    stepper = problem.stepper(where(earliest < problem.start, earliest, latest))
    integrate(stepper, Audit(stepper, problem), Samples(stepper, times))
    v, step = stepper.v, problem.size // int(values.shape[1])
    found, *scales = (x[..., ::step] for x in (v.states, v.peak, *problem.tolerances[:2]))
    return where(strays(found, values, *scales)[:, None], np.nan, v.states)


class Trajectory(NamedTuple):
    """What an integration found. A state is a row. `stopper` is the number of the event that ended it, or -1."""

    times: Staged
    states: Staged
    status: Staged
    stopper: Staged
    counts: tuple[Staged, ...]  # Of right-hand sides, Jacobians and factorisations.
    events: list[tuple[Staged, Staged]]
    dense: Dense | None


def trajectory(
    stepper: Stepper, problem: Problem, times: Staged | None, triggers: Sequence[Staged], is_dense: bool
) -> Trajectory:
    """`triggers` has the directions and the limits of the problem's events."""
    v, count = stepper.v, len(problem.equation.events)
    v.declare(stopper=-1)
    events = Events(stepper, problem, *triggers) if count else None
    pieces = Pieces(stepper) if is_dense else None
    integrate(stepper, events, pieces, Steps(stepper) if times is None else Samples(stepper, times))
    if times is None:
        reached = v.times, read_span(v.states, 0, v.times.shape[0])
    else:
        reached = read_span(times, 0, v.count), read_span(v.states, 0, v.count)
    found = [events.found(k) for k in range(count)] if events else []
    return Trajectory(*reached, v.status, v.stopper, (v.nfev, v.njev, v.nlu), found, pieces.dense() if pieces else None)
