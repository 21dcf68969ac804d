"""The mathematics of B-splines: the Cox-de Boor recurrence, tensor products, calculus, and banded collocation.

A spline of degree `k` on the knots `t` has `len(t) - k - 1` coefficients, along the first axis of `c`. More are unread.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from plaingrad.ir import FLOAT
from plaingrad.library.scipy.interpolate import lookup
from plaingrad.library.scipy.interpolate.lookup import padded, take
from plaingrad.library.scipy.linalg.banded import eliminate
from plaingrad.library.support import sizes
from plaingrad.library.support.axes import part, positions
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.indexing import ScatterAdd
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast, element_count, reshape, zeros
from plaingrad.primitives.surrogates import held
from plaingrad.staging.staged import Int, Staged

Derivatives = Sequence[tuple[int, Staged]]  # Their orders and values, at one end.


class Stencil(NamedTuple):
    """For each point, the weights of consecutive coefficients from `first` on."""

    first: Staged
    weights: list[Staged]


def count(t: Staged, k: int) -> Int:
    return sizes.plus(t.shape[0], -k - 1)


def ends(t: Staged, k: int) -> tuple[Staged, Staged]:
    return take(t, k), take(t, count(t, k))


def stencil(t: Staged, k: int, x: Staged, nu: int = 0) -> Stencil:
    """The derivatives of order `nu` of the B-splines that are not zero at each point."""
    first = lookup.search(x, sizes.plus(count(t, k), -k), lambda i: held(x) < held(take(t, i + k)))
    near = {j: take(t, first + (k + j)) for j in range(min(1 - k, 0), max(k, 1) + 1)}
    nothing, is_empty = zeros(x.shape, FLOAT), held(near[0]) == held(near[1])  # Only an end's interval can be empty.
    weights = [where(np.isnan(held(x)), np.nan, float(nu <= k)) if nu >= k else nothing + 1]
    for degree in range(1, k + 1):
        raised, carried = [], nothing
        for j, weight in enumerate(weights, 1):
            left, right = near[j - degree], near[j]
            share = weight / where(is_empty, np.inf, right - left)
            falling, rising = (-degree, degree) if degree > k - nu else (right - x, x - left)
            raised.append(carried + share * falling)
            carried = share * rising
        weights = [*raised, carried]
    return Stencil(first, weights)


def contracted(element: Callable[..., Staged], stencils: Sequence[Stencil]) -> Staged:
    """The value of a tensor product, whose coefficients are `element(*indices)`."""
    if not stencils:
        return element()
    (first, weights), *others = stencils
    items = [contracted(functools.partial(element, first + j), others) for j in range(len(weights))]
    terms = [padded(weight, item.ndim - weight.ndim) * item for weight, item in zip(weights, items)]
    return functools.reduce(operator.add, terms)


def evaluate(t: Staged, c: Staged, k: int, x: Staged, nu: int = 0) -> Staged:
    return contracted(functools.partial(take, c), [stencil(t, k, x, nu)])


def repeated(item: Staged, times: int) -> Staged:
    return broadcast(item[None], (times, *item.shape))


def with_zeros(c: Staged, times: int) -> Staged:
    """FITPACK has as many coefficients as knots."""
    return np.concatenate([c, zeros((times, *c.shape[1:]), c.dtype)])


def differentiated(t: Staged, c: Staged, k: int, nu: int) -> tuple[Staged, Staged, int]:
    """The spline that is the derivative. A negative order integrates."""
    if nu > k:
        raise ValueError(f"Order of derivative (n = {nu}) must be <= order of spline (k = {k})")
    for _ in range(abs(nu)):
        own = part(c, 0, 0, count(t, k))
        if nu > 0:
            t, spans = t[1:-1], t[k + 1 : -1] - t[1 : -k - 1]
            require(np.all(held(spans) != 0), ValueError, "The spline has repeated knots, and is not differentiable")
            c, k = with_zeros(np.diff(own, axis=0) * k / padded(spans, c.ndim - 1), k), k - 1
        else:
            sums = (own * padded(t[k + 1 :] - t[: -k - 1], c.ndim - 1)).cumsum(0) / (k + 1)
            c = np.concatenate([zeros((1, *c.shape[1:]), c.dtype), sums, repeated(sums[-1], k + 2)])
            t, k = np.concatenate([t[:1], t, t[-1:]]), k + 1
    return t, c, k


def integral(t: Staged, c: Staged, k: int, a: Staged, b: Staged, extrapolates: bool = False) -> Staged:
    limits = np.stack([a, b])
    at = evaluate(*differentiated(t, c, k, -1), limits if extrapolates else lookup.clamped(limits, *ends(t, k)))
    return at[1] - at[0]


def clamped_knots(x: Staged, inner: Staged, k: int) -> Staged:
    return np.concatenate([repeated(x[0], k + 1), inner, repeated(x[-1], k + 1)])


def not_a_knot(x: Staged, k: int) -> Staged:
    """Knots with as many B-splines as there are samples: at these for an odd degree, and between them for an even."""
    sites = x if k % 2 else (x[1:] + x[:-1]) / 2
    return clamped_knots(x, part(sites, 0, (k + 1) // 2, sizes.plus(x.shape[0], -k - 1)), k)


def collocate(t: Staged, k: int, x: Staged, y: Staged, left: Derivatives = (), right: Derivatives = ()) -> Staged:
    """The coefficients of the spline through the samples that has these derivatives at their ends."""
    n = count(t, k)
    groups = [
        *((x[:1], nu, value[None]) for nu, value in left),
        (x, 0, y),
        *((x[-1:], nu, value[None]) for nu, value in right),
    ]
    stencils = [stencil(t, k, points, nu) for points, nu, _ in groups]
    first = reshape(np.concatenate([each.first for each in stencils]), (n, 1))
    weights = reshape(np.concatenate([np.stack(each.weights, 1) for each in stencils]), (n, k + 1))
    # By Schoenberg and Whitney, the system is singular unless each row has an entry on the diagonal.
    diagonal = positions(n, 0, 2) - first
    is_banded = np.all((diagonal >= 0) & (diagonal <= k)) | np.any(np.isnan(held(x)))
    require(is_banded, LinAlgError, "Colocation matrix is singular.")
    steps = positions(k + 1, 1, 2)
    bands = ScatterAdd()(zeros((2 * k + 1, n), FLOAT), weights, k + np.clip(diagonal, 0, k) - steps, first + steps)
    values = np.concatenate([values for _, _, values in groups])
    c, pivots = eliminate(k, k, convert(bands, values.dtype), reshape(values, (n, element_count(y.shape[1:]))))
    require(np.all(held(pivots) != 0), LinAlgError, "Colocation matrix is singular.")
    return reshape(c, (n, *y.shape[1:]))


def is_determined(t: Staged, k: int, x: Staged) -> Staged:
    """Schoenberg and Whitney's condition on clamped knots: each B-spline has a sample of its own inside its support."""
    order, last = positions(count(t, k)), sizes.plus(x.shape[0], -1)
    firsts = where(order == 0, 0, np.searchsorted(x, part(t, 0, 0, count(t, k)), "right"))
    taken = (order + np.maximum.accumulate(firsts - order))[:-1]
    return np.all((taken < last) & (take(x, np.minimum(taken, last)) < part(t, 0, k + 1, taken.shape[0])))


def least_squares(t: Staged, k: int, x: Staged, y: Staged, w: Staged) -> Staged:
    """By the banded normal equations, with iterative refinement to win back the digits that they lose."""
    (first, weights), n, steps = stencil(t, k, x), count(t, k), positions(k + 1)
    rows, columns = np.stack(weights, 1) * w[:, None], first[:, None] + steps
    products, diagonals = rows[:, :, None] * rows[:, None], (k + steps[:, None] - steps)[None]
    bands = ScatterAdd()(zeros((2 * k + 1, n), FLOAT), products, diagonals, columns[:, None])

    def refine(_: Staged, c: Staged) -> list[Staged]:
        residuals = w * y - np.sum(rows * take(c, columns), 1)
        totals = ScatterAdd()(zeros((n,), FLOAT), rows * residuals[:, None], columns)
        return [c + reshape(eliminate(k, k, bands, totals[:, None])[0], (n,))]

    return for_loop(3, refine, [start := zeros((n,), FLOAT)], [start.type])[0]


def on_grid(axes: Sequence[Staged], values: Staged, degrees: Sequence[int]) -> tuple[list[Staged], Staged]:
    """The knots and the coefficients of the tensor product that interpolates, found one axis at a time."""
    knots = list(map(not_a_knot, axes, degrees))
    for axis, (t, k, x) in enumerate(zip(knots, degrees, axes)):
        values = np.moveaxis(collocate(t, k, x, np.moveaxis(values, axis, 0)), 0, axis) if k > 1 else values
    return knots, values
