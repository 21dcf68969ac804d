"""The φ-functions of a join: the type of each slot, and what each edge puts in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plaingrad.frontend.control.edges import Edge, placeholder
from plaingrad.frontend.control.phi_layout import Keep, Slot, Template
from plaingrad.ir import ArrayType, Atom, Var
from plaingrad.primitives.control import conform
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Operand, atom_of

# For each edge on which it exists, by number, a value.
ByEdge = dict[int, Any]


class Slots:
    """Whatever was created before `start` is visible to all edges, and needs no slot."""

    def __init__(self, edges: Sequence[Edge], start: int) -> None:
        self.edges, self.start = edges, start
        self.types: list[ArrayType] = []
        self._sources: list[dict[int, Callable[[], Operand | Atom]]] = []

    def atoms(self, edge: int | None) -> list[Atom]:
        """What an edge puts in the slots, computed in its region. With None, values that nothing will read."""
        if edge is None:
            return list(map(placeholder, self.types))
        with self.edges[edge].resumed():
            return [
                conform(sources[edge](), type) if edge in sources else placeholder(type)
                for type, sources in zip(self.types, self._sources)
            ]

    def _slot(self, type: ArrayType, values: ByEdge, make: Callable[[Any], Any] = atom_of) -> int:
        self.types.append(type)
        self._sources.append({k: lambda value=value: make(value) for k, value in values.items()})  # type: ignore[misc]
        return len(self.types) - 1

    def _visible(self, thing: Any) -> bool:
        return not isinstance(thing, Var | Place) or thing.created_at < self.start

    def _atom(self, atoms: ByEdge, type: ArrayType) -> Template:
        first, *others = atoms.values()
        if self._visible(first) and all(atom == first for atom in others):
            return Keep(first)
        return Slot(self._slot(type, atoms))

    def _type(self, types: list[ArrayType]) -> ArrayType:
        axes = zip(*(type.shape for type in types))
        return ArrayType([n[0] if len(set(n)) == 1 and self._visible(n[0]) else None for n in axes], types[0].dtype)
