"""The replicas of `solve_ivp`'s result and of its dense output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.integrate
from numpy.polynomial.polynomial import polyval
from scipy.integrate._ivp.ivp import OdeResult

from plaingrad.library.scipy.ode.flow import Solution, ordinary
from plaingrad.library.scipy.ode.problems import Dense, Equation, Problem
from plaingrad.library.scipy.ode.variables import each_row
from plaingrad.library.support.callbacks import held
from plaingrad.library.support.operands import as_real, strong
from plaingrad.library.support.replicas import Record, Replica, assemble, traced
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.elementwise import Surrogate, where
from plaingrad.staging.staged import ArrayLike, Staged


def as_given(states: Staged, is_complex: bool) -> Staged:
    """A copy of rows of real states, in the user's dtype."""
    return make_complex(*np.split(states, 2, axis=-1)) if is_complex else states.copy()


class Result(Record, stands_for=OdeResult):
    assignable = ("t", "y")

    def rebuild(self) -> Any:
        """SciPy's results lack the axis of the state where they have no rows."""
        result = super().rebuild()
        if result.y_events is not None:
            result.y_events[:] = [states if states.size else np.empty(0) for states in result.y_events]
        return result


class _Piece(scipy.integrate.DenseOutput):  # type: ignore[misc]
    def __init__(self, start: float, width: float, coefficients: Any) -> None:
        super().__init__(start, start + width)
        self.width, self.coefficients = width, coefficients

    def _call_impl(self, t: Any) -> Any:
        return polyval((t - self.t_old) / self.width, self.coefficients)


class DenseSolution(Replica, stands_for=scipy.integrate.OdeSolution):
    static = ("equation", "is_complex")
    ts: Any
    widths: Any
    pieces: Any
    equation: Equation
    operands: Any
    is_complex: bool

    def __call__(self, t: Any) -> Any:
        if np.ndim(t) > 1:
            raise ValueError("`t` must be a float or a 1-D array.")
        return _evaluate(self.equation, self.operands, (self.ts, self.widths, self.pieces), self.is_complex, t)

    def rebuild(self) -> Any:
        real, imaginary = np.split(self.pieces, 2, axis=-1) if self.is_complex else (self.pieces, None)
        pieces = list(map(_Piece, self.ts, self.widths, real if imaginary is None else real + 1j * imaginary))
        count = len(pieces) - (len(pieces) > 1 and self.ts[-1] == self.ts[-2])
        return scipy.integrate.OdeSolution(self.ts[: count + 1], pieces[:count])


def dense_solution(problem: Problem, dense: Dense, end: Staged, is_complex: bool) -> DenseSolution:
    """`end` is the last break, with its derivative."""
    equation, start = replace(problem.equation, events=()), problem.start
    return assemble(
        DenseSolution,
        ts=np.concatenate([start[None], dense.breaks[1:-1], end[None]]),
        t_min=np.minimum(start, end),
        t_max=np.maximum(start, end),
        widths=dense.widths,
        pieces=dense.pieces,
        equation=equation,
        operands=tuple(x.copy() for x in problem.operands),
        is_complex=is_complex,
    )


@traced
def _evaluate(
    equation: Equation, operands: Sequence[Staged], fields: Sequence[Staged], is_complex: bool, t: ArrayLike
) -> Staged:
    """Outside the interval the polynomials do not follow the equation, so there is no derivative."""
    t = as_real(t)
    dense, times = Dense(*held(fields)), np.ravel(t)
    (states,) = each_row(lambda t: [dense.at(t)], *held([times]))
    first, last = dense.breaks[0], dense.breaks[-1]
    slack = 1e-12 * (np.abs(first) + np.abs(last))
    is_inside = ((times - first) * np.sign(last - first) >= 0) & (np.abs(times - first) <= np.abs(last - first) + slack)
    inside = where(is_inside, times, first)
    problem = Problem.of(equation, list(map(strong, operands)))
    _, model = Solution(problem, inside, states, ordinary(times), is_sorted=not t.ndim).attached()
    found = as_given(Surrogate()(states, model * where(is_inside, 1.0, np.nan)[:, None]), is_complex)
    return found.T if t.ndim else found[0]
