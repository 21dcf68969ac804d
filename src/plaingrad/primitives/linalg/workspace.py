"""Lets an algorithm on one matrix be written once, element by element, and be staged as loops or unrolled.

    def trace(space, a):
        total = space.variable(0.0)
        for i in space.range(0, a.shape[0], total):
            total[()] += a[i, i]
        return [total]

Nothing here checks an index.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from plaingrad.ir import INDEX, Atom, Builder
from plaingrad.primitives.control import COUNTER, For
from plaingrad.primitives.elementwise import add, equal, subtract, where
from plaingrad.primitives.indexing import POINT, Read, Write
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import size_atoms
from plaingrad.staging.staged import Input, Int, Operand, Staged, atom_of, wrap


class Grid:
    """A mutable array, or scalar, that is read and written one element at a time."""

    def __init__(self, value: Input) -> None:
        self.atom = atom_of(value)
        self.dtype = self.atom.type.dtype
        # Arithmetic on an int64, unlike that on a Python int, carries no check.
        self.shape: list[Int] = [size if isinstance(size, int) else wrap(size) for size in self.atom.type.shape]

    def __getitem__(self, index: Any) -> Staged:
        place = _as_tuple(index)
        return Read((POINT,) * len(place))(self.atom, *size_atoms(place)) if place else wrap(self.atom)

    def __setitem__(self, index: Any, element: Operand) -> None:
        self._write(_as_tuple(index), convert(element, self.dtype))

    def contents(self) -> Atom:
        return self.atom

    def _write(self, place: tuple[Int, ...], element: Staged) -> None:
        self.atom = atom_of(Write((POINT,) * len(place))(self.atom, element, *size_atoms(place)) if place else element)


class _Registers(Grid):
    """A grid whose indices are all static, so that each element is a scalar of the graph until the end."""

    def __init__(self, value: Input) -> None:
        super().__init__(value)
        self.written: dict[tuple[int, ...], Staged] = {}

    def __getitem__(self, index: Any) -> Staged:
        place = tuple(map(operator.index, _as_tuple(index)))
        return self.written[place] if place in self.written else super().__getitem__(place)

    def __setitem__(self, index: Any, element: Operand) -> None:
        self.written[tuple(map(operator.index, _as_tuple(index)))] = convert(element, self.dtype)

    def contents(self) -> Atom:
        while self.written:
            self._write(*self.written.popitem())
        return self.atom


def _as_tuple(index: Any) -> tuple[Int, ...]:
    return index if isinstance(index, tuple) else (index,)


class Workspace:
    """Stages each loop as a loop."""

    def variable(self, value: Input) -> Grid:
        return Grid(value)

    def range(self, start: Int, stop: Int, *written: Grid) -> Iterator[Int]:
        """Count from `start` up to `stop`, which is no less. The body writes no older grids than those listed."""
        count, initial = convert(subtract(stop, start), INDEX), [grid.atom for grid in written]
        with Builder.nested() as builder:
            iteration = wrap(builder.param(COUNTER))
            for grid in written:
                grid.atom = builder.param(grid.atom.type)
            yield add(iteration, start)
            body = builder.finish(grid.atom for grid in written)
        for grid, result in zip(written, For().emit(count.atom, *initial, regions=(body,))):
            grid.atom = result

    def swap_rows(self, a: Grid, row: Int, other: Int) -> None:
        """Exchange two rows, of which `other` is not above `row`."""
        for j in self.range(0, a.shape[1], a):
            a[row, j], a[other, j] = a[other, j], a[row, j]


class Unrolled(Workspace):
    """Stages straight code, for static sizes."""

    def variable(self, value: Input) -> Grid:
        return _Registers(value)

    def range(self, start: Int, stop: Int, *written: Grid) -> Iterator[Int]:
        return iter(range(start, stop))

    def swap_rows(self, a: Grid, row: Int, other: Int) -> None:
        for i in range(row + 1, a.shape[0]):
            chosen = equal(other, i)
            for j in range(a.shape[1]):
                a[row, j], a[i, j] = where(chosen, a[i, j], a[row, j]), where(chosen, a[row, j], a[i, j])
