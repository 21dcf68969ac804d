"""Explores the neighbourhood of a singular point: whether the inputs can leave its loci, and in which directions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from plaingrad.backends.lazy_compilation import LazyExecutable
from plaingrad.primitives.checks import SPECIALISED
from plaingrad.singular.extrapolation import Flags, Floats
from plaingrad.singular.probes import BIASES, Probes, Reading, Table, wide
from plaingrad.singular.watchpoints import Doubt
from plaingrad.staging.errors import Retry

UNBIASED = np.ones(BIASES)
_BIAS = 2.0**-48  # The most that a rounding is biased.
_TINY = 2.0**-20  # An input below this may be the rounding error of a zero.
_MOST_FLIPS = 40  # The runs that may go to turning a direction round inside the domain.


def as_columns(arrays: Sequence[Table]) -> Floats:
    """All the real numbers of each item, as one row."""
    rows = [np.ascontiguousarray(x, wide(x.dtype)).reshape(len(x), -1) for x in arrays]
    return np.concatenate([x.view(np.float64) if x.dtype.kind == "c" else x for x in rows], axis=1, dtype=np.float64)


def from_columns(table: Floats, like: Sequence[Table]) -> list[Table]:
    parts = np.split(table, np.cumsum(widths_of(like))[:-1], axis=1)
    return [np.ascontiguousarray(p).view(wide(x.dtype)).reshape(len(p), *x.shape[1:]) for p, x in zip(parts, like)]


def widths_of(arrays: Sequence[Table]) -> list[int]:
    return [x[0].size * (1 + (x.dtype.kind == "c")) for x in arrays]


def largest_by_array(table: Floats, widths: Sequence[int]) -> Floats:
    """Each array's maximum, in all of its columns."""
    parts = np.split(table, np.cumsum(widths)[:-1], axis=1)
    return np.repeat(np.stack([np.fmax.reduce(part, axis=1, initial=0) for part in parts], axis=1), widths, axis=1)


class Neighbourhood:
    """Runs the probes at displacements from the points of some items. An operand that is mapped has them first."""

    def __init__(self, probes: Probes, backend: str, operands: Sequence[Any]) -> None:
        self.probes, self.backend, self.operands = probes, backend, list(operands)
        self.moved = [operands[n] for n in probes.problem.moved]
        self.point = as_columns(self.moved)
        self.fuel, self._random = np.int64(2**62), np.random.default_rng(0)
        self.needs_other_effects = False  # Whether a point has needed effects or code that the call does not have.
        self.base = self._run(probes.census, self.operands, UNBIASED, None)
        self.fuel = 16 * self.base.counts[:, -1].max() + 1000
        sizes = np.where(np.isfinite(self.point), np.abs(self.point), 0)
        largest = largest_by_array(sizes, widths_of(self.moved))
        uniform = np.where(largest > 0, largest, 1)
        # The units in which the inputs may move. A zero has no size of its own, and takes its array's or else 1.
        self.own_units, self.tiny_units = np.where(sizes > 0, sizes, uniform), np.where(sizes < _TINY, 1.0, 0.0)
        self.units = [self.own_units, np.where(sizes > 0, sizes, 1), uniform, self.tiny_units]
        self.sides_to_keep: Flags = np.False_  # For each item, the comparisons that must come out as at its point.
        self.fences: Flags = np.False_  # For each item, the watchpoints whose hits lie outside the domain.
        self.generic = self._signs() * self._magnitudes()
        self._last_inside: Floats = np.ones(self.point.shape)  # The signs of a direction that led inside.
        self.is_narrow = any(x.dtype != wide(x.dtype) for x in self.moved)

    def of_items(self, chosen: Flags) -> Neighbourhood:
        pairs = zip(self.operands, self.probes.mapped)
        return Neighbourhood(self.probes, self.backend, [x[chosen] if is_mapped else x for x, is_mapped in pairs])

    def values(self) -> list[Table]:
        """The function at the points themselves."""
        return self._run(self.probes.values, self.operands, UNBIASED, None).results

    def census(self, displacement: Floats) -> Reading:
        moved = from_columns(self.point + displacement, self.moved)
        operands = self._with([x.astype(old.dtype, copy=False) for x, old in zip(moved, self.moved)])
        return self._run(self.probes.census, operands, UNBIASED, self.base.results)

    def derivative(self, displacement: Floats, factors: Floats, like: Sequence[Table]) -> Reading:
        operands = self._with(from_columns(self.point + displacement, self.moved))
        return self._run(self.probes.derivative, [np.asarray(x, wide(x.dtype)) for x in operands], factors, like)

    def _with(self, moved: Sequence[Table]) -> list[Any]:
        given = dict(zip(self.probes.problem.moved, moved))
        return [given.get(n, operand) for n, operand in enumerate(self.operands)]

    def _run(
        self, graph: LazyExecutable, operands: Sequence[Any], factors: Floats, like: Sequence[Table] | None
    ) -> Reading:
        """A run fails if the point is outside the function's domain, or if its results are not shaped `like` these."""
        mapped, count = self.probes.mapped, len(operands[self.probes.problem.moved[0]])
        is_batch = self.probes.problem.axes is not None
        run = graph.on(self.backend)
        try:
            given = operands if is_batch else [x[0] if is_mapped else x for x, is_mapped in zip(operands, mapped)]
            *results, counts = (x if is_batch else x[None] for x in run(factors, self.fuel, *given))
            if like is None or all(x.shape[1:] == y.shape[1:] for x, y in zip(results, like)):
                return Reading(results, counts)
        except Exception as error:  # The user's own, such as a math domain error, only marks the point as outside.
            if like is None or (isinstance(error, Retry) and str(error) != SPECIALISED):
                raise
            self.needs_other_effects |= isinstance(error, EOFError | Retry)
        if count == 1:
            results = [np.full((1, *x.shape[1:]), np.nan, wide(x.dtype)) for x in like or ()]
            return Reading(results, np.full((1, self.base.counts.shape[1]), -1))
        first, second = (
            self._run(graph, [x[half] if is_mapped else x for x, is_mapped in zip(operands, mapped)], factors, like)
            for half in (slice(count // 2), slice(count // 2, None))
        )
        results = [np.concatenate(pair) for pair in zip(first.results, second.results)]
        return Reading(results, np.concatenate([first.counts, second.counts]))

    def is_inside(self, reading: Reading, values: Sequence[Table]) -> Flags:
        """Whether the function has a value at that point wherever it has one at this."""
        lost = np.isnan(as_columns(values)) & ~np.isnan(as_columns(self.base.results))
        strays = ((reading.counts > self.base.counts)[:, :-1] & self.fences).any(axis=1)
        return (reading.counts[:, 0] >= 0) & ~lost.any(axis=1) & ~strays

    def biases(self) -> Iterator[Floats]:
        """Random factors, in opposite pairs: of each pair, one pushes any rounded decision the other way."""
        while True:
            bias = _BIAS * self._random.uniform(-1, 1, BIASES)
            yield from (1 + bias, 1 - bias)

    def jittered(self, displacement: Floats) -> Floats:
        """Nearly the same, so that every rounding falls in another way."""
        change = 2.0**-36 * displacement + 2.0**-51 * np.nan_to_num(self.point, posinf=0, neginf=0)
        return displacement + change * self._magnitudes() * self._signs()

    def _magnitudes(self) -> Floats:
        """Random, but stratified: a direction with two nearly equal elements would hardly part a tie between them."""
        count = self.point.shape[1]
        places = self._random.permutation(count) + self._random.uniform(0.3, 0.7, count)
        return np.asarray(0.2 + 0.8 * places / count, np.float64)

    def _signs(self) -> Floats:
        return np.where(self._random.normal(size=self.point.shape[1:]) > 0, 1.0, -1.0)

    def exits(self, is_locus: Flags, like: Sequence[Table]) -> tuple[Flags, Floats, float]:
        """For each item the watchpoints that it can move off, and the units and the step that show all of them.

        A locus that is left on one side alone is no more than a change of branch nearby.
        """
        direction, hits = self.generic, self.base.counts[:, :-1] * is_locus
        trials = [(self.own_units, 2.0**-10)]
        # Only a step far above rounding parts repeated eigenvalues, or moves an input that is nearly zero.
        doubts = np.array([doubt for doubt, _ in self.probes.problem.watchpoints])
        has_spectra, is_steep = Doubt.ROUNDING in doubts, (doubts == Doubt.ROUNDING) | (doubts == Doubt.INDETERMINATE)
        if self.tiny_units.any() and (has_spectra or self.point[self.tiny_units > 0].any()):
            trials += [(self.tiny_units, 2.0**-10), (self.tiny_units, 2.0**10)]
        moving, found = np.zeros(hits.shape, bool), trials[0]
        changes = (self.census(step * units * direction).counts[:, :-1] * is_locus != hits for units, step in trials)
        if hits.any() and any(change.any() for change in changes):
            for units, step in [
                (self.own_units, 2.0 ** (-17 if self.is_narrow else -40)),
                (self.own_units, 2.0**-22),
                *trials,
            ]:
                ahead, behind = (self.census(sign * step * units * direction).counts[:, :-1] for sign in (1, -1))
                left = (ahead < hits) & (behind < hits) & ~moving
                if units is self.tiny_units and left.any():
                    left &= ~self._are_regions(like) & (is_steep | (step < 1))
                if left.any():
                    moving, found = moving | left, (units, step)
                if moving[hits > 0].all():
                    break
        return moving, *found

    def _are_regions(self, like: Sequence[Table]) -> Flags:
        """The loci that are regions on the scale of the tiny inputs, which are then no rounding errors of zeros."""
        scale = 16 * np.max(np.abs(self.point), axis=1, keepdims=True, where=self.tiny_units > 0, initial=0)
        hits, biases = self.base.counts, self.biases()
        found = self.census(scale * self.tiny_units * self.generic).counts < hits
        for _ in range(2 if found.any() else 0):
            found &= self.derivative(0 * self.generic, next(biases), like).counts == hits
        return found[:, :-1]

    def directions(self, units: Floats, step: float) -> Iterator[tuple[Floats, Flags]]:
        """Two pairs of directions, as opposite as the domain allows, each with the items for which it is inside."""
        for _ in range(1 if self.point.shape[1] == 1 else 2):
            sizes, signs = units * self._magnitudes(), self._signs()
            inwards = np.where(self.point == 0, 1, -np.sign(self.point))  # Into the unit interval,
            simplex = np.where(self.point == 0, 0.2 / self.point.shape[1], inwards)  # or the simplex.
            direction, is_inside = sizes * signs, np.zeros(len(sizes), bool)
            for candidate in (signs, -signs, self._last_inside, inwards, simplex, 1, -1, -inwards):
                direction = np.where(is_inside[:, None], direction, sizes * candidate)
                if (is_inside := self._leads_inside(step * direction)).all():
                    break
            self._last_inside = np.where(
                is_inside[:, None], np.where(sizes > 0, direction / sizes, 1), self._last_inside
            )
            yield direction, is_inside
            opposite = self._opposite(direction, step, is_inside)
            yield opposite, is_inside & (opposite != direction).any(axis=1)

    def _leads_inside(self, displacement: Floats) -> Flags:
        reading = self.census(displacement)
        keeps_sides = ((reading.counts == self.base.counts)[:, :-1] | ~self.sides_to_keep).all(axis=1)
        return self.is_inside(reading, reading.results) & keeps_sides

    def _opposite(self, direction: Floats, step: float, is_inside: Flags) -> Floats:
        """The direction with as many of its elements turned round as can be, found by bisection."""
        original, spans = direction, [(0, direction.shape[1])]
        for _, (start, stop) in zip(range(_MOST_FLIPS), spans):
            trial = direction.copy()
            trial[:, start:stop] = -original[:, start:stop]
            is_allowed = self._leads_inside(step * trial)
            direction = np.where(is_allowed[:, None], trial, direction)
            if stop - start > 1 and (is_inside & ~is_allowed).any():
                spans += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]
        return direction
