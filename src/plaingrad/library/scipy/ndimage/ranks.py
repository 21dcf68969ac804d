"""The compiled routines under the rank, median, minimum and maximum filters. Each result is one element of a window."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import _nd_image, _rank_filter_1d

from plaingrad.ir import BOOL
from plaingrad.library.scipy.ndimage.filters import CODES, padded
from plaingrad.library.support.arguments import read_size
from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.pure_calls import modelled, pure_call
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.shapes import replaced, reshape, zeros
from plaingrad.primitives.surrogates import held
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, Int, Real, Staged

_MODES = [name.removeprefix("grid-") for name in CODES]


def _filled(name: str, output: NDArray, *args: Any) -> NDArray:
    """Each routine has its output as its fourth argument."""
    routine = _rank_filter_1d.rank_filter if name == "rank_filter_1d" else getattr(_nd_image, name)
    routine(*args[:3], output := np.empty_like(output), *args[3:])
    return output


def _store(output: Array, name: str, args: Sequence[Any], model: Callable[[], Staged]) -> None:
    """Among NaNs, the routine's choice may not be the model's."""
    (value,) = pure_call(_filled, [output.type], name, zeros(output.shape, output.dtype), *args)
    if value.dtype.kind == "f":
        chosen = reshape(model(), value.shape)
        value = modelled(value, chosen, abs(held(chosen) - value) <= np.finfo(value.dtype).eps * abs(value))
    output[...] = value


def _ranked(
    x: Staged, rank: Int, footprint: Staged, lift: Any, mode: int, cval: Real, origins: Sequence[Int]
) -> Staged:
    shape: Any = footprint.shape
    windows = sliding_window_view(padded(x, shape, _MODES[mode], cval, False, origins), shape)
    candidates = where(footprint, windows + lift, np.inf)
    return np.sort(reshape(candidates, (*candidates.shape[: x.ndim], footprint.size)))[..., rank]


def _box(*shape: Int) -> Staged:
    return ~zeros(list(map(read_size, shape)), BOOL)


@implements(_nd_image.rank_filter)
def rank_filter(x: Staged, rank: Int, footprint: Staged, output: Array, *edges: Any) -> None:
    _store(output, "rank_filter", (x, rank, footprint, *edges), lambda: _ranked(x, rank, footprint, 0, *edges))


@implements(_rank_filter_1d.rank_filter)
def rank_filter_1d(x: Staged, rank: Int, size: Int, output: Array, mode: int, cval: Real, origin: Int) -> None:
    args = x, rank, size, mode, cval, origin
    _store(output, "rank_filter_1d", args, lambda: _ranked(x, rank, _box(size), 0, mode, cval, [origin]))


@implements(_nd_image.min_or_max_filter)
def extreme_filter(x: Staged, footprint: Staged, structure: Staged | None, output: Array, *rest: Any) -> None:
    *edges, is_minimum = rest
    rank, lift = 0 if is_minimum else np.sum(footprint) - 1, 0 if structure is None else structure
    lift = -lift if is_minimum else lift
    _store(
        output, "min_or_max_filter", (x, footprint, structure, *rest), lambda: _ranked(x, rank, footprint, lift, *edges)
    )


@implements(_nd_image.min_or_max_filter1d)
def extreme_filter_1d(x: Staged, size: Int, axis: Int, output: Array, *rest: Any) -> None:
    mode, cval, origin, is_minimum = rest
    box, origins = _box(*replaced([1] * x.ndim, int(axis), size)), replaced([0] * x.ndim, int(axis), origin)
    args = x, size, axis, *rest
    _store(
        output, "min_or_max_filter1d", args, lambda: _ranked(x, 0 if is_minimum else -1, box, 0, mode, cval, origins)
    )
