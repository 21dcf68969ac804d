"""Choices and permutations. Positions are drawn, and the items are then taken, so they keep their derivatives."""

from __future__ import annotations

import numpy as np

from plaingrad.frontend.operations import interop
from plaingrad.frontend.values.objects import PyObject, Value
from plaingrad.ir import INDEX
from plaingrad.library.numpy.random.distributions import integers, refuse, sample
from plaingrad.library.numpy.random.generators import (
    Generator,
    RandomState,
    as_returned,
    draw,
    on_frontend_values,
    read_size,
    sampler,
    stream_of,
)
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import ShapeLike, only, read_int
from plaingrad.library.support.axes import read_axis
from plaingrad.library.support.operands import as_real, strong
from plaingrad.library.support.results import fresh_array, with_shape
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, ArrayLike, Int, Staged


def _weights(p: ArrayLike, count: Int) -> Staged:
    """Probabilities, whose sum may be off by the root of the precision in which they came."""
    given = strong(p)
    tolerance = np.sqrt(np.finfo(given.dtype if given.dtype.kind == "f" else float).eps)
    p = held(with_shape(as_real(given), [count], ValueError, "p must be a vector of the same size as a"))
    refuse(p < 0, "probabilities are not non-negative")
    refuse(~(abs(np.sum(p) - 1) <= float(tolerance)), "probabilities contain NaN, or do not sum to 1")
    return p


@sampler("choice", [Generator])
def choice(
    generator: PyObject,
    a: ArrayLike,
    size: ShapeLike | None = None,
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Staged:
    only("replace", replace, True, False)
    only("shuffle", shuffle, True, False)
    a, shape = strong(a), read_size(size)
    if (not a.ndim and a.dtype.kind not in "iu") or (size is not None and not shape):
        raise Unsupported("a choice is compiled from an int or an array, for a size that has axes")
    count = a.shape[read_axis(axis, a.ndim)] if a.ndim else read_int(a)
    weights = {} if p is None else {"p": _weights(p, count)}
    if not replace:
        options = {"replace": False} | ({} if shuffle else {"shuffle": False})
        places = draw(generator, "choice", INDEX, shape, {"a": count, **weights}, options=options)
    elif weights:
        totals = np.cumsum(weights["p"])
        places = np.searchsorted(totals / totals[-1], sample(generator, shape, "random"), side="right")
    else:
        places = integers(generator, 0, count, size)
    if not a.ndim:
        return as_returned(places, size)
    return np.take(a, places, axis)


@sampler("choice", [RandomState])
def _legacy_choice(
    generator: PyObject, a: ArrayLike, size: ShapeLike | None = None, replace: bool = True, p: ArrayLike | None = None
) -> Staged:
    if strong(a).ndim > 1:
        raise ValueError("a must be 1-dimensional")
    return choice(generator, a, size, replace, p)


def _order(generator: PyObject, count: Int) -> Staged:
    return draw(generator, "permutation", INDEX, [count], {"x": count}, event_rank=1)


@sampler("permutation", [Generator])
def permutation(generator: PyObject, x: ArrayLike, axis: int = 0) -> Staged:
    x = strong(x)
    if x.ndim:
        return np.take(x, _order(generator, x.shape[read_axis(axis, x.ndim)]), axis)
    if x.dtype.kind not in "iu" or isinstance(x, Array):
        raise Unsupported("a permutation is compiled for an int, or for an array that has axes")
    return fresh_array(_order(generator, sizes.at_least_zero(read_int(x))))


def _shuffle(generator: Value, x: Value, axis: Value = 0) -> None:
    if not isinstance(x, Array) or not x.ndim:
        raise Unsupported("shuffle is compiled for an array that has axes")
    if x.ndim > 1:
        sizes.presume_above(x.size, 0, "shuffle is compiled for a matrix that has elements")
    x[...] = permutation(stream_of(generator), x, interop.export(axis))


sampler("permutation", [RandomState])(lambda generator, x: permutation(generator, x))
implements(Generator.shuffle)(on_frontend_values(_shuffle))
implements(RandomState.shuffle)(on_frontend_values(lambda generator, x: _shuffle(generator, x)))
