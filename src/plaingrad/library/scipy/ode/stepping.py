"""Adaptive stepping: the first step and the loop that all methods share, and the explicit Runge-Kutta pairs.

The control of the step follows Hairer, Nørsett and Wanner, "Solving Ordinary Differential Equations I", II.4.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.integrate

from plaingrad.ir import FLOAT, ArrayType, Function, static_part
from plaingrad.library.scipy.ode.variables import Variables
from plaingrad.passes import simplify
from plaingrad.primitives.cloning import closed, inline
from plaingrad.primitives.control import Call, has_loops, trace
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.indexing import read_span
from plaingrad.primitives.ufuncs import maximum
from plaingrad.staging.staged import Operand, Real, Staged, atom_of, wrap

FAILED, FINISHED, STOPPED, RUNNING = -1, 0, 1, 2  # The first three are SciPy's `status`.
SAFETY, LEAST_FACTOR, GREATEST_FACTOR = 0.9, 0.2, 10.0
INLINE_LIMIT = 900  # Nodes, in all copies of a right-hand side. The stages share a longer one, and call it.

Field = Callable[[Staged, Staged], Staged]  # Of a time and a state.


class Tolerances(NamedTuple):
    relative: Staged
    absolute: Staged
    max_step: Staged


@dataclass(frozen=True)
class System:
    """y' = rates(t, y[:coupled]) for a real vector y. Any further components are quadratures.

    As a matrix of `columns` columns, y[:coupled] has a block triangular Jacobian with `jacobian` on its diagonal.
    Newton's method leaves out the other blocks, and so may take `lag` iterations before it contracts.
    """

    rates: Field
    jacobian: Field
    coupled: int
    columns: int = 1
    lag: int = 0
    is_jacobian_constant: bool = False
    is_complex: bool = False  # Whether y holds real parts and then imaginary ones, which share their tolerances.


def outlined(function: Field, size: int, uses: int = 8) -> Field:
    """The function, traced and simplified once for all its uses."""
    region = simplify(trace(lambda t, y: [function(t, y)], [ArrayType((), FLOAT), ArrayType((size,), FLOAT)]))
    if uses * len(list(region.walk())) <= INLINE_LIMIT and not has_loops(region):
        return lambda t, y: wrap(inline(region, [atom_of(t), atom_of(y)])[0])
    callee = Function("rates", (static_part(region.results[0].type),))
    callee.body = closed(region, region.free)
    return lambda t, y: wrap(Call(callee).emit(*region.free, atom_of(t), atom_of(y))[0])


def combination(weights: Iterable[Real], vectors: Sequence[Staged]) -> Staged:
    """The weighted sum, without the terms whose weight is statically zero."""
    terms = [x * w for w, x in zip(weights, vectors) if isinstance(w, Staged) or w != 0]
    total: Staged = functools.reduce(operator.add, terms)
    return total


def polynomial(coefficients: Staged, x: Staged) -> Staged:
    """Horner's rule, for coefficients of rising degree along the first axis."""
    return functools.reduce(lambda total, term: total * x + term, reversed(list(coefficients)))


def _modulus(y: Staged) -> Staged:
    real, imaginary = np.split(y, 2)
    return np.tile(np.hypot(real, imaginary), 2)


def gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


class Stepper:
    """One integration from `start` to `bound`. What changes from step to step is in `v`, where `h` is a length."""

    error_order: ClassVar[int]
    degree: ClassVar[int]  # Of the polynomial that interpolates a step.
    evaluations = 8  # Of the right-hand side, in the graph, at most.
    quadrature = gauss(3)  # Nodes and weights on [0, 1], of no lower order than the method.

    def __init__(
        self,
        system: System,
        start: Staged,
        bound: Staged,
        y: Staged,
        tolerances: Tolerances,
        first_step: Staged | None = None,
    ) -> None:
        self.system, self.bound, self.tolerances, self.size = system, bound, tolerances, int(y.shape[0])
        self.direction = where(bound < start, -1.0, 1.0)
        self._rates = outlined(system.rates, system.coupled, self.evaluations)
        slope = self.rates(start, y)
        h = self._first_step(start, y, slope) if first_step is None else first_step
        status = where(start == bound, FINISHED, where(h == h, RUNNING, FAILED))
        self.v = Variables(t=start, y=y, h=h, status=status, is_retry=False, nfev=1 + (first_step is None))
        self.v.declare(njev=0, nlu=0)
        self.begin(slope)

    def begin(self, slope: Staged) -> None:
        self.v.declare(slope=slope)

    def attempt(self, proposed: Staged, is_last: Staged) -> Staged:
        """Whether the step to `t_new` is good, and if not, set a shorter `v.h`. A last one is not as `proposed`."""
        raise NotImplementedError

    def accept(self) -> None:
        """Set `v.y`, and the next `v.h`."""
        raise NotImplementedError

    def piece(self) -> Staged:
        """The coefficients of the solution on the step just accepted, as a polynomial on [0, 1]."""
        raise NotImplementedError

    def coupled(self, y: Staged) -> Staged:
        return read_span(y, 0, self.system.coupled)

    def rates(self, t: Staged, y: Staged) -> Staged:
        return self._rates(t, self.coupled(y))

    def weights(self, *states: Staged) -> Staged:
        """The reciprocal of the error that each component may have."""
        sizes = [_modulus(y) if self.system.is_complex else abs(y) for y in states]
        allowed = self.tolerances.absolute + self.tolerances.relative * functools.reduce(maximum, sizes)
        return (2**0.5 if self.system.is_complex else 1.0) / allowed

    def norm(self, scaled: Staged) -> Staged:
        """The root mean square. Quadratures have their own, so that the many other errors cannot hide theirs."""
        count = self.system.coupled
        parts = [scaled] if self.size == count else [scaled[..., :count], scaled[..., count:]]
        return np.sqrt(functools.reduce(maximum, [np.sum(x * x) * (1 / x.size) for x in parts]))

    def _first_step(self, t: Staged, y: Staged, slope: Staged) -> Staged:
        weights, span = self.weights(y), np.abs(self.bound - t)
        size, speed = self.norm(y * weights), self.norm(slope * weights)
        trial = np.minimum(where((size < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * size / speed), span)
        ahead = self.rates(t + trial * self.direction, y + trial * self.direction * slope)
        change = np.fmax(speed, self.norm((ahead - slope) * weights) / trial)
        h = where(change <= 1e-15, np.maximum(1e-6, trial * 1e-3), (0.01 / change) ** (1 / (self.error_order + 1)))
        return np.minimum(np.minimum(100 * trial, h), np.minimum(span, self.tolerances.max_step))

    @contextmanager
    def steps(self) -> Iterator[None]:
        """Run the block after each accepted step, from `t` to `t_new`, for as long as `v.status` is RUNNING."""
        v, longest = self.v, self.tolerances.max_step
        with v.loop(lambda: v.status == RUNNING):
            self.t, self.y = v.t, v.y
            shortest = 10 * np.abs(np.nextafter(v.t, self.direction * np.inf) - v.t)
            proposed = where(v.is_retry, v.h, where(v.h > longest, longest, where(v.h < shortest, shortest, v.h)))
            reached = v.t + proposed * self.direction
            is_last = self.is_before(self.bound, reached)
            self.t_new = where(is_last, self.bound, reached)
            self.h = self.t_new - v.t
            is_good = self.attempt(proposed, is_last)
            with v.when(is_good):
                self.accept()
                v.t, v.status = self.t_new, where(self.t_new == self.bound, FINISHED, RUNNING)
                yield
            v.is_retry = ~is_good
            v.status = where(is_good | (v.h >= shortest), v.status, FAILED)

    def is_before(self, t: Operand, other: Staged) -> Staged:
        return self.direction * (other - t) > 0

    def interpolate(self, piece: Staged, t: Staged) -> Staged:
        return polynomial(piece, (t - self.t) / self.h)


class RungeKutta(Stepper):
    """An embedded pair whose last stage is the next step's first. The tableau is read from SciPy's class."""

    tableau: ClassVar[Any]

    def _add_stages(self, rows: Iterable[Iterable[float]], nodes: Iterable[float]) -> None:
        for row, node in zip(rows, nodes):
            change = combination(row, list(map(self.coupled, self.slopes)))
            self.slopes.append(self.rates(self.t + node * self.h, self.coupled(self.y) + change * self.h))
            self.v.nfev += 1

    def error(self, weights: Staged) -> Staged:
        return self.norm(combination(self.tableau.E, self.slopes) * self.h * weights)

    def attempt(self, proposed: Staged, is_last: Staged) -> Staged:
        v, self.slopes = self.v, [self.v.slope]
        self._add_stages(self.tableau.A[1:], self.tableau.C[1:])
        self.y_new = self.y + combination(self.tableau.B, self.slopes) * self.h
        self.slopes.append(self.rates(self.t + self.h, self.y_new))
        v.nfev += 1
        error = self.error(self.weights(self.y, self.y_new))
        factor = SAFETY * error ** (-1 / (self.error_order + 1))
        greatest = where(v.is_retry, 1.0, GREATEST_FACTOR)
        v.h = np.abs(self.h) * where(factor > greatest, greatest, where(factor > LEAST_FACTOR, factor, LEAST_FACTOR))
        return error < 1

    def accept(self) -> None:
        self.v.y, self.v.slope = self.y_new, self.slopes[-1]

    def piece(self) -> Staged:
        return self._piece(self.tableau.P.T)

    def _piece(self, rows: Iterable[Iterable[float]]) -> Staged:
        return np.stack([self.y, *(combination(row, self.slopes) * self.h for row in rows)])


class BogackiShampine(RungeKutta):
    tableau, error_order, degree = scipy.integrate.RK23, 2, 3


class DormandPrince5(RungeKutta):
    tableau, error_order, degree = scipy.integrate.RK45, 4, 4


class DormandPrince8(RungeKutta):
    """Its error blends estimates of orders 5 and 3, and its interpolant takes three more stages (II.10)."""

    tableau, error_order, degree = scipy.integrate.DOP853, 7, 7
    evaluations, quadrature = 17, gauss(5)

    def error(self, weights: Staged) -> Staged:
        fifth, third = (self.norm(combination(e, self.slopes) * weights) for e in (self.tableau.E5, self.tableau.E3))
        return where(fifth == 0, 0.0, np.abs(self.h) * fifth**2 / np.sqrt(fifth**2 + 0.01 * third**2))

    def piece(self) -> Staged:
        del self.slopes[len(self.tableau.B) + 1 :]
        self._add_stages(self.tableau.A_EXTRA, self.tableau.C_EXTRA)
        # The weights of the stages in the basis x, x (1 - x), x² (1 - x), x² (1 - x)², ...: a Hermite cubic, and more.
        whole, (first, last) = np.pad(self.tableau.B, (0, 4)), np.eye(16)[[0, 12]]
        weights = np.array([whole, first - whole, 2 * whole - first - last, *self.tableau.D])
        x = np.polynomial.Polynomial([0, 1])
        basis = [np.pad((x ** (k // 2 + 1) * (1 - x) ** ((k + 1) // 2)).coef, (0, 6 - k)) for k in range(7)]
        return self._piece((np.transpose(basis) @ weights)[1:])
