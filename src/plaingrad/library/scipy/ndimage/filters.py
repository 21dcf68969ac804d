"""The linear filters and the linear interpolation of `scipy.ndimage`, for floats."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.ndimage
from scipy.ndimage import _nd_image

from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.numpy.lib.padding import pad
from plaingrad.library.scipy.correlation import correlation
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import ShapeLike, only, read_int, read_size
from plaingrad.library.support.axes import Axes, positions, read_axes, read_axis
from plaingrad.library.support.operands import filled, is_sequence, strong
from plaingrad.library.support.results import agreed_size, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import replaced, reshape
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, ArrayLike, Int, Real, Staged

# The name that `np.pad` has for each way to go on past an edge.
_MODES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}
CODES = ("nearest", "wrap", "reflect", "mirror", "constant", "grid-wrap", "grid-constant")  # As SciPy numbers them.

NEGLIGIBLE = np.finfo(FLOAT).eps  # To SciPy, a weight or a difference of weights up to this is zero.


def _image(x: ArrayLike) -> Staged:
    x = filled(x)
    if x.dtype.kind != "f":
        raise Unsupported("filters are compiled for arrays of floats")
    return x


def padded(x: Staged, window: Sequence[Int], mode: str, cval: Real, flip: bool, origins: Sequence[Int] = ()) -> Staged:
    """`x` in double precision, with the margins that a window of this shape reaches."""
    only("mode", mode, *_MODES)
    fill = real(cval)
    befores = [sizes.quotient(sizes.plus(size, -flip), 2) for size in window]
    befores = list(map(sizes.plus, befores, map(read_int, origins))) or befores
    margins = [(before, sizes.minus(sizes.plus(size, -1), before)) for size, before in zip(window, befores)]
    return pad(convert(x, FLOAT), margins, _MODES[mode], **{"constant_values": fill} if mode == "constant" else {})


def real(x: ArrayLike) -> Staged:
    if strong(x).dtype.kind == "c":
        raise Unsupported("filters are compiled for real numbers")
    return convert(strong(x), FLOAT)


def _filtered(
    x: ArrayLike, weights: Staged, mode: str, cval: Real, flip: bool, times: Any, origins: Sequence[Int]
) -> Staged:
    x = _image(x)
    if weights.ndim != x.ndim:
        raise RuntimeError(f"weights.ndim ({weights.ndim}) must match len(axes) ({x.ndim})")
    require(less(0, weights.size), RuntimeError, "filter weights array has incorrect shape.")
    wide = padded(x, weights.shape, mode, cval, flip, origins)
    total = correlation(wide, np.flip(weights) if flip else weights, times)
    return fresh(convert(reshape(total, x.shape), x.dtype))


def _symmetrised(taps: Staged) -> Staged:
    """SciPy reads only the first half of an odd number of weights that it takes to be symmetric or antisymmetric."""
    mirror, is_odd = held(taps)[::-1], strong(taps.shape[0]) % 2 == 1
    is_second = 2 * positions(taps.shape[0]) >= taps.shape[0]
    found = taps
    for image in -mirror, mirror:
        found = where(is_odd & is_second & ~np.any(is_second & (abs(held(taps) - image) > NEGLIGIBLE)), image, found)
    return surrogate(found, taps)


def _on_all_axes(
    flip: bool, origins: Sequence[Int], input: ArrayLike, weights: ArrayLike, *, mode: str = "reflect", cval: Real = 0.0
) -> Staged:
    # Here SciPy leaves out the weights that are negligible, so a NaN beneath one does not spread.
    def times(weight: Staged, x: Staged) -> Staged:
        return surrogate(where(abs(held(weight)) > NEGLIGIBLE, weight * x, 0), weight * x)

    return _filtered(input, real(weights), mode, cval, flip, times, origins)


def _on_one_axis(
    flip: bool,
    origin: Int,
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    *,
    mode: str = "reflect",
    cval: Real = 0.0,
) -> Staged:
    taps, rank = real(weights), strong(input).ndim
    if taps.ndim != 1:
        raise RuntimeError("no filter weights given")
    taps = _symmetrised(taps[::-1])[::-1] if flip else _symmetrised(taps)
    taps = reshape(taps, replaced([1] * rank, read_axis(axis, rank), taps.shape[0]))
    return _filtered(input, taps, mode, cval, flip, operator.mul, replaced([0] * rank, read_axis(axis, rank), origin))


implements(scipy.ndimage.correlate)(functools.partial(_on_all_axes, False, ()))
implements(scipy.ndimage.convolve)(functools.partial(_on_all_axes, True, ()))
correlate1d = implements(scipy.ndimage.correlate1d)(functools.partial(_on_one_axis, False, 0))
implements(scipy.ndimage.convolve1d)(functools.partial(_on_one_axis, True, 0))


@implements(_nd_image.correlate1d)
def _correlate1d_into(x: Staged, weights: Staged, axis: int, output: Array, mode: int, cval: Real, origin: Int) -> None:
    """The axis is a runtime value if the data decides which axes are filtered."""
    found = real(x)
    for each in range(x.ndim):
        step = functools.partial(_on_one_axis, False, origin, weights=weights, axis=each, mode=CODES[mode], cval=cval)
        found = _if(strong(axis) == each, step, found)
    _image(output)[...] = found


@implements(_nd_image.correlate)
def _correlate_into(x: Staged, weights: Staged, output: Array, mode: int, cval: Real, origins: Sequence[Int]) -> None:
    _image(output)[...] = _on_all_axes(False, origins, real(x), weights, mode=CODES[mode], cval=cval)


@implements(_nd_image.uniform_filter1d)
def _average_into(x: Staged, size: Int, axis: int, output: Array, mode: int, cval: Real, origin: Int) -> None:
    only("origin", operator.index(origin) == 0, True)
    _image(output)[...] = uniform_filter1d(real(x), size, axis, mode=CODES[mode], cval=cval)


@implements(scipy.ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: ArrayLike,
    sigma: Real,
    axis: int = -1,
    *,
    mode: str = "reflect",
    cval: Real = 0.0,
    truncate: Real = 4.0,
    radius: Int | None = None,
) -> Staged:
    reach = convert(truncate * real(sigma) + 0.5, INDEX) if radius is None else radius
    reach = read_size(reach, "Radius must be a nonnegative integer.")
    offsets = positions(sizes.plus(sizes.times(2, reach), 1)) - reach
    bell = np.exp(real(-0.5 / (sigma * sigma)) * (offsets * offsets))
    return correlate1d(input, bell / bell.sum(), axis, mode=mode, cval=cval)


def _if(applies: Staged, step: Callable[[Staged], Staged], x: Staged) -> Staged:
    return cond(applies, lambda: [step(x)], lambda: [x])[0]


def _for_each(axes: Sequence[int], option: object) -> list[Any]:
    options = list(option) if is_sequence(option) else [option] * len(axes)
    if len(options) != len(axes):
        raise RuntimeError("sequence argument must have length equal to input rank")
    return options


@implements(scipy.ndimage.gaussian_filter)
def gaussian_filter(
    input: ArrayLike,
    sigma: Real | Sequence[Real],
    *,
    mode: Any = "reflect",
    cval: Real = 0.0,
    truncate: Real = 4.0,
    radius: ShapeLike | None = None,
    axes: Axes = None,
) -> Staged:
    x = _image(input)
    axes = read_axes(axes, x.ndim)
    for axis, width, edges, reach in zip(axes, *(_for_each(axes, option) for option in (sigma, mode, radius))):
        options = {"mode": edges, "cval": cval, "truncate": truncate, "radius": reach}
        x = _if(real(width) > 1e-15, functools.partial(gaussian_filter1d, sigma=width, axis=axis, **options), x)
    return fresh(x)


@implements(scipy.ndimage.uniform_filter1d)
def uniform_filter1d(input: ArrayLike, size: Int, axis: int = -1, *, mode: str = "reflect", cval: Real = 0.0) -> Staged:
    require(less(0, size), RuntimeError, "incorrect filter size")
    x, size = np.moveaxis(_image(input), operator.index(axis), 0), read_size(size)
    wide = padded(x, replaced([1] * x.ndim, 0, size), mode, cval, flip=False)
    # Each total is the one before, with one element taken in and one let go.
    changes = np.concatenate([wide[:size].sum(0, keepdims=True), wide[size:] - wide[:-size]])
    return fresh(np.moveaxis(convert(reshape(changes.cumsum(0) / size, x.shape), x.dtype), 0, axis))


@implements(scipy.ndimage.uniform_filter)
def uniform_filter(
    input: ArrayLike, size: ShapeLike = 3, *, mode: Any = "reflect", cval: Real = 0.0, axes: Axes = None
) -> Staged:
    x = _image(input)
    axes = read_axes(axes, x.ndim)
    for axis, width, edges in zip(axes, _for_each(axes, size), _for_each(axes, mode)):
        x = _if(less(1, width), functools.partial(uniform_filter1d, size=width, axis=axis, mode=edges, cval=cval), x)
    return fresh(x)


def _edge_detector(
    smoothing: Sequence[int], input: ArrayLike, axis: int = -1, *, mode: str = "reflect", cval: Real = 0.0
) -> Staged:
    x = correlate1d(input, [-1, 0, 1], axis, mode=mode, cval=cval)
    for other in replaced(range(x.ndim), read_axis(axis, x.ndim)):
        x = correlate1d(x, smoothing, other, mode=mode, cval=cval)
    return x


implements(scipy.ndimage.sobel)(functools.partial(_edge_detector, [1, 2, 1]))
implements(scipy.ndimage.prewitt)(functools.partial(_edge_detector, [1, 1, 1]))


@implements(scipy.ndimage.laplace)
def laplace(input: ArrayLike, *, mode: str = "reflect", cval: Real = 0.0) -> Staged:
    x = _image(input)
    curvatures = [correlate1d(x, [1, -2, 1], axis, mode=mode, cval=cval) for axis in range(x.ndim)]
    return functools.reduce(operator.add, curvatures)


@implements(scipy.ndimage.map_coordinates)
def map_coordinates(
    input: ArrayLike, coordinates: ArrayLike, *, order: int = 3, mode: str = "constant", cval: Real = 0.0
) -> Staged:
    only("mode", mode, "constant", "nearest")
    x, places = _image(input), strong(coordinates)
    if operator.index(order) != 1 or places.ndim < 2 or places.dtype.kind == "c":
        raise Unsupported("map_coordinates is compiled for linear interpolation at an array of points")
    agreed_size(places.shape[0], x.ndim, RuntimeError, "invalid shape for coordinate array")
    neighbours, inside = [], strong(np.True_)
    for axis, size in enumerate(x.shape):
        place = convert(places[axis], FLOAT)
        inside = inside & (place >= 0) & (place <= size - 1)
        place = where(place > size - 1, size - 1, where(place < 0, 0, place))
        low = convert(where(np.isnan(place), 0, place), INDEX)
        neighbours.append([(low, 1 - (place - low)), (np.minimum(low + 1, size - 1), place - low)])
    corners = (zip(*corner) for corner in itertools.product(*neighbours))
    total: Real = sum(functools.reduce(operator.mul, shares, x[index]) for index, shares in corners)
    return fresh(convert(where(inside, total, real(cval)) if mode == "constant" else total, x.dtype))
