"""Calls of ufuncs: promotion, `out`, `where` and `dtype`, around a primitive or a formula."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from plaingrad.ir import INDEX, Const
from plaingrad.library.support.arguments import Casting, DTypeLike, only, read_dtype
from plaingrad.library.support.operands import Out, operand, strong, target
from plaingrad.library.support.results import Results, fit, fresh, read_mask, require_castable, shape_text
from plaingrad.primitives import elementwise, views
from plaingrad.primitives.elementwise import UFUNCS
from plaingrad.primitives.promotion import align_all, convert, loop_dtypes, python_type
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import F
from plaingrad.staging.staged import Array, ArrayLike, Int, Numeric, Staged

COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)

# What computes a ufunc in place of its primitive, if it has one. The operands are in the dtypes of NumPy's loop.
FORMULAS: dict[np.ufunc, Callable[..., Staged]] = {}


def formula(*ufuncs: np.ufunc) -> Callable[[F], F]:
    """Compile each of the ufuncs as the decorated function of staged operands, which are promoted and aligned."""

    def record(function: F) -> F:
        for ufunc in ufuncs:
            FORMULAS[ufunc] = function
            expose(ufunc)
        return function

    return record


def expose(ufunc: np.ufunc) -> None:
    """Compile calls of a ufunc that has a primitive or a formula."""
    hooks.implementations[ufunc] = functools.partial(call, ufunc)


def call(
    ufunc: np.ufunc,
    /,
    *args: ArrayLike,
    out: Out | tuple[Out, ...] = None,
    where: ArrayLike = True,
    dtype: DTypeLike = None,
    casting: Casting = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Results:
    only("order", order, "K", "C", "F", "A")
    only("casting", casting, "no", "equiv", "safe", "same_kind", "unsafe")
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes from {ufunc.nin} to {ufunc.nargs} positional arguments")
    if args[ufunc.nin :] and out is not None:
        raise TypeError("cannot specify 'out' as both a positional and keyword argument")
    if out is not None and (len(out) if isinstance(out, tuple) else 1) != ufunc.nout:
        raise (ValueError if isinstance(out, tuple) else TypeError)("'out' must be a tuple of an array for each result")
    outs = args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    operands = [operand(x) for x in args[: ufunc.nin]]
    computed = _compute(ufunc, operands, dtype, casting)
    results = [fresh(result) for result in (computed if ufunc.nout > 1 else [computed])]
    for position, array in enumerate(outs):
        if array is not None:
            results[position] = _write(ufunc, results[position], target(array), where, casting)
    if where is not True and (len(outs) < ufunc.nout or any(array is None for array in outs)):
        raise Unsupported("where= without out= leaves elements undefined")
    return tuple(results) if ufunc.nout > 1 else results[0]


def _compute(ufunc: np.ufunc, operands: Sequence[Numeric], dtype: DTypeLike, casting: Casting) -> Staged:
    kernel = FORMULAS.get(ufunc) or UFUNCS.get(ufunc)
    if kernel is None:
        raise Unsupported(f"{ufunc.__name__} has no compiled form")
    if ufunc in COMPARISONS:
        operands = [_comparable(x, other) for x, other in zip(operands, reversed(operands))]
    if dtype is None:
        dtypes = loop_dtypes(ufunc, operands)
        if casting not in ("same_kind", "unsafe") and any(strong(x).dtype != to for x, to in zip(operands, dtypes)):
            raise Unsupported(f"casting={casting!r} is compiled for operands that need no cast")
    else:
        given = [kind if (kind := python_type(x)) not in (None, bool) else strong(x).dtype for x in operands]
        signature = (*[None] * ufunc.nin, *[read_dtype(dtype)] * ufunc.nout)
        dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature, casting=casting)
    return kernel(*align_all(*(convert(x, read_dtype(to)) for x, to in zip(operands, dtypes))))


def _comparable(x: Numeric, other: Numeric) -> Numeric:
    """A Python int compares by its value with ints of any dtype, even one that cannot hold it."""
    if python_type(x) is not int or python_type(other) or strong(other).dtype.kind not in "iu":
        return x
    limits = np.iinfo(strong(other).dtype)
    known = not isinstance(x, Staged) or isinstance(x.atom, Const)
    return x if known and limits.min <= int(cast(Int, x)) <= limits.max else convert(strong(x), INDEX)


def _write(ufunc: np.ufunc, result: Staged, out: Array, mask: ArrayLike, casting: Casting) -> Staged:
    require_castable(result.dtype, out.dtype, casting, f"ufunc {ufunc.__name__!r} output")
    message = f"non-broadcastable output operand: the result has shape {shape_text(result.shape)}, not "
    if result.ndim > out.ndim:
        raise ValueError("non-broadcastable output operand: the result has more axes")
    values = fit(convert(result, out.dtype), out.shape, message + shape_text(out.shape))
    if mask is not True:
        values = elementwise.where(read_mask(mask, out.shape), values, out)
    views.assign(out, values, in_part=mask is not True)
    return out


for _ufunc in UFUNCS:
    expose(_ufunc)
