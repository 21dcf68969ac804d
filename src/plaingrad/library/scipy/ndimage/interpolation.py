"""The compiled routines that interpolate images by B-splines. SciPy gives the values, and a model the derivatives.

The model is checked against each value, so a derivative is NaN wherever SciPy treats an edge in another way.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import _nd_image

from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.numpy import fft
from plaingrad.library.scipy.ndimage.filters import CODES, real
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import NDArray, filled
from plaingrad.library.support.pure_calls import agrees, modelled, pure_call
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, Int, Real, Staged, lift


def _filling(name: str, position: int, *args: Any) -> NDArray:
    filled = np.zeros(args[position].shape, args[position].dtype)
    getattr(_nd_image, name)(*args[:position], filled, *args[position + 1 :])
    return filled


def _fill(output: Array, model: Staged, name: str, *args: Any) -> None:
    if output.dtype.kind != "f":
        raise Unsupported("interpolation is compiled for results that are floats")
    position = next(n for n, argument in enumerate(args) if argument is Ellipsis)
    (values,) = pure_call(_filling, [output.type], name, position, *args[:position], output, *args[position + 1 :])
    model = broadcast(model, output.shape)
    floor = np.max(abs(values), initial=0)
    output[...] = modelled(values, model, agrees(abs(values) + floor, abs(values) + floor + model - values, ()))


def _weights(order: int, t: Any) -> list[Any]:
    """The pieces of the cardinal B-spline, at a fraction of the way between two knots."""

    def piece(j: int) -> Any:
        return sum((-1) ** k * math.comb(order + 1, k) * (t + j - k) ** order for k in range(j + 1))

    return [piece(j) / math.factorial(order) for j in range(order, -1, -1)]


def _period(size: Int, mode: str) -> Int:
    if mode in ("reflect", "nearest"):
        return 2 * size
    return size if mode == "grid-wrap" else sizes.larger(2 * size - 2, 1)


def _folded(index: Staged, size: Int, mode: str) -> Staged:
    index = index % (period := _period(size, mode))
    return where(index < size, index, period - index - (mode in ("reflect", "nearest")))


@implements(_nd_image.spline_filter1d)
def spline_filter1d(input: Staged, order: int, axis: int, output: Array, mode: int) -> None:
    """The image goes on periodically, and its spectrum is divided by the spline's."""
    x, order, edges = np.moveaxis(real(filled(input)), axis, -1), operator.index(order), CODES[mode]
    count = _period(size := x.shape[-1], edges)
    spectrum = fft.rfft(x[..., _folded(positions(count), size, edges)])
    angles = positions(spectrum.shape[-1]) * (2 * np.pi / count)
    gain = sum(w * np.cos((k - order // 2) * angles) for k, w in enumerate(_weights(order, 0.5 * (1 - order % 2))))
    model = np.moveaxis(fft.irfft(spectrum / gain, count)[..., :size], -1, axis)
    _fill(output, model, "spline_filter1d", input, order, axis, ..., mode)


def _interpolated(image: Staged, places: Sequence[Staged], order: int, mode: int, cval: Real, margin: Int) -> Staged:
    x, order, edges, neighbours, inside = real(filled(image)), operator.index(order), CODES[mode], [], lift(True)
    for size, place in zip(x.shape, places, strict=True):
        place = place + margin
        is_within = (held(place) >= 0) & (held(place) <= size - 1)
        if edges == "wrap":
            place = where(is_within, place, place % np.maximum(size - 1, 1))
        inside = inside & (is_within | (edges != "constant"))
        place = place + 0.5 * (1 - order % 2)
        low = np.floor(where(abs(held(place)) < 2.0**52, held(place), 0))
        indices = [convert(low, INDEX) + k - order // 2 for k in range(order + 1)]
        kept = [np.clip(i, 0, size - 1) if edges == "nearest" else _folded(i, size, edges) for i in indices]
        is_read = [(i == j) | (edges != "grid-constant") for i, j in zip(indices, kept)]
        neighbours.append(list(zip(kept, is_read, _weights(order, place - low))))
    total: Any = 0
    for index, reads, shares in (zip(*corner) for corner in itertools.product(*neighbours)):
        sample = where(functools.reduce(operator.and_, reads), x[index], cval)
        total = total + functools.reduce(operator.mul, shares, sample)
    return where(inside, total, cval)


def _grid(output: Array) -> list[Staged]:
    return [convert(positions(size, axis, output.ndim), FLOAT) for axis, size in enumerate(output.shape)]


@implements(_nd_image.geometric_transform)
def geometric_transform(
    image: Staged, mapping: None, points: Any, matrix: Any, offset: Any, output: Array, *rest: Any
) -> None:
    only("mapping", mapping, None)
    if points is None:
        places = [sum((matrix[i, j] * x for j, x in enumerate(_grid(output))), offset[i]) for i in range(image.ndim)]
    else:
        places = [real(points[axis]) for axis in range(image.ndim)]
    model = _interpolated(image, places, *rest[:4])
    _fill(output, model, "geometric_transform", image, None, points, matrix, offset, ..., *rest)


@implements(_nd_image.zoom_shift)
def zoom_shift(image: Staged, zoom: Any, shift: Any, output: Array, *rest: Any) -> None:
    half = 0.5 if rest[4] else 0
    places = [x if shift is None else x + shift[axis] for axis, x in enumerate(_grid(output))]
    places = places if zoom is None else [(x + half) * zoom[axis] - half for axis, x in enumerate(places)]
    _fill(output, _interpolated(image, places, *rest[:4]), "zoom_shift", image, zoom, shift, ..., *rest)
