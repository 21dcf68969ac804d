"""The slow path itself: it takes the items that have had hits, and finds their derivatives from points nearby."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from plaingrad.singular.calibration import calibrated_units
from plaingrad.singular.extrapolation import Flags, Floats, Side, extrapolate
from plaingrad.singular.probes import Probes, Table
from plaingrad.singular.problem import Problem
from plaingrad.singular.remembered import derivative_outside, does_more_nearby
from plaingrad.singular.search import UNBIASED, Neighbourhood, as_columns, from_columns, widths_of
from plaingrad.singular.verdict import Judgement
from plaingrad.singular.watchpoints import OUTCOMES, Doubt
from plaingrad.staging.errors import DifferentiationError

_EXAGGERATION = 4  # How much more a biased run is changed than true rounding changes it.
_MOST_ELEMENTS = 2**18  # Of the items that are resolved together.
_under_way = ContextVar("_under_way", default=False)

_Settle = Callable[[Neighbourhood, Sequence[Table]], Floats]  # From the fast path's derivatives to the right ones.


class Resolver:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.probes = problem, Probes(problem)
        self.doubts = np.array([doubt for doubt, _ in problem.watchpoints])
        self.is_exact = ~np.isin(self.doubts, [Doubt.ROUNDING, Doubt.REMEMBERED, Doubt.ABRUPT, *OUTCOMES])  # type: ignore[arg-type]

    def resolve(self, backend: str, hits: Any, values: Sequence[Any], operands: Sequence[Any]) -> Sequence[Any]:
        """The status and the derivatives, for the inputs of a `Limit`."""
        problem, items = self.problem, np.size(hits)
        axes = problem.axes or [None] * (len(values) + len(operands))
        results = [np.array(_items_first(x, axis, items)) for x, axis in zip(values, axes)]
        operands = [
            _items_first(x, axis, items) if is_mapped else np.asarray(x)
            for x, axis, is_mapped in zip(operands, axes[len(values) :], self.probes.mapped)
        ]
        status, singular = np.zeros(items, np.int64), np.flatnonzero(hits)
        batches = min(len(singular), 1 + len(singular) * sum(widths_of(results)) // _MOST_ELEMENTS)
        for batch in np.array_split(singular, batches):
            given = [x[batch] if is_mapped else x for x, is_mapped in zip(operands, self.probes.mapped)]
            with np.errstate(all="ignore"), _nesting() as is_nested:
                around = Neighbourhood(self.probes, backend, given)
                for chosen, culprits, settle in self._cases(around, [x[batch] for x in results], is_nested):
                    chosen_items, near = batch[chosen], around if chosen.all() else around.of_items(chosen)
                    status[chosen_items] = 1 + np.argmax(culprits[chosen], axis=1)
                    for result, part in zip(results, self._settled(near, [x[chosen_items] for x in results], settle)):
                        result[chosen_items] = part
        restored = (x[0] if axis is None else np.moveaxis(x, 0, axis) for x, axis in zip(results, axes))
        return status.reshape(np.shape(hits)), *restored

    def _cases(
        self, around: Neighbourhood, fast: Sequence[Table], is_nested: bool
    ) -> Iterator[tuple[Flags, Table, _Settle]]:
        """The items that need each treatment, with a rank for each watchpoint as the cause."""
        is_abrupt = self.doubts == Doubt.ABRUPT
        is_tolerance = is_abrupt | (self.doubts == Doubt.REMEMBERED)
        if (is_remembered := does_more_nearby(around, is_tolerance, is_abrupt)).any():
            passed = around.base.counts[:, :-1] * is_tolerance
            yield is_remembered, passed, partial(self._from_outside, int(np.argmax(passed[is_remembered][0])))
        # An outer slow path measures the error that a cluster causes.
        is_locus = self.is_exact | (not is_nested and self.doubts == Doubt.ROUNDING)
        moving, units, step = around.exits(is_locus, [*fast, *around.base.results])
        if (is_moving := moving.any(axis=1) & ~is_remembered).any():
            settle = partial(self._from_limits, moving[is_moving], units[is_moving], step)
            yield is_moving, moving * (1 + (self.doubts == Doubt.INDETERMINATE)), settle

    def _settled(self, around: Neighbourhood, given: Sequence[Table], settle: _Settle) -> list[Table]:
        if not self.problem.adds:
            return from_columns(settle(around, given), given)
        fast = around.derivative(0 * around.generic, UNBIASED, [*given, *around.base.results]).results[: len(given)]
        return [total + x for total, x in zip(given, from_columns(settle(around, fast), given))]

    def _from_outside(self, watchpoint: int, around: Neighbourhood, fast: Sequence[Table]) -> Floats:
        if (derivative := derivative_outside(around, fast)) is None:
            raise DifferentiationError(
                self.problem.watchpoints[watchpoint][1].describe(
                    "this test has let a result stand that was found before, so the work to differentiate is skipped",
                    "Compute it afresh for the derivative, or give it a rule with pg.custom_jvp.",
                )
            )
        return derivative

    def _from_limits(
        self, moving: Flags, units: Floats, step: float, around: Neighbourhood, fast: Sequence[Table]
    ) -> Floats:
        doubts = {doubt: (moving & (self.doubts == doubt)).any(axis=1)[:, None] for doubt in Doubt}
        values = around.values() if doubts[Doubt.GUARD].any() else around.base.results
        judge = partial(Judgement, fast, values, doubts)
        # A cluster need not part, since the error that it causes is measured like any other.
        like = [*fast, *around.base.results]
        sides = partial(_sides, around, like, moving, self.is_exact)
        # A guard that keeps a pole out marks the end of a range, unless the pole is met all the same.
        around.fences = doubts[Doubt.GUARD] & ~doubts[Doubt.INDETERMINATE] & (self.doubts == Doubt.OUTSIDE)
        # At a pole the chain rule fails on the side that is taken, so that side is sought if it exists.
        around.sides_to_keep = (doubts[Doubt.INDETERMINATE] | doubts[Doubt.END]) & (self.doubts == Doubt.SIDE)
        if around.sides_to_keep.any():
            around.sides_to_keep = around.sides_to_keep & next(around.directions(units, step))[1][:, None]
        best = judge(sides(step, units, True))
        if (around.fences & ~best.has_sides).any():  # Guards on both sides, as `c > 0` and `c < 0`, end no range.
            around.fences = around.fences & best.has_sides
            best = judge(sides(step, units, True))
        if best.has_gone_far.any() or best.is_undecided.any():
            scales = calibrated_units(around, like)
            if best.is_undecided.any() or np.ptp(np.log2(scales / units), axis=1).max() > 8:
                best.improve(judge(sides(2.0**-10, scales, False)), overrules=True)
        tried = [units]
        for other in around.units:
            # Steps that rounding has made long may have taken a zero past its scale, and shorter ones then know better.
            is_shorter = other is around.units[1] and bool((other <= units).all())
            is_wanted = best.is_undecided.any() or (is_shorter and (best.has_gone_far | best.is_imprecise).any())
            if is_wanted and other.any(axis=1).all() and not any(np.array_equal(other, each) for each in tried):
                best.improve(judge(sides(step, other, False)), overrules=is_shorter)
                tried.append(other)
        if np.isnan(best.derivative[best.is_undecided]).any():  # A direction may have run too close along a locus.
            best.improve(judge(sides(step, units, True)), overrules=False)
        # A special case says nothing of the slope around it, which only the code that cannot be run again would tell.
        return np.where(doubts[Doubt.GUARD] & around.needs_other_effects & ~best.has_sides, np.nan, best.derivative)


@contextmanager
def _nesting() -> Iterator[bool]:
    """Tells whether another slow path is under way."""
    is_nested, token = _under_way.get(), _under_way.set(True)
    try:
        yield is_nested
    finally:
        _under_way.reset(token)


def _items_first(x: Any, axis: int | None, count: int) -> Table:
    return np.broadcast_to(x, (count, *np.shape(x))) if axis is None else np.moveaxis(x, axis, 0)


def _sides(
    around: Neighbourhood,
    like: Sequence[Table],
    moving: Flags,
    is_strict: Flags,
    step: float,
    units: Floats,
    is_proven: bool,
) -> list[tuple[Side, Flags]]:
    """The limits of the derivatives and the values on each side, with the items for which that side exists."""
    count = len(like) - len(around.base.results)

    biases = around.biases()

    def along(direction: Floats, is_inside: Flags) -> Side:
        generic = around.derivative(step * direction, UNBIASED, like).counts[:, :-1]
        has_left = ((generic < around.base.counts[:, :-1]) | ~(moving & is_strict)).all(axis=1) | is_proven

        def sample(h: float) -> tuple[Floats, Floats]:
            plain = around.derivative(h * direction, UNBIASED, like)
            is_useful = is_inside & has_left & around.is_inside(plain, plain.results[count:])
            is_useful &= ((plain.counts[:, :-1] <= generic) | ~is_strict).all(axis=1) | (h >= step)
            values = as_columns(plain.results)
            values[~(is_useful[:, None] & np.isfinite(values))] = np.nan
            if not is_useful.any():
                return values, values
            biased = around.derivative(around.jittered(h * direction), next(biases), like)
            return values, np.abs(as_columns(biased.results) - values) / _EXAGGERATION

        return extrapolate(sample, max(0.25, step * 2.0**12), is_inside & has_left)

    return [
        (along(direction, is_inside), is_inside[:, None]) for direction, is_inside in around.directions(units, step)
    ]
