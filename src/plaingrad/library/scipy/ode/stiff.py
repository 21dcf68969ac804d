"""Implicit methods, whose steps are solved by the simplified Newton iteration.

Radau IIA follows Hairer and Wanner, "Solving Ordinary Differential Equations II", IV.8. The numerical differentiation
formulas follow Shampine and Reichelt, "The MATLAB ODE Suite", section 2.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.scipy.ode.stepping import GREATEST_FACTOR, LEAST_FACTOR, SAFETY, Stepper, combination
from plaingrad.library.scipy.ode.variables import Variables
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.linalg.elimination import Solve, lu
from plaingrad.primitives.linalg.matrices import identity_like
from plaingrad.primitives.shapes import reshape, zeros
from plaingrad.staging.staged import Staged

Factors = tuple[Staged, Staged]


class Implicit(Stepper):
    """The Jacobian and the factors of the Newton matrix are kept for as long as the iteration converges."""

    iterations: ClassVar[int]  # The most that a step may take.

    def begin(self, slope: Staged) -> None:
        v, relative = self.v, np.min(self.tolerances.relative)
        n = self.system.coupled // self.system.columns
        self.newton_tolerance = np.maximum(10 * np.finfo(float).eps / relative, np.minimum(0.03, np.sqrt(relative)))
        v.declare(jacobian=zeros((n, n), FLOAT), factors=zeros((n, n), FLOAT), pivots=zeros((n,), INDEX))
        v.declare(is_factored=False, is_current=True, wants_jacobian=True, jacobian_t=v.t, jacobian_y=self.coupled(v.y))
        v.njev = int(not self.system.is_jacobian_constant)

    def ask_for_jacobian(self, t: Staged, y: Staged) -> None:
        """The next attempt evaluates it, so that the graph has one copy of that code."""
        v = self.v
        v.jacobian_t, v.jacobian_y = t, self.coupled(y)
        v.wants_jacobian, v.is_current, v.is_factored = True, True, False
        v.njev += 1

    def update_jacobian(self) -> None:
        v = self.v
        with v.when(v.wants_jacobian):
            v.jacobian, v.wants_jacobian = self.system.jacobian(v.jacobian_t, v.jacobian_y), False

    def factored(self, c: Staged) -> Factors:
        """Of I - c J."""
        self.v.nlu += 1
        factors, pivots = lu(identity_like(self.v.jacobian) - c * self.v.jacobian)
        return factors, pivots

    def solve(self, factors: Factors, b: Staged) -> Staged:
        count = self.system.coupled
        x = reshape(
            Solve()(factors[0], *factors, reshape(self.coupled(b), (factors[0].shape[0], self.system.columns))),
            (count,),
        )
        return x if self.size == count else np.concatenate([x, b[count:]])

    def newton(self, correction: Callable[[Staged], Staged], start: Staged, weights: Staged) -> Variables:
        """Iterate until the rate of contraction shows that `x` is within the tolerance, or will not come within it."""
        lag, tolerance = self.system.lag, self.newton_tolerance
        w, limit = Variables(x=start, count=0, norm=1.0, rate=0.0, converged=False, go=True), self.iterations + lag
        with w.loop(lambda: w.go):
            change = correction(w.x)
            norm = self.norm(change * weights)
            rate = norm / w.norm
            remaining = where(rate < 1, rate / (1 - rate) * norm, np.inf)
            at_last = math.prod((where(w.count + k < limit, rate, 1.0) for k in range(1, limit - 1)), start=remaining)
            # A derivative that is constant leaves only rounding, which has no rate.
            w.converged = (norm <= (1e-4 * tolerance if lag else 0.0)) | ((w.count > 0) & (remaining < tolerance))
            w.go = ~w.converged & (norm < np.inf) & ((w.count <= lag) | (at_last <= tolerance)) & (w.count + 1 < limit)
            w.x, w.norm, w.rate, w.count = w.x + change, norm, rate, w.count + 1
        return w

    def safety(self, count: Staged) -> Staged:
        return SAFETY * (2 * self.iterations + 1) / (2 * self.iterations + np.maximum(count - self.system.lag, 1))

    def recover(self, t: Staged, y: Staged) -> None:
        """After an iteration that has not converged, try again with a new Jacobian, or else with half the step."""
        v = self.v
        v.h, v.is_factored = np.abs(self.h) * where(v.is_current, 0.5, 1.0), False
        with v.when(~v.is_current):
            self.ask_for_jacobian(t, y)


def _radau_constants() -> tuple[np.ndarray, ...]:
    """From the collocation nodes: the eigenvalues of A⁻¹, its real eigenbasis, the interpolant, and the error."""
    nodes = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
    powers, degrees = nodes[:, None] ** np.arange(3), np.arange(1, 4)
    inverse = powers @ np.linalg.inv(powers * nodes[:, None] / degrees)
    values, vectors = np.linalg.eig(inverse)
    chosen = [np.argmin(np.abs(values.imag)), np.argmin(values.imag)]
    real, other = (vectors / vectors[-1]).T[chosen]
    basis = np.column_stack([real.real, other.real, -other.imag])
    # The embedded formula has order 3, and a stage at the start of the step.
    error = np.linalg.solve(powers.T, [-1, 0, 0]) @ inverse
    return nodes, values[chosen], basis, np.linalg.inv(basis), np.linalg.inv(powers * nodes[:, None]), error


class Radau(Implicit):
    """Three stages, of order 5. In the eigenbasis they need one real and one complex system."""

    error_order, degree, iterations = 3, 3, 6
    nodes, eigenvalues, basis, inverse_basis, interpolant, error_weights = _radau_constants()
    quadrature = nodes, np.linalg.solve(np.vander(nodes, increasing=True).T, [1, 1 / 2, 1 / 3])

    def begin(self, slope: Staged) -> None:
        super().begin(slope)
        v = self.v
        v.declare(slope=slope, complex_factors=zeros(v.factors.shape, np.dtype(complex)), complex_pivots=v.pivots)
        v.declare(factored_h=v.h, was_rejected=False, last_h=0.0, last_error=0.0, first_h=v.h)
        v.declare(curve=zeros((3, *v.y.shape), FLOAT), curve_h=1.0)

    def attempt(self, proposed: Staged, is_last: Staged) -> Staged:
        v, h, real, other = self.v, self.h, self.eigenvalues[0].real, self.eigenvalues[1]
        v.first_h, v.last_h = where(v.is_retry, v.first_h, v.h), where(proposed == v.h, v.last_h, 0.0)
        self.update_jacobian()
        with v.when(~v.is_factored):
            v.factors, v.pivots = self.factored(h / real)
            v.complex_factors, v.complex_pivots = self.factored(h * (1 / other))
            v.is_factored, v.factored_h = True, h

        def solve_real(b: Staged) -> Staged:
            return self.solve((v.factors, v.pivots), b * (v.factored_h / real))

        def correction(w: Staged) -> Staged:
            stages = [self.y + combination(row, list(w)) for row in self.basis]
            slopes = [self.rates(self.t + node * h, y) for node, y in zip(self.nodes, stages)]
            first, *pair = (combination(row, slopes) for row in self.inverse_basis)
            residual = make_complex(*pair) - make_complex(w[1], w[2]) * (other * (1 / h))
            both = self.solve((v.complex_factors, v.complex_pivots), residual * (v.factored_h * (1 / other)))
            return np.stack([solve_real(first - w[0] * (real / h)), both.real, both.imag])

        # The iteration starts from the last step's polynomial.
        ahead = [1 + node * h / v.curve_h for node in self.nodes]
        guess = [combination([x - 1, x * x - 1, x * x * x - 1], list(v.curve)) for x in ahead]
        start = np.stack([combination(row, guess) for row in self.inverse_basis])
        self.found = found = self.newton(correction, start, self.weights(self.y))
        v.nfev += 3 * found.count
        self.changes = [combination(row, list(found.x)) for row in self.basis]
        weights, defect = self.weights(self.y, self.y + self.changes[2]), combination(self.error_weights, self.changes)
        # After a rejection, a second pass filters the stiff components from an estimate that is too large.
        e = Variables(slope=v.slope, error=0.0, passes=0, go=found.converged)
        with e.loop(lambda: e.go):
            estimate = solve_real(e.slope + defect / h)
            e.error, e.passes = self.norm(estimate * weights), e.passes + 1
            e.go = v.was_rejected & (e.error > 1) & (e.passes == 1)
            with e.when(e.go):
                e.slope = self.rates(self.t, self.y + estimate)
        v.nfev += e.passes == 2
        # Gustafsson's predictive control.
        trend = np.abs(h) / v.last_h * np.sqrt(np.sqrt(v.last_error / e.error))
        trend = where((v.last_h > 0) & (trend < 1), trend, 1.0)
        self.error, self.factor = e.error, self.safety(found.count) * trend / np.sqrt(np.sqrt(e.error))
        with v.when(found.converged & ~(e.error <= 1)):
            v.h, v.is_factored, v.was_rejected = np.abs(h) * np.fmax(LEAST_FACTOR, self.factor), False, True
        with v.when(~found.converged):
            self.recover(self.t, self.y)
        return found.converged & (e.error <= 1)

    def accept(self) -> None:
        v, varies = self.v, not self.system.is_jacobian_constant
        is_slow = (self.found.count > 2 + self.system.lag) & (self.found.rate > 1e-3) & varies
        v.is_factored = ~is_slow & (self.factor < 1.2)
        v.h = np.abs(self.h) * where(v.is_factored, 1.0, np.minimum(GREATEST_FACTOR, self.factor))
        v.y = self.y + self.changes[2]
        v.slope, v.nfev = self.rates(self.t_new, v.y), v.nfev + 1
        v.curve, v.curve_h = np.stack([combination(row, self.changes) for row in self.interpolant]), self.h
        v.last_h, v.last_error, v.was_rejected, v.is_current = v.first_h, self.error, False, not varies
        with v.when(is_slow):
            self.ask_for_jacobian(self.t_new, v.y)

    def piece(self) -> Staged:
        return np.concatenate([self.y[None], self.v.curve])


def _newton_basis(shift: int) -> np.ndarray:
    """Takes backward differences at 0, of unit spacing, to the coefficients of their polynomial in x + shift."""
    columns = [polyfromroots(shift - np.arange(k)) / math.factorial(k) for k in range(6)]
    return np.column_stack([np.pad(column, (0, 6 - len(column))) for column in columns])


class Ndf(Implicit):
    """Orders 1 to 5, on a table of backward differences that is interpolated whenever the step changes."""

    error_order, degree, iterations = 1, 5, 4
    kappa = np.array([0, -0.1850, -1 / 9, -0.0823, -0.0415, 0, 0])
    gamma = np.cumsum([0, *1 / np.arange(1, 7)])
    alpha, error_constant = (1 - kappa) * gamma, kappa * gamma + 1 / np.arange(1, 8)

    def begin(self, slope: Staged) -> None:
        super().begin(slope)
        v = self.v
        table = write_item(write_item(zeros((7, *v.y.shape), FLOAT), 0, v.y), 1, slope * (v.h * self.direction))
        v.declare(table=table, order=1, spacing=v.h, equal_steps=0)
        v.is_current = self.system.is_jacobian_constant

    def _in_basis(self, basis: np.ndarray) -> list[Staged]:
        rows = [where(k <= self.v.order, read_item(self.v.table, k), 0.0) for k in range(6)]
        return [combination(row, rows) for row in basis]

    def _respace(self, ratio: Staged) -> None:
        terms = [term * ratio**k for k, term in enumerate(self._in_basis(_newton_basis(0)))]
        for k, row in enumerate(np.triu(np.linalg.inv(_newton_basis(0)))[1:], 1):
            self.v.table = write_item(self.v.table, k, combination(row[1:], terms[1:]))

    def attempt(self, proposed: Staged, is_last: Staged) -> Staged:
        v, length = self.v, np.abs(self.h)
        wanted = where(is_last, length, proposed)
        with v.when(wanted != v.spacing):
            self._respace(wanted / v.spacing)
            v.equal_steps = 0
        v.h = v.spacing = length
        table, alpha = v.table, read_item(self.alpha, v.order)

        def add_row(k: Staged, predicted: Staged, history: Staged) -> list[Staged]:
            row = read_item(table, k + 1)
            return [predicted + row, history + row * read_item(self.gamma, k + 1)]

        predicted, history = for_loop(v.order, add_row, [read_item(table, 0), zeros(v.y.shape, FLOAT)])
        c, history = self.h / alpha, history * (1 / alpha)
        self.update_jacobian()
        with v.when(~v.is_factored | is_last):
            v.factors, v.pivots = self.factored(c)
            v.is_factored = True

        def correction(d: Staged) -> Staged:
            return self.solve((v.factors, v.pivots), c * self.rates(self.t_new, predicted + d) - history - d)

        self.found = found = self.newton(correction, zeros(v.y.shape, FLOAT), self.weights(predicted))
        v.nfev += found.count
        self.y_new = predicted + found.x
        self.new_weights = self.weights(self.y_new)
        self.error = self._error(found.x, v.order)
        with v.when(found.converged & ~(self.error <= 1)):
            v.h = length * np.fmax(LEAST_FACTOR, self.safety(found.count) * self.error ** (-1 / (v.order + 1)))
        with v.when(~found.converged):
            self.recover(self.t_new, predicted)
        return found.converged & (self.error <= 1)

    def _error(self, difference: Staged, order: Staged) -> Staged:
        return self.norm(difference * self.new_weights) * read_item(self.error_constant, order)

    def accept(self) -> None:
        v, order, d = self.v, self.v.order, self.found.x

        def add_row(k: Staged, table: Staged, above: Staged) -> list[Staged]:
            row = read_item(table, order - k) + above
            return [write_item(table, order - k, row), row]

        beyond = d - read_item(v.table, order + 1)
        v.table = for_loop(order + 1, add_row, [write_item(v.table, order + 1, d), d])[0]
        v.y, v.equal_steps, v.is_current = self.y_new, v.equal_steps + 1, self.system.is_jacobian_constant
        with v.when(v.equal_steps > order):
            lower = where(order > 1, self._error(read_item(v.table, order), order - 1) ** (-1 / order), 0.0)
            same = self.error ** (-1 / (order + 1))
            higher = where(order < 5, self._error(beyond, order + 1) ** (-1 / (order + 2)), 0.0)
            best = np.maximum(np.maximum(lower, same), higher)
            v.order = order + where((lower == best) & (order > 1), -1, where(higher > same, 1, 0))
            v.h *= np.minimum(GREATEST_FACTOR, self.safety(self.found.count) * best)
            v.equal_steps, v.is_factored = 0, False

    def piece(self) -> Staged:
        return np.stack(self._in_basis(_newton_basis(1)))
