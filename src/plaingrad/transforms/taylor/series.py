"""Truncated power series in the graph: a value, and its normalised coefficients of orders 1 to K."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from plaingrad.ir import ArrayType, Atom, size_atom
from plaingrad.primitives.complexes import part_dtype
from plaingrad.primitives.control import conform
from plaingrad.primitives.elementwise import multiply
from plaingrad.primitives.indexing import Concatenate, Read, read_item
from plaingrad.primitives.shapes import move_axis, reshape, size_atoms
from plaingrad.staging.staged import Int, Staged, atom_of, wrap
from plaingrad.transforms.rules import zeros_like

# Up to this order, elementwise recurrences are written out, and so fuse into one pass over their operands.
UNROLLED_ORDER = 8


@dataclass(frozen=True)
class Listed:
    """One value for each coefficient. None is a known zero, and at least one is not."""

    coefficients: tuple[Atom | None, ...]

    @property
    def order(self) -> int:
        return len(self.coefficients)

    @property
    def atoms(self) -> list[Atom | None]:
        return list(self.coefficients)

    def with_atoms(self, atoms: Iterator[Atom | None]) -> Listed:
        """The same, with the next of these in the place of its `atoms`."""
        return Listed(tuple(next(atoms) for _ in self.coefficients))

    def at(self, k: Int) -> Atom | None:
        return self.coefficients[int(k) - 1]

    def stacked(self) -> Stacked:
        like = next(filter(None, self.coefficients)).type
        rows = [reshape(atom or zeros_like(like), (1, *like.shape)) for atom in self.coefficients]
        return Stacked(_join(self.order, rows))

    def conformed(self, like: ArrayType) -> Listed:
        """The same, stated in the sizes of `like`."""
        return Listed(tuple(atom and conform(atom, like) for atom in self.coefficients))

    def weighted(self, weights: Sequence[float]) -> Listed:
        """Each coefficient times its weight."""
        return Listed(tuple(a and (a if w == 1 else times(a, w)) for a, w in zip(self.coefficients, weights)))


@dataclass(frozen=True)
class Stacked:
    """All the coefficients along one axis of an array, so that a linear operation takes them at once."""

    array: Atom
    axis: int = 0

    @property
    def order(self) -> int:
        return int(self.array.type.shape[self.axis])

    @property
    def atoms(self) -> list[Atom | None]:
        return [self.array]

    def with_atoms(self, atoms: Iterator[Atom | None]) -> Stacked:
        return Stacked(next(atoms) or self.array, self.axis)

    def at(self, k: Int) -> Atom:
        return atom_of(read_item(self.array, k - 1, self.axis))

    def stacked(self) -> Stacked:
        return self

    def along(self, axis: int) -> Atom:
        """The array with the orders along this axis."""
        return atom_of(move_axis(self.array, self.axis, axis))

    def conformed(self, like: ArrayType) -> Stacked:
        return Stacked(conform(self.array, stacked_type(like, self.order, self.axis)), self.axis)

    def weighted(self, weights: Sequence[float]) -> Stacked:
        if all(weight == 1 for weight in weights):
            return self
        trailing = self.array.type.ndim - 1 - self.axis
        return Stacked(times(self.array, np.reshape(weights, (-1, *[1] * trailing))), self.axis)


Terms: TypeAlias = Listed | Stacked


@dataclass(frozen=True)
class PowerSeries:
    """A constant has no terms."""

    value: Atom
    terms: Terms | None = None

    def derivative(self) -> PowerSeries:
        """The derivative in time, of a series that has terms. Its last coefficient is not known, and is zero."""
        assert self.terms is not None
        like, order = self.value.type, self.terms.order
        rates = self.terms.weighted(range(1, order + 1))
        value = rates.at(1) or zeros_like(like)
        if isinstance(rates, Listed):
            return PowerSeries(value, collect([*rates.coefficients[1:], None]))
        last = wrap(zeros_like(stacked_type(like, 1)))
        return PowerSeries(value, Stacked(_join(order, [_rows(rates.along(0), 1, order - 1), last])))

    def integral(self, order: int) -> Terms:
        """The terms of the integral in time. It does not read the last coefficient."""
        like, weights = self.value.type, [1 / k for k in range(1, order + 1)]
        if isinstance(self.terms, Listed):
            return Listed((self.value, *self.terms.coefficients[:-1])).weighted(weights)
        rest = _rows(dense(self.terms, like, order), 0, order - 1)
        return Stacked(_join(order, [reshape(self.value, (1, *like.shape)), rest])).weighted(weights)


def collect(coefficients: Sequence[Atom | None]) -> Terms | None:
    """These coefficients in the form that suits their number."""
    if not any(coefficients):
        return None
    listed = Listed(tuple(coefficients))
    return listed if listed.order <= UNROLLED_ORDER else listed.stacked()


def stacked_type(like: ArrayType, order: int, axis: int = 0) -> ArrayType:
    return ArrayType((*like.shape[:axis], order, *like.shape[axis:]), like.dtype)


def dense(terms: Terms | None, like: ArrayType, order: int, axis: int = 0) -> Atom:
    """One array with the orders along `axis`, for the terms of a value of type `like`."""
    return zeros_like(stacked_type(like, order, axis)) if terms is None else terms.stacked().along(axis)


def times(atom: Atom, factor: Any) -> Atom:
    """The product with a constant, in the dtype of `atom`."""
    return atom_of(multiply(wrap(atom), np.asarray(factor, part_dtype(atom.type.dtype))[()]))


def _rows(array: Atom, start: int, count: int) -> Staged:
    rank = array.type.ndim
    return Read((1,) * rank)(array, *size_atoms([start, *[0] * (rank - 1), count, *array.type.shape[1:]]))


def _join(order: int, parts: Sequence[Staged]) -> Atom:
    return atom_of(parts[0] if len(parts) == 1 else Concatenate(0)(size_atom(order), *parts))
