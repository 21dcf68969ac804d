"""Decides a derivative at a singular point, from its limits on several sides and from the chain rule's result.

| The limits | The derivative is |
|---|---|
| agree | that limit |
| differ, as at a true kink | the chain rule's if that is a convention, and else the mean of opposite sides |
| belong to another value than the function has at the point | the chain rule's |
| are lost, since the formula cancels to nothing nearby | NaN |
| do not exist | the chain rule's if that is a convention or is not finite, and else NaN |
| are too noisy to tell | NaN |
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.singular.extrapolation import ROUGH, SLACK, TOLERANCE, Flags, Floats, Side
from plaingrad.singular.probes import Table
from plaingrad.singular.search import as_columns, largest_by_array, widths_of
from plaingrad.singular.watchpoints import Doubt

_NEAR = 2.0**-16  # A kink within this step counts as one at the point.


class Judgement:
    """The columns of each side are those of the derivatives and then those of the values. Sides come in opposite pairs.

    Each comes with the items for which it lies in the domain. `doubts` marks the items that have each doubt.
    """

    def __init__(
        self,
        fast: Sequence[Table],
        values: Sequence[Table],
        doubts: dict[Doubt, Flags],
        sides: Sequence[tuple[Side, Flags]],
    ) -> None:
        given = as_columns(fast)
        derivatives = _Sides(sides, slice(given.shape[1]), widths_of(fast))
        least, most = (SLACK * pick.reduce(derivatives.errors) for pick in (np.fmin, np.fmax))
        low, high = np.fmin.reduce(derivatives.limits), np.fmax.reduce(derivatives.limits)
        margin = 2 * most + 1e-7 * np.maximum(np.abs(low), np.abs(high))
        means = (derivatives.limits[::2] + derivatives.limits[1::2]) / 2
        do_agree = derivatives.have_limits & (high - low <= margin)

        steepest = np.fmax.reduce(np.abs(derivatives.best), axis=1, initial=0)[:, None]
        function = _Sides(sides, slice(given.shape[1], None), widths_of(values))
        is_isolated = doubts[Doubt.GUARD] & function.miss(as_columns(values), 1e-12 * steepest)
        is_convention = ~(doubts[Doubt.MIXED] | doubts[Doubt.INDETERMINATE] | doubts[Doubt.GUARD])
        is_unclear = derivatives.are_noisy | (derivatives.have_limits & ~do_agree & derivatives.are_far)
        cases: list[tuple[Flags, Any]] = [
            (doubts[Doubt.GUARD] & ~do_agree & function.break_down(as_columns(values)), np.nan),
            (is_isolated, given),
            (do_agree, derivatives.best),
            (derivatives.all_fade & (given == 0), given),
            (doubts[Doubt.END] & ~doubts[Doubt.GUARD] & derivatives.all_diverge & np.isfinite(given), np.nan),
            (is_convention & ~doubts[Doubt.ROUNDING], given),
            (is_unclear & ~(is_convention & (np.abs(derivatives.best - given) <= margin)), np.nan),
            (is_convention | (np.abs(derivatives.limits - given) <= margin).any(axis=0), given),
            (derivatives.have_limits & (np.ptp(means, axis=0) <= margin), means.mean(axis=0)),
            (doubts[Doubt.INDETERMINATE] & ~doubts[Doubt.GUARD] & np.isfinite(given), np.nan),
        ]
        found = np.select([case for case, _ in cases], [result for _, result in cases], given)
        # Where the chain rule has been right, its digits are the better ones.
        self.derivative: Floats = np.where(np.abs(found - given) <= least, given, found)
        self.error: Floats = least
        self.has_gone_far: Flags = derivatives.are_late
        self.has_sides: Flags = derivatives.exist.any(axis=0)
        self.is_undecided: Flags = (
            derivatives.may_hide | (np.isnan(found) & is_unclear) | ~self.has_sides
        ) & ~is_isolated

    @property
    def is_imprecise(self) -> Flags:
        return (self.error > 1e-7 * np.abs(self.derivative)) & (self.error < 1e-3 * np.abs(self.derivative))

    def improve(self, other: Judgement, *, overrules: bool) -> None:
        """Take what the verdict in other units has better. One that `overrules` also wins where the two conflict."""
        agree = np.abs(self.derivative - other.derivative) <= np.fmax(self.error, other.error)
        wins = self.is_undecided | np.where(agree, other.error < self.error, overrules)
        is_sure = ~other.is_undecided & ~np.isnan(other.derivative)
        is_gap = np.isnan(self.derivative) & (self.is_undecided | overrules)
        takes = other.has_sides & (is_gap | (wins & is_sure))
        self.derivative, self.error = np.where(takes, (other.derivative, other.error), (self.derivative, self.error))
        self.is_undecided = self.is_undecided & other.is_undecided


class _Sides:
    """Some columns of all the sides, which lie along a first axis. A limit is NaN where there is none."""

    def __init__(self, sides: Sequence[tuple[Side, Flags]], columns: slice, widths: Sequence[int]) -> None:
        def gather(field: str) -> Any:
            return np.array([getattr(side, field)[:, columns] for side, _ in sides])

        exist, values, errors = np.array([is_inside for _, is_inside in sides]), gather("value"), gather("error")
        self.exist, self.reach = exist, gather("reach")
        grades, self.diverge = np.where(exist, gather("relative_error"), np.inf), exist & gather("diverges")
        # An element that is lost in its noise is zero, if that noise is nothing beside its array or its values nearby.
        is_clear = (grades <= ROUGH) & (np.abs(values) > SLACK * errors)
        largest = largest_by_array(np.fmax.reduce(np.where(is_clear, np.abs(values), 0)), widths)
        is_zero = exist & ~self.diverge & (np.abs(values) <= SLACK * errors) & (grades > TOLERANCE)
        is_small = np.where(largest > 0, errors <= 1e-8 * largest, gather("is_floored")) & gather("may_vanish")
        is_zero &= is_small | (errors <= TOLERANCE * gather("reach").max(axis=0))
        is_zero &= ~is_clear.any(axis=0)

        converge = (grades <= ROUGH) | is_zero
        self.limits, self.errors = np.where(converge, values, np.nan), np.where(converge, errors, np.nan)
        self.best = np.take_along_axis(self.limits, np.argmin(np.where(converge, errors, np.inf), 0)[None], 0)[0]
        # Three sides that agree outvote one that noise has spoilt.
        is_finite, count = ~self.diverge.any(axis=0), exist.sum(axis=0)
        is_enough, is_accurate = converge.sum(axis=0) >= np.clip(count, 1, 3), grades.min(axis=0) <= TOLERANCE
        self.have_limits = is_finite & is_enough & (is_accurate | is_zero.any(axis=0))
        self.all_diverge = (self.diverge == exist).all(axis=0) & (count > 0)
        self.all_fade = (gather("fades") | ~exist).all(axis=0) & (count > 0)
        self.are_noisy = is_finite & ~self.have_limits & (count > 0)
        # In other units, an element that is zero beside the others may turn out to be just small.
        self.may_hide = self.have_limits & ~is_accurate & ~(is_zero & gather("is_floored")).any(axis=0)
        self.are_late = (converge & ~is_zero & (gather("onset") > 2.0**-38)).any(axis=0)  # Rounding has set the pace.
        # Sides that differ only at long steps may have crossed a kink on their way.
        self.are_far = (converge & ~is_zero & (gather("onset") > _NEAR)).any(axis=0)

    def break_down(self, values: Floats) -> Flags:
        """For each item, whether long steps come near a value whose limit rounding hides at short ones."""
        is_near = np.abs(self.reach - np.abs(values)) < np.abs(values) / 4
        return (~self.have_limits & is_near.any(axis=0)).any(axis=1)[:, None]

    def miss(self, values: Floats, floor: Floats) -> Flags:
        """For each item, whether it has a value that no side approaches, and that lies outside them all."""
        margin = SLACK * self.errors + 1e-3 * (np.abs(values) + np.abs(self.limits)) + floor
        distances = np.abs(self.limits - values)
        is_between = (np.fmin.reduce(self.limits) <= values) & (values <= np.fmax.reduce(self.limits))
        is_missed = (self.diverge | (distances > margin) | ~self.exist).all(axis=0) & self.exist.any(axis=0)
        return (is_missed & ~is_between).any(axis=1)[:, None]
