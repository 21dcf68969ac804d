"""Medians, quantiles and percentiles, with and without NaN."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.ir import FLOAT, INDEX, is_inexact
from plaingrad.library.numpy.core.ordering import at_ranks, take_last
from plaingrad.library.numpy.core.reductions import with_axes
from plaingrad.library.numpy.lib.statistics import aligned_weights
from plaingrad.library.support import operands
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import Axes, count_along, flat, part, read_axes
from plaingrad.library.support.operands import Out, inexact, is_sequence, operand, strong
from plaingrad.library.support.results import deliver, fresh, fresh_array
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.promotion import convert, python_type
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import broadcast, move_axis, permute, reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Staged

_NO_ELEMENTS = "index -1 is out of bounds for axis 0 with size 0"

# Gives the highest rank in each fiber along the last axis, and which fibers have NaN for every quantile.
Ranker = Callable[[Staged], tuple[Int, Staged | bool]]


def _plotting_position(alpha: float, beta: float) -> Callable[[Staged, Staged], Staged]:
    return lambda q, n: n * q + (alpha + q * (1 - alpha - beta)) - 1


# For each method, the rank of the quantile `q` among `n` numbers. These give whole ranks.
_DISCRETE: dict[str, Callable[[Staged, Staged], Staged]] = {
    "lower": lambda q, n: np.floor((n - 1) * q),
    "higher": lambda q, n: np.ceil((n - 1) * q),
    "nearest": lambda q, n: np.rint((n - 1) * q),
    "inverted_cdf": lambda q, n: np.ceil(n * q - 1),
    "closest_observation": lambda q, n: np.rint(n * q) - 1,
}
_RANKS = _DISCRETE | {
    **dict.fromkeys(["linear", "median"], lambda q, n: (n - 1) * q),
    "midpoint": lambda q, n: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda q, n: n * q - 1,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _rank_all(fibers: Staged) -> tuple[Int, Staged]:
    return fibers.shape[-1] - 1, np.isnan(fibers).any(-1, keepdims=True)


def _rank_numbers(fibers: Staged) -> tuple[Staged, bool]:
    """NaN is sorted last, and takes no rank."""
    return np.maximum(np.count_nonzero(fibers == fibers, -1, keepdims=True) - 1, 0), False


def _estimate(ranker: Ranker, fibers: Staged, q: Staged, method: str, dtype: np.dtype[Any]) -> Staged:
    highest, spoilt = ranker(fibers)
    rank, count = convert(_RANKS[method](q, convert(strong(highest + 1), q.dtype)), FLOAT), q.shape[0]
    below = np.floor(rank)
    wanted = (
        rank if method in _DISCRETE else np.concatenate([below, np.ceil(rank) if method == "median" else below + 1], -1)
    )
    found = at_ranks(fibers, convert(np.clip(wanted, 0, highest), INDEX))
    found = where(spoilt, np.nan, found) if is_inexact(found.dtype) else found
    if method in _DISCRETE:
        return found
    low, high = (part(found, found.ndim - 1, start, count) for start in (0, count))
    if method == "median":
        return where(rank == below, convert(low, dtype), (convert(low, dtype) + convert(high, dtype)) / 2)
    share = convert(where(rank == below, 0.5, 1) if method == "averaged_inverted_cdf" else rank - below, dtype)
    return where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))


def _weighted(ranker: Ranker, fibers: Staged, weights: Staged, q: Staged) -> Staged:
    """In each fiber, the least element at which the running share of the weights is positive and reaches `q`."""
    require(everywhere(~(weights < 0)), ValueError, "Weights must be non-negative.")
    order = np.argsort(fibers, -1)
    totals = take_last(where(fibers == fibers, weights, 0), order).cumsum(-1, FLOAT)
    spoilt, whole = ranker(fibers)[1] | np.isnan(fibers).all(-1, keepdims=True), totals[..., -1:]
    is_usable = spoilt | (whole > 0) & (whole < np.inf)
    require(everywhere(is_usable), ValueError, "Weights included NaN, inf or were all zero.")
    shares = convert(totals / whole, q.dtype)[..., None, :]
    ranks = np.count_nonzero((shares < q[:, None]) | (shares == 0), -1)
    found = take_last(fibers, take_last(order, np.minimum(ranks, fibers.shape[-1] - 1)))
    return where(spoilt, np.nan, found) if is_inexact(found.dtype) else found


def _quantile(
    ranker: Ranker, a: ArrayLike, q: ArrayLike, axis: Axes, method: str, keepdims: bool, weights: ArrayLike | None
) -> Staged:
    if strong(q).dtype.kind == "c" or strong(q).ndim > 2 or (keepdims and not strong(a).ndim):
        raise Unsupported("quantiles are compiled for real fractions, of an array that has the axes to keep")
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
    a, q = operands.ordered_numbers(operands.with_elements(a) if is_sequence(axis) else a), operand(q)
    if method == "linear" and not is_inexact(strong(q).dtype):
        method = "lower"  # The ranks are whole, and NumPy then keeps the dtype.
    dtype = np.result_type(inexact(a).dtype, *([] if python_type(q) else [strong(q).dtype]))
    q, axes = inexact(q), read_axes(axis, a.ndim)
    message = "Quantiles must be in the range [0, 1], and percentiles in [0, 100]"
    require(everywhere((q >= 0) & (q <= 1)), ValueError, message)
    kept = [place for place in range(a.ndim) if place not in axes]
    shape, count, fractions = [a.shape[place] for place in kept], count_along(a, axes), np.clip(flat(q), 0, 1)

    def in_fibers(x: Staged) -> Staged:
        return reshape(permute(x, [*kept, *axes]), (*shape, count))

    fibers = in_fibers(a)
    if weights is not None:
        weights = broadcast(aligned_weights(weights, operands.with_elements(a), axis), a.shape)
        found = _weighted(ranker, fibers, in_fibers(weights), fractions)
    elif method in _DISCRETE:
        require(less(0, count), IndexError, _NO_ELEMENTS)
        found = _estimate(ranker, fibers, fractions, method, dtype)
    else:
        (found,) = cond(
            less(0, count),
            lambda: [_estimate(ranker, fibers, fractions, method, dtype)],
            lambda: [broadcast(dtype.type(np.nan), (*shape, *fractions.shape))],
        )
    result = reshape(move_axis(found, len(kept), 0), (*q.shape, *shape))
    result = with_axes(result, tuple(q.ndim + place for place in axes)) if keepdims else result
    return (fresh if weights is None else fresh_array)(result)


def _define(ranker: Ranker, median: Any, quantile: Any, percentile: Any) -> None:
    """`overwrite_input` only allows a write, whose result is undefined."""

    @implements(median)
    def median_(
        a: ArrayLike, axis: Axes = None, out: Out = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> Staged:
        return deliver(_quantile(ranker, a, 0.5, axis, "median", keepdims, None), out)

    @implements(quantile)
    def quantile_(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axes = None,
        out: Out = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: ArrayLike | None = None,
    ) -> Staged:
        only("method", method, *(_RANKS.keys() - {"median"}))
        if ranker is _rank_all:
            count = count_along(strong(a), read_axes(axis, strong(a).ndim))
            require(less(0, count), IndexError, _NO_ELEMENTS)
        return deliver(_quantile(ranker, a, q, axis, method, keepdims, weights), out)

    @implements(percentile)
    @functools.wraps(quantile_, assigned=())
    def percentile_(a: ArrayLike, q: ArrayLike, *args: Any, **kwargs: Any) -> Staged:
        return quantile_(a, operand(q) / 100, *args, **kwargs)


_define(_rank_all, np.median, np.quantile, np.percentile)
_define(_rank_numbers, np.nanmedian, np.nanquantile, np.nanpercentile)
