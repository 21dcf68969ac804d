"""Globally adaptive Gauss-Kronrod quadrature of a vector, with Wynn's epsilon algorithm for singular ends.

The interval with the largest error is bisected until the errors' sum is small. Where that error stays at an end of
the range or at a given point, the totals after each bisection there form a sequence, whose limit is extrapolated. The
rules, the error estimate and the map of an infinite range are QUADPACK's (Piessens et al., 1983), so that the integrand
is first sampled where SciPy samples it. All of this is traced, and never differentiated.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from plaingrad.ir import FLOAT, ArrayType
from plaingrad.library.scipy.integrate.kronrod_rules import KRONROD_15, KRONROD_21
from plaingrad.primitives.control import cond, for_loop, while_loop
from plaingrad.primitives.elementwise import subtract, where
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.shapes import broadcast, empty, zeros
from plaingrad.primitives.stacks import Push
from plaingrad.staging.staged import Input, Int, Staged, lift

EPSILON = float(np.finfo(float).eps)
NARROWEST = 2.0**-40  # Relative to its position. The nodes of a narrower interval would round to its ends.
COLUMNS = 13  # Of the epsilon table.
KEPT_CUTS = 64
PATIENCE = 3  # An error that this many bisections have not halved may be rounding error.

# For each element, from its value, its mass, and whether its error has stalled.
Tolerance = Callable[[Staged, Staged, Staged], Staged]


def _mirrored(rule: Sequence[Sequence[float]]) -> np.ndarray:
    rows = [(sign * x, *weights) for x, *weights in rule for sign in ((-1, 1) if x else (1,))]
    return np.array(rows + [(0.0, 0.0, 0.0)] * (21 - len(rows)))


_RULES = np.stack([_mirrored(KRONROD_21), _mirrored(KRONROD_15)])


class Estimate(NamedTuple):
    value: Staged
    error: Staged
    mass: Staged  # The integral of the absolute value.
    cuts: Staged  # The first places where the range was bisected, and NaN for the rest.


def next_cut(cuts: Staged, left: Staged, end: Staged) -> Staged:
    """The least of the cuts, which are in any order, that lies clearly between `left` and `end`, or else `end`."""

    def keep_least(i: Staged, least: Staged) -> list[Staged]:
        cut = read_item(cuts, i)
        gap = NARROWEST * abs(cut)
        return [where((cut - gap > left) & (cut + gap < end) & (cut < least), cut, least)]

    return for_loop(cuts.shape[0], keep_least, [end])[0]


def _apply_rule(f: Callable[[Staged], Staged], size: Int, left: Staged, right: Staged, is_short: Staged) -> Staged:
    """The integral over one interval, its error and its mass, as rows."""
    rule, count = read_item(_RULES, where(is_short, 1, 0)), where(is_short, 15, 21)
    middle, half, zero = 0.5 * (left + right), 0.5 * (right - left), zeros([size], FLOAT)

    def sample(i: Staged, samples: Staged, kronrod: Staged, gauss: Staged) -> list[Staged]:
        node, weight, gauss_weight = read_item(rule, i)
        y = f(middle + half * node)
        return [write_item(samples, i, y), kronrod + weight * y, gauss + gauss_weight * y]

    def measure(i: Staged, mass: Staged, spread: Staged) -> list[Staged]:
        y, weight = read_item(samples, i), read_item(rule, i)[1]
        return [mass + weight * abs(y), spread + weight * abs(y - 0.5 * kronrod)]

    samples, kronrod, gauss = for_loop(count, sample, [empty([21, size], FLOAT), zero, zero])
    mass, spread = for_loop(count, measure, [zero, zero])
    ratio = 200 * abs(kronrod - gauss) / spread
    error = np.maximum(where(ratio < 1, spread * ratio * np.sqrt(ratio), spread), 50 * EPSILON * mass)
    return half * np.stack([kronrod, error, mass])


def _extrapolate(total: Staged, diagonal: Staged, steps: Staged) -> list[Staged]:
    """Add a term to the epsilon table: its next diagonal, the steps to that, the best limit and the error of that."""

    def column(j: Staged, *carried: Staged) -> list[Staged]:
        entry, before, new_diagonal, new_steps, limit, error, is_sound = carried
        old = read_item(diagonal, j)
        step = abs(entry - old)
        estimate = step + read_item(steps, j) + 4 * EPSILON * abs(entry)
        # A divergent sequence has an antilimit too, and a pole just beyond the end adds a term that grows.
        settles = (step < 0.999 * read_item(steps, j)) | ((j > 0) & (step < 1e-11 * abs(entry)))
        is_sound = is_sound & (settles | (j & 1 == 1))
        is_better = is_sound & (j > 0) & (j & 1 == 0) & (estimate < error)
        written = write_item(new_diagonal, j, entry), write_item(new_steps, j, step)
        best = where(is_better, entry, limit), where(is_better, estimate, error)
        return [before + 1 / (entry - old), old, *written, *best, is_sound]

    zero = zeros(total.shape, FLOAT)
    return for_loop(COLUMNS, column, [total, zero, diagonal, steps, total, zero + np.inf, zero == 0])[2:6]


def _first_pieces(cuts: Staged, start: Staged, end: Staged) -> Staged:
    """A row for each: its ends, and its depth as seen from each of those, which is -inf if that is no given one."""

    def add(pieces: Staged, left: Staged) -> list[Staged]:
        right = next_cut(cuts, left, end)
        return [right < end, Push()(pieces, np.stack([left, right, 0.0, 0.0])), right]

    return while_loop(start < end, add, [empty([0, 4], FLOAT), start])[0]


def _survey(pieces: Staged, sums: Staged, tolerance: Staged, level: Staged) -> list[Staged]:
    """The piece to bisect, whether that goes below `level`, the whole error, and that of the pieces above the level."""

    def visit(i: Staged, *carried: Staged) -> list[Staged]:
        worst, most, worst_shallow, most_shallow, error, shallow_error = carried
        own, piece = read_item(sums, i)[1], read_item(pieces, i)
        share, is_shallow = np.max(where(own > 0, own / tolerance, 0.0), initial=0.0), piece[2:].max() < level
        leads, leads_shallow = share > most, is_shallow & (share > most_shallow)
        leaders = where(leads, i, worst), where(leads, share, most)
        shallow_leaders = where(leads_shallow, i, worst_shallow), where(leads_shallow, share, most_shallow)
        return [*leaders, *shallow_leaders, error + own, shallow_error + where(is_shallow, own, 0.0)]

    zero = zeros(tolerance.shape, FLOAT)
    found = for_loop(sums.shape[0], visit, [0, 0.0, 0, 0.0, zero, zero])
    worst, most, worst_shallow, most_shallow, error, shallow_error = found
    descends = (most > most_shallow) & ~np.any(shallow_error > 0.5 * tolerance)
    return [where(descends, worst, worst_shallow), descends, error, shallow_error]


def _bisect(
    apply_rule: Callable[[Staged, Staged], Staged],
    size: Int,
    pieces: Staged,
    tolerance_of: Tolerance,
    limit: Staged,
) -> Estimate:
    """Both halves of a piece go on the stack, and its own sums become zero."""
    most_pieces = 2 * limit - pieces.shape[0]

    def step(pieces: Staged, sums: Staged, total: Staged, cuts: Staged, *carried: Staged) -> list[Input]:
        def add(_: Staged, sums: Staged, total: Staged) -> list[Staged]:
            piece = read_item(pieces, sums.shape[0])
            found = apply_rule(piece[0], piece[1])
            return [Push()(sums, found), total + found]

        def descend() -> list[Staged]:
            *table, limit, error = _extrapolate(total[0], diagonal, steps)
            is_better = error + shallow_error < best_error
            return [*table, where(is_better, limit, best), where(is_better, error + shallow_error, best_error)]

        count, level, diagonal, steps, best, best_error, mark, stalls, *_ = carried
        sums, total = for_loop(subtract(pieces.shape[0], sums.shape[0]), add, [sums, total])
        tolerance = tolerance_of(where(best_error < total[1], best, total[0]), total[2], stalls >= PATIENCE)
        chosen, descends, error, shallow_error = _survey(
            pieces, sums, where(best_error <= tolerance, np.inf, tolerance), level
        )
        diagonal, steps, best, best_error = cond(descends, descend, lambda: [diagonal, steps, best, best_error])
        outcome = where(best_error < error, best, total[0]), np.minimum(best_error, error), total[2]

        left, right, from_left, from_right = read_item(pieces, chosen)
        middle = 0.5 * (left + right)
        go = np.any(outcome[1] > tolerance) & (sums.shape[0] + 2 <= most_pieces)
        go = go & (right - left > NARROWEST * abs(middle) + 1e-290)
        halves = np.stack([left, middle, from_left + 1, -np.inf]), np.stack([middle, right, -np.inf, from_right + 1])
        cuts = write_item(cuts, np.minimum(count, KEPT_CUTS - 1), where(go, middle, np.nan))
        total, sums = total - read_item(sums, chosen), write_item(sums, chosen, zeros([3, size], FLOAT))
        has_halved = outcome[1] < 0.5 * mark
        progress = where(has_halved, outcome[1], mark), where(has_halved, 0.0, stalls + 1)
        carried = count + 1, level + descends, diagonal, steps, best, best_error, *progress, *outcome
        return [go, Push()(pieces, *halves), sums, total, cuts, *carried]

    zero, unknown = zeros([size], FLOAT), broadcast(np.nan, [COLUMNS, size])
    state = [pieces, empty([0, 3, size], FLOAT), zeros([3, size], FLOAT), broadcast(np.nan, [KEPT_CUTS])]
    state += [lift(0), lift(0), unknown, unknown, zero, zero + np.inf, zero + np.inf, zero, zero, zero, zero]
    types = [ArrayType([None, *x.type.shape[1:]], FLOAT) for x in state[:2]] + [x.type for x in state[2:]]
    final = while_loop(pieces.shape[0] > 0, step, state, types)
    return Estimate(final[-3], final[-2], final[-1], final[3])


def integrate(
    f: Callable[[Staged], Staged],
    size: Int,
    a: Staged,
    b: Staged,
    points: Staged,
    tolerance_of: Tolerance,
    limit: Staged,
) -> Estimate:
    """From `a` to `b`, in at most `limit` intervals, until each error is below its tolerance.

    On an infinite range, x = origin + (|t| - 1) / t takes t from -1 to 0 above the origin, and from 0 to 1 below it.
    """
    lower, upper = np.minimum(a, b), np.maximum(a, b)
    is_infinite = (lower < upper) & (np.isinf(lower) | np.isinf(upper))
    origin = where(np.isfinite(lower), lower, where(np.isfinite(upper), upper, 0.0))

    def place(t: Staged) -> Staged:
        return where(is_infinite, origin + (abs(t) - 1) / t, t)

    def apply_rule(left: Staged, right: Staged) -> Staged:
        return _apply_rule(lambda t: f(place(t)) * where(is_infinite, 1 / (t * t), 1.0), size, left, right, is_infinite)

    mapped = where(is_infinite, -np.sign(points - origin) / (1 + abs(points - origin)), points)
    start = where(is_infinite, where(upper == np.inf, -1.0, 0.0), lower)
    end = where(is_infinite, where(lower == -np.inf, 1.0, 0.0), upper)
    pieces = _first_pieces(np.append(mapped, where(is_infinite, 0.0, np.nan)), start, end)
    value, error, mass, cuts = _bisect(apply_rule, size, pieces, tolerance_of, limit)
    return Estimate(value * where(b < a, -1.0, where(a <= b, 1.0, np.nan)), error, mass, place(cuts))
