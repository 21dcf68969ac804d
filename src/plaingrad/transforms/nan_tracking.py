"""Taint tracking: follow each NaN and inf from the node where it arises, so that one in a result is traced to its line.

    before:  y = log(x)
    after:   y = log(x);  y_origin = 0 if isfinite(y) else x_origin or this_place

Beside every float goes its *origin*: 0 if it is finite, and otherwise the number of the place where it, or what it
was computed from, stopped being so. A NaN that `where` discards, or an inf that `min` passes over, leaves no trace.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, Const, Location, Node, Region, Var, cursor, is_inexact
from plaingrad.passes import simplify
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import CustomRule, Map, cond
from plaingrad.primitives.elementwise import Cast, Elementwise, where
from plaingrad.primitives.indexing import Accumulate, Read, Write
from plaingrad.primitives.python import Raise
from plaingrad.primitives.reductions import Max, Sum
from plaingrad.primitives.shapes import Barrier, Empty, broadcast, zeros
from plaingrad.primitives.slow_path import SlowPath
from plaingrad.staging.staged import Int, Staged, atom_of, lift, wrap
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.propagation import ArrayPropagation, Derivatives


@dataclass(frozen=True)
class _Culprits:
    """The place and the operation of each origin. An odd origin is a NaN, and the even one before it an inf."""

    places: tuple[tuple[Location, str], ...]

    def __call__(self, origin: Any) -> FloatingPointError:
        location, operation = self.places[int(origin) // 2 - 1]
        part = "derivative" if any(place.is_derived for place in location.chain()) else "value"
        what = "a NaN" if origin % 2 else "an inf"
        return FloatingPointError(location.describe(f"{what} first appears here, in the {part} ({operation})"))


def refuse_nonfinite(region: Region) -> list[Atom]:
    """Emit the results of a region with no parameters, and raise `FloatingPointError` unless all are finite."""
    region = simplify(region)
    tracker = _Origins(_Floats())
    results = tracker.inline(region)
    origins = [_any_of(tracker.origins(atom, "result")) for atom in region.results if is_inexact(atom.type.dtype)]
    origin = _latest(origins)
    cond(origin > 0, lambda: Raise(_Culprits(tuple(tracker.places))).emit(atom_of(origin)), list)
    return results


class _Floats(Activity):
    """Every float is active."""

    def __init__(self) -> None:
        pass

    def __contains__(self, atom: Atom) -> bool:
        return is_inexact(atom.type.dtype)


def _latest(origins: Iterable[Staged]) -> Staged:
    return functools.reduce(lambda a, b: np.maximum(a, b), origins, wrap(Const(0, INDEX)))


def _any_of(origins: Staged) -> Staged:
    return np.maximum(Max(tuple(range(origins.ndim)))(origins), 0) if origins.ndim else origins


class _Origins(ArrayPropagation):
    def __init__(self, activity: Activity) -> None:
        super().__init__(activity)
        self.places: dict[tuple[Location, str], int] = {}

    def packed_type(self, primal: ArrayType, slot: ArrayType) -> ArrayType:
        return ArrayType(primal.shape, INDEX)

    def node(self, node: Node) -> Sequence[Atom]:
        match node.primitive:
            case CustomRule():
                # These stay closed, for a derivative that is taken later.
                results, origins = self.derive(node)
                self.derivatives.update(pair for pair in zip(node.results, origins) if pair[1])  # type: ignore[misc]
                return results
            case Map(summed) if summed:
                return self._summed_apart(node, len(node.results) - summed)
        return super().node(node)

    def origins(self, old: Atom, operation: str) -> Staged:
        """The origins of an operand. One that comes from outside the region has its origin here."""
        carried = self.tangent(old)
        return self._arising(self[old], 0, operation) if carried is None else wrap(carried)

    def derive(self, node: Node) -> Derivatives:
        primitive, results = node.primitive, list(Cloner.node(self, node))
        floats = [atom for atom in node.inputs if atom in self.activity]
        if isinstance(primitive, Empty):
            return results, [atom_of(zeros(results[0].type.shape, INDEX))]
        if isinstance(primitive, SlowPath):
            return results, [None, *self._after_slow_path(node, results)]
        if primitive.reads_by_index and floats[0] not in self.derivatives:
            return results, [atom_of(self._arising(results[0], 0, "input"))]
        if primitive.only_moves:  # So it moves their origins alike.
            moved = [self._moved(x, primitive) if x in self.activity else self[x] for x in node.inputs]
            return results, list(primitive.emit(*moved))
        operands = [self.origins(atom, "input") for atom in floats]
        if isinstance(primitive, Accumulate):
            window, read = [self[atom] for atom in node.inputs[2:]], Read(primitive.steps)
            inherited = np.maximum(read(operands[0], *window), operands[1])
            origins = self._arising(read.emit(results[0], *window)[0], inherited, "add")
            return results, [atom_of(Write(primitive.steps)(operands[0], origins, *window))]
        inherited = _latest(operands if isinstance(primitive, Elementwise) else map(_any_of, operands))
        return results, [
            atom_of(self._arising(x, inherited, primitive.name)) if x in self.activity else None for x in results
        ]

    def _after_slow_path(self, node: Node, results: Sequence[Atom]) -> Iterator[Atom]:
        """A value that the slow path has found no limit for has its origin at the singular point."""
        places = [(place.derived(), "a singular point") for place in node.primitive.causes]
        numbers = np.array([0, *(2 * self.places.setdefault(place, len(self.places) + 1) + 1 for place in places)])
        status = wrap(results[0])
        cause = Max((0,))(np.take(lift(numbers), np.minimum(np.ravel(status), len(places))))
        for old, new in zip(node.inputs[1:], results[1:]):
            passed = self.origins(old, "input")
            yield atom_of(self._arising(new, where(passed > 0, passed, cause), "limit"))

    def _moved(self, old: Atom, primitive: Any) -> Atom:
        # The length of a stack of origins is its own.
        is_stack = primitive.is_stack_operation and old in self.derivatives
        return self.derivatives[old] if is_stack else atom_of(self.origins(old, "input"))

    def _arising(self, value: Atom, inherited: Int, operation: str) -> Staged:
        """The origins of a value, where those of its operands were `inherited`."""
        x = wrap(value)
        number = self.places.setdefault((cursor.location, operation), len(self.places) + 1)
        origins = where(inherited > 0, inherited, Cast(INDEX)(x != x) + 2 * number)
        return broadcast(where(np.isfinite(x), 0, origins), x.shape)

    def _summed_apart(self, node: Node, stacked: int) -> Sequence[Atom]:
        """Origins cannot be added up, so the terms of a `map` are stacked first."""
        types = Map().result_types(node.inputs, node.regions)
        terms = Node(Map(), node.inputs, tuple(map(Var, types)), node.regions, node.location)
        self.bind(terms.results, self.node(terms))
        steps = [Barrier()] * stacked + [Sum((0,))] * (len(types) - stacked)
        pairs = zip(steps, terms.results, node.results)
        return [self.node(Node(step, (term,), (result,), (), node.location))[0] for step, term, result in pairs]
