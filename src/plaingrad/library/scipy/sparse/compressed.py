"""The two forms in which sparse matrices are computed with, triplets and compressed rows, and their two primitives.

Indices are in bounds: whatever makes a matrix checks them. Neither form drops an entry for being zero, since its
derivative may not be.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from plaingrad.ir import INDEX, ArrayType, Atom, atom_size, zero
from plaingrad.library.support import sizes
from plaingrad.primitives.control import conform, for_loop, while_loop
from plaingrad.primitives.elementwise import add, is_linear, less, multiply, scale, total
from plaingrad.primitives.indexing import Accumulate, Gather, ScatterAdd, item_window, read_item, read_span, write_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Axes, Iota, Mapped, move_axis, reshape, size_atoms, zeros
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Int, Staged, Tangent, Tangents, lift, wrap

CACHED_BYTES = 2**26  # Of the patterns that are remembered, beyond the latest.

Shape = tuple[Int, Int]


def take(x: Staged, positions: Staged) -> Staged:
    return Gather()(x, convert(positions, INDEX))


def sum_by(values: Staged, positions: Staged, count: Int) -> Staged:
    """The sum of the values at each position."""
    return ScatterAdd()(zeros([count, *values.shape[1:]], values.dtype), values, convert(positions, INDEX))


def like(x: Staged, model: Staged) -> Staged:
    """`x`, whose length is known to be the model's."""
    return wrap(conform(x, ArrayType((model.type.shape[0], *x.type.shape[1:]), x.dtype)))


class Triplets(NamedTuple):
    """Entries in any order. Those at one place add up."""

    data: Staged
    rows: Staged
    columns: Staged
    shape: Shape

    @property
    def T(self) -> Triplets:
        return Triplets(self.data, self.columns, self.rows, self.shape[::-1])

    def where(self, kept: Staged) -> Triplets:
        (positions,) = np.nonzero(kept)
        data, rows, columns = (take(x, positions) for x in (self.data, self.rows, self.columns))
        return Triplets(data, rows, columns, self.shape)

    def pattern(self) -> tuple[Staged, Staged, Staged]:
        is_small = all(isinstance(size, int) and size < 2**31 for size in self.shape)
        compress = Compress(np.dtype(np.int32) if is_small else INDEX)
        indices, starts, slots = compress(self.rows, self.columns, sizes.plus(self.shape[0], 1))
        return indices, starts, slots

    def compressed(self) -> Rows:
        """Sorted, and with one entry for each place."""
        indices, starts, slots = self.pattern()
        return Rows(sum_by(like(self.data, slots), slots, indices.shape[0]), indices, starts, self.shape)

    def dense(self) -> Staged:
        return ScatterAdd()(zeros(self.shape, self.data.dtype), self.data, self.rows, self.columns)

    def times(self, x: Staged) -> Staged:
        terms = reshape(self.data, (self.data.shape[0], *[1] * (x.ndim - 1))) * take(x, self.columns)
        return sum_by(terms, self.rows, self.shape[0])


def joined(parts: Sequence[Triplets], shape: Shape) -> Triplets:
    """The sum of the parts."""
    data, rows, columns = (lift(np.concatenate(arrays)) for arrays in zip(*(part[:3] for part in parts)))
    return Triplets(data, like(rows, data), like(columns, data), shape)


def diagonals_times(data: Staged, offsets: Staged, shape: Shape, x: Staged, transposed: bool) -> Staged:
    """The product for SciPy's DIA storage, in which `data[d, j]` lies in column j."""

    def add_diagonal(d: Staged, y: Staged) -> list[Staged]:
        k = sizes.normal(convert(read_item(offsets, d), INDEX))
        left, right = sizes.at_least_zero(k), sizes.smaller(sizes.smaller(shape[1], data.shape[1]), shape[0] + k)
        count = sizes.at_least_zero(sizes.minus(right, left))
        source, target = (left - k, left) if transposed else (left, left - k)
        line = reshape(read_span(read_item(data, d), left, count), (count, *[1] * (x.ndim - 1)))
        window = size_atoms([target, *[0] * (x.ndim - 1), count, *x.shape[1:]])
        return [Accumulate((1,) * x.ndim)(y, line * read_span(x, source, count), *window)]

    y = zeros([shape[transposed], *x.shape[1:]], np.result_type(data.dtype, x.dtype))
    return for_loop(offsets.shape[0], add_diagonal, [y], [y.type])[0]


def rows_of(starts: Staged, count: Int) -> Staged:
    """The row of each of `count` compressed entries."""
    marks = ScatterAdd()(zeros([sizes.plus(count, 1)], INDEX), 1, convert(starts[1:], INDEX))
    return read_span(np.cumsum(marks), 0, count)


class Rows(NamedTuple):
    """Compressed sparse rows. Row i has the entries from `starts[i]` up to `starts[i + 1]`."""

    data: Staged
    indices: Staged
    starts: Staged
    shape: Shape

    def triplets(self) -> Triplets:
        columns = like(convert(self.indices, INDEX), self.data)
        return Triplets(self.data, rows_of(self.starts, self.data.shape[0]), columns, self.shape)

    def times(self, x: Staged, transposed: bool = False) -> Staged:
        dtype = np.result_type(self.data.dtype, x.dtype)
        data, x = convert(self.data, dtype), convert(x, dtype)
        return SparseProduct(transposed)(data, self.indices, self.starts, x, self.shape[transposed])

    def select(self, rows: Staged) -> Rows:
        """The matrix of these rows, which may repeat."""
        first = convert(take(self.starts, rows), INDEX)
        starts = np.cumsum(np.concatenate([zeros([1], INDEX), take(self.starts, rows + 1) - first]))
        count = sizes.normal(starts[-1])
        source = Iota()(count) + take(first - read_span(starts, 0, rows.shape[0]), rows_of(starts, count))
        return Rows(take(self.data, source), take(self.indices, source), starts, (rows.shape[0], self.shape[1]))


@dataclass(frozen=True)
class Compress(Builtin):
    """The compressed rows that have these places, and the slot of each place. `length` is one more than the rows.

    Sorting is the slow part of assembly, and patterns rarely change, so the latest ones are remembered.
    """

    name = "compress_pattern"
    inputs = ("rows", "columns", "length")
    outputs = ("indices", "starts", "slots")
    dtype: np.dtype[Any]

    def infer(self, rows: Atom, columns: Atom, length: Atom) -> tuple[ArrayType, ...]:
        return ArrayType([None], self.dtype), ArrayType([atom_size(length)], self.dtype), rows.type

    def compute(self, rows: Any, columns: Any, length: Any) -> tuple[Any, ...]:
        key = int(length), rows.tobytes(), columns.tobytes()
        found = next((results for known, results in tuple(_patterns) if known == key), None)
        if found is None:
            width = int(columns.max(initial=0)) + 1
            places, slots = np.unique(rows * width + columns, return_inverse=True)
            found = places % width, np.searchsorted(places, np.arange(length) * width), slots
            if 4 * sum(len(known[1]) for known, _ in tuple(_patterns)) > CACHED_BYTES:
                _patterns.clear()
            _patterns.appendleft((key, found))
        return found[0].astype(self.dtype), found[1].astype(self.dtype), found[2].copy()


_patterns: deque[tuple[tuple[int, bytes, bytes], tuple[Any, ...]]] = deque(maxlen=64)


@dataclass(frozen=True)
class SparseProduct(Builtin):
    """Compressed rows, or their transpose, times `x` along its first axis. The result has `length` along that axis."""

    name = "sparse_product"
    inputs = ("data", "indices", "starts", "x", "length")
    differentiable_inputs = (0, 3)
    transposed: bool

    def infer(self, data: Atom, indices: Atom, starts: Atom, x: Atom, length: Atom) -> ArrayType:
        return ArrayType((atom_size(length), *x.type.shape[1:]), x.type.dtype)

    def compute(self, data: Any, indices: Any, starts: Any, x: Any, length: Any) -> Any:
        kind = scipy.sparse.csc_array if self.transposed else scipy.sparse.csr_array
        columns = x.reshape(len(x), np.prod(x.shape[1:], dtype=int))
        return (kind((data, indices, starts), (length, len(x))) @ columns).reshape(length, *x.shape[1:])

    def expand(self, data: Staged, indices: Staged, starts: Staged, x: Staged, length: Staged) -> Staged:
        def over_row(i: Staged, step: Any, initial: Staged) -> Staged:
            first, stop = (convert(read_item(starts, row), INDEX) for row in (i, add(i, 1)))

            def entry(k: Staged, carried: Staged) -> list[Staged]:
                carried = step(read_item(data, k), convert(read_item(indices, k), INDEX), carried)
                return [less(add(k, 1), stop), add(k, 1), carried]

            return while_loop(less(first, stop), entry, [first, initial], [first.type, initial.type])[1]

        def gather_row(i: Staged, y: Staged) -> list[Staged]:
            nothing = zeros(x.shape[1:], x.dtype) if x.ndim > 1 else wrap(zero(x.dtype))
            return [write_item(y, i, over_row(i, lambda a, j, s: add(s, multiply(a, read_item(x, j))), nothing))]

        def scatter_row(i: Staged, y: Staged) -> list[Staged]:
            def step(a: Staged, j: Staged, y: Staged) -> Staged:
                steps, window = item_window(y.type.shape, j)
                return Accumulate(steps)(y, multiply(a, factor), *window)

            factor = read_item(x, i)
            return [over_row(i, step, y)]

        y = zeros([length, *x.shape[1:]], x.dtype)
        count, body = (x.shape[0], scatter_row) if self.transposed else (length, gather_row)
        return for_loop(count, body, [y], [y.type])[0]

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        data, indices, starts, x, length = primals
        moves = (tangents[0], x), (data, tangents[3])
        return total([None if a is None or b is None else self(a, indices, starts, b, length) for a, b in moves])

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        data, indices, starts, x, _ = operands
        if is_linear(x):
            back = SparseProduct(not self.transposed)(data, indices, starts, cotangent, x.shape[0])
            return [None, None, None, back, None]
        by_row, by_column = (x, cotangent) if self.transposed else (cotangent, x)
        terms = scale(take(by_row, rows_of(starts, indices.shape[0])), take(by_column, indices))
        return [np.sum(terms, axis=tuple(range(1, terms.ndim))), None, None, None, None]

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        return over_right_sides(self, args, axes, 3)


def over_right_sides(primitive: Builtin, args: Sequence[Staged], axes: Axes, position: int) -> Mapped:
    """If the items share the matrix, they become the last axis of the dense operand."""
    x, axis = args[position], axes[position]
    if axis is None or sum(each is not None for each in axes) > 1:
        return NotImplemented  # type: ignore[no-any-return]
    return primitive(*args[:position], move_axis(x, axis, x.ndim - 1), *args[position + 1 :]), x.ndim - 1
