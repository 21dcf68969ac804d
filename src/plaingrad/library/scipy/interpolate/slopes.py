"""The slopes at the knots that make a cubic Hermite interpolant a spline, monotone, or Akima's.

Each function takes the gaps `h` between the knots and the secants `m` over them, along the first axis.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from plaingrad.library.scipy.interpolate.lookup import padded, take
from plaingrad.library.support import sizes
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import equal, where
from plaingrad.primitives.indexing import write_item
from plaingrad.primitives.shapes import broadcast, zeros
from plaingrad.primitives.surrogates import held
from plaingrad.staging.staged import Real, Staged

Condition: TypeAlias = "tuple[int, Staged] | None"  # The order and the value of a derivative, or not-a-knot.
Equation: TypeAlias = "tuple[Real, Real, Staged]"  # The factors of an end's slope and of the next, and their sum.


def _at_ends(a: Staged) -> list[tuple[Staged, Staged]]:
    """For each end, the outermost item and the next. A lone item is its own neighbour."""
    last = sizes.plus(a.shape[0], -1)
    inwards = sizes.smaller(last, 1)
    return [(take(a, 0), take(a, inwards)), (take(a, last), take(a, sizes.minus(last, inwards)))]


def spline(h: Staged, m: Staged, conditions: list[Condition]) -> Staged:
    ends = list(zip(_at_ends(h), _at_ends(m), conditions, (-1, 1)))
    is_line, is_parabola = equal(h.shape[0], 1), equal(h.shape[0], 2) & all(end is None for end in conditions)

    def equation(gaps: tuple[Staged, Staged], secants: tuple[Staged, Staged], end: Condition, side: int) -> Equation:
        (h0, h1), (m0, m1) = gaps, secants
        if end is not None:
            return (1.0, 0.0, end[1]) if end[0] == 1 else (2.0, 1.0, 3 * m0 + side * end[1] * h0 / 2)
        total = ((3 * h0 + 2 * h1) * m0 + h0 * h0 / h1 * m1) / (h0 + h1)
        inner = where(is_line, 0.0, where(is_parabola, 1.0, 1 + h0 / h1))
        return 1.0, inner, where(is_line, m0, where(is_parabola, 2 * m0, total))

    return _continuous(h, m, *(equation(*end) for end in ends))


def _continuous(h: Staged, m: Staged, first: Equation, last: Equation) -> Staged:
    """The slopes with which the second derivative is continuous, by Thomas's algorithm."""
    n, inner = sizes.plus(h.shape[0], 1), sizes.plus(h.shape[0], -1)

    def eliminate(step: Staged, ratio: Staged, rest: Staged, ratios: Staged, rests: Staged) -> list[Staged]:
        before, after = take(h, step), take(h, step + 1)
        kept = [write_item(ratios, step, ratio), write_item(rests, step, rest)]
        pivot = 2 * (before + after) - after * ratio
        total = 3 * (after * take(m, step) + before * take(m, step + 1))
        return [before / pivot, (total - after * rest) / pivot, *kept]

    def substitute(step: Staged, following: Staged, slopes: Staged) -> list[Staged]:
        i = inner - step
        slope = take(rests, i) - take(ratios, i) * following
        return [slope, write_item(slopes, i, slope)]

    empty = zeros((n, *m.shape[1:]), m.dtype)
    start = [
        zeros((), h.dtype) + first[1] / first[0],
        take(empty, 0) + first[2] / first[0],
        zeros((n,), h.dtype),
        empty,
    ]
    ratio, rest, ratios, rests = for_loop(inner, eliminate, start, [each.type for each in start])
    ratios, rests = write_item(ratios, inner, ratio), write_item(rests, inner, rest)
    end = (last[2] - last[1] * rest) / (last[0] - last[1] * ratio)
    start = [end, write_item(empty, h.shape[0], end)]
    return for_loop(h.shape[0], substitute, start, [each.type for each in start])[1]


def periodic(h: Staged, m: Staged) -> Staged:
    """By superposition: the spline with level ends, plus a multiple of that through zeros whose ends have slope 1."""
    both = np.stack([m, zeros(m.shape, m.dtype)], -1)
    end = 1.0, 0.0, broadcast(np.arange(2).astype(m.dtype), both.shape[1:])
    s = _continuous(h, both, end, end)
    jump = (2 * s[0] + s[1] - 3 * both[0]) / h[0] + (2 * s[-1] + s[-2] - 3 * both[-1]) / h[-1]
    return s[..., 0] - jump[..., 0] / jump[..., 1] * s[..., 1]


def monotone(h: Staged, m: Staged) -> Staged:
    """Fritsch and Butland's weighted harmonic mean, and at the ends Moler's limited three-point formula."""

    def end(gaps: tuple[Staged, Staged], secants: tuple[Staged, Staged]) -> Staged:
        (h0, h1), (m0, m1) = gaps, secants
        slope = ((2 * h0 + h1) * m0 - h0 * m1) / (h0 + h1)
        overshoots = (_sign(m0) != _sign(m1)) & (abs(held(slope)) > 3 * abs(held(m0)))
        return where(_sign(slope) != _sign(m0), 0.0, where(overshoots, 3 * m0, slope))[None]

    first, last = map(end, _at_ends(h), _at_ends(m))
    h, before, after = padded(h, m.ndim - 1), m[:-1], m[1:]
    w0, w1, agree = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1], _sign(before) * _sign(after) > 0
    mean = before * ((w0 + w1) * after / where(agree, w0 * after + w1 * before, 1.0))
    return np.concatenate([first, where(agree, mean, 0.0), last])


def _sign(x: Staged) -> Staged:
    return np.sign(held(x))


def akima(h: Staged, m: Staged, is_modified: bool) -> Staged:
    """Each of two secants is weighted by the change on the other side. Two more go on linearly beyond each end."""
    left, right = (np.stack([2 * m0 - m1, 2 * (2 * m0 - m1) - m0]) for m0, m1 in _at_ends(m))
    m = np.concatenate([left[::-1], m, right])
    changes = abs(m[1:] - m[:-1]) + abs(m[1:] + m[:-1]) / 2 if is_modified else abs(m[1:] - m[:-1])
    total, before, after = changes[2:] + changes[:-2], m[1:-2], m[2:-1]
    is_defined = held(total) > 1e-9 * np.max(held(total), initial=0.0)
    return before + (after - before) * where(is_defined, changes[:-2] / where(is_defined, total, 1.0), 0.5)
