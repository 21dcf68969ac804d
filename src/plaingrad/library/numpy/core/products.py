"""Products of vectors, matrices and tensors, all lowered to `matmul` or to a sum of products."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, INDEX
from plaingrad.library.numpy.core.reductions import sum_
from plaingrad.library.numpy.core.ufuncs import call
from plaingrad.library.support import sizes, versions
from plaingrad.library.support.arguments import DTypeLike, read_dtype
from plaingrad.library.support.axes import flat, read_axes, read_axis
from plaingrad.library.support.operands import Out, as_array, is_sequence, promoted, strong, target
from plaingrad.library.support.results import agreed_size, deliver, fresh, require_castable, shape_text
from plaingrad.primitives import products, views
from plaingrad.primitives.complexes import conjugated
from plaingrad.primitives.promotion import align, broadcast_shape, convert
from plaingrad.primitives.shapes import element_count, permute, reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.staged import ArrayLike, Int, Operand, Staged


def multiply_matrices(a: Staged, b: Staged) -> Staged:
    """The `matmul` primitive, for bools too, or a sum of products where the result is one number."""
    if a.dtype == BOOL:
        return multiply_matrices(convert(a, INDEX), convert(b, INDEX)) != 0
    if a.type.shape[-2] == 1 and b.type.shape[-1] == 1:
        total = sum_(reshape(a, (*a.shape[:-2], a.shape[-1])) * reshape(b, b.shape[:-1]), -1, a.dtype)
        return reshape(total, (*total.shape, 1, 1))
    return products.matmul(a, b)


def _dot_vectors(a: Staged, b: Staged, message: str, *details: Operand) -> Staged:
    size = agreed_size(a.shape[0], b.shape[0], ValueError, message, *details)
    return sum_(reshape(a, [size]) * reshape(b, [size]), dtype=a.dtype)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, *, dtype: DTypeLike = None) -> Staged:
    a, b = promoted(x1, x2) if dtype is None else (convert(strong(x), read_dtype(dtype)) for x in (x1, x2))
    for number, x in enumerate((a, b)):
        require_castable(strong((x1, x2)[number]).dtype, x.dtype, "same_kind")
        if not x.ndim:
            raise ValueError(f"matmul: Input operand {number} does not have enough dimensions")
    message = "matmul: Input operand 1 has a mismatch in its core dimension 0, where {0} columns meet {1} rows"
    inner = a.shape[-1], b.shape[-min(b.ndim, 2)]
    if a.ndim == b.ndim == 1:
        return deliver(_dot_vectors(a, b, message, *inner), out, "same_kind")
    k = agreed_size(*inner, ValueError, message, *inner)
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    if b.ndim <= 2:
        # A stack of matrices times one matrix is a single, taller product.
        batch = a.type.shape[:-2]
        left, right = reshape(a, (element_count(a.shape[:-1]), k)), reshape(b, (k, *(columns or [1])))
    else:
        batch = broadcast_shape(a.type.shape[:-2], b.type.shape[:-2])
        left, right = _stacked(a, batch, (*(rows or [1]), k)), _stacked(b, batch, (k, *columns))
    product = reshape(multiply_matrices(left, right), (*batch, *rows, *columns))
    return deliver(fresh(product), out, "same_kind")


def _stacked(x: Staged, batch: tuple[Any, ...], matrix: tuple[Int, ...]) -> Staged:
    """`x` as matrices of this shape, with every axis of `batch` or a 1 in its place."""
    x = reshape(x, (*[1] * (len(batch) - len(x.shape[:-2])), *x.shape[:-2], *matrix))
    return align(x, (*batch, *x.type.shape[-2:]))


def _contract(
    a: Staged, b: Staged, left: Sequence[int], right: Sequence[int], message: str, *details: Operand
) -> Staged:
    """The sum of products over these axes of `a` and `b`, which have one dtype."""
    shared = [agreed_size(a.shape[i], b.shape[j], ValueError, message, *details) for i, j in zip(left, right)]
    rows, columns = [i for i in range(a.ndim) if i not in left], [j for j in range(b.ndim) if j not in right]
    row_shape, column_shape = [a.shape[i] for i in rows], [b.shape[j] for j in columns]
    k = element_count(shared)
    product = multiply_matrices(
        reshape(permute(a, [*rows, *left]), (element_count(row_shape), k)),
        reshape(permute(b, [*right, *columns]), (k, element_count(column_shape))),
    )
    return reshape(product, (*row_shape, *column_shape))


def _product_along(a: ArrayLike, b: ArrayLike, axis: int) -> Staged:
    """`dot` and `inner`, which pair the last axis of `a` with this one of `b`, counted from the end."""
    a, b = promoted(a, b)
    if not (a.ndim and b.ndim):
        return a * b
    axis = max(b.ndim + axis, 0)
    message = f"shapes {shape_text(a.shape)} and {shape_text(b.shape)} not aligned: "
    message += f"{{}} (dim {a.ndim - 1}) != {{}} (dim {axis})"
    details = (*a.shape, *b.shape, a.shape[-1], b.shape[axis])
    if a.ndim == b.ndim == 1:
        return _dot_vectors(a, b, message, *details)
    return _contract(a, b, [a.ndim - 1], [axis], message, *details)


@implements(np.dot)
@method("dot")
def dot(a: ArrayLike, b: ArrayLike, out: Out = None) -> Staged:
    product = _product_along(a, b, -2)
    if out is None:
        return product
    if not (strong(a).ndim and strong(b).ndim and product.ndim and views.is_contiguous(target(out))):
        raise Unsupported("dot is compiled for an out= that has axes and is contiguous")
    if out.dtype != product.dtype:
        raise ValueError("output array is not acceptable (must have the right datatype)")
    return deliver(product, out)


@implements(np.inner)
def inner(a: ArrayLike, b: ArrayLike, /) -> Staged:
    return _product_along(a, b, -1)


@implements(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike, /) -> Staged:
    return dot(conjugated(flat(strong(a))), flat(strong(b)))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, *, axis: int = -1) -> Staged:
    a, b = (np.moveaxis(x, operator.index(axis), -1) for x in promoted(x1, x2))
    size = agreed_size(a.shape[-1], b.shape[-1], ValueError, "vecdot: the vectors have different sizes")
    a, b = (fresh(reshape(x, (*x.shape[:-1], size))) for x in (a, b))
    return deliver(sum_(conjugated(a) * b, -1, a.dtype), out)


def _matrix_and_vector(matrix: ArrayLike, vector: ArrayLike) -> tuple[Staged, Staged]:
    matrix, vector = strong(matrix), strong(vector)
    if matrix.ndim < 2 or not vector.ndim:
        raise ValueError("an input operand does not have enough dimensions")
    return matrix, vector


def matvec(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> Staged:
    a, x = _matrix_and_vector(x1, x2)
    return deliver(matmul(x, a.T) if a.ndim == 2 else fresh(matmul(a, x[..., None])[..., 0]), out)


def vecmat(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> Staged:
    a, x = _matrix_and_vector(x2, x1)
    return matvec(a.mT, conjugated(x), out)


if hasattr(np, "matvec"):  # From NumPy 2.2.
    implements(np.matvec)(matvec)
    implements(np.vecmat)(vecmat)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Staged:
    a, b = promoted(a, b)
    first, second = axes if is_sequence(axes) else (range(-operator.index(axes), 0), range(axes))
    left, right = read_axes(first, a.ndim), read_axes(second, b.ndim)
    if len(left) != len(right):
        raise ValueError("shape-mismatch for sum")
    return as_array(_contract(a, b, left, right, "shape-mismatch for sum"))


@implements(np.outer)
def outer(a: ArrayLike, b: ArrayLike, out: Out = None) -> Staged:
    return strong(call(np.multiply, flat(strong(a))[:, None], flat(strong(b)), out=out))


@implements(np.linalg.outer)
def outer_of_vectors(x1: ArrayLike, x2: ArrayLike, /) -> Staged:
    if strong(x1).ndim != 1 or strong(x2).ndim != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return outer(x1, x2)


@implements(np.kron)
def kron(a: ArrayLike, b: ArrayLike) -> Staged:
    a, b = strong(a), strong(b)
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    product = reshape(a, [n for size in left for n in (size, 1)]) * reshape(b, [n for size in right for n in (1, size)])
    return fresh(reshape(product, map(sizes.times, left, right)))


@implements(np.cross)
def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Staged:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (np.moveaxis(x, operator.index(place), -1) for x, place in zip(promoted(a, b), (axisa, axisb)))
    lengths = operator.index(a.shape[-1]), operator.index(b.shape[-1])
    allowed = (2, 3) if versions.CROSS_TAKES_PAIRS else (3,)
    if not set(lengths) <= set(allowed):
        raise ValueError(f"incompatible dimensions for cross product (must be {' or '.join(map(str, allowed))})")

    def component(i: int, j: int) -> Staged:
        """A vector of two elements lies in the plane."""
        has_first, has_second = i < lengths[0] and j < lengths[1], j < lengths[0] and i < lengths[1]
        if has_first and has_second:
            return a[..., i] * b[..., j] - a[..., j] * b[..., i]
        return a[..., i] * b[..., j] if has_first else -(a[..., j] * b[..., i])

    if lengths == (2, 2):
        return as_array(component(0, 1))
    return np.moveaxis(np.stack([component(1, 2), component(2, 0), component(0, 1)], -1), -1, axisc)


@implements(np.linalg.cross)
def cross_in_space(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Staged:
    for x in map(strong, (x1, x2)):
        size = x.shape[read_axis(axis, x.ndim)]
        agreed_size(size, 3, ValueError, "Both input arrays must be (arrays of) 3-dimensional vectors")
    return cross(x1, x2, axis=axis)
