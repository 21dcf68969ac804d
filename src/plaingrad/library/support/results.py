"""Returns results as NumPy does: as new arrays, as Python numbers, or checked and written into `out=`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from plaingrad.ir import BOOL, INDEX
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import Casting
from plaingrad.library.support.operands import Out, strong, target
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import bitwise_and, bitwise_or, equal
from plaingrad.primitives.promotion import align, convert
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.errors import IntOverflow, Unsupported
from plaingrad.staging.staged import Array, ArrayLike, Int, Operand, Scalar, Staged, atom_of, size_of, wrap, wrap_array

Results: TypeAlias = Staged | tuple[Staged, ...]  # Of a function whose arguments decide how many there are.

TOO_LARGE = str(IntOverflow())


def fresh(x: Operand) -> Staged:
    """A NumPy scalar, or a new array, with the present value of `x`."""
    return wrap(atom_of(x))


def fresh_array(x: Operand) -> Array:
    """A new array, which may have no axes, with the present value of `x`."""
    return wrap_array(atom_of(x))


def weak(x: Operand) -> Scalar:
    """The scalar, which has the dtype of a Python number, as that number."""
    return Scalar(atom_of(x), weak=True)


def shape_text(shape: Sequence[Int]) -> str:
    """A shape as NumPy's messages show it, with a place for each size."""
    return "(" + ",".join(["{}"] * len(shape)) + "," * (len(shape) == 1) + ")"


def agreed_size(a: Int, b: Int, error: type[Exception], message: str, *details: Operand) -> Int:
    """One of two sizes that must be equal: an int if either is."""
    if not sizes.same(a, b):
        require(equal(a, b), error, message, *details)
    return b if isinstance(b, int) else a


def with_shape(x: ArrayLike, shape: Sequence[Int], error: type[Exception], message: str) -> Staged:
    """A copy of `x`, which must have exactly this shape."""
    x = strong(x)
    if x.ndim != len(shape):
        raise error(message)
    for own, size in zip(x.shape, shape):
        agreed_size(own, size, error, message)
    return reshape(x, shape)


def fit(values: Staged, shape: Sequence[Int], message: str | None = None) -> Staged:
    """`values`, checked to broadcast to `shape`, with each size either that of `shape` or statically 1.

    `message` has a place for each size of `values`, then for each of `shape`.
    """
    own = values.shape
    extra = max(len(own) - len(shape), 0)
    pairs = zip(reversed(own), [*reversed(shape), *[1] * extra])
    doubts = [bitwise_or(equal(a, b), equal(a, 1)) for a, b in pairs if not (sizes.same(a, b) or sizes.same(a, 1))]
    if doubts:
        default = f"could not broadcast input array from shape {shape_text(own)} into shape {shape_text(shape)}"
        require(functools.reduce(bitwise_and, doubts), ValueError, message or default, *own, *shape)
    return align(reshape(values, own[extra:]) if extra else values, tuple(map(size_of, shape)))


def require_castable(source: np.dtype[Any], to: np.dtype[Any], casting: Casting, what: str = "array data") -> None:
    if not np.can_cast(source, to, casting):
        raise TypeError(f"Cannot cast {what} from {source!r} to {to!r} according to the rule {casting!r}")


def read_mask(where: ArrayLike, shape: Sequence[Int]) -> Staged:
    """The `where=` of a ufunc or a reduction, fitted to `shape`. An array must hold bools, but a list need not."""
    mask = strong(where)
    if isinstance(where, Array | np.ndarray):
        require_castable(mask.dtype, BOOL, "safe")
    return fit(convert(mask, BOOL), shape)


def deliver(result: Staged, out: Out, casting: Casting | None = None) -> Staged:
    """`result` or, if there is one, `out` with the result, which has its shape, written into it.

    NumPy's functions each treat an `out` of another kind in their own way. So one without a `casting` falls back.
    """
    if isinstance(out, tuple):
        (out,) = out
    if out is None:
        return result
    result, out = strong(result), target(out)
    is_alike = result.dtype == out.dtype or result.dtype.kind == out.dtype.kind == "f"
    if out.ndim > result.ndim or not (casting or is_alike):
        raise Unsupported("out= is compiled for an array with the axes and the kind of dtype of the result")
    require_castable(result.dtype, out.dtype, casting or "same_kind")
    views.assign(out, with_shape(convert(result, out.dtype), out.shape, ValueError, "output array has the wrong shape"))
    return out


def to_int(x: Staged) -> Staged:
    """As `int` of a staged real scalar."""
    if x.dtype.kind == "f":
        require(x == x, ValueError, "cannot convert float NaN to integer")
        require(abs(x) < np.inf, OverflowError, "cannot convert float infinity to integer")
        require(abs(x) < 2.0**63, IntOverflow, TOO_LARGE)
    elif x.dtype == np.uint64:
        require(x < 2**63, IntOverflow, TOO_LARGE)
    return weak(convert(x, INDEX))
