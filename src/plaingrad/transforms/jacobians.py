"""Whole Jacobians: a derivative in either mode, batched over the unit vectors.

A block of a Jacobian has the axes of a result and then those of a parameter.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from plaingrad.ir import ArrayType, Atom, Region, Size, is_inexact, size_atom
from plaingrad.primitives.cloning import inline
from plaingrad.primitives.control import COUNTER, Map, conform, trace
from plaingrad.primitives.elementwise import Cast, add, equal, multiply, subtract
from plaingrad.primitives.indexing import read_item, read_span
from plaingrad.primitives.shapes import Iota, element_count, move_axis, reshape, to_axis, zeros
from plaingrad.primitives.ufuncs import floor_divide, maximum, minimum
from plaingrad.staging.staged import Input, Int, Staged, atom_of, size_of, wrap
from plaingrad.transforms import forward, reverse
from plaingrad.transforms.batching import batch
from plaingrad.transforms.batching.strategies import has_visible_effects

WIDTH = 32  # The most unit vectors in one batch, which needs that many copies of each intermediate (co)tangent.

Blocks = list[list[Atom]]
Scope = Callable[[Sequence[Atom]], AbstractContextManager[object]]


def by_columns(region: Region, primals: Sequence[Atom], count: int) -> tuple[list[Atom], Blocks]:
    """Emit the region's results, and by forward mode the blocks for the first `count` of them."""
    useful = [n < count for n in range(len(region.results))]

    def push(*tangents: Staged) -> list[Input]:
        results, derivatives = forward.jvp(region, primals, list(map(atom_of, tangents)), useful)
        return [*(dy or _no_derivative(y.type) for dy, y in zip(derivatives[:count], results)), *results]

    basis = _Basis([atom.type for atom in primals])
    linear = trace(push, basis.types)
    if basis.is_narrow or has_visible_effects(linear):
        # Each batch runs the function, so one whose effects must not be repeated gets them all at once.
        found = basis.at_once(linear)
        stacks = [basis.stack(*pair) for pair in found[:count]]
        results = [atom if axis is None else atom_of(read_item(atom, 0, axis)) for atom, axis in found[count:]]
    else:
        results = inline(region, primals)
        derivatives = Region(linear.params, linear.nodes, linear.results[:count])
        types = [ArrayType(y.type.shape, dy.type.dtype) for y, dy in zip(results, derivatives.results)]
        stacks = basis.in_batches(derivatives, types)
    return results, [basis.split(move_axis(stack, 0, stack.ndim - 1), stack.ndim - 1) for stack in stacks]


def _no_derivative(result: ArrayType) -> Staged:
    return zeros(result.shape, result.dtype if is_inexact(result.dtype) else np.dtype(float))


def by_rows(
    region: Region, primals: Sequence[Atom], count: int, returned: Scope = nullcontext
) -> tuple[list[Atom], Blocks]:
    """As `by_columns`, by reverse mode. The forward pass runs once, and all the rows read its tape.

    They are emitted in the scope that `returned` gives for its results.
    """
    useful = [n < count and is_inexact(atom.type.dtype) for n, atom in enumerate(region.results)]
    results, pullback = reverse.vjp(region, primals, [True] * len(primals), useful)
    types = [atom.type for atom in primals]

    def pull(*cotangents: Staged) -> list[Atom]:
        seeds = [atom_of(cotangents[n]) if use else None for n, use in enumerate(useful)]
        return [conform(c or zeros(t.shape, t.dtype), t) for c, t in zip(pullback(seeds), types)]

    basis = _Basis([atom.type for atom in results[:count]])
    linear = trace(pull, basis.types)
    with returned(results):
        if basis.is_narrow:
            stacks = [basis.stack(*pair) for pair in basis.at_once(linear)]
        else:
            stacks = basis.in_batches(linear, types)
    columns = [basis.split(stack, 0) for stack in stacks]
    return results, [[column[n] for column in columns] for n in range(count)]


class _Basis:
    """The unit vectors of the space of values of these types, numbered through all of them in C order."""

    def __init__(self, types: Sequence[ArrayType]) -> None:
        self.types = types
        self.counts = [element_count(type.shape) for type in types]
        self.starts = [*itertools.accumulate([0, *self.counts], add)]
        self.size: Size = size_of(self.starts.pop())
        self.is_narrow = isinstance(self.size, int) and self.size <= WIDTH

    def _apply(self, linear: Region, first: Int, width: Size) -> tuple[list[Atom], list[int | None]]:
        """Emit `linear` for `width` vectors, from number `first`. Those past the last are zero."""

        def on_unit(number: Int) -> list[Atom]:
            units = []
            for type, start, count in zip(self.types, self.starts, self.counts):
                numbers = reshape(Iota()(count), type.shape)
                units.append(atom_of(Cast(type.dtype)(equal(numbers, subtract(number, start)))))
            return inline(linear, units)

        if width == 1:
            return on_unit(first), [None] * len(linear.results)
        return batch(trace(on_unit, [COUNTER]), [atom_of(add(Iota()(size_atom(width)), first))], [0], width)

    def at_once(self, linear: Region) -> list[tuple[Atom, int | None]]:
        """The results of `linear` with their batch axes. The batch is never empty, so that any item can be read."""
        return list(zip(*self._apply(linear, 0, size_of(maximum(wrap(size_atom(self.size)), 1)))))

    def stack(self, result: Atom, axis: int | None) -> Staged:
        """One of those, for every vector, along a first axis."""
        return to_axis(result if axis is None else read_span(result, 0, self.size, axis), axis, 0, self.size)

    def in_batches(self, linear: Region, types: Sequence[ArrayType]) -> list[Staged]:
        """The results of `linear`, which have these types, for every vector, stacked along a first axis."""
        total = wrap(size_atom(self.size))
        batches = floor_divide(add(total, WIDTH - 1), WIDTH)
        width = WIDTH if isinstance(self.size, int) else size_of(minimum(total, WIDTH))

        def run(first: Staged) -> list[Staged]:
            stacks = [to_axis(atom, axis, 0, width) for atom, axis in zip(*self._apply(linear, first, width))]
            return [reshape(stack, (width, *type.shape)) for stack, type in zip(stacks, types)]

        firsts = atom_of(multiply(Iota()(batches), WIDTH))
        found = Map().emit(atom_of(batches), firsts, regions=(trace(run, [COUNTER]),))
        padded = element_count([batches, width])
        return [read_span(reshape(x, (padded, *type.shape)), 0, self.size) for x, type in zip(found, types)]

    def split(self, stack: Staged, axis: int) -> list[Atom]:
        """A block for each type, whose axes take the place of `axis`, along which the vectors lie."""
        before, after = stack.shape[:axis], stack.shape[axis + 1 :]
        return [
            atom_of(reshape(read_span(stack, start, count, axis), (*before, *type.shape, *after)))
            for type, start, count in zip(self.types, self.starts, self.counts)
        ]
