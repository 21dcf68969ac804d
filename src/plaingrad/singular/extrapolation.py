"""The limit of samples T(h) as h falls to zero, elementwise, with no knowledge of the scale of h.

The steps climb from far below any scale. Where the formula cancels, the first samples are rounding noise, and the
climb goes on until they are not. Each new sample gives estimates by Neville's polynomials, and by Aitken's process
for a fractional power of h. The best estimate is the most accurate that agrees with all those from smaller steps
(Lepski's method), so that a kink nearby, or the end of the scale, stops the climb and spoils nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = Any  # An array of bools.

SLACK = 8  # An error may be so many times its estimate.
_FIRST, _FINEST, _LONG = 2.0**-120, 2.0**-44, 2.0**-6  # Steps. Below the second, only zeros move.
_DEGREE = 7
_PATIENCE = 4  # Samples that bring no gain.
_ROUNDING = 4 * float(np.finfo(float).eps)

# Relative errors: that at which the climb ends, the most that a result may have, and the most that shows a limit.
_GOAL, TOLERANCE, ROUGH = 1e-10, 1e-5, 1e-3


@dataclass(frozen=True)
class Side:
    """The best estimate of the limit from one side, its error, and that error beside the size of the samples.

    `onset` is the step at which a limit first showed. Where it `diverges`, the samples surely have none. Where it
    `is_floored`, their noise had stopped falling at long steps. Where it `fades`, they head for zero, if slowly.
    `reach` is their size at a long step. They `may_vanish` if they are all noise, or grow far past the error.
    """

    value: Floats
    error: Floats
    relative_error: Floats
    onset: Floats
    diverges: Flags
    is_floored: Flags
    fades: Flags
    reach: Floats
    may_vanish: Flags


def extrapolate(sample: Callable[[float], tuple[Floats, Floats]], top: float, wanted: Flags) -> Side:
    """`sample` gives the elements at a step and their rounding errors, with NaN where the step is of no use.

    Past `top`, the climb goes on only for as long as it gains. Only the rows that are `wanted` count.
    """
    step = _FIRST
    far, noise = sample(_LONG)
    climb = _Climb(step, *sample(step), reach=np.where(np.abs(far) > SLACK * noise, np.abs(far), 0))
    climb.is_open &= wanted[:, None]
    while step < top * 2.0**32 and climb.is_open.any():
        step = climb.next_step(step)
        climb.add(step, *sample(step), is_past_top=step > top)
    return climb.result()


class _Estimate(NamedTuple):
    value: Floats
    error: Floats
    size: Floats  # What the error is small beside, if the estimate is good.


class _Climb:
    def __init__(self, step: float, values: Floats, noise: Floats, reach: Floats) -> None:
        self.steps, self.values, self.noises, self.reach = [step], [values], [noise], reach
        self.measured = noise
        self.row = [values]  # Of Neville's tableau: the polynomials that end at the last sample, by degree.
        self.best, self.error = np.full(values.shape, np.nan), np.full(values.shape, np.inf)
        self.low, self.high = -self.error, self.error
        self.relative_error = self.onset = self.bound = self.error
        self.is_open = np.ones(values.shape, bool)
        self.diverges = self.is_floored = self.fades = self.was_clear = ~self.is_open
        self.peak = np.zeros(values.shape)  # The largest clear sample since the best estimate.
        self.idle = np.zeros(values.shape, int)

    def next_step(self, step: float) -> float:
        """Long strides through noise, and short ones where the samples are good."""
        share = np.where(self.noises[-1] == 0, 0, self.noises[-1] / np.abs(self.values[-1]))[self.is_open]
        least = np.fmin.reduce(share, initial=np.inf)
        if least > 1e-3:
            return min(step * 2.0**38, _FINEST) if step < _FINEST else step * (64 if step < 2.0**-14 else 8)
        return step * (2 if least < 1e-8 or step > 2.0**-12 else 8 if step >= _FINEST else 256)

    def add(self, step: float, values: Floats, noise: Floats, *, is_past_top: bool) -> None:
        # One measure of noise may be small by chance.
        floor, self.measured = np.nan_to_num(self.measured * (self.steps[-1] / step) ** 4, posinf=0), noise
        noise = np.maximum(noise, floor)
        self.steps, self.values = [*self.steps[-_DEGREE:], step], [*self.values[-_DEGREE:], values]
        self.noises = [*self.noises[-_DEGREE:], noise]
        value, error, rating = self._estimate()

        self.fades = self.fades | (self.is_open & self._is_fading())
        # At long steps, or above the samples before it, a negative power is only the function's course farther away.
        falls = self.is_open & (self.onset > self.steps[-3:][0]) & self._is_diverging()
        self.diverges = self.diverges | (falls & (self.steps[-4:][0] < _LONG) & (np.abs(values) <= self.bound))
        if len(self.steps) >= 4:
            self.bound = np.fmin(self.bound, np.abs(self.values[-4]) + SLACK * self.noises[-4])
        self.low, self.high = np.fmax(self.low, value - SLACK * error), np.fmin(self.high, value + SLACK * error)
        self.is_open &= ~falls & (self.low <= self.high)
        if step >= _LONG:
            is_floored = (self.idle > 0) & (1.5 * error >= self.error) & (error <= SLACK**2 * noise)
            self.is_floored = self.is_floored | (self.is_open & np.isfinite(error) & is_floored)

        is_spent = is_past_top | (self.relative_error < TOLERANCE) | ((SLACK * noise < error) & self._is_parting())
        self.idle = np.where(1.5 * error < self.error, 0, self.idle + is_spent)
        gains = self.is_open & (error < self.error)
        clear = np.where(self.is_open & (np.abs(values) > SLACK * noise), np.abs(values), 0)
        self.peak, self.was_clear = np.fmax(np.where(gains, 0, self.peak), clear), self.was_clear | (clear > 0)
        self.best, self.error = np.where(gains, value, self.best), np.where(gains, error, self.error)
        self.relative_error = np.where(self.is_open, np.fmin(self.relative_error, rating), self.relative_error)
        self.onset = np.where(self.relative_error <= 10 * ROUGH, np.minimum(self.onset, step), self.onset)
        self.is_open &= (self.relative_error > _GOAL) & (self.idle < _PATIENCE)

    def result(self) -> Side:
        relative_error = np.where(self.diverges, np.inf, self.relative_error)
        is_floored = self.is_floored | (self.is_open & np.isfinite(self.values[-1]))  # Or it fell to the last step.
        may_vanish = ~self.was_clear | (self.peak > 100 * self.error)
        flags = self.diverges, is_floored, self.fades
        return Side(self.best, self.error, relative_error, self.onset, *flags, self.reach, may_vanish)

    def _estimate(self) -> tuple[Floats, Floats, Floats]:
        """The most accurate estimate that ends at the last sample, its error, and the least relative error of any."""
        value, error = np.full(self.best.shape, np.nan), np.full(self.best.shape, np.inf)
        rating = error
        for other in (*self._polynomials(), *self._power_law()):
            rating = np.fmin(rating, np.where(other.error == 0, 0, other.error / np.abs(other.size)))
            value, error = np.where(other.error < error, (other.value, other.error), (value, error))
        return value, error, rating

    def _polynomials(self) -> Iterator[_Estimate]:
        """Each polynomial's value at zero. Its error is its distance from those that lack its first samples."""
        before, row = self.row, [self.values[-1]]
        noise = self.noises[-1]
        for degree in range(1, len(self.steps)):
            first = -1 - degree
            row.append(before[degree - 1] + (before[degree - 1] - row[-1]) / (self.steps[-1] / self.steps[first] - 1))
            noise = np.maximum(self.noises[first], noise * min(self.steps[first + 1] / self.steps[first], 2))
            if degree > 1:
                spread = np.maximum(np.abs(row[-1] - row[-2]), np.abs(row[-2] - row[-3]) / 2 ** (2 + degree))
                sample = self.values[first]
                yield _Estimate(row[-1], spread + 2 * noise + _ROUNDING * np.abs(sample), sample)
        self.row = row

    def _power_law(self) -> Iterator[_Estimate]:
        """The limit of L + c hᵖ for some p > 0, from four steps in one ratio."""
        if len(self.steps) >= 4 and len(set(np.divide(self.steps[-3:], self.steps[-4:-1]))) == 1:
            samples, noise = self.values[-4:], np.maximum.reduce(self.noises[-4:])
            gaps = np.diff(samples, axis=0)
            growth = gaps[1:] / gaps[:-1]
            first, second = np.where(growth > 1.05, samples[:2] - gaps[:2] / (growth - 1), np.nan)
            error = (np.abs(first - second) + 2 * noise) / np.minimum(growth[0] - 1, 1) ** 2
            # A clear power counts at its size for a step of 1, since a logarithm beside it keeps it from being exact.
            is_clear = (np.abs(gaps[0]) > 1e3 * noise) & (np.abs(growth[1] / growth[0] - 1) < 0.02) & (growth[0] < 1e3)
            power = np.minimum(np.log(growth[0]) / np.log(self.steps[-1] / self.steps[-2]), 1)
            far = np.where(is_clear & (self.steps[-1] < _FINEST), np.abs(gaps[0]) * self.steps[-4] ** -power, 0)
            yield _Estimate(first, error, np.maximum(np.abs(samples[0]), far))

    def _is_parting(self) -> Flags:
        """Whether the samples draw away from the first ones, as they do once the truncation outweighs the noise."""
        gaps = np.diff(self.values[-3:], axis=0)
        return gaps[-1] / gaps[0] > 0.9

    def _is_fading(self) -> Flags:
        """Whether the finest samples follow a small positive power of the step."""
        if len(self.steps) < 4 or self.steps[-1] >= _FINEST:
            return False
        strides = np.diff(np.log(self.steps[-4:]))[:, None, None]
        powers = np.log(np.divide(self.values[-3:], self.values[-4:-1])) / strides
        return (powers.min(0) > 0.02) & (np.ptp(powers, axis=0) < 0.01)

    def _is_diverging(self) -> Flags:
        """Whether the samples, well above their noise, follow a logarithm or a negative power of the step."""
        if len(self.steps) < 4:
            return False
        samples, noise, logs = np.array(self.values[-4:]), np.array(self.noises[-4:]), np.log(self.steps[-4:])
        gaps, strides = np.diff(samples, axis=0), np.diff(logs)
        is_clear = np.abs(gaps) > np.maximum(1e3 * noise[:-1], 1e-4 * np.abs(samples[:-1]))
        powers = np.log(gaps[1:] / gaps[:-1]) / strides[0]
        is_even = np.ptp(strides) < 1e-9
        # No bias shows the rounding inside LAPACK, which a gap divides in the same way at every step.
        is_rounding = np.abs(gaps[-1]) * self.steps[-1] ** -powers[-1] < 1e-14 * self.reach
        return is_even & is_clear.all(0) & ~is_rounding & (powers.max(0) < 0.02) & (np.ptp(powers, axis=0) < 0.02)
