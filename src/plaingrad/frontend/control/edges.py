"""The incoming edges of a join: the state at the end of each path, and the may-alias sets that follow from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plaingrad.frontend.state.session import narrowed, redo, undo, undo_mark
from plaingrad.frontend.structures import provenance, serials
from plaingrad.frontend.values.objects import Value, Variant
from plaingrad.frontend.values.queries import memory_of, parts
from plaingrad.ir import ArrayType, Atom, Builder, Const, zero
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import equal
from plaingrad.primitives.shapes import empty
from plaingrad.staging.places import Cell, Clobbered, Place, Shared
from plaingrad.staging.staged import Array, Scalar, Staged, atom_of


@dataclass
class Edge:
    """The end of a path: the region that it is in, and what it has written since the paths parted."""

    builder: Builder
    writes: dict[Place, Any] = field(default_factory=dict)

    def value(self, place: Place) -> Any:
        return self.writes.get(place, place.value)

    @contextmanager
    def resumed(self) -> Iterator[None]:
        mark = undo_mark()
        redo(self.writes)
        try:
            with self.builder:
                yield
        finally:
            undo(mark)


class Owned:
    """The cells, one from each edge, that become one cell of an exact join."""

    def __init__(self, position: object) -> None:
        self.position = position
        self.arrays: dict[int, Array] = {}

    def accepts(self, edge: int, cell: Cell) -> bool:
        first = next(iter(self.arrays.values()))
        return edge not in self.arrays and (first.ndim, first.dtype) == (cell.type.ndim, cell.type.dtype)


def older_places(edges: Sequence[Edge], start: int) -> list[Place]:
    """The places created before `start` that any edge has written."""
    return list({place: None for edge in edges for place in edge.writes if place.created_at < start})


def merge_options(variant: Variant, edge: Edge, places: Sequence[Place], start: int, cause: Hashable) -> Value:
    """The variant with one cell in place of those, created since `start`, to which no other place refers.

    Only one of them is live, and a loop would otherwise gain an option on each pass.
    """
    uses = Counter(cell for place in places for cell in set(_cells_in(edge.value(place))))
    groups: dict[Hashable, dict[int, Array]] = {}
    for tag, option in variant.options.items():
        if type(option) is Array and option.cell.created_at >= start:
            if uses[option.cell] == 1 and not isinstance(edge.value(option.cell), Clobbered):
                groups.setdefault((option.ndim, option.dtype), {})[tag] = option
    options = dict(variant.options)
    for arrays in groups.values():
        if len({(array.cell, array.steps) for array in arrays.values()}) > 1:
            with edge.resumed():
                options |= dict.fromkeys(arrays, _one_of(variant.tag, arrays, cause))
    return narrowed(Variant(variant.tag, options, exact=True), known={})


def _cells_in(value: Value) -> Iterator[Cell]:
    if isinstance(value, Array):
        yield value.cell
    inner = value.options.values() if isinstance(value, Variant) else (parts(value) or (None, ()))[1]
    for item in value if isinstance(value, list) else inner:
        yield from _cells_in(item)


def _one_of(tag: Scalar, arrays: dict[int, Array], cause: Hashable) -> Array:
    (_, last), *others = arrays.items()
    chosen: Staged = last
    for number, array in others:
        (chosen,) = cond(equal(tag, number), lambda a=array: [a], lambda a=chosen: [a])
    order = provenance.one_of(tag, {number: provenance.order_in(array) for number, array in arrays.items()})
    cell = Cell(chosen.atom, order=order, writeable=is_any_writeable(arrays.values()))
    cell.serial = serials.UNNUMBERED
    for array in arrays.values():
        cell.pair_transitively(array.cell, cause)
    return Array(cell)


def is_any_writeable(arrays: Collection[Array]) -> bool:
    return any(array.cell.writeable for array in arrays)


def find_aliases(
    originals: Sequence[dict[int, Any]], start: int, cause: Hashable
) -> list[tuple[int, int | Shared, frozenset[Hashable], int]]:
    """Which of a join's new cells and boxes may be which others, or which older ones, why, and along which edge."""
    found: list[tuple[int, int | Shared, frozenset[Hashable], int]] = []
    copies: dict[tuple[int, Shared], list[int]] = {}
    for number, by_edge in enumerate(originals):
        for k, original in by_edge.items():
            source = memory_of(original)
            for alias, causes in [(source, frozenset()), *source.may_alias.items()]:
                why = causes | {cause}
                found += [(number, other, why, k) for other in copies.get((k, alias), ())]
                if alias.created_at < start:
                    found.append((number, alias, why, k))
            copies.setdefault((k, source), []).append(number)
    return found


def placeholder(type: ArrayType) -> Atom:
    if not type.shape:
        return zero(type.dtype)
    shape = [0 if size is None else size for size in type.shape]
    return Const(np.zeros(shape, type.dtype)) if shape == [0] else atom_of(empty(shape, type.dtype))
