"""Sparsity patterns by propagation of index sets, and their greedy distance-2 colouring (Curtis, Powell and Reid)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from plaingrad.backends.lazy_compilation import LazyExecutable, function_of
from plaingrad.ir import ArrayType
from plaingrad.sparsity.dependences import PREVIOUS, VERTEX
from plaingrad.staging import hooks
from plaingrad.staging.staged import wrap

_INTERPRETED = 20_000  # Elements that a kernel works through in Python before it is worth compiling.
_BITS = 62  # The colours of one pass.


class _Kernel:
    """A function of vectors of vertices, which is compiled once it has had enough work."""

    def __init__(self, function: Callable[..., Any]) -> None:
        types = [ArrayType((None,), VERTEX)] * function.__code__.co_argcount
        self._function, self._work = function, 0
        self._native = LazyExecutable(lambda: function_of(lambda *xs: hooks.stage(function, *map(wrap, xs)), types))

    def __call__(self, *vectors: Any) -> Any:
        self._work += sum(map(len, vectors))
        run = self._function if self._work < _INTERPRETED else self._native.on("cpu")
        return run(*(np.asarray(vector, VERTEX) for vector in vectors))


@_Kernel
def _index_sets(left: Any, right: Any, outputs: Any, seed_shape: Any) -> Any:
    """The seeds that each output reaches, as a start and a size in a pool.

    Only a vertex with several users gets a set, so that a long sum takes linear time.
    """
    count = int(seed_shape[0])
    users = np.zeros(len(left), np.int8)
    for vertex in outputs:
        users[vertex] = 2
    for vertex in range(len(left) - 1, count, -1):
        if users[vertex]:
            users[left[vertex]] = min(users[left[vertex]] + 1, 2)
            users[right[vertex]] = min(users[right[vertex]] + 1, 2)
    starts, sizes = np.zeros(len(left), np.int64), np.zeros(len(left), np.int32)
    starts[: count + 1], sizes[1 : count + 1] = np.arange(count + 1), 1
    pool = [np.int32(vertex - 1) for vertex in range(count + 1)]
    pending, found, seen_by = np.empty(len(left) + 1, np.int32), np.empty(count, np.int32), np.zeros(count, np.int32)
    for vertex in range(count + 1, len(left)):
        if users[vertex] < 2:
            continue
        pending[0], depth, size, largest = vertex, 1, 0, 0
        while depth:
            depth -= 1
            part = int(pending[depth])
            if part == vertex or (part > count and users[part] < 2):
                pending[depth], pending[depth + 1] = left[part], right[part]
                depth += 2
                continue
            if sizes[part] > sizes[largest]:
                largest = part
            for place in range(starts[part], starts[part] + sizes[part]):
                seed = pool[place]
                if seen_by[seed] != vertex:
                    seen_by[seed], found[size] = vertex, seed
                    size += 1
        starts[vertex], sizes[vertex] = starts[largest], size
        if size > sizes[largest]:
            starts[vertex] = len(pool)
            for place in range(size):
                pool.append(found[place])
    return starts[outputs], sizes[outputs], np.array(pool, np.int32)


def find_pattern(left: Any, right: Any, outputs: Any, count: int) -> Any:
    """A boolean CSR array with a row for each output, from a computational graph with `count` seeds."""
    right = np.where(right == PREVIOUS, np.arange(-1, len(right) - 1, dtype=VERTEX), right)
    starts, sizes, pool = _index_sets(left, right, outputs, [count])
    pointers = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    if pointers[-1] > np.iinfo(VERTEX).max:
        raise MemoryError(f"the sparsity pattern has {pointers[-1]} entries")
    columns = pool[np.repeat(starts - pointers[:-1], sizes) + np.arange(pointers[-1])]
    parts = np.ones(len(columns), bool), columns, pointers.astype(VERTEX)
    pattern = scipy.sparse.csr_array(parts, shape=(len(outputs), count))
    pattern.sort_indices()
    return pattern


@_Kernel
def _first_fit(pointers: Any, rows: Any, order: Any, shape: Any) -> Any:
    """Each column in turn gets the lowest colour that none of its rows has. A row's colours are the bits of a word."""
    colours, waiting = np.zeros(len(order), np.int32), order.copy()
    count, first = len(order), 0
    while count:
        used, left_over = np.zeros(shape[0], np.int64), 0
        for column in waiting[:count]:
            taken, colour = np.int64(0), 0
            for place in range(pointers[column], pointers[column + 1]):
                taken |= used[rows[place]]
                if taken == (1 << _BITS) - 1:
                    break
            while taken >> colour & 1:
                colour += 1
            if colour == _BITS:
                waiting[left_over] = column
                left_over += 1
                continue
            colours[column] = first + colour
            for place in range(pointers[column], pointers[column + 1]):
                used[rows[place]] |= np.int64(1) << colour
        count, first = left_over, first + _BITS
    return (colours,)


def colour_columns(pattern: Any) -> Any:
    """A colour from 0 for each column, such that no row has one twice."""
    columns = pattern.tocsc()
    return _first_fit(columns.indptr, columns.indices, np.arange(pattern.shape[1]), pattern.shape)[0]


def find_hubs(pattern: Any) -> Any:
    """Which rows of a symmetric pattern are so long that it is cheaper to read them from their columns.

    Each such column takes a colour of its own, and the other rows need at least as many as the longest has entries.
    """
    lengths = np.diff(pattern.indptr)
    longest = np.sort(lengths)[::-1]
    costs = 2 * (np.arange(len(longest)) + longest)
    return lengths > longest[np.argmin(costs)] if len(costs) and costs.min() < longest[0] else lengths < 0
