"""Root finders that keep a sign change: bisection, Ridders' method, and Brent's with either kind of extrapolation.

Each iteration is free of branches, so that the searches of a loop can run in SIMD lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plaingrad.primitives.control import while_loop
from plaingrad.staging.staged import Operand, Staged

Point = tuple[Staged, Staged]  # An x, and the function's value there.
CONVERGED, EXHAUSTED, NOT_A_NUMBER, SAME_SIGNS, FLAT = range(5)


class Outcome(NamedTuple):
    x: Staged
    status: Staged
    iterations: Staged
    calls: Staged


def _pick(condition: Staged, first: Sequence[Operand], second: Sequence[Operand]) -> list[Staged]:
    return [np.where(condition, one, other)[()] for one, other in zip(first, second, strict=True)]


def _differ(y: Staged, z: Staged) -> Staged:
    return (y < 0) != (z < 0)


@dataclass(frozen=True)
class Search:
    """A method's `step(*state)` gives the point for a failure, the best x, whether that will do, and the next state."""

    f: Callable[[Staged], Staged]
    xtol: Operand
    rtol: Operand
    maxiter: Staged

    def tolerance(self, x: Staged) -> Staged:
        return self.rtol * np.abs(x) + self.xtol

    def run(self, method: str, a: Staged, b: Staged) -> Outcome:
        fa, fb = self.f(a), self.f(b)
        (end,) = _pick(np.isnan(fa) | ((fa == 0) & ~np.isnan(fb)), [a], [b])
        is_at_end, has_nan = (fa == 0) | (fb == 0), np.isnan(fa) | np.isnan(fb)
        status = np.where(
            has_nan, NOT_A_NUMBER, np.where(is_at_end, CONVERGED, np.where(_differ(fa, fb), EXHAUSTED, SAME_SIGNS))
        )[()]
        is_brents = method.startswith("brent")
        if is_brents:  # It tests the bracket before it steps, and the last test counts as an iteration.
            best, is_done, state = self._order([a, fa], [b, fb], [a, fa], b - a, b - a)
            end, status = _pick((status == EXHAUSTED) & is_done & (self.maxiter > 0), [best, CONVERGED], [end, status])
        else:
            state = [a, fa, b, fb]

        def iterate(_: Staged, __: Staged, count: Staged, *state: Staged) -> list[Operand]:
            (x, y), best, is_done, following = getattr(self, method)(*state)
            is_done &= ~np.isnan(y) & (count + 1 + is_brents <= self.maxiter)
            x, status = _pick(is_done, [best, CONVERGED], [x, np.where(np.isnan(y), NOT_A_NUMBER, EXHAUSTED)])
            return [(status == EXHAUSTED) & (count + 1 < self.maxiter), x, status, count + 1, *following]

        go = (status == EXHAUSTED) & (self.maxiter > 0)
        x, status, count, *_ = while_loop(go, iterate, [end, status, 0, *state])
        iterations = count + ((status == CONVERGED) & (is_at_end | is_brents))
        return Outcome(x, status, iterations, 2 + count * (2 if method == "ridder" else 1))

    def bisect(self, a: Staged, fa: Staged, b: Staged, fb: Staged) -> tuple[Point, Staged, Staged, list[Staged]]:
        x = a + (half := (b - a) / 2)
        y = self.f(x)
        is_done = (y == 0) | (np.abs(half) < self.tolerance(x))
        ends = _pick(_differ(fa, y) & ~np.isnan(y), [a, fa, x, y], [x, y, b, fb])
        return (ends[0], y), x, is_done, ends

    def ridder(self, a: Staged, fa: Staged, b: Staged, fb: Staged) -> tuple[Point, Staged, Staged, list[Staged]]:
        """Ridders (1979): false position on the function times the exponential that puts three points on a line."""
        middle = a + (half := (b - a) / 2)
        fm = self.f(middle)
        ratio = np.sign(fa) * fm / np.hypot(fm, np.sqrt(np.abs(fa)) * np.sqrt(np.abs(fb)))
        # Stopping half a tolerance short of the end lets the bracket close.
        length = np.fmin(np.abs(half * ratio), np.abs(half) - self.tolerance(np.minimum(np.abs(a), np.abs(b))) / 2)
        x = middle + np.copysign(np.maximum(length, 0), half * ratio)
        x, y = _pick(np.isnan(fm), [middle, fm], [x, self.f(x)])
        ends = _pick(_differ(fm, y), [x, y, middle, fm], _pick(_differ(fa, y), [a, fa, x, y], [x, y, b, fb]))
        return (x, y), x, (y == 0) | (np.abs(ends[2] - ends[0]) < self.tolerance(x)), ends

    def brentq(self, *state: Staged) -> tuple[Point, Staged, Staged, list[Staged]]:
        """Brent (1973), with inverse quadratic interpolation through three points."""
        a, fa, b, fb, c, fc = state[:6]
        near, far = (fa - fb) / (a - b), (fc - fb) / (c - b)
        return self._brent(-fb * (fc * far - fa * near) / (near * far * (fc - fa)), *state)

    def brenth(self, *state: Staged) -> tuple[Point, Staged, Staged, list[Staged]]:
        """The same with the hyperbola of Bus and Dekker (1975)."""
        a, fa, b, fb, c, fc = state[:6]
        near, far = (fa - fb) / (a - b), (fc - fb) / (c - b)
        return self._brent(-fb * (fc - fa) / (fc * near - fa * far), *state)

    def _brent(self, proposal: Staged, *state: Staged) -> tuple[Point, Staged, Staged, list[Staged]]:
        """`b` is the best point, `a` the one before, and `c` has the other sign."""
        a, fa, b, fb, c, fc, last, before = state
        least, half = self.tolerance(b) / 2, (c - b) / 2
        (proposal,) = _pick(a == c, [-fb / ((fa - fb) / (a - b))], [proposal])
        is_shrinking = 2 * np.abs(proposal) < np.minimum(np.abs(before), 3 * np.abs(half) - least)
        is_trusted = is_shrinking & (np.abs(before) > least) & (np.abs(fb) < np.abs(fa))
        last, before = _pick(is_trusted, [proposal, last], [half, half])
        x = b + _pick(np.abs(last) > least, [last], [np.copysign(least, half)])[0]
        y = self.f(x)
        c, fc, last, before = _pick(_differ(fb, y), [b, fb, x - b, x - b], [c, fc, last, before])
        return (x, y), *self._order([b, fb], [x, y], [c, fc], last, before)

    def _order(
        self, a: list[Staged], b: list[Staged], c: list[Staged], *steps: Staged
    ) -> tuple[Staged, Staged, list[Staged]]:
        points = _pick(np.abs(c[1]) < np.abs(b[1]), [*b, *c, *b], [*a, *b, *c])
        best, value, other = points[2:5]
        return best, (value == 0) | (np.abs(other - best) < self.tolerance(best)), [*points, *steps]
