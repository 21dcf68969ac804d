"""Reductions over axes: sums, extrema and their positions, and moments."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, FLOAT, INDEX, is_inexact
from plaingrad.library.numpy.core.creation import cast_for_storing
from plaingrad.library.numpy.core.ordering import take_last
from plaingrad.library.support import versions
from plaingrad.library.support.arguments import ABSENT, DTypeLike, read_dtype
from plaingrad.library.support.axes import Axes, count_along, positions, read_axes, with_axis
from plaingrad.library.support.operands import Out, inexact, is_sequence, operand, ordered_numbers, strong, target
from plaingrad.library.support.results import deliver, fresh, read_mask, weak
from plaingrad.primitives import elementwise
from plaingrad.primitives.checks import require
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.elementwise import less
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Extremum, Max, Min, Product, Reduction, Sum
from plaingrad.primitives.shapes import broadcast, permute, reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.staged import ArrayLike, Int, Real, Staged, wrap

_LONG_AXIS, _BLOCK_LENGTHS = 8192, range(128, 512)


def reduced_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """The sorted axes. A scalar may be reduced along axis 0 or -1, which does nothing."""
    if ndim == 0 and not is_sequence(axis) and axis in (0, -1):
        return ()
    return tuple(sorted(read_axes(axis, ndim)))


def accumulator_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which NumPy sums elements of this one."""
    return dtype if is_inexact(dtype) else np.dtype(np.uint64) if dtype.kind == "u" else INDEX


def with_axes(result: Staged, axes: tuple[int, ...]) -> Staged:
    """The result of a reduction, with a 1 for each axis that it lost."""
    kept = iter(result.shape)
    shape = [1 if axis in axes else next(kept) for axis in range(result.ndim + len(axes))]
    return fresh(reshape(result, shape))


def reduce(
    kind: type[Reduction], a: Staged, axis: Axes, out: Out, keepdims: bool, initial: ArrayLike | None, where: ArrayLike
) -> Staged:
    """Reduce `a` in its own dtype. With an `initial` of None, not even the identity starts it."""
    if a.dtype == BOOL:
        kind = {Sum: Max, Product: Min}.get(kind, kind)
    axes = reduced_axes(axis, a.ndim)
    primitive, values = kind(axes), a
    if initial is None:
        _require_elements(kind, a, axes, where)
    if where is not True:
        values = elementwise.where(read_mask(where, a.shape), a, wrap(primitive.identity(a.dtype)))
    if initial is None or initial is ABSENT:
        result = primitive(values) if axes else values
    else:
        result = _reduce_from(read_initial(initial, a.dtype), primitive, values)
    result = fresh(result)
    return deliver(with_axes(result, axes) if keepdims else result, out)


def _reduce_from(start: Int, primitive: Reduction, x: Staged) -> Staged:
    if primitive.is_reorderable or not primitive.axes:
        return primitive.combine(start, primitive(x) if primitive.axes else x)
    is_first = functools.reduce(operator.and_, [positions(x.shape[a], a, x.ndim) == 0 for a in primitive.axes])
    result = primitive(elementwise.where(is_first, primitive.combine(start, x), x))
    return elementwise.where(less(0, count_along(x, primitive.axes)), result, start)


def read_initial(initial: ArrayLike, dtype: np.dtype[Any]) -> Staged:
    if strong(initial).ndim:
        raise Unsupported("initial= is compiled for a number")
    return cast_for_storing(initial, dtype)


def _require_elements(kind: type[Reduction], a: Staged, axes: tuple[int, ...], where: ArrayLike) -> None:
    name = kind.combine.name
    if where is not True:
        read_mask(where, a.shape)
        raise ValueError(f"reduction operation '{name}' does not have an identity, so where= needs initial=")
    message = f"zero-size array to reduction operation {name} which has no identity"
    require(less(0, count_along(a, axes)), ValueError, message)


def summing_dtype(a: Staged, dtype: DTypeLike, out: Out) -> np.dtype[Any]:
    """The dtype in which NumPy takes sums and products of these elements."""
    return read_dtype(dtype, accumulator_dtype(a.dtype) if out is None else np.result_type(a.dtype, target(out).dtype))


def _total(
    kind: type[Reduction],
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = ABSENT,
    where: ArrayLike = True,
) -> Staged:
    a = strong(a)
    return reduce(kind, convert(a, summing_dtype(a, dtype, out)), axis, out, keepdims, initial, where)


def _extremum(
    kind: type[Extremum],
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Staged:
    a, initial = strong(a), None if initial is ABSENT else initial
    if initial is None and a.dtype.kind == "c":
        _require_elements(kind, a, axes := reduced_axes(axis, a.ndim), where)
        return deliver(_complex_extremum(kind, a, axes, keepdims), out)
    return reduce(kind, ordered_numbers(a), axis, out, keepdims, initial, where)


def _complex_extremum(kind: type[Extremum], a: Staged, axes: tuple[int, ...], keepdims: bool) -> Staged:
    kept = [axis for axis in range(a.ndim) if axis not in axes]
    fibers = reshape(permute(a, [*kept, *axes]), [*(a.shape[axis] for axis in kept), count_along(a, axes)])
    result = fresh(take_last(fibers, _position_of(kind, fibers, -1, keepdims=True))[..., 0])
    return with_axes(result, axes) if keepdims else result


def _quantifier(
    kind: type[Extremum],
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Staged:
    return reduce(kind, convert(strong(a), BOOL), axis, out, keepdims, ABSENT, where)


def _winners(extremum: Extremum, x: Staged) -> Staged:
    """A mask of the elements that are extreme, or else NaN. Complex numbers go by their real parts first."""

    def attains(part: Staged) -> Staged:
        return part == with_axes(extremum(part), extremum.axes)

    if x.dtype.kind != "c":
        return attains(x) | (x != x) if is_inexact(x.dtype) else attains(x)
    tied = attains(elementwise.where(x != x, np.nan, x.real))
    return (x != x) | tied & attains(elementwise.where(tied, x.imag, wrap(extremum.identity(x.imag.dtype))))


def _first_winner(extremum: Extremum, x: Staged) -> Staged:
    """A long last axis that divides into blocks is read only once: their extrema show which block to search."""
    (along,), size = extremum.axes, x.shape[extremum.axes[0]]
    is_long = along == x.ndim - 1 and x.dtype.kind != "c" and isinstance(size, int) and size >= _LONG_AXIS
    if not (length := is_long and next((n for n in _BLOCK_LENGTHS if size % n == 0), 0)):
        return Min((along,))(elementwise.where(_winners(extremum, x), positions(size, along, x.ndim), size))
    extrema = type(extremum)((x.ndim,))(reshape(x, (*x.shape[:-1], size // length, length)))
    start = _first_winner(extremum, extrema) * length
    return start + _first_winner(extremum, take_last(x, start[..., None] + positions(length)))


def _position_of(
    kind: type[Extremum], a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False
) -> Staged:
    a = strong(a)
    values, along = with_axis(a, axis)
    size = values.shape[along]
    require(less(0, size), ValueError, f"attempt to get arg{kind.name} of an empty sequence")
    result = fresh(_first_winner(kind((along,)), values))
    if keepdims:
        result = with_axes(result, (along,) if values is a else tuple(range(a.ndim)))
    return deliver(result, out)


sum_ = method("sum")(implements(np.sum)(functools.partial(_total, Sum)))
prod = method("prod")(implements(np.prod)(functools.partial(_total, Product)))
max_ = method("max")(implements(np.max, np.amax)(functools.partial(_extremum, Max)))
min_ = method("min")(implements(np.min, np.amin)(functools.partial(_extremum, Min)))
any_ = method("any")(implements(np.any)(functools.partial(_quantifier, Max)))
all_ = method("all")(implements(np.all)(functools.partial(_quantifier, Min)))
argmax = method("argmax")(implements(np.argmax)(functools.partial(_position_of, Max)))
argmin = method("argmin")(implements(np.argmin)(functools.partial(_position_of, Min)))


@implements(np.ptp)
def ptp(a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Staged:
    return deliver(max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims), out)


@implements(np.count_nonzero)
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Staged:
    count = sum_(convert(strong(a), BOOL), axis, keepdims=keepdims)
    return weak(count) if versions.TOTAL_COUNT_IS_WEAK and axis is None and not keepdims else count


def _population(a: Staged, axis: Axes, keepdims: bool, where: ArrayLike) -> Staged:
    """How many elements each result of a reduction covers."""
    if where is True:
        return strong(count_along(a, read_axes(axis, a.ndim)))
    return sum_(broadcast(read_mask(where, a.shape), a.shape), axis, keepdims=keepdims)


def _divided(total: Staged, count: Int) -> Staged:
    """`total / count` in the dtype of `total`."""
    if total.dtype.kind == "c":
        return make_complex(_divided(total.real, count), _divided(total.imag, count))
    return convert(total / (convert(count, total.dtype) if is_inexact(total.dtype) else count), total.dtype)


@implements(np.mean)
@method("mean")
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Staged:
    a = strong(a)
    total = sum_(a, axis, read_dtype(dtype, a.dtype if is_inexact(a.dtype) else FLOAT), None, keepdims, where=where)
    return deliver(_divided(total, _population(a, axis, keepdims, where)), out)


def squared_magnitude(x: Staged) -> Staged:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def read_ddof(ddof: Real, correction: Real | None) -> Real:
    if correction is None:
        return ddof
    require(strong(ddof) == 0, ValueError, "ddof and correction can't be provided simultaneously.")
    return correction


@implements(np.var)
def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    ddof: Real = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: Real | None = None,
) -> Staged:
    a = strong(a)
    dtype = dtype if dtype is not None or is_inexact(a.dtype) else FLOAT
    gaps = a - (a.mean(axis, dtype, keepdims=True, where=where) if mean is None else operand(mean))
    if gaps.dtype.kind == "c" and a.dtype.kind != "c":
        raise Unsupported("the variance of real numbers is not compiled in a complex dtype")
    freedom = np.maximum(_population(a, axis, keepdims, where) - read_ddof(ddof, correction), 0)
    return deliver(_divided(sum_(squared_magnitude(gaps), axis, dtype, None, keepdims, where=where), freedom), out)


def root_of(variance: Callable[..., Staged], *, shares_out: bool = False) -> Callable[..., Staged]:
    """The standard deviation, with the signature and the dtype of `variance`, which may write to `out` first."""

    @functools.wraps(variance, assigned=())
    def deviation(
        a: Staged, axis: Axes = None, dtype: DTypeLike = None, out: Out = None, *rest: Any, **more: Any
    ) -> Staged:
        square = variance(a, axis, dtype, out if shares_out else None, *rest, **more)
        if not is_inexact(square.dtype) and (square.ndim or out is not None):
            raise TypeError(f"Cannot cast the square root to {square.dtype!r} according to the rule 'same_kind'")
        return deliver(convert(np.sqrt(inexact(square)), square.dtype), out)

    return deviation


def _as_method(function: Callable[..., Staged], *args: object, **options: object) -> Staged:
    if "correction" in options:
        raise TypeError("the method has no keyword argument 'correction'")
    return function(*args, **options)


std = implements(np.std)(root_of(var))
method("var")(functools.partial(_as_method, var))
method("std")(functools.partial(_as_method, std))
